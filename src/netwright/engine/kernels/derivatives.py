"""From the user's numbers to the derivatives of a ensemble's outputs, in one call.

Slopes lie as signals do: a unit for each feature, with a chunk's rows side by side.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Floats
from netwright.engine.kernels.columns import EncodingArrays, encode_rows
from netwright.engine.kernels.frames import (
    REMEMBER,
    UPSTREAM,
    Frame,
    FramePointer,
    call,
    pitch_of,
    pointer_to,
)
from netwright.engine.kernels.functions import exp
from netwright.engine.kernels.jit.marks import inlined, inner, kernel
from netwright.engine.kernels.matrices import PANEL
from netwright.engine.kernels.passes import forward, gather
from netwright.engine.kernels.prediction import CHUNK
from netwright.engine.kernels.vectors import (
    Vec,
    filled,
    first,
    flush_denormals,
    lanes_of,
    load,
    restore_denormals,
    sqrt,
    store,
    total,
    where,
)

COLUMN = np.dtype(
    [
        ("feature", np.intp),  # A number's feature, or a category's first.
        ("n_codes", np.intp),
        ("spread", np.float64),  # The standard deviation of a number's feature, else 0.
        ("flag", np.intp),  # The feature that marks a missing value,
        ("flag_spread", np.float64),  # and its deviation: 0 if there is none.
    ]
)


class Differentiation(NamedTuple):
    encoder: EncodingArrays
    columns: NDArray[np.void]  # Each wave counts as one more, after the user's.
    members: NDArray[np.void]  # As for prediction.
    centres: Doubles  # Of the outputs.
    scales: Doubles
    wanted: NDArray[np.intp]  # The outputs to differentiate.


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
def _add_up(
    effects: Doubles, sums: Doubles, slopes: Floats, model: Differentiation, count: int
) -> None:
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
def _write_rows(out: Doubles, output: int, slopes: Floats, model: Differentiation) -> None:
    pitch, frequencies = pitch_of(slopes, len(out)), model.encoder.frequencies
    for place, column in enumerate(model.columns):
        start = column.feature * pitch
        if column.n_codes:
            for row in range(0, pitch, lanes_of(slopes)):
                store(slopes, start + row, _effect(slopes, column, frequencies, row, pitch), pitch)
        for row in range(len(out)):
            out[row, output, place] = slopes[np.uintp(start + row)]


@inner
def _find_chances(
    chances: Floats, pointer: FramePointer, model: Differentiation, count: int
) -> None:
    """The ensemble's probabilities, a unit for each class."""
    pitch, lanes, first_op = pitch_of(chances, count), lanes_of(chances), 0
    n_classes, mode = len(model.scales), REMEMBER if len(model.members) == 1 else 0
    chances[: n_classes * pitch] = 0
    for member in model.members:
        forward(pointer, first_op, member.end, count, mode)
        _add(chances, member.share, pointer[0].values[member.outputs * pitch :], n_classes * pitch)
        first_op = member.end
    for row in range(0, pitch, lanes):
        top, sums = filled(chances, -np.inf), filled(chances, 0.0)
        for unit in range(n_classes):
            output = model.centres[unit] + model.scales[unit] * load(chances, unit * pitch + row)
            store(chances, unit * pitch + row, output, pitch)
            top = where(output > top, output, top)
        for at in range(row, n_classes * pitch, pitch):
            odds = exp(load(chances, at) - top)
            store(chances, at, odds, pitch)
            sums += odds
        for at in range(row, n_classes * pitch, pitch):
            store(chances, at, load(chances, at) / sums, pitch)


@inner
def _seed(seeds: Floats, output: int, chances: Floats, scales: Doubles, pitch: int) -> None:
    """The output's derivative by a member's outputs: through the softmax, if there are chances."""
    seeds[: len(scales) * pitch] = 0
    seeds[output * pitch : (output + 1) * pitch] = 1
    if len(chances):
        for row in range(0, pitch, lanes_of(seeds)):
            own, rest = load(chances, output * pitch + row), filled(seeds, 0.0)
            for unit, scale in enumerate(scales):
                if unit != output:
                    other = load(chances, unit * pitch + row)
                    store(seeds, unit * pitch + row, -scale * (own * other), pitch)
                    rest += other  # Unlike 1 - own, this keeps its digits when the model is sure.
            store(seeds, output * pitch + row, scales[output] * (own * rest), pitch)


@inlined
def _add(sums: Floats, share: float, values: Floats, size: int) -> None:
    for i in range(0, size, lanes_of(sums)):
        store(sums, i, load(sums, i) + share * load(values, i), size - i)


@kernel
def differentiate(
    out: Doubles, summing: bool, values: Floats, memory: Floats, parts: tuple[np.ndarray, ...]
) -> bool:
    """Derivatives by the features. False if a value is infinite.

    `out` is rows by outputs by columns: a number's slope, or a category's effect. With `summing`
    it holds sums over rows instead: the ensemble's slopes, its effects, and each member's effects.
    `parts` are the arrays named below.
    """
    (ops, weights, counting, ends), model = (
        parts[:4],
        Differentiation(EncodingArrays(*parts[4:9]), *parts[9:]),
    )
    signals, deltas, scratch = memory[: ends[0]], memory[ends[0] : ends[1]], memory[ends[1] :]
    features, blend, chances = memory[ends[2] :], memory[ends[3] :], memory[ends[4] : ends[5]]
    no_random = counting[:0].view(np.uint64)
    frame = Frame(
        ops, weights, scratch, signals, deltas, scratch, scratch, counting, no_random, CHUNK
    )
    n_rows, n_features = len(values) // len(model.encoder.centres), len(model.encoder.frequencies)
    before, pointer, finite = flush_denormals(), pointer_to(frame), True
    is_alone = len(model.members) == 1
    for start in range(0, n_rows, CHUNK):
        count = min(CHUNK, n_rows - start)
        rows, pitch, first_op = counting[:count], pitch_of(deltas, count), 0
        size = n_features * pitch
        finite &= encode_rows(features, values, rows, start, model.encoder)
        gather(signals, 0, features, n_features, rows)
        if len(chances):
            _find_chances(chances, pointer, model, count)
        blend[: len(model.wanted) * size] = 0
        for number, member in enumerate(model.members):
            if not (is_alone and len(chances)):
                forward(pointer, first_op, member.end, count, REMEMBER)
            for place, output in enumerate(model.wanted):
                _seed(deltas[member.outputs * pitch :], output, chances, model.scales, pitch)
                for index in range(member.end - 1, first_op - 1, -1):
                    call(ops[index].backward, (pointer, ops[index], count, np.intp(UPSTREAM)))
                _add(blend[place * size :], member.share, deltas, size)
                if summing and not is_alone:
                    _add_up(out[2 + number, place], out[0, 0, :0], deltas, model, count)
            first_op = member.end
        for place in range(len(model.wanted)):
            if summing:
                _add_up(out[1, place], out[0, place], blend[place * size :], model, count)
            else:
                _write_rows(out[start : start + count], place, blend[place * size :], model)
    restore_denormals(before)
    return finite


def memory_ends(n_units: int, n_features: int, n_wanted: int, n_chances: int) -> NDArray[np.intp]:
    """Where signals, deltas, scratch, features, the ensemble's slopes and its chances end."""
    return CHUNK * np.cumsum(
        [n_units, n_units, PANEL, n_features, n_features * n_wanted, n_chances]
    )
