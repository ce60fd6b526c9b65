"""Redundant inputs: which ones can be predicted from the others."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from netwright.analysis.explain.surrogate import MIN_GROUPS, Surrogate, SurrogateFit
from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import DataError
from netwright.core.options import Seed, generator, require_number
from netwright.core.parallel import run_all, serial_blas, stop_if_cancelled
from netwright.core.results import Result, aligned
from netwright.core.text import listed
from netwright.data.model_inputs import require_finite
from netwright.data.parsing import names
from netwright.data.parsing.columns import describe
from netwright.fitting.dataset import Dataset, UniqueRows, unique_rows
from netwright.fitting.outliers import outlying_inputs

MAX_COLUMNS = 200
_MAX_ROWS = 4000
_SOURCE = 0.1  # Of the strongest effect, for a column to be named as a source.


@dataclass(frozen=True)
class Dependence(Result):
    """How well each input can be predicted from the other inputs.

    In the matrices, the row is the input that is predicted and the column is the predictor.

    Attributes
    ----------
    inputs : list of str
        The names of the inputs.
    r2 : ndarray
        Each input's R² on held-out rows. For a categorical input, it is the fraction of mistakes
        avoided, compared with always guessing the commonest category.
    dependent : dict
        For each input whose R² exceeds the threshold, the inputs that it depends on, strongest
        first.
    effects : ndarray
        The mean absolute derivatives, with both columns standardised.
    slopes : ndarray
        The mean derivatives, in the columns' own units. NaN where either column is categorical.
    """

    inputs: list[str]
    r2: Doubles
    dependent: dict[str, list[str]]
    effects: Doubles
    slopes: Doubles

    def lines(self) -> Iterator[str]:
        rows = [
            [
                name,
                "-" if np.isnan(r2) else f"{r2:z.3f}",
                listed(self.dependent.get(name, []), 8, str),
            ]
            for name, r2 in zip(self.inputs, self.r2, strict=True)
        ]
        yield from aligned([["Input", "R² from the others", "Depends on"], *rows], left=(0, 2))
        if not self.dependent:
            yield "No input can be predicted from the others."


def dependence(
    X: Any,
    *,
    threshold: float = 0.9,
    categorical: names.Selection = (),
    ignore: names.Selection = (),
    rng: Seed = 0,
    n_jobs: int | None = -1,
) -> Dependence:
    """Find redundant inputs by predicting each input from the others.

    Each input gets a linear model or a small network, whose derivatives show which other inputs it
    depends on. R² is NaN for an input that is constant, or that has too few rows.

    Parameters
    ----------
    X : table
        The inputs, in 2 to 200 columns. At most 4,000 rows are sampled.
    threshold : float
        An input counts as dependent if its held-out R² exceeds this.
    categorical, ignore : sequence of str or int
        The names or positions of columns to read as categories, or to leave out.
    rng : int or Generator
        The random seed.
    n_jobs : int
        The number of threads. -1 uses every core.

    Returns
    -------
    Dependence
        Each input's R², and what it depends on.
    """
    require_number("`threshold=`", threshold, 1)
    schema, values, _ = describe(X, categorical=categorical, ignore=ignore)
    require_finite(schema, values)
    if not 2 <= (size := len(schema.columns)) <= MAX_COLUMNS:
        hint = " Leave some out with `ignore=`." if size > MAX_COLUMNS else ""
        raise DataError(
            f"Dependence takes a fit for each input, so it needs 2 to {MAX_COLUMNS} of them, and "
            f"there are {size:,}.{hint}"
        )
    n_codes, rng = np.array([column.n_codes for column in schema.columns], np.intp), generator(rng)
    if len(values) > _MAX_ROWS:
        values = values[np.sort(rng.choice(len(values), _MAX_ROWS, replace=False))]
    tasks = [
        functools.partial(_predict, values, n_codes, place, stream)
        for place, stream in enumerate(rng.spawn(size))
    ]
    with serial_blas():
        findings = run_all(tasks, n_jobs)

    inputs, r2 = [column.name for column in schema.columns], np.full(size, np.nan)
    effects, slopes = np.zeros((2, size, size))
    for place, fit in enumerate(findings):
        if fit:
            r2[place], others = fit.skill, np.arange(size) != place
            effects[place, others] = fit.averages.effects.mean(axis=0)
            slopes[place, others] = fit.averages.slopes[0]
    slopes[n_codes > 0] = slopes[:, n_codes > 0] = np.nan
    dependent = {
        name: [
            inputs[at] for at in np.argsort(-row, kind="stable") if row[at] > _SOURCE * row.max()
        ]
        for name, row, score in zip(inputs, effects, r2, strict=True)
        if score > threshold
    }
    return Dependence(inputs, r2, dependent, effects, slopes)


def _predict(
    values: Floats, n_codes: Indices, place: int, rng: np.random.Generator
) -> SurrogateFit | None:
    stop_if_cancelled()
    target = values[:, [place]].astype(np.float64)
    rows = np.flatnonzero(~np.isnan(target))
    if len(rows) < MIN_GROUPS or not np.ptp(target[rows]):
        return None
    weights, classes = np.ones(len(values)), np.ones(n_codes[place]) if n_codes[place] else None
    data = Dataset(values, n_codes, np.nan_to_num(target), weights, classes)
    # The dataset's values include the target, so only rows that repeat whole share a fold.
    unique = unique_rows(data, rows)[0]
    unique = unique.without(outlying_inputs(data, unique))
    if len(unique) < MIN_GROUPS:  # A few combinations, over and over: each is its own evidence.
        unique = UniqueRows.unmerged(data, rows)
    surrogate = Surrogate.on(data, unique, rng, n_members=2, n_steps=800, most_rows=_MAX_ROWS)
    return surrogate.fit(np.delete(np.arange(len(n_codes)), place).tolist())
