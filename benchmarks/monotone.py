"""What `monotone=` costs, beside monotone histogram boosting: python benchmarks/monotone.py FOLDER

The target is each file's last column. A quarter of the rows is the test set; tables of under 3,000
rows are split three times. Errors are RMSE over the target's standard deviation, or log loss.
"""

import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_machine, print_table
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import netwright as nw

CASES = [
    ("concrete.csv", {"age_days": 1}),
    ("concrete.csv", {"age_days": 1, "cement": 1, "water": -1}),
    ("yacht.csv", {"froude_number": 1}),
    ("energy.csv", {"glazing_area": 1, "overall_height": 1}),
    ("power_plant.csv.gz", {"ambient_temperature": -1, "exhaust_vacuum": -1}),
    ("california_housing.csv.gz", {"median_income": 1}),
    ("abalone.csv", {"shell_weight": 1}),
    ("german_credit.csv", {"duration": -1, "installment_commitment": -1}),
    ("adult.csv.gz", {"education_num": 1, "hours_per_week": 1}),
]


def measure(table: pd.DataFrame, directions: dict[str, int]) -> Iterator[list[float]]:
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    classifies = not pd.api.types.is_numeric_dtype(y)
    ours = nw.NetClassifier if classifies else nw.NetRegressor
    boosting = HistGradientBoostingClassifier if classifies else HistGradientBoostingRegressor
    for seed in range(3 if len(X) < 3000 else 1):
        X_fit, X_test, y_fit, y_test = train_test_split(X, y, test_size=0.25, random_state=seed)
        errors, seconds = [], []
        for model in (
            ours(random_state=0, n_jobs=1),
            ours(random_state=0, n_jobs=1, monotone=directions),
            boosting(random_state=0, monotonic_cst=directions),
        ):
            start = time.process_time()
            model.fit(X_fit, y_fit)
            seconds.append(time.process_time() - start)
            if classifies:
                errors.append(log_loss(y_test, model.predict_proba(X_test)))
            else:
                errors.append(root_mean_squared_error(y_test, model.predict(X_test)) / y.std())
        yield [*errors, *seconds[:2]]


def rows(folder: Path) -> Iterator[list[str]]:
    for name, directions in CASES:
        *errors, free, kept = np.mean([*measure(pd.read_csv(folder / name), directions)], axis=0)
        case = f"{name.partition('.')[0]}: {', '.join(directions)}"
        yield [case, *(f"{error:.4f}" for error in errors), f"{free:.2f}", f"{kept:.2f}"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_machine()
    header = [
        "Table and monotone inputs",
        "Free",
        "Monotone",
        "Monotone boosting",
        "Free, s",
        "Monotone, s",
    ]
    with threadpool_limits(1):
        print_table(header, rows(Path(sys.argv[1])))
