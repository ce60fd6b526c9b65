"""The search for settings that meet some goals, near the rows of the data."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from netwright.analysis.design.suggesting.fronts import Tradeoffs, spread_along, unbeaten
from netwright.analysis.design.suggesting.model_goals import ModelGoals
from netwright.analysis.design.suggesting.region import Region
from netwright.core.arrays import Doubles, Indices
from netwright.fitting.projected_descent import Landscape

_MIN_STARTS, _STARTS_FOR_EACH = 48, 4  # For each setting that is asked for, or each reference.
_MIN_REFERENCES, _MAX_REFERENCES = 24, 200
_ROUGH, _LOOSE, _NEAR, _STIFF, _FIRM = 3.0, 30.0, 1e3, 1e5, 1e8  # Nearness stops at _NEAR.
_MARGIN = 1e-5  # Inside an inequality, so that it holds despite rounding. Equalities get as much.
_SLACK = 0.1  # On nearness, for what rounding to whole numbers takes.
_MAX_ROUNDINGS, _MAX_HOPS = 12, 4
_DIGITS = range(2, 7)  # After the first of a column's standard deviation.
_ROUNDING_COST = 1e-3  # In standard deviations of an aim.
_WIDE, _NARROW = 0.3, 0.08  # Spans of slopes, in standard deviations of an input.


class Judged(NamedTuple):
    aims: Doubles  # Points by aims. Lower is better.
    misses: Doubles  # Of the targets that need only be approached.
    breaches: Doubles  # Points by conditions: how far each firm one is from being met, or 0.
    distances: Doubles
    is_near: np.ndarray

    @property
    def is_allowed(self) -> np.ndarray:
        is_finite = np.isfinite(self.aims).all(axis=1) & np.isfinite(self.misses)
        return np.asarray(is_finite & self.is_near & ~self.breaches.any(axis=1))


class Search:
    """A constrained search from many starting points.

    Each point stays within a radius of some row of the data, and within the data's range along
    `Region.thin_axes`.
    """

    def __init__(
        self, goals: ModelGoals, region: Region, reach: float, rng: np.random.Generator
    ) -> None:
        self._goals, self._region, self._rng = goals, region, rng
        self._axes, ranges = region.thin_axes()
        self._starts = region.allowed(region.rows, rng)
        gaps = region.distances(self._starts, region.rows)
        # What the user has fixed may itself be far from every row.
        self._radius = float(np.hypot(min(reach, 1e100) * region.spacing(), gaps.min()))
        self._starts = self._starts[gaps <= self._radius]
        ranges = ranges + np.array([[-1], [1]]) * max(reach - 1, 0)
        self._limits: Doubles = np.c_[goals.limits, [-np.inf, 1], ranges]
        n_near = len(self._axes) + 1
        self._is_firm = np.append(goals.is_firm, np.zeros(n_near, bool))
        self._most_stiffness = np.append(np.where(goals.is_firm, _FIRM, 1), np.full(n_near, _NEAR))

    def candidates(self, n: int, apart: float) -> Doubles:
        """Where the search ends, and where it began. Not all of them meet the conditions."""
        n_aims, n_starts = len(self._goals.aims), max(_MIN_STARTS, _STARTS_FOR_EACH * n)
        points = self._improved(Tradeoffs.alike(n_aims), self._starts, n_starts, apart)
        if n_aims > 1:
            ends = self._improved(Tradeoffs.ends(n_aims), self._starts, _MIN_STARTS // 2, apart)
            points = np.vstack([points, ends])
            judged = self.judged(points)
            if len(aims := judged.aims[judged.is_allowed]):
                count = min(max(_MIN_REFERENCES, 2 * n) * (n_aims - 1), _MAX_REFERENCES)
                across = Tradeoffs.across(aims[unbeaten(aims)], count, self._rng)
                starts = np.vstack([points[judged.is_allowed], self._starts])
                points = np.vstack(
                    [points, self._improved(across, starts, _STARTS_FOR_EACH, apart)]
                )
        return self._rounded(points)

    def best(self, points: Doubles, n: int, apart: float) -> Doubles:
        """Distinct feasible points, best first, or the Pareto front of several objectives."""
        points = points[self.judged(points).is_allowed]
        if not len(points):
            return points
        aims, misses, _, distances, _ = self.judged(points)
        if aims.shape[1] > 1:
            front = unbeaten(aims)
            return points[front[spread_along(aims[front], points[front], self._region, n, apart)]]
        points = points[np.lexsort((distances, aims.sum(axis=1) + misses.round(4)))]
        return points[self._region.spread_out(points, n, apart)]

    def judged(self, points: Doubles) -> Judged:
        quantities = self._measure(points, self._region.nearest(points), None)[0]
        aims, limited = np.split(quantities, [len(self._goals.aims)], axis=1)
        (lows, highs), is_firm = self._limits, self._goals.is_firm
        with np.errstate(invalid="ignore"):
            excess = np.nan_to_num(
                abs(limited - limited.clip(lows, highs)), nan=np.inf, posinf=np.inf
            )
        own, nearness = np.split(excess, [len(is_firm)], axis=1)
        allowed = np.where(lows == highs, _MARGIN, 1e-12)[: len(is_firm)]
        return Judged(
            aims=aims,
            misses=np.linalg.norm(own[:, ~is_firm], axis=1),
            breaches=np.where(is_firm & (own > allowed), own, 0),
            distances=limited[:, len(is_firm)],
            is_near=np.asarray((nearness <= _SLACK).all(axis=1)),
        )

    def _measure(
        self, points: Doubles, anchors: Doubles, span: float | None
    ) -> tuple[Doubles, Doubles]:
        """The aims, and then all that has limits. `span` is as for `ModelGoals.each`."""
        region = self._region
        values, slopes = self._goals.measure(points, span)
        offsets = region.offsets(points, anchors) / self._radius
        distances = np.linalg.norm(offsets, axis=1, keepdims=True)
        values = np.hstack([values, distances, points @ self._axes.T])
        if span is None:
            return values, slopes
        away = offsets * ~region.is_category / distances.clip(1e-9) / (self._radius * region.scales)
        along = np.broadcast_to(self._axes, (len(points), *self._axes.shape))
        return values, np.concatenate([slopes, away[:, None], along], axis=1)

    def _landscape(
        self, anchors: Doubles, tradeoffs: Tradeoffs, stiffness: float, span: float = 0.0
    ) -> Landscape:
        n_aims = len(self._goals.aims)

        def measure(points: Doubles, which: Indices) -> tuple[Doubles, Doubles]:
            values, slopes = self._measure(points, anchors[which], span)
            costs, weights = tradeoffs.only(which).costs(values[:, :n_aims])
            downhill = np.einsum("na,nad->nd", weights, slopes[:, :n_aims])[:, None]
            return np.c_[costs, values[:, n_aims:]], np.hstack([downhill, slopes[:, n_aims:]])

        is_inequality = self._is_firm & (self._limits[0] < self._limits[1])
        limits = self._limits + np.outer([_MARGIN, -_MARGIN], is_inequality)
        return Landscape(
            measure, self._region.scales, limits, self._most_stiffness.clip(max=stiffness)
        )

    def _merits(self, values: Doubles, tradeoffs: Tradeoffs, stiffness: float) -> Doubles:
        aims, limited = np.split(values, [len(self._goals.aims)], axis=1)
        merit = self._landscape(values[:0], tradeoffs, stiffness).merit
        return merit(np.c_[tradeoffs.costs(aims)[0], limited])

    def _alternatives(self, points: Doubles, whole: bool) -> Iterator[tuple[int, Any]]:
        region = self._region
        for at, codes in region.codes.items():
            yield from ((at, code) for code in codes if len(codes) > 1)
        may_step = region.is_whole & (region.box[0] < region.box[1]) & whole
        for at in np.flatnonzero(may_step).tolist():
            yield from ((at, (points[:, at] + step).clip(*region.box[:, at])) for step in (-1, 1))

    def _hop(self, points: Doubles, tradeoffs: Tradeoffs, stiffness: float, *, whole: bool) -> None:
        """Take each other category, and each next whole number, that lowers the merit."""
        anchors = self._region.nearest(points)

        def merits_of(trials: Doubles) -> Doubles:
            return self._merits(self._measure(trials, anchors, None)[0], tradeoffs, stiffness)

        merits = merits_of(points)
        for _ in range(_MAX_HOPS):
            before = merits
            for at, value in self._alternatives(points, whole):
                trials = points.copy()
                trials[:, at] = value
                new_merits = merits_of(trials)
                points[new_merits < merits] = trials[new_merits < merits]
                merits = np.minimum(merits, new_merits)
            if np.array_equal(merits, before):
                return

    def _improved(self, kinds: Tradeoffs, rows: Doubles, n_starts: int, apart: float) -> Doubles:
        """For each trade-off, descend from the best rows. Return the ends and the starts."""
        region, picks = self._region, []
        values = self._measure(rows, rows, None)[0]
        for kind in range(len(kinds)):
            order = np.argsort(self._merits(values, kinds.only([kind]), _ROUGH), kind="stable")
            picks.append(order[region.spread_out(rows[order], n_starts, apart)])
        starts = rows[np.concatenate(picks)]
        tradeoffs = kinds.only(np.repeat(range(len(kinds)), [len(each) for each in picks]))
        free = ~region.is_category & (region.box[0] < region.box[1])

        def descend(points: Doubles, stiffness: float, n_steps: int, span: float = 0.0) -> Doubles:
            landscape = self._landscape(region.nearest(points), tradeoffs, stiffness, span)
            return landscape.descend(points, np.where(free, region.box[:, None], points), n_steps)

        points = descend(starts, _LOOSE, 25, _WIDE)
        self._hop(points, tradeoffs, _LOOSE, whole=False)
        points = descend(descend(points, _LOOSE, 20, _NARROW), _LOOSE, 20)
        points = descend(points, _NEAR, 25)
        # The coarsest first, and the rest make up for it, so that sums of whole numbers come out.
        whole = sorted(np.flatnonzero(region.is_whole & free), key=region.scales.__getitem__)
        for group in np.array_split(whole, min(len(whole), _MAX_ROUNDINGS)) if whole else ():
            points[:, group], free[group] = points[:, group].round(), False
            points = descend(points, _STIFF, 8)
        self._hop(points, tradeoffs, _STIFF, whole=True)
        return np.vstack([descend(descend(points, _STIFF, 10), _FIRM, 10), starts])

    def _rounded(self, points: Doubles) -> Doubles:
        """Round each point to the fewest digits that keep it feasible and about as good."""
        region, result = self._region, points.copy()
        is_exact, old = region.is_category | region.is_whole, self.judged(points)
        for digits in _DIGITS[::-1]:
            places = digits - np.floor(np.log10(region.scales)).astype(int)
            trials: Doubles = np.column_stack([*map(np.round, points.T, places.clip(-300, 300))])
            trials = np.where(is_exact, points, trials.clip(*region.box))
            new = self.judged(trials)
            is_as_good = (new.aims < old.aims + _ROUNDING_COST).all(axis=1) | ~old.is_allowed
            is_as_good &= new.is_allowed & (new.misses < old.misses + _MARGIN)
            result[is_as_good] = trials[is_as_good]
        return result
