"""Finding outliers: isolated values that cannot be real, such as a misplaced decimal point.

One rule serves inputs, targets and residuals. Take each value's distance from the median. With d₁
the largest, d₂ the second largest and m the median distance, the farthest value is an outlier if
d₁/d₂ > max(3, d₂/m). So a heavy tail raises its own threshold, and is left alone.

An extreme value is kept if other rows have it too, or if its rows are also extreme in an input.
"""

import numpy as np

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.engine.objectives.losses import Huber
from netwright.fitting.candidates import pilot_fit
from netwright.fitting.dataset import Dataset, UniqueRows, unique_rows
from netwright.fitting.splits import no_rows
from netwright.fitting.summaries import Extent, quartiles

MAX_OF_CLASS = 0.2  # If more of a class lies far out, being far out may be just what marks it.
_MIN_VALUES = 12  # Fewer say too little about a tail.
# A value in this many rows is not a typo. A typo in an input is often copied to a second row.
MIN_TARGET_REPEATS, MIN_INPUT_REPEATS = 2, 4
_MAX_CHANCE = 0.02  # The significance level at which an input explains extreme targets.
_MIN_RATIO = 3.0
_LIGHT_TAIL = 6.0  # No normal sample reaches this d₂/m. Beyond it, the threshold rises faster.
# The rows for a robust fit. Among more, a value that the tails hide does no harm.
_MIN_FITTED_ROWS, _MAX_FITTED_ROWS = 25, 20_000


def without_outliers(data: Dataset) -> tuple[UniqueRows, Indices]:
    """The unique rows to keep, and the dataset's rows that are outliers."""
    rows = data.training_rows()
    unique, became = unique_rows(data, rows)
    merged = unique.rows[became]
    unique = unique.without(outlying_inputs(data, unique))
    if not data.classifies and data.exposure is None:  # A short exposure gives any rate.
        unique = unique.without(_outlying_targets(data, unique))
        unique = unique.without(_outlying_residuals(data, unique))
    return unique, rows[~np.isin(merged, unique.rows)]


def far_values(distances: Doubles, most: int, caution: float = 1.0) -> Indices:
    """The places of up to `most` different outlying distances. A repeated one counts once."""
    nonzero = np.sort(distances[distances > 0])[::-1]
    if len(nonzero) < _MIN_VALUES:
        return no_rows()
    typical, top = nonzero[len(nonzero) // 2], nonzero[: len(nonzero) // 50 + 2]
    steps = np.flatnonzero(top[:-1] > top[1:])[:most]
    with np.errstate(over="ignore"):
        reach = top[steps + 1] / typical
        thresholds = (reach * np.maximum(reach / _LIGHT_TAIL, 1) ** 0.7) ** caution
        gaps = steps[top[steps] / top[steps + 1] > np.maximum(_MIN_RATIO, thresholds)]
    return np.flatnonzero(distances >= top[gaps[-1]]) if len(gaps) else no_rows()


def far_inputs(distances: Doubles) -> Indices:
    """Dropping a row for its input causes no bias, so the threshold is lower than for a target."""
    return far_values(distances, most=5, caution=0.6)


def far_targets(distances: Doubles) -> Indices:
    return far_values(distances, most=2)


def outlying_inputs(data: Dataset, unique: UniqueRows) -> Indices:
    """The positions in `unique` of the rows with an outlier among their inputs."""
    extent = Extent.of(data.values, unique.rows)
    lower, medians, upper = quartiles(data.values, unique.rows)
    suspect = (extent.radii > upper - lower) & (data.n_codes == 0)
    found = [no_rows()]
    for column in np.flatnonzero(suspect):
        halves = data.values[unique.rows, column] / np.float64(2)  # Halves cannot overflow.
        far = far_inputs(np.abs(halves - medians[column] / 2))
        found.append(far[repeats(halves[far]) < MIN_INPUT_REPEATS])
    places = np.unique(np.concatenate(found))
    if data.classifies:
        labels = data.labels(unique.rows)
        lost = np.bincount(labels[places], minlength=data.n_outputs)
        can_spare = lost <= MAX_OF_CLASS * np.bincount(labels, minlength=data.n_outputs)
        places = places[can_spare[labels[places]]]
    return places if len(places) <= len(unique) // 20 + 2 else no_rows()


def _outlying_targets(data: Dataset, unique: UniqueRows) -> Indices:
    found = [no_rows()]
    for column in data.targets[unique.rows].T:
        far = far_targets(np.abs(column / 2 - np.nanmedian(column / 2)))
        found.append(unexplained(data, unique, far, column))
    return np.unique(np.concatenate(found))


def _outlying_residuals(data: Dataset, unique: UniqueRows) -> Indices:
    """Targets that are plausible for the table, but that a robust fit misses by far the most."""
    if not _MIN_FITTED_ROWS <= len(unique) <= _MAX_FITTED_ROWS:
        return no_rows()
    outputs, targets = pilot_fit(data, unique.rows, Huber(threshold=0.1), n_steps=500)
    found = [no_rows()]
    for sizes, target in zip(abs(outputs - targets).T, targets.T, strict=True):
        # Otherwise rare events are the signal.
        if np.mean(target[~np.isnan(target)] == np.nanmedian(target)) < 0.5:
            far = far_targets(sizes)
            far = far[sizes[far] > 0.5]  # In standard deviations of the target.
            found.append(unexplained(data, unique, far, target))
    return np.unique(np.concatenate(found))


def repeats(values: Floats) -> Indices:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[places]


def unexplained(data: Dataset, unique: UniqueRows, far: Indices, targets: Doubles) -> Indices:
    """Those of the far rows whose target neither repeats nor goes with a rare input."""
    far = far[repeats(targets[far]) < MIN_TARGET_REPEATS]
    if not len(far):
        return far
    values, own = data.values[unique.rows], data.values[unique.rows[far]]
    beyond = np.minimum(
        np.mean(values >= own.min(axis=0), axis=0), np.mean(values <= own.max(axis=0), axis=0)
    )
    alike = np.where((own == own[0]).all(axis=0), np.mean(values == own[0], axis=0), 1)
    rarity = np.where(np.isnan(own).any(axis=0), 1, np.where(data.n_codes > 0, alike, beyond))
    chance = 2 * len(rarity) * rarity.min() ** len(far)
    return no_rows() if chance < _MAX_CHANCE else far
