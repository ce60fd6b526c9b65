"""The search for settings that meet some goals, near the rows of the data."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from netwright.analysis.design.suggesting.fronts import Tradeoffs, non_dominated, spread_along
from netwright.analysis.design.suggesting.model_goals import ModelGoals
from netwright.analysis.design.suggesting.region import Region
from netwright.core.arrays import Doubles, Indices
from netwright.fitting.projected_descent import Landscape

_MIN_STARTS, _STARTS_FOR_EACH = 48, 4  # For each setting that is asked for, or each reference.
_MIN_REFERENCES, _MAX_REFERENCES = 24, 200
# The penalty on a broken limit rises through these. That on the distance stops at _NEAR.
_ROUGH, _LOOSE, _NEAR, _STIFF, _FIRM = 3.0, 30.0, 1e3, 1e5, 1e8
_MARGIN = 1e-5  # Inside an inequality, so that it holds despite rounding. Equalities get as much.
_SLACK = 0.1  # Extra distance from the data, which rounding to whole numbers may need.
_MAX_ROUNDINGS, _MAX_HOPS = 12, 4
_DIGITS = range(2, 7)  # Kept after the leading digit of a column's standard deviation.
_ROUNDING_COST = 1e-3  # In standard deviations of an objective.
_WIDE, _NARROW = 0.3, 0.08  # Steps of the central differences, in standard deviations of an input.


class Assessment(NamedTuple):
    """How well each of some points meets the goals."""

    objectives: Doubles  # Points by objectives. Lower is better.
    misses: Doubles  # Of the targets that need only be approached.
    violations: Doubles  # Points by conditions: how far each hard one is from being met, or 0.
    distances: Doubles
    is_near: np.ndarray

    @property
    def is_allowed(self) -> np.ndarray:
        is_finite = np.isfinite(self.objectives).all(axis=1) & np.isfinite(self.misses)
        return np.asarray(is_finite & self.is_near & ~self.violations.any(axis=1))


class SettingsSearch:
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
        self._is_hard = np.append(goals.is_hard, np.zeros(n_near, bool))
        self._most_stiffness = np.append(np.where(goals.is_hard, _FIRM, 1), np.full(n_near, _NEAR))

    def candidates(self, n: int, apart: float) -> Doubles:
        """The points where the search ends and starts. Not all of them meet the conditions."""
        n_objectives, n_starts = len(self._goals.objectives), max(_MIN_STARTS, _STARTS_FOR_EACH * n)
        points = self._improved(Tradeoffs.equal(n_objectives), self._starts, n_starts, apart)
        if n_objectives > 1:
            alone = Tradeoffs.ends(n_objectives)
            ends = self._improved(alone, self._starts, _MIN_STARTS // 2, apart)
            points = np.vstack([points, ends])
            assessment = self.assess(points)
            if len(objectives := assessment.objectives[assessment.is_allowed]):
                count = min(max(_MIN_REFERENCES, 2 * n) * (n_objectives - 1), _MAX_REFERENCES)
                across = Tradeoffs.across(objectives[non_dominated(objectives)], count, self._rng)
                starts = np.vstack([points[assessment.is_allowed], self._starts])
                points = np.vstack(
                    [points, self._improved(across, starts, _STARTS_FOR_EACH, apart)]
                )
        return self._rounded(points)

    def best(self, points: Doubles, n: int, apart: float) -> Doubles:
        """Distinct feasible points, best first, or the Pareto front of several objectives."""
        points = points[self.assess(points).is_allowed]
        if not len(points):
            return points
        objectives, misses, _, distances, _ = self.assess(points)
        if objectives.shape[1] > 1:
            front = non_dominated(objectives)
            points = points[front]
            return points[spread_along(objectives[front], points, self._region, n, apart)]
        points = points[np.lexsort((distances, objectives.sum(axis=1) + misses.round(4)))]
        return points[self._region.spread_out(points, n, apart)]

    def assess(self, points: Doubles) -> Assessment:
        quantities = self._measure(points, self._region.nearest(points), None)[0]
        objectives, limited = np.split(quantities, [len(self._goals.objectives)], axis=1)
        (lows, highs), is_hard = self._limits, self._goals.is_hard
        with np.errstate(invalid="ignore"):
            excess = np.nan_to_num(
                abs(limited - limited.clip(lows, highs)), nan=np.inf, posinf=np.inf
            )
        own, nearness = np.split(excess, [len(is_hard)], axis=1)
        allowed = np.where(lows == highs, _MARGIN, 1e-12)[: len(is_hard)]
        return Assessment(
            objectives=objectives,
            misses=np.linalg.norm(own[:, ~is_hard], axis=1),
            violations=np.where(is_hard & (own > allowed), own, 0),
            distances=limited[:, len(is_hard)],
            is_near=np.asarray((nearness <= _SLACK).all(axis=1)),
        )

    def _measure(
        self, points: Doubles, anchors: Doubles, span: float | None
    ) -> tuple[Doubles, Doubles]:
        """The objectives, then each limited quantity. `span` is as for `ModelGoals.evaluate`."""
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
        n_objectives = len(self._goals.objectives)

        def measure(points: Doubles, which: Indices) -> tuple[Doubles, Doubles]:
            values, slopes = self._measure(points, anchors[which], span)
            costs, weights = tradeoffs.only(which).costs(values[:, :n_objectives])
            downhill = np.einsum("na,nad->nd", weights, slopes[:, :n_objectives])[:, None]
            limited, limited_slopes = values[:, n_objectives:], slopes[:, n_objectives:]
            return np.c_[costs, limited], np.hstack([downhill, limited_slopes])

        is_inequality = self._is_hard & (self._limits[0] < self._limits[1])
        limits = self._limits + np.outer([_MARGIN, -_MARGIN], is_inequality)
        return Landscape(
            measure, self._region.scales, limits, self._most_stiffness.clip(max=stiffness)
        )

    def _merits(self, values: Doubles, tradeoffs: Tradeoffs, stiffness: float) -> Doubles:
        objectives, limited = np.split(values, [len(self._goals.objectives)], axis=1)
        merit = self._landscape(values[:0], tradeoffs, stiffness).merit
        return merit(np.c_[tradeoffs.costs(objectives)[0], limited])

    def _alternatives(self, points: Doubles, whole: bool) -> Iterator[tuple[int, Any]]:
        region = self._region
        for at, codes in region.codes.items():
            yield from ((at, code) for code in codes if len(codes) > 1)
        may_step = region.is_whole & region.is_free & whole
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
        free = region.is_free

        def descend(points: Doubles, stiffness: float, n_steps: int, span: float = 0.0) -> Doubles:
            landscape = self._landscape(region.nearest(points), tradeoffs, stiffness, span)
            return landscape.descend(points, np.where(free, region.box[:, None], points), n_steps)

        points = descend(starts, _LOOSE, 25, _WIDE)
        self._hop(points, tradeoffs, _LOOSE, whole=False)
        points = descend(descend(points, _LOOSE, 20, _NARROW), _LOOSE, 20)
        points = descend(points, _NEAR, 25)
        # Round the coarsest columns first. The others then adjust, so that sums stay exact.
        whole = sorted(np.flatnonzero(region.is_whole & free), key=region.scales.__getitem__)
        for group in np.array_split(whole, min(len(whole), _MAX_ROUNDINGS)) if whole else ():
            points[:, group], free[group] = points[:, group].round(), False
            points = descend(points, _STIFF, 8)
        self._hop(points, tradeoffs, _STIFF, whole=True)
        return np.vstack([descend(descend(points, _STIFF, 10), _FIRM, 10), starts])

    def _rounded(self, points: Doubles) -> Doubles:
        """Round each point to the fewest digits that keep it feasible and about as good."""
        region, result = self._region, points.copy()
        is_exact, old = region.is_category | region.is_whole, self.assess(points)
        for digits in _DIGITS[::-1]:
            places = digits - np.floor(np.log10(region.scales)).astype(int)
            trials: Doubles = np.column_stack([*map(np.round, points.T, places.clip(-300, 300))])
            trials = np.where(is_exact, points, trials.clip(*region.box))
            new = self.assess(trials)
            is_as_good = (new.objectives < old.objectives + _ROUNDING_COST).all(axis=1)
            is_as_good |= ~old.is_allowed
            is_as_good &= new.is_allowed & (new.misses < old.misses + _MARGIN)
            result[is_as_good] = trials[is_as_good]
        return result
