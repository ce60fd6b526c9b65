"""Every mistake gets one line and a non-zero status, and no file is harmed."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from netwright.data import example_table

FIT = "fit example.csv -t strength -o regressor.nw"
MISTAKES = {
    "fitt example.csv": "No such command",
    "fit example.csv -o m.nw": "--target",
    "fit absent.csv -t y -o m.nw": "absent.csv: No such file",
    "fit . -t y -o m.nw": "is a directory",
    "fit regressor.nw -t y -o m.nw": "regressor.nw",
    "fit example.csv -t strenght -o m.nw": "Did you mean 'strength'",
    "fit example.csv -t strength -o absent/m.nw": f"absent{os.sep}m.nw: No such file",
    "fit example.csv -t strength -o ./example.csv": "would be overwritten",
    "fit example.csv -t hardener --from regressor.nw -o m.nw": "predicts 'strength'",
    "fit example.csv -t strength,filler -o m.nw": "row 2, column 'filler'",
    f"{FIT} --from regressor.nw": "would be overwritten",
    f"{FIT} --hidden 8x4": "--hidden",
    f"{FIT} --hidden 8,0": "hidden",
    f"{FIT} --seed -1": "--seed",
    f"{FIT} --task guess": "--task",
    f"{FIT} --trainer adma": "Did you mean 'adam'",
    f"{FIT} --activation tan": "tanh",
    f"{FIT} --validation 20": "--validation",
    f"{FIT} --class-weight balanced": "is a quantity",
    f"{FIT} --ignore strength": "--ignore",
    f"{FIT} --encoding klingon": "--encoding",
    f"{FIT} --sheet Data": "--sheet",
    "predict example.csv regressor.nw": "example.csv is not a netwright model",
    "predict absent.nw example.csv": "absent.nw: No such file",
    "predict regressor.nw example.csv -o example.csv": "would be overwritten",
    "predict regressor.nw example.csv -o regressor.nw": "would be overwritten",
    "predict regressor.nw example.csv -o out.xls": "out.csv or out.xlsx",
    "predict regressor.nw example.csv --keep nothing": "no column 'nothing'",
    "predict regressor.nw example.csv --interval 90": "such as 0.9",
    "predict regressor.nw example.csv --probabilities": "use --interval",
    "predict classifier.nw example.csv --interval 0.9": "use --probabilities",
    "predict classifier.nw narrow.csv": "narrow.csv: there is no column 'minutes'",
    "example example.csv": "exists already",
}


def files():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(("line", "message"), MISTAKES.items())
def test_a_mistake(fitted, line, message):
    example_table(9).drop("minutes").write_csv("narrow.csv")
    before, result = files(), fitted(line)
    assert (result.status > 0, result.out, result.err.count("\n")) == (True, "", 1)
    assert message in result.err
    assert files() == before


def test_a_fault_far_down_a_file_leaves_the_earlier_output(fitted, monkeypatch):
    monkeypatch.setattr("netwright.data.files.text.HEAD_BYTES", 3_000)
    monkeypatch.setattr("netwright.data.files.text.BLOCK_BYTES", 3_000)
    Path("new.csv").write_text(example_table(900).write_csv() + "hot,1,1,none,1,1\n")
    Path("out.csv").write_text("earlier")
    before = files()
    assert (
        "new.csv, row 902, column 'temperature'"
        in fitted("predict regressor.nw new.csv -o out.csv").err
    )
    assert files() == before


def test_an_interrupted_fit_leaves_the_earlier_model(fitted, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("netwright.fitting.studies.fit_study", interrupt)
    before, result = files(), fitted(FIT)
    assert (result.status, result.err) == (130, "netwright: interrupted\n")
    assert files() == before


def command(*arguments, **streams):
    line = [sys.executable, "-m", "netwright", *arguments]
    return subprocess.run(line, stderr=subprocess.PIPE, text=True, **streams)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk():
    with Path("/dev/full").open("w") as full:
        result = command("example", stdout=full)
    assert (result.returncode, result.stderr) == (1, "netwright: No space left on device\n")


def test_a_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    result = command("example", stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, "")


@pytest.mark.parametrize(
    ("platform", "filename", "message"),
    [
        ("win32", None, ""),
        ("win32", "what?.csv", "netwright: what?.csv: Invalid argument\n"),
        ("linux", None, "netwright: Invalid argument\n"),
    ],
)
def test_an_invalid_argument_is_a_closed_pipe_only_on_windows(
    run, monkeypatch, platform, filename, message
):
    def refuse(*_):
        monkeypatch.setattr(sys, "platform", platform)
        raise OSError(errno.EINVAL, "Invalid argument", filename)

    monkeypatch.setattr("netwright.cli.terminal.show", refuse)
    result = run("--version")
    assert (result.status, result.err) == (1, message)


def test_help_imports_no_heavy_library():
    script = """
import sys
from netwright.cli.main import main
main(["--help"]), main(["fit", "--help"])
print(*{"numba", "numpy", "polars", "rich", "sklearn"} & set(sys.modules), file=sys.stderr)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "--target" in result.stdout
    assert result.stderr == "\n"
