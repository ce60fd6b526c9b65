"""Default forecasts of series whose truth is known."""

import pickle

import numpy as np
import pytest
from made_up_series import growing, logistic_map, pattern, seasonal
from numpy.testing import assert_allclose, assert_array_equal
from plants import rmse
from scipy.signal import lfilter

import netwright as nw


def ahead(model, past, steps):
    return model.simulate(len(past) + steps, past)[len(past) :]


@pytest.mark.parametrize("periods", [(4,), (7,), (12,), (17,), (24, 168), (7, 30)])
def test_seasons_and_a_trend_are_found(periods):
    steps = max(12, *periods)
    y, truth = seasonal(10 * steps, periods, trend=0.3 / steps)
    model = nw.identify(None, y[:-steps])
    assert model.seasons_[-1] == periods[-1]
    assert rmse(ahead(model, y[:-steps], steps), truth[-steps:]) < 0.2
    assert 0.25 < model.validation_rmse_[0] < 0.7


def test_a_season_need_not_be_a_whole_number_of_samples():
    truth = np.sin(2 * np.pi * np.arange(500) / 23.4) ** 3
    y = truth[:400] + np.random.default_rng(0).normal(0, 0.1, 400)
    model = nw.identify(None, y)
    assert model.seasons_ == pytest.approx([23.4], abs=0.05)
    assert rmse(ahead(model, y, 100), truth[400:]) < 0.05


def test_noise_and_random_walks_have_no_season():
    noise = np.random.default_rng(0).normal(size=(10, 200))
    found = [nw.NARX(validation=None).fit(None, y).seasons_ for y in (*noise, *noise.cumsum(1))]
    assert sum(map(bool, found)) <= 1


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1, -400), (1, 1e6)])
def test_swings_that_grow_go_on_growing_at_any_scale_and_offset(scale, offset):
    y, truth = growing(156)
    past = scale * y[:144] + offset
    forecast = (ahead(nw.identify(None, past), past, 12) - offset) / scale
    assert rmse(forecast / truth[144:], 1) < 0.05


@pytest.mark.parametrize(
    "exact", [np.arange(72.0), np.resize([1.0, 5, 2, 0], 72), np.sin(np.arange(72) / 3)]
)
def test_a_series_without_noise_goes_on_exactly(exact):
    model = nw.identify(None, exact[:60])
    assert rmse(ahead(model, exact[:60], 12), exact[60:]) < 0.01 * exact.std()


@pytest.mark.parametrize("settings", [{}, {"output_lags": 13}, {"hidden": (4,)}])
def test_no_forecast_runs_away_from_any_start(settings):
    y, rng = growing(144)[0], np.random.default_rng(0)
    model = nw.NARX(random_state=0, n_jobs=1, **settings).fit(None, y)
    starts = [y[at : at + 30] for at in range(0, 110, 20)]
    for start in (*starts, y[::-1], rng.permutation(y), 0 * y, 3 * y):
        assert np.abs(ahead(model, start, 120)).max() < 30 * y.max()


def test_a_series_that_was_never_negative_is_not_forecast_so():
    y = np.linspace(50, 2, 60) + np.random.default_rng(0).normal(0, 0.5, 60)
    model = nw.identify(None, y)
    assert model.simulate_interval(120, y)[0].min() == 0 <= ahead(model, y, 60).min()


def test_a_chaotic_series_gets_a_network():
    y = logistic_map(400)
    model = nw.identify(None, y[:300], rng=0, n_jobs=1)
    assert rmse(model.predict(None, y)[300:], y[300:]) < 0.1 * y.std()
    assert np.abs(ahead(model, 5 * y[:30], 500)).max() < 3


def test_bands_cover_and_widen_as_a_random_walk_does():
    inside, growth = [], []
    for y in np.random.default_rng(0).normal(size=(40, 166)).cumsum(axis=1):
        low, high = nw.identify(None, y[:150]).simulate_interval(166, y[:150])
        assert_array_equal([low[:150], high[:150]], [y[:150]] * 2)
        inside.append((low <= y)[150:] & (y <= high)[150:])
        growth.append((high - low)[165] / (high - low)[150])
    assert 0.85 < np.mean(inside) < 0.97 and 3.2 < np.median(growth) < 4.8


