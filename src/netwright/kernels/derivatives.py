"""From the user's numbers to the derivatives of a committee's outputs, in one call.

Slopes lie as signals do: a unit for each feature, with a chunk's rows side by side.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netwright.kernels.columns import Doubles, Encoder, encode_rows
from netwright.kernels.compiler import inlined, inner, kernel
from netwright.kernels.frames import REMEMBER, UPSTREAM, Frame, call, pitch_of, pointer_to
from netwright.kernels.machine import Floats, flush_denormals, restore_denormals
from netwright.kernels.passes import forward, gather
from netwright.kernels.prediction import CHUNK
from netwright.kernels.vectors import Vec, filled, first, lanes_of, load, sqrt, store, total

COLUMN = np.dtype(
    [
        ("feature", np.intp),  # A number's feature, or a category's first.
        ("n_codes", np.intp),
        ("spread", np.float64),  # The standard deviation of a number's feature, else 0.
        ("flag", np.intp),  # The feature that marks a missing value,
        ("flag_spread", np.float64),  # and its deviation: 0 if there is none.
    ]
)


class Model(NamedTuple):
    encoder: Encoder
    columns: NDArray[np.void]
    members: NDArray[np.void]  # As for prediction.
    scales: Doubles  # Of the outputs.
    wanted: NDArray[np.intp]  # The outputs to differentiate.


class Results(NamedTuple):
    """What is asked for: either `rows` or the other two are empty."""

    rows: Doubles  # Rows by outputs by columns: a number's slope, a category's effect.
    effects: Doubles  # Summed over rows: each member and then the committee, by outputs by columns.
    slopes: Doubles  # The committee's, summed over rows: outputs by columns.


@inlined
def _effect(slopes: Floats, column: Any, frequencies: Doubles, row: int, pitch: int) -> Vec:
    """The standard deviation that one column would give the output, if the slopes held."""
    start, mean = column.feature * pitch + row, filled(slopes, 0.0)
    number = column.spread * load(slopes, start)
    gap = column.flag_spread * load(slopes, column.flag * pitch + row)
    variance = number * number + gap * gap
    for code in range(column.n_codes):
        mean += frequencies[column.feature + code] * load(slopes, start + code * pitch)
    for code in range(column.n_codes):
        change = load(slopes, start + code * pitch) - mean
        variance += frequencies[column.feature + code] * (change * change)
    return sqrt(variance)


@inner
def _add_up(effects: Doubles, sums: Doubles, slopes: Floats, model: Model, count: int) -> None:
    pitch, frequencies = pitch_of(slopes, count), model.encoder.frequencies
    for place, column in enumerate(model.columns):
        effect = slope = filled(slopes, 0.0)
        for row in range(0, count, lanes_of(slopes)):
            effect += first(_effect(slopes, column, frequencies, row, pitch), count - row)
            slope += first(load(slopes, column.feature * pitch + row), count - row)
        effects[place] += total(effect)
        if len(sums):
            sums[place] += total(slope)


@inner
def _write_rows(out: Doubles, output: int, slopes: Floats, model: Model) -> None:
    pitch, frequencies = pitch_of(slopes, len(out)), model.encoder.frequencies
    for place, column in enumerate(model.columns):
        start = column.feature * pitch
        for row in range(0, pitch if column.n_codes else 0, lanes_of(slopes)):
            store(slopes, start + row, _effect(slopes, column, frequencies, row, pitch), pitch)
        for row in range(len(out)):
            out[row, output, place] = slopes[np.uintp(start + row)]


@inner
def _seed(deltas: Floats, output: int, chances: Doubles, scales: Doubles, pitch: int) -> None:
    """The output's derivative by a member's outputs: through the softmax, if there are chances."""
    for unit, scale in enumerate(scales):
        own, seeds = np.float64(unit == output), deltas[unit * pitch : (unit + 1) * pitch]
        seeds[:] = own
        for row in range(min(len(chances), pitch)):
            seeds[row] = scale * chances[row, output] * (own - chances[row, unit])


@kernel
def differentiate(
    out: Results,
    values: Floats,
    chances: Doubles,
    frame: Frame,
    features: Floats,
    blend: Floats,
    model: Model,
) -> bool:
    """Derivatives by the features, of the networks' outputs or else of the rows' `chances`.

    `features` and `blend` are scratch, for a chunk's inputs and for the committee's slopes. The
    frame's deltas must be apart from its values. False if a value is infinite.
    """
    n_rows, n_features = len(values) // len(model.columns), len(model.encoder.frequencies)
    before, pointer, finite = flush_denormals(), pointer_to(frame), True
    deltas, summing = frame.deltas, len(out.rows) == 0
    for start in range(0, n_rows, CHUNK):
        count = min(CHUNK, n_rows - start)
        rows, pitch, first_op = frame.counting[:count], pitch_of(deltas, count), 0
        size = n_features * pitch
        finite &= encode_rows(features, values, rows, start, model.encoder)
        gather(frame.values, 0, features, n_features, rows)
        blend[: len(model.wanted) * size] = 0
        for number, member in enumerate(model.members):
            forward(pointer, first_op, member.end, count, REMEMBER)
            for place, output in enumerate(model.wanted):
                seeds = deltas[member.outputs * pitch :]
                _seed(seeds, output, chances[start : start + count], model.scales, pitch)
                for index in range(member.end - 1, first_op - 1, -1):
                    op = frame.ops[index]
                    call(op.backward, (pointer, op, count, np.intp(UPSTREAM)))
                slopes = blend[place * size :]
                for i in range(0, size, lanes_of(blend)):
                    store(slopes, i, load(slopes, i) + member.share * load(deltas, i), size - i)
                if summing and len(model.members) > 1:
                    _add_up(out.effects[number, place], out.slopes[0, :0], deltas, model, count)
            first_op = member.end
        for place in range(len(model.wanted)):
            slopes = blend[place * size :]
            if summing:
                _add_up(out.effects[-1, place], out.slopes[place], slopes, model, count)
            else:
                _write_rows(out.rows[start : start + count], place, slopes, model)
    restore_denormals(before)
    return finite
