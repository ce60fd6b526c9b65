"""Other libraries' models shrunk to 300 weights, on the regression tables of a folder.

python benchmarks/shrinking_others.py FOLDER [--classes NAME,NAME] [--only NAME,NAME] [--weights N]

Tables and test rows are those of accuracy.py. CatBoost takes part if it is installed.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import print_table
from fixed_point import error_of, table_parser, tables
from sklearn.base import is_classifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

import netwright as nw

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from c_programs import build_for_cortex_m0


def teachers(X: pd.DataFrame) -> Iterator[tuple[str, Any]]:
    """Each with its defaults. The first is the one that all are compared with."""
    text = make_column_selector(dtype_exclude="number")
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    for name, kind in (
        ("Boosting", HistGradientBoostingRegressor),
        ("Forest", RandomForestRegressor),
    ):
        columns = make_column_transformer((one_hot, text), remainder="passthrough")
        yield name, make_pipeline(columns, kind(random_state=0))
    if find_spec("catboost"):
        from catboost import CatBoostRegressor

        quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
        yield "CatBoost", CatBoostRegressor(cat_features=text(X), **quiet)


def splits(X: pd.DataFrame, y: np.ndarray, n_weights: int) -> Iterator[dict[str, float]]:
    for seed in range(3 if len(X) < 3000 else 1):
        X_fit, X_test, y_fit, y_test = train_test_split(X, y, test_size=0.25, random_state=seed)
        result = {"Flash": 0.0}
        for name, teacher in teachers(X):
            small = nw.design.shrink(teacher.fit(X_fit, y_fit), X_fit, y_fit, n_weights)
            result[name] = error_of(small, teacher.predict(X_test), y_test)
            result[f"{name} shrunk"] = error_of(small, small.predict(X_test), y_test)
            result[f"{name} estimate"] = (1 - small.validation_score_) ** 0.5
            with tempfile.TemporaryDirectory() as folder:
                nw.export.to_fixed_c(small, folder)
                result["Flash"] = max(result["Flash"], build_for_cortex_m0(folder)[0])
        yield result


def main() -> None:
    parser = table_parser(__doc__)
    parser.add_argument("--weights", type=int, default=300)
    arguments: argparse.Namespace = parser.parse_args()
    threadpool_limits(1)
    found = {
        name: pd.DataFrame(splits(X, y, arguments.weights))
        for name, X, y, default in tables(arguments)
        if not is_classifier(default)
    }
    errors = pd.DataFrame({name: each.drop(columns="Flash").mean() for name, each in found.items()})
    rows = [
        [name, *(f"{each:.4f}" for each in errors[name]), f"{found[name]['Flash'].max():,.0f}"]
        for name in errors
    ]
    ratios = np.exp(np.log(errors / errors.iloc[0]).mean(axis=1))
    rows.append(["Over boosting, geometric mean", *(f"{each:.3f}" for each in ratios), ""])
    print_table(["Table", *errors.index, "Flash"], rows)


if __name__ == "__main__":
    main()
