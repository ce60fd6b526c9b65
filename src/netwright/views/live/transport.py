"""Run, pause, step and speed."""

import math
from time import monotonic

SPEEDS = {
    "10 epochs/s": 10.0,
    "100 epochs/s": 100.0,
    "1,000 epochs/s": 1000.0,
    "Full speed": math.inf,
}
_CATCH_UP = 0.05  # Seconds of lateness that are made good, since a sleep overshoots.


class Transport:
    """When the next epoch may start."""

    def __init__(self, *, running: bool, speed: str = "Full speed") -> None:
        self.running, self.speed = running, speed
        self._steps, self._due = 0, 0.0

    @property
    def is_free(self) -> bool:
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
        """Hear that some epochs have been run."""
        self._steps = max(self._steps - epochs, 0)
        self._due = max(self._due, monotonic() - _CATCH_UP) + epochs / SPEEDS[self.speed]
