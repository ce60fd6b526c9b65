"""Free-run errors of `identify` with its defaults, on two threads.

python benchmarks/identification.py [FOLDER] [--seeds 5] [--only NAME,NAME]

FOLDER holds the records of nonlinearbenchmark.org as NAME_train and NAME_test CSV files with the
columns u and y, in the official splits. Without it, the plants are made up: 300 samples with noise
of a tenth of the output's spread, beside SysIdentPy's polynomial NARX with the same warm-up.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from common import print_machine, print_table
from made_up_plants import PLANTS, Array

import netwright as nw

# Each record's warm-up, the unit of its score and that unit's size.
RECORDS = {
    "silverbox": (50, "mV", 1e-3),
    "cascaded_tanks": (50, "V", 1),
    "wiener_hammerstein": (50, "mV", 1e-3),
    "emps": (20, "mm", 1e-3),
}
WARM_UP, FIRST_SEED = 50, 100  # The defaults were chosen on lower seeds.


def columns(path: Path) -> tuple[Array, Array]:
    table = nw.data.read_table(path)
    return table["u"].to_numpy(), table["y"].to_numpy()


def measured(folder: Path, name: str, seeds: int) -> Iterator[list[str]]:
    (warm_up, unit, size), (u, y) = RECORDS[name], columns(next(folder.glob(f"{name}_train*")))
    models, seconds = [], []
    for seed in range(seeds):
        start = time.perf_counter()
        models.append(nw.identify(u, y, rng=seed, n_jobs=2))
        seconds.append(time.perf_counter() - start)
    claims = [model.validation_rmse_[0] / size for model in models]
    for path in sorted(folder.glob(f"{name}_test*")):
        errors = [model.free_run(*columns(path), warm_up).rmse[0] / size for model in models]
        yield [
            f"{path.name.partition('.')[0].replace('_test', '')}, {unit}",
            *(f"{each:.3g}" for each in (errors[0], np.median(errors), max(errors))),
            f"{min(claims):.3g} to {max(claims):.3g}",
            f"{np.median(seconds):.0f}",
        ]


def polynomial_narx(u: Array, y: Array, u_new: Array, y_new: Array) -> Array:
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS

    u, u_new, lags = u.reshape(len(u), -1), u_new.reshape(len(u_new), -1), 8
    xlag = lags if u.shape[1] == 1 else [list(range(1, lags + 1))] * u.shape[1]
    outputs = []
    for column, start in zip(y.reshape(len(y), -1).T, y_new.reshape(len(y_new), -1).T, strict=True):
        model = FROLS(ylag=4, xlag=xlag, basis_function=Polynomial(degree=3))
        model.fit(X=u, y=column[:, None])
        run = model.predict(X=u_new[WARM_UP - lags :], y=start[WARM_UP - lags : WARM_UP, None])
        outputs.append(np.append(start[: WARM_UP - lags], run))
    return np.column_stack(outputs).reshape(y_new.shape)


@np.errstate(all="ignore")
def made_up(plant: Callable[..., tuple[Array, Array]], seed: int) -> list[float]:
    rng = np.random.default_rng(FIRST_SEED + seed)
    (u, y), (u_new, truth) = plant(300, rng), plant(1000, rng)
    spread = y.std(axis=0)
    y, y_new = (each + 0.1 * spread * rng.normal(size=each.shape) for each in (y, truth))
    start = time.perf_counter()
    model = nw.identify(u, y, rng=seed, n_jobs=2)
    seconds = time.perf_counter() - start
    runs = model.simulate(u_new, y_new[:WARM_UP]), polynomial_narx(u, y, u_new, y_new)
    ours, theirs = (np.sqrt(np.mean((run - y_new)[WARM_UP:] ** 2, axis=0)) for run in runs)
    errors = ours, model.validation_rmse_, model.linear_rmse_, np.nan_to_num(theirs, nan=np.inf)
    return [*(np.mean(each / spread) for each in errors), seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", default=",".join(RECORDS))
    given = parser.parse_args()
    print_machine()
    nw.identify(*nw.data.tank(200))  # Compiles.
    if given.folder:
        header = ["Record", "Test RMSE, seed 0", "Median", "Worst seed", "Own estimate", "Seconds"]
        names = given.only.split(",")
        print_table(
            header, (row for name in names for row in measured(given.folder, name, given.seeds))
        )
        return
    medians = (
        np.median([made_up(plant, seed) for seed in range(given.seeds)], 0) for plant in PLANTS
    )
    rows = (
        [plant.__name__, *(f"{e:.3f}" if e < 100 else "unstable" for e in errors), f"{seconds:.1f}"]
        for plant, (*errors, seconds) in zip(PLANTS, medians, strict=True)
    )
    print_table(
        ["Plant", "Test", "Held out", "Linear, held out", "SysIdentPy, test", "Seconds"], rows
    )


if __name__ == "__main__":
    main()
