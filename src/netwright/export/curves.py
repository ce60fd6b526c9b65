"""The curves that exports print, and their tables in fixed point.

A table gives straight lines between knots that lie further apart in each octave.
"""

import functools

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.networks.activations import ACTIVATIONS, ActivationSpec, FixedCurve, Shape
from netwright.engine.kernels.integers import UNIT, Integers

DETAILS = range(2, 7)
_OCTAVES = 8  # Beyond 512, every shape has reached its limit.


def _quarter_wave(x: Doubles) -> Doubles:
    return np.cos(np.minimum(x, 2) * np.pi / 4)


def _ramp(x: Doubles) -> Doubles:
    return np.minimum(x, 1)


def decay(x: Doubles) -> Doubles:
    """The shape that turns scores into probabilities."""
    return np.exp(-x)


# What may follow an affine op: an activation, a periodic layer's wave, or a piecewise layer's ramp.
CURVES = ACTIVATIONS | {
    "cos": ActivationSpec(
        monotonic=False,
        smooth=True,
        saturation=None,
        c="cosF(v)",
        onnx=lambda node, v: node("Cos", v),
        fixed=FixedCurve("COSINE", _quarter_wave, inner=4 / np.pi, outer=1),
    ),
    "clip": ActivationSpec(
        monotonic=True,
        smooth=False,
        saturation=None,
        c="v > 1 ? 1 : v < -1 ? -1 : v",
        onnx=lambda node, v: node("Max", node("Min", v, 1), -1),
        fixed=FixedCurve("ODD", _ramp, outer=1),
    ),
}

# Fixed point also has the sum of two opposite SiLU units, v·tanh(v/2).
FIXED_CURVES = {name: spec.fixed for name, spec in CURVES.items()} | {
    "bowl": FixedCurve("BOWL", np.tanh, inner=1 / 2)
}


@functools.cache
def knots(shape: Shape, detail: int) -> Integers:
    """The number of the last knot, then the heights of all, up to where they no longer change."""
    octave = np.arange(2**detail) / 2**detail
    x = np.concatenate([octave, *((1 + octave) * 2**power for power in range(_OCTAVES + 1))])
    heights = shape(x)
    # A chord misses an arc on one side only. Moving it by two thirds of the sag halves the error.
    sags = shape((x[1:] + x[:-1]) / 2) - (heights[1:] + heights[:-1]) / 2
    heights[1:-1] += np.where(heights[1:-1] > 1e-12, (sags[1:] + sags[:-1]) / 3, 0)
    whole = np.clip(np.rint(heights * UNIT), 0, UNIT - 1).astype(np.int64)
    last = np.flatnonzero(np.diff(whole))[-1] + 1
    return np.r_[last, whole[: last + 1]]
