"""Merging an ensemble of cells into one shallow cell, which runs almost as fast as one member.

A single simulation computes the stages one after another, so its time depends on their number and
hardly on their width.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.networks.cell import Builder, Cell, Link, Stage, lagged
from netwright.core.networks.layers import Layer

_MAX_WEIGHTS = 8000  # Most of them are zeros, which then cost more than separate runs.
_BIAS = ("bias",)

# ("input", signal, delay), ("past", member, signal, delay), ("unit", number) or _BIAS.
Term = tuple
Sum = dict[Term, float]


class MergedCell(NamedTuple):
    cell: Cell
    entries: Indices  # Where each entry of its state is in the members' states, end to end.


def _weighted(sums: Sequence[Sum], weights: Doubles) -> Sum:
    total: Sum = {}
    for part, weight in zip(sums, weights.tolist(), strict=True):
        for term, factor in part.items():
            total[term] = total.get(term, 0.0) + weight * factor
    return total


def _expand(member: int, cell: Cell, units: list[tuple[Layer, Sum]]) -> list[Sum]:
    """Each signal as a sum of terms. Nonlinear units join `units`, with their potentials."""
    signals: list[Sum] = [{("input", signal, 0): 1.0} for signal in range(cell.n_inputs)]

    def read(signal: int, delay: int) -> Sum:
        if not delay:
            return signals[signal]
        if signal < cell.n_inputs:
            return {("input", signal, delay): 1.0}
        return {("past", member, signal, delay): 1.0}

    for stage, network in zip(cell.stages, cell.networks(), strict=True):
        fed = [*(read(*link) for link in stage.links), {_BIAS: 1.0}]
        for weights in network.matrices()[0].T:
            signals.append(_weighted(fed, weights))
            if len(stage.layers) > 1:
                units.append((stage.layers[1], signals.pop()))
                signals.append({("unit", len(units) - 1): 1.0})
    return signals


def merged(cells: Sequence[Cell], shares: Doubles) -> MergedCell | None:
    """None if a nonlinear unit feeds another within a step, or if merging would not pay."""
    if sum(len(cell.weights) for cell in cells) > _MAX_WEIGHTS // 4:
        return None
    units: list[tuple[Layer, Sum]] = []
    expanded = [_expand(member, cell, units) for member, cell in enumerate(cells)]
    if any(term[0] == "unit" for _, potential in units for term in potential):
        return None
    n_outputs = len(cells[0].outputs)
    results = [
        _weighted(
            [each[cell.outputs[k]] for each, cell in zip(expanded, cells, strict=True)], shares
        )
        for k in range(n_outputs)
    ]
    builder, owned = Builder(cells[0].n_inputs), {}
    entries: dict[Link, int] = {}
    final = builder.next_signal + len(units)
    states = [(member, link) for member, cell in enumerate(cells) for link in cell.state]
    for entry, (member, (signal, delay)) in enumerate(states):
        if signal not in builder.inputs and delay == 1:
            owned[member, signal] = final + len(results)
            results.append(expanded[member][signal])
        entries[Link(owned.get((member, signal), signal), delay)] = entry

    links: dict[Term, Link] = {}
    for term in {term for part in [*results, *(p for _, p in units)] for term in part} - {_BIAS}:
        if term[0] != "unit":
            links[term] = Link(term[1] if term[0] == "input" else owned[term[1:3]], term[-1])

    def add(sums: Sequence[Sum], unit: Layer | None) -> range:
        terms = sorted({term for part in sums for term in part} - {_BIAS})
        matrix = np.array([[part.get(term, 0.0) for part in sums] for term in [*terms, _BIAS]])
        return builder.add([links[term] for term in terms], matrix, unit)

    for kind in dict.fromkeys(kind for kind, _ in units):
        numbers = [number for number, (unit, _) in enumerate(units) if unit == kind]
        signals = lagged(add([units[number][1] for number in numbers], kind), 0)
        links |= {("unit", number): link for number, link in zip(numbers, signals, strict=True)}
    cell = builder.finish(add(results, None)[:n_outputs]).cell
    if len(cell.weights) > _MAX_WEIGHTS:
        return None
    return MergedCell(cell, np.array([entries[link] for link in cell.state], np.intp))


def side_by_side(cells: Sequence[Cell]) -> tuple[Cell, list[list[int]]]:
    """One cell with the inputs, stages and outputs of all, and the new number of each signal."""
    n_inputs = sum(cell.n_inputs for cell in cells)
    next_input, next_signal = 0, n_inputs
    moves, stages, outputs = [], list[Stage](), list[int]()
    for cell in cells:
        n_own = cell.n_signals - cell.n_inputs
        moved = [*range(next_input, next_input + cell.n_inputs)]
        moved += range(next_signal, next_signal + n_own)
        next_input, next_signal = next_input + cell.n_inputs, next_signal + n_own
        for stage in cell.stages:
            stages.append(stage.renumbered(moved))
        outputs += [moved[signal] for signal in cell.outputs]
        moves.append(moved)
    weights = np.concatenate([cell.weights for cell in cells])
    return Cell(n_inputs, tuple(stages), tuple(outputs), weights), moves
