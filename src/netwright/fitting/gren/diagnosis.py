"""Signs that an expert would be a poor teacher (after Mrázová)."""

from collections.abc import Iterator

import numpy as np
from scipy.signal import find_peaks

from netwright.core.arrays import Doubles
from netwright.core.models.gren import Expert
from netwright.fitting.gren.losses import cost_and_slopes

_MAX_RECORDS, _N_SCANS, _SCAN_POINTS = 5000, 50, 41
_REMEDY = "Try `sensitivity=0.1`, or record attempts that differ more."


def _fraction_without_one_minimum(expert: Expert, values: Doubles, errors: Doubles) -> float:
    """Of scans along each part of the attempt, through the best records."""
    best, counts = values[np.argsort(errors.sum(axis=1))[:_N_SCANS]], []
    depth = 0.05 * errors.sum(axis=1).std()
    for column, (low, high) in enumerate(expert.ranges.T[: expert.n_attempted]):
        points = np.repeat(best, _SCAN_POINTS, axis=0)
        points[:, column] = np.tile(np.linspace(low, high, _SCAN_POINTS), len(best))
        for scan in expert.errors(points).sum(axis=1).reshape(len(best), -1):
            walled = np.pad(scan, 1, constant_values=scan.max())  # An end can be the minimum.
            counts.append(len(find_peaks(-walled, prominence=depth)[0]))
    return float(np.mean(np.array(counts) != 1))


def findings(
    expert: Expert, values: Doubles, errors: Doubles, training_error: float
) -> Iterator[tuple[str, str]]:
    """Each sign's name and what it means, judged on records that did not train the expert."""
    step, n = len(values) // _MAX_RECORDS + 1, expert.n_attempted
    values, errors = np.ascontiguousarray(values[::step]), errors[::step]
    matrices = [matrix[:-1] for matrix in expert.network.matrices()]
    if np.abs(matrices[0][:n]).max() < 1e-3:
        yield (
            "deaf",
            "The weights from the attempt are nearly zero, so the expert can teach nothing. "
            f"{_REMEDY}",
        )
    features = expert.graph.encoding.encode(values, np.arange(len(values)), np.float64)
    own, whole = (
        np.abs(features[:, :n] @ matrices[0][:n]).mean(),
        np.abs(features @ matrices[0]).mean(),
    )
    if own <= 0.05 * whole:
        yield (
            "drowned",
            f"The attempt makes up under 5% of the first layer's weighted inputs. {_REMEDY}",
        )
    if np.mean(np.concatenate(matrices, axis=None) < -5) > 0.25:
        yield (
            "saturated",
            "Over a quarter of the weights are below -5. Set `weight_decay=1e-4`.",
        )
    if (fraction := _fraction_without_one_minimum(expert, values, errors)) > 0.5:
        yield (
            "ambiguous",
            (
                f"{fraction:.0%} of scans over the attempt have no single minimum, so teaching may "
                "settle in a false one. Narrow the attempts to one solution, or record more."
            ),
        )
    totals, slopes = errors.sum(axis=1), cost_and_slopes(expert, values, "linear", guarded=False)[1]
    steepness = np.linalg.norm(slopes[:, :n] * expert.scales[:n], axis=1)
    if (fraction := np.mean(steepness[totals >= np.median(totals)] < 0.05)) > 0.25:
        yield (
            "flat",
            f"For {fraction:.0%} of the worse attempts, the predicted error has no slope to "
            f"follow. {_REMEDY}",
        )
    error, variance = np.mean((expert.errors(values) - errors) ** 2), errors.var(axis=0).mean()
    if error > max(2 * training_error, 0.01 * variance):  # A finer miss than that does no harm.
        yield (
            "over-trained",
            (
                "Its squared error on these records is over twice that on its training records. "
                "Record more attempts, or set `weight_decay=1e-4` or a smaller `hidden=`."
            ),
        )
    if error > 0.8 * variance:
        yield (
            "ignorant",
            "It predicts the errors hardly better than their mean does. Record more attempts.",
        )
