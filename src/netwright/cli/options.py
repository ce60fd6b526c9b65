"""Arguments and options that several commands take, so that each reads the same everywhere."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import netwright as nw
from netwright.core.errors import NetwrightError


def columns_option(*flags: str, help: str) -> Any:
    """Column names, given with commas between them or by repeating the option."""
    return typer.Option(*flags, metavar="COL[,COL]", help=help, show_default=False)


Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="A table: CSV, TSV, text, Excel or Parquet; - is standard input."
    ),
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that fit wrote.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]
Figure = Annotated[
    Path | None, typer.Option(metavar="OUT.html", help="Also draw the result, in one HTML file.")
]
WhatIf = Annotated[
    bool,
    typer.Option(help="Let a report's reader try inputs. The page then holds the whole model."),
]
Seed = Annotated[
    int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="The same seed repeats the result.")
]

TableOutput = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="OUT", help="A .csv or .xlsx file. By default, standard output."
    ),
]
CsvOutput = TableOutput
Keep = Annotated[list[str] | None, columns_option(help="Columns of DATA to copy to the output.")]
Time = Annotated[
    str,
    typer.Option(
        metavar="COL|auto|none", help="The column that gives the sample time, and shows gaps."
    ),
]
Warmup = Annotated[
    int | None,
    typer.Option(metavar="N", min=0, help="Measured samples that set the state; by default, 50."),
]

Target = Annotated[list[str], columns_option("--target", "-t", help="What to predict.")]
Task = Annotated[
    Literal["regression", "classification"] | None,
    typer.Option(help="Needed if the target is 3 to 20 different whole numbers."),
]
Ignore = Annotated[list[str] | None, columns_option(help="Columns to leave out.")]
Categorical = Annotated[list[str] | None, columns_option(help="Columns to read as labels.")]
Group = Annotated[
    list[str] | None, columns_option(help="Rows that agree in these are held out together.")
]
Exposure = Annotated[
    str | None,
    typer.Option(
        metavar="COL", help="The target is a total over this, such as years: learn a rate."
    ),
]
Outliers = Annotated[
    Literal["auto", "keep"] | None,
    typer.Option(help="Leave out rows with a value far from all others, or keep every row."),
]
Monotone = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COL=1|-1[,...]",
        help="The prediction only rises (1) or only falls (-1) with these inputs.",
        show_default=False,
    ),
]
Effort = Annotated[
    float | None,
    typer.Option(metavar="X", help="0.2 for a quick look, 10 for the best model; by default, 1."),
]
Hidden = Annotated[
    str | None, typer.Option(metavar="N[,N]", help="Widths of the hidden layers; 0 for none.")
]
Activation = Annotated[
    str | None, typer.Option(metavar="NAME", help="Of the hidden units, such as tanh or relu.")
]
Loss = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Such as huber, poisson, gamma, tweedie:1.5 or quantile:0.9."
    ),
]
OutputActivation = Annotated[
    str | None, typer.Option(metavar="NAME[:OFFSET]", help="Bounded outputs, such as logistic.")
]
Scaling = Annotated[
    str | None, typer.Option(metavar="NAME", help="Of the inputs, such as range or whiten.")
]
Init = Annotated[
    str | None, typer.Option(metavar="NAME[:GAIN]", help="First weights, such as glorot.")
]
WeightDecay = Annotated[
    float | None, typer.Option(metavar="X", help="The penalty on large weights.")
]
Trainer = Annotated[
    str | None,
    typer.Option(metavar="NAME[:K=V,...]", help="Such as lm, or adam:learning_rate=0.01."),
]
Members = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="How many networks to average.")
]
Dropout = Annotated[
    float | None, typer.Option(metavar="X", help="The share of hidden units to drop.")
]
ClassWeight = Annotated[
    Literal["balanced"] | None, typer.Option(help="Weigh every class equally, however rare.")
]
CostMatrix = Annotated[
    str | None,
    typer.Option(
        metavar="ROWS|FILE",
        help="Each answer's cost, a row for each true class: 0,1/5,0, or a table with labels.",
    ),
]
Jobs = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Threads; by default, one a core.")
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Train on this Dask cluster, such as tcp://HOST:8786."),
]
Ordered = Annotated[
    Literal["auto", "yes", "no"] | None,
    typer.Option(help="Whether the rows are a log, to be held out in blocks."),
]
Validation = Annotated[
    str | None,
    typer.Option(metavar="auto|none|SHARE", help="Folds, no score, or one held-out share."),
]


def time_column(option: str) -> str | None:
    return None if option == "none" else option


def arguments(**given: Any) -> dict[str, Any]:
    """An estimator's arguments, from the options that were given."""
    return {name: _setting(name, value) for name, value in given.items() if value is not None}


