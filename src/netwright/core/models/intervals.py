"""Prediction intervals, and the kinds of new row that need wider ones."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import NetwrightError
from netwright.core.models.model import require_agreement
from netwright.core.models.storage import Json, TensorStore, get_graph, put_graph
from netwright.core.networks.graph import Graph
from netwright.core.options import require_number

Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Intervals:
    """Normalised conformal prediction intervals (Lei et al. 2018).

    boundᵖ = predictionᵖ ∓ quantile·exp(spread(values, prediction)), where p is `power` and `spread`
    is a network that predicts the logarithm of the error's size. A power below 1 suits a target
    that is never negative, and whose errors grow with its value.
    """

    spread: Graph
    limits: Doubles  # Two rows: the bounds to which the outputs of `spread` are clipped.
    # Shape (2, levels, targets), for the lower and the upper bound. Level i covers a fraction
    # (i + 1)/levels of the held-out errors.
    quantiles: Doubles
    n_rows: int  # The number of held-out rows.
    effective_size: int  # The equivalent number of independent rows.
    power: float = 1.0

    def __post_init__(self) -> None:
        width = len(self.spread.centres)
        n_sides, _, n_targets = self.quantiles.shape
        is_sound = 0 < self.effective_size <= self.n_rows and 0 < self.power <= 1
        if not (is_sound and self.limits.shape == (n_sides, n_targets) == (2, width)):
            raise NetwrightError("The parts of a model's intervals do not agree in size.")

    def bounds(
        self, values: Floats, predictions: Doubles, coverage: float, n_jobs: int | None = 1
    ) -> tuple[Doubles, Doubles]:
        below, above = self.quantiles_at(coverage)
        log_spreads = self.spread.outputs(np.hstack([values, predictions]), n_jobs)
        spreads = np.exp(np.clip(log_spreads, *self.limits))
        if self.power == 1:
            return predictions - below * spreads, predictions + above * spreads
        centres = np.maximum(predictions, 0) ** self.power
        low, high = np.maximum(centres - below * spreads, 0), centres + above * spreads
        return low ** (1 / self.power), high ** (1 / self.power)

    def quantiles_at(self, coverage: float) -> Doubles:
        """Two rows: how many spreads the bounds lie below and above each target's prediction."""
        require_number("coverage", coverage, 1)
        if (self.n_rows + 1) * coverage - 1e-9 > self.n_rows:
            raise NetwrightError(
                f"{self.n_rows} held-out rows support a coverage of at most "
                f"{math.floor(1000 * self.n_rows / (self.n_rows + 1)) / 1000}. "
                "Ask for a lower coverage, or fit on more rows."
            )
        size, n_levels = self.effective_size, self.quantiles.shape[1]
        rank = (size + 1) * coverage - 1e-9
        if rank <= size:
            rank = rank if n_levels > size else math.ceil(rank)
            return self.quantiles[:, math.ceil(rank * n_levels / size) - 1]
        # There are too few groups for this coverage, so extrapolate with Student's t distribution.
        from scipy.special import stdtrit

        wanted, reached = stdtrit(size, (1 + np.array([coverage, size / (size + 1)])) / 2)
        return self.quantiles[:, -1] * wanted / reached

    def to_json(self, tensors: TensorStore) -> Json:
        return {
            "spread": put_graph(self.spread, tensors),
            "limits": tensors.put(self.limits),
            "quantiles": tensors.put(self.quantiles),
            "n_rows": self.n_rows,
            "effective_size": self.effective_size,
            "power": self.power,
        }

    @classmethod
    def from_json(cls, data: Json, tensors: TensorStore, graph: Graph) -> Self:
        """Read the intervals, and check them against the graph of their model."""
        spread, n_outputs = get_graph(data["spread"], tensors), len(graph.centres)
        n_codes = graph.encoding.n_codes.tolist() + [0] * n_outputs
        require_agreement(spread.encoding.n_codes.tolist() == n_codes, "intervals")
        require_agreement(len(spread.centres) == n_outputs, "intervals")
        arrays = tensors.get(data["limits"]), tensors.get(data["quantiles"])
        sizes = int(data["n_rows"]), int(data["effective_size"])
        return cls(spread, *arrays, *sizes, float(data["power"]))


class Boxes(NamedTuple):
    """The rows that lie in any one box: low <= value <= high in each of these columns.

    Where a box has NaN for its ends, the value must be missing.
    """

    columns: Indices
    lows: Doubles  # Boxes by columns.
    highs: Doubles


@dataclass(frozen=True)
class KnownRange:
    """The rows whose value in one column lies in a known range, of group codes or of dates."""

    column: int
    low: float
    high: float

    def holds(self, values: Floats) -> Flags:
        return (values[:, self.column] >= self.low) & (values[:, self.column] <= self.high)

    def boxes(self) -> Boxes:
        return Boxes(np.array([self.column]), np.array([[self.low]]), np.array([[self.high]]))


@dataclass(frozen=True, eq=False)
class KnownSettings:
    """The rows at one of the settings of a designed experiment."""

    levels: tuple[Doubles, ...]  # Each column's, in rising order.
    cells: Indices  # For each setting that was run, the number of its level in each column.

    def holds(self, values: Floats) -> Flags:
        matches = np.ones((len(values), len(self.cells)), bool)
        for column, levels, numbers in zip(values.T, self.levels, self.cells.T, strict=True):
            is_level = np.isclose(column[:, None], levels, 0, _slack(levels), equal_nan=True)
            matches &= is_level[:, numbers]
        return np.asarray(matches.any(axis=1))

    def boxes(self) -> Boxes:
        pairs = list(zip(self.levels, self.cells.T, strict=True))
        middles = np.column_stack([levels[numbers] for levels, numbers in pairs])
        slack = np.column_stack([_slack(levels)[numbers] for levels, numbers in pairs])
        return Boxes(np.arange(len(pairs)), middles - slack, middles + slack)


def _slack(levels: Doubles) -> Doubles:
    """The tolerance for matching a level that was rounded to float32 or in a printed table."""
    numbers = np.nan_to_num(levels)
    return 1e-6 * (np.ptp(numbers) + abs(numbers))


@dataclass(frozen=True, eq=False)
class Novelty:
    """A way for a row to be new, such as its group or date, and the intervals for such rows."""

    known: KnownRange | KnownSettings
    intervals: Intervals

    def to_json(self, tensors: TensorStore) -> Json:
        header = {"intervals": self.intervals.to_json(tensors)}
        if isinstance(known := self.known, KnownRange):
            return header | {"range": [known.column, known.low, known.high]}
        levels = [tensors.put(each) for each in known.levels]
        return header | {"levels": levels, "cells": tensors.put(known.cells)}

    @classmethod
    def from_json(cls, data: Json, tensors: TensorStore, graph: Graph) -> Self:
        intervals = Intervals.from_json(data["intervals"], tensors, graph)
        n_columns = len(graph.encoding.n_codes)
        if "range" in data:
            column, low, high = data["range"]
            require_agreement(0 <= int(column) < n_columns, "intervals")
            return cls(KnownRange(int(column), float(low), float(high)), intervals)
        levels = tuple(tensors.get(at, finite=False).ravel() for at in data["levels"])
        cells = tensors.get(data["cells"], np.intp)
        require_agreement(cells.shape[1:] == (len(levels),) == (n_columns,), "intervals")
        require_agreement(((cells >= 0) & (cells < list(map(len, levels)))).all(), "intervals")
        return cls(KnownSettings(levels, cells), intervals)
