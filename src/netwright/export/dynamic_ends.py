"""The two ends of a dynamic model's schedule: measurements coming in, and outputs going out.

A warp is straight between its knots, and so a layer of ReLU units and a sum, in either direction.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from netwright.core.arrays import Doubles, Indices
from netwright.core.networks.warp import Warp
from netwright.export.ops import Affine, affine
from netwright.export.schedule import Encode, Schedule, Step


def reading(places: Sequence[int] | Indices, size: int) -> sparse.csr_array:
    """The matrix that picks these of so many signals."""
    return sparse.eye_array(size, format="csr")[np.array(places, np.intp)]


def trimmed(op: Affine, target: int | None, *, in_place: bool = False) -> Step:
    """The step of an op over all signals, which reads only from the first to the last it needs."""
    used = op.weights.indices if op.weights.nnz else [0]
    low, high = int(min(used)), int(max(used))
    weights = op.weights[:, low : high + 1].sorted_indices()
    return Step(replace(op, weights=weights), low, target, in_place)


class _Hinges(NamedTuple):
    """A line as bias + Σ weight·relu(sign·(x − corner))."""

    signs: Doubles
    corners: Doubles
    weights: Doubles
    bias: float


def _hinges(knots: Doubles, heights: Doubles) -> _Hinges:
    """They open outwards from the knot nearest zero, so that no large terms have to cancel."""
    slopes = np.diff(heights) / np.diff(knots)
    slopes = np.r_[slopes[0], slopes, slopes[-1]]  # Before each knot, and after the last.
    middle = int(np.abs(knots).argmin())
    upward = np.diff(slopes[middle + 1 :], prepend=0)
    downward = -np.diff(slopes[middle::-1], prepend=0)
    signs = np.repeat([1.0, -1.0], [len(upward), len(downward)])
    corners, weights = np.append(knots[middle:], knots[middle::-1]), np.append(upward, downward)
    used = np.abs(weights) > 1e-12
    return _Hinges(signs[used], corners[used], weights[used], float(heights[middle]))


def _through(
    lines: Sequence[_Hinges], read: sparse.csr_array, reach: Doubles, first: int
) -> tuple[Step, Affine]:
    """A step that writes the hinges of what is `read` from signal `first` on, and their sums."""
    signs = sparse.block_diag([each.signs[:, None] for each in lines], format="csr")
    biases = -np.concatenate([each.signs * each.corners for each in lines])
    peaks = np.maximum(abs(signs) @ reach + biases, reach.min() / 100)
    units = Affine(sparse.csr_array(signs @ read), biases, "relu", peaks=peaks)
    weights = sparse.block_diag([each.weights[None] for each in lines], format="csr")
    own = reading(first + np.arange(len(biases)), first + len(biases))
    sums = Affine(sparse.csr_array(weights @ own), np.array([each.bias for each in lines]))
    return trimmed(units, first), sums


def with_measurements(
    schedule: Schedule, warps: Sequence[Warp], reach: Doubles, lanes: int
) -> tuple[Schedule, int]:
    """An empty schedule with its first corrections, and where those put the warped measurements.

    `reach` is the largest size of each on that scale.
    """
    n_out = len(schedule.centres)
    steps = [Step(Encode(len(schedule.encoding.centres) - n_out, n_out), None, 0)]
    measured = 0
    if warps:
        lines = [_hinges(each.knots, each.heights) for each in warps]
        ends = [warp.back(np.array([-most, most])) for warp, most in zip(warps, reach, strict=True)]
        first = n_out + lanes - 1
        units, sums = _through(lines, reading(range(n_out), n_out), np.abs(ends).max(axis=1), first)
        measured = first + units.op.n_out + lanes - 1
        steps += [units, trimmed(replace(sums, peaks=reach), measured)]
    return replace(schedule, n_signals=measured + n_out + lanes - 1, corrections=steps), measured


def with_outputs(
    schedule: Schedule,
    shares: Mapping[int, float],
    warps: Sequence[Warp],
    reach: Doubles,
    lanes: int,
) -> Schedule:
    """With the members' mean, unwarped. `shares` has each one's output signals in turn."""
    n_out, size = len(schedule.centres), schedule.n_signals
    places = np.arange(len(shares)) % n_out, list(shares)
    mean = sparse.csr_array((list(shares.values()), places), shape=(n_out, size))
    if not warps:
        return replace(schedule, steps=[*schedule.steps, trimmed(affine(mean), None)])
    lines = [_hinges(*each.back_as_line()) for each in warps]
    first = size + n_out + lanes - 1
    units, sums = _through(lines, reading(size + np.arange(n_out), first), reach, first)
    steps = [trimmed(replace(affine(mean), peaks=reach), size), units, trimmed(sums, None)]
    n_signals = first + units.op.n_out + lanes - 1
    return replace(schedule, n_signals=n_signals, steps=[*schedule.steps, *steps])
