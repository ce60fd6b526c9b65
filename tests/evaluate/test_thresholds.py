import json

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import netwright as nw
from netwright.analysis.evaluate.rules import ClassRules, Predictions
from netwright.cli.main import main
from netwright.evaluate import ClassCurve


def answers(seed, n_classes, *, weighted):
    """Coarse probabilities, so that many tie."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(n_classes, size=200)
    counts = rng.integers(1, 5, (200, n_classes)) + 2 * np.eye(n_classes)[truth]
    weights = rng.random(200) * (rng.random(200) < 0.9) if weighted else None
    return Predictions(truth, counts.argmax(axis=1), weights, counts / counts.sum(1, keepdims=True))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_curves_are_those_of_scikit_learn(seed, weighted):
    given = answers(seed, 2, weighted=weighted)
    pair, weights = (given.truth, given.probabilities[:, 1]), given.weights
    curve = ClassCurve.of(1, given.truth == 1, pair[1], weights)
    roc = metrics.roc_curve(*pair, sample_weight=weights, drop_intermediate=False)
    np.testing.assert_allclose([curve.false_alarm_rate, curve.recall, curve.thresholds], roc)
    precision, recall, _ = metrics.precision_recall_curve(*pair, sample_weight=weights)
    np.testing.assert_allclose([curve.precision, curve.recall], [precision[::-1], recall[::-1]])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n_classes", "positive"), [(2, None), (2, 0), (4, None), (4, 2)])
def test_areas_and_tables_are_those_of_scikit_learn(n_classes, positive, weighted):
    given, costs = answers(0, n_classes, weighted=weighted), [[0, 1], [7, 0.5]]
    rules = ClassRules.read(list(range(n_classes)), costs if n_classes == 2 else None, 2, positive)
    scores, weights = rules.score(given, rules.constant(given)), given.weights
    which = slice(None) if rules.positive is None else rules.positive
    pair = np.eye(n_classes)[given.truth][:, which], given.probabilities[:, which]
    assert scores.roc_auc == pytest.approx(metrics.roc_auc_score(*pair, sample_weight=weights))
    expected = metrics.average_precision_score(*pair, sample_weight=weights)
    assert scores.average_precision == pytest.approx(expected)
    assert (scores.thresholds is None) == (rules.positive is None)
    for row in scores.thresholds.rows if scores.thresholds else ():
        flagged = pair[1] >= row.threshold
        rates = metrics.precision_recall_fscore_support(
            pair[0], flagged, beta=2, average="binary", sample_weight=weights, zero_division=0
        )
        assert (row.precision, row.recall, row.f_measure) == pytest.approx(rates[:3])
        if n_classes == 2:
            each = np.array(costs)[given.truth, np.where(flagged, which, 1 - which)]
            assert row.mean_cost == pytest.approx(np.average(each, weights=weights))


def test_a_class_without_rows_has_no_area_and_a_constant_has_that_of_chance():
    given = answers(0, 3, weighted=False)
    given, rules = given.only(given.truth < 2), ClassRules.read([0, 1, 2], None, 1, None)
    constant = rules.constant(given)
    scores, baseline = rules.score(given, constant), rules.score(constant, constant)
    assert scores.by_class[2].roc_auc is None
    assert scores.roc_auc == np.mean([each.roc_auc for each in scores.by_class[:2]])
    assert (baseline.roc_auc, baseline.average_precision) == pytest.approx((0.5, 0.5))


def test_the_command_and_the_report_show_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    grade = pl.when(pl.col("strength") > 60).then(pl.lit("=A1")).otherwise(pl.lit("0 poor"))
    old, new = (nw.data.example_table(150, rng=n).with_columns(strength=grade) for n in (0, 1))
    model = nw.NetClassifier((4,), random_state=0).fit(old.drop("strength"), old["strength"])
    model.save("model.nw")
    new.write_csv("new.csv")
    assert main(["evaluate", "model.nw", "new.csv", "--thresholds", "curves.csv", "--json"]) == 0
    area = metrics.roc_auc_score(new["strength"] == "=A1", model.predict_proba(new)[:, 1])
    assert json.loads(capsys.readouterr().out)["scores"]["roc_auc"] == pytest.approx(area)
    own = pl.read_csv("curves.csv").filter(pl.col("class") == "'=A1")
    assert metrics.auc(own["false_alarm_rate"], own["recall"]) == pytest.approx(area)
    nw.report(model, new, new["strength"], "report.html")
    assert f"Area {area:.3f}" in (tmp_path / "report.html").read_text("utf-8")
