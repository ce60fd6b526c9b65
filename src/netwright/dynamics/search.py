"""Which designs to try, given what the user has fixed and how those before them did."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from netwright.dynamics.contest import Candidate, Contest
from netwright.dynamics.dead_time import dead_times
from netwright.dynamics.design import TANH, Design
from netwright.dynamics.recordings import Recordings
from netwright.dynamics.training import MOST_FOR_LM
from netwright.network.layers import Activation

_ORDERS = (1, 2, 3, 4, 6, 8, 10)
_SERIES_ORDERS = (13, 16, 25, 32)  # Seasons of months or hours.
_UNITS = (TANH, Activation("silu"))
_SAMPLES_PER_WEIGHT = 40
_PLENTY = 4000  # Independent samples.
_CLEARLY, _WORTH_A_ROUND = 0.8, 0.95  # Of a squared error.


@dataclass(frozen=True)
class Brief:
    """A design whose `fixed` fields the user has set. The others are searched."""

    design: Design
    fixed: Collection[str]

    def varied(self, design: Design, **choices: Sequence[Any]) -> list[Design]:
        """The design, and copies with each of the choices that are open, one at a time."""
        open_ones = [(name, values) for name, values in choices.items() if name not in self.fixed]
        changes = [{name: value} for name, values in open_ones for value in values]
        return [design, *(replace(design, **change) for change in changes)]


def _affordable(orders: Sequence[int], data: Recordings) -> list[int]:
    n_signals = data.inputs.shape[1] + data.outputs.shape[1]
    most = min(data.n_samples // (8 * n_signals), max(span.length for span in data.spans) // 5)
    return [order for order in orders if order <= max(min(most, 80 // n_signals), 1)]


def with_dead_times(contest: Contest, briefs: Sequence[Brief]) -> Sequence[Brief]:
    """The briefs with the dead times that the recordings suggest, unless the user has set them."""
    if "dead_times" in briefs[0].fixed:
        return briefs
    training, held_out = contest.exam.folds[0]
    found = dead_times(training.only([*training.spans, *held_out.spans]))
    return [replace(each, design=replace(each.design, dead_times=found)) for each in briefs]


def linear_models(contest: Contest, brief: Brief) -> list[Design]:
    """The baseline. Returns the best linear design with increments and without, if both may do."""
    data = contest.exam.folds[0].training
    design = replace(brief.design, kind="narx", hidden=(), n_states=None)
    found = design.dead_times
    orders = _affordable(_ORDERS + (() if found else _SERIES_ORDERS), data)
    if "order" not in brief.fixed:
        design = replace(design, order=min(2, orders[-1]))
    # A smooth input and a slow response can pass for a dead time, so it must earn its place.
    earlier = [tuple(max(dead - by, 0) for dead in found) for by in (max(found, default=0), 2, 1)]
    timings = brief.varied(design, dead_times=earlier)
    least = contest.enter(timings).error
    by_delay = sorted(timings, key=lambda each: each.dead_times)
    design = next(each for each in by_delay if _CLEARLY * contest.enter([each]).error <= least)
    bests: list[Candidate] = []
    for each in brief.varied(design, increments=[True] if data.memory > 4 else []):
        best = contest.enter(brief.varied(each, order=orders[:2]))
        if not bests or best.error <= 4 * bests[0].error:
            bests.append(_climb(contest, brief, best, orders[2:], is_patient=not found))
    least = min(each.error for each in bests)
    return [
        best.design
        for best in bests
        if best.error <= (1.5 if best.design.increments else 4) * least
    ]


def _climb(
    contest: Contest, brief: Brief, best: Candidate, orders: Sequence[int], *, is_patient: bool
) -> Candidate:
    """Try higher orders two at a time, and unless patient, only while they do better."""
    for at in range(0, len(orders), 2):
        earlier, best = best, contest.enter(brief.varied(best.design, order=orders[at : at + 2]))
        if best is earlier and not is_patient:
            break
    return best


def _best_order(
    contest: Contest, brief: Brief, linear: Design, hidden: tuple[int, ...]
) -> Candidate:
    """The best of a few forms of network around this linear model, at its best order."""
    orders = _affordable(_ORDERS, contest.exam.folds[0].training)
    lowest = brief.design.order if "order" in brief.fixed else 1
    design = replace(brief.design, hidden=hidden, order=lowest, increments=linear.increments)
    is_driven = bool(linear.dead_times)
    forms = brief.varied(replace(design, dead_times=linear.dead_times), reads=["state"] * is_driven)
    first = orders[1 : 3 - linear.increments] + ([] if is_driven else [linear.order])
    designs = [each for form in forms for each in brief.varied(form, order=first)]
    # What a linear model cannot follow may have hidden a dead time from it.
    designs += brief.varied(brief.varied(design, order=first[:1])[-1], reads=["inputs"] * is_driven)
    best = contest.enter(designs)
    may_be_higher = linear.order > 3 and best.design.dead_times == linear.dead_times
    if best.design.order > 2 or may_be_higher or contest.n_independent >= _PLENTY:
        return _climb(contest, brief, best, orders[3:], is_patient=False)
    return best


def with_linear_path(contest: Contest, brief: Brief, linear: Sequence[Design]) -> None:
    """NARX or state space: first the order, then one change at a time, and last the size."""
    is_short = contest.n_independent < _PLENTY
    hidden = brief.design.hidden if "hidden" in brief.fixed else (4,) if is_short else (6,)
    best = min((_best_order(contest, brief, each, hidden) for each in linear), key=contest.cost)
    if not hidden:
        return
    for _ in range(2):
        earlier, best = best, contest.enter(_neighbours(brief, best.design))
        if contest.cost(best) > _WORTH_A_ROUND * contest.cost(earlier):
            break
    contest.enter(
        brief.varied(best.design, hidden=[(2,), (8,)] if is_short else [(12,)]), attempts=2
    )


def _neighbours(brief: Brief, design: Design) -> list[Design]:
    dead, n_taps = design.dead_times, design.n_taps or design.order + 1
    later = replace(design, dead_times=tuple(each + 1 for each in dead))
    timings = [(0,) * len(dead), tuple(max(each - 1, 0) for each in dead)]
    strengths = [s for s in (design.strength / 6, design.strength * 6) if 0.5 < s < 2000]
    choices = brief.varied(design, strength=strengths, unit=_UNITS, dead_times=timings)
    choices += brief.varied(design, reads=["all", "state", "inputs"] if dead else [])
    if design.kind == "narx" and dead and "n_taps" not in brief.fixed:
        choices += brief.varied(design, n_taps=[n_taps + 1, n_taps - 1 or 1])
        later = replace(later, n_taps=n_taps - 1 or 1)
    return choices + [later] * ("dead_times" not in brief.fixed)


def classical(contest: Contest, brief: Brief) -> None:
    design = brief.design if "hidden" in brief.fixed else replace(brief.design, hidden=(4,))
    best = contest.enter(brief.varied(design, hidden=[(8,)]), attempts=2)
    sizes = [(16,)] if best.design.hidden == (8,) else []
    contest.enter(brief.varied(best.design, hidden=sizes, strength=[1.0, 200.0]))


def finish(contest: Contest, briefs: Sequence[Brief]) -> None:
    """With samples to spare, train the leaders on all of them, and wider versions too."""
    leaders = contest.leaders()
    finalists = [each for each in leaders if each.is_linear][:1]
    by_kind = {brief.design.kind: brief for brief in briefs}
    for best in [each for each in leaders if not each.is_linear][:1]:
        brief, (width, *_) = by_kind[best.design.kind], best.design.hidden
        per_unit = len(best.models[0].strengths) / width
        most = min(contest.n_independent / _SAMPLES_PER_WEIGHT, MOST_FOR_LM) / per_unit
        widths = [] if best.design.is_classical else [(w,) for w in (12, 24) if w <= most]
        designs = brief.varied(best.design, hidden=widths)[-2:]
        contest.enter(designs, attempts=2)
        finalists += [each for each in contest.leaders() if each.design in designs]
    contest.finish(finalists)
