"""Measuring how errors grow, by free runs from many starts in the held-out spans."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from netwright.core.arrays import Doubles, Indices
from netwright.core.models.bands import COVERAGES, ErrorGrowth
from netwright.core.networks.filtered_cell import FilteredCell
from netwright.engine.time_loop import segments_between
from netwright.fitting.dynamic.kalman import states_at
from netwright.fitting.dynamic.recordings import Recordings
from netwright.fitting.dynamic.validation import HeldOutRuns

_N_LONG_RUNS, _N_SHORT_RUNS, _SHORT = 16, 128, 16  # For each fold.
_MAX_STEPS = 2**18  # Of the long runs together.
_MIN_SIZE = 1e-12


def _runs(
    members: Sequence[FilteredCell], held: Recordings, count: int, longest: int
) -> tuple[Indices, Doubles]:
    """Make `count` free runs of the members' mean. Returns each sample's lead time and error."""
    ends = np.repeat([span.end for span in held.spans], [span.length for span in held.spans])
    chosen = np.unique(np.arange(count) * held.n_samples // count)
    firsts = held.samples[chosen]
    lengths = np.minimum(ends[chosen] - firsts, longest)
    edges = np.append(0, np.cumsum(lengths))
    ahead = np.arange(edges[-1]) - np.repeat(edges[:-1], lengths)
    samples = np.repeat(firsts, lengths) + ahead
    inputs, segments = held.inputs[samples], segments_between(edges)
    runs = [
        each.cell.loop.play(inputs, segments, states_at(each, held, firsts)) for each in members
    ]
    return ahead + 1, held.clipped(np.mean(runs, axis=0)) - held.recorded[samples]


def _all_runs(held_out: HeldOutRuns, longest: int) -> Iterator[tuple[Indices, Doubles]]:
    for (_, held), members in zip(held_out.splits.folds, held_out.members, strict=True):
        if members:
            n_long = min(max(_MAX_STEPS // held.n_samples, 2), _N_LONG_RUNS)
            yield _runs(members, held, n_long, longest)
            yield _runs(members, held, _N_SHORT_RUNS, min(_SHORT, longest))


def _isotonic(sums: ArrayLike, counts: ArrayLike) -> Doubles:
    """The non-decreasing sequence that is nearest to sums/counts."""
    above, below = (np.append(0, np.cumsum(each)) for each in (sums, counts))
    return np.array(
        [
            ((above[at + 1 :] - above[: at + 1, None]) / (below[at + 1 :] - below[: at + 1, None]))
            .min(axis=1)
            .max()
            for at in range(len(above) - 1)
        ]
    )


@np.errstate(all="ignore")
def measure_growth(
    held_out: HeldOutRuns, longest: int, *, remembers: bool, ratio: float = 1.0
) -> ErrorGrowth | None:
    """Measure the growth in scaled units, from runs of up to `longest` steps.

    If the model `remembers` its state for longer than that, the growth is extrapolated.
    """
    if not (runs := list(_all_runs(held_out, longest))):
        return None
    ahead, errors = (np.concatenate(part) for part in zip(*runs, strict=True))
    is_known = np.isfinite(errors)
    # Each bin of lead times is twice as wide as the one before. The last takes any stragglers.
    bins = np.minimum(np.log2(ahead).astype(int), max(int(np.log2(ahead.max() / 1.5)), 0))
    steps = np.bincount(bins, ahead) / np.bincount(bins)
    deviations = np.column_stack(
        [
            _isotonic(
                np.bincount(bins, np.where(known, each**2, 0)), np.bincount(bins, known) + 1e-9
            )
            for each, known in zip(errors.T, is_known.T, strict=True)
        ]
    )
    deviations, power = np.sqrt(deviations) + _MIN_SIZE, 0.0
    if remembers and len(steps) > 2:
        rise = np.log(deviations[-1] / deviations[-3]).max() / np.log(steps[-1] / steps[-3])
        power = float(np.clip(rise, 0, 1))
    normal = ErrorGrowth(steps, deviations, power, ratio)
    # Most of a long run lies far ahead, so the bands are calibrated on the later errors.
    is_late = is_known & (ahead >= min(_SHORT, ahead.max() // 2))[:, None]
    if not (is_late.any() and np.isfinite(deviations).all()):
        return None
    sizes = np.abs(errors / normal.sizes(ahead.max())[ahead - 1])[is_late]
    widths = [normal.half_widths(1, each)[0, 0] / deviations[0, 0] for each in COVERAGES]
    return ErrorGrowth(steps, deviations, power, ratio, np.quantile(sizes, COVERAGES) / widths)
