"""Where settings may lie: within the user's bounds, and near rows of the data."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import NetwrightError
from netwright.core.models.schema import Schema
from netwright.core.text import quoted
from netwright.data.parsing import names
from netwright.data.user_values import column_at, read_bounds, read_value

_NEIGHBOUR, _PROBES, _MIN_RADIUS = 3, 500, 0.2
_THIN, _MAX_THIN_AXES = 0.5, 12  # Of the variance of a standardised column.
_MAX_TOTALS = 4


def by_name(argument: str, given: Any) -> Mapping[Any, Any]:
    if not (given is None or isinstance(given, Mapping)):
        raise NetwrightError(f"{argument} must map the names of inputs to values, not {given!r}.")
    return given or {}


def limit_items(limit: Any) -> list[Any]:
    """The ends or the labels that a bound lists, or a lone value as a list of one."""
    return list(limit) if np.iterable(limit) and not isinstance(limit, str) else [limit]


def filled(values: Doubles, is_category: np.ndarray) -> Doubles:
    """Fill each missing value with its column's median, or with its commonest category."""
    values = np.where(is_category & (values < 0), np.nan, values)
    for cells, is_code in zip(values.T, is_category, strict=True):
        if (gaps := np.isnan(cells)).any():
            known = np.sort(cells[~gaps]) if not gaps.all() else np.zeros(1)
            cells[gaps] = (
                np.bincount(known.astype(int)).argmax() if is_code else known[len(known) // 2]
            )
    return values


def _is_coded(cells: Doubles) -> bool:
    """Whether these are the coded levels of a design, such as -1, 0 and 1, and so not counts."""
    levels = np.unique(cells)
    return len(levels) in (3, 5) and np.array_equal(levels, -levels[::-1])


class Region:
    """The settings that a search may try.

    Distances are measured in standard deviations of each numeric column. A difference of category
    counts as 1.
    """

    def __init__(self, schema: Schema, values: Doubles) -> None:
        self.schema, self.n_codes = schema, np.array([column.n_codes for column in schema.columns])
        self.is_category = self.n_codes > 0
        self.rows = np.unique(filled(values.astype(np.float64), self.is_category), axis=0)
        self._means, deviations = self.rows.mean(axis=0), self.rows.std(axis=0)
        self.box = np.array([self.rows.min(axis=0), self.rows.max(axis=0)])
        self.scales = np.where(self.is_free, deviations, 1.0)
        self.is_whole = (self.rows == self.rows.round()).all(axis=0) & ~self.is_category
        self.is_whole &= ~np.array([_is_coded(cells) for cells in self.rows.T])
        categories = np.flatnonzero(self.is_category).tolist()
        self.codes = {at: np.unique(self.rows[:, at]) for at in categories}  # Those allowed.
        self._index = self._embedded(self.rows)

    @property
    def is_free(self) -> np.ndarray:
        """For each column, whether it is a number that may vary."""
        return ~self.is_category & (self.box[0] < self.box[1])

    def restrict(
        self, fixed: Mapping[Any, Any], bounds: Mapping[Any, Any], whole: names.Selection = None
    ) -> None:
        """Apply the user's limits, which are as for `suggest`."""
        schema = self.schema
        if whole is not None:
            chosen = [column_at(schema, at) for at in names.select(whole, schema.names)]
            self.is_whole = np.isin(np.arange(len(schema.columns)), chosen) & ~self.is_category
        limits = {column_at(schema, key): pair for key, pair in bounds.items()}
        for at, limit in limits.items():
            column = schema.columns[at]
            if column.n_codes:
                labels = limit_items(limit)
                self.codes[at] = np.unique(
                    [read_value(column, label) for label in labels] or [read_value(column, limit)]
                )
                continue
            self.box[:, at] = read_bounds(column, limit, self.box[:, at])
        for at in np.flatnonzero(self.is_whole).tolist():
            self.box[:, at] = np.ceil(self.box[0, at]), np.floor(self.box[1, at])
            if self.box[0, at] > self.box[1, at]:
                raise NetwrightError(
                    f"{quoted(schema.columns[at].name)} holds whole numbers, and none is in its "
                    "bounds. Widen them, or list the columns that must stay whole in `whole=`."
                )
        for key, value in fixed.items():
            at = column_at(schema, key)
            if at in limits:
                raise NetwrightError(f"{key!r} is both fixed and bounded. Give only one.")
            self.box[:, at] = read_value(schema.columns[at], value)
            if at in self.codes:
                self.codes[at] = self.box[:1, at]

    def allowed(self, rows: Doubles, rng: np.random.Generator) -> Doubles:
        """The nearest points within the bounds."""
        points = np.where(self.is_whole, rows.round(), rows).clip(*self.box)
        for at, codes in self.codes.items():
            others = rng.choice(codes, len(rows))
            points[:, at] = np.where(np.isin(rows[:, at], codes), rows[:, at], others)
        return points

    def _embedded(self, points: Doubles) -> Doubles:
        numbers = ((points - self._means) / self.scales)[:, ~self.is_category]
        flags = [points[:, [at]] == np.arange(self.n_codes[at]) for at in self.codes]
        return np.hstack([numbers, *(flag * 0.5**0.5 for flag in flags)])

    def offsets(self, points: Doubles, others: Doubles) -> Doubles:
        """Vectors whose lengths are the distances."""
        return np.where(self.is_category, points != others, (points - others) / self.scales)

    def distances(self, points: Doubles, others: Doubles) -> Doubles:
        return np.linalg.norm(self.offsets(points, others), axis=1)

    def _squares(self, points: Doubles) -> Iterator[Doubles]:
        """The squared distances from a few points at a time to every row."""
        own = np.einsum("ij,ij->i", self._index, self._index)
        for part in np.array_split(self._embedded(points), len(points) // 64 + 1):
            yield own - 2 * part @ self._index.T + (part**2).sum(axis=1, keepdims=True)

    def nearest(self, points: Doubles) -> Doubles:
        """The row of the data that is nearest to each point."""
        return self.rows[np.concatenate([part.argmin(axis=1) for part in self._squares(points)])]

    def spacing(self) -> float:
        """How far a typical row is from its third nearest neighbour."""
        probes = self.rows[:: len(self.rows) // _PROBES + 1]
        rank = min(_NEIGHBOUR, len(self.rows) - 1)
        squares = [np.partition(part, rank)[:, rank].copy() for part in self._squares(probes)]
        return max(float(np.median(np.concatenate(squares))), _MIN_RADIUS**2) ** 0.5

    def thin_axes(self) -> tuple[Doubles, Doubles]:
        """Combinations of columns that vary little, such as a mixture's total, and their ranges.

        Each is scaled to a standard deviation of about one.
        """
        varies = (np.ptp(self.rows, axis=0) > 0) & ~self.is_category
        standard = ((self.rows - self._means) / self.scales)[:, varies]
        variances, vectors = np.linalg.eigh(standard.T @ standard / len(standard))
        # With hardly more rows than columns, some axes are thin by chance alone.
        by_chance = max(0, 1 - (varies.sum() / len(standard)) ** 0.5) ** 2
        thin = np.flatnonzero(variances.clip(0) < _THIN * by_chance)[:_MAX_THIN_AXES]
        axes = np.zeros((len(thin), len(varies)))
        axes[:, varies] = (vectors[:, thin] / variances[thin].clip(1e-4) ** 0.5).T
        axes = np.vstack([axes / self.scales, *self._steady_totals(np.flatnonzero(varies))])
        along = self.rows @ axes.T
        return axes, np.array([along.min(axis=0), along.max(axis=0)])

    def _steady_totals(self, parts: Indices) -> list[Doubles]:
        """Plain sums of columns that vary far less than their parts do, found by elimination."""
        covariance, found = np.atleast_2d(np.cov(self.rows.T, ddof=0)), []
        while len(parts) > 1:
            among = covariance[np.ix_(parts, parts)]
            variance, own = among.sum(), among.diagonal()
            deviation = max(variance, 1e-4 * own.mean()) ** 0.5
            found.append((variance / own.sum(), np.isin(range(len(covariance)), parts) / deviation))
            without = (variance - 2 * among.sum(axis=1) + own) / (own.sum() - own).clip(1e-300)
            parts = np.delete(parts, without.argmin())
        found.sort(key=lambda each: each[0])
        return [total for ratio, total in found[:_MAX_TOTALS] if ratio < _THIN / 2]

    def spread_out(self, points: Doubles, count: int, apart: float) -> Indices:
        """Choose up to `count` points in order, skipping any within `apart` of a chosen one."""
        chosen: list[int] = []
        left = np.arange(len(points))
        while len(left) and len(chosen) < count:
            chosen.append(left[0])
            left = left[self.distances(points[left], points[left[0]]) >= apart]
        return np.array(chosen, np.intp)
