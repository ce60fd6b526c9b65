"""The plain-data model that a dynamic fit leaves, and the selection behind its score."""

import subprocess
import sys
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.metrics import r2_score

import netwright as nw
from netwright.core.errors import ModelFileError
from netwright.core.models import container
from netwright.core.models.model import read_model
from netwright.fitting.dynamic.design import Design
from netwright.fitting.dynamic.measurements import Measurements
from netwright.fitting.dynamic.selection import DesignSelection
from netwright.fitting.dynamic.training import TrainingOptions
from netwright.fitting.dynamic.validation import ValidationSplits

U, Y = nw.data.tank(200)


@pytest.fixture(scope="module")
def estimator():
    return nw.NARX((3,), 2, 2, regularization=1, random_state=0).fit(U, Y, sample_time=0.5)


@pytest.fixture
def path(estimator, tmp_path):
    estimator.save(tmp_path / "m.nw")
    return tmp_path / "m.nw"


def imported_by(script, *names):
    script += f"\nimport sys; print(*(name for name in {names} if name in sys.modules))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_model_runs_as_its_estimator_does_and_cannot_change(estimator, path):
    model = read_model(path)
    assert_array_equal(model.simulate(U, Y[:9]), estimator.simulate(U, Y[:9]))
    assert (model.kind, str(model.report.description)) == ("narx", estimator.recipe_)
    with pytest.raises(FrozenInstanceError):
        model.warmup = 0


def test_reading_and_describing_it_needs_only_numpy(path):
    script = f"""
from netwright.core.models.model import read_model
model = read_model({str(path)!r})
assert model.system.n_weights and model.report.description.lines and model.inputs.names
"""
    heavy = ("sklearn", "scipy", "numba", "llvmlite", "polars", "netwright.kernels")
    assert imported_by(script, *heavy) == []


def test_fitting_and_running_need_no_scikit_learn():
    script = """
import netwright as nw
from netwright.fitting.dynamic.fit import fit_either
u, y = nw.data.tank(100)
model = fit_either({"hidden": 2, "regularization": 1, "random_state": 0}, u, y)
assert model.score(u, y) > 0.5
model.step(model.initial_state(u, y), u[0], y[0])
"""
    assert imported_by(script, "sklearn") == []


def test_identify_and_the_exporter_need_no_scikit_learn(tmp_path):
    script = f"""
import contextlib, io, os
import netwright as nw
from netwright.cli.main import main
from netwright.core.models.model import read_model
os.chdir({str(tmp_path)!r})
with contextlib.redirect_stdout(io.StringIO()):
    assert not main("example --recording t.csv".split())
    assert not main("identify t.csv -i pump -t level --hidden 2 --validation none -o m.nw".split())
assert len(nw.export.to_c(read_model("m.nw"), "c").files) == 2
"""
    assert imported_by(script, "sklearn") == []


def test_a_score_is_the_r2_of_the_measured_samples(estimator):
    y = np.where(np.arange(200) % 7 == 6, np.nan, Y)
    is_scored = ~np.isnan(y) & (np.arange(200) >= 5)
    expected = r2_score(y[is_scored], estimator.simulate(U, y[:5])[is_scored])
    assert estimator.score(U, y, warmup=5) == pytest.approx(expected, abs=1e-12)
    expected = 1 - estimator.validation_rmse_[0] ** 2 / Y.var()
    assert estimator.validation_score_ == pytest.approx(expected, abs=1e-12)


def test_a_failed_fit_leaves_the_old_model(estimator):
    model = nw.NARX.from_model(estimator.model_)
    with pytest.raises(nw.NetwrightError):
        model.fit(U[:5], Y[:5])
    assert_array_equal(model.simulate(U, Y[:9]), estimator.simulate(U, Y[:9]))


def test_arguments_keep_their_places():
    narx, net = clone(nw.NARX(1, 2, 3, 4)), clone(nw.RecurrentNet("elman", 5))
    assert repr(narx) == "NARX(dead_time=4, hidden=1, input_lags=3, output_lags=2)"
    assert repr(net) == "RecurrentNet(hidden=5, kind='elman')"


@pytest.mark.parametrize(
    "change",
    [
        {"designs": "text"},
        {"notes": [1]},
        {"warmup": "3"},
        {"time_name": 3},
        {"sample_time": "fast"},
        {"classes": ["a", "b"]},
        {"channels": [[[], False], [["y"], False]]},
        {"validation_rmse": "0"},
        {"arguments": {"unknown": 1}},
    ],
)
def test_a_file_that_disagrees_with_itself_is_refused(path, change):
    header, arrays = container.read(path)
    container.write(path, header | change, arrays)
    with pytest.raises(ModelFileError, match="does not hold a model"):
        nw.load(path)


def test_a_span_has_no_say_in_the_design_that_predicts_it():
    splits = ValidationSplits.of(Measurements.of(U, Y).scaled, TrainingOptions(), warm_up=10)
    selection = DesignSelection(splits, TrainingOptions(), seed=0, n_jobs=1, progress=None)
    for order in 1, 3:
        selection.evaluate([Design(order=order, dead_times=(0,))])
    before = selection.select(["narx"], most=1, prefers_linear=True)

    # Let the loser seem perfect on the first quarter: so much so that it wins overall.
    selection.check(selection.ranking())
    loser = next(each for each in selection.ranking() if each.design != before.chosen[0].design)
    loser.errors[splits.quarters == 0] = -100
    after = selection.select(["narx"], most=1, prefers_linear=True)
    is_first = splits.quarters[splits.parts] == 0
    assert after.chosen == [loser]
    assert_array_equal(after.predictions[is_first], before.predictions[is_first])
    assert_array_equal(after.predictions[~is_first], loser.predictions[~is_first])


def test_notes_of_a_reader_come_first_and_are_saved(estimator, tmp_path):
    model = estimator.model_
    model = replace(model, report=replace(model.report, notes=("Found.",)))
    model.annotated("clock", {}, ["Read.", "Found."]).save(tmp_path / "m.nw")
    loaded = nw.load(tmp_path / "m.nw")
    assert (loaded.time_name_, loaded.notes_) == ("clock", ["Read.", "Found."])
