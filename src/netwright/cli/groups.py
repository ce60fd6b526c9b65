"""Options that come in groups. A command takes a whole group as one parameter."""

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import typer

from netwright.cli import options
from netwright.core.errors import NetwrightError
from netwright.data.files.options import FileOptions

if TYPE_CHECKING:
    from netwright.data.files.training import TrainingData

_LOSSES_OF_QUANTITIES = ("poisson", "gamma", "tweedie", "quantile")


@dataclass(frozen=True)
class OptionGroup:
    """Marks a command's parameter as a group. The parameters of `make` are the group's options."""

    make: Callable[..., Any]

    @property
    def parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.make).parameters.values())


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that Typer sees each group's options in place of the group's parameter."""
    groups: dict[str, OptionGroup] = {}
    parameters = []
    for name, parameter in inspect.signature(command).parameters.items():
        match getattr(parameter.annotation, "__metadata__", ()):
            case [OptionGroup() as group]:
                groups[name] = group
                parameters += group.parameters
            case _:
                parameters.append(parameter)

    @functools.wraps(command)
    def run(**given: Any) -> None:
        made = {
            name: group.make(**{each.name: given.pop(each.name) for each in group.parameters})
            for name, group in groups.items()
        }
        command(**given, **made)

    by_keyword = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    run.__signature__ = inspect.Signature(by_keyword)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


class ColumnRoles(NamedTuple):
    """The task, and the roles of a training table's columns other than its targets."""

    task: Literal["regression", "classification"] | None
    ignore: Sequence[str]
    categorical: Sequence[str]
    group: Sequence[str]

    def for_options(self, loss: str | None, exposure: str | None) -> "ColumnRoles":
        """Assume regression if the loss or an exposure implies it. Counts can look like classes."""
        is_quantity = (
            exposure is not None or (loss or "").partition(":")[0] in _LOSSES_OF_QUANTITIES
        )
        return self._replace(task="regression") if is_quantity and not self.task else self

    def read(
        self, path: str, target: Sequence[str], reading: FileOptions, exposure: str | None = None
    ) -> "TrainingData":
        from netwright.data.files.training import read_training_data

        return read_training_data(
            path, target, options=reading, exposure=exposure, **self._asdict()
        )


def column_arguments(rows: "TrainingData") -> dict[str, Any]:
    """The arguments with which an estimator reads the columns as the options asked."""
    return {"categorical": rows.categorical, "missing": rows.missing}


def _columns(
    task: options.Task = None,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    group: options.Group = None,
) -> ColumnRoles:
    return ColumnRoles(task, ignore or (), categorical or (), group or ())


def _network(
    hidden: options.Hidden = None,
    activation: options.Activation = None,
    loss: options.Loss = None,
    output_activation: options.OutputActivation = None,
    scaling: options.Scaling = None,
    init: options.Init = None,
    weight_decay: options.WeightDecay = None,
) -> dict[str, Any]:
    return options.arguments(
        hidden=hidden,
        activation=activation,
        loss=loss,
        output_activation=output_activation,
        scaling=scaling,
        init=init,
        weight_decay=weight_decay,
    )


def _training(
    trainer: options.Trainer = None,
    members: options.Members = None,
    dropout: options.Dropout = None,
    class_weight: options.ClassWeight = None,
    outliers: options.Outliers = None,
    monotone: options.Monotone = None,
    effort: options.Effort = None,
) -> dict[str, Any]:
    return options.arguments(
        trainer=trainer,
        n_members=members,
        dropout=dropout,
        class_weight=class_weight,
        outliers=outliers,
        monotone=monotone or None,
        effort=effort,
    )


def _holding_out(
    ordered: options.Ordered = None, validation: options.Validation = None
) -> dict[str, Any]:
    return options.arguments(ordered=ordered, validation=validation)


def _textbook(
    restarts: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Train from this many random starts, and keep the best."
        ),
    ] = None,
    modular: Annotated[
        bool | None, typer.Option("--modular", help="Train a separate subnetwork for each output.")
    ] = None,
    combine: Annotated[
        Literal["mean", "vote"] | None,
        typer.Option(
            help="How the ensemble chooses a class: by the mean of its members' outputs, or by "
            "their vote."
        ),
    ] = None,
    penalty: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[:K=V,...]",
            help="A penalty to add to the loss, such as sensitivity:inputs=age,weight=0.1. "
            "Repeat the option for several.",
        ),
    ] = None,
) -> dict[str, Any]:
    return options.arguments(
        restarts=restarts, modular=modular, combine=combine, penalties=penalty or None
    )


