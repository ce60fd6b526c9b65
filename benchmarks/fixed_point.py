"""What export costs: python benchmarks/fixed_point.py FOLDER [--classes NAME,NAME]

Tables are read and split as in accuracy.py. Each gets the default model, and that model shrunk to
300 weights with a tenth of the usual effort. Exported errors are from compiled C on the test rows.
Flash is what arm-none-eabi-size shows for a Cortex-M0 at -Os, with libgcc. RAM is the deepest
stack, since there is no static data.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import print_table
from sklearn.model_selection import train_test_split

import netwright as nw
from netwright.export.ports import offsets_of

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from c_programs import Program, build_for_cortex_m0


def measure(model: Any, X: pd.DataFrame, y: np.ndarray, folder: str) -> list[str]:
    """How far float C strays, the test error, and what integer C adds to it."""
    subject = nw.export.quantize(model).subject
    rows, found = subject.read(X).values, []
    for write in nw.export.to_c, nw.export.to_fixed_c:
        write(model, folder)
        outputs, classes = Program(folder, ["-O1"]).run(rows)
        found.append((outputs + offsets_of(subject.outputs), classes))
    (floats, _), (integers, classes) = found
    if hasattr(model, "classes_"):
        stray = abs(floats - model.predict_proba(X)).max()
        before, after = np.mean(model.predict(X) != y), np.mean(model.classes_[classes] != y)
        return [f"{stray:.0e}", f"{before:.4f}", f"{100 * (after - before):+.2f} points"]
    stray = abs(floats[:, 0] - model.predict(X)).max() / y.std()
    before, after = (np.sqrt(np.mean((p - y) ** 2)) for p in (model.predict(X), integers[:, 0]))
    return [f"{stray:.0e}", f"{before / y.std():.4f}", f"{after / before - 1:+.2%}"]


def results(paths: list[Path], with_classes: list[str]) -> Iterator[list[Any]]:
    for path in paths:
        name, table = path.name.partition(".")[0], pd.read_csv(path)
        X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy()
        X_fit, X_test, y_fit, y_test = train_test_split(X, y, test_size=0.25, random_state=0)
        kind = nw.NetClassifier if y.dtype == object or name in with_classes else nw.NetRegressor
        model = kind(random_state=0).fit(X_fit, y_fit)
        small = nw.design.shrink(model, X_fit, y_fit, max_weights=300, effort=0.1, rng=0)
        with tempfile.TemporaryDirectory() as folder:
            cells = [
                cell for each in (model, small) for cell in measure(each, X_test, y_test, folder)
            ]
            yield [name, *cells, *build_for_cortex_m0(folder)[:2]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--classes", default="")
    arguments = parser.parse_args()
    columns = ["float C", "error", "integer C adds"]
    header = ["Table", *(f"{kind}: {each}" for kind in ("Default", "300") for each in columns)]
    rows = results(sorted(arguments.folder.iterdir()), arguments.classes.split(","))
    print_table([*header, "Flash", "RAM"], rows)
