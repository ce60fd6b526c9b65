"""Dropping weak and redundant inputs."""

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_friedman1

import netwright as nw
from netwright.design import select_inputs

UNSCORED = nw.NetRegressor((8,), validation=None, random_state=0, n_jobs=1)


def kept(model):
    return [column.name for column in model.schema_.columns]


def test_friedmans_five_inputs_are_found_among_fifteen_decoys(tmp_path):
    X, y = make_friedman1(3000, 20, noise=1, random_state=11)
    model = nw.NetRegressor((10,), random_state=0, n_jobs=1)
    select_inputs(model, X[:600], y[:600]).save(tmp_path / "m.nw")
    new = nw.load(tmp_path / "m.nw")
    assert kept(new) == ["x0", "x1", "x2", "x3", "x4"] and model.ignore == ()
    assert new.validation_score_ == pytest.approx(new.score(X[600:], y[600:]), abs=0.03)
    assert np.flatnonzero(nw.explain.sensitivity(new, X).importance).tolist() == [0, 1, 2, 3, 4]
    assert new.size_history_["n_inputs"][new.size_history_["chosen"] == 1].tolist() == [5]


def test_one_of_two_twins_goes_and_a_weak_but_real_input_stays():
    rng = np.random.default_rng(0)
    a, b, weak, idle = rng.uniform(-1, 1, (4, 500))
    shade, tag = rng.choice(["dark", "light", "grey"], (2, 500))
    X = pl.DataFrame(
        {
            "a": a,
            "twin": 32 + 1.8 * a,
            "b": b,
            "weak": weak,
            "idle": idle,
            "shade": shade,
            "tag": tag,
        }
    )
    y = 2 * a + b**2 + 0.15 * weak + (shade == "dark") + rng.normal(0, 0.02, 500)
    first, *rest = kept(select_inputs(UNSCORED, X, y))
    assert first in ("a", "twin") and rest == ["b", "weak", "shade"]
    few = select_inputs(UNSCORED, X, y, keep=["idle", "a"], max_inputs=3)
    assert kept(few) == ["a", "idle", "shade"]
    assert np.array_equal(few.predict(X), few.predict(X.select(kept(few))))


def test_the_luckiest_of_many_noise_inputs_earns_no_score():
    rng = np.random.default_rng(3)
    X, y = rng.normal(size=(40, 60)), rng.normal(size=40)
    new = select_inputs(nw.NetRegressor((), random_state=0, n_jobs=1), X, y)
    assert new.validation_score_ < 0.05 and "chosen anew" in new.validation_method_
    assert any(note.startswith("Nothing was learnt") for note in new.notes_)


@pytest.mark.parametrize(
    ("n_rows", "options", "cause"),
    [
        (10, {}, "at least 24 distinct rows"),
        (50, {"keep": "x9"}, "no column 'x9'"),
        (50, {"keep": [0, 1], "max_inputs": 1}, "at least 2"),
        (50, {"tolerance": -1}, "`tolerance=`"),
    ],
)
def test_bad_input_names_its_cause(n_rows, options, cause):
    with pytest.raises(nw.NetwrightError, match=cause):
        select_inputs(UNSCORED, *make_friedman1(n_rows, 5, random_state=0), **options)
