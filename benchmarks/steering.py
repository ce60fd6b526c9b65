"""Penalties against PyTorch, suggestions against SciPy's global search, and the GREN arm.

Usage: python benchmarks/steering.py DATA_FOLDER
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from common import best_seconds, print_machine, print_table, use_one_core
from scipy.optimize import differential_evolution

import netwright as nw

EPOCHS, BATCH = 5, 64


def torch_fit(X: np.ndarray, y: np.ndarray, hidden: tuple[int, ...]) -> None:
    """The same sensitivity penalty, by double back-propagation."""
    import torch

    sizes, layers = (X.shape[1], *hidden), []
    for n_in, n_out in zip(sizes, hidden, strict=False):
        layers += [torch.nn.Linear(n_in, n_out), torch.nn.Tanh()]
    network = torch.nn.Sequential(*layers, torch.nn.Linear(hidden[-1], 1))
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    inputs, targets = torch.tensor(X), torch.tensor(y)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(X)).split(BATCH):
            batch = inputs[rows].requires_grad_()
            outputs = network(batch)[:, 0]
            (slopes,) = torch.autograd.grad(outputs.sum(), batch, create_graph=True)
            loss = ((outputs - targets[rows]) ** 2 + 0.01 * (slopes**2).sum(dim=1)).mean() / 2
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()


def penalty_times(n_inputs: int, hidden: tuple[int, ...], n_rows: int) -> list[Any]:
    X = np.random.default_rng(0).normal(size=(n_rows, n_inputs)).astype(np.float32)
    y, adam = np.sin(X).sum(axis=1), nw.trainers.Adam(batch_size=BATCH, epochs=EPOCHS)
    kinds = [(), "sensitivity", "sensitivity:simplified=True", "curvature", "unit-curvature"]
    models = [
        nw.NetRegressor(hidden, "tanh", adam, validation=None, penalties=penalty, n_jobs=1)
        for penalty in (*kinds, "soft-sharing")
    ]
    seconds = [best_seconds(lambda model=model: model.fit(X, y), 3) for model in models]
    seconds.append(best_seconds(lambda: torch_fit(X, y, hidden), 1))
    shape = "-".join(map(str, (n_inputs, *hidden, 1)))
    return [f"{shape}, {n_rows:,} rows", *(f"{1000 * each:.0f}" for each in seconds)]


def suggestions(folder: Path) -> list[list[str]]:
    table = pl.read_csv(folder / "tables" / "concrete.csv")
    X, target = table[:, :-1], table.columns[-1]
    model = nw.NetRegressor(random_state=0).fit(X, table[target])
    box = np.column_stack([X.min().row(0), X.max().row(0)])

    def evolve() -> np.ndarray:
        settings = {"vectorized": True, "updating": "deferred", "polish": False, "seed": 0}
        return differential_evolution(lambda x: -model.predict(x.T), box, **settings).x[None]

    searches = {
        "`suggest`, 5 settings": lambda: nw.design.suggest(model, X, target)[:, :8].to_numpy(),
        "`differential_evolution` in the box, 1 setting": evolve,
    }
    rows = []
    for name, search in searches.items():
        points = search()
        masses = points[:, :7].sum(axis=1)
        results = (
            f"{model.predict(points).max():.0f}",
            f"{masses.min():,.0f} to {masses.max():,.0f}",
        )
        rows.append([name, f"{best_seconds(search, 2):.2f}", *results])
    return rows


def arm_misses(low: tuple[float, float], n_records: int) -> list[str]:
    arm, misses, seconds = nw.data.TwoLinkArm(), [], []
    for seed in range(10, 13):
        angles = np.random.default_rng(seed).uniform(
            np.multiply(low, np.pi), np.pi, (3, n_records, 2)
        )
        attempts, (targets, new) = angles[0], arm.tip(angles[1:])
        errors, start = np.linalg.norm(arm.tip(attempts) - targets, axis=1), time.perf_counter()
        student = nw.GREN(random_state=seed).fit(targets, attempts, errors).teach(targets)
        seconds.append(time.perf_counter() - start)
        misses.append(np.linalg.norm(arm.tip(student.predict(new)) - new, axis=1).mean() / 2)
    joints = " and ".join(f"{180 * (1 - end)}°" for end in low)
    return [
        joints,
        f"{n_records:,}",
        f"{min(misses):.2%} to {max(misses):.2%}",
        f"{min(seconds):.1f}",
    ]


if __name__ == "__main__":
    use_one_core()
    print_machine()
    header = ["Network", "Plain, ms", "Sensitivity", "Simplified", "Curvature", "Unit curvature"]
    print_table(
        [*header, "Soft sharing", "PyTorch, sensitivity"],
        [penalty_times(8, (16,), 10_000), penalty_times(20, (64, 64), 10_000)],
    )
    print_table(["Search", "Seconds", "Best MPa", "kg/m³"], suggestions(Path(sys.argv[1])))
    cases = [((0, 0), 1000), ((-1, 0), 10_000), ((-1, -1), 10_000), ((-1, -1), 100_000)]
    print_table(
        ["Joints' travel", "Records", "Mean miss", "Seconds"], (arm_misses(*c) for c in cases)
    )
