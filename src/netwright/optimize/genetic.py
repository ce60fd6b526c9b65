"""A genetic algorithm on real vectors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.core.options import Seed
from netwright.core.search_settings import GeneticSettings
from netwright.optimize.search import BoxSearch, Evaluate

_SCALE_DRIFT = 0.5
_SMALLEST_SCALE = 1e-16
_FULL_SCALE_SHARE = 0.2


@dataclass(kw_only=True)
class GeneticAlgorithmMethod(GeneticSettings):
    """A genetic algorithm: selection, crossover and mutation (Holland 1975).

    Each parent is the best of a random tournament. A child takes each gene from either parent
    (uniform crossover), and some of its genes then get Gaussian noise.

    Parameters
    ----------
    crossover_rate
        The share of children with two parents; the others copy one.
    mutation_rate
        The chance that a gene mutates. By default one in ten, but at least one gene a child and at
        most five, on average.
    mutation_scale
        The standard deviation of the noise, as a share of each variable's range.
    adaptive
        Let children inherit their scale, times a log-normal factor, so that it evolves to suit the
        problem (after Schwefel 1981). One in five mutates at the full `mutation_scale`, to get out
        of local minima.
    n_elites
        How many of the best pass unchanged to the next generation.
    """

    def __post_init__(self) -> None:
        self.check_search()

    def start(self, bounds: Any, x0: Any = None, rng: Seed = None) -> "Generation":
        return Generation(self, bounds, x0, rng)


class Generation(BoxSearch):
    def __init__(self, method: GeneticAlgorithmMethod, bounds: Any, x0: Any, rng: Seed) -> None:
        size = method.population_size
        super().__init__(bounds, x0, rng, size=size)
        self.method = method
        self._scales = np.full(size, float(method.mutation_scale))
        n_genes = len(self.x)
        usual_rate = min(max(0.1, 1 / n_genes), 5 / n_genes)
        self._mutation_rate = usual_rate if method.mutation_rate is None else method.mutation_rate

    @property
    def iteration_cost(self) -> int:
        return self.method.population_size - self.method.n_elites

    def _iterate(self, evaluate: Evaluate) -> None:
        method, rng, n_children = self.method, self.rng, self.next_cost
        ranking = self.values.argsort(kind="stable")
        mothers, fathers = self._select(ranking), self._select(ranking)
        fathers = np.where(rng.random(n_children) < method.crossover_rate, fathers, mothers)
        shape = (n_children, len(self.x))
        children = np.where(rng.random(shape) < 0.5, self.points[mothers], self.points[fathers])

        inherited = scales = np.full(n_children, float(method.mutation_scale))
        if method.adaptive:
            inherited = np.sqrt(self._scales[mothers] * self._scales[fathers])
            inherited *= rng.lognormal(sigma=_SCALE_DRIFT, size=n_children)
            inherited = inherited.clip(_SMALLEST_SCALE, method.mutation_scale)
            scales = np.where(rng.random(n_children) < _FULL_SCALE_SHARE, scales, inherited)
        child, gene = np.nonzero(rng.random(shape) < self._mutation_rate)
        children[child, gene] += (
            rng.standard_normal(len(gene)) * scales[child] * self.box.span[gene]
        )
        on_walls, children = self.box.clip(children), self._confined(children)
        # A child that lands just off a wall goes on at the scale of that distance.
        child, gene = np.nonzero(children != on_walls)
        inherited[child] = abs(children - on_walls)[child, gene] / self.box.span[gene]

        values = self._score(evaluate, children)
        elites = ranking[: method.n_elites]
        self.points = np.vstack([self.points[elites], children])
        self.values = np.concatenate([self.values[elites], values])
        self._scales = np.concatenate([self._scales[elites], inherited])

    def _select(self, ranking: NDArray[np.intp]) -> NDArray[np.intp]:
        """One tournament winner for each child."""
        ranks = self.rng.integers(len(ranking), size=(self.method.tournament_size, self.next_cost))
        return ranking[ranks.min(axis=0)]
