"""Progress reports and callbacks, through which a fit can be observed and stopped."""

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
    """The state of one network during training, as it is passed to each callback.

    Attributes
    ----------
    member : int
        Which of the fit's networks this is, counted from 0.
    epoch : int
        The number of finished epochs.
    loss : float
        The mean training loss of the last finished epoch, or NaN before the first has finished.
    validation_loss : float or None
        The latest validation loss, if any rows are held out.
    fraction : float
        The fraction of the whole fit's planned work that is done.
    seconds : float
        The time since this network began training.
    """

    member: int
    epoch: int
    loss: float
    validation_loss: float | None
    fraction: float
    seconds: float


Callback = Callable[[Progress], bool | None]  # Returning True stops that network's training.


@dataclass(frozen=True)
class Meter:
    """A callback that wants only the fraction of work done, which a cluster can report too."""

    show: Callable[[float], None]

    def __call__(self, progress: Progress) -> None:
        self.show(progress.fraction)


@dataclass(frozen=True)
class Inside:
    """The live state of one network's training. A watcher may read it only during a callback."""

    trainer: "Trainer"
    objective: "RowObjective | SequenceObjective"
    run: "Run"
    checks: Sequence[tuple[int, float]] = ()  # Epochs with their validation losses. It grows.


class Watcher(ABC):
    """A callback that reads the training state itself, and so need not be called every epoch.

    It may block one network while another trains, so several threads may call it at once.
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
        """Return a context manager that is active during a fit, or during one batch of a stream."""

    @abstractmethod
    def attach(self, inside: Inside) -> None:
        """Called before a network trains, on the thread that will train it and report on it."""


def parted(callbacks: Sequence[Callback]) -> tuple[list[Watcher], list[Callback]]:
    """Split the callbacks into watchers, and plain callbacks that must run one at a time."""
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
