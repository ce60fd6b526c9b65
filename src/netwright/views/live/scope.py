"""The callback that puts a fit on the scope."""

import functools
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

from markupsafe import Markup

from netwright.core.events import FitSubject, Inside, Progress, Watcher
from netwright.core.models.table import TableSignature
from netwright.core.parallel import stop_if_cancelled
from netwright.engine.objectives.rows import RowObjective
from netwright.fitting.dynamic.measurements import Measurements
from netwright.views.live.backdrop import Backdrop, Playback
from netwright.views.live.instrument import Control, Instrument, Notice, Pacer
from netwright.views.live.records import Probe, TrainingRecord
from netwright.views.live.server import Server

_MAX_NETWORKS = 100  # A fit may train any number.
_TIME_FRACTION = 0.02  # Of a fit's CPU time. While watching has had more, new runs go unshown.
_ALLOWANCE = 0.01  # Seconds on top of that, so that a short fit is shown whole.
_MAX_INTERVAL = 0.001  # Seconds between checks on whether a frame is being made.
_TURN = 0.5  # Seconds for which a thread that has fallen silent keeps its turn.


def _title(subject: FitSubject) -> str:
    if not isinstance(subject, TableSignature):
        return "A dynamic model"
    if subject.image_shape:
        return "ConvClassifier"
    return "NetClassifier" if subject.classifies else "NetRegressor"


class _ThreadState(threading.local):
    """The run that one thread is training."""

    inside: Inside | None = None
    probe: Probe | None = None
    due: float = 0.0  # When the probe is next worth reading.


