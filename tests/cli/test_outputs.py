"""What commands write, what they refuse to replace, and the options on reading that they share."""

import codecs
import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import netwright as nw
from netwright.cli import terminal
from netwright.cli.output import rounded, table_writer
from netwright.data import example_table


def test_an_empty_row_gives_an_empty_row(fitted):
    header, *rows = Path("example.csv").read_text().splitlines()
    blank = "," * header.count(",")
    Path("new.csv").write_text("\n".join([header, blank, rows[0], "", blank, rows[1], blank, ""]))
    whole = fitted("predict regressor.nw example.csv").out.splitlines()
    lines = fitted("predict regressor.nw new.csv").out.splitlines()
    assert lines == [whole[0], '""', whole[1], '""', '""', whole[2]]
    assert fitted("predict regressor.nw new.csv --keep filler").out.splitlines()[1] == ","


@pytest.mark.parametrize("centre", [0.0, 1e-30, 3e-4, 50.0, 1e12, 1e200])
def test_rounding_is_that_of_decimal_formatting(centre):
    values = centre * np.random.default_rng(0).normal(size=500)
    assert rounded(values).tolist() == [float(f"{value:.7g}") for value in values]


def test_a_large_offset_keeps_the_digits_that_vary():
    assert rounded(np.array([1e6 + 0.123456789]), centre=1e6, spread=1).item() == 1000000.123457


def test_only_what_could_run_is_guarded(tmp_path):
    safe, unsafe = ["+ve", "-ve", "-", "-5", "- none"], ["=A", "-A1", "+f(1)", "@x", "-cmd|x!A0"]
    with table_writer(tmp_path / "t.csv") as write:
        write(pl.DataFrame({"t": safe + unsafe}))
    assert (tmp_path / "t.csv").read_text().splitlines()[1:] == safe + [f"'{x}" for x in unsafe]


@pytest.mark.parametrize(("last", "is_marked"), [("b", False), ("é", True)])
def test_a_file_that_is_not_ascii_gets_a_byte_order_mark(tmp_path, last, is_marked):
    with table_writer(tmp_path / "t.csv") as write:
        write(pl.DataFrame({"t": ["a"]}))
        write(pl.DataFrame({"t": [last]}))
    assert (tmp_path / "t.csv").read_bytes().startswith(codecs.BOM_UTF8) == is_marked
    assert (tmp_path / "t.csv").read_text("utf-8-sig") == f"t\na\n{last}\n"


@pytest.mark.parametrize(
    ("command", "name", "content"),
    [
        ("fit example.csv -t strength -o", "test.csv", b"a,b\n1,2\n"),
        ("shrink regressor.nw example.csv --max-weights 20 -o", "x.nw", b"notes"),
        ("identify example.csv -t strength -o", "x.nw", b"notes"),
        ("predict regressor.nw example.csv -o", "book.xlsx", b"PK\x03\x04\x00"),
        ("predict regressor.nw example.csv -o", "book.csv", b"PK\x03\x04\x00"),
        ("predict regressor.nw example.csv -o", "notes.txt", b"To do\nRing the lab on Monday\n"),
        ("predict regressor.nw example.csv -o", "saved", None),
        ("explain regressor.nw example.csv --derivatives", "saved", None),
        ("report regressor.nw example.csv -o", "index.html", b"<!doctype html><p>Mine"),
    ],
)
def test_a_file_of_another_kind_is_never_replaced(fitted, command, name, content):
    content = content or Path("classifier.nw").read_bytes()
    Path(name).write_bytes(content)
    result = fitted(f"{command} {name}")
    assert result.status == 1
    assert "would be lost" in result.err or "the output is CSV" in result.err
    assert Path(name).read_bytes() == content


def test_our_own_kinds_are_replaced(fitted):
    for command in "fit example.csv -t strength -o m", "predict m example.csv -o p.txt":
        assert [fitted(command).status for _ in range(2)] == [0, 0]
    for _ in range(2):
        nw.views.Page("A title").save("page.html")
    for save in nw.load("m").save, nw.views.Page("A title").save:
        with pytest.raises(nw.NetwrightError, match="would be lost"):
            save("example.csv")


@pytest.fixture
def coded(run):
    table = example_table(120)
    failed = pl.when(pl.int_range(120) % 6 == 0).then(-200.0)
    table.with_columns(strength=failed.otherwise("strength")).write_csv("coded.csv")
    return run


@pytest.mark.parametrize("option", ["", "--missing -200", "--missing strength=-1,-200"])
def test_fit_sets_codes_aside_and_the_model_remembers_them(coded, option):
    facts = json.loads(coded(f"fit coded.csv -t strength -o m.nw --json {option}").out)
    assert facts["n_rows"] == 100
    assert any("-200 is read as missing in 20 cells" in note for note in facts["notes"])
    for more, n_rows in {"": 100, "--folds 3": 100, "--missing none": 120}.items():
        assert json.loads(coded(f"evaluate m.nw coded.csv --json {more}").out)["n_rows"] == n_rows


def test_python_and_the_command_give_one_model(coded):
    coded("fit coded.csv -t strength -o m.nw")
    model, table = nw.load("m.nw"), nw.data.read_table("coded.csv")
    own = nw.NetRegressor(**model.get_params(deep=False) | {"missing": "auto"})
    own.fit(table.drop("strength"), table["strength"])
    assert own.schema_ == model.schema_
    np.testing.assert_allclose(own.predict(table), model.predict(table))


def test_missing_none_keeps_every_number(coded):
    result = coded("fit coded.csv -t strength -o m.nw --json --missing none")
    assert json.loads(result.out)["n_rows"] == 120
    assert "takes none, numbers" in coded("fit coded.csv -t strength -o m.nw --missing x").err


def test_dates_settles_the_order(run):
    rows = [f"0{1 + i % 7}/0{1 + i % 3}/2024,{i % 7 + i / 100}" for i in range(40)]
    Path("d.csv").write_text("\n".join(["day,y", *rows]))
    assert run("fit d.csv -t y -o m.nw --dates day-first").status == 0
    assert nw.load("m.nw").schema_.columns[0].date_order == "day-first"


@pytest.mark.parametrize("platform", ["win32", "linux"])
def test_hints_use_quotes_that_every_shell_knows(monkeypatch, platform):
    monkeypatch.setattr(sys, "platform", platform)
    assert list(map(terminal.as_typed, ["a.csv", "my data.csv"])) == ["a.csv", '"my data.csv"']


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("*/stored/*.nw")), ids=lambda path: path.stem
)
def test_info_describes_every_kind_of_model(run, path):
    Path("model.nw").write_bytes(path.read_bytes())
    assert "Model   " in run("info model.nw").out
    assert "notes" in json.loads(run("info model.nw --json").out)
