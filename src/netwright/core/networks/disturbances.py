"""A constant disturbance as one more state, which a controller needs to leave no steady offset.

The filter adjusts it until the one-step errors have no bias (Muske and Badgwell 2002).
"""

from dataclasses import replace

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.networks.cell import Cell, Link, Stage, lagged
from netwright.core.networks.filtered_cell import FilteredCell
from netwright.core.networks.layers import Dense
from netwright.core.networks.system import System

_LOG_NOISES, _HALVINGS = (-10.0, 8.0), 9  # Of the disturbance's steps, over the one-step error's.
_LEFT = np.exp(-1)


def _sums(first: range | tuple[int, ...], disturbances: range) -> tuple[Stage, Doubles]:
    eye = np.eye(len(disturbances))
    stage = Stage((*lagged(first, 0), *lagged(disturbances, 1)), (Dense(len(eye)),))
    return stage, np.vstack([eye, eye, np.zeros(len(eye))])


def _disturbed(cell: Cell, *, at_input: bool) -> tuple[Cell, list[int], range]:
    """The cell with disturbances, the new number of each of its signals, and the disturbances."""
    n_inputs, count = cell.n_inputs, cell.n_inputs if at_input else len(cell.outputs)
    disturbances = range(n_inputs, n_inputs + count)
    holding = Stage(lagged(disturbances, 1), (Dense(count),)), np.eye(count + 1, count)
    before = [holding, _sums(range(n_inputs), disturbances)] if at_input else [holding]
    shift = count * len(before)
    moved = [s + shift if at_input or s >= n_inputs else s for s in range(cell.n_signals)]
    outputs, after = tuple(moved[signal] for signal in cell.outputs), []
    if not at_input:
        after = [_sums(outputs, disturbances)]
        outputs = tuple(range(cell.n_signals + shift, cell.n_signals + shift + count))
    own = [stage.renumbered(moved) for stage in cell.stages]
    stages = (*(stage for stage, _ in before), *own, *(stage for stage, _ in after))
    first, last = (np.concatenate([[], *(m.ravel() for _, m in part)]) for part in (before, after))
    param_index = np.pad(cell.owners, (len(first), len(last)), constant_values=-1)
    weights = np.concatenate([first, cell.weights, last])
    return Cell(n_inputs, stages, outputs, weights, param_index), moved, disturbances


def _with_disturbances(member: FilteredCell, time_constant: int, *, at_input: bool) -> FilteredCell:
    old = member.cell
    cell, moved, disturbances = _disturbed(old, at_input=at_input)
    # Where each old entry of the state goes, and which old noise each tracked signal has.
    places = np.eye(len(cell.state))[:, [cell.state.index(Link(moved[s], d)) for s, d in old.state]]
    sources = {moved[signal]: signal for signal in old.tracked}
    sources |= zip(cell.outputs, old.outputs, strict=True)
    mixing = np.equal.outer([sources.get(signal, -1) for signal in cell.tracked], old.tracked) * 1.0
    is_entry = np.isin([signal for signal, _ in cell.state], disturbances)
    peaks = np.ones(cell.n_signals)
    peaks[: old.n_inputs], peaks[moved] = member.peaks[: old.n_inputs], member.peaks + 1
    peaks[list(cell.outputs)] = member.peaks[list(old.outputs)] + 1
    variance = member.measurement_noise.mean() + member.process_noise.diagonal().max()
    walking = np.diag(np.isin(cell.tracked, disturbances)) * variance

    def with_noise(log_noise: float) -> FilteredCell:
        noise = mixing @ member.process_noise @ mixing.T + 10**log_noise * walking
        unknown = time_constant * 10**log_noise * variance * np.diag(is_entry)
        covariance = places @ member.rest_covariance @ places.T + unknown
        rest = places @ member.rest
        return FilteredCell(cell, rest, covariance, noise, member.measurement_noise, peaks)

    low, high = _LOG_NOISES
    moves, shows = with_noise(low).linearised(places @ member.rest, np.zeros(cell.n_inputs))
    moves, shows = moves[:, : len(moves)], shows[:, : len(moves)]
    steps = np.eye(len(moves))[:, is_entry]

    def left_after_the_time_constant(log_noise: float) -> float:
        """The share of a step in the disturbances that is unseen, among the observable ones."""
        errors = np.linalg.matrix_power(moves - with_noise(log_noise).gain @ shows, time_constant)
        left = np.sort(np.linalg.eigvals(steps.T @ errors @ steps).real)
        return float(left[min(len(shows), len(left)) - 1])

    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if left_after_the_time_constant(middle) > _LEFT:
            low = middle
        else:
            high = middle
    return with_noise(high)


def with_disturbances(system: System, time_constant: int, *, at_input: bool) -> System:
    """Add a disturbance to each output or input, found to 63% within `time_constant` samples."""
    members = (_with_disturbances(m, time_constant, at_input=at_input) for m in system.members)
    return replace(system, members=tuple(members))
