"""The extended Kalman filter, which finds the states of cells from measured outputs.

The members of an ensemble stand side by side in one cell, so that one pass evaluates them all.
A member's joint vector is a step's tracked signals, the state before it, and its inputs. Most of
a step only renames those, so each lies in a slot, and the slots are renamed with nothing moved.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Indices
from netwright.engine.kernels.frames import REMEMBER, Frame, FramePointer, pointer_to
from netwright.engine.kernels.jit.marks import inlined, inner, kernel
from netwright.engine.kernels.loop import Tape, Wiring, clear, evaluate, place_of, pull_back
from netwright.engine.kernels.vectors import (
    filled,
    flush_denormals,
    lanes_of,
    load,
    restore_denormals,
    store,
)

MEMBER = np.dtype(
    [
        (name, np.uintp)  # Unsigned, so that indexing does not test for negative numbers.
        for name in (
            *("n_tracked", "n_state", "n_joint"),
            "pitch",  # Between the rows of its joint covariance: whole vectors.
            # Where its part of each array starts.
            *("tracked", "state", "input", "output", "joint"),
            *("covariance", "process_noise", "slopes", "spread"),
        )
    ]
)
Member = Any  # One record of that table.
Unsigned = Any
Belief = tuple[Doubles, Doubles]  # All members' states, and their covariances, end to end.


class Filter(NamedTuple):
    members: NDArray[np.void]
    n_inputs: int  # Of each member,
    n_outputs: int  # as these are.
    process_noise: Doubles  # Covariances of the noise on the tracked signals.
    noise: Doubles  # Variance of each measurement.
    successors: Indices  # For each place in the joint vector, the one whose slot it takes next.
    slots: Indices
    next_slots: Indices
    signals: Doubles
    pulls: Doubles
    slopes: Doubles  # Of the tracked signals, by the state and then by the inputs.
    joint: Doubles
    spread: Doubles  # The joint vector's covariance.
    column: Doubles
    predicted: Doubles  # The last step's outputs, before their measurements were seen,
    variances: Doubles  # and how far from them those were expected to lie.


class Track(NamedTuple):
    """What a run of the filter leaves, with a row for each sample or for each wanted one."""

    predicted: Doubles
    variances: Doubles
    wanted: Indices
    states: Doubles


@inlined
def _clear(values: Doubles, start: Unsigned, count: Unsigned) -> None:
    clear(values, int(np.intp(start)), int(np.intp(count)))


@inner
def _take_up(work: Filter, belief: Belief) -> None:
    state, covariance = belief
    for member in work.members:
        n_state, first = member.n_state, member.n_tracked
        _clear(work.spread, member.spread, member.n_joint * member.pitch)
        for place in range(member.n_joint):
            work.slots[member.joint + place] = place
        for i in range(n_state):
            work.joint[member.joint + first + i] = state[member.state + i]
            row = member.spread + (first + i) * member.pitch + first
            for j in range(n_state):
                work.spread[row + j] = covariance[member.covariance + i * n_state + j]


@inner
def _put_down(work: Filter, belief: Belief) -> None:
    state, covariance = belief
    for member in work.members:
        n_state, first = member.n_state, member.joint + member.n_tracked
        for i in range(n_state):
            slot = np.uintp(work.slots[first + i])
            state[member.state + i] = work.joint[member.joint + slot]
            row, target = member.spread + slot * member.pitch, member.covariance + i * n_state
            for j in range(n_state):
                covariance[target + j] = work.spread[row + np.uintp(work.slots[first + j])]


@inlined
def _value(work: Filter, member: Member, place: int) -> int:
    """Where in `work.joint` that place of the member's joint vector is."""
    return member.joint + np.uintp(work.slots[member.joint + np.uintp(place)])


