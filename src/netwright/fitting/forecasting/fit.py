"""From recordings to a forecaster: a `DynamicModel` whose members are seasonal ARIMA cells."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.errors import DataError
from netwright.core.events import Callback, Progress, Watcher
from netwright.core.models.dynamic import DynamicModel
from netwright.core.models.dynamic_report import IdentificationReport
from netwright.core.models.report import Validation
from netwright.core.models.seasonal import Forecasting
from netwright.core.networks.system import System
from netwright.core.parallel import serial_blas
from netwright.core.results import figure
from netwright.core.text import counted, listed, quoted
from netwright.fitting.dynamic.arguments import DynamicArguments, IdentificationSettings
from netwright.fitting.dynamic.fit import assembled
from netwright.fitting.dynamic.measurements import Measurements
from netwright.fitting.dynamic.report import unscored_report
from netwright.fitting.forecasting.backtest import USUAL_WIDENING, Backtest, backtest
from netwright.fitting.forecasting.ensemble import (
    ForecastOptions,
    Mixture,
    fit_mixture,
    system_of,
)
from netwright.fitting.forecasting.learner import SeriesRecord

MIN_SAMPLES = 24
_USUAL_HORIZON, _MIN_SEASONAL_HORIZON, _MAX_HORIZON = 16, 12, 400
_MODELS_IN_A_FIT = 36  # Roughly, for the progress bar.
# The members ignore the uncertainty of their parameters and of their choice. For that, bands on
# public series need a factor of 1 + this/samples.
_SAMPLES_SPENT = 8
_GROWING = 0.75  # The bend from which swings are said to grow with the level.


class Forecaster(NamedTuple):
    model: DynamicModel
    horizon: int
    backtest: Backtest | None


def recordings_of(data: Measurements) -> list[SeriesRecord]:
    """The recordings in which every output was measured at least three times."""
    edges = np.cumsum(data.lengths)[:-1]
    whole = map(SeriesRecord, np.split(data.u, edges), np.split(data.y, edges))
    return [each for each in whole if np.isfinite(each.outputs).sum(axis=0).min() > 2]


def _reporter(callbacks: Sequence[Callback]) -> Callable[[float], None]:
    """There is no training for a watcher to look into, so only plain callbacks hear of it."""
    numbers, started = itertools.count(), time.perf_counter()

    def report(loss: float) -> None:
        number, seconds = next(numbers), time.perf_counter() - started
        fraction = min((number + 1) / _MODELS_IN_A_FIT, 1.0)
        for callback in callbacks:
            if not isinstance(callback, Watcher):
                callback(Progress(number, 1, loss, None, fraction, seconds))

    return report


def _mixtures(
    recordings: Sequence[SeriesRecord], data: Measurements, options: ForecastOptions
) -> list[Mixture]:
    centres, scales = data.scaling[:2]
    return [
        fit_mixture(
            [SeriesRecord((u - centres) / scales, y[:, at]) for u, y in recordings], options
        )
        for at in range(data.y.shape[1])
    ]


def _horizon(seasons: Sequence[float], n_samples: int) -> int:
    """The longest season that is short enough, or a few of them."""
    season = max((round(each) for each in seasons if each <= _MAX_HORIZON), default=0)
    horizon = season * -(-_MIN_SEASONAL_HORIZON // season) if season else _USUAL_HORIZON
    return max(min(horizon, n_samples // 3), 1)


def _warm_up(mixtures: Sequence[Mixture], n_samples: int) -> int:
    """Enough to fill the lags, and to see each season once."""
    lags = (len(arima.ar) - 1 for each in mixtures for arima in each.arimas)
    seasons = (round(season) for each in mixtures for season in each.seasons)
    return min(max(1, *lags, *seasons), n_samples)


def _drift(system: System, recordings: Sequence[SeriesRecord], season: float) -> Doubles:
    """Each output's mean change in a sample, taken over whole seasons so that they cancel."""
    lag, warped = round(season), [system.warped(each.outputs) for each in recordings]
    changes = np.concatenate([each[lag:] - each[:-lag] for each in warped])
    return np.nansum(changes, axis=0) / np.maximum(np.isfinite(changes).sum(axis=0), 1) / lag


def _with_peaks(system: System, recordings: Sequence[SeriesRecord]) -> System:
    """Each signal's largest size, for fixed-point code. No signal outgrows the series by much."""
    inputs = np.concatenate([system.scaled_inputs(each.inputs) for each in recordings])
    largest = max(np.nanmax(np.abs(system.scaled_outputs(each.outputs))) for each in recordings)
    members = []
    for member in system.members:
        own = np.full(member.cell.n_signals - member.cell.n_inputs, 2 * largest)
        members.append(replace(member, peaks=np.append(np.abs(inputs).max(axis=0), own)))
    return replace(system, members=tuple(members))


