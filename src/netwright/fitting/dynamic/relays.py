"""Whether an input with two levels was switched by a relay, such as a thermostat.

A relay switches at the first sample at which the output is half its hysteresis past the set-point.
So each dwell, from one switch to the next, confines the set-point to an interval, and successive
intervals overlap until the set-point steps. The test counts the steps that it takes to explain
every switch in this way. Under a relay they are few, even with noise, since it acts on the noise.

A planned input can pass too, if it is regular or the plant has direct feed-through. But then a
signal that was not fed back, such as the time since the last switch, needs as few steps.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles
from netwright.fitting.dynamic.recordings import Recordings
from netwright.fitting.dynamic.regression import lag_table, least_squares, prefiltered

_AT_A_LEVEL, _MIN_SHARE_AT_LEVELS = 0.15, 0.9  # Of the input's range, and of the samples.
_MIN_DWELLS = 12
# How far the output must lead its rivals, in standard deviations of the difference of two counts.
# Any signal explains about every second dwell, so it must lead by more as it gets near that.
_STEPS_PER_DWELL, _MIN_LEADS = (0.35, 0.5), (0.5, 1.8)
_MEMORIES = (0.25, 1.0, 4.0, 100.0)  # Of running means of the input, in mean dwells.
_INPUT_LAGS, _OUTPUT_LAGS = 8, 4
_SIMULATION_MEMORIES = (2, 4, 8, 16, 32, 64, 128)  # In samples.
_RIDGE = 1e-9
_ANYWHERE = (-math.inf, math.inf)


def _most_covered(lows: Doubles, highs: Doubles) -> float:
    """The point that lies in the most of these intervals."""
    lows, highs = np.sort(lows), np.sort(highs)
    n_ended = highs.searchsorted(lows, "right")
    best = np.argmax(np.arange(len(lows)) - n_ended)
    return float(lows[best] + highs[n_ended[best]]) / 2


class _Dwells:
    """The stretches between an input's switches, each of which lies within one recording."""

    def __init__(self, is_high: NDArray[np.bool_], data: Recordings) -> None:
        self._signs = np.where(is_high, 1.0, -1.0)
        switches = 1 + np.flatnonzero(np.diff(is_high))
        starts = np.array([span.first for span in data.spans])
        recordings = starts.searchsorted(switches, "right")
        is_inside = switches >= starts[recordings - 1] + _INPUT_LAGS
        is_whole = is_inside[:-1] & (recordings[:-1] == recordings[1:])
        self.firsts, self.ends = switches[:-1][is_whole], switches[1:][is_whole]

    def __len__(self) -> int:
        return len(self.firsts)

    def timer(self) -> Doubles:
        """The samples since the last switch, counted up while high and down while low."""
        signal = np.zeros(len(self._signs))
        for first, end in zip(self.firsts, self.ends, strict=True):
            signal[first + 1 : end + 1] = self._signs[first] * np.arange(1, end - first + 1)
        return signal

    def control_error(self, output: Doubles, set_point: Doubles) -> Doubles:
        """The output less the set-point, at the scale that makes it steadiest at the switches."""
        table = np.c_[set_point[self.ends], self._signs[self.ends], np.ones(len(self))]
        return np.asarray(output - least_squares(table, output[self.ends], _RIDGE)[0] * set_point)

    def n_steps(self, signal: Doubles) -> int:
        """The steps of the set-point with which a relay on this signal gives these dwells."""
        return min(self._n_steps(signal), self._n_steps(-signal))

    def _n_steps(self, signal: Doubles) -> int:
        """For a relay that is high until the signal rises to its threshold."""
        signs, edges = self._signs[self.firsts], np.c_[self.firsts, self.ends].ravel()
        # Each threshold, times its sign, lies beyond all that the signal reached before the switch.
        lows = np.maximum.reduceat(self._signs * signal, edges)[::2]
        highs = signs * signal[self.ends]
        is_pair = (lows < highs)[:-1] & (lows < highs)[1:] & (signs[:-1] != signs[1:])
        least, most = lows[:-1] + lows[1:], highs[:-1] + highs[1:]  # Bounds on the hysteresis.
        if not (is_pair := is_pair & (least < most)).any():
            return len(self)
        hysteresis = _most_covered(least[is_pair], most[is_pair])
        upper = np.where(signs > 0, [lows, highs], [hysteresis - highs, hysteresis - lows])
        n_steps, (low, high) = 0, _ANYWHERE
        for own_low, own_high in upper.T.tolist():
            low, high = max(low, own_low), min(high, own_high)
            if low >= high:
                n_steps += 1
                low, high = (own_low, own_high) if own_low < own_high else _ANYWHERE
        return n_steps


