"""From the user's numbers to a committee's outputs, in one call."""

import numpy as np
from numpy.typing import NDArray

from netwright.kernels.columns import Doubles, Encoder, encode_rows
from netwright.kernels.compiler import kernel
from netwright.kernels.frames import COUNTING, Frame, pitch_of, pointer_to
from netwright.kernels.machine import MOST_LANES, Floats, flush_denormals, restore_denormals
from netwright.kernels.passes import forward, gather

CHUNK = min(64, len(COUNTING))  # Rows at a time: a small network's signals stay in the first cache.
MEMBER = np.dtype([("end", np.intp), ("outputs", np.intp), ("share", np.float64)])


def scratch_size(n_features: int, n_units: int, n_rows: int) -> int:
    pitch = 1 if n_rows == 1 else CHUNK
    return (n_features + n_units) * pitch + 3 * MOST_LANES


@kernel
def predict(
    out: Doubles, values: Floats, scratch: Floats, counting: NDArray[np.intp], *model: np.ndarray
) -> bool:
    """out = offsets + gains·Σ share·member. False if a value is infinite.

    `model` holds an Encoder's fields, then the arrays named below; the ops are every member's in
    turn. Loose arrays are quicker to pass from Python than named tuples.
    """
    encoder, (ops, weights, members, offsets, gains) = Encoder(*model[:4]), model[4:]
    n_features, finite = len(encoder.frequencies), True
    features = scratch[: n_features * min(CHUNK, len(out))]
    rest = scratch[len(features) :]
    signals = rest[-np.intp(rest.ctypes.data) % 64 // rest.itemsize :]
    no_random = counting[:0].view(np.uint64)
    frame = Frame(
        ops, weights, signals, signals, signals, signals, signals, counting, no_random, CHUNK
    )
    before, pointer = flush_denormals(), pointer_to(frame)
    for start in range(0, len(out), CHUNK):
        rows = counting[: min(CHUNK, len(out) - start)]
        finite &= encode_rows(features, values, rows, start, encoder)
        gather(signals, 0, features, n_features, rows)
        block, pitch, first = out[start : start + CHUNK], pitch_of(signals, len(rows)), 0
        block[:] = 0.0
        for member in members:
            forward(pointer, first, member.end, len(rows), 0)
            first = member.end
            for output in range(len(offsets)):
                results = signals[(member.outputs + output) * pitch :]
                for row in range(len(rows)):
                    block[row, output] += member.share * results[row]
        for row in range(len(rows)):
            for output in range(len(offsets)):
                block[row, output] = offsets[output] + gains[output] * block[row, output]
    restore_denormals(before)
    return finite
