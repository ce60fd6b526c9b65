import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import netwright as nw
from netwright.data import example_table


def facts(result):
    assert result.status == 0, result.err
    return json.loads(result.out)


def test_the_example_is_learnt_better_than_by_a_linear_model(run):
    assert run("example trials.csv").status == 0
    assert run("example trials.csv").status == 0
    fit = facts(run("fit trials.csv --target Strength -o m.nw --json"))
    assert fit["validation_score"] > 0.85 > 0.6 > fit["linear_score"]
    assert (fit["task"], fit["targets"], fit["n_rows"]) == ("regression", ["strength"], 400)
    assert facts(run("info m.nw --json")).items() <= fit.items()


def test_the_command_fits_the_same_model_as_the_library(run):
    run("fit example.csv -t strength -o m.nw --seed 7")
    table = example_table(120)
    X = table.drop("strength")
    model = nw.NetRegressor((6,), "tanh", "lm:epochs=30", random_state=7).fit(X, table["strength"])
    np.testing.assert_array_equal(nw.load("m.nw").predict(X), model.predict(X))


def test_a_messy_export_gives_the_same_predictions_as_the_clean_file(run):
    header, *rows = example_table(120).write_csv(separator=";", decimal_comma=True).splitlines()
    lines = ["Prüfbericht", "", f";{header};", ";°C;min;%;;%;MPa;"]
    lines += [f"{i};{row.replace(';;', ';n/a;')};" for i, row in enumerate(rows)]
    lines[20] = lines[20].upper()
    Path("messy.csv").write_bytes("\r\n".join([*lines, ";;;;;;;"]).encode("cp1252"))
    run("fit example.csv -t strength -o clean.nw")
    assert run("fit messy.csv -t strength -o messy.nw").status == 0
    assert run("predict messy.nw messy.csv").table.equals(run("predict clean.nw example.csv").table)


def test_the_summary_says_what_was_decided_and_names_rows_as_in_the_file(run):
    table = example_table(120).with_columns(
        serial=pl.format("S-{}", pl.int_range(pl.len())), psi=pl.col("strength") * 145
    )
    table[3, "strength"], table[50, "temperature"] = None, 999_999
    Path("t.csv").write_text("Title\n" + table.write_csv())
    for result in (run("fit t.csv -t strength -o m.nw"), run("info m.nw")):
        assert "Skipped 1 row without a target: row 6." in result.out
        assert "Left out 'serial'" in result.out
        assert "'psi' alone gives the target 'strength' away" in result.out
        assert "--ignore" in result.out
        assert "row 53." in result.out
        assert "counting from 0" not in result.out


def test_column_options_take_lists_and_repeats(run):
    options = "--ignore minutes,Humidity --ignore hardener --categorical temperature --group filler"
    fit = facts(run(f"fit example.csv -t strength -o m.nw --json {options}"))
    assert [(c["name"], c["kind"]) for c in fit["inputs"]] == [("temperature", "category")]
    assert "group" in fit["validation_method"]


def test_settings_reach_the_estimator(run):
    options = "--hidden 4,3 --members 2 --loss huber --weight-decay 1e-4 --dropout 0.1 --ordered no"
    run(f"fit example.csv -t strength -o m.nw {options} --validation none --trainer adam:epochs=2")
    settings = nw.load("m.nw").get_params()
    expected = {"hidden": (4, 3), "n_members": 2, "loss": "huber", "weight_decay": 1e-4}
    expected |= {"dropout": 0.1, "ordered": False, "validation": None, "trainer__epochs": 2}
    assert expected.items() <= settings.items()
    assert facts(run("info m.nw --json"))["validation_score"] is None


def test_training_goes_on_from_a_model_and_is_scored_on_own_data(run):
    run("fit example.csv -t strength -o rough.nw --trainer adam:epochs=1")
    more, held_out = example_table(300, 1), example_table(100, 2)
    more.rename(str.upper).write_csv("more.csv")
    held_out.write_parquet("held.parquet")
    line = "fit more.csv -t strength --from rough.nw --validation-data held.parquet -o m.nw --json"
    score = facts(run(line))["validation_score"]
    X, y = held_out.drop("strength"), held_out["strength"]
    assert nw.load("rough.nw").score(X, y) < 0.5 < nw.load("m.nw").score(X, y)
    assert score == pytest.approx(nw.load("m.nw").score(X, y), abs=0.1)


def test_validation_labels_are_matched_to_the_training_labels(run):
    held_out = example_table(40, 1).with_columns(pl.col("filler").str.to_uppercase())
    held_out.write_csv("held.csv")
    line = "fit example.csv -t filler --validation-data held.csv -o m.nw --trainer adam:epochs=2"
    assert run(line).status == 0
    held_out[4, "filler"] = "wood"
    held_out.write_csv("held.csv")
    assert "held.csv, row 6, column 'filler': 'wood' is not one of" in run(line).err


def test_a_users_text_cannot_steer_the_terminal(run):
    example_table(60).rename({"minutes": "min\x1b[2Jutes"}).write_csv("t.csv")
    results = [
        run("fit t.csv -t strength -o m.nw"),
        run("info m.nw"),
        run("fit t.csv -t minutes -o m"),
    ]
    for result in results:
        assert "min\\x1b[2Jutes" in result.out + result.err
        assert "\x1b" not in result.out + result.err
