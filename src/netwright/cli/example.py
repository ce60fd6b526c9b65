"""`netwright example`: a table to try things on."""

from pathlib import Path
from typing import Annotated

import typer

from netwright.cli import options, terminal
from netwright.core.errors import NetwrightError


def example(
    path: Annotated[
        Path | None,
        typer.Argument(metavar="FILE", help="The file to write. By default, standard output."),
    ] = None,
    problem: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="One of the course's tables: resin (the default), xor, parity, encoder, wave, "
            "hills, rings or sensors.",
        ),
    ] = None,
    rows: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="The number of rows. For most tables, the default is 400."
        ),
    ] = None,
    recording: Annotated[
        bool,
        typer.Option(
            "--recording",
            help="Write a recording of a water tank instead, for the identify command.",
        ),
    ] = False,
    seed: options.Seed = 0,
) -> None:
    """Write a made-up table to try the other commands on."""
    import polars as pl

    from netwright.cli.output import table_writer
    from netwright.data import tank
    from netwright.data.problems import problem_table

    if recording:
        if problem:
            raise typer.BadParameter("give --problem or --recording, and not both.")
        rows = rows or 400
        pump, level = (each.round(3) for each in tank(rows, rng=seed))
        table = pl.DataFrame({"time": range(0, 2 * rows, 2), "pump": pump, "level": level})
        command = "identify {} --input pump --output level"
    else:
        table = problem_table(problem or "resin", rows, seed)
        command = f"fit {{}} --target {table.columns[-1]}"
    if path is not None and path.is_file() and path.read_bytes() != table.write_csv().encode():
        raise NetwrightError(f"{path} exists already. Remove it, or give another name.")
    with table_writer(path) as write:
        write(table)
    if path is not None:
        next_step = f"netwright {command.format(terminal.as_typed(str(path)))} -o model.nw"
        terminal.tell(f"Wrote {len(table):,} rows to {path}. Try: {next_step}")
