"""Made-up recordings of a motor's vibration, in three states and with a fault that is not one."""

import numpy as np
import polars as pl

STATES = ("idle", "running", "unbalanced")


def vibration(state, n_samples, rng):
    """Three axes. Each recording has a speed, a strength and a tilt of its own."""
    phase = rng.uniform(0.27, 0.33) * np.arange(n_samples)[:, None] + rng.uniform(0, 6, 3)
    strength = rng.uniform(0.8, 1.2) * {"running": 0.6, "unbalanced": 1.8}.get(state, 0)
    signal = strength * (np.sin(phase) + 0.2 * np.sin(2 * phase)) + rng.normal(0, 0.08, phase.shape)
    if state == "bearing":  # Each ball that strikes the crack makes the housing ring.
        since = (np.arange(n_samples) + rng.integers(23))[:, None] % 23
        signal += 0.7 * np.exp(-since / 4) * np.cos(2.6 * since)
    return signal + rng.normal([0, 0, 9.8], 0.03)


def motor_log(states, n_recordings, seed, n_samples=640):
    rng, parts = np.random.default_rng(seed), []
    for number, state in enumerate(list(states) * n_recordings):
        axes = pl.DataFrame(vibration(state, n_samples, rng), ["ax", "ay", "az"])
        parts.append(axes.with_columns(state=pl.lit(state), recording=number))
    return pl.concat(parts)
