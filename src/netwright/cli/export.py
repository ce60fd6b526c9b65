"""`netwright export`: a model as C or ONNX."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import netwright as nw
from netwright.cli import groups, options, terminal
from netwright.core.errors import NetwrightError

if TYPE_CHECKING:
    from netwright.core.models.dynamic import DynamicModel
    from netwright.core.models.table import TableModel
    from netwright.data import FileOptions
    from netwright.data.files.table import Table


def export(
    model: options.Model,
    to: Annotated[
        Literal["c", "c-fixed", "onnx"],
        typer.Option(help="C in floating point, C in 16-bit integers, or ONNX."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write in.")
    ],
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="Of the files and the C functions.")
    ] = "model",
    data: Annotated[
        str | None,
        typer.Option("--data", metavar="DATA", help="Rows on which to measure what c-fixed loses."),
    ] = None,
    start_after: Annotated[
        str | None,
        typer.Option(metavar="DATA", help="A recording after which a dynamic model's C starts."),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Of the target's spread, that c-fixed may be off by."),
    ] = None,
    precision: Annotated[
        Literal["auto", "single", "double"] | None,
        typer.Option(help="Of the arithmetic in c and onnx."),
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(metavar="COVERAGE", help="Add prediction intervals, such as 0.9 for 90%."),
    ] = None,
    as_json: options.AsJson = False,
    time: options.Time = "auto",
    *,
    reading: groups.Reading,
) -> None:
    """Write a model as C, in floating point or integers, or as ONNX."""
    from netwright.cli import saved
    from netwright.cli.destinations import check_destination
    from netwright.export.writing import exportable_model

    if to == "c-fixed" and precision is not None:
        raise NetwrightError("--precision is for c and onnx: c-fixed always has 16 bits")
    if to != "c-fixed" and tolerance is not None:
        raise NetwrightError("--tolerance is for c-fixed")
    options.require_coverage(interval)
    if to == "onnx" and interval is not None:
        raise NetwrightError("--interval is not for onnx")
    if to == "onnx" and (path := output / f"{name}.onnx").is_file():
        check_destination(path, [model, data])
    fitted = exportable_model(saved.open_model(model, reading))
    with terminal.compile_notice():
        if start_after is not None:
            fitted = _started(fitted, start_after, reading, time)
        if to == "c-fixed":
            X, y = _read(fitted, data, reading, time)
            report = nw.export.to_fixed_c(
                fitted, output, name, X=X, y=y, tolerance=tolerance, interval=interval
            )
        else:
            write = partial(nw.export.to_c, interval=interval) if to == "c" else nw.export.to_onnx
            report = write(fitted, output, name, precision=precision or "auto")
            if data is not None:
                terminal.note("--data was not read: only c-fixed loses accuracy.")
    for note in report.notes:
        terminal.note(note)
    if as_json:
        terminal.show_json(asdict(report) | {"files": list(map(str, report.files))})
    else:
        for line in report.lines():
            terminal.show(line)


def _started(
    model: "TableModel | DynamicModel", path: str, file_options: "FileOptions", time: str
) -> "DynamicModel":
    from netwright.core.models.dynamic import DynamicModel

    if not isinstance(model, DynamicModel):
        raise NetwrightError("--start-after is for a dynamic model, which has a state")
    table, u, y = _recording(model, path, file_options, time)
    for note in table.notes:
        terminal.note(note)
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
    """The same for a table model. Rows with no target are left out, unless all are so."""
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
    X, y = X.filter(known), y.filter(known)
    if (exposure := exposure_in(table.filter(known), model.exposure)) is not None:
        X, y = X.filter(exposure > 0), (y / exposure).filter(exposure > 0)  # Exports give rates.
    return inputs, X, y
