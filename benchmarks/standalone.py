"""The default model in four languages: python benchmarks/standalone.py FOLDER [--only A,B]

For each export: the CPU time to write it, its size, and its largest difference from the model on
some rows, as a share of the target's spread. It needs Node, Octave and LibreOffice.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from common import print_table
from fixed_point import table_parser, tables

import netwright as nw

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import standalone_programs as programs

N_ROWS = 50


def outputs_of(kind: str, path: Path, rows: list[list[Any]], n_outputs: int) -> Any:
    folder = path.parent
    if kind == "python":
        return programs.python_module(folder).predict(rows)
    if kind == "javascript":
        return programs.in_node(folder, "given.map(model.predict)", rows)
    if kind == "matlab":
        return programs.in_octave(folder, f"result = model_predict({programs.octave_cells(rows)});")
    (sheet,) = programs.recalculated([(path, rows)], folder)
    return sheet.iloc[: len(rows), len(rows[0]) :].iloc[:, :n_outputs]


def measured(arguments: argparse.Namespace) -> Iterator[tuple[str, ...]]:
    for name, X, y, estimator in tables(arguments):
        model, some = estimator.fit(X, y).model_, X[:N_ROWS]
        truth = estimator.predict_proba(some) if model.classifies else estimator.predict(some)
        truth, spreads = truth.reshape(len(some), -1), 1 if model.classifies else model.graph.scales
        for kind in "python", "javascript", "matlab", "excel":
            with tempfile.TemporaryDirectory() as folder:
                start = time.process_time()
                (path,) = getattr(nw.export, f"to_{kind}")(model, folder).files
                seconds = time.process_time() - start
                found = outputs_of(kind, path, programs.plain_rows(some), truth.shape[1])
                errors = abs(np.array(found, float).reshape(truth.shape) - truth) / spreads
                sizes = f"{seconds:.1f}", f"{path.stat().st_size / 1e6:.1f}"
            yield name, f"{model.n_weights:,}", kind, *sizes, f"{errors.max():.0e}"


if __name__ == "__main__":
    header = "Table", "Weights", "Export", "CPU seconds", "MB", "Difference"
    print_table(header, measured(table_parser(__doc__).parse_args()))
