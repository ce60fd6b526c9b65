"""The state that the scope's page shows and controls, for a watched fit and a workbench alike."""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import NamedTuple

from netwright.views.curves import MAX_EARLIER, LossCurves
from netwright.views.live.records import TrainingRecord

_USUAL_FRAME = 0.01  # Seconds to make one, if no figure has to be drawn anew.
SPEEDS = {
    "10 epochs/s": 10.0,
    "100 epochs/s": 100.0,
    "1,000 epochs/s": 1000.0,
    "Full speed": math.inf,
}
_CATCH_UP = 0.05  # Seconds of lateness that are made good, since a sleep overshoots.


class Control(NamedTuple):
    """The state of one of the page's controls. A control that is given no state is hidden."""

    value: str = ""
    options: Sequence[str] = ()
    enabled: bool = True
    is_refused: bool = False  # Whether the user typed this value, and it was not accepted.


class Notice(NamedTuple):
    text: str
    is_error: bool = False


class Pacer:
    """Decides when the next epoch may start, from the Run, Pause, Step and speed controls."""

    def __init__(self, *, running: bool, speed: str = "Full speed") -> None:
        self.running, self.speed = running, speed
        self._steps, self._due = 0, 0.0

    @property
    def is_full_speed(self) -> bool:
        return self.running and SPEEDS[self.speed] == math.inf

    def set(self, *, running: bool, speed: str | None = None) -> None:
        self.running, self.speed, self._steps, self._due = running, speed or self.speed, 0, 0.0

    def step(self) -> None:
        self.running, self._steps = False, self._steps + 1

    def delay(self) -> float:
        """The seconds to wait, which are infinite in a pause."""
        if self.running:
            return max(self._due - monotonic(), 0)
        return 0 if self._steps else math.inf

    def count(self, epochs: int) -> None:
        """Count epochs that have just been run against the requested steps and the speed."""
        self._steps = max(self._steps - epochs, 0)
        self._due = max(self._due, monotonic() - _CATCH_UP) + epochs / SPEEDS[self.speed]


class Instrument(ABC):
    """What the server needs of a `Scope` or a `Workbench`: records to draw, and controls."""

    grace = 2.0  # Seconds without a page that may be only a reload.

    def __init__(self, pacer: Pacer, notice: str) -> None:
        self.pacer, self.notice, self.title = pacer, Notice(notice), ""
        self.records: Sequence[TrainingRecord] = ()
        self.earlier: Sequence[tuple[str, LossCurves]] = ()
        self.followed: TrainingRecord | None = None  # Of several, the one that a step moves.
        self.n_obeyed = 0  # Counts commands. When it changes, a page refreshes its controls.
        self._n_runs = 0
        self._framed, self._frame_due = threading.Event(), 0.0

    @contextmanager
    def framing(self) -> Iterator[None]:
        """Mark the time in which the server's thread makes a frame, for `give_way`."""
        self._framed.clear()
        self._frame_due = time.perf_counter() + _USUAL_FRAME
        try:
            yield
        finally:
            self._framed.set()

    def give_way(self) -> None:
        """Wait for a frame that is being made, unless it is a slow one.

        Short epochs would trade the GIL with the frame's thread at every call into NumPy, which
        costs several times more than the wait.
        """
        if (rest := self._frame_due - time.perf_counter()) > 0:
            self._framed.wait(rest)

    def shown_notice(self) -> Notice:
        return self.notice

    def controls(self) -> dict[str, Control]:
        return {
            "pause" if self.pacer.running else "run": Control(),
            "step": Control(),
            "speed": Control(self.pacer.speed, list(SPEEDS)),
            "forget": Control(enabled=bool(self.earlier)),
        }

    @abstractmethod
    def receive(self, name: str, value: str) -> bytes | None:
        """Take a command, on the server's thread. Any result is a file for the browser."""

    @abstractmethod
    def left_alone(self) -> None:
        """The last page has been closed."""

    def _obey_common(self, name: str, value: str) -> None:
        match name:
            case "run" | "pause":
                self.pacer.set(running=name == "run")
            case "step":
                self.pacer.step()
            case "speed":
                self.pacer.set(running=self.pacer.running, speed=value)
            case "forget":
                self.earlier = ()

    def _keep(self, record: TrainingRecord) -> None:
        """Hold on to a run's curves, to compare later runs with."""
        if record.epoch:
            self._n_runs += 1
            kept = (f"{self._n_runs}: {record.label}", record.errors)
            self.earlier = (*self.earlier, kept)[-MAX_EARLIER:]
