import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import netwright as nw


@pytest.fixture
def table(run):
    rng = np.random.default_rng(0)
    heat, time = rng.uniform(50, 90, 10).round(1), rng.uniform(1, 9, 10).round(2)
    runs = pl.DataFrame(
        {
            "run": range(1, 11),
            "solvent": ["water"] * 10,
            "metal": ["Pd", "Ni"] * 5,
            "heat": heat,
            "time": time,
            "yield": (heat * time / 10).round(1),
        }
    )
    runs.write_csv("runs.csv")
    return runs


def test_planned_rows_can_be_added_to_the_runs_as_they_are(run, table):
    result = run("plan runs.csv --maximize yield -n 3 -o next.csv")
    assert result.status == 0 and "yield_low" in result.out and "likely to beat" in result.out
    new = pl.read_csv("next.csv")
    assert new.columns == table.columns and new["yield"].null_count() == new.height == 3
    assert set(new["solvent"]) == {"water"} and new["run"].null_count() == 3
    with pytest.warns(UserWarning, match="Left out"):
        in_python = nw.design.plan(table.drop("yield"), table["yield"], maximize="yield", n=3)
    assert new[["metal", "heat", "time"]].equals(in_python[["metal", "heat", "time"]])

    with Path("runs.csv").open("a") as file:
        file.write(Path("next.csv").read_text().partition("\n")[2])
    again = run("plan runs.csv --maximize yield -n 3")
    assert "3 runs are pending" in again.err and "why" in again.table.columns
    places = (each[["heat", "time"]].cast(float).rows() for each in (again.table, new))
    assert not set.intersection(*map(set, places))


def test_a_first_design_starts_a_workbook_that_plan_reads(run):
    limits = "--bounds heat=50..90 --bounds metal=Pd,Ni"
    assert run(f"plan {limits} --maximize yield -n 6 -o runs.xlsx").status == 0
    assert nw.data.read_table("runs.xlsx").columns == ["heat", "metal", "yield"]
    rows = json.loads(run(f"plan runs.xlsx {limits} --maximize yield --json").out)["runs"]
    assert len(rows) == 4 and rows[0]["why"].startswith("Fills the space")


def test_candidates_come_with_their_other_cells_and_their_row(run, table):
    pool = table.drop("yield", "run").with_columns(pl.col("heat").reverse(), pl.col("time") + 0.1)
    pool.write_csv("pool.csv")
    chosen = run("plan runs.csv --maximize yield --candidates pool.csv").table
    rows = chosen["candidate"].cast(int) - 2
    assert chosen["heat"].cast(float).to_list() == pool["heat"][rows].to_list()


def test_percentages_are_written_as_they_were_read(run, table):
    table.with_columns(pl.col("heat", "yield").cast(str) + "%").write_csv("runs.csv")
    rows = run("plan runs.csv --maximize yield --bounds heat=60%..70%").table
    assert rows["heat"].str.strip_suffix("%").cast(float).is_between(60, 70).all()


@pytest.mark.parametrize(
    ("order", "options", "measured"),
    [
        ("heat time yield", "--maximize yield --minimize heat", "'yield'"),
        ("heat time yield", "--minimize heat --constraint yield>=30", "'yield'"),
        ("heat time yield", "--maximize yield/time --response yield", "'yield'"),
        ("heat time yield", "--maximize yield --constraint heat+time<=80", "'yield'"),
        ("run yield heat time", "--maximize yield", "'yield'"),
        ("heat time yield purity", "--maximize yield --maximize purity", "'yield', 'purity'"),
        ("heat time yield purity", "--maximize yield --constraint purity>=3", "'yield', 'purity'"),
        ("heat time yield purity", "--maximize yield --ignore purity", "'yield'"),
        ("heat time yield purity", "--maximize yield", None),
        ("heat purity yield", "--maximize yield --constraint purity>=3", None),
    ],
)
def test_responses_are_found_or_asked_for(run, table, order, options, measured):
    table.with_columns(purity=pl.col("time").sqrt() + 1)[order.split()].write_csv("runs.csv")
    result = run(f"plan runs.csv {options}")
    if measured is None:
        assert result.status == 1 and "whether you set 'purity'" in result.err
    else:
        assert f"Measured: {measured}." in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--maximize"),
        ("--maximize yeild", "Did you mean 'yield'"),
        ("--maximize yield --constraint heat+time>=500", "the closest misses"),
        ("--maximize yield -o runs.csv", "would be overwritten"),
    ],
)
def test_bad_input_is_named(run, table, options, message):
    result = run(f"plan runs.csv {options}")
    assert result.status == 1 and message in result.err
