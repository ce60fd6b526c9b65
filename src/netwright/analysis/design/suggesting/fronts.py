"""Multi-objective search: trade-offs between objectives (aims), and the Pareto front."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from netwright.analysis.design.suggesting.region import Region
from netwright.core.arrays import Doubles, Indices

_SOFTNESS = 0.02  # Of a maximum over the aims, as a share of the front's extent.
_TIE_BREAK = 0.01  # The weight of the other aims, so that none is given away for nothing.
_TIE = 1e-3  # In standard deviations of an aim. A smaller gain is none.


@dataclass(frozen=True)
class Tradeoffs:
    """For each start of a search, how its objectives are combined into one cost to minimise.

    The cost is a weighted sum, plus the largest excess over a reference point if there is one.
    Weighted sums alone would miss the non-convex parts of a front (Wierzbicki 1980).
    """

    weights: Doubles  # Starts by aims.
    references: Doubles | None = None
    extents: Doubles | float = 1.0  # Of the front, in each aim.

    @classmethod
    def alike(cls, n_aims: int) -> Self:
        return cls(np.ones((1, n_aims)))

    @classmethod
    def ends(cls, n_aims: int) -> Self:
        """Each aim nearly alone."""
        return cls(np.eye(n_aims).clip(min=_TIE_BREAK))

    @classmethod
    def across(cls, front: Doubles, count: int, rng: np.random.Generator) -> Self:
        """References that are spread between the ends of a front found so far."""
        n_aims, extents = front.shape[1], np.ptp(front, axis=0).clip(min=10 * _TIE)
        shares = rng.dirichlet(np.ones(n_aims), count)
        if n_aims == 2:
            shares = np.linspace([0, 1], [1, 0], count + 2)[1:-1]
        references = front.min(axis=0) + (1 - shares) * extents
        return cls(np.tile(_TIE_BREAK / extents, (count, 1)), references, extents)

    def __len__(self) -> int:
        return len(self.weights)

    def only(self, which: Indices | list[int]) -> Self:
        references = None if self.references is None else self.references[which]
        return type(self)(self.weights[which], references, self.extents)

    def costs(self, aims: Doubles) -> tuple[Doubles, Doubles]:
        """Each point's cost, and its derivatives by the aims."""
        with np.errstate(invalid="ignore", over="ignore"):  # Such a point is never chosen.
            costs = (aims * self.weights).sum(axis=1)
            if self.references is None:
                return costs, np.broadcast_to(self.weights, aims.shape)
            excess = (aims - self.references) / self.extents / _SOFTNESS
            largest = np.logaddexp.reduce(excess, axis=1)
            shares = np.exp(excess - largest[:, None])
        return costs + _SOFTNESS * largest, self.weights + shares / self.extents


def unbeaten(aims: Doubles) -> Indices:
    """The non-dominated points, in order of the sum of their objectives."""
    left, kept = np.argsort(aims.sum(axis=1), kind="stable"), []
    while len(left):
        kept.append(left[0])
        left = left[(aims[left] < aims[left[0]] - _TIE).any(axis=1)]
    return np.array(kept, np.intp)


def spread_along(front: Doubles, points: Doubles, region: Region, n: int, apart: float) -> Indices:
    """Choose `n` points of a front from `unbeaten`: the first, the ends, then the widest gaps."""
    places = front / np.ptp(front, axis=0).clip(min=_TIE)
    wanted, gaps = [0, *front.argmin(axis=0).tolist()], np.full(len(front), np.inf)
    chosen: list[int] = []
    while len(chosen) < n and gaps.max() > 0:
        if gaps[at := wanted.pop(0) if wanted else int(gaps.argmax())] > 0:
            chosen.append(at)
            gaps = np.minimum(gaps, np.linalg.norm(places - places[at], axis=1))
            gaps[region.distances(points, points[at]) < apart] = 0
    return np.sort(chosen)
