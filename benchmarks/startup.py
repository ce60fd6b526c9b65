"""Whole commands on the example table: python benchmarks/startup.py [SRC]

Times are also given in units of `python -c "import numpy, polars"`, which travel better between
machines than seconds do. SRC is the `src` folder of the released version, to time too.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from common import best_in_turn, print_machine, print_table

FIT = "fit example.csv --target strength -o model.nw"
COMMANDS = {
    "`info`": "info model.nw",
    "`predict`": "predict model.nw example.csv -o predicted.csv",
    "`export --to c`": "export model.nw --to c -o c",
    "`fit`": FIT,
}


class Checkout:
    """A source tree, with a working folder and caches of its own."""

    def __init__(self, source: Path, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self._environment = os.environ | {"PYTHONPATH": str(source.resolve())}
        self._environment["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
        self._environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def python(self, *arguments: str, kernels: str = "kernels") -> None:
        environment = self._environment | {"NUMBA_CACHE_DIR": str(self._folder / kernels)}
        command = [sys.executable, *arguments]
        subprocess.run(command, cwd=self._folder, env=environment, check=True, capture_output=True)

    def run(self, line: str, kernels: str = "kernels") -> None:
        self.python("-m", "netwright", *line.split(), kernels=kernels)

    def first_fit_seconds(self) -> float:
        """With no compiled kernels, but with bytecode, as after an install."""
        self.run("example example.csv")
        self.run(FIT)
        start = time.perf_counter()
        self.run(FIT, kernels="no kernels yet")
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", metavar="SRC", type=Path, nargs="?")
    sources = {"This version": Path(__file__).parents[1] / "src"}
    if other := parser.parse_args().other:
        sources["The release"] = other
    with tempfile.TemporaryDirectory() as folder:
        checkouts = [Checkout(source, Path(folder, name)) for name, source in sources.items()]
        first_fits = [each.first_fit_seconds() for each in checkouts]
        (unit,) = best_in_turn([partial(checkouts[0].python, "-c", "import numpy, polars")])
        seconds = {
            name: best_in_turn([partial(each.run, line) for each in checkouts], rounds=2)
            for name, line in COMMANDS.items()
        }
    seconds["The first `fit` ever"] = first_fits
    rows = [
        [name, *(f"{each:.2f} ({each / unit:.1f})" for each in times)]
        for name, times in {"The unit": [unit] * len(sources), **seconds}.items()
    ]
    print_machine()
    print_table(["Command", *(f"{name}, s (units)" for name in sources)], rows)


if __name__ == "__main__":
    main()
