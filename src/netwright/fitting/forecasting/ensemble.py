"""From one output's recordings to a few ARIMA models of it, and from those to a system."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import softmax

from netwright.core.arrays import Doubles
from netwright.core.networks.system import System
from netwright.core.networks.warp import Warp
from netwright.fitting.forecasting.arima import MIN_VARIANCE, Arima, Series, Structure, fit_arima
from netwright.fitting.forecasting.cells import cell_of
from netwright.fitting.forecasting.scales import Extent
from netwright.fitting.forecasting.seasons import filled, find_seasons
from netwright.fitting.forecasting.structures import families, lags_of, repetition

_USUAL_MEMBERS, _MEMBERS_IF_LONG, _LONG_LAG = 6, 3, 100
_MIN_SHARE = 0.03
_HEDGE, _HEDGE_FADES = 0.16, (2.0, 4.0)  # Between these ratios of one-step errors.
# Evidence is divided by samples over this. No model is true, and a mix forecasts better than the
# one that single steps favour.
_SAMPLES_PER_TEMPERATURE = 30
_HOPELESS = 8.0  # Tempered log evidence by which a family's first may trail and the rest be tried.
_LUCK = 5.0  # Log evidence that noise may give a season which was picked among many.
_USUAL_BEND = 0.5  # It forecasts better than the likeliest bend, unless that is far likelier:
_BEND_FROM, _BEND_BY = 6.0, 25.0  # from this gain in log evidence on, and wholly by this.
_USUAL_SAMPLES, _CYCLES, _MAX_SAMPLES = 2000, 8, 40_000  # How much of the end is learnt from.
_NOISE_REACH = 15  # Samples over which the size of the noise is taken to be steady, at least.
_OUTLYING = 2.5  # Mean absolute errors, beyond which an error counts no more.


class Recording(NamedTuple):
    inputs: Doubles  # Scaled.
    outputs: Doubles  # In the user's units.


@dataclass(frozen=True)
class ForecastOptions:
    seasons: tuple[float, ...] | None  # None to find them.
    n_members: int | None
    report: Callable[[float], None]  # It is told each model's loss.


@dataclass(frozen=True, eq=False)
class Scale:
    warp: Warp
    bend: float
    centre: float
    deviation: float

    def series(self, inputs: Doubles, values: Doubles) -> Series:
        scaled = (self.warp.forward(values) - self.centre) / self.deviation
        return Series(inputs, scaled, np.ones(len(values)))


@dataclass(frozen=True, eq=False)
class Mixture:
    """One output's models, the likeliest first."""

    scale: Scale
    arimas: list[Arima]
    shares: Doubles

    @property
    def seasons(self) -> list[float]:
        return sorted({season for each in self.arimas for season in each.structure.seasons})


def _scale(values: Doubles, extent: Extent, bend: float, origin: float) -> Scale:
    warp = extent.warp(bend, origin)
    warped = warp.forward(values)
    return Scale(warp, bend, float(np.nanmean(warped)), float(np.nanstd(warped)) or 1.0)


def _noise_sizes(errors: Doubles, reach: int) -> Doubles:
    """The mean absolute error around each sample, drawn towards that of the whole record."""
    sizes, is_known = np.abs(np.nan_to_num(errors)), ~np.isnan(errors)
    sums, counts = gaussian_filter1d(np.array([sizes, is_known]), reach, mode="constant")
    overall = sizes.sum() / max(is_known.sum(), 1) + 1e-12
    return (sums + 0.2 * overall) / (counts + 0.2)


