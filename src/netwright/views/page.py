"""Self-contained HTML pages. Text is escaped unless it is `Markup`."""

import functools
import itertools
import json
import re
import webbrowser
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

from bokeh.embed import json_item
from bokeh.models import UIElement
from bokeh.resources import Resources
from markupsafe import Markup, escape

from netwright.core.files import PAGE, FilePath, replacing
from netwright.views import theme

_STYLES = ("page.css", "document.css", "what_if/panel.css")
_SCRIPTS = ("page.js", "what_if/drawing.js", "what_if/controls.js", "what_if/panel.js")
_MAX_UNBROKEN = 14  # Letters of a table's cell that stay on one line.
_NUMBER = re.compile(r"[-+−]?[\d.,]*(e[-+]?\d+)?%?")
_PAGE = Markup("""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data: blob:;
 style-src 'unsafe-inline'; script-src 'unsafe-inline' 'unsafe-eval' blob:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title><link rel="icon" href="data:,"><style>{style}</style></head>
<body><main class="page">{body}</main>
<script>{bokeh}</script>
<script>{script}</script></body></html>
""")


def asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


@functools.cache
def bokeh_script() -> str:
    """BokehJS for plots and layouts, without widgets, WebGL or MathJax, and our additions."""
    bokeh = Resources("inline", components=["bokeh"], log_level="warn").js_raw
    return "\n".join([*bokeh, asset("figures.js")])


def _html(part: Any) -> Markup:
    if not isinstance(part, UIElement):
        return escape(part)
    item = Markup(json.dumps(json_item(part)).replace("<", "\\u003c"))
    return Markup('<div class="plot"><script type="application/json">{}</script></div>').format(
        item
    )


def element(tag: str, *parts: Any, css: str = "") -> Markup:
    """An HTML element of texts, other elements, charts, and Bokeh figures or layouts."""
    start = Markup('<{} class="{}">' if css else "<{}>").format(tag, css)
    return start + Markup().join(map(_html, parts)) + Markup("</{}>").format(tag)


def card(title: str, *parts: Any, caption: str = "") -> Markup:
    texts = element("h3", theme.shortened(title)), element("p", theme.shortened(caption, 1000))
    return element("section", element("header", *texts), *parts, css="card")


def details(summary: str, *parts: Any) -> Markup:
    """Parts that are folded away until the reader asks for them, or prints the page."""
    return element("details", element("summary", summary), *parts)


def row(*parts: Any, across: int = 0) -> Markup:
    """Parts side by side, in as many lines as they need."""
    across = across or (2 if len(parts) == 4 else min(len(parts), 3))
    return element("div", *parts, css=f"row across-{across}")


def _column_kind(cells: Sequence[str]) -> str:
    if all(map(_NUMBER.fullmatch, cells)):
        return ""
    return "words wrapping" if max(map(len, cells)) > _MAX_UNBROKEN else "words"


def table(
    title: str, header: Sequence[Any], rows: Iterable[Sequence[Any]], caption: str = ""
) -> Markup:
    """Make a table for a `Page`, from a `header` and `rows` of cells.

    The first column names the rows. Columns of numbers are right-aligned.
    """
    texts = [[theme.shortened(cell) for cell in cells] for cells in (header, *rows)]
    kinds = [*map(_column_kind, itertools.zip_longest(*texts[1:], fillvalue=""))]

    def line(tag: str, cells: Sequence[str]) -> Markup:
        pairs = itertools.zip_longest(cells, kinds, fillvalue="")
        return element("tr", *(element(tag, cell, css=kind) for cell, kind in pairs))

    lines = element("table", line("th", texts[0]), *(line("td", cells) for cells in texts[1:]))
    return card(title, element("div", lines, css="scroll"), caption=caption)


def render(title: str, *parts: Any) -> str:
    """A whole page of those parts. `title` names its tab."""
    ours = {"style": "".join(map(asset, _STYLES)), "script": "".join(map(asset, _SCRIPTS))}
    trusted = {name: Markup(text) for name, text in (ours | {"bokeh": bokeh_script()}).items()}
    return str(_PAGE.format(title=title, body=Markup().join(map(_html, parts)), **trusted))


def framed(title: str, text: str, size: str) -> str:
    """A page for a notebook. A frame keeps the notebook's own Bokeh and styles apart from ours."""
    frame = '<iframe sandbox="allow-scripts" style="{}" title="{}" srcdoc="{}"></iframe>'
    return str(Markup(frame).format(f"width: 100%; border: 0; {size}", title, text))


def save(path: FilePath, title: str, *parts: Any) -> None:
    text = render(title, *parts)
    with replacing(path, PAGE) as file:
        file.write(text.encode(errors="replace"))


class Page:
    """A self-contained HTML page, which can be saved or displayed in a notebook.

    Parameters
    ----------
    title : str
        The heading.
    *parts
        Charts, tables, films and paragraphs of text, from top to bottom. The parts in a list are
        placed side by side.
    lead : str
        Introductory text under the heading. A blank line starts a new paragraph.
    kind : str
        A short label above the heading.
    """

    def __init__(self, title: str, *parts: Any, lead: str = "", kind: str = "netwright") -> None:
        self.title = title
        paragraphs = (element("p", text) for text in lead.split("\n\n") if text)
        heading = element("p", kind, css="kind"), element("h1", title)
        self.parts = [element("header", *heading, *paragraphs, css="masthead"), *parts]

    @classmethod
    def about(cls, docstring: str | None, *parts: Any) -> Self:
        """Make a page whose heading and introduction come from a script's docstring."""
        title, _, lead = (docstring or "").partition("\n\n")
        return cls(title.rstrip(". \n"), *parts, lead=lead, kind="netwright demo")

    def _blocks(self) -> Iterator[Any]:
        for part in self.parts:
            if isinstance(part, list | tuple):
                yield row(*part) if part else ""
            else:
                yield element("p", part) if type(part) is str else part

    def save(self, path: FilePath) -> None:
        """Save the page as one HTML file, which works offline."""
        save(path, self.title, *self._blocks())

    def show(self, path: FilePath) -> None:
        """Save the page, and open it in the browser."""
        self.save(path)
        webbrowser.open(Path(path).resolve().as_uri())

    def _repr_html_(self) -> str:
        return framed(self.title, render(self.title, *self._blocks()), "height: 800px")
