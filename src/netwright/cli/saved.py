"""Opening a saved model, reading files for it, and using its arguments for a new fit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from netwright.cli import terminal
from netwright.core.errors import NetwrightError
from netwright.core.files import FilePath
from netwright.core.models.model import FILE_FAULTS, Model, read_model, unusable_file
from netwright.core.models.schema import Column
from netwright.core.models.table import TableModel, as_table_model
from netwright.core.text import quoted
from netwright.data.files.options import FileOptions

if TYPE_CHECKING:
    from netwright.core.models.costs import CostMatrix
    from netwright.data.files.table import Table
    from netwright.data.files.training import TrainingData
    from netwright.estimators.tables import TableEstimator
    from netwright.fitting.arguments import TableArguments


def open_model(path: FilePath, reading: FileOptions) -> Model:
    """Read a model file. `--missing` adds to its missing-value codes, and `none` removes them."""
    model = read_model(path)
    if isinstance(model, TableModel) and reading.missing != "auto":
        from netwright.data.parsing.missing import amended

        return replace(model, schema=amended(model.schema, model.target_names, reading.missing))
    return model


def open_table_model(path: FilePath, reading: FileOptions, command: str) -> TableModel:
    return as_table_model(open_model(path, reading), command)


def with_jobs(model: TableModel, jobs: int | None) -> TableModel:
    """Return the model, set to run on `jobs` threads. None means one for each core."""
    return replace(model, arguments=model.arguments | {"n_jobs": jobs or -1})


def with_costs(model: TableModel, cost_matrix: "CostMatrix") -> TableModel:
    """Return the model, set to predict the class with the lowest expected cost."""
    from netwright.core.models.costs import read_costs

    if model.classes is None:
        raise NetwrightError("--cost-matrix is for classes, and this model predicts quantities")
    costs = read_costs(cost_matrix, model.classes.tolist())
    return replace(
        model, costs=costs, report=model.report.unscored("not scored for these decisions")
    )


def estimator_of(model: TableModel) -> "TableEstimator":
    """Wrap the model in its estimator, for the commands that refit through scikit-learn."""
    from netwright.estimators.files import as_estimator

    with _known_arguments():
        estimator: TableEstimator = as_estimator(model)
    return estimator


def stored_arguments(model: TableModel) -> "TableArguments":
    from netwright.fitting.arguments import arguments_of

    with _known_arguments():
        return arguments_of(model)


@contextmanager
def _known_arguments() -> Iterator[None]:
    """Report stored arguments that cannot be decoded, such as a later version's, as a bad file."""
    try:
        yield
    except FILE_FAULTS as error:
        raise unusable_file("The file", error) from error


def read_inputs(model: TableModel, path: str, reading: FileOptions) -> "Table":
    """The model's inputs, from a file that need not hold its targets."""
    from netwright.data.files.reading import load_table
    from netwright.data.files.training import other_columns

    schema = model.schema
    expected = [column.name for column in schema.columns]
    table = load_table(path, reading, expected, lambda first: first.not_numbers(schema))
    return table.for_model(schema, other_columns(model))


def read_rows(
    model: TableModel,
    path: str,
    reading: FileOptions,
    group: Sequence[str] = (),
    also: str | None = None,
) -> "TrainingData":
    """The model's inputs and targets. `also` names a column to keep as text, if it is no input.

    For a model of windows, a log is cut as for a fit, and overlapping ones form a group.
    """
    from netwright.data.files.training import as_log, read_training_data, with_schema
    from netwright.data.parsing import names

    like, length = as_log(model)
    used = [column.name for column in like.schema.columns]
    if also is not None and like.schema.named and names.find(also, used) is None:
        columns = (*like.schema.columns, Column(also, "category", ("",)))
        like = with_schema(like, replace(like.schema, columns=columns))
    rows = read_training_data(path, model.target_names, group=group, options=reading, like=like)
    if length:
        codes = {column.name: column.missing for column in like.schema.columns}
        rows, _ = rows.in_windows(length, codes)
    for note in rows.inputs.notes:
        terminal.note(note)
    if model.exposure and rows.exposure is None:
        terminal.note(
            f"{rows.inputs.source} has no column {quoted(model.exposure)}, so the model gives a "
            "rate, and the target is taken to be one too."
        )
        return replace(rows, exposure=1.0)
    return rows


def require_exposure(model: TableModel, rows: "TrainingData") -> None:
    """Refuse to refit a model of rates without its exposure column: it would learn totals."""
    if model.exposure and isinstance(rows.exposure, float | None):
        raise NetwrightError(
            f"the model learns a rate for each unit of {quoted(model.exposure)}, and "
            f"{rows.inputs.source} has no such column. Add it."
        )


def for_refit(
    model: TableModel, rows: "TrainingData", seed: int, jobs: int | None
) -> tuple["TableEstimator", Any]:
    """An estimator that reads the columns as the model did, and the inputs for its new fit."""
    require_exposure(model, rows)
    schema, estimator = model.schema, estimator_of(model)
    used = [column.name for column in schema.columns]
    codes = {column.name: column.missing for column in schema.columns}
    codes |= zip(model.target_names, schema.target_missing, strict=False)
    missing: dict[Any, Any] = {...: "none"}
    missing |= {name: own for name, own in codes.items() if own}
    changes = {
        "categorical": tuple(column.name for column in schema.columns if column.n_codes),
        "ignore": () if schema.named else tuple(x for x in schema.names if x not in used),
        "missing": missing,
        "random_state": seed,
        "n_jobs": jobs or -1,
    }
    known = changes.keys() & estimator.get_params()
    estimator.set_params(**{name: changes[name] for name in known})
    if not schema.named:
        return estimator, rows.X.to_numpy()
    others = [name for name in (model.exposure, model.group_column) if name in rows.X.columns]
    return estimator, rows.X.select(list(dict.fromkeys([*used, *others])))
