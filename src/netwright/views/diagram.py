"""The network as a picture: a tile for each unit, and its weights as lines or as a heat map."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from bokeh.models import Plot
from bokeh.transform import linear_cmap

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.networks.network import Network
from netwright.views import theme
from netwright.views.activities import LayerActivity, signals
from netwright.views.chart import Chart, Columns, Sources

TILE_SIDE = 12  # Cells along each side of a unit's map.
_MAX_TILES = 20  # A wider layer is a heat map.
_MAX_CELLS = 96  # Along a side of a heat map.
_MAX_NAMES = 16  # Written beside a heat map. Its tips have the others.
_STRIPES = 24
_TILE_PIXELS, _NAME_LETTERS = 30, 18
_LAYER_PIXELS = 80  # For a layer's tiles, its connections and the words below it.
_COLUMNS = {
    "links": ("x0", "y0", "x1", "y1", "value", "width"),
    "maps": ("image", "x", "dw", "start", "end", "weight"),
    "tiles": ("image", "x", "y", "height"),
    "outlines": ("x", "y", "height"),
    "units": ("x", "y", "height", "name", "activity"),
    "saturated": ("x", "y", "height"),
    "dead": ("x", "y", "height"),
    "left": ("y", "text"),
    "right": ("y", "text"),
    "notes": ("x", "y", "text", "pixels"),
}
_LISTS = ("image", "start", "end", "weight", "name", "activity", "text")


@dataclass(frozen=True)
class Pick:
    """One row to follow through the network, with what to write beside its inputs and outputs."""

    features: Floats
    inputs: Sequence[str]
    outputs: Sequence[str]


def _draw(sources: Sources, left: int, right: int) -> Plot:
    borders = {"min_border_left": left, "min_border_right": right, "min_border_bottom": 46}
    plot = theme.new_plot("", "", x_range=(-0.1, 1.1), y_range=(-0.01, 1.01), **borders)
    plot.axis.visible = plot.grid.visible = False
    colours = linear_cmap("value", theme.SIGNED, -1, 1)
    image = {"color_mapper": colours.transform, "anchor": "center"}
    plot.segment("x0", "y0", "x1", "y1", source=sources["links"], color=colours, line_width="width")
    maps = plot.image("image", "x", 0.5, "dw", 1, source=sources["maps"], **image)
    tile = ("x", "y", _TILE_PIXELS, "height")
    plot.image("image", *tile, source=sources["tiles"], dw_units="screen", level="glyph", **image)
    outline = {"width_units": "screen", "fill_alpha": 0}
    plot.rect(*tile, source=sources["outlines"], line_color=theme.MUTED, **outline)
    units = plot.rect(*tile, source=sources["units"], line_color=None, **outline)
    plot.rect(*tile, source=sources["saturated"], line_color=theme.PURPLE, line_width=3, **outline)
    plot.rect(*tile, source=sources["dead"], width_units="screen", color=theme.INK)
    # The overlay is not clipped, so these can stand in the margins.
    beside: dict[str, Any] = {"y": "y", "text_baseline": "middle", "level": "overlay"}
    # On a narrow screen the names give way to the layers, the outputs' first. Tips still have them.
    # The layers' width is in the data, so that a live page keeps its figure when a layer is added.
    spare = functools.partial(theme.for_widths, beyond="notes")
    inputs = {"source": sources["left"], "tags": spare(left, margin="left")}
    theme.add_text(plot, x=0, x_offset=-21, text_align="right", **inputs, **beside)
    room = spare(left + right, margin="right")
    theme.add_text(plot, x=1, x_offset=21, source=sources["right"], tags=room, **beside)
    below = beside | {"x": "x", "y_offset": 7, "text_align": "center", "text_baseline": "top"}
    below["source"] = sources["notes"]
    theme.add_text(plot, 11, theme.MUTED, tags=spare(least=0), **below)
    theme.add_text(plot, 9, theme.MUTED, tags=spare(most=0), **below)
    square = {"marker": "square", "size": 11}
    key = {
        "Positive": {"color": theme.SIGNED[-30], "line_width": 4},
        "Negative": {"color": theme.SIGNED[30], "line_width": 4},
        "Saturated": square | {"fill_alpha": 0, "line_color": theme.PURPLE, "line_width": 3},
        "Dead": square | {"color": theme.INK},
    }
    theme.add_key(plot, key.items())
    theme.add_tips(plot, [units], [("Unit", "@name"), ("Activity", "@activity")])
    ends = [("From unit", "@start{0}"), ("To unit", "@end{0}")]
    theme.add_tips(plot, [maps], [*ends, ("Weight", "@weight{0.[0000]}")])
    return plot


def _margin(n_letters: int) -> int:
    """The pixels beside the network that a text of that length needs."""
    return 14 + 7 * n_letters


def _heights(count: int) -> Doubles:
    """From the top down."""
    return 0.5 + ((count - 1) / 2 - np.arange(count)) * min(1 / count, 0.24)


def _tile_height(count: int) -> float:
    return 1 / count if count > _MAX_TILES else min(0.8 / count, 0.11)


def _spread(count: int, most: int) -> Indices:
    """At most `most` evenly spaced positions among `count`."""
    return np.arange(min(count, most)) * count // min(count, most)


def _heat_map(values: Floats) -> Floats:
    """An image with the first row at the top, and with evenly chosen cells if it is large."""
    rows, columns = (_spread(count, _MAX_CELLS) for count in values.shape)
    return values[np.ix_(rows[::-1], columns)].astype(np.float32)


def _named_units(count: int, strengths: Floats | None) -> Indices:
    """The units whose names have room beside a layer: evenly spaced ones, or the strongest."""
    if count <= _MAX_TILES:
        return np.arange(count)
    spacing = -(-count // _MAX_NAMES)
    if strengths is None:
        return np.arange(0, count, spacing)
    chosen: list[int] = []
    for unit in np.argsort(-strengths)[:_MAX_CELLS]:
        if all(abs(unit - other) >= spacing for other in chosen):
            chosen.append(unit)
    return np.array(chosen)


class _Sketch:
    """The columns of each source, gathered layer by layer."""

    def __init__(self) -> None:
        self._parts: dict[tuple[str, str], list[Any]] = defaultdict(list)
        self.full_names: tuple[str, ...] = ()

    def add(self, source: str, count: int, **columns: Any) -> None:
        for name, values in columns.items():
            self._parts[source, name].append(
                np.full(count, values) if np.isscalar(values) else values
            )

    def data(self) -> dict[str, Columns]:
        def joined(source: str, name: str) -> Any:
            parts = self._parts[source, name]
            if name in _LISTS:
                return [item for part in parts for item in part]
            return np.concatenate([[], *parts], dtype=np.float32)

        return {at: {name: joined(at, name) for name in names} for at, names in _COLUMNS.items()}

    def add_weights(self, weights: Floats, signal: Floats | float, x: float, gap: float) -> None:
        """Each is drawn times its unit's `signal`, and relative to the others."""
        sizes = abs(weights * signal)
        shown = weights * signal / (min(sizes.max(), 4 * sizes.mean()) or 1)
        if max(weights.shape) > _MAX_TILES:
            starts, ends = np.broadcast_arrays(*np.ix_(*(np.arange(n) + 1 for n in weights.shape)))
            cells = {"image": shown, "start": starts, "end": ends, "weight": weights}
            images = {name: [_heat_map(values)] for name, values in cells.items()}
            self.add("maps", 1, **images, x=x + gap / 2, dw=max(gap - 0.17, gap / 3))
            return
        order = sizes.argsort(axis=None)[np.count_nonzero(sizes == 0) :]  # The strongest on top.
        (starts, ends), values = np.divmod(order, weights.shape[1]), shown.ravel()[order]
        strengths = abs(values).clip(max=1)
        self.add(
            "links",
            len(order),
            x0=x,
            x1=x + gap,
            y0=_heights(len(weights))[starts],
            y1=_heights(weights.shape[1])[ends],
            value=np.sign(values) * (0.15 + 0.85 * strengths),
            width=0.5 + strengths * min(3, 24 / weights.size**0.5),
        )

    def add_units(self, layer: LayerActivity, shown: Floats, x: float) -> None:
        """`shown` has an image for each unit."""
        count, shown = len(shown), shown / layer.reach
        if count > _MAX_TILES:
            images, y, height = [_heat_map(shown[:, 0])], np.array([0.5]), 1.0
        else:
            images, y, height = list(shown.astype(np.float32)), _heights(count), _tile_height(count)
        self.add("tiles", len(images), image=images, x=x, y=y, height=height)
        self.add("outlines", len(images), x=x, y=y, height=height)

    def add_tips(
        self, values: Floats, x: float, names: Sequence[str], texts: Sequence[str]
    ) -> None:
        """Each unit's number and any name, with its text or else the range of its values."""
        units = _spread(len(values), _MAX_CELLS).tolist()
        lows, highs = values[units].min(axis=1).tolist(), values[units].max(axis=1).tolist()
        ranges = [
            f"{low:.3g} to {high:.3g}" if low < high else f"{low:.3g}"
            for low, high in zip(lows, highs, strict=True)
        ]
        self.add(
            "units",
            len(units),
            x=x,
            y=_heights(len(units)),
            height=_tile_height(len(units)),
            name=[f"{at + 1}: {theme.plain(names[at])}" if names else str(at + 1) for at in units],
            activity=[texts[at] for at in units] if texts else ranges,
        )

    def flag_units(self, layer: LayerActivity, x: float) -> str:
        """Mark the stuck units, and count them in words."""
        count, words = len(layer.values), []
        height = _tile_height(count)
        for name, is_stuck in ("saturated", layer.saturated()), ("dead", layer.dead()):
            if n_stuck := int(is_stuck.sum()):
                self.add(name, n_stuck, x=x, y=_heights(count)[is_stuck], height=height)
                words.append(f"{n_stuck} {name}")
        return "\n".join(words)

    def add_names(
        self, side: str, names: Sequence[str], values: Sequence[str], strengths: Floats | None
    ) -> int:
        """Write beside the first or last layer, and return the pixels that this takes."""
        if not names:
            return 30
        units = _named_units(len(names), strengths)
        whole, names = names, theme.distinct(names, _NAME_LETTERS)
        self.full_names += theme.cut_names([whole[at] for at in units], [names[at] for at in units])
        between = "\n" if len(names) <= 8 else "  "
        texts = [f"{names[at]}{between}{values[at]}" if values else names[at] for at in units]
        self.add(side, len(units), y=_heights(len(names))[units], text=texts)
        # In coarse steps, since each new margin means a new drawing.
        longest, room = max(map(len, names)), 6 if max(map(len, values), default=0) <= 6 else 11
        return _margin(max(longest, room) if between == "\n" else longest + (room if values else 0))


