"""What a way of fitting found, and the error that is to be expected of it on a new recording."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.models.bands import ErrorGrowth
from netwright.fitting.dynamic.error_growth import measure_growth
from netwright.fitting.dynamic.recordings import Recordings
from netwright.fitting.dynamic.training import MAX_HORIZON, TrainedCell
from netwright.fitting.dynamic.validation import HeldOutRuns, ValidationSplits

_ROUNDING = 1e-14  # Of a squared error.


@dataclass(frozen=True)
class Outcome:
    """What a way of fitting found, in scaled units."""

    models: Sequence[TrainedCell]
    held_out: HeldOutRuns | None = None
    notes: Sequence[str] = ()
    growth_ratio: float = 1.0  # Over 1 for an unstable plant: the size of its largest pole.
    under_feedback: bool = False

    @property
    def has_noise_model(self) -> bool:
        return self.models[0].design.noise is not None


class ExpectedError(NamedTuple):
    """The error to expect of a run as long as the longest recording, in scaled units."""

    squares: Doubles  # Each output's mean squared error.
    factors: Doubles  # What the held-out ones were multiplied by.
    growth: ErrorGrowth | None
    is_extrapolated: bool  # Whether errors keep growing beyond the length of a held-out span.
    is_raised: bool  # Whether the finished model's error on its own recordings sets the figure.


def _remembers(trained: TrainedCell, n_steps: int) -> bool:
    """Whether an error in its state is still there after so many steps."""
    design = trained.design
    if design.increments or (design.noise and design.noise.drifts):
        return True
    return trained.slowest_pole > 0.5 ** (1 / n_steps)


def _error_growth(outcome: Outcome, held_out: HeldOutRuns) -> ErrorGrowth | None:
    splits = held_out.splits
    if splits.steps_ahead:
        ratio = outcome.growth_ratio
        return measure_growth(held_out, 3 * splits.steps_ahead, remembers=False, ratio=ratio)
    longest = max(span.length for fold in splits.folds for span in fold.held_out.spans)
    remembers = _remembers(outcome.models[0], longest)
    return measure_growth(held_out, min(longest, MAX_HORIZON), remembers=remembers)


def _to_whole_run(growth: ErrorGrowth | None, splits: ValidationSplits, length: int) -> Doubles:
    """How much larger each output's squared error is in a run of this length, than held out."""
    if not (growth and growth.power and splits.horizon == MAX_HORIZON):
        return np.ones(splits.measured.shape[1])
    sums = np.cumsum(growth.sizes(length) ** 2, axis=0)
    runs = [fold.held_out.segments(splits.horizon) for fold in splits.folds]
    lengths = np.concatenate([each["end"] - each["first"] for each in runs])
    return np.asarray(sums[-1] / length / (sums[lengths - 1].sum(axis=0) / lengths.sum()))


def expected_error(outcome: Outcome, data: Recordings) -> ExpectedError:
    """The held-out error, but never less than the finished model's on its own recordings.

    The held-out runs were made with other weights, on spans that may have been easy ones.
    """
    assert outcome.held_out is not None
    splits, growth = outcome.held_out.splits, _error_growth(outcome, outcome.held_out)
    members = [each.member for each in outcome.models]
    factors = _to_whole_run(growth, splits, max(span.length for span in data.spans))
    is_extrapolated = bool(factors.max() > 1)
    own = splits.own_squares(members, data)
    if is_extrapolated:  # Training makes a drift cancel over the whole record, but not within it.
        length = max(span.length for fold in splits.folds for span in fold.held_out.spans)
        in_pieces = replace(data, spans=tuple(data.pieces(length)))
        own = np.maximum(own, factors * splits.own_squares(members, in_pieces))
    held_out = factors * splits.squares(outcome.held_out.predictions)
    excess = np.maximum(own / (held_out + _ROUNDING), 1)
    if growth:
        deviations = growth.deviations.copy()
        deviations[-1 if is_extrapolated else slice(None)] *= np.sqrt(excess)
        growth = replace(growth, deviations=deviations)
    is_raised = bool(excess.max() > 1)
    return ExpectedError(excess * held_out, excess * factors, growth, is_extrapolated, is_raised)
