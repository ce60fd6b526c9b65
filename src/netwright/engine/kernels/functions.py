"""Elementary functions of vectors, accurate to a few units in the last place."""

import math

from netwright.engine.kernels.jit.marks import inlined
from netwright.engine.kernels.vectors import (
    Vec,
    exponent_of,
    nearest_integer,
    power_of_two,
    rounder,
    series,
    where,
)

_LN2 = math.log(2)
_LN2_HIGH = 0.693359375  # Few bits, so that its multiples are exact.
_LN2_LOW = -2.1219444005469058e-4
_EXP_LIMIT = 80.0  # Within the range of float32, and far past where any unit saturates.
_EXPM1 = tuple(1 / math.factorial(n + 1) for n in range(13))
_SIN = tuple((-1) ** n * math.pi ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(11))
_COS = tuple((-1) ** n * math.pi ** (2 * n) / math.factorial(2 * n) for n in range(12))
_ATANH = tuple(2 / (2 * n + 1) for n in range(11))


@inlined
def clip(x: Vec, limit: float) -> Vec:
    """x held within ±limit. NaN passes through, so that divergence shows."""
    x = where(x > limit, limit, x)
    return where(x < -limit, -limit, x)


@inlined
def _split_exp(x: Vec) -> tuple[Vec, Vec]:
    """A power of two p and a small r with exp(x) = p·(1 + r)."""
    x = clip(x, _EXP_LIMIT)
    rounded = x * (1 / _LN2) + rounder(x)
    halvings = rounded - rounder(x)
    rest = x - halvings * _LN2_HIGH - halvings * _LN2_LOW
    return power_of_two(rounded), rest * series(rest, _EXPM1, 6)


@inlined
def exp(x: Vec) -> Vec:
    power, rest = _split_exp(x)
    return power * rest + power


@inlined
def tanh(x: Vec) -> Vec:
    power, rest = _split_exp(x + x)
    growth = power * rest + (power - 1.0)  # exp(2x) - 1, without cancellation near zero
    return growth / (growth + 2.0)


@inlined
def log(x: Vec) -> Vec:
    exponent = exponent_of(x * math.sqrt(2.0))
    mantissa = x * power_of_two(rounder(x) - exponent)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return exponent * _LN2 + ratio * series(ratio * ratio, _ATANH, 5)


@inlined
def sine_and_cosine(angle: Vec) -> tuple[Vec, Vec]:
    turns = angle * (0.5 / math.pi)
    turns -= nearest_integer(turns)
    square = turns * turns
    half_sine, half_cosine = turns * series(square, _SIN, 6), series(square, _COS, 7)
    return 2.0 * half_sine * half_cosine, 1.0 - 2.0 * half_sine * half_sine
