"""Whether a controller set the inputs from the outputs, judged from the recording alone.

An innovation is the part of an output that could not be predicted from the past. In open loop no
input depends on it. Under feedback an input responds to it, and opposes it. An input that was
measured with noise can seem to respond too, but in the same direction.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.fitting.dynamic.recordings import Recordings, spans_of
from netwright.fitting.dynamic.regression import (
    MIN_RIDGE,
    ROUNDING,
    Regression,
    lag_table,
    least_squares,
    regress,
)
from netwright.fitting.dynamic.relays import high_samples, relay_delay

_MAX_SAMPLES, _MAX_COLUMNS = 6000, 120
_MAX_LAGS, _RESPONSE_LAGS, _LAW_LAGS = 10, 5, 3
_SAMPLES_PER_COLUMN, _MIN_MOVES = 12, 16
_MIN_MEASURED = 0.75  # With fewer samples measured, interpolation would hide a control law.
_EVIDENCE = 40.0  # In twice the log-likelihood.
_MIN_GAIN = 1.04  # A ratio of squared errors, since long recordings make anything significant.
_SIGNIFICANT = 4.0  # Standard errors.
_EXACT = 0.03  # The residuals of an exact but rounded law, relative to the input's innovations.
_LOW_NOISE = 0.1  # Innovations below this share of an output's usual step make its poles certain.
_SPARSE = 8.0  # The RMS over the robust RMS, of residuals that are small except at a few jumps.
_EXPLAINED, _AS_GOOD = 0.7, 1.12  # Ratios of residuals: a clear gain, and none to speak of.
_PLANNED = 2e-3  # Standard deviations. An input with smaller innovations follows a formula.
_MIN_INNOVATION = 1e-8  # A fine encoder on a long travel has innovations of 1e-7.
_RESPONSE_STEPS, _ROBUST_ROUNDS = 30, 12
_WHITE = 0.9  # The least share of a white input that its own past leaves unexplained.
_FOLLOWS = 0.25  # Standard deviations by which an output may differ from what its inputs predict.
_LOOSE = 0.6  # The share of an output's innovations that the present inputs leave unexplained.
_MAX_LOG_GROWTH = 8.0  # Over a recording. In open loop, more could not have gone unseen.


class Feedback(NamedTuple):
    """The signs of feedback in a recording. Each tuple lists columns of the inputs."""

    controlled: tuple[int, ...] = ()  # Those that respond to the outputs.
    unexcited: tuple[int, ...] = ()  # Exact functions of the outputs, by a controller or not.
    set_points: tuple[int, ...] = ()  # Those that reach the plant only through a controller.
    # Those that respond only to earlier samples, so that the plant may respond to them at once.
    delayed: tuple[int, ...] = ()
    may_be_open: bool = False  # Whether an open loop with direct feed-through fits the data too.
    is_likely_open: bool = False  # Whether that is the likelier explanation.


def _picked(data: Recordings, parts: Sequence[Indices]) -> Recordings:
    """A recording for each list of samples, as if they followed one another."""
    samples, spans = np.concatenate(parts), spans_of([len(each) for each in parts])
    return Recordings(data.inputs[samples], data.outputs[samples], spans)


class _Plant:
    """A high-order ARX model of the outputs, and its innovations."""

    def __init__(self, data: Recordings, n_lags: int) -> None:
        self._n_lags, self._n_inputs = n_lags, data.inputs.shape[1]
        samples = data.after(n_lags).samples
        past, outputs = np.hstack([data.inputs, data.interpolated]), data.interpolated[samples]
        self._table, self._outputs = lag_table(samples, (past, range(1, n_lags + 1))), outputs
        # Without these powers, a plant's nonlinearity would count as innovations.
        latest = self._table[:, : 2 * past.shape[1]]
        table = np.hstack([self._table, latest**2, latest**3])
        self.innovations = np.zeros_like(data.interpolated)
        self.innovations[samples] = outputs - table @ least_squares(table, outputs)
        self.innovations[np.isnan(data.outputs)] = 0
        self._longest = max(span.length for span in data.spans)

    def directions(self, column: int) -> Doubles:
        """The sign of each output's largest response to a step of this input."""
        # A ridge as large as the noise keeps chance from adding unstable poles.
        ridge = max(0.5 * float(np.mean(self.innovations**2)), MIN_RIDGE)
        slopes, n_lags = least_squares(self._table, self._outputs, ridge), self._n_lags
        signals = np.zeros((n_lags + _RESPONSE_STEPS, len(slopes) // n_lags))
        signals[n_lags:, column] = 1
        for now in range(n_lags, len(signals)):
            signals[now, self._n_inputs :] = signals[now - n_lags : now][::-1].ravel() @ slopes[:-1]
        outputs = signals[:, self._n_inputs :]
        return np.sign(outputs[np.abs(outputs).argmax(axis=0), np.arange(outputs.shape[1])])

    @functools.cached_property
    def is_clearly_unstable(self) -> bool:
        """With little noise, an unstable plant is the only sign of a controller.

        A long regression can have unstable poles that zeros cancel, so a short one must agree.
        """
        n_outputs, fit = self._outputs.shape[1], regress(self._table, self._outputs)
        if fit.rms > _LOW_NOISE * np.diff(self._outputs, axis=0).std():
            return False
        lags, signals = np.divmod(np.arange(self._table.shape[1]), self._n_inputs + n_outputs)
        is_output = signals >= self._n_inputs
        for n_lags in range(1, min(self._n_lags, _LAW_LAGS) + 1):
            is_read = ~is_output | (lags < n_lags)
            short = regress(self._table[:, is_read], self._outputs)
            if short.rms < 1.5 * fit.rms:
                break
        else:
            return False
        by_lag = short.slopes[is_output[is_read]]
        companion = np.eye(n_lags * n_outputs, k=n_outputs)
        companion[:, :n_outputs] = by_lag
        radius = max(np.abs(np.linalg.eigvals(companion)).max(), 1.0)
        return bool(self._longest * np.log(radius) > _MAX_LOG_GROWTH)


class _Input:
    """Tests of whether the outputs explain what one input's own past does not."""

    def __init__(self, data: Recordings, column: int, plant: _Plant, n_lags: int) -> None:
        self._data, self._plant, self._column = data, plant, column
        self._own, samples = data.inputs[:, [column]], data.after(2 * n_lags).samples
        moves = samples[self._own[samples, 0] != self._own[samples - 1, 0]]
        # If the input is mostly constant, its moves must not be discounted as outliers.
        # Otherwise it is constant only while it saturates, so those samples are left out.
        self.is_mostly_constant = 3 * len(moves) < len(samples)
        self._samples, self._moves = samples if self.is_mostly_constant else moves, moves
        self._past = lag_table(self._samples, (self._own, range(1, 2 * n_lags + 1)))
        self._values = self._own[self._samples, 0]
        self._autoregression = regress(
            self._past, self._values, 0 if self.is_mostly_constant else 5
        )
        self._n_response_lags = min(n_lags, _RESPONSE_LAGS)

    @property
    def is_planned(self) -> bool:
        return self._autoregression.rms < _PLANNED

    @property
    def is_white(self) -> bool:
        return self._autoregression.rms > _WHITE

    def law(self, *others: int, n_rounds: int = 0, delay: int = 0) -> Regression:
        """Regress the input on its past, and on the latest outputs and those other inputs."""
        latest = np.hstack([self._data.interpolated, self._data.inputs[:, list(others)]])
        parts = (self._own, range(1, _LAW_LAGS + 1)), (latest, range(delay, _LAW_LAGS + 1))
        return regress(lag_table(self._samples, *parts), self._values, n_rounds)

    def has_delayed_law(self) -> bool:
        """Whether earlier outputs explain it, and the present ones add next to nothing."""
        if self.is_mostly_constant:
            return False
        left = self.law(n_rounds=_ROBUST_ROUNDS, delay=1).robust_rms
        is_explained = left < _EXPLAINED * self._autoregression.robust_rms
        return is_explained and left < _AS_GOOD * self._robust_law.robust_rms

    def is_exact(self, *others: int) -> bool:
        return self.law(*others).rms < _EXACT * self._autoregression.robust_rms

    def has_controllers_law(self) -> bool:
        """Whether its exact law is a proportional one, or one that integrates. Few plants' are."""
        outputs, samples = self._data.interpolated, self._samples
        changes = self._values - self._own[samples - 1, 0]
        proportional = regress(lag_table(samples, (outputs, range(1))), self._values)
        integral = regress(lag_table(samples, (outputs, range(_LAW_LAGS))), changes)
        return min(proportional.rms, integral.rms) < _EXACT * self._autoregression.robust_rms

    def at_its_own_rate(self) -> Recordings | None:
        """The recording at the input's own sample rate, if it changes only every few samples."""
        data = self._data
        moves = [self._moves[(self._moves >= s.first) & (self._moves < s.end)] for s in data.spans]
        period = int(np.gcd.reduce(np.concatenate([np.diff(each) for each in moves])))
        if period < 2:
            return None
        return _picked(data, [np.arange(x[0], x[-1] + 1, period) for x in moves if len(x)])

    def moves_against_innovations(self) -> bool:
        """Whether the input's rare moves follow an innovation and oppose it.

        Innovations that are much larger at the moves are caused by the input instead.
        """
        moves, innovations = self._moves, self._plant.innovations
        if len(moves) < _MIN_MOVES:
            return False
        signs = np.sign(self._own[moves] - self._own[moves - 1])
        against = -signs * (innovations[moves] - innovations[moves - 1])
        against *= self._plant.directions(self._column)
        usual = np.delete(innovations, moves, axis=0).std(axis=0) + 10 * ROUNDING
        is_clear = against.mean(axis=0) > _SIGNIFICANT * against.std(axis=0) / np.sqrt(len(moves))
        is_large = against.mean(axis=0) > 0.3 * usual
        return bool((is_clear & is_large & (innovations[moves].std(axis=0) < 2 * usual)).any())

    def opposes_innovations(self) -> bool:
        """Whether the input opposes the innovations of an output, beyond chance."""
        n_outputs, weights = self._plant.innovations.shape[1], self._autoregression.weights[:, None]
        innovations = lag_table(
            self._samples, (self._plant.innovations, range(self._n_response_lags + 1))
        )
        past, both = self._past * weights, np.c_[self._values, innovations[:, :-1]] * weights
        own, innovations = np.hsplit(both - past @ least_squares(past, both), [1])
        if np.sqrt(np.mean(innovations**2)) < _MIN_INNOVATION:
            return False
        count = len(own) - past.shape[1]
        sizes = np.sqrt(np.sum(own**2) * np.sum(innovations**2, axis=0) / count) + 1e-30
        scores = ((own.T @ innovations) / sizes).reshape(-1, n_outputs)
        first = scores[(np.abs(scores) >= _SIGNIFICANT).any(axis=1)][:1].ravel()
        if not len(first):
            return False
        output = np.abs(first).argmax()
        if first[output] * self._plant.directions(self._column)[output] > 0:
            return False
        # The present innovation alone proves nothing, since the input may have caused it.
        gain = (regress(innovations[:, n_outputs:], own[:, 0]).rms / (own.std() + ROUNDING)) ** -2
        return gain > _MIN_GAIN and count * np.log(gain) > _EVIDENCE + 3 * scores.size

    @functools.cached_property
    def _robust_law(self) -> Regression:
        return self.law(n_rounds=_ROBUST_ROUNDS)

    @property
    def tracks_the_outputs(self) -> bool:
        """Whether the outputs explain its usual small changes, and not just a few large ones."""
        return self._robust_law.robust_rms < 0.5 * self._autoregression.robust_rms

    def follows_a_set_point(self) -> bool:
        """Whether it opposes the outputs by a law that is exact but for a few jumps.

        A plant with direct feed-through has such a law too, but it holds at the jumps as well.
        """
        law, n_outputs = self._robust_law, self._data.outputs.shape[1]
        by_lag = law.slopes[_LAW_LAGS:-1].reshape(-1, n_outputs)
        first = by_lag[np.argmax(np.abs(by_lag).max(axis=1) >= 0.2 * np.abs(by_lag).max())]
        output = np.abs(first).argmax()
        opposes = first[output] * self._plant.directions(self._column)[output] < 0
        return bool(self.tracks_the_outputs and law.rms > _SPARSE * law.robust_rms and opposes)


def find_feedback(data: Recordings) -> Feedback:
    is_measured = np.isnan(data.outputs).sum(axis=1) == 0
    if 0 < is_measured[data.samples].mean() < _MIN_MEASURED:
        by_span = [first + np.flatnonzero(is_measured[first:end]) for _, first, end in data.spans]
        data = _picked(data, by_span)
    spans, n_inputs = data.thinned(_MAX_SAMPLES).spans, data.inputs.shape[1]
    data = _picked(data, [np.arange(first, end) for _, first, end in spans])
    n_columns = min(data.n_samples // _SAMPLES_PER_COLUMN, _MAX_COLUMNS)
    n_lags = min(n_columns // (n_inputs + data.outputs.shape[1]), _MAX_LAGS)
    n_lags = max(min(n_lags, max(span.length for span in data.spans) // 8), 2)
    if not n_inputs or data.after(2 * n_lags).n_samples < _SAMPLES_PER_COLUMN * (n_inputs + 3):
        return Feedback()
    plant, controlled, unexcited = _Plant(data, n_lags), [], []
    relays = {at: delay for at in range(n_inputs) if (delay := relay_delay(data, at)) is not None}
    inputs = [_Input(data, column, plant, n_lags) for column in range(n_inputs)]
    for column, each in enumerate(inputs):
        if column in relays:  # First, since a signal with two levels may well look planned.
            controlled.append(column)
        elif each.is_planned:
            continue
        elif each.is_mostly_constant:
            slower = each.at_its_own_rate()
            is_slow = slower is not None and column in find_feedback(slower).controlled
            if is_slow or plant.is_clearly_unstable or each.moves_against_innovations():
                controlled.append(column)
        elif each.is_exact():
            # A noise-free plant with feed-through is exact too, and a white input suggests one.
            is_like_a_controller = each.has_controllers_law()
            if is_like_a_controller or not each.is_white:
                unexcited.append(column)
            if not each.is_white and (is_like_a_controller or each.opposes_innovations()):
                controlled.append(column)
        elif found := _with_set_point(data, each, column):
            return found
        elif plant.is_clearly_unstable or each.opposes_innovations() or each.follows_a_set_point():
            controlled.append(column)
    delayed = [
        at for at in controlled if (relays[at] if at in relays else inputs[at].has_delayed_law())
    ]
    found = Feedback(tuple(controlled), tuple(unexcited), delayed=tuple(delayed))
    if relays or not controlled:  # The test for relays has ruled out direct feed-through.
        return found
    return _with_feed_through_checked(found, data, inputs, n_lags)


def _with_feed_through_checked(
    found: Feedback, data: Recordings, inputs: Sequence[_Input], n_lags: int
) -> Feedback:
    """Check whether an open loop with direct feed-through explains the recording too.

    It does if the outputs follow closely from the inputs. A controller is still the likelier cause
    if the input opposes each innovation at once, and does little else.
    """
    samples = data.after(2 * n_lags).samples

    def outputs_from(input_lags: range, output_lags: range) -> Regression:
        table = lag_table(samples, (data.inputs, input_lags), (data.interpolated, output_lags))
        return regress(table, data.interpolated[samples])

    # One output from long before stands for the state at that time.
    if outputs_from(range(2 * n_lags + 1), range(2 * n_lags, 2 * n_lags + 1)).rms > _FOLLOWS:
        return found
    if all(high_samples(data.inputs[:, column]) is not None for column in found.controlled):
        return found._replace(controlled=())  # No controller but a relay gives just two levels.
    past = range(1, n_lags + 1)
    with_present = outputs_from(range(n_lags + 1), past)
    at_once = with_present.slopes[list(found.controlled)]
    moves_along = (at_once.max(axis=1) > -at_once.min(axis=1)).all()
    is_loose = with_present.rms > _LOOSE * outputs_from(past, past).rms
    is_tracking = any(inputs[column].tracks_the_outputs for column in found.controlled)
    is_likely_open = bool(moves_along or is_loose or not is_tracking)
    return found._replace(may_be_open=True, is_likely_open=is_likely_open)


def _with_set_point(data: Recordings, each: _Input, column: int) -> Feedback | None:
    """If another input is the set-point in this one's law, look for feedback without it."""
    n_inputs = data.inputs.shape[1]
    for other in range(n_inputs):
        if other != column and each.is_exact(other):
            kept = [at for at in range(n_inputs) if at != other]
            found = find_feedback(replace(data, inputs=data.inputs[:, kept]))
            controlled, unexcited, set_points, delayed = (
                tuple(kept[at] for at in part)
                for part in (found.controlled, found.unexcited, found.set_points, found.delayed)
            )
            if column in controlled:
                return Feedback(controlled, unexcited, (*set_points, other), delayed)
    return None
