"""From the user's table to a model: the entry point for estimators, commands and tools.

`fit_table` reads the table, picks a recipe, runs `studies.fit_study`, and attaches the names of the
columns and classes to the result.
"""

import os
from dataclasses import replace
from typing import Any

from netwright.core.errors import NetwrightError
from netwright.core.events import watched
from netwright.core.models.report import Description
from netwright.core.models.table import TableModel
from netwright.core.text import quoted
from netwright.data import cautions
from netwright.fitting import leakage, studies
from netwright.fitting.arguments import (
    ConvArguments,
    TableArguments,
)
from netwright.fitting.inputs import categorical_positions
from netwright.fitting.options import new_rng
from netwright.fitting.recipes import warm_start
from netwright.fitting.task import TableTask


def fit_table(
    arguments: TableArguments,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    exposure: Any = None,
    earlier: TableModel | None = None,
    group_noun: str = "groups",
) -> TableModel:
    """Fit a new model, or go on training an earlier one. The data is as for `NetRegressor.fit`.

    `group_noun` is what the score's description calls the groups, such as "recordings".
    """
    rng = new_rng(arguments.random_state)
    given = {"sample_weight": sample_weight, "groups": groups, "exposure": exposure}
    if _is_streamed(X, y):
        if earlier or isinstance(arguments, ConvArguments):
            what = "`warm_start=`" if earlier else "A ConvClassifier"
            raise NetwrightError(f"{what} needs the table in memory, and not streamed.")
        from netwright.fitting.streaming.opening import StreamedTable  # It needs Polars.

        table = StreamedTable.open(arguments, X, y, **given)
        if not (small := table.if_small(arguments)):
            return table.fit(arguments, X_val, y_val, rng)
        X, y, given = small
        groups, exposure = given["groups"], given["exposure"]
    task = TableTask.read(arguments, X, y, like=earlier, **given)
    if groups is not None:
        task = replace(task, data=replace(task.data, group_noun=group_noun))
    if earlier:
        cautions.warn(earlier.schema, X, task.data.values, earlier.group_column)
    else:
        task = task.noting(*leakage.find(task.signature, task.data))
    population = task.with_validation_set(X_val, y_val, exposure)
    if earlier:
        from netwright.fitting import updates  # Few fits need it.

        return population.model(updates.update(earlier, population, rng))
    with watched(task.settings.callbacks, task.signature):
        result = studies.fit_study(population.data, task.recipe(), rng)
    if not (identifier := task.identifier):
        return population.model(result)

    from netwright.fitting import identifier_fit  # Few fits need it.

    name = quoted(identifier.name)
    if identifier.column:
        known, column = task.reading_identifier()
        known = known.with_validation_set(X_val, y_val, exposure)
        is_wanted = identifier.position in categorical_positions(
            arguments, task.signature.schema.names
        )
        subjects = identifier_fit.Subjects(known.data, column, is_wanted)
        if both := identifier_fit.with_subjects(
            result, population.data, subjects, known.recipe(), rng
        ):
            return known.noting(identifier_fit.IDENTIFIER_USED.format(name)).model(both)
    return population.noting(identifier_fit.IDENTIFIER_LEFT_OUT.format(name)).model(result)


def fit_table_batch(
    arguments: TableArguments,
    X: Any,
    y: Any,
    *,
    sample_weight: Any,
    classes: Any,
    earlier: TableModel | None,
    state: warm_start.OnlineState | None,
) -> tuple[TableModel, warm_start.OnlineState]:
    """Train for one epoch on one batch. Without an earlier model, `classes` lists all labels."""
    task = TableTask.read(
        arguments, X, y, sample_weight=sample_weight, like=earlier, classes=classes, is_batch=True
    )
    state = state or warm_start.OnlineState(new_rng(arguments.random_state))
    if earlier:
        cautions.warn(earlier.schema, X, task.data.values, earlier.group_column)
        graph, description = earlier.graph, earlier.report.description
        task = replace(task, notes=(*earlier.notes, *task.notes))
    else:
        graph = warm_start.untrained_graph(task.data, task.settings, state.rng)
        description = Description.of("-".join(map(str, graph.members[0].sizes)))
    with watched(task.settings.callbacks, task.signature, continues=bool(earlier)):
        result, state = warm_start.one_epoch(graph, description, task.data, task.settings, state)
    # One batch says too little of how large the signals can grow.
    return task.model(result, measures_peaks=False), state


def _is_streamed(X: Any, y: Any) -> bool:
    """Whether X is Parquet files, or a Dask frame whose targets are not in memory either."""
    if isinstance(X, list | tuple):
        return bool(X) and all(isinstance(each, str | os.PathLike) for each in X)
    if hasattr(X, "to_delayed") and hasattr(X, "columns"):
        is_names = isinstance(y, list | tuple) and all(
            isinstance(name, str) and name in X.columns for name in y
        )
        return is_names or isinstance(y, str) or (hasattr(y, "to_delayed") and hasattr(y, "loc"))
    return isinstance(X, str | os.PathLike)
