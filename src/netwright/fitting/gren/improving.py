"""Better patterns: descent on the inputs and the attempt, as far as the expert sees a gain."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import NetwrightError
from netwright.core.models.gren import Expert
from netwright.core.models.schema import Schema
from netwright.core.options import require_count, require_number
from netwright.core.text import quoted
from netwright.data.parsing import names
from netwright.data.user_values import column_at, read_bounds
from netwright.fitting.gren.losses import cost_and_slopes
from netwright.fitting.projected_descent import Landscape

_BLOCK = 4096


def room_to_move(
    expert: Expert,
    schema: Schema,
    values: Doubles,
    free: names.Selection,
    bounds: Mapping[Any, Any],
    radius: float,
) -> Doubles:
    """Each cell's lowest and highest value. The schema has the inputs, and then the attempt."""
    if radius != np.inf:
        require_number("radius", radius)
    order = np.roll(np.arange(len(schema.columns)), -expert.n_attempted)  # The expert's positions.
    chosen = [column_at(schema, at) for at in names.select(free, schema.names)]
    if free is None:
        chosen = [at for at, c in enumerate(schema.columns[: -expert.n_attempted]) if not c.n_codes]
    limits = {column_at(schema, key): pair for key, pair in bounds.items()}
    box = np.array([values, values])
    for at in {*chosen, *limits}:
        column, own = schema.columns[at], order[at]
        if column.n_codes:
            raise NetwrightError(
                f"{quoted(column.name)} holds categories, which descent cannot move."
            )
        if at not in chosen:
            raise NetwrightError(f"{quoted(column.name)} has bounds, so list it in `free=` too.")
        cells, (low, high) = values[:, own], expert.ranges[:, own]
        if at in limits:
            low, high = read_bounds(column, limits[at], expert.ranges[:, own])
        else:  # A pattern that starts beyond the records may stay there, but go no farther.
            low, high = np.minimum(low, cells), np.maximum(high, cells)
        box[:, :, own] = (cells + np.array([[-radius], [radius]]) * expert.scales[own]).clip(
            low, high
        )
    return box


def improved(expert: Expert, values: Doubles, box: Doubles, error: str, steps: int) -> Doubles:
    require_count("steps", steps, 0)
    gaps, result = np.isnan(values), values.copy()
    box = np.where(gaps, 0, box)  # A gap stays a gap.
    for start in range(0, len(values), _BLOCK):
        part = slice(start, start + _BLOCK)

        def measure(
            points: Doubles, which: Indices, gaps: np.ndarray = gaps[part]
        ) -> tuple[Doubles, Doubles]:
            costs, slopes = cost_and_slopes(expert, np.where(gaps[which], np.nan, points), error)
            return costs[:, None], slopes[:, None]

        landscape = Landscape(measure, expert.scales, np.empty((2, 0)), np.empty(0))
        starts = np.nan_to_num(values[part]).clip(*box[:, part])
        result[part] = landscape.descend(starts, box[:, part], steps)
    return np.where(gaps, np.nan, result)
