"""Preparing one output for the ARIMA models: its seasons, its scale and its samples' weights."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from netwright.core.arrays import Doubles
from netwright.fitting.forecasting.arima import Arima, Series, Structure, fit_arima
from netwright.fitting.forecasting.scales import Scale, SeriesRange
from netwright.fitting.forecasting.seasons import (
    Periodogram,
    filled,
    find_seasons,
    harmonics,
    strong_harmonics,
    waves,
)
from netwright.fitting.forecasting.structures import MAX_LAG, MAX_WAVES, families, lags_of

LUCK = 5.0  # Log evidence that noise may give a season which was picked among many.
_BEND_FROM, _BEND_BY = 6.0, 25.0  # Gains in log evidence between which the usual bend gives way.
_USUAL_SAMPLES, _CYCLES, _MAX_SAMPLES = 2000, 8, 40_000  # How much of the end is learnt from.
_NOISE_REACH = 15  # Samples over which the size of the noise is taken to be steady, at least.
_OUTLYING = 2.5  # Mean absolute errors, beyond which an error counts no more.


class SeriesRecord(NamedTuple):
    inputs: Doubles
    outputs: Doubles  # In the user's units.


def _last_measured(recording: SeriesRecord, count: int) -> SeriesRecord:
    """At most `count` measurements, from the first of them to the last."""
    known = np.flatnonzero(~np.isnan(recording.outputs))[-count:]
    return SeriesRecord(*(part[known[0] : known[-1] + 1] for part in recording))


def _weeks(found: Sequence[float], n_samples: int) -> list[float]:
    """Five and seven times what may be a day, for the models to try.

    A week often shows in the days' levels alone, which a periodogram of changes hardly sees.
    """
    if not found or found[0] % 1 or found[0] < 8 or found[0] in (12, 52):
        return []
    weeks = [5 * found[0], 7 * found[0]]
    longest = min(MAX_LAG, n_samples / 3)
    return [] if set(weeks) & set(found) else [each for each in weeks if each <= longest]


def seasons_of(recordings: Sequence[SeriesRecord]) -> list[float]:
    """The seasons of the longest recording, after the inputs' direct effect is removed."""
    inputs, values = _last_measured(max(recordings, key=lambda r: len(r.outputs)), _MAX_SAMPLES)
    scaled = filled(Scale.usual(values, SeriesRange.of(values)).scaled(values))
    effects = np.linalg.lstsq(np.diff(inputs, axis=0), np.diff(scaled))[0]
    found = find_seasons(scaled - inputs @ effects)
    return [*found[:1], *_weeks(found, len(values)), *found[1:]]


def _noise_sizes(errors: Doubles, reach: int) -> Doubles:
    """The mean absolute error around each sample, drawn towards that of the whole record."""
    sizes, is_known = np.abs(np.nan_to_num(errors)), ~np.isnan(errors)
    sums, counts = gaussian_filter1d(np.array([sizes, is_known]), reach, mode="constant")
    overall = sizes.sum() / max(is_known.sum(), 1) + 1e-12
    return (sums + 0.2 * overall) / (counts + 0.2)


class ScaledSeries(NamedTuple):
    """The recordings on one scale, and the structures that suit them there."""

    series: list[Series]
    families: list[list[Structure]]
    slow: Structure  # The waves that were taken out of them. It has nothing else.


