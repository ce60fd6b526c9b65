"""The small tables of the course. In each, the last column is the one to learn."""

import itertools
from collections.abc import Callable

import numpy as np
import polars as pl

from netwright.core.errors import NetwrightError
from netwright.core.options import Seed, generator, require_choice, require_count
from netwright.data.examples import example_table

_USUAL_ROWS = 400


def _parity(n_bits: int, target: str) -> pl.DataFrame:
    """Every pattern of the bits, and whether an odd number of them is on."""
    bits = np.array(list(itertools.product([0, 1], repeat=n_bits)))
    return pl.DataFrame(np.c_[bits, bits.sum(axis=1) % 2], [*"abcd"[:n_bits], target], orient="row")


def _encoder() -> pl.DataFrame:
    """One of eight inputs is on, and the class says which. Few hidden units must find a code."""
    letters = list("abcdefgh")
    return pl.DataFrame(np.eye(8, dtype=int), letters).with_columns(letter=pl.Series(letters))


def _wave(n_rows: int, rng: np.random.Generator) -> pl.DataFrame:
    """sin(3x) with noise of 0.25. One x falls in each equal part of the range, so none is far."""
    x = rng.permutation(2 * (np.arange(n_rows) + rng.random(n_rows)) / n_rows - 1)
    y = np.sin(3 * x) + rng.normal(0, 0.25, n_rows)
    return pl.DataFrame({"x": x.round(4), "y": y.round(4)})


def _hills(n_rows: int, rng: np.random.Generator) -> pl.DataFrame:
    """A smooth surface with no noise, so that all the error is the network's own."""
    x, y = rng.uniform(-1, 1, (2, n_rows)).round(3)
    return pl.DataFrame({"x": x, "y": y, "height": (np.sin(3 * x) * np.cos(2 * y)).round(5)})


def _rings(n_rows: int, rng: np.random.Generator) -> pl.DataFrame:
    """Three rings around one centre, which barely overlap. The rows are sorted by class."""
    rings = 3 * np.arange(n_rows) // n_rows
    radii, angles = rng.normal(rings + 1, 0.17), rng.uniform(0, 2 * np.pi, n_rows)
    x, y = (radii * [np.cos(angles), np.sin(angles)]).round(3)
    return pl.DataFrame({"x": x, "y": y, "ring": np.array(["inner", "middle", "outer"])[rings]})


def _sensors(n_rows: int, rng: np.random.Generator) -> pl.DataFrame:
    """Four thermometers that nearly agree, and a heat flow that is linear in their differences."""
    readings = (rng.normal(20, 5, n_rows) + rng.normal(0, 1, (4, n_rows))).round(2)
    flow = np.array([3, 1, -1, -2.5]) @ readings + rng.normal(0, 0.2, n_rows)
    return pl.DataFrame(dict(zip("abcd", readings, strict=True)) | {"flow": flow.round(2)})


_TRUTH_TABLES: dict[str, Callable[[], pl.DataFrame]] = {
    "xor": lambda: _parity(2, "xor"),
    "parity": lambda: _parity(4, "odd"),
    "encoder": _encoder,
}
_SAMPLED: dict[str, Callable[[int, np.random.Generator], pl.DataFrame]] = {
    "resin": example_table,
    "wave": _wave,
    "hills": _hills,
    "rings": _rings,
    "sensors": _sensors,
}
PROBLEMS = (*_SAMPLED, *_TRUTH_TABLES)


def problem_table(name: str, n_rows: int | None = None, rng: Seed = 0) -> pl.DataFrame:
    """Return one of the course's tables. Its last column is the target.

    Parameters
    ----------
    name : str
        "resin", "wave", "hills", "rings" and "sensors" are random samples. "xor", "parity" and
        "encoder" are complete truth tables.
    n_rows : int, optional
        The size of a random sample, 400 by default. It cannot be given for a truth table.
    rng : int or Generator
        The random seed.
    """
    require_choice("The problem", name, PROBLEMS)
    if name in _TRUTH_TABLES:
        if n_rows is not None:
            raise NetwrightError(f"{name} lists all its cases, so it takes no number of rows.")
        return _TRUTH_TABLES[name]()
    n_rows = _USUAL_ROWS if n_rows is None else n_rows
    require_count("n_rows", n_rows)
    return _SAMPLED[name](n_rows, generator(rng))
