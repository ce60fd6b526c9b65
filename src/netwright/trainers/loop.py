"""The one training loop, and the monitor that reports its progress."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from time import perf_counter

import numpy as np

from netwright.core.events import Callback, Meter, Progress, Watcher, interval, parted
from netwright.core.parallel import stop_if_cancelled
from netwright.trainers.runs import Run


class Monitor(ABC):
    """Looks at a run between slices. It may raise, or end the run by setting its `stop_reason`."""

    def next_pause(self, run: Run) -> int | None:
        """The next epoch whose end it must see, if there is one."""
        return None

    @abstractmethod
    def after_slice(self, run: Run) -> None: ...


def run_training(run: Run, epochs: int, monitors: Sequence[Monitor] = ()) -> None:
    """Advance the run to the end of that epoch, unless it stops or is stopped first."""
    while run.epoch < epochs and not run.stop_reason:
        stop_if_cancelled()
        pauses = [pause for each in monitors if (pause := each.next_pause(run)) is not None]
        run.advance(min([epochs, *pauses]))
        for monitor in monitors:
            monitor.after_slice(run)


def tell_callbacks(
    callbacks: Sequence[Callback],
    member: int,
    run: Run,
    fraction: float,
    validation_loss: float | None = None,
) -> bool:
    """Report on one network, and say whether any callback asks it to stop."""
    loss = run.losses[-1] if run.losses else np.nan
    progress = Progress(member, run.epoch, loss, validation_loss, fraction, run.seconds)
    answers = [callback(progress) for callback in callbacks]
    return any(isinstance(answer, bool | np.bool_) and answer for answer in answers)


class ProgressReporter:
    """Tells the callbacks, one call at a time, how far all the networks of a fit have come."""

    def __init__(
        self,
        callbacks: Sequence[Callback],
        works: Sequence[float],
        span: tuple[float, float] = (0.0, 1.0),
        first_member: int = 0,
    ) -> None:
        """`works` holds the planned work of each network, in any unit.

        If they are one stage of a fit, they `span` that part of it, after some other members.
        """
        self._span, self._first_member = span, first_member
        self.callbacks, self._lock = callbacks, threading.Lock()
        self.watchers, self._others = parted(callbacks)
        self._fractions = (np.array(works) + 1) / (sum(works) + len(works))
        self._done, self._due = np.zeros(len(works)), [0.0] * len(works)

    @property
    def _fraction(self) -> float:
        return float(np.interp(self._done @ self._fractions, (0, 1), self._span))

    def report(self, member: int, done: float, run: Run, validation_loss: float | None) -> bool:
        """Whether a callback asks this network to stop."""
        if not self.callbacks or (done < 1 and perf_counter() < self._due[member]):
            return False
        with self._lock:
            self._done[member] = done
            news = (self._first_member + member, run, self._fraction, validation_loss)
            stop = tell_callbacks(self._others, *news)
        stop |= tell_callbacks(self.watchers, *news)  # They may wait, so not under the lock.
        self._due[member] = perf_counter() + interval(self.callbacks)
        if stop:
            self._done[member] = 1
        return stop

    def finish(self, member: int) -> None:
        """Tell the meters of a network that was trained elsewhere."""
        self._done[member] = 1
        for callback in self.callbacks:
            if isinstance(callback, Meter):
                callback.show(self._fraction)


class ProgressMonitor(Monitor):
    """Reports on one network, and stops it if a callback asks."""

    def __init__(
        self,
        reporter: ProgressReporter,
        member: int,
        epochs: int,
        *,
        every_epoch: bool = True,
        validation_loss: Callable[[], float | None] = lambda: None,
    ) -> None:
        self._reporter, self._member, self._epochs = reporter, member, epochs
        # A meter shows only the work done, and slices are short enough for that.
        has_listener = not all(isinstance(each, Meter | Watcher) for each in reporter.callbacks)
        self._every_epoch = every_epoch and has_listener
        self._validation_loss = validation_loss

    def next_pause(self, run: Run) -> int | None:
        is_stepping = any(each.is_stepping for each in self._reporter.watchers)
        return run.epoch + 1 if self._every_epoch or is_stepping else None

    def after_slice(self, run: Run) -> None:
        is_over = run.stop_reason or run.epoch == self._epochs
        done = 1.0 if is_over else run.position / self._epochs
        if self._reporter.report(self._member, done, run, self._validation_loss()) and not is_over:
            run.stop_reason = "a callback asked"
