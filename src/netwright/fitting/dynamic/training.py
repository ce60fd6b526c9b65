"""Training one cell: its initialisation, and then stages on free runs that grow longer."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.models.dynamic import WARM_UP
from netwright.core.networks.cell import unsummed, with_outputs_measured
from netwright.core.networks.filtered_cell import FilteredCell
from netwright.engine.time_loop import SETTLING_STEPS
from netwright.fitting.dynamic import linear_path
from netwright.fitting.dynamic.classical import classical
from netwright.fitting.dynamic.design import Design
from netwright.fitting.dynamic.kalman import fit_filter, states_at
from netwright.fitting.dynamic.minimising import INTERRUPTIONS, SearchProgress, minimise
from netwright.fitting.dynamic.objective import SequenceObjective, SettledObjective
from netwright.fitting.dynamic.recordings import Recordings
from netwright.fitting.dynamic.stability import is_stable, largest_pole, path_radius
from netwright.trainers import Adam, Trainer

MAX_HORIZON = 32_768  # Bounds the tape's memory.
FEW_SAMPLES = 3000  # Up to here every fold is held out in turn. Beyond, one is enough.
TRUNCATION = 32  # The usual horizon of a mini-batch trainer.
MAX_LM_WEIGHTS = 700  # Parameters, beyond which the automatic trainer is Adam.
_MAX_FREE_STARTS = 100
_LONG_SEGMENT = 1024
_MAX_REPAIRS, _FIRMER = 3, 10.0
_MAX_LOG_GROWTH = 4.0  # Over a whole recording.
# Stages up to these horizons only prepare the next, on a short recording and on a long one.
_FIRST_HORIZON, _EARLY_HORIZON = 16, 128


@dataclass(frozen=True)
class TrainingOptions:
    """How the user wants every model to be trained. None leaves the choice to the fit."""

    trainer: Trainer | None = None
    horizon: int | None = None
    open_loop: bool = False
    labels: bool = False  # Whether the outputs are classes, which are never fed to the filter.
    settles: bool = False  # Whether each sample is a pattern, held until the network is at rest.


@dataclass(frozen=True)
class TrainedCell:
    """One network after some stages of training."""

    design: Design
    member: FilteredCell
    strengths: Doubles  # Of the penalty on each parameter.
    horizon: int = 1
    is_longest: bool = False  # Whether more data would have made that horizon longer.
    losses: tuple[float, ...] = ()
    has_converged: bool = False  # At that horizon.
    stopped: bool = False  # By a callback, or a loss that is not finite.

    @functools.cached_property
    def slowest_pole(self) -> float:
        """Its size, at the mean state of training."""
        return largest_pole(self.member.cell, self.member.rest)

    @functools.cached_property
    def has_silent_units(self) -> bool:
        """Whether the penalty has switched off all hidden units, which leaves a linear model."""
        weights = self.member.cell.parameters
        has_path = bool(
            self.design.hidden
            and self.strengths.any()
            and not self.design.is_classical
            and self.design.reads != "speed"
        )
        return has_path and self.strengths @ weights**2 < 1e-3 * self.design.strength


# Linear models of one set of spans, by their design and whether they model increments.
LinearStarts = dict[tuple[Design, bool], FilteredCell]


class HorizonCurriculum:
    """Trains cells in stages, on free runs that grow longer. It serves one thread.

    Those that train on the same spans may share their `linear_starts`.
    """

    def __init__(
        self,
        data: Recordings,
        options: TrainingOptions,
        rng: np.random.Generator,
        progress: SearchProgress | None = None,
        linear_starts: LinearStarts | None = None,
    ) -> None:
        self._linear_starts = {} if linear_starts is None else linear_starts
        self._data, self._options, self._rng, self._progress = data, options, rng, progress
        self._longest = min(max(span.length for span in data.spans), MAX_HORIZON)
        self._is_short = data.n_samples <= FEW_SAMPLES  # A filter then costs as much as a stage.

    def stages(self, design: Design) -> Iterator[TrainedCell]:
        """The model after each stage that the options allow it to end with."""
        trained, options = self._start(design), self._options
        horizons = self.horizons(trained)
        for horizon in horizons:
            if trained.has_converged and horizon == trained.horizon:
                return
            trained = self.train_stage(trained, horizon, 15 if horizon < horizons[-1] else 30)
            trained = replace(trained, is_longest=horizon == horizons[-1])
            # A drift that a short run cannot see adds up in a long one.
            may_be_short = options.horizon is None and not (design.increments and design.dead_times)
            if may_be_short or trained.is_longest or trained.stopped:
                yield trained
            if trained.stopped:
                return

    def widened(self, trained: TrainedCell, width: int) -> TrainedCell:
        """The same model with more hidden units, ready to be trained further."""
        wide = self._start(replace(trained.design, hidden=(width,)))
        cell = linear_path.grown(trained.member.cell, wide.member.cell, self._rng)
        member = replace(trained.member, cell=cell, peaks=wide.member.peaks)
        return replace(trained, design=wide.design, member=member, strengths=wide.strengths)

    def _trainer_for(self, trained: TrainedCell) -> Trainer | None:
        is_large = len(trained.strengths) > MAX_LM_WEIGHTS
        return self._options.trainer or (Adam(schedule="cosine", epochs=300) if is_large else None)

    def horizons(self, trained: TrainedCell) -> list[int]:
        """The length of the free runs in each stage."""
        design, options, trainer = trained.design, self._options, self._trainer_for(trained)
        if options.open_loop:
            return [1]
        if options.settles:
            n_rounds = 1 if trainer else 3
            return [options.horizon or SETTLING_STEPS] * n_rounds
        if trainer and trainer.uses_batches:
            return [min(options.horizon or TRUNCATION, self._longest)]
        is_driven = bool(self._data.inputs.shape[1])
        last = min(options.horizon or (MAX_HORIZON if is_driven else 64), self._longest)
        if not (options.horizon or design.increments or self._is_slow):
            last = min(last, _LONG_SEGMENT)
        steps = [16, 128, 1024] if is_driven else [4, 16]
        if is_driven and (design.is_classical or not design.hidden):
            steps = [] if design.is_classical else [64]
        steps = [step for step in steps if 2 * step <= last]
        if design.kind == "narx" and not design.starts_from_free_run:
            steps.insert(0, 1)  # The open loop.
        horizons = [step for step in steps if step < last] + [last]
        if design.hidden and not trainer:
            horizons.append(last)  # Stopping halfway is one more choice, where data are few.
        return horizons

    @property
    def _is_slow(self) -> bool:
        return 10 * self._data.memory > _LONG_SEGMENT

    def _start(self, design: Design) -> TrainedCell:
        data, scales = self._training_data(design)
        if design.is_classical:
            untrained = classical(design, data.inputs.shape[1], data.outputs.shape[1], self._rng)
        elif design.kind == "narx":
            linear = self._linear(design, data) if design.starts_from_free_run else None
            slopes = linear_path.slopes_of(linear.cell) if linear else None
            untrained = linear_path.narx(design, data, self._rng, slopes)
        else:
            untrained = linear_path.state_space(design, data, self._linear(design, data), self._rng)
        if design.freezes_poles:
            untrained = linear_path.with_poles_frozen(untrained, design)
        member = FilteredCell.untrained(untrained.cell)
        if design.increments:
            member = member.summed(scales)
        if self._options.labels:
            member = replace(
                member,
                rest_covariance=0 * member.rest_covariance,
                process_noise=0 * member.process_noise,
            )
        trained = TrainedCell(design, member, design.strength * untrained.strengths)
        return self._with_filter(trained) if design.starts_from_free_run else trained

    def _linear(self, design: Design, data: Recordings) -> FilteredCell:
        """The linear NARX with the same lags. Designs that are tried on the same spans share it."""
        linear = Design(
            order=design.order,
            dead_times=design.dead_times,
            n_taps=design.n_taps,
            idle_inputs=design.idle_inputs,
            given_output_lags=design.given_output_lags,
            given_input_lags=design.given_input_lags,
        )
        key = (linear, design.increments)
        if key not in self._linear_starts:
            curriculum = HorizonCurriculum(data.thinned(8000), TrainingOptions(), self._rng)
            *_, trained = curriculum.stages(linear)
            self._linear_starts[key] = trained.member
        return self._linear_starts[key]

    def _training_data(self, design: Design) -> tuple[Recordings, Doubles]:
        """What the cell's own outputs should be, and the scale that takes them to the data's."""
        if not design.increments:
            return self._data, np.ones(self._data.outputs.shape[1])
        return self._data.changes

    def _with_filter(self, trained: TrainedCell) -> TrainedCell:
        if self._options.labels or self._options.settles:
            return trained
        member = fit_filter(trained.member, self._data, trained.design, quickly=self._is_short)
        return replace(trained, member=member)

    def stabilised(self, trained: TrainedCell) -> TrainedCell | None:
        """The model if it is stable, or else a repaired one, or None if the repair fails.

        The linear path's poles are moved into the unit circle and frozen. Unbounded units can still
        make it unstable, and are then penalised more and more.
        """
        design, data = trained.design, self._data
        if is_stable(trained.member.cell, design, data):
            return trained
        if (
            design.is_classical
            or trained.stopped
            or not (repaired := self._on_stable_path(trained))
        ):
            return None
        for _ in range(_MAX_REPAIRS if design.hidden else 0):
            if is_stable(repaired.member.cell, design, data):
                return repaired
            firmer = replace(repaired, strengths=_FIRMER * repaired.strengths)
            repaired = self.train_stage(firmer, trained.horizon, 15)
        return repaired if is_stable(repaired.member.cell, design, data) else None

    def _on_stable_path(self, trained: TrainedCell) -> TrainedCell | None:
        design, cell = trained.design, trained.member.cell
        radius = path_radius(unsummed(cell) if design.increments else cell)
        # A linear model has no units to take over. If it grows fast, so did the plant.
        grows_fast = self._longest * np.log(max(radius, 1)) > _MAX_LOG_GROWTH
        if not design.hidden and cell.n_inputs and grows_fast:
            return None
        memory = self._training_data(design)[0].memory if design.hidden else 10 * self._longest
        if radius <= (wanted := 1 - 0.5 / memory) or (design.freezes_poles and radius < 1):
            return trained
        cell, is_free = linear_path.with_poles_scaled(cell, design, wanted / radius)
        member, strengths = replace(trained.member, cell=cell), trained.strengths[is_free]
        held = replace(trained, member=member, strengths=strengths)
        for horizon in [h for h in self.horizons(held) if h < trained.horizon] + [trained.horizon]:
            held = self.train_stage(held, horizon, 15)
        return held

    def train_stage(self, trained: TrainedCell, horizon: int, n_steps: int) -> TrainedCell:
        """The model after one more stage, of `n_steps` unless the user has given a trainer."""
        trainer, cell = self._trainer_for(trained), trained.member.cell
        # While the error is still large, the full penalty would silence the hidden units for good.
        strengths = trained.strengths * (1 if trained.losses or trainer else 0.1)
        objective: SequenceObjective
        if self._options.settles:
            objective = SettledObjective(cell, self._data, horizon, strengths)
        elif horizon == 1 and trained.design.kind == "narx":
            objective = self._open_loop(replace(trained, strengths=strengths), trainer)
        else:
            objective = self._free_run(replace(trained, strengths=strengths), horizon, trainer)
        early = _FIRST_HORIZON if self._is_short else _EARLY_HORIZON
        leads_up = horizon <= early and horizon < self.horizons(trained)[-1]
        run = minimise(objective, n_steps, self._rng, self._progress, trainer, roughly=leads_up)
        if not run:
            return replace(trained, stopped=True)
        cell = cell.with_parameters(run.parameters[: len(trained.strengths)].astype(np.float64))
        # On a short recording, the filter is fitted after the first stage and one more.
        is_due = not trained.losses or (
            trained.horizon < horizon <= _EARLY_HORIZON and not leads_up
        )
        trained = replace(
            trained,
            member=replace(trained.member, cell=cell),
            horizon=horizon,
            losses=(*trained.losses, *run.losses),
            has_converged=bool(run.stop_reason),
            stopped=run.stop_reason in INTERRUPTIONS,
        )
        return self._with_filter(trained) if is_due or not self._is_short else trained

    def _open_loop(self, trained: TrainedCell, trainer: Trainer | None) -> SequenceObjective:
        """One step ahead from measured outputs, which makes the samples rows of a table."""
        data, cell = self._training_data(trained.design)[0], trained.member.cell
        cell = with_outputs_measured(unsummed(cell) if trained.design.increments else cell)
        data = replace(data, inputs=np.hstack([data.inputs, data.interpolated]))
        signals, delays = np.array(cell.state, np.intp).reshape(-1, 2).T
        margin = delays.max(initial=0) + trained.design.increments
        is_batched = trainer is not None and trainer.uses_batches
        segments = data.segments(1 if is_batched else 128, margin=margin)
        starts = data.inputs[segments["first"][:, None] - delays, signals]
        dtype = trainer.precision if trainer and is_batched else "float64"
        return SequenceObjective(cell, data, segments, starts, trained.strengths, dtype=dtype)

    def _free_run(
        self, trained: TrainedCell, horizon: int, trainer: Trainer | None
    ) -> SequenceObjective:
        data, member, design = self._data, trained.member, trained.design
        # A recording's first samples only serve to find the state, unless that is zero by rule.
        needed = max(member.cell.depth, design.least_warm_up(data.outputs.shape[1]))
        margin = 0 if design.is_classical else needed + min(4, self._longest // 16)
        if design.is_classical and self._longest >= 4 * WARM_UP and not self._options.labels:
            data = data.after(WARM_UP // 2)
        if trainer and trainer.uses_batches:
            segments = data.segments(horizon, margin=margin)
            is_new = np.isin(segments["first"][1:], data.origins)
            joined = np.flatnonzero((segments["first"][1:] == segments["end"][:-1]) & ~is_new)
            segments["next_segment"][joined] = joined + 1
            starts = states_at(member, data, segments["first"], unfiltered=design.is_classical)
            parts = (member.cell, data, segments, starts, trained.strengths)
            return SequenceObjective(*parts, dtype=trainer.precision)
        segments = data.segments(horizon, margin=margin)
        n_free = len(segments) * (len(member.cell.state) - member.cell.n_past_inputs)
        is_free = not design.is_classical and n_free <= min(_MAX_FREE_STARTS, data.n_samples / 16)
        if design.is_classical or (horizon >= 8 * WARM_UP and not is_free):
            # The start's error must have died away, even where the noise is a thousandth.
            lead = WARM_UP
            if not design.is_classical:
                lead = max(lead, min(horizon, _LONG_SEGMENT) // 8)
            segments = data.segments(horizon, lead=lead, margin=margin)
        starts = states_at(member, data, segments["first"], unfiltered=design.is_classical)
        if data.saturation:
            data = data.with_limits_missed_by(member.cell.loop.play(data.inputs, segments, starts))
        parts = (member.cell, data, segments, starts, trained.strengths)
        return SequenceObjective(*parts, free_starts=is_free)
