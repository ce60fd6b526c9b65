"""Layers turned into a table of ops, with the memory to run it in."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from netwright.core.networks import images
from netwright.core.networks.layers import (
    Activation,
    Clamp,
    CustomActivation,
    Dense,
    Dropout,
    Embedding,
    Layer,
    Lookup,
    Periodic,
    Piecewise,
    Rejoin,
    SetAside,
    Slope,
    Softmax,
    Threshold,
    Winner,
)
from netwright.engine import callbacks
from netwright.engine.kernels import (
    activations,
    convolution,
    dense,
    embedding,
    features,
    narrow,
    piecewise,
    pooling,
    sparse_convolution,
    spectra,
    tricks,
    warps,
)
from netwright.engine.kernels.frames import (
    CHUNK,
    COUNTING,
    OP,
    Frame,
    Kernels,
    OpKernel,
    op_address,
)
from netwright.engine.kernels.machine import MOST_LANES, VECTOR_BYTES, buffer
from netwright.engine.kernels.matrices import PANEL

_KERNELS: dict[type[Layer], Kernels] = {
    Dense: (dense.forward, dense.backward),
    CustomActivation: (activations.callback, activations.through_slopes),
    Threshold: (tricks.threshold, tricks.straight_through),
    Winner: (tricks.winner, tricks.straight_through),
    Softmax: (activations.softmax, activations.through_softmax),
    Dropout: (activations.dropout, activations.through_slopes),
    Slope: (features.slope_forward, features.slope_backward),
    Periodic: (features.periodic_forward, features.periodic_backward),
    Piecewise: (piecewise.forward, piecewise.backward),
    Clamp: (features.clamp_forward, features.clamp_backward),
    Embedding: (embedding.pass_forward, embedding.pass_backward),
    Lookup: (embedding.lookup_forward, embedding.lookup_backward),
    images.Convolution: (convolution.forward, convolution.backward),
    images.Pool: (pooling.pool_forward, pooling.pool_backward),
    images.Pad: (pooling.pad_forward, pooling.pad_backward),
    images.Normalise: (warps.normalise_forward, warps.normalise_backward),
    images.Jitter: (warps.jitter, tricks.straight_through),
    images.Spectrum: (spectra.forward, spectra.backward),
}
_RELU = Activation("relu")
_NO_GEOMETRY = ((0, 0, 0), ())
_IMAGE_BYTES = 2**20  # For a chunk of images. Their tiles are full even with one vector of rows.
(_N_DETAILS,) = OP["details"].shape


class TrainingLayer(Layer):
    """A layer that exists only while something is trained, and so names its own kernels."""

    kernels: ClassVar[Kernels]


def kernels_of(layer: Layer) -> Kernels:
    if isinstance(layer, TrainingLayer):
        return layer.kernels
    if isinstance(layer, Activation):
        return activations.ACTIVATION_OPS[layer.name].value, activations.through_slopes
    for kind in type(layer).__mro__:
        if kind in _KERNELS:
            return _KERNELS[kind]
    raise TypeError(f"The engine has no kernels for a {type(layer).__name__}.")


def _n_memory(layer: Layer, n_in: int) -> int:
    """Units that the forward kernel keeps. A warp keeps each image's map, ahead of the rest."""
    is_warp = isinstance(layer, images.Normalise | images.Jitter)
    return layer.n_remembered(n_in) + (warps.MAP_UNITS if is_warp else 0)


def _n_scratch(layer: Layer) -> int:
    """Numbers that the backward kernel works in, if it needs more than a dense layer's."""
    if isinstance(layer, images.Convolution):
        return sparse_convolution.room(layer.shape, layer.window, layer.out_shape)
    return 0


