"""`monotone=` holds for every input, through every way of making a model, or is refused by name."""

import itertools
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from c_programs import Program
from numpy.testing import assert_allclose, assert_array_equal

import netwright as nw
from netwright.cli.main import main
from netwright.core.networks.layers import Activation, Dense, Periodic, Slope
from netwright.core.networks.monotone import made_monotone, possible_moves, with_signs
from netwright.core.networks.network import Network, dense_layers
from netwright.engine.objectives.rows import EncodedData
from netwright.fitting import monotone_surfaces

DIRECTIONS = {"age": 1, "water": -1}
ROUNDING = 2e-6  # Of the size of the predictions, which are made in float32.


def table(n_rows=300, seed=0):
    """The truth goes against both directions in places, so only the constraint can keep them."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(0, 1, (n_rows, 3)), columns=["sand", "age", "water"])
    X.insert(1, "kiln", rng.choice(["a", "b", "c"], n_rows))
    y = 3 * np.sin(2.2 * X.age) - 2 * (X.water - 0.3) ** 2 + np.sin(6 * X.sand) + (X.kiln == "b")
    X.loc[::11, "sand"] = X.loc[::13, "water"] = np.nan
    return X, y.to_numpy() + rng.normal(0, 0.1, n_rows)


def sweeps(column, far=True):
    """Rows in blocks, in each of which only that column changes, and rises."""
    steps = np.linspace(-0.5, 1.5, 25)
    if far:
        steps = np.r_[-np.geomspace(1e12, 1, 8), steps, np.geomspace(2, 1e12, 8)]
    rows = table(30, seed=1)[0]
    if far:
        rows.loc[20:, ["sand", "age", "water"]] *= np.random.default_rng(2).normal(0, 50, (10, 3))
        rows.loc[::7, "kiln"], rows.loc[3::9, "kiln"], rows.loc[4::9, "age"] = "new", None, np.nan
    rows = rows.loc[rows.index.repeat(len(steps))]
    return rows.assign(**{column: np.tile(steps, 30)}), len(steps)


def worst_step(predict, far=True):
    """The largest move against a direction, as a share of the predictions' size there."""
    worst = 0.0
    for column, direction in DIRECTIONS.items():
        rows, length = sweeps(column, far)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            found = np.asarray(predict(rows), float).reshape(30, length, -1)
        sizes = np.maximum(abs(found[:, 1:]), 5)
        worst = max(worst, (-direction * np.diff(found, axis=1) / sizes).max())
    return worst


def assert_monotone(model):
    is_classifier = isinstance(model, nw.NetClassifier)
    predict = (lambda X: model.predict_proba(X)[:, 1]) if is_classifier else model.predict
    assert worst_step(predict) <= ROUNDING
    assert any("never falls with 'age'" in note for note in model.notes_)


def regressor(**arguments):
    return nw.NetRegressor(**{"monotone": DIRECTIONS, "random_state": 0, "n_jobs": 1, **arguments})


def classifier(**arguments):
    return nw.NetClassifier(monotone=DIRECTIONS, random_state=0, n_jobs=1, **arguments)


@pytest.fixture(scope="module")
def automatic():
    return regressor().fit(*table())


@pytest.fixture(scope="module")
def small():
    return regressor(hidden=(8, 4)).fit(*table())


def test_without_it_the_same_table_breaks_both_directions():
    assert worst_step(regressor(monotone=None, hidden=(8,)).fit(*table()).predict, far=False) > 1e-3


def test_the_automatic_recipe_keeps_them_and_still_learns(automatic):
    assert_monotone(automatic)
    assert automatic.score(*table(seed=3)) > 0.9 > automatic.linear_score_ + 0.1


