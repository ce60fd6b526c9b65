"""`netwright identify`: from recordings to a saved dynamic model."""

import glob
import time as timing
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer

from netwright.cli import groups, options, terminal
from netwright.core.errors import DataError, NetwrightError
from netwright.core.events import Meter

if TYPE_CHECKING:
    from netwright.core.models.dynamic import DynamicModel
    from netwright.data.files.recordings import Recording

Kind = Literal["auto", "narx", "state-space", "elman", "jordan", "rmlp", "full", "continuous"]


def identify(
    data: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA...",
            help="One or more recordings of the same system, with a row for each sample.",
        ),
    ],
    outputs: Annotated[
        list[str],
        options.columns_option(
            "--output", "--target", "-t", help="The output columns, which the model predicts."
        ),
    ],
    model: Annotated[Path, typer.Option("-o", metavar="MODEL", help="Where to save the model.")],
    inputs: Annotated[
        list[str] | None,
        options.columns_option(
            "--input",
            "-i",
            help="The input columns, which drive the system. Leave this out to forecast a plain "
            "time series.",
        ),
    ] = None,
    time: options.Time = "auto",
    kind: Annotated[
        Kind, typer.Option(metavar="NAME", help=f"The kind of model: {', '.join(get_args(Kind))}.")
    ] = "auto",
    task: Annotated[
        Literal["regression", "classification"] | None,
        typer.Option(
            help="Whether the output is a quantity or a class. This is needed if class labels "
            "are written as numbers."
        ),
    ] = None,
    hidden: options.Hidden = None,
    activation: options.Activation = None,
    trainer: options.Trainer = None,
    members: options.Members = None,
    output_lags: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="How many past outputs a NARX model reads."),
    ] = None,
    input_lags: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="How many past inputs a NARX model reads."),
    ] = None,
    loop: Annotated[
        Literal["closed", "open"] | None,
        typer.Option(
            help="Whether a NARX model is trained on its own past outputs (closed) or on the "
            "measured ones (open)."
        ),
    ] = None,
    states: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="The number of states of a state-space model."),
    ] = None,
    dead_time: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=0, help="The delay, in samples, before an input has any effect."
        ),
    ] = None,
    increments: Annotated[
        Literal["auto", "yes", "no"] | None,
        typer.Option(
            help="Whether to model each output's change from one sample to the next, which suits "
            "a system that integrates."
        ),
    ] = None,
    seasons: Annotated[
        str | None,
        typer.Option(
            metavar="N[,N]|auto|none", help="The seasonal periods, in samples, such as 24,168."
        ),
    ] = None,
    feedback: Annotated[
        Literal["auto", "yes", "no"] | None,
        typer.Option(
            help="Whether the data was recorded in closed loop, with a controller setting the "
            "inputs from the outputs."
        ),
    ] = None,
    horizon: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="The length, in samples, of the simulations that training uses.",
        ),
    ] = None,
    validation: Annotated[
        Literal["auto", "none"] | None,
        typer.Option(
            help="none trains on every sample, with no search for the best structure and no score."
        ),
    ] = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
    *,
    reading: groups.Reading,
) -> None:
    """Learn a plant's model or a forecaster from recordings, and score it."""
    started = timing.perf_counter()
    from netwright.cli import summary
    from netwright.cli.destinations import check_destination
    from netwright.core.cluster import connected
    from netwright.core.models.container import MODEL
    from netwright.data import read_recording

    data = [path for pattern in data for path in _matching(pattern)]
    check_destination(model, data, MODEL)
    settings = options.arguments(
        hidden=hidden,
        activation=activation,
        trainer=trainer,
        n_members=members,
        output_lags=output_lags,
        input_lags=input_lags,
        loop=loop,
        n_states=states,
        dead_time=dead_time,
        increments=increments,
        seasons=seasons,
        feedback=feedback,
        horizon=horizon,
        validation=validation,
        n_jobs=jobs,
        missing=reading.missing,
    )
    how: dict[str, Any] = {
        "time": options.time_column(time),
        "labels": None if task is None else task == "classification",
        "options": reading,
    }
    first = read_recording(data[0], inputs, outputs, **how)
    how["sample_time"] = first.sample_time  # For any that has to be resampled.
    how["units"] = first.units
    recordings = [first, *(read_recording(path, inputs, outputs, **how) for path in data[1:])]
    with connected(scheduler):
        fitted = _fit(recordings, kind, seed, settings)
    time_name = next(filter(None, (each.time_name for each in recordings)), None)
    fitted = fitted.annotated(time_name, first.units, _notes(recordings, inputs))
    fitted.save(model)
    facts = {
        "data": ", ".join(each.table.source for each in recordings),
        "n_rows": sum(each.table.frame.height for each in recordings),
        **summary.of(fitted),
        "model": str(model),
        "seconds": round(timing.perf_counter() - started, 2),
    }
    summary.show(fitted, facts, as_json=as_json)


