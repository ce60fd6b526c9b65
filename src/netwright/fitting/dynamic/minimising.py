"""One stage of training: the choice of its trainer, and the reports on its progress."""

import math
import threading
from collections.abc import Sequence

import numpy as np

from netwright.core import events
from netwright.core.events import Callback, Meter
from netwright.fitting.dynamic.geodesic import GeodesicLM
from netwright.fitting.dynamic.objective import SequenceObjective
from netwright.trainers import LevenbergMarquardt, Run, Trainer
from netwright.trainers.loop import Monitor, run_training, tell_callbacks

_COSTLY_MATRIX = 10**8  # Multiplications for a Gauss-Newton matrix, from which `GeodesicLM` pays.
_ROUGH_TOLERANCE = 10  # Times the usual tolerance, for a stage that only prepares the next.
_ASKED, _NOT_FINITE = INTERRUPTIONS = "a callback asked", "the loss is not finite"


class SearchProgress:
    """Numbers each stage of each network as it starts, and reports on one at a time."""

    def __init__(self, callbacks: Sequence[Callback], n_expected: int) -> None:
        self._watchers, self._others = events.parted(callbacks)
        self._n_expected = n_expected
        self._lock, self._count = threading.Lock(), 0
        self._has_listener = not all(isinstance(each, Meter) for each in self._others)

    @property
    def wants_each_epoch(self) -> bool:
        """A meter shows only the work done, and a watcher says when it needs the next epoch."""
        return self._has_listener or any(each.is_stepping for each in self._watchers)

    def announce(self, inside: events.Inside) -> int:
        """Show watchers a run that is about to start, and give it its number."""
        with self._lock:
            number, self._count = self._count, self._count + 1
        events.show_inside(self._watchers, inside)  # They may wait, so not under the lock.
        return number

    def report(self, number: int, run: Run) -> bool:
        """Whether a callback asks this run to stop."""
        with self._lock:
            # A search does not know its own length, so the fraction only approaches one.
            fraction = float(np.tanh((self._count - 1) / self._n_expected))
            stop = tell_callbacks(self._others, number, run, fraction)
        return tell_callbacks(self._watchers, number, run, fraction) or stop


class _StageMonitor(Monitor):
    """Reports on one stage, and ends it if a callback asks or the loss is not finite."""

    def __init__(self, progress: SearchProgress | None, inside: events.Inside) -> None:
        self._progress = progress
        self._number = progress.announce(inside) if progress else 0

    def next_pause(self, run: Run) -> int | None:
        return run.epoch + 1 if self._progress and self._progress.wants_each_epoch else None

    def after_slice(self, run: Run) -> None:
        if self._progress and self._progress.report(self._number, run):
            run.stop_reason = _ASKED
        elif run.losses and not math.isfinite(run.losses[-1]):
            run.stop_reason = _NOT_FINITE


def minimise(
    objective: SequenceObjective,
    n_steps: int,
    rng: np.random.Generator,
    progress: SearchProgress | None,
    trainer: Trainer | None = None,
    *,
    roughly: bool = False,
) -> Run | None:
    """Run the trainer, or else `n_steps` of Levenberg-Marquardt, with a looser stop if `roughly`.

    Returns None if the loss at the start is not finite.
    """
    if not np.isfinite(value := objective.value(objective.parameters)):
        return None
    if trainer:
        run = trainer.start(objective, objective.parameters, rng)
    else:
        # A smaller fall in the loss would add less than a fortieth to the log-likelihood.
        tolerance = min(max(0.05 / objective.n_scored, 1e-5), 1e-3) * (
            _ROUGH_TOLERANCE if roughly else 1
        )
        damping = min(max(value, 1e-12), 1.0)
        if objective.cell.parameters.size**2 * objective.n_scored > _COSTLY_MATRIX:
            trainer = GeodesicLM(epochs=n_steps, damping=damping, tolerance=tolerance)
            run = trainer.start(objective, objective.parameters, rng)
        else:
            trainer = LevenbergMarquardt(epochs=n_steps, damping=damping, tolerance=tolerance)
            run = objective.marquardt(trainer, rng)
    monitor = _StageMonitor(progress, events.Inside(trainer, objective, run))
    with np.errstate(all="ignore"):  # A trial step may make the run unstable.
        run_training(run, trainer.epochs, [monitor])
    return run
