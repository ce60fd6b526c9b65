"""Whether a controller set the inputs from the outputs, judged from the recording alone.

In open loop an input cannot know of a surprise in an output. Under feedback it answers one, and
pushes against it. A noisy measurement of an input also seems to answer, but goes along with it.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.fitting.dynamic.recordings import Recordings, spans_of
from netwright.fitting.dynamic.relays import is_relay

_MAX_SAMPLES, _MAX_COLUMNS = 6000, 120
_MAX_LAGS, _ANSWER_LAGS, _LAW_LAGS = 10, 5, 3
_SAMPLES_PER_COLUMN, _MIN_MOVES = 12, 16
_MIN_MEASURED = 0.75  # With fewer samples measured, lines across the gaps would hide a law.
_EVIDENCE = 40.0  # In twice the log-likelihood.
_MIN_GAIN = 1.04  # Of a squared error, since long recordings make anything significant.
_SIGNIFICANT = 4.0  # Standard errors.
_EXACT = 0.03  # Of a signal's own surprises: what rounding leaves of an exact law.
_CLEAR = 0.1  # Of an output's usual step: a surprise that leaves the plant in no doubt.
_SPARSE = 8.0  # Root mean square over usual size, of residuals that are small but for jumps.
_PLANNED = 2e-3  # Standard deviations. An input with smaller surprises follows a formula.
_FLOOR = 1e-6  # Anything smaller is arithmetic.
_MIN_SURPRISE = 1e-8  # A fine encoder on a long travel has surprises of 1e-7.
_OUTLIER = 3.0  # In usual sizes of a residual.
_RESPONSE_STEPS = 30
_MIN_RIDGE = 1e-13
_WHITE = 0.9  # The share of a white input that its past leaves unexplained, at least.
_FOLLOWS = 0.25  # Standard deviations that an output may stray from what its inputs say.
_LOOSE = 0.6  # Of an output's surprises: what the present inputs leave unexplained.
_MAX_LOG_GROWTH = 8.0  # Over a recording. In open loop, more could not have gone unseen.


class Feedback(NamedTuple):
    """Each tuple lists inputs."""

    controlled: tuple[int, ...] = ()  # Those that answer the outputs.
    unexcited: tuple[int, ...] = ()  # Exact functions of the outputs, by a controller or not.
    set_points: tuple[int, ...] = ()  # Those that reach the plant only through a controller.
    # Whether a plant that answers at once, in open loop, would explain the recording too,
    may_be_open: bool = False
    is_rather_open: bool = False  # and whether that is the likelier of the two.


class _LagFit(NamedTuple):
    slopes: Doubles
    residuals: Doubles
    weights: Doubles

    @property
    def size(self) -> float:
        return float(np.sqrt(np.mean(self.residuals**2))) + _FLOOR

    @property
    def usual_size(self) -> float:
        return 1.5 * float(np.median(np.abs(self.residuals))) + _FLOOR


def least_squares(table: Doubles, targets: Doubles, ridge: float = _MIN_RIDGE) -> Doubles:
    """By the normal equations. The usual ridge is just enough for columns that repeat."""
    products = table.T @ table
    products.flat[:: len(products) + 1] += ridge * products.diagonal() + 1e-30
    return np.asarray(np.linalg.solve(products, table.T @ targets), np.float64)


def lag_table(samples: Indices, *parts: tuple[Doubles, range]) -> Doubles:
    """For each part a column for each lag and then each signal, and last a column of ones."""
    columns = [
        signals[samples[:, None] - np.array(lags, np.intp)].reshape(len(samples), -1)
        for signals, lags in parts
    ]
    return np.hstack([*columns, np.ones((len(samples), 1))])


def _regression(table: Doubles, targets: Doubles, n_rounds: int = 0) -> _LagFit:
    """Each round gives less weight to outliers, such as the jumps of a set-point."""
    slopes = least_squares(table, targets)
    fit = _LagFit(slopes, targets - table @ slopes, np.ones(len(targets)))
    for _ in range(n_rounds):
        weights = 1 / (1 + (fit.residuals / (_OUTLIER * fit.usual_size)) ** 2)
        slopes = least_squares(table * weights[:, None], targets * weights)
        fit = _LagFit(slopes, targets - table @ slopes, weights)
    return fit


def _picked(data: Recordings, parts: Sequence[Indices]) -> Recordings:
    """A recording for each list of samples, as if they followed one another."""
    samples, spans = np.concatenate(parts), spans_of([len(each) for each in parts])
    return Recordings(data.inputs[samples], data.outputs[samples], spans)


class _Plant:
    """What a long linear regression on the past says of the outputs."""

    def __init__(self, data: Recordings, n_lags: int) -> None:
        self._n_lags, self._n_inputs, samples = (
            n_lags,
            data.inputs.shape[1],
            data.after(n_lags).samples,
        )
        past, outputs = np.hstack([data.inputs, data.bridged]), data.bridged[samples]
        self._table, self._outputs = lag_table(samples, (past, range(1, n_lags + 1))), outputs
        # Powers take up much of what a nonlinear plant would pass off as surprises.
        latest = self._table[:, : 2 * past.shape[1]]
        table = np.hstack([self._table, latest**2, latest**3])
        self.surprises = np.zeros_like(data.bridged)
        self.surprises[samples] = outputs - table @ least_squares(table, outputs)
        self.surprises[np.isnan(data.outputs)] = 0
        self._longest = max(span.length for span in data.spans)

    def directions(self, column: int) -> Doubles:
        """The sign of each output's largest answer to a step of this input."""
        # A ridge as large as the noise keeps chance from adding unstable poles.
        ridge = max(0.5 * float(np.mean(self.surprises**2)), _MIN_RIDGE)
        slopes, n_lags = least_squares(self._table, self._outputs, ridge), self._n_lags
        signals = np.zeros((n_lags + _RESPONSE_STEPS, len(slopes) // n_lags))
        signals[n_lags:, column] = 1
        for now in range(n_lags, len(signals)):
            signals[now, self._n_inputs :] = signals[now - n_lags : now][::-1].ravel() @ slopes[:-1]
        outputs = signals[:, self._n_inputs :]
        return np.sign(outputs[np.abs(outputs).argmax(axis=0), np.arange(outputs.shape[1])])

    @functools.cached_property
    def is_held_up(self) -> bool:
        """Whether it is unstable beyond doubt. With little noise, nothing else shows a controller.

        A long regression can have unstable poles that zeros cancel, so a short one must agree.
        """
        n_outputs, fit = self._outputs.shape[1], _regression(self._table, self._outputs)
        if fit.size > _CLEAR * np.diff(self._outputs, axis=0).std():
            return False
        lags, signals = np.divmod(np.arange(self._table.shape[1]), self._n_inputs + n_outputs)
        is_output = signals >= self._n_inputs
        for n_lags in range(1, min(self._n_lags, _LAW_LAGS) + 1):
            is_read = ~is_output | (lags < n_lags)
            short = _regression(self._table[:, is_read], self._outputs)
            if short.size < 1.5 * fit.size:
                break
        else:
            return False
        by_lag = short.slopes[is_output[is_read]]
        companion = np.eye(n_lags * n_outputs, k=n_outputs)
        companion[:, :n_outputs] = by_lag
        radius = max(np.abs(np.linalg.eigvals(companion)).max(), 1.0)
        return bool(self._longest * np.log(radius) > _MAX_LOG_GROWTH)


class _Input:
    """What one input's own past leaves unexplained, and how the outputs explain that."""

    def __init__(self, data: Recordings, column: int, plant: _Plant, n_lags: int) -> None:
        self._data, self._plant, self._column = data, plant, column
        self._own, samples = data.inputs[:, [column]], data.after(2 * n_lags).samples
        moves = samples[self._own[samples, 0] != self._own[samples - 1, 0]]
        # The moves of an input that mostly rests are all outliers. Other rests are at a limit.
        self.rests = 3 * len(moves) < len(samples)
        self._samples, self._moves = samples if self.rests else moves, moves
        self._past = lag_table(self._samples, (self._own, range(1, 2 * n_lags + 1)))
        self._values = self._own[self._samples, 0]
        self._alone = _regression(self._past, self._values, 0 if self.rests else 5)
        self._n_answer_lags = min(n_lags, _ANSWER_LAGS)

    @property
    def is_planned(self) -> bool:
        return self._alone.size < _PLANNED

    @property
    def is_white(self) -> bool:
        return self._alone.size > _WHITE

    def law(self, *others: int, n_rounds: int = 0) -> _LagFit:
        """The input from its last values, and from the latest outputs and those other inputs."""
        latest = np.hstack([self._data.bridged, self._data.inputs[:, list(others)]])
        parts = (self._own, range(1, _LAW_LAGS + 1)), (latest, range(_LAW_LAGS + 1))
        return _regression(lag_table(self._samples, *parts), self._values, n_rounds)

    def is_exact(self, *others: int) -> bool:
        return self.law(*others).size < _EXACT * self._alone.usual_size

    def has_controllers_law(self) -> bool:
        """Whether its exact law is a proportional one, or one that integrates. Few plants' are."""
        outputs, samples = self._data.bridged, self._samples
        changes = self._values - self._own[samples - 1, 0]
        proportional = _regression(lag_table(samples, (outputs, range(1))), self._values)
        integral = _regression(lag_table(samples, (outputs, range(_LAW_LAGS))), changes)
        return min(proportional.size, integral.size) < _EXACT * self._alone.usual_size

    def at_its_own_rate(self) -> Recordings | None:
        """The recording at just the ticks of a slower clock, if the input moves on one."""
        data = self._data
        moves = [self._moves[(self._moves >= s.first) & (self._moves < s.end)] for s in data.spans]
        period = int(np.gcd.reduce(np.concatenate([np.diff(each) for each in moves])))
        if period < 2:
            return None
        return _picked(data, [np.arange(x[0], x[-1] + 1, period) for x in moves if len(x)])

    def switches_against(self) -> bool:
        """Whether the rare moves of a relay or a slow controller follow a surprise, and oppose it.

        Surprises that are much larger at the moves are the input's own doing.
        """
        moves, surprises = self._moves, self._plant.surprises
        if len(moves) < _MIN_MOVES:
            return False
        signs = np.sign(self._own[moves] - self._own[moves - 1])
        against = -signs * (surprises[moves] - surprises[moves - 1])
        against *= self._plant.directions(self._column)
        usual = np.delete(surprises, moves, axis=0).std(axis=0) + 10 * _FLOOR
        is_clear = against.mean(axis=0) > _SIGNIFICANT * against.std(axis=0) / np.sqrt(len(moves))
        is_large = against.mean(axis=0) > 0.3 * usual
        return bool((is_clear & is_large & (surprises[moves].std(axis=0) < 2 * usual)).any())

    def answers(self) -> bool:
        """Whether it pushes against the surprises in an output, beyond chance."""
        n_outputs, weights = self._plant.surprises.shape[1], self._alone.weights[:, None]
        surprises = lag_table(
            self._samples, (self._plant.surprises, range(self._n_answer_lags + 1))
        )
        past, both = self._past * weights, np.c_[self._values, surprises[:, :-1]] * weights
        own, surprises = np.hsplit(both - past @ least_squares(past, both), [1])
        if np.sqrt(np.mean(surprises**2)) < _MIN_SURPRISE:
            return False
        count = len(own) - past.shape[1]
        sizes = np.sqrt(np.sum(own**2) * np.sum(surprises**2, axis=0) / count) + 1e-30
        scores = ((own.T @ surprises) / sizes).reshape(-1, n_outputs)
        first = scores[(np.abs(scores) >= _SIGNIFICANT).any(axis=1)][:1].ravel()
        if not len(first):
            return False
        output = np.abs(first).argmax()
        if first[output] * self._plant.directions(self._column)[output] > 0:
            return False
        # The present surprise alone proves nothing: it may be the input's doing.
        gain = (_regression(surprises[:, n_outputs:], own[:, 0]).size / (own.std() + _FLOOR)) ** -2
        return gain > _MIN_GAIN and count * np.log(gain) > _EVIDENCE + 3 * scores.size

    def follows_a_set_point(self) -> bool:
        """Whether it opposes the outputs by a law that is exact but for a few jumps.

        A plant that answers at once has such a law too, but that holds at the jumps as well.
        """
        law, n_outputs = self.law(n_rounds=12), self._data.outputs.shape[1]
        is_tight = law.usual_size < 0.5 * self._alone.usual_size
        by_lag = law.slopes[_LAW_LAGS:-1].reshape(-1, n_outputs)
        first = by_lag[np.argmax(np.abs(by_lag).max(axis=1) >= 0.2 * np.abs(by_lag).max())]
        output = np.abs(first).argmax()
        opposes = first[output] * self._plant.directions(self._column)[output] < 0
        return bool(is_tight and law.size > _SPARSE * law.usual_size and opposes)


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
    for column in range(n_inputs):
        each = _Input(data, column, plant, n_lags)
        # This comes first: every move between two levels is foreseeable, and so looks planned.
        if is_relay(data, column):
            controlled.append(column)
        elif each.is_planned:
            continue
        elif each.rests:
            slower = each.at_its_own_rate()
            is_slow = slower is not None and column in find_feedback(slower).controlled
            if is_slow or plant.is_held_up or each.switches_against():
                controlled.append(column)
        elif each.is_exact():
            # A plant without noise that answers at once is exact too. A white input speaks for it.
            is_like_a_controller = each.has_controllers_law()
            if is_like_a_controller or not each.is_white:
                unexcited.append(column)
            if not each.is_white and (is_like_a_controller or each.answers()):
                controlled.append(column)
        elif found := _with_set_point(data, each, column):
            return found
        elif plant.is_held_up or each.answers() or each.follows_a_set_point():
            controlled.append(column)
    found = Feedback(tuple(controlled), tuple(unexcited))
    return _with_open_reading(found, data, n_lags) if controlled else found


def _with_open_reading(found: Feedback, data: Recordings, n_lags: int) -> Feedback:
    """Outputs that follow closely from the inputs may be a plant's, or a controller's inverse.

    The usual controller shows itself by moving against each surprise, and doing little else.
    """
    samples = data.after(2 * n_lags).samples

    def outputs_from(input_lags: range, output_lags: range) -> _LagFit:
        table = lag_table(samples, (data.inputs, input_lags), (data.bridged, output_lags))
        return _regression(table, data.bridged[samples])

    # One far output stands for the state at that time.
    if outputs_from(range(2 * n_lags + 1), range(2 * n_lags, 2 * n_lags + 1)).size > _FOLLOWS:
        return found
    past = range(1, n_lags + 1)
    with_present = outputs_from(range(n_lags + 1), past)
    at_once = with_present.slopes[list(found.controlled)]
    moves_along = (at_once.max(axis=1) > -at_once.min(axis=1)).all()
    is_loose = with_present.size > _LOOSE * outputs_from(past, past).size
    return found._replace(may_be_open=True, is_rather_open=bool(moves_along or is_loose))


def _with_set_point(data: Recordings, each: _Input, column: int) -> Feedback | None:
    """If another input completes this one's law, the findings without that set-point."""
    n_inputs = data.inputs.shape[1]
    for other in range(n_inputs):
        if other != column and each.is_exact(other):
            kept = [at for at in range(n_inputs) if at != other]
            found = find_feedback(replace(data, inputs=data.inputs[:, kept]))
            controlled, unexcited, set_points = (
                tuple(kept[at] for at in part)
                for part in (found.controlled, found.unexcited, found.set_points)
            )
            if column in controlled:
                return Feedback(controlled, unexcited, (*set_points, other))
    return None
