"""Finding the seasons of a series: periods at whose harmonics it has more power than nearby."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import minimize_scalar

from netwright.core.arrays import Doubles

# Quarters, working days, weeks, months, hours and finer readings in a day, a week or a year.
_CALENDAR = (4, 5, 7, 12, 24, 48, 52, 96, 144, 168, 288, 336, 365, 672, 1440)
_YEARS = (365.25 / 7, 365.25, 365.25 * 24)
_MAX_SEASONS, _MAX_HARMONICS, _MAX_WHOLE, _N_PEAKS = 3, 84, 2100, 4
_PADDING = 16
_SMOOTH = 8  # Harmonics that stand for a season while its length is refined.
_SNAP = 5.0  # The log likelihood that is given up for a whole number of samples.
_NEIGHBOURS = 40  # Frequencies on each side that give the background, at most.
_STRENGTHS = np.array([0.0, 2.0, 10.0, 50.0])  # A harmonic's power over the background's,
_CHANCES = np.array([0.3, 0.25, 0.25, 0.2])  # and how likely each is.
_CLEAR = 7.0  # A stronger peak counts only by its logarithm, since backgrounds are uncertain.
# Log odds. The likelihoods of models have the last word.
_MIN_FIRST, _MIN_RIVAL, _MIN_FURTHER = -2.0, 4.0, 5.0


def filled(series: Doubles) -> Doubles:
    """With straight lines across the gaps."""
    known = np.flatnonzero(~np.isnan(series))
    return np.interp(np.arange(len(series)), known, series[known])


def harmonics(period: float, most: int = _MAX_HARMONICS) -> Doubles:
    """In cycles per sample."""
    return np.arange(1, min(int(period / 2), most) + 1) / period


def waves(frequencies: Doubles, n_samples: int) -> Doubles:
    """A row for the cosine at each frequency, and then one for each sine."""
    angles = 2 * np.pi * np.outer(frequencies, np.arange(n_samples))
    return np.vstack([np.cos(angles), np.sin(angles)])


def _are_near(frequencies: Doubles, others: Doubles, width: float) -> np.ndarray:
    """Whether each is within `width` of one of the others."""
    edges = np.r_[-1.0, np.sort(others), 2.0]
    above = edges.searchsorted(frequencies).clip(1, len(edges) - 1)
    return np.minimum(edges[above] - frequencies, frequencies - edges[above - 1]) < width


@dataclass(frozen=True)
class Periodogram:
    """The periodogram of a series' changes on a fine grid, with the level of noise alone."""

    power: Doubles
    background: Doubles
    n_samples: int

    @classmethod
    def of(cls, changes: Doubles) -> Self:
        count = len(changes)
        from_end = np.minimum(np.arange(count), np.arange(count)[::-1]) + 0.5
        taper = np.sin(np.pi / 2 * np.minimum(from_end / (0.1 * count), 1)) ** 2
        spectrum = np.fft.rfft((changes - changes.mean()) * taper, _PADDING * count)
        power = np.abs(spectrum) ** 2 / (taper @ taper)
        coarse = power[_PADDING :: _PADDING // 2]
        reach = 2 * int(np.clip(count // 12, 6, _NEIGHBOURS))
        windows = sliding_window_view(np.pad(coarse, reach, "reflect"), 2 * reach + 1)
        stride, share = max(reach // 8, 1), 0.4  # A low quantile is not lifted by the peaks.
        level = np.quantile(windows[::stride], share, axis=1) / -np.log(1 - share)
        places = _PADDING + np.arange(len(level)) * stride * _PADDING // 2
        background = np.interp(np.arange(len(power)), places, level)
        return cls(power, np.maximum(background, 1e-12 * power.mean() + 1e-300), count)

    @property
    def _width(self) -> float:
        """How far a season's harmonic spreads, if its pattern changes a little."""
        return 2.2 / self.n_samples

    def _places(self, frequencies: Doubles) -> np.ndarray:
        return np.rint(np.minimum(frequencies, 0.5) * _PADDING * self.n_samples).astype(np.intp)

    def ratios(self, frequencies: Doubles) -> Doubles:
        places = self._places(frequencies)
        return self.power[places] / self.background[places]

    def sizes(self, frequencies: Doubles) -> Doubles:
        """The mean square of a wave's two coefficients in the series itself, less that of noise."""
        places = self._places(frequencies)
        excess = np.maximum(
            self.power[places] - self.background[places], self.background[places] / 4
        )
        return 2 * excess / self.n_samples / (2 * np.sin(np.pi * frequencies)) ** 2

    def evidence(self, periods: Doubles, taken: Doubles) -> Doubles:
        """The log Bayes factor for each season, whose harmonics may stop after any of them."""
        frequencies = np.arange(1, _MAX_HARMONICS + 1) / periods[:, None]
        ratios = np.minimum(self.power / self.background, 1e12)
        tamed = np.minimum(ratios, _CLEAR + 3 * np.log(np.maximum(ratios / _CLEAR, 1)))
        is_new = (frequencies <= 0.5 + 1e-9) & ~_are_near(frequencies, taken, self._width)
        peaks = tamed[self._places(frequencies[is_new])]
        odds = np.exp(np.outer(peaks, _STRENGTHS / (1 + _STRENGTHS))) / (1 + _STRENGTHS)
        terms = np.zeros(frequencies.shape)
        terms[is_new] = np.log(odds @ _CHANCES)
        return terms.cumsum(axis=1).max(axis=1)

    def peaks(self, taken: Doubles) -> Doubles:
        """The periods that stand out most, with at least two cycles in the record."""
        ratios, power = self.power / self.background, self.power
        tops = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
        frequencies = tops / (_PADDING * self.n_samples)
        tops = tops[(tops >= 2 * _PADDING) & ~_are_near(frequencies, taken, self._width)]
        return _PADDING * self.n_samples / tops[np.argsort(-ratios[tops])[:_N_PEAKS]]


def _autocorrelation_evidence(changes: Doubles, periods: Doubles) -> Doubles:
    """The log likelihood that is gained by a correlation at just that lag, if it is a clear one.

    It shows a jagged pattern in few cycles, whose harmonics would pass for the background.
    """
    count, lags = len(changes), periods.astype(np.intp)
    spectrum = np.abs(np.fft.rfft(changes - changes.mean(), 2 * count)) ** 2
    products = np.fft.irfft(spectrum)[:count] / np.arange(count, 0, -1)
    correlations = np.append(products / products[0], 0)
    beside = np.maximum(np.maximum(correlations[lags - 1], correlations[lags + 1]), 0)
    excess = np.clip(correlations[lags] - beside, 0, 0.9)
    gains = -(count - lags) / 2 * np.log(1 - excess**2)
    return np.where((periods % 1 == 0) & (excess > 0.5), gains, -np.inf)


def _log_prior(periods: Doubles, n_samples: int, found: Sequence[float]) -> Doubles:
    prior = np.where(periods % 1 == 0, -2.5 - 1.2 * np.log(periods), -4 - np.log(n_samples))
    weeks = np.outer(found, [5, 7])
    prior[np.isin(periods, [*_CALENDAR, *_YEARS])] = -3.5
    prior[np.isin(periods, [7, 24, *weeks.ravel()])] = -2.0
    prior[np.isin(periods, [4, 12])] = -0.5
    return prior


def _without_waves(changes: Doubles, period: float) -> Doubles:
    basis = np.vstack([waves(harmonics(period, _SMOOTH), len(changes)), np.ones(len(changes))])
    return changes - np.linalg.lstsq(basis @ basis.T, basis @ changes)[0] @ basis


def without_season(changes: Doubles, period: float) -> Doubles:
    """Subtract the mean at each phase, or for a fractional period its first harmonics."""
    if period % 1:
        return _without_waves(changes, period)
    phases = np.arange(len(changes)) % int(period)
    return changes - (np.bincount(phases, changes) / np.bincount(phases))[phases]


def _refined(changes: Doubles, period: float) -> float:
    """The nearby period that fits best, or a usual one that cannot be told from it."""
    # Differences of plain noise would drown a slow wave, so they are partly summed up again.
    rest = without_season(changes, period)
    overdone = np.clip(-2 * (rest[1:] @ rest[:-1]) / (rest @ rest + 1e-300), 1e-6, 0.999)
    fading = ((1 - np.sqrt(1 - overdone**2)) / overdone) ** np.arange(100)
    white = np.convolve(changes - changes.mean(), fading)[: len(changes)]

    def misfit(trial: float) -> float:
        squares = np.mean(_without_waves(white, trial) ** 2)
        return len(white) / 2 * np.log(squares + 1e-12 * white.var())

    reach = 0.4 * period**2 / len(changes)
    bounds = max(period - reach, 2.0), period + reach
    best = minimize_scalar(misfit, bounds=bounds, options={"xatol": 1e-5 * reach})
    # A calendar's season that wanders a little is still that season.
    is_firm = period in _CALENDAR and (period <= 168 or len(changes) > 6 * period)
    slack = _SNAP + (0.2 * len(changes) if is_firm else 0)
    whole = period if period % 1 == 0 else round(best.x)
    usual = {each: misfit(each) for each in (whole, *_YEARS) if bounds[0] <= each <= bounds[1]}
    years = [each for each in usual if usual[each] < usual.get(whole, np.inf) - _SNAP]
    nearest = next(iter(years or usual), None)
    return float(best.x if nearest is None or usual[nearest] > best.fun + slack else nearest)


def _likeliest(changes: Doubles, periods: Doubles, odds: Doubles) -> float:
    """The best period, unless a shorter one holds its pattern.

    A pattern that changes slowly also looks like a season of several times its length. For a
    calendar's shorter season, such as a day in a week, a part of the pattern is enough.
    """

    def explained(period: float) -> float:
        n_terms = period if period % 1 == 0 else 2 * len(harmonics(period, _SMOOTH))
        rest = np.var(without_season(changes, period)) / max(1 - n_terms / len(changes), 0.1)
        return float(np.var(changes) - rest)

    best = _refined(changes, float(periods[odds.argmax()]))
    is_rival = (periods < best / 1.5) & (odds > _MIN_RIVAL)
    is_usual = is_rival & np.isin(periods, _CALENDAR) & (best not in _CALENDAR)
    is_day = is_rival & np.isin(best / periods, [5, 7]) & (periods >= 4)
    for rivals, share in (is_day, 0.25), (is_usual, 0.5), (is_rival, 0.9):
        if rivals.any():
            rival = _refined(changes, float(periods[rivals][odds[rivals].argmax()]))
            if explained(rival) > share * explained(best):
                best = rival
                break
    if best % 1:  # It may have been found by a multiple that is nearly whole.
        parts = (best / count for count in range(_SMOOTH, 1, -1) if best / count > 2)
        return next((each for each in parts if explained(each) > 0.9 * explained(best)), best)
    return best


def _leftover(changes: Doubles, periods: Sequence[float]) -> Doubles:
    """Subtract the seasons, and any slow change in their size, which would look like new ones."""
    rest = changes
    for period in (*periods, *reversed(periods[:-1]), *periods[1:]):  # Short seasons overlap.
        rest = without_season(rest, period)
    pattern = changes - rest - changes.mean()
    basis = np.vander(np.linspace(-1, 1, len(rest)), 4) * pattern[:, None]
    return rest - basis @ np.linalg.lstsq(basis, rest)[0]


def _without_spikes(changes: Doubles) -> Doubles:
    """Clip outliers, which have power at every frequency. A spike that recurs stays visible."""
    middle = np.median(changes)
    reach = 1.5 * np.quantile(np.abs(changes - middle), 0.95) or np.inf
    return np.clip(changes, middle - reach, middle + reach)


def find_seasons(series: Doubles) -> list[float]:
    """Up to three periods, in samples, of which the record holds two cycles or more."""
    changes = all_changes = _without_spikes(np.diff(filled(series)))
    found, count = list[float](), len(series)
    usual = np.array([*range(2, min(count // 2, _MAX_WHOLE) + 1), *_YEARS], float)
    while len(found) < _MAX_SEASONS and np.ptp(changes) > 1e-9 * np.ptp(filled(series)):
        taken = np.concatenate([[], *(harmonics(each, count) for each in found)])
        periodogram = Periodogram.of(changes)
        periods = np.append(usual, np.outer([1, 2], periodogram.peaks(taken)))
        periods = periods[periods <= count / 2]
        # With few cycles, harmonics lie so close that they gather every bump of the spectrum.
        trust = np.minimum((count / periods - 1) / 4, 1)
        evidence = np.maximum(
            trust * periodogram.evidence(periods, taken),
            _autocorrelation_evidence(changes, periods),
        )
        odds = evidence + _log_prior(periods, count, found)
        if odds.max() < (_MIN_FURTHER if found else _MIN_FIRST):
            break
        period = _likeliest(changes, periods, odds)
        if _are_near(np.array([1 / period]), taken, 1 / count)[0]:
            break
        found.append(period)
        changes = _leftover(all_changes, found)
    return found


def strong_harmonics(
    periodogram: Periodogram, periods: Sequence[float], taken: Doubles, most: int
) -> Doubles:
    """The frequencies of these seasons that are worth a wave each, but for those that are taken."""
    chosen = np.empty(0)
    for period in sorted(periods):
        own = harmonics(period)
        own = own[~_are_near(own, np.append(taken, chosen), 1 / periodogram.n_samples)]
        ratios = periodogram.ratios(own)
        # A sharp pattern needs every harmonic, and among many some stand out by chance.
        least = 0 if period <= 12 else np.log(2 + np.arange(len(own))) + 0.5
        chosen = np.append(chosen, own[ratios > least])
    return np.sort(chosen[np.argsort(-periodogram.ratios(chosen), kind="stable")[:most]])