def test_dropouts_cost_little_and_widen_the_band_after_them():
    y, truth = seasonal(180)
    y = np.where(np.random.default_rng(1).random(180) < 0.2, np.nan, y)[:168]
    y[60:80] = np.nan
    model = nw.identify(None, y)
    assert model.seasons_ == (12,) and rmse(ahead(model, y, 12), truth[168:]) < 0.25
    assert rmse(model.simulate(168, y)[60:80], truth[60:80]) < 0.4
    widths = [np.ptp(model.simulate_interval(169, past), axis=0)[-1] for past in (y, y[:30])]
    assert widths[0] < widths[1]


def test_several_recordings_and_several_outputs():
    y, truth = seasonal(200)
    model = nw.identify(None, [y[:90], y[95:188]])
    assert rmse(ahead(model, y[95:188], 12), truth[188:]) < 0.3
    other, other_truth = seasonal(200, (7,), rng=1)
    both = np.c_[y, other][:188]
    model = nw.identify(None, both, rng=0, n_jobs=1)
    assert rmse(ahead(model, both, 12), np.c_[truth, other_truth][188:]) < 0.25


@pytest.mark.parametrize("seasons", ["auto", 24])
def test_seasons_beside_an_input(seasons):
    rng = np.random.default_rng(0)
    u = lfilter([0.5], [1, -0.8], rng.normal(size=480))
    truth = 10 + 2 * u + np.resize(pattern(24, 0), 480)
    y = truth + rng.normal(0, 0.2, 480)
    model = nw.identify(u[:432], y[:432], rng=0, n_jobs=1, seasons=seasons)
    assert model.seasons_ == (24,)
    assert rmse(model.forecast(y[:432], 48, u=u)["y"].to_numpy(), truth[432:]) < 0.15


