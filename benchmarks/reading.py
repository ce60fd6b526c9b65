"""Time to read a CSV file beside `pandas.read_csv`, and to turn it into a model's inputs too.

Run as `python benchmarks/reading.py [--rows N] [TABLE...]`.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from common import best_in_turn, print_table

import netwright as nw
from netwright.data.files.training import read_training_data
from netwright.data.parsing.columns import describe

N_COLUMNS = 20
TABLES = ("numbers", "mixed", "european")


def write_table(kind: str, n_rows: int, path: Path) -> dict[str, str]:
    """Write a table, and return the options that pandas needs to read it."""
    rng = np.random.default_rng(0)
    columns = {f"x{i}": pl.Series(rng.normal(100, 30, n_rows).round(4)) for i in range(N_COLUMNS)}
    if kind != "numbers":
        for i in range(1, 5):
            labels = pl.Series([f"grade {j}" for j in range(3**i)])
            columns[f"x{i}"] = labels.gather(rng.integers(len(labels), size=n_rows))
            columns[f"x{i + 4}"].scatter(np.flatnonzero(rng.random(n_rows) < 0.02), None)
    if kind == "european":
        pl.DataFrame(columns).write_csv(
            path, separator=";", decimal_comma=True, line_terminator="\r\n"
        )
        return {"sep": ";", "decimal": ","}
    pl.DataFrame(columns).write_csv(path, null_value="n/a")
    return {}


def race(kind: str, n_rows: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        options = write_table(kind, n_rows, path)
        works = [
            lambda: pd.read_csv(path, **options),
            lambda: nw.data.read_table(path),
            lambda: describe(read_training_data(path, "x0").X),
        ]
        theirs, *ours = best_in_turn(works, rounds=2)
    return [kind, f"{theirs:.2f}", *(f"{each:.2f} ({each / theirs:.1f})" for each in ours)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES, help=", ".join(TABLES))
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    header = [f"{arguments.rows:,} rows by {N_COLUMNS}", "`pandas.read_csv`, s"]
    header += ["`read_table`, s (ratio)", "File to a model's inputs, s (ratio)"]
    print_table(header, (race(kind, arguments.rows) for kind in arguments.tables))


if __name__ == "__main__":
    main()