def network_diagram(
    network: Network,
    features: Floats,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    *,
    plane: Floats | None = None,
    pick: Pick | None = None,
    caption: str = "",
) -> Chart:
    """A network with its units' activities on some rows of features, and names for both ends.

    Each tile shows those rows in order of the first output or, given `plane`, that square of
    `TILE_SIDE`² further rows. With `pick`, tiles and lines show the signals of that one row.
    """
    extra = pick.features if pick else features[:0] if plane is None else plane
    layers = list(signals(network, np.vstack([features, extra])))
    across = "the rows, from low output to high" if plane is None else "the plane of the inputs"
    caption = caption or f"Each tile is a unit's activity across {across}"
    return layer_diagram(layers, len(features), inputs, outputs, pick=pick, caption=caption)


def layer_diagram(
    layers: Sequence[LayerActivity],
    n_rows: int,
    inputs: Sequence[str],
    outputs: Sequence[str],
    *,
    pick: Pick | None = None,
    caption: str,
) -> Chart:
    """Signals beyond the first `n_rows` are those of the picked row, or else of a plane."""
    stripes = layers[-1].values[0, :n_rows].argsort()[_spread(n_rows, _STRIPES)]
    sketch, gap, margins = _Sketch(), 1 / (len(layers) - 1), []
    for depth, layer in enumerate(layers):
        count, x, more = len(layer.values), depth * gap, layer.values[:, n_rows:]
        layer = replace(layer, values=layer.values[:, :n_rows])
        shown = more[:, None] if pick else layer.values[:, None, stripes]
        if not pick and more.size and count <= _MAX_TILES:
            shown = more.reshape(count, TILE_SIDE, TILE_SIDE)
        names: Sequence[str] = ()
        values: Sequence[str] = ()
        if layer.onward is not None:
            sketch.add_weights(layer.onward[:-1], more if pick else 1, x, gap)
        elif not depth:
            sketch.add("notes", 1, x=gap / 2, y=0.55, text=["→"], pixels=0)
        if 0 < depth < len(layers) - 1:
            label = f"{count} {layer.kind}\n{sketch.flag_units(layer, x)}"
        else:
            side, word, given = ("right", "output", outputs) if depth else ("left", "input", inputs)
            values = (pick.outputs if depth else pick.inputs) if pick else ()
            names = given if len(given) == count else ()
            # The highest output is the predicted class, and an input stands out by its size.
            strengths = (more[:, 0] if depth else abs(more[:, 0])) if pick else None
            margins.append(sketch.add_names(side, names, values, strengths))
            label = f"{count} {word}s" if count > 1 else f"{count} {word}"
        sketch.add_units(layer, shown, x)
        sketch.add_tips(more if pick else layer.values, x, names, values if names else ())
        sketch.add("notes", 1, x=x, y=0.0, text=[label], pixels=_LAYER_PIXELS)
    layout = margins[0], margins[-1]
    return Chart("Network", _draw, layout, sketch.data(), caption, sketch.full_names)


def with_steady_layout(diagram: Chart) -> Chart:
    """Lay the diagram out for the longest names of inputs, which a search keeps changing.

    Each new layout would make a live page build its figure again, which costs as much as dozens of
    frames.
    """
    _, right = diagram.labels
    return replace(diagram, labels=(_margin(_NAME_LETTERS), right))
