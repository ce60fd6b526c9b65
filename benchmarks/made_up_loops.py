"""Linear plants under control, with disturbances, and their true step responses."""

from typing import Any, NamedTuple

import numpy as np
from made_up_plants import Array, Rng, smooth
from scipy.signal import lfilter


class Loop(NamedTuple):
    """y = B/A·u, under u = P·e + I·Σe - D·Δy with e = set-point - y."""

    name: str
    b: list[float]
    a: list[float]
    gains: tuple[float, float, float]
    n_steps: int = 30  # Of the step response that is compared.


LOOPS = (
    Loop("lag, P", [0, 0.1], [1, -0.9], (3, 0, 0)),
    Loop("lag, PI", [0, 0.1], [1, -0.9], (2, 0.2, 0)),
    Loop("falling lag, PI", [0, -0.6], [1, -0.8], (-0.4, -0.1, 0)),
    Loop("dead time, PI", [0] * 6 + [0.15], [1, -0.85], (0.6, 0.08, 0)),
    Loop("two lags, PID", [0, 0.02, 0.016], [1, -1.6, 0.63], (2, 0.15, 3)),
    Loop("resonance, PID", [0, 0.06, 0.05], [1, -1.7, 0.81], (0.6, 0.1, 3)),
    Loop("inverse response, PI", [0, -0.1, 0.15], [1, -1.5, 0.55], (0.6, 0.06, 0)),
    Loop("integrator, P", [0, 0.05], [1, -1], (4, 0, 0)),
    Loop("integrator, dead time, PI", [0, 0, 0, 0.05], [1, -1], (3, 0.1, 0)),
    Loop("motor, PID", [0, 0.01, 0.009], [1, -1.8, 0.8], (3, 0.05, 6)),
    Loop("unstable, P", [0, 0.1], [1, -1.05], (2, 0, 0), n_steps=20),
    Loop("unstable, dead time, PI", [0, 0, 0.1], [1, -1.03], (2.5, 0.1, 0), n_steps=20),
    Loop("upright pendulum, PID", [0, 0.005, 0.005], [1, -2.01, 1], (6, 0.1, 30), n_steps=15),
)
EXCITATIONS = ("set-point steps", "smooth set-point", "dither", "none")
DISTURBANCES = ("load", "drift", "sensor")


def set_point(excitation: str, n: int, rng: Rng) -> Array:
    if excitation == "set-point steps":
        return np.repeat(rng.uniform(-1, 1, n), rng.integers(20, 80, n))[:n]
    return 0.5 * smooth(n, rng, 0.1) if excitation == "smooth set-point" else np.zeros(n)


def record(
    loop: Loop, n: int, rng: Rng, excitation: str = "set-point steps", disturbance: str = "load"
) -> tuple[Array, Array, Array]:
    """u, y and the set-point. A load acts at the input, and a drift at the output."""
    (p, i, d), wanted = loop.gains, set_point(excitation, n, rng)
    dither = 0.3 * abs(p) * np.repeat(rng.choice([-1, 1], n), 4)[:n] * (excitation == "dither")
    coloured = lfilter([1], [1, -0.97], rng.normal(size=n))
    load = 0.03 * abs(p) * coloured * (disturbance == "load")
    noise = rng.normal(0, 0.03 if disturbance == "sensor" else 0.01, n)
    noise += 0.02 * coloured * (disturbance == "drift")
    back = max(len(loop.a), len(loop.b))
    u, y, x, driven = np.zeros((4, back + n))
    total = 0.0
    for step, t in enumerate(range(back, back + n)):
        x[t] = sum(b * driven[t - lag] for lag, b in enumerate(loop.b))
        x[t] -= sum(a * x[t - lag] for lag, a in enumerate(loop.a) if lag)
        y[t] = x[t] + noise[step]
        total += wanted[step] - y[t]
        u[t] = p * (wanted[step] - y[t]) + i * total - d * (y[t] - y[t - 1]) + dither[step]
        driven[t] = u[t] + load[step]
    return u[back:], y[back:], wanted


def step_error(model: Any, loop: Loop, size: float = 0.5) -> float:
    """The largest miss of a step response from rest, over the true one's largest size."""
    u = np.append(np.zeros(30), np.full(loop.n_steps + 1, size))
    truth = lfilter(loop.b, loop.a, u)
    return float(np.abs(model.simulate(u, np.zeros(30)) - truth).max() / np.abs(truth).max())
