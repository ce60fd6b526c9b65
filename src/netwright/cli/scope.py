"""`netwright scope`: train a network by hand, and watch it."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from netwright.cli import groups, options, terminal
from netwright.core.errors import NetwrightError

if TYPE_CHECKING:
    from netwright.data.files.training import TrainingData
    from netwright.views.live.problems import Task


def scope(
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="[DATA]",
            help="The table to learn. Without one, the page offers built-in problems.",
        ),
    ] = None,
    target: Annotated[
        list[str] | None,
        options.columns_option("--target", "-t", help="The column or columns to predict."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="MODEL",
            help="The file that the page's Save button writes. By default, the browser downloads "
            "the model.",
        ),
    ] = None,
    problem: Annotated[
        Literal["xor", "spirals", "arm", "surface", "plant"] | None,
        typer.Option(help="The built-in problem to start with."),
    ] = None,
    *,
    columns: groups.Columns,
    hidden: options.Hidden = None,
    activation: options.Activation = None,
    trainer: Annotated[
        str | None,
        typer.Option(
            metavar="NAME[:K=V,...]",
            help="The training algorithm and its settings, such as momentum:batch_size=1.",
        ),
    ] = None,
    ordered: options.Ordered = None,
    seed: options.Seed = 0,
    port: Annotated[
        int,
        typer.Option(
            metavar="N",
            min=0,
            max=65535,
            help="The port to serve on, at 127.0.0.1. With 0, any free port is used.",
        ),
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Whether to open the page in a browser.")] = True,
    reading: groups.Reading,
) -> None:
    """Watch a network learn, and steer it, on a local page."""
    if data is None and (target or any(columns)):
        raise NetwrightError("name the table that has those columns: netwright scope DATA -t COL")
    if data is not None and problem:
        raise NetwrightError("--problem takes the place of a table: give only one")
    from netwright.cli.destinations import check_destination
    from netwright.core.models.container import MODEL
    from netwright.views.live.workbench import Workbench

    if output is not None:
        check_destination(output, [data], MODEL)
    given = options.arguments(
        hidden=hidden, activation=activation, trainer=trainer, ordered=ordered
    )
    arguments = {name: value for name, value in given.items() if value != "auto"}
    rows = None
    if data is not None:
        rows = columns.read(data, target or (), reading)
        arguments |= groups.column_arguments(rows)
    with terminal.compile_notice(), rows.inputs.located() if rows else nullcontext():
        chosen = _task(rows) if rows else problem or "xor"
        bench = Workbench(chosen, arguments, seed=seed, output=output, tell=terminal.tell)
    for note in (*(rows.inputs.notes if rows else ()), *bench.session.rows.notes):
        terminal.note(note)
    bench.serve(port, _announce, browser=browser)


def _task(rows: "TrainingData") -> "Task":
    from netwright.views.live.problems import Task

    title = f"{', '.join(rows.targets.columns)} in {Path(rows.inputs.source).name}"
    classifies, numbers = rows.task == "classification", rows.inputs.rows.to_numpy().astype(int)
    return Task(title, rows.X, rows.y, classifies, groups=rows.groups, numbers=numbers)


def _announce(url: str) -> None:
    print(url, flush=True)
    terminal.tell("The scope is at that address, for this computer only. Ctrl-C ends it.")
