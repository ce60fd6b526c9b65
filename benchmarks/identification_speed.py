"""Seconds that `identify` takes with its defaults: python benchmarks/identification_speed.py

To compare two versions, run it with each on PYTHONPATH. `--threads 1` leaves out the second column.
"""

import argparse
import time

import numpy as np
from made_up_plants import duffing, heat_exchanger, two_tanks

import netwright as nw

CASES = (100, duffing), (400, duffing), (400, two_tanks), (1000, heat_exchanger), (3000, duffing)


def seconds(u: np.ndarray, y: np.ndarray, n_jobs: int) -> float:
    start = time.perf_counter()
    nw.identify(u, y, rng=0, n_jobs=n_jobs)
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    threads = parser.parse_args().threads
    seconds(*nw.data.tank(200), n_jobs=1)  # Compiles.
    print("| Plant, samples |", *(f"{n} thread(s) |" for n in threads))
    print("|---|" + "--:|" * len(threads))
    for n_samples, plant in CASES:
        rng = np.random.default_rng(0)
        u, y = plant(n_samples, rng)
        y += rng.normal(0, 0.1 * y.std(), n_samples)
        print(
            f"| {plant.__name__}, {n_samples:,} |", *(f"{seconds(u, y, n):.2f} |" for n in threads)
        )
