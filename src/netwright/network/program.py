"""Layers turned into a table of ops, with the memory to run it in."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from netwright.kernels import dense, narrow
from netwright.kernels.activations import OpKernel
from netwright.kernels.frames import CHUNK, COUNTING, OP, Frame, op_address
from netwright.kernels.machine import MOST_LANES, VECTOR_BYTES, buffer
from netwright.kernels.matrices import PANEL
from netwright.network import callbacks
from netwright.network.layers import Activation, CustomActivation, Dense, Kernels, Layer

_RELU = Activation("relu")
_NO_GEOMETRY = ((0, 0, 0), ())
_IMAGE_BYTES = 2**21  # For a chunk of images. Their tiles are full even with one vector of rows.
(_N_DETAILS,) = OP["details"].shape


def whole_vectors(count: int) -> int:
    return -(-count // MOST_LANES) * MOST_LANES


class Detour(NamedTuple):
    """A backward kernel to run in place of a layer's own, and the setting that it is told."""

    backward: OpKernel
    setting: float = 0.0


Detours = Mapping[int, Detour]  # By the layer's place in its chain.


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
        self._callbacks: list[Any] = []

    def __len__(self) -> int:
        return len(self._records)

    def _reserve(self, count: int) -> int:
        start = self._next_unit
        self._next_unit += count + 1  # A dense op puts a unit of ones after its input.
        self.n_units = max(self.n_units, self._next_unit)
        return start

    def add_chain(self, layers: Sequence[Layer], detours: Detours | None = None) -> int:
        """Append the layers, reusing the units of earlier chains; return the first output unit."""
        self._next_unit = self._first_free
        source, width, detours = 0, self.n_inputs, detours or {}
        fused = [
            0 < place < len(layers) - 1
            and layer == _RELU
            and place not in detours
            and isinstance(layers[place - 1], Dense)
            and isinstance(layers[place + 1], Dense)
            for place, layer in enumerate([*layers, None])
        ]
        for place, layer in enumerate(layers):
            if fused[place]:
                continue
            n_out = layer.n_out(width)
            target = source if layer.in_place and source else self._reserve(n_out)
            memory, callback = self._reserve(layer.n_remembered(width)), 0
            if isinstance(layer, CustomActivation):
                self._callbacks.append(callbacks.wrap(layer.function, layer.derivative, self.dtype))
                callback = ctypes.cast(self._callbacks[-1], ctypes.c_void_p).value or 0
            units = (source, target, memory, width, n_out)
            backward, setting = detours.get(place, (layer.kernels[1], layer.setting))
            settings = (setting, fused[place - 1], fused[place + 1])
            self._append((layer.kernels[0], backward), callback, units, settings, layer.geometry)
            self.n_weights += layer.n_weights(width)
            self._n_scratch = max(self._n_scratch, layer.n_scratch(width))
            source, width = target, n_out
        return source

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
        ops, pitch, dtype, both_ways = self.ops(), CHUNK, self.dtype, int(self._backward)
        if ops["shape"].any():
            pitch = min(whole_vectors(_IMAGE_BYTES // (self.n_units * dtype.itemsize) + 1), CHUNK)
        values = buffer(self.n_units * pitch, dtype)
        return Frame(
            ops=ops,
            weights=buffer(self.n_weights, dtype),
            gradient=buffer(self.n_weights * both_ways, dtype),
            values=values,
            # A single backward pass may overwrite the values, which halves the cache it needs.
            deltas=buffer(len(values), dtype) if jacobian else values,
            jacobian=buffer(self.n_weights * pitch * jacobian, dtype),
            scratch=buffer(max(PANEL * pitch, self._n_scratch) * both_ways, dtype),
            counting=COUNTING,
            random=np.zeros(1, np.uint64),
            chunk=pitch,
        )
