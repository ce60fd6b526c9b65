"""What the benchmarks share: timing, tables of results, and a line that names the machine."""

import os
import platform
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any


def use_one_core() -> None:
    """Call before the peers are imported, so that they size their thread pools to match."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def best_seconds(work: Callable[[], Any], repeats: int = 5) -> float:
    """The shortest of several runs, after one that may compile."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def best_in_turn(works: Sequence[Callable[[], Any]], rounds: int = 3) -> list[float]:
    """Each work's best time, taking turns so that a slow spell of the machine hits all alike."""
    times = [[best_seconds(work, 3) for work in works] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print("|", " | ".join(header), "|\n|---|" + "--:|" * (len(header) - 1))
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


def print_machine() -> None:
    from netwright.engine.kernels.machine import VECTOR_BYTES  # The release has it elsewhere.

    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    print(f"{names[0] if names else platform.machine()}, {8 * VECTOR_BYTES}-bit vectors\n")
