"""What all generators of source code share: Jinja's settings, comments and tables of numbers."""

from collections.abc import Sequence

import jinja2

SIGNATURE = "Written by netwright"  # It marks the files that a later export may replace.


def source_templates(package: str) -> jinja2.Environment:
    """Those in the package's `templates` folder. A name that is not defined is an error."""
    return jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def printable(text: str) -> str:
    """The text with control characters escaped, so that it cannot end a line of a comment."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def item_lines(items: Sequence[str], separator: str, width: int) -> list[str]:
    """The items in lines of about that width, with the separator after each item."""
    step = max(width // (max(map(len, items), default=0) + len(separator)), 1)
    lines = (separator.join(items[at : at + step]) + separator for at in range(0, len(items), step))
    return [line.rstrip() for line in lines]
