"""Dynamic models within a budget of weights."""

import numpy as np
import pytest
from made_up_series import seasonal
from numpy.testing import assert_allclose, assert_array_equal
from plants import narendra, rmse

import netwright as nw
from netwright.analysis.design.dynamic_students import without_whitening
from netwright.export.writing import dynamic_flash_bytes

(U, Y), FRESH = narendra(500, 0, noise=0.05), narendra(2000, 1, noise=0.05)


@pytest.fixture(scope="module")
def large():
    return nw.NARX((8,), n_members=4, random_state=0, n_jobs=1).fit(U, Y, sample_time=0.5)


def test_a_small_model_is_nearly_as_good_and_knows_its_error(large, tmp_path):
    nw.design.shrink(large, U, Y, max_weights=30, rng=0).save(tmp_path / "m.nw")
    small = nw.load(tmp_path / "m.nw")
    error = small.free_run(*FRESH).rmse[0]
    assert small.n_weights_ <= 30 < large.n_weights_ and small.sample_time_ == 0.5
    assert sum(len(each.cell.weights) for each in small.system_.members) <= 34
    assert error < 1.5 * large.free_run(*FRESH).rmse[0]
    assert 0.7 < small.validation_rmse_[0] / error < 1.5
    low, high = small.simulate_interval(FRESH[0], FRESH[1][:50])
    assert 0.85 < np.mean((low <= FRESH[1]) & (FRESH[1] <= high)) < 0.97


def test_too_small_a_model_owns_up_to_its_error(large):
    tiny = nw.design.shrink(large, U, Y, max_weights=5, rng=0)
    error = tiny.free_run(*FRESH).rmse[0]
    assert error > 0.2 and tiny.validation_rmse_[0] == pytest.approx(error, rel=0.3)
    scored = nw.design.shrink(large, U, Y, max_weights=5, rng=0, X_val=FRESH[0], y_val=FRESH[1])
    assert scored.validation_rmse_[0] == pytest.approx(error)
    with pytest.raises(nw.NetwrightError, match="Raise the budget"):
        nw.design.shrink(large, U, Y, max_weights=2)


def test_a_budget_in_bytes_is_met_and_an_ample_one_changes_nothing(large):
    small = nw.design.shrink(large, U, Y, 60, max_bytes=1900, rng=0, effort=0.3)
    assert dynamic_flash_bytes(small.model_) <= 1900 < dynamic_flash_bytes(large.model_)
    same = nw.design.shrink(large, U, Y, max_weights=10_000)
    assert_array_equal(same.simulate(U, Y[:20]), large.simulate(U, Y[:20]))


@pytest.mark.parametrize("increments", [False, True])
def test_folding_the_fixed_stage_changes_no_output(increments):
    model = nw.NARX((3,), 2, 2, increments=increments, validation=None, random_state=0).fit(U, Y)
    (member,) = model.system_.members
    folded, samples = without_whitening(member), (U[:80, None], Y[:80, None])
    assert len(folded.cell.stages) < len(member.cell.stages)
    assert len(folded.cell.parameters) == len(member.cell.parameters)
    assert_allclose(folded.filter(*samples).predicted, member.filter(*samples).predicted, atol=1e-8)


def test_a_forecaster_keeps_its_season():
    y, truth = seasonal(156)
    small = nw.design.shrink(nw.identify(None, y[:144]), None, y[:144], max_weights=14)
    assert small.n_weights_ <= 14
    assert rmse(small.simulate(156, y[:144])[144:], truth[144:]) < 0.25
