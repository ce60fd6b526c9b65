"""Threads, and growth with the rows: python benchmarks/resources.py"""

import subprocess
import sys
from collections.abc import Iterator

from common import best_seconds, print_machine, print_table
from sklearn.datasets import make_friedman1

import netwright as nw

LARGE_FIT = """
import re, sys, time
import numpy as np
import netwright as nw

def kilobytes(name):  # Unlike getrusage, these owe nothing to the parent process.
    return int(re.search(name + ":(.*)kB", open("/proc/self/status").read())[1])

def table(n_rows):
    X = np.random.default_rng(0).standard_normal((n_rows, 50), np.float32)
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3]

nw.NetRegressor().fit(*table(300))
X, y = table(int(sys.argv[1]))
before, start = kilobytes("VmRSS"), time.perf_counter()
model = nw.NetRegressor(random_state=0).fit(X, y)
seconds = time.perf_counter() - start
extra = kilobytes("VmHWM") - before
print(f"{len(X):,};{seconds:.1f};{extra / 1024:.0f};{extra * 1024 / X.nbytes:.1f}")
"""


def threads() -> Iterator[list[str]]:
    X, y = make_friedman1(2000, noise=1, random_state=0)
    small = {"hidden": (12, 12), "n_members": 8}
    wider = {"hidden": (32, 32), "n_members": 8}
    cases = [("auto", {}), ("adam", small), ("adam", wider), ("lm", small), ("bayesian-lm", small)]
    for trainer, shape in cases:
        models = [
            nw.NetRegressor(trainer=trainer, random_state=0, n_jobs=n, **shape) for n in (1, 2)
        ]
        one, two = (best_seconds(lambda model=model: model.fit(X, y), 2) for model in models)
        yield [
            f"{trainer} {shape.get('hidden', '')}",
            f"{one:.2f}",
            f"{two:.2f} ({one / two:.2f}x)",
        ]


def growth() -> Iterator[list[str]]:
    for n_rows in 100_000, 1_000_000:
        command = [sys.executable, "-c", LARGE_FIT, str(n_rows)]
        yield subprocess.check_output(command, text=True).strip().split(";")


if __name__ == "__main__":
    print_machine()
    print_table(["Trainer", "1 thread, s", "2 threads, s"], threads())
    print_table(["Rows of 50 columns", "Seconds", "Extra peak, MB", "Over the table"], growth())
