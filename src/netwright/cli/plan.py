"""`netwright plan`: the experiments to run next, as rows to fill in."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

import netwright as nw
from netwright.cli import groups, options, terminal
from netwright.cli.goals import GoalOptions, note_whole_numbers, settings_writer, show_json
from netwright.core.text import counted, listed

if TYPE_CHECKING:
    import polars as pl

    from netwright.data.files.runs import RunsFile
    from netwright.data.files.table import Table

_PREDICTED_DIGITS = 4


def plan(
    runs: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUNS]",
            help="A table of the runs so far. Without one, give the range of each setting with "
            "--bounds.",
        ),
    ] = None,
    *,
    goals: GoalOptions,
    count: Annotated[
        int,
        typer.Option("-n", "--count", metavar="N", min=1, max=1000, help="How many runs to plan."),
    ] = 4,
    candidates: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Choose the runs from the rows of this table of settings."
        ),
    ] = None,
    response: Annotated[
        list[str] | None,
        options.columns_option(
            help="The columns that are measured, as opposed to set. By default, the last column "
            "that the objectives name."
        ),
    ] = None,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    apart: Annotated[
        float,
        typer.Option(
            metavar="X",
            help="The minimum distance between two planned runs, with each setting's range "
            "scaled to 1.",
        ),
    ] = 0.1,
    interval: options.Coverage = 0.9,
    output: options.TableOutput = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the runs as JSON.")] = False,
    seed: options.Seed = 0,
    reading: groups.Reading,
) -> None:
    """Plan the next experiments, and write them as rows to fill in and add to your runs."""
    from netwright.data.files.runs import RunsFile, read_settings
    from netwright.data.runs import plan_columns

    options.require_coverage(interval)
    labels, responses, unused = categorical or (), response or (), ignore or ()
    objectives = [*goals["maximize"], *goals["minimize"], *goals["target"]]
    with settings_writer(output, [runs, candidates], as_json=as_json) as write:
        known = offered = None
        if runs is not None:
            table = read_settings(runs, reading, labels, [*responses, *objectives])
            named = functools.partial(_named, objectives, goals["constraints"])
            known = RunsFile.of(table, responses, unused, named)
        if candidates is not None:
            offered = read_settings(
                candidates, reading.for_another_file() if runs else reading, labels
            )
        for note in (*(known.table.notes if known else ()), *(offered.notes if offered else ())):
            terminal.note(note)
        planned = nw.design.plan(
            known and known.X,
            known and known.y,
            **goals,
            n=count,
            candidates=offered and offered.frame,
            apart=apart,
            coverage=interval,
            categorical=labels,
            ignore=known.unused if known else unused,
            missing=reading.missing,
            rng=seed,
        )
        settings = planned.drop(plan_columns(planned.columns))
        rows = _to_fill_in(planned, known, offered, responses or objectives)
        reasons = _reasons(planned, offered)
        is_file = output is not None and str(output) != "-"
        if write:  # A file has only the columns of the runs, so that its rows can follow those.
            write(rows if is_file else rows.hstack(reasons))
    if as_json:
        show_json("runs", planned)
    elif is_file:
        _show(settings.hstack(reasons))
    if known:
        varied, measured = listed(settings.columns, 12), listed(known.responses, 12)
        terminal.note(f"Settings: {varied}. Measured: {measured}.")
        if known.n_pending:
            terminal.note(f"{counted(known.n_pending, 'run is', 'runs are')} pending.")
        if offered is None:
            note_whole_numbers(settings, known.X, goals)


def _named(
    objectives: Sequence[str], constraints: Sequence[str], columns: list[str]
) -> tuple[list[str], list[str]]:
    """The columns that the objectives name, and those that a constraint names alone."""
    from netwright.analysis.design.suggesting.formulas import FormulaParser

    parser = FormulaParser(columns, {})
    in_objectives = [name for text in objectives for name in parser.named(text)]
    return in_objectives, [
        each[0] for each in map(parser.named, constraints) if len(set(each)) == 1
    ]


def _to_fill_in(
    planned: "pl.DataFrame",
    runs: "RunsFile | None",
    candidates: "Table | None",
    objectives: Sequence[str],
) -> "pl.DataFrame":
    """The planned rows, with the columns of the runs file in order and the responses left empty."""
    import polars as pl

    from netwright.data.runs import CANDIDATE, plan_columns

    cells = planned.drop(plan_columns(planned.columns)).to_dict()
    if candidates is not None:  # They may have further columns, such as a name.
        chosen = candidates.frame[planned[CANDIDATE]].to_dict()
        cells = cells | chosen if runs else chosen
    columns = list(dict.fromkeys([*cells, *objectives]))
    if runs is not None:
        columns = runs.table.frame.columns
        for name in columns:
            past, constant = runs.table.frame[name], runs.constant(name)
            if name in runs.responses:
                cells.pop(name, None)
            elif name not in cells and constant is not None:
                cells[name] = constant.new_from_index(0, planned.height)
            elif name in cells and cells[name].dtype.is_numeric() and _holds_percentages(past):
                cells[name] = (100.0 * cells[name]).round(10).cast(pl.String) + "%"
    empty = pl.repeat(None, planned.height, dtype=pl.Float64, eager=True)
    return pl.DataFrame({name: cells.get(name, empty) for name in columns})


def _holds_percentages(column: "pl.Series") -> bool:
    return not column.dtype.is_numeric() and bool(column.cast(str).str.ends_with("%").any())


def _reasons(planned: "pl.DataFrame", candidates: "Table | None") -> "pl.DataFrame":
    """The columns that explain the plan: rounded predictions, and each candidate's row number."""
    import polars as pl

    from netwright.cli.output import rounded_like
    from netwright.data.runs import CANDIDATE, plan_columns

    shown = planned[plan_columns(planned.columns)]
    if candidates is not None:
        shown = shown.with_columns(candidates.rows.gather(shown[CANDIDATE]).alias(CANDIDATE))
    return pl.DataFrame([rounded_like(each, each, _PREDICTED_DIGITS) for each in shown])


def _show(table: "pl.DataFrame") -> None:
    from netwright.core.results import aligned

    texts = [at for at, column in enumerate(table) if not column.dtype.is_numeric()]
    cells = [
        [f"{cell:.12g}" if isinstance(cell, float) else str(cell) for cell in row]
        for row in table.rows()
    ]
    for line in aligned([table.columns, *cells], texts):
        terminal.show(line)
