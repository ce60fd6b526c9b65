"""Tables larger than memory, and fits on a cluster.

    python benchmarks/scale.py [streaming] [automatic] [members] [sums] [bytes] [--rows N]

It needs about 7 GB of scratch disk, and 12 GB of memory for the fit that it compares with.
"""

import argparse
import contextlib
import logging
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import polars as pl
import psutil
import pyarrow.parquet as pq
from common import print_machine, print_table

import netwright as nw

N_COLUMNS, ROW_GROUP = 20, 2**20
SECTIONS = ("streaming", "automatic", "members", "sums", "bytes")


def table(n_rows: int, seed: int = 0) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(N_COLUMNS, n_rows))
    y = np.sin(2 * x[0]) + x[1] * x[2] + 0.5 * x[3] + 0.1 * rng.normal(size=n_rows)
    return pl.DataFrame({**{f"x{at}": column for at, column in enumerate(x)}, "y": y})


def write(path: Path, n_rows: int) -> Path:
    with pq.ParquetWriter(path, table(1).to_arrow().schema, use_dictionary=False) as writer:
        for seed, start in enumerate(range(0, n_rows, ROW_GROUP), 1):
            writer.write_table(table(min(ROW_GROUP, n_rows - start), seed).to_arrow())
    return path


def measured_fit(settings: dict[str, Any], path: Path, streams: bool) -> list[float]:
    """Seconds from the file to the model, seconds of training, peak megabytes, and R²."""
    seconds: dict[int, float] = {}
    model = nw.NetRegressor(**settings, random_state=0)
    model.set_params(callbacks=[lambda at: seconds.update({at.member: at.seconds})])
    start = time.perf_counter()
    if streams:
        model.fit(path, "y")
    else:
        rows = pl.read_parquet(path)
        model.fit(rows.drop("y"), rows["y"])
    whole = time.perf_counter() - start
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    new = table(100_000)
    return [whole, max(seconds.values()), int(peak) * 1024 / 1e6, model.score(new, new["y"])]


def in_new_process(work: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def print_fits(settings: dict[str, Any], path: Path, ways: dict[str, bool]) -> None:
    small = write(path.with_name("small.parquet"), 5000)
    for streams in ways.values():  # So that nothing is left to compile.
        measured_fit(settings, small, streams)
    fits = {name: in_new_process(measured_fit, settings, path, way) for name, way in ways.items()}
    print_table(
        ["Source", "File to model, s", "Training, s", "Peak memory, MB", "R² on new rows"],
        (
            [name, f"{whole:.1f}", f"{training:.1f}", f"{peak:,.0f}", f"{score:.4f}"]
            for name, (whole, training, peak, score) in fits.items()
        ),
    )


@contextlib.contextmanager
def cluster(n_workers: int) -> Iterator[None]:
    import distributed

    with (
        distributed.LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.ERROR,
        ) as workers,
        distributed.Client(workers),
        joblib.parallel_config(backend="dask"),
    ):
        yield


def print_speed_up(name: str, fit: Callable[[int], Any], n_rows: int) -> None:
    seconds = []
    for n_workers in 1, 2:
        with cluster(n_workers):
            fit(4000)  # The workers import and compile.
            start = time.perf_counter()
            fit(n_rows)
            seconds.append(time.perf_counter() - start)
    one, two = seconds
    print_table(
        ["Fit", "1 worker, s", "2 workers, s", "Speed-up"],
        [[name, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}"]],
    )


def fit_members(n_rows: int) -> None:
    rows = table(n_rows)
    nw.NetRegressor(random_state=0).fit(rows.drop("y"), rows["y"])


def fit_sums(n_rows: int, n_parts: int = 16, width: int = 16, **settings: Any) -> None:
    import dask.dataframe as dd

    frame = dd.from_map(lambda seed: table(n_rows // n_parts, seed).to_pandas(), range(n_parts))
    settings = {"trainer": "lm:epochs=12"} | settings
    nw.NetRegressor(hidden=(width,), random_state=0, **settings).fit(frame, "y")


def traffic(trainer: str, width: int, n_parts: int) -> list[Any]:
    """Bytes over the loopback interface, and seconds, from the third epoch to the last."""
    marks = []

    def mark(progress: nw.Progress) -> None:
        marks.append((psutil.net_io_counters(pernic=True)["lo"].bytes_sent, time.perf_counter()))

    settings = {"trainer": f"{trainer}:epochs=12", "validation": None, "callbacks": [mark]}
    fit_sums(100 * n_parts, n_parts, width, **settings)
    sent, seconds = np.subtract(marks[-1], marks[2]) / (len(marks) - 3)
    n_weights = (N_COLUMNS + 2) * width + 1
    return [trainer, f"{n_weights:,}", n_parts, f"{sent / 1e6:.2f}", f"{1e3 * seconds:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=SECTIONS)
    parser.add_argument("--rows", type=int, default=20_000_000)
    arguments = parser.parse_args()
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        if {"streaming", "automatic"} & set(arguments.sections):
            path = write(Path(folder, "table.parquet"), arguments.rows)
        if "streaming" in arguments.sections:
            print(f"20-64-64-1 ReLU, 2 epochs of Adam, {arguments.rows:,} rows\n")
            trainer = "adam:epochs=2,batch_size=256,schedule=cosine"
            settings = {"hidden": (64, 64), "activation": "relu", "trainer": trainer}
            ways = {"Streamed": True, "In memory": False}
            print_fits(settings | {"validation": None}, path, ways)
        if "automatic" in arguments.sections:
            print(f"The automatic recipe, {arguments.rows:,} rows\n")
            print_fits({}, path, {"Streamed": True})
    if "members" in arguments.sections:
        print_speed_up("The automatic recipe, 250,000 rows in memory", fit_members, 250_000)
    if "sums" in arguments.sections:
        print_speed_up(
            "20-16-1 by 12 steps of lm, 800,000 rows in 16 partitions", fit_sums, 800_000
        )
    if "bytes" in arguments.sections:
        cases = [("lbfgs", 16, 16), ("lbfgs", 16, 64), ("lbfgs", 256, 64), ("lm", 16, 64)]
        with cluster(2):
            print_table(
                ["Trainer", "Weights", "Partitions", "MB an iteration", "Overhead, ms"],
                (traffic(*case) for case in cases),
            )


if __name__ == "__main__":
    main()