def _setting(name: str, value: Any) -> Any:
    """An estimator's argument from the text of its option."""
    if value == "auto":
        return value
    match name:
        case "trainer":
            return nw.trainers.from_text(value)
        case "cost_matrix":
            return read_cost_matrix(value)
        case "monotone":
            return _directions(value)
        case "ordered" | "increments" | "augment" | "feedback":
            return value == "yes"
        case "hidden":
            if not re.fullmatch(r"\d+(\s*,\s*\d+)*", value):
                raise NetwrightError(f"--hidden takes layer widths such as 12,8, not {value!r}")
            return () if value == "0" else tuple(map(int, value.split(",")))
        case "seasons":
            if not re.fullmatch(r"none|\d+(\.\d+)?(\s*,\s*\d+(\.\d+)?)*", value):
                raise NetwrightError(
                    f"--seasons is auto, none, or lengths in samples such as 24,168, not {value!r}"
                )
            return None if value == "none" else tuple(map(float, value.split(",")))
        case "validation":
            if not re.fullmatch(r"none|0?\.\d+", value):
                raise NetwrightError(
                    f"--validation is auto, none or a share like 0.2, not {value!r}"
                )
            return None if value == "none" else float(value)
    return value


def _directions(texts: list[str]) -> dict[str, int]:
    """The `monotone=` argument for options such as age=1,water=-1. A name may hold commas."""
    directions: dict[str, int] = {}
    for text in texts:
        *pairs, rest = re.split(r"=\s*([-+]?1|0)\s*(?:,|$)", text.replace("\N{MINUS SIGN}", "-"))
        if rest.strip() or not pairs:
            raise NetwrightError(
                f"--monotone takes columns with 1 or -1, such as age=1,water=-1, not {text!r}"
            )
        for name, sign in zip(pairs[::2], pairs[1::2], strict=True):
            if directions.setdefault(name.strip().strip('"'), int(sign)) != int(sign):
                raise NetwrightError(f"--monotone gives {name.strip()!r} two directions")
    return directions


def read_cost_matrix(text: str) -> Any:
    """Rows of numbers, or a file whose first column and header name the true and given classes."""
    if not os.path.isfile(text):  # noqa: PTH113 (pathlib fails on a text too long for a name)
        with suppress(ValueError):
            return [list(map(float, row.split(","))) for row in re.split("[/;]", text)]
        raise NetwrightError(f"--cost-matrix takes rows such as 0,1/5,0 or a file, not {text!r}")
    from netwright.data import FileOptions, stream_table

    # Labels may be numbers, so the header is not left to be guessed.
    table, *_ = stream_table(text, FileOptions(header_row=1), (), lambda x: x.frame.columns[:1])
    labels = table.frame.columns[1:]
    rows = table.with_numbers(dict.fromkeys(labels, "")).frame.rows()
    costs = {str(true).strip(): dict(zip(labels, row, strict=True)) for true, *row in rows}
    if not len(rows) == len(costs) == len(labels):
        raise NetwrightError(
            f"{text} must be a square table, with the predicted classes in its header and the true "
            "ones in its first column"
        )
    return costs


def require_coverage(interval: float | None) -> None:
    if interval is not None and not 0 < interval < 1:
        raise NetwrightError(
            f"--interval is a share between 0 and 1, such as 0.9, not {interval:g}"
        )
