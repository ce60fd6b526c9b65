"""Chapters 4 to 7. Each test has the name of its lesson, and checks what that says to see."""

import numpy as np
import polars as pl
import pytest


def test_overfitting(lesson):
    ratios = []
    for found in lesson.demos():
        plain, decayed = found["on_new"].values()
        long, short = (line.columns["y"][-1] for line in found["norms"])
        assert decayed[-1] < min(plain[-1], 1.6 * min(plain)) and long > 2 * short
        training = found["errors"][0].data["0"]["y"]
        assert training[-1] == min(training) < plain[-1] / 3
        ratios.append(plain[-1] / min(plain))
    assert np.median(ratios) > 1.5


def test_the_number_of_hidden_units(lesson):
    small, right, large = lesson.race("1", "6", "40")
    assert small.training > right.training > large.training
    assert 1.4 * right.new < min(small.new, large.new)
    lesson.quotes("0.67 0.12 0.01", small.training, right.training, large.training)
    lesson.quotes("0.70 0.15 0.29", small.new, right.new, large.new)


def test_early_stopping(lesson):
    to_the_end, stopped = lesson.race("None", "0.25")
    assert to_the_end.training < 0.01 and stopped.new < 0.8 * to_the_end.new
    lesson.quotes("0.69 0.43", to_the_end.new, stopped.new)


def test_weight_decay(lesson):
    none, little, much = lesson.race("0", "0.001", "0.1")
    assert 1.2 * little.new < min(none.new, much.new)
    assert none.training < little.training < much.training
    lesson.quotes("0.67 0.41 0.60", none.new, little.new, much.new)


def test_training_with_noise(lesson):
    none, little, much = lesson.race("adam", "0.1,noise_decay=1", "0.6,noise_decay=1")
    assert little.training > none.training and 1.05 * little.new < min(none.new, much.new)
    lesson.quotes("0.54 0.44", none.new, little.new)


def test_ensembles(lesson):
    one, ten = lesson.race("1", "10")
    assert one.training < 0.01 and ten.new < 0.75 * one.new
    lesson.quotes("0.7 0.3", one.new, ten.new)


def test_the_number_of_examples(lesson):
    for (report,) in lesson.reports(2):
        curve = report["learning_curve"]
        gaps = np.subtract(curve["training"], curve["held_out"])
        assert curve["held_out"][0] < 0.6 and curve["held_out"][-1] > 0.96
        assert gaps[-1] < gaps.max() / 5


def test_growing_and_optimal_brain_damage(lesson):
    runs = list(lesson.demos(5))
    grown = np.median([found["grown"] for found in runs], axis=0)
    assert grown[4] < grown[0] / 4 and grown[4] - grown[-1] < 0.1
    obd, smallest, random = np.median([list(found["pruned"].values()) for found in runs], axis=0)
    assert obd[-1] < 1.2 * obd[0] and random[-1] > max(3 * obd[-1], smallest[-1])
    assert smallest[:3] == pytest.approx(obd[:3], rel=0.25)
    worst = {rule: max(found["pruned"][rule][-1] for found in runs) for rule in runs[0]["pruned"]}
    assert worst["magnitude"] > 1.5 * worst["obd"]


def test_distilling(lesson):
    for large, small in lesson.reports(2):
        assert small["n_weights"] <= 60 < large["n_weights"] / 5
        assert small["validation_score"] > max(0.97, small["validation_score_before"] - 0.01)


def test_choosing_where_to_measure(lesson):
    for found in lesson.demos(2):
        own, new = (
            {method: np.exp(np.log(row).mean()) for method, row in found[of].items()}
            for of in ("training_misses", "misses")
        )
        gaps = {method: new[method] / own[method] for method in new}
        assert min(new, key=new.get) == "semi-random"
        assert min(own, key=own.get) == max(gaps, key=gaps.get) == "random"
        assert gaps["regular"] < 1.4


def test_cross_validation(lesson):
    reports = [report for (report,) in lesson.reports()]
    squared = [report["overfitting"]["errors"] for report in reports]
    ratios = [(each["held_out"] / each["training"]) ** 0.5 for each in squared]
    assert np.median(ratios) > 1.5
    assert sum(report["overfitting"]["overfits"] for report in reports) >= 2
    assert all(report["spread"]["r2"] > 0.08 for report in reports)
    lesson.quotes("0.2 3", reports[0]["spread"]["r2"], ratios[0])


def test_confusion_matrices_precision_and_recall(lesson):
    for _, *reports in lesson.reports():
        confusion = np.array(reports[0]["scores"]["confusion"])
        neighbours = np.trace(confusion, 1) + np.trace(confusion, -1)
        assert neighbours > confusion[0, 2] + confusion[2, 0]
        plain, costed = (report["scores"]["by_class"][1] for report in reports)
        assert costed["recall"] > plain["recall"] and costed["precision"] < plain["precision"]


def test_convolution_and_shared_weights(lesson):
    for found in lesson.demos(2):
        assert found["accuracy"] > max(0.95, found["dense_accuracy"] + 0.02)


def test_invariance(lesson):
    for found in lesson.demos(2):
        none, *routes = found["accuracies"].values()
        assert none["shifted"] < 0.35 and min(each["shifted"] for each in routes) > 0.75
        _, fourier, _, augmented = routes
        assert fourier["rotated"] < none["rotated"] < augmented["rotated"] - 0.1