def test_a_forecaster_is_a_dynamic_model_like_any_other(tmp_path):
    y = growing(144)[0]
    model = nw.identify(None, y)
    model.save(tmp_path / "m.nw")
    expected = ahead(model, y, 24)
    for other in nw.load(tmp_path / "m.nw"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(ahead(other, y, 24), expected)
        assert_array_equal(other.simulate_interval(150, y), model.simulate_interval(150, y))
    state, stepped = model.initial_state(None, y[:100]), []
    for measured in [*y[100:], *[None] * 24]:
        output, state = model.step(state, None, measured)
        stepped.append(output)
    assert_allclose(stepped[:44], model.predict(None, y)[100:], rtol=1e-8)
    assert_allclose(stepped[44:], expected, rtol=1e-8)
    assert model.free_run(None, y).warmup == 132


def test_given_seasons_are_used_and_checked():
    y = seasonal(100)[0]
    assert nw.identify(None, y, seasons=None).seasons_ == ()
    assert nw.identify(None, y, seasons=[6]).seasons_ == (6,)
    with pytest.raises(nw.DataError, match="two of its longest season needs 120"):
        nw.identify(None, y, seasons=60)
    with pytest.raises(nw.NetwrightError, match="Each of seasons"):
        nw.identify(None, y, seasons="monthly")
    with pytest.raises(nw.NetwrightError, match="chooses its own design"):
        nw.NARX((3,), seasons=12).fit(None, y)


def test_rare_events_are_forecast_at_their_mean():
    y = np.random.default_rng(0).poisson(0.2, 300)
    assert ahead(nw.identify(None, y, rng=0), y, 24).mean() == pytest.approx(0.2, abs=0.08)


def test_an_outlier_hides_no_season():
    y, truth = seasonal(156)
    y[100] += 15
    model = nw.identify(None, y[:144], rng=0)
    assert model.seasons_ == (12,) and rmse(ahead(model, y[:144], 12), truth[144:]) < 0.5


@pytest.mark.parametrize(("n", "quick", "slow"), [(1400, 7, 365.25), (6000, 24, 1440)])
def test_a_slow_season_beside_a_quick_one(n, quick, slow):
    noisy, truth = seasonal(n + 200, (quick,), trend=0, noise=0.5)
    wave = 5 * np.sin(2 * np.pi * np.arange(n + 200) / slow)
    model = nw.identify(None, (noisy + wave)[:n], validation=None)
    assert model.seasons_ == pytest.approx((quick, slow), abs=0.25)
    assert rmse(ahead(model, (noisy + wave)[:n], 200), (truth + wave)[n:]) < 0.5


def test_an_output_that_leads_another_is_used():
    rng = np.random.default_rng(0)
    leader = lfilter([1], [1, -0.9], rng.normal(size=403))
    y = np.c_[leader[3:], leader[:-3] + rng.normal(0, 0.1, 400)]
    assert rmse(nw.identify(None, y, rng=0, n_jobs=1).predict(None, y)[20:, 1], y[20:, 1]) < 0.6


def test_a_long_season_makes_a_small_file(tmp_path):
    y = seasonal(840, (24, 168), trend=0)[0]
    model = nw.identify(None, y, validation=None)
    model.save(tmp_path / "m.nw")
    assert (tmp_path / "m.nw").stat().st_size < 100_000
    assert_array_equal(ahead(nw.load(tmp_path / "m.nw"), y, 24), ahead(model, y, 24))


def test_bands_cover_on_short_records_whose_trend_changes():
    inside, rng = [], np.random.default_rng(0)
    for _ in range(60):
        slopes = 1 + lfilter([0.25], [1, -0.97], rng.normal(size=148))[100:]
        y = 100 + np.cumsum(slopes + rng.normal(size=48))
        low, high = nw.identify(None, y[:36]).simulate_interval(48, y[:36])
        inside.append((low <= y)[36:] & (y <= high)[36:])
    assert 0.85 < np.mean(inside) < 0.95


def test_bands_are_not_too_wide_about_a_firm_trend():
    inside = []
    for rng in range(25):
        y = seasonal(108, trend=0.1, rng=rng)[0]
        low, high = nw.identify(None, y[:96]).simulate_interval(108, y[:96])
        inside.append((low <= y)[96:] & (y <= high)[96:])
    assert 0.85 < np.mean(inside) < 0.97


def test_a_week_that_shows_in_daily_levels_and_slips_by_a_day_is_partly_followed():
    ratios, day = [], 2 + np.sin(np.arange(13) / 4)
    for rng in map(np.random.default_rng, range(5)):
        levels = np.delete(np.resize([1.2, 1.05, 0.95, 0.95, 1], 46), 30)  # A holiday is left out.
        y = rng.poisson(300 * np.outer(levels * rng.normal(1, 0.02, 45), day).ravel()) * 1.0
        past, future = y[:-65], y[-65:]
        forecast = ahead(nw.identify(None, past, validation=None), past, 65)
        ratios.append(rmse(forecast, future) / rmse(past[-65:], future))
    assert np.mean(ratios) < 1.45  # Fixed waves for the week give 1.8.


@pytest.mark.parametrize(("back", "limit"), [(1, 0.5), (2, 0.3), (7, 0.3), (20, 0.3)])
def test_a_late_outlier_hardly_moves_the_forecast(back, limit):
    """The very last sample may be the start of a new level, so it is partly believed."""
    y, truth = seasonal(156)
    past = y[:144].copy()
    past[-back] += 15
    model = nw.identify(None, past)
    forecast = ahead(model, past, 12)
    assert rmse(forecast, truth[144:]) < limit
    assert_array_equal(model.simulate(144, past), past)
    assert_allclose(model.simulate(12, state=model.initial_state(None, past)), forecast)


@pytest.mark.parametrize("back", [2, 3, 10])
def test_a_late_step_to_a_new_level_is_believed(back):
    y = np.random.default_rng(0).normal(size=150).cumsum()
    model = nw.identify(None, y)
    y[-back:] += 20
    assert ahead(model, y, 1)[0] == pytest.approx(y[-1], abs=4)
