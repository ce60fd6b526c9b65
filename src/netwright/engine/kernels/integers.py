"""The integer-only arithmetic of exported C, step for step, over the same tables."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netwright.engine.kernels.jit.marks import inner, kernel

Integers = NDArray[np.int64]

KINDS = ("DENSE", "SPARSE", "ENCODE", "WINNER", "SLIDING", "LARGEST")
DENSE, SPARSE, ENCODE, WINNER, SLIDING, LARGEST = range(6)
CURVES = ("LINEAR", "RELU", "ODD", "LOGISTIC", "SILU", "COSINE", "BOWL", "EXP")
LINEAR, RELU, ODD, LOGISTIC, SILU, COSINE, BOWL, EXP = range(8)

MISSING = -(2**31) + 2  # A value that no saturating arithmetic, symmetric or not, ends on.
LIMIT = 2**30  # Of a potential or an output.
ONE = 2**14  # As a flag, a category or a vote.
UNIT = 2**16  # One, as a curve's potential, a knot, a class's score or a probability.
TURN = 2**32  # As a wave's angle, which wraps round as an unsigned integer does.
# Times ONE, the a, b and c with which x·(a - x²·(b - x²·c)) is sin(πx/2) within 2e-4.
SINE = (25733, 10539, 1191)
BOWL_SHIFT = 8  # Bits taken off the product of a potential and a knot, so that it fits in 32.
LN_2 = 45426  # Times UNIT.
MAX_HALVINGS = 30  # After which nothing is left of an exponential.
_QUARTER_TURN = 2 * UNIT

FIELDS = (
    *("kind", "curve", "drop", "direct", "adds", "n_in", "n_out", "n_plain", "source", "target"),
    *("weights", "places", "unit", "table"),
)
STRIDES = (
    *("planes", "lines", "columns", "plane_step", "line_step", "column_step"),
    *("first", "out_plane", "out_line"),
)
OP = np.dtype([(name, np.int64) for name in (*FIELDS, *STRIDES, "gains")])


class Tables(NamedTuple):
    columns: Integers  # That each number, each wave, each flag and then each category reads.
    centres: Integers  # By number.
    drops: Integers  # By number: the bits that its input loses first. Only a date has any.
    paces: Integers  # By wave: what one count of its date adds to its angle,
    phases: Integers  # and its angle at zero.
    counts: Integers  # Of each category's codes.
    frequencies: Integers  # By code: what stands in for an unknown one.
    weights: Integers
    places: (
        Integers  # A sparse unit's count of weights, then what each reads; or a window's pixels.
    )
    biases: Integers  # By unit.
    shifts: Integers
    gains: Integers  # By exp unit: its value where its potential is 0.
    knots: Integers  # For each curve, the number of its last knot, then its knots.
    most: int  # Of a signal or a weight.
    detail: int  # A curve has 2**detail segments between 0 and 1, and from there in each octave.
    exponential: int  # Where the knots of exp(-x) start, or -1 if the outputs are no probabilities.


@inner
def _clamped(value: int, most: int) -> int:
    return min(max(value, -most), most)


@inner
def _cosine(angle: int) -> int:
    rise = abs((angle >> 16) - 2 * ONE) - ONE  # From ONE down to -ONE, and back.
    size, square = abs(rise), rise * rise >> 14
    height = size * (SINE[0] - (square * (SINE[1] - (square * SINE[2] >> 14)) >> 14)) >> 14
    return -height if rise < 0 else height


@inner
def _feature(tables: Tables, inputs: Integers, k: int) -> int:
    n_plain = len(tables.columns) - len(tables.counts)
    if k < n_plain:
        value = inputs[tables.columns[k]]
        wave = k - len(tables.centres)
        if wave >= len(tables.paces):
            return ONE if value == MISSING else 0
        if value == MISSING:
            return 0
        if wave >= 0:
            return _cosine((value * tables.paces[wave] + tables.phases[wave]) % TURN)
        return _clamped((value >> tables.drops[k]) - tables.centres[k], tables.most)
    code, category = k - n_plain, 0
    while code >= tables.counts[category]:
        code -= tables.counts[category]
        category += 1
    value = inputs[tables.columns[n_plain + category]]
    if 0 <= value < tables.counts[category]:
        return ONE if value == code else 0
    return tables.frequencies[k - n_plain]


@inner
def _look_up(knots: Integers, table: int, detail: int, size: int) -> int:
    shift, at = 16 - detail, 0
    while size >> shift >= 2 << detail:
        shift += 1
        at += 1 << detail
    at += size >> shift
    if at >= knots[table]:
        return knots[table + 1 + knots[table]]
    low, high = knots[table + 1 + at], knots[table + 2 + at]
    return low + (((high - low) * (size & ((1 << shift) - 1)) + (1 << (shift - 1))) >> shift)


@inner
def _exponential(tables: Tables, op: Any, i: int, value: int) -> int:
    """Below 0, exp(value), with as many good digits however small it is. Above, 1 + value."""
    height, halvings = UNIT + value, 0
    if value < 0:
        halvings = min(-value // LN_2, MAX_HALVINGS)
        height = _look_up(tables.knots, op.table, tables.detail, -value - halvings * LN_2)
        height = max(height, UNIT // 2)  # So that it never steps back where a halving ends.
    return min(height * tables.gains[op.gains + i] >> (16 + halvings), LIMIT)


@inner
def _activate(tables: Tables, op: Any, i: int, total: int) -> int:
    value = _clamped((total >> tables.shifts[op.unit + i]) + tables.biases[op.unit + i], LIMIT)
    curve = LINEAR if i < op.n_plain else op.curve
    if curve == RELU:
        value = max(value, 0)
    elif curve == EXP:
        value = _exponential(tables, op, i, value)
    elif curve != LINEAR:
        size, negative = abs(value), value < 0
        if curve == COSINE:
            size %= 4 * _QUARTER_TURN
            size = min(size, 4 * _QUARTER_TURN - size)
            size, negative = min(size, 2 * _QUARTER_TURN - size), size > _QUARTER_TURN
        height = _look_up(tables.knots, op.table, tables.detail, size)
        if curve == SILU:
            value = max(value, 0) - height
        elif curve == BOWL:
            value = min(size * height >> BOWL_SHIFT, LIMIT)
        else:
            value = -height if negative else height
            if curve == LOGISTIC:
                value += UNIT
    return (value + (1 << (op.drop - 1))) >> op.drop


@inner
def _slide(tables: Tables, op: Any, x: Integers, y: Integers) -> None:
    places = tables.places[op.places : op.places + op.n_in]
    y[: op.n_out] = 0
    for plane in range(op.planes):
        weights = tables.weights[op.weights + plane * op.n_in :]
        for line in range(op.lines):
            for column in range(op.columns):
                corner = plane * op.plane_step + line * op.line_step + column * op.column_step
                value = 0 if op.kind == SLIDING else -tables.most
                for j, place in enumerate(places):
                    pixel = x[np.uint64(corner + place)]
                    value = value + weights[j] * pixel if op.kind == SLIDING else max(value, pixel)
                if op.kind == SLIDING:
                    value = _clamped(_activate(tables, op, plane, value), tables.most)
                y[op.first + plane * op.out_plane + line * op.out_line + column] = value


@inner
def _run(tables: Tables, ops: Any, signals: Integers, inputs: Integers, outputs: Integers) -> None:
    for op in ops:
        x, y, weight, place = signals[op.source :], signals[op.target :], op.weights, op.places
        if op.direct:  # C works each out anew, and so needs no room for them.
            x = signals[len(signals) - op.n_in :]
        if op.direct or op.kind == ENCODE:
            features = x if op.direct else y[: op.n_out]
            for k in range(len(features)):
                features[k] = _feature(tables, inputs, op.source + k)
        if op.kind == WINNER:
            best = np.argmax(x[: op.n_out])
            y[: op.n_out] = 0
            y[best] = ONE
        elif op.kind >= SLIDING:
            _slide(tables, op, x, y)
        if op.kind <= SPARSE:
            for i in range(op.n_out):
                total, count = 0, op.n_in if op.kind == DENSE else tables.places[place]
                weights = tables.weights[weight : weight + count]
                if op.kind == DENSE:
                    for j in range(count):
                        total += weights[j] * x[j]
                else:
                    for j in range(count):
                        total += weights[j] * x[tables.places[place + 1 + j]]
                    place += 1 + count
                weight += count
                value = _activate(tables, op, i, total)
                if op.adds:
                    outputs[i] = _clamped(outputs[i] + value, LIMIT - 1)
                else:
                    y[i] = _clamped(value, tables.most)


@kernel
def run_rows(
    outputs: Integers,
    inputs: Integers,
    measured: Integers,
    signals: Integers,
    ops: Any,
    corrections: Any,
    tables: Tables,
) -> None:
    """Run the ops on each row, then the corrections on its measurements if it has them all.

    The signals end with room for the features, and last from row to row.
    """
    for row in range(len(inputs)):
        out = outputs[row]
        out[:] = 0
        _run(tables, ops, signals, inputs[row], out)
        complete = row < len(measured)
        if complete:
            for k in range(measured.shape[1]):
                complete &= measured[row, k] != MISSING
        if complete:
            _run(tables, corrections, signals, measured[row], out)
        if tables.exponential >= 0:
            top, total = out[np.argmax(out)], 0
            for k in range(len(out)):
                out[k] = _look_up(tables.knots, tables.exponential, tables.detail, top - out[k])
                total += out[k]
            for k in range(len(out)):
                out[k] = out[k] * UNIT // total
