"""Scores and intervals for unseen groups, when a design tool's model reads a group identifier."""

from dataclasses import replace

import numpy as np

from netwright.core.networks.graph import Graph
from netwright.core.text import quoted
from netwright.fitting import identifier_fit, pipeline, studies
from netwright.fitting.identifier_fit import Subjects
from netwright.fitting.pipeline import FitResult
from netwright.fitting.task import TableTask


def subjects_of(task: TableTask) -> Subjects | None:
    """The rows with their groups, or None if no group identifier is among the inputs."""
    name, data = task.signature.group_column, task.data
    inputs = [column.name for column in task.signature.schema.columns]
    if name is None or name not in inputs:
        return None
    column = inputs.index(name)
    groups = data.groups
    if groups is None:  # Groups that the model does not know count as one.
        groups = np.unique(data.values[:, column], return_inverse=True)[1]
    data = replace(data, groups=groups, group_noun=f"{quoted(name)} groups")
    return Subjects(data, column, is_wanted=True)


def with_new_group_scores(
    known: FitResult, given: Graph, task: TableTask, subjects: Subjects, rng: np.random.Generator
) -> FitResult:
    """Add the score and intervals for unseen groups to the result of a design tool.

    The new model learnt its predictions for such groups from the `given` model. So its error is
    estimated as the held-out error of a model without the identifier, plus its own difference from
    the given model.
    """
    known = studies.describing(known, subjects.further_rows)
    data, settings = subjects.as_new(), task.settings
    if data.groups is None or not np.ptp(data.groups[data.training_rows()]):
        return known
    population = pipeline.fit(data, task.recipe(), rng)
    if (baseline := population.held_out) is None:
        return known
    values, loss = data.values[baseline.rows.rows], settings.usual_loss
    outputs = baseline.outputs + known.graph.outputs(values) - given.outputs(values)
    with_difference = replace(baseline, outputs=np.maximum(outputs, 0) if loss.output else outputs)
    # The new model has seen these groups, so a difference that lowers the error does not count.
    held_out = min(baseline, with_difference, key=lambda each: each.score(loss))
    validation = held_out.validation(population.report.validation.method, loss)
    new = replace(population, intervals=pipeline.intervals_of(held_out, settings, rng))
    return identifier_fit.with_new_groups(known, new.reporting(validation=validation), subjects)
