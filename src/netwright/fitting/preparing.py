"""Rows of a problem, encoded for the engine."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from netwright.fitting.choices import BoundedOutput, Scaling
from netwright.fitting.problem import Problem, Settings
from netwright.fitting.recipe import Size
from netwright.fitting.rotation import Rotation
from netwright.fitting.scaling import Extent, Whole, learn_encoding, moments, reciprocal
from netwright.kernels.columns import Doubles
from netwright.kernels.matrices import Indices
from netwright.network.encoding import Encoding
from netwright.network.graph import Graph
from netwright.network.network import Network
from netwright.objectives.rows import Table

# Of the inputs and the targets, if the rows at hand are only a sample.
Wholes = tuple[Whole | None, Whole | None]


def _target_units(
    problem: Problem, rows: Indices, output: BoundedOutput | None, whole: Whole | None
) -> tuple[Doubles, Doubles]:
    if problem.classifies:
        return np.zeros(problem.n_outputs), np.ones(problem.n_outputs)
    extent = whole.extent if whole else Extent.of(problem.targets, rows)
    if output is None:
        return moments(problem.targets, rows, extent)
    low, high = output.target_range
    scales = extent.radii / ((high - low) / 2)
    return extent.middles - scales * (high + low) / 2, scales


@dataclass(frozen=True)
class Units:
    """How the user's inputs and targets map to those of the networks."""

    encoding: Encoding
    centres: Doubles
    scales: Doubles
    rotation: Rotation | None = None

    @classmethod
    def learn(
        cls,
        problem: Problem,
        rows: Indices,
        scaling: Scaling,
        output: BoundedOutput | None = None,
        wholes: Wholes = (None, None),
    ) -> Self:
        encoding = learn_encoding(problem.values, problem.n_codes, rows, scaling.name, wholes[0])
        rotation = None
        if scaling.rotates:
            features = encoding.encode(problem.values, rows, np.float64)
            whiten = scaling.name == "whiten"
            rotation = Rotation.learn(features, scaling.kept_variance, whiten=whiten)
        return cls(encoding, *_target_units(problem, rows, output, wholes[1]), rotation)

    @classmethod
    def suited(
        cls, problem: Problem, rows: Indices, settings: Settings, wholes: Wholes = (None, None)
    ) -> Self:
        usual = Scaling("robust" if settings.is_automatic else "standard")
        return cls.learn(problem, rows, settings.scaling or usual, settings.output, wholes)

    @classmethod
    def of(cls, graph: Graph) -> Self:
        return cls(graph.encoding, graph.centres, graph.scales)

    def open_ended(self) -> Self:
        """The same, but ready for what has been constant so far to vary in rows still to come."""
        encoding = self.encoding
        gains = np.where(encoding.gains, encoding.gains, 1 / np.maximum(abs(encoding.centres), 1))
        scales = np.where(self.scales, self.scales, np.maximum(abs(self.centres), 1))
        return replace(self, encoding=replace(encoding, gains=gains), scales=scales)

    def size(self, n_rows: int) -> Size:
        encoding, n_outputs = self.encoding, len(self.centres)
        if self.rotation:
            return Size(n_rows, self.rotation.axes.shape[1], encoding.n_numbers, n_outputs)
        counts = (encoding.n_codes == 0, encoding.flagged, encoding.n_codes)
        columns = np.concatenate([np.repeat(np.arange(len(count)), count) for count in counts])
        return Size(n_rows, len(columns), encoding.n_numbers, n_outputs, tuple(columns.tolist()))

    def table(
        self,
        problem: Problem,
        rows: Indices,
        weights: Doubles,
        dtype: DTypeLike,
        mean_weight: float | None = None,
    ) -> Table:
        """`mean_weight` is that of all rows, if these are only one block of them."""
        targets = problem.targets[rows]
        if problem.class_weights is None:
            targets = (targets - self.centres) * reciprocal(self.scales)
        else:
            weights = weights * problem.class_weights[problem.labels(rows)]
        inputs = self.encoding.encode(problem.values, rows, dtype)
        inputs = self.rotation.apply(inputs) if self.rotation else inputs
        shares = weights / (mean_weight or weights.mean())
        return Table(inputs, targets, shares, (self, problem, rows)).astype(dtype)

    def graph(self, members: tuple[Network, ...], shares: Doubles | None = None) -> Graph:
        shares = np.full(len(members), 1 / len(members)) if shares is None else shares
        members = tuple(map(self.rotation.absorbed, members)) if self.rotation else members
        return Graph(self.encoding, members, shares, self.centres, self.scales)
