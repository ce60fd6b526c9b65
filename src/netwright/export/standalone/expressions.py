"""Arithmetic on rows of numbers, written down so that any language can print it.

There are only numbers: a comparison gives 1 or 0. An operand of width 1 stands for every place in
a wider one. Equal expressions compare equal, so a printer works each out only once.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netwright.core.arrays import Doubles

Operand: TypeAlias = "Expression | Doubles | float"


@dataclass(frozen=True, eq=False)
class Expression:
    """An operation on other expressions. The functions below make all but the simplest."""

    operation: str
    width: int
    operands: tuple["Expression", ...] = ()
    data: NDArray[Any] = field(default_factory=lambda: np.empty(0))  # Numbers, weights or places.
    name: str = ""  # Of an argument.
    digest: bytes = field(init=False, repr=False)

    def __post_init__(self) -> None:
        own = f"{self.operation} {self.width} {self.name} {self.data.shape}".encode()
        parts = own, self.data.tobytes(), *(operand.digest for operand in self.operands)
        object.__setattr__(self, "digest", hashlib.blake2b(b"".join(parts)).digest())

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self.digest == other.digest

    def __add__(self, other: Operand) -> "Expression":
        return self if _is_constant(other, 0) else apply("add", self, other)

    def __sub__(self, other: Operand) -> "Expression":
        return self if _is_constant(other, 0) else apply("subtract", self, other)

    def __rsub__(self, other: float) -> "Expression":
        return apply("subtract", other, self)

    def __mul__(self, other: Operand) -> "Expression":
        return self if _is_constant(other, 1) else apply("multiply", self, other)

    def __truediv__(self, other: Operand) -> "Expression":
        return apply("divide", self, other)


def _is_constant(operand: Operand, number: float) -> bool:
    return not isinstance(operand, Expression) and bool(np.all(operand == number))


def argument(name: str, width: int) -> Expression:
    return Expression("argument", width, name=name)


def constant(numbers: ArrayLike) -> Expression:
    data = np.array(numbers, np.float64).ravel() + 0.0
    return Expression("constant", len(data), data=data)


def apply(operation: str, *operands: Operand) -> Expression:
    """An operation on each place by itself, such as "tanh" or "less".

    "minimum" and "maximum" give their second operand where the first is NaN.
    """
    given = [each if isinstance(each, Expression) else constant(each) for each in operands]
    width = max(each.width for each in given)
    if any(each.width == width and each.operation != "constant" for each in given):
        given = list(map(_narrowed, given))
    return Expression(operation, width, tuple(given))


def _narrowed(x: Expression) -> Expression:
    is_uniform = x.operation == "constant" and (x.data == x.data[0]).all()
    return constant(x.data[0]) if is_uniform else x


def product(x: Expression, weights: Doubles) -> Expression:
    """x times a matrix. If x is wider than the matrix is tall, each piece of x in turn is."""
    n_in, n_out = weights.shape
    operation = "product" if x.width == n_in else "products"
    return Expression(operation, x.width // n_in * n_out, (x,), np.ascontiguousarray(weights))


def take(x: Expression, places: ArrayLike) -> Expression:
    """The numbers at these places, which count from 0."""
    at = np.asarray(places, np.intp).ravel()
    if (np.diff(at) != 1).any():
        return Expression("take", len(at), (x,), at)
    return x if len(at) == x.width else Expression("slice", len(at), (x,), at)


def join(parts: Iterable[Expression]) -> Expression:
    """The parts end to end."""
    kept = tuple(part for part in parts if part.width)
    width = sum(part.width for part in kept)
    return kept[0] if len(kept) == 1 else Expression("join", width, kept)


def largest(x: Expression) -> Expression:
    return x if x.width == 1 else Expression("largest", 1, (x,))


def total(x: Expression) -> Expression:
    return x if x.width == 1 else Expression("total", 1, (x,))


def clip(x: Expression, low: Operand, high: Operand) -> Expression:
    return apply("minimum", apply("maximum", x, low), high)


def sum_of(terms: Sequence[Expression]) -> Expression:
    """Added in pairs, so that a long sum nests only a little."""
    half = len(terms) // 2
    return sum_of(terms[:half]) + sum_of(terms[half:]) if half else terms[0]


def place_of_largest(x: Expression) -> Expression:
    """The first of equals wins."""
    from_the_end = np.arange(x.width, 0.0, -1)
    return x.width - largest(apply("equal", x, largest(x)) * from_the_end)


def in_order(results: Iterable[Expression]) -> list[Expression]:
    """All that the results are made of, each once and after its operands."""
    found: dict[Expression, None] = {}

    def visit(x: Expression) -> None:
        if x not in found:
            for operand in x.operands:
                visit(operand)
            found[x] = None

    for result in results:
        visit(result)
    return list(found)
