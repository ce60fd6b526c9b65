"""The kinds of model that are tried on a series, given its seasons.

The priors hold what is usual in public series of economies, travel, energy and weather. They
matter in short records, where plain maximum likelihood follows the noise.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from netwright.core.arrays import Doubles
from netwright.fitting.forecasting.arima import Factor, Structure
from netwright.fitting.forecasting.seasons import Periodogram, filled, harmonics, strong_harmonics

MAX_LAG = 400  # Longer seasons are waves, since the filter takes time in the lag's square.
MAX_WAVES, _MAX_FURTHER_WAVES = 24, 10
_MAX_ORDER = 12
_DRIFT, _SEASONAL_DRIFT = 0.15, 1.0
_REVERTING = 0.7  # Log odds: the likelihood of single steps undervalues a return to the trend.
_WEEKLY = 2.0  # It undervalues a week too, since the hour before tells most of a day's level.


def _autoregression(*deviations: float, first: float = 0.0, stride: int = 1) -> Factor:
    means = (first, *[0.0] * (len(deviations) - 1))
    return Factor(False, stride, means, deviations)


def _moving_average(*means: float, deviation: float, stride: int = 1) -> Factor:
    return Factor(True, stride, means, (deviation,) * len(means))


def _fading(order: int, first: float, rest: float) -> tuple[float, ...]:
    return (first, *(rest / np.sqrt(lag) for lag in range(1, order)))


def _plain(n_samples: int) -> list[Structure]:
    """For a series without seasons, or with fixed ones."""
    order = int(np.clip(n_samples // 6, 2, _MAX_ORDER))
    smoothing = _moving_average(0.4, deviation=0.8)
    damped = _autoregression(0.5, first=1.2), _moving_average(0.8, deviation=0.7), smoothing
    lasting = _autoregression(0.3, first=2.2), _moving_average(1.3, deviation=0.5)
    changes = _autoregression(*_fading(min(order, 6), first=0.6, rest=0.3))
    reverting = _autoregression(1.0, 0.5, first=1.2), _moving_average(0.0, deviation=0.6)
    cycles = _autoregression(1.2, *_fading(order - 1, first=0.8, rest=0.4), first=1.0)
    return [
        Structure((1,), (changes,), _DRIFT),
        Structure((1,), (smoothing,), _DRIFT),  # Exponential smoothing,
        Structure((1,), damped, _DRIFT),  # with a trend that fades quickly
        Structure((1,), (*lasting, _autoregression(0.5)), _DRIFT),  # or slowly.
        Structure((), reverting, log_prior=_REVERTING),
        Structure((), (cycles,), log_prior=_REVERTING),
    ]


def _differenced(lag: int) -> list[Structure]:
    """For a season whose pattern changes slowly."""
    season = _moving_average(0.7, deviation=0.4, stride=lag)
    smoothing = _moving_average(0.4, deviation=0.6)
    reverting = _autoregression(0.8, first=1.2), smoothing, season
    cycles = _autoregression(0.8, 0.5, 0.3, 0.2, first=0.5), season
    odds = _REVERTING * (3 if lag >= 24 else 1)  # More so over the many steps of a long season.
    return [
        Structure((1, lag), (_autoregression(0.4, 0.3, 0.2), smoothing, season)),
        Structure((1, lag), (smoothing, season)),  # Box and Jenkins's airline model.
        Structure((lag,), reverting, _SEASONAL_DRIFT, log_prior=odds),
        Structure((lag,), cycles, _SEASONAL_DRIFT, log_prior=odds),
    ]


def repetition(lag: int) -> Structure:
    """The seasonal naive model, which repeats the last season. A tight prior idles its factor."""
    return Structure((lag,), (_autoregression(1e-3),), seasons=(float(lag),))


def _seasonal_autoregression(lag: int) -> Factor:
    """A passing change to the pattern of a season that is otherwise accounted for."""
    return _autoregression(0.3, first=0.15, stride=lag)


def lags_of(seasons: Sequence[float], n_samples: int) -> list[int]:
    """The seasons that a difference can take out, shortest first."""
    longest = min(MAX_LAG, n_samples // 2)
    return sorted(int(each) for each in seasons if each % 1 == 0 and each <= longest)


def week_of(lags: Sequence[int]) -> int | None:
    """The longest of these seasons, if it is five or seven of a shorter one."""
    return lags[-1] if any(lags[-1] in (5 * day, 7 * day) for day in lags) else None


def families(recordings: Sequence[Doubles], seasons: Sequence[float]) -> list[list[Structure]]:
    """A family for each way to treat the seasons. The last has none.

    Waves are for a lone recording, since others would start at other phases.
    """
    series = max(recordings, key=len)
    periodogram, lags = Periodogram.of(np.diff(filled(series))), lags_of(seasons, len(series))
    wave_seasons = seasons if len(recordings) == 1 else ()
    week = week_of(lags)

    def family(plain: list[Structure], lag: int | None, most_waves: int) -> list[Structure]:
        taken = np.empty(0) if lag is None else harmonics(lag, lag)
        frequencies = strong_harmonics(periodogram, wave_seasons, taken, most_waves)
        shorter = [each for each in lags if lag is None or each < lag]
        echoes = [
            _seasonal_autoregression(each) for each in (*shorter[:1], week) if each and each != lag
        ]
        odds = _WEEKLY if week and lag == week else 0.0
        held = tuple(each for each in seasons if len(frequencies) or (lag and lag % each == 0))
        sizes = periodogram.sizes(frequencies)
        how: dict[str, Any] = {"frequencies": frequencies, "wave_sizes": sizes, "seasons": held}
        return [
            replace(each, factors=(*each.factors, *echoes), log_prior=each.log_prior + odds, **how)
            for each in plain
        ]

    found = [family(_differenced(lag), lag, _MAX_FURTHER_WAVES) for lag in lags[-2:]]
    if wave_seasons:
        found.append(family(_plain(len(series)), lag=None, most_waves=MAX_WAVES))
    return [*(each for each in found if each[0].seasons), _plain(len(series))]
