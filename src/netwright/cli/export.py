"""`netwright export`: a model as C, ONNX, Python, JavaScript, MATLAB or a workbook."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import netwright as nw
from netwright.cli import groups, options, terminal
from netwright.core.errors import NetwrightError
from netwright.core.text import counted, listed

if TYPE_CHECKING:
    from netwright.core.models.dynamic import DynamicModel
    from netwright.core.models.table import TableModel
    from netwright.data import FileOptions
    from netwright.data.files.table import Table

Kind = Literal["c", "c-fixed", "onnx", "python", "javascript", "matlab", "excel"]
# The function of `nw.export` that writes each kind, and the options that it takes.
_WRITERS = {
    "c": ("to_c", ("precision", "interval")),
    "c-fixed": ("to_fixed_c", ("tolerance", "interval")),
    "onnx": ("to_onnx", ("precision",)),
    "python": ("to_python", ("interval",)),
    "javascript": ("to_javascript", ("interval",)),
    "matlab": ("to_matlab", ("interval",)),
    "excel": ("to_excel", ("interval", "rows")),
}


def export(
    model: options.Model,
    to: Annotated[
        Kind,
        typer.Option(
            metavar="KIND",
            help="The format: c, c-fixed (C with 16-bit integers only), onnx, python, "
            "javascript, matlab or excel.",
        ),
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="The folder to write the files in."),
    ],
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="The name of the files and functions.")
    ] = "model",
    data: Annotated[
        str | None,
        typer.Option(
            "--data",
            metavar="DATA",
            help="For c-fixed: a table on which to measure the accuracy lost to integer "
            "arithmetic.",
        ),
    ] = None,
    start_after: Annotated[
        str | None,
        typer.Option(
            metavar="DATA",
            help="For a dynamic model: start from the state at the end of this recording.",
        ),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="FRACTION",
            help="For c-fixed: the error allowed, as a fraction of the target's spread.",
        ),
    ] = None,
    precision: Annotated[
        Literal["auto", "single", "double"] | None,
        typer.Option(help="For c and onnx: the floating-point precision."),
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(
            metavar="COVERAGE",
            help="The coverage of the exported prediction intervals. By default it is 0.9, "
            "except that C gets no intervals.",
        ),
    ] = None,
    rows: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="For excel: how many rows are filled with formulas."),
    ] = None,
    as_json: options.AsJson = False,
    time: options.Time = "auto",
    *,
    reading: groups.Reading,
) -> None:
    """Write a model as C, ONNX, Python, JavaScript, MATLAB or an Excel workbook."""
    from netwright.cli import saved
    from netwright.export.writing import exportable_model

    function, _ = _WRITERS[to]
    given = _options_for(to, precision=precision, tolerance=tolerance, interval=interval, rows=rows)
    options.require_coverage(interval)
    fitted = exportable_model(saved.open_model(model, reading))
    with terminal.compile_notice():
        if start_after is not None:
            fitted = _started(fitted, start_after, reading, time)
        if to == "c-fixed":
            given["X"], given["y"] = _read(fitted, data, reading, time)
        elif data is not None:
            terminal.note("--data was not read: only c-fixed loses accuracy.")
        report = getattr(nw.export, function)(fitted, output, name, **given)
    for note in report.notes:
        terminal.note(note)
    if as_json:
        terminal.show_json(asdict(report) | {"files": list(map(str, report.files))})
    else:
        for line in report.lines():
            terminal.show(line)


def _options_for(kind: Kind, **values: object) -> dict[str, object]:
    """The options that were given. One that is for another kind of export is an error."""
    given = {option: value for option, value in values.items() if value is not None}
    for option in given:
        kinds = [each for each, (_, own) in _WRITERS.items() if option in own]
        if kind not in kinds:
            raise NetwrightError(f"--{option} is for {', '.join(kinds)}, and not for {kind}")
    return given


def _started(
    model: "TableModel | DynamicModel", path: str, file_options: "FileOptions", time: str
) -> "DynamicModel":
    from netwright.core.models.dynamic import DynamicModel

    if not isinstance(model, DynamicModel):
        raise NetwrightError("--start-after is for a dynamic model, which has a state")
    table, u, y = _recording(model, path, file_options, time)
    for note in table.notes:
        terminal.note(note)
    if y is None and model.warmup and not model.classifies:
        raise NetwrightError(f"{path} needs the measured outputs too: {listed(model.output_names)}")
    with table.located():
        return model.starting_at(model.initial_state(u, None if model.classifies else y))


def _read(
    model: "TableModel | DynamicModel", path: str | None, file_options: "FileOptions", time: str
) -> tuple[Any, Any]:
    from netwright.core.models.dynamic import DynamicModel

    if path is None:
        return None, None
    if isinstance(model, DynamicModel):
        table, X, y = _recording(model, path, file_options, time)
    else:
        table, X, y = _rows(model, path, file_options)
    for note in table.notes:
        terminal.note(note)
    if y is None:
        terminal.note(f"{table.source} lacks the target, so the model's error is not measured.")
    return X, y


def _recording(
    model: "DynamicModel", path: str, file_options: "FileOptions", time: str
) -> tuple["Table", Any, Any]:
    """The file as a table, the model's inputs, and its outputs if the file has them."""
    from netwright.data import read_recording_for

    found = read_recording_for(model, path, time=options.time_column(time), options=file_options)
    with found.table.located():  # Only here can a gap be traced to its row.
        model.outside_range(found.u)
    return found.table, found.table.frame.height if found.u is None else found.u, found.y


def _rows(model: "TableModel", path: str, file_options: "FileOptions") -> tuple["Table", Any, Any]:
    """The file as a table, X and any y. Rows without a target are left out, unless all are."""
    import polars as pl

    from netwright.cli.predictions import unseen_categories
    from netwright.data import load_table
    from netwright.data.files.reading import without_codes
    from netwright.data.files.training import exposure_in, other_columns, task_of
    from netwright.data.parsing import names, targets

    schema, wanted = model.schema, model.target_names
    expected = [*(column.name for column in schema.columns), *wanted]
    table = load_table(path, file_options, expected, lambda first: first.not_numbers(schema))
    inputs = table.for_model(schema, other_columns(model))
    inputs, X = inputs.noting(*unseen_categories(model, inputs)), inputs.frame
    with table.located():
        if any(names.find(name, table.frame.columns) is None for name in wanted):
            return inputs, X, None
        found = table.select(wanted)
        cells = without_codes(table, dict(zip(found, schema.target_missing, strict=False)))
        y = targets.read(cells.frame[found], table.notation, task_of(model))[0]
        if model.classes is not None:
            y = targets.among(model.classes.tolist(), y.to_series()).to_frame()
    known = y.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if not known.any():
        return inputs, X, None
    if n_skipped := len(known) - known.sum():
        inputs = inputs.noting(f"Skipped {counted(int(n_skipped), 'row')} without a target.")
    X, y = X.filter(known), y.filter(known)
    if (exposure := exposure_in(table.filter(known), model.exposure)) is not None:
        X, y = X.filter(exposure > 0), (y / exposure).filter(exposure > 0)  # Exports give rates.
    return inputs, X, y
