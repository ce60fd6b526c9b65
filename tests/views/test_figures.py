"""The figures hold the right numbers, and a user's names stay text."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import confusion_matrix

import netwright as nw
from netwright.views import agreement, curves, page
from netwright.views.diagram import Pick, network_diagram

QUICK = {"hidden": (5,), "activation": "tanh", "trainer": "adam:epochs=40", "n_jobs": 1}
NASTY = ["$$x^2$$", "</script><img src=x onerror=alert(1)>", r"<!--\(a\) @y{0}"]


@pytest.fixture(scope="module")
def plane():
    X = pl.DataFrame(np.random.default_rng(0).uniform([0, 10], [1, 50], (150, 2)), NASTY[:2])
    a, b = X.to_numpy().T
    heights, labels = pl.Series(NASTY[2], a * b), np.array(NASTY)[(a > 0.5) * (1 + (b > 30))]
    regressor = nw.NetRegressor(**QUICK, n_members=2, random_state=0).fit(X, heights)
    return X, heights, labels, regressor, nw.NetClassifier(**QUICK, random_state=0).fit(X, labels)


def test_a_picked_row_shows_the_signals_worked_out_by_hand():
    first, second, x = np.array([[1.0, -2], [0.5, 0]]), np.array([[3.0, -1]]), np.array([[1, 0.25]])
    network = nw.Network.from_weights([first, second], activations=["tanh", "linear"])
    data = network_diagram(network, np.eye(2), pick=Pick(x, [], [])).data
    hidden = np.tanh(first @ x[0])
    assert np.ravel(data["tiles"]["image"][2:4]) == pytest.approx(hidden)
    links = data["links"]
    assert len(links["value"]) == 5  # A zero weight has no line.
    last = links["x0"] == 0.5
    by_height = np.argsort(-links["y0"][last])
    assert np.sign(links["value"][last][by_height]).tolist() == [1, -1]
    assert links["width"][last][by_height][0] > links["width"][last][by_height][1]


def test_a_picked_row_is_counted_in_X_even_if_earlier_rows_lack_the_target():
    X = np.random.default_rng(0).normal(size=(60, 2))
    y = X * 10
    model = nw.NetRegressor(**QUICK, random_state=0).fit(X, y)
    y[:3, 0] = np.nan
    for row in 1, 5, 59:
        chart, alone = (nw.views.network(model, X, given, row=row) for given in (y, None))
        assert chart.data["left"]["text"] == alone.data["left"]["text"]
        assert (f"target {y[row, 0]:.4g}" in chart.caption) == (row > 2)


@pytest.mark.parametrize("width", [4, 40])
@pytest.mark.parametrize(("unit", "bias", "flag"), [("relu", -9, "dead"), ("tanh", 9, "saturated")])
def test_stuck_units_stand_out(width, unit, bias, flag):
    biases = np.zeros(width)
    biases[0] = bias
    weights = [np.full((width, 2), 0.5), np.ones((1, width))]
    network = nw.Network.from_weights(weights, [biases, None], [unit, "linear"])
    data = network_diagram(network, np.random.default_rng(0).normal(size=(50, 2))).data
    assert len(data["dead"]["y"]) + len(data["saturated"]["y"]) == 1
    assert data[flag]["y"][0] > 0.8  # The first unit is at the top.
    assert data["notes"]["text"][1] == f"{width} {unit}\n1 {flag}"
    assert len(data["maps"]["image"]) == (2 if width == 40 else 0)


def test_inputs_are_named_in_the_order_of_the_features():
    table = nw.data.example_table(200)
    X = table.drop("strength")
    model = nw.NetRegressor(**QUICK, random_state=0).fit(X, table["strength"])
    row = X["humidity"].is_null().arg_max()
    texts = nw.views.network(model, X, row=row).data["left"]["text"]
    shown = dict(text.split("  ") for text in texts)
    assert (shown["humidity"], shown["humidity missing"]) == ("missing", "1")
    assert shown["minutes"] == str(X["minutes"][row])
    assert [k for k, v in shown.items() if "filler" in k and v == "1"] == [
        f"filler: {X['filler'][row]}"
    ]


def test_figures_agree_with_predict(plane):
    X, heights, labels, regressor, classifier = plane
    points = nw.views.predictions(regressor, X, heights).data["points"]
    assert np.array_equal([points["x"], points["y"]], [heights, regressor.predict(X)])
    cells = nw.views.predictions(classifier, X, labels).data["cells"]
    truth = confusion_matrix(labels, classifier.predict(X))
    assert np.array_equal(cells["count"], truth[cells["y"].astype(int), cells["x"].astype(int)])

    chart = nw.views.surface(regressor, X, heights)
    (image,), extent = chart.data["map"]["image"], chart.labels[0]
    cell = extent.lows + np.subtract(extent.highs, extent.lows) * [120.5, 10.5] / len(image)
    assert image[10, 120] == pytest.approx(
        regressor.predict(pl.DataFrame([cell], X.columns, orient="row"))[0]
    )

    history, data = regressor.history_, nw.views.errors(regressor).data
    assert np.array_equal(data["Training"]["y"][0], history["loss"][history["member"] == 0])
    assert len(data["Other Validation"]["y"]) == 1


def test_large_inputs_make_small_figures():
    values = np.arange(1e6)
    assert len(agreement.predicted_against_measured(values, values).data["points"]["x"]) == 3000
    counts = np.random.default_rng(0).integers(9, size=(300, 300))
    cells = agreement.confusion_matrix(counts, range(300)).data["cells"]
    assert (len(cells["count"]), cells["count"].sum()) == (900, counts.sum())


def test_a_curve_that_is_thinned_as_it_grows_stays_evenly_covered():
    curve, step = np.empty((2, 0)), 700
    for start in range(1, 1_000_000, step):
        epochs = np.arange(start, start + step)
        curve = curves.thinned(np.hstack([curve, [epochs, 1 + abs(epochs - 123_456)]]))
    epochs = curve[0]
    assert len(epochs) <= curves.MAX_POINTS
    assert {1, 123_456, start + step - 1} <= set(epochs)
    assert np.diff(epochs).max() < 0.01 * epochs[-1]
    assert np.diff(np.log(epochs[epochs > 10])).max() < 0.15


def test_mistakes_are_named(plane):
    X, heights, _, regressor, _ = plane
    wide = np.random.default_rng(0).normal(size=(30, 3))
    other = nw.NetRegressor(**QUICK).fit(wide, wide[:, 0])
    for attempt, words in [
        (lambda: nw.views.surface(other, wide, wide[:, 0]), "two numeric inputs"),
        (lambda: nw.views.network(regressor, X, row=150), "from 0 to 149"),
        (lambda: nw.views.predictions(regressor, X, heights, target="z"), "target must be"),
        (lambda: nw.views.predictions(regressor, X, heights[:9]), "rows"),
        (lambda: nw.views.errors(nw.NetRegressor()), "fitted model"),
    ]:
        with pytest.raises(nw.NetwrightError, match=words):
            attempt()


def test_a_saved_page_draws_offline_and_keeps_names_as_text(plane, drawn, tmp_path):
    X, heights, labels, regressor, classifier = plane
    charts = [nw.views.errors(regressor), nw.views.network(classifier, X, labels, row=0)]
    for model, y in (regressor, heights), (classifier, labels):
        charts += [nw.views.surface(model, X, y), nw.views.predictions(model, X, y)]
    page.save(tmp_path / "all.html", NASTY[1], page.element("h1", NASTY[1]), *charts)
    tab = drawn(tmp_path / "all.html")
    assert tab.title() == tab.inner_text("h1") == NASTY[1]
    assert tab.locator("img").count() == 0
    views = "[...Bokeh.index.all_views()].map((view) => view.model.type)"
    assert {"PlainText"} == {"PlainText", "TeX"} & set(tab.evaluate(views))
    assert tab.locator(".bk-label", has_text="x^2").count() == 1


def test_a_chart_shows_itself_in_a_notebook(plane, tab):
    tab.set_content(nw.views.errors(plane[3])._repr_html_())
    tab.frame_locator("iframe").get_by_text("Validation").wait_for()
    assert tab.frames[1].evaluate("document.body.scrollHeight <= innerHeight")
