"""`netwright suggest`: settings of the inputs that a model expects to do well."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import netwright as nw
from netwright.cli import groups, options, terminal
from netwright.core.errors import NetwrightError
from netwright.core.text import listed, quoted

_MAX_LEVELS = 5  # Of a factor in a design.


def _repeated(*flags: str, metavar: str, help: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, show_default=False)


def suggest(
    model: options.Model,
    data: options.Data,
    maximize: Annotated[
        list[str] | None,
        _repeated(
            "--maximize", "--maximise", metavar="NAME", help="A target, class, input or formula."
        ),
    ] = None,
    minimize: Annotated[
        list[str] | None, _repeated("--minimize", "--minimise", metavar="NAME", help="Likewise.")
    ] = None,
    target: Annotated[
        list[str] | None, _repeated("--target", "-t", metavar="NAME=X", help="A value to reach.")
    ] = None,
    fixed: Annotated[
        list[str] | None,
        _repeated("--fixed", metavar="COL=X", help="An input that may not change."),
    ] = None,
    bounds: Annotated[
        list[str] | None,
        _repeated(
            "--bounds", metavar="COL=LOW..HIGH", help="Or COL=A,B for the categories allowed."
        ),
    ] = None,
    constraint: Annotated[
        list[str] | None, _repeated("--constraint", metavar="RULE", help='Such as "a + b <= 500".')
    ] = None,
    confidence: Annotated[
        float | None,
        typer.Option(
            metavar="X", help="How sure a constraint on a prediction must be; 0.5 is even."
        ),
    ] = None,
    count: Annotated[
        int | None,
        typer.Option("-n", "--count", metavar="N", min=1, max=1000, help="5, or 12 of a front."),
    ] = None,
    apart: Annotated[
        float | None,
        typer.Option(metavar="X", help="Their least distance: 0.5 deviations, or 0.1 on a front."),
    ] = None,
    reach: Annotated[
        float, typer.Option(metavar="X", help="How far from DATA to go, in gaps between its rows.")
    ] = 1.0,
    whole: Annotated[
        list[str] | None,
        options.columns_option(help='Inputs to keep whole, or "". By default, those that are.'),
    ] = None,
    interval: Annotated[
        float, typer.Option(metavar="COVERAGE", help="Of the low and high bounds.")
    ] = 0.9,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="OUT.csv", help="By default, standard output."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the settings as JSON.")] = False,
    figure: options.Figure = None,
    seed: options.Seed = 0,
    *,
    reading: groups.Reading,
) -> None:
    """Suggest settings near those in a table, and write them as CSV, best first."""
    from contextlib import nullcontext

    import polars as pl

    from netwright.analysis.design.grounds import open_identifier
    from netwright.analysis.design.suggesting import USUAL_COUNT
    from netwright.cli import saved
    from netwright.cli.destinations import check_page
    from netwright.cli.output import csv_writer
    from netwright.cli.predictions import unseen_categories
    from netwright.data.parsing.columns import extract

    options.require_coverage(interval)
    n_aims = len(maximize or ()) + len(minimize or ())
    if figure and n_aims < 2:
        raise NetwrightError("--figure draws the front of two or more aims. Give another aim")
    check_page(figure, [model, data, output])
    fitted = saved.open_table_model(model, reading, "suggest")
    goals: dict[str, Any] = {
        "target": {name: _number(value) for name, value in _pairs("target", target).items()},
        "fixed": _pairs("fixed", fixed),
        "bounds": {name: _limits(text) for name, text in _pairs("bounds", bounds).items()},
        "constraints": constraint,
        "whole": None if whole is None else [name for name in whole if name],
    }
    rows = saved.read_inputs(fitted, data, reading)
    writer = nullcontext(None) if as_json and output is None else csv_writer(output, [model, data])
    with terminal.compile_notice(), writer as write:
        rows = rows.noting(*unseen_categories(fitted, rows))
        table = nw.design.suggest(
            fitted,
            rows.frame,
            maximize,
            minimize,
            **goals,
            confidence="auto" if confidence is None else confidence,
            n=count,
            apart=apart,
            reach=reach,
            coverage=interval,
            rng=seed,
        )
        if figure:
            charts = nw.views.front(table, maximize, minimize)
            nw.views.Page("The trade-off between the aims", charts).save(figure)
        if write:
            write(_as_shown(table, rows.frame, goals["fixed"]))
    if as_json:
        terminal.show_json(
            {"suggestions": table.with_columns(pl.col(pl.Datetime).cast(pl.String)).to_dicts()}
        )
    for note in rows.notes:
        terminal.note(note)
    if open_identifier(fitted, [*goals["fixed"], *goals["bounds"]]) is not None:
        name = quoted(fitted.group_column)
        terminal.note(f"These are for a new {name}. For known ones, use --fixed or --bounds.")
    coarse = [
        each.name
        for each in table.select(column.name for column in fitted.schema.columns)
        if each.dtype.is_integer()
        and each.name not in goals["fixed"]
        and 2 < rows.frame[each.name].n_unique() <= _MAX_LEVELS
    ]
    if coarse and whole is None:
        terminal.note(f'Kept whole, as in the data: {listed(coarse)}. --whole "" allows fractions.')
    if fitted.exposure:
        terminal.note(f"Each prediction is a rate, for one unit of {quoted(fitted.exposure)}.")
    if n_outside := fitted.graph.encoding.outside(
        extract(replace(fitted.schema, named=True), table)
    ).sum():
        terminal.note(
            f"Outside the training range, where intervals do not hold: {n_outside} of these."
        )
    if n_aims > 1:
        terminal.note("At each, no aim can gain unless another loses. The first counts all alike.")
    if table.height < (count or (USUAL_COUNT if n_aims < 2 else 0)):
        terminal.note(
            f"Only {table.height} distinct settings were found. A lower --apart may give more."
        )


def _as_shown(table: Any, known: Any, fixed: dict[str, str]) -> Any:
    """Settings and predictions without idle digits. A fixed setting stays as it was typed."""
    from netwright.cli.output import rounded_like
    from netwright.data.parsing import names

    return table.with_columns(
        rounded_like(column, known.get_column(column.name, default=column))
        for column in table
        if names.find(column.name, list(fixed)) is None
    )


def _pairs(option: str, texts: list[str] | None) -> dict[str, str]:
    pairs = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not equals:
            raise NetwrightError(f"--{option} takes a name, = and a value, not {text!r}")
        pairs[name.strip()] = value.strip()
    return pairs


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise NetwrightError(
            f"--target takes a number, not {text!r}. For a class, use --maximize"
        ) from None


def _limits(text: str) -> list[Any]:
    from netwright.data.parsing.names import parts

    return [end.strip() or None for end in text.split("..")] if ".." in text else parts(text)
