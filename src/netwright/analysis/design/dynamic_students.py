"""The small dynamic models that `shrink` tries within a budget of weights."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from netwright.core.networks.cell import Cell, Link, Stage
from netwright.core.networks.filtered_cell import FilteredCell
from netwright.fitting.dynamic.arguments import DynamicArguments, NARXArguments, RecurrentArguments

_ORDERS = (1, 2, 3, 4, 6)
_MAX_UNITS = 24


class PlantStructure(NamedTuple):
    """What the teacher shows of the plant, which every student takes over."""

    n_outputs: int
    dead_times: tuple[int, ...]  # For each input.
    increments: bool


def _widths(budget: int, n_read: int, n_written: int) -> list[tuple[int, ...]]:
    """The shapes that fit: no hidden layer, and the widest one beside the linear path."""
    spare = budget - (n_read + 1) * n_written
    width = min(spare // (n_read + 1 + n_written), _MAX_UNITS)
    if spare < 0:
        return []
    return [(), (width,)] if width else [()]


def students(shape: PlantStructure, budget: int, **shared: Any) -> Iterator[DynamicArguments]:
    """For each order and kind, a linear model and the largest network."""
    n_outputs, n_inputs = shape.n_outputs, len(shape.dead_times)
    shared |= {"dead_time": list(shape.dead_times), "increments": shape.increments}
    for order in _ORDERS:
        for first_lag in (0, 1) if order < 3 else (0,):
            taps = list(range(first_lag, order + 1))
            for hidden in _widths(budget, order * n_outputs + len(taps) * n_inputs, n_outputs):
                yield NARXArguments(hidden, order, taps, **shared)
    state_counts = {*range(1, n_outputs + 1), *(order * n_outputs for order in _ORDERS[:4])}
    for n_states in sorted(state_counts):
        for hidden in _widths(budget, n_states + n_inputs, n_states + n_outputs)[1:]:
            yield RecurrentArguments("state-space", hidden, n_states=n_states, **shared)


def without_whitening(member: FilteredCell) -> FilteredCell:
    """Fold a NARX's fixed whitening stage into the stages that read it, to save flash."""
    cell = member.cell
    (first, start, place), *later = cell.laid_out()
    white = range(start, start + first.width)
    if cell.param_index is None or (cell.param_index[place] >= 0).any() or len(first.layers) > 1:
        return member
    whitening, *matrices = (network.matrices()[0] for network in cell.networks())

    def moved(signal: int) -> int:
        return signal - len(white) if signal >= white.stop else signal

    stages, weights, is_free = [], [], []
    for (stage, _, own), matrix in zip(later, matrices, strict=True):
        links = list(stage.links)
        is_white = np.array([signal in white for signal, _ in links])
        if is_white.any():
            rows = whitening[:, [signal - start for signal, _ in links if signal in white]]
            through = rows @ matrix[:-1][is_white]
            matrix = np.vstack([matrix[:-1][~is_white], through[:-1], matrix[-1] + through[-1]])
            links = [*(link for link in links if link.signal not in white), *first.links]
        stages.append(Stage(tuple(Link(moved(s), d) for s, d in links), stage.layers))
        weights.append(matrix.ravel())
        is_free.append(np.full(matrix.size, (cell.param_index[own] >= 0).any()))
    free = np.concatenate(is_free)
    folded = Cell(
        cell.n_inputs,
        tuple(stages),
        tuple(map(moved, cell.outputs)),
        np.concatenate(weights),
        np.where(free, free.cumsum() - 1, -1),
    )
    return replace(member, cell=folded, peaks=np.delete(member.peaks, white))