def test_particle_swarms(lesson):
    runs = list(lesson.demos(7))
    assert np.median([max(found["found"].values()) for found in runs]) < 0.01  # The next is 0.9.
    assert max(runs[0]["found"].values()) < 0.01 or not lesson.is_as_written
    spreads = [[line.columns["y"][20:].mean() for line in found["spreads"]] for found in runs]
    star, ring, *_ = np.median(spreads, axis=0)
    assert star < ring


def test_ant_colonies(lesson):
    for found in lesson.demos():
        first, last, best = found["lengths"][0], found["lengths"][-1], found["polished"].fun
        assert best - 1e-9 <= last < min(0.8 * first, 1.1 * best)


def test_training_without_gradients(lesson):
    lm, *searches = lesson.race("lm.*", "pso.*", "aco.*", "annealing.*", "genetic.*")
    assert all(2 * lm.training < each.training < 0.6 for each in searches)


def test_a_search_and_then_gradients(lesson):
    flat, usual = lesson.races()
    assert flat("backprop").training > 0.98
    assert flat(r"50\+backprop").training < 0.6 * flat("pso").training
    assert usual(r"200\+lm").training > 0.9 * usual("lm").training


def test_delay_lines(lesson):
    errors = [
        (static["scores"][0]["rmse"][0], narx["validation_rmse"][0])
        for static, narx in lesson.reports()
    ]
    assert all(narx < static / 5 for static, narx in errors)
    lesson.quotes("0.5 0.03", *errors[0])


def test_elman_networks(lesson):
    for found in lesson.demos(2):
        first, second, xor = found["accuracy"]
        assert xor > 0.97 and max(first, second) < 0.6


def test_system_identification_and_control(lesson):
    for found in lesson.demos(2):
        assert found["miss"] < 0.02
        assert [min(found["settings"]), max(found["settings"])] == pytest.approx([0, 1], abs=1e-6)


def test_hopfield_memories(lesson):
    for found in lesson.demos():
        for (kind, _), counts in found["restored"].items():
            assert counts["projection"] >= 9
            assert counts["hebb"] == (0 if kind == "Digits" else 10)


def test_hopfields_capacity(lesson):
    for found in lesson.demos():
        hebb, projection = found["shares"].values()
        assert hebb[22] > 0.9 and hebb[50] < 0.2 and projection[100] > 0.9


def test_optimising_by_energy(lesson):
    for found in lesson.demos():
        network = found["network"]
        assert network.fun == pytest.approx(found["ants"].fun, rel=0.03)
        assert network.lengths.mean() > 1.02 * network.fun


def test_boltzmann_machines(lesson):
    for found in lesson.demos():
        assert len(np.unique(found["codes"], axis=0)) == 4
        assert (found["completed"] == found["patterns"]).all()
        assert found["exact"] == pytest.approx([0.25] * 4, abs=0.03)
        assert found["frequencies"] == pytest.approx(found["exact"], abs=0.05)


def test_error_networks(lesson):
    for found in lesson.demos():
        assert all(sums[-1] < min(0.2, sums[0] / 50) for sums in found["sse"].values())
        informed, misled = found["expert_slopes"].values()
        assert informed[-1] == pytest.approx(1.4, abs=0.15) and misled[-1] < informed[-1] / 2
        assert found["errors_after"].sum() < found["errors_before"].sum() / 2


def test_learning_with_no_targets(lesson):
    for found in lesson.demos(2):
        assert found["mean_miss"] < 0.02 < 0.8 < found["misses"].mean() / found["reach"]


def test_sensitivity_analysis(lesson):
    for _, report in lesson.reports():
        slopes = dict(zip(report["inputs"], report["slopes"][0], strict=True))
        assert (report["ranking"][0], report["ranking"][-1]) == ("hardener", "humidity")
        assert slopes["humidity"] == pytest.approx(-0.08, abs=0.02)
        effect = report["effects"][0][report["inputs"].index("hardener")]
        assert abs(slopes["hardener"]) * pl.read_csv("resin.csv")["hardener"].std() < effect / 5


def test_controlling_sensitivity(lesson):
    losses = []
    for plain_fit, calm_fit, plain, calm in lesson.reports():
        *others, humidity = np.divide(calm["importance"], plain["importance"])
        assert humidity < 0.2 and others == pytest.approx([1] * 4, abs=0.15)
        losses.append(plain_fit["validation_score"] - calm_fit["validation_score"])
    assert np.median(losses) > 0 and max(losses) < 0.03


def test_feature_selection(lesson):
    for found in lesson.demos(2):
        assert "decoy" in found["sensitivity"].ranking[-3:] and "decoy" not in found["kept"]
        assert len(found["kept"]) <= 4
        assert found["reduced_accuracy"] > found["evaluation"].scores.accuracy - 0.01


def test_significant_patterns(lesson):
    table, accuracies = pl.read_csv("rings.csv"), []
    to_border = abs(abs(np.hypot(table["x"], table["y"]).to_numpy() - 2) - 0.5)
    for _, found, whole, part in lesson.reports():
        listed = np.subtract(found["patterns"]["rows"], 2)  # A spreadsheet's first row of data.
        assert to_border[listed].mean() < 0.85 * to_border.mean()
        accuracies.append([each["scores"]["accuracy"] for each in (whole, part)])
    assert np.median(np.subtract(*np.transpose(accuracies))) > 0.05
