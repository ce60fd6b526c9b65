"""The built-in activations: one row for each, which every part of the program reads.

A new one needs a row here, and its vector code in the engine's own table of activations.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from netwright.core.arrays import Doubles

# With these, the scaled tanh passes through (±1, ±1), where it bends the most (LeCun 1989).
SCALED_TANH_HEIGHT, SCALED_TANH_GAIN = 1.7159, 2 / 3
# The piecewise sigmoid lies above or below a half by the least of these lines of |v|, each a slope
# and a height (Amin, Curtis and Hayes-Gill 1997). They meet at 1, 7/3 and 5. The paper changes line
# at 2.375, which leaves a small jump there.
PIECEWISE_LINES = ((1 / 4, 0.0), (1 / 8, 1 / 8), (1 / 32, 11 / 32), (0.0, 1 / 2))

# Up to this height the exp unit is the exponential. Above, it follows its tangent, so that a
# prediction far outside the data grows no faster than a linear one.
EXP_TOP = 8.0
EXP_KNEE = math.log(EXP_TOP)

Shape = Callable[[Doubles], Doubles]
OnnxNode = Callable[..., str]  # node(operator, *names or numbers) gives its result's name.


class FixedCurve(NamedTuple):
    """How fixed-point code computes an activation: outer·f(inner·v), with a table of `shape`.

    The table covers x ≥ 0, and `form` says how f is built from it:

    - LINEAR and RELU: x and max(x, 0), with no table.
    - ODD: sign(x)·shape(|x|).
    - LOGISTIC: (1 + sign(x)·shape(|x|))/2.
    - SILU: max(x, 0) - shape(|x|).
    - COSINE: a wave, of which the shape is one quarter.
    - BOWL: |x|·shape(|x|).
    - EXP: an exponential that continues along its tangent. The shape is its last halving.
    """

    form: Literal["LINEAR", "RELU", "ODD", "LOGISTIC", "SILU", "COSINE", "BOWL", "EXP"]
    shape: Shape | None = None  # From 0 to 1.
    inner: float = 1.0
    outer: float | None = None  # None for a curve without bounds, whose scale must be measured.


class Saturation(NamedTuple):
    """An activation's asymptotes, and how far inside them the targets of an output unit lie."""

    low: float
    high: float
    target_margin: float


@dataclass(frozen=True, kw_only=True)
class ActivationSpec:
    monotonic: bool  # Whether it never falls, so that it may change places with a max pool.
    smooth: bool  # Whether its second derivative tells how it bends.
    saturation: Saturation | None  # With one, it can be an output unit.
    c: str  # A C expression in v. F is the suffix f in float32. TANH and SILU are supplied.
    onnx: Callable[[OnnxNode, str], str]
    fixed: FixedCurve
    offered: bool = True  # Whether menus and comparisons list it.


def _silu_dip(x: Doubles) -> Doubles:
    return x / (1 + np.exp(np.minimum(x, 700)))


def _softclip_in_onnx(node: OnnxNode, v: str) -> str:
    return node("Div", v, node("Sqrt", node("Add", node("Div", node("Mul", v, v), 9), 1)))


def _piecewise_rise(size: Doubles) -> Doubles:
    return np.min([slope * size + height for slope, height in PIECEWISE_LINES], axis=0)


def _piecewise_in_c() -> str:
    *sloping, (_, top) = PIECEWISE_LINES
    rise = f"{top}F"
    for slope, height in sloping:
        rise = f"fminF({slope}F * fabsF(v) + {height}F, {rise})"
    return f"0.5F + copysignF({rise}, v)"


def _piecewise_in_onnx(node: OnnxNode, v: str) -> str:
    size = node("Abs", v)
    lines = [node("Add", node("Mul", size, slope), height) for slope, height in PIECEWISE_LINES]
    return node("Add", node("Mul", node("Sign", v), node("Min", *lines)), 0.5)


def _exp_in_onnx(node: OnnxNode, v: str) -> str:
    below = node("Min", v, EXP_KNEE)
    return node("Add", node("Exp", below), node("Mul", node("Sub", v, below), EXP_TOP))


