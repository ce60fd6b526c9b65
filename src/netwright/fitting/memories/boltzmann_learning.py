"""Boltzmann learning: each weight follows its correlation when clamped, minus that when free."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit, softmax

from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import DivergenceError, NetwrightError
from netwright.core.options import (
    as_floats,
    require_choice,
    require_count,
    require_flag,
    require_number,
)
from netwright.engine.kernels.gibbs import CHAINS
from netwright.fitting.memories.boltzmann_sampling import (
    MAX_LISTED,
    QUICKLY_LISTED,
    Machine,
    state_numbers,
)

Flags = NDArray[np.bool_]
_STEPS, _STARTS = 2000, 8
_MAX_WEIGHT = 1e6


def schedule(temperatures: Any, sweeps: int) -> Doubles:
    """The temperature of each sweep. It falls geometrically for half the sweeps, and then stays."""
    require_count("sweeps", sweeps)
    ends = as_floats("temperatures", temperatures)
    if ends.shape != (2,) or not 0 < ends[1] <= ends[0] < np.inf:
        raise NetwrightError(
            f"temperatures must be a start and a lower end above 0, like (10, 1): {temperatures!r}."
        )
    return ends[1] * (ends[0] / ends[1]) ** np.linspace(-1, 1, sweeps)[::-1].clip(0)


def mask_of(connections: Any, n_visible: int, size: int) -> Flags:
    """Which pairs of units are joined."""
    is_visible = np.arange(size) < n_visible
    if isinstance(connections, str):
        require_choice("connections, unless a matrix,", connections, ("full", "restricted"))
        mask = (is_visible != is_visible[:, None]) | (connections == "full")
    else:
        mask = as_floats("connections", connections)
        if mask.shape != (size, size):
            raise NetwrightError(
                f"connections needs a row and a column for each of {n_visible} visible and then "
                f"{size - n_visible} hidden units, and its shape is {mask.shape}."
            )
        if not np.isin(mask, (0, 1)).all() or (mask != mask.T).any():
            raise NetwrightError("connections must be a symmetric matrix of booleans.")
    return (mask != 0) & ~np.eye(size, dtype=bool)


@dataclass(frozen=True)
class LearningSettings:
    """None leaves a choice to the size of the job."""

    mask: Flags
    temperatures: Doubles
    method: str
    epochs: Any
    learning_rate: Any
    momentum: float
    centred: bool

    def __post_init__(self) -> None:
        require_choice("method", self.method, ("auto", "exact", "sampled"))
        if self.epochs is not None:
            require_count('epochs, unless "auto",', self.epochs, 0)
        if self.learning_rate is not None:
            require_number('learning_rate, unless "auto",', self.learning_rate)
        require_number("momentum", self.momentum, 1, zero=True)
        require_flag("centred", self.centred)
        if self.method == "exact" and len(self.mask) > MAX_LISTED:
            raise NetwrightError(
                f"Exact phases list every state, so they take at most {MAX_LISTED} units, and "
                f"this machine has {len(self.mask)}. Set `method=sampled`."
            )

    @property
    def is_exact(self) -> bool:
        return self.method == "exact" or (
            self.method == "auto" and len(self.mask) <= QUICKLY_LISTED
        )


def exact_difference(machine: Machine, counts: Indices, temperature: float) -> Doubles:
    """⟨ssᵀ⟩ clamped less free, given how often each visible state occurs."""
    table = (machine.all_energies() / -temperature).reshape(len(counts), -1)
    probabilities, seen = -softmax(table), np.flatnonzero(counts)
    probabilities[seen] += softmax(table[seen], axis=1) * (counts[seen, None] / counts.sum())
    return machine.correlations(probabilities)


def sampled_difference(
    machine: Machine, patterns: Flags, temperatures: Doubles, rng: np.random.Generator
) -> Doubles:
    """The same from two annealings. A few patterns are repeated, to fill the chains."""
    patterns = np.tile(patterns, (CHAINS // len(patterns), 1))
    units, n_visible = np.arange(len(machine.biases)), patterns.shape[1]
    starts = rng.integers(2, size=(CHAINS, len(units)), dtype=np.uint8)
    free = machine.annealed(starts, units, temperatures, rng)
    starts = np.hstack([patterns, starts[: len(patterns), n_visible:]])
    clamped = machine.annealed(starts, units[n_visible:], temperatures, rng)
    return (clamped.T @ clamped / len(clamped) - free.T @ free / CHAINS).astype(np.float64)


def _centred(difference: Doubles, means: Doubles, mask: Flags) -> Doubles:
    """The same step, taken as if each unit had a mean of zero (Montavon and Müller 2012)."""
    pull = np.outer(difference.diagonal(), means)
    step = (difference - (pull + pull.T)) * mask
    np.fill_diagonal(step, difference.diagonal() - step @ means)
    return step


class _Learner:
    """One machine in training. Since s² = s, its biases learn as the diagonal of its weights."""

    def __init__(
        self, patterns: Flags, settings: LearningSettings, rng: np.random.Generator
    ) -> None:
        (count, n_visible), size = patterns.shape, len(settings.mask)
        self._patterns, self._settings, self._rng = patterns, settings, rng
        self._means = np.append(
            (patterns.sum(axis=0) + 1) / (count + 2), [0.5] * (size - n_visible)
        )
        upper = np.triu(rng.normal(0, 0.1 / np.sqrt(size), (size, size)), 1) * settings.mask
        self._both = upper + upper.T + np.diag(settings.temperatures[-1] * logit(self._means))
        self._move, self._learns = np.zeros((size, size)), settings.mask | np.eye(size, dtype=bool)
        self._rate = settings.learning_rate or min(0.1, 4 / self._learns.sum(axis=1).mean())
        self._per_epoch = 1 if settings.is_exact else -(-count // CHAINS)
        self.epochs = -(-_STEPS // self._per_epoch) if settings.epochs is None else settings.epochs
        self.mismatches: list[float] = []

    @property
    def machine(self) -> Machine:
        weights = (self._both + self._both.T) / 2  # Rounding may have set the halves apart.
        return Machine(weights * self._settings.mask, weights.diagonal().copy())

    @functools.cached_property
    def _counts(self) -> Indices:
        return np.bincount(state_numbers(self._patterns), minlength=2 ** self._patterns.shape[1])

    def likelihood(self) -> float:
        n_visible, temperature = self._patterns.shape[1], self._settings.temperatures[-1]
        return float(self._counts @ self.machine.log_probabilities(n_visible, temperature))

    def _differences(self) -> Iterator[tuple[Doubles, float]]:
        """Those of one epoch, each with its fraction of the rate."""
        heat, rng = self._settings.temperatures, self._rng
        if self._settings.is_exact:
            yield exact_difference(self.machine, self._counts, heat[-1]), 1.0
            return
        batches = np.array_split(rng.permutation(len(self._patterns)), self._per_epoch)
        for number, batch in enumerate(batches):
            # Steps shrink over the second half of training, so that their noise dies away.
            left = 1 - (len(self.mismatches) + number / len(batches)) / self.epochs
            yield (
                sampled_difference(self.machine, self._patterns[batch], heat, rng),
                min(2 * left, 1),
            )

    def train_until(self, epoch: int) -> None:
        settings = self._settings
        while len(self.mismatches) < epoch:
            squares = 0.0
            for difference, fraction in self._differences():
                difference *= self._learns
                squares += float(np.vdot(difference, difference))
                step = (
                    _centred(difference, self._means, settings.mask)
                    if settings.centred
                    else difference
                )
                self._move = settings.momentum * self._move + self._rate * fraction * step
                self._both += self._move
            self.mismatches.append((squares / self._per_epoch / self._learns.sum()) ** 0.5)
            if not abs(self._both).max() < _MAX_WEIGHT:
                raise DivergenceError("The weights grew without bound. Lower `learning_rate=`.")


def learn(
    patterns: Flags, settings: LearningSettings, rng: np.random.Generator
) -> tuple[Machine, list[float]]:
    """Train a machine. Return it, and the size of the gap between its two phases in each epoch.

    Hidden units can settle on a code that confuses patterns. That shows early in training, so if
    the likelihood can be computed exactly, several starts are tried and only the best continues.
    """
    races = patterns.shape[1] < len(settings.mask) <= QUICKLY_LISTED
    learners = [_Learner(patterns, settings, rng) for _ in range(_STARTS if races else 1)]
    for learner in learners:
        learner.train_until(learner.epochs // _STARTS)
    best = max(learners, key=_Learner.likelihood) if races else learners[0]
    best.train_until(best.epochs)
    return best.machine, best.mismatches
