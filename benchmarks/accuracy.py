"""The defaults on a folder of tables, beside CatBoost and scikit-learn, one thread each.

python benchmarks/accuracy.py FOLDER [--classes NAME,NAME] [--realmlp]

The target is each file's last column. It holds classes if it is text or if --classes names the
file. A quarter of the rows is the test set; tables of under 3,000 rows are split three times.
--realmlp compares the errors with those of RealMLP instead, which trains for minutes.
"""

import argparse
import logging
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import print_machine, print_table
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import netwright as nw

NUMBERS = make_column_selector(dtype_include="number")
TEXT = make_column_selector(dtype_exclude="number")


def netwright(classifies: bool, n_jobs: int = 1, effort: float = 1) -> Any:
    kind = nw.NetClassifier if classifies else nw.NetRegressor
    return kind(random_state=0, n_jobs=n_jobs, effort=effort)


def encoded(model: Any) -> Any:
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), NUMBERS),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), TEXT),
    )
    return make_pipeline(columns, model)


def mlp(classifies: bool) -> Any:
    if classifies:
        return encoded(MLPClassifier(random_state=0))
    regressor = MLPRegressor(random_state=0)
    return encoded(TransformedTargetRegressor(regressor, transformer=StandardScaler()))


def boosting(classifies: bool) -> Any:
    kind = HistGradientBoostingClassifier if classifies else HistGradientBoostingRegressor
    return encoded(kind(random_state=0))


def catboost(classifies: bool) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    class WithCategories(CatBoostClassifier if classifies else CatBoostRegressor):
        def fit(self, X: pd.DataFrame, y: np.ndarray) -> Any:
            return super().fit(X, y, cat_features=TEXT(X))

    def fill(X: pd.DataFrame) -> pd.DataFrame:
        return X.fillna(dict.fromkeys(TEXT(X), "missing"))

    model = WithCategories(random_seed=0, thread_count=1, verbose=0, allow_writing_files=False)
    return make_pipeline(FunctionTransformer(fill), model)


def realmlp(classifies: bool) -> Any:
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    def fill(X: pd.DataFrame) -> pd.DataFrame:
        """RealMLP takes no missing numbers, and knows categories by their type."""
        X = X.fillna(X[NUMBERS(X)].median())
        return X.astype(dict.fromkeys(TEXT(X), "category"))

    kind = RealMLP_TD_Classifier if classifies else RealMLP_TD_Regressor
    return make_pipeline(FunctionTransformer(fill), kind(random_state=0, n_threads=1, device="cpu"))


def coverages(model: Any, X: pd.DataFrame, y: np.ndarray) -> dict[str, float]:
    low, high = model.predict_interval(X)
    inside = ((low <= y) & (y <= high))[np.argsort(low + high)]
    lowest, _, highest = np.array_split(inside, 3)
    return {"all": inside.mean(), "lowest third": lowest.mean(), "highest third": highest.mean()}


def measure(
    makers: dict[str, Callable[[bool], Any]], table: pd.DataFrame, classifies: bool
) -> Iterator[dict[str, Any]]:
    X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy()
    for seed in range(3 if len(X) < 3000 else 1):
        X_fit, X_test, y_fit, y_test = train_test_split(X, y, test_size=0.25, random_state=seed)
        for name, make in makers.items():
            model, start = make(classifies), time.perf_counter()
            model.fit(X_fit, y_fit)
            result = {"model": name, "seconds": time.perf_counter() - start}
            result["weights"] = model.n_weights_ if name == "netwright" else np.nan
            guesses = np.ravel(model.predict(X_test))
            if classifies:
                yield result | {"error": np.mean(guesses != y_test)}
            else:
                result["error"] = np.sqrt(np.mean((guesses - y_test) ** 2)) / y.std(ddof=1)
                yield result | (coverages(model, X_test, y_test) if name == "netwright" else {})


def error_ratios(errors: pd.DataFrame) -> pd.Series:
    """Our error over each model's, as a geometric mean."""
    # The 0.01 keeps a table that everyone nearly solves from ruling the mean.
    return np.exp(np.log((errors + 0.01).rdiv(errors["netwright"] + 0.01, axis=0)).mean())


def report_errors(results: pd.DataFrame) -> None:
    errors = results.pivot_table("error", "table", "model", sort=False)
    ratios = ["Our error over theirs", *error_ratios(errors).map("{:.3f}".format)]
    print_table(["Table", *errors], [*errors.map("{:.4f}".format).itertuples(), ratios])


def report(results: pd.DataFrame) -> None:
    errors, seconds = (
        results.pivot_table(name, "table", "model", sort=False) for name in ("error", "seconds")
    )
    cells = errors.map("{:.4f}".format) + seconds.map(" ({:.2f} s)".format)
    print_table(["Table", *cells], cells.itertuples())
    time_ratios = np.exp(np.log(seconds.div(seconds["netwright"], axis=0)).mean())
    print_table(
        ["Geometric mean", *cells],
        [
            ["Our error over theirs", *error_ratios(errors).map("{:.3f}".format)],
            ["Their time over ours", *time_ratios.map("{:.2f}".format)],
        ],
    )
    weights = np.exp(np.log(results.groupby("table")["weights"].median()).mean())
    print(f"The default model has {weights:,.0f} weights, as a geometric mean.\n")
    if "all" in results:
        shares = results.groupby("table")[["all", "lowest third", "highest third"]].mean().dropna()
        rows = shares.agg(["mean", "min", "max"]).map("{:.1%}".format).itertuples()
        print_table(["Rows inside 90% intervals", *shares], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--classes", default="")
    parser.add_argument("--realmlp", action="store_true")
    arguments = parser.parse_args()
    makers: dict[str, Callable[[bool], Any]] = {
        "netwright": netwright,
        "netwright, 2 threads": lambda classifies: netwright(classifies, 2),
        "effort=0.2": lambda classifies: netwright(classifies, effort=0.2),
        "effort=10": lambda classifies: netwright(classifies, effort=10),
        "scikit-learn MLP": mlp,
        "Boosting": boosting,
        "CatBoost": catboost,
    }
    if arguments.realmlp:
        makers = {"netwright": netwright, "RealMLP": realmlp}

    warm_up = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
    for make in makers.values():
        make(False).fit(warm_up, warm_up.a.to_numpy() ** 2).predict(warm_up)
        make(True).fit(warm_up, warm_up.a.to_numpy() > 0)
    results = []
    with threadpool_limits(1):
        for path in sorted(arguments.folder.iterdir()):
            name, table = path.name.partition(".")[0], pd.read_csv(path)
            classifies = table.columns[-1] in TEXT(table) or name in arguments.classes.split(",")
            results += [{"table": name} | each for each in measure(makers, table, classifies)]
    print_machine()
    (report_errors if arguments.realmlp else report)(pd.DataFrame(results))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    main()
