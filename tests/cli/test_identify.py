"""identify and simulate, on recordings as people save them."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import netwright as nw

U, Y = (each.round(4) for each in nw.data.tank(200))
LOG = pl.DataFrame({"time": np.arange(200) * 0.5, "pump": U, "level": Y})
QUICK = "--input pump --output level -o m.nw --hidden 3 --kind narx --validation none"


@pytest.fixture
def tank(run):
    LOG.write_csv("log.csv")
    assert run(f"identify log.csv {QUICK}").status == 0
    return run


def test_identify_reports_free_run_errors_beside_a_linear_model(run):
    LOG[:110].write_csv("a.csv")
    LOG[110:].write_csv("b.csv")
    result = run("identify a.csv b.csv --input pump --output level -o m.nw --hidden 3 --json")
    facts = json.loads(result.out)
    assert (facts["n_rows"], facts["sample_time"], facts["time"]) == (200, 0.5, "time")
    assert 0.015 < facts["validation_rmse"][0] < facts["linear_rmse"][0]
    assert f"free-run RMSE {facts['validation_rmse'][0]:.4g} for level" in run("info m.nw").out


def test_simulate_writes_what_python_gives_and_needs_outputs_only_to_warm_up(tank):
    expected = nw.load("m.nw").simulate(U, Y[:10])
    result = tank("simulate m.nw log.csv --warmup 10 --keep time")
    assert result.table.columns == ["time", "level"]
    assert_allclose(result.table["level"].cast(float), expected)
    assert f"RMSE {np.sqrt(np.mean((expected - Y)[10:] ** 2)):.4g}" in result.err
    LOG.with_columns(level=pl.when(pl.col("time") < 5).then("level")).write_csv("plan.csv")
    assert_allclose(tank("simulate m.nw plan.csv").table["level"].cast(float), expected)
    ahead = tank("simulate m.nw log.csv --steps 3").table["level"].cast(float)
    assert_allclose(ahead, nw.load("m.nw").predict(U, Y, 3))


def test_a_series_is_forecast_and_an_unnamed_model_reads_columns_in_order(run):
    pl.DataFrame({"x": np.sin(np.arange(100) / 3)}).write_csv("wave.csv")
    assert run("identify wave.csv --output x -o s.nw --hidden 0 --validation none").status == 0
    forecast = run("simulate s.nw wave.csv --forecast 5").table["x"].cast(float)
    assert_allclose(forecast, np.sin(np.arange(100, 105) / 3), atol=1e-5)
    model = nw.NARX((), validation=None).fit(U, Y, 0.5)
    model.save("plain.nw")
    LOG.write_csv("log.csv")
    result = run("simulate plain.nw log.csv --warmup 5")
    assert_allclose(result.table["y"].cast(float), model.simulate(U, Y[:5]))


def test_text_outputs_are_labels(run):
    LOG.with_columns(state=np.where(Y > 1.6, "=high", "low")).write_csv("log.csv")
    assert run("identify log.csv -i pump -t state -o m.nw --validation none").status == 0
    result = run("simulate m.nw log.csv")
    assert set(result.table["state"]) == {"'=high", "low"} and "accuracy" in result.err


NOON = datetime(2026, 3, 1, 23, 59, 30)
EVEN = {
    "rounded": (np.round(np.arange(200) / 610.35, 3), 1 / 610.35),
    "jittered": (np.arange(200) + np.random.default_rng(0).uniform(0, 0.05, 200), 1),
    "dates": ([str(NOON + timedelta(seconds=4 * n)) for n in range(200)], 4),
    "past midnight": ([str((NOON + timedelta(seconds=n / 2)).time()) for n in range(200)], 0.5),
    "whole seconds": ([f"{NOON + timedelta(seconds=n / 5):%F %T}" for n in range(200)], 0.2),
}


@pytest.mark.parametrize("name", EVEN)
def test_even_times_give_the_sample_time(name, tmp_path):
    times, step = EVEN[name]
    LOG.with_columns(time=pl.Series(times)).write_csv(tmp_path / "log.csv")
    found = nw.data.read_recording(tmp_path / "log.csv", "pump", "level").sample_time
    assert found == pytest.approx(step, rel=0.005)


def test_a_temperature_named_t_is_no_time(tmp_path):
    LOG.select("pump", "level", T=pl.col("level") * 20).write_csv(tmp_path / "log.csv")
    assert nw.data.read_recording(tmp_path / "log.csv", "pump", "level").time_name is None


ROW = pl.int_range(pl.len())
FAULTS = {
    "row 52, column 'time': there is a gap.* 8 samples": LOG.filter(~ROW.is_between(50, 57)),
    "row 9, column 'pump': there is a gap": LOG.with_columns(pump=pl.when(ROW != 7).then("pump")),
    "time is uneven: it repeats": pl.concat([LOG[:100], LOG[99:]]),
    "row 102, column 'time': the time goes back": pl.concat([LOG[:100], LOG]),
    "run backwards": LOG.reverse(),
    "input 'pump' is constant": LOG.with_columns(pump=1),
    "row 6, column 'pump': 'off'": LOG.with_columns(
        pump=pl.when(ROW != 4).then(pl.col("pump").cast(str)).otherwise(pl.lit("off"))
    ),
    "row 9: an empty or comment row may be a gap": LOG.select(
        pl.when(ROW != 7).then(pl.col("pump", "level"))
    ),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_recording_is_refused_with_its_cause(message, run):
    import re

    FAULTS[message].write_csv("bad.csv")
    result = run(f"identify bad.csv {QUICK}")
    assert result.status == 1 and re.search(f"bad.csv.*{message}", result.err), result.err
    assert not Path("m.nw").exists()


def test_mistakes_are_named(tank):
    LOG.with_columns(pl.col("time") * 2).write_csv("slow.csv")
    LOG.drop("level").write_csv("inputs.csv")
    LOG.with_columns(pump=pl.when(ROW != 7).then("pump")).write_csv("holed.csv")
    for line, message in {
        "simulate m.nw log.csv --warmup 1": "warm-up is too short",
        "simulate m.nw log.csv --warmup 200": "leaves nothing to simulate",
        "simulate m.nw inputs.csv": "warm-up is too short: it needs 'level'",
        "simulate m.nw holed.csv --warmup 20": "holed.csv, row 9, column 'pump': there is a gap",
        "simulate m.nw slow.csv": "samples are 1 apart, and the model's were 0.5",
        "simulate m.nw log.csv -o log.csv": "would be overwritten",
        "predict m.nw log.csv": "Use simulate",
        f"identify log.csv slow.csv {QUICK}": "0.5 apart in log.csv, and 1 apart in slow.csv",
        f"identify log.csv holed.csv {QUICK}": "holed.csv, row 9",
        f"identify log.csv {QUICK} --states 2": "--states does not go with a model of kind narx",
        f"identify log.csv {QUICK} --input level": "both an input and an output",
    }.items():
        result = tank(line)
        assert result.status == 1 and message in result.err, (line, result.err)


def test_info_describes_a_memory(run):
    nw.Hopfield().fit(np.eye(20)[:2]).save("h.nw")
    assert "Hopfield memory of 20 units" in run("info h.nw").out


def test_a_model_keeps_the_units_of_its_cells(run):
    for name, unit in {"log": " V", "small": " mV"}.items():
        LOG.with_columns(pl.col("pump").cast(str) + unit).write_csv(f"{name}.csv")
    assert run(f"identify log.csv {QUICK}").status == 0
    assert run("simulate m.nw log.csv").status == 0
    for line in ("simulate m.nw small.csv", f"identify log.csv small.csv {QUICK}"):
        assert "is not a number in 'V'" in run(line).err


def test_simulate_adds_the_bands_that_python_gives_and_shrink_takes_the_model(run):
    LOG.write_csv("log.csv")
    assert run("identify log.csv -i pump -t level -o m.nw --hidden 8 --kind narx").status == 0
    table = run("simulate m.nw log.csv --warmup 20 --interval 0.8").table
    bounds = table.select("level_low", "level_high").cast(pl.Float64).to_numpy().T
    assert_allclose(bounds, nw.load("m.nw").simulate_interval(U, Y[:20], 0.8), atol=1e-7)
    facts = json.loads(run("shrink m.nw log.csv -o s.nw --max-weights 15 --json").out)
    assert facts["n_weights"] <= 15 < facts["n_weights_before"] and facts["time"] == "time"
    small = nw.design.shrink(nw.load("m.nw"), U, Y, 15, rng=0)
    assert_allclose(nw.load("s.nw").simulate(U, Y[:20]), small.simulate(U, Y[:20]))


def test_a_jittered_log_with_dropouts_gives_python_s_model_and_notes(run):
    rng = np.random.default_rng(0)
    micros = (1e6 * (LOG["time"].to_numpy() + rng.uniform(0, 0.2, 200))).astype("m8[us]")
    log = LOG.with_columns(
        time=np.datetime64("2024-05-01") + micros, level=pl.when(ROW % 9 != 4).then("level")
    )
    log.write_csv("log.csv")
    assert run(f"identify log.csv {QUICK}").status == 0
    model = nw.NARX((3,), validation=None, random_state=0)
    model.fit(log.select("time", "pump"), log["level"])
    loaded = nw.load("m.nw")
    assert loaded.notes_ == model.notes_ and "resampled" in model.notes_[0]
    assert "is missing in" in model.notes_[1] and loaded.sample_time_ == model.sample_time_
    assert_allclose(loaded.simulate(U, Y[:20]), model.simulate(U, Y[:20]), atol=2e-3)
    assert run("simulate m.nw log.csv").table["level"].count() == 200


def test_lost_rows_get_no_made_up_outputs(tmp_path):
    LOG.filter(~ROW.is_in([50, 51, 120])).write_csv(tmp_path / "log.csv")
    found = nw.data.read_recording(tmp_path / "log.csv", "pump", "level")
    assert found.sample_time == 0.5 and "skip 3 samples in 2 gaps" in found.table.notes[0]
    assert found.y.equals(LOG.select(level=pl.when(~ROW.is_in([50, 51, 120])).then("level")))
    assert found.u["pump"].count() == 200


def test_a_steady_column_is_the_time_wherever_it_stands(tmp_path):
    LOG.select("pump", "level", n=ROW, abc="time").write_csv(tmp_path / "log.csv")
    found = nw.data.read_recording(tmp_path / "log.csv", "pump", "level")
    assert (found.time_name, found.sample_time) == ("abc", 0.5)


@pytest.mark.parametrize("empty", ['""', "NaN", "NA"])
def test_an_empty_cell_in_a_lone_column_is_a_dropout(empty, tmp_path):
    (tmp_path / "y.csv").write_text(f"y\n1.5\n2\n{empty}\n4\n5\n{empty}\n{empty}\n8\n")
    found = nw.data.read_recording(tmp_path / "y.csv", None, "y").y["y"].to_numpy()
    assert_allclose(found, [1.5, 2, np.nan, 4, 5, np.nan, np.nan, 8])
