"""The compiler's cache, bounds checks, and what kernels leave behind."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import reference

import netwright
from netwright.kernels import machine
from netwright.kernels.compiler import kernel
from netwright.kernels.vectors import load, total
from netwright.network.network import Network, dense_layers
from netwright.objectives.losses import SQUARED
from netwright.objectives.rows import RowObjective

COUNT_COMPILATIONS = """
import numpy as np
from netwright.kernels import compiler, random
calls = []
with compiler.on_compile(lambda: calls.append(1)):
    from netwright.fitting.scaling import Extent
    Extent.of(np.ones((2, 2)), np.arange(2))
print(len(calls))
"""


def run_python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_the_cache_serves_a_second_process_until_a_file_that_it_uses_changes(tmp_path):
    copy = tmp_path / "netwright"
    shutil.copytree(Path(netwright.__file__).parent, copy, ignore=shutil.ignore_patterns("*.nb?"))
    environment = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert run_python(COUNT_COMPILATIONS, **environment) == "1"
    for edited, compilations in [("ants.py", "0"), ("machine.py", "1"), ("vectors.py", "1")]:
        with (copy / "kernels" / edited).open("a") as source:
            source.write("# edited\n")
        assert run_python(COUNT_COMPILATIONS, **environment) == compilations


def test_without_a_writable_folder_kernels_still_run():
    def add_one(x):
        return x + 1

    add_one.__code__ = add_one.__code__.replace(co_filename="<nowhere>")
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR"):
        assert kernel(add_one)(1) == 2


def test_the_vector_width_follows_the_chosen_processor():
    code = "from netwright.kernels.machine import VECTOR_BYTES as n; print(n)"
    assert run_python(code, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="") == "16"
    assert run_python(code, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx,+avx2,+fma") == "32"


@pytest.mark.skipif(os.environ.get("NUMBA_BOUNDSCHECK") != "1", reason="needs NUMBA_BOUNDSCHECK=1")
def test_bounds_checks_cover_vector_loads():
    @kernel
    def sum_at(array, index):
        return total(load(array, index))

    lanes = machine.VECTOR_BYTES // 8
    assert sum_at(np.ones(lanes), 0) == lanes
    for index in -1, 1:
        with pytest.raises(IndexError, match="vector access"):
            sum_at(np.ones(lanes), index)


@pytest.mark.skipif(os.environ.get("NUMBA_BOUNDSCHECK") != "1", reason="needs NUMBA_BOUNDSCHECK=1")
def test_bounds_checks_reach_ops_that_are_called_by_address(monkeypatch):
    network = Network.random(2, dense_layers((3,), 1, "tanh"), rng=0)
    table = reference.random_table(network, SQUARED, 1, np.random.default_rng(0))
    objective, reported = RowObjective(network, table, SQUARED), []
    monkeypatch.setattr(sys, "unraisablehook", lambda event: reported.append(event.exc_type))
    objective.frame = objective.frame._replace(weights=network.weights.copy())  # No overhang.
    objective.value(network.weights)
    assert IndexError in reported


def test_denormals_work_again_after_a_pass():
    network = Network.random(2, dense_layers((3,), 1, "tanh"), rng=0)
    table = reference.random_table(network, SQUARED, 9, np.random.default_rng(0))
    objective = RowObjective(network, table, SQUARED)
    objective.gauss_newton(network.weights)
    objective.value(network.weights)
    network.outputs(table.inputs)
    assert (np.array([5e-324]) * 2).view(np.int64)[0] == 2
