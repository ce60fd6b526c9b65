"""`netwright simulate`: a dynamic model's outputs for each row of a recording."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netwright.cli import groups, options, terminal
from netwright.core.errors import DataError, NetwrightError

if TYPE_CHECKING:
    from netwright.core.models.dynamic import DynamicModel
    from netwright.data.files.recordings import Recording

_MAX_FORECAST = 10_000_000
_DIGITS = 9  # Enough for the warm-up to show the measurements as they were written.


def simulate(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A dynamic model, as identify saves it.")
    ],
    data: options.Data,
    output: options.TableOutput = None,
    warmup: options.Warmup = None,
    steps: Annotated[
        int | None,
        typer.Option(
            metavar="K",
            min=1,
            help="Predict K samples ahead of the measurements, instead of simulating freely from "
            "the inputs.",
        ),
    ] = None,
    forecast: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=_MAX_FORECAST,
            help="Forecast the next N samples of a plain time series, and write them with their "
            "times.",
        ),
    ] = None,
    interval: options.Interval = None,
    time: options.Time = "auto",
    keep: options.Keep = None,
    *,
    reading: groups.Reading,
) -> None:
    """Run a dynamic model on a recording's inputs, and write the results as CSV."""
    import polars as pl

    from netwright.cli.output import rounded_like, table_writer
    from netwright.cli.predictions import with_kept
    from netwright.core.models.dynamic import DynamicModel
    from netwright.core.models.model import read_model
    from netwright.data import read_recording_for

    options.require_coverage(interval)
    fitted = read_model(model)
    if not isinstance(fitted, DynamicModel):
        raise NetwrightError(
            f"{model} is a {fitted.estimator_name}, not a dynamic model. For a table, use predict."
        )
    if sum(option is not None for option in (warmup, steps, forecast)) > 1:
        raise NetwrightError("give only one of --warmup, --steps and --forecast")
    if steps and interval:
        raise NetwrightError("--interval is for a free run or a forecast, and not for --steps")
    if forecast and (fitted.inputs.names or keep):
        raise NetwrightError(
            "--forecast is for a plain series, and keeps no columns. To look ahead with inputs, "
            "add rows that hold the planned inputs and no outputs."
        )
    if fitted.classifies and (warmup or steps or interval):
        raise NetwrightError("a model of labels runs on its inputs alone: leave out the option")
    with terminal.compile_notice(), table_writer(output, [model, data]) as write:
        recording = read_recording_for(
            fitted, data, time=options.time_column(time), options=reading, keep=keep
        )
        table = recording.table
        with table.located():
            columns, first_scored = _run(fitted, recording, warmup, steps, forecast, interval)
        results = pl.DataFrame(columns)
        rows, by_row = (table, results) if forecast else recording.by_file_row(results)
        shown = pl.DataFrame([rounded_like(column, column, _DIGITS) for column in by_row])
        if not forecast:
            write(with_kept(rows.frame, rows.select(keep), shown), rows.positions)
        elif (times := recording.later_times(forecast)) is not None:
            write(with_kept(_as_written(times).to_frame(), [times.name], shown))
        else:
            write(shown)
    for note in table.notes:
        terminal.note(note)
    if (outside := fitted.outside_range(recording.u)).any():
        terminal.note(
            f"Inputs outside the training range: {outside.sum():,} of {len(outside):,} rows, "
            f"from row {table.rows[int(outside.argmax())]}."
        )
    if recording.y is not None and not forecast:
        run = f"{steps}-step" if steps else "Free-run"
        answers = results[first_scored:, : len(fitted.target_names)]
        _tell_errors(run, answers, recording.y[first_scored:], first_scored)
    if fitted.report.is_unstable and not steps:
        terminal.note(
            "The plant is unstable without its controller, so a free run soon leaves the "
            f"recording. To judge the model, give --steps {fitted.report.steps_ahead}."
        )


def _as_written(times: Any) -> Any:
    """Dates and clocks as text, with fractions of a second only if they have any."""
    import polars as pl

    if not times.dtype.is_temporal() or times.dtype == pl.Date:
        return times
    day, zone = (
        ("", "") if times.dtype == pl.Time else ("%F ", "Z" if times.dtype.time_zone else "")
    )
    return times.dt.to_string(f"{day}%T%.f{zone}")


def _run(
    model: "DynamicModel",
    recording: "Recording",
    warmup: int | None,
    steps: int | None,
    forecast: int | None,
    coverage: float | None,
) -> tuple[dict[str, Any], int]:
    """The columns of results, and the first of their rows that is not a copy of a measurement."""
    from netwright.estimators.forecasts import forecast_columns, named_columns

    u, y = recording.u, recording.y
    if forecast:
        return forecast_columns(model, recording.table.frame.height + forecast, y, coverage), 0
    if steps:
        if y is None:
            raise DataError("--steps needs the measured outputs, and the file lacks them")
        return named_columns(model, model.predict(u, y, steps)), model.warmup
    outputs, warmup, _ = model.free_run(u, y, warmup)
    bounds = None
    if coverage:
        given = None if y is None else y[:warmup]
        bounds = model.simulate_interval(len(outputs) if u is None else u, given, coverage)
    return named_columns(model, outputs, bounds), warmup


def _tell_errors(run: str, results: Any, measured: Any, first: int) -> None:
    from netwright.core.text import counted, quoted
    from netwright.data.parsing.categories import as_labels

    for answers, truth in zip(results, measured, strict=True):
        is_quantity = truth.dtype.is_numeric()
        terms = (
            ((answers - truth) ** 2).fill_nan(None) if is_quantity else as_labels(answers) == truth
        )
        if terms.count():
            score = (
                f"RMSE {terms.mean() ** 0.5:.4g}" if is_quantity else f"accuracy {terms.mean():.1%}"
            )
            after = f", after a warm-up of {first:,}" if first else ""
            samples = counted(terms.count(), "sample")
            terminal.tell(f"{run} {score} for {quoted(truth.name)} on {samples}{after}.")
