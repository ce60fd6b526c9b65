"""Running whole fits on parallel threads, with cancellation and a limit on BLAS threads."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
_WAIT_SECONDS = 0.1


class _Cancelled(Exception):
    """Ends a task whose sibling failed, or whose caller was interrupted."""


_task = threading.local()


def stop_if_cancelled() -> None:
    """Long tasks call this between slices, since nothing can end a thread from outside."""
    if any(flag.is_set() for flag in getattr(_task, "flags", ())):
        raise _Cancelled


@contextlib.contextmanager
def cancelled_by(*flags: Any) -> Iterator[None]:
    """End the work on this thread, and the tasks that it starts, once any flag `is_set`."""
    before, _task.flags = getattr(_task, "flags", ()), flags
    try:
        yield
    finally:
        _task.flags = before


@functools.cache
def _count_cores() -> int:
    """Cached, since importing joblib and counting the cores are slow compared with a small fit."""
    import joblib

    return int(joblib.cpu_count())


def count_workers(n_jobs: int | None) -> int:
    """As in joblib: -1 is every core, -2 all but one."""
    return max(_count_cores() + 1 + n_jobs, 1) if n_jobs and n_jobs < 0 else n_jobs or 1


def run_all(tasks: Sequence[Callable[[], T]], n_jobs: int | None) -> list[T]:
    """The tasks' results, in order. When this returns or raises, no task is still running.

    They run on threads of this process, whatever joblib's backend is.
    """
    workers = min(len(tasks), count_workers(n_jobs)) if len(tasks) > 1 else 1
    if workers <= 1:
        return [task() for task in tasks]
    # joblib's pool looks for results only every 10 ms, which is long beside a small fit.
    from concurrent import futures

    cancelled, idle = threading.Event(), threading.Condition()
    inherited = getattr(_task, "flags", ())  # A task's own tasks end when it is cancelled.
    running = 0  # Counted here, since the pool loses a thread that Ctrl-C catches it starting.

    def run(task: Callable[[], T]) -> T:
        nonlocal running
        with idle:
            running += 1
        try:
            with cancelled_by(*inherited, cancelled):
                stop_if_cancelled()
                return task()
        finally:
            with idle:
                running -= 1
                idle.notify()

    pool = futures.ThreadPoolExecutor(workers)
    try:
        results = [pool.submit(run, task) for task in tasks]
        waiting = set(results)
        while waiting:  # Windows hears Ctrl-C only between waits.
            done, waiting = futures.wait(waiting, _WAIT_SECONDS, futures.FIRST_EXCEPTION)
            for future in done:
                future.result()
        return [future.result() for future in results]
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
        with idle:
            idle.wait_for(lambda: running == 0)


class _SerialBlas:
    """One BLAS thread for as long as any fit runs; the limit is process-wide, so fits share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit: Any = None

    @functools.cached_property
    def _libraries(self) -> Any:
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController()

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit = self._libraries.limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.restore_original_limits()


serial_blas = _SerialBlas()
