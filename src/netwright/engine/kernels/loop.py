"""The time loop: a cell run step after step on many segments at once, and back again."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Floats, Indices
from netwright.engine.kernels.frames import (
    ACCUMULATE,
    GRADIENT,
    REMEMBER,
    UPSTREAM,
    Frame,
    FramePointer,
    call,
    pitch_of,
    pointer_to,
)
from netwright.engine.kernels.jit.marks import inlined, inner, kernel
from netwright.engine.kernels.vectors import (
    filled,
    flush_denormals,
    lanes_of,
    load,
    restore_denormals,
    store,
)

STAGE = np.dtype(
    [
        (name, np.uintp)  # Unsigned, so that indexing does not test for negative numbers.
        for name in ("first_op", "end_op", "first_link", "end_link")
    ]
    + [
        ("source", np.intp),  # First unit of its input in the frame,
        ("target", np.intp),  # and of its output.
        ("signal", np.intp),
        ("width", np.intp),
        ("learns", np.intp),
    ]
)
LINK = np.dtype([("signal", np.intp), ("delay", np.intp)])
SEGMENT = np.dtype(
    [
        ("first", np.intp),  # Samples.
        ("scored", np.intp),  # Those before it only lead in.
        ("end", np.intp),
        ("next_segment", np.intp),  # A segment that takes its last state for a start, or -1.
    ]
)
MOST_SEGMENTS = 64  # Run side by side.


class Wiring(NamedTuple):
    stages: NDArray[np.void]
    links: NDArray[np.void]
    state: NDArray[np.void]
    tracked: Indices  # The outputs, then the other signals that are fed back.
    n_inputs: int
    n_outputs: int
    n_signals: int
    depth: int  # The longest delay.


class Tape(NamedTuple):
    """Signals over time. The rows of one signal at one step lie side by side."""

    values: Floats
    stride: int  # From one signal to the next,
    step: int  # and from one step to the next.


class Course(NamedTuple):
    """Samples, cut into segments. An array with no rows is not read or written."""

    inputs: Floats
    targets: Floats  # NaN where nothing is wanted.
    segments: NDArray[np.void]
    starts: Floats  # Each segment's first state,
    start_gradients: Floats  # and the gradient of the loss by it.
    outputs: Floats
    states: Floats  # Before each sample.


@inlined
def place_of(tape: Tape, now: int, link: np.void) -> int:
    return now + link["signal"] * tape.stride - link["delay"] * tape.step


@inlined
def _move(out: Floats, to: int, source: Floats, start: int, pitch: int, adds: bool) -> None:
    if pitch == 1:
        value = source[np.uintp(start)]
        out[np.uintp(to)] = out[np.uintp(to)] + value if adds else value
        return
    for row in range(0, pitch, lanes_of(out)):
        values = load(source, start + row)
        store(out, to + row, load(out, to + row) + values if adds else values, lanes_of(out))


@inner
def clear(values: Floats, start: int, count: int) -> None:
    for place in range(0, count, lanes_of(values)):
        store(values, start + place, filled(values, 0.0), count - place)


@inner
def evaluate(
    pointer: FramePointer, wiring: Wiring, tape: Tape, now: int, n_steps: int, rows: int, mode: int
) -> None:
    """Run the cell for some steps, reading its links from the tape and writing its signals."""
    values, ops = pointer[0].values, pointer[0].ops
    pitch = pitch_of(values, rows)
    for _ in range(n_steps):
        for stage in wiring.stages:
            unit = stage.source * pitch
            for link in range(stage.first_link, stage.end_link):
                source = place_of(tape, now, wiring.links[link])
                _move(values, unit, tape.values, source, pitch, False)
                unit += pitch
            for op in range(stage.first_op, stage.end_op):
                call(ops[op].forward, (pointer, ops[op], np.intp(rows), np.intp(mode)))
            for unit in range(stage.width):
                signal = now + (stage.signal + unit) * tape.stride
                _move(tape.values, signal, values, (stage.target + unit) * pitch, pitch, False)
        now += tape.step


@inner
def pull_back(
    pointer: FramePointer, wiring: Wiring, pulls: Tape, now: int, rows: int, mode: int
) -> None:
    """Pass the derivatives by the last evaluated step's signals on to those that it read."""
    deltas, ops = pointer[0].deltas, pointer[0].ops
    pitch = pitch_of(deltas, rows)
    for number in range(len(wiring.stages) - 1, -1, -1):
        stage = wiring.stages[number]
        for unit in range(stage.width):
            signal = now + (stage.signal + unit) * pulls.stride
            _move(deltas, (stage.target + unit) * pitch, pulls.values, signal, pitch, False)
        wanted = UPSTREAM | (mode if stage.learns else 0)
        for op in range(np.intp(stage.end_op) - 1, np.intp(stage.first_op) - 1, -1):
            call(ops[op].backward, (pointer, ops[op], np.intp(rows), np.intp(wanted)))
        unit = stage.source * pitch
        for link in range(stage.first_link, stage.end_link):
            target = place_of(pulls, now, wiring.links[link])
            _move(pulls.values, target, deltas, unit, pitch, True)
            unit += pitch


