"""Three ways to lay pheromone: Ant System, Ant Colony System and MAX-MIN Ant System."""

from dataclasses import dataclass

import numpy as np

from netwright.core.options import require_between, require_count
from netwright.optimize.ants import Colony, TourMethod, Trip
from netwright.optimize.assignment import Cities
from netwright.optimize.routes import Routes

# Arithmetic on float32 turns many times slower as it nears zero.
_FAINTEST_TRAIL = 1e-25


@dataclass(frozen=True, kw_only=True)
class AntSystem(TourMethod):
    """Ant System, in which every ant lays pheromone (Dorigo, Maniezzo and Colorni 1996).

        τ ← (1 − ρ)·τ + Σ 1/L over the tours that use the edge

    τ starts at the number of ants over the nearest-neighbour tour's length. By default ρ is 0.5,
    and there is an ant for each city, up to 100. `TourMethod` describes the options.
    """

    def _colony(self, routes: Routes, rng: np.random.Generator) -> Colony:
        return _AntSystemColony(self, routes, rng)


class _AntSystemColony(Colony):
    def __init__(self, method: AntSystem, routes: Routes, rng: np.random.Generator) -> None:
        n_ants = method.n_ants or min(routes.n_cities, 100)
        super().__init__(method, routes, rng, n_ants=n_ants, pheromone=n_ants)
        self._evaporation = method.evaporation or 0.5

    def _update_pheromone(self, trips: list[Trip], shortest: Trip) -> None:
        self.pheromone *= 1 - self._evaporation
        np.maximum(self.pheromone, _FAINTEST_TRAIL, out=self.pheromone)
        for trip in trips:
            self._lay(trip.tour, self._quality(trip))


@dataclass(frozen=True, kw_only=True)
class AntColonySystem(TourMethod):
    """Ant Colony System (Dorigo and Gambardella 1997).

    Ants remove pheromone from the edges that they use, and only the best tour adds any:

        τ ← (1 − ξ)·τ + ξ·τ₀ on the edges that an ant walks
        τ ← (1 − ρ)·τ + ρ/L on the edges of the best tour so far

    τ starts at τ₀, one over the number of cities times the nearest-neighbour tour's length. By
    default ρ is 0.1, and there are 10 ants. `TourMethod` describes the shared options.

    Parameters
    ----------
    greediness
        The chance that an ant takes the most attractive edge without a draw.
    wear
        ξ.
    """

    greediness: float = 0.9
    wear: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between("greediness", self.greediness, 0, 1)
        require_between("wear", self.wear, 0, 1)

    def _colony(self, routes: Routes, rng: np.random.Generator) -> Colony:
        return _AcsColony(self, routes, rng)


class _AcsColony(Colony):
    def __init__(self, method: AntColonySystem, routes: Routes, rng: np.random.Generator) -> None:
        self._base = 1 / routes.n_cities
        self._wear, self._evaporation = method.wear, method.evaporation or 0.1
        n_ants, greediness = method.n_ants or 10, method.greediness
        super().__init__(
            method, routes, rng, n_ants=n_ants, pheromone=self._base, greediness=greediness
        )

    def _walk(self) -> Cities:
        # An ant never meets its own edges again, so they can all wear once it is home.
        tour = super()._walk()
        self._lay(tour, self._wear * self._base, kept=1 - self._wear)
        return tour

    def _update_pheromone(self, trips: list[Trip], shortest: Trip) -> None:
        rate = self._evaporation
        self._lay(self.best.tour, rate * self._quality(self.best), kept=1 - rate)


@dataclass(frozen=True, kw_only=True)
class MaxMinAntSystem(TourMethod):
    """MAX-MIN Ant System (Stützle and Hoos 2000).

    Only the best ant lays pheromone, which is kept within limits:

        τ ← (1 − ρ)·τ + 1/L, clipped to [τmax / 2n, τmax], with τmax = 1 / (ρ·L_best)

    τ starts at τmax. The iteration's best ant takes turns with the best since the last restart.
    By default there are 25 ants, and ρ is 0.2 with local search and 0.02 without. `TourMethod`
    describes the shared options.

    Parameters
    ----------
    restart_after
        Reset τ after this many iterations without a shorter tour. The default is 10 / ρ.
    """

    restart_after: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.restart_after is not None:
            require_count("restart_after", self.restart_after)

    def _colony(self, routes: Routes, rng: np.random.Generator) -> Colony:
        return _MaxMinColony(self, routes, rng)


class _MaxMinColony(Colony):
    def __init__(self, method: MaxMinAntSystem, routes: Routes, rng: np.random.Generator) -> None:
        self._evaporation = method.evaporation or (0.2 if method.local_search else 0.02)
        self._restart_after = method.restart_after or round(10 / self._evaporation)
        n_ants = method.n_ants or 25
        super().__init__(method, routes, rng, n_ants=n_ants, pheromone=1 / self._evaporation)
        self._leader: Trip | None = None
        self._led_since = 0

    def _update_pheromone(self, trips: list[Trip], shortest: Trip) -> None:
        ceiling = self._quality(self.best) / self._evaporation
        if self._leader is None:
            self.pheromone.fill(ceiling)
        if self._leader is None or shortest.cost < self._leader.cost:
            self._leader, self._led_since = shortest, self.nit
        elif self.nit - self._led_since >= self._restart_after:
            self.pheromone.fill(ceiling)
            self._leader = None
            return
        chosen = shortest if self.nit % 2 else self._leader
        self.pheromone *= 1 - self._evaporation
        self._lay(chosen.tour, self._quality(chosen))
        self.pheromone.clip(ceiling / (2 * len(self.pheromone)), ceiling, out=self.pheromone)
