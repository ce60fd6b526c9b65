"""The entry point of a fit whose X is Parquet files or a Dask data frame."""

import contextlib
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from netwright.core import cluster
from netwright.core.errors import DataError, NetwrightError
from netwright.core.events import watched
from netwright.core.models.table import TableModel, TableSignature
from netwright.core.text import CellError, quoted, unused_name
from netwright.data.model_inputs import learn_classes
from netwright.data.parsing import names
from netwright.data.parsing.categories import as_labels
from netwright.fitting import identifier_fit, leakage, links, studies
from netwright.fitting.arguments import ClassifierArguments, NetArguments, read_settings
from netwright.fitting.inputs import categorical_positions
from netwright.fitting.settings import Settings
from netwright.fitting.streaming import training
from netwright.fitting.streaming.blocks import BlockReader, amounts, group_hashes, read_quantities
from netwright.fitting.streaming.fit import StoredTable
from netwright.fitting.streaming.frames import DaskFrames, Frames, ParquetFrames
from netwright.fitting.streaming.stores import ClusterStore, ScratchStore
from netwright.fitting.streaming.subjects import StandIns, find_group_column, with_new_groups
from netwright.fitting.streaming.survey import survey

_SMALL_ROWS, _SMALL_CELLS = 100_000, 2**22
_STAYED_HERE = (
    "Mini-batch steps must run one after another, so they ran on this machine and not on the "
    "cluster. A full-batch trainer, such as `trainer=lm` or `trainer=lbfgs`, spreads its work "
    "over the cluster."
)


def _with_columns(X: Any, given: Any, role: str) -> tuple[Any, Any]:
    """A Dask frame that holds what is given as Dask columns too, and their names in it."""
    if not hasattr(given, "to_delayed"):
        return X, given
    added: list[str] = []
    for column in [given[name] for name in given.columns] if given.ndim == 2 else [given]:
        name = column.name if isinstance(column.name, str) and column.name else role
        # An input with the target's name would give it away, so the target takes its place.
        if not (role == "y" and name == column.name):
            name = unused_name(name, X.columns)
        X, added = X.assign(**{name: column}), [*added, name]
    return X, added if given.ndim == 2 else added[0]


def _columns(frames: Frames, given: Any, role: str) -> list[str]:
    if given is None:
        return []
    if not all(
        isinstance(name, str) for name in (given if isinstance(given, list | tuple) else [given])
    ):
        raise DataError(f"For a streamed table, give {role} as the name of a column.")
    present = frames.empty.columns
    return list(dict.fromkeys(present[at] for at in names.select(given, present)))


def _client_for(frames: Frames) -> Any:
    """A Dask frame also goes to the cluster that Dask itself would compute it on."""
    client = cluster.active_client()
    return client or (cluster.default_client() if isinstance(frames, DaskFrames) else None)


