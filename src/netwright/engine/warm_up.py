"""A second process that compiles the kernels that a default fit will need later.

The two processes share only the cache. If this one is late or fails, the fit compiles what it
lacks.
"""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

import numpy as np

from netwright.core.networks.encoding import Encoding
from netwright.core.networks.graph import Graph
from netwright.core.networks.layers import Dense, Piecewise, Slope
from netwright.core.networks.network import Network
from netwright.core.parallel import count_workers
from netwright.engine.kernels import descent, passes, shampoo
from netwright.engine.kernels.cholesky import Solver
from netwright.engine.kernels.jit.loader import on_compile
from netwright.engine.program import Program


@contextlib.contextmanager
def compiling_ahead(n_jobs: int | None) -> Iterator[None]:
    """Start that process if the block compiles anything and may use two cores.

    It never outlives the block.
    """
    started: list[subprocess.Popen[bytes]] = []

    def start_once() -> None:
        if not started and count_workers(n_jobs) > 1:
            command, nowhere = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
            with contextlib.suppress(OSError):
                started.append(
                    subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
                )

    try:
        with on_compile(start_once):
            yield
    finally:
        for process in started:
            process.kill()
            process.wait()


def compile_later_kernels() -> None:
    """Run each on next to nothing, with the types that a fit gives it."""
    empty, no_rows = np.zeros(0, np.float32), np.zeros(0, np.intp)
    program = Program(1, np.float32, backward=True)
    program.add_loss(outputs=0, n_outputs=1)
    table = passes.Rows(inputs=empty, targets=empty, sample_weight=empty, losses=empty)
    passes.gauss_newton(program.frame(), table, no_rows, 1.0, empty, 0)

    zero, one = np.zeros(1), np.ones(1)
    Solver(1).solve(np.ones((1, 1)), zero, one)

    descent.rule_address(shampoo.shampoo, np.dtype(np.float32))
    program.add_chain((Slope(), Piecewise(knots=((0, 1),), width=1)))

    encoding = Encoding(
        n_codes=np.zeros(1, np.intp),
        centres=zero,
        gains=one,
        flagged=np.zeros(1, bool),
        lows=zero,
        highs=one,
        frequencies=np.zeros(0),
    )
    member = Network(1, (Dense(1),), np.zeros(2, np.float32))
    Graph(encoding, (member,), one, zero, one).outputs(np.zeros((1, 1)))


if __name__ == "__main__":
    compile_later_kernels()
