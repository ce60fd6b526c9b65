"""Charts, which keep their data apart from their drawing so that the data can be swapped."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bokeh.models import BoxZoomTool, ColumnDataSource, CustomJS, Plot
from markupsafe import Markup

from netwright.core.errors import NetwrightError
from netwright.core.files import FilePath
from netwright.views import page

Columns = dict[str, Any]
Sources = Mapping[str, ColumnDataSource]
_AXIS_HEIGHT = 70  # Pixels that an axis and a line of the key usually take.
_SHOW_STEP = "sources.forEach((source, at) => { source.data = steps[cb_obj.tags[0]][at] })"
_CONTROLS = Markup(
    '<div class="controls"><button type="button">Play</button>'
    '<input type="range" aria-label="{step}" max="{last}" value="{start}" data-pace="{pace}"'
    ' data-counts="{counts}"><span>{step} <output>{now}</output> of {end}</span></div>'
)


@dataclass(frozen=True, eq=False)
class Chart:
    """A figure that can be displayed in a notebook, saved as HTML, or placed on a `Page`."""

    title: str
    draw: Callable[..., Plot] = field(repr=False)  # Takes the sources, then the labels.
    labels: tuple[Any, ...] = field(repr=False)  # All that the drawing needs beside its data.
    data: Mapping[str, Columns] = field(repr=False)
    caption: str = ""
    full_names: tuple[str, ...] = ()  # Of those that the drawing shortens, to list below it.

    def figure(self) -> Plot:
        """A new Bokeh figure, to restyle or to put in a layout of your own."""
        sources = {name: ColumnDataSource(data, name=name) for name, data in self.data.items()}
        return self.draw(sources, *self.labels)

    def save(self, path: FilePath) -> None:
        """Save the chart as one HTML file, which works offline."""
        page.save(path, self.title, self)

    def __html__(self) -> Markup:
        return _card(self, self.figure())

    def _repr_html_(self) -> str:
        size = "max-width: 760px; height: 510px"
        return page.framed(self.title, page.render(self.title, self), size)


def _card(chart: Chart, plot: Plot) -> Markup:
    """On a page, a figure zooms, and grows with its key and labels rather than being squeezed."""
    if plot.xaxis[0].visible:
        plot.add_tools(BoxZoomTool())
    if plot.height and not plot.frame_height:
        plot.update(frame_height=plot.height - _AXIS_HEIGHT, height=None)
    parts: list[Any] = [plot]
    if chart.full_names:
        names = (page.element("li", name) for name in chart.full_names)
        parts.append(page.details("Full names", page.element("ul", *names)))
    return page.card(chart.title, page.element("div", *parts, css="figure"), caption=chart.caption)


def _animated(reel: Sequence[Chart], start: int) -> Markup:
    """One chart, which takes the data of any other when its tag is set to that one's number."""
    shown, plot = reel[start], reel[start].figure()
    moving = [at for at in shown.data if any(each.data[at] is not shown.data[at] for each in reel)]
    sources = [plot.select_one({"name": at}) for at in moving]
    steps = [[chart.data[at] for at in moving] for chart in reel]
    plot.js_on_change("tags", CustomJS(args={"sources": sources, "steps": steps}, code=_SHOW_STEP))
    return _card(shown, plot)


def film(
    *reels: Sequence[Chart],
    step: str = "Step",
    counts: Iterable[int] = (),
    start: int = 0,
    seconds: float = 8,
) -> Markup:
    """Animate sequences of charts side by side, with one Play button and one slider.

    Parameters
    ----------
    *reels : sequence of Chart
        Each reel has one chart for each step, and its charts may differ only in their data. A mark
        that never moves is stored once if every chart is given the same object.
    step : str
        What the slider calls a step, such as "Epoch".
    counts : iterable of int, optional
        The number to show for each step. By default 0, 1, 2 and so on.
    start : int
        The position of the step that is shown first.
    seconds : float
        How long the whole animation takes.
    """
    if len({len(reel) for reel in reels}) != 1 or not 0 <= start < len(reels[0]):
        raise NetwrightError("A film needs reels of one length, and a start within them.")
    length = len(reels[0])
    numbers = [*map(str, counts)] or [*map(str, range(length))]
    words = {"step": step, "counts": " ".join(numbers), "now": numbers[start], "end": numbers[-1]}
    pace = round(1000 * seconds / length)
    controls = _CONTROLS.format(start=start, last=length - 1, pace=pace, **words)
    cards = (_animated(reel, start) for reel in reels)
    return page.element("div", controls, page.row(*cards), css="film")
