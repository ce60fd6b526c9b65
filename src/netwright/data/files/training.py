"""A file made ready for an estimator: inputs, targets and groups, row for row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from netwright.core.arrays import first_true
from netwright.core.errors import DataError
from netwright.core.files import FilePath
from netwright.core.models.schema import Schema
from netwright.core.models.table import TableSignature
from netwright.core.text import CellError, counted, listed, quoted
from netwright.data.files import totals
from netwright.data.files.options import FileOptions
from netwright.data.files.reading import load_table, plain_numbers, without_codes
from netwright.data.files.table import Table
from netwright.data.limits import MIN_ROWS
from netwright.data.parsing import categories, names, targets
from netwright.data.parsing import missing as codes
from netwright.data.parsing.columns import describe, extract
from netwright.data.parsing.targets import Task
from netwright.data.windows import Window, blocks_of_time, cut_windows


@dataclass(frozen=True)
class TrainingData:
    inputs: Table  # Its frame is X. Its row numbers and notes hold for the rest too.
    targets: pl.DataFrame
    task: Task
    groups: NDArray[np.integer] | None
    missing: codes.Missing = "auto"  # For the estimator, so that it keeps the targets' codes too.
    categorical: tuple[str, ...] = ()  # The inputs that the user called so.
    # As `fit` takes it: a column of X, or the numbers for a model whose inputs have no names.
    exposure: str | float | NDArray[np.float64] | None = None

    @property
    def X(self) -> pl.DataFrame:
        return self.inputs.frame

    @property
    def y(self) -> pl.Series | pl.DataFrame:
        return self.targets.to_series() if self.targets.width == 1 else self.targets

    def signature(self, schema: Schema | None = None) -> TableSignature:
        """The signature of a model fitted on this data. Pass `schema` if it is already known."""
        if schema is None:
            with self.inputs.located():
                found = [codes.Numbers(name, np.empty(0)) for name in self.targets.columns]
                ignore = [self.exposure] if isinstance(self.exposure, str) else []
                schema = describe(self.X, ignore=ignore, missing=self.missing, targets=found)[0]
        classes = None
        if self.task == "classification":
            classes = np.array(self.targets[:, 0].unique().sort().to_list())
        return TableSignature(
            schema=schema,
            target_names=tuple(self.targets.columns),
            classes=classes,
            exposure=self.exposure if isinstance(self.exposure, str) else None,
        )

    def in_windows(self, length: int, missing: codes.Missing) -> tuple["TrainingData", Window]:
        """A sensor log, cut into windows. Those that overlap are in one group."""
        log = self.inputs
        with log.located():
            cut = cut_windows(
                self.X,
                self.y,
                length,
                groups=self.groups,
                row_numbers=log.rows.to_list(),
                missing=missing,
            )
        inputs = replace(log, frame=cut.X, rows=log.rows.gather(cut.middles)).noting(*cut.notes)
        return TrainingData(inputs, self.targets[cut.middles], self.task, cut.groups), cut.window


def group_noun(*, has_recordings: bool) -> str:
    """What the score of a model of windows calls the groups that `in_windows` makes."""
    return "recordings" if has_recordings else "blocks of time"


def task_of(signature: TableSignature) -> Task:
    return "classification" if signature.classifies else "regression"


def as_log(signature: TableSignature) -> tuple[TableSignature, int | None]:
    """For a model of windows, the signature of its log and a window's length."""
    if window := Window.of(signature.schema):
        return with_schema(signature, window.log_schema), window.length
    return signature, None


def with_schema(signature: TableSignature, schema: Schema) -> TableSignature:
    """The same targets, for other columns."""
    return TableSignature(
        schema=schema,
        target_names=signature.target_names,
        classes=signature.classes,
        exposure=signature.exposure,
        group_column=signature.group_column,
    )


def other_columns(signature: TableSignature) -> list[str]:
    """The columns that a model knows of, and that are no inputs: its targets and any exposure."""
    return [*signature.target_names, *filter(None, [signature.exposure])]


def exposure_in(table: Table, name: str | None) -> pl.Series | None:
    """The numbers in that column, if the table has it."""
    if name is None or (at := names.find(name, table.frame.columns)) is None:
        return None
    own = table.frame.columns[at]
    cells = replace(table, frame=table.frame[[own]]).with_numbers({own: ""}).frame[own]
    with table.located():
        numbers = plain_numbers(cells)
        if (row := first_true(~(np.isfinite(numbers) & (numbers >= 0)))) is not None:
            raise CellError(own, row, "an exposure must be a number, and not below 0.")
    return pl.Series(name, numbers, pl.Float64)


