"""A designed or further trained model keeps what the fit found out about its study."""

import copy
import functools

import numpy as np
import pytest
import studies
from studies import coverage

import netwright as nw
from netwright import design

pytestmark = pytest.mark.filterwarnings("ignore::netwright.core.errors.DataWarning")

SHRINK = functools.partial(design.shrink, max_weights=60, effort=0.05)
TOOLS = {
    "shrink": SHRINK,
    "smallest": functools.partial(design.smallest, hidden=[(), 6]),
    "prune": functools.partial(design.prune, share=0.7, max_weights=100),
}
each_tool = pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)


@functools.cache
def fitted(study, *sizes, exposure=None, **arguments):
    X, y = study(*sizes)
    return nw.NetRegressor(random_state=0, **arguments).fit(X, y, exposure=exposure), X, y


def answers(model):
    report = model.model_.report
    return {each.describes: each.score for each in (report.validation, *report.other_validations)}


@each_tool
@pytest.mark.parametrize("study", [studies.counts, studies.sums])
def test_a_chosen_link_stays(tool, study):
    model, X, y = fitted(study, 400)
    new, (X_new, y_new) = tool(model, X, y), study(4000, seed=1)
    assert model.model_.chosen_loss and new.model_.chosen_loss == model.model_.chosen_loss
    assert new.predict(10 * X_new).min() >= 0 and new.predict_interval(X_new)[0].min() >= 0
    assert new.score(X_new, y_new) > model.score(X_new, y_new) - 0.08
    # One fold's network that misses a few large counts can make the score gloomy.
    assert -0.2 < new.validation_score_ - new.score(X_new, y_new) < 0.1
    assert 0.85 < coverage(new, X_new, y_new) < 0.98


@each_tool
def test_a_quantile_stays_one(tool):
    model, X, y = fitted(studies.sums, 400, loss="quantile:0.8")
    new, (X_new, y_new) = tool(model, X, y), studies.sums(4000, seed=1)
    assert new.model_.report.validation.metric == "d2"
    assert np.mean(y_new <= new.predict(X_new)) == pytest.approx(0.8, abs=0.07)


@each_tool
def test_a_rate_stays_one(tool):
    model, X, y = fitted(studies.claims, 400, exposure="years")
    new, (X_new, y_new) = tool(model, X, y), studies.claims(4000, seed=1)
    np.testing.assert_allclose(new.predict(X_new).mean(), np.exp(X_new.a).mean(), rtol=0.06)
    assert 0.85 < coverage(new, X_new, y_new, exposure="years") < 0.97


def test_totals_are_never_taken_for_rates():
    X, y = studies.claims(200)
    years = X.pop("years")
    model = nw.NetRegressor((), random_state=0).fit(X, y, exposure=years)
    for go_on in functools.partial(design.prune, model), model.partial_fit:
        with pytest.raises(ValueError, match="exposure="):
            go_on(X, y)
    assert design.prune(model, X, y, exposure=years).predict(X).mean() < 1.5


@each_tool
def test_responses_with_gaps(tool):
    model, X, y = fitted(studies.responses, 400)
    new, (X_new, y_new) = tool(model, X, y), studies.responses(2000, seed=1, gaps=False)
    assert new.score(X_new, y_new) > 0.9
    assert new.validation_score_ == pytest.approx(new.score(X_new, y_new), abs=0.06)
    assert np.isfinite(new.size_history_["validation_error"]).all()


@each_tool
def test_known_and_new_groups(tool):
    model, X, y = fitted(studies.stores, 600)
    new = tool(model, X, y)
    known, unknown = studies.stores(2000, seed=1), studies.stores(2000, 1, 500, n_stores=300)
    assert new.score(*known) > 0.95
    assert answers(new) == {
        "new 'store_id' groups": pytest.approx(new.score(*unknown), abs=0.12),
        "further rows of known 'store_id' groups": pytest.approx(new.score(*known), abs=0.03),
    }
    assert 0.85 < coverage(new, *known) < 0.98 and coverage(new, *unknown) > 0.85


