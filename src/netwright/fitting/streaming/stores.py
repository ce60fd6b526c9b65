"""Where a table's numbers wait between passes: in scratch files, or with a cluster's workers."""

import contextlib
import errno
import functools
import itertools
import tempfile
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

import numpy as np

from netwright.core.cluster import on_worker
from netwright.core.errors import NetwrightError
from netwright.core.parallel import count_workers, run_all
from netwright.fitting.streaming.blocks import N_EXTRAS, Block, BlockArrays, BlockReader
from netwright.fitting.streaming.frames import BLOCK_CELLS, Frames, Part, T

Merge = Callable[[T, T], T]

_RUNS_IN_WINDOW = 512  # Enough that even a table sorted by class shows every class in each.
_BLOCKS_IN_WAVE = 4  # For each thread. Their results wait in memory until the wave ends.
_FAN_IN = 8


class Store(ABC):
    n_rows: int

    @abstractmethod
    def map_reduce(self, work: Callable[[Block], T], merge: Merge[T]) -> T:
        """The work's results for all blocks, merged in an order that no timing can change."""

    def windows(self, rng: np.random.Generator) -> Iterator[Block]:
        """Every row once, in blocks that are each drawn from all over the table."""
        raise TypeError(f"{type(self).__name__} cannot shuffle its rows.")


class ScratchStore(Store):
    """Keeps the numbers in unnamed temporary files, which the system removes when the process ends.

    Parquet can only be read efficiently in long runs of rows, so a sorted table could not be
    shuffled straight from it.
    """

    def __init__(
        self, frames: Frames, reader: BlockReader, client: Any, n_jobs: int | None
    ) -> None:
        self._n_jobs, self._lock, self.n_rows = n_jobs, threading.Lock(), 0
        self._templates = (
            np.empty((0, len(reader.schema.columns)), reader.dtype),
            np.empty((0, len(reader.targets) + N_EXTRAS)),
        )
        self._length = max(BLOCK_CELLS // sum(each.shape[1] for each in self._templates), 64)
        with contextlib.ExitStack() as stack:
            self._files = [stack.enter_context(tempfile.TemporaryFile()) for _ in self._templates]
            with ThreadPoolExecutor(1) as writer:  # Writing one block overlaps reading the next.
                written = writer.submit(lambda: None)
                for part in frames.parts(reader.columns, client):
                    for arrays in reader.blocks(part):
                        written.result()
                        written = writer.submit(self._append, arrays)
                written.result()
            self.close = stack.pop_all().close

    def _append(self, arrays: BlockArrays) -> None:
        try:
            for file, array in zip(self._files, arrays, strict=True):
                file.write(array.data)
                file.flush()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise NetwrightError(
                f"{tempfile.gettempdir()} has no room for a scratch copy of the table's numbers. "
                "Set TMPDIR to a folder on a larger disk."
            ) from None
        self.n_rows += len(arrays[0])

    def _read_runs(self, file: IO[bytes], template: np.ndarray, runs: list[range]) -> np.ndarray:
        out, done = np.empty((sum(map(len, runs)), template.shape[1]), template.dtype), 0
        with self._lock:
            for run in runs:
                file.seek(run.start * out.strides[0])
                file.readinto(out[done : done + len(run)].data)  # type: ignore[attr-defined]
                done += len(run)
        return out

    def _read(self, starts: Iterable[int], length: int) -> Block:
        runs = [range(start, min(start + length, self.n_rows)) for start in starts]
        values, annotations = map(self._read_runs, self._files, self._templates, [runs, runs])
        return Block(
            values, annotations, np.concatenate([np.arange(r.start, r.stop) for r in runs])
        )

    def map_reduce(self, work: Callable[[Block], T], merge: Merge[T]) -> T:
        def task(start: int) -> T:
            return work(self._read([start], self._length))

        tasks = [functools.partial(task, at) for at in range(0, self.n_rows, self._length)]
        step = _BLOCKS_IN_WAVE * count_workers(self._n_jobs)
        waves = (run_all(tasks[at : at + step], self._n_jobs) for at in range(0, len(tasks), step))
        return functools.reduce(merge, itertools.chain.from_iterable(waves))

    def windows(self, rng: np.random.Generator) -> Iterator[Block]:
        if self.n_rows <= self._length:
            yield self._read([0], self.n_rows)
            return
        length = max(self._length // _RUNS_IN_WINDOW, 1)
        starts = rng.permutation(np.arange(0, self.n_rows, length))
        for some in np.array_split(starts, -(-self.n_rows // self._length)):
            yield self._read(np.sort(some).tolist(), length)


def _read_part(reader: BlockReader, part: Part) -> list[BlockArrays]:
    return on_worker(list, reader.blocks(part))


def _count_rows(blocks: list[BlockArrays]) -> int:
    return sum(len(values) for values, _ in blocks)


def _reduce_part(
    work: Callable[[Block], T], merge: Merge[T], blocks: list[BlockArrays], first: int
) -> T:
    edges = itertools.pairwise(itertools.accumulate((len(v) for v, _ in blocks), initial=first))
    placed = (Block(*arrays, np.arange(*span)) for arrays, span in zip(blocks, edges, strict=True))
    return on_worker(functools.reduce, merge, map(work, placed))


def _rebalanced(parts: list[Any], client: Any) -> list[Any]:
    """Move parts from workers with more than their share. Quick reads tend to land on a few."""
    holders, threads = client.who_has(parts), client.nthreads()
    turns = [at for _, at in sorted((n, at) for at in threads for n in range(threads[at]))]
    room, to_move = Counter(itertools.islice(itertools.cycle(turns), len(parts))), []
    for place, part in enumerate(parts):
        if home := next((at for at in holders[part.key] if room[at] > 0), None):
            room[home] -= 1
        else:
            to_move.append(place)
    for place, at in zip(to_move, room.elements(), strict=False):
        parts[place] = client.submit(list, parts[place], workers=[at], allow_other_workers=True)
    return parts


class ClusterStore(Store):
    """Keeps the numbers as task results, which the scheduler recomputes if a worker dies."""

    def __init__(self, frames: Frames, reader: BlockReader, client: Any) -> None:
        parts = frames.submit(functools.partial(_read_part, reader), reader.columns, client)
        sizes = client.gather(client.map(_count_rows, parts, pure=False))
        self._client = client
        self._parts = _rebalanced(list(itertools.compress(parts, sizes)), client)
        *self._firsts, self.n_rows = itertools.accumulate(filter(None, sizes), initial=0)

    def close(self) -> None:
        for part in self._parts:
            part.release()

    def map_reduce(self, work: Callable[[Block], T], merge: Merge[T]) -> T:
        each = functools.partial(self._client.map, pure=False)
        task = functools.partial(_reduce_part, work, merge)
        results = each(task, self._parts, self._firsts, key="netwright_sum")
        while len(results) > 1:  # A tree, so that no machine has to take in every result.
            groups = [results[at : at + _FAN_IN] for at in range(0, len(results), _FAN_IN)]
            results = each(functools.partial(functools.reduce, merge), groups, key="netwright_add")
        return results[0].result()
