"""Telling a time series from a table that is merely sorted.

The code calls a table a "log" if its rows are in time order and drift. A row's target can then be
predicted from its neighbours, so shuffled folds would give too good a score. Sorting also makes
neighbours alike, but leaves different signs: the sort key moves in only one direction, and the
other columns scatter around a trend, whereas a drifting column wanders like a random walk.
"""

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.metrics import ranks
from netwright.fitting.dataset import Dataset
from netwright.fitting.scoring import HeldOut

_MIN_ROWS, _WINDOW = 25, 10_000
_MIN_PAIRS, _MIN_CORRELATION = 25, 0.3  # Of neighbours' errors.
_EXACT = 0.05  # Of the target's deviation. Errors below it are a curve's rounding, and no drift.


class _Series:
    """One column in row order, as ranks with unit variance."""

    def __init__(self, values: np.ndarray, *, nominal: bool) -> None:
        values = values[~np.isnan(values)]
        self.varies = len(values) >= _MIN_ROWS and bool(values.min() < values.max())
        if self.varies:
            order = ranks(values)
            self._ranks = order / order.std()
            ups, downs = int(np.sum(order[1:] > order[:-1])), int(np.sum(order[1:] < order[:-1]))
            self._one_way = float(max(ups, downs) / (ups + downs))
            self.is_restless = ups + downs > 0.3 * len(order)
            self._in_runs = ups + downs < len(np.unique(values))
        self._nominal = nominal

    def _change(self, lag: int) -> float:
        """Half the mean square change over `lag` rows: 1 for shuffled rows, 0 for constant ones."""
        return 0.5 * float(np.mean((self._ranks[lag:] - self._ranks[:-lag]) ** 2))

    @property
    def persists(self) -> bool:
        """Whether the column is strongly autocorrelated at lag 1, or moderately at lags 1 to 10.

        The mild clumping of a table that was gathered in batches passes neither test.
        """
        return self.varies and (
            self._change(1) < 0.25 or max(map(self._change, range(1, 11))) < 0.55
        )

    @property
    def is_sorted(self) -> bool:
        return self.varies and (self._in_runs if self._nominal else self._one_way > 0.9)

    @property
    def moves_freely(self) -> bool:
        return self.varies and self.is_restless and not self.is_sorted

    @property
    def drifts(self) -> bool:
        """Persistent, and unlike a design factor, which rests or sweeps in one direction."""
        return self.persists and self.is_restless and self._one_way < 0.7

    @property
    def wanders(self) -> bool:
        """Whether changes grow with the lag, which is not true of scatter around a sort key."""
        lag = int(np.clip(len(self._ranks) // 50, 3, 20))
        return self._change(lag) > 1.6 * self._change(1)

    @property
    def walks(self) -> bool:
        """Whether changes grow as the square root of the lag, as those of a random walk do."""
        one, two, eight = (self._change(lag) for lag in (1, 2, 8))
        return self.drifts and 1.6 < two / one < 2.4 and 4 < eight / one < 12


def _window_drifts(data: Dataset, rows: Indices) -> bool:
    targets = [_Series(y, nominal=data.classifies) for y in data.targets[rows].T]
    targets = [series for series in targets if series.persists and not series.is_sorted]
    if not targets:
        return False
    columns = zip(data.values[rows].T, data.n_codes, strict=True)
    inputs = [_Series(column, nominal=n_codes > 0) for column, n_codes in columns]
    keys = [place for place, series in enumerate(inputs) if series.is_sorted]
    drifting = [series for series in inputs if series.drifts]
    if not keys:
        return bool(drifting)
    has_clock = any(inputs[key].is_restless for key in keys)
    return (
        any(series.wanders for series in drifting)
        or (has_clock and any(series.walks for series in targets))
        or any(is_date and place in keys for place, is_date in enumerate(data.is_date))
    )


def drifts(data: Dataset, rows: Indices) -> bool:
    """Whether the listed rows, in the user's order, look like a log."""
    rows = np.sort(rows)
    close_up = rows[max(0, len(rows) - _WINDOW) // 2 :][:_WINDOW]
    overview = rows[:: len(rows) // _WINDOW + 1]
    return _window_drifts(data, close_up) or (
        len(rows) > _WINDOW and _window_drifts(data, overview)
    )


def errors_follow_each_other(held_out: HeldOut) -> bool:
    """Whether the residuals from shuffled folds are autocorrelated in the table's row order.

    That shows a time series whose drift is not visible in the inputs. The exception is a table that
    was sorted by the target, or along a curve or a sweep, where neighbours have similar residuals
    because they have similar inputs.
    """
    data = held_out.data
    if held_out.blocks is not None or data.groups is not None:
        return False
    held_out = held_out.in_table_order()
    rows, groups, residuals = held_out.rows.rows, held_out.rows.group_ids, held_out.residuals
    pairs = np.flatnonzero((np.diff(rows) == 1) & (np.diff(groups) != 0))
    if len(pairs) < _MIN_PAIRS:
        return False
    threshold = max(_MIN_CORRELATION, 3 / len(pairs) ** 0.5)
    for at, column in enumerate(residuals.T):
        order = ranks(column)
        if not order.any() or _correlation(order[pairs], order[pairs + 1]) < threshold:
            continue
        target = data.targets[rows, 0 if data.classifies else at]
        is_exact = not data.classifies and np.std(column) < _EXACT * np.nanstd(target)
        # A target that rests for long runs was sorted in part, as with cases before controls.
        if not is_exact and _Series(target, nominal=data.classifies).moves_freely:
            inputs = [_Series(each, nominal=False) for each in data.values[rows[:_WINDOW]].T]
            n_moving = sum(each.moves_freely for each in inputs)
            return 2 * n_moving >= sum(each.varies for each in inputs) > 0
    return False


def _correlation(first: Doubles, second: Doubles) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if first.std() * second.std() else 0.0


def clock_column(data: Dataset, rows: Indices, *, is_log: bool) -> int | None:
    """The input that tells the time: a date or, in a log, a number that only rises."""
    dates = np.flatnonzero(data.is_date).tolist()
    rows = np.sort(rows)[:: len(rows) // _WINDOW + 1]
    for column in [*dates, *np.flatnonzero((data.n_codes == 0) & is_log).tolist()]:
        values = data.values[rows, column]
        if _Series(values, nominal=False).is_sorted and np.nanmean(np.diff(values)) > 0:
            return column
    return next((at for at in dates if _Series(data.values[rows, at], nominal=False).varies), None)


def is_spurious(predictions: np.ndarray, targets: np.ndarray) -> bool:
    """Whether the predictions of a time series, in row order, match only its slow drift.

    Unrelated random walks often trend together by chance (spurious regression, Granger and Newbold
    1974). The residuals then drift too, and the changes in the predictions are uncorrelated with
    those in the target.
    """
    for guess, truth in zip(predictions.T, targets.T, strict=True):
        if not _Series(truth - guess, nominal=False).persists:
            return False
        for lag in 1, 8:
            ours, theirs = (ranks(np.diff(each[::lag])) for each in (guess, truth))
            if _correlation(ours, theirs) > 3 / len(ours) ** 0.5:
                return False
    return True
