"""Runs the commands of the course's pages, as they are written there."""

import contextlib
import functools
import io
import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from netwright.cli.demo import scripts
from netwright.cli.main import main

DOCS = Path(__file__).parents[2] / "docs"
SHIFT = int(os.environ.get("COURSE_SEED", 0))  # Added to every seed, the tables' too.


def commands_in(text):
    blocks = re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return [shlex.split(line)[1:] for block in blocks for line in block.splitlines()]


def run(command):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        assert main(command) == 0, err.getvalue()
    return out.getvalue()


class Entrant:
    """One line of a race: arrays with a value for each seed, and their medians."""

    def __init__(self, facts):
        def of_runs(measure):
            return np.array([lap[measure] for lap in facts["runs"]], float)

        self.training_errors, self.all_epochs = of_runs("all_rows_error"), of_runs("epochs")
        self.training, self.new = facts["all_rows_error"], facts["held_out_error"]
        self.epochs = facts["epochs"]
        self.n_diverged = facts["stop_reasons"].get("diverged", 0)


class Lesson:
    is_as_written = not SHIFT  # Whether its first run has the seeds that a reader gets.

    def __init__(self, text):
        self.text, self.commands = text, commands_in(text)

    def quotes(self, figures, *measured):
        """Check that the lesson gives these figures, each within a quarter of what was measured.

        They are rounded, so half of the last digit is allowed too. They describe the default seeds.
        """
        prose = re.sub(r"(?s)```.*?```", "", self.text)
        for figure, value in zip(figures.split(), measured, strict=True):
            assert re.search(rf"(?<![\d.]){re.escape(figure)}(?!\.?\d)", prose), figure
            number = figure.replace(",", "").removesuffix("%")
            rounding = 0.5 / 10 ** len(number.partition(".")[2])
            value = 100 * value if figure.endswith("%") else value
            if self.is_as_written:
                assert value == pytest.approx(float(number), rel=0.25, abs=rounding), figure

    def races(self):
        """For each race, a function that finds an entrant by the end of its name."""

        def entrant(facts, ending):
            (only,) = (each for each in facts if re.search(f"(^|[ =:]){ending}$", each["name"]))
            return Entrant(only)

        for command in self.commands:
            if command[0] == "compare":
                facts = json.loads(run([*command, "--seed", str(SHIFT), "--json"]))["entrants"]
                yield functools.partial(entrant, facts)

    def race(self, *endings):
        (entrant,) = self.races()
        return map(entrant, endings)

    def reports(self, n_seeds=3):
        """For each seed, what each command prints as JSON. The scope would serve for ever."""
        for seed in range(SHIFT, SHIFT + n_seeds):
            yield [
                json.loads(run([*command, *self._seeding(command, seed), "--json"]))
                for command in self.commands
                if command[0] != "scope"
            ]

    @staticmethod
    def _seeding(command, seed):
        only_scores = command[0] == "evaluate" and command[1].endswith(".nw")
        return [] if only_scores else ["--seed", str(seed), "--jobs", "1"]

    def demos(self, n_seeds=3):
        """For its own seed and the next ones, the variables of the script short of its page."""
        (name,) = (command[1] for command in self.commands if command[0] == "demo")
        script = scripts()[name].partition("\npage = ")[0]
        for step in range(SHIFT, SHIFT + n_seeds):
            names = {}
            exec(re.sub(r"(?m)^seed = \d+$", rf"\g<0> + {step}", script), names)
            yield names


@pytest.fixture(scope="session")
def lessons():
    """Each lesson, by the name of the test that checks it."""
    found = {}
    for page in sorted(DOCS.glob("course/*.md")):
        for section in page.read_text("utf-8").split("\n## ")[1:]:
            title = section.partition("\n")[0].lower().replace("'", "")
            found["test_" + re.sub(r"\W+", "_", title)] = Lesson(section)
    return found


@pytest.fixture(scope="session")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("course")
    with contextlib.chdir(folder):
        for command in commands_in((DOCS / "course.md").read_text("utf-8")):
            own = int(command[command.index("--seed") + 1]) if "--seed" in command else 0
            run([*command, "--seed", str(own + SHIFT)])
    return folder


@pytest.fixture
def lesson(request, lessons, tables, monkeypatch):
    """The lesson whose heading is the test's name, in the folder of the course's tables."""
    monkeypatch.chdir(tables)
    return lessons[request.node.name]
