"""The results of `compare`: each entrant's learning curves, error and time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from netwright.core.arrays import Doubles
from netwright.views import marks, theme
from netwright.views.chart import Chart

if TYPE_CHECKING:  # Racing imports scikit-learn, which no figure needs.
    from netwright.estimators.racing import Lap

_TITLES = {"loss": "Loss on the training rows", "validation_loss": "Loss on the validation rows"}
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


def _loss_chart(results: Mapping[str, Sequence["Lap"]], column: str) -> Chart | None:
    curves = {name: list(_curves(laps, column)) for name, laps in results.items()}
    if not any(curves.values()):
        return None
    faint, medians = [], []
    for number, (name, own) in enumerate(curves.items()):
        if not own:
            continue
        colour, dash = theme.series_style(number)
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
    return [chart for column in _TITLES if (chart := _loss_chart(results, column))]


def race(results: Mapping[str, Sequence["Lap"]], label: str = "Error") -> list[Chart]:
    """Plot the errors and times in the result of `compare`, with the best entrant at the top."""
    laps = [lap for each in results.values() for lap in each]
    is_held_out = any(lap.held_out_error is not None for lap in laps)
    measure = "held_out_error" if is_held_out else "all_rows_error"

    def values(name: str, measure: str) -> list[float]:
        return [getattr(lap, measure) for lap in results[name] if lap.all_rows_error is not None]

    def rank(name: str) -> tuple[int, float]:
        errors = values(name, measure)
        return len(results[name]) - len(errors), float(np.median(errors or [0]))

    order = sorted(results, key=rank)
    names = [f"{name} ({n} diverged)" if (n := rank(name)[0]) else name for name in order]

    def chart(title: str, label: str, measure: str) -> Chart:
        runs = [values(name, measure) for name in order]
        medians = [np.median(each or [np.nan]) for each in runs]
        places = np.repeat(range(len(runs)), [len(each) for each in runs])
        seeds = marks.points(np.concatenate(runs), places, color=theme.INK, line_color="white")
        caption = "Bars are medians, and points are seeds"
        return marks.bars(title, label, names, medians, seeds, caption=caption)

    title = "Error on held-out rows" if is_held_out else "Error on the training rows"
    return [chart(title, label, measure), chart("Training time", "Seconds", "seconds")]
