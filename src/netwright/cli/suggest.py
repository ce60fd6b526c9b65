"""`netwright suggest`: settings of the inputs that a model expects to do well."""

from dataclasses import replace
from typing import Annotated, Any

import typer

import netwright as nw
from netwright.cli import groups, options, terminal
from netwright.cli.goals import GoalOptions, note_whole_numbers, settings_writer, show_json
from netwright.core.errors import NetwrightError
from netwright.core.text import quoted


def suggest(
    model: options.Model,
    data: options.Data,
    *,
    goals: GoalOptions,
    confidence: Annotated[
        float | None,
        typer.Option(
            metavar="X",
            help="The probability with which each constraint on a prediction must hold, such as "
            "0.95. With 0.5, only the prediction itself must meet it. By default, its whole "
            "interval must.",
        ),
    ] = None,
    count: Annotated[
        int | None,
        typer.Option(
            "-n",
            "--count",
            metavar="N",
            min=1,
            max=1000,
            help="The maximum number of suggestions. By default 5, or 12 along a Pareto front.",
        ),
    ] = None,
    apart: Annotated[
        float | None,
        typer.Option(
            metavar="X",
            help="The minimum distance between two suggestions, in standard deviations. By "
            "default 0.5, or 0.1 along a Pareto front.",
        ),
    ] = None,
    reach: Annotated[
        float,
        typer.Option(
            metavar="X",
            help="How far a suggestion may lie from the rows of DATA, as a multiple of the usual "
            "distance between them.",
        ),
    ] = 1.0,
    interval: options.Coverage = 0.9,
    output: options.TableOutput = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the settings as JSON.")] = False,
    figure: options.Figure = None,
    seed: options.Seed = 0,
    reading: groups.Reading,
) -> None:
    """Suggest input settings that the model expects to do well, near the rows of a table."""
    from netwright.analysis.design.suggesting.model_checks import open_identifier
    from netwright.analysis.design.suggesting.suggest import USUAL_COUNT
    from netwright.cli import saved
    from netwright.cli.destinations import check_page
    from netwright.cli.predictions import unseen_categories
    from netwright.data.parsing.columns import extract

    options.require_coverage(interval)
    n_objectives = len(goals["maximize"]) + len(goals["minimize"])
    if figure and n_objectives < 2:
        raise NetwrightError("--figure needs two or more objectives, to draw their Pareto front")
    check_page(figure, [model, data, output])
    fitted = saved.open_table_model(model, reading, "suggest")
    rows = saved.read_inputs(fitted, data, reading)
    writer = settings_writer(output, [model, data], as_json=as_json)
    with terminal.compile_notice(), writer as write:
        rows = rows.noting(*unseen_categories(fitted, rows))
        table = nw.design.suggest(
            fitted,
            rows.frame,
            **goals,
            confidence="auto" if confidence is None else confidence,
            n=count,
            apart=apart,
            reach=reach,
            coverage=interval,
            rng=seed,
        )
        if figure:
            charts = nw.views.front(table, goals["maximize"], goals["minimize"])
            nw.views.Page("The trade-off between the objectives", charts).save(figure)
        if write:
            write(_as_shown(table, rows.frame, goals["fixed"]))
    if as_json:
        show_json("suggestions", table)
    for note in rows.notes:
        terminal.note(note)
    if open_identifier(fitted, [*goals["fixed"], *goals["bounds"]]) is not None:
        name = quoted(fitted.group_column)
        terminal.note(f"These are for a new {name}. For known ones, use --fixed or --bounds.")
    note_whole_numbers(table[[each.name for each in fitted.schema.columns]], rows.frame, goals)
    if fitted.exposure:
        terminal.note(f"Each prediction is a rate, for one unit of {quoted(fitted.exposure)}.")
    values = extract(replace(fitted.schema, named=True), table)
    if n_outside := fitted.graph.encoding.outside(values).sum():
        terminal.note(
            f"Outside the training range, where intervals do not hold: {n_outside} of these."
        )
    if n_objectives > 1:
        terminal.note(
            "These are a Pareto front: no objective can improve unless another gets worse. "
            "The first row is the best compromise."
        )
    if table.height < (count or (USUAL_COUNT if n_objectives < 2 else 0)):
        terminal.note(
            f"Only {table.height} distinct settings were found. A lower --apart may give more."
        )


def _as_shown(table: Any, known: Any, fixed: dict[str, str]) -> Any:
    """Round settings and predictions to useful digits. A fixed setting stays as it was typed."""
    from netwright.cli.output import rounded_like
    from netwright.data.parsing import names

    return table.with_columns(
        rounded_like(column, known.get_column(column.name, default=column))
        for column in table
        if names.find(column.name, list(fixed)) is None
    )
