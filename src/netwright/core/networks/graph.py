"""The computation of a fitted model, as plain data for prediction, saving and export."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from netwright.core.arrays import Doubles, Floats
from netwright.core.errors import NetwrightError
from netwright.core.networks.encoding import Encoding
from netwright.core.networks.layers import UNITS, Dropout, Embedding
from netwright.core.networks.linear_path import LinearPath
from netwright.core.networks.lookup import as_lookup
from netwright.core.networks.network import Network

if TYPE_CHECKING:
    from netwright.engine.execution import CompiledGraph

_MEASURED_ROWS = 128


@dataclass(frozen=True, eq=False)
class Graph:
    """outputs = centres + scales·Σ weight·member(encoding(values)), with weights that add up to 1.

    A regressor's outputs are in the user's units. A classifier's are the logarithms of its
    probabilities, up to a constant. Calibration is folded into each member's last layer, or, for
    votes and classical losses, into the scales.
    """

    encoding: Encoding
    members: tuple[Network, ...]
    ensemble_weights: Doubles
    centres: Doubles
    scales: Doubles
    linear_path: LinearPath | None = None
    # The largest output of each member's layers. `replace` resets them, so they are never stale.
    peaks: tuple[Doubles, ...] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        shape = (self.encoding.n_features, self.centres.size)
        if not (
            self.members
            and self.ensemble_weights.shape == (len(self.members),)
            and self.centres.shape == self.scales.shape == shape[1:]
            and all((member.n_inputs, member.n_outputs) == shape for member in self.members)
        ):
            raise NetwrightError("The parts of a model do not agree in size.")
        n_numbers, path = self.encoding.n_numbers, self.linear_path
        firsts = [member.layers[0] for member in self.members]
        if any(isinstance(each, Embedding) and each.n_numbers != n_numbers for each in firsts):
            raise NetwrightError("An embedding must read all flags and categories.")
        if path and not (
            np.isin(path.features, range(n_numbers)).all() and path.slopes.shape[1:] == shape[1:]
        ):
            raise NetwrightError("A linear path must lead from numbers to every output.")

    @property
    def n_weights(self) -> int:
        return sum(len(member.parameters) for member in self.members)

    def terms(self, *, by_index: bool = False) -> tuple[list[Network], Doubles]:
        """The networks that are added up, with their weights: the members, then any linear path.

        `by_index` needs members that begin with embeddings, and gives them as look-ups.
        """
        networks = [as_lookup(each, self.encoding) if by_index else each for each in self.members]
        if not (path := self.linear_path):
            return networks, self.ensemble_weights
        beside = path.network_beside(networks[0])
        return [*map(path.clamped, networks), beside], np.append(self.ensemble_weights, 1.0)

    def with_peaks(self, peaks: Sequence[Doubles]) -> Self:
        if [each.shape for each in peaks] != [(len(member.layers),) for member in self.members]:
            raise NetwrightError("The parts of a model do not agree in size.")
        graph = replace(self)
        object.__setattr__(graph, "peaks", tuple(peaks))
        return graph

    def measured(self, values: Floats) -> Self:
        """Return the graph with its `peaks` measured on a sample of the training rows."""
        rows = np.arange(0, len(values), -(-len(values) // _MEASURED_ROWS))
        rows = rows[~self.encoding.outside(values[rows])]  # Outliers, which training left out.
        features = self.encoding.encode(values, rows, self.members[0].weights.dtype)
        return self.with_peaks([measure_peaks(member, features) for member in self.members])

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if name != "_compiled"}

    @functools.cached_property
    def _compiled(self) -> "CompiledGraph":
        from netwright.engine import execution

        return execution.CompiledGraph(self)

    def outputs(self, values: Floats, n_jobs: int | None = 1) -> Doubles:
        """The outputs for a C-contiguous float matrix with the encoding's columns."""
        self.encoding.check(values)
        return self._compiled.outputs(values, n_jobs)


def measure_peaks(network: Network, inputs: Floats) -> Doubles:
    """Each layer's largest absolute output on these rows, which sets its fixed-point scale.

    It is left at 0 for outputs that are never stored in 16 bits: the network's own, and those that
    go straight into an activation.
    """
    peaks, first, start = np.zeros(len(network.layers)), 0, 0
    pairs = itertools.pairwise(network.placed())
    for number, ((_, _, place), (following, _, _)) in enumerate(pairs):
        if not isinstance(following, UNITS | Dropout):
            layers, weights = (
                network.layers[first : number + 1],
                network.weights[start : place.stop],
            )
            inputs = Network(inputs.shape[1], layers, weights).outputs(inputs)
            peaks[number] = min(np.finfo(np.float32).max, np.abs(inputs).max(initial=0))
            first, start = number + 1, place.stop
    return peaks
