"""Explaining and cross-validating, on one core: python benchmarks/explaining.py"""

import time
import warnings
from collections.abc import Iterator

import numpy as np
from common import best_in_turn, print_machine, print_table, use_one_core
from sklearn.datasets import make_friedman1
from sklearn.inspection import permutation_importance
from sklearn.model_selection import KFold, cross_validate
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import netwright as nw

ONE_CORE = {"random_state": 0, "n_jobs": 1}


def sensitivities() -> Iterator[list[str]]:
    X, y = make_friedman1(20_000, 20, noise=1, random_state=0)
    models = {
        "automatic": (nw.NetRegressor(**ONE_CORE), y),
        "20-64-64-1": (nw.NetRegressor((64, 64), "relu", "adam", **ONE_CORE), y),
        "20-12-1": (nw.NetRegressor((12,), "tanh", "lm", **ONE_CORE), y),
        "automatic, two classes": (nw.NetClassifier(**ONE_CORE), y > 14),
    }
    for name, (model, target) in models.items():
        model.fit(X[:1000], target[:1000])
        for n_rows in 1000, 20_000:
            yield [name, f"{n_rows:,}", *race(model, X[:n_rows], target[:n_rows])]


def race(model: nw.NetRegressor | nw.NetClassifier, X: np.ndarray, y: np.ndarray) -> list[str]:
    works = [lambda: model.predict(X), lambda: nw.explain.sensitivity(model, X)]
    predicting, ours = best_in_turn(works, rounds=5)
    cells = [f"{ours * 1e3:.2f}", f"{ours / predicting:.1f}x"]
    for n_repeats in 5, 1:  # Five shuffles of each column are scikit-learn's default.
        start = time.perf_counter()
        permutation_importance(model, X, y, n_repeats=n_repeats, random_state=0)
        cells.append(f"{(time.perf_counter() - start) / ours:.0f}x")
    return cells


def folds() -> Iterator[list[str]]:
    adam = nw.trainers.Adam(learning_rate=1e-3, batch_size=64, epochs=20)
    ours = nw.NetRegressor((64, 64), "relu", adam, validation=None, **ONE_CORE)
    peer = MLPRegressor(hidden_layer_sizes=(64, 64), batch_size=64, max_iter=20, tol=0)
    for n_rows in 1000, 10_000:
        X, y = make_friedman1(n_rows, 20, noise=1, random_state=0)
        nw.evaluate.cross_validate(ours, X[:100], y[:100], folds=2)
        start = time.perf_counter()
        nw.evaluate.cross_validate(ours, X, y, folds=5)
        middle = time.perf_counter()
        cross_validate(make_pipeline(StandardScaler(), peer), X, y, cv=KFold(5, shuffle=True))
        seconds, theirs = middle - start, time.perf_counter() - middle
        yield [f"{n_rows:,}", f"{seconds:.2f}", f"{theirs:.2f} ({theirs / seconds:.0f}x)"]


def selections(seeds: range = range(200, 220)) -> Iterator[list[str]]:
    model = nw.NetRegressor((10,), trainer="lm", validation=None, **ONE_CORE)
    for n_rows in 200, 500, 2000:
        start, n_exact = time.perf_counter(), 0
        for seed in seeds:
            X, y = make_friedman1(n_rows, 20, noise=1, random_state=seed)
            dropped = nw.design.select_inputs(model, X, y).ignore
            n_exact += dropped == tuple(f"x{column}" for column in range(5, 20))
        seconds = (time.perf_counter() - start) / len(seeds)
        yield [f"{n_rows:,}", f"{n_exact} of {len(seeds)}", f"{seconds:.1f}"]


if __name__ == "__main__":
    use_one_core()
    warnings.simplefilter("ignore")
    print_machine()
    with threadpool_limits(1):
        header = ["Model", "Rows", "ms", "Over predict", "Permuting", "Shuffling once"]
        print_table(header, sensitivities())
        print_table(["Rows", "Five folds, s", "scikit-learn, s"], folds())
        print_table(["Rows", "Exactly the five true inputs", "Seconds"], selections())