@pytest.mark.parametrize(
    "arguments",
    [
        {"hidden": ()},
        {"hidden": (1,)},
        {"hidden": (8, 8), "trainer": "adam:epochs=30", "n_members": 3, "dropout": 0.1},
        {"hidden": (6,), "trainer": "backprop:batch_size=1,epochs=10", "activation": "logistic"},
        {"hidden": (6,), "trainer": "lbfgs:epochs=40", "restarts": 2, "init": "nguyen-widrow"},
        {"hidden": (6,), "trainer": "pso:epochs=10+lm:epochs=10,train_on=True"},
        {"hidden": (6,), "trainer": "rprop:epochs=40", "output_activation": "tanh"},
        {"hidden": (6,), "trainer": "adam:epochs=20,weight_noise=0.3", "scaling": "range"},
        {"hidden": (6,), "trainer": "scg:epochs=20", "penalties": "curvature:weight=0.01"},
        {"validation": None, "effort": 0.1},
        {"loss": "quantile:0.9", "effort": 0.1, "activation": "tanh"},
    ],
    ids=str,
)
def test_every_kind_of_fit_keeps_them(arguments):
    X, y = table()
    model = regressor(**arguments).fit(X, y)
    assert_monotone(model)
    assert np.corrcoef(model.predict(X), y)[0, 1] > 0.5


@pytest.mark.parametrize("arguments", [{"effort": 0.1}, {"hidden": (5,), "modular": True}])
def test_each_of_several_targets_keeps_them(arguments):
    X, y = table()
    assert_monotone(regressor(**arguments).fit(X, np.c_[y, -y]))


def test_counts_keep_them_with_and_without_the_link():
    X, y = table()
    model = regressor(effort=0.1).fit(X, np.random.default_rng(0).poisson(np.exp(y - 2)))
    assert model.model_.non_negative
    assert_monotone(model)


@pytest.mark.parametrize(
    "arguments",
    [
        {"effort": 0.2},
        {"hidden": (6,), "loss": "squared", "output_activation": "logistic"},
        {"hidden": (6,), "n_members": 3, "combine": "vote"},
    ],
    ids=str,
)
def test_the_second_class_keeps_them(arguments):
    X, y = table()
    model = classifier(**arguments).fit(X, np.where(y > 2.3, "sound", "cracked"))
    assert_monotone(model)
    assert any("probability of 'sound'" in note for note in model.notes_)
    assert model.validation_score_ > 0.75


def test_positions_name_the_columns_of_an_array():
    X = np.random.default_rng(0).normal(size=(100, 3))
    model = regressor(hidden=(), monotone={0: -1, -1: 1, 1: 0}).fit(X, X @ [1, -2, 3])
    slopes = model.predict(np.eye(3)) - model.predict(np.zeros((1, 3)))
    assert slopes[0] == 0
    assert_allclose(slopes[1:], [-2, 3], atol=0.3)


def test_a_wide_table_gets_a_sparse_line_that_keeps_them():
    X = np.random.default_rng(0).normal(size=(60, 300))
    model = regressor(monotone={0: 1, 1: 1}, effort=0.1).fit(X, 2 * X[:, 0] - X[:, 1] / 2 + X[:, 2])
    assert "sparse" in model.recipe_ and model.validation_score_ > 0.85
    assert nw.explain.derivatives(model, X)[:, 0, :2].min() >= 0


def test_an_identifier_that_becomes_an_input_shifts_no_direction():
    X, y = table()
    X.insert(0, "batch", np.arange(300) % 20)
    model = regressor(hidden=(6,), categorical=["batch"]).fit(X, y + X.batch % 3)
    assert model.schema_.columns[0].name == "batch"
    assert worst_step(lambda rows: model.predict(rows.assign(batch=3))) <= ROUNDING
    rising = regressor(hidden=(), monotone={"batch": 1}).fit(X, y + X.batch)
    assert rising.schema_.columns[0].kind == "number"


def test_a_designed_experiment_gets_a_surface_that_keeps_them():
    runs = np.array([*itertools.product([-1.0, 0, 1], repeat=3)])
    y = np.minimum(runs[:, 0], 0.2) * 3 - 2 * runs[:, 1] ** 2 + runs[:, 1] * runs[:, 2]
    model = regressor(monotone={0: 1}).fit(runs, y + np.random.default_rng(0).normal(0, 0.2, 27))
    assert "response surface" in model.recipe_ and model.validation_score_ > 0.95
    far = np.c_[np.linspace(-50, 50, 101), np.full((101, 2), 7)]
    assert np.diff(model.predict(far)).min() >= 0