class Learner:
    """One output's recordings, for given seasons.

    Models are fitted only to the end of a long recording. Its slowest seasons need all of it, so
    their waves are first found by least squares and subtracted.
    """

    def __init__(self, recordings: Sequence[SeriesRecord], seasons: Sequence[float]) -> None:
        self._given, self.seasons = recordings, seasons
        self._whole = [_last_measured(each, _MAX_SAMPLES) for each in recordings]
        longest = max(len(each.outputs) for each in self._whole)
        is_long = len(recordings) == 1 and longest > 2 * _USUAL_SAMPLES
        self._slow = [each for each in seasons if is_long and each > MAX_LAG]
        self._quick = [each for each in seasons if each not in self._slow]
        count = max(_CYCLES * round(max(self._quick, default=0)), _USUAL_SAMPLES)
        self._recent = [_last_measured(each, count) for each in self._whole]
        self.values = np.concatenate([each.outputs for each in self._recent])
        self.extent = SeriesRange.of(np.concatenate([each.outputs for each in self._whole]))
        self.lags = lags_of(seasons, longest)
        self.first = 1 + max(self.lags, default=0)  # The sample from which models are compared.

    def prepared(self, scale: Scale) -> ScaledSeries:
        scaled, slow = [scale.scaled(each.outputs) for each in self._whole], Structure((), ())
        if self._slow:
            whole, periodogram = filled(scaled[0]), Periodogram.of(np.diff(filled(scaled[0])))
            taken = np.concatenate([[], *map(harmonics, self._quick)])
            frequencies = strong_harmonics(periodogram, self._slow, taken, MAX_WAVES)
            basis = np.vstack(
                [waves(frequencies, len(whole)), np.vander(np.linspace(0, 1, len(whole)), 2).T]
            )
            fitted = np.linalg.lstsq(basis @ basis.T, basis @ whole)[0]
            scaled[0] -= fitted[:-2] @ basis[:-2]
            sizes = periodogram.sizes(frequencies)
            slow = Structure((), (), 0.0, frequencies, sizes, tuple(self._slow))
        series = [
            Series(inputs, values[-len(inputs) :], np.ones(len(inputs)))
            for (inputs, _), values in zip(self._recent, scaled, strict=True)
        ]
        return ScaledSeries(series, families([each.values for each in series], self._quick), slow)

    def pilots(self, prepared: ScaledSeries) -> list[Arima]:
        """A quick first fit of each family, by its first structure."""
        return [fit_arima(family[0], prepared.series, self.first) for family in prepared.families]

    def with_weights(self, series: list[Series], pilot: Arima) -> tuple[list[Series], float]:
        """The series with less weight on noisy stretches and outliers, and the last noise variance.

        That is relative to the weighted errors', and counts outliers in full. Among many equal
        values the others would all seem outliers, so there every sample counts alike.
        """
        if self.extent.is_lumpy:
            return series, 1.0
        noise = _noise_sizes(pilot.errors, max(self.first, _NOISE_REACH))
        weights = 1 / np.maximum(noise, np.abs(np.nan_to_num(pilot.errors)) / _OUTLYING)
        weights /= np.exp(np.log(weights).mean())
        sizes = np.abs(pilot.errors) + 1e-12
        steady = np.nanmean((sizes / noise) ** 2) / np.nanmean((sizes * weights) ** 2)
        parts = np.split(weights, np.cumsum([len(each.values) for each in series])[:-1])
        weighted = [each._replace(weights=part) for each, part in zip(series, parts, strict=True)]
        return weighted, float(steady * noise[-1] ** 2)

    def _evidence(self, scale: Scale, family: int) -> float:
        """The log evidence for the values in their own units, so that scales can be compared."""
        series, options, _ = self.prepared(scale)
        structure = options[min(family, len(options) - 1)][0]
        series, _ = self.with_weights(series, fit_arima(structure, series, self.first))
        arima = fit_arima(structure, series, self.first)
        is_late = np.concatenate([np.arange(len(each.values)) >= self.first for each in series])
        slopes = scale.warp.slopes(self.values[is_late & ~np.isnan(arima.errors)])
        return arima.log_evidence + float(np.log(slopes / scale.deviation).sum())

    def best_scale(self) -> Scale:
        """The usual scale, unless a linear or a logarithmic one is far likelier."""
        values, extent = self.values, self.extent
        usual = Scale.usual(values, extent)
        if extent.is_lumpy:  # Any scale that stretches the lump would seem the likeliest.
            return usual
        family = int(np.argmax([each.log_evidence for each in self.pilots(self.prepared(usual))]))
        ends = [(1.0, origin) for origin in extent.origins] + ([(0.0, 0.0)] if usual.bend else [])
        evidences = [self._evidence(Scale.of(values, extent, *end), family) for end in ends]
        gain = max(evidences) - self._evidence(usual, family)
        if not (way := float(np.interp(gain, [_BEND_FROM, _BEND_BY], [0, 1]))):
            return usual
        bend, origin = ends[int(np.argmax(evidences))]
        return Scale.of(values, extent, usual.bend + way * (bend - usual.bend), origin)

    def with_needed_seasons(self, scale: Scale) -> "Learner":
        """Drop each season after the first that does not clearly raise the evidence."""
        if len(self._quick) < 2:
            return self
        series = self.prepared(scale).series

        def evidence(seasons: Sequence[float]) -> float:
            kinds = families([each.values for each in series], seasons)
            arimas = (fit_arima(kind[0], series, self.first) for kind in kinds[:-1] or kinds)
            return max(each.log_evidence - len(each.structure.frequencies) / 2 for each in arimas)

        kept, best = self._quick[:1], evidence(self._quick[:1])
        for season in self._quick[1:]:
            if (trial := evidence([*kept, season])) > best + LUCK:
                kept, best = [*kept, season], trial
        return Learner(self._given, [*kept, *self._slow])


def with_waves(arima: Arima, slow: Structure) -> Arima:
    """The model with the waves back that were taken out. Its filter finds their phases."""
    own = arima.structure
    joined = replace(
        own,
        frequencies=np.append(own.frequencies, slow.frequencies),
        wave_sizes=np.append(own.wave_sizes, slow.wave_sizes),
        seasons=(*own.seasons, *slow.seasons),
    )
    return replace(arima, structure=joined)
