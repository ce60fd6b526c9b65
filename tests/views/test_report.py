"""A report's numbers are those of scikit-learn and NumPy, and its page is small and safe."""

import html
import re
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics

import netwright as nw
from netwright.core.networks.images import Convolution
from netwright.evaluate import sys
from netwright.views import dynamics, explanations, residuals
from netwright.views.chart import Chart

QUICK = {"hidden": (6,), "activation": "tanh", "trainer": "lm:epochs=30", "random_state": 0}
NASTY = ["$$x^2$$", "</script><img src=x onerror=alert(1)>", r"<!--\(a\) @y{0}", "{0}\u202e"]


def parts_of(page):
    return [each for part in page.parts for each in (part if type(part) is list else [part])]


def text_of(page):
    """The words of a page, without building its figures."""
    parts = (f"{x.title} {x.caption}" if isinstance(x, Chart) else x for x in parts_of(page))
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", " ".join(parts))).split())


def charts_of(page, title):
    return [part for part in parts_of(page) if isinstance(part, Chart) and part.title == title]


def rows_of(count, seed):
    table = nw.data.example_table(count, seed)
    return table.drop("strength"), table["strength"]


@pytest.fixture(scope="module")
def regressor():
    return nw.NetRegressor(**QUICK).fit(*rows_of(400, 0))


@pytest.fixture(scope="module")
def narx():
    return nw.NARX((3,), 1, 2, 0, increments=False, n_members=1, random_state=0).fit(
        *nw.data.tank(300)
    )


def test_a_regressor_is_reported_with_the_true_numbers(regressor):
    X, y = rows_of(200, 1)
    page = nw.report(regressor, X, y, row_numbers=np.arange(200) + 2)
    text, predicted, y = text_of(page), regressor.predict(X), y.to_numpy()
    low, high = regressor.predict_interval(X, 0.9)
    error = regressor.model_.report.validation.rmse[0]
    assert f"For new rows, a prediction of strength is typically off by {error:.4g}." in text[:120]
    assert f"R² out of sample {regressor.validation_score_:.3f}" in text
    assert f"R² on these rows {metrics.r2_score(y, predicted):.3f}" in text
    assert (
        f"Typical error on these rows {metrics.root_mean_squared_error(y, predicted):.4g}" in text
    )
    assert f"MAE {metrics.mean_absolute_error(y, predicted):.4g}" in text
    assert f"Inside their intervals {np.mean((low <= y) & (y <= high)):.1%}" in text
    assert f"Difference {abs(y - predicted).argmax() + 2} " in text
    body, details = text.split("Technical details")
    for line in regressor.validation_method_, str(regressor.model_.report.description):
        assert line in details and line not in body
    share = metrics.root_mean_squared_error(y, predicted) / y.std()
    assert f"its error is {share:.0%} of the best constant's" in details
    assert "Warnings" not in text

    assert charts_of(page, "Residuals")[0].data["1"]["y"] == pytest.approx(y - predicted)
    assert charts_of(page, "Spread of the errors")[0].data["0"]["top"].sum() == 200
    kept = charts_of(page, "Do they hold?")[0].data["2"]
    low, high = regressor.predict_interval(X, kept["x"][0] / 100)
    assert kept["y"][0] == pytest.approx(100 * np.mean((low <= y) & (y <= high)))
    ranking = nw.explain.importance(regressor, X)
    (bars,) = charts_of(page, "Importance")
    assert list(bars.labels[1]) == ranking.ranking
    assert bars.data["0"]["right"] == pytest.approx(sorted(ranking.importance, reverse=True))
    curve = nw.explain.response_curves(regressor, X, "hardener")["hardener"]
    assert charts_of(page, "hardener")[0].data["1"]["y"] == pytest.approx(curve.mean[:, 0])


def test_training_rows_are_never_passed_off_as_a_test(regressor):
    X, y = rows_of(400, 0)
    for page in nw.report(regressor, X, y), nw.report(regressor, X[:20], y[:20], trained_on=True):
        text = text_of(page)
        assert "Warnings The model was trained on these rows" in text
        assert "R² on training rows" in text
        assert not re.search("Inside their intervals|fair test|Do they hold", text)


def test_warnings_name_what_went_wrong(regressor):
    X, y = rows_of(200, 1)
    hot = X.with_columns(pl.col("temperature") + 150)
    text = text_of(nw.report(regressor, hot, y))
    for words in "Unlike the training data: 'temperature'", "intervals hold only", "well under":
        assert words in text
    assert "worth checking: row 7." in text_of(nw.report(regressor, X, y.clone().scatter(7, 9999)))
    misspelt = X.with_columns(X["filler"].cast(str).scatter([3, 4], "chalk."))
    assert "unseen in training, in 2 rows" in text_of(nw.report(regressor, misspelt, y))
    assert "Nothing was learnt" in text_of(nw.report(regressor, X, y.shuffle(0)))


