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
        metavar="DATA",
        help="The table to read: CSV, TSV, text, Excel or Parquet. Use - for standard input.",
    ),
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]
Figure = Annotated[
    Path | None, typer.Option(metavar="OUT.html", help="Also draw the result, in one HTML file.")
]
WhatIf = Annotated[
    bool,
    typer.Option(
        help="Add a panel in which the report's reader can try out inputs. The page then "
        "contains the whole model."
    ),
]
TrainingTable = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="The table that MODEL was trained on, to compare DATA with."),
]
Interval = Annotated[
    float | None,
    typer.Option(
        metavar="COVERAGE",
        help="Add a prediction interval with this coverage, such as 0.9 for 90%.",
    ),
]
Coverage = Annotated[
    float, typer.Option(metavar="COVERAGE", help="The coverage of the prediction intervals.")
]
Seed = Annotated[
    int,
    typer.Option(
        metavar="N",
        min=0,
        max=2**32 - 1,
        help="The random seed. The same seed gives the same result.",
    ),
]

TableOutput = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="OUT",
        help="The file to write, as .csv, .tsv or .xlsx. By default, standard output.",
    ),
]
Keep = Annotated[list[str] | None, columns_option(help="Columns of DATA to copy to the output.")]
Time = Annotated[
    str,
    typer.Option(
        metavar="COL|auto|none",
        help="The time column, which gives the sample time and shows any gaps in the recording.",
    ),
]
Warmup = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        min=0,
        help="How many measured samples are used to estimate the initial state. By default, 50.",
    ),
]

Target = Annotated[
    list[str], columns_option("--target", "-t", help="The column or columns to predict.")
]
Task = Annotated[
    Literal["regression", "classification"] | None,
    typer.Option(
        help="Whether the target is a quantity or a class. This is needed if the target has "
        "3 to 20 different whole numbers, which could be either."
    ),
]
Ignore = Annotated[list[str] | None, columns_option(help="Columns to leave out.")]
Categorical = Annotated[
    list[str] | None,
    columns_option(help="Columns to treat as categories, even if they hold numbers."),
]
Group = Annotated[
    list[str] | None,
    columns_option(
        help="Columns that identify a group, such as a patient or a batch. The rows of a "
        "group are always held out together."
    ),
]
Exposure = Annotated[
    str | None,
    typer.Option(
        metavar="COL",
        help="The column of exposure, such as years insured. The target is a total over the "
        "exposure, and the model learns the rate.",
    ),
]
Outliers = Annotated[
    Literal["auto", "keep"] | None,
    typer.Option(
        help="auto (the default) leaves out rows with a value far from all others. keep uses "
        "every row."
    ),
]
Monotone = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COL=1|-1[,...]",
        help="Monotonic constraints: the prediction never falls (1) or never rises (-1) as "
        "these inputs increase.",
        show_default=False,
    ),
]
Effort = Annotated[
    float | None,
    typer.Option(
        metavar="X",
        help="Roughly how long the fit may take, as a multiple of the default: 0.2 for a "
        "quick look, 10 for the best model.",
    ),
]
Hidden = Annotated[
    str | None,
    typer.Option(
        metavar="N[,N]",
        help="The number of units in each hidden layer, such as 12,8. Use 0 for no hidden layer.",
    ),
]
Activation = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The activation function of the hidden units, such as tanh or relu."
    ),
]
Loss = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The loss function, such as huber, poisson, gamma, tweedie:1.5 or quantile:0.9.",
    ),
]
OutputActivation = Annotated[
    str | None,
    typer.Option(
        metavar="NAME[:OFFSET]",
        help="A bounded activation function for the output units, such as logistic. OFFSET "
        "keeps the targets that far inside its limits.",
    ),
]
Scaling = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="How to scale the inputs, such as standard, range or whiten."
    ),
]
Init = Annotated[
    str | None,
    typer.Option(
        metavar="NAME[:GAIN]",
        help="How to initialise the weights, such as glorot. GAIN multiplies them.",
    ),
]
WeightDecay = Annotated[
    float | None, typer.Option(metavar="X", help="The strength of the L2 penalty on the weights.")
]
Trainer = Annotated[
    str | None,
    typer.Option(
        metavar="NAME[:K=V,...]",
        help="The training algorithm and its settings, such as lm or adam:learning_rate=0.01.",
    ),
]
Members = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="How many networks to average in the ensemble."),
]
Dropout = Annotated[
    float | None,
    typer.Option(metavar="X", help="The fraction of hidden units that each training step drops."),
]
ClassWeight = Annotated[
    Literal["balanced"] | None,
    typer.Option(help="Give every class the same total weight, however rare it is."),
]
CostMatrix = Annotated[
    str | None,
    typer.Option(
        metavar="ROWS|FILE",
        help="The cost of each prediction, with a row for each true class and a column for "
        "each predicted class. Give the rows, such as 0,1/5,0, or a table with the "
        "classes as labels.",
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="The number of threads. By default, one for each core."),
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Train on this Dask cluster, such as tcp://HOST:8786."),
]
Ordered = Annotated[
    Literal["auto", "yes", "no"] | None,
    typer.Option(
        help="Whether the rows are in time order. If they are, consecutive rows are held out "
        "together, in blocks."
    ),
]
Validation = Annotated[
    str | None,
    typer.Option(
        metavar="auto|none|FRACTION",
        help="How to validate: auto uses cross-validation, a fraction such as 0.2 holds out "
        "that part of the rows, and none trains on every row and gives no score.",
    ),
]


def time_column(option: str) -> str | None:
    return None if option == "none" else option


def arguments(**given: Any) -> dict[str, Any]:
    """Return an estimator's keyword arguments for the options that the user gave."""
    return {name: _setting(name, value) for name, value in given.items() if value is not None}


def _setting(name: str, value: Any) -> Any:
    """Convert the text of an option to the value of the estimator's argument."""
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
                    f"--validation is auto, none or a fraction such as 0.2, not {value!r}"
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
            f"--interval is a probability between 0 and 1, such as 0.9, not {interval:g}"
        )
