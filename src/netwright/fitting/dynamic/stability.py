"""Whether a cell stays in bounds from any start.

Far from the data, bounded units are constants and the linear path acts alone. So a cell of such
units is bounded from every start if and only if that path is stable. For other units there is no
such proof, and runs from distant starts serve as a test.
"""

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.models.dynamic import WARM_UP
from netwright.core.networks.activations import SATURATIONS
from netwright.core.networks.cell import Cell, unsummed
from netwright.core.networks.filtered_cell import FilteredCell
from netwright.core.networks.layers import Activation
from netwright.engine.time_loop import segments_between
from netwright.fitting.dynamic.design import Design
from netwright.fitting.dynamic.kalman import free_run, states_at
from netwright.fitting.dynamic.recordings import Recordings

_MIN_STEPS, _MAX_STEPS = 512, 8192
_START_SIZES = (3.0, 10.0, 100.0, 1e5)  # In standard deviations of the recording.
_N_DIRECTIONS = 8
_HELD_BOUND, _RETURN_BOUND = 30.0, 3.0  # In sizes of the recorded outputs.
_TRIAL_RUN, _MAX_TRIAL_SAMPLES = 100, 50_000
_GROSS, _FAR_WORSE = 0.1, 100.0  # A squared error; and its ratio to that of an unbroken run.


def poles(cell: Cell, state: Doubles | None = None) -> np.ndarray:
    """The eigenvalues of the cell's feedback at this state, or at zero, with no input."""
    state = np.zeros(len(cell.state)) if state is None else state
    slopes, _ = FilteredCell.untrained(cell).linearised(state, np.zeros(cell.n_inputs))
    fed_back = slice(cell.n_past_inputs, len(state))
    return np.linalg.eigvals(np.nan_to_num(slopes[fed_back, fed_back]))


def largest_pole(cell: Cell, state: Doubles | None = None) -> float:
    """The spectral radius: the largest absolute value among `poles`."""
    return float(np.abs(poles(cell, state)).max(initial=0))


def path_radius(cell: Cell) -> float:
    """The largest size of a pole of the linear path."""
    weights = cell.weights.copy()
    for stage, _, place in cell.laid_out():
        if len(stage.layers) > 1:
            weights[place] = 0
    return largest_pole(cell.with_weights(weights))


def _has_bounded_units(cell: Cell) -> bool:
    units = [layer for stage in cell.stages for layer in stage.layers[1:]]
    return all(isinstance(unit, Activation) and unit.name in SATURATIONS for unit in units)


def _far_starts(cell: Cell) -> Doubles:
    """Two states at zero, and then constant and random ones at each of `_START_SIZES`."""
    directions = np.random.default_rng(0).normal(size=(_N_DIRECTIONS // 2, len(cell.state)))
    directions[0] = 1
    directions[:, : cell.n_past_inputs] = 0
    starts = [size * sign * directions for size in _START_SIZES for sign in (1, -1)]
    return np.vstack([np.zeros((2, len(cell.state))), *starts])


@np.errstate(all="ignore")
def is_stable(cell: Cell, design: Design, data: Recordings) -> bool:
    """Whether runs come back from far starts, and stay in bounds on inputs at their extremes.

    For a cell that sums increments this is asked of the increments.
    """
    if design.increments:
        cell, data = unsummed(cell), data.changes[0]
    if _has_bounded_units(cell) and not path_radius(cell) < 1:
        return False
    if not design.hidden:
        return True
    n_steps = int(np.clip(16 * data.memory, _MIN_STEPS, _MAX_STEPS)) // 4 * 4
    sample = data.thinned(n_steps)
    recorded, starts = data.inputs[np.resize(sample.samples, n_steps)], _far_starts(cell)
    everywhere = data.inputs[data.samples]
    held = np.repeat([everywhere.min(axis=0), everywhere.max(axis=0)], n_steps // 2, axis=0)
    inputs = np.concatenate([held, 1.2 * recorded[::-1], *[recorded] * (len(starts) - 2)])
    segments = segments_between(np.arange(len(starts) + 1) * n_steps)
    outputs = cell.loop.play(inputs, segments, starts)
    by_quarter = np.abs(outputs).reshape(len(starts), 4, -1).max(axis=2)
    size, (stressed, far) = np.abs(data.interpolated).max() + 1, np.split(by_quarter, [2])
    is_back = far[:, -1] < _RETURN_BOUND * (size + stressed[1].max())
    is_coming_back = (far[:, -1] < 0.999 * far[:, -2]) & (far[:, -1] < far[:, 1])
    return bool(stressed.max() < _HELD_BOUND * size and (is_back | is_coming_back).all())


@np.errstate(all="ignore")
def error_of_false_starts(member: FilteredCell, data: Recordings) -> float:
    """The mean squared error that is added by warm-ups which lead to a wrong state.

    A network can have a second, false mode that no training run entered. One warm-up in a hundred
    may lead there, which the few held-out runs do not show.
    """
    data = data.thinned(_MAX_TRIAL_SAMPLES).after(WARM_UP + member.cell.depth)
    if not data.spans:
        return 0.0
    trials = data.segments(_TRIAL_RUN)
    starts = states_at(member, data, trials["first"], afresh=True)
    runs = (
        member.cell.loop.play(data.inputs, trials, starts),
        free_run(member, data, data.segments(data.n_samples)),
    )
    lengths = trials["end"] - trials["first"]
    squares = [np.nansum((run - data.outputs)[data.samples] ** 2, axis=1) for run in runs]
    fresh, unbroken = np.add.reduceat(squares, np.cumsum(lengths) - lengths, axis=1) / lengths
    is_astray = fresh > np.maximum(_GROSS, _FAR_WORSE * unbroken)
    return float(fresh[is_astray].sum() / len(trials) / data.outputs.shape[1])
