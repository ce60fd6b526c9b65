"""An identifier that repeats in a streamed table, and what a model learns of new groups."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from netwright.core.arrays import Doubles
from netwright.core.metrics import softmax
from netwright.core.networks.graph import Graph
from netwright.core.parallel import stop_if_cancelled
from netwright.data.identifiers import may_name_groups, repeats_enough
from netwright.data.limits import MAX_CATEGORIES
from netwright.data.parsing import categories
from netwright.fitting import identifier_fit, studies
from netwright.fitting.identifier_fit import Subjects
from netwright.fitting.pipeline import FitResult, intervals_of
from netwright.fitting.settings import Settings
from netwright.fitting.streaming.blocks import N_EXTRAS, Block
from netwright.fitting.streaming.frames import Frames, Part
from netwright.fitting.summaries import reciprocal

_STAND_IN_FRACTION = 0.1


class GroupColumn(NamedTuple):
    name: str
    fits_categories: bool  # Whether it has few enough labels to be an input.


def _lowest(counts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The labels with the lowest hashes: a fair sample, each with all of its rows counted."""
    merged = pl.concat(counts).group_by("column", "hash").agg(pl.col("count").sum())
    return merged.filter(pl.col("hash").rank("ordinal").over("column") <= MAX_CATEGORIES + 1)


def _count_labels(part: Part) -> pl.DataFrame:
    stop_if_cancelled()
    found = pl.DataFrame(schema={"column": pl.String, "hash": pl.UInt64, "count": pl.Int64})
    for frame in part.frames():
        for column in frame:
            hashes = categories.as_labels(column).drop_nulls().hash().to_frame("hash")
            counts = hashes.select(
                pl.lit(column.name).alias("column"), "hash", count=pl.lit(1, pl.Int64)
            )
            found = _lowest([found, counts.head(hashes.height)])
    return found


def find_group_column(frames: Frames, inputs: Sequence[str], client: Any) -> GroupColumn | None:
    """The finest identifier that repeats, by the rule for tables in memory."""
    types = frames.empty.schema
    named = [
        name
        for name in inputs
        if may_name_groups(name) and not (types[name].is_nested() or types[name].is_temporal())
    ]
    if not named:
        return None
    if client is None:
        parts = (_count_labels(each) for each in frames.parts(named))
    else:
        parts = (each.result() for each in frames.submit(_count_labels, named, client))
    counts = functools.reduce(lambda *both: _lowest(both), parts)
    # Of two full samples, the one whose hashes lie more densely is of more labels.
    columns = counts.group_by("column").agg("count", n_labels=pl.len(), top=pl.col("hash").max())
    finest_first = columns.sort("n_labels", "top", "column", descending=[True, False, False])
    for name, sizes, n_labels, _ in finest_first.iter_rows():
        if repeats_enough(name, np.array(sizes), are_numbers=types[name].is_numeric()):
            return GroupColumn(name, n_labels <= MAX_CATEGORIES)
    return None


@dataclass(frozen=True)
class StandIns:
    """Relabels some rows as a new group, with targets from the model that has no identifier."""

    population: Graph
    column: int
    new_code: int
    class_weights: Doubles | None

    def __call__(self, block: Block) -> Block:
        draws = block.positions * 3**0.5 % 1 / _STAND_IN_FRACTION  # Uniform, and alike each epoch.
        rows = np.flatnonzero((draws < 1) & (block.weights > 0))
        if not len(rows):
            return block
        values, annotations = block.values.copy(), block.annotations.copy()
        answers = self.population.outputs(np.delete(values[rows], self.column, axis=1))
        if self.class_weights is not None:  # Each class is drawn as often as it is probable.
            ends = np.cumsum(softmax(answers) * reciprocal(self.class_weights), axis=1)
            answers = np.sum(ends < draws[rows, None] * ends[:, -1:], axis=1, keepdims=True)
        values[rows, self.column], annotations[rows, :-N_EXTRAS] = self.new_code, answers
        return Block(values, annotations, block.positions)


def with_new_groups(
    known: FitResult,
    population: FitResult,
    subjects: Subjects,
    settings: Settings,
    rng: np.random.Generator,
) -> FitResult:
    """`known` with the errors that `population`, which lacks the identifier, made on new groups."""
    held_out, at = population.held_out, subjects.column
    assert held_out
    values = np.insert(held_out.data.values, at, subjects.new_code, axis=1)
    data = replace(held_out.data, values=values, n_codes=subjects.data.n_codes)
    settings = replace(settings, loss=population.loss or settings.loss)
    new = replace(population, intervals=intervals_of(replace(held_out, data=data), settings, rng))
    known = studies.describing(known, subjects.further_rows)
    return identifier_fit.with_new_groups(known, new, subjects)
