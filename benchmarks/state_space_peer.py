"""jax-sysid on a measured record: python benchmarks/state_space_peer.py FOLDER [--only NAME]

FOLDER is as for identification.py, which gives our own errors. The model is a linear state-space
one plus a small network in each equation, trained by Adam and then L-BFGS-B on the whole record.
Its first test state is fitted to the same warm-up. jax-sysid pins an old JAX, so this script
imports nothing of ours, and can run in an environment of its own.
"""

import argparse
import contextlib
import io
import time
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax_sysid.models import Model

N_STATES, N_UNITS, WARM_UP = 2, 8, 50


def state(x: Any, u: Any, params: list[Any]) -> Any:
    a, b, _, into, bias, out, *_ = params
    return a @ x + b @ u + out @ jnp.tanh(into @ jnp.append(x, u) + bias)


def output(x: Any, u: Any, params: list[Any]) -> Any:
    _, _, c, *_, into, bias, out = params
    return c @ x + out @ jnp.tanh(into @ x + bias)


def first_parameters(seed: int) -> list[np.ndarray]:
    rng, n, h = np.random.default_rng(seed), N_STATES, N_UNITS
    shapes = (n, 1), (1, n), (h, n + 1), (h,), (n, h), (h, n), (h,), (1, h)
    return [0.5 * np.eye(n), *(rng.normal(0, 0.1, shape) for shape in shapes)]


def trial(train: np.ndarray, test: np.ndarray, seed: int) -> tuple[float, float]:
    """The test RMSE, and the CPU seconds of the fit, from tables of u and y."""
    centres, scales = train.mean(axis=0), train.std(axis=0)
    (u, y), (u_new, y_new) = (np.hsplit((each - centres) / scales, 2) for each in (train, test))
    start, model = time.process_time(), Model(N_STATES, 1, 1, state_fcn=state, output_fcn=output)
    model.init(params=first_parameters(seed))
    model.loss(rho_x0=1e-4, rho_th=1e-4)
    model.optimization(adam_epochs=1000, lbfgs_epochs=2000)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        model.fit(y, u)
        seconds = time.process_time() - start
        run, _ = model.predict(model.learn_x0(u_new[:WARM_UP], y_new[:WARM_UP]), u_new)
    return float(scales[1] * np.sqrt(np.mean((run - y_new)[WARM_UP:] ** 2))), seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="cascaded_tanks")
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    paths = (min(given.folder.glob(f"{given.only}_{part}*")) for part in ("train", "test"))
    tables = [pd.read_csv(path)[["u", "y"]].to_numpy() for path in paths]
    errors, times = np.transpose([trial(*tables, seed) for seed in range(given.seeds)])
    print("| Record | Test RMSE | Over the seeds | CPU seconds |\n|---|--:|--:|--:|")
    spread = f"{errors.min():.3g} to {errors.max():.3g}"
    print(f"| {given.only} | {np.median(errors):.3g} | {spread} | {np.median(times):.0f} |")