def whole_vectors(count: int) -> int:
    return -(-count // MOST_LANES) * MOST_LANES


class GradientOverride(NamedTuple):
    """A backward kernel to run in place of a layer's own, and the setting that it is told."""

    backward: OpKernel
    setting: float = 0.0


GradientOverrides = Mapping[int, GradientOverride]  # By the layer's place in its chain.


class Program:
    """An op table under construction. Chains of layers all read the inputs, which start at unit 0.

    It holds addresses of this process, so it is built when needed and never stored.
    """

    def __init__(self, n_inputs: int, dtype: DTypeLike, *, backward: bool) -> None:
        self.n_inputs, self.dtype, self._backward = n_inputs, np.dtype(dtype), backward
        self.n_units = self.n_weights = self._next_unit = self._n_scratch = 0
        self._reserve(n_inputs)
        self._first_free = self._next_unit
        self._records: list[tuple[Any, ...]] = []
        self._pointed_to: list[Any] = []  # Kept alive for as long as their addresses are.

    def __len__(self) -> int:
        return len(self._records)

    def _reserve(self, count: int) -> int:
        start = self._next_unit
        self._next_unit += count + 1  # A dense op puts a unit of ones after its input.
        self.n_units = max(self.n_units, self._next_unit)
        return start

    def add_chain(self, layers: Sequence[Layer], overrides: GradientOverrides | None = None) -> int:
        """Append the layers, reusing the units of earlier chains; return the first output unit."""
        self._next_unit = self._first_free
        source, width, overrides = 0, self.n_inputs, overrides or {}
        fused = [
            0 < place < len(layers) - 1
            and layer == _RELU
            and place not in overrides
            and isinstance(layers[place - 1], Dense)
            and isinstance(layers[place + 1], Dense)
            for place, layer in enumerate([*layers, None])
        ]
        for place, layer in enumerate(layers):
            if fused[place]:
                continue
            n_out = layer.n_out(width)
            if isinstance(layer, SetAside | Rejoin):  # Activations work in place, so nothing moves.
                width = n_out
                continue
            target = source if layer.in_place and source else self._reserve(n_out)
            memory, callback = self._reserve(_n_memory(layer, width)), self._address_for(layer)
            units = (source, target, memory, width, n_out)
            forward, backward = kernels_of(layer)
            backward, setting = overrides.get(place, (backward, layer.setting))
            settings = (setting, fused[place - 1], fused[place + 1])
            self._append((forward, backward), callback, units, settings, layer.geometry)
            if type(layer) is Embedding:
                skip = layer.n_numbers
                units = (source + skip, target + skip, memory, width - skip, layer.width)
                self._append(_KERNELS[Dense], 0, units, (0.0, False, False))
            self.n_weights += layer.n_weights(width)
            self._n_scratch = max(self._n_scratch, _n_scratch(layer))
            source, width = target, n_out
        return source

    def _address_for(self, layer: Layer) -> int:
        """That of its callback or its constants, if it has either."""
        if isinstance(layer, CustomActivation):
            self._pointed_to.append(callbacks.wrap(layer.function, layer.derivative, self.dtype))
            return ctypes.cast(self._pointed_to[-1], ctypes.c_void_p).value or 0
        if (constants := layer.constants) is None:
            return 0
        self._pointed_to.append(constants)
        return constants.ctypes.data

    def add_loss(
        self,
        outputs: int,
        n_outputs: int,
        kernels: Kernels | None = None,
        n_targets: int = 0,
        setting: float = 0.0,
    ) -> None:
        """Close the table. Without kernels, the last op only marks where the outputs are."""
        units = (outputs, self._reserve(n_targets), self._reserve(2), n_outputs, n_targets)
        self._append(kernels, 0, units, (setting, False, False))

    def _append(
        self,
        kernels: Kernels | None,
        callback: int,
        units: tuple,
        settings: tuple,
        geometry: tuple | None = None,
    ) -> None:
        forward = op_address(kernels[0], self.dtype) if kernels else 0
        backward = op_address(kernels[1], self.dtype) if kernels and self._backward else 0
        shape, details = geometry or _NO_GEOMETRY
        settings += (shape, details + (0,) * (_N_DETAILS - len(details)))
        self._records.append((forward, backward, callback, *units, self.n_weights, *settings))

    def ops(self) -> np.ndarray:
        return np.array(self._records, OP)

    def sequential_ops(self) -> np.ndarray:
        """The table for training on one row at a time."""
        ops, lanes = self.ops(), VECTOR_BYTES // self.dtype.itemsize
        for op in ops:
            if op["backward"] == op_address(dense.backward, self.dtype) and op["n_out"] <= lanes:
                kernels = narrow.SINGLE if op["n_out"] == 1 else narrow.SEVERAL
                op["forward"], op["backward"] = (op_address(each, self.dtype) for each in kernels)
        return ops

    def frame(self, *, jacobian: bool = False) -> Frame:
        ops, pitch, dtype = self.ops(), CHUNK, self.dtype
        if ops["shape"].any():
            pitch = min(whole_vectors(_IMAGE_BYTES // (self.n_units * dtype.itemsize) + 1), CHUNK)
        values = buffer(self.n_units * pitch, dtype)
        return Frame(
            ops=ops,
            weights=buffer(self.n_weights, dtype),
            gradient=buffer(self.n_weights if self._backward else 0, dtype),
            values=values,
            # A single backward pass may overwrite the values, which halves the cache it needs.
            deltas=buffer(len(values), dtype) if jacobian else values,
            jacobian=buffer(self.n_weights * pitch if jacobian else 0, dtype),
            scratch=buffer(max(PANEL * pitch, self._n_scratch) if self._backward else 0, dtype),
            counting=COUNTING,
            random=np.zeros(1, np.uint64),
            chunk=pitch,
        )
