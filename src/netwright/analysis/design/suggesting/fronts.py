"""Multi-objective search: trade-offs between objectives, and the Pareto front."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from netwright.analysis.design.suggesting.region import Region
from netwright.core.arrays import Doubles, Indices

_SOFTNESS = 0.02  # Of a maximum over the objectives, as a share of the front's extent.
_TIE_BREAK = 0.01  # The weight of the other objectives, so that none worsens for no gain.
_TIE = 1e-3  # In standard deviations of an objective. Smaller gains are ignored.


@dataclass(frozen=True)
class Tradeoffs:
    """For each start of a search, how its objectives are combined into one cost to minimise.

    The cost is a weighted sum, plus the largest excess over a reference point if there is one.
    Weighted sums alone would miss the non-convex parts of a front (Wierzbicki 1980).
    """

    weights: Doubles  # Starts by objectives.
    references: Doubles | None = None
    extents: Doubles | float = 1.0  # Of the front, in each objective.

    @classmethod
    def equal(cls, n_objectives: int) -> Self:
        return cls(np.ones((1, n_objectives)))

    @classmethod
    def ends(cls, n_objectives: int) -> Self:
        """One trade-off for each objective, in which the others only break ties."""
        return cls(np.eye(n_objectives).clip(min=_TIE_BREAK))

    @classmethod
    def across(cls, front: Doubles, count: int, rng: np.random.Generator) -> Self:
        """Reference points that are spread between the ends of a front found so far."""
        n_objectives, extents = front.shape[1], np.ptp(front, axis=0).clip(min=10 * _TIE)
        shares = rng.dirichlet(np.ones(n_objectives), count)
        if n_objectives == 2:
            shares = np.linspace([0, 1], [1, 0], count + 2)[1:-1]
        references = front.min(axis=0) + (1 - shares) * extents
        return cls(np.tile(_TIE_BREAK / extents, (count, 1)), references, extents)

    def __len__(self) -> int:
        return len(self.weights)

    def only(self, which: Indices | list[int]) -> Self:
        references = None if self.references is None else self.references[which]
        return type(self)(self.weights[which], references, self.extents)

    def costs(self, objectives: Doubles) -> tuple[Doubles, Doubles]:
        """Each point's cost, and its derivatives by the objectives."""
        with np.errstate(invalid="ignore", over="ignore"):  # Such a point is never chosen.
            costs = (objectives * self.weights).sum(axis=1)
            if self.references is None:
                return costs, np.broadcast_to(self.weights, objectives.shape)
            excess = (objectives - self.references) / self.extents / _SOFTNESS
            largest = np.logaddexp.reduce(excess, axis=1)
            shares = np.exp(excess - largest[:, None])
        return costs + _SOFTNESS * largest, self.weights + shares / self.extents


def non_dominated(objectives: Doubles) -> Indices:
    """The non-dominated points, in order of the sum of their objectives."""
    left, kept = np.argsort(objectives.sum(axis=1), kind="stable"), []
    while len(left):
        kept.append(left[0])
        left = left[(objectives[left] < objectives[left[0]] - _TIE).any(axis=1)]
    return np.array(kept, np.intp)


def spread_along(front: Doubles, points: Doubles, region: Region, n: int, apart: float) -> Indices:
    """Choose `n` points of a sorted front: the first, the ends, then those in the widest gaps."""
    places = front / np.ptp(front, axis=0).clip(min=_TIE)
    wanted, gaps = [0, *front.argmin(axis=0).tolist()], np.full(len(front), np.inf)
    chosen: list[int] = []
    while len(chosen) < n and gaps.max() > 0:
        if gaps[at := wanted.pop(0) if wanted else int(gaps.argmax())] > 0:
            chosen.append(at)
            gaps = np.minimum(gaps, np.linalg.norm(places - places[at], axis=1))
            gaps[region.distances(points, points[at]) < apart] = 0
    return np.sort(chosen)