class _Learner:
    """One output's recordings, and the first sample from which models are compared."""

    def __init__(self, recordings: Sequence[Recording], seasons: Sequence[float]) -> None:
        self.recordings, self.seasons = recordings, seasons
        self.values = np.concatenate([each.outputs for each in recordings])
        shortest = min(len(each.outputs) for each in recordings)
        self.first = 1 + max(lags_of(seasons, max(len(e.outputs) for e in recordings)), default=0)
        self.reach = int(np.clip(self.first, _NOISE_REACH, max(shortest, _NOISE_REACH)))

    def families(self, scale: Scale) -> tuple[list[Series], list[list[Structure]]]:
        series = [scale.series(*each) for each in self.recordings]
        return series, families([each.values for each in series], self.seasons)

    def with_trust(self, series: list[Series], pilot: Arima) -> tuple[list[Series], float]:
        """With less trust in noisy stretches and in outliers, and the noise's size at the end.

        That size is relative to the weighted errors', with outliers counted in full.
        """
        noise = _noise_sizes(pilot.errors, self.reach)
        trust = 1 / np.maximum(noise, np.abs(np.nan_to_num(pilot.errors)) / _OUTLYING)
        trust /= np.exp(np.log(trust).mean())
        sizes = np.abs(pilot.errors) + 1e-12
        steady = np.nanmean((sizes / noise) ** 2) / np.nanmean((sizes * trust) ** 2)
        parts = np.split(trust, np.cumsum([len(each.values) for each in series])[:-1])
        weighted = [each._replace(trust=part) for each, part in zip(series, parts, strict=True)]
        return weighted, float(steady * noise[-1] ** 2)

    def evidence(self, scale: Scale, family: int) -> float:
        """For the values in their own units, so that scales can be compared."""
        series, options = self.families(scale)
        structure = options[min(family, len(options) - 1)][0]
        series, _ = self.with_trust(series, fit_arima(structure, series, self.first))
        arima = fit_arima(structure, series, self.first)
        is_late = np.concatenate([np.arange(len(each.values)) >= self.first for each in series])
        slopes = scale.warp.slopes(self.values[is_late & ~np.isnan(arima.errors)])
        return arima.log_evidence + float(np.log(slopes / scale.deviation).sum())

    def with_needed_seasons(self, scale: Scale) -> "_Learner":
        """Without the later seasons that the models do as well without."""
        series = [scale.series(*each) for each in self.recordings]

        def evidence(seasons: Sequence[float]) -> float:
            kinds = families([each.values for each in series], seasons)
            arimas = (fit_arima(kind[0], series, self.first) for kind in kinds[:-1] or kinds)
            return max(each.log_evidence - len(each.structure.frequencies) / 2 for each in arimas)

        kept, best = [self.seasons[0]], evidence(self.seasons[:1])
        for season in self.seasons[1:]:
            if (trial := evidence([*kept, season])) > best + _LUCK:
                kept, best = [*kept, season], trial
        return _Learner(self.recordings, kept)

    def best_scale(self, extent: Extent, usual: Scale, family: int) -> Scale:
        ends = [(0.0, 0.0), *((1.0, origin) for origin in extent.origins)]
        if not usual.bend:
            del ends[0]
        evidences = [self.evidence(_scale(self.values, extent, *end), family) for end in ends]
        gain = max(evidences) - self.evidence(usual, family)
        way = float(np.clip((gain - _BEND_FROM) / (_BEND_BY - _BEND_FROM), 0, 1))
        bend, origin = ends[int(np.argmax(evidences))]
        if not way:
            return usual
        return _scale(self.values, extent, usual.bend + way * (bend - usual.bend), origin)


def _evidence(arima: Arima) -> float:
    return arima.log_evidence


def _usual_scale(values: Doubles, extent: Extent) -> Scale:
    return _scale(values, extent, _USUAL_BEND if extent.least >= 0 else 0.0, origin=0.0)


def seasons_of(recordings: Sequence[Recording]) -> list[float]:
    """Those of the longest recording, less what its inputs explain at once."""
    inputs, values = (part[-_MAX_SAMPLES:] for part in max(recordings, key=lambda r: len(r[1])))
    if np.isnan(values).all() or np.nanmin(values) == np.nanmax(values):
        return []
    scaled = filled(_usual_scale(values, Extent.of(values)).series(inputs, values).values)
    effects = np.linalg.lstsq(np.diff(inputs, axis=0), np.diff(scaled))[0]
    return find_seasons(scaled - inputs @ effects)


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
    return (
        2.0 + 0.3 * len(structure.frequencies)
        if is_usual
        else _LUCK + len(structure.frequencies) / 2
    )


def fit_mixture(recordings: Sequence[Recording], options: ForecastOptions) -> Mixture:
    """Find the seasons and the scale, fit every structure, and weigh them by their evidence."""
    seasons = seasons_of(recordings) if options.seasons is None else options.seasons
    count = int(np.clip(_CYCLES * max(seasons, default=0), _USUAL_SAMPLES, _MAX_SAMPLES))
    extent = Extent.of(np.concatenate([each.outputs for each in recordings]))
    learner = _Learner([_last_measured(each, count) for each in recordings], seasons)
    temperature = max(np.isfinite(learner.values).sum() / _SAMPLES_PER_TEMPERATURE, 1)

    scale = _usual_scale(learner.values, extent)
    series, kinds = learner.families(scale)
    pilots = [fit_arima(family[0], series, learner.first) for family in kinds]
    best = int(np.argmax([each.log_evidence for each in pilots]))
    scale = learner.best_scale(extent, scale, best)
    if options.seasons is None and len(seasons) > 1:
        learner = learner.with_needed_seasons(scale)
    series, kinds = learner.families(scale)
    pilot = max((fit_arima(kind[0], series, learner.first) for kind in kinds), key=_evidence)
    series, noise_at_end = learner.with_trust(series, pilot)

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
    lags = lags_of(mixture.seasons, max(len(each.values) for each in series))
    if lags and len(mixture.arimas) < (options.n_members or np.inf):
        return _hedged(mixture, fitted(repetition(lags[-1])))
    return mixture


def _hedged(mixture: Mixture, repeating: Arima) -> Mixture:
    """With a share for the last season, in case the trend breaks, unless that is far behind."""
    behind = np.sqrt(repeating.variance / mixture.arimas[0].variance)
    share = float(np.interp(behind, _HEDGE_FADES, [_HEDGE, 0]))
    if share < _MIN_SHARE:
        return mixture
    shares = np.append((1 - share) * mixture.shares, share)
    return replace(mixture, arimas=[*mixture.arimas, repeating], shares=shares)


def _last_measured(recording: Recording, count: int) -> Recording:
    """At most `count` samples, which begin and end with a measurement."""
    known = np.flatnonzero(~np.isnan(recording.outputs))[-count:]
    return Recording(*(part[known[0] : known[-1] + 1] for part in recording))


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
