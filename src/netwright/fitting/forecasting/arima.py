"""Regression with seasonal ARIMA errors, fitted to the most probable parameters under priors."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.optimize import leastsq

from netwright.core.arrays import Doubles
from netwright.core.parallel import stop_if_cancelled
from netwright.core.text import counted
from netwright.engine.kernels import innovations
from netwright.fitting.forecasting.seasons import filled, waves

INPUT_LAGS = (0, 1, 2)
_MAX_PARTIAL = 0.9995  # Keeps every root inside the unit circle.
MIN_VARIANCE = 1e-9  # Any less, and the filter's covariances would lose all of their digits.
_STEP = 1e-5  # Of finite differences.
_MAX_TRIALS = 25
_QUICK_WORK = 200_000  # With more multiplications a pass, the regression is solved only twice.
_LONG_GAP = 3  # The error after one is mostly that of the gap.
_WIDE = 3.0  # The prior deviation of a mean or of an input's effect, in scaled units.


class Series(NamedTuple):
    """One recording of one output, scaled."""

    inputs: Doubles
    values: Doubles  # NaN where nothing was measured.
    weights: Doubles  # A factor on each sample's error, for noise that varies in size.


class Factor(NamedTuple):
    """A polynomial in B^stride, with a normal prior on the artanh of each partial correlation."""

    is_moving_average: bool
    stride: int
    means: tuple[float, ...]
    deviations: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Structure:
    differences: tuple[int, ...]  # The lag of each.
    factors: tuple[Factor, ...]
    drift: float = 0.0  # The prior deviation of the differences' mean, as a share of their size.
    frequencies: Doubles = field(default_factory=lambda: np.empty(0))  # Of fixed waves,
    wave_sizes: Doubles = field(default_factory=lambda: np.empty(0))  # with their prior variances.
    seasons: tuple[float, ...] = ()  # Those that it follows, in one way or the other.
    log_prior: float = 0.0

    @functools.cached_property
    def differencing(self) -> Doubles:
        steps = (np.r_[1.0, np.zeros(lag - 1), -1.0] for lag in self.differences)
        return functools.reduce(np.convolve, steps, np.ones(1))

    def degree(self, *, moving_average: bool) -> int:
        own = (each for each in self.factors if each.is_moving_average == moving_average)
        return sum(each.stride * len(each.means) for each in own)

    def __str__(self) -> str:
        """Such as ARIMA(0,1,1)(0,1,1)[12]."""
        orders = {1: [0, 0, 0]}
        for lag in self.differences:
            orders.setdefault(lag, [0, 0, 0])[1] += 1
        for is_moving_average, stride, means, _ in self.factors:
            orders.setdefault(stride, [0, 0, 0])[2 if is_moving_average else 0] += len(means)
        parts = [
            f"({','.join(map(str, order))})" + (f"[{lag}]" if lag > 1 else "")
            for lag, order in sorted(orders.items())
        ]
        n_waves = len(self.frequencies)
        return f"ARIMA{''.join(parts)}" + (f" with {counted(n_waves, 'wave')}" if n_waves else "")


@dataclass(frozen=True, eq=False)
class Arima:
    """ar(B)·(y − waves − inputs' effects) = constant + ma(B)·noise, with the differences in ar."""

    structure: Structure
    ar: Doubles
    ma: Doubles
    constant: float
    effects: Doubles  # A row for each input, and a column for each of INPUT_LAGS.
    variance: float  # Of the noise.
    log_evidence: float
    losses: tuple[float, ...]
    errors: Doubles  # One step ahead, for all recordings end to end. NaN where there is none.


class _Whitened(NamedTuple):
    """Each has a row for each trial of the parameters."""

    ar: Doubles
    ma: Doubles
    errors: Doubles  # By column, and then by sample.
    log_variances: Doubles


class _Regression(NamedTuple):
    coefficients: Doubles
    residuals: Doubles  # With the prior's at the end.
    log_volume: Doubles  # What the deviance has besides the squares.


def _regressors(structure: Structure, series: Series) -> Doubles:
    """A row whose differences are 1, the inputs at each lag, and the waves."""
    count, constant = len(series.values), np.ones(len(series.values))
    for lag in structure.differences:
        constant = np.pad(constant, (0, -count % lag)).reshape(-1, lag).cumsum(0).ravel()[:count]
    past = np.maximum(np.arange(count) - np.array(INPUT_LAGS)[:, None], 0)
    inputs = series.inputs.T[:, past].reshape(-1, count)
    return np.vstack([constant, inputs, waves(structure.frequencies, count)])


def _is_scored(values: Doubles, n_unused: int) -> np.ndarray:
    known = np.flatnonzero(~np.isnan(values))
    is_scored = np.zeros(len(values), bool)
    is_scored[known[np.diff(known, prepend=-1) <= _LONG_GAP]] = True
    is_scored[:n_unused] = False
    return is_scored


def _drift_variance(share: float, changes: Doubles) -> float:
    """The drift's prior variance. It is small unless the drift is three standard errors or more."""
    size, square = np.mean(changes**2) + MIN_VARIANCE, changes.mean() ** 2
    plainness = square / (square + 3**2 * size / len(changes))
    return float(share**2 * size + plainness**2 * square / 2 if share else 1e-12 * size)


def _regression(errors: Doubles, log_variances: Doubles, ridges: Doubles) -> _Regression:
    """Regress the first column on the others, with the coefficients integrated out."""
    target, design = errors[:, 0], errors[:, 1:] / np.sqrt(ridges)[..., None]
    gram = design @ design.swapaxes(1, 2) + np.eye(design.shape[1])
    scaled = np.linalg.solve(gram, design @ target[..., None])[..., 0]
    residuals = np.hstack([target - (scaled[:, None] @ design)[:, 0], scaled])
    volume = log_variances.sum(axis=1) + np.linalg.slogdet(gram)[1]
    return _Regression(scaled / np.sqrt(ridges), residuals, volume)


class _Posterior:
    """The posterior of the partial correlations, each standardised by its prior."""

    def __init__(self, structure: Structure, recordings: Sequence[Series]) -> None:
        self.structure, differencing, factors = structure, structure.differencing, structure.factors
        self.means = np.concatenate([each.means for each in factors])
        self.deviations = np.concatenate([each.deviations for each in factors])
        lags = np.flatnonzero(differencing)[1:]
        table = [(each.is_moving_average, each.stride, len(each.means)) for each in factors]
        self.process = innovations.Process(
            np.array(table, innovations.FACTOR), lags, differencing[lags]
        )
        self.degrees = [structure.degree(moving_average=side) for side in (False, True)]
        self.columns = [
            np.vstack([each.values, _regressors(structure, each)]) for each in recordings
        ]
        self.starts = [filled(each.values) for each in recordings]
        scored = [_is_scored(each.values, len(differencing) - 1) for each in recordings]
        self.is_scored = np.concatenate(scored)
        self.scored = [np.flatnonzero(each) for each in scored]
        self.samples = np.concatenate(self.scored)
        self.weights = np.concatenate([each.weights for each in recordings])[self.is_scored]
        changes = np.concatenate([np.convolve(each, differencing, "valid") for each in self.starts])
        constant = _drift_variance(structure.drift, changes) if structure.differences else _WIDE**2
        effects = np.full(recordings[0].inputs.shape[1] * len(INPUT_LAGS), _WIDE**2)
        self.priors = np.r_[constant, effects, structure.wave_sizes, structure.wave_sizes]

    def whitened(self, points: Doubles, columns: Sequence[Doubles]) -> _Whitened:
        partials = _MAX_PARTIAL * np.tanh(self.means + self.deviations * points)
        ar, ma = (np.empty((len(points), degree + 1)) for degree in self.degrees)
        length, errors, variances = max(*self.degrees, 1), [], []
        scratch = np.empty((innovations.N_SCRATCH_ROWS, 2 * length + 2))
        for own, start, scored in zip(columns, self.starts, self.scored, strict=True):
            history, forecasts = own.copy(), np.empty((len(own), length))
            history[0] = np.where(np.isnan(own[0]), start, own[0])
            out = np.empty((len(points), *own.shape)), np.empty((len(points), own.shape[1]))
            innovations.whiten(
                self.process, partials, own, history, (ar, ma), forecasts, scratch, *out
            )
            errors.append(out[0][..., scored])
            variances.append(out[1][..., scored])
        log_variances = np.log(np.concatenate(variances, 1) / self.weights**2)
        return _Whitened(ar, ma, np.concatenate(errors, 2) * self.weights, log_variances)

    def ridges(self, errors: Doubles) -> Doubles:
        """Each coefficient's ridge: the noise's estimated variance over its prior variance."""
        count, n_coefficients = errors.shape[2], len(self.priors)
        design = errors[:, 1:] * np.sqrt(self.priors)[:, None]
        gram, moments = design @ design.swapaxes(1, 2), design @ errors[:, 0, :, None]
        squares = np.sum(errors[:, 0] ** 2, axis=1)
        gram += (1e-4 * squares / count + MIN_VARIANCE)[:, None, None] * np.eye(n_coefficients)
        squares -= np.sum(np.linalg.solve(gram, moments) * moments, axis=(1, 2))
        variances = squares / max(count - n_coefficients, count / 4)
        return np.maximum(variances, MIN_VARIANCE)[:, None] / self.priors

    def residuals(self, points: Doubles, columns: Sequence[Doubles], ridges: Doubles) -> Doubles:
        """Their sum of squares falls as the posterior rises."""
        whitened = self.whitened(points, columns)
        errors, volume = whitened.errors[:, 0], whitened.log_variances.sum(axis=1)
        if len(ridges):
            _, errors, volume = _regression(whitened.errors, whitened.log_variances, ridges[None])
        count = len(self.samples)
        size = np.sqrt(np.sum(errors**2, axis=1) / count + MIN_VARIANCE)[:, None]
        floor = np.full((len(points), 1), np.sqrt(count * MIN_VARIANCE))
        return np.hstack([errors, floor, points * size]) * np.exp(volume / (2 * count))[:, None]

    def mode(self, point: Doubles) -> tuple[Doubles, float, list[float]]:
        """The posterior's mode, its log Occam factor, and the loss at each step to it."""
        whitened, columns, losses = self.whitened(point[None], self.columns), self.columns, []
        ridges = self.ridges(whitened.errors)[0]
        if len(self.samples) * len(ridges) * (max(self.degrees) + len(ridges)) > _QUICK_WORK:
            fitted = _regression(whitened.errors, whitened.log_variances, ridges[None])
            columns = [own[:1] - fitted.coefficients @ own[1:] for own in columns]
            ridges = np.empty(0)

        def values(at: Doubles) -> Doubles:
            stop_if_cancelled()
            return self.residuals(at[None], columns, ridges)[0]

        def slopes(at: Doubles) -> Doubles:
            steps = _STEP * np.eye(len(at) + 1, len(at))
            *moved, here = self.residuals(at + steps, columns, ridges)
            losses.append(float(here @ here) / (2 * len(self.samples)))
            return (moved - here) / _STEP

        how = {"ftol": 0.02 / len(self.samples), "maxfev": _MAX_TRIALS, "factor": 2.0}
        point, inverse, found, *_ = leastsq(
            values,
            point,
            Dfun=slopes,
            col_deriv=True,
            full_output=True,
            diag=np.ones(len(point)),
            **how,
        )
        variance = found["fvec"] @ found["fvec"] / len(self.samples)
        left = 0.0 if inverse is None else np.linalg.slogdet(inverse * variance)[1] / 2
        return point, min(float(left), 0.0), losses


def fit_arima(structure: Structure, recordings: Sequence[Series], first_compared: int) -> Arima:
    """The evidence is for the samples from `first_compared` on, given those before.

    Structures that use up more or fewer samples in their differences can then be compared.
    """
    posterior = _Posterior(structure, recordings)
    point, log_occam, losses = posterior.mode(np.zeros(len(posterior.means)))
    ar, ma, errors, log_variances = posterior.whitened(point[None], posterior.columns)
    ridges, is_early = posterior.ridges(errors), posterior.samples < first_compared
    whole = _regression(errors, log_variances, ridges)
    early = _regression(errors[..., is_early], log_variances[:, is_early], ridges)
    squares = np.sum(whole.residuals**2)
    variance = max(squares / len(is_early), MIN_VARIANCE)
    deviance = (squares - np.sum(early.residuals**2)) / variance + point @ point
    deviance += (~is_early).sum() * np.log(variance) + (whole.log_volume - early.log_volume)[0]
    constant, *rest = whole.coefficients[0]
    effects = np.reshape(rest[: len(rest) - 2 * len(structure.frequencies)], (-1, len(INPUT_LAGS)))
    misses = np.full(len(posterior.is_scored), np.nan)
    misses[posterior.is_scored] = whole.residuals[0, : len(is_early)] / posterior.weights
    return Arima(
        structure,
        ar=np.convolve(ar[0], structure.differencing),
        ma=ma[0],
        constant=float(constant * ar[0].sum()),
        effects=effects,
        variance=float(variance),
        log_evidence=float(log_occam - deviance / 2),
        losses=tuple(losses),
        errors=misses,
    )