@dataclass(frozen=True)
class StreamedTable:
    """Parquet files or a Dask frame, and the part that each column plays."""

    frames: Frames
    client: Any
    inputs: list[str]
    targets: list[str]
    is_vector: bool  # Whether y is one column, and not a list of them.
    weight: str | None
    groups: list[str]
    exposure: str | None

    @classmethod
    def open(cls, arguments: NetArguments, X: Any, y: Any, **rows: Any) -> Self:
        """y, `sample_weight`, `groups` and `exposure` are names of columns, or Dask columns."""
        training.require_streamable(read_settings(arguments))
        given = {"y": y, **rows}
        frames: Frames
        if hasattr(X, "to_delayed"):
            for role in given:
                X, given[role] = _with_columns(X, given[role], role)
            frames = DaskFrames(X)
        else:
            frames = ParquetFrames([X] if isinstance(X, str | os.PathLike) else X)
        classifies = isinstance(arguments, ClassifierArguments)
        targets, weights, groups, exposures = (
            _columns(frames, given[role], role)
            for role in ("y", "sample_weight", "groups", "exposure")
        )
        if not targets or (classifies and len(targets) > 1) or weights[1:] or exposures[1:]:
            raise NetwrightError(
                "Name the column to learn as y, and at most one as sample_weight or exposure. Only "
                "a regressor takes several targets."
            )
        if clash := set(targets) & {*weights, *groups, *exposures}:
            raise DataError(
                f"{quoted(clash.pop())} is a target, so it cannot be a weight, group or exposure"
            )
        labels = [name for name in groups if name in map(str, np.atleast_1d(arguments.categorical))]
        apart = {*targets, *weights, *groups} - {*labels}
        inputs = [name for name in frames.empty.columns if name not in apart]
        if not set(inputs) - set(exposures):
            raise DataError("there is no input column to learn from, beside the target")
        is_vector = classifies or (isinstance(given["y"], str) and len(targets) == 1)
        weight, exposure = (next(iter(each), None) for each in (weights, exposures))
        return cls(
            frames, _client_for(frames), inputs, targets, is_vector, weight, groups, exposure
        )

    def if_small(self, arguments: NetArguments) -> tuple[pl.DataFrame, Any, dict[str, Any]] | None:
        """X, y and the other arguments for a fit in memory, or None if the table is too large."""
        if not read_settings(arguments).is_automatic:  # Then the user has said how to train.
            return None
        columns, classifies = self.frames.empty.columns, isinstance(arguments, ClassifierArguments)
        most = min(_SMALL_ROWS, _SMALL_CELLS // len(columns))
        with cluster.relying_on(self.client) if self.client else contextlib.nullcontext():
            rows = self.frames.whole(most, self.client)
        # A bad cell is left to the streamed fit, whose message names its file and row.
        if rows is None or any(each.is_infinite().any() for each in rows if each.dtype.is_float()):
            return None
        try:
            y = rows[self.targets] if classifies else read_quantities(rows[self.targets])
            weights, _ = amounts(rows, self.weight), amounts(rows, self.exposure)
        except CellError:
            return None
        labels = (name for name in self.inputs if name in self.frames.labels)
        X = rows[self.inputs].with_columns(as_labels(rows[x]).cast(pl.Categorical) for x in labels)
        own_groups = np.arange(rows.height, dtype=np.uint64)
        others = {
            "sample_weight": weights,
            "groups": group_hashes(rows, self.groups, own_groups) if self.groups else None,
            "exposure": self.exposure,
        }
        return X, y.to_series() if self.is_vector else y, others

    def fit(
        self, arguments: NetArguments, X_val: Any, y_val: Any, rng: np.random.Generator
    ) -> TableModel:
        settings, is_dask = read_settings(arguments), isinstance(self.frames, DaskFrames)
        full_batch = training.is_full_batch(settings, by_default=is_dask)
        on_cluster = full_batch and self.client is not None
        stayed_here = [_STAYED_HERE] if self.client is not None and not full_batch else []
        client = self.client if is_dask or on_cluster else None
        holds_out = settings.validate and X_val is None
        with cluster.relying_on(client) if client else contextlib.nullcontext():
            finds_groups = holds_out and not (self.groups or settings.ordered)
            signature, reader, notes = _survey(self, arguments, client, finds_groups=finds_groups)
            if self.exposure is not None and settings.chooses_loss:
                signature = replace(signature, chosen_loss="poisson")
            settings = links.with_chosen_loss(settings, signature.chosen_loss)
            if holds_out:
                reader = replace(reader, salt=int(rng.integers(2**63)))

            @contextlib.contextmanager
            def stored(reader: BlockReader, settings: Settings) -> Iterator[StoredTable]:
                store = (
                    ClusterStore(self.frames, reader, client)
                    if on_cluster
                    else ScratchStore(self.frames, reader, client, settings.n_jobs)
                )
                with contextlib.closing(store):
                    own = replace(signature, schema=reader.schema)
                    table = StoredTable.read(store, reader, arguments, settings, own)
                    task = table.task.noting(*notes, *stayed_here, *table.notes)
                    task = task.noting(*leakage.find(task.signature, task.data))
                    yield replace(table, task=task.with_validation_set(X_val, y_val, self.exposure))

            return _fit(
                stored, reader, settings, signature.group_column, rng, full_batch=full_batch
            )


def _fit(
    stored: Callable[[BlockReader, Settings], AbstractContextManager[StoredTable]],
    reader: BlockReader,
    settings: Settings,
    identifier: str | None,
    rng: np.random.Generator,
    *,
    full_batch: bool,
) -> TableModel:
    """Fit without any group identifier and then with it. Keep the second fit if it is better."""
    schema, grouped = reader.schema, reader
    if identifier:
        others = tuple(column for column in schema.columns if column.name != identifier)
        grouped = replace(reader, schema=replace(schema, columns=others), groups=[identifier])
    with stored(grouped, settings) as table, watched(settings.callbacks, table.task.signature):
        task, population = table.task, table.fit(rng, full_batch=full_batch)
    if not identifier:
        return task.model(population)

    name, inputs = quoted(identifier), [column.name for column in schema.columns]
    if identifier in inputs and population.held_out:
        at = inputs.index(identifier)
        is_wanted = schema.names.index(identifier) in categorical_positions(
            task.arguments, schema.names
        )
        with stored(reader, replace(settings, ordered=False, callbacks=())) as table:
            subjects = identifier_fit.Subjects(table.task.data, at, is_wanted)
            if is_wanted or identifier_fit.groups_may_differ(population, subjects):
                relabel = StandIns(population.graph, at, subjects.new_code, task.data.class_weights)
                known = table.fit(rng, full_batch=full_batch, loss=population.loss, relabel=relabel)
                if is_wanted or studies.errs_more(population, known, min_ratio=1):
                    both = with_new_groups(known, population, subjects, settings, rng)
                    return table.task.noting(identifier_fit.IDENTIFIER_USED.format(name)).model(
                        both
                    )
    return task.noting(identifier_fit.IDENTIFIER_LEFT_OUT.format(name)).model(population)


def _survey(
    table: StreamedTable, arguments: NetArguments, client: Any, *, finds_groups: bool
) -> tuple[TableSignature, BlockReader, list[str]]:
    """What the columns mean, how to read them as numbers, and notes."""
    frames, inputs, targets = table.frames, table.inputs, table.targets
    categorical, ignore = (
        [inputs[at] for at in names.select(each, inputs)]
        for each in (arguments.categorical, arguments.ignore)
    )
    if table.exposure in inputs:
        ignore.append(table.exposure)
    used = [name for name in inputs if name not in ignore]
    identifier = find_group_column(frames, used, client) if finds_groups else None
    if identifier:
        (categorical if identifier.fits_categories else ignore).append(identifier.name)
    group_column = identifier.name if identifier else None
    schema, notes, classes = survey(
        frames,
        inputs,
        targets,
        client,
        classifies=isinstance(arguments, ClassifierArguments),
        categorical=categorical,
        ignore=ignore,
        missing=arguments.missing,
    )
    if [column.name for column in schema.columns] == [group_column]:
        group_column = None  # The groups are then just the levels of one factor.
    # The pool of an identifier stands for new groups.
    columns = (replace(c, has_pool=True) if c.name == group_column else c for c in schema.columns)
    schema = replace(schema, columns=tuple(columns))
    signature = TableSignature(
        schema=schema,
        target_names=tuple(targets),
        one_dimensional=table.is_vector,
        exposure=table.exposure,
        group_column=group_column,
    )
    if classes is not None:
        if classes.is_empty() or (classes.dtype.is_float() and (classes % 1 != 0).any()):
            raise DataError(
                f"the target {quoted(targets[0])} is empty or holds fractions. A streamed "
                "table's classes must be text or whole numbers."
            )
        signature = replace(signature, classes=(known := learn_classes(classes)))
        classes = pl.Series(known.tolist(), dtype=classes.dtype)
    is_single = all(
        column.kind == "number" and frames.empty.schema[column.name] == pl.Float32
        for column in schema.columns
    )
    dtype = np.float32 if is_single else np.float64
    reader = BlockReader(
        schema,
        dtype,
        targets,
        classes,
        table.weight,
        table.groups,
        salt=None,
        exposure=table.exposure,
    )
    return signature, reader, notes
