"""Dynamic models made small: shrunk to 30 weights, linearised, and stepped one sample at a time.

Errors are those of a free run on a fresh recording, as shares of the output's deviation.
"""

import time

import numpy as np
from common import best_seconds, print_machine, print_table, use_one_core
from made_up_plants import PLANTS

import netwright as nw
from netwright.export.writing import dynamic_flash_bytes

N_SAMPLES, N_STEPS = 1000, 2000


def microseconds_a_step(model: nw.NARX, u: np.ndarray, y: np.ndarray) -> float:
    state, sample = model.initial_state(u[:50], y[:50]), (u[50], y[50])
    seconds = best_seconds(lambda: [model.step(state, *sample) for _ in range(N_STEPS)])
    return 1e6 * seconds / N_STEPS


def row(plant: object) -> list[str]:
    u, y = plant(N_SAMPLES, rng := np.random.default_rng(0))
    fresh_u, fresh_y = plant(N_SAMPLES, rng)
    size = y.std(axis=0)
    y, fresh_y = (each + rng.normal(0, 0.02 * size, y.shape) for each in (y, fresh_y))
    large = nw.identify(u, y, rng=0)
    started = time.perf_counter()
    small = nw.design.shrink(large, u, y, max_weights=30, rng=0)
    seconds = time.perf_counter() - started
    errors = [each.free_run(fresh_u, fresh_y).rmse for each in (large, small)]
    orders = [len(large.linearize(None, u.mean(0), minimal=each).A) for each in (False, True)]
    return [
        plant.__name__,
        f"{large.n_weights_} → {small.n_weights_}",
        " → ".join(f"{dynamic_flash_bytes(each.model_):,}" for each in (large, small)),
        " → ".join(f"{np.mean(each / size):.3f}" for each in errors),
        " → ".join(f"{np.mean(each.validation_rmse_ / size):.3f}" for each in (large, small)),
        f"{seconds:.1f}",
        f"{orders[0]} → {orders[1]}",
        " → ".join(f"{microseconds_a_step(each, u, y):.1f}" for each in (large, small)),
    ]


if __name__ == "__main__":
    use_one_core()
    print_machine()
    header = [
        "Plant",
        "Weights",
        "Flash, bytes",
        "Error",
        "Own estimate",
        "Shrink, s",
        "States, minimal",
        "Step, µs",
    ]
    print_table(header, map(row, PLANTS))
