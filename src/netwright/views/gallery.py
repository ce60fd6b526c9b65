"""Small images, side by side."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from bokeh.models import LinearColorMapper, Plot
from bokeh.palettes import interp_palette
from numpy.typing import ArrayLike

from netwright.views import theme
from netwright.views.chart import Chart, Sources

_GREYS = interp_palette(("#f2f4f7", theme.INK), 64)
_UNKNOWN = "#f6d9ab"
_SIDE = 0.88  # Of a picture's place.
_TEXT_LINE = 0.04  # Of the figure's width, which on a phone holds a line of text.


def _draw(sources: Sources, n_across: int, n_down: float, signed: bool) -> Plot:
    plot = theme.new_plot(x_range=(0, n_across), y_range=(n_down, 0), match_aspect=True)
    plot.update(sizing_mode="scale_width", height=None, aspect_ratio=n_across / n_down)
    plot.update(min_border=0, min_border_left=0, min_border_right=0)
    plot.axis.visible = plot.grid.visible = False
    palette = theme.SIGNED if signed else _GREYS
    mapper = LinearColorMapper(palette, low=-signed, high=1, nan_color=_UNKNOWN)
    plot.image("image", "x", "y", "dw", "dh", source=sources["images"], color_mapper=mapper)
    theme.add_text(
        plot, 11, x=(1 - _SIDE) / 2, y="y", source=sources["rows"], text_baseline="bottom"
    )
    theme.add_text(plot, source=sources["notes"], text_align="center", text_baseline="top")
    return plot


def pictures(
    title: str,
    rows: Mapping[str, ArrayLike],
    notes: Collection[Any] = (),
    *,
    signed: bool = False,
    caption: str = "",
) -> Chart:
    """Draw rows of small images. Each row has its own scale, on which high values are dark.

    Parameters
    ----------
    title, caption : str
        The texts above the figure.
    rows : dict
        A stack of images for each row, by the row's name. NaN pixels are tinted.
    notes : collection, optional
        A text to write under each image of the last row.
    signed : bool
        Whether to use a diverging colour scale that is centred on 0.
    """
    stacks = [np.asarray(given, float) for given in rows.values()]
    n_across = max(10, *map(len, stacks))
    # Names stand above their rows, since a margin would not scale with the pictures.
    line = _TEXT_LINE * n_across
    tops = np.cumsum([1 + line if name else 1 for name in rows]) - 1
    images, places = [], []
    for down, stack in zip(tops, stacks, strict=True):
        known = stack[np.isfinite(stack)] if np.isfinite(stack).any() else np.zeros(1)
        low, span = (0, abs(known).max()) if signed else (known.min(), np.ptp(known))
        images += list(((stack - low) / (span or 1)).astype(np.float32))
        height, width = _SIDE * np.divide(stack.shape[1:], max(stack.shape[1:]))
        corner = (1 - width) / 2, down + (1 - height) / 2
        places += [(at + corner[0], corner[1], width, height) for at in range(len(stack))]
    columns = dict(zip(("x", "y", "dw", "dh"), np.reshape(places, (-1, 4)).T, strict=True))
    names = theme.distinct(rows, 40)
    data = {
        "images": columns | {"image": images},
        "rows": {"y": tops + 0.04, "text": names},
        "notes": {
            "x": np.arange(len(notes)) + 0.5,
            "y": np.full(len(notes), tops[-1] + 0.98),
            "text": theme.distinct(notes, 14),
        },
    }
    shape = (n_across, tops[-1] + 1 + (line if len(notes) else 0), signed)
    return Chart(title, _draw, shape, data, caption, theme.cut_names(rows, names))
