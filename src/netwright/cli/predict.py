"""`netwright predict`: a row of predictions for each row of a table."""

from contextlib import closing
from typing import Annotated

import typer

from netwright.cli import groups, options, terminal
from netwright.core.errors import NetwrightError


def predict(
    model: options.Model,
    data: options.Data,
    output: options.TableOutput = None,
    keep: options.Keep = None,
    probabilities: Annotated[
        bool,
        typer.Option("--probabilities", help="Add a column with the probability of each class."),
    ] = False,
    interval: options.Interval = None,
    cost_matrix: options.CostMatrix = None,
    *,
    reading: groups.Reading,
) -> None:
    """Predict each row of a table, and write the results as CSV or as an Excel workbook."""
    from netwright.cli import saved
    from netwright.cli.output import table_writer
    from netwright.cli.predictions import (
        Doubts,
        exposure_notes,
        outputs_for,
        predicted,
        with_kept,
        with_windows,
    )
    from netwright.data.files.reading import stream_table
    from netwright.data.files.training import exposure_in, other_columns

    options.require_coverage(interval)
    fitted = saved.open_table_model(model, reading, "predict")
    if cost_matrix is not None:
        fitted = saved.with_costs(fitted, options.read_cost_matrix(cost_matrix))
    if probabilities and not fitted.classifies:
        raise NetwrightError(f"{model} predicts quantities: use --interval, not --probabilities")
    if interval is not None and fitted.classifies:
        raise NetwrightError(f"{model} predicts classes: use --probabilities, not --interval")

    schema, doubts = fitted.schema, Doubts(fitted)
    blocks = stream_table(
        data,
        reading,
        expected=[column.name for column in schema.columns],
        as_text=lambda first: [*first.select(keep), *first.not_numbers(schema)],
    )
    with (
        terminal.compile_notice(),
        table_writer(output, [model, data, cost_matrix]) as write,
        closing(blocks),
    ):
        for block in with_windows(blocks, fitted):
            inputs = block.for_model(schema, other_columns(fitted))
            exposure = exposure_in(block, fitted.exposure)
            with inputs.located():
                values = doubts.read(inputs)
                outputs = outputs_for(fitted, values)
                doubts.check_range(inputs, values, outputs)
                results = predicted(
                    fitted,
                    values,
                    outputs,
                    exposure,
                    probabilities=probabilities,
                    coverage=interval,
                )
            write(with_kept(block.frame, block.select(keep), results), block.positions)
    for note in (
        *inputs.notes,
        *exposure_notes(fitted, is_given=exposure is not None),
        *doubts.notes(),
    ):
        terminal.note(note)
