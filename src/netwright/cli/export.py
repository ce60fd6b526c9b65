"""`netwright export`: a model as C or ONNX."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import netwright as nw
from netwright.base.errors import NetwrightError
from netwright.base.schema import Column, Schema
from netwright.cli import options, terminal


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
    tolerance: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Of the target's spread, that c-fixed may be off by."),
    ] = None,
    precision: Annotated[
        Literal["auto", "single", "double"] | None,
        typer.Option(help="Of the arithmetic in c and onnx."),
    ] = None,
    as_json: options.AsJson = False,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    header_row: options.HeaderRow = None,
) -> None:
    """Write a model as C, in floating point or integers, or as ONNX."""
    from netwright.cli.output import check_destination
    from netwright.data import FileOptions

    if to == "c-fixed" and precision is not None:
        raise NetwrightError("--precision is for c and onnx: c-fixed always has 16 bits")
    if to != "c-fixed" and tolerance is not None:
        raise NetwrightError("--tolerance is for c-fixed")
    if to == "onnx" and (path := output / f"{name}.onnx").is_file():
        check_destination(path, [model, data])
    fitted = nw.load(model)
    with terminal.compile_notice():
        if to == "c-fixed":
            file_options = FileOptions(sheet, encoding, decimal, header_row)
            X, y = (None, None) if data is None else _rows(fitted, data, file_options)
            report = nw.export.to_fixed_c(fitted, output, name, X=X, y=y, tolerance=tolerance)
        else:
            write = nw.export.to_c if to == "c" else nw.export.to_onnx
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


def _rows(model: Any, path: str, file_options: Any) -> tuple[Any, Any]:
    """The model's inputs, and its targets if the file has them."""
    import polars as pl

    from netwright.data import load_table, names, targets
    from netwright.data.columns import extract

    is_dynamic, wanted = hasattr(model, "system_"), model.target_names_
    schema = getattr(model, "schema_", None) or Schema(
        model.input_names_, tuple(map(Column, model.input_names_)), model._inputs.named
    )
    expected = [*(column.name for column in schema.columns), *wanted]
    table = load_table(path, file_options, expected, lambda first: first.not_numbers(schema))
    X = table.for_model(schema, wanted).frame if schema.names else table.frame.height
    with table.located():  # Only here can a faulty cell be traced to its row.
        model._inputs.read(X) if is_dynamic else extract(schema, X)
        if any(names.find(name, table.frame.columns) is None for name in wanted):
            terminal.note(f"{table.source} lacks the target, so the model's error is not measured.")
            return X, None
        classes = getattr(model, "classes_", None)
        task: targets.Task = "regression" if classes is None else "classification"
        y = targets.read(table.frame[table.select(wanted)], table.notation, task)[0]
        if classes is not None:
            y = targets.among(classes.tolist(), y.to_series()).to_frame()
    known = y.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
    if not known.any():
        return X, None
    return (X, y) if isinstance(X, int) or is_dynamic else (X.filter(known), y.filter(known))
