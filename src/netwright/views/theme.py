"""The look that all figures share. Every scale can be read with any common colour blindness."""

import bisect
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from os.path import commonprefix
from typing import Any

import numpy as np
from bokeh.models import (
    AllLabels,
    BasicTickFormatter,
    ColorBar,
    FixedTicker,
    HoverTool,
    Legend,
    LegendItem,
    LogTickFormatter,
    NoOverlap,
    Title,
)
from bokeh.palettes import Viridis256, interp_palette
from bokeh.plotting import figure

from netwright.core import results

INK, MUTED, FAINT, GRID = "#1c2733", "#566372", "#b9c2cc", "#e9edf1"
# After Okabe and Ito (2008).
BLUE, ORANGE, GREEN, PURPLE = "#0072b2", "#e08600", "#009e73", "#b3568f"
SERIES = (BLUE, ORANGE, GREEN, PURPLE, "#56b4e9", "#c24a00", "#c9bb1e", "#444444")
_DASHES = ("solid", "dashed", "dotted")
MARKERS = ("circle", "square", "triangle", "inverted_triangle")
SIGNED = interp_palette(("#b85c00", "#f2ae55", "#f7f7f5", "#6bb0dc", "#005a94"), 255)
SEQUENTIAL = interp_palette(("#f7f9fb", "#8fc3e4", "#005a94"), 128)
AMOUNTS = Viridis256
FONT = "system-ui, Segoe UI, Helvetica, Arial, sans-serif"

_IN_FULL = {"power_limit_low": -5, "power_limit_high": 7}  # Numbers that need no exponent.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_OPENS_MATH = re.compile(r"\$(?=\$)|\\(?=[(\[])")

MAX_TARGETS = 4  # That get figures of their own.
MAX_LETTERS = 300  # Of a whole name, in a heading, a table or a tip.
_AXIS_LETTERS = 34  # In a line of an axis label, which fits the narrowest chart.
_KEY_LETTERS = 42
_NEIGHBOURS = 30  # The names on each side, in sorted order, from which a label must differ.
# Bokeh's key is a grid as wide as it likes. This one flows in lines across the whole chart.
_FLOWING_KEY = """
:host { position: fixed !important; inset: 0 0 auto !important; }
:host { transform: none !important; pointer-events: none; }
.bk-grid { display: flex; flex-wrap: wrap; width: auto; row-gap: 0 !important; }
.bk-label { white-space: normal; }
.bk-glyph { flex: none; }
"""


def series_style(number: int) -> tuple[str, str]:
    """The colour and the dashes of a series. The dashes change when the colours run out."""
    turn, place = divmod(number, len(SERIES))
    return SERIES[place], _DASHES[turn % len(_DASHES)]


def shortened(text: Any, most: int = MAX_LETTERS) -> str:
    """A user's name or label, without characters that would reorder the text around it."""
    text = _UNSAFE.sub("\ufffd", str(text))
    if len(text) > most:  # Long names tend to differ at their ends.
        text = f"{text[: most - most // 3 - 1]}…{text[-(most // 3) :]}"
    return text


def plain(text: Any, most: int = MAX_LETTERS) -> str:
    """Like `shortened`, in a form that Bokeh cannot mistake for TeX."""
    return _OPENS_MATH.sub("\\g<0>\u2060", shortened(text, most))


def _abridged(name: str, others: Sequence[str], most: int) -> str:
    """Keep the words in which the name differs from the others, and as many more as fit."""
    if len(name) <= most:
        return name
    # A word is split at its underscores, or anywhere, only if it would not fit whole.
    longest = most - 3
    pattern = rf"[^\s,:/]{{1,{longest}}}(?:[\s,:/]|$)|[^\s_,:/]{{1,{longest}}}[\s_,:/]?|."
    words = re.findall(pattern, name, re.DOTALL)
    ends = list(itertools.accumulate(map(len, words)))
    shared = {len(commonprefix([name, other])) for other in others if other != name}  # noqa: RUF071
    forks = sorted({min(bisect.bisect(ends, at), len(words) - 1) for at in {0, *shared}})

    def joined(kept: set[int]) -> str:
        text = "".join(word if at in kept else "…" for at, word in enumerate(words))
        return re.sub(r"[\s_,]*…+", "…", text)

    kept: set[int] = set()
    following = [at for at in range(len(words)) if at not in forks]
    following.sort(key=lambda at: at - max(fork for fork in forks if fork < at))
    for at in (*reversed(forks), *following):
        if (at in forks or at - 1 in kept) and len(joined(kept | {at})) <= most:
            kept.add(at)
    return joined(kept)


def distinct(names: Iterable[Any], most: int) -> list[str]:
    """Labels of about `most` letters at most, which differ wherever the names do."""
    return list(_distinct(tuple(map(str, names)), most))


@functools.lru_cache(maxsize=16)  # A live page asks for the same ones in each frame.
def _distinct(names: tuple[str, ...], most: int) -> tuple[str, ...]:
    ordered = sorted(set(names))
    labels = {
        name: _abridged(name, ordered[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS + 1], most)
        for at, name in enumerate(ordered)
    }
    labels = {name: plain(label) for name, label in labels.items()}
    counts = Counter(labels.values())
    for number, (name, label) in enumerate(labels.items(), 1):
        if counts[label] > 1:
            labels[name] = f"{label} #{number}"
    return tuple(labels[name] for name in names)


