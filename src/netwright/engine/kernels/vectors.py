"""What kernels can do with a vector, which is one register of floats, beside arithmetic.

Everything is written in LLVM's portable vector instructions. A number mixed with a vector is
spread over its lanes, in the vector's precision.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from llvmlite import ir

from netwright.engine.kernels.jit.marks import Returns, instruction
from netwright.engine.kernels.machine import IS_X86

if TYPE_CHECKING:
    from netwright.engine.kernels.jit.emitter import Emitter

Vec = Any  # A vector, in the annotations of kernels.
INT32 = ir.IntType(32)
_FLUSH_TO_ZERO = 0x8040  # Two bits of x86's control register: for results, and for operands.


@instruction(Returns.INTEGER)
def lanes_of(emit: Emitter, array: Any) -> Any:
    return emit.size(emit.kind.lanes)


@instruction()
def filled(emit: Emitter, like: Any, value: Any) -> Any:
    """A vector of one float, in the precision of the array or vector `like`."""
    return value


@instruction()
def load(emit: Emitter, array: Any, index: Any) -> Any:
    return emit.load(array, index)


@instruction(Returns.NUMBER)
def constant(emit: Emitter, like: Any, address: Any, index: Any) -> Any:
    """One of the float64 numbers at an address, in the precision of the array `like`."""
    builder = emit.builder
    start = builder.inttoptr(address, ir.DoubleType().as_pointer())
    return builder.fptrunc(builder.load(builder.gep(start, [index])), emit.kind.llvm.element)


@instruction(Returns.NOTHING)
def store(emit: Emitter, array: Any, index: Any, value: Any, room: Any) -> None:
    """Write the vector, or only its first `room` lanes."""
    emit.store_some(array, index, value, room)


@instruction(Returns.DOUBLES)
def load_doubles(emit: Emitter, array: Any, index: Any, count: Any) -> Any:
    """Up to `count` floats of either precision as float64, reading nothing beyond them."""
    emit = emit.beside_doubles()
    doubles = ir.VectorType(ir.DoubleType(), emit.kind.lanes)
    return emit.builder.fpext(emit.load_first(array, index, count), doubles)


@instruction(Returns.NOTHING)
def store_doubles(emit: Emitter, array: Any, index: Any, value: Any, room: Any) -> None:
    """Like `store`, for a float64 vector and an array of either precision."""
    emit = emit.beside_doubles()
    emit.store_some(array, index, emit.builder.fptrunc(value, emit.kind.llvm), room)


@instruction()
def first(emit: Emitter, value: Any, count: Any) -> Any:
    """The vector with all but its first `count` lanes set to zero."""
    return emit.builder.select(emit.first_lanes(count), value, emit.zero)


@instruction(Returns.NUMBER)
def total(emit: Emitter, value: Any) -> Any:
    lanes = emit.kind.lanes
    for step in (lanes >> halving for halving in range(1, lanes.bit_length())):
        turned = emit.integers(lane ^ step for lane in range(lanes))
        value = emit.builder.fadd(value, emit.builder.shuffle_vector(value, value, turned))
    return emit.builder.extract_element(value, INT32(0))


@instruction()
def where(emit: Emitter, mask: Any, yes: Any, no: Any) -> Any:
    return emit.builder.select(mask, yes, no)


@instruction()
def sqrt(emit: Emitter, value: Any) -> Any:
    return emit.math("sqrt", value)


@instruction()
def nearest_integer(emit: Emitter, value: Any) -> Any:
    return emit.math("rint", value)


def _float_format(emit: Emitter) -> tuple[Any, Any, Any]:
    """The integer vector of the same size, the mantissa's length and the exponent's bias."""
    width = emit.kind.dtype.bitwidth
    bits = ir.VectorType(ir.IntType(width), emit.kind.lanes)
    mantissa, bias = (23, 127) if width == 32 else (52, 1023)
    return bits, emit.spread(bits.element(mantissa)), emit.spread(bits.element(bias))


@instruction()
def rounder(emit: Emitter, like: Any) -> Any:
    """Adding this to a small float rounds it, and leaves it in the lowest bits as an exponent."""
    is_single = emit.kind.dtype.bitwidth == 32
    value = 1.5 * 2**23 + 127 if is_single else 1.5 * 2**52 + 1023
    return emit.spread(emit.kind.llvm.element(value))


@instruction()
def power_of_two(emit: Emitter, rounded: Any) -> Any:
    """2**n, given n + `rounder`."""
    builder, (bits, mantissa, _) = emit.builder, _float_format(emit)
    return builder.bitcast(builder.shl(builder.bitcast(rounded, bits), mantissa), emit.kind.llvm)


@instruction()
def exponent_of(emit: Emitter, positive: Any) -> Any:
    builder, (bits, mantissa, bias) = emit.builder, _float_format(emit)
    exponent = builder.sub(builder.lshr(builder.bitcast(positive, bits), mantissa), bias)
    return builder.sitofp(builder.trunc(exponent, emit.lane_numbers.type), emit.kind.llvm)


@instruction()
def uniform(emit: Emitter, like: Any, counter: Any) -> Any:
    """Numbers in [0, 1], hashed from counter, counter + 1, ... by MurmurHash3's finaliser."""
    builder = emit.builder
    bits = builder.add(emit.spread(builder.trunc(counter, INT32)), emit.lane_numbers)
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35):
        bits = builder.xor(bits, builder.lshr(bits, emit.spread(INT32(shift))))
        bits = builder.mul(bits, emit.spread(INT32(factor)))
    top = builder.sitofp(builder.lshr(bits, emit.spread(INT32(8))), emit.kind.llvm)
    return builder.fmul(top, emit.spread(emit.kind.llvm.element(2.0**-24)))


@instruction()
def series(emit: Emitter, x: Any, coefficients: list[Any], terms_in_float32: Any) -> Any:
    """Σ cᵢxⁱ by Horner's rule. float32 needs only the first few terms: a constant says how many."""
    is_single = emit.kind.dtype.bitwidth == 32
    *lower, value = coefficients[: terms_in_float32.constant] if is_single else coefficients
    for term in reversed(lower):
        value = emit.math("fmuladd", value, x, term)
    return value


@instruction(Returns.INTEGER)
def flush_denormals(emit: Emitter) -> Any:
    """Treat tiny numbers as zero on this thread, and return the state for `restore_denormals`.

    Decayed weights and moments become denormal, which x86 handles many times more slowly.
    """
    if not IS_X86:
        return emit.size(0)
    builder, register = emit.builder, emit.variable(INT32(0))
    emit.call("x86.sse.stmxcsr", ir.VoidType(), register)
    before = builder.load(register)
    builder.store(builder.or_(before, INT32(_FLUSH_TO_ZERO)), register)
    emit.call("x86.sse.ldmxcsr", ir.VoidType(), register)
    return builder.zext(before, emit.size(0).type)


@instruction(Returns.NOTHING)
def restore_denormals(emit: Emitter, before: Any) -> None:
    if IS_X86:
        register = emit.variable(emit.builder.trunc(before, INT32))
        emit.call("x86.sse.ldmxcsr", ir.VoidType(), register)
