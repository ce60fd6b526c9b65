"""Training in progress."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from time import perf_counter
from typing import NamedTuple

from netwright.core.arrays import Doubles, Floats, Indices

Iterates = Generator[tuple[Doubles, float], None, str]
LAST_EPOCH = "reached the last epoch"


class Tested(NamedTuple):
    """Consecutive epochs, with a row for each."""

    losses: Doubles  # Summed over each half of the held-out rows.
    parameters: Floats


class Run(ABC):
    """Training in progress. How it is cut into slices never changes the result."""

    def __init__(self, parameters: Floats) -> None:
        self.parameters = parameters  # Live memory: copy it to keep it.
        self.losses: list[float] = []  # The training loss of each finished epoch.
        self.stop_reason: str | None = None
        self.started = perf_counter()
        self.tested: Tested | None = None  # The epochs that the last slice ended, if it tests them.

    @property
    def seconds(self) -> float:
        return perf_counter() - self.started

    @property
    def epoch(self) -> int:
        return len(self.losses)

    @property
    def position(self) -> float:
        """Epochs done, with the part of an unfinished one."""
        return self.epoch

    def test_each_epoch(self, first: Indices, second: Indices) -> bool:
        """Test on these halves of the held-out rows without a pause, and say whether it can."""
        return False

    @abstractmethod
    def advance(self, until_epoch: int) -> None:
        """Do a bounded amount of work, and go no further than the end of that epoch."""


class GeneratedRun(Run):
    """A generator of (parameters, loss), one for each epoch, which returns why it ended."""

    def __init__(self, iterates: Iterates, parameters: Doubles) -> None:
        super().__init__(parameters)
        self._iterates = iterates

    def advance(self, until_epoch: int) -> None:
        try:
            self.parameters, loss = next(self._iterates)
            self.losses.append(loss)
        except StopIteration as end:
            self.stop_reason = end.value


class WrappedRun(Run):
    """A run that passes its work on to another."""

    def __init__(self, inner: Run) -> None:
        super().__init__(inner.parameters)
        self._inner, self.started = inner, inner.started

    @property
    def position(self) -> float:
        return self._inner.position

    def advance(self, until_epoch: int) -> None:
        inner = self._inner
        inner.advance(until_epoch)
        self.parameters, self.losses = inner.parameters, inner.losses
        self.stop_reason = inner.stop_reason


class ConditionalRun(WrappedRun):
    """A run that ends as soon as `reason`, asked after each epoch, gives one."""

    def __init__(self, inner: Run, reason: Callable[[Run], str | None]) -> None:
        super().__init__(inner)
        self._reason = reason

    def advance(self, until_epoch: int) -> None:
        next_epoch = self.epoch + 1
        super().advance(next_epoch)
        if self.epoch == next_epoch and not self.stop_reason:
            self.stop_reason = self._reason(self)


class ChainedRun(WrappedRun):
    """A run that begins where another ends. The first one's epochs all come before epoch 1."""

    def __init__(self, first: Run, epochs: int, begin: Callable[[Floats], Run]) -> None:
        super().__init__(first)
        self._first, self._epochs, self._begin = first, epochs, begin

    @property
    def position(self) -> float:
        return 0.0 if self._inner is self._first else self._inner.position

    def advance(self, until_epoch: int) -> None:
        first = self._first
        if first.epoch < self._epochs and not first.stop_reason:
            first.advance(self._epochs)
            self.parameters = first.parameters
            return
        if self._inner is first:
            self._inner = self._begin(first.parameters)
        super().advance(until_epoch)