def test_a_surface_is_written_as_the_same_function():
    rng, inputs = np.random.default_rng(0), np.array([0, 1, 0, -1, 0], np.int8)
    features = rng.uniform(-1.5, 1.5, (200, 5))
    terms = monotone_surfaces.with_terms(
        inputs, 4, EncodedData(features, features, features)
    ).inputs
    directions, outputs = monotone_surfaces.term_directions(inputs, 4), np.ones(2, np.int8)
    surface = made_monotone(Network.random(len(directions), (Dense(2),), rng), directions, outputs)
    network = monotone_surfaces.as_network(inputs, 4, surface)
    assert_allclose(network.outputs(features), surface.outputs(terms), atol=0.02)
    assert (network.signs * network.weights >= 0).all()
    assert not possible_moves(network, inputs)[1].any()


def test_the_proof_never_clears_a_network_that_falls():
    rng, inputs, n_cleared = np.random.default_rng(0), np.array([1, 0, -1], np.int8), 0
    for _ in range(200):
        activation = rng.choice(["relu", "tanh", "silu"])
        layers = (
            Activation("softclip"),
            Slope(),
            Periodic(3, 1),
            *dense_layers((4, 3), 1, activation),
        )
        network = made_monotone(Network.random(3, layers, rng), inputs, np.ones(1, np.int8))
        network.weights[rng.integers(len(network.weights))] = rng.normal(0, 3)
        if not possible_moves(network, inputs)[1].any():
            n_cleared += 1
            slopes = network.input_gradients(rng.normal(0, 3, (300, 3)))
            assert (slopes * inputs >= 0).all()
    assert 40 < n_cleared < 130


def test_further_training_keeps_them_after_saving(automatic, tmp_path):
    automatic.save(tmp_path / "model.nw")
    model, (X, y) = nw.load(tmp_path / "model.nw"), table(seed=4)
    assert model.monotone == DIRECTIONS
    assert_array_equal(model.predict(X), automatic.predict(X))
    model.set_params(warm_start=True, trainer="adam:epochs=10").fit(X, -y)
    assert_monotone(model)
    assert_monotone(model.partial_fit(X, -y))


def test_partial_fit_keeps_them_from_the_first_batch_and_from_a_constant():
    X, y = table()
    noise = np.random.default_rng(5).normal(size=300)
    constant = regressor(effort=0.1).fit(X, noise)
    assert constant.recipe_ == "a constant"
    for model in regressor(), constant:
        for _ in range(5):
            model.partial_fit(X, -y)
        assert_monotone(model)


@pytest.mark.parametrize(
    ("before", "after"),
    [(None, DIRECTIONS), (DIRECTIONS, None), (DIRECTIONS, {"age": 1}), ({"age": 1}, {"age": -1})],
)
def test_further_training_cannot_change_them(before, after):
    model = regressor(hidden=(4,), trainer="adam:epochs=5", monotone=before).fit(*table())
    with pytest.raises(nw.NetwrightError, match="other directions"):
        model.set_params(monotone=after, warm_start=True).fit(*table())


def test_shrinking_keeps_them(automatic):
    student = nw.design.shrink(automatic, *table(), max_weights=80, effort=0.1, rng=0)
    assert_monotone(student)
    assert student.monotone == DIRECTIONS and student.n_weights_ <= 80
    assert student.score(*table(seed=3)) > 0.85


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("prune", {"share": 0.4}),
        ("grow", {"max_units": 14}),
        ("smallest", {"hidden": [2, 5]}),
        ("sparse_inputs", {"per_unit": 4}),
        ("merge_units", {"correlation": 0.3, "tolerance": 100}),
        ("remove_dead_units", {"threshold": 0.3, "tolerance": 100}),
        ("select_inputs", {}),
    ],
)
def test_design_tools_keep_them(small, tool, arguments):
    assert_monotone(getattr(nw.design, tool)(small, *table(), **arguments))


