"""Training by hand, without a browser."""

import json
import tracemalloc

import numpy as np
import polars as pl
import pytest

import netwright as nw
from netwright.views.live import session
from netwright.views.live.problems import PROBLEMS, Task
from netwright.views.live.screen import Screen
from netwright.views.live.workbench import Workbench


def train(bench, epochs):
    bench.obey("speed", "Full speed")
    bench.obey("run")
    goal = bench.session.record.epoch + epochs
    while bench.pacer.running and bench.session.record.epoch < goal:
        bench.work()
    bench.pacer.set(running=False)
    bench.session.catch_up()
    return bench.session.record.curves["training"][1]


def frame_of(screen):
    return json.loads(screen.frame().partition(b"\n")[0])[0]


def resin(n_rows=200):
    table = nw.data.example_table(n_rows)
    return Task("resin", table.drop("strength"), table["strength"], classifies=False)


@pytest.mark.parametrize("problem", PROBLEMS)
def test_every_problem_is_learnt_as_it_opens(problem):
    bench = Workbench(problem)
    train(bench, 500)
    *_, score = frame_of(Screen(bench))["readouts"].values()
    assert float(score.strip("%")) > (95 if "%" in score else 0.9)


@pytest.mark.parametrize("problem", ["xor", "arm"])
def test_every_trainer_goes_on_after_growing_and_pruning(problem):
    bench = Workbench(problem)
    for name in bench.controls()["trainer"].options:
        bench.obey("trainer", name)
        bench.obey("reset")
        if bench.session.hidden:
            bench.obey("grow")
            bench.obey("prune")
        assert not bench.notice.is_error, name
        train(bench, 3)
        assert not bench.notice.is_error, name
        curves = bench.session.record.curves
        assert all(np.isfinite(curve).all() and curve.size for curve in curves.values()), name


def test_a_step_is_one_epoch_of_plain_gradient_descent():
    bench = Workbench("surface", {"trainer": nw.trainers.Backprop(batch_size=None)})
    bench.obey("rate", "0.3")
    rows, before = bench.session.rows, bench.session.network
    table = rows.encoded(0, before, "float64")[0]
    inputs, targets = table.inputs[rows.trained], table.targets[rows.trained]
    errors = before.outputs(inputs) - targets
    gradient = np.einsum("rk,rkw->w", errors, before.jacobian(inputs)) / len(inputs)
    bench.obey("step")
    for _ in range(3):
        bench.work(patience=0)
    record = bench.session.record
    assert record.epoch == 1
    assert record.network.weights == pytest.approx(before.weights - 0.3 * gradient, abs=1e-5)
    assert record.curves["gradient"][1, 0] == pytest.approx(np.linalg.norm(gradient), rel=1e-4)
    assert record.curves["rate"][1, -1] == 0.3


def test_the_rate_of_a_rule_that_sets_its_own_is_read_from_its_steps():
    bench = Workbench("surface", {"trainer": nw.trainers.DeltaBarDelta(learning_rate=0.02)})
    train(bench, 2)
    assert bench.session.record.curves["rate"][:, 0] == pytest.approx([1, 0.02], rel=1e-3)


def test_reset_repeats_the_start_and_keeps_the_curve_under_its_own_name():
    bench = Workbench("xor")
    first, losses = bench.session.network.weights, train(bench, 20)
    bench.obey("trainer", "lm")
    bench.obey("reset")
    ((name, errors),) = bench.earlier
    assert name == "1: adam [4]" and errors.training[1, : len(losses)].tolist() == losses.tolist()
    assert bench.session.network.weights == pytest.approx(first)
    bench.obey("redraw")
    assert bench.session.network.weights != pytest.approx(first)


def test_noise_touches_only_the_training_rows():
    bench = Workbench(resin())
    rows, network = bench.session.rows, bench.session.network
    clean, noisy = (rows.encoded(level, network, "float64")[0] for level in (0, 0.5))
    changes = (noisy.targets - clean.targets)[:, 0]
    assert np.array_equal(np.flatnonzero(changes), rows.trained)
    assert changes[rows.trained].std() == pytest.approx(0.5, rel=0.2)