@inlined
def _predict(pointer: FramePointer, wiring: Wiring, work: Filter, inputs: Doubles) -> None:
    """Evaluate the step, and find the slopes of one tracked signal of each member at a time."""
    tape, pulls = Tape(work.signals, 1, wiring.n_signals), Tape(work.pulls, 1, wiring.n_signals)
    now, n_rows = wiring.depth * tape.step, np.uintp(0)
    for member in work.members:
        n_rows = max(n_rows, member.n_tracked)
        for entry in range(member.n_state):
            past = np.uintp(place_of(tape, now, wiring.state[member.state + entry]))
            work.signals[past] = work.joint[_value(work, member, member.n_tracked + entry)]
        for signal in range(np.uintp(work.n_inputs)):
            own = _value(work, member, member.n_tracked + member.n_state + signal)
            work.signals[np.uintp(now) + member.input + signal] = work.joint[own] = inputs[signal]
    evaluate(pointer, wiring, tape, now, 1, 1, REMEMBER)
    for row in range(n_rows):
        clear(work.pulls, now, pulls.step)
        for member in work.members:
            if row < member.n_tracked:
                place = np.uintp(now + wiring.tracked[member.tracked + row])
                work.joint[_value(work, member, row)] = work.signals[place]
                work.pulls[place] = 1.0
        pull_back(pointer, wiring, pulls, now, 1, 0)
        for member in work.members:
            if row < member.n_tracked:
                first = member.slopes + row * (member.n_joint - member.n_tracked)
                for entry in range(member.n_state):
                    past = np.uintp(place_of(pulls, now, wiring.state[member.state + entry]))
                    work.slopes[first + entry], work.pulls[past] = work.pulls[past], 0.0
                for signal in range(np.uintp(work.n_inputs)):
                    pull = work.pulls[np.uintp(now) + member.input + signal]
                    work.slopes[first + member.n_state + signal] = pull


@inlined
def _add_row(out: Doubles, to: int, factor: float, source: Doubles, start: int, pitch: int) -> None:
    factors = filled(out, factor)
    for j in range(0, np.intp(pitch), lanes_of(out)):
        place = np.intp(to) + j
        sums = load(out, place) + factors * load(source, np.intp(start) + j)
        store(out, place, sums, lanes_of(out))


@inlined
def _mirror(work: Filter, member: Member, slot: Unsigned) -> None:
    """Copy a row of the covariance to its column."""
    origin, pitch = member.spread, member.pitch
    for i in range(member.n_joint):
        work.spread[origin + i * pitch + slot] = work.spread[origin + slot * pitch + i]


@inlined
def _propagate(work: Filter, member: Member) -> None:
    """With slopes A and covariance P, the joint covariance is [[APAᵀ + noise, AP], [PAᵀ, P]]."""
    n_tracked, n_state, n_joint = member.n_tracked, member.n_state, member.n_joint
    spread, origin, pitch = work.spread, member.spread, member.pitch
    slots = work.slots[member.joint :]
    for place in range(n_tracked + n_state, n_joint):  # An input is known exactly.
        _clear(spread, origin + np.uintp(slots[place]) * pitch, pitch)
        _mirror(work, member, np.uintp(slots[place]))
    for row in range(n_tracked):
        own = origin + np.uintp(slots[row]) * pitch
        _clear(spread, own, pitch)
        for i in range(n_state):
            slope = work.slopes[member.slopes + row * (n_joint - n_tracked) + i]
            if slope:  # Most are zero, if the delays are long.
                source = origin + np.uintp(slots[n_tracked + i]) * pitch
                _add_row(spread, own, slope, spread, source, pitch)
        for other in range(row + np.uintp(1)):
            total = work.process_noise[member.process_noise + row * n_tracked + other]
            first = member.slopes + other * (n_joint - n_tracked)
            for j in range(n_state):
                total += spread[own + np.uintp(slots[n_tracked + j])] * work.slopes[first + j]
            spread[own + np.uintp(slots[other])] = total
        _mirror(work, member, np.uintp(slots[row]))


