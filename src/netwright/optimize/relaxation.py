"""Continuous-time Hopfield networks, which run downhill on a quadratic energy."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import OptimizeResult
from scipy.special import expit

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.memory import require_memory
from netwright.core.options import (
    Seed,
    as_floats,
    generator,
    require_choice,
    require_count,
    require_number,
)

_SIGMOID_WIDTH = 0.02  # A unit's output is V = σ(u/0.02).
_STEP, _STEPS = 1e-3, 3000
_STIFFNESS = 70  # The largest eigenvalue that such a step keeps stable, halved.
_STAGES, _NOISE = 30, 0.01
_MAX_CITIES = 30


def _square(name: str, matrix: Any) -> Any:
    matrix = (
        sparse.csr_array(matrix, dtype=float)
        if sparse.issparse(matrix)
        else as_floats(name, matrix)
    )
    if matrix.ndim != 2 or not 0 < matrix.shape[0] == matrix.shape[1]:
        raise NetwrightError(f"{name} must be a square matrix, and its shape is {matrix.shape}.")
    if not np.isfinite(abs(matrix).max()):
        raise NetwrightError(f"{name} must hold finite numbers.")
    return matrix


def _vector(name: str, values: Any, size: int) -> Doubles:
    vector = as_floats(name, values)
    if vector.shape not in ((), (size,)) or not np.isfinite(vector).all():
        raise NetwrightError(f"{name} must be a finite number for each of {size} units.")
    return vector + np.zeros(size)


def _integrate(
    weights: Any,
    currents: Doubles,
    u: Doubles,
    activation: Callable[[Doubles], Doubles],
    step: float,
    method: str,
) -> Iterator[Doubles]:
    """The potentials after each step of du/dt = -u + W·activation(u) + I. Runs are columns."""

    def slope(u: Doubles) -> Doubles:
        return weights @ activation(u) + currents - u

    while True:
        rate = slope(u)
        if method == "rk4":
            second = slope(u + step / 2 * rate)
            third = slope(u + step / 2 * second)
            rate = (rate + 2 * (second + third) + slope(u + step * third)) / 6
        yield (u := u + step * rate)


def hopfield_dynamics(
    weights: Any,
    currents: Any,
    u0: Any,
    steps: int = 1000,
    *,
    tau: float = 1.0,
    dt: float | None = None,
    activation: Callable[[Doubles], Doubles] = np.tanh,
    method: str = "rk4",
) -> Doubles:
    """Simulate a continuous Hopfield network: τ·du/dt = -u + W·activation(u) + I (Hopfield 1984).

    With symmetric weights and an increasing activation, the potentials u come to rest.

    Parameters
    ----------
    weights
        The square matrix W, dense or sparse.
    currents, u0
        The input currents I and the initial potentials: one number, or one for each unit.
    steps
        The number of time steps.
    tau
        The time constant τ.
    dt
        The length of a step. The default is τ/100.
    activation
        The units' activation function.
    method
        The integrator: "rk4" or "euler".

    Returns
    -------
    ndarray
        The potentials at the times 0, dt, ..., steps·dt, with a row for each time.
    """
    weights = _square("weights", weights)
    size = weights.shape[0]
    currents, u0 = _vector("currents", currents, size), _vector("u0", u0, size)
    require_count("steps", steps)
    require_number("tau", tau)
    if dt is not None:
        require_number("dt", dt, 2 * tau)  # Beyond, even a lone unit's decay is unstable.
    require_choice("method", method, ("rk4", "euler"))
    require_memory(8 * steps * size, f"A path of {steps:,} steps", "Take fewer steps.")
    flow = _integrate(weights, currents, u0, activation, 0.01 if dt is None else dt / tau, method)
    return np.vstack([u0, np.fromiter(flow, (np.float64, (size,)), steps)])


def _downhill(
    quadratic: Any, linear: Doubles, u: Doubles, steps: int, step: float = _STEP
) -> Doubles:
    """Integrate du/dt = -u - ∂E/∂V from each column of potentials, and return where it ends."""
    flow = _integrate(
        -quadratic, -linear[:, None], u, lambda u: expit(u / _SIGMOID_WIDTH), step, "euler"
    )
    return next(itertools.islice(flow, steps - 1, None))


def hopfield_minimize(
    quadratic: Any, linear: Any = 0.0, *, runs: int = 20, steps: int = _STEPS, rng: Seed = None
) -> OptimizeResult:
    """Search for the vector x of zeros and ones with the lowest energy ½xᵀQx + cᵀx.

    A continuous Hopfield network starts near the middle of the unit cube and descends into a
    corner. Like any local search, it may miss the best one.

    Parameters
    ----------
    quadratic, linear
        The matrix Q, dense or sparse, and the vector c. Add any constraints as squared penalties.
    runs
        The number of random starts.
    steps
        The number of time steps in each run.
    rng
        A seed or a NumPy Generator.

    Returns
    -------
    OptimizeResult
        The best `x` and its energy `fun`. `states` and `energies` hold those of every run.
    """
    quadratic = _square("quadratic", quadratic)
    size, diagonal = quadratic.shape[0], quadratic.diagonal()
    linear = _vector("linear", linear, size)
    require_count("runs", runs)
    require_memory(64 * runs * size, f"{runs:,} runs", "Ask for fewer.")
    require_count("steps", steps, _STAGES)
    # At the corners x² = x, so the diagonal is free to choose. A large one makes the energy a
    # bowl, and shrinking it lets the units decide one after another.
    couplings = quadratic / 2 + quadratic.T / 2 - sparse.diags_array(diagonal)
    pulls, rng = linear + diagonal / 2, generator(rng)
    gain = _STIFFNESS / (abs(couplings).sum(axis=1).max() or abs(pulls).max() or 1)
    u = np.zeros((size, runs))
    for bowl in [*_STIFFNESS * np.geomspace(1, 0.003, _STAGES - 3), 0, 0, 0]:
        u += rng.normal(0, _NOISE, u.shape)
        curved = gain * couplings + bowl * sparse.eye_array(size)
        u = _downhill(curved, gain * pulls - bowl / 2, u, steps // _STAGES)
    states = (u.T > 0).astype(np.intp)
    energies = np.einsum("ri,ir->r", states, quadratic @ states.T) / 2 + states @ linear
    best = energies.argmin()
    return OptimizeResult(
        x=states[best],
        fun=float(energies[best]),
        states=states,
        energies=energies,
        nit=steps,
        success=True,
    )


def tour_energy(distances: Doubles, penalty: float, push: float) -> tuple[Doubles, Doubles, float]:
    """Q, c and the constant of an energy over V[city, position], which is a tour's length there.

    It adds ½·penalty·(sum - 1)² for each city and position, and ½·push·V(1 - V) for each unit.
    """
    n = len(distances)
    ones, same, kron = np.ones((n, n)), np.eye(n), np.kron
    legs = kron(distances, np.roll(same, 1, axis=1))
    sums = kron(same, ones) + kron(ones, same)
    quadratic = penalty * sums + legs + legs.T - push * np.eye(n * n)
    return quadratic, np.full(n * n, push / 2 - 2 * penalty), penalty * n


def hopfield_tour(
    distances: Any,
    *,
    penalty: float = 2.0,
    push: float = 1.0,
    runs: int = 10,
    steps: int = _STEPS,
    rng: Seed = None,
) -> OptimizeResult:
    """Find a short closed tour with the network of Hopfield and Tank (1985).

    It is here for teaching. `ant_tour` finds much shorter tours.

    Parameters
    ----------
    distances
        A square matrix of finite costs between 4 to 30 cities. The diagonal is not read.
    penalty
        The penalty for a city or a position that is not used exactly once, as a multiple of the
        longest distance.
    push
        How strongly the units are driven to 0 or 1.
    runs
        The number of random starts. If none ends in a valid tour, as many start again with a
        stronger push, in up to ten attempts.
    steps
        The number of time steps in each run.
    rng
        A seed or a NumPy Generator.

    Returns
    -------
    OptimizeResult
        The order of the cities `x` and its length `fun`. `lengths` holds those of all valid runs.
    """
    distances = as_floats("distances", distances)
    if distances.ndim == 2:
        np.fill_diagonal(distances, 0)
    n, rng = len(_square("distances", distances)), generator(rng)
    if not 4 <= n <= _MAX_CITIES or distances.min() < 0:
        raise NetwrightError(
            f"A Hopfield network takes 4 to {_MAX_CITIES} cities, and no negative distance. For "
            "any other problem, use ant_tour."
        )
    require_number("penalty", penalty)
    require_number("push", push, zero=True)
    require_count("steps", steps)
    require_count("runs", runs)
    require_memory(64 * runs * n * n, f"{runs:,} runs", "Ask for fewer.")
    scaled = distances / (distances.max() or 1)
    for attempt in range(1, 11):
        quadratic, linear, _ = tour_energy(scaled, penalty, push + (attempt - 1) / 4)
        u = rng.uniform(-0.002, 0.002, (n * n, runs)) - _SIGMOID_WIDTH * np.log(
            n - 1
        )  # So V is near 1/n.
        u = _downhill(quadratic, linear, u, steps, _STEP * min(1, 4 / penalty))
        grids = (u.T > 0).reshape(runs, n, n)
        is_tour = ((grids.sum(axis=1) == 1) & (grids.sum(axis=2) == 1)).all(axis=1)
        if len(tours := grids[is_tour].argmax(axis=1)):
            lengths = distances[tours, np.roll(tours, -1, axis=1)].sum(axis=1)
            best = tours[lengths.argmin()]
            tour = np.roll(best, -best.argmin())
            return OptimizeResult(
                x=tour, fun=float(lengths.min()), lengths=lengths, nit=attempt * steps, success=True
            )
    raise NetwrightError("No run ended in a tour. Raise `penalty=`, `push=` or `steps=`.")