def test_a_diverging_run_pauses_with_sound_weights_and_can_go_on():
    bench = Workbench("surface", {"trainer": nw.trainers.Backprop()})
    before = train(bench, 10)[-1]
    bench.obey("rate", "100")
    train(bench, 1000)
    assert bench.notice.is_error
    assert "diverged" in bench.notice.text and "a lower Rate" in bench.notice.text
    assert len(frame_of(Screen(bench))["panels"]) == 5
    bench.obey("rate", "auto")
    assert train(bench, 50)[-1] < before


@pytest.mark.parametrize(
    "text", ["8;6", "-3", "2.5", "5000", "1,024", "1,1,1,1,1,1,1", "٣", "9" * 40]
)
def test_a_bad_size_is_refused_and_changes_nothing(text):
    bench = Workbench("xor")
    before = bench.session
    bench.obey("hidden", text)
    assert bench.notice.is_error and bench.session is before


def test_pruning_ends_with_a_message_and_reset_brings_the_first_network_back():
    bench = Workbench("spirals")
    first = bench.session.network.weights
    bench.obey("grow")
    for _ in range(50):
        bench.obey("prune")
    assert "nothing left" in bench.notice.text
    assert np.isfinite(train(bench, 3)).all()
    bench.obey("reset")
    assert np.array_equal(bench.session.network.weights, first)


def test_new_weights_keep_the_shape_on_the_page():
    bench = Workbench("xor")
    bench.obey("grow")
    bench.obey("redraw")
    assert bench.session.hidden == (5,)


def test_a_mistyped_size_stays_on_the_page_and_nothing_trains_until_it_is_mended():
    bench = Workbench("xor")
    before = bench.session
    for command in ("run", ""), ("hidden", "8x8x8"), ("rate", "0.1"), ("step", ""), ("run", ""):
        bench.obey(*command)
    bench.work(patience=0)
    assert bench.notice.is_error and "Hidden cannot be '8x8x8'" in bench.notice.text
    assert (before.record.epoch, bench.controls()["hidden"].value) == (0, "8x8x8")
    bench.obey("hidden", "4")
    assert len(train(bench, 2)) > 1 and bench.session is before


def best_xor():
    bench = Workbench("xor", {"hidden": (2,), "trainer": nw.trainers.Backprop()})
    lowest = train(bench, 100).min()
    assert lowest < 0.05
    bench.obey("rate", "100")
    return bench, lowest


def test_a_classifier_that_stays_worse_than_guessing_pauses_at_its_best_weights():
    bench, lowest = best_xor()
    assert train(bench, 1000)[-1] == pytest.approx(lowest)
    bench.obey("pause")  # As one does on seeing the loss leap.
    assert bench.notice.is_error and "diverged" in bench.notice.text
    assert bench.session.record.epoch < 130
    bench.obey("rate", "0.1")
    assert train(bench, 50)[-1] < lowest


def test_lowering_a_wild_rate_before_the_pause_also_brings_the_best_weights_back():
    bench, lowest = best_xor()
    assert train(bench, 2)[-1] > 5
    bench.obey("rate", "0.1")
    assert "best weights" in bench.notice.text
    assert train(bench, 50)[-1] < lowest


@pytest.mark.parametrize(
    "command", [("pause", ""), ("prune", ""), ("grow", ""), ("noise", "0.5"), ("decay", "0.1")]
)
def test_both_losses_are_those_of_the_network_shown(command):
    bench = Workbench("surface", {"trainer": nw.trainers.Adam(learning_rate=0.1)})
    train(bench, 60)
    bench.obey(*command)
    rows, network = bench.session.rows, bench.session.record.network
    table = rows.encoded(bench.session.noise, network, "float64")[0]
    losses = (network.outputs(table.inputs) - table.targets) ** 2 / 2
    readouts = frame_of(Screen(bench))["readouts"]
    for name, places in ("Training", rows.trained), ("Validation", rows.watched):
        assert float(readouts[f"{name} loss"]) == pytest.approx(losses[places].mean(), rel=0.006)


