"""Chains of ops, and the schedule of a dynamic model, as expressions."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from netwright.core.arrays import Doubles, Indices
from netwright.export.curves import CURVES
from netwright.export.ops import Affine, ArgMax, Op, SlidingWindow
from netwright.export.schedule import Encode, Schedule, Step
from netwright.export.standalone.expressions import (
    Expression,
    apply,
    join,
    place_of_largest,
    product,
    sum_of,
    take,
)

_SPARSE_BELOW = 0.3  # The share of a row's weights that are not zero.
_BLOCK_COLUMNS = 10  # Whose ramps a spreadsheet works out together.


def _logistic(v: Expression) -> Expression:
    """Unlike exp(-v), this cannot overflow, which a spreadsheet would show as an error."""
    return apply("tanh", v * 0.5) * 0.5 + 0.5


# Each curve is defined by ONNX operators, and these are their meanings.
_OPERATORS: dict[str, Callable[..., Expression]] = {
    "Add": functools.partial(apply, "add"),
    "Sub": functools.partial(apply, "subtract"),
    "Mul": functools.partial(apply, "multiply"),
    "Div": functools.partial(apply, "divide"),
    "Abs": functools.partial(apply, "abs"),
    "Sign": functools.partial(apply, "sign"),
    "Sqrt": functools.partial(apply, "sqrt"),
    "Exp": functools.partial(apply, "exp"),
    "Tanh": functools.partial(apply, "tanh"),
    "Cos": functools.partial(apply, "cos"),
    "Min": lambda *each: functools.reduce(functools.partial(apply, "minimum"), each),
    "Max": lambda *each: functools.reduce(functools.partial(apply, "maximum"), each),
    "Sigmoid": _logistic,
}
# Most of a model's time goes to these curves, so each language has its own best form of them.
_OWN_OPERATIONS = {"silu": "silu", "clip": "ramp", "relu": "relu"}


def _curve(name: str, v: Expression) -> Expression:
    if name in _OWN_OPERATIONS:
        return apply(_OWN_OPERATIONS[name], v)

    def node(operator: str, *operands: Any) -> Expression:
        return _OPERATORS[operator](*operands)

    formula: Callable[..., Any] = CURVES[name].onnx
    return formula(node, v)


def _shortened(weights: Doubles) -> Doubles:
    """Weights that were trained in single precision need only nine digits."""
    with np.errstate(over="ignore"):
        if (weights.astype(np.float32) != weights).any():
            return weights
    return np.array([float(f"{each:.9g}") for each in weights.tolist()])


def weighted_sums(x: Expression, weights: sparse.csr_array, *, dense: bool) -> Expression:
    """For each row of the weights, its product with x, with few of the zeros written out.

    `dense` is for a language that is quick only at whole matrices.
    """
    weights = weights.copy()
    weights.data = _shortened(weights.data)
    counts = np.diff(weights.indptr)
    n_out, most = len(counts), int(counts.max())
    rows = np.repeat(np.arange(n_out), counts)
    first, last = int(weights.indices.min()), int(weights.indices.max())
    shift = int(weights.indices[0] - rows[0])
    is_diagonal = (weights.indices - rows == shift).all() and 0 <= shift <= x.width - n_out
    if is_diagonal:
        return take(x, np.arange(n_out) + shift) * weights.diagonal(shift)
    if not dense and (most == 1 or most < _SPARSE_BELOW * (last + 1 - first)):
        # Each row takes its own few inputs, padded to the same number.
        places, factors = np.zeros((n_out, most), np.intp), np.zeros((n_out, most))
        cells = rows, np.arange(weights.nnz) - weights.indptr[rows]
        places[cells], factors[cells] = weights.indices, weights.data
        terms = take(x, places) * factors.ravel()
        return terms if most == 1 else product(terms, np.ones((most, 1)))
    if 2 * (last + 1 - first) > x.width:
        first, last = 0, x.width - 1
    return product(take(x, np.arange(first, last + 1)), weights[:, first : last + 1].T.toarray())


@dataclass(frozen=True, eq=False)
class Signals:
    """reads @ (the parts end to end) + biases. So a signal that is only passed on costs nothing."""

    parts: tuple[Expression, ...]
    reads: sparse.csr_array
    biases: Doubles
    dense: bool = False  # As for `weighted_sums`.

    @classmethod
    def of(cls, *parts: Expression, dense: bool = False) -> Self:
        width = sum(part.width for part in parts)
        return cls(parts, sparse.eye_array(width, format="csr"), np.zeros(width), dense)

    def at(self, places: Indices) -> Self:
        return replace(self, reads=self.reads[places], biases=self.biases[places])

    def expression(self) -> Expression:
        terms, start = [], 0
        for part in self.parts:
            weights = self.reads[:, start : start + part.width].sorted_indices()
            weights.eliminate_zeros()
            if weights.nnz:
                terms.append(weighted_sums(part, weights, dense=self.dense))
            start += part.width
        if not terms:  # Constants, which must still be given for each row.
            widest = max(self.parts, key=lambda part: part.width)
            terms = [product(take(widest, [0]), np.zeros((1, len(self.biases))))]
        return sum_of(terms) + _shortened(self.biases)

    def written(self, places: Indices, new: "Signals") -> Self:
        """With the new signals at these places. Their parts must begin with these signals' own."""
        reads, order = self.reads.copy(), np.arange(len(self.biases))
        reads.resize(len(order), new.reads.shape[1])
        order[places] = len(order) + np.arange(len(places))
        both = sparse.vstack([reads, new.reads], format="csr")
        biases = np.append(self.biases, new.biases)
        return replace(self, parts=new.parts, reads=both[order], biases=biases[order])

    def with_part(self, places: Indices, part: Expression) -> Self:
        own = self.reads.shape[1] + np.arange(part.width)
        return self.written(places, self.of(*self.parts, part).at(own))

    def through(self, op: Affine) -> Self:
        reads, biases = sparse.csr_array(op.weights @ self.reads), op.weights @ self.biases
        sums = signals = replace(self, reads=reads, biases=biases + op.biases)
        is_curved = (np.arange(op.n_out) >= op.n_plain) & (op.curve != "linear")
        is_sum = ~is_curved & (np.diff(reads.indptr) > 1)
        for places in sums.blocks(np.flatnonzero(is_sum)):
            signals = signals.with_part(places, sums.at(places).expression())
        for places in sums.blocks(np.flatnonzero(is_curved)):
            signals = signals.with_part(places, _curve(op.curve, sums.at(places).expression()))
        return signals

    def blocks(self, places: Indices) -> list[Indices]:
        """These signals, in groups to work out together.

        As whole matrices, the ramps of many columns and their sums would be nearly all zeros. So
        ramps go by a few columns at a time, and sums by the one part that each reads.
        """
        reads = self.reads[places].sorted_indices()
        if not (self.dense and len(places) and np.diff(reads.indptr).all()):
            return [places] if len(places) else []
        firsts, lasts = reads.indices[reads.indptr[:-1]], reads.indices[reads.indptr[1:] - 1]
        columns, ranks = np.unique(firsts, return_inverse=True)
        if (firsts == lasts).all() and 2 * _BLOCK_COLUMNS < len(columns) < len(places) / 2:
            groups = ranks // _BLOCK_COLUMNS
        else:
            ends = np.cumsum([part.width for part in self.parts])
            groups, last_parts = np.searchsorted(ends, [firsts, lasts], side="right")
            if (groups != last_parts).any() or (firsts == lasts).all():
                return [places]
        return [places[groups == group] for group in np.unique(groups)]


