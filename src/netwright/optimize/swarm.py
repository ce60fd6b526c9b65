"""Particle swarm optimisation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.core.options import Seed
from netwright.core.search_settings import SwarmSettings
from netwright.engine.kernels.swarm import choose_leaders, fly, remember, send_scouts
from netwright.optimize.search import BoxSearch, Evaluate


@dataclass(kw_only=True)
class ParticleSwarmMethod(SwarmSettings):
    """Particle swarm optimisation (Kennedy and Eberhart 1995).

    Each particle is drawn towards its own best point and that of its neighbours:

        v ← ω·v + c₁·r₁·(own best − x) + c₂·r₂·(neighbourhood best − x),   x ← x + v

    r₁ and r₂ are uniform on [0, 1), drawn for each coordinate. A particle that meets a wall stops
    on it, and turns back at half its speed.

    Parameters
    ----------
    topology
        Whom a particle sees besides itself. "star": all. "ring": those next to it. "wheel": only
        the hub, which sees all. "random": the other ends of links drawn anew in each iteration.
    n_neighbours
        For "ring", how many it sees, half on each side; for "random", how many on average.
        The default is 2.
    inertia, cognitive, social
        ω, c₁ and c₂.
    max_speed
        The longest step along an axis, as a share of that variable's range.
    n_scouts
        Extra points tried in each iteration: a neighbourhood's best with one coordinate drawn
        anew, which replaces that best if it is better. They free a swarm that has closed in too
        early. 0 gives the textbook method.
    """

    def __post_init__(self) -> None:
        self.check_search()

    def start(self, bounds: Any, x0: Any = None, rng: Seed = None) -> "Swarm":
        return Swarm(self, bounds, x0, rng)


class Swarm(BoxSearch):
    """`population` holds the particles' positions, and `links` the pairs that see each other."""

    def __init__(self, method: ParticleSwarmMethod, bounds: Any, x0: Any, rng: Seed) -> None:
        super().__init__(bounds, x0, rng, size=method.n_particles)
        self.method = method
        self.velocities = np.zeros_like(self.points)
        self.leaders = np.zeros(method.n_particles, dtype=np.intp)
        self.links = self._draw_links()
        self._owners = np.arange(self.iteration_cost, dtype=np.intp)
        self._coefficients = (
            float(method.inertia),
            float(method.cognitive),
            float(method.social),
            float(method.max_speed),
        )

    @property
    def iteration_cost(self) -> int:
        return self.method.n_particles + self.method.n_scouts

    def _begin(self) -> None:
        self.best_positions = self.points.copy()
        self.best_values = self.values.copy()

    def _iterate(self, evaluate: Evaluate) -> None:
        self._choose_leaders()
        size, low, high = self.method.n_particles, self.box.low, self.box.high
        points = np.empty((self.iteration_cost, len(low)))
        particles, scouts = points[:size], points[size:]
        particles[:] = self.points
        pulls, draws = self.rng.random((2, *particles.shape)), self.rng.random((len(scouts), 3))
        bests, leaders = self.best_positions, self.leaders
        fly(particles, self.velocities, bests, leaders, pulls, self._coefficients, low, high)
        send_scouts(scouts, self._owners[size:], bests, leaders, draws, low, high)
        values = self._score(evaluate, points)
        remember(points, values, self._owners, bests, self.best_values)
        self.points, self.values = particles, values[:size]

    def _choose_leaders(self) -> None:
        if self.method.topology == "star":
            self.leaders.fill(self.best_values.argmin())
            return
        if self.method.topology == "random":
            self.links = self._draw_links()
        choose_leaders(self.best_values, self.links, self.leaders)

    def _draw_links(self) -> NDArray[np.intp]:
        size, n_neighbours = self.method.n_particles, self.method.n_neighbours or 2
        match self.method.topology:
            case "ring":
                particles, steps = np.indices((size, n_neighbours // 2)).reshape(2, -1)
                return np.column_stack([particles, (particles + steps + 1) % size])
            case "wheel":
                return np.column_stack([np.zeros(size - 1, dtype=np.intp), np.arange(1, size)])
            case "random":
                return self.rng.integers(size, size=(size * n_neighbours // 2, 2), dtype=np.intp)
            case "star":  # All follow the same leader, so no link needs listing.
                return np.empty((0, 2), dtype=np.intp)
