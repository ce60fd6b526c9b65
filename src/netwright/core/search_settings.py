"""The settings of the four global searches, which `optimize` and `trainers` both offer.

The classes of `optimize` say what each setting means. The fields are here because that package is
slow to import, and every fit imports the trainers.
"""

from dataclasses import dataclass
from typing import Literal, get_args

from netwright.core.errors import NetwrightError
from netwright.core.options import (
    require_between,
    require_choice,
    require_count,
    require_flag,
    require_number,
)

Topology = Literal["star", "ring", "wheel", "random"]


@dataclass(kw_only=True, repr=False)
class SwarmSettings:
    n_particles: int = 30
    topology: Topology = "star"
    n_neighbours: int | None = None
    inertia: float = 0.7298
    cognitive: float = 1.49618
    social: float = 1.49618
    max_speed: float = 0.2
    n_scouts: int = 3

    def check_search(self) -> None:
        require_count("n_particles", self.n_particles, 2)
        require_choice("topology", self.topology, get_args(Topology))
        require_between("inertia", self.inertia, 0, 1)
        require_between("cognitive", self.cognitive, 0, 4)
        require_number("social", self.social, below=4)
        require_number("max_speed", self.max_speed)
        require_between("max_speed", self.max_speed, 0, 1)
        require_count("n_scouts", self.n_scouts, 0)
        if self.n_neighbours is None:
            return
        if self.topology in ("star", "wheel"):
            raise NetwrightError("n_neighbours applies only to the ring and random topologies.")
        require_count("n_neighbours", self.n_neighbours)
        require_between("n_neighbours", self.n_neighbours, 1, self.n_particles - 1)
        if self.topology == "ring" and self.n_neighbours % 2:
            raise NetwrightError("In a ring n_neighbours must be even: half lie on each side.")


@dataclass(kw_only=True, repr=False)
class ColonySettings:
    n_ants: int = 10
    archive_size: int = 50
    locality: float = 0.1
    spread: float = 0.85
    adaptive: bool = True

    def check_search(self) -> None:
        require_count("n_ants", self.n_ants)
        require_count("archive_size", self.archive_size, 2)
        require_number("locality", self.locality)
        require_number("spread", self.spread, below=100)
        require_flag("adaptive", self.adaptive)


@dataclass(kw_only=True, repr=False)
class AnnealingSettings:
    temperature: float | None = None
    cooling: float = 0.95
    n_moves: int | None = None
    step: float = 0.1
    adaptive: bool = True

    def check_search(self) -> None:
        if self.temperature is not None:
            require_number("temperature", self.temperature)
        require_number("cooling", self.cooling)
        require_between("cooling", self.cooling, 0, 1)
        if self.n_moves is not None:
            require_count("n_moves", self.n_moves)
        require_number("step", self.step)
        require_between("step", self.step, 0, 1)
        require_flag("adaptive", self.adaptive)


@dataclass(kw_only=True, repr=False)
class GeneticSettings:
    population_size: int = 50
    tournament_size: int = 3
    crossover_rate: float = 0.9
    mutation_rate: float | None = None
    mutation_scale: float = 0.1
    adaptive: bool = True
    n_elites: int = 2

    def check_search(self) -> None:
        require_count("population_size", self.population_size, 2)
        require_count("tournament_size", self.tournament_size)
        require_between("tournament_size", self.tournament_size, 1, self.population_size)
        require_between("crossover_rate", self.crossover_rate, 0, 1)
        if self.mutation_rate is not None:
            require_between("mutation_rate", self.mutation_rate, 0, 1)
        require_number("mutation_scale", self.mutation_scale)
        require_between("mutation_scale", self.mutation_scale, 0, 1)
        require_flag("adaptive", self.adaptive)
        require_count("n_elites", self.n_elites, 0)
        require_between("n_elites", self.n_elites, 0, self.population_size - 1)
