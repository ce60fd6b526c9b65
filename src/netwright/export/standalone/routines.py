"""All that a standalone export computes, from a row of inputs to its results, as expressions."""

import sys
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from scipy import sparse

from netwright.core.arrays import Doubles
from netwright.core.models.intervals import Boxes
from netwright.core.models.schema import both_precisions
from netwright.core.models.table import TableModel
from netwright.core.models.window_ranges import lags_for
from netwright.engine.kernels.columns import FEATURE_LIMIT
from netwright.export.export_model import ExportModel, IntervalBand, TableExport
from netwright.export.standalone.columns import category_keys
from netwright.export.standalone.expressions import (
    Expression,
    apply,
    argument,
    clip,
    join,
    largest,
    place_of_largest,
    product,
    sum_of,
    take,
    total,
)
from netwright.export.standalone.networks import Signals, chain_outputs, step_results, weighted_sums

_LARGEST = sys.float_info.max
_HUGE = 1e300  # In place of infinity, and within what a spreadsheet holds.
_MAX_JOINED = 64  # Features. A spreadsheet needs a cell in each row for each one that is joined.
# A value at the end of its range must stay inside when cut to 15 digits, or a date to milliseconds.
_NUMBER_SLACK, _DATE_SLACK = 1e-14, 1e-7


class Row(NamedTuple):
    """Numbers and category codes as the model reads them, with 0 for a value that is missing."""

    values: Expression
    present: Expression  # 1 or 0


class Routine(NamedTuple):
    arguments: tuple[Expression, ...]
    results: dict[str, Expression]


def _without_nan(x: Expression) -> Row:
    """CasADi takes x != x to be false, so NaN is found by failing a comparison."""
    present = apply("less_equal", apply("abs", x), _LARGEST)
    return Row(clip(x, -_LARGEST, _LARGEST) * present, present)


def without_missing_codes(exported: ExportModel, row: Row) -> Row:
    """The row with numbers such as -999 as missing, in the columns where they mean that."""
    own_codes = (both_precisions(port.column.missing) for port in exported.inputs)
    present = row.present
    for codes in map(np.array, zip_longest(*own_codes, fillvalue=np.nan)):
        present *= 1 - apply("equal", row.values, np.nan_to_num(codes)) * (1.0 - np.isnan(codes))
    return row if present == row.present else Row(row.values * present, present)


def read_row(exported: ExportModel, inputs: Expression) -> Row:
    """Read a row in which NaN is missing, and a category is its number from `category_keys`."""
    columns = [port.column for port in exported.inputs]
    values, present = row = without_missing_codes(exported, _without_nan(inputs))
    if not (places := [at for at, column in enumerate(columns) if column.n_codes]):
        return row
    # A format 1 file may store every label of a column as a hash.
    keys = [category_keys(columns[at]) or {0: _LARGEST} for at in places]
    owners = np.repeat(places, [len(each) for each in keys])
    is_key = apply(
        "equal", take(values, owners), np.array([n for own in keys for n in own.values()])
    )
    unknown = np.array([columns[at].unknown_code for at in places])
    # A code is the unknown one, plus a step for the key that matches.
    steps = [np.array([list(own)]) - other for own, other in zip(keys, unknown, strict=True)]
    codes = weighted_sums(is_key, sparse.csr_array(sparse.block_diag(steps)), dense=False) + unknown
    order = np.arange(len(columns))
    order[places] = len(columns) + np.arange(len(places))
    return Row(take(join([values, codes]), order) * present, present)


def _features(exported: TableExport, row: Row, *, dense: bool) -> Signals:
    encoding, parts = exported.graph.encoding, []
    if len(numbers := np.flatnonzero(encoding.n_codes == 0)):
        scaled = (take(row.values, numbers) - encoding.centres[numbers]) * encoding.gains[numbers]
        parts.append(clip(scaled, -FEATURE_LIMIT, FEATURE_LIMIT) * take(row.present, numbers))
    if encoding.waves is not None:
        _, periods, harmonics, phases = encoding.waves.T
        turns = take(row.values, encoding.wave_columns) / periods
        angles = ((turns - apply("floor", turns)) * harmonics + phases) * (2 * np.pi)
        parts.append(apply("cos", angles) * take(row.present, encoding.wave_columns))
    if encoding.flagged.any():
        parts.append(1 - take(row.present, np.flatnonzero(encoding.flagged)))
    if encoding.n_codes.any():
        owners = np.repeat(np.arange(len(encoding.n_codes)), encoding.n_codes)
        codes = take((row.values + 1) * row.present - 1, owners)  # A missing one is unknown.
        is_own = apply("equal", codes, np.concatenate([np.arange(n) for n in encoding.n_codes]))
        parts.append(is_own + apply("less", codes, 0) * encoding.frequencies)
    is_few = encoding.n_features <= _MAX_JOINED
    return Signals.of(*([join(parts)] if is_few else parts), dense=dense)


def outputs_of(exported: TableExport, row: Row, *, dense: bool = False) -> Expression:
    """Targets in their own units, or the probability of each class."""
    features, graph = _features(exported, row, dense=dense), exported.graph
    members = [chain_outputs(chain, features) for chain in exported.chains()]
    outputs = sum_of(members) * graph.scales + graph.centres
    if not exported.classifies:
        return outputs
    odds = apply("exp", outputs - largest(outputs))
    return odds / total(odds)


def class_of(exported: ExportModel, outputs: Expression) -> Expression:
    """The place of the most probable class, or of the one with the least expected cost."""
    costs = exported.costs
    return place_of_largest(outputs if costs is None else product(outputs, -costs))


