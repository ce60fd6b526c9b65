"""The user's runs, candidates and bounds, read as one table of settings."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from netwright.analysis.design.suggesting.region import filled, limit_items
from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import DataError, NetwrightError
from netwright.core.models.schema import Column, Schema
from netwright.core.models.table import TableSignature
from netwright.core.text import counted, listed, quoted
from netwright.data import labelled, model_inputs
from netwright.data.parsing import categories, cells, missing, names, numbers
from netwright.data.parsing.columns import describe, extract
from netwright.data.parsing.sources import Source, open_source
from netwright.data.runs import may_number_runs, plan_columns

_COMMON = 5  # A label with so many rows is never pooled.


@dataclass(frozen=True)
class Campaign:
    """The runs so far, and any candidates for the next ones."""

    signature: TableSignature
    runs: Doubles  # The settings of every run, finished or pending.
    responses: Doubles  # NaN where there is none. A class gives a column of 0 and 1 for each label.
    notes: tuple[str, ...] = ()
    candidates: Doubles | None = None
    positions: Indices | None = None  # Of the candidates, in the user's table.

    @property
    def is_finished(self) -> np.ndarray:
        return np.asarray(~np.isnan(self.responses).all(axis=1))

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        candidates: Any,
        *,
        limits: Mapping[Any, Any],
        categorical: names.Selection,
        ignore: names.Selection,
        codes: missing.Missing,
    ) -> Self:
        """`limits` are the bounds and the fixed values, which may name labels that no run has."""
        has_runs = X is not None and np.shape(X)[:1] != (0,)
        if not has_runs and candidates is None:
            return cls._from_limits(limits, categorical)
        table, y = (X, y) if has_runs else (candidates, None)
        labelled.require_same_order(table, y=y)
        source = open_source(table)
        forced = names.select(categorical, source.names)
        others = open_source(candidates) if has_runs and candidates is not None else None
        tallies = dict(_tallies(source, others, limits, forced))
        unused, notes = _not_settings(source, y, tallies, [*forced, *_named(source, limits)])

        def read(left_out: Sequence[int]) -> tuple[Schema, Floats, list[str]]:
            return describe(
                table,
                categorical=forced,
                ignore=[*names.select(ignore, source.names), *left_out],
                missing=codes,
                targets=() if y is None else labelled.as_numbers(y, classes=False),
                tallies=tallies,
            )

        schema, values, remarks = read(unused)
        if dates := [column.name for column in schema.columns if column.kind == "date"]:
            notes.append(f"Left out {listed(dates)}: a date is not a setting.")
            schema, values, remarks = read([*unused, *names.select(dates, source.names)])
        notes += remarks
        model_inputs.require_finite(schema, values)
        values = (values if has_runs else values[:0]).astype(np.float64)
        signature, responses = _responses(schema, y, len(values))
        is_run = ~np.isnan(values).all(axis=1)
        if n_gaps := int(np.isnan(values[is_run]).sum()):
            gaps = counted(n_gaps, "empty setting")
            notes.append(f"Filled {gaps} with the column's median or commonest label.")
        is_category = np.array([column.n_codes > 0 for column in schema.columns])
        campaign = cls(
            signature, filled(values[is_run], is_category), responses[is_run], tuple(notes)
        )
        return campaign if candidates is None else campaign._with_candidates(candidates)

    @classmethod
    def _from_limits(cls, limits: Mapping[Any, Any], categorical: names.Selection) -> Self:
        if not limits:
            raise NetwrightError(
                "With no runs, give `bounds=` for each setting, or give `candidates=`."
            )
        own_names = tuple(map(str, limits))
        forced = names.select(categorical, own_names)
        columns = []
        for at, (name, limit) in enumerate(zip(own_names, limits.values(), strict=True)):
            items = limit_items(limit)
            if at in forced or not all(item is None or _is_number(item) for item in items):
                labels = cells.as_text(name, np.array(items, object)).drop_nulls().unique()
                columns.append(Column(name, "category", tuple(sorted(labels))))
                continue
            if not all(item is not None and np.isfinite(float(item)) for item in items):
                raise NetwrightError(f"With no runs, {quoted(name)} needs both of its bounds.")
            columns.append(Column(name))
        signature = TableSignature(schema=Schema(own_names, tuple(columns), True), target_names=())
        return cls(signature, np.empty((0, len(columns))), np.empty((0, 0)))

    def _with_candidates(self, candidates: Any) -> Self:
        schema, source = self.signature.schema, open_source(candidates)
        if schema.named and source.named:
            wanted = [column.name for column in schema.columns]
            if absent := [name for name in wanted if names.find(name, source.names) is None]:
                raise DataError(
                    f"The candidates lack {listed(absent)}. They need every setting that the "
                    "runs have, except those that `ignore=` leaves out."
                )
        if not source.n_rows:
            raise DataError("The table of candidates has no rows.")
        values = model_inputs.finite_inputs(self.signature, candidates).astype(np.float64)
        positions, notes = np.flatnonzero(~np.isnan(values).any(axis=1)), self.notes
        if not len(positions):
            raise DataError("Every candidate has an empty setting.")
        if n_skipped := len(values) - len(positions):
            notes = (*notes, f"Skipped {counted(n_skipped, 'candidate')} with an empty setting.")
        return replace(self, candidates=values[positions], positions=positions, notes=notes)


def _is_number(item: Any) -> bool:
    try:
        float(item)
    except (TypeError, ValueError):
        return False
    return True


def _starts_as_number(label: str) -> bool:
    """Whether the label is a number with or without a unit, such as "12.5 %"."""
    return _is_number(label.partition(" ")[0].rstrip("%"))


def _named(source: Source, limits: Mapping[Any, Any]) -> dict[int, Any]:
    return {at: limit for key, limit in limits.items() for at in names.select([key], source.names)}


def _tallies(
    source: Source, candidates: Source | None, limits: Mapping[Any, Any], forced: Sequence[int]
) -> Iterator[tuple[str, pl.DataFrame]]:
    """For each column of labels, counts that make every label a category, however rare.

    A column in which no label repeats gets none, since it only names the runs.
    """
    named = _named(source, limits)
    for at, name in enumerate(source.names):
        own = source.cells(at)
        if own.sort in ("number", "date") and at not in forced:
            continue
        parts = [own.values]
        if candidates and (other := names.find(name, candidates.names)) is not None:
            parts.append(candidates.cells(other).values)
        if at in named:
            parts.append(np.array(limit_items(named[at]), object))
        tally = categories.tally(pl.concat([cells.as_text(name, part) for part in parts]))
        if at in (*named, *forced) or own.sort == "category" or (tally["count"] > 1).any():
            yield name, tally.with_columns(pl.col("count") * _COMMON)


def _not_settings(
    source: Source, y: Any, tallies: Mapping[str, Any], wanted: Sequence[int]
) -> tuple[list[int], list[str]]:
    """The columns that hold responses, an earlier plan's reasons, run numbers or remarks."""
    responses = () if y is None else labelled.target_names(y, math.prod(np.shape(y)[1:]))
    silent, unused, notes = {*plan_columns(source.names), *responses}, [], []
    for at, name in enumerate(source.names):
        if at in wanted or not source.named:
            continue
        column, reason = source.cells(at), ""
        if column.sort == "number" and may_number_runs(name):
            labels = cells.as_text(name, column.values).drop_nulls()
            reason = "it numbers the runs" if labels.is_unique().all() else ""
        elif name in tallies and 2 * cells.as_text(name, column.values).count() < source.n_rows:
            reason = "it is empty in most runs"
        if reason and name not in silent:
            notes.append(f"Left out {quoted(name)}: {reason}.")
        if reason or name in silent:
            unused.append(at)
    return unused, notes


