"""Held-out spans of the recordings, and the errors of free runs on them."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from netwright.core.arrays import Doubles, Indices
from netwright.core.networks.filtered_cell import FilteredCell
from netwright.fitting.dynamic.kalman import free_run
from netwright.fitting.dynamic.recordings import Recordings, Span
from netwright.fitting.dynamic.training import FEW_SAMPLES, MAX_HORIZON, TrainingOptions

N_FOLDS = 4
STEPS_AHEAD = 5  # At which an unstable plant is scored.
_RUNAWAY = 1e3  # Standard deviations of the recording.
_FORECAST = 16  # Steps ahead at which a series is scored.
_N_PARTS = 8
_CAP, _MAX_CUT = 4.0, 25.0  # Times the usual squared error; and the most that one is divided by.
_ALIKE = 0.95  # A correlation at which the inputs count as repeating.
_EXACT = 1e-14  # Smaller squared errors are rounding.


class SpanFold(NamedTuple):
    training: Recordings
    held_out: Recordings


def _period_of(inputs: Doubles) -> int:
    """The shortest period with which all inputs repeat, or 0 if they do not."""
    count, centred = len(inputs), inputs - inputs.mean(axis=0)
    shifts = np.arange(1, count // 2 + 1)
    products = fft.irfft(np.abs(fft.rfft(centred, 2 * count, axis=0)) ** 2, axis=0)[shifts]
    energy = np.cumsum(centred**2, axis=0)
    sizes = np.sqrt(energy[-1 - shifts] * (energy[-1] - energy[shifts - 1])) + _EXACT
    correlation = (products / sizes).min(axis=1)
    again = np.flatnonzero((correlation > _ALIKE) & (np.minimum.accumulate(correlation) < 0.5))
    if not len(again):
        return 0
    first = again[0]  # The peak lies a little beyond the first shift that is alike.
    return int(shifts[first + correlation[first : first * 11 // 10 + 1].argmax()])


def _pieces(data: Recordings) -> list[Span]:
    """Cut the recordings into spans, which the folds hold out in turn."""
    total = data.n_samples
    count = N_FOLDS if total <= FEW_SAMPLES else 2 * N_FOLDS
    pieces = [p for s in data.spans for p in s.cut(max(round(s.length * count / total), 1))]
    return pieces if len(pieces) >= N_FOLDS else [p for s in data.spans for p in s.cut(2)]


@dataclass(frozen=True)
class ValidationSplits:
    """Each fold's held-out spans run freely for `horizon` samples, after a measured warm-up."""

    folds: tuple[SpanFold, ...]
    horizon: int
    measured: Doubles  # The held-out samples, fold after fold.
    warm_up: int  # How many samples the model is given at the start of a recording.
    period: int  # After which the inputs repeat, or 0.
    steps_ahead: int | None = None  # If given, each sample is predicted from so far before it.

    @classmethod
    def of(cls, data: Recordings, options: TrainingOptions, warm_up: int) -> Self:
        pieces, folds = _pieces(data), []
        for number in range(N_FOLDS) if data.n_samples <= FEW_SAMPLES else [1]:
            held = replace(data, spans=tuple(pieces[number::N_FOLDS]))
            others = [piece for at, piece in enumerate(pieces) if at % N_FOLDS != number]
            if (held := held.after(warm_up)).n_samples >= 2:
                folds.append(SpanFold(data.only(others), held))
        horizon = MAX_HORIZON
        if not data.inputs.shape[1]:  # With nothing to drive it, any forecast fades.
            horizon = options.horizon or _FORECAST
        measured = np.concatenate([data.recorded[fold.held_out.samples] for fold in folds])
        period = _period_of(data.inputs[: 2**18]) if data.inputs.size else 0
        return cls(tuple(folds), horizon, measured, warm_up, period)

    @functools.cached_property
    def places(self) -> list[slice]:
        """Where each fold's samples are among the held-out ones."""
        edges = np.cumsum([0, *(fold.held_out.n_samples for fold in self.folds)])
        return list(itertools.starmap(slice, itertools.pairwise(edges)))

    @functools.cached_property
    def parts(self) -> Indices:
        """For each held-out sample, the number of its part: half a span, or a few short ones."""
        each = _N_PARTS // len(self.folds) // 2 * 2
        counts = [fold.held_out.n_samples for fold in self.folds]
        return np.concatenate([at * each + np.arange(n) * each // n for at, n in enumerate(counts)])

    @property
    def quarters(self) -> Indices:
        """For each part, the quarter of the held-out samples that it is in.

        A quarter's two parts share one free run, so a choice must leave both out to be scored.
        """
        return np.arange(self.parts[-1] + 1) // 2

    def predict(self, member: FilteredCell, spans: Recordings) -> Doubles | None:
        """The member's outputs at the samples of these spans, unless they run away."""
        if self.steps_ahead:
            segments = spans.segments(1, lead=self.steps_ahead - 1)
        else:
            segments = spans.segments(self.horizon)
        outputs = free_run(member, spans, segments)[spans.samples]
        return spans.clipped(outputs) if np.abs(outputs).max() < _RUNAWAY else None

    def own_squares(self, members: Sequence[FilteredCell], data: Recordings) -> Doubles:
        """Each output's mean squared error when the members' mean runs on the recordings.

        As on held-out spans, a member that runs away guesses the mean.
        """
        spans = data.after(self.warm_up).thinned(4 * MAX_HORIZON)
        runs = [run for each in members if (run := self.predict(each, spans)) is not None]
        errors = sum(runs) / len(members) - spans.recorded[spans.samples]
        return np.nansum(errors**2, axis=0) / np.maximum(np.isfinite(errors).sum(axis=0), 1)

    @functools.cached_property
    def _goes_beyond(self) -> NDArray[np.bool_]:
        """Which parts have a signal outside the range that their fold trained on."""
        is_outside = []
        for training, held in self.folds:
            signals = np.hstack([training.inputs, training.interpolated])
            known, own = signals[training.samples], signals[held.samples]
            is_outside.append(((own < known.min(axis=0)) | (own > known.max(axis=0))).any(axis=1))
        return np.bincount(self.parts, np.concatenate(is_outside)) > 0

    def squares(self, predictions: Doubles) -> Doubles:
        """Each output's mean squared error, as it is to be expected on another recording.

        One part that lies beyond all the others can outweigh them many times over, though the
        final model has trained on it. So the error of such a part is capped.
        """
        is_known = np.isfinite(self.measured)
        squares = np.where(is_known, predictions - self.measured, 0) ** 2
        means = []
        for own, known in zip(squares.T, is_known.T, strict=True):
            counts = np.bincount(self.parts, known)
            by_part = np.bincount(self.parts, own) / np.maximum(counts, 1)
            if len(self.folds) > 1 and counts.any():
                usual = np.exp(np.average(np.log(by_part + _EXACT), weights=counts))
                cap = max(_CAP * usual, by_part[~self._goes_beyond].max(initial=0))
                by_part = np.clip(cap, by_part / _MAX_CUT, by_part)
            means.append(by_part @ counts / max(counts.sum(), 1))
        return np.array(means)

    def errors(self, predictions: Doubles, place: slice = np.s_[:]) -> Doubles:
        """The logarithm of the mean squared error in each part of these held-out samples.

        Designs are ranked by the mean of these. In a plain mean, the one span that lies beyond
        all the others would decide, though the final model will have trained on it.
        """
        measured, parts = self.measured[place], self.parts[place]
        is_known, parts = np.isfinite(measured), parts - parts[0]
        squares = (np.where(is_known, predictions - measured, 0) ** 2).sum(axis=1)
        counts = np.maximum(np.bincount(parts, is_known.sum(axis=1)), 1)
        return np.log(np.bincount(parts, squares) / counts + _EXACT)


class HeldOutRuns(NamedTuple):
    """How a kind of model does on samples that it was not trained on."""

    splits: ValidationSplits
    members: Sequence[Sequence[FilteredCell]]  # For each fold, those that never saw its spans.
    predictions: Doubles
    linear_predictions: Doubles | None