@inlined
def _variance(work: Filter, member: Member, output: int) -> float:
    slot = np.uintp(work.slots[member.joint + output])
    own = work.spread[member.spread + slot * member.pitch + slot]
    return max(own, 0.0) + work.noise[member.output + output]


@inlined
def _correct(work: Filter, member: Member, output: int, measured: float) -> None:
    spread, column, origin, pitch = work.spread, work.column, member.spread, member.pitch
    gain = 1 / np.sqrt(_variance(work, member, output))
    surprise = (measured - work.joint[_value(work, member, output)]) * gain
    _clear(column, 0, pitch)
    own = origin + np.uintp(work.slots[member.joint + output]) * pitch
    _add_row(column, 0, gain, spread, own, pitch)
    for i in range(member.n_joint):
        work.joint[member.joint + i] += column[i] * surprise
        _add_row(spread, origin + i * pitch, -column[i], column, 0, pitch)


@inner
def _advance(
    pointer: FramePointer, wiring: Wiring, work: Filter, inputs: Doubles, measured: Doubles
) -> None:
    _predict(pointer, wiring, work, inputs)
    for member in work.members:
        _propagate(work, member)
        for output in range(np.uintp(work.n_outputs)):
            work.predicted[member.output + output] = work.joint[_value(work, member, output)]
            work.variances[member.output + output] = _variance(work, member, output)
        for output in range(np.uintp(work.n_outputs)):
            if measured[output] == measured[output]:
                _correct(work, member, output, measured[output])
        for place in range(member.joint, member.joint + member.n_joint):
            work.next_slots[place] = work.slots[member.joint + np.uintp(work.successors[place])]
    for place in range(len(work.slots)):
        work.slots[place] = work.next_slots[place]


@kernel
def follow(
    frame: Frame,
    wiring: Wiring,
    work: Filter,
    inputs: Doubles,
    measured: Doubles,
    period: int,
    before: Belief,
    after: Belief,
    track: Track,
) -> None:
    """Update the states and their covariances, sample by sample. NaN is no measurement.

    The filter starts again from `before` after every `period` samples.
    """
    flags, pointer, n_kept = flush_denormals(), pointer_to(frame), 0
    for sample in range(len(measured)):
        if sample % period == 0:
            _take_up(work, before)
        while n_kept < len(track.wanted) and track.wanted[n_kept] == sample:
            for member in work.members:
                for entry in range(member.n_state):
                    value = work.joint[_value(work, member, member.n_tracked + entry)]
                    track.states[n_kept, member.state + entry] = value
            n_kept += 1
        _advance(pointer, wiring, work, inputs[sample], measured[sample])
        for output in range(len(work.predicted)):
            track.predicted[sample, output] = work.predicted[output]
            track.variances[sample, output] = work.variances[output]
    _put_down(work, after)
    restore_denormals(flags)


@kernel
def step(
    frame: Frame,
    wiring: Wiring,
    work: Filter,
    scaling: Doubles,
    shares: Doubles,
    sample: Doubles,
    before: Belief,
    after: Belief,
) -> bool:
    """`follow` for one sample of inputs and measurements, whose centres and scales are `scaling`.

    The members' mean by `shares` takes the measurements' place. Returns whether it is finite.
    """
    flags, is_finite = flush_denormals(), True
    for place in range(len(sample)):
        sample[place] = (sample[place] - scaling[0, place]) / scaling[1, place]
    _take_up(work, before)
    _advance(pointer_to(frame), wiring, work, sample[: work.n_inputs], sample[work.n_inputs :])
    _put_down(work, after)
    for output in range(work.n_outputs):
        mean, place = 0.0, work.n_inputs + output
        for number, share in enumerate(shares):
            mean += share * work.predicted[number * work.n_outputs + output]
        sample[place] = scaling[0, place] + scaling[1, place] * mean
        is_finite &= abs(sample[place]) < np.inf
    restore_denormals(flags)
    return is_finite
