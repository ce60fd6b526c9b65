"""A network's layers reduced to the three ops that every exporter prints."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import NetwrightError
from netwright.core.networks import layers
from netwright.core.networks.activations import ACTIVATIONS
from netwright.core.networks.images import Convolution, Pad, Pool
from netwright.core.networks.layers import Layer
from netwright.core.networks.network import Network


class Strides(NamedTuple):
    """Where a window stands for each output plane, line and column, and where its result goes."""

    planes: int
    lines: int
    columns: int
    plane_step: int
    line_step: int
    column_step: int
    first: int
    out_plane: int
    out_line: int


@dataclass(frozen=True, eq=False)
class SlidingWindow:
    """An image layer. As an op it takes the largest pixel, which for a pad is the only one."""

    layer: Convolution | Pool | Pad

    @property
    def n_out(self) -> int:
        return int(np.prod(self.layer.out_shape))

    @property
    def places(self) -> Indices:
        """Of the window's pixels, from its corner. Channels vary fastest, as kernels have them."""
        layer = self.layer
        channels, height, width = layer.shape
        tall, wide = (1, 1) if isinstance(layer, Pad) else layer.window
        line, column, plane = np.indices(
            (tall, wide, channels if isinstance(layer, Convolution) else 1)
        )
        return ((plane * height + line) * width + column).ravel()

    @property
    def strides(self) -> Strides:
        layer = self.layer
        (channels, height, width), (_, lines, columns) = layer.shape, layer.out_shape
        out_steps = lines * columns, columns
        if isinstance(layer, Convolution):
            return Strides(*layer.out_shape, 0, width, 1, 0, *out_steps)
        if isinstance(layer, Pool):
            tall, wide = layer.window
            return Strides(*layer.out_shape, height * width, tall * width, wide, 0, *out_steps)
        top, _, left, _ = layer.margins
        steps = (1, width * channels, channels) if layer.interleaved else (height * width, width, 1)
        return Strides(*layer.shape, *steps, top * columns + left, *out_steps)


@dataclass(frozen=True, eq=False)
class Affine:
    """curve(weights @ x + biases). With a window, each row of weights is a kernel that slides."""

    weights: sparse.csr_array  # Units by inputs.
    biases: Doubles
    curve: str = "linear"  # An activation's name, "cos" or "clip".
    n_plain: int = 0  # Leading units that stay linear.
    window: SlidingWindow | None = None
    peaks: Doubles | float = np.inf  # The size that fixed point must allow the outputs, if known.
    gain: float = 1.0  # On the curve's result. Only an op that ends a fixed-point chain has one.

    @property
    def n_out(self) -> int:
        return self.window.n_out if self.window else len(self.biases)


@dataclass(frozen=True)
class ArgMax:
    n_out: int


Op = Affine | SlidingWindow | ArgMax


def affine(weights: ArrayLike, biases: Doubles | float = 0.0, curve: str = "linear") -> Affine:
    matrix = sparse.csr_array(weights, dtype=np.float64)
    matrix.eliminate_zeros()
    return Affine(matrix, np.zeros(matrix.shape[0]) + biases, curve)


def scaling(gains: ArrayLike, curve: str = "linear") -> Affine:
    return affine(sparse.diags_array(gains), curve=curve)


def packed_places(weights: sparse.csr_array) -> Indices:
    """For each unit in turn, its number of weights and then the inputs that they read."""
    return np.insert(weights.indices, weights.indptr[:-1], np.diff(weights.indptr))


def lower(network: Network, peaks: Doubles | None = None, weight: float | None = None) -> list[Op]:
    """The ops that give the network's outputs.

    `peaks` are as `measure_peaks` gives them. With the network's `weight` in an ensemble, the ops
    end in a linear one that applies it.
    """
    ops: list[Op] = []
    for number, (layer, n_in, place) in enumerate(network.placed()):
        if isinstance(layer, layers.Activation):
            _add_curve(ops, layer.name, n_in)
        elif not isinstance(layer, layers.Dropout):
            for op in _ops_of(layer, n_in, network.weights[place].astype(np.float64)):
                _append(ops, op)
        if peaks is not None and peaks[number] and ops and isinstance(ops[-1], Affine):
            ops[-1] = replace(ops[-1], peaks=peaks[number])
    if weight is not None:
        _append(ops, scaling(np.full(network.n_outputs, weight)))
    return ops


