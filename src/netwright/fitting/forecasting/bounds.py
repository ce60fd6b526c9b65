"""Limits on what a network for a series feeds back, so that it cannot run away from any start."""

from dataclasses import replace

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.networks.activations import SATURATIONS
from netwright.core.networks.cell import Cell, Stage, lagged
from netwright.core.networks.filtered_cell import FilteredCell
from netwright.core.networks.layers import Activation, Dense
from netwright.core.networks.system import System
from netwright.fitting.dynamic.stability import largest_pole

_MARGIN = 1.0  # Of an output's range, on each side.
_HIDDEN_MARGIN = 4.0  # Times the largest size that a hidden signal had in training.
_RADIUS = 1 + 1e-6  # A linear model with no larger root follows its trend, and no more.


def _needs_limits(stage: Stage) -> bool:
    unit = stage.layers[-1]
    return not (isinstance(unit, Activation) and unit.name in SATURATIONS)


def _is_linear_and_stable(member: FilteredCell) -> bool:
    if any(len(stage.layers) > 1 for stage in member.cell.stages):
        return False
    return largest_pole(member.cell, member.rest) < _RADIUS


def _limited(member: FilteredCell, lows: Doubles, highs: Doubles) -> FilteredCell:
    """After each stage that is fed back come two more: low + relu(x − low) − relu(x − high).

    Signals keep their order, and so the filter's arrays still hold.
    """
    cell = member.cell
    moved, is_limited, next_signal = [*range(cell.n_inputs)], [], cell.n_inputs
    for stage, first, _ in cell.laid_out():
        is_tracked = any(first <= signal < first + stage.width for signal in cell.tracked)
        is_limited.append(is_tracked and _needs_limits(stage))
        next_signal += stage.width * (4 if is_limited[-1] else 1)
        moved += range(next_signal - stage.width, next_signal)
    stages, weights, param_index, peaks = [], [], [], [member.peaks[: cell.n_inputs]]
    for (stage, first, place), has_limits in zip(cell.laid_out(), is_limited, strict=True):
        width, own = stage.width, slice(first, first + stage.width)
        stages.append(stage.renumbered(moved))
        weights.append(cell.weights[place])
        param_index.append(cell.owners[place])
        peaks.append(member.peaks[own])
        if has_limits:
            raw, eye = moved[first] - 3 * width, np.eye(width)
            bends = (Dense(2 * width), Activation("relu"))
            stages.append(Stage(lagged(range(raw, raw + width), 0), bends))
            stages.append(Stage(lagged(range(raw + width, raw + 3 * width), 0), (Dense(width),)))
            fixed = np.append(
                np.block([[eye, eye], [-lows[own], -highs[own]]]), np.vstack([eye, -eye, lows[own]])
            )
            weights.append(fixed)
            param_index.append(np.full(len(fixed), -1))
            peaks += [member.peaks[own] + np.abs(lows[own]), member.peaks[own], member.peaks[own]]
    outputs = tuple(moved[signal] for signal in cell.outputs)
    joined = np.concatenate(weights), np.concatenate(param_index)
    return replace(
        member,
        cell=Cell(cell.n_inputs, tuple(stages), outputs, *joined),
        peaks=np.concatenate(peaks),
    )


def bounded(system: System, outputs: Doubles) -> System:
    """The same system within the limits, which lie a range beyond these measured outputs."""
    least, most = np.nanmin(outputs, axis=0), np.nanmax(outputs, axis=0)
    low, high = least - _MARGIN * (most - least), most + _MARGIN * (most - least)
    limits = system.scaled_outputs(np.array([low, high]))

    def limited(member: FilteredCell) -> FilteredCell:
        lows, highs = np.outer([-_HIDDEN_MARGIN, _HIDDEN_MARGIN], member.peaks + 1)
        lows[list(member.cell.outputs)], highs[list(member.cell.outputs)] = limits
        return member if _is_linear_and_stable(member) else _limited(member, lows, highs)

    return replace(system, members=tuple(map(limited, system.members)))