ACTIVATIONS = {
    "logistic": ActivationSpec(
        monotonic=True,
        smooth=True,
        saturation=Saturation(0.0, 1.0, target_margin=0.1),
        c="0.5F + 0.5F * TANH(0.5F * v)",
        onnx=lambda node, v: node("Sigmoid", v),
        fixed=FixedCurve("LOGISTIC", np.tanh, inner=1 / 2, outer=1),
    ),
    "tanh": ActivationSpec(
        monotonic=True,
        smooth=True,
        saturation=Saturation(-1.0, 1.0, target_margin=0.1),
        c="TANH(v)",
        onnx=lambda node, v: node("Tanh", v),
        fixed=FixedCurve("ODD", np.tanh, outer=1),
    ),
    "scaled-tanh": ActivationSpec(
        monotonic=True,
        smooth=True,
        saturation=Saturation(
            -SCALED_TANH_HEIGHT, SCALED_TANH_HEIGHT, target_margin=SCALED_TANH_HEIGHT - 1
        ),
        c=f"{SCALED_TANH_HEIGHT}F * TANH(v * {SCALED_TANH_GAIN}F)",
        onnx=lambda node, v: node(
            "Mul", node("Tanh", node("Mul", v, SCALED_TANH_GAIN)), SCALED_TANH_HEIGHT
        ),
        fixed=FixedCurve("ODD", np.tanh, inner=SCALED_TANH_GAIN, outer=SCALED_TANH_HEIGHT),
    ),
    "relu": ActivationSpec(
        monotonic=True,
        smooth=False,
        saturation=None,
        c="v > 0 ? v : 0",
        onnx=lambda node, v: node("Relu", v),
        fixed=FixedCurve("RELU"),
    ),
    "silu": ActivationSpec(
        monotonic=False,
        smooth=True,
        saturation=None,
        c="SILU(v)",
        # Runtimes fuse v·Sigmoid(v) into an op that may lack double precision.
        onnx=lambda node, v: node("Div", v, node("Add", node("Exp", node("Neg", v)), 1)),
        fixed=FixedCurve("SILU", _silu_dip),
    ),
    "piecewise-sigmoid": ActivationSpec(
        monotonic=True,
        smooth=False,
        saturation=Saturation(0.0, 1.0, target_margin=0.1),
        c=_piecewise_in_c(),
        onnx=_piecewise_in_onnx,
        # Tripled, its corners are at 3, 7 and 15, where tables have knots.
        fixed=FixedCurve("LOGISTIC", lambda x: 2 * _piecewise_rise(x / 3), inner=3, outer=1),
    ),
    "linear": ActivationSpec(
        monotonic=True,
        smooth=True,
        saturation=None,
        c="v",
        onnx=lambda node, v: v,
        fixed=FixedCurve("LINEAR"),
    ),
    # It compresses the inputs' tails, and approaches ±3 too slowly to count as saturating.
    "softclip": ActivationSpec(
        monotonic=True,
        smooth=True,
        saturation=None,
        c="v / sqrtF(1.0F + v * v / 9.0F)",
        onnx=_softclip_in_onnx,
        fixed=FixedCurve("ODD", lambda x: x / np.hypot(1, x), inner=1 / 3, outer=3),
        offered=False,
    ),
    # The inverse of a log link.
    "exp": ActivationSpec(
        monotonic=True,
        smooth=True,
        saturation=None,
        c=f"v < {EXP_KNEE}F ? expF(v) : {EXP_TOP}F * (v - {EXP_KNEE - 1}F)",
        onnx=_exp_in_onnx,
        fixed=FixedCurve("EXP", lambda x: np.exp(-np.minimum(x, 1))),
        offered=False,
    ),
}
OFFERED = tuple(name for name, spec in ACTIVATIONS.items() if spec.offered)
SATURATIONS = {name: spec.saturation for name, spec in ACTIVATIONS.items() if spec.saturation}
