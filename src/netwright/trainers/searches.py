"""The global searches of `netwright.optimize` as trainers. They need no gradient."""

from abc import abstractmethod
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from netwright.core.arrays import Doubles, Floats
from netwright.core.memory import require_memory
from netwright.core.options import require_number
from netwright.core.search_settings import (
    AnnealingSettings,
    ColonySettings,
    GeneticSettings,
    SwarmSettings,
)
from netwright.engine.objectives.protocol import Objective
from netwright.trainers.base import FULL_BATCH, Trainer
from netwright.trainers.runs import GeneratedRun, Iterates, Run

if TYPE_CHECKING:
    from netwright.optimize.search import Method

_BYTES_PER_WEIGHT = 4000  # Several arrays, each with a number for every point of a population.


@dataclass(kw_only=True, repr=False)
class SearchTrainer(Trainer):
    """The base class of the trainers that use a global search and no gradient.

    An epoch is one iteration of the search, and the weights are the best point so far. These
    trainers suit networks of up to about a hundred weights, activations that have no derivative,
    and finding initial weights for another trainer, as in "pso+lm".

    Parameters
    ----------
    radius
        How far each weight may move from its initial value.
    """

    method: ClassVar[str]  # The class in `netwright.optimize`, whose settings a subclass shares.
    method_needs = FULL_BATCH
    uses_gradient = False

    epochs: int = 1000
    radius: float = 2.0
    patience: int | None = 200
    precision: str = "float32"

    def _method(self) -> "Method":
        from netwright import optimize  # Slow to import, and no default fit needs it.

        method = getattr(optimize, self.method)
        return method(**{field.name: getattr(self, field.name) for field in fields(method)})

    def check(self) -> None:
        super().check()
        require_number("radius", self.radius, 1e6)
        self.check_search()

    @abstractmethod
    def check_search(self) -> None: ...

    def work(self, n_weights: int, n_rows: int, n_outputs: int) -> float:
        return 10 * super().work(n_weights, n_rows, n_outputs)

    def begin(self, objective: Objective, parameters: Floats, rng: np.random.Generator) -> Run:
        what = f"A search among {objective.size:,} weights"
        require_memory(objective.size * _BYTES_PER_WEIGHT, what, "Use `trainer=adam`.")
        start = np.array(parameters, np.float64)
        return GeneratedRun(self._iterates(objective, start, rng), start)

    def _iterates(self, objective: Objective, start: Doubles, rng: np.random.Generator) -> Iterates:
        bounds = start[:, None] + [-self.radius, self.radius]
        search = self._method().start(bounds, x0=start, rng=rng)
        search.advance(objective.values)  # Scores the starting points.
        while True:
            search.advance(objective.values)
            yield search.x, search.fun


@dataclass(kw_only=True, repr=False)
class ParticleSwarm(SwarmSettings, SearchTrainer):
    """Particle swarm optimisation. See `optimize.ParticleSwarm` for the method and settings."""

    name, method = "pso", "ParticleSwarm"


@dataclass(kw_only=True, repr=False)
class AntColony(ColonySettings, SearchTrainer):
    """Ant colony optimisation. See `optimize.AntColony` for the method and settings."""

    name, method = "aco", "AntColony"

    epochs: int = 3000
    patience: int | None = 600


@dataclass(kw_only=True, repr=False)
class SimulatedAnnealing(AnnealingSettings, SearchTrainer):
    """Simulated annealing. See `optimize.SimulatedAnnealing` for the method and settings."""

    name, method = "annealing", "SimulatedAnnealing"

    epochs: int = 300
    patience: int | None = None  # While it is hot, the walk finds no better point for long spells.


@dataclass(kw_only=True, repr=False)
class GeneticAlgorithm(GeneticSettings, SearchTrainer):
    """A genetic algorithm. See `optimize.GeneticAlgorithm` for the method and settings."""

    name, method = "genetic", "GeneticAlgorithm"