def _matching(pattern: str) -> list[str]:
    """The files that a pattern such as run*.csv names, since no Windows shell expands it."""
    found = [] if Path(pattern).exists() else sorted(glob.glob(pattern))  # noqa: PTH207
    return found or [pattern]


def _sample_time(recordings: list["Recording"]) -> float | None:
    from netwright.core.models.channels import are_same_rate

    timed = [(each.sample_time, each.table.source) for each in recordings if each.sample_time]
    for step, source in timed[1:]:
        if not are_same_rate(step, timed[0][0]):
            raise DataError(
                f"the samples are {timed[0][0]:g} apart in {timed[0][1]}, and {step:g} apart in "
                f"{source}. Resample the recordings to one sample time."
            )
    return timed[0][0] if timed else None


def _kinds_left(kind: str, settings: dict[str, Any], *, labels: bool) -> list[str]:
    """The kinds that the options allow: one, or else NARX and state space."""
    from netwright.fitting.dynamic.arguments import NARXArguments, RecurrentArguments

    def takes(kind: str, name: str) -> bool:
        arguments = NARXArguments if kind == "narx" else RecurrentArguments
        return any(field.name == name for field in fields(arguments))

    if labels and kind == "narx":
        raise NetwrightError("a NARX models quantities. For labels use --kind elman.")
    kinds = [kind]
    if kind == "auto":
        kinds = ["elman"] if labels else ["narx", "state-space"]
    for name in settings:
        tried, kinds = kinds, [each for each in kinds if takes(each, name)]
        if not kinds:
            raise NetwrightError(f"`{name}=` does not go with a model of kind {', '.join(tried)}")
    return kinds


def _fit(
    recordings: list["Recording"], kind: str, seed: int, settings: dict[str, Any]
) -> "DynamicModel":
    import polars as pl

    from netwright.fitting.dynamic.arguments import NARXArguments, RecurrentArguments
    from netwright.fitting.dynamic.measurements import RecordingError
    from netwright.fitting.identification import identify_as, identify_either

    first, sample_time = recordings[0], _sample_time(recordings)
    u = None if first.u is None else [each.u for each in recordings]
    frames = [each.y for each in recordings if each.y is not None]
    y = [frame.to_series() if frame.width == 1 else frame for frame in frames]
    kinds = _kinds_left(kind, settings, labels=frames[0].dtypes[0] == pl.String)
    with terminal.compile_notice(), terminal.progress_bar("Identifying") as advance:
        settings = settings | {"random_state": seed, "callbacks": [Meter(advance)]}
        try:
            if len(kinds) > 1:
                return identify_either(settings, u, y, sample_time)
            if kinds == ["narx"]:
                return identify_as(NARXArguments(**settings), u, y, sample_time)
            return identify_as(RecurrentArguments(kinds[0], **settings), u, y, sample_time)
        except RecordingError as error:
            with recordings[error.number].table.located():
                raise error.error from None
        except DataError:
            if len(recordings) > 1:
                raise
            with first.table.located():
                raise


def _notes(recordings: list["Recording"], inputs: list[str] | None) -> list[str]:
    from netwright.core.text import listed

    first = recordings[0]
    notes = [
        f"{each.table.source}: {note}" if len(recordings) > 1 else note
        for each in recordings
        for note in each.table.notes
    ]
    used = [first.time_name, *(first.y.columns if first.y is not None else ())]
    if not inputs and (unused := [name for name in first.table.frame.columns if name not in used]):
        notes.append(
            f"No --input was given, so this is a plain series that ignores {listed(unused)}."
        )
    return notes