def wrapped(names: Iterable[Any], letters: int) -> list[str]:
    """Distinct labels, each on one line or two of about that many letters."""
    labels = []
    for label in distinct(names, 2 * letters - letters // 4):
        breaks = [found.end() for found in re.finditer(r"[\s_,:/…]", label)]
        middle = len(label) // 2
        near = [at for at in breaks if max(at, len(label) - at) <= letters + letters // 4]
        cut = min(near, key=lambda at: abs(at - middle), default=middle)
        labels.append(f"{label[:cut].rstrip()}\n{label[cut:]}" if len(label) > letters else label)
    return labels


def cut_names(names: Iterable[Any], labels: Iterable[str]) -> tuple[str, ...]:
    """The names that their labels do not show in full."""
    pairs = zip(names, labels, strict=True)
    return tuple(shortened(name) for name, label in pairs if "…" in label)


def key_labels(names: Iterable[Any]) -> list[str]:
    return distinct(names, _KEY_LETTERS)


def axis_label(name: str) -> str:
    return wrapped([name], _AXIS_LETTERS)[0]


def amount(value: float | None) -> str:
    """Format a number with four significant digits, and with no exponent unless it is extreme."""
    if value and 1e-9 < abs(value) < 1e-3:
        return np.format_float_positional(value, 4, fractional=False, trim="-")
    return results.figure(value)


def lettering(prefix: str = "", size: int = 11, colour: Any = MUTED) -> dict[str, Any]:
    """Text properties, whose names may have a prefix such as "label_"."""
    style = {"font": FONT, "font_size": f"{size}px", "color": colour, "font_style": "normal"}
    return {f"{prefix}text_{name}": value for name, value in style.items()}


def new_plot(x_label: str = "", y_label: str = "", **options: Any) -> figure:
    """An empty figure in the shared look. Any options are those of `bokeh.plotting.figure`."""
    usual = {"height": 340, "sizing_mode": "stretch_width", "tools": "", "toolbar_location": None}
    usual |= {"outline_line_color": None, "min_border_right": 18, "min_border_left": 62}
    plot = figure(**usual | options)
    plot.styles = {"contain": "layout"}  # The key is then fixed to the plot, and not the window.
    plot.grid.grid_line_color = GRID
    plot.xaxis.major_label_policy = NoOverlap(min_distance=12)
    for axes, label in (plot.xaxis, x_label), (plot.yaxis, y_label):
        for axis in axes:
            axis.update(axis_label=axis_label(label) or None, axis_label_standoff=6)
            axis.update(**lettering("axis_label_", 12, INK), **lettering("major_label_"))
            axis.update(axis_line_color=FAINT, major_tick_line_color=FAINT, major_tick_in=0)
            axis.update(minor_tick_line_color=None, major_tick_out=4)
            if isinstance(axis.formatter, BasicTickFormatter):
                axis.formatter.update(**_IN_FULL)
            elif isinstance(axis.formatter, LogTickFormatter):
                axis.formatter.min_exponent = 4
    return plot


def text_style(size: int = 11, colour: Any = INK) -> dict[str, Any]:
    """The properties of a text glyph, which would take a plain font name for a column's."""
    return lettering("", size, colour) | {"text_font": {"value": FONT}}


def add_text(plot: figure, size: int = 11, colour: Any = INK, **options: Any) -> None:
    """A text glyph, with the options of `figure.text`."""
    plot.text(**text_style(size, colour) | options)


def for_widths(
    least: float = -1e9, most: float = 1e9, margin: str = "", beyond: str = ""
) -> list[dict[str, Any]]:
    """The `tags` of a glyph that is drawn only while its figure is that many pixels wide.

    While it is hidden, the figure's `margin`, "left" or "right", shrinks too. If `beyond` names a
    data source, the sum of its column "pixels" is first taken from the width.
    """
    return [{"least": least, "most": most, "margin": margin, "beyond": beyond}]


def name_ticks(axis: Any, labels: Sequence[str]) -> None:
    """Write the labels at 0, 1 and so on, and never drop one for lack of room."""
    axis.update(ticker=FixedTicker(ticks=list(range(len(labels)))), major_label_policy=AllLabels())
    axis.update(major_label_overrides=dict(enumerate(labels)), major_label_text_color=INK)
    axis.update(major_tick_line_color=None, major_label_text_line_height=1.0)


def add_key(plot: figure, entries: Iterable[tuple[str, dict[str, Any]]]) -> None:
    """A legend above the plot. Each style is that of a line or, if it has a marker, a scatter."""
    (names, styles), items = zip(*entries, strict=True), []
    for label, style in zip(key_labels(names), styles, strict=True):
        glyph = plot.scatter if "marker" in style else plot.line
        sample = glyph([float("nan")], [float("nan")], **style)
        items.append(LegendItem(label={"value": label}, renderers=[sample]))
    add_legend(plot, items)


def add_legend(plot: figure, items: list[LegendItem]) -> None:
    key = Legend(items=items, location="left", orientation="horizontal", **lettering("label_"))
    key.update(border_line_color=None, padding=0, margin=3, spacing=12, stylesheets=[_FLOWING_KEY])
    key.update(glyph_width=16, glyph_height=16, label_height=16, label_standoff=4)
    plot.add_layout(key, "above")


def add_colour_bar(plot: figure, mapper: Any, title: str) -> None:
    bar = ColorBar(
        color_mapper=mapper, width=10, padding=4, formatter=BasicTickFormatter(**_IN_FULL)
    )
    bar.update(major_tick_line_color=None, **lettering("major_label_"))
    plot.add_layout(bar, "right")
    plot.add_layout(
        Title(text=axis_label(title), align="center", **lettering("", 12, INK)), "right"
    )


def add_tips(
    plot: figure, renderers: list[Any], tips: str | list[tuple[str, str]], **options: Any
) -> None:
    """Tooltips. A user's text may be a tip's label or a column's value, never its template."""
    plot.add_tools(HoverTool(renderers=renderers, tooltips=tips, limit=1, **options))
