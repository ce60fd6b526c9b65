"""The default model shrunk to 300 weights, on a folder of tables, one thread each.

python benchmarks/shrinking.py FOLDER [--classes NAME,NAME] [--only NAME,NAME] [--weights N]

Tables and test rows are those of accuracy.py. Beside the shrunk network stands a plain one of the
same shape, trained on the table itself. The time is that of all of `shrink`, scoring included.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import print_machine, print_table
from sklearn.base import clone
from sklearn.model_selection import train_test_split

import netwright as nw

FORMATS = {
    "Default": "{:.4f}",
    "Shrunk": "{:.4f}",
    "Integer": "{:.4f}",
    "Plain": "{:.4f}",
    "Own estimate": "{:.4f}",
    "Flash": "{:.0f}",
    "RAM": "{:.0f}",
    "Seconds": "{:.1f}",
}


def measure(table: pd.DataFrame, classifies: bool, n_weights: int) -> Iterator[dict[str, Any]]:
    X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy()
    for seed in range(3 if len(X) < 3000 else 1):
        X_fit, X_test, y_fit, y_test = train_test_split(X, y, test_size=0.25, random_state=seed)
        kind = nw.NetClassifier if classifies else nw.NetRegressor
        default = kind(random_state=0, n_jobs=1).fit(X_fit, y_fit)
        start = time.perf_counter()
        small = nw.design.shrink(default, X_fit, y_fit, max_weights=n_weights)
        result = {"Seconds": time.perf_counter() - start}
        models = {"Default": default, "Shrunk": small, "Integer": nw.export.quantize(small)}
        for name, model in (models | {"Plain": clone(small).fit(X_fit, y_fit)}).items():
            guesses = model.predict(X_test)
            misses = guesses != y_test if classifies else (guesses - y_test) ** 2 / y.var(ddof=1)
            result[name] = np.mean(misses) ** (1 if classifies else 0.5)
        result["Own estimate"] = (1 - small.validation_score_) ** (1 if classifies else 0.5)
        with tempfile.TemporaryDirectory() as folder:
            report = nw.export.to_fixed_c(small, folder)
        yield result | {"Flash": report.flash_bytes, "RAM": report.ram_bytes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--classes", default="")
    parser.add_argument("--only", default="")
    parser.add_argument("--weights", type=int, default=300)
    arguments = parser.parse_args()
    for y in np.arange(40.0) ** 2, np.arange(40) > 20:  # Compiles whatever is needed.
        kind = nw.NetClassifier if y.dtype == bool else nw.NetRegressor
        nw.design.shrink(kind(hidden=(9,)), np.arange(40.0)[:, None], y, 20, effort=0.01)

    means, quantities = {}, []
    for path in sorted(arguments.folder.iterdir()):
        name = path.name.partition(".")[0]
        if not arguments.only or name in arguments.only.split(","):
            table = pd.read_csv(path)
            is_text = not pd.api.types.is_numeric_dtype(table.iloc[:, -1])
            classifies = is_text or name in arguments.classes.split(",")
            means[name] = pd.DataFrame(measure(table, classifies, arguments.weights)).mean()
            quantities += [name] * (not classifies)
    print_machine()
    rows = (
        [name, *(form.format(row[at]) for at, form in FORMATS.items())]
        for name, row in means.items()
    )
    print_table(["Table", *FORMATS], rows)
    if quantities:
        errors = pd.DataFrame(means).T.loc[quantities]
        for name in "Shrunk", "Integer", "Plain":
            ratio = np.exp(np.log(errors[name] / errors["Default"]).mean())
            print(f"{name} over default, geometric mean of the regression tables: {ratio:.3f}")


if __name__ == "__main__":
    main()
