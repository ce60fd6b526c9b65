"""Pages that hold all they need. Text is escaped unless it is `Markup`."""

import functools
import json
from importlib.resources import files
from typing import Any

from bokeh.embed import json_item
from bokeh.models import UIElement
from bokeh.resources import Resources
from markupsafe import Markup, escape

from netwright.base.files import FilePath, replacing

_PAGE = Markup("""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data: blob:;
 style-src 'unsafe-inline'; script-src 'unsafe-inline' 'unsafe-eval' blob:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title><link rel="icon" href="data:,"><style>{style}</style></head>
<body><main class="page">{body}</main>
<script>{bokeh}</script>
<script>
for (const item of document.querySelectorAll(".plot > script"))
  Bokeh.embed.embed_item(JSON.parse(item.textContent), item.parentElement)
</script></body></html>
""")


def asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


@functools.cache
def bokeh_script() -> str:
    """BokehJS for plots and layouts, without widgets, WebGL or MathJax."""
    return "\n".join(Resources("inline", components=["bokeh"], log_level="warn").js_raw)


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
    heading = element("header", element("h3", title), element("p", caption))
    return element("section", heading, *parts, css="card")


def render(title: str, *parts: Any) -> str:
    """A whole page of those parts. `title` names its tab."""
    style, bokeh, body = Markup(asset("page.css")), Markup(bokeh_script()), map(_html, parts)
    return str(_PAGE.format(title=title, style=style, bokeh=bokeh, body=Markup().join(body)))


def save(path: FilePath, title: str, *parts: Any) -> None:
    text = render(title, *parts)
    with replacing(path) as file:
        file.write(text.encode(errors="replace"))
