"""The memory that ops work in, and how they are called.

A pass takes a chunk of rows at a time. Each unit's values for the chunk lie side by side, `pitch`
apart from the next unit's, so a vector holds one unit for many rows and no width needs padding.
A lone row has a pitch of 1, and its vectors run across the units instead.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from netwright.kernels.compiler import address_of, inlined
from netwright.kernels.machine import Floats
from netwright.kernels.matrices import PANEL, Indices
from netwright.kernels.random import RandomState
from netwright.kernels.vectors import Vec, first, lanes_of, total

OP = np.dtype(
    [
        ("forward", np.intp),  # Addresses of compiled code.
        ("backward", np.intp),
        ("callback", np.intp),
        ("source", np.intp),  # First unit of the op's input,
        ("target", np.intp),  # of its output,
        ("memory", np.intp),  # and of what it keeps for the backward pass.
        ("n_in", np.intp),
        ("n_out", np.intp),
        ("weights", np.intp),
        ("setting", np.float64),
        ("relu_before", np.intp),  # A ReLU between two dense ops is done inside them.
        ("relu_after", np.intp),
        ("shape", np.intp, (3,)),  # For an op on images: its input's channels, height and width,
        ("details", np.float64, (5,)),  # and whatever else its layer has to tell.
    ]
)
Op = Any  # One record of that table.

# What a pass is asked for; the flags combine.
REMEMBER = 1  # A backward pass will follow.
NOISE = 2  # Dropout is on.
GRADIENT = 4  # Sum the weights' gradient over rows,
ACCUMULATE = 8  # on top of what is there.
JACOBIAN = 16  # Keep the weights' gradient row by row.
UPSTREAM = 32  # Pass deltas on to the op's input.

CHUNK = 256  # Rows that a training pass takes at a time, unless they are images.


class Frame(NamedTuple):
    ops: NDArray[np.void]
    weights: Floats
    gradient: Floats
    values: Floats
    deltas: Floats  # May be `values` itself, so an op reads a value before writing its delta.
    jacobian: Floats  # A unit for each weight.
    scratch: Floats
    counting: Indices  # 0, 1, 2, ...
    random: RandomState
    chunk: int = CHUNK  # The most rows that there is room for.


FramePointer = Any
COUNTING = np.arange(PANEL)


@functools.cache
def op_address(function: Callable[..., None], dtype: DTypeLike) -> int:
    """Compile `function(frame pointer, op, rows, mode)` for one precision."""
    floats = numba.from_dtype(np.dtype(dtype))[::1]
    record = numba.from_dtype(OP)
    fields = [record[::1], *[floats] * 6, types.intp[::1], types.uint64[::1], types.intp]
    frame = types.CPointer(types.NamedTuple(fields, Frame))
    return address_of(function, types.void(frame, record, types.intp, types.intp))


@intrinsic
def pointer_to(_: Any, value: Any) -> Any:
    """A pointer to a copy on the caller's stack: one word to pass, in place of dozens."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once_value(builder, args[0])

    return types.CPointer(value)(value), generate


@intrinsic
def call(_: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at an address with a tuple of arguments."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = cgutils.unpack_tuple(builder, args[1])
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return types.none(types.intp, arguments), generate


@inlined
def pitch_of(values: Floats, rows: int) -> int:
    lanes = lanes_of(values)
    return 1 if rows == 1 else (rows + lanes - 1) & -lanes


@inlined
def add_to_gradient(gradient: Floats, weight: int, sums: Vec, pitch: int, mode: int) -> None:
    if mode & GRADIENT:
        value = total(first(sums, pitch))
        gradient[weight] = gradient[weight] + value if mode & ACCUMULATE else value
