"""Training on the most significant rows alone."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from netwright.analysis.explain.significance import MEASURES, check_choice, significance, top_rows
from netwright.analysis.explain.surrogate import MIN_GROUPS, Surrogate
from netwright.analysis.refitting import E, exposure_of, is_fitted, require_estimator
from netwright.core.arrays import Indices
from netwright.core.errors import DataError
from netwright.core.models.table import TableModel
from netwright.core.parallel import serial_blas
from netwright.core.text import counted
from netwright.data.model_inputs import finite_inputs
from netwright.fitting.dataset import unique_rows
from netwright.fitting.options import new_rng
from netwright.fitting.pipeline import Prepared, Recipe, fit_prepared
from netwright.fitting.splits import Splitter, no_rows
from netwright.fitting.task import TableTask

_MAX_SURROGATE_ROWS = 10_000


def train_on_significant(
    model: E,
    X: Any,
    y: Any,
    *,
    by: str = "sensitivity",
    share: float = 0.3,
    sample_weight: Any = None,
    groups: Any = None,
    exposure: Any = None,
) -> E:
    """Fit a new model, with the same arguments, on only the most significant rows.

    The chosen rows are not typical of the data. So a fifth of all rows is first set aside for early
    stopping, calibration and scoring, and a small network that never saw those rows ranks the rest.
    With `validation=None` nothing is set aside, and a fitted model ranks the rows itself.

    Parameters
    ----------
    model : estimator
        The estimator whose arguments are used. It is not changed.
    X, y : table and array-like
        The inputs and the targets, as for the estimator's `fit`.
    by : str
        The measure of significance, as for `significant_patterns`.
    share : float
        The fraction of the rows to train on. A classifier takes this fraction of each class.
    sample_weight, groups, exposure : optional
        As for the estimator's `fit`.

    Returns
    -------
    estimator
        A new fitted estimator.
    """
    require_estimator(model, "train_on_significant")
    check_choice(by, share, classifies=is_classifier(model))
    given = {"sample_weight": sample_weight, "groups": groups}
    task = TableTask.read(model.arguments, X, y, exposure=exposure_of(model, X, exposure), **given)
    data, settings, rng = task.data, task.settings, new_rng(model.arguments.random_state)
    with serial_blas():
        unique, outliers = task.recipe().screen(data)
        recipe = task.recipe().adapted(data, unique)
        rows, aside = np.setdiff1d(data.training_rows(), outliers), no_rows()
        if share * unique.n_groups < MIN_GROUPS and data.groups is None:
            raise DataError(
                f"A share of {share:g} of {counted(unique.n_groups, 'distinct row')} is too few "
                "to train on. Raise `share=`."
            )
        if settings.validate:
            splitter = replace(Splitter.of(settings), n_members=1)
            unique = unique.only(splitter.split(data, unique, rng).folds[0].train)
            merged, became = unique_rows(data, rows)
            trains = np.isin(merged.rows[became], unique.rows)
            rows, aside = rows[trains], rows[~trains]
        if is_fitted(model) and not settings.validate:
            graph, values = model.graph_, finite_inputs(model.model_, X)
        else:
            surrogate = Surrogate.on(
                data,
                unique,
                rng,
                n_members=1,
                n_steps=2000,
                most_rows=_MAX_SURROGATE_ROWS,
                loss=recipe.settings.loss,
            )
            graph, values = surrogate.fit(range(len(data.n_codes))).graph, data.values
        scores = significance(graph, values[rows], by, data.classifies)
        labels = data.labels(rows) if data.classifies else np.zeros(len(rows))
        classes = (np.flatnonzero(labels == label) for label in np.unique(labels))
        chosen = np.concatenate([rows[each[top_rows(scores[each], share)]] for each in classes])
        task = task.noting(
            f"Trained on {len(chosen):,} of {len(data.values):,} rows, chosen by {MEASURES[by]}."
        )
        return model.with_model(_fit_on(task, recipe, chosen, aside, outliers, rng))


def _fit_on(
    task: TableTask,
    recipe: Recipe,
    chosen: Indices,
    aside: Indices,
    outliers: Indices,
    rng: np.random.Generator,
) -> TableModel:
    """A fit of the chosen rows, with those set aside as its validation set."""
    data, weights = task.data, np.zeros(len(task.data.values))
    weights[chosen] = data.sample_weight[chosen]
    data = replace(data, sample_weight=weights, groups=None)
    unique, splits = unique_rows(data, chosen)[0], None
    if len(aside):
        data = data.with_validation_set(task.data.take(aside))
        splits = recipe.splitter(data, unique).split(data, unique, rng)
        splits = replace(splits, method="rows set aside before the significant ones were chosen")
    return task.model(fit_prepared(Prepared(data, unique, splits, outliers), recipe, rng))
