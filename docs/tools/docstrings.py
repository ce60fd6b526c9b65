"""Turns the sections of our docstrings into Markdown, for the API reference.

They have NumPy's underlined headings, but the text after "name :" is often a description and no
type, which NumPy's own parser would set as code.
"""

import re
from typing import Any

import griffe

_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^(\w+(?:, \w+)*) : (.*)((?:\n    .*)*)", re.MULTILINE)


def _list_item(entry: re.Match[str]) -> str:
    names, first_line, rest = entry.groups()
    starts_a_sentence = rest.lstrip()[:1].isupper() and not first_line.endswith((".", ","))
    return f"- **`{names}`**: {first_line}{'.' if starts_a_sentence else ''}{rest}"


class SectionsAsLists(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            text = _HEADING.sub(r"**\1**\n\n", obj.docstring.value)
            obj.docstring.value = _ENTRY.sub(_list_item, text)
