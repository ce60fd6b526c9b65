"""The what-if panel gives the model's own answers, and holds none of its rows."""

import base64
import datetime
import gzip
import html
import json
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import netwright as nw
from netwright.core.models.intervals import KnownSettings, Novelty
from netwright.views.reports import what_if

QUICK = {"hidden": (5,), "trainer": "lm:epochs=15", "random_state": 0}
IS_SETTLED = "() => document.querySelector('.what-if').ariaBusy === 'false'"
FIRST_DAY = datetime.date(2024, 1, 1)


def sales(count=240):
    rng = np.random.default_rng(0)
    X = pl.DataFrame(
        {
            "day": [FIRST_DAY + datetime.timedelta(int(at)) for at in rng.permutation(count)],
            "warmth": rng.normal(15, 5, count),
            "shop": rng.choice(["10", "<b>Harbour</b>", "Old town"], count),
            "hours": rng.integers(4, 12, count),
        }
    )
    rate = np.exp(X["warmth"].to_numpy() / 10 + (X["shop"] == "10").to_numpy())
    return X, pl.Series("sales", rng.poisson(rate * X["hours"].to_numpy()))


@pytest.fixture(scope="module")
def counts():
    return nw.NetRegressor(**QUICK, loss="poisson").fit(*sales(), exposure="hours")


@pytest.fixture
def panel(tab, tmp_path):
    """Opens a report's panel alone, which spares drawing its figures."""

    def opened(model, X, y):
        parts = [x for x in nw.report(model, X, y).parts if "what-if" in str(x)[:30]]
        nw.views.Page("Panel", *parts).save(tmp_path / "panel.html")
        tab.goto((tmp_path / "panel.html").as_uri())
        tab.wait_for_function(IS_SETTLED)
        return tab

    return opened


def numbers(text):
    return [float(x.replace(",", "")) for x in re.findall(r"[-+]?\d[\d,]*\.?\d*", text)]


def reasons(tab):
    tab.wait_for_function(IS_SETTLED)
    names = tab.locator(".reasons .bars span").all_inner_texts()
    values = [numbers(text)[0] for text in tab.locator(".reasons output").all_inner_texts()]
    return dict(zip((name.split(":")[0] for name in names), values, strict=True))


def payload(page):
    (part,) = (x for x in page.parts if "data-model" in str(x))
    setup, model = re.findall(r'data-\w+="([^"]*)"', part)
    return html.unescape(setup), gzip.decompress(base64.b64decode(model)).decode()


def test_a_regressor_agrees_with_predict_and_contributions(counts, panel):
    tab = panel(counts, *sales())
    for day, warmth, shop, hours in (70, 21.5, "10", 8), (500, None, "<b>Harbour</b>", 2.5):
        row = {"day": FIRST_DAY + datetime.timedelta(day), "warmth": warmth, "shop": shop}
        row = pl.DataFrame([row | {"hours": hours}], schema_overrides={"warmth": pl.Float64})
        tab.get_by_label("day", exact=True).fill(str(row["day"][0]))
        tab.get_by_label("warmth", exact=True).fill(str(warmth or ""))
        tab.get_by_label("shop").select_option(label=shop)
        tab.get_by_label("hours").fill(str(hours))
        expected = [
            counts.predict(row, exposure="hours"),
            *counts.predict_interval(row, 0.9, "hours"),
        ]
        shown = (
            numbers(tab.inner_text(".outcome b")) + numbers(tab.inner_text(".outcome small"))[1:]
        )
        assert shown == pytest.approx(np.ravel(expected), rel=1e-3)
        assert ("do not rely on it: day" in tab.inner_text(".outcome")) == (day == 500)

        found = nw.explain.contributions(counts, row, exposure="hours").waterfall()
        wanted = {step.input: step.contribution for step in found.steps}
        reach = max(map(abs, wanted.values()))
        wanted |= {"Average prediction": found.base, "This prediction": found.prediction}
        assert reasons(tab) == pytest.approx(wanted, abs=reach / 150)
    assert tab.locator(".what-if select b").count() == 0