def _with_exposure(
    inputs: Table, table: Table, name: str | None, *, named: bool
) -> tuple[Table, str | NDArray[np.float64] | None]:
    """The inputs with the table's exposure, if it has one; and that as `fit` takes it."""
    if (column := exposure_in(table, name)) is None:
        return inputs, None
    if not named:
        return inputs, column.to_numpy()
    return replace(inputs, frame=inputs.frame.with_columns(column)), name


def read_training_data(
    path: FilePath,
    target: str | Sequence[str],
    *,
    task: Task | None = None,
    categorical: Sequence[str] = (),
    ignore: Sequence[str] = (),
    group: Sequence[str] = (),
    exposure: str | None = None,
    options: FileOptions | None = None,
    like: TableSignature | None = None,
) -> TrainingData:
    """Read a training table, and split it into inputs, targets and groups.

    Rows without a target are skipped. With several targets, a row needs only one of them.

    Parameters
    ----------
    path : str or path
        The file, in any format that `read_table` reads.
    target : str or list of str
        The column or columns to predict.
    task : {"regression", "classification"}, optional
        By default, it is inferred from the target.
    categorical, ignore : list of str
        Columns to treat as categories, and columns to leave out.
    group : list of str
        Rows that agree in all these columns form a group. The columns are not inputs, unless they
        are in `categorical` too.
    exposure : str, optional
        The exposure column. It stays in X, where `fit` finds it.
    options : FileOptions, optional
        How to read the file.
    like : TableModel, optional
        Read the file for this existing model, with its exposure and identifier columns if the file
        has them.

    Returns
    -------
    TrainingData
        `X`, `y`, `groups` and the `task`. Its `inputs.notes` say what was skipped or guessed.
    """
    wanted = [target] if isinstance(target, str) else list(target)
    if like is not None:
        if task not in (None, task_of(like)):
            raise DataError(f"the model does {task_of(like)}, so leave out `task={task}`")
        if categorical or ignore:
            raise DataError(
                "the model keeps its columns, so leave out `categorical=` and `ignore=`"
            )
        if exposure is not None and names.find(exposure, [like.exposure or ""]) is None:
            raise DataError("the model keeps its columns, so leave out `exposure=`")
        task = task_of(like)

    def as_text(first: Table) -> list[str]:
        chosen = first.select(wanted)
        others = first.not_numbers(like.schema) if like else first.select([*categorical, *ignore])
        return [*others, *first.select(group), *(chosen if task == "classification" else ())]

    # The inputs keep their codes for "missing", which are the estimator's to read and remember.
    options = options or FileOptions()
    missing, options = options.missing, replace(options, missing="auto")
    table = load_table(path, options, [*wanted, *categorical, *ignore, *group], as_text)
    wanted, labels, ignored, grouping = map(table.select, (wanted, categorical, ignore, group))
    if not wanted:
        raise DataError("name the column to learn with `target=`")
    if clash := [name for name in wanted if name in (*ignored, *grouping)]:
        raise DataError(f"{quoted(clash[0])} is a target, so it cannot be in `ignore=` or `group=`")
    if exposure is not None:
        exposure = _exposure_name(table, exposure, [*wanted, *labels, *grouping])
    if like is not None:
        exposure = like.exposure
    if task is None and set(wanted) & set(labels):
        task = "classification"

    with table.located():
        if like is None:
            unused = {*wanted, *ignored, *(name for name in grouping if name not in labels)}
            inputs = table.drop(unused - {exposure}).typed(labels, keep_units=True)
            found, missing = _find_codes(table, inputs, wanted, task, missing)
        else:
            found = _known_codes(like, wanted)
        cells = without_codes(replace(table, frame=table.frame[wanted], notes=()), found)
        values, task, notes = targets.read(cells.frame, table.notation, task)
        notes = [*cells.notes, *notes]
        if like is not None:
            values = _as_for(like, values)
            inputs = table.for_model(like.schema, [*wanted, *other_columns(like)])
            extract(like.schema, inputs.frame)  # Only here can a faulty date be traced to its row.
            inputs = _with_identifier(inputs, table, like)
        if not set(inputs.frame.columns) - {None if like else exposure}:
            raise DataError("there is no input column to learn from, beside the target")
        totals.refuse_sums(inputs.frame.with_columns(values))

        known = values.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        if len(skipped := table.rows.filter(~known)):
            rows = listed(skipped.to_list(), 3, str)
            notes.append(f"Skipped {counted(len(skipped), 'row')} without a target: row {rows}.")
            table, inputs, values = table.filter(known), inputs.filter(known), values.filter(known)
        if values.height < (fewest := MIN_ROWS if like is None else 1):
            raise DataError(
                f"too few rows: {values.height} with a value for {listed(wanted)}, and a fit needs "
                f"at least {fewest}. Add more rows."
            )
        if like is None:
            for column in values:
                targets.check_learnable(column.drop_nulls(), task)
    inputs, given = _with_exposure(inputs, table, exposure, named=like is None or like.schema.named)
    if gaps := [each for each in inputs.frame if 0 < each.null_count() < len(each)]:
        n_cells = counted(sum(each.null_count() for each in gaps), "missing cell")
        notes.append(f"{n_cells} in {listed([each.name for each in gaps])}; their rows are used.")
    groups = _group_numbers(table.frame[grouping]) if grouping else None
    if like and groups is None and table.window_for(like.schema):
        groups = blocks_of_time(values[:, 0].rank("dense").to_numpy())  # Since windows overlap.
    labels = [name for name in labels if name in inputs.frame]
    return TrainingData(
        inputs.noting(*notes), values, task, groups, missing, tuple(labels), exposure=given
    )