@inlined
def differentiate(
    pointer: FramePointer, wiring: Wiring, pulls: Tape, signal: int, rows: int, mode: int
) -> int:
    """One signal's derivatives by the state and the inputs. Returns the present step's place."""
    now = wiring.depth * pulls.step
    clear(pulls.values, now, pulls.step)
    for link in wiring.state:
        clear(pulls.values, place_of(pulls, now, link), pulls.stride)
    for row in range(pulls.stride):
        pulls.values[now + signal * pulls.stride + row] = 1.0
    pull_back(pointer, wiring, pulls, now, rows, mode)
    return now


@inlined
def tape_of(wiring: Wiring, memory: Floats, rows: int) -> Tape:
    pitch = pitch_of(memory, rows)
    return Tape(memory, pitch, wiring.n_signals * pitch)


@inner
def play(
    pointer: FramePointer, wiring: Wiring, memory: Floats, course: Course, batch: Indices
) -> tuple[Tape, int]:
    """Run the listed segments side by side. Returns their tape, and the longest one's length."""
    tape = tape_of(wiring, memory, len(batch))
    pitch, begin, n_steps = tape.stride, wiring.depth * tape.step, 0
    for number in batch:
        n_steps = max(n_steps, course.segments[number].end - course.segments[number].first)
    for lane in range(pitch):  # Spare lanes and steps repeat the last ones.
        number = batch[min(lane, len(batch) - 1)]
        for entry, link in enumerate(wiring.state):
            memory[place_of(tape, begin + lane, link)] = course.starts[number, entry]
        first, last = course.segments[number].first, course.segments[number].end - 1
        for signal in range(wiring.n_inputs):
            for step in range(n_steps):
                place = begin + step * tape.step + signal * pitch + lane
                memory[np.uintp(place)] = course.inputs[np.uintp(min(first + step, last)), signal]
    evaluate(pointer, wiring, tape, begin, n_steps, len(batch), 0)
    return tape, n_steps


@inner
def read_off(wiring: Wiring, tape: Tape, pulls: Floats, course: Course, batch: Indices) -> float:
    """Store what is asked for, and return ½Σe². The errors go to `pulls`, if it has room."""
    loss = 0.0
    for lane, number in enumerate(batch):
        segment = course.segments[number]
        origin = (wiring.depth - segment.first) * tape.step + lane
        for output in range(wiring.n_outputs):
            signal = origin + wiring.tracked[output] * tape.stride
            for sample in range(segment.scored, segment.end):
                place = np.uintp(signal + sample * tape.step)
                if len(course.outputs):
                    course.outputs[np.uintp(sample), output] = tape.values[place]
                target = course.targets[np.uintp(sample), output] if len(course.targets) else np.nan
                if target == target:
                    error = tape.values[place] - target
                    loss += 0.5 * error * error
                    if len(pulls):
                        pulls[place] = error
        for entry, link in enumerate(wiring.state):
            past = place_of(tape, origin, link)
            if len(course.states):
                for sample in range(segment.scored, segment.end):
                    course.states[sample, entry] = tape.values[past + sample * tape.step]
            if segment.next_segment >= 0:
                course.starts[segment.next_segment, entry] = tape.values[
                    past + segment.end * tape.step
                ]
    return loss


@kernel
def sweep(
    frame: Frame, wiring: Wiring, memory: Floats, course: Course, order: Indices, together: int
) -> float:
    """½Σe² over the listed segments. If the frame has room for a gradient, that is filled too.

    Going back, each step is evaluated again, which costs less than keeping all of its working.
    """
    before, pointer, loss = flush_denormals(), pointer_to(frame), 0.0
    clear(frame.gradient, 0, len(frame.gradient))
    for start in range(0, len(order), together):
        batch = order[start : start + together]
        tape, n_steps = play(pointer, wiring, memory, course, batch)
        size = (wiring.depth + n_steps) * tape.step if len(frame.gradient) else 0
        pulls = Tape(memory[size : 2 * size], tape.stride, tape.step)
        clear(memory, size, size)
        loss += read_off(wiring, tape, pulls.values, course, batch)
        if not size:
            continue
        begin = wiring.depth * tape.step
        for now in range(size - tape.step, begin - 1, -tape.step):
            evaluate(pointer, wiring, tape, now, 1, len(batch), REMEMBER)
            pull_back(pointer, wiring, pulls, now, len(batch), GRADIENT | ACCUMULATE)
        if len(course.start_gradients):
            for lane in range(len(batch)):
                for entry, link in enumerate(wiring.state):
                    pull = pulls.values[place_of(pulls, begin + lane, link)]
                    course.start_gradients[batch[lane], entry] = pull
    restore_denormals(before)
    return loss


@kernel
def apply_rule(rule: int, update: Any, rate: float, step: int) -> None:
    """One step of a mini-batch rule, from the gradient that is in `update`."""
    before = flush_denormals()
    call(rule, (pointer_to(update), rate, step))
    restore_denormals(before)