def _designs(mixtures: Sequence[Mixture], names: Sequence[str]) -> Iterator[str]:
    for mixture, name in zip(mixtures, names, strict=True):
        of = f" of {name}" if len(names) > 1 else ""
        for arima, share in zip(mixture.arimas, mixture.shares, strict=True):
            yield f"{share:.0%} linear cell{of}, {arima.structure}"


def _findings(mixture: Mixture, name: str, *, were_given: bool) -> Iterator[str]:
    if not were_given:
        lengths = listed(mixture.seasons, show=lambda season: f"{season:.5g}")
        found = f"repeats every {lengths} samples" if mixture.seasons else "shows no season"
        yield f"{quoted(name)} {found}. If that is wrong, give `seasons=`."
    if mixture.scale.bend >= _GROWING:
        yield f"The swings of {quoted(name)} grow with its level, and so will the forecast's."


def _scored(
    report: IdentificationReport, test: Backtest, data: Measurements, horizon: int, season: float
) -> IdentificationReport:
    steps = counted(min(horizon, test.n_tested), "step")
    method = (
        f"forecasts of up to {steps} over the last {test.n_tested:,} samples, "
        f"by {test.n_refits} models that were chosen and fitted on earlier samples only"
    )
    # The error to beat is the whole record's standard deviation, as for a plant.
    score = float(np.mean(1 - (test.rmse / data.scaling.output_scales) ** 2))
    what = "season" if season > 1 else "value"
    baseline = f"Repeating the last {what} has an RMSE of {figure(test.repeating_rmse[0])}."
    return replace(
        report,
        validation=Validation(method, score, linear_score=score),
        validation_rmse=test.rmse,
        linear_rmse=test.rmse,
        notes=(*report.notes, baseline) if len(test.rmse) == 1 else report.notes,
    )


def fit_forecaster(
    arguments: DynamicArguments,
    data: Measurements,
    settings: IdentificationSettings,
    seasons: tuple[float, ...] | None,
    least_horizon: int = 1,
) -> Forecaster:
    """With `seasons` None, they are found. Nothing is random, so the seed plays no part."""
    recordings = recordings_of(data)
    longest = max((np.isfinite(y).sum(axis=0).min() for _, y in recordings), default=0)
    if longest < (needed := max([MIN_SAMPLES, *(round(2 * each) for each in seasons or ())])):
        why = "two of its longest season" if needed > MIN_SAMPLES else "a forecast"
        raise DataError(
            f"too few samples: {longest:,} in one recording, and {why} needs {needed:,}"
        )
    options = ForecastOptions(seasons, settings.n_members, _reporter(settings.callbacks))

    def system_for(mixtures: Sequence[Mixture]) -> System:
        return system_of(mixtures, *data.scaling[:2])

    def refitted(past: Sequence[SeriesRecord]) -> System:
        return system_for(_mixtures(past, data, options))

    with serial_blas():
        mixtures = _mixtures(recordings, data, options)
        found = sorted({season for each in mixtures for season in each.seasons})
        horizon = settings.options.horizon or max(_horizon(found, longest), least_horizon)
        horizon, season, test = min(horizon, longest), max(found, default=1.0), None
        if settings.validate:
            # Short series are fitted mostly in Python, where threads would only wait on each other.
            n_jobs = settings.n_jobs if longest > 1000 else 1
            test = backtest(refitted, recordings, horizon, season, n_jobs)
    notes = [
        note
        for mixture, name in zip(mixtures, data.outputs.names, strict=True)
        for note in _findings(mixture, name, were_given=seasons is not None)
    ]
    losses = [arima.losses for each in mixtures for arima in each.arimas]
    report = unscored_report(_designs(mixtures, data.outputs.names), losses, [*data.notes, *notes])
    widening: Doubles = test.widening if test else np.full(len(mixtures), USUAL_WIDENING)
    widening = widening * (1 + _SAMPLES_SPENT / np.isfinite(data.y).sum(axis=0))
    system = _with_peaks(system_for(mixtures), recordings)
    drift = _drift(system, recordings, season)
    if test:
        report = _scored(report, test, data, horizon, season)
    model = replace(
        assembled(arguments, data, system, report),
        warmup=_warm_up(mixtures, int(longest)),
        forecasting=Forecasting(tuple(found), int(horizon), widening, drift),
    )
    return Forecaster(model, horizon, test)
