"""`netwright fit`: from a table to a saved model."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from netwright.cli import groups, options, terminal
from netwright.core.errors import NetwrightError
from netwright.core.events import Meter

if TYPE_CHECKING:
    from netwright.core.models.table import TableModel
    from netwright.data.files.options import FileOptions
    from netwright.data.files.training import TrainingData
    from netwright.fitting.arguments import TableArguments


def fit(
    data: options.Data,
    target: options.Target,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="Where to save the model.")
    ],
    *,
    columns: groups.Columns,
    exposure: options.Exposure = None,
    network_options: groups.Network,
    training: groups.Training,
    textbook: groups.Textbook,
    convolution: groups.Convolution,
    window: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=2,
            help="Treat the rows as a sensor log, and classify windows of N consecutive rows "
            "with a convolutional network.",
        ),
    ] = None,
    cost_matrix: options.CostMatrix = None,
    start: Annotated[
        Path | None,
        typer.Option("--from", metavar="MODEL", help="Continue training this saved model."),
    ] = None,
    holding_out: groups.HoldingOut,
    validation_data: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Validate on this table instead of by cross-validation."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Also write a report on the model.")
    ] = None,
    what_if: options.WhatIf = True,
    stream: Annotated[
        Literal["auto", "yes", "no"],
        typer.Option(
            help="Whether to read Parquet data in blocks instead of loading it all. auto does so "
            "for a folder, a pattern or a large file."
        ),
    ] = "auto",
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
    reading: groups.Reading,
) -> None:
    """Train a model on a table, score it out of sample, and save it."""
    started = time.perf_counter()
    from netwright.cli import streaming, summary
    from netwright.cli.destinations import check_destination, check_page
    from netwright.core.cluster import connected
    from netwright.core.models.container import MODEL
    from netwright.data.files.training import group_noun

    check_destination(output, [data, validation_data, start, cost_matrix])
    check_page(report, [data, validation_data, start, cost_matrix, output])
    given = network_options | training | textbook | convolution | holding_out
    given |= options.arguments(cost_matrix=cost_matrix, random_state=seed, n_jobs=jobs)
    if validation_data is not None and given.get("validation", "auto") != "auto":
        raise NetwrightError("--validation-data takes the place of --validation: give only one")
    earlier = None
    if start is not None:
        from netwright.cli import saved

        earlier = saved.open_table_model(start, reading, "--from")
    is_image = "image_shape" in given
    if convolves := is_image or window is not None:
        _check_convolution(is_image, window, columns.task, earlier)
        columns = columns._replace(task="classification")
    columns = columns.for_options(given.get("loss"), exposure)
    if exposure is not None and columns.task == "classification":
        raise NetwrightError("--exposure is for a quantity, such as a count, and not for classes")

    def finish(model: "TableModel", source: str, n_rows: int, outlier_rows: list[int]) -> None:
        model.save(output)
        facts = {"data": source, "n_rows": n_rows, **summary.of(model), "wild_rows": outlier_rows}
        facts |= {"model": str(output), "seconds": round(time.perf_counter() - started, 2)}
        summary.show(model, facts, as_json=as_json)

    if stream == "yes" and (convolves or start or report):
        raise NetwrightError("--image, --window, --from and --report cannot go with --stream yes")
    needs_memory = convolves or start or report or "penalties" in given or "modular" in given
    if stream == "yes" or (stream == "auto" and not needs_memory and streaming.is_advised(data)):
        with connected(scheduler):
            table = streaming.ParquetFiles(data, target, columns, reading)
            arguments = _arguments(table.task, given | table.arguments)
            check_destination(output, table.files, MODEL)
            model = _train(
                arguments, data, table.y, exposure=exposure, **table.extras(validation_data)
            )
        outlier_rows = (model.report.outlier_rows + 1).tolist()
        finish(summary.in_file(model, outlier_rows), data, table.n_rows, outlier_rows)
        return

    check_destination(output, [], MODEL)
    table_rows = _TrainingRows(data, target, columns, reading, window, earlier, exposure)
    rows, held_out = table_rows.rows, table_rows.read_validation_set(validation_data)
    if table_rows.window:
        given.setdefault("ordered", False)  # The windows are already grouped in blocks.
    if earlier is None and not convolves:
        given |= groups.column_arguments(rows)
    if earlier is not None:
        saved.require_exposure(earlier, rows)
    arguments = _arguments("convolution" if convolves else rows.task, given, earlier)
    if is_image and reading.missing not in ("auto", "none"):
        raise NetwrightError("--missing does not go with --image: empty those cells instead")
    extras: dict[str, Any] = {"groups": rows.groups, "exposure": rows.exposure, "earlier": earlier}
    later_notes = []
    if held_out:
        extras |= {"X_val": held_out.X, "y_val": held_out.y}
        later_notes = [f"{held_out.inputs.source}: {note}" for note in held_out.inputs.notes]
    if table_rows.window:
        extras["group_noun"] = group_noun(has_recordings=bool(columns.group))
    with connected(scheduler), rows.inputs.located():
        model = _train(arguments, rows.X, rows.y, **extras)
    if table_rows.window:
        model = replace(model, schema=table_rows.window.schema)  # Keeps the units of measure.
    outlier_rows = rows.inputs.rows.gather(model.report.outlier_rows).to_list()
    model = summary.in_file(model, outlier_rows, rows.inputs.notes, later_notes)
    finish(model, rows.inputs.source, table_rows.n_in_file, outlier_rows)
    if report:
        from netwright.cli.report import write

        known = {"exposure": rows.exposure, "what_if": what_if, "trained_on": True}
        write(model, rows.X, rows.y, rows.inputs, report, **known)


def _check_convolution(
    is_image: bool, window: int | None, task: str | None, earlier: "TableModel | None"
) -> None:
    if is_image and window is not None:
        raise NetwrightError("give --image for an example in each row, or --window for a log")
    if task == "regression":
        raise NetwrightError("--image and --window are for classes: leave out --task regression")
    if earlier is not None:
        raise NetwrightError("--from keeps the model's input shape: leave out --image and --window")


class _TrainingRows:
    """The training table, in memory. A sensor log is cut into windows.

    The window length is `length`, or that of the earlier model if training continues.
    """

    def __init__(
        self,
        path: str,
        target: list[str],
        columns: groups.ColumnRoles,
        reading: "FileOptions",
        length: int | None,
        earlier: "TableModel | None",
        exposure: str | None,
    ) -> None:
        from netwright.data.files.training import as_log, read_training_data

        self._reading, self._like, self.window = reading, None, None
        if earlier is not None:
            self._like, length = as_log(earlier)
        self.rows = read_training_data(
            path, target, options=reading, like=self._like, exposure=exposure, **columns._asdict()
        )
        self.n_in_file = self.rows.X.height
        if length:
            self.rows, self.window = self.rows.in_windows(length, reading.missing)
            self._like = self.rows.signature(self.window.schema)

    def read_validation_set(self, path: str | None) -> "TrainingData | None":
        from netwright.data.files.training import read_training_data

        if path is None:
            return None
        exposure = self.rows.exposure
        return read_training_data(
            path,
            self.rows.targets.columns,
            options=self._reading.for_another_file(),
            like=self._like or self.rows.signature(),
            exposure=exposure if isinstance(exposure, str) else None,
        )


def _arguments(
    task: str, given: dict[str, Any], earlier: "TableModel | None" = None
) -> "TableArguments":
    """Apply the given options to the task's default arguments, or to an earlier model's."""
    from netwright.fitting.arguments import (
        ClassifierArguments,
        ConvArguments,
        NetArguments,
        as_dict,
    )

    start: TableArguments
    if earlier is not None:
        from netwright.cli.saved import stored_arguments

        start = replace(stored_arguments(earlier), validation="auto")
    elif task == "convolution":
        start = ConvArguments()
    else:
        start = ClassifierArguments() if task == "classification" else NetArguments()
    if name := next((name for name in given if name not in as_dict(start)), None):
        if isinstance(start, ConvArguments):
            raise NetwrightError(f"`{name}=` is not for convolutional networks: leave it out")
        if name in as_dict(ClassifierArguments()):
            raise NetwrightError(f"`{name}=` is for classes, and this target is a quantity")
        raise NetwrightError(f"`{name}=` is for convolutional networks: add --image or --window")
    return replace(start, **given, warm_start=False)


def _train(arguments: "TableArguments", X: Any, y: Any, **extras: Any) -> "TableModel":
    from netwright.engine.warm_up import compiling_ahead
    from netwright.fitting.arguments import as_dict
    from netwright.fitting.stored_arguments import encode_arguments
    from netwright.fitting.tables import fit_table

    with (
        terminal.compile_notice(),
        compiling_ahead(arguments.n_jobs),
        terminal.progress_bar("Training") as advance,
    ):
        model = fit_table(replace(arguments, callbacks=[Meter(advance)]), X, y, **extras)
    return replace(model, arguments=encode_arguments(as_dict(arguments)))