class Scope(Instrument, Watcher):
    """A callback that shows a fit live on a local web page, without changing its result.

    Pass it to an estimator as `callbacks=[scope]`. Later fits appear on the same page, next to the
    curves of earlier ones.

    Parameters
    ----------
    port : int
        The port to serve on, at 127.0.0.1. With 0, any free port is used.
    browser : bool
        Whether to open the page in a browser at once.
    paused : bool
        Whether the fit waits until Run or Step is pressed.

    Attributes
    ----------
    url : str
        The address of the page.
    """

    grace = 30.0  # A fit that has resumed cannot be undone, so even a slow reload is awaited.

    def __init__(self, port: int = 0, *, browser: bool = True, paused: bool = False) -> None:
        super().__init__(Pacer(running=not paused), "Waiting for a fit.")
        self._thread = _ThreadState()
        self._subject: FitSubject | None = None
        self._streamed: Iterator[TrainingRecord] = iter(())
        self._by_member: dict[int, TrainingRecord] = {}
        self._is_fitting = self._stops = False
        self._budget_until = 0.0  # The CPU time of the fit that watching has used its share of.
        self._lock = threading.Lock()
        self._turn: tuple[int, float] = (0, 0.0)  # Which thread a step moves, and until when.
        self._server = Server(self, port)
        self.url = self._server.url
        if browser:
            advice = f"No browser could be started. The scope is at {self.url}"
            self._server.open_page(lambda: warnings.warn(advice, stacklevel=1))

    def wait(self) -> None:
        """Block until the page is closed or Ctrl-C is pressed, so that a script does not exit."""
        with suppress(KeyboardInterrupt):
            while not self._server.deserted.wait(0.2):  # Windows hears Ctrl-C between waits.
                pass

    def close(self) -> None:
        """Stop the server. A paused fit resumes."""
        self._server.close()
        self.left_alone()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # So that scikit-learn's clones report here too.

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (id,)  # A pickled model gets a callback that does nothing.

    def __repr__(self) -> str:
        return f"<Scope at {self.url}>"

    def _repr_html_(self) -> str:
        return str(Markup('<a href="{0}" target="_blank">Scope at {0}</a>').format(self.url))

    @property
    def interval(self) -> float:
        wait = self._thread.due - time.perf_counter() if self.pacer.is_full_speed else 0.0
        return min(max(wait, 0.0), _MAX_INTERVAL)

    @property
    def is_stepping(self) -> bool:
        probe = self._thread.probe
        return not self.pacer.is_full_speed or (probe is not None and probe.awaits_epoch)

    def controls(self) -> dict[str, Control]:
        return super().controls() | {"stop": Control(enabled=self._is_fitting and not self._stops)}

    def receive(self, name: str, value: str) -> None:
        self._stops |= name == "stop"
        self._obey_common(name, value)
        self.n_obeyed += 1

    def left_alone(self) -> None:
        self.pacer.set(running=True, speed="Full speed")

    @contextmanager
    def watching(self, subject: FitSubject, continues: bool) -> Iterator[None]:
        if self.records and not continues:
            self._keep(self.records[0])
            self.records, self._by_member, self.followed = (), {}, None
        self._subject, self._streamed = subject, iter(self.records)
        self.title, self.notice = _title(subject), Notice("The fit is under way.")
        self._is_fitting, self._stops, self._turn = True, False, (0, 0.0)
        self._budget_until = time.process_time() - _ALLOWANCE / _TIME_FRACTION
        try:
            yield
        except BaseException as error:
            self.notice = Notice(str(error) or "The fit was interrupted.", is_error=True)
            raise
        else:
            self.notice = Notice("The fit was stopped." if self._stops else "The fit has finished.")
        finally:
            self._detach()
            self._is_fitting = False

    def _new_record(self, label: str) -> TrainingRecord:
        with self._lock:
            number = self.records[-1].number + 1 if self.records else 1
            record = TrainingRecord(label, number)
            self.records = (*self.records, record)[-_MAX_NETWORKS:]
        return record

    def _detach(self) -> None:
        """Take a last look at this thread's run, which may have ended by diverging."""
        probe, self._thread.probe, self._thread.inside = self._thread.probe, None, None
        if probe:
            start = time.thread_time()
            probe.read(in_full=True)
            self._charge(start)

    def _charge(self, start: float) -> None:
        """Charge the time since `start` to watching. It is capped, to leave out any compiling."""
        if self.pacer.is_full_speed:
            self._budget_until += min(time.thread_time() - start, _ALLOWANCE / 2) / _TIME_FRACTION

    def attach(self, inside: Inside) -> None:
        self._detach()
        self._thread.inside = inside
        self._look(inside)

    def __call__(self, progress: Progress) -> bool:
        self.give_way()
        if inside := self._thread.inside:
            probe = self._thread.probe
            is_early = time.perf_counter() < self._thread.due and self.pacer.is_full_speed
            if not is_early or (probe and probe.is_over):
                self._look(inside)
        else:
            self.pacer.count(self._note(progress))
            self._hold()
        return self._stops

    def _look(self, inside: Inside) -> None:
        start, pacer = time.thread_time(), self.pacer
        probe = self._thread.probe
        # A search may make hundreds of runs, each shorter than it takes to start watching one.
        if not probe and (time.process_time() >= self._budget_until or not pacer.is_full_speed):
            probe = self._thread.probe = self._new_probe(inside)
        if probe:
            n_epochs = probe.read(in_full=probe.is_over or not pacer.is_full_speed)
            pacer.count(min(n_epochs, 1))  # Any more were run before the speed was lowered.
            self._claim_turn()
            self._charge(start)
        self._hold()
        wait = probe.interval if probe and pacer.is_full_speed else 0.0
        self._thread.due = wait and time.perf_counter() + wait

    def _new_probe(self, inside: Inside) -> Probe:
        objective = inside.objective
        backdrop: Backdrop | Playback
        if isinstance(objective, RowObjective):
            assert isinstance(self._subject, TableSignature)
            backdrop, sizes = Backdrop.of(objective, self._subject), objective.network.sizes
        else:
            assert isinstance(self._subject, Measurements)
            backdrop = Playback(objective, self._subject)
            sizes = tuple(stage.width for stage in objective.cell.stages)
        label = f"{inside.trainer.label} {'-'.join(map(str, sizes))}"
        record = next(self._streamed, None) or self._new_record(label)
        record.backdrop = backdrop
        return Probe(record, inside)

    def _note(self, progress: Progress) -> int:
        """Record a fit that reports only its losses, and return the number of new epochs."""
        record = self._by_member.get(progress.member)
        if record is None or progress.epoch < record.epoch:
            record = self._by_member[progress.member] = self._new_record("network")
        n_new, record.epoch = progress.epoch - record.epoch, progress.epoch
        for name, loss in ("training", progress.loss), ("validation", progress.validation_loss):
            if n_new and loss is not None:
                record.add(name, progress.epoch, loss)
        return n_new

    def _claim_turn(self) -> bool:
        """Make the page follow this thread. Return False if it still follows another one."""
        me, now = threading.get_ident(), time.monotonic()
        with self._lock:
            holder, until = self._turn
            if holder != me and now < until:
                return False
            self._turn = (me, now + _TURN)
            self.followed = self._thread.probe.record if self._thread.probe else None
            return True

    def _hold(self) -> None:
        """Below full speed only the followed network trains, so that every epoch is seen."""
        while not (self.pacer.is_full_speed or self._stops):
            delay = self.pacer.delay() if self._claim_turn() else _TURN
            if not delay:
                return
            stop_if_cancelled()
            time.sleep(min(delay, 0.02))
