"""The settings that an experiment may have, and ways to draw them."""

import numpy as np

from netwright.analysis.design.suggesting.goals import Goals
from netwright.analysis.design.suggesting.region import Region
from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import NetwrightError
from netwright.core.results import figure
from netwright.core.text import listed
from netwright.data.sampling import sample_workspace
from netwright.fitting.projected_descent import Landscape

_DIGITS = 2  # Kept after the leading digit of a column's range.
_STIFF, _N_STEPS = 1e9, 8
_EQUAL, _WITHIN = 1e-7, 1e-12  # What rounding may add to a constraint, as shares of its spread.
_ROUGHLY_EQUAL = 0.015  # The same, for numbers that people have written down.
_MIN_DECADES = 1.5  # Of a column that the runs may cover on a logarithmic scale.
_MAX_PARTS_TO_COMBINE = 14
_STEADY = 0.05  # The deviation of a mixture's total, as a share of its least varying part's.
_USUAL_TOTALS, _MIN_RUNS_FOR_ANY_TOTAL = (1.0, 100.0), 5
_MIN_ROWS_FOR_AXES, _ROWS_PER_COLUMN = 100, 10


def find_mixtures(rows: Doubles, columns: Indices) -> list[tuple[Indices, float]]:
    """Sets of those columns that have the same total in every row, each with that total."""
    columns = columns[(rows[:, columns].min(axis=0) >= 0) & (np.ptp(rows[:, columns], axis=0) > 0)]
    places = np.arange(len(columns))
    if len(columns) < 2:
        return []
    if len(columns) <= _MAX_PARTS_TO_COMBINE:
        subsets = (np.arange(1, 2 ** len(columns))[:, None] >> places & 1).astype(bool)
    else:  # Too many to combine, so only neighbours are tried.
        firsts, lasts = np.triu_indices(len(columns), 1)
        subsets = (firsts[:, None] <= places) & (places <= lasts[:, None])
    covariance = np.cov(rows[:, columns].T)
    least = np.where(subsets, covariance.diagonal(), np.inf).min(axis=1)
    subsets = subsets[(subsets @ covariance * subsets).sum(axis=1) <= _STEADY**2 * least]
    found: list[tuple[Indices, float]] = []
    for subset in sorted(subsets, key=np.count_nonzero):
        parts = columns[subset]
        total = float(np.median(rows[:, parts].sum(axis=1)))
        usual = [each for each in _USUAL_TOTALS if abs(total - each) <= 0.011 * each]
        is_new = not any(np.isin(parts, earlier).any() for earlier, _ in found)
        if is_new and (usual or len(rows) >= _MIN_RUNS_FOR_ANY_TOTAL):
            found.append((parts, usual[0] if usual else float(f"{total:.12g}")))
    return found


