"""Finding the inputs that act linearly, so that they keep their slopes beyond the training range.

Outside the data, nothing stops a network from bending. So each input's slope is measured on the
training rows, and an input whose slope is about the same on all of them gets a `LinearPath`.
"""

from dataclasses import replace

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.networks.graph import Graph
from netwright.core.networks.linear_path import LinearPath
from netwright.fitting.dataset import Dataset
from netwright.fitting.summaries import reciprocal

_PROBE_ROWS, _RESIDUAL_ROWS, _MAX_INPUTS = 64, 2000, 50
_STEP = 0.75  # To each side, in standard deviations: long enough to step over a network's ripples.
# As parts of the mean slope: how much slopes may differ in all, and in step with the input itself.
_MAX_SCATTER, _MAX_BEND = 0.35, 0.15
_NEGLIGIBLE = 0.03  # A slope between standardised units.
_MAX_CORRECTION = 0.2


def with_linear_path(graph: Graph, data: Dataset, rows: Indices, clock: int | None) -> Graph:
    """Add a `LinearPath` for the inputs that act linearly, except for the time column `clock`."""
    encoding, rows = graph.encoding, rows[:: len(rows) // _RESIDUAL_ROWS + 1]
    numbers = np.flatnonzero(encoding.n_codes == 0)
    values, outputs = data.values[rows], graph.outputs(data.values[rows])
    inputs = np.nan_to_num((values - encoding.centres) * encoding.gains)[:, numbers]
    inputs -= inputs.mean(axis=0)
    along = (inputs * reciprocal(np.sum(inputs**2, axis=0))).T  # Gives each input's own regression.
    unit = reciprocal(graph.scales)
    strengths = abs(along @ outputs * unit).max(axis=1) * (numbers != clock)
    strongest = np.sort(np.argsort(-strengths)[: min(_MAX_INPUTS, np.count_nonzero(strengths))])

    probes = values[:: len(values) // _PROBE_ROWS + 1].astype(np.float64)
    found = {at: _common_slopes(graph, probes, numbers[at]) for at in strongest.tolist()}
    if not (linear := [at for at, slopes in found.items() if slopes.any()]):
        return graph
    slopes = np.array([found[at] for at in linear])
    # Training shrinks a slope a little, and leaves the rest of it in the errors.
    shortfalls = along[linear] @ np.nan_to_num(data.targets[rows] - outputs) * unit
    slopes += np.clip(shortfalls, -_MAX_CORRECTION * abs(slopes), _MAX_CORRECTION * abs(slopes))
    bounds = (np.array([encoding.lows, encoding.highs]) - encoding.centres) * encoding.gains
    path = LinearPath(np.array(linear), bounds[:, numbers[linear]], slopes)
    return replace(graph, linear_path=path)


def _common_slopes(graph: Graph, probes: Doubles, column: int) -> Doubles:
    """Each output's slope in the networks' units, or zeros unless all are linear in this column."""
    encoding, none = graph.encoding, np.zeros(len(graph.scales))
    probes, gain = probes[~np.isnan(probes[:, column])], encoding.gains[column]
    if len(probes) < 2:
        return none
    ends = np.array([probes, probes])
    ends[..., column] += np.array([[-_STEP], [_STEP]]) / gain
    below, above = ends[..., column] = ends[..., column].clip(
        encoding.lows[column], encoding.highs[column]
    )
    before, after = np.split(
        graph.outputs(ends.reshape(-1, ends.shape[-1])) * reciprocal(graph.scales), 2
    )
    slopes = (after - before) * reciprocal((above - below) * gain)[:, None]

    mean, places = slopes.mean(axis=0), (above + below) * gain
    places -= places.mean()
    bend = abs(places @ slopes) / (np.sqrt(len(places) * (places @ places)) + 1e-12)
    is_linear = (slopes.std(axis=0) < _MAX_SCATTER * abs(mean)) & (bend < _MAX_BEND * abs(mean))
    is_flat = np.sqrt(np.mean(slopes**2, axis=0)) < _NEGLIGIBLE
    return mean * is_linear if (is_linear | is_flat).all() else none
