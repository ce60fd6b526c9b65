"""A Numba type for one register of floats, its arithmetic, and the writer of its instructions."""

import contextlib
import operator
from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from netwright.engine.kernels.jit.marks import Instruction, Returns
from netwright.engine.kernels.machine import CHECKS_BOUNDS, VECTOR_BYTES

INT32 = ir.IntType(32)
_FUSE = ("contract",)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int = 0) -> None:
        self.dtype = dtype
        self.lanes = lanes or VECTOR_BYTES * 8 // dtype.bitwidth
        element = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.llvm = ir.VectorType(element, self.lanes)
        self.suffix = f"v{self.lanes}f{dtype.bitwidth}"
        super().__init__(f"Vector({dtype}, {self.lanes})")


class Mask(types.Type):
    def __init__(self, lanes: int) -> None:
        self.llvm = ir.VectorType(ir.IntType(1), lanes)
        super().__init__(f"Mask({lanes})")


@register_model(Vector)
@register_model(Mask)
class _Register(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.llvm)


class Emitter:
    """Writes the instructions for one kind of vector."""

    def __init__(self, context: Any, builder: Any, kind: Vector) -> None:
        self.context, self.builder, self.kind = context, builder, kind
        self.zero = ir.Constant(kind.llvm, None)
        self.lane_numbers = self.integers(range(kind.lanes))

    def with_lanes(self, lanes: int) -> "Emitter":
        return Emitter(self.context, self.builder, Vector(self.kind.dtype, lanes))

    def beside_doubles(self) -> "Emitter":
        """The emitter for as many of these floats as a vector of float64 has lanes."""
        return self.with_lanes(VECTOR_BYTES // 8)

    def size(self, value: int) -> Any:
        return self.context.get_constant(types.intp, value)

    def variable(self, value: Any) -> Any:
        """A place on the stack that starts with this value."""
        return cgutils.alloca_once_value(self.builder, value)

    @contextlib.contextmanager
    def loop(self, stop: Any, step: int = 1) -> Iterator[Any]:
        """Repeat what the block writes, for an index from zero."""
        with cgutils.for_range_slice(self.builder, self.size(0), stop, self.size(step)) as counts:
            yield counts[0]

    def integers(self, values: Any) -> Any:
        return ir.Constant(ir.VectorType(INT32, self.kind.lanes), list(values))

    def spread(self, scalar: Any) -> Any:
        empty = ir.Constant(ir.VectorType(scalar.type, self.kind.lanes), ir.Undefined)
        first = self.builder.insert_element(empty, scalar, INT32(0))
        return self.builder.shuffle_vector(first, empty, self.integers([0] * self.kind.lanes))

    def operand(self, value: Any, kind: Any) -> Any:
        if isinstance(kind, Vector | Mask):
            return value
        return self.spread(self.context.cast(self.builder, value, kind, self.kind.dtype))

    def call(self, name: str, returns: Any, *args: Any) -> Any:
        kind = ir.FunctionType(returns, [arg.type for arg in args])
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}"), args
        )

    def math(self, name: str, *args: Any) -> Any:
        return self.call(f"{name}.{self.kind.suffix}", self.kind.llvm, *args)

    def first_lanes(self, count: Any) -> Any:
        count = self.spread(self.builder.trunc(count, INT32))
        return self.builder.icmp_signed("<", self.lane_numbers, count)

    def address(self, array: Any, index: Any, count: Any = None) -> Any:
        """Where an access of `count` elements starts; Numba's own checks cannot see these."""
        builder, lanes = self.builder, index.type(self.kind.lanes)
        if CHECKS_BOUNDS:
            count = lanes if count is None else count
            count = builder.select(builder.icmp_signed("<", count, lanes), count, lanes)
            outside = builder.or_(
                builder.icmp_signed("<", index, index.type(0)),
                builder.icmp_signed(">", builder.add(index, count), array.nitems),
            )
            with cgutils.if_unlikely(builder, outside):
                self.context.call_conv.return_user_exc(
                    builder, IndexError, ("vector access is out of bounds",)
                )
        return builder.gep(array.data, [index])

    def _vector_at(self, array: Any, index: Any, count: Any = None) -> Any:
        return self.builder.bitcast(self.address(array, index, count), self.kind.llvm.as_pointer())

    def load(self, array: Any, index: Any) -> Any:
        return self.builder.load(self._vector_at(array, index), align=4, typ=self.kind.llvm)

    def load_first(self, array: Any, index: Any, count: Any) -> Any:
        pointer, mask = self._vector_at(array, index, count), self.first_lanes(count)
        name = f"masked.load.{self.kind.suffix}.p0"
        return self.call(name, self.kind.llvm, pointer, INT32(4), mask, self.zero)

    def store(self, array: Any, index: Any, value: Any) -> None:
        self.builder.store(value, self._vector_at(array, index), align=4)

    def store_first(self, array: Any, index: Any, value: Any, count: Any) -> None:
        pointer, mask = self._vector_at(array, index, count), self.first_lanes(count)
        name = f"masked.store.{self.kind.suffix}.p0"
        self.call(name, ir.VoidType(), value, pointer, INT32(4), mask)

    def at_most(self, place: int, count: Any) -> Any:
        """The place, or the last of `count` places if that comes sooner."""
        last = self.builder.sub(count, count.type(1))
        inside = self.builder.icmp_signed("<", count.type(place), last)
        return self.builder.select(inside, count.type(place), last)

    def store_some(self, array: Any, index: Any, value: Any, room: Any) -> None:
        with self.builder.if_else(self.fills_vector(room), likely=True) as (whole, part):
            with whole:
                self.store(array, index, value)
            with part:
                self.store_first(array, index, value, room)

    def fills_vector(self, count: Any) -> Any:
        return self.builder.icmp_signed(">=", count, count.type(self.kind.lanes))


