"""Ant colony optimisation for continuous variables."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.options import Seed
from netwright.core.search_settings import ColonySettings
from netwright.engine.kernels.ants import sum_distances
from netwright.optimize.search import BoxSearch, Evaluate

_SUCCESS_RATE = 0.2
_ADAPTATION_RATE = 0.3
_POOLING = 0.2


@dataclass(kw_only=True)
class AntColonyMethod(ColonySettings):
    """Ants that sample around the best points of an archive: ACO_R (Socha and Dorigo 2008).

    An ant picks the point of rank l (from 0) among k with weight exp(−l² / 2q²k²), and draws each
    coordinate i from a Gaussian around it, with

        σᵢ = ξ · Σₑ |xₑᵢ − xₗᵢ| / (k − 1)

    The best k of the archive and the ants are kept.

    Parameters
    ----------
    archive_size, locality, spread
        k, q and ξ.
    adaptive
        In many dimensions those steps are too long, and some σᵢ shrink to nothing by chance. So ξ
        is lowered while fewer than one ant in five beats its guide, and each σᵢ is pooled a little
        with the others. Both set in gradually between 10 and 50 variables.
    """

    def __post_init__(self) -> None:
        self.check_search()

    def start(self, bounds: Any, x0: Any = None, rng: Seed = None) -> "Archive":
        return Archive(self, bounds, x0, rng)


class Archive(BoxSearch):
    """`population` is the archive, best first."""

    def __init__(self, method: AntColonyMethod, bounds: Any, x0: Any, rng: Seed) -> None:
        super().__init__(bounds, x0, rng, size=method.archive_size)
        self.method = method
        ranks = np.arange(method.archive_size)
        weights = np.exp(-0.5 * (ranks / (method.locality * method.archive_size)) ** 2)
        self._rank_edges = np.cumsum(weights)[:-1] / weights.sum()
        self._spread = method.spread
        self._free = self.box.span > 0
        self._adaptation = 0.0
        if method.adaptive:
            self._adaptation = float(np.interp(self._free.sum(), (10, 50), (0, 1)))

    @property
    def iteration_cost(self) -> int:
        return self.method.n_ants

    def _begin(self) -> None:
        self._keep_best(self.points, self.values)

    def _iterate(self, evaluate: Evaluate) -> None:
        ranks = self._rank_edges.searchsorted(self.rng.random(self.method.n_ants))
        guides = self.points[ranks]
        steps = self._deviations(guides) * self.rng.standard_normal(guides.shape)
        ants = self._confined(guides + steps)
        values = self._score(evaluate, ants)
        if self._adaptation:
            successes = np.count_nonzero(values <= self.values[ranks]) / len(ants)
            change = _ADAPTATION_RATE * (successes - self._adaptation * _SUCCESS_RATE)
            self._spread = min(self._spread * math.exp(change), self.method.spread)
        # The ants go first, so that they win ties and the archive can cross a plateau.
        self._keep_best(np.vstack([ants, self.points]), np.concatenate([values, self.values]))

    def _deviations(self, guides: Doubles) -> Doubles:
        sums = np.zeros_like(guides)
        sum_distances(self.points, guides, sums)
        if self._adaptation:
            shares = sums[:, self._free] / self.box.span[self._free]
            pooled = shares.mean(axis=1, keepdims=True) * self.box.span
            sums += self._adaptation * _POOLING * (pooled - sums)
        return sums * (self._spread / (self.method.archive_size - 1))

    def _keep_best(self, points: Doubles, values: Doubles) -> None:
        kept = values.argsort(kind="stable")[: self.method.archive_size]
        self.points, self.values = points[kept], values[kept]
