"""The memory that ops work in, and how they are called.

A pass takes a chunk of rows at a time. Each unit's values for the chunk lie side by side, `pitch`
apart from the next unit's, so a vector holds one unit for many rows and no width needs padding.
A lone row has a pitch of 1, and its vectors run across the units instead.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike, NDArray

from netwright.core.arrays import Floats, Indices
from netwright.engine.kernels.jit.marks import Returns, address_of, inlined, instruction
from netwright.engine.kernels.jit.signatures import INTEGER, ArrayType, PointerType, TupleType
from netwright.engine.kernels.matrices import PANEL
from netwright.engine.kernels.random import RandomState
from netwright.engine.kernels.vectors import Vec, first, lanes_of, total

if TYPE_CHECKING:
    from netwright.engine.kernels.jit.emitter import Emitter

OP = np.dtype(
    [
        ("forward", np.intp),  # Addresses of compiled code.
        ("backward", np.intp),
        ("callback", np.intp),  # Or of a layer's constants.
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
OpKernel = Callable[[FramePointer, Op, int, int], None]
Kernels = tuple[OpKernel, OpKernel]  # Forward and backward.
COUNTING = np.arange(PANEL)


@functools.cache
def op_address(function: OpKernel, dtype: DTypeLike) -> int:
    """Compile `function(frame pointer, op, rows, mode)` for one precision."""
    floats = [ArrayType(np.dtype(dtype))] * 6
    arrays = (ArrayType(OP), *floats, ArrayType(INTEGER), ArrayType(np.dtype(np.uint64)))
    frame = PointerType(TupleType(Frame, (*arrays, INTEGER)))
    return address_of(function, frame, OP, INTEGER, INTEGER)


@instruction(Returns.POINTER)
def pointer_to(emit: Emitter, value: Any) -> Any:
    """A pointer to a copy on the caller's stack: one word to pass, in place of dozens."""
    return emit.variable(value)


@instruction(Returns.NOTHING)
def call(emit: Emitter, address: Any, arguments: list[Any]) -> None:
    """Call the C function at an address with a tuple of arguments."""
    kind = ir.FunctionType(ir.VoidType(), [value.type for value in arguments])
    emit.builder.call(emit.builder.inttoptr(address, kind.as_pointer()), arguments)


@inlined
def pitch_of(values: Floats, rows: int) -> int:
    lanes = lanes_of(values)
    return 1 if rows == 1 else (rows + lanes - 1) & -lanes


@inlined
def add_to_gradient(gradient: Floats, weight: int, sums: Vec, pitch: int, mode: int) -> None:
    if mode & GRADIENT:
        value = total(first(sums, pitch))
        gradient[weight] = gradient[weight] + value if mode & ACCUMULATE else value
