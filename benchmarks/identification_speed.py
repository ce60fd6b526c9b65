"""Seconds that `identify` takes with its defaults: python benchmarks/identification_speed.py

`--release SRC` adds a column for the released version, whose `src` folder that is.
Each fit runs in a process of its own, after a small one that may compile.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from common import print_table
from made_up_plants import duffing, heat_exchanger, two_tanks

import netwright as nw

CASES = (100, duffing), (400, duffing), (400, two_tanks), (1000, heat_exchanger), (3000, duffing)


def seconds(case: int, n_jobs: int) -> float:
    nw.identify(*nw.data.tank(200), n_jobs=1)
    (n_samples, plant), rng = CASES[case], np.random.default_rng(0)
    u, y = plant(n_samples, rng)
    y += rng.normal(0, 0.1 * y.std(), n_samples)
    start = time.perf_counter()
    nw.identify(u, y, rng=0, n_jobs=n_jobs)
    return time.perf_counter() - start


def seconds_alone(case: int, n_jobs: int, folder: Path) -> float:
    command = [sys.executable, __file__, "--one", str(case), str(n_jobs)]
    return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(folder)}))


def row(case: int, release: Path | None) -> list[str]:
    (n_samples, plant), ours = CASES[case], Path(nw.__file__).parents[1]
    one, two = (seconds_alone(case, n_jobs, ours) for n_jobs in (1, 2))
    cells = [f"{plant.__name__}, {n_samples:,}", f"{one:.2f}", f"{two:.2f} ({one / two:.1f}x)"]
    if release:
        theirs = seconds_alone(case, 1, release)
        cells.append(f"{theirs:.2f} ({theirs / one:.1f}x)")
    return cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path)
    parser.add_argument("--one", type=int, nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.one:
        print(seconds(*given.one))
    else:
        header = ["Plant, samples", "One thread, s", "Two threads"]
        header += ["The release, one thread"] if given.release else []
        print_table(header, (row(case, given.release) for case in range(len(CASES))))