def is_outside(exported: ExportModel, row: Row) -> Expression:
    """For each input, whether it lies outside the training range."""
    lows, highs = exported.trusted_ranges
    is_date = np.array([port.column.kind == "date" for port in exported.inputs])
    slack = np.where(is_date, _DATE_SLACK, _NUMBER_SLACK * np.maximum(abs(lows), abs(highs)))
    lows, highs = np.nan_to_num([lows - slack, highs + slack])
    return (apply("less", row.values, lows) + apply("less", highs, row.values)) * row.present


def is_unlike_its_class(exported: ExportModel, row: Row, outputs: Expression) -> Expression | None:
    """`WindowRanges.outside`, which only a classifier of sensor windows has."""
    if not isinstance(exported.model, TableModel) or not (ranges := exported.model.window_ranges):
        return None
    n_classes, n_channels, _ = ranges.lows.shape
    width = row.values.width

    def means(x: Expression) -> Expression:
        length = x.width // n_channels
        return product(x, np.tile(np.eye(n_channels) / length, (length, 1)))

    def changes(lag: int) -> Expression:
        earlier = np.arange(width - lag * n_channels)
        return apply(
            "abs", take(row.values, earlier + lag * n_channels) - take(row.values, earlier)
        )

    steps = changes(1)
    shocks = [largest(take(steps, range(at, steps.width, n_channels))) for at in range(n_channels)]
    lagged = (means(changes(lag)) for lag in lags_for(width // n_channels))
    statistics = join([means(row.values), *shocks, *lagged])
    is_class = apply("equal", place_of_largest(outputs), np.arange(float(n_classes)))
    lows, highs = (
        product(is_class, ends.swapaxes(1, 2).reshape(n_classes, -1).clip(-_HUGE, _HUGE))
        for ends in (ranges.lows, ranges.highs)
    )
    is_beyond = apply("maximum", apply("less", statistics, lows), apply("less", highs, statistics))
    channels = np.arange(statistics.width) % n_channels
    return largest(is_beyond * take(apply("equal", means(1 - row.present), 0), channels))


def bounds_of(
    exported: ExportModel, row: Row, outputs: Expression, *, dense: bool = False
) -> tuple[Expression, Expression]:
    """The ends of the prediction intervals."""
    both = Row(join([row.values, outputs]), join([row.present, outputs * 0.0 + 1]))
    first, *others = exported.bands
    low, high = _band_ends(first, outputs_of(first.spread, both, dense=dense), outputs)
    for band in others:
        assert band.unless_in is not None
        lower, higher = _band_ends(band, outputs_of(band.spread, both, dense=dense), outputs)
        is_new = 1 - _is_in_any(band.unless_in, row)
        low -= apply("maximum", low - lower, 0) * is_new
        high += apply("maximum", higher - high, 0) * is_new
    floors = exported.bound_floors
    return low if floors is None else apply("maximum", low, floors), high


def _band_ends(
    band: IntervalBand, log_spreads: Expression, outputs: Expression
) -> Sequence[Expression]:
    spreads = apply("exp", clip(log_spreads, *band.limits))
    if band.power == 1:
        return outputs - spreads * band.below, outputs + spreads * band.above
    centres = apply("power", apply("maximum", outputs, 0), band.power)
    ends = centres - spreads * band.below, centres + spreads * band.above
    return [apply("power", apply("maximum", end, 0), 1 / band.power) for end in ends]


def _is_in_any(boxes: Boxes, row: Row) -> Expression:
    """Each column is tested once against each range that it has, and a box counts its own."""
    is_missing = np.isnan(boxes.lows)
    columns = np.broadcast_to(boxes.columns, is_missing.shape)
    cells = np.nan_to_num([columns, boxes.lows, boxes.highs, ~is_missing]).reshape(4, -1)
    (places, lows, highs, present), ranges = np.unique(cells, axis=1, return_inverse=True)
    values = take(row.values, places)
    matches = apply("less_equal", lows, values) * apply("less_equal", values, highs)
    matches *= apply("equal", take(row.present, places), present)
    own: Doubles = np.zeros((len(places), len(is_missing)))
    own[ranges.reshape(is_missing.shape).T, np.arange(len(is_missing))] = 1
    return apply("equal", largest(product(matches, own)), len(boxes.columns))


def routines_of(exported: ExportModel) -> dict[str, Routine]:
    """The functions that a file of source code holds, by their names."""
    inputs = argument("inputs", len(exported.inputs))
    outputs = argument("outputs", len(exported.outputs))
    routines = {}
    if isinstance(exported, TableExport):
        row = read_row(exported, inputs)
        routines["outputs"] = Routine((inputs,), {"outputs": outputs_of(exported, row)})
        if exported.bands:
            low, high = bounds_of(exported, row, outputs)
            routines["bounds"] = Routine((inputs, outputs), {"low": low, "high": high})
        if exported.classifies:
            routines["class"] = Routine((outputs,), {"place": class_of(exported, outputs)})
        if (is_unlike := is_unlike_its_class(exported, row, outputs)) is not None:
            routines["unlike"] = Routine((inputs, outputs), {"unlike": is_unlike})
    else:
        row, routines["step"] = _without_nan(inputs), _step(exported, inputs)
    if exported.inputs:
        routines["outside"] = Routine((inputs,), {"outside": largest(is_outside(exported, row))})
    return routines


def _step(exported: ExportModel, inputs: Expression) -> Routine:
    """The state is corrected only if every output was measured."""
    schedule = exported.schedule()
    state = argument("state", len(schedule.past))
    measured = argument("measured", len(exported.outputs))
    known = _without_nan(measured)
    outputs, stepped, corrected = step_results(schedule, state, inputs, known.values)
    if schedule.corrections:
        stepped += (corrected - stepped) * (1 - largest(1 - known.present))
    return Routine((state, inputs, measured), {"outputs": outputs, "next_state": stepped})