@pytest.mark.parametrize("tool", [SHRINK, design.grow])
def test_a_replicated_design_is_scored_by_its_runs(tool):
    model, X, y = fitted(studies.cells, 12)
    new = tool(model, X, y)
    assert answers(new) == {"a repeat of the design's own settings": pytest.approx(0.99, abs=0.01)}
    assert 0.85 < coverage(new, *studies.cells(300, seed=1)) < 0.98


@pytest.mark.parametrize("tool", [functools.partial(SHRINK, max_weights=18), design.prune])
def test_a_surface_keeps_its_shape(tool):
    model, X, y = fitted(studies.surface)
    new = tool(model, X, y)
    assert new.score(X, model.predict(X)) > 0.9
    assert new.validation_score_ is not None


@each_tool
def test_later_dates_get_wider_intervals(tool):
    model, X, y = fitted(studies.dated, 600)
    new = tool(model, X, y)
    assert "later rows" in answers(new)
    assert studies.width(new, studies.dated(200, 1, 600, 100)[0]) > 2 * studies.width(new, X)


def test_a_model_that_is_small_already_keeps_every_answer():
    model, X, y = fitted(studies.stores, 600, hidden=(4,))
    same = design.shrink(model, X, y, 1000)
    assert answers(same) == answers(model) and len(answers(same)) == 2
    X_new, _ = studies.stores(50, first=500)
    np.testing.assert_array_equal(same.predict_interval(X_new), model.predict_interval(X_new))


@each_tool
def test_probabilities_average_the_base_rate(tool):
    X, y = studies.churn(1500)
    new = tool(nw.NetClassifier(random_state=0).fit(X, y), X, y)
    assert new.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.005)


def test_outliers_are_kept_if_the_model_keeps_them():
    X, y = studies.sums(200)
    y = np.where(np.arange(200) == 7, 1e4, y)
    kept = nw.NetRegressor((8,), outliers="keep", random_state=0).fit(X, y)
    small = design.shrink(kept, X, y, 10, effort=0.02)
    assert small.outliers == "keep" and not len(small.wild_rows_)


def warm_started(model, X, y):
    return model.set_params(warm_start=True).fit(X, y)


def in_batches(model, X, y):
    for _ in range(20):
        model.partial_fit(X, y)
    return model


@pytest.mark.parametrize("go_on", [warm_started, in_batches])
@pytest.mark.parametrize(
    ("study", "sizes", "exposure"),
    [
        (studies.counts, (400,), None),
        (studies.sums, (400,), None),
        (studies.claims, (400,), "years"),
        (studies.responses, (400,), None),
        (studies.stores, (600,), None),
        (studies.cells, (12,), None),
        (studies.surface, (), None),
    ],
)
def test_further_training_loses_nothing_and_claims_no_more(go_on, study, sizes, exposure):
    model, X, y = fitted(study, *sizes, exposure=exposure)
    new, test = go_on(copy.deepcopy(model), X, y), study(*sizes, seed=1)
    assert new.score(*test, exposure=exposure) > model.score(*test, exposure=exposure) - 0.04
    if go_on is in_batches:
        assert new.validation_score_ is None and not new.model_.novelties
    else:
        assert new.validation_score_ < new.score(*test, exposure=exposure) + 0.15
    assert new.model_.chosen_loss == model.model_.chosen_loss
    assert new.model_.non_negative == model.model_.non_negative
    if study is studies.stores:
        unknown = studies.stores(2000, 1, 500, n_stores=300)
        assert new.score(*unknown) > model.score(*unknown) - 0.05


def test_each_score_keeps_its_own_label_with_both_groups_and_dates():
    X, y = studies.dated(500)
    X["store_id"] = 100 + np.arange(len(X)) % 12
    y = y + np.sin(7.0 * X.store_id.to_numpy())
    model = nw.NetRegressor((12,), "tanh", "lm:epochs=40", random_state=0).fit(X, y)
    known, new = "further rows of known 'store_id' groups", "new 'store_id' groups"
    for found in answers(model), answers(design.smallest(model, X, y, hidden=[12])):
        assert found.keys() == {known, new, "later rows"}
        assert found[known] > 0.95 > found["later rows"]
        assert found[known] > found[new] > found["later rows"]  # The date's level wanders most.
