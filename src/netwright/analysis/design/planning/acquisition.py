"""How much a batch of runs can be expected to improve on those so far, and why each is in it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from netwright.analysis.design.planning.domain import Domain
from netwright.analysis.design.planning.posterior import N_DRAWS, Features, ResponsePosterior
from netwright.analysis.design.suggesting.fronts import non_dominated
from netwright.analysis.design.suggesting.goals import Goals
from netwright.core.arrays import Doubles, Floats, Indices

_ON_TARGET = 0.1  # In standard deviations. With an objective, a target must be met this well.
_FRONT_MARGIN = 0.2  # The reference point lies this share of the front's extent beyond it.
_BLOCK = 1024  # Settings.
_MAX_INCUMBENTS = 200
_WORST = 1e6  # In standard deviations. The cost of a formula that divides by zero.
_TIE_BREAK = 1e-5  # Where no draw gains anything, the best expected value goes first.


class Outcomes(NamedTuple):
    """Settings by draws, in standard deviations."""

    costs: Doubles  # One such table for each objective. Lower is better.
    violations: Doubles  # How far the conditions are from being met, or 0.


class Acquisition:
    """Expected improvement by Monte Carlo, over the true responses of the earlier runs.

    Each draw is one possible truth. In it a batch gains as much as its best run does, so a second
    run beside a first adds little, and one in an unknown place adds much (Letham et al. 2019).
    """

    def __init__(
        self,
        goals: Goals,
        domain: Domain,
        posteriors: Sequence[ResponsePosterior],
        runs: Doubles,
        typical: Doubles,
        rng: np.random.Generator,
        *,
        classifies: bool,
    ) -> None:
        """`typical` are some allowed settings, from all over the domain."""
        self._goals, self._domain, self._posteriors = goals, domain, posteriors
        self._typical = typical
        self._classifies, self._used = classifies, goals.used_outputs()
        self._sizes = np.ones(len(goals.formulas))
        sample = runs[:: len(runs) // _MAX_INCUMBENTS + 1]
        self._sizes = np.array([_spread(each) for each in self._formula_values(sample)])

        # Only runs that the limits allow are there to beat. Without any, a typical setting is.
        allowed = runs[domain.holds(runs)]
        incumbents = allowed if len(allowed) else typical
        outcomes = [self.outcomes(block) for block in _in_blocks(incumbents)]
        costs = np.hstack([np.median(each.costs, axis=2) for each in outcomes]).T
        front = costs[non_dominated(costs)]
        self._extents = np.ptp(front, axis=0).clip(min=1)
        self._reference = front.max(axis=0) + _FRONT_MARGIN * self._extents
        shares = abs(rng.standard_normal((costs.shape[1], 1, N_DRAWS))).clip(min=0.05)
        self._directions = shares / np.linalg.norm(shares, axis=0)
        merits = (self._merits(each.costs) for each in outcomes)
        self._floor = min(np.median(each, axis=1).min() for each in merits) - 1
        utilities = np.vstack([self._utilities(each) for each in outcomes])
        self._best = utilities.max(axis=0) if len(allowed) else np.median(utilities, axis=0)
        order = np.argsort(-(utilities == utilities.max(axis=0)).sum(axis=1), kind="stable")
        self.leaders = incumbents[order[:_MAX_INCUMBENTS]]  # The runs that are most often the best.
        self._has_incumbents = bool(len(allowed))

    def draws(
        self, points: Doubles, *, with_noise: bool = False, every: bool = True
    ) -> list[Doubles]:
        """Each response as settings by draws. Unless `every`, those that no goal names are NaN."""
        features = Features.of(self._domain.places(points), self._domain.n_codes)
        if self._classifies:
            shares = [each.draws(features).clip(1e-3, 1) for each in self._posteriors]
            return list(shares / np.sum(shares, axis=0))
        return [
            each.draws(features, with_noise=with_noise)
            if every or at in self._used
            else np.full(1, np.nan)
            for at, each in enumerate(self._posteriors)
        ]

    def outcomes(self, points: Doubles) -> Outcomes:
        goals, values = self._goals, self._formula_values(points)
        costs = [sign * value for sign, value in zip(goals.signs, values, strict=False)]
        misses, violations = 0.0, np.zeros((len(points), N_DRAWS))
        for at, (low, high) in enumerate((goals.limits / self._sizes[len(costs) :]).T):
            if at in self._domain.conditions:
                continue
            value = values[len(goals.objectives) + at]
            with np.errstate(invalid="ignore"):
                excess = abs(value - value.clip(low, high))
            if goals.is_hard[at]:
                violations += (excess - _ON_TARGET * (low == high)).clip(min=0)
            else:
                misses = np.hypot(misses, excess)
        by_objective = np.array(costs or [misses])
        is_undefined = ~(np.isfinite(by_objective).all(axis=0) & np.isfinite(violations))
        by_objective[:, is_undefined] = violations[is_undefined] = _WORST
        return Outcomes(by_objective, violations)

    def gains(self, points: Doubles) -> tuple[Floats, Doubles]:
        """Each setting's improvement in each draw; and its mean utility, to break ties."""
        utilities = self._utilities(self.outcomes(points))
        # The logarithm keeps a few wild draws from deciding.
        gains = np.log1p((utilities - self._best).clip(min=0).astype(np.float32))
        return gains, np.tanh(utilities.mean(axis=1) - self._best.mean())

    def shortlist(self, points: Doubles, count: int) -> Indices:
        """The positions of the settings with the largest expected improvement, each alone."""
        if len(points) <= count:
            return np.arange(len(points))
        blocks = map(self.gains, _in_blocks(points))
        scores = np.concatenate([gains.mean(axis=1) + _TIE_BREAK * ties for gains, ties in blocks])
        return np.argsort(-scores, kind="stable")[:count]

    def reasons(self, points: Doubles) -> list[str]:
        """A sentence on why each setting is planned, with its chance of success."""
        own = self.outcomes(points)
        doubts, usual_doubts = (
            each.costs.std(axis=2).sum(axis=0) for each in (own, self.outcomes(self._typical))
        )
        chances, success = self._chances(own)
        reasons = []
        for chance, doubt in zip(chances, doubts, strict=True):
            kind = "Close to what has worked"
            if chance > 0.5:
                kind = "Predicted to do well"
            elif chance < 0.01:
                kind = "The best that is left"
            elif doubt > np.median(usual_doubts):
                kind = "Little is known here"
            odds = "under 1%" if chance < 0.01 else f"{min(chance, 0.99):.0%}"
            reasons.append(f"{kind}: {odds} likely to {success}")
        return reasons

    def _chances(self, own: Outcomes) -> tuple[Doubles, str]:
        """How likely each setting is to succeed, and what that means."""
        if not self._has_incumbents:
            return (self._utilities(own) > self._best).mean(axis=1), "beat a typical setting"
        incumbents = self.outcomes(self.leaders)
        counts = incumbents.violations == 0
        are_matched = [
            ((incumbents.costs <= costs[:, None]).all(axis=0) & counts).any(axis=0)
            for costs in own.costs.swapaxes(0, 1)
        ]
        success = "extend the front" if len(own.costs) > 1 else "beat every run so far"
        if not self._goals.objectives:
            success = "be the closest run to the target"
        if counts.any(axis=0).mean() < 0.5:
            success = "be the best run that meets every condition"
        return ((own.violations == 0) & ~np.array(are_matched)).mean(axis=1), success

    def _formula_values(self, points: Doubles) -> list[Doubles]:
        draws, shape = self.draws(points, every=False), (len(points), N_DRAWS)
        return [
            np.broadcast_to(self._goals.of_draws(formula, points, draws) / size, shape)
            for formula, size in zip(self._goals.formulas, self._sizes, strict=True)
        ]

    def _merits(self, costs: Doubles) -> Doubles:
        """With several objectives, how far the front is pushed in each draw's own direction.

        Over all draws, that measures the volume which the front dominates (Zhang and Golovin 2020).
        """
        if len(costs) == 1:
            return -costs[0]
        reference, extents = self._reference[:, None, None], self._extents[:, None, None]
        return ((reference - costs) / extents / self._directions).min(axis=0).clip(min=-1)

    def _utilities(self, outcomes: Outcomes) -> Doubles:
        """Any feasible setting beats all infeasible ones, and those rank by their violation."""
        merits = self._merits(outcomes.costs).clip(self._floor, _WORST)
        if not outcomes.violations.any():
            return merits
        return np.where(outcomes.violations == 0, merits, self._floor - outcomes.violations)


