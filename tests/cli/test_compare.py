"""`netwright compare`, and the textbook options of `fit`."""

import json

import numpy as np
import pytest

import netwright as nw

RACE = "compare example.csv -t strength --hidden 3 --seeds 2"


def entrants(result):
    assert result.status == 0, result.err
    return {each["name"]: each for each in json.loads(result.out)["entrants"]}


def test_the_table_ranks_the_trainers_and_says_why_each_stopped(run):
    result = run(f"{RACE} --trainers backprop:learning_rate=1e9,lm,rprop:epochs=2,goal=1e-9")
    header, first, second, last, *_ = result.out.splitlines()
    assert header.split()[:3] == ["Entrant", "Held", "out"]
    assert first.startswith("lm ")
    assert second.startswith("rprop:epochs=2,goal=1e-9 ")
    assert second.endswith("reached the last epoch")
    assert last.endswith("diverged")
    assert "A linear model's held-out error is 0." in result.out


def test_what_the_fits_left_out_is_said_once(run):
    rows = nw.data.example_table(120)
    rows[5, "strength"] = 1e9
    rows.write_csv("wild.csv")
    result = run("compare wild.csv -t strength --trainer scg --epochs 2 --seeds 2")
    assert result.err.count("Left out as outliers") == 1
    assert "row 7." in result.err
    assert "(24 rows scored)" in result.out
    assert float(result.out.splitlines()[1].split()[3]) < 0.95


def test_every_trainer_starts_from_the_same_weights_and_rows(run):
    still = "adam:learning_rate=1e-30,backprop:learning_rate=1e-30,quickprop:learning_rate=1e-30"
    results = entrants(run(f"{RACE} --trainer {still} --epochs 1 --json")).values()
    errors = np.array([[lap["held_out_error"] for lap in each["runs"]] for each in results])
    assert errors.shape == (3, 2)
    assert (errors == errors[0]).all()
    assert errors[0, 0] != errors[0, 1]


@pytest.mark.parametrize("classes", [False, True])
def test_a_lap_is_an_ordinary_fit(classes):
    X = np.random.default_rng(0).normal(size=(90, 2))
    y = X[:, 0] * X[:, 1] > 0 if classes else X[:, 0] * X[:, 1]
    model = (nw.NetClassifier if classes else nw.NetRegressor)((3,), "tanh", "scg:epochs=7")
    (lap,) = nw.compare(model, X, y, ["scg"], {"epochs": [7]}, seeds=[4])["scg epochs=7"]
    errors = model.set_params(random_state=4).fit(X, y).predict(X) - y.astype(float)
    expected = np.mean(errors != 0) if classes else np.sqrt(np.mean(errors**2)) / y.std()
    assert lap.all_rows_error == pytest.approx(expected)
    assert lap.held_out_error ** (1 if classes else 2) == pytest.approx(1 - model.validation_score_)
    assert (lap.epochs, lap.stop_reason) == (7, "reached the last epoch")


@pytest.mark.parametrize(
    ("options", "count", "one"),
    [
        ("--vary scaling", 7, "backprop scaling=none"),
        ("--vary initialisation", 5, "backprop init=nguyen-widrow"),
        ("--vary order", 5, "backprop order=most-different"),
        ("--vary loss --output-activation tanh", 3, "backprop loss=atanh"),
        (
            "--vary batch-size=1,none --vary weight-decay=0,0.1",
            4,
            "backprop batch_size=1 weight_decay=0",
        ),
        ("--vary 'hidden=0,3,(3,2)' --trainer lm", 3, "lm hidden=(3, 2)"),
        ("--trainer hebb,delta", 2, "delta"),
    ],
)
def test_vary_races_any_setting(run, options, count, one):
    results = entrants(
        run(f"compare example.csv -t strength --epochs 5 --seeds 1 --json {options}")
    )
    assert one in results
    assert len({each["all_rows_error"] for each in results.values()}) == count


def test_all_trainers_race_on_classes_without_validation(run):
    options = "--trainer all --epochs 2 --seeds 1 --validation none --json"
    results = entrants(run(f"compare example.csv -t filler {options}"))
    assert len(results) == len(nw.trainers.BY_NAME) - 3
    assert {(each["held_out_error"], each["epochs"]) for each in results.values()} == {(None, 2)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--trainer rporp", "Did you mean 'rprop'"),
        ("--trainer lm --vary order", "With trainer 'lm'"),
        ("--vary learning_rate", "--vary learning_rate=A,B"),
        ("--vary learning_rate=0.1,fast", "not 'fast'"),
        ("--vary hidden=1,2", "--hidden is varied"),
        ("--vary order=interleaved", "Only classes"),
        ("--trainer hebb", "--hidden 0"),
        ("--trainer ,", "must be a list"),
    ],
)
def test_a_mistake_is_one_line(run, options, message):
    result = run(f"{RACE} {options}")
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err


