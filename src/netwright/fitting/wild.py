"""Finding the odd value that cannot be real, such as 9999 typed for "unknown".

One rule serves inputs, targets and errors. Measure each value from the median. The farthest is wild
if it is as many times farther than the next as that one is than the typical. A heavy tail thus
raises its own bar, and is left alone.
"""

import numpy as np

from netwright.fitting.distinct import Distinct
from netwright.fitting.problem import Problem
from netwright.fitting.scaling import Extent, quartiles
from netwright.kernels.columns import Doubles
from netwright.kernels.matrices import Indices

_LEAST_VALUES = 12  # Fewer say too little about a tail.
_LEAST_RATIO = 3.0
_LIGHT_TAIL = (
    6.0  # No normal sample reaches so many typical distances; beyond, the bar rises faster.
)
_NONE = np.empty(0, np.intp)


def far_values(distances: Doubles, most: int, caution: float = 1.0) -> Indices:
    """The places of up to `most` different wild distances. A repeated one counts once."""
    nonzero = np.sort(distances[distances > 0])[::-1]
    if len(nonzero) < _LEAST_VALUES:
        return _NONE
    typical, top = nonzero[len(nonzero) // 2], nonzero[: len(nonzero) // 50 + 2]
    steps = np.flatnonzero(top[:-1] > top[1:])[:most]
    with np.errstate(over="ignore"):
        reach = top[steps + 1] / typical
        bars = np.maximum(
            _LEAST_RATIO, (reach * np.maximum(reach / _LIGHT_TAIL, 1) ** 0.7) ** caution
        )
        wild = steps[top[steps] / top[steps + 1] > bars]
    return np.flatnonzero(distances >= top[wild[-1]]) if len(wild) else _NONE


def far_inputs(distances: Doubles) -> Indices:
    """Losing a row for its input biases nothing, so the bar is lower than for a target."""
    return far_values(distances, most=5, caution=0.6)


def far_targets(distances: Doubles) -> Indices:
    return far_values(distances, most=2)


def wild_inputs(problem: Problem, distinct: Distinct) -> Indices:
    """Places in `distinct`."""
    extent = Extent.of(problem.values, distinct.rows)
    lower, medians, upper = quartiles(problem.values, distinct.rows)
    suspect = (extent.radii > upper - lower) & (problem.n_codes == 0)
    found = [_NONE]
    for column in np.flatnonzero(suspect):
        halves = problem.values[distinct.rows, column] / np.float64(2)  # Halves cannot overflow.
        found.append(far_inputs(np.abs(halves - medians[column] / 2)))
    places = np.unique(np.concatenate(found))
    if problem.classifies:  # Being far out may be just what marks a rare class.
        labels = problem.labels(distinct.rows)
        lost = np.bincount(labels[places], minlength=problem.n_outputs)
        places = places[(lost <= np.bincount(labels, minlength=len(lost)) / 5)[labels[places]]]
    return places if len(places) <= len(distinct) // 20 + 2 else _NONE


def wild_targets(targets: Doubles) -> Indices:
    distances = np.abs(targets / 2 - np.median(targets / 2, axis=0))
    return np.unique(np.concatenate([far_targets(column) for column in distances.T]))


def wild_errors(errors: Doubles, targets: Doubles) -> Indices:
    """Rows that a robust fit misses by far more than any other. Targets are standardised."""
    found = [_NONE]
    for error, target in zip(np.abs(errors).T, targets.T, strict=True):
        if np.mean(target == np.median(target)) < 0.5:  # Otherwise rare events are the signal.
            places = far_values(error, most=2)
            found.append(places[error[places] > 0.5])
    return np.unique(np.concatenate(found))