def _exposure_name(table: Table, typed: str, taken: Sequence[str]) -> str:
    found = table.select([typed])
    if len(found) != 1 or found[0] in taken:
        raise DataError(
            "`exposure=` takes one column of numbers, which is not also a target, group or category"
        )
    return found[0]


def _with_identifier(inputs: Table, table: Table, like: TableSignature) -> Table:
    """The inputs with an identifier that the model does not read, by which a refit finds groups."""
    name = like.group_column
    if not name or name in inputs.frame or (at := names.find(name, table.frame.columns)) is None:
        return inputs
    return replace(inputs, frame=inputs.frame.with_columns(table.frame[:, at].alias(name)))


def _find_codes(
    table: Table, inputs: Table, wanted: Sequence[str], task: Task | None, missing: codes.Missing
) -> tuple[dict[str, codes.Codes], codes.Missing]:
    """The targets' codes for "missing", and the argument by which an estimator knows them too."""
    role: codes.Role = "class" if task == "classification" else "quantity"
    columns = [codes.Numbers(name, plain_numbers(table.frame[name]), role) for name in wanted]
    is_auto = isinstance(missing, str) and missing == "auto"
    if codes.is_none(missing) or (is_auto and not any(map(codes.has_suspects, columns))):
        return {}, missing
    numeric = [each for each in inputs.frame if each.dtype.is_numeric()]
    columns += [codes.Numbers(each.name, plain_numbers(each)) for each in numeric]
    found = codes.find(columns, missing, table.frame.columns)
    by_name = {column.name: own for column, own in zip(columns, found, strict=True) if own}
    of_targets = {name: by_name.get(name, ()) for name in wanted}
    if isinstance(missing, Mapping):
        # The estimator is not given the columns that are left out, and would not know their names.
        kept = {*wanted, *inputs.frame.columns}
        own = {k: v for k, v in missing.items() if k is ... or kept >= set(table.select([k]))}
        return of_targets, own | by_name
    return of_targets, by_name if is_auto and any(of_targets.values()) else missing


def _known_codes(like: TableSignature, wanted: Sequence[str]) -> dict[str, codes.Codes]:
    """A model's codes for its targets, by the file's names for those."""
    places = [names.find(name, like.target_names) for name in wanted]
    if None in places:
        places = list(range(len(wanted)))
    own = dict(enumerate(like.schema.target_missing))
    return {name: own.get(at or 0, ()) for name, at in zip(wanted, places, strict=True)}


def _as_for(like: TableSignature, values: pl.DataFrame) -> pl.DataFrame:
    """Targets in a model's order and spelling, labels included."""
    order = [names.find(name, values.columns) for name in like.target_names]
    if not like.schema.named and None in order:
        order = list(range(values.width))
    if values.width != len(like.target_names) or None in order:
        raise DataError(
            f"the model predicts {listed(like.target_names)}, so give that as `target=`"
        )
    values = pl.DataFrame(
        {
            name: values[:, at]
            for name, at in zip(like.target_names, order, strict=True)
            if at is not None
        }
    )
    if like.classes is None:
        return values
    return targets.among(like.classes.tolist(), values[:, 0]).to_frame()


def _group_numbers(cells: pl.DataFrame) -> NDArray[np.integer]:
    """A number for each row's group. A row whose group is not given is a group of its own."""
    labels = pl.DataFrame([categories.unify(categories.as_labels(each))[0] for each in cells])
    labels = pl.DataFrame([_sortable(each) for each in labels])
    alone = pl.when(pl.all_horizontal(pl.all().is_null())).then(pl.int_range(pl.len()))
    keys = labels.rename(lambda name: f"_{name}").with_columns(alone=alone)
    return keys.select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy()


def _sortable(labels: pl.Series) -> pl.Series:
    """As numbers, if all are and stay apart, so that groups are numbered as in Python."""
    numbers = labels.cast(pl.Float64, strict=False)
    is_same = (
        numbers.null_count() == labels.null_count() and numbers.n_unique() == labels.n_unique()
    )
    return numbers if is_same else labels