def _convolution(
    image: Annotated[
        str | None,
        typer.Option(
            metavar="HxW[xC]",
            help="Train a convolutional network. Each row is an image or a signal of this shape, "
            "such as 28x28.",
        ),
    ] = None,
    network: Annotated[
        Literal["auto", "lecun"] | None,
        typer.Option(
            help="The convolutional architecture. lecun is the digit network of LeCun et al. "
            "(1989)."
        ),
    ] = None,
    maps: Annotated[
        str | None,
        typer.Option(
            metavar="N[,N]", help="The number of feature maps in each convolutional stage."
        ),
    ] = None,
    augment: Annotated[
        Literal["auto", "yes", "no"] | None,
        typer.Option(help="Whether to augment the data with shifted and rotated copies."),
    ] = None,
    normalise: Annotated[
        bool | None, typer.Option("--normalise", help="Centre, rescale and deskew each image.")
    ] = None,
    fourier: Annotated[
        bool | None,
        typer.Option("--fourier", help="Learn from the Fourier spectrum of each image or window."),
    ] = None,
) -> dict[str, Any]:
    return options.arguments(
        image_shape=_sizes("--image", image, example="28x28"),
        network=network,
        maps=_sizes("--maps", maps, example="16,32"),
        augment=augment,
        normalise=normalise,
        fourier=fourier,
    )


def _sizes(flag: str, text: str | None, example: str) -> tuple[int, ...] | None:
    if text is None:
        return None
    if not re.fullmatch(r"[1-9]\d{0,5}(\s*[xX×,]\s*[1-9]\d{0,5})*", text):
        raise NetwrightError(f"{flag} takes sizes such as {example}, not {text!r}")
    return tuple(map(int, re.findall(r"\d+", text)))


def _file_options(
    sheet: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The sheet to read from a workbook, by name or number."),
    ] = None,
    encoding: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The text encoding, such as cp1252, if it is not detected correctly.",
        ),
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None,
        typer.Option(
            help="The decimal separator, for files in which numbers such as 1,234 are ambiguous."
        ),
    ] = None,
    dates: Annotated[
        Literal["day-first", "month-first"] | None,
        typer.Option(
            help="The order of day and month, for files in which dates such as 01/02/2024 are "
            "ambiguous."
        ),
    ] = None,
    header_row: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            help="The number of the row that holds the column names. Use 0 if there is none.",
        ),
    ] = None,
    missing: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[COL=]X[,X]|none",
            help="Numbers that stand for a missing value, in all columns or in one. By default, "
            "codes such as -999 are detected; none turns that off.",
            show_default=False,
        ),
    ] = None,
) -> FileOptions:
    return FileOptions(sheet, encoding, decimal, header_row, dates, _missing(missing or []))


def _missing(texts: list[str]) -> Any:
    """The `missing=` argument for options such as -999, none and depth=0,-1."""
    by_column: dict[Any, Any] = {}
    for text in texts:
        name, _, value = text.rpartition("=")
        key, earlier = name or ..., by_column.get(name or ..., ())
        if value in ("auto", "none"):
            by_column[key] = value
            continue
        try:
            codes = tuple(map(float, value.split(",")))
        except ValueError:
            raise NetwrightError(
                f"--missing takes none, numbers such as -999,-99.9 or COL=NUMBERS, not {text!r}"
            ) from None
        by_column[key] = codes if isinstance(earlier, str) else earlier + codes
    return by_column if by_column.keys() - {...} else by_column.get(..., "auto")


Columns = Annotated[ColumnRoles, OptionGroup(_columns)]
Reading = Annotated[FileOptions, OptionGroup(_file_options)]
# Each of these gives the keyword arguments of a fit, for the options that the user gave.
Network = Annotated[dict[str, Any], OptionGroup(_network)]
Training = Annotated[dict[str, Any], OptionGroup(_training)]
HoldingOut = Annotated[dict[str, Any], OptionGroup(_holding_out)]
Textbook = Annotated[dict[str, Any], OptionGroup(_textbook)]
Convolution = Annotated[dict[str, Any], OptionGroup(_convolution)]
