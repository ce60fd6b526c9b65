import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import netwright as nw


def test_one_row_and_all_rows_agree_with_python(fitted):
    table, model = pl.read_csv("example.csv"), nw.load("regressor.nw")
    line = (
        "explain regressor.nw example.csv --row 4 --contributions all.csv --background example.csv"
    )
    shown = json.loads(fitted(f"{line} --json --figure row.html").out)
    found, written = (
        nw.explain.contributions(model, table, background=table),
        pl.read_csv("all.csv"),
    )
    assert written.columns == ["(base)", *found.inputs, "(prediction)"]
    np.testing.assert_allclose(written[:, 1:-1], found.values)
    np.testing.assert_allclose(written[:, :-1].sum_horizontal(), model.predict(table))
    steps = {step["input"]: step["contribution"] for step in shown["steps"]}
    assert steps == pytest.approx(dict(zip(found.inputs, found.values[2], strict=True)))
    assert "The reasons for row 4" in Path("row.html").read_text("utf-8")


def test_a_class_can_be_chosen_and_names_stay_text(run):
    pl.read_csv("example.csv").rename({"minutes": "=A1+1"}).write_csv("odd.csv")
    run("fit odd.csv -t filler -o classifier.nw --trainer adam:epochs=3")
    assert "p(glass)" in run("explain classifier.nw odd.csv --row 2 --of glass").out
    run("fit odd.csv -t strength -o regressor.nw")
    assert run("explain regressor.nw odd.csv --contributions all.csv").status == 0
    assert "'=A1+1" in pl.read_csv("all.csv").columns


def test_the_ranking_is_by_contribution_unless_slopes_are_asked_for(fitted):
    table, model = pl.read_csv("example.csv"), nw.load("regressor.nw")
    for flag, tool in (("", nw.explain.importance), ("--sensitivity", nw.explain.sensitivity)):
        shown = json.loads(fitted(f"explain regressor.nw example.csv --json {flag}").out)
        assert shown["importance"] == pytest.approx(tool(model, table).importance)


def test_mistakes_are_named(fitted):
    for options, words in {
        "--row 1": "from 2 to 121",
        "--row 2 --of weight": "predicts 'strength'",
        "--background example.csv": "go with --row",
        "--contributions example.csv": "example.csv",
        "--contributions a.csv --derivatives a.csv": "different names",
    }.items():
        result = fitted(f"explain regressor.nw example.csv {options}")
        assert result.status and words in result.err