def chain_outputs(chain: list[Op], features: Signals) -> Expression:
    signals = features
    for op in chain:
        match op:
            case Affine(window=None):
                signals = signals.through(op)
                continue
            case Affine(window=SlidingWindow() as window):
                result = _slide(window, signals.expression(), op)
            case SlidingWindow():
                result = _slide(op, signals.expression(), None)
            case ArgMax():
                winner = place_of_largest(signals.expression())
                result = apply("equal", winner, np.arange(float(op.n_out)))
        signals = Signals.of(result, dense=features.dense)
    return signals.expression()


def _slide(window: SlidingWindow, x: Expression, op: Affine | None) -> Expression:
    """The op's kernels at each place of the window, or with no op the largest pixel there."""
    at, places = window.strides, window.places
    plane, line, column = np.indices((at.planes, at.lines, at.columns)).reshape(3, -1)
    corners = plane * at.plane_step + line * at.line_step + column * at.column_step
    if op is None:
        pixels = [take(x, corners + place) for place in places]
        result = functools.reduce(functools.partial(apply, "maximum"), pixels)
        if result.width == window.n_out:
            return result
        padded = np.full(window.n_out, result.width)  # Where no pixel lands, a zero.
        padded[at.first + plane * at.out_plane + line * at.out_line + column] = range(result.width)
        return take(join([result, take(result, [0]) * 0.0]), padded)
    kernels = op.weights.T.toarray()
    kernels = _shortened(kernels.ravel()).reshape(kernels.shape)
    if at.plane_step:  # A mean pool, whose kernels are all alike.
        sums = product(take(x, corners[:, None] + places), kernels[:, :1])
    else:
        by_place = product(take(x, corners[plane == 0, None] + places), kernels)
        sums = take(by_place, (line * at.columns + column) * at.planes + plane)
    return _curve(op.curve, sums + _shortened(op.biases)[plane])


def step_results(
    schedule: Schedule, state: Expression, inputs: Expression, measured: Expression
) -> tuple[Expression, Expression, Expression]:
    """The outputs, the next state, and that state as the measured outputs correct it."""
    past, size = np.array(list(schedule.past), np.intp), schedule.n_signals
    given = Signals.of(inputs, measured, state)
    nothing = replace(
        given, reads=sparse.csr_array((size, len(given.biases))), biases=np.zeros(size)
    )
    signals = nothing.written(past, given.at(inputs.width + measured.width + np.arange(len(past))))
    encoding, sums = schedule.encoding, []

    def run(step: Step, signals: Signals) -> Signals:
        op = step.op
        if isinstance(op, Encode):
            assert step.target is not None
            own = slice(op.first, op.first + op.n_out)
            values = measured if op.first == inputs.width else inputs
            scaled = (values - encoding.centres[own]) * encoding.gains[own]
            return signals.with_part(step.target + np.arange(op.n_out), scaled)
        assert isinstance(op, Affine) and step.source is not None
        result = signals.at(step.source + np.arange(op.weights.shape[1])).through(op)
        if step.target is None:
            sums.append(result.expression())
            return signals
        return signals.written(step.target + np.arange(op.n_out), result)

    for step in schedule.steps:
        signals = run(step, signals)
    outputs = sum_of(sums) * schedule.scales + schedule.centres
    if not len(past):
        return outputs, state, state
    stepped = signals.at(past).expression()
    signals = signals.with_part(past, stepped)
    for step in schedule.corrections:
        signals = run(step, signals)
    return outputs, stepped, signals.at(past).expression()
