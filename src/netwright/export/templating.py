"""Jinja, set up for writing source code."""

import jinja2


def source_templates(package: str) -> jinja2.Environment:
    """Those in the package's `templates` folder. A name that is not defined is an error."""
    return jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
