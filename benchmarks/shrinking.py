"""The default model shrunk to 300 weights and exported, on a folder of tables, one thread each.

python benchmarks/shrinking.py FOLDER [--classes NAME,NAME] [--only NAME,NAME] [--weights N]

Tables and test rows are those of accuracy.py. Beside the shrunk network stands a plain one of the
same shape, trained on the table itself. Seconds are the processor's, for all of `shrink`.
"""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from common import print_machine, print_table
from fixed_point import added, error_of, exported, table_parser, tables
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import netwright as nw

ERRORS = ["Default", "Shrunk", "Own estimate", "Plain"]


def splits(default: Any, X: pd.DataFrame, y: np.ndarray, n_weights: int) -> Iterator[dict]:
    for seed in range(3 if len(X) < 3000 else 1):
        X_fit, X_test, y_fit, y_test = train_test_split(X, y, test_size=0.25, random_state=seed)
        default.fit(X_fit, y_fit)
        start = time.process_time()
        small = nw.design.shrink(default, X_fit, y_fit, max_weights=n_weights)
        result = {"seconds": time.process_time() - start}
        models = {"Default": default, "Shrunk": small, "Plain": clone(small).fit(X_fit, y_fit)}
        for name, model in models.items():
            result[name] = error_of(model, model.predict(X_test), y_test)
        power = 1 if hasattr(small, "classes_") else 0.5
        result["Own estimate"] = (1 - small.validation_score_) ** power
        yield result | exported(small, X_test, y_test)


def results(arguments: argparse.Namespace, quantities: list[pd.Series]) -> Iterator[list[str]]:
    """Mean errors, and the worst of all else. The regression tables' means go in `quantities`."""
    for name, X, y, default in tables(arguments):
        found = pd.DataFrame(splits(default, X, y, arguments.weights))
        mean, worst = found.mean(), found.max()
        quantities += [mean] * (not hasattr(default, "classes_"))
        yield [
            name,
            *(f"{mean[each]:.4f}" for each in ERRORS),
            f"{worst['seconds']:.1f}",
            f"{worst['float']:.0e}",
            added(default, mean["Shrunk"], mean["integer"]),
            *(f"{worst[each]:,.0f}" for each in ("flash", "RAM")),
        ]


def main() -> None:
    parser = table_parser(__doc__)
    parser.add_argument("--weights", type=int, default=300)
    threadpool_limits(1)
    for y in np.arange(40.0) ** 2, np.arange(40) > 20:  # Compiles whatever is needed.
        kind = nw.NetClassifier if y.dtype == bool else nw.NetRegressor
        nw.design.shrink(kind(), np.arange(40.0)[:, None], y, 20, effort=0.01)
    print_machine()
    quantities: list[pd.Series] = []
    header = ["Table", *ERRORS, "Seconds", "Float C strays", "Integer C adds", "Flash", "RAM"]
    print_table(header, results(parser.parse_args(), quantities))
    for name in ("Shrunk", "Plain") if quantities else ():
        ratio = np.exp(np.mean([np.log(each[name] / each["Default"]) for each in quantities]))
        print(f"{name} over default, geometric mean of the regression tables: {ratio:.3f}\n")


if __name__ == "__main__":
    main()