def test_hidden_layers_return_with_their_weights_after_a_trainer_of_one_layer():
    bench = Workbench("xor", {"hidden": (3, 2)})
    train(bench, 20)
    weights = bench.session.network.weights
    for name in "delta-delta", "delta", "perceptron":
        bench.obey("trainer", name)
    assert bench.session.hidden == () and not bench.controls()["hidden"].enabled
    train(bench, 2)
    bench.obey("trainer", "backprop")
    assert bench.session.network.weights == pytest.approx(weights)
    assert [name for name, _ in bench.earlier] == ["2: perceptron [0]"]

    bench = Workbench("xor", {"trainer": nw.trainers.Perceptron()})
    bench.obey("trainer", "backprop")
    assert bench.session.hidden == (4,)


@pytest.mark.parametrize(("hidden", "trainer"), [("0", "adaptive-slope"), ("1024, 1024", "lm")])
def test_refusals_use_the_words_of_the_page(hidden, trainer):
    bench = Workbench("xor", {"trainer": nw.trainers.BY_NAME[trainer]()})
    bench.obey("hidden", hidden)
    train(bench, 1)
    assert bench.notice.is_error and "Trainer " in bench.notice.text
    assert not {"=", "`"} & set(bench.notice.text)


def test_a_saved_model_is_the_one_shown_and_is_scored_on_unseen_rows(tmp_path):
    task = resin(400)
    bench = Workbench(task, output=tmp_path / "m.nw")
    train(bench, 200)
    bench.obey("grow")
    assert bench.receive("save", "../elsewhere.nw") is None
    assert [path.name for path in tmp_path.iterdir()] == ["m.nw"]
    model, backdrop = nw.load(tmp_path / "m.nw"), bench.session.record.backdrop
    assert model.hidden == model.layers_[1:-1] == (8, 7)
    assert np.array_equal(model.graph_.members[0].weights, bench.session.network.weights)
    unseen = np.setdiff1d(np.arange(400), [*backdrop.rows, *model.wild_rows_])
    assert len(unseen) == 60
    score = model.score(task.X[unseen], task.y[unseen])
    assert model.validation_score_ == pytest.approx(score, abs=1e-5) and score > 0.9
    assert np.less(*model.predict_interval(task.X)).all()
    assert nw.views.errors(model).data["Validation"]["y"][0].size


def test_a_failed_save_is_told(tmp_path):
    bench = Workbench("xor", output=tmp_path / "gone" / "m.nw")
    bench.receive("save", "")
    assert bench.notice.is_error and "not saved" in bench.notice.text


def test_four_rows_of_xor_all_train():
    X = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    bench = Workbench(Task("xor", X, np.array([0, 1, 1, 0]), classifies=True))
    train(bench, 300)
    readouts = frame_of(Screen(bench))["readouts"]
    assert "Validation loss" not in readouts and readouts["Training accuracy"] == "100.0%"
    assert "no out-of-sample score" in bench.notice.text
    model = nw.NetClassifier.from_model(bench.session.fitted())
    assert (model.predict(X).tolist(), model.validation_score_) == ([0, 1, 1, 0], None)


def test_the_page_gets_only_what_it_was_offered():
    bench = Workbench("xor")
    screen = Screen(bench)
    for command in ("problem", "/etc/passwd"), ("rate", "nan"), ("leave", ""), ("forget", ""):
        screen.receive(*command)
        bench.work(patience=0)
    assert bench.n_obeyed == 0


def caption_for(screen, row):
    screen.receive("row", str(row))
    frame = frame_of(screen)
    assert frame["controls"]["row"]["value"] == str(row)
    return frame["panels"]["network"]["caption"]


