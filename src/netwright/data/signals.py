"""Recordings as users hand them over: arrays, series or frames, alone or in a list."""

from numbers import Integral, Real
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles
from netwright.core.errors import DataError
from netwright.core.models.channels import Channels
from netwright.core.models.schema import Column, Schema
from netwright.core.text import CellError, counted, quoted
from netwright.data.parsing.columns import extract
from netwright.data.parsing.names import check_names
from netwright.data.parsing.sources import open_source

GAP = "there is a gap in the recording. Fill it in, or split the recording in two there."
_SPIKE = 50  # A spike is this many times as far from the median as 98% of the samples.


def are_several(y: Any) -> bool:
    """Whether this is a list of recordings, and not one recording's list of samples."""
    if not isinstance(y, list | tuple):
        return type(y) is np.ndarray and y.ndim == 3
    if not y or not all(isinstance(part, list | tuple) for part in y):
        return bool(y) and all(len(getattr(part, "shape", ())) for part in y)
    return len({len(part) for part in y}) > 1 or len(y[0]) > len(y) or np.ndim(y[0]) == 2


def paired(u: Any, y: Any) -> list[tuple[Any, Any]]:
    if y is None:
        raise DataError("fit needs the measured outputs y. For a series with no input, u is None.")
    if not are_several(y):
        return [(u, y)]
    if u is not None and (not hasattr(u, "__len__") or len(u) != len(y)):
        raise DataError(f"y is a list of {counted(len(y), 'recording')}, so u must be one too.")
    return list(zip([None] * len(y) if u is None else u, y, strict=True))


def _as_table(signals: Any) -> Any:
    if type(signals) is np.ndarray and signals.ndim == 2:
        return signals
    if nw.dependencies.is_into_dataframe(signals):
        return signals
    if isinstance(signals, np.ma.MaskedArray) and signals.dtype.kind in "fiu":
        signals = np.ma.filled(signals.astype(np.float64), np.nan)
    if nw.dependencies.is_into_series(signals) and isinstance(signals.name, str) and signals.name:
        return nw.from_native(signals, series_only=True).to_frame().to_native()
    try:
        array = np.asarray(signals)
    except ValueError:
        raise DataError("the samples of a recording must all have equally many values") from None
    return array.reshape(-1, 1) if array.ndim < 2 else array


def channels_of(role: str, signals: Any) -> Channels:
    if signals is None or (table := _as_table(signals)).shape[1] == 0:
        return Channels(role, (), named=False)
    source = open_source(table)
    check_names(source.names)
    count = len(source.names)
    unnamed = (role,) if count == 1 else tuple(f"{role}{number}" for number in range(count))
    return Channels(role, source.names if source.named else unnamed, source.named)


def _with_gaps(channels: Channels, signals: Any) -> Doubles:
    table, count = _as_table(signals), len(channels.names)
    is_matched = channels.named and not isinstance(table, np.ndarray)
    if table.shape[1] != count and not (is_matched and table.shape[1] > count):
        raise DataError(
            f"{channels.role} has {counted(table.shape[1], 'column')}, and the model has {count}. "
            "Give a row for each sample."
        )
    if not (count and len(table)):
        return np.empty((len(table), count))
    if type(table) is np.ndarray and table.dtype.kind in "fiu":  # As a control loop gives it.
        return table.astype(np.float64)
    schema = Schema(channels.names, tuple(map(Column, channels.names)), channels.named)
    return np.asarray(extract(schema, table), np.float64)


def read_signals(
    channels: Channels, signals: Any, n_samples: int | None = None, *, gaps: bool = False
) -> Doubles:
    """A row for each sample. With no channels, `signals` may be None or a number of samples."""
    if not channels.names and (signals is None or isinstance(signals, Integral)):
        if (count := n_samples if signals is None else int(signals)) is None or count < 0:
            raise DataError("this model has no input, so give the number of samples for u")
        return np.empty((count, 0))
    if signals is None:
        raise DataError(
            f"the model needs {channels.role}: {', '.join(map(quoted, channels.names))}"
        )
    values = _with_gaps(channels, signals)
    if not np.isfinite(values).all():
        faults = np.argwhere(np.isinf(values) if gaps else ~np.isfinite(values))
        if len(faults):
            sample, column = faults[0]
            if np.isinf(values[sample, column]):
                raise CellError.infinite(channels.names[column], int(sample))
            raise CellError(channels.names[column], int(sample), GAP)
    if n_samples not in (None, len(values)):
        raise DataError(f"u has {len(values):,} samples and y has {n_samples:,}: they must agree")
    return values


def read_sample(channels: Channels, sample: Any, *, gaps: bool = False) -> Doubles:
    """One sample as a row. A mapping, or a row of a frame, is matched by name."""
    if hasattr(sample, "keys") and set(channels.names) <= set(sample.keys()):
        sample = [sample[name] for name in channels.names]
    if sample is None:
        return read_signals(channels, None, n_samples=1)
    is_frame = hasattr(sample, "columns")
    return read_signals(
        channels, sample if is_frame else np.reshape(sample, (1, -1)), n_samples=1, gaps=gaps
    )


def refuse_spikes(channels: Channels, values: Doubles) -> None:
    """A logger's 9999 would set the scale of everything, and be learnt as a response."""
    values = np.where(np.isnan(values).all(axis=0), 0.0, values)
    distances = np.abs(values - np.nanmedian(values, axis=0))
    usual = np.nanquantile(distances, 0.98, axis=0)
    around = np.pad(np.nan_to_num(distances), ((1, 1), (0, 0)))
    is_lone = np.maximum(around[:-2], around[2:]) < distances / _SPIKE
    spikes = np.argwhere(is_lone & (distances > _SPIKE * usual) & (usual > 0))
    if len(spikes):
        sample, column = spikes[0]
        problem = f"{values[sample, column]:g} is a spike far from all other samples."
        way_out = "Correct it, or split the recording in two there."
        raise CellError(channels.names[column], int(sample), f"{problem} {way_out}")


def refuse_constants(channels: Channels, values: Doubles) -> None:
    is_constant = np.nanmax(values, axis=0) == np.nanmin(values, axis=0)
    if is_constant.any():
        name = quoted(channels.names[is_constant.argmax()])
        if channels.role == "y":
            raise DataError(f"the output {name} never changes, so there is nothing to learn")
        raise DataError(
            f"the input {name} is constant, so its effect cannot be learnt. Leave it out, or "
            "record the plant while it varies."
        )


def labels_in(y: Any) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """A recording's labels, and which samples have one. None, NaN and empty text are none."""
    table = _as_table(y)
    labels = np.asarray(y, object if isinstance(y, list | tuple) else None)
    if table.shape[1] != 1:
        raise DataError("y must have one label for each sample")
    labels = labels.reshape(-1)
    if labels.dtype != object:
        return labels, labels != "" if labels.dtype.kind == "U" else labels == labels
    is_label = [isinstance(x, str | Real | np.generic) and x == x and x != "" for x in labels]
    return labels, np.array(is_label, bool)


def are_labels(y: Any) -> bool:
    """Whether the outputs are one column of text or of flags."""
    first = y[0] if are_several(y) else y
    if y is None or _as_table(first).shape[1] != 1:
        return False
    labels, known = labels_in(first)
    return all(isinstance(label, str | bool) for label in labels[known][:100].tolist() or [0])
