"""Tuning a cell's Kalman filter on recordings, and running the cell from the states it finds."""

import itertools
import threading
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Indices
from netwright.core.models.dynamic import WARM_UP
from netwright.core.networks.filtered_cell import FilteredCell, FilterResult, State
from netwright.engine.filters import KalmanFilter
from netwright.fitting.dynamic.design import Design
from netwright.fitting.dynamic.recordings import Recordings

_NOISE_RATIOS = 10.0 ** np.arange(-6, 6, 2)  # Process noise over measurement noise.
_FEW_RATIOS = (1e-4, 1e-2, 1.0, 1e3)
_QUICK_EFFORT, _MAX_EFFORT = 3, 8  # The effort is the number of windows that score a ratio.
_SAMPLES_PER_EFFORT = 4000
_MAX_STATE = 1e6
_FEW_STATES = 12  # With more, each step of the filter is costly, so the effort is lowered.
_MIN_NOISE = 1e-12  # Any less, and covariances would lose all of their digits.


_latest = threading.local()


def _filtered(
    member: FilteredCell,
    inputs: Doubles,
    measured: Doubles,
    wanted: Indices | None = None,
    period: int = 0,
) -> FilterResult:
    """As `member.filter` from rest, but reusing this thread's last filter if its shape fits."""
    if getattr(_latest, "wiring", None) is not member.cell.loop.wiring:
        _latest.wiring, _latest.filter = member.cell.loop.wiring, KalmanFilter([member])
    kalman_filter: KalmanFilter = _latest.filter
    kalman_filter.load(member)
    rest = State(member.rest, member.rest_covariance.ravel())
    return kalman_filter.follow(rest, inputs, measured, wanted, period)


def states_at(
    member: FilteredCell,
    data: Recordings,
    samples: Indices,
    *,
    unfiltered: bool = False,
    afresh: bool = False,
) -> Doubles:
    """The state before each of these sorted samples, from the measurements before it.

    `unfiltered` runs on the inputs alone, which spares the filter's cubic cost in the states.
    `afresh` gives each sample a warm-up of its own, as a user's run has.
    """
    states, lead = np.empty((len(samples), len(member.rest))), WARM_UP + member.cell.depth
    origins = data.origins[data.origins.searchsorted(samples, "right") - 1]
    # Starting afresh is quicker than following a long way.
    is_far = (samples[1:] - samples[:-1] > 4 * lead) | (origins[1:] > origins[:-1]) | afresh
    for first, end in itertools.pairwise([0, *(is_far.nonzero()[0] + 1), len(samples)]):
        group = slice(first, end)
        part = slice(max(origins[first], samples[first] - lead), samples[end - 1] + 1)
        wanted = samples[group] - part.start
        if unfiltered:
            states[group] = member.cell.loop.chain(data.inputs[part], member.rest, wanted)[1]
        else:
            states[group] = _filtered(
                member, data.inputs[part], data.outputs[part], wanted=wanted
            ).states
    return states


def free_run(member: FilteredCell, data: Recordings, segments: NDArray[np.void]) -> Doubles:
    """The outputs when each segment runs freely from the state that the filter gives it."""
    return member.cell.loop.play(data.inputs, segments, states_at(member, data, segments["first"]))


def _with_noise_ratio(member: FilteredCell, ratio: float, errors: Doubles) -> FilteredCell:
    """Split these variances of the one-step errors into process and measurement noise."""
    noise = np.maximum(errors / (1 + ratio), _MIN_NOISE)
    size = member.process_noise.diagonal().max() or 1.0
    # The outputs' own share of the noise is smaller if they integrate.
    outputs = member.process_noise.diagonal()[: len(noise)].max() or size
    drift = member.process_noise * (ratio * noise.mean() / outputs)
    return replace(member, measurement_noise=noise, process_noise=drift)