def test_a_classifier_is_reported_with_the_true_numbers():
    old, new = (nw.data.example_table(200, seed) for seed in (0, 1))
    model = nw.NetClassifier(**QUICK).fit(old.drop("filler"), old["filler"])
    page, y, predicted = nw.report(model, new, new["filler"]), new["filler"], model.predict(new)
    text = text_of(page)
    assert f"Accuracy on these rows {metrics.accuracy_score(y, predicted):.1%}" in text
    cells = charts_of(page, "Confusion matrix")[0].data["cells"]
    assert cells["count"].tolist() == metrics.confusion_matrix(y, predicted).ravel().tolist()
    sureness = np.where(y.to_numpy() == predicted, 0, model.predict_proba(new).max(axis=1))
    worst = int(sureness.argmax())
    assert f"Probability {worst} {y[worst]} {predicted[worst]} {sureness[worst]:.1%}" in text


def test_calibration_has_wilsons_ranges():
    is_right = np.r_[np.arange(40) < 10, np.arange(60) < 57]
    chart = residuals.calibration(np.r_[[0.5] * 40, [0.9] * 60], is_right)
    assert (chart.data["2"]["x"], chart.data["2"]["y"]) == (
        pytest.approx([50, 90]),
        pytest.approx([25, 95]),
    )
    wilson = stats.binomtest(57, 60).proportion_ci(method="wilson")
    assert [chart.data["1"][end][1] / 100 for end in ("y0", "y1")] == pytest.approx(wilson, 1e-3)


def test_each_target_gets_the_curves_of_its_own_inputs():
    X = np.random.default_rng(0).uniform(-1, 1, (300, 5))
    y = pl.DataFrame({"first": X[:, 4] ** 2, "second": 100 * X[:, 1]})
    model = nw.NetRegressor(**QUICK).fit(X[:200], y[:200])
    page = nw.report(model, X[200:], y[200:].select("second", "first"))
    scatters = charts_of(page, "Predicted against measured")
    assert np.array_equal(scatters[1].data["points"]["x"], y["second"][200:])
    lines = explanations.response_rows(model, X, nw.explain.importance(model, X))
    assert [line[0].title for line in lines] == [model.schema_.names[at] for at in (4, 1)]


def test_images_get_maps_and_kernels():
    rng = np.random.default_rng(0)
    images, labels = rng.normal(size=(160, 6, 8)), np.arange(160) % 2
    images[:, 1, 5] += 3 * labels
    model = nw.ConvClassifier(maps=(3,), augment=False, trainer="adam:epochs=15", random_state=0)
    page = nw.report(model.fit(images[:100], labels[:100]), images[100:], labels[100:])
    (image,) = charts_of(page, "Importance")[0].data["0"]["image"]
    expected = nw.explain.importance(model, images[100:]).importance.reshape(6, 8)
    assert image == pytest.approx(expected)
    assert charts_of(page, "The mean image")[0].data["0"]["image"][0].argmax() == 1 * 8 + 5

    # A kernel, shown as a picture, is the slope of its map's output by the pixels under it.
    member = model.graph_.members[0]
    layer, n_in, place = next(x for x in member.placed() if isinstance(x[0], Convolution))
    slopes = nw.Network(n_in, (layer,), member.weights[place]).input_gradients(np.zeros((1, n_in)))
    first = slopes[0, 0].reshape(layer.shape[1:])[: layer.window[0], : layer.window[1]]
    shown = charts_of(page, "Kernels")[0].data["images"]["image"][0]
    assert shown / abs(shown).max() == pytest.approx(first / abs(first).max(), abs=1e-5)


def test_a_dynamic_model_is_shown_in_free_run(narx):
    u, y = nw.data.tank(400, rng=1)
    y[200:210] = np.nan
    page, simulated = nw.report(narx, u, y, warmup=20), narx.simulate(u, y[:20])
    rmse = np.sqrt(np.nanmean((y - simulated)[20:] ** 2))
    assert f"RMSE on these samples {rmse:.4g}" in text_of(page)
    assert "Warnings" not in text_of(page)
    drawn = charts_of(page, "Measured and simulated")[0].data
    assert np.array_equal(drawn["3"]["y"], np.r_[[np.nan] * 20, simulated[20:]], equal_nan=True)
    assert (drawn["1"]["x0"], drawn["1"]["x1"], drawn["0"]["x"][0]) == (0, 20, 20)
    residuals = charts_of(page, "Residuals")[0].data["0"]["y"]
    assert np.array_equal(residuals, np.r_[[np.nan] * 20, (y - simulated)[20:]], equal_nan=True)

    # The tank settles where the outflow, 0.14·√level, equals the inflow, 0.3·pump.
    pump = nw.data.tank(300)[0]
    fall = charts_of(page, "A step in u")[0].data["2"]["y"][-1]
    levels = (0.3 / 0.14 * np.array([pump.mean(), pump.mean() - pump.std()])) ** 2
    assert fall == pytest.approx(levels[1] - levels[0], rel=0.1)

    assert "trained on these samples" in text_of(nw.report(narx, *nw.data.tank(300)))
    assert "leave the training range" in text_of(nw.report(narx, u + 0.4, y))
    assert "in 2 recordings" in text_of(nw.report(narx, [u, u[:99]], [y, y[:99]]))


