"""Contributions beside shap's permutation explainer: python benchmarks/contributions.py [CSV...]

It needs shap. A table's target is its last column, and its inputs must be numbers. Both tools
explain the same model on one core, at their defaults. Times are CPU time, with the set-up.
"""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
import shap
from common import print_machine, print_table, use_one_core
from sklearn.datasets import make_friedman1

import netwright as nw

N_OURS, N_THEIRS, N_COMPARED = 1000, 20, 10  # Rows.
MAX_EXACT_INPUTS, MAX_BACKGROUND = 10, 1000
Predict = Callable[[np.ndarray], np.ndarray]


def reference(predict: Predict, rows: np.ndarray, background: np.ndarray) -> np.ndarray:
    """By shap, on every background row: exact for few inputs, and otherwise from many orders."""
    masker, n_inputs = shap.maskers.Independent(background, len(background)), rows.shape[1]
    if n_inputs <= MAX_EXACT_INPUTS:
        return shap.ExactExplainer(predict, masker)(rows, silent=True).values
    n_orders = max(2000 // len(background), 12)
    explainer = shap.PermutationExplainer(predict, masker, seed=1)
    return explainer(rows, max_evals=n_orders * (2 * n_inputs + 1), silent=True).values


def error(values: np.ndarray, truth: np.ndarray) -> str:
    return f"{np.linalg.norm(values[: len(truth)] - truth) / np.linalg.norm(truth):.1%}"


def compare(name: str, model: nw.NetRegressor, X: np.ndarray) -> Iterator[list[str]]:
    X = X[np.random.default_rng(0).permutation(len(X))]
    rows = X[::-1][:N_OURS]
    for size in (MAX_BACKGROUND, 100):  # shap keeps 100 rows of a larger background.
        background = X[:size]
        truth = reference(model.predict, rows[:N_COMPARED], background)
        explainer = shap.PermutationExplainer(model.predict, background, seed=0)
        explainer(rows[:1], silent=True)  # It compiles.
        start = time.process_time()
        theirs = explainer(rows[:N_THEIRS], silent=True).values
        middle = time.process_time()
        ours = nw.explain.contributions(model, rows, background=background).values
        slow, fast = (middle - start) / N_THEIRS, (time.process_time() - middle) / len(rows)
        times = f"{1000 * slow:.1f}", f"{1000 * fast:.2f}", f"{slow / fast:.0f}x"
        errors = [error(theirs, truth), error(ours, truth), ""]
        if size == MAX_BACKGROUND:  # The default background stands for the whole table.
            errors[-1] = error(nw.explain.contributions(model, rows[:N_COMPARED]).values, truth)
        yield [name, str(X.shape[1]), str(len(background)), *times, *errors]


def tables() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for path in sys.argv[1:]:
        cells = pl.read_csv(path, infer_schema_length=None).to_numpy().astype(float)
        yield Path(path).name.partition(".")[0], cells[:, :-1], cells[:, -1]
    for n_inputs in (5, 20):
        yield "Friedman's first function", *make_friedman1(2000, n_inputs, noise=1, random_state=0)


if __name__ == "__main__":
    use_one_core()
    print_machine()
    header = ["Table", "Inputs", "Background rows", "shap, ms a row", "Ours, ms", "Faster by"]
    header += ["shap's error", "Our error", "Ours with no `background`"]
    results = (
        row
        for name, X, y in tables()
        for row in compare(name, nw.NetRegressor(random_state=0, n_jobs=1).fit(X, y), X)
    )
    print_table(header, results)