def _best_filter(
    choices: list[FilteredCell], data: Recordings, length: int, n_windows: int
) -> FilteredCell:
    """The filter that, started from rest, best predicts one step and then a free run."""
    length = min(length, max(span.length for span in data.spans))
    firsts = [at for _, first, end in data.spans for at in range(first, end - length + 1, length)]
    firsts = firsts[:: -(-len(firsts) // n_windows)]
    samples = np.add.outer(firsts, np.arange(length)).ravel()
    inputs, outputs, warm = data.inputs[samples], data.outputs[samples], 2 * length // 3
    measured = np.where((np.arange(len(samples)) % length < warm)[:, None], outputs, np.nan)

    predicted = [_filtered(each, inputs, measured, period=length).predicted for each in choices]
    squares = np.where(np.isnan(outputs), 0, (np.array(predicted) - outputs) ** 2)
    squares = squares.reshape(len(choices), -1, length, outputs.shape[1])
    near, far = (
        squares[:, :, part].sum(axis=(1, 2, 3)) + _MIN_NOISE
        for part in (slice(warm // 2, warm + 1), slice(warm, None))
    )
    return choices[int(np.where(np.isnan(near * far), np.inf, near * far).argmin())]


def _states_and_variances(
    member: FilteredCell, data: Recordings, effort: int
) -> tuple[Doubles, Doubles]:
    """The states that the filter finds on some samples, and the variances of its errors."""
    states, errors = [], []
    for _, first, end in data.thinned(96 * (1 + effort), 2 + effort // 2).spans:
        settled = np.arange(min(WARM_UP, (end - first) // 4), end - first)
        filtered = _filtered(
            member, data.inputs[first:end], data.outputs[first:end], wanted=settled
        )
        states.append(filtered.states)
        errors.append((filtered.predicted - data.outputs[first:end])[settled])
    squares = np.concatenate(errors) ** 2
    counts = np.maximum(np.isfinite(squares).sum(axis=0), 1)
    return np.concatenate(states), np.nansum(squares, axis=0) / counts


def _with_prior(
    member: FilteredCell, states: Doubles, rest: Doubles, wandering: Sequence[int]
) -> FilteredCell:
    """A prior wider than the states seen, so that a recording's first samples outweigh it."""
    covariance = (states - rest).T @ (states - rest) / len(states)
    signals = np.array([signal for signal, _ in member.cell.state])
    # Signals that moved together in training need not, but each one's own past stays smooth.
    covariance *= 2 + 2 * (signals[:, None] == signals)
    covariance += 1e-6 * np.diag(covariance.diagonal())
    if wandering:  # A signal that integrates can be at any level.
        sums = np.isin(signals, wandering)
        covariance = np.where(sums[:, None] | sums, np.diag(100.0 * sums), covariance)
    return replace(member, rest=rest, rest_covariance=covariance)


@np.errstate(all="ignore")
def with_prior(member: FilteredCell, data: Recordings, wandering: Sequence[int]) -> FilteredCell:
    """The member with the prior of its states, in which these signals may have any level."""
    states, _ = _states_and_variances(member, data, _MAX_EFFORT)
    is_bounded = np.abs(states).max(initial=0) < _MAX_STATE
    return _with_prior(member, states, states.mean(axis=0), wandering) if is_bounded else member


@np.errstate(all="ignore")  # An unstable member overflows, and is turned away later.
def fit_filter(
    member: FilteredCell, data: Recordings, design: Design, *, quickly: bool = False
) -> FilteredCell:
    """The member with the prior of its states, and the noise ratio that predicts best.

    `quickly` looks at fewer samples and ratios, which is good enough to compare designs by.
    """
    effort = round(_MAX_EFFORT * (_FEW_STATES / (len(member.cell.tracked) + 1)) ** 2)
    effort = min(max(effort, 1), _QUICK_EFFORT if quickly else _MAX_EFFORT)
    states, variances = _states_and_variances(member, data, effort)
    if not (np.isfinite(variances).all() and np.abs(states).max(initial=0) < _MAX_STATE):
        return member
    rest = np.zeros(states.shape[1]) if design.is_classical else states.mean(axis=0)
    member = _with_prior(member, states, rest, member.cell.outputs if design.increments else ())
    ratios = _FEW_RATIOS if quickly else _NOISE_RATIOS
    choices = [_with_noise_ratio(member, ratio, variances) for ratio in ratios]
    # It takes many windows to show that a filter fails once in a while.
    # The classical kinds have too many states for that to be worth its time.
    most = 1 if design.is_classical else _MAX_EFFORT
    n_windows = effort * min(max(data.n_samples // _SAMPLES_PER_EFFORT, 1), most)
    return _best_filter(choices, data, WARM_UP + member.cell.depth, n_windows)


def with_peaks(member: FilteredCell, data: Recordings, design: Design) -> FilteredCell:
    """The member with each signal's largest size in free run, which fixed-point code must hold."""
    cell, sample = member.cell, data.thinned(20_000, n_pieces=16)
    length = 16 if design.noise else 4096  # A disturbance shows only just after a measurement.
    segments = sample.segments(
        length, margin=min(WARM_UP, min(s.length for s in sample.spans) // 4)
    )
    starts = states_at(member, data, segments["first"], unfiltered=design.is_classical)
    samples = [np.arange(first, end) for first, _, end, _ in segments.tolist()]
    segments["end"] = np.cumsum(list(map(len, samples)))
    segments["first"] = segments["scored"] = np.append(0, segments["end"][:-1])
    inputs = data.inputs[np.concatenate(samples)]
    sizes = np.abs(cell.with_every_signal().loop.play(inputs, segments, starts)).max(axis=0)
    peaks = np.append(np.abs(data.inputs).max(axis=0), np.nan_to_num(sizes))
    return replace(member, peaks=peaks)