class Domain:
    """A region's bounds, the constraints that name only settings, and any limits on sums."""

    def __init__(self, region: Region, goals: Goals, rng: np.random.Generator) -> None:
        self.region, self._goals, self._rng = region, goals, rng
        self.n_codes, self.is_free = region.n_codes, region.is_free
        seen = np.vstack([region.rows, region.box])
        lows, highs, middles = seen.min(axis=0), seen.max(axis=0), np.median(region.rows, axis=0)
        # Runs that crowd towards a low end above 0 were chosen by ratios, such as 1, 10 and 100.
        self._is_log = ~region.is_category & (lows > 0) & (highs > 10**_MIN_DECADES * lows)
        self._is_log &= middles < (np.sqrt(abs(lows * highs)) + (lows + highs) / 2) / 2
        self._origins = np.where(region.is_category, 0, self._warped(lows))
        extents = self._warped(highs) - self._origins
        self._extents = np.where(region.is_category | (extents == 0), 1, extents)
        self._widths = np.where(self.is_free, np.ptp(region.box, axis=0), 1)

        conditions = goals.formulas[len(goals.objectives) :]
        self.conditions = [
            at
            for at, each in enumerate(conditions)
            if goals.is_hard[at] and not goals.outputs_of(each)
        ]
        self._formulas = [conditions[at] for at in self.conditions]
        self.limit_sums(np.empty((0, len(lows))), np.empty((2, 0)))

    def limit_sums(self, weights: Doubles, limits: Doubles) -> None:
        """Keep these weighted sums of the columns, and no earlier ones, within their limits."""
        self._weights, self._sizes = weights, np.ones(len(self._formulas) + len(weights))
        slopes = self._measure(self._rounded(self.spread(64)))[1][:, 1:] * self._widths
        steepness = np.nan_to_num(np.linalg.norm(slopes, axis=2), posinf=0)
        self._sizes = np.where(np.median(steepness, axis=0) > 0, np.median(steepness, axis=0), 1)
        limits = np.c_[self._goals.limits[:, self.conditions], limits] / self._sizes
        self._is_equality = limits[0] == limits[1]
        self._is_tied = (slopes[:, self._is_equality] != 0).any(axis=(0, 1)) & self.is_free
        self._landscape = Landscape(
            lambda points, _: self._measure(points),
            self._widths,
            limits,
            np.full(len(self._sizes), _STIFF),
        )

    def learn_sums(self, runs: Doubles) -> list[tuple[Indices, float]]:
        """Keep the totals of any mixtures in the runs, and return those mixtures.

        Without one, many runs also limit the combinations of columns that hardly vary.
        """
        region = self.region
        mixtures = find_mixtures(np.unique(runs, axis=0), np.flatnonzero(~region.is_category))
        mixtures = [each for each in mixtures if not self._is_tied[each[0]].any()]
        weights = [np.isin(range(runs.shape[1]), parts).astype(float) for parts, _ in mixtures]
        limits = [(total, total) for _, total in mixtures]
        is_long = len(region.rows) >= max(_MIN_ROWS_FOR_AXES, _ROWS_PER_COLUMN * runs.shape[1])
        if is_long and not (mixtures or self._is_tied.any()):
            axes, ranges = region.thin_axes()
            weights, limits = list(axes), (ranges + np.array([[-0.1], [0.1]])).T.tolist()
        if weights:
            self.limit_sums(np.array(weights), np.array(limits).T)
        return mixtures

    def places(self, points: Doubles) -> Doubles:
        """Each number as a share of the range of the runs and bounds. Codes stay as they are."""
        return (self._warped(points) - self._origins) / self._extents

    def distances(self, places: Doubles, other: Doubles) -> Doubles:
        """Distances in which a column's range counts as 1, and so does a different category."""
        offsets = np.where(self.region.is_category, places != other, places - other)
        return np.sqrt(np.einsum("...d,...d", offsets, offsets))

    def spread(self, count: int, beyond: float = 0.0) -> Doubles:
        """A Latin hypercube. It reaches `beyond` each bound, to put some points on the bounds."""
        region, rng = self.region, self._rng
        strata = sample_workspace([(0, 1)], count, "semi-random", rng)
        shares = rng.permuted(strata.repeat(len(self.n_codes), axis=1), axis=0)
        # Each whole number then gets as many points, even those at the ends.
        margins = np.where(region.is_whole & ~self._is_log, 0.5, 0) * np.array([[-1], [1]])
        lows, highs = self.places(region.box + margins)
        points = self._at(lows + (highs - lows) * ((1 + 2 * beyond) * shares - beyond))
        for at, codes in region.codes.items():
            points[:, at] = codes[(shares[:, at] * len(codes)).astype(int)]
        return points

    def stratified(self, points: Doubles) -> Doubles:
        """A Latin hypercube whose columns are in the same order as these, if no sum is limited."""
        levels = self._rounded(self.region.allowed(self.spread(len(points)), self._rng))
        ranks = points.argsort(axis=0, kind="stable").argsort(axis=0)
        moved = np.take_along_axis(np.sort(levels, axis=0), ranks, axis=0)
        is_distinct = len(np.unique(moved, axis=0)) == len(moved)
        return moved if is_distinct and not len(self._sizes) else points

    def around(self, centres: Doubles, count: int, reach: float) -> Doubles:
        """Random neighbours, about `reach` ranges away in some of their columns."""
        rng, n_columns = self._rng, len(self.n_codes)
        points = centres[rng.integers(len(centres), size=count)]
        steps = reach * rng.standard_normal(points.shape) * rng.exponential(size=(count, 1))
        steps *= rng.random(points.shape) < max(3 / n_columns, 0.2)
        is_coarse = self.region.is_whole & (1 / self._widths > reach)
        moved = self._at(self.places(points) + steps)
        moved += is_coarse * np.sign(steps) * (rng.random(points.shape) < 0.3)
        switches = rng.random(points.shape) < 0.5 / n_columns
        return np.where(
            self.region.is_category, np.where(switches, self.spread(count), points), moved
        )

    def sample(self, count: int, beyond: float = 0.0) -> Doubles:
        """Up to so many allowed settings, from all over the domain."""
        drawn = self.spread(count, beyond)
        points = self.repaired(drawn)
        if len(points) and len(self._sizes):
            # Those that were moved lie on the boundary. Between two of them is the inside.
            ends = points[self._rng.integers(len(points), size=(2, count // 2))]
            shares = self._rng.random((count // 2, 1)) * ~self.region.is_category
            points = np.vstack([points, self.repaired(ends[0] + shares * (ends[1] - ends[0]))])
        return points

    def repaired(self, points: Doubles) -> Doubles:
        """Rounded, allowed settings near the points. A point that has none is left out."""
        region = self.region
        points = region.allowed(points, self._rng)
        if not len(self._sizes):
            return self._rounded(points)
        free = np.tile(self.is_free, (len(points), 1))
        points = self._projected(points, free, _N_STEPS)
        points, free = np.where(self._is_tied, points, self._rounded(points)), free & self._is_tied
        # Round the coarsest columns first. The others then adjust, so that totals stay exact.
        tied = np.flatnonzero(self._is_tied)
        for at in tied[np.lexsort((-self._widths[tied], ~region.is_whole[tied]))].tolist():
            trials, still_free = points.copy(), free.copy()
            trials[:, at], still_free[:, at] = self._rounded(points)[:, at], False
            trials = self._projected(trials, still_free, 2)
            works = region.is_whole[at] | ~self._excess(trials).any(axis=1)
            points[works], free[works] = trials[works], still_free[works]
        return points[~self._excess(points).any(axis=1)]

    def holds(self, points: Doubles) -> np.ndarray:
        """Which of the user's own rows are allowed. Three parts of 0.33 count as a whole."""
        region = self.region
        is_inside = ((region.box[0] <= points) & (points <= region.box[1])) | region.is_category
        for at, codes in region.codes.items():
            is_inside[:, at] = np.isin(points[:, at], codes)
        is_met = self._excess(points) <= _ROUGHLY_EQUAL * self._is_equality
        return np.asarray(is_inside.all(axis=1) & is_met.all(axis=1))

    def unmet(self, candidates: Doubles | None) -> NetwrightError:
        """The error that names the limits which no setting meets."""
        noun, points = "candidate", candidates
        if points is None:
            noun, points = "setting within the bounds", self._rounded(self.spread(500, 0.1))
            free = np.tile(self.is_free, (len(points), 1))
            points = np.vstack([points, self._projected(points, free, _N_STEPS)])
        excess = self._excess(points) * self._sizes
        texts = [self._goals.texts[at] for at in self.conditions]
        if excess.size and (least := excess.min(axis=0)).any():
            at = int((least / self._sizes).argmax())
            by = f": the closest misses by {figure(least[at])}" if least[at] < np.inf else ""
            return NetwrightError(f"No {noun} meets {texts[at]!r}{by}. Loosen it, or the bounds.")
        cause = "is within `bounds=` and `fixed=`"
        if texts:
            cause = f"meets {listed(list(dict.fromkeys(texts)))}"
            cause += " at once" if len(set(texts)) > 1 else ""
            if candidates is not None:
                cause += ", within any bounds"
            elif self.region.is_whole.any():
                cause += ", with whole numbers where `whole=` or the runs have them"
        return NetwrightError(f"No {noun} {cause}. Loosen a limit.")

    def _warped(self, points: Doubles) -> Doubles:
        return np.log(points, out=points.astype(np.float64), where=self._is_log)

    def _at(self, places: Doubles) -> Doubles:
        warped = self._origins + places * self._extents
        return np.exp(warped.clip(max=700), out=warped.copy(), where=self._is_log)

    def _rounded(self, points: Doubles) -> Doubles:
        """The points rounded to a hundredth or a thousandth of each range, as people set them."""
        sizes = np.where(self._is_log, abs(points).clip(min=1e-300), self._widths)
        powers = np.where(self.region.is_whole, 0, _DIGITS - np.floor(np.log10(sizes)))
        units = 10 ** abs(powers).clip(max=300)  # Whole, and so exact in either direction.
        exact = np.where(
            powers > 0, np.rint(points * units) / units, np.rint(points / units) * units
        )
        return np.where(self.is_free, (exact + 0.0).clip(*self.region.box), points)

    def _measure(self, points: Doubles) -> tuple[Doubles, Doubles]:
        """The values and derivatives for `Landscape`: a zero cost, then each limited quantity."""
        values = np.zeros((len(points), 1 + len(self._sizes)))
        slopes = np.zeros((*values.shape, points.shape[1]))
        for at, formula in enumerate(self._formulas, 1):
            values[:, at : at + 1], slopes[:, at] = self._goals.of_inputs(formula, points)
        first_sum = 1 + len(self._formulas)
        values[:, first_sum:], slopes[:, first_sum:] = points @ self._weights.T, self._weights
        sizes = np.append(1, self._sizes)
        return values / sizes, slopes / sizes[:, None]

    def _excess(self, points: Doubles) -> Doubles:
        with np.errstate(invalid="ignore"):
            excess = abs(self._landscape.excess(self._measure(points)[0]))
        is_met = excess <= np.where(self._is_equality, _EQUAL, _WITHIN)
        return np.where(is_met, 0, np.nan_to_num(excess, nan=np.inf, posinf=np.inf))

    def _projected(self, points: Doubles, free: np.ndarray, n_steps: int) -> Doubles:
        box = np.where(free, self.region.box[:, None], points)
        return self._landscape.descend(points, box, n_steps, rate=1.0)
