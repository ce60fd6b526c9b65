"""Penalties turned into chains of ops over a network's weights."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from netwright.core.errors import NetwrightError
from netwright.core.networks.activations import ACTIVATIONS
from netwright.core.networks.layers import (
    UNITS,
    Activation,
    Curve,
    CustomActivation,
    Dense,
    Dropout,
    Layer,
    Slope,
)
from netwright.core.networks.network import Network
from netwright.engine import callbacks
from netwright.engine.kernels import dense, penalties, tangents
from netwright.engine.kernels.activations import ACTIVATION_OPS
from netwright.engine.kernels.frames import CHUNK, Kernels
from netwright.engine.kernels.machine import buffer
from netwright.engine.kernels.penalties import TERM, TermKernel, Terms
from netwright.engine.penalties.kinds import Curvature, Penalty, Sensitivity, SoftSharing
from netwright.engine.penalties.mixture import MixtureLayer, pooled
from netwright.engine.program import Program, kernels_of

Placed = tuple[Layer, int, slice]
_SIDE_STEP = 1e-4


def kind_of(penalty: Penalty, network: Network) -> TermKernel:
    if isinstance(penalty, Sensitivity):  # For one linear layer, the two forms are the same.
        is_simplified = penalty.simplified and len(network.sizes) > 2
        return penalties.first_weights if is_simplified else penalties.slopes
    if isinstance(penalty, SoftSharing):
        return penalties.mixture
    return penalties.curvature if isinstance(penalty, Curvature) else penalties.bends


def features_of(penalty: Penalty, network: Network) -> list[int]:
    """The network's inputs that a penalty is about. Its `inputs` must be their positions by now."""
    if not isinstance(penalty, Sensitivity | Curvature):
        return []
    chosen = np.arange(network.n_inputs) if penalty.inputs is None else np.unique(penalty.inputs)
    if not set(chosen) <= set(range(network.n_inputs)):
        raise NetwrightError(f"inputs must be positions among {network.n_inputs}, not {chosen}.")
    return chosen.tolist()


def _differentiated(curve: Curve) -> Curve:
    def derivative(v: np.ndarray) -> np.ndarray:
        v = v.astype(np.float64)
        return (curve(v + _SIDE_STEP) - curve(v - _SIDE_STEP)) / (2 * _SIDE_STEP)

    return derivative


def _plain_layers(network: Network, kind: TermKernel) -> list[Placed]:
    layers = [each for each in network.placed() if not isinstance(each[0], Dropout | MixtureLayer)]
    is_plain = all(isinstance(layer, Dense | Slope | UNITS) for layer, *_ in layers)
    if not is_plain or (kind is penalties.first_weights and not isinstance(layers[0][0], Dense)):
        raise NetwrightError(
            "Penalties on sensitivity and curvature need a plain network of dense layers and "
            "smooth or ReLU units. Fit a new model, with `hidden=` if you like."
        )
    names = [layer.name for layer in network.layers if isinstance(layer, Activation)]
    kinked = [name for name in names if not ACTIVATIONS[name].smooth]
    if kind in (penalties.curvature, penalties.bends) and kinked:
        raise NetwrightError(
            f"{kinked[0]} units are made of straight lines, so they have no curvature to penalise. "
            "Set `activation=silu`, or use `weight_decay=`."
        )
    if kind is penalties.bends:  # Output units are not hidden ones.
        last = max(at for at, (layer, *_) in enumerate(layers) if isinstance(layer, Dense))
        return layers[: last or 1]
    return layers[:1] if kind is penalties.first_weights else layers


