"""In-memory recordings that carry their times, in a pandas index or in a column of dates.

They are resampled in the same way as a file, so Python and the command line fit the same model.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import narwhals as nw
import numpy as np

from netwright.core.errors import DataError
from netwright.core.models.channels import are_same_rate
from netwright.data.labelled import require_same_order
from netwright.data.signals import are_labels, are_several, channels_of, labels_in, paired

if TYPE_CHECKING:
    import polars as pl

    from netwright.data.files.recordings import Recording


class EvenSignals(NamedTuple):
    u: Any
    y: Any
    sample_time: float | None = None
    time_name: str | None = None
    notes: tuple[str, ...] = ()


def _date_column(signals: Any) -> str | None:
    if not nw.dependencies.is_into_dataframe(signals):
        return None
    schema = nw.from_native(signals, eager_only=True).schema
    return next((name for name, kind in schema.items() if kind in (nw.Date, nw.Datetime)), None)


def index_of(signals: Any) -> Any:
    """A pandas object's index, and else None."""
    is_pandas = nw.dependencies.is_pandas_dataframe, nw.dependencies.is_pandas_series
    return signals.index if any(test(signals) for test in is_pandas) else None


def goes_by_the_wall_clock(index: Any) -> bool:
    """Whether all times have the same local time of day, so that they are even in local time."""
    wall = index.tz_localize(None)
    return bool((wall - wall.normalize()).nunique() == 1)


def _moments(index: Any) -> Any:
    if index.dtype.name.startswith("period"):
        return index.to_timestamp().to_numpy()
    if index.dtype.kind == "m" or index.tz is None:
        return index.to_numpy()
    is_local = goes_by_the_wall_clock(index)
    return (index.tz_localize(None) if is_local else index.tz_convert(None)).to_numpy()


def _has_times(index: Any) -> bool:
    return index is not None and (index.dtype.kind in "mM" or index.dtype.name.startswith("period"))


def split_off_times(signals: Any) -> tuple[Any, "pl.Series | None"]:
    """The signals without a column of dates, and their times if they have any."""
    column, index = _date_column(signals), index_of(signals)
    if column is None and not _has_times(index):
        return signals, None
    import polars as pl

    if column is None:
        name, moments = str(index.name or "time"), _moments(index)
    else:
        frame = nw.from_native(signals, eager_only=True)
        name, cells = str(column), frame[column]
        is_zoned = isinstance(cells.dtype, nw.Datetime) and cells.dtype.time_zone
        moments = (
            cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if is_zoned else cells
        ).to_numpy()
        signals = frame.drop(column).to_native()
    return signals, pl.Series(name, moments.astype(f"{moments.dtype.kind}8[us]"))


def _frame(role: str, signals: Any) -> "pl.DataFrame":
    import polars as pl

    channels = channels_of(role, signals)
    if role == "y" and are_labels(signals):
        labels, known = labels_in(signals)
        cells = [
            label if is_known else None
            for label, is_known in zip(labels.tolist(), known, strict=True)
        ]
        return pl.DataFrame({channels.names[0]: cells})
    values = channels.read(signals, gaps=role == "y")
    return pl.DataFrame(dict(zip(channels.names, values.T, strict=True)), nan_to_null=True)


def recording_of(u: Any, y: Any, times: "pl.Series", step: float | None = None) -> "Recording":
    """As if the signals and their times had been read from a file."""
    import polars as pl

    from netwright.data.files.recordings import evenly_spaced
    from netwright.data.files.table import Table

    require_same_order(u, y=y)
    inputs, outputs = None if u is None else _frame("u", u), _frame("y", y)
    if inputs is not None and inputs.height != outputs.height:
        raise DataError(
            f"u has {len(inputs):,} samples and y has {len(outputs):,}: they must agree"
        )
    table = Table("the recording", times.to_frame(), pl.int_range(len(times), eager=True))
    return evenly_spaced(table, times.name, inputs, outputs, step)


def _like(given: Any, frame: "pl.DataFrame | None", role: str) -> Any:
    """Give resampled signals the dimensions of the originals, and their names if they had any."""
    if frame is None:
        return None
    signals = frame.to_series() if np.ndim(given) == 1 else frame
    return signals if channels_of(role, given).named else signals.to_numpy()


def _even(u: Any, y: Any, step: float | None) -> EvenSignals:
    (u, u_times), (y, y_times) = split_off_times(u), split_off_times(y)
    if (times := u_times if y_times is None else y_times) is None:
        return EvenSignals(u, y)
    if u is not None and not channels_of("u", u).names:
        u = None
    found = recording_of(u, y, times, step)
    if found.resampling:
        u, y = _like(u, found.u, "u"), _like(y, found.y, "y")
    return EvenSignals(u, y, found.sample_time, times.name, found.table.notes)


def on_even_times(u: Any, y: Any) -> EvenSignals:
    """One recording, or a list of each. Those without times are returned as they are."""
    parts: list[EvenSignals] = []
    for own_u, own_y in paired(u, y):
        parts.append(_even(own_u, own_y, parts[0].sample_time if parts else None))
    if not (timed := [each for each in parts if each.sample_time]):
        return parts[0] if not are_several(y) else EvenSignals(u, y)
    first, *others = (float(each.sample_time or 0) for each in timed)
    if odd := [step for step in others if not are_same_rate(step, first)]:
        raise DataError(
            f"the samples are {first:g} apart in one recording, and {odd[0]:g} apart in another. "
            "Resample the recordings to one sample time."
        )
    if not are_several(y):
        return parts[0]
    us = None if parts[0].u is None else [each.u for each in parts]
    notes = tuple(f"recording {at}: {note}" for at, each in enumerate(parts) for note in each.notes)
    return EvenSignals(us, [each.y for each in parts], first, timed[0].time_name, notes)


def require_even(y: Any) -> None:
    """Refuse dated outputs whose rows are not the samples: a season would be out of step."""
    values, times = split_off_times(y)
    if times is not None and len(times) > 1 and recording_of(None, values, times).resampling:
        raise DataError(
            "the dates of y are uneven, or skip samples. Give every sample a row, with NaN where "
            "nothing was measured, or use forecast, which does that."
        )
