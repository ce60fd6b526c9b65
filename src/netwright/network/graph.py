"""What a fit leaves: plain data from which predictions, files and exports are all made."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from netwright.base.errors import NetwrightError
from netwright.base.parallel import run_all
from netwright.kernels import columns, prediction
from netwright.kernels.columns import Doubles
from netwright.kernels.frames import COUNTING
from netwright.kernels.machine import Floats, buffer
from netwright.network import callbacks
from netwright.network.encoding import Encoding, InfiniteValueError
from netwright.network.network import Network
from netwright.network.peaks import measure_peaks
from netwright.network.program import Program, whole_vectors

_SLICE_WORK = 2**31  # Multiply-adds in one call: worth a thread, yet quick to interrupt.
_MEASURED_ROWS = 128


@dataclass(frozen=True, eq=False)
class Graph:
    """outputs = centres + scales·Σ share·member(encoding(values)), with shares that add up to 1.

    A regressor's outputs are in the user's units. A classifier's are the logarithms of its
    probabilities, up to a constant. Calibration is folded into each member's last layer, or, for
    votes and classical losses, into the scales.
    """

    encoding: Encoding
    members: tuple[Network, ...]
    shares: Doubles
    centres: Doubles
    scales: Doubles
    # Of each member's layers. Being no argument, they are dropped by `replace`, and never stale.
    peaks: tuple[Doubles, ...] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        shape = (self.encoding.n_features, self.centres.size)
        if not (
            self.members
            and self.shares.shape == (len(self.members),)
            and self.centres.shape == self.scales.shape == shape[1:]
            and all((member.n_inputs, member.n_outputs) == shape for member in self.members)
        ):
            raise NetwrightError("The parts of a model do not agree in size.")

    @property
    def n_weights(self) -> int:
        return sum(len(member.parameters) for member in self.members)

    def with_peaks(self, peaks: Sequence[Doubles]) -> Self:
        if [each.shape for each in peaks] != [(len(member.layers),) for member in self.members]:
            raise NetwrightError("The parts of a model do not agree in size.")
        graph = replace(self)
        object.__setattr__(graph, "peaks", tuple(peaks))
        return graph

    def measured(self, values: Floats) -> Self:
        """The graph with the sizes that its signals reach on a sample of its training rows."""
        rows = np.arange(0, len(values), -(-len(values) // _MEASURED_ROWS))
        rows = rows[~self.encoding.outside(values[rows])]  # Wild rows, which training left out.
        features = self.encoding.encode(values, rows, self.members[0].weights.dtype)
        return self.with_peaks([measure_peaks(member, features) for member in self.members])

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if name != "_compiled"}

    @functools.cached_property
    def _compiled(self) -> "_Compiled":
        return _Compiled(self)

    def outputs(self, values: Floats, n_jobs: int | None = 1) -> Doubles:
        """The outputs for a C-contiguous float matrix with the encoding's columns."""
        self.encoding.check(values)
        compiled = self._compiled
        out = np.empty((len(values), len(self.centres)))
        if len(values) <= compiled.slice_rows:
            compiled.fill(out, values)
        else:
            step = compiled.slice_rows
            parts = [slice(start, start + step) for start in range(0, len(values), step)]
            run_all([functools.partial(compiled.fill, out[p], values[p]) for p in parts], n_jobs)
        return out


class _Compiled:
    """A graph as the arrays of the prediction kernel, which only reads them."""

    def __init__(self, graph: Graph) -> None:
        weights = np.concatenate([member.weights for member in graph.members])
        self._program = Program(graph.encoding.n_features, weights.dtype, backward=False)
        members = []
        for member, share in zip(graph.members, graph.shares, strict=True):
            outputs = self._program.add_chain(member.layers)
            members.append((len(self._program), outputs, share))
        padded = buffer(len(weights), weights.dtype)
        padded[: len(weights)] = weights
        self._model = (
            COUNTING,
            *graph.encoding.encoder,
            self._program.ops(),
            padded,
            np.array(members, prediction.MEMBER),
            graph.centres.copy(),
            graph.scales.copy(),
        )
        n_products = sum(member.n_products for member in graph.members)
        self.slice_rows = whole_vectors(1 + _SLICE_WORK // (n_products + 1000))

    def fill(self, out: Doubles, values: Floats) -> None:
        program = self._program
        size = prediction.scratch_size(program.n_inputs, program.n_units, len(out))
        scratch = np.empty(size, program.dtype)
        if not prediction.predict(out, columns.flat(values), scratch, *self._model):
            raise InfiniteValueError("The table holds infinity.")
        callbacks.raise_pending()