def _in_blocks(points: Doubles) -> list[Doubles]:
    return np.array_split(points, len(points) // _BLOCK + 1)


def _spread(values: Doubles) -> float:
    """A robust measure of how much a quantity varies among the runs."""
    values = values[np.isfinite(values).all(axis=1)]
    if not len(values):
        return 1.0
    middles = np.median(values, axis=1)
    usual = np.quantile(abs(middles - np.median(middles)), 0.7)  # A far run must not set it.
    return float(max(usual, np.median(values.std(axis=1)))) or 1.0


def choose_batch(
    gains: Floats,
    ties: Doubles,
    gaps: Doubles,
    distances: Callable[[int], Doubles],
    count: int,
    apart: float,
) -> Indices:
    """Choose settings greedily: each adds the most to the batch's expected improvement.

    Each keeps `apart` from the batch and from the pending runs, for as long as any can. `gaps`
    are the settings' distances from those runs, and `distances` gives them from one setting.
    """
    reached, chosen = np.zeros(N_DRAWS, np.float32), []
    added, is_left = gains.mean(axis=1), np.ones(len(gains), bool)
    for _ in range(min(count, len(gains))):
        is_open = is_left & (gaps >= min(apart, gaps[is_left].max()))
        # What a setting adds can only fall as the batch grows, so few need working out again.
        is_fresh = ~is_open
        while True:
            at = int(np.where(is_open, added + _TIE_BREAK * ties, -np.inf).argmax())
            if is_fresh[at]:
                break
            stale = np.flatnonzero(~is_fresh)
            stale = np.append(stale[np.argsort(-added[stale])[:64]], at)
            added[stale], is_fresh[stale] = (gains[stale] - reached).clip(min=0).mean(axis=1), True
        chosen.append(at)
        reached, is_left[at] = np.maximum(reached, gains[at]), False
        gaps = np.minimum(gaps, distances(at))
    return np.array(chosen, np.intp)