def test_fit_takes_the_textbook_options(run):
    options = "--output-activation tanh --scaling whiten --init glorot --restarts 2"
    assert (
        "restarts, voting"
        in run(f"fit example.csv -t filler -o a.nw {options} --members 3 --combine vote").out
    )
    assert "a subnet for each output" in run("fit example.csv -t filler -o b.nw --modular").out
    assert (
        "--combine is for classes" in run("fit example.csv -t strength -o c.nw --combine vote").err
    )


@pytest.mark.parametrize("vary", [{"n_members": [1, 3]}, {"validation": [None, 0.3]}])
def test_entrants_whose_folds_differ_are_scored_on_the_same_unseen_rows(vary, monkeypatch):
    rng, fits, fit = np.random.default_rng(0), [], nw.NetRegressor.fit
    X, groups = rng.normal(size=(100, 2)), np.arange(100) // 5
    y = np.sin(2 * X[:, 0]) + rng.normal(0, 0.1, 100)

    def recorded(model, X, y, sample_weight, groups):
        fits.append((model, sample_weight == 0))
        return fit(model, X, y, sample_weight, groups)

    monkeypatch.setattr(nw.NetRegressor, "fit", recorded)
    results = nw.compare(nw.NetRegressor((3,)), X, y, ["lm:epochs=9"], vary, seeds=1, groups=groups)
    for (lap,), (model, is_test) in zip(results.values(), fits[-2:], strict=True):
        assert (is_test == fits[0][1]).all() and is_test.sum() == 20
        assert not set(groups[is_test]) & set(groups[~is_test])
        misses = model.predict(X[is_test]) - y[is_test]
        assert lap.held_out_error == pytest.approx(np.sqrt(np.mean(misses**2)) / y[is_test].std())


def test_a_test_table_is_matched_by_name_and_scores_every_entrant(run):
    train, new = nw.data.example_table(120), nw.data.example_table(50, rng=1)
    new.select(reversed(new.columns)).write_csv("new.csv")
    (entrant,) = entrants(run(f"{RACE} --trainer lm --epochs 9 --test new.csv --json")).values()
    model = nw.NetRegressor((3,), "tanh", "lm:epochs=9", random_state=0)
    model.fit(train.drop("strength"), train["strength"])
    score = model.score(new.drop("strength"), new["strength"])
    assert entrant["runs"][0]["held_out_error"] == pytest.approx(np.sqrt(1 - score))
    new.drop("minutes").write_csv("new.csv")
    assert "In the test rows" in run(f"{RACE} --trainer lm --test new.csv").err


def test_a_race_to_a_goal_is_ranked_by_who_gets_there_first(run):
    trainers = "backprop:epochs=1,rprop,lm"
    result = run(f"{RACE} --validation none --trainer {trainers} --set goal=0.1")
    header, *lines = result.out.splitlines()
    assert header.split()[:4] == ["Entrant", "All", "rows", "Range"]
    assert [line.split()[0] for line in lines[:3]] == ["lm", "rprop", "backprop:epochs=1"]
    assert "goal=0.001" in run(f"{RACE} --set goal").err


def test_learning_curves_are_the_medians_of_the_histories():
    table = nw.data.problem_table("hills", 60)
    trainers = ["rprop:epochs=20", "backprop:learning_rate=1e9"]
    laps = nw.compare(nw.NetRegressor((3,)), table[:, :2], table["height"], trainers, seeds=3)
    charts = nw.views.race_curves(laps)
    for chart, column in zip(charts, ("loss", "validation_loss"), strict=True):
        *_, median, _ = chart.data.values()
        expected = np.median([lap.history[column] for lap in laps["rprop:epochs=20"]], axis=0)
        assert median["y"] == pytest.approx(expected)
        assert "diverged" in chart.caption


def test_the_example_tables(run):
    assert run("example --problem xor").table.rows() == [(*"000",), (*"011",), (*"101",), (*"110",)]
    assert run("example --problem rings --rows 7").table.shape == (7, 3)
    assert "takes no number of rows" in run("example --problem xor --rows 9").err
    assert "Did you mean 'wave'" in run("example --problem waves").err
    assert run("example --problem wave --recording").status == 2
