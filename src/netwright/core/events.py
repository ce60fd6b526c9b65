"""What a fit tells those who watch it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from netwright.core.models.table import TableSignature
    from netwright.engine.objectives.rows import RowObjective
    from netwright.fitting.dynamic.measurements import Measurements
    from netwright.fitting.dynamic.objective import SequenceObjective
    from netwright.trainers.base import Trainer
    from netwright.trainers.runs import Run

# What a fit is about: a table's columns and classes, or the signals of some recordings.
FitSubject: TypeAlias = "TableSignature | Measurements"


@dataclass(frozen=True)
class Progress:
    """The state of one network after a slice of training."""

    member: int  # Which of the fit's networks, counted from 0.
    epoch: int  # Epochs finished.
    loss: float  # Mean training loss of the last finished epoch; NaN before the first.
    validation_loss: float | None  # The latest, if any rows are held out.
    fraction: float  # Of the whole fit's planned work that is done.
    seconds: float  # Since this network began training.


Callback = Callable[[Progress], bool | None]  # Returning True stops that network's training.


@dataclass(frozen=True)
class Meter:
    """A callback that wants only the fraction of work done, which a cluster can report too."""

    show: Callable[[float], None]

    def __call__(self, progress: Progress) -> None:
        self.show(progress.fraction)


@dataclass(frozen=True)
class Inside:
    """One network's training as live memory, which a watcher reads only while it is called."""

    trainer: "Trainer"
    objective: "RowObjective | SequenceObjective"
    run: "Run"
    checks: Sequence[tuple[int, float]] = ()  # Epochs with their validation losses. It grows.


class Watcher(ABC):
    """A callback that reads every epoch's loss for itself, and so need not hear of each.

    It may keep one network waiting while another trains, so several threads may call it at once.
    """

    @property
    def interval(self) -> float:
        """The seconds that may pass before this thread's network is next reported."""
        return 0.0

    @property
    def is_stepping(self) -> bool:
        """Whether it wants training to pause after the very next epoch."""
        return False

    @abstractmethod
    def __call__(self, progress: Progress) -> bool | None: ...

    @abstractmethod
    def watching(self, subject: FitSubject, continues: bool) -> AbstractContextManager[None]:
        """Surrounds a fit, or one batch of a stream."""

    @abstractmethod
    def attach(self, inside: Inside) -> None:
        """A network is about to train on this thread, which will also report on it."""


def parted(callbacks: Sequence[Callback]) -> tuple[list[Watcher], list[Callback]]:
    """The watchers, and the callbacks that must be called one at a time."""
    watchers = [each for each in callbacks if isinstance(each, Watcher)]
    return watchers, [each for each in callbacks if not isinstance(each, Watcher)]


def interval(callbacks: Sequence[Callback]) -> float:
    """The seconds that may pass between reports. Zero asks for one after every epoch."""
    return min((each.interval if isinstance(each, Watcher) else 0 for each in callbacks), default=0)


@contextmanager
def watched(
    callbacks: Sequence[Callback], subject: FitSubject, *, continues: bool = False
) -> Iterator[None]:
    with ExitStack() as stack:
        for callback in callbacks:
            if isinstance(callback, Watcher):
                stack.enter_context(callback.watching(subject, continues))
        yield


def show_inside(callbacks: Sequence[Callback], inside: Inside) -> None:
    for callback in callbacks:
        if isinstance(callback, Watcher):
            callback.attach(inside)