def test_a_curve_passes_through_the_setting_and_follows_predict(counts, panel):
    tab = panel(counts, *sales())
    tab.get_by_label("warmth, slider").press("End")
    tab.wait_for_function(IS_SETTLED)
    card = tab.locator(".setting", has_text="warmth")
    drawn = np.reshape(re.findall(r"[\d.]+", card.locator(".line").get_attribute("d")), (-1, 2))
    across, down = drawn.astype(float).T
    now = [float(card.locator(".now").get_attribute(name)) for name in ("cx", "cy")]
    assert now == pytest.approx([across[-1], down[-1]])

    warmth = np.interp(
        across, across[[0, -1]], numbers(" ".join(card.locator("text").all_text_contents()[-2:]))
    )
    day, shop = (tab.get_by_label(name, exact=True).input_value() for name in ("day", "shop"))
    rows = pl.DataFrame({"day": datetime.date.fromisoformat(day), "warmth": warmth, "shop": shop})
    assert np.corrcoef(counts.predict(rows), down)[0, 1] == pytest.approx(-1, abs=1e-6)


def test_a_classifier_agrees_with_predict_under_costs(panel):
    X, _ = sales()
    y = np.where(
        X["warmth"].to_numpy() + np.random.default_rng(1).normal(0, 4, 240) > 15, "hot", "mild"
    )
    model = nw.NetClassifier(**QUICK, cost_matrix={("mild", "hot"): 20}).fit(X["warmth", "shop"], y)
    tab = panel(model, X, y)
    row = pl.DataFrame({"warmth": [17.0], "shop": ["Old town"]})
    tab.get_by_label("warmth", exact=True).fill("17")
    tab.get_by_label("shop").select_option(label="Old town")
    hot = 100 * model.predict_proba(row)[0, 0]
    assert hot > 50 and tab.inner_text(".outcome b") == model.predict(row)[0] == "mild"
    assert numbers(tab.inner_text(".outcome .bars")) == pytest.approx([hot, 100 - hot], abs=0.06)
    tab.get_by_label("Curves and reasons for").select_option("hot")
    assert reasons(tab)["This prediction"] == pytest.approx(hot, abs=0.06)


def test_the_panel_holds_summaries_and_no_rows(counts):
    X, y = sales()
    setup, source = payload(nw.report(counts, X, y))
    cells = X["warmth"].to_numpy()[:, None]
    held = np.array(re.findall(r"\d+\.\d+", setup + source), float)
    assert (abs(cells - held) < 1e-9).any(axis=1).sum() <= 5  # The extremes, and a few quantiles.
    starts = np.array([row[1] for row in json.loads(setup)["starts"]])
    assert len(starts) > 20 and abs(cells - starts).min() > 1e-9


def test_the_settings_of_an_experiment_are_left_out():
    X = np.random.default_rng(0).normal(size=(120, 2))
    model = nw.NetRegressor(**QUICK).fit(X, X[:, 0]).model_
    levels = (np.array([0.0, 1]), np.array([0.25, 0.777]))
    for cells, is_kept in ([[0, 0], [1, 1]], False), ([[0, 0], [0, 1], [1, 0], [1, 1]], True):
        novelty = Novelty(KnownSettings(levels, np.array(cells)), model.intervals)
        page = nw.report(replace(model, novelties=(novelty,)), X, X[:, 0])
        assert ("0.776998" in payload(page)[1]) == is_kept
        assert any("did not run" in str(part) for part in page.parts) != is_kept


def test_the_page_says_what_it_gives_away(counts, monkeypatch):
    def words(**options):
        return " ".join(
            x for x in nw.report(counts, *sales(), **options).parts if isinstance(x, str)
        )

    assert "holds the whole model: anyone" in words()
    assert not re.search("data-model|whole model|What if", words(what_if=False))
    monkeypatch.setattr(what_if, "_MAX_BYTES", 100)
    assert "too large for a page" in words() and not re.search("data-model|whole model", words())
