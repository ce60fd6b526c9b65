"""Telling callbacks how a search is going."""

import threading
from collections.abc import Callable, Sequence

import numpy as np

from netwright.base import events
from netwright.dynamics.objective import SequenceObjective
from netwright.trainers import Run, Trainer


class Announcer:
    """Numbers each stage of each network as it starts, and reports on one at a time."""

    def __init__(self, callbacks: Sequence[events.Callback], expected: int) -> None:
        self._callbacks, self._expected = callbacks, expected
        self._lock, self._count = threading.Lock(), 0

    def __call__(
        self, trainer: Trainer, objective: SequenceObjective, run: Run
    ) -> Callable[[], bool]:
        with self._lock:
            number, self._count = self._count, self._count + 1
            events.show_inside(self._callbacks, events.Inside(trainer, objective, run))

        def asks_to_stop() -> bool:
            with self._lock:
                # A search does not know its own length, so the share only approaches one.
                fraction = float(np.tanh((self._count - 1) / self._expected))
                loss = run.losses[-1] if run.losses else np.nan
                progress = events.Progress(number, run.epoch, loss, None, fraction, run.seconds)
                answers = [callback(progress) for callback in self._callbacks]
            return any(isinstance(answer, bool | np.bool_) and answer for answer in answers)

        return asks_to_stop
