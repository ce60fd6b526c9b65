"""What each command imports. Most of a short command's time goes on that."""

import json
import subprocess
import sys

import pytest

from netwright.cli.main import application

# Runs a command, and then lists the modules that it loaded.
COMMAND = """
import json, sys
from netwright.cli.main import main
from netwright.cli import terminal
terminal.tell = lambda line: print(line, file=sys.stderr) if "Compiling" in line else None
if sys.argv[1] == "scope":  # Which would serve for ever.
    from netwright.views.live.workbench import Workbench
    Workbench.serve = lambda *_, **__: None
status = main(sys.argv[1:])
print("\\n" + json.dumps([status, list(sys.modules)]))
"""
SMALL = "--hidden 4 --trainer lm:epochs=10"
NEVER = {"numba", "dask", "distributed", "matplotlib"}
LIBRARIES = {
    "bokeh",
    "jinja2",
    "joblib",
    "llvmlite",
    "numpy.random",
    "onnx",
    "pandas",
    "polars",
    "psutil",
    "pyarrow",
    "rich",
    "scipy",
    "sklearn",
    "threadpoolctl",
    "tornado",
}
RUNNING = {"llvmlite", "polars"}
FITTING = RUNNING | {"joblib", "numpy.random", "psutil", "threadpoolctl"}
ESTIMATORS = FITTING | {"sklearn", "scipy", "pandas", "pyarrow", "rich"}  # sklearn brings the rest.
PAGES = {"bokeh", "jinja2", "tornado"}

# The libraries that a command may load, and the most modules of netwright's own.
BUDGETS = {
    "info table.nw": (set(), 60),
    "info tank.nw": (set(), 60),
    "example": ({"polars", "numpy.random"}, 32),
    "predict table.nw table.csv --interval 0.9": (RUNNING, 115),
    "simulate tank.nw tank.csv": (RUNNING, 131),
    "export table.nw --to c -o c": ({"jinja2", "llvmlite", "numpy.random", "scipy"}, 119),
    "fit table.csv -t strength -o default.nw": (FITTING, 215),
    f"identify tank.csv -i pump -t level -o new.nw --kind narx {SMALL}": (FITTING | {"scipy"}, 197),
    "evaluate table.nw table.csv": (RUNNING | {"numpy.random"}, 185),
    "explain table.nw table.csv": (RUNNING | {"numpy.random", "threadpoolctl"}, 143),
    "suggest table.nw table.csv --maximize strength -n 1": (
        RUNNING | {"numpy.random", "threadpoolctl"},
        150,
    ),
    "plan table.csv --maximize strength -n 1": ({"polars", "numpy.random", "threadpoolctl"}, 110),
    "shrink table.nw table.csv -o small.nw --effort 0.05": (ESTIMATORS | {"jinja2"}, 257),
    "report table.nw table.csv": (FITTING | PAGES | {"scipy"}, 283),
    "compare table.csv -t strength --trainer lm --seeds 1 --epochs 3": (ESTIMATORS, 201),
    "scope --problem xor": (ESTIMATORS | PAGES, 252),
    "tour places.csv": (RUNNING | {"numpy.random", "scipy"}, 88),
    "demo": (set(), 20),
}


def run_alone(folder, line):
    """The modules that the command loaded, and whether it spoke of compiling."""
    command = [sys.executable, "-c", COMMAND, *line.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    status, modules = json.loads(done.stdout.splitlines()[-1])
    assert status == 0
    return set(modules), "Compiling" in done.stderr


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("start_up")
    (folder / "places.csv").write_text("x,y\n0,0\n1,3\n4,1\n2,2\n5,5\n3,0\n")
    for line in (
        "example table.csv --rows 120",
        "example tank.csv --recording --rows 200",
        f"fit table.csv -t strength -o table.nw {SMALL}",
        f"identify tank.csv -i pump -t level -o tank.nw --kind narx {SMALL}",
    ):
        run_alone(folder, line)
    return folder


def test_every_command_has_a_budget():
    commands = {command.callback.__name__ for command in application().registered_commands}
    assert commands == {line.split()[0] for line in BUDGETS}


@pytest.mark.parametrize("line", BUDGETS)
def test_a_command_compiles_once_and_imports_only_what_it_uses(folder, line):
    modules, told = run_alone(folder, line)
    assert told == ("numba" in modules)
    if told:
        modules, told = run_alone(folder, line)
        assert not told
    allowed, most_of_ours = BUDGETS[line]
    assert not modules & (NEVER | (LIBRARIES - allowed))
    assert sum(name.startswith("netwright") for name in modules) <= most_of_ours
