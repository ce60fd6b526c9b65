"""`netwright report`: one page on a saved model, to send to a colleague."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import netwright as nw
from netwright.cli import groups, options, terminal
from netwright.core.errors import NetwrightError

if TYPE_CHECKING:
    from netwright.core.models.dynamic import DynamicModel
    from netwright.core.models.table import TableModel
    from netwright.data.files.table import Table


def report(
    model: options.Model,
    data: options.Data,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT.html",
            help="Where to write the report. By default, MODEL-report.html.",
        ),
    ] = None,
    train: options.TrainingTable = None,
    what_if: options.WhatIf = True,
    warmup: options.Warmup = None,
    time: options.Time = "auto",
    *,
    reading: groups.Reading,
) -> None:
    """Write one HTML page on a model: its scores, errors, inputs and network."""
    from netwright.cli import saved
    from netwright.cli.destinations import check_page
    from netwright.core.models.dynamic import DynamicModel
    from netwright.core.text import listed
    from netwright.data import read_recording_for
    from netwright.views.reports.report import require_reportable

    output = output or Path(f"{model.stem}-report.html")
    check_page(output, [model, data, train])
    fitted = require_reportable(saved.open_model(model, reading))
    if isinstance(fitted, DynamicModel):
        if train is not None:
            raise NetwrightError("--train is for models of a table's rows, and this one is dynamic")
        recording = read_recording_for(
            fitted, data, time=options.time_column(time), options=reading
        )
        if recording.y is None:
            missing = listed(fitted.target_names)
            raise NetwrightError(
                f"a report needs the measured {missing}, which {recording.table.source} lacks"
            )
        timing = {"warmup": warmup, "times": recording.sample_times()}
        write(fitted, recording.u, recording.y, recording.table, output, **timing)
        return
    if warmup is not None or time != "auto":
        raise NetwrightError("--warmup and --time are for dynamic models, which identify writes")
    rows = saved.read_rows(fitted, data, reading)
    known: dict[str, Any] = {"exposure": rows.exposure, "what_if": what_if}
    if train is not None:
        old = saved.read_rows(fitted, train, reading.for_another_file())
        known |= {"X_train": old.X, "y_train": old.y}
    write(fitted, rows.X, rows.y, rows.inputs, output, **known)


def write(
    model: "TableModel | DynamicModel", X: Any, y: Any, table: "Table", output: Path, **known: Any
) -> None:
    # Only the file's name is shown, since the page will be sent to others.
    known |= {"source": Path(table.source).name, "notes": table.notes}
    known |= {"row_numbers": table.rows.to_numpy(), "reword": terminal.with_flags}
    with terminal.compile_notice(), table.located():
        nw.report(model, X, y, output, **known)
    terminal.tell(f"The report is in {output}.")