def _vector_of(kinds: Any) -> Vector | None:
    """The vector type that goes with the first vector or array among a call's arguments."""
    for kind in kinds:
        if isinstance(kind, Vector | types.Array) and isinstance(kind.dtype, types.Float):
            return Vector(kind.dtype)
        if isinstance(kind, types.BaseTuple) and (found := _vector_of(kind)):
            return found
    return None


def signature_of(instruction: Instruction, kinds: Any) -> Any:
    vector = _vector_of(kinds)
    results = {
        Returns.VECTOR: vector,
        Returns.DOUBLES: Vector(types.float64),
        Returns.NUMBER: vector and vector.dtype,
        Returns.INTEGER: types.intp,
        Returns.POINTER: types.CPointer(kinds[0]) if kinds else None,
        Returns.NOTHING: types.none,
    }
    result = results[instruction.returns]
    return None if result is None else result(*kinds)


def generate(
    instruction: Instruction, context: Any, builder: Any, signature: Any, args: Any
) -> Any:
    if instruction.returns == Returns.POINTER:  # It takes its argument whole.
        return instruction.emit(Emitter(context, builder, Vector(types.float64)), *args)
    vector = _vector_of(signature.args)
    emitter = Emitter(context, builder, vector or Vector(types.float64))

    def unpack(value: Any, kind: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            return list(map(unpack, cgutils.unpack_tuple(builder, value, len(kind)), kind))
        if isinstance(kind, types.Array):
            return context.make_array(kind)(context, builder, value)
        if isinstance(kind, types.IntegerLiteral):
            return context.get_constant(types.intp, kind.literal_value)
        if isinstance(kind, types.Integer):
            return context.cast(builder, value, kind, types.intp)
        return emitter.operand(value, kind) if vector and isinstance(kind, types.Float) else value

    return instruction.emit(emitter, *map(unpack, args, signature.args))


def _define_operator(symbols: list[Any], method: str, *prefix: str) -> None:
    def apply(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emitter = Emitter(context, builder, _vector_of(signature.args))  # type: ignore[arg-type]
        operands = map(emitter.operand, args, signature.args)
        return getattr(builder, method)(*prefix, *operands, flags=_FUSE)

    for symbol in symbols:

        @infer_global(symbol)
        class Typing(AbstractTemplate):
            def generic(self, args: Any, _: Any) -> Any:
                vector = next((kind for kind in args if isinstance(kind, Vector)), None)
                if vector and all(k == vector or isinstance(k, types.Number) for k in args):
                    return (Mask(vector.lanes) if prefix else vector)(*args)
                return None

        for pair in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(symbol, *pair)(apply)


_define_operator([operator.add, operator.iadd], "fadd")
_define_operator([operator.sub, operator.isub], "fsub")
_define_operator([operator.mul, operator.imul], "fmul")
_define_operator([operator.truediv], "fdiv")
_define_operator([operator.lt], "fcmp_ordered", "<")
_define_operator([operator.gt], "fcmp_ordered", ">")
_define_operator([operator.eq], "fcmp_ordered", "==")
