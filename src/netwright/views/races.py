"""The learning curves of the entrants of a race."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from netwright.core.arrays import Doubles
from netwright.views import marks, theme
from netwright.views.chart import Chart

if TYPE_CHECKING:
    from netwright.estimators.racing import Lap

_TITLES = {"loss": "Loss on the training rows", "validation_loss": "Loss on the validation rows"}
_DASHES = ("solid", "dashed", "dotted")  # For entrants beyond the number of colours.
_N_POINTS = 120
_MAX_FAINT_CURVES = 60  # More would hide the medians.


def _curves(laps: Sequence["Lap"], column: str) -> Iterator[tuple[Doubles, Doubles]]:
    """Each lap's epochs and losses. Of restarts or members, those of the one that got lowest."""
    for history in filter(None, (lap.history for lap in laps)):
        losses, members = history[column], history["member"]
        is_shown = np.isfinite(losses) & (losses > 0)
        if is_shown.any():
            is_shown &= members == members[is_shown][losses[is_shown].argmin()]
            yield history["epoch"][is_shown], losses[is_shown]


def _spaced(first: float, last: float) -> Doubles:
    """Whole epochs, evenly spread along a logarithmic axis."""
    return np.unique(np.geomspace(first, last, _N_POINTS).round())


def _median(curves: Sequence[tuple[Doubles, Doubles]]) -> tuple[Doubles, Doubles]:
    """Up to the median last epoch. A run that stopped sooner keeps its last loss."""
    epochs = _spaced(*np.median([own[[0, -1]] for own, _ in curves], axis=0))
    return epochs, np.median([np.interp(epochs, *curve) for curve in curves], axis=0)


def _chart(results: Mapping[str, Sequence["Lap"]], column: str) -> Chart | None:
    curves = {name: list(_curves(laps, column)) for name, laps in results.items()}
    if not any(curves.values()):
        return None
    styles = itertools.cycle(itertools.product(_DASHES, theme.SERIES))
    faint, medians = [], []
    for (name, own), (dash, colour) in zip(curves.items(), styles, strict=False):
        if not own:
            continue
        for curve in own:
            epochs = _spaced(*curve[0][[0, -1]])
            losses = np.interp(epochs, *curve)
            faint.append(marks.line(epochs, losses, color=colour, alpha=0.22, line_width=1))
        epochs, losses = _median(own)
        medians.append(marks.line(epochs, losses, name, color=colour, line_dash=dash))
        medians.append(marks.points(epochs[-1], losses[-1], name, color=colour))
    caption = "Bold lines are medians, and end where half of the runs had stopped."
    if len(faint) <= _MAX_FAINT_CURVES:
        caption += " Faint lines are single seeds."
    else:
        faint = []
    histories = [lap.history for laps in results.values() for lap in laps]
    if any(history["member"].any() for history in filter(None, histories)):
        caption += " Of several restarts or members, the best is drawn."
    if not all(histories):
        caption += " Runs that diverged are left out."
    lines = *faint, *medians
    return marks.plot(
        _TITLES[column], "Epoch", "Loss", *lines, log="xy", caption=caption, height=380
    )


def race_curves(results: Mapping[str, Sequence["Lap"]]) -> list[Chart]:
    """Plot the learning curves in the result of `compare`, on training and validation rows.

    Each entrant is shown with the loss that it was trained on, so the heights of curves with
    different loss functions cannot be compared.
    """
    return [chart for column in _TITLES if (chart := _chart(results, column))]