def _delayed(signal: Doubles) -> Doubles:
    return np.concatenate([signal[:1], signal[:-1]])


def _running_means(signals: Doubles, memory: float) -> Doubles:
    pole = math.exp(-1 / memory)
    return prefiltered(signals, np.array([1 - pole]), np.array([1, -pole]))


def _simulated(inputs: Doubles, output: Doubles) -> Doubles:
    """The part of the output that follows linearly from earlier inputs."""
    samples, earlier = np.arange(len(output)), _delayed(inputs)
    columns = [lag_table(samples, (earlier, range(_INPUT_LAGS))), earlier.cumsum(axis=0), samples]
    for memory in _SIMULATION_MEMORIES:
        columns += [_running_means(earlier, memory), np.exp(-samples / memory)]
    table = np.column_stack(columns)
    return table @ least_squares(table, output, _RIDGE)


def _jumps(inputs: Doubles, output: Doubles) -> Doubles:
    """The output's one-step errors if the inputs had been held, which show any feed-through."""
    samples = np.arange(len(output))
    parts = (inputs, range(_INPUT_LAGS + 1)), (output[:, None], range(1, _OUTPUT_LAGS + 1))
    table = lag_table(samples, *parts)
    slopes = least_squares(table[_INPUT_LAGS:], output[_INPUT_LAGS:], _RIDGE)
    table[:, : inputs.shape[1]] = _delayed(inputs)
    return output - table @ slopes


def _open_loop_signals(
    dwells: _Dwells, inputs: Doubles, column: int, output: Doubles, delay: int
) -> Iterator[Doubles]:
    """Signals that may explain the switches without any feedback."""
    yield dwells.timer()
    mean_dwell = float(np.mean(dwells.ends - dwells.firsts))
    for memory in _MEMORIES:
        yield _running_means(_delayed(inputs[:, [column]]), memory * mean_dwell)[:, 0]
    simulated = _simulated(inputs, output)
    yield from (simulated, _delayed(simulated))
    if not delay:  # The switch itself may have moved the output.
        yield from (output - _delayed(output), _jumps(inputs, output))


def high_samples(values: Doubles) -> NDArray[np.bool_] | None:
    """Which samples are at the higher level, or None unless the signal has two levels."""
    low, high = np.quantile(values, [0.01, 0.99])
    distances = np.minimum(np.abs(values - low), np.abs(values - high))
    if np.mean(distances < _AT_A_LEVEL * (high - low)) < _MIN_SHARE_AT_LEVELS:
        return None
    return np.asarray(values > (low + high) / 2)


def relay_delay(data: Recordings, column: int) -> int | None:
    """After how many samples a relay's switches follow the output: 0 or 1, or None for no relay.

    The spans must cover all samples, which should be a few thousand at most.
    """
    is_high = high_samples(data.inputs[:, column])
    if is_high is None or len(dwells := _Dwells(is_high, data)) < _MIN_DWELLS:
        return None
    others = np.delete(data.inputs, column, axis=1).T
    errors = (dwells.control_error(y, other) for y in data.interpolated.T for other in others)
    for output in itertools.chain(data.interpolated.T, errors):
        own, delay = min((dwells.n_steps(output), 0), (dwells.n_steps(_delayed(output)), 1))
        if (share := own / len(dwells)) < _STEPS_PER_DWELL[-1]:
            signals = _open_loop_signals(dwells, data.inputs, column, output, delay)
            rival = min(map(dwells.n_steps, signals))
            lead = (rival - own) / math.sqrt(rival + own + 1)
            if lead > np.interp(share, _STEPS_PER_DWELL, _MIN_LEADS):
                return delay
    return None
