"""Which designs to try, given what the user has fixed and how the earlier designs scored."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from netwright.core.networks.layers import Activation
from netwright.fitting.dynamic.design import TANH, Design
from netwright.fitting.dynamic.recordings import Recordings
from netwright.fitting.dynamic.selection import DesignSelection, ScoredDesign
from netwright.fitting.dynamic.training import MAX_LM_WEIGHTS

_ORDERS = (1, 2, 3, 4, 6, 8, 10)
_SERIES_ORDERS = (13, 16, 25, 32)  # Seasons of months or hours.
UNITS = (TANH, Activation("silu"))
_WIDTHS, _SAMPLES_PER_WEIGHT = (12, 24), 40
_NEAR_FINALIST = 1.3
_MAX_FINALISTS, _MAX_CHEAP_WEIGHTS = 4, 120
_CAUTIOUS_STRENGTH, _WITHIN_CHANCE = 150.0, 2.5
_NEAR_ENOUGH = 20.0  # The simplest friction model may cost this much more, and a larger one win.
_HOPELESS = 30.0  # Times the cost of the other kind, which has been refined already.
_CLEARLY, _WORTH_A_ROUND = 0.8, 0.95  # Of a squared error.
_DEAD_TIME_ORDER, _DEAD_TIME_TAPS, _MAX_DEAD_TIME = 3, 3, 200
_EVIDENCE = 14.0  # In twice the log-likelihood: chance rarely gives so much to any of the delays.


@dataclass(frozen=True)
class SearchSpace:
    """A design whose `fixed` fields the user has set. The others are searched."""

    design: Design
    fixed: Collection[str]

    def varied(self, design: Design, **choices: Sequence[Any]) -> list[Design]:
        """The design, and copies that each change one field, unless the user has fixed it."""
        open_ones = [(name, values) for name, values in choices.items() if name not in self.fixed]
        changes = [{name: value} for name, values in open_ones for value in values]
        return [design, *(replace(design, **change) for change in changes)]


def _affordable(orders: Sequence[int], data: Recordings) -> list[int]:
    n_signals = data.inputs.shape[1] + data.outputs.shape[1]
    most = min(data.n_samples // (8 * n_signals), max(span.length for span in data.spans) // 5)
    return [order for order in orders if order <= max(min(most, 80 // n_signals), 1)]


def dead_times(data: Recordings, least: Sequence[int] | None = None) -> tuple[int, ...]:
    """For each input, the delay from which a few of its samples best predict the outputs.

    Its square is offered too, so that an input which acts alike in both directions is seen.
    """
    longest = min(max(span.length for span in data.spans) // 8, _MAX_DEAD_TIME)
    samples = (
        data.thinned(4000).after(longest + _DEAD_TIME_ORDER + _DEAD_TIME_TAPS).samples[:, None]
    )
    past = data.interpolated[samples - np.arange(1, _DEAD_TIME_ORDER + 1)].reshape(len(samples), -1)
    targets, found = data.interpolated[samples[:, 0]], list(least or [0] * data.inputs.shape[1])
    earliest = tuple(found)

    def taps(column: int, dead: int) -> np.ndarray:
        values = data.inputs[samples - dead - np.arange(_DEAD_TIME_TAPS), column]
        return np.hstack([values, values**2])

    n_sweeps = min(len(found), 2)  # Each input's delay depends on those of the others.
    for _, column in itertools.product(range(n_sweeps), range(len(found))):
        others = [taps(at, dead) for at, dead in enumerate(found) if at != column]
        known = np.linalg.qr(np.hstack([past, np.ones(samples.shape), *others]))[0]
        rest, costs = targets - known @ (known.T @ targets), []
        for dead in range(earliest[column], max(longest, earliest[column]) + 1):
            table = taps(column, dead)
            table -= known @ (known.T @ table)
            slopes = np.linalg.lstsq(table.T @ table, table.T @ rest, rcond=1e-12)[0]
            squares = np.mean((rest - table @ slopes) ** 2, axis=0) + 1e-14
            costs.append(len(samples) * np.log(squares).sum())
        best = int(np.argmin(costs))
        found[column] = earliest[column] + (best if costs[best] < costs[0] - _EVIDENCE else 0)
    return tuple(found)


def with_dead_times(
    selection: DesignSelection, spaces: Sequence[SearchSpace]
) -> Sequence[SearchSpace]:
    """The spaces with the dead times that the recordings suggest, unless the user has set them."""
    if "dead_times" in spaces[0].fixed:
        return spaces
    training, held_out = selection.splits.folds[0]
    found = dead_times(training.only([*training.spans, *held_out.spans]))
    return [replace(each, design=replace(each.design, dead_times=found)) for each in spaces]


def linear_models(selection: DesignSelection, space: SearchSpace) -> list[Design]:
    """The baseline. Returns the best linear design with increments and without, if both may do."""
    data = selection.splits.folds[0].training
    design = replace(space.design, kind="narx", hidden=(), n_states=None)
    found = design.dead_times
    orders = _affordable(_ORDERS + (() if found else _SERIES_ORDERS), data)
    if "order" not in space.fixed:
        design = replace(design, order=min(2, orders[-1]))
    # A smooth input and a slow response can pass for a dead time, so it must earn its place.
    earlier = [tuple(max(dead - by, 0) for dead in found) for by in (max(found, default=0), 2, 1)]
    timings = space.varied(design, dead_times=earlier)
    least = selection.evaluate(timings).error
    by_delay = sorted(timings, key=lambda each: each.dead_times)
    design = next(each for each in by_delay if _CLEARLY * selection.evaluate([each]).error <= least)
    bests: list[ScoredDesign] = []
    for each in space.varied(design, increments=[True] if data.memory > 4 else []):
        best = selection.evaluate(space.varied(each, order=orders[:2]))
        if not bests or best.error <= 4 * bests[0].error:
            bests.append(_climb(selection, space, best, orders[2:], is_patient=not found))
    least = min(each.error for each in bests)
    # Where a linear model nearly integrates, a network may well do so exactly.
    margin = 4 if selection.nearly_integrates(bests[0]) else 1.5
    return [
        best.design
        for best in bests
        if best.error <= (margin if best.design.increments else 4) * least
    ]


def _climb(
    selection: DesignSelection,
    space: SearchSpace,
    best: ScoredDesign,
    orders: Sequence[int],
    *,
    is_patient: bool,
) -> ScoredDesign:
    """Try higher orders two at a time, and unless patient, only while they do better."""
    for at in range(0, len(orders), 2):
        earlier = best
        best = selection.evaluate(space.varied(best.design, order=orders[at : at + 2]))
        if best is earlier and not is_patient:
            break
    return best


def _best_order(
    selection: DesignSelection, space: SearchSpace, linear: Design, hidden: tuple[int, ...]
) -> ScoredDesign:
    """The best of a few forms of network around this linear model, at its best order."""
    orders = _affordable(_ORDERS, selection.splits.folds[0].training)
    lowest = space.design.order if "order" in space.fixed else 1
    design = replace(space.design, hidden=hidden, order=lowest, increments=linear.increments)
    is_driven = bool(linear.dead_times)
    delayed = replace(design, dead_times=linear.dead_times)
    forms = space.varied(delayed, reads=["state"] if is_driven else [])
    first = orders[1:2] if linear.increments else orders[1:3]
    if not is_driven:
        first.append(linear.order)
    designs = [each for form in forms for each in space.varied(form, order=first)]
    # What a linear model cannot follow may have hidden a dead time from it.
    undelayed = space.varied(design, order=first[:1])[-1]
    designs += space.varied(undelayed, reads=["inputs"] if is_driven else [])
    best = selection.evaluate(designs)
    may_be_higher = linear.order > 3 and best.design.dead_times == linear.dead_times
    if best.design.order > 2 or may_be_higher or selection.is_plentiful:
        return _climb(selection, space, best, orders[3:], is_patient=False)
    return best


def with_linear_path(
    selection: DesignSelection, space: SearchSpace, linear: Sequence[Design]
) -> None:
    """NARX or state space: first the order, then one change at a time, and last the size."""
    is_short = not selection.is_plentiful
    hidden = space.design.hidden if "hidden" in space.fixed else (4,) if is_short else (6,)
    networks = (each for each in selection.ranking() if not each.is_linear)
    rival = min(map(selection.cost, networks), default=np.inf)
    best = min((_best_order(selection, space, each, hidden) for each in linear), key=selection.cost)
    if not hidden or selection.cost(best) > _HOPELESS * rival:
        return
    for _ in range(2):
        earlier, best = best, selection.evaluate(_neighbours(space, best.design))
        if selection.cost(best) > _WORTH_A_ROUND * selection.cost(earlier):
            break
    selection.evaluate(
        space.varied(best.design, hidden=[(2,), (8,)] if is_short else [(12,)]), attempts=2
    )


def cautious(selection: DesignSelection, space: SearchSpace, linear: Design) -> None:
    """Try networks that stay near the linear model, if the recording has few independent samples.

    Held-out errors are then too erratic to choose by, and these networks extrapolate best.
    """
    is_open = not {"hidden", "order", "given_output_lags", "given_input_lags"} & set(space.fixed)
    if not (is_open and linear.dead_times and selection.is_erratic):
        return
    wanted: dict[str, Any] = {
        "strength": _CAUTIOUS_STRENGTH,
        "unit": UNITS[1],
        "dead_times": linear.dead_times,
    }
    design = replace(space.design, **{k: v for k, v in wanted.items() if k not in space.fixed})
    design = replace(design, hidden=(4,), order=min(linear.order, 2), freezes_poles=True)
    design = replace(design, increments=linear.increments)
    best = selection.evaluate(space.varied(design, reads=["state"]), attempts=2)
    if selection.cost(best) < _WITHIN_CHANCE * selection.least_cost:
        wide = replace(best.design, hidden=(8,))
        # A held path keeps a state-space model in bounds under a lighter penalty too.
        lighter = [wide.strength / 6] if wide.kind == "state-space" else []
        selection.evaluate(space.varied(wide, strength=lighter), attempts=2)


def friction_forms(space: SearchSpace, design: Design, data: Recordings) -> list[Design]:
    """The design of a mass with dry friction, or none if the arguments or the data rule it out."""
    is_open = not {"hidden", "order", "unit"} & set(space.fixed)
    may_sum = design.increments or "increments" not in space.fixed
    if not (
        is_open and may_sum and design.kind == "narx" and design.dead_times and data.memory > 4
    ):
        return []
    hidden = (data.outputs.shape[1],)
    form = replace(design, hidden=hidden, order=1, increments=True, reads="speed", unit=TANH)
    return [form if "n_taps" in space.fixed else replace(form, n_taps=2)]


def with_friction(selection: DesignSelection, space: SearchSpace) -> None:
    """Try a model of dry friction, and refine it only if it comes near the best so far."""
    first = replace(space.design, n_taps=None)
    if "dead_times" not in space.fixed:
        first = replace(first, dead_times=tuple(min(dead, 1) for dead in first.dead_times))
    if not (forms := friction_forms(space, first, selection.splits.folds[0].training)):
        return
    rival = selection.least_cost
    timings = [space.design.dead_times, (1,) * len(first.dead_times)]
    best = selection.evaluate(space.varied(forms[0], dead_times=timings))
    if selection.cost(best) < _NEAR_ENOUGH * rival:
        _refine_friction(selection, space, best.design)


def _refine_friction(selection: DesignSelection, space: SearchSpace, design: Design) -> None:
    (width,) = design.hidden
    design = selection.evaluate(space.varied(design, hidden=[(2 * width,), (3 * width,)])).design
    selection.evaluate(space.varied(design, order=[2], n_taps=[1, 3]))


def _neighbours(space: SearchSpace, design: Design) -> list[Design]:
    dead, n_taps = design.dead_times, design.n_taps or design.order + 1
    later = replace(design, dead_times=tuple(each + 1 for each in dead))
    timings = [(0,) * len(dead), tuple(max(each - 1, 0) for each in dead)]
    strengths = [s for s in (design.strength / 6, design.strength * 6) if 0.5 < s < 2000]
    choices = space.varied(design, strength=strengths, unit=UNITS, dead_times=timings)
    choices += space.varied(design, reads=["all", "state", "inputs"] if dead else [])
    if design.kind == "narx" and dead and "n_taps" not in space.fixed:
        choices += space.varied(design, n_taps=[n_taps + 1, n_taps - 1 or 1])
        later = replace(later, n_taps=n_taps - 1 or 1)
    return choices if "dead_times" in space.fixed else [*choices, later]


def classical(selection: DesignSelection, space: SearchSpace) -> None:
    design = space.design if "hidden" in space.fixed else replace(space.design, hidden=(4,))
    best = selection.evaluate(space.varied(design, hidden=[(8,)]), attempts=2)
    sizes = [(16,)] if best.design.hidden == (8,) else []
    selection.evaluate(space.varied(best.design, hidden=sizes, strength=[1.0, 200.0]))


def finish(selection: DesignSelection, spaces: Sequence[SearchSpace]) -> None:
    """With samples to spare, train the best designs on all of them, and let them grow wider."""
    while selection.check(selection.ranking()[:_MAX_FINALISTS]):
        pass  # Each round may demote some finalists, and promote others.
    ranking, by_kind = selection.ranking(), {space.design.kind: space for space in spaces}
    networks = [each for each in ranking if not each.is_linear]
    # Some units only learn more slowly, so the best of another kind goes on too if it is near.
    others = [each for each in networks if each.design.unit != networks[0].design.unit]
    if others and selection.cost(others[0]) < _NEAR_FINALIST * selection.cost(networks[0]):
        networks = list(dict.fromkeys([networks[0], others[0], *networks]))
    is_large = networks and len(networks[0].models[0].strengths) > _MAX_CHEAP_WEIGHTS
    plans: dict[ScoredDesign, list[int]] = {}
    for each in networks[: _MAX_FINALISTS // 2 if is_large else _MAX_FINALISTS]:
        design, (width, *_) = each.design, each.design.hidden
        per_unit = len(each.models[0].strengths) / width
        most = min(selection.n_independent / _SAMPLES_PER_WEIGHT, MAX_LM_WEIGHTS) / per_unit
        is_open = "hidden" not in by_kind[design.kind].fixed
        may_grow = is_open and not (design.is_classical or design.reads == "speed")
        plans[each] = [w for w in _WIDTHS if width < w <= most] if may_grow else []
    baseline = [each for each in ranking if each.is_linear][:1]
    selection.train_on(plans | {each: [] for each in baseline})
