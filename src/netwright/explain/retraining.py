"""Training on the most significant rows alone."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from netwright.base.errors import DataError
from netwright.base.parallel import serial_blas
from netwright.data.messages import counted
from netwright.evaluate.cases import take
from netwright.explain.patterns import MEASURES, check_choice, significance, top_rows
from netwright.explain.scouts import LEAST_UNITS, Scout
from netwright.fitting.distinct import find_distinct
from netwright.fitting.screening import screen
from netwright.fitting.trial import Trial
from netwright.models.estimator import WILD_NOTE
from netwright.models.settings import new_rng
from netwright.models.table_models import finite_values, read_problem, require_table_model

_SCOUTED_ROWS = 10_000


def train_on_significant(
    model: Any,
    X: Any,
    y: Any,
    *,
    by: str = "sensitivity",
    share: float = 0.3,
    sample_weight: Any = None,
    groups: Any = None,
) -> Any:
    """A new model with the same arguments, fitted on the top `share` of the rows, or of each class.

    The chosen rows are not typical, so a fifth of all rows is first set aside to stop, calibrate
    and score the fit, and a small network that never saw those ranks the rest. With
    `validation=None` nothing is set aside, and a fitted model ranks the rows itself.
    """
    require_table_model(model, "train_on_significant", fitted=False)
    check_choice(model, by, share)
    _, problem, settings = read_problem(model, X, y, sample_weight, groups)
    rng = new_rng(model.random_state)
    rows, new, extras = problem.training_rows(), clone(model), {}
    with serial_blas():
        distinct, wild = screen(problem, rows)
        rows = np.setdiff1d(rows, wild)
        if share * distinct.n_units < LEAST_UNITS and groups is None:
            raise DataError(
                f"A share of {share:g} of {counted(distinct.n_units, 'distinct row')} is too few "
                "to train on. Raise `share=`."
            )
        if settings.validate:
            aside = replace(settings, n_members=1, held_out=settings.held_out or 0.2)
            train = distinct.only(Trial.design(problem, distinct, aside, rng).plan.splits[0].train)
            merged, became = find_distinct(problem, rows)
            trains = np.isin(merged.rows[became], train.rows)
            extras = {"X_val": take(X, rows[~trains]), "y_val": take(y, rows[~trains])}
            rows, distinct = rows[trains], train
            new.set_params(validation="auto")
        if hasattr(model, "graph_") and not settings.validate:
            graph, values = model.graph_, finite_values(model, X)
        else:
            scout = Scout.on(
                problem, distinct, rng, n_members=1, n_steps=2000, most_rows=_SCOUTED_ROWS
            )
            graph, values = scout.look(range(len(problem.n_codes))).graph, problem.values
        scores = significance(graph, values[rows], by, problem.classifies)

    labels = problem.labels(rows) if problem.classifies else np.zeros(len(rows))
    classes = (np.flatnonzero(labels == label) for label in np.unique(labels))
    chosen = np.sort(
        np.concatenate([rows[each[top_rows(scores[each], share)]] for each in classes])
    )
    weights = None if sample_weight is None else problem.weights[chosen]
    new.fit(take(X, chosen), take(y, chosen), sample_weight=weights, **extras)
    new.wild_rows_ = np.union1d(wild, chosen[new.wild_rows_])
    new.notes_ = [note for note in new.notes_ if not note.startswith(WILD_NOTE)]
    if n_wild := len(new.wild_rows_):
        new.notes_.append(f"{WILD_NOTE} {counted(n_wild, 'row')}.")
    new.notes_.append(
        f"Trained on {len(chosen):,} of {len(problem.values):,} rows, chosen by {MEASURES[by]}."
    )
    new.validation_method_ = new.validation_method_.replace(
        "your own validation set", "rows set aside before the significant ones were chosen"
    )
    return new