def _unit(name: str, column: Any) -> str:
    return numbers.read(cells.as_text(name, column.astype(object)), numbers.Notation())[1]


def _responses(schema: Schema, y: Any, n_runs: int) -> tuple[TableSignature, Doubles]:
    if y is None:
        return TableSignature(schema=schema, target_names=()), np.empty((n_runs, 0))
    table = np.asarray(y)
    if table.ndim not in (1, 2):
        raise DataError("y must have a row for each run, and a column for each response.")
    model_inputs.require_length("y", table, n_runs)
    table = table.reshape(n_runs, -1)
    own_names = labelled.target_names(y, table.shape[1])
    signature = TableSignature(schema=schema, target_names=own_names)
    if table.dtype.kind not in "iuf" and len(own_names) == 1:
        text = categories.unify(cells.as_text(own_names[0], table[:, 0].astype(object)))[0]
        labels = sorted(text.drop_nulls().unique())
        if labels and not any(_starts_as_number(label) for label in labels):
            flags = np.column_stack([(text == label).cast(float).to_numpy() for label in labels])
            return replace(signature, classes=np.array(labels)), flags
    codes = schema.target_missing or [()] * len(own_names)
    is_text = table.dtype.kind not in "iuf"
    columns = tuple(
        Column(name, unit=_unit(name, column) if is_text else "", missing=own)
        for name, column, own in zip(own_names, table.T, codes, strict=True)
    )
    as_inputs = Schema(own_names, columns, named=False)
    values = model_inputs.require_finite(as_inputs, extract(as_inputs, table))
    return signature, values.astype(np.float64)
