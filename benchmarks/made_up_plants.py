"""Plants from their equations. Each takes a length and a generator, and gives (u, y)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.signal import butter, lfilter

Array = NDArray[np.float64]
Rng = np.random.Generator


def steps(n: int, rng: Rng, longest: int, low: float = -1, high: float = 1) -> Array:
    return np.repeat(rng.uniform(low, high, n), rng.integers(1, longest + 1, n))[:n]


def smooth(n: int, rng: Rng, band: float) -> Array:
    noise = lfilter(*butter(3, band), rng.normal(size=n + 200))[200:]
    return noise / np.sqrt(band)


def integrated(
    slope: Callable[[Array, float], list[float]], u: Array, start: list[float], dt: float
) -> Array:
    """The states under each input in turn, by the midpoint rule in four steps a sample."""
    state, states = np.array(start, float), []
    for value in u:
        states.append(state)
        for _ in range(4):
            state = state + dt / 4 * np.array(
                slope(state + dt / 8 * np.array(slope(state, value)), value)
            )
    return np.array(states)


def heat_exchanger(n: int, rng: Rng) -> tuple[Array, Array]:
    u = steps(n, rng, 15, 0, 1)
    return u, lfilter([0] * 6 + [0.06], [1, -1.5, 0.56], u**2)


def ph_probe(n: int, rng: Rng) -> tuple[Array, Array]:
    u = steps(n, rng, 12)
    return u, np.arcsinh(8 * lfilter([0, 0.25], [1, -0.75], u))


def valve(n: int, rng: Rng) -> tuple[Array, Array]:
    u = steps(n, rng, 8)
    return u, lfilter([0, 0.2, 0.1], [1, -1.4, 0.65], np.clip(u, -0.7, 0.7) - np.clip(u, -0.2, 0.2))


def duffing(n: int, rng: Rng) -> tuple[Array, Array]:
    u = 0.7 * smooth(n, rng, 0.25)
    return u, integrated(lambda x, f: [x[1], f - 0.4 * x[1] - x[0] - x[0] ** 3], u, [0, 0], 0.4)[
        :, 0
    ]


def pendulum(n: int, rng: Rng) -> tuple[Array, Array]:
    u = steps(n, rng, 10, -0.65, 0.65)
    return u, integrated(lambda x, f: [x[1], f - 0.6 * x[1] - np.sin(x[0])], u, [0, 0], 0.4)[:, 0]


def two_tanks(n: int, rng: Rng) -> tuple[Array, Array]:
    def slope(levels: Array, pump: float) -> list[float]:
        upper, lower = np.sqrt(np.maximum(levels, 0))
        return [pump - upper, upper - lower]

    u = steps(n, rng, 30, 0.2, 1.5)
    return u, integrated(slope, u, [0.7, 0.7], 0.3)[:, 1]


def reactor(n: int, rng: Rng) -> tuple[Array, Array]:
    """Van de Vusse's, whose gain changes sign."""
    u = steps(n, rng, 15, 0.1, 3)
    return u, integrated(
        lambda x, f: [
            f * (10 - x[0]) - x[0] * (0.83 + 0.17 * x[0]),
            0.83 * x[0] - (1.67 + f) * x[1],
        ],
        u,
        [3, 1],
        0.1,
    )[:, 1]


def motor_angle(n: int, rng: Rng) -> tuple[Array, Array]:
    u = steps(n, rng, 12)
    return u, integrated(lambda x, f: [x[1], f - x[1] - 0.2 * np.tanh(5 * x[1])], u, [0, 0], 0.3)[
        :, 0
    ]


def resonance(n: int, rng: Rng) -> tuple[Array, Array]:
    u = rng.normal(size=n)
    return u, lfilter([0, 1, 0.5], np.convolve([1, -1.6, 0.9], [1, -0.4, 0.7]), u)


def mixer(n: int, rng: Rng) -> tuple[Array, Array]:
    u = np.column_stack([steps(n, rng, 12, 0.2, 1) for _ in range(2)])
    return u, lfilter([0, 0, 0.3], [1, -0.7], np.column_stack([u.sum(1), u[:, 0] / u.sum(1)]), 0)


PLANTS = (
    heat_exchanger,
    ph_probe,
    valve,
    duffing,
    pendulum,
    two_tanks,
    reactor,
    motor_angle,
    resonance,
    mixer,
)