def test_a_new_recording_with_the_old_inputs_is_new(narx):
    u, y = nw.data.tank(300)
    text = text_of(nw.report(narx, u, 0.7 * y))
    assert "training samples" not in text and "trained on these" not in text
    assert "well under" in text and "far above" in text
    assert "well under" in text_of(nw.report(narx, u, 0.7 * y, trained_on=True))


def test_a_model_behind_the_linear_one_is_warned_of(narx):
    for own, linear, warns in (0.985, 0.999, True), (0.5, 0.6, True), (0.989, 0.99, False):
        validation = replace(narx.model_.report.validation, score=own, linear_score=linear)
        model = replace(narx.model_, report=replace(narx.model_.report, validation=validation))
        text = text_of(nw.report(model, *nw.data.tank(60, rng=1)))
        assert ("A linear model scores higher" in text) == warns


def test_a_recording_keeps_its_own_times(narx):
    u, y = nw.data.tank(100, rng=1)
    u[70:] = 5
    days = pd.date_range("2024-03-01", periods=100)
    for page, times, moment in [
        (nw.report(narx, u, y, times=1e9 + np.arange(100) / 4), 1e9, "time 1000000017.5."),
        (nw.report(narx, pd.Series(u, days), pd.Series(y, days)), days[0], "2024-05-10."),
    ]:
        assert f"first at {moment}" in text_of(page)
        assert charts_of(page, "Residuals")[0].data["0"]["x"][0] == times
    assert "first at sample 70." in text_of(nw.report(narx, u, pd.Series(y, days[::-1])))
    with pytest.raises(nw.NetwrightError, match="each of the 100 samples"):
        nw.report(narx, u, y, times=[1, 2])


def test_correlations_find_a_delay():
    signal = np.random.default_rng(0).normal(size=2000)
    found = dynamics.correlations(np.roll(signal, 7), signal)
    assert found[7] > 0.99
    assert abs(np.delete(found, 7)).max() < 0.1


def test_a_long_signal_keeps_its_peaks():
    values = np.random.default_rng(0).normal(size=1_000_003)
    values[[123_456, -1]], values[500_000:520_000] = (50, -50), np.nan
    times, shown = dynamics.envelope(np.arange(len(values)), values)
    assert len(times) <= 2000
    assert (times[np.nanargmax(shown)], times[np.nanargmin(shown)]) == (123_456, 1_000_002)
    assert np.isnan(shown[(times > 502_000) & (times < 518_000)]).all()


def test_a_million_rows_make_a_small_page(tmp_path):
    X = np.random.default_rng(0).normal(size=(1_000_000, 3))
    y = np.tanh(X[:, 0]) * X[:, 1]
    model = nw.NetRegressor(**QUICK).fit(X[:300] + 0.01, y[:300])
    assert "all 1,000,000" in text_of(
        nw.report(model, X, y, tmp_path / "big.html", trained_on=True)
    )
    assert (tmp_path / "big.html").stat().st_size < 2.5e6


def test_names_stay_text_in_the_browser(drawn, tmp_path):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({NASTY[0]: rng.normal(size=160), NASTY[1]: rng.choice(NASTY, 160)})
    y = pl.Series(NASTY[2], np.where(rng.random(160) < 0.3, NASTY[1], X[NASTY[1]].to_numpy()))
    model = nw.NetClassifier(**QUICK).fit(X[:100], y[:100])
    nw.report(model, X[100:], y[100:], tmp_path / "a.html", source=NASTY[1], notes=NASTY[:3])
    tab = drawn(tmp_path / "a.html")
    assert tab.title() == tab.inner_text("h1") == f"Classifying {NASTY[2]}"
    assert set(NASTY[:3]) <= set(tab.locator("li").all_inner_texts())
    assert set(NASTY[:3]) <= set(tab.locator("td").all_inner_texts())
    assert "\u202e" not in tab.inner_text("body")
    assert tab.locator("img").count() == 0
    assert "TeX" not in tab.evaluate("[...Bokeh.index.all_views()].map((view) => view.model.type)")

    bars = tab.locator(".card", has=tab.get_by_role("heading", name="Importance")).locator(".plot")
    bars.hover(position={"x": 330, "y": 35})
    tab.get_by_text(re.compile(r"alert\(1\)>: \d")).wait_for()
    assert tab.locator("img").count() == 0