def _ops_of(layer: Layer, n_in: int, weights: Doubles) -> list[Op]:
    passed = sparse.eye_array(n_in, format="csr")
    match layer:
        case layers.Piecewise(counts=counts, width=width, ramps=ramps):
            read, n_ramps = np.repeat(np.arange(len(counts)), counts), len(ramps)
            functions = read[:, None] + len(counts) * np.arange(width)
            places = functions.ravel(), np.repeat(np.arange(n_ramps), width)
            sums = sparse.csr_array((weights, places), (len(counts) * width, n_ramps))
            reader = sparse.block_array([[None, sums], [passed, None]])
            return [_with_ramps(passed, passed[read], *ramps.T), affine(reader)]
        case layers.Clamp(places=held, lows=lows, highs=highs):
            middles, radii = np.add(highs, lows) / 2, np.subtract(highs, lows) / 2
            others, read = passed[np.setdiff1d(np.arange(n_in), held)], passed[list(held)]
            reader = sparse.vstack([others, read * radii[:, None]]).T
            held_in = _with_ramps(others, read, 1 / radii, -middles / radii)
            return [held_in, affine(reader, read.T @ middles)]
        case layers.Embedding(n_numbers=n_numbers, width=width):
            table = weights.reshape(-1, width)
            both = sparse.block_diag([sparse.eye_array(n_numbers), table[:-1].T])
            return [affine(both, np.r_[np.zeros(n_numbers), table[-1]])]
    return [_op_of(layer, n_in, weights)]


def _with_ramps(
    plain: sparse.csr_array, read: sparse.csr_array, gains: Doubles, offsets: Doubles
) -> Affine:
    """Units that pass inputs on, then units clip(gain·input + offset, -1, 1)."""
    both, n_plain = sparse.vstack([plain, read * gains[:, None]]), plain.shape[0]
    return replace(affine(both, np.r_[np.zeros(n_plain), offsets], "clip"), n_plain=n_plain)


def _op_of(layer: Layer, n_in: int, weights: Doubles) -> Op:
    match layer:
        case layers.Dense(width=width) | Convolution(maps=width):
            matrix = weights.reshape(-1, width)
            window = SlidingWindow(layer) if isinstance(layer, Convolution) else None
            return replace(affine(matrix[:-1].T, matrix[-1]), window=window)
        case layers.Slope():
            return scaling(weights)
        case layers.Periodic(n_embedded=n_embedded):
            frequencies, phases = weights.reshape(-1, 2).T
            waves = np.arange(len(phases))
            read = sparse.csr_array((frequencies, (waves, waves % n_embedded)), (len(waves), n_in))
            both = sparse.vstack([sparse.eye_array(n_in), read])
            return replace(affine(both, np.r_[np.zeros(n_in), phases], "cos"), n_plain=n_in)
        case layers.Winner():
            return ArgMax(n_in)
        case Pool(kind="mean", shape=(channels, _, _), window=(tall, wide)):
            means = np.full((channels, tall * wide), 1 / (tall * wide))
            return replace(affine(means), window=SlidingWindow(layer))
        case Pool() | Pad():
            return SlidingWindow(layer)
    raise NetwrightError(
        f"The model's {type(layer).__name__} op cannot be exported. Fit the model without it, or "
        "export the plain network that shrink makes of it."
    )


def _add_curve(ops: list[Op], name: str, n_in: int) -> None:
    """Put the activation on the linear op before it. One that never falls may pass a max pool."""
    last = ops[-1] if ops else None
    at = len(ops) - 1
    if (
        isinstance(last, SlidingWindow)
        and isinstance(last.layer, Pool)
        and ACTIVATIONS[name].monotonic
    ):
        at -= 1
    if at >= 0 and isinstance(op := ops[at], Affine) and op.curve == "linear":
        ops[at] = replace(op, curve=name)
    elif name != "linear":
        ops.append(scaling(np.ones(n_in), name))


def _append(ops: list[Op], op: Op) -> None:
    """Add the op, or fold it into a linear one before it if that takes no more weights."""
    match ops[-1] if ops else None, op:
        case Affine(curve="linear", window=None) as last, Affine(window=None) as new:
            weights = (new.weights @ last.weights).sorted_indices()
            if weights.nnz <= new.weights.nnz + last.weights.nnz:
                biases = new.weights @ last.biases + new.biases
                ops[-1] = replace(new, weights=weights, biases=biases)
                return
    ops.append(op)