@pytest.mark.parametrize("tool", ["reduce_inputs", "share_weights", "soft_share"])
def test_other_design_tools_refuse(small, tool):
    with pytest.raises(nw.NetwrightError, match=f"monotone.*{tool}"):
        getattr(nw.design, tool)(small, *table())


def test_a_model_whose_weights_break_them_is_never_returned(monkeypatch):
    def unsigned(network, inputs, units):
        return replace(with_signs(network, inputs, units), signs=None)

    monkeypatch.setattr("netwright.core.networks.monotone.with_signs", unsigned)
    with pytest.raises(nw.NetwrightError, match=r"monotone.*cannot be kept"):
        regressor(hidden=(6,)).fit(*table())


@pytest.mark.parametrize("name", ["automatic", "small"])
def test_exports_keep_them(name, request, tmp_path):
    model = request.getfixturevalue(name)

    def codes(rows):
        kilns = rows.kiln.map(model.schema_.columns[1].categories.index, na_action="ignore")
        return rows.assign(kiln=kilns).to_numpy(float)

    def in_c(program):
        return lambda rows: program.run(codes(rows.replace("new", None)))[0]

    nw.export.to_c(model, tmp_path / "float")
    assert worst_step(in_c(Program(tmp_path / "float", ["-O1"]))) <= ROUNDING
    nw.export.to_fixed_c(model, tmp_path / "fixed")
    assert worst_step(in_c(Program(tmp_path / "fixed", ["-O1"]))) == 0

    runtime = pytest.importorskip("onnxruntime")
    nw.export.to_onnx(model, tmp_path)
    session = runtime.InferenceSession(tmp_path / "model.onnx")

    def in_onnx(rows):
        columns = rows.drop(columns="kiln").to_numpy(np.float32), rows.kiln.fillna("")
        feed = zip(session.get_inputs(), map(np.asarray, columns), strict=True)
        return session.run(None, {each.name: cells for each, cells in feed})[0]

    assert worst_step(in_onnx) <= ROUNDING


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"monotone": {"kiln": 1}}, "'kiln', whose categories have no order"),
        ({"monotone": {"agee": 1}}, "agee"),
        ({"monotone": {"age": 2}}, "1 .rising. or -1"),
        ({"monotone": [1, 0, -1]}, "must give columns"),
        ({"monotone": {"age": 1, 2: -1}}, "two directions"),
        ({"activation": "silu"}, "monotone.*activation"),
        ({"activation": nw.CustomActivation(np.sin, np.cos)}, "monotone.*activation"),
        ({"scaling": "pca"}, "monotone.*principal axes"),
        ({"penalties": "soft-sharing"}, "monotone.*soft"),
        ({"trainer": "fuzzy"}, "monotone.*fuzzy"),
    ],
    ids=str,
)
def test_what_cannot_keep_them_is_refused(arguments, message):
    with pytest.raises(nw.NetwrightError, match=message):
        regressor(**arguments).fit(*table())


def test_three_classes_are_refused():
    X, y = table()
    with pytest.raises(nw.NetwrightError, match=r"monotone.*two classes, and there are 3"):
        classifier().fit(X, np.digitize(y, [2, 3]))


@pytest.mark.parametrize("data", ["rows.csv", "rows.parquet --stream yes"])
def test_the_command_line_takes_them(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = table()
    X.assign(y=y).to_csv("rows.csv", index=False)
    X.assign(y=y).to_parquet("rows.parquet")
    line = f"fit {data} -t y -o m.nw --effort 0.1 --jobs 1 --monotone".split()
    assert main([*line, "age=+1, water=-1"]) == 0
    assert_monotone(nw.load("m.nw"))
    assert main([*line, "age"]) == 1
    assert "such as age=1,water=-1" in capsys.readouterr().err
