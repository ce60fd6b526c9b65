"""The error of a cell in free run or at its fixed points, as a function of its free parameters."""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import DTypeLike, NDArray

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import DivergenceError
from netwright.core.memory import require_memory
from netwright.core.networks.cell import Cell
from netwright.core.parallel import stop_if_cancelled
from netwright.engine import callbacks
from netwright.engine.kernels import loop, marquardt, sensitivities
from netwright.engine.kernels.cholesky import factor_memory
from netwright.engine.kernels.frames import Frame
from netwright.engine.kernels.machine import buffer
from netwright.engine.kernels.sensitivities import KEPT_ROWS, STEPS, Workspace
from netwright.engine.objectives.protocol import Capability, Limit, Offer
from netwright.engine.program import whole_vectors
from netwright.engine.time_loop import SETTLING_TOLERANCE, TimeLoop, held_segments
from netwright.fitting.dynamic.recordings import Recordings, spans_of
from netwright.trainers import LevenbergMarquardt, Run

_TAPE_NUMBERS = 2**20  # More segments side by side would spill the tape out of the cache.
_SAMPLES_PER_WEIGHT = 200  # More would not improve the Gauss-Newton matrix.
_SLICE_WORK = 2**30  # Products in a call of the compiled trainer: some hundredths of a second.

RECORDINGS = Offer(
    Limit(
        Capability.LAYERS
        | Capability.ROW_ACCESS
        | Capability.CLASSES
        | Capability.NUMERIC_TARGETS
        | Capability.HELD_OUT_ROWS,
        "Only the rows of a table allow {what}. For recordings use `trainer=lm`, or plain adam, "
        "lbfgs or rprop.",
    ),
    Limit(
        Capability.MINI_BATCH_HANDOVER,
        "On recordings, only full-batch trainers can follow one another.",
    ),
)


