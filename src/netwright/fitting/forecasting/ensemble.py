"""From one output's recordings to a few ARIMA models of it, and from those to a system."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from netwright.core.arrays import Doubles
from netwright.core.networks.system import System
from netwright.fitting.forecasting.arima import MIN_VARIANCE, Arima, Structure, fit_arima
from netwright.fitting.forecasting.cells import cell_of
from netwright.fitting.forecasting.learner import (
    LUCK,
    Learner,
    SeriesRecord,
    seasons_of,
    with_waves,
)
from netwright.fitting.forecasting.scales import Scale
from netwright.fitting.forecasting.structures import repetition, week_of

_USUAL_MEMBERS, _MEMBERS_IF_LONG, _LONG_LAG = 6, 3, 100
_MIN_SHARE = 0.03
_HEDGE, _HEDGE_FADES = 0.16, (2.0, 4.0)  # Between these ratios of errors.
_WEEKLY_HEDGE = 0.4
# Log evidence is divided by a temperature of 1 for every so many samples. No model is true, and a
# mixture forecasts better than the model with the best one-step errors.
_SAMPLES_PER_TEMPERATURE = 30
_HOPELESS = 8.0  # A family is dropped if its first model trails by this tempered log evidence.


@dataclass(frozen=True)
class ForecastOptions:
    seasons: tuple[float, ...] | None  # None to find them.
    n_members: int | None
    report: Callable[[float], None]  # It is told each model's loss.


@dataclass(frozen=True, eq=False)
class Mixture:
    """One output's models, the likeliest first."""

    scale: Scale
    arimas: list[Arima]
    shares: Doubles

    @property
    def seasons(self) -> list[float]:
        return sorted({season for each in self.arimas for season in each.structure.seasons})


def _shares(arimas: Sequence[Arima], temperature: float, most: int) -> tuple[list[Arima], Doubles]:
    shares = softmax(
        [each.log_evidence / temperature + each.structure.log_prior for each in arimas]
    )
    kept = np.argsort(-shares, kind="stable")[:most]
    kept = kept[shares[kept] >= _MIN_SHARE * shares[kept].sum()]
    return [arimas[at] for at in kept], shares[kept] / shares[kept].sum()


def _luck(structure: Structure) -> float:
    """The log evidence that noise may give seasons and waves which were picked for standing out."""
    is_usual = set(structure.seasons) <= {4, 12}
    n_waves = len(structure.frequencies)
    return 2.0 + 0.3 * n_waves if is_usual else LUCK + n_waves / 2


def fit_mixture(recordings: Sequence[SeriesRecord], options: ForecastOptions) -> Mixture:
    """Find the seasons and the scale, fit every structure, and weigh them by their evidence."""
    seasons = seasons_of(recordings) if options.seasons is None else options.seasons
    learner = Learner(recordings, seasons)
    scale = learner.best_scale()
    if options.seasons is None:
        learner = learner.with_needed_seasons(scale)
    _, kinds, slow = prepared = learner.prepared(scale)
    pilot = max(learner.pilots(prepared), key=lambda each: each.log_evidence)
    series, noise_at_end = learner.with_weights(prepared.series, pilot)
    temperature = max(np.isfinite(learner.values).sum() / _SAMPLES_PER_TEMPERATURE, 1)

    def fitted(structure: Structure) -> Arima:
        arima = fit_arima(structure, series, learner.first)
        options.report(arima.variance / 2)
        return replace(arima, variance=max(arima.variance * noise_at_end, MIN_VARIANCE))

    arimas = [fitted(family[0]) for family in kinds]
    bar = max(each.log_evidence for each in arimas) - _HOPELESS * temperature
    hopeful = [kind for kind, first in zip(kinds, arimas, strict=True) if first.log_evidence > bar]
    arimas += [fitted(structure) for family in hopeful for structure in family[1:]]
    seasonal = [each for each in arimas if each.structure.seasons]
    plain = [each for each in arimas if not each.structure.seasons]
    best_plain = max(each.log_evidence for each in plain)
    if seasonal and options.seasons:
        arimas = seasonal
    elif all(each.log_evidence - _luck(each.structure) < best_plain for each in seasonal):
        arimas = plain
    most = options.n_members or (_MEMBERS_IF_LONG if learner.first > _LONG_LAG else _USUAL_MEMBERS)
    mixture = Mixture(scale, *_shares(arimas, temperature, most))
    lags = [lag for lag in learner.lags if lag in mixture.seasons]
    if lags and len(mixture.arimas) < (options.n_members or np.inf):
        mixture = _hedged(mixture, fitted(repetition(lags[-1])), week_of(lags))
    return replace(mixture, arimas=[with_waves(each, slow) for each in mixture.arimas])


def _variance_within(arima: Arima, steps: int) -> float:
    """The variance of the model's forecast errors, as a mean over the first `steps`."""
    response = np.pad(arima.ma, (0, steps))[:steps]  # To one shock.
    for step in range(steps):
        later = response[step + 1 : step + len(arima.ar)]
        later -= response[step] * arima.ar[1 : len(later) + 1]
    return arima.variance * float(np.mean(np.cumsum(response**2)))


def _hedged(mixture: Mixture, repeating: Arima, week: int | None) -> Mixture:
    """Give the seasonal naive model a share, in case the trend breaks, unless it is far worse.

    A week of days is judged over its whole length: any model is far ahead for the first hour.
    """
    steps, most = (week, _WEEKLY_HEDGE) if week else (1, _HEDGE)
    behind = np.sqrt(repeating.variance / _variance_within(mixture.arimas[0], steps))
    share = float(np.interp(behind, _HEDGE_FADES, [most, 0]))
    if share < _MIN_SHARE:
        return mixture
    shares = np.append((1 - share) * mixture.shares, share)
    return replace(mixture, arimas=[*mixture.arimas, repeating], shares=shares)


def system_of(mixtures: Sequence[Mixture], input_centres: Doubles, input_scales: Doubles) -> System:
    """Member k has each output's k-th model, so several outputs share their members' shares."""
    count = max(len(each.arimas) for each in mixtures)
    members = [[each.arimas[k % len(each.arimas)] for each in mixtures] for k in range(count)]
    weights = sum(np.pad(each.shares, (0, count - len(each.shares))) for each in mixtures)
    scales = [each.scale for each in mixtures]
    is_bent = any(scale.bend or scale.warp.floor is not None for scale in scales)
    return System(
        tuple(map(cell_of, members)),
        input_centres,
        input_scales,
        np.array([scale.centre for scale in scales]),
        np.array([scale.deviation for scale in scales]),
        warps=tuple(scale.warp for scale in scales) if is_bent else (),
        weights=np.asarray(weights),
    )