def test_a_followed_row_is_that_row_or_the_page_says_why_not():
    task = resin(100)
    twice = np.tile(np.arange(100), 2)
    bench = Workbench(Task("resin", task.X[twice], task.y[twice], classifies=False))
    screen, shown = Screen(bench), bench.session.record.backdrop.rows % 100
    for row in shown[0], shown[0] + 100:
        caption = caption_for(screen, row)
        assert (
            caption.startswith(f"Row {row}:") and f"target {task.y[int(shown[0])]:.4g}" in caption
        )
    unseen = np.setdiff1d(np.arange(100), [*shown, *bench.session.fitted().report.outlier_rows])
    for row in unseen[0], unseen[0] + 100:
        assert caption_for(screen, row).startswith(f"Row {row} stays unseen")
    for row in 99999, -3, 2.5, 10**30:
        assert caption_for(screen, row) == f"There is no row {row}. The rows run from 0 to 199"


def test_wide_layers_have_names_and_the_confusion_matrix_has_every_validation_row():
    rng = np.random.default_rng(0)
    labels = np.arange(6000) % 24
    X = 3 * np.eye(30)[labels] + rng.normal(size=(6000, 30))
    task = Task("wide", pl.DataFrame(X, [f"x{at}" for at in range(30)]), labels + 100, True)
    bench = Workbench(task, {"hidden": (22,)})
    train(bench, 3)
    backdrop, network = bench.session.record.backdrop, bench.session.network
    watched, row = np.delete(backdrop.rows, backdrop.trained), backdrop.rows[0]
    predicted = nw.NetClassifier.from_model(bench.session.fitted()).predict(task.X)
    diagram, confusion, score = backdrop.picture(network, "", backdrop.pick(str(row)))

    assert confusion.data["cells"]["count"].sum() == len(watched) == 900
    assert score == {"Validation accuracy": f"{np.mean((predicted == task.y)[watched]):.1%}"}
    assert f"predicted {predicted[row]} (" in diagram.caption
    assert diagram.data["right"]["text"][0].startswith(f"{predicted[row]} ")
    tips = dict(zip(*(diagram.data["units"][name] for name in ("name", "activity")), strict=True))
    assert len(tips) == 30 + 22 + 24
    assert float(tips["30: x29"]) == pytest.approx(X[row, 29], rel=1e-3)
    maps = {name: diagram.data["maps"][name][0] for name in ("start", "end", "weight")}
    starts, ends = (maps[name].astype(int) - 1 for name in ("start", "end"))
    assert np.array_equal(maps["weight"], network.matrices()[0][starts, ends])


def test_every_class_of_a_drifting_table_validates_in_proportion_on_its_later_rows():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 0, 2, 0, 1, 0, 2, 1, 2], 100)  # The last 30% has no row of class 0.
    X = np.c_[rng.normal(size=1000).cumsum(), labels + rng.normal(size=1000)]
    bench = Workbench(Task("field", X, labels, classifies=True))
    backdrop = bench.session.record.backdrop
    trained, watched = backdrop.rows[backdrop.trained], np.delete(backdrop.rows, backdrop.trained)
    assert np.bincount(labels[watched]).tolist() == [60, 45, 45] and "in order" in bench.notice.text
    for label in range(3):
        assert trained[labels[trained] == label].max() < watched[labels[watched] == label].min()
    assert bench.session.fitted().report.validation.score is not None


def test_targets_that_differ_in_a_middle_word_each_have_a_figure():
    X = np.random.default_rng(0).normal(size=(40, 3))
    names = [f"strength after {word} days in water" for word in ("seven", "ninety")]
    bench = Workbench(Task("two", X, pl.DataFrame(X[:, :2], names), classifies=False))
    assert list(bench.session.record.backdrop.figures.values()) == [(False, 0), (False, 1)]


def test_memory_stays_flat_however_long_it_runs(monkeypatch):
    monkeypatch.setattr(session, "LEG_EPOCHS", 5000)
    X = np.linspace(0, 1, 8)[:, None]
    bench, peaks = Workbench(Task("line", X, X[:, 0], classifies=False), {"hidden": (2,)}), []
    train(bench, 5000)
    tracemalloc.start()
    for epochs in 10_000, 60_000:
        train(bench, epochs)
        peaks.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert bench.session.record.epoch >= 75_000
    assert peaks[1] - peaks[0] < 200_000  # A list of the losses would add ten times that.