class SequenceObjective:
    """E = L·exp(Σ strength·w²/N), where L is the mean of ½e² over the N scored samples.

    Its minimum is the most probable model when the size of the noise is unknown, so one strength
    suits clean and noisy recordings alike. Each segment runs from its row of `starts`. With
    `free_starts`, changes to those follow the cell's parameters (multiple shooting).

    It owns working memory, so it serves one thread at a time.
    """

    offers = RECORDINGS

    def __init__(
        self,
        cell: Cell,
        data: Recordings,
        segments: NDArray[np.void],
        starts: Floats,
        strengths: Doubles | float = 0.0,
        *,
        free_starts: bool = False,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self.cell, self.dtype = cell, np.dtype(dtype)
        self._loop = cell.loop if self.dtype == np.float64 else TimeLoop(cell, dtype)
        self.data, self.segments, self.starts = data, segments, starts
        own = cell.parameters
        self._n_weights = len(own)
        self._n_free = len(cell.state) - cell.n_past_inputs if free_starts else 0
        self.size = self._n_weights + self._n_free * len(segments)
        self.parameters = np.append(own, np.zeros(self.size - self._n_weights, own.dtype))

        n_measured = data.n_measured
        self.counts = n_measured[segments["end"]] - n_measured[segments["scored"]]
        self.n_scored = max(int(self.counts.sum()), 1)
        self._strengths = np.zeros(self.size)
        self._strengths[: self._n_weights] = strengths / self.n_scored
        # A start affects a few samples and a weight affects all, yet one damping must suit both.
        self._start_scale = np.sqrt(self.n_scored / 20)

        self._longest = int(np.max(segments["end"] - segments["first"]))
        fitting = _TAPE_NUMBERS // (self._longest * cell.n_signals) // 8 * 8
        self._together = min(len(segments), max(min(fitting, 32), 8))
        none = np.empty((0, 0), dtype)
        inputs, targets = (np.asarray(part, dtype) for part in (data.inputs, data.outputs))
        self._course = loop.Course(
            inputs, targets, segments, starts.astype(dtype), none, none, none
        )
        self._frame = self._loop.frame(cell.weights, max(self._together, STEPS))
        self._tape = self._loop.tape(2 * (self._longest + self._loop.wiring.depth), self._together)
        self._all = np.arange(len(segments))
        self._owners = cell.owners[self._loop.order[: self._loop.n_learning]]
        self._has_one_weight_each = np.array_equal(self._owners, np.arange(len(self._owners)))

    @property
    def layout(self) -> Cell:
        return self.cell

    @property
    def decayed(self) -> NDArray[np.bool_]:
        return np.ones(self.size, bool)

    @property
    def n_segments(self) -> int:
        return len(self.segments)

    def _set(self, parameters: Floats) -> None:
        weights, param_index = self._frame.weights[: len(self._owners)], self._owners
        if self._has_one_weight_each:
            weights[:] = parameters[: self._n_weights]
        else:
            np.copyto(weights, parameters[param_index], where=param_index >= 0)
        if n_free := self._n_free:
            changes = self._start_scale * parameters[self._n_weights :].reshape(-1, n_free)
            self._course.starts[:, -n_free:] = self.starts[:, -n_free:] + changes

    def _by_parameter(self, by_weight: Floats) -> Floats:
        """Sum the first axis over the frame's weights that each parameter sets."""
        if self._has_one_weight_each:
            return by_weight
        whole = np.zeros((len(self.cell.weights), *by_weight.shape[1:]))
        whole[self._loop.order[: len(by_weight)]] = by_weight
        return self.cell.sum_by_parameter(whole)

    def _blocks(self, numbers: Indices, size: int) -> Iterator[Indices]:
        for start in range(0, len(numbers), size):
            stop_if_cancelled()
            yield numbers[start : start + size]
            callbacks.raise_pending()

    def _sweep(self, frame: Frame, course: loop.Course, numbers: Indices) -> float:
        return loop.sweep(frame, self._loop.wiring, self._tape, course, numbers, self._together)

    @functools.cached_property
    def _learning(self) -> tuple[Frame, loop.Course]:
        by_start = np.empty(self.starts.shape if self._n_free else (0, 0), self.dtype)
        frame = self._frame._replace(gradient=buffer(len(self._owners), self.dtype))
        return frame, self._course._replace(start_gradients=by_start)

    @functools.cached_property
    def _block_size(self) -> int:
        work = self._together * self._longest * (len(self.cell.weights) + 100)
        return self._together * (2**27 // work + 1)

    def loss(self, parameters: Floats) -> float:
        """L, without the penalty."""
        self._set(parameters)
        blocks = self._blocks(self._all, self._block_size)
        return sum(self._sweep(self._frame, self._course, b) for b in blocks) / self.n_scored

    def errors(self, parameters: Floats) -> Doubles:
        """Each scored sample's output less its target, and NaN for the others."""
        self._set(parameters)
        outputs = np.full(self._course.targets.shape, np.nan, self.dtype)
        for block in self._blocks(self._all, self._block_size):
            self._sweep(self._frame, self._course._replace(outputs=outputs), block)
        return np.asarray(outputs - self._course.targets, np.float64)

    def batch_gradient(self, parameters: Floats, segments: Indices) -> tuple[float, Doubles]:
        self._set(parameters)
        frame, course = self._learning
        total = self._sweep(frame, course, segments)
        sums = self._by_parameter(frame.gradient[: len(self._owners)])
        count = max(self.counts[segments].sum(), 1)
        return total, (sums + total * self.penalty(parameters)[1]) / count

    def penalty(self, parameters: Floats) -> tuple[float, Doubles]:
        """The factor on L, and the gradient of its logarithm."""
        pull = self._strengths * parameters
        return math.exp(min(float(pull @ parameters), 100)), 2 * pull

    def value(self, parameters: Floats) -> float:
        value = self.loss(parameters) * self.penalty(parameters)[0]
        return np.inf if math.isnan(value) else value

    def values(self, points: Doubles) -> Doubles:
        return np.array([self.value(point) for point in points])

    def _penalised(self, parameters: Floats, total: float, sums: Doubles) -> tuple[float, Doubles]:
        factor, pull = self.penalty(parameters)
        scale = factor / self.n_scored
        return (np.inf if math.isnan(total) else total * scale), (sums + total * pull) * scale

    def _back_propagate(self, parameters: Floats, course: loop.Course) -> tuple[float, Doubles]:
        """½Σe² against the course's targets, and its gradient by all parameters."""
        self._set(parameters)
        frame, total, gradient = self._learning[0], 0.0, np.zeros(self.size)
        for block in self._blocks(self._all, self._block_size):
            total += self._sweep(frame, course, block)
            gradient[: self._n_weights] += self._by_parameter(frame.gradient[: len(self._owners)])
        if self._n_free:
            by_start = course.start_gradients[:, -self._n_free :]
            gradient[self._n_weights :] = self._start_scale * by_start.ravel()
        return total, gradient

    def value_and_gradient(self, parameters: Floats) -> tuple[float, Doubles]:
        """By back-propagation through time."""
        return self._penalised(parameters, *self._back_propagate(parameters, self._learning[1]))

    def gradient_of(self, parameters: Floats, errors: Doubles, instead: Doubles) -> Doubles:
        """The gradient of L if its `errors` at these parameters were other ones: Jᵀ·instead."""
        course = self._learning[1]
        course = course._replace(targets=course.targets + errors - instead)
        gradient = self._back_propagate(parameters, course)[1]
        return gradient * self.penalty(parameters)[0] / self.n_scored

    @functools.cached_property
    def _workspace(self) -> tuple[Frame, Workspace]:
        cell, wiring, n_weights = self.cell, self._loop.wiring, len(self._owners)
        require_memory(
            48 * max(n_weights, self.size) ** 2,
            f"The Gauss-Newton matrix of {n_weights:,} weights",
            'Choose fewer units, or `trainer="adam"`.',
        )
        fed_back, n_tracked = cell.state[cell.n_past_inputs :], len(cell.tracked)
        window = n_tracked * max((delay for _, delay in fed_back), default=0)
        columns = [window - delay * n_tracked + cell.tracked.index(s) for s, delay in fed_back]
        pitch = whole_vectors(n_weights + 1 + self._n_free) + 8  # Off the cache's own stride.
        sizes = (
            wiring.n_signals * (wiring.depth + self._longest + STEPS),
            wiring.n_signals * (wiring.depth + 1) * STEPS,
            STEPS * n_tracked * window,
            (window + STEPS * n_tracked) * pitch,
            KEPT_ROWS * pitch,
            pitch * pitch,
            len(self._all) * self._n_free * pitch,
        )
        indices = np.array(columns, np.intp), np.arange(n_weights)
        memory = (buffer(size, self.dtype) for size in sizes)
        frame = self._frame._replace(jacobian=buffer(n_weights * STEPS, self.dtype))
        return frame, Workspace(n_weights, self._n_free, pitch, window, *indices, *memory)

    @functools.cached_property
    def _sample(self) -> Indices:
        """The segments that estimate the Gauss-Newton matrix. Only the gradient must be exact."""
        count = len(self._all)
        wanted = max(round(count * _SAMPLES_PER_WEIGHT * self.size / self.n_scored), 8)
        if self._n_free or 2 * wanted > count:
            return self._all
        return (2 * np.arange(wanted) + 1) * count // (2 * wanted)

    def gauss_newton(self, parameters: Floats) -> tuple[float, Doubles, Doubles]:
        """The value, the gradient, and a matrix whose lower triangle is the Gauss-Newton one."""
        (frame, space), n_weights, n_free = self._workspace, self._n_weights, self._n_free
        self._set(parameters)
        space.matrix[:] = 0
        wiring, error = self._loop.wiring, space.n_weights
        for batch in self._blocks(self._sample, self._together):
            sensitivities.gauss_newton(frame, wiring, self._tape, self._course, batch, space)
        square = space.matrix[: space.pitch**2].reshape(space.pitch, -1)
        by_weights, matrix = square[:error, :error], np.zeros((self.size, self.size))
        if not self._has_one_weight_each:
            by_weights = np.tril(by_weights) + np.tril(by_weights, -1).T
        matrix[:n_weights, :n_weights] = self._by_parameter(self._by_parameter(by_weights).T).T
        sums = np.zeros(self.size)
        sums[:n_weights] = self._by_parameter(square[error, :error])
        if n_free:
            rows = space.start_rows[: (self.size - n_weights) * space.pitch]
            rows = self._start_scale * rows.reshape(-1, space.pitch)
            matrix[n_weights:, :n_weights] = self._by_parameter(rows[:, :error].T).T
            sums[n_weights:] = rows[:, error]
            own = np.arange(n_weights, self.size).reshape(-1, n_free, 1)
            blocks = self._start_scale * rows[:, error + 1 : error + 1 + n_free]
            matrix[own, own.swapaxes(1, 2)] = blocks.reshape(-1, n_free, n_free)
        if self._sample is self._all:
            value, gradient = self._penalised(parameters, float(square[error, error]) / 2, sums)
        else:
            value, gradient = self.value_and_gradient(parameters)
        matrix *= self.penalty(parameters)[0] / max(self.counts[self._sample].sum(), 1)
        matrix.flat[:: self.size + 1] += 2 * value * self._strengths
        return value, gradient, matrix

    def marquardt(self, trainer: LevenbergMarquardt, rng: np.random.Generator) -> Run:
        """The trainer's run from `parameters`, in compiled code if a step is short."""
        work = self.n_scored * (self._n_weights**2 + 4000) + self.size**3
        if self._sample is not self._all or work > _SLICE_WORK:
            return trainer.start(self, self.parameters, rng)
        frame, space = self._workspace
        problem = marquardt.Problem(
            self._owners,
            self._strengths,
            np.ascontiguousarray(self.starts, np.float64),
            float(self._start_scale),
            self.n_scored,
            self._all,
            self._together,
        )
        parts = (frame, self._loop.wiring, self._tape, self._course, space, problem)
        descend = functools.partial(marquardt.descend, *parts)
        return _CompiledRun(descend, self.parameters, trainer, n_at_a_time=_SLICE_WORK // work)


class _CompiledRun(Run):
    def __init__(
        self,
        descend: Callable[[marquardt.Descent, Doubles], int],
        parameters: Floats,
        trainer: LevenbergMarquardt,
        n_at_a_time: int,
    ) -> None:
        super().__init__(np.array(parameters, np.float64))
        self._descend, self._n_at_a_time, size = descend, n_at_a_time, len(parameters)
        factor, factor_pitch = factor_memory(size)
        self._descent = marquardt.Descent(
            parameters=self.parameters,
            damping=np.array([float(trainer.damping)]),
            tolerance=float(trainer.tolerance),
            trial=np.empty(size),
            gradient=np.empty(size),
            matrix=np.empty((size, size)),
            diagonal=np.empty(size),
            factor=factor,
            factor_pitch=factor_pitch,
            step=buffer(size, np.float64),
        )

    def advance(self, until_epoch: int) -> None:
        values = np.empty(min(until_epoch - self.epoch, self._n_at_a_time))
        n_done = self._descend(self._descent, values)
        callbacks.raise_pending()
        self.losses += values[:n_done].tolist()
        if n_done < len(values):
            self.stop_reason = "no step lowers the loss"


class SettledObjective(SequenceObjective):
    """The error at each row's fixed point (Almeida 1987; Pineda 1987).

    The state is relaxed from zero. Going back through steps that all stand at the fixed point is
    then the relaxation z = Wᵀ(φ′⊙z) + e of the error network, which converges as fast as the
    state did. Weights under which a row does not settle in `n_steps` have an infinite loss.
    """

    def __init__(
        self, cell: Cell, rows: Recordings, n_steps: int, strengths: Doubles | float
    ) -> None:
        count, width = len(rows.inputs), rows.inputs.shape[1] + rows.outputs.shape[1]
        what = f"Holding {count:,} rows for {n_steps:,} steps"
        require_memory(16 * count * n_steps * width, what, "Choose a shorter `horizon=`.")
        inputs, outputs = (np.repeat(part, n_steps, axis=0) for part in (rows.inputs, rows.outputs))
        data = Recordings(inputs, outputs, spans_of([len(inputs)]))
        starts = np.zeros((count, len(cell.state)))
        super().__init__(cell, data, held_segments(count, n_steps), starts, strengths)

    def _sweep(self, frame: Frame, course: loop.Course, numbers: Indices) -> float:
        course.starts[numbers] = 0
        super()._sweep(self._frame, self._course, numbers)
        relaxed = course.starts[numbers]
        loss = super()._sweep(frame, course, numbers)
        moved = np.abs(course.starts[numbers] - relaxed).max(initial=0)
        return loss if moved < SETTLING_TOLERANCE else np.nan

    def gauss_newton(self, parameters: Floats) -> tuple[float, Doubles, Doubles]:
        self.loss(parameters)  # Leaves each start at its fixed point.
        return super().gauss_newton(parameters)

    def marquardt(self, trainer: LevenbergMarquardt, rng: np.random.Generator) -> Run:
        return trainer.start(self, self.parameters, rng)  # The kernel knows nothing of settling.


def require_settling(cell: Cell, rows: Recordings, n_steps: int) -> None:
    if not np.isfinite(SettledObjective(cell, rows, n_steps, strengths=0.0).value(cell.parameters)):
        raise DivergenceError(
            f"The network does not settle within {n_steps:,} steps. Allow a longer `horizon=`, or "
            "train with `trainer=lm` or a lower learning rate."
        )
