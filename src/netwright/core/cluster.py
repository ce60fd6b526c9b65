"""Running whole fits on a Dask cluster, when joblib's Dask backend is the active one.

Tasks are submitted to the backend's client directly. `joblib.Parallel` would either send the table
with every task or scatter it, and scattered data is lost when the last worker that holds it dies.
"""

import contextlib
import functools
import itertools
import logging
import pickle
import sys
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from netwright.core.errors import NetwrightError
from netwright.core.parallel import cancelled_by, run_all, serial_blas

T = TypeVar("T")

_CONNECT_SECONDS = 4


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Use the cluster at this scheduler address as joblib's backend. None changes nothing."""
    if address is None:
        yield
        return
    try:
        import distributed
    except ImportError:
        raise NetwrightError('`scheduler=` needs Dask: pip install "netwright[dask]"') from None
    import joblib

    example = "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
    try:
        # This also refuses an empty address, for which a client would start its own cluster.
        distributed.comm.get_address_host_port(address)
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise NetwrightError(
            f"no Dask scheduler answered at {address} within {_CONNECT_SECONDS} s. {example}"
        ) from None
    except (ValueError, TypeError) as error:
        raise NetwrightError(f"cannot use the scheduler {address!r}: {error}. {example}") from None
    # If the scheduler goes away, the client would log tracebacks ahead of our own error.
    quietly = distributed.utils.silence_logging_cmgr(logging.CRITICAL)
    with quietly, client, joblib.parallel_config(backend="dask", client=client):
        yield


def _is_on_worker() -> bool:
    """Work on a worker stays local, since tasks that wait for subtasks could fill every slot."""
    import distributed

    with contextlib.suppress(ValueError):
        return bool(distributed.get_worker())
    return False


def default_client() -> Any:
    """The client that Dask's own collections would use, if there is one."""
    import distributed

    with contextlib.suppress(ValueError):
        return None if _is_on_worker() else distributed.default_client()
    return None


def active_client() -> Any:
    """The client of joblib's Dask backend, or None if work should stay in this process."""
    if "joblib" not in sys.modules:  # Then nobody has chosen a backend.
        return None
    import joblib

    backend, _ = joblib.parallel.get_active_backend()
    if not hasattr(backend, "client"):
        return None
    if _is_on_worker():
        return None
    try:
        with relying_on(backend.client):
            backend.effective_n_jobs(-1)  # Waits a while for a first worker.
    except TimeoutError:
        raise NetwrightError(
            f"The Dask cluster at {backend.client.scheduler.address} has no workers. Start some "
            "with `dask worker`."
        ) from None
    return backend.client


@contextlib.contextmanager
def relying_on(client: Any) -> Iterator[None]:
    """Turn a failure of the cluster itself into an error that names the cause."""
    import distributed

    place = f"The Dask cluster at {client.scheduler.address}" if client.scheduler else "The cluster"
    try:
        yield
    except distributed.KilledWorker:
        raise NetwrightError(
            f"{place} lost one worker after another to the same task, most likely for lack of "
            "memory. Give the workers more, or use smaller partitions."
        ) from None
    except (CancelledError, distributed.comm.CommClosedError, distributed.client.ClosedClientError):
        raise NetwrightError(f"{place} went away, or cancelled the work.") from None


class _Abandoned:
    """A flag that is set once the client cancels the task. Dask cannot interrupt a thread."""

    def __init__(self) -> None:
        import distributed

        worker = distributed.get_worker()
        self._task = worker.state.tasks[worker.get_current_task()]

    def is_set(self) -> bool:
        return bool(self._task.state == "cancelled")


def on_worker(work: Callable[..., T], *arguments: Any) -> T:
    with serial_blas(), cancelled_by(_Abandoned()):
        return work(*arguments)


class _Parcel:
    """Tasks pickled together, so that what they share travels once and is unpacked once."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self._pickled,)

    @functools.cached_property
    def _tasks(self) -> Any:
        return pickle.loads(self._pickled)

    def run(self, number: int) -> Any:
        return on_worker(self._tasks[number])


def _pickled(tasks: Sequence[Callable[[], Any]]) -> bytes | None:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(list(tasks)))
    except (TypeError, ValueError, pickle.PicklingError):  # A user's object holds a lock, say.
        return None


def _free_threads(client: Any, taken: Iterable[str | None]) -> list[str | None]:
    """List a worker's address for each of its idle threads, in round-robin order of workers."""
    busy = Counter(taken)
    places = [(n, at) for at, count in client.nthreads().items() for n in range(busy[at], count)]
    free: list[str | None] = [address for _, address in sorted(places)]
    return free if free or busy else [None]  # With no worker just now, a task waits for any.


def _run_remotely(client: Any, pickled: bytes, count: int, on_done: Callable[[int], None]) -> Any:
    """Submit each task when a thread is free. Dask would queue all on the worker with the data."""
    import dask
    import distributed

    name, waiting, results = uuid.uuid4().hex, iter(range(count)), dict[int, Any]()
    running: dict[Any, str | None] = {}  # Each future, and where it was sent.
    with relying_on(client):
        # As part of a task, the data stays with the scheduler and outlives every worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            parcel = client.submit(_Parcel, pickled, key=f"netwright_data-{name}")
        finished = distributed.as_completed(loop=client.loop)
        try:
            while len(results) < count:
                for at, n in zip(_free_threads(client, running.values()), waiting, strict=False):
                    where = {"workers": [at], "allow_other_workers": True} if at else {}
                    key = (f"netwright_fit-{name}", n)
                    finished.add(future := client.submit(_Parcel.run, parcel, n, key=key, **where))
                    running[future] = at
                future = next(finished)
                results[number := future.key[1]] = future.result()
                del running[future]
                on_done(number)
        finally:
            for future in (*running, parcel):
                future.release()
    return [results[number] for number in range(count)]


def run_anywhere(
    tasks: Sequence[Callable[[], T]],
    n_jobs: int | None,
    on_done: Callable[[int], None] = lambda number: None,
) -> list[T]:
    """Like `run_all`, but on the active cluster, if there are several tasks that can be pickled.

    A task may run twice, so it must have no side effects and must return everything that it
    computes. `on_done` is called with each finished task's index, in this process, one call at a
    time.
    """
    if len(tasks) > 1 and (client := active_client()) and (pickled := _pickled(tasks)):
        return list(_run_remotely(client, pickled, len(tasks), on_done))
    lock = threading.Lock()

    def run(number: int) -> T:
        result = tasks[number]()
        with lock:
            on_done(number)
        return result

    return run_all([functools.partial(run, number) for number in range(len(tasks))], n_jobs)


def counting(n_tasks: int, on_progress: Callable[[float], None] | None) -> Callable[[int], None]:
    """Return an `on_done` callback that reports the fraction of tasks finished."""
    counts = itertools.count(1)
    return lambda _: on_progress(next(counts) / n_tasks) if on_progress else None
