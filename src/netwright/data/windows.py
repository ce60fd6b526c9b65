"""A sensor log cut into windows, each a row with columns such as ax[t-1], ax[t] and ax[t+1].

The names are all that a model needs to cut a new log in the same way.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from netwright.core.arrays import Indices
from netwright.core.errors import DataError
from netwright.core.memory import require_memory
from netwright.core.models.schema import Column, Schema
from netwright.core.options import require_count
from netwright.core.text import counted, listed
from netwright.data.limits import MAX_COLUMNS
from netwright.data.parsing.columns import Matrix, describe, extract, with_missing_codes
from netwright.data.parsing.missing import Missing, Numbers

if TYPE_CHECKING:
    import polars as pl

    from netwright.core.models.table import TableModelLike

_BLOCKS = 5
_ENOUGH_WINDOWS = 2000


@dataclass(frozen=True)
class Window:
    """`length` samples of each channel, around the sample t."""

    channels: tuple[Column, ...]
    length: int

    @classmethod
    def of(cls, schema: Schema) -> Self | None:
        """Recover the window from a model's column names. None if it was not fitted on windows."""
        columns = schema.columns
        if not (found := re.search(r"\[t-\d+\]$", columns[0].name)):
            return None
        firsts = [column for column in columns if column.name.endswith(found[0])]
        channels = tuple(replace(each, name=each.name.removesuffix(found[0])) for each in firsts)
        window = cls(channels, len(columns) // len(channels))
        return window if window.schema.columns == columns else None

    @property
    def log_schema(self) -> Schema:
        return Schema(tuple(channel.name for channel in self.channels), self.channels, True)

    @property
    def schema(self) -> Schema:
        steps = np.arange(self.length) - self.length // 2
        times = [f"t{step:+}" if step else "t" for step in steps]
        columns = [replace(each, name=f"{each.name}[{t}]") for t in times for each in self.channels]
        return Schema(tuple(column.name for column in columns), tuple(columns), True)

    def starting_at(self, log: Matrix, starts: Indices) -> "pl.DataFrame":
        import polars as pl

        n_bytes = 3 * log.itemsize * len(starts) * self.length * len(self.channels)
        require_memory(n_bytes, f"A table of {len(starts):,} windows", "Use a part of the log.")
        columns = (log[starts + step, at] for step, at in np.ndindex(self.length, log.shape[1]))
        return pl.DataFrame(dict(zip(self.schema.names, columns, strict=True)), nan_to_null=True)

    def around(self, log: Matrix, samples: slice = slice(None)) -> "pl.DataFrame":
        """A window for each sample. Those near an end of the log share the nearest whole one."""
        if len(log) < self.length:
            raise DataError(
                f"the log has {counted(len(log), 'row')}, and a window takes {self.length}"
            )
        starts = np.arange(*samples.indices(len(log))) - self.length // 2
        return self.starting_at(log, starts.clip(0, len(log) - self.length))


class Windows(NamedTuple):
    X: "pl.DataFrame"
    y: "pl.Series"
    groups: Indices  # Windows of different groups share no sample. Pass them to `fit`.
    middles: Indices  # The position of each window's sample t in the log.
    window: Window
    notes: list[str]


def _is_clock(values: Matrix, recordings: Indices) -> bool:
    """Whether a column only ever rises, but for the odd new start."""
    steps = np.diff(values)[np.diff(recordings) == 0]
    return bool(20 * (steps < 0).sum() < (steps > 0).sum())


def _channels(
    X: Any, recordings: Indices, missing: Missing
) -> tuple[tuple[Column, ...], Matrix, list[str]]:
    """Clocks and labels are no sensors, and would give away which part of the log a window is."""
    schema, values, _ = describe(X, missing="none")
    if len(values) != len(recordings):
        raise DataError(f"X has {len(values):,} rows, and y has {len(recordings):,}.")
    inputs = [Numbers(each.name, values[:, at]) for at, each in enumerate(schema.columns)]
    schema, notes = with_missing_codes(schema, inputs, (), missing)
    if schema.missing_codes:
        values = extract(schema, X)
    is_sensor = [
        column.kind == "number" and not _is_clock(values[:, at], recordings)
        for at, column in enumerate(schema.columns)
    ]
    channels = tuple(schema.columns[at] for at in np.flatnonzero(is_sensor))
    kept = {channel.name for channel in channels}
    if others := [name for name in schema.names if name not in kept]:
        reason = "text, dates, constants and rising counts are not sensor readings"
        notes.append(f"Left out {listed(others)}: {reason}.")
    if not any(is_sensor):
        raise DataError(" ".join(["the log has no column of readings.", *notes]))
    return channels, values[:, is_sensor], notes


def blocks_of_time(labels: Indices) -> Indices:
    """Split each label's rows into five consecutive blocks, so every block has every label."""
    blocks = np.empty(len(labels), np.intp)
    for label in np.unique(labels):
        count = np.count_nonzero(labels == label)
        blocks[labels == label] = np.arange(count) * _BLOCKS // count
    return blocks


def _separate_blocks(starts: Indices, labels: Indices, length: int) -> Indices:
    """The same for windows, with -1 for one that overlaps the block before."""
    blocks, free = blocks_of_time(labels), np.zeros(labels.max() + 1, np.intp)
    for block in range(_BLOCKS):
        blocks[(blocks == block) & (starts < free[labels])] = -1
        np.maximum.at(free, labels[blocks == block], starts[blocks == block] + length)
    return blocks


def _codes(name: str, values: Any) -> tuple[list[Any], Indices]:
    """The different values, and the number of each one's, or -1 if it is missing."""
    if np.ndim(values) != 1:
        raise DataError(f"{name} must have one label for each row of the log.")
    numbers: dict[Any, int] = {}
    codes = [
        numbers.setdefault(value, len(numbers))
        if isinstance(value, str | int | float) and value == value
        else -1
        for value in np.asarray(values).tolist()
    ]
    return list(numbers), np.array(codes, np.intp)


def cut_windows(
    X: Any,
    y: Any,
    length: int,
    *,
    step: int | None = None,
    groups: Any = None,
    row_numbers: Sequence[int] | None = None,
    missing: Missing = "auto",
) -> Windows:
    """Cut a labelled sensor log into windows, each within one label and one recording.

    Parameters
    ----------
    X : 2-D array or DataFrame
        The readings, with a row for each sample in time order.
    y : array-like
        The label of each sample. Labels may be missing.
    length : int
        The number of samples in a window.
    step : int, optional
        The number of samples between the starts of windows. By default half a window, or less if
        the log is short.
    groups : array-like, optional
        The recording that each sample belongs to. Without it, each label's windows are grouped into
        five consecutive blocks.
    row_numbers : sequence of int, optional
        The original row number of each sample, if rows were removed from the log. No window then
        spans a gap.
    missing
        The codes for a missing reading, as for `NetRegressor`.

    Returns
    -------
    Windows
        `X` and `y` with a row for each window, and `groups` to pass to `fit`. Windows of different
        groups share no sample.
    """
    import polars as pl

    require_count("`window=`", length, 2)
    classes, labels = _codes("y", y)
    recordings = np.zeros_like(labels) if groups is None else _codes("groups", groups)[1]
    if len(recordings) != len(labels):
        raise DataError(f"y has {len(labels):,} rows, and groups has {len(recordings):,}.")
    channels, log, notes = _channels(X, recordings, missing)
    if length * len(channels) > MAX_COLUMNS:
        raise DataError(
            f"a window of {length:,} samples in {counted(len(channels), 'channel')} is past the "
            f"limit of {MAX_COLUMNS:,} values. Choose a shorter `window=`."
        )
    step = int(np.clip(len(log) // _ENOUGH_WINDOWS, 1, length // 2)) if step is None else step
    require_count("step", step)
    gaps = np.diff(np.arange(len(log)) if row_numbers is None else np.asarray(row_numbers, np.intp))
    breaks = (
        (np.diff(labels) != 0) | (np.diff(recordings) != 0) | (gaps > gaps.min(initial=len(log)))
    )
    edges = np.flatnonzero(np.r_[True, breaks, True])
    since, left = (
        np.repeat(ends, np.diff(edges)) - np.arange(len(log)) for ends in (edges[:-1], edges[1:])
    )
    starts = np.flatnonzero((since % step == 0) & (left >= length) & (labels >= 0))

    lost = [classes[number] for number in np.setdiff1d(labels[labels >= 0], labels[starts])]
    if len(classes) - len(lost) < 2:
        raise DataError(
            f"fewer than two labels last for a whole window of {length:,} samples. The rows must "
            "be in time order, and `window=` shorter than the events."
        )
    if lost:
        notes.append(f"These labels never last a whole window, so were not learnt: {listed(lost)}.")
    group_ids = (
        _separate_blocks(starts, labels[starts], length)
        if groups is None
        else recordings[starts] + 1
    )
    starts, group_ids, window = (
        starts[group_ids >= 0],
        group_ids[group_ids >= 0],
        Window(channels, length),
    )
    notes.append(f"Cut into {len(starts):,} windows of {length} samples, {step} apart.")
    name = getattr(y, "name", None)
    targets = pl.Series(str(name or "y"), [classes[number] for number in labels[starts]])
    return Windows(
        window.starting_at(log, starts), targets, group_ids, starts + length // 2, window, notes
    )


def windows_around(X: Any, model: "TableModelLike") -> "pl.DataFrame":
    """Build the window around each row of a new log X, for a model fitted on windows.

    The result has a row for each row of X, and can be passed to the model's `predict`.
    """
    from netwright.core.models.table import as_table_model  # Reading a file needs no model.

    if not (window := Window.of(as_table_model(model, "windows_around").schema)):
        raise DataError("This model was not fitted on the windows of a log.")
    return window.around(extract(window.log_schema, X))
