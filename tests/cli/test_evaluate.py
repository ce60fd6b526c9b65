"""`netwright evaluate` and `netwright explain`."""

import json
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import netwright as nw
from netwright.cli.main import main

RECIPE = "--hidden 5 --trainer lm:epochs=20 --jobs 1"
BRIEF = "--trainer adam:epochs=1 --members 1 --jobs 1"
ROWS = "0,1,1,1/1,0,1,1/1,1,0,1/50,50,50,0"


def facts(run, line):
    result = run(f"{line} --json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def test_a_saved_model_on_new_and_old_rows(fitted):
    new = nw.data.example_table(80, 1)
    new.with_columns(new["strength"].scatter(10, 9999))[:, ::-1].write_csv("new.csv")
    found = facts(fitted, "evaluate regressor.nw new.csv --train example.csv")
    table = pl.read_csv("new.csv")
    assert found["scores"]["r2"] == pytest.approx(
        nw.load("regressor.nw").score(table, table["strength"])
    )
    assert found["wild_rows"] == [12] and found["resemblance"]["resembles"] and found["overfitting"]
    assert "cross-validate with --folds 10" in fitted("evaluate regressor.nw example.csv").out


def test_costs_score_and_decide(fitted):
    line = f"evaluate classifier.nw example.csv --cost-matrix {ROWS} --positive none"
    scored, decided = (facts(fitted, line + more)["scores"] for more in ("", " --least-cost"))
    assert decided["cost"] < scored["cost"] and decided["recall"] > scored["recall"]
    Path("costs.csv").write_text(
        ",none,glass,chalk,carbon\nnone,0,50,50,50\nglass,1,0,1,1\nchalk,1,1,0,1\ncarbon,1,1,1,0\n"
    )
    labels = fitted("predict classifier.nw example.csv --cost-matrix costs.csv").table["filler"]
    assert (labels == "none").sum() == np.sum(decided["confusion"], axis=0)[-1]
    assert "True \\ predicted" in fitted(line).out


def test_a_recipe_by_folds_groups_and_time(fitted):
    line = f"evaluate example.csv -t strength {RECIPE}"
    found = facts(fitted, f"{line} --folds 3 --curve --rivals")
    assert len(found["folds"]["r2"]) == 3 and found["learnt"] and found["spread"]["r2"] > 0
    assert len(found["overfitting"]["rivals"]) == 3 and found["learning_curve"]["n_rows"][-1] == 80
    assert "4 folds of groups" in fitted(f"{line} --group filler").out

    table = pl.read_csv("example.csv")
    table.with_columns(when=pl.int_range(120).shuffle(0)).write_csv("timed.csv")
    own = facts(fitted, f"evaluate timed.csv -t strength {RECIPE} --time when --ignore when")
    saved = facts(fitted, f"evaluate regressor.nw timed.csv {RECIPE} --time when")
    assert own["n_rows"] == 100 and saved["scores"] == own["scores"]


def test_a_model_of_an_array_can_be_judged_and_fitted_again(run):
    X = np.random.default_rng(0).normal(size=(60, 3))
    nw.NetRegressor(hidden=(), ignore=[2], random_state=0).fit(X, X[:, 0]).save("m.nw")
    pl.DataFrame(X, ["a", "b", "c"]).with_columns(y="a").write_csv("t.csv")
    assert facts(run, "evaluate m.nw t.csv --folds 3 --jobs 1")["scores"]["r2"] > 0.999
    assert len(facts(run, "explain m.nw t.csv --select s.nw --jobs 1")["new_model"]["inputs"]) == 1
    assert run("predict s.nw t.csv").table["y"].cast(float).to_numpy() == pytest.approx(
        X[:, 0], abs=0.01
    )


def test_explaining_needs_no_targets(fitted):
    X = pl.read_csv("example.csv").drop("strength")
    X.write_csv("inputs.csv")
    line = "explain regressor.nw inputs.csv --curve filler --dependence --patterns hidden --jobs 1"
    found, model = facts(fitted, f"{line} --derivatives d.csv"), nw.load("regressor.nw")
    assert found["importance"] == pytest.approx(nw.explain.importance(model, X).importance)
    rows = nw.explain.significant_patterns(model, X, by="hidden").rows
    assert found["patterns"]["rows"] == (rows + 2).tolist()
    assert len(found["curves"]["filler"]["points"]) == 4 and found["dependence"]["dependent"] == {}
    slopes = pl.read_csv("d.csv")["d(strength)/d(minutes)"].to_numpy()
    assert slopes == pytest.approx(nw.explain.derivatives(model, X)[:, 0, 1])
    assert "Mean slope of strength" in fitted(line).out


def test_retraining_writes_a_model(fitted):
    result = fitted("explain regressor.nw example.csv --retrain few.nw --share 0.5 --jobs 1")
    assert "Trained on 48 of 120 rows" in result.out
    assert nw.load("few.nw").validation_score_ is not None


def test_mistakes_take_one_line(fitted):
    Path("lopsided.csv").write_text(",a,b\na,0,1\n")
    causes = {
        "evaluate example.csv": "DATA --target",
        "evaluate example.csv -t strenght": "Did you mean 'strength'",
        "evaluate example.csv -t strength --folds 500": "500 folds need at least 500 distinct rows",
        "evaluate example.csv -t strength --time when": "no column 'when'",
        "evaluate example.csv -t strength --class-weight balanced": "--class-weight does not apply",
        "evaluate example.csv -t filler --folds 40": "too few to split into 40 folds",
        "evaluate regressor.nw example.csv --cost-matrix 0,1/1,0": "--cost-matrix is for classes",
        "evaluate regressor.nw example.csv --ignore filler": "keeps its columns",
        "evaluate regressor.nw example.csv -t filler": "predicts 'strength'",
        "evaluate classifier.nw example.csv --cost-matrix 0,1/1,0": "4 classes need (4, 4)",
        "evaluate classifier.nw example.csv --cost-matrix absent.csv": "or a file",
        "evaluate classifier.nw example.csv --cost-matrix lopsided.csv": "square",
        "explain regressor.nw example.csv --curve heat": "no column 'heat'",
        "explain regressor.nw example.csv --select regressor.nw": "would be overwritten",
        "explain regressor.nw example.csv --derivatives example.csv": "would be overwritten",
    }
    for line, cause in causes.items():
        result = fitted(line)
        assert result.status and not result.out and cause in result.err.splitlines()[-1], line


def test_overlapping_windows_of_a_log_share_a_fold(run):
    labels = np.repeat(["run", "walk"] * 6, 60)
    pl.DataFrame({"a": np.sin(np.arange(720) * 0.3), "gait": labels}).write_csv("log.csv")
    assert main(shlex.split(f"fit log.csv -t gait --window 8 -o w.nw {BRIEF}")) == 0
    assert "2 folds of groups" in run("evaluate w.nw log.csv --folds 2 --jobs 1").out


@pytest.mark.parametrize("command", ["evaluate", "explain"])
def test_a_few_misspelt_categories_are_pointed_out(command, fitted):
    text = Path("example.csv").read_text()
    Path("typos.csv").write_text(text.replace("glass", "glas", 2))
    assert "unseen in training: 2 of 120 rows" in fitted(f"{command} regressor.nw typos.csv").err