def test_a_dynamic_report_draws_on_a_phone(narx, tab, drawn, tmp_path):
    nw.report(narx, *nw.data.tank(200, rng=1), tmp_path / "a.html")
    tab.set_viewport_size({"width": 390, "height": 800})
    assert "Free run of y" in drawn(tmp_path / "a.html").locator("h2").all_inner_texts()
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_race_ranks_a_diverged_entrant_last():
    X, y = rows_of(100, 0)
    results = nw.compare(nw.NetRegressor(hidden=(3,)), X, y, ["rprop:epochs=1", "lm"], seeds=3)
    lost = replace(results["lm"][0], held_out_error=None, all_rows_error=None)
    errors, _ = nw.views.race({"wild": [lost, *results["lm"][1:]]} | results)
    assert errors.labels[1] == ("lm", "rprop:epochs=1", "wild (1 diverged)")
    assert errors.data["0"]["right"][0] == np.median([x.held_out_error for x in results["lm"]])


def test_mistakes_are_named(regressor, narx):
    (X, y), (u, level) = rows_of(30, 1), nw.data.tank(60)
    for attempt, words in [
        (lambda: nw.report(nw.Hopfield(), X, y), "this is a Hopfield"),
        (lambda: nw.report(regressor, X, y, warmup=3), "for dynamic models"),
        (lambda: nw.report(regressor, X, y, row_numbers=[1]), "1 entries for 30 rows"),
        (lambda: nw.report(narx, u, level, warmup=55), "there are 5"),
        (lambda: nw.report(narx, u, level, X_train=u), "only for a model of a table"),
        (lambda: nw.views.line([1, 2], [1, 2, 3]), "one length"),
    ]:
        with pytest.raises(nw.NetwrightError, match=words):
            attempt()


def test_a_report_on_a_plain_model_needs_no_scikit_learn(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = X[:, 0] * X[:, 1]
    nw.NetRegressor(4, random_state=0).fit(X, y).save(tmp_path / "m.nw")
    np.savez(tmp_path / "rows.npz", X=X, y=y)
    script = (
        "import sys, numpy as np, netwright as nw\n"
        "from netwright.core.models.model import read_model\n"
        "rows = np.load('rows.npz')\n"
        "nw.report(read_model('m.nw'), rows['X'], rows['y'], 'report.html')\n"
        "assert 'sklearn' not in sys.modules\n"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert "Response curves" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_network_that_is_drawn_is_of_the_kind_with_most_weight():
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = nw.NetRegressor((4,), trainer="lm:epochs=2", n_members=3, random_state=0).fit(
        X, X[:, 0]
    )
    line = nw.NetRegressor((), trainer="lm:epochs=2", random_state=0).fit(X, X[:, 0])
    members = (line.graph_.members[0], *model.graph_.members)
    graph = replace(
        model.graph_, members=members, ensemble_weights=np.array([0.4, 0.2, 0.25, 0.15])
    )
    page = nw.report(replace(model.model_, graph=graph), X, X[:, 0])
    assert "Network 3 of 4" in [each.title for each in parts_of(page) if isinstance(each, Chart)]


def test_a_plant_s_report_has_its_poles_and_a_forecaster_s_its_band():
    from made_up_series import seasonal
    from plants import linear

    u, y = linear(300, 0, noise=0.001)
    model = nw.NARX((), 2, 1, validation=None, random_state=0).fit(u, y, sample_time=0.5)
    text = text_of(nw.report(model, u, y))
    pole = np.roots([1, -1.2, 0.5])[0]
    assert "Poles and frequency response" in text and "Gain to y" in text
    found = re.search(r"(0\.\d+) ± (0\.\d+)i (\S+) (\S+)", text)
    expected = [pole.real, abs(pole.imag), -0.5 / np.log(abs(pole)), np.pi / abs(np.angle(pole))]
    assert list(map(float, found.groups())) == pytest.approx(expected, rel=0.01)

    series = seasonal(120)[0]
    model = nw.identify(None, series)
    page = nw.report(model, None, series)
    assert "given 108 measured samples" in text_of(page)
    band = charts_of(page, "Measured and forecast")[0].data["0"]
    bounds = np.array(model.simulate_interval(120, series[:108]))
    assert np.array_equal([band["y1"], band["y2"]], bounds[:, 108:])