class TermProgram(Program):
    """The terms for some penalties. It must stay alive while they are in use."""

    def __init__(
        self, network: Network, wanted: Sequence[Penalty], dtype: DTypeLike, *, centred: bool
    ) -> None:
        """Outputs are `centred` if, as log-odds, they mean the same when all move together."""
        super().__init__(network.n_inputs, dtype, backward=True)
        self.kinds = [kind_of(penalty, network) for penalty in wanted]
        features: list[int] = []
        records = []
        for penalty, kind in zip(wanted, self.kinds, strict=True):
            self._next_unit = self._first_free
            chosen, edges = features_of(penalty, network), self._add_chains(network, kind)
            widest = max(network.sizes[1:])
            room = len(chosen) * network.n_outputs if kind is penalties.slopes else widest
            free = penalty.free_slopes if isinstance(penalty, Sensitivity) else (0, 0)
            feature_range = (len(features), len(features) + len(chosen))
            settings = (penalty.weights[0], *free, centred / network.n_outputs)
            reads_rows = kind not in (penalties.first_weights, penalties.mixture)
            records.append(
                (0, reads_rows, *settings, edges, feature_range, self._reserve(room + 1), 0, 0)
            )
            features += chosen
        self.n_weights = len(network.weights)
        first = network.layers[0]
        mixture = first if isinstance(first, MixtureLayer) else MixtureLayer(0, 0.0)
        size = max(self.n_units * CHUNK, 2 * self.n_weights)  # A mixture has room for each weight.
        frame = self.frame()._replace(values=buffer(size, dtype), deltas=buffer(size, dtype))
        mask = buffer(self.n_weights, dtype)
        mask[: self.n_weights] = pooled(network)
        table, places = np.array(records, TERM), np.array(features, np.intp)
        self.terms = Terms(table, frame, places, mask, mixture.n_components, mixture.centre_gain)
        table["kernel"] = [penalties.term_address(kind, self.terms) for kind in self.kinds]

    def _add_chains(self, network: Network, kind: TermKernel) -> list[int]:
        """Add the main chain and its twins, and return where they begin and end."""
        edges = [len(self)]
        if kind is not penalties.mixture:
            layers = _plain_layers(network, kind)
            order = 2 if kind is penalties.bends else int(kind is penalties.slopes)
            slopes = self._add_network(layers, source=0, order=order)
            edges.append(len(self))
            if kind is penalties.slopes:
                self._add_tangents(layers, slopes)
                edges.append(len(self))
            if kind is penalties.curvature:
                for _ in range(2):  # A step ahead, and a step behind.
                    self._add_network(layers, self._reserve(self.n_inputs), order=0)
                    edges.append(len(self))
        return edges + [len(self)] * (4 - len(edges))

    def _add_op(
        self,
        at: Placed,
        source: int,
        kernels: Kernels,
        *,
        curves: Sequence[Curve] = (),
        memory: int = 0,
        setting: float = 0.0,
    ) -> int:
        """An op of the layer's size and on its weights, with outputs of its own."""
        (layer, n_in, place), address = at, 0
        if curves:
            self._pointed_to.append(callbacks.wrap(curves[0], curves[1], self.dtype))
            address = ctypes.cast(self._pointed_to[-1], ctypes.c_void_p).value or 0
        n_out, self.n_weights = layer.n_out(n_in), place.start
        target, memory = self._reserve(n_out), memory or self._reserve(layer.n_remembered(n_in))
        self._append(kernels, address, (source, target, memory, n_in, n_out), (setting, 0, 0))
        return target

    def _add_network(self, layers: list[Placed], source: int, order: int) -> list[int]:
        """Add the layers, and an op for each activation's derivative of that order.

        Return the positions of those derivatives.
        """
        derived = []
        for at in layers:
            layer, curves = at[0], list[Any]()
            if isinstance(layer, CustomActivation):
                second = _differentiated(layer.derivative)
                curves = [layer.function, layer.derivative, second, _differentiated(second)]
            if order and isinstance(layer, UNITS):
                forward = kernels_of(layer)[0]
                if isinstance(layer, Activation):
                    forward = ACTIVATION_OPS[layer.name][order]
                kernels = (forward, tangents.add_through_slopes)
                # A setting marks the op as a derived unit.
                derived += [self._add_op(at, source, kernels, curves=curves[order:], setting=1)]
            source = self._add_op(at, source, kernels_of(layer), curves=curves)
        return derived

    def _add_tangents(self, layers: list[Placed], slopes: list[int]) -> None:
        source, slope = self._reserve(self.n_inputs), iter(slopes)
        for at in layers:
            if isinstance(at[0], UNITS):
                kernels = (tangents.times_slopes, tangents.to_both_factors)
                source = self._add_op(at, source, kernels, memory=next(slope))
            else:
                unbiased = (tangents.unbiased_dense, dense.backward)
                source = self._add_op(
                    at, source, unbiased if isinstance(at[0], Dense) else kernels_of(at[0])
                )
