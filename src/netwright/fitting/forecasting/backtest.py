"""Scoring a forecaster on its own past, by models that saw only earlier samples."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.models.seasonal import CALIBRATED_AT, half_width, spread
from netwright.core.networks.system import System
from netwright.core.parallel import run_all
from netwright.engine.time_loop import segments_between
from netwright.fitting.forecasting.learner import SeriesRecord

_N_REFITS, _TESTED_SHARE, _MAX_ORIGINS = 2, 0.4, 40
_MIN_TRAINING, _MIN_TESTED, _USUAL_TESTED = 20, 4, 600
_LEAD = 1000  # Samples that the filter sees before an origin, or eight seasons if that is more.
# A recording holds few forecasts, and they overlap. So the factor on the bands that they call for
# is shrunk towards the one that public series need, which is weighted as so many forecasts.
USUAL_WIDENING, _WEIGHT_OF_USUAL = 0.85, 12.0


class _Forecasts(NamedTuple):
    """Each is by origin, step and output, and NaN beyond the recording's end."""

    measured: Doubles
    forecast: Doubles
    repeated: Doubles  # The last season before the origin, or else the last value.
    standardised_errors: (
        Doubles  # Errors on the model's scale, over the deviations that it expected.
    )


@dataclass(frozen=True)
class Backtest:
    forecasts: _Forecasts
    n_refits: int
    n_tested: int  # Samples.

    def _rmse(self, guesses: Doubles, horizon: int | None = None) -> Doubles:
        errors = (guesses - self.forecasts.measured)[:, :horizon]
        return np.sqrt(np.nanmean(errors**2, axis=(0, 1)))

    @property
    def rmse(self) -> Doubles:
        return self._rmse(self.forecasts.forecast)

    @property
    def repeating_rmse(self) -> Doubles:
        """The RMSE of the naive forecast, which repeats the last season or the last value."""
        return self._rmse(self.forecasts.repeated)

    def rmse_within(self, horizon: int) -> Doubles:
        return self._rmse(self.forecasts.forecast, horizon)

    def errors_at(self, step: int) -> Doubles:
        """Of the first output, where it was measured."""
        errors = (self.forecasts.forecast - self.forecasts.measured)[:, step - 1, 0]
        return errors[~np.isnan(errors)]

    @property
    def widening(self) -> Doubles:
        standardised_errors = np.abs(self.forecasts.standardised_errors)
        needed = np.nanquantile(standardised_errors, CALIBRATED_AT, axis=(0, 1)) / half_width(
            CALIBRATED_AT
        )
        count = self.n_tested / standardised_errors.shape[1] ** 0.75
        share = count / (count + _WEIGHT_OF_USUAL)
        return np.maximum(needed, 0.1) ** share * USUAL_WIDENING ** (1 - share)


def _cuts(recording: SeriesRecord, horizon: int, season: float) -> list[int]:
    """Where the models' training ends, and then the end of the recording."""
    known = np.flatnonzero(np.isfinite(recording.outputs).all(axis=1))
    tested = int(min(_TESTED_SHARE * len(known), max(_USUAL_TESTED, 4 * horizon)))
    # Seasons need their cycles to be found, if that leaves enough to test on.
    for left in len(known) - 3 * season, len(known) - 2 * season - 2:
        if left >= max(horizon / 3, _MIN_TESTED):
            tested = min(tested, int(left))
            break
    tested = min(tested, len(known) - _MIN_TRAINING)
    if tested < _MIN_TESTED:
        return [len(recording.outputs)] * (_N_REFITS + 1)
    firsts = [known[-tested + tested * part // _N_REFITS] for part in range(_N_REFITS)]
    return [*map(int, firsts), len(recording.outputs)]


def _repeated(outputs: Doubles, origins: np.ndarray, horizon: int, lag: int) -> Doubles:
    """For each step, the latest measurement before the origin at that point of the season."""
    latest = outputs.copy()
    for start in range(lag, len(latest), lag):
        part = latest[start : start + lag]
        np.copyto(part, latest[start - lag : start - lag + len(part)], where=np.isnan(part))
    return latest[np.maximum(origins[:, None] - lag + np.arange(horizon) % lag, 0)]


def _forecasts(
    system: System, recording: SeriesRecord, first: int, end: int, horizon: int, season: float
) -> _Forecasts:
    """From origins between `first` and `end`, by the state that the samples before each give."""
    start = max(first - int(max(_LEAD, 8 * season)), 0)
    inputs, outputs = (part[start:] for part in recording)
    first, end = first - start, end - start
    last = max(first, min(end - 1, len(outputs) - horizon))
    origins = np.unique(np.linspace(first, last, _MAX_ORIGINS).round().astype(np.intp))
    state = system.follow(system.rest, inputs[:first], outputs[:first]).estimate
    part = slice(first, last + 1)
    starts = system.follow(state, inputs[part], outputs[part], origins - first).states

    samples = origins[:, None] + np.arange(horizon)
    inside = np.minimum(samples, len(outputs) - 1)
    measured = np.where((samples == inside)[..., None], outputs[inside], np.nan)
    edges = np.arange(len(origins) + 1) * horizon
    segments = segments_between(edges)
    forecast = system.play(inputs[inside.ravel()], segments, starts).reshape(measured.shape)
    deviations = spread(system, state, inputs[inside[0]])[1]
    standardised_errors = (system.warped(measured) - system.warped(forecast)) / deviations
    lag = round(season) if 1 < season <= first else 1
    return _Forecasts(
        measured, forecast, _repeated(outputs, origins, horizon, lag), standardised_errors
    )


def backtest(
    fit: Callable[[Sequence[SeriesRecord]], System],
    recordings: Sequence[SeriesRecord],
    horizon: int,
    season: float,
    n_jobs: int | None,
) -> Backtest | None:
    """`fit` chooses everything anew on the start of each recording. None if they are too short."""
    cuts = [_cuts(each, horizon, season) for each in recordings]
    n_tested = sum(own[-1] - own[0] for own in cuts)
    if not n_tested:
        return None

    def tested(refit: int) -> list[_Forecasts]:
        pairs = [(r, own[refit], own[refit + 1]) for r, own in zip(recordings, cuts, strict=True)]
        system = fit([SeriesRecord(u[:first], y[:first]) for (u, y), first, _ in pairs])
        return [
            _forecasts(system, each, first, end, horizon, season)
            for each, first, end in pairs
            if first < end
        ]

    parts = run_all([functools.partial(tested, refit) for refit in range(_N_REFITS)], n_jobs)
    joined = map(np.concatenate, zip(*(each for part in parts for each in part), strict=True))
    return Backtest(_Forecasts(*joined), _N_REFITS, n_tested)
