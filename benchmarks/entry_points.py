"""Each feature through Python and the command line, at a usual size and at ten times that.

python benchmarks/entry_points.py [--release SRC] [WORD ...]      (Linux)

Words pick the features. SRC is the `src` folder of the released version, which is then timed too.
Everything is compiled first, and may use all cores. Python's time is the call on a frame in memory,
and its memory is the peak beyond what the process held. A command's are those of its whole process.
"""

import argparse
import ctypes
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from common import print_machine, print_table
from entry_point_cases import FEATURES, Feature

ENOUGH_SECONDS, MAX_RUNS = 2, 3
Cost = tuple[float, float]  # Seconds and megabytes.
COMMAND = """
import atexit, sys
from netwright.cli.main import run
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
run()
"""


def megabytes(status: str, name: str) -> float:
    return int(re.findall(name + r":\s*(\d+) kB", status)[-1]) / 1024


def in_python(work: Callable[[], Any]) -> Cost:
    status = Path("/proc/self/status")
    ctypes.CDLL(None).malloc_trim(0)  # Or memory that was freed earlier would hide the peak.
    Path("/proc/self/clear_refs").write_text("5")
    before, start = megabytes(status.read_text(), "VmRSS"), time.perf_counter()
    work()
    return time.perf_counter() - start, megabytes(status.read_text(), "VmHWM") - before


def as_command(line: str) -> Cost:
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", COMMAND, *line.split()], capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{line}: {done.stderr[:3000]}")
    if "Compiling" in done.stderr:
        return as_command(line)
    return time.perf_counter() - start, megabytes(done.stderr, "VmHWM")


def quickest(run: Callable[[], Cost]) -> Cost:
    costs = [run()]
    while len(costs) < MAX_RUNS and sum(seconds for seconds, _ in costs) < ENOUGH_SECONDS:
        costs.append(run())
    return min(costs)


def measure(feature: Feature, *, with_peer: bool) -> Iterator[dict[str, Cost]]:
    """The costs at each size, with whichever version this process imported."""
    for size in feature.size, 10 * feature.size:
        data = feature.written(size)
        runs = {"python": partial(in_python, partial(feature.python, data))}
        if size == feature.size:
            runs["python"]()  # It may fit a model, or compile.
        if feature.command:
            runs["command"] = partial(as_command, feature.command)
        if feature.peer and with_peer:
            runs["peer"] = partial(in_python, partial(feature.peer[1], data))
        yield {name: quickest(run) for name, run in runs.items()}


def measured_by(source: Path, folder: Path, feature: Feature, *options: str) -> list[dict]:
    folder.mkdir(exist_ok=True)
    paths = os.pathsep.join([str(source.resolve()), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, Path(__file__).resolve(), "--one", feature.name, *options]
    return json.loads(
        subprocess.check_output(command, cwd=folder, env=os.environ | {"PYTHONPATH": paths})
    )


def rows(feature: Feature, release: Path | None, folder: Path) -> Iterator[list[str]]:
    ours = measured_by(Path(__file__).parents[1] / "src", folder / "ours", feature, "--with-peer")
    released: list[dict] = [{}, {}]
    if release and not feature.is_new:
        released = measured_by(release, folder / "released", feature)
    for size, own, old in zip((feature.size, 10 * feature.size), ours, released, strict=True):
        cells = [feature.name, f"{size:,}"]
        for way in "python", "command":
            cells += [f"{own[way][0]:.3g}", f"{own[way][1]:z.0f}"] if way in own else ["", ""]
        if release:
            cells.append(", ".join(f"{old[way][0] / own[way][0]:.1f}x" for way in old))
        peer = feature.peer and f"{own['peer'][0] / own['python'][0]:.1f}x, {feature.peer[0]}"
        yield [*cells, peer or ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--release", type=Path)
    parser.add_argument("--one", help=argparse.SUPPRESS)
    parser.add_argument("--with-peer", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.one:
        warnings.simplefilter("ignore")
        (feature,) = (each for each in FEATURES if each.name == given.one)
        print(json.dumps(list(measure(feature, with_peer=given.with_peer))))
        return
    chosen = [each for each in FEATURES if any(word in each.name for word in given.words)]
    header = ["Feature", "Size", "Python, s", "MB", "Command, s", "MB"]
    header += ["The release takes"] if given.release else []
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        found = (row for each in chosen for row in rows(each, given.release, Path(folder)))
        print_table([*header, "The peer takes"], found)


if __name__ == "__main__":
    main()
