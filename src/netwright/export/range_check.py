"""The tables with which exported C tells whether its inputs are like those of training."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles
from netwright.core.models.table import TableModel
from netwright.core.models.window_ranges import lags_for
from netwright.data.windows import Window
from netwright.export.export_model import ExportModel
from netwright.export.ports import Port, offsets_of

NamedTables = dict[str, NDArray[Any]]
Convert = Callable[[Doubles], NDArray[Any]]  # From rows of inputs to what the C takes.

_MAX_FLOAT, _MAX_INT16, _MAX_INT32 = float(np.finfo(np.float32).max), 2**15 - 1, 2**31 - 1


def to_float32(values: Doubles) -> NDArray[np.float32]:
    """The values as finite floats, since C has no literal for infinity."""
    return np.clip(values, -_MAX_FLOAT, _MAX_FLOAT).astype(np.float32)


def channel_ports(exported: ExportModel, window: Window) -> tuple[Port, ...]:
    """A port for each channel, with the range of all its samples."""
    limits = np.reshape([port.limits or () for port in exported.inputs], (window.length, -1, 2))
    ranges = zip(limits.min(axis=(0, 2)).tolist(), limits.max(axis=(0, 2)).tolist(), strict=True)
    return tuple(
        replace(port, column=channel, limits=own)
        for port, channel, own in zip(exported.inputs, window.channels, ranges, strict=False)
    )


@dataclass(frozen=True)
class RangeCheck:
    """`range_lows` and `range_highs` bound each input, and `window_bounds` each window."""

    tables: NamedTables
    period: int = 0  # After so many inputs, the ranges repeat.
    n_statistics: int = 0
    from_centres: bool = False  # Whether each range is stored less its input's centre.

    @classmethod
    def of(cls, exported: ExportModel, convert: Convert, scales: Doubles | None = None) -> Self:
        """`scales` are those of the inputs, if the C takes integers."""
        if not exported.inputs:
            return cls({})
        ranges, window = convert(exported.trusted_ranges), exported.window
        if window:
            first = ranges[:, : len(window.channels)]
            ranges = first if np.array_equal(np.tile(first, window.length), ranges) else ranges
        tables = {"range_lows": ranges[0], "range_highs": ranges[1]}
        if window and (bounds := _window_bounds(exported, window, ranges[0], scales)) is not None:
            return cls(tables | {"window_bounds": bounds}, ranges.shape[1], bounds.shape[2])
        return cls(tables, ranges.shape[1])

    def about(self, centres: NDArray[Any]) -> Self:
        """With 16-bit distances from the inputs' centres, if those hold the ranges."""
        if self.n_statistics or self.period != len(centres) or not self.period:
            return self
        distances = {name: table - centres for name, table in self.tables.items()}
        if max(abs(table).max() for table in distances.values()) > _MAX_INT16:
            return self
        tables: NamedTables = {name: table.astype(np.int16) for name, table in distances.items()}
        return replace(self, tables=tables, from_centres=True)


def _window_bounds(
    exported: ExportModel, window: Window, lows: NDArray[Any], scales: Doubles | None
) -> NDArray[Any] | None:
    """The bounds of a window's statistics, by class, channel, statistic and side.

    The C takes sums where Python takes means, and it counts a level from the channel's low.
    """
    assert isinstance(exported.model, TableModel)
    if (ranges := exported.model.window_ranges) is None:
        return None
    channels, length = slice(len(window.channels)), window.length
    bounds = np.stack([ranges.lows, ranges.highs], axis=3)
    bounds[:, :, 0] -= offsets_of(exported.inputs)[channels, None]
    if scales is not None:  # Rounding the samples may move a statistic by one count.
        bounds = bounds * scales[channels, None, None] + [-1, 1]
    bounds[:, :, 0] -= lows[channels, None]
    bounds *= np.array([length, 1, *(length - lag for lag in lags_for(length))])[:, None]
    if scales is None:
        return to_float32(bounds)
    return np.clip(np.rint(bounds), -_MAX_INT32, _MAX_INT32).astype(np.int32)


def box_tables(exported: ExportModel, convert: Convert) -> NamedTables:
    """For each band of the intervals that is only for new kinds of row, the rows that are known."""
    tables: NamedTables = {}
    for number, band in enumerate(exported.bands, start=1):
        if band.unless_in is not None:
            columns, *ends = band.unless_in
            rows = np.zeros((2, len(ends[0]), len(exported.inputs)))
            rows[..., columns] = np.nan_to_num(ends)
            boxes = np.stack([convert(side)[:, columns] for side in rows], axis=2)
            boxes[np.isnan(ends[0])] = 1, 0  # A low above its high asks for a missing value.
            tables |= {f"listed_{number}": columns.astype(np.uint16), f"boxes_{number}": boxes}
    return tables
