"""What is kept of one network's training, in bounded memory, and the probe that reads it."""

from dataclasses import dataclass, field
from time import perf_counter, thread_time

import numpy as np
from numpy.typing import ArrayLike

from netwright.core.arrays import Doubles
from netwright.core.events import Inside
from netwright.core.networks.cell import Cell
from netwright.core.networks.network import Network
from netwright.engine.objectives.rows import RowObjective
from netwright.fitting.dynamic.objective import SequenceObjective
from netwright.trainers.minibatch import MiniBatchTrainer
from netwright.views.activities import MAX_SIGNAL
from netwright.views.agreement import sample
from netwright.views.curves import LossCurves, thinned
from netwright.views.live.backdrop import Backdrop, Playback

_GRADIENT_WORK = 2**22  # Products times rows. Beyond it the gradient is that of a sample.
_TIME_FRACTION = 0.02  # Of a training thread, for copying weights and measuring the gradient.
_FRAME = 0.08  # Seconds. A page shows nothing new any faster.
_CURVES = ("training", "validation", "gradient", "rate")


@dataclass(eq=False)
class TrainingRecord:
    """One network's curves and latest weights.

    The training thread replaces the fields and never changes them in place, so a page can read
    them at any time.
    """

    label: str
    number: int = 1  # Among the networks of one fit.
    backdrop: Backdrop | Playback | None = None
    network: Network | Cell | None = None
    epoch: int = 0
    curves: dict[str, Doubles] = field(
        default_factory=lambda: dict.fromkeys(_CURVES, np.empty((2, 0)))
    )
    changes: tuple[int, ...] = ()  # Epochs at which the user stepped in.
    sets_rate: bool = True  # If not, the rate is worked out from the steps.
    version: int = 0

    @property
    def errors(self) -> LossCurves:
        return LossCurves(self.curves["training"], self.curves["validation"])

    def add(self, name: str, epochs: ArrayLike, values: ArrayLike) -> None:
        more = np.array([epochs, values], np.float64).reshape(2, -1)
        self.curves[name] = thinned(np.concatenate([self.curves[name], more], axis=1))
        self.version += 1

    def show(self, network: Network | Cell) -> None:
        self.network = network
        self.version += 1


class Probe:
    """Copies a run's progress into a record, without changing the run or its objective."""

    def __init__(
        self, record: TrainingRecord, inside: Inside, *, copies_losses: bool = True
    ) -> None:
        self.record, self._inside, self._copies_losses = record, inside, copies_losses
        self._first_epoch, self._n_losses, self._n_checks = record.epoch, 0, 0
        self._due, self._measured = 0.0, -1.0
        self._before: tuple[int, Doubles, float] | None = None  # Epoch, parameters and gradient.
        trainer, objective = inside.trainer, inside.objective
        self._network, self._size = objective.layout, len(objective.layout.parameters)
        record.sets_rate = isinstance(trainer, MiniBatchTrainer)
        if isinstance(trainer, MiniBatchTrainer):
            self._top_rate = trainer.top_rate(self._network)
        self._objective: RowObjective | SequenceObjective
        if isinstance(record.backdrop, Playback):
            self._objective = record.backdrop.objective
        else:
            assert isinstance(objective, RowObjective)
            count = max(_GRADIENT_WORK // objective.network.n_products, 32)
            rows = objective.rows[sample(len(objective.rows), count)]
            parts = (objective.table, objective.loss, rows, objective.weight_decay)
            self._objective = RowObjective(objective.network, *parts)

    @property
    def awaits_epoch(self) -> bool:
        """Whether it must see the very next epoch, to measure the length of that step."""
        return self._before is not None

    @property
    def interval(self) -> float:
        """The seconds until it is worth reading again."""
        return 0.0 if self.awaits_epoch else min(max(self._due - perf_counter(), 0.001), _FRAME)

    @property
    def is_over(self) -> bool:
        run = self._inside.run
        return bool(run.stop_reason) or run.epoch >= self._inside.trainer.epochs

    def read(self, *, in_full: bool = False) -> int:
        """Record what is new, and say how many epochs that is."""
        record, run, first = self.record, self._inside.run, self._first_epoch
        start = thread_time()
        losses = run.losses[self._n_losses :]
        if losses and self._copies_losses:
            record.add("training", np.arange(self._n_losses, run.epoch) + first + 1, losses)
        if checks := self._inside.checks[self._n_checks :]:
            epochs, values = zip(*checks, strict=True)
            record.add("validation", np.add(epochs, first), values)
        self._n_losses, self._n_checks = run.epoch, self._n_checks + len(checks)
        record.epoch = first + run.epoch
        with np.errstate(all="ignore"):  # The run may be diverging.
            self._finish_step()
            if in_full or perf_counter() >= self._due:
                self._measure()
                # A young run changes fast. An older one need be read only once a frame.
                wait = max((thread_time() - start) / _TIME_FRACTION, min(run.seconds / 4, _FRAME))
                self._due = perf_counter() + min(wait, 2)  # The time may have gone on compiling.
        return len(losses)

    def _finish_step(self) -> None:
        """Record the rate at which plain gradient descent would take as long a step as the last."""
        run = self._inside.run
        if self._before and run.epoch > self._before[0]:
            (epoch, parameters, gradient), self._before = self._before, None
            if run.epoch == epoch + 1:
                step = np.linalg.norm(run.parameters[: self._size] - parameters)
                self.record.add("rate", self.record.epoch, np.divide(step, gradient))

    def _measure(self) -> None:
        record, trainer, run = self.record, self._inside.trainer, self._inside.run
        parameters = run.parameters[: self._size].astype(np.float64)
        if run.position == self._measured or not abs(parameters).max(initial=0) < MAX_SIGNAL:
            return
        self._measured = run.position
        record.show(self._network.with_parameters(parameters.astype(self._objective.dtype)))
        epoch = self._first_epoch + run.position
        gradient = float(np.linalg.norm(self._objective.value_and_gradient(parameters)[1]))
        record.add("gradient", epoch, gradient)
        if isinstance(trainer, MiniBatchTrainer):
            # Just short of the end, where a schedule may reach 0, which a log axis cannot show.
            done = np.clip([run.position / max(trainer.epochs, 1)], 0, 1 - 1 / (trainer.epochs + 2))
            record.add("rate", epoch, trainer.rates(self._top_rate, done)[0])
        else:
            self._before = run.epoch, parameters, gradient
