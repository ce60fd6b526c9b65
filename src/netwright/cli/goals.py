"""What `suggest` and `plan` share: the options for objectives and constraints, and the output."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netwright.cli import options, terminal
from netwright.cli.groups import OptionGroup
from netwright.core.errors import NetwrightError
from netwright.core.text import listed

if TYPE_CHECKING:
    import polars as pl

    from netwright.cli.output import TableWriter

_MAX_LEVELS = 5  # Of a factor in a design.


def _repeated(*flags: str, metavar: str, help: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, show_default=False)


def _goals(
    maximize: Annotated[
        list[str] | None,
        _repeated(
            "--maximize",
            "--maximise",
            metavar="NAME",
            help="What to maximise: a target, the probability of a class, an input, or a formula "
            "of these. Repeat the option for several objectives.",
        ),
    ] = None,
    minimize: Annotated[
        list[str] | None,
        _repeated(
            "--minimize",
            "--minimise",
            metavar="NAME",
            help="What to minimise, written as for --maximize.",
        ),
    ] = None,
    target: Annotated[
        list[str] | None,
        _repeated(
            "--target", "-t", metavar="NAME=X", help="A value that the named quantity should reach."
        ),
    ] = None,
    fixed: Annotated[
        list[str] | None,
        _repeated("--fixed", metavar="COL=X", help="Hold an input at this value."),
    ] = None,
    bounds: Annotated[
        list[str] | None,
        _repeated(
            "--bounds",
            metavar="COL=LOW..HIGH",
            help="The range allowed for an input. For a categorical input, list the allowed "
            "categories as COL=A,B.",
        ),
    ] = None,
    constraint: Annotated[
        list[str] | None,
        _repeated(
            "--constraint",
            metavar="RULE",
            help='A condition that the settings must meet, such as "a + b <= 500".',
        ),
    ] = None,
    whole: Annotated[
        list[str] | None,
        options.columns_option(
            help='Inputs that must be whole numbers, or "" for none. By default, those that are '
            "always whole in the data."
        ),
    ] = None,
) -> dict[str, Any]:
    return {
        "maximize": maximize or [],
        "minimize": minimize or [],
        "target": {name: _number(value) for name, value in _pairs("target", target).items()},
        "fixed": _pairs("fixed", fixed),
        "bounds": {name: _limits(text) for name, text in _pairs("bounds", bounds).items()},
        "constraints": constraint or [],
        "whole": None if whole is None else [name for name in whole if name],
    }


GoalOptions = Annotated[dict[str, Any], OptionGroup(_goals)]  # As the functions' arguments.


def note_whole_numbers(
    settings: "pl.DataFrame", known: "pl.DataFrame", goals: dict[str, Any]
) -> None:
    """Note the inputs that were kept whole but have so few levels that fractions may be wanted."""
    coarse = [
        each.name
        for each in settings
        if each.dtype.is_integer()
        and each.name not in goals["fixed"]
        and 2 < known[each.name].n_unique() <= _MAX_LEVELS
    ]
    if coarse and goals["whole"] is None:
        terminal.note(f'Kept whole, as in the data: {listed(coarse)}. --whole "" allows fractions.')


def settings_writer(
    output: Path | None, inputs: Iterable[str | Path | None], *, as_json: bool
) -> "AbstractContextManager[TableWriter | None]":
    """A writer for the table, or None if JSON takes its place on standard output."""
    from netwright.cli.output import table_writer

    return nullcontext(None) if as_json and output is None else table_writer(output, inputs)


def show_json(key: str, table: "pl.DataFrame") -> None:
    import polars as pl

    terminal.show_json({key: table.with_columns(pl.col(pl.Datetime).cast(pl.String)).to_dicts()})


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
