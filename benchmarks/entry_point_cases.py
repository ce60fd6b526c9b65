"""The features that entry_points.py times, and made-up files on which nothing was tuned."""

import functools
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from made_up_plants import ph_probe
from scipy.spatial.distance import cdist
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.inspection import permutation_importance
from sklearn.model_selection import cross_val_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import netwright as nw

NUMBERS = [f"x{number}" for number in range(13)]
TARGETS = ["y", "y2", "y3", "y4", "y5"]
MODEL_ROWS = 3000
PEERS = {"mlp": MLPRegressor, "boosting": HistGradientBoostingRegressor}


def table(n_rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(77)
    x, lot = rng.normal(size=(n_rows, 13)), rng.integers(0, 300, n_rows)
    mixed = np.tanh(x @ np.random.default_rng(78).normal(0, 0.4, (13, 31)))
    y = mixed[:, :5] * mixed[:, 5:10] + mixed[:, 10:15] + rng.normal(0, 0.1, (n_rows, 5))
    frame = pl.DataFrame(np.c_[x, y].round(4), schema=NUMBERS + TARGETS)
    texts = {"lot": np.char.mod("lot %d", lot), "grade": np.char.mod("g%d", mixed.argmax(axis=1))}
    days = np.datetime64("2020-01-01") + rng.integers(0, 900, n_rows)
    visits = np.char.mod("p%d", rng.integers(0, n_rows // 6, n_rows))
    return frame.with_columns(**texts, priced=y[:, 0] + np.sin(lot), date=days, patient_id=visits)


def log(n_samples: int) -> pl.DataFrame:
    rng = np.random.default_rng(79)
    u, y = ph_probe(n_samples, rng)
    return pl.DataFrame(
        {"time": np.arange(n_samples), "u": u, "y": y + rng.normal(0, 0.05, n_samples)}
    )


def sales(n_samples: int) -> pl.DataFrame:
    rng, months = np.random.default_rng(82), np.arange(n_samples)
    level = 100 + np.cumsum(rng.normal(0.1, 0.5, n_samples))
    return pl.DataFrame({"y": level + 8 * np.sin(months * np.pi / 6) + rng.normal(size=n_samples)})


def images(n_rows: int) -> pl.DataFrame:
    rng, digits = np.random.default_rng(80), load_digits()
    picks = rng.integers(0, len(digits.target), n_rows)
    pixels = np.pad(np.kron(digits.images[picks], np.ones((2, 2))), ((0, 0), (1, 2), (0, 1)))
    noisy = (pixels + rng.normal(0, 3, pixels.shape)).reshape(n_rows, -1).round(1)
    return pl.DataFrame(noisy).with_columns(digit=np.char.mod("d%d", digits.target[picks]))


def cities(count: int) -> pl.DataFrame:
    return pl.DataFrame(np.random.default_rng(81).uniform(0, 1000, (count, 2)), schema=["x", "y"])


def peer(model: Any, categories: tuple[str, ...] = ()) -> Any:
    codes = (OneHotEncoder(handle_unknown="ignore", sparse_output=False), list(categories))
    return make_pipeline(make_column_transformer((StandardScaler(), NUMBERS), codes), model)


@functools.cache
def fitted(name: str) -> Any:
    """The models that the features use. Ours are kept as NAME.nw, in the current folder."""
    rows, path = table(MODEL_ROWS), Path(f"{name}.nw")
    if name in PEERS:
        return peer(PEERS[name](random_state=0)).fit(rows[NUMBERS], rows["y"])
    if not path.exists():
        if name == "plant":
            model = nw.NARX(random_state=0).fit(log(500)[["u"]], log(500)["y"])
        else:
            model = nw.NetRegressor((37, 11) if name == "plain" else "auto", random_state=0)
            model.fit(rows[NUMBERS], rows["y"])
        model.save(path)
    return nw.load(path)


Work = Callable[[pl.DataFrame], Any]


class Feature(NamedTuple):
    name: str
    size: int  # The usual one.
    command: str | None  # It reads `file`.
    python: Work
    peer: tuple[str, Work] | None = None
    columns: tuple[str, ...] = (*NUMBERS, "y")  # Of the table; or else all that `make` gives.
    make: Callable[[int], pl.DataFrame] = table
    is_new: bool = False  # Whether version 0.1.0 lacks it.
    file: str = "data.csv"

    def written(self, size: int) -> pl.DataFrame:
        data = self.make(size)
        data = data[list(self.columns)] if self.make is table else data
        (data.write_excel if self.file.endswith(".xlsx") else data.write_csv)(self.file)
        return data


def fitting(
    name: str, targets: list[str], options: str = "", more: tuple[str, ...] = (), **settings: Any
) -> Feature:
    classifies, inputs = targets == ["grade"], [*NUMBERS, *more]
    ours, theirs = (
        (nw.NetClassifier, MLPClassifier) if classifies else (nw.NetRegressor, MLPRegressor)
    )
    rival = theirs(hidden_layer_sizes=settings.get("hidden", (100,)), random_state=0)
    y = targets if len(targets) > 1 else targets[0]
    return Feature(
        name,
        3000,
        f"fit data.csv --target {','.join(targets)} -o out.nw {options}",
        lambda d: ours(random_state=0, **settings).fit(d[inputs], d[y]),
        ("scikit-learn's MLP", lambda d: peer(rival, more).fit(d[inputs], d[y])),
        (*inputs, *targets),
    )


def on_rows(tool: Callable[..., Any], model: str = "default", **settings: Any) -> Work:
    return lambda d: tool(fitted(model), d[NUMBERS], d["y"], **settings)


def with_model(n_weights: int) -> pl.DataFrame:
    """Save a model of about that size as sized.nw, and return its rows."""
    rows, width = table(MODEL_ROWS), round((n_weights + 64) ** 0.5 - 8)
    model = nw.NetRegressor((width, width), trainer="adam:epochs=5", n_members=1, random_state=0)
    model.fit(rows[NUMBERS], rows["y"]).save("sized.nw")
    return rows


def exporting(kind: str, *, is_new: bool) -> Feature:
    return Feature(
        f"export {kind}, by weights",
        10_000,
        f"export sized.nw --to {kind} -o out",
        lambda _: getattr(nw.export, f"to_{kind}")(nw.load("sized.nw"), "out"),
        make=with_model,
        is_new=is_new,
    )


def distances(places: pl.DataFrame) -> Any:
    return cdist(places, places)


FEATURES = [
    fitting("fit", ["y"]),
    fitting("fit, layers of 37 and 11", ["y"], "--hidden 37,11", hidden=(37, 11)),
    fitting("fit, 5 targets", TARGETS),
    fitting("fit, 31 classes", ["grade"]),
    fitting("fit, 300 categories", ["priced"], more=("lot",)),
    fitting("fit, with dates", ["y"], more=("date",))._replace(peer=None),
    fitting("fit, with patients", ["y"], more=("patient_id",))._replace(peer=None),
    fitting("fit, monotone", ["y"], "--monotone x0=1", monotone={"x0": 1})._replace(
        peer=None, is_new=True
    ),
    Feature(
        "update",
        3000,
        "fit data.csv --target y --from default.nw -o out.nw",
        lambda d: deepcopy(fitted("default")).set_params(warm_start=True).fit(d[NUMBERS], d["y"]),
    ),
    Feature(
        "predict from a workbook",
        10_000,
        "predict plain.nw data.xlsx -o out.csv",
        lambda d: fitted("plain").predict(nw.data.read_table("data.xlsx")[NUMBERS]),
        ("pandas.read_excel", lambda d: pd.read_excel("data.xlsx")),
        file="data.xlsx",
    ),
    Feature(
        "predict",
        100_000,
        "predict plain.nw data.csv -o out.csv",
        lambda d: fitted("plain").predict(d[NUMBERS]),
        ("scikit-learn's MLP", lambda d: fitted("mlp").predict(d[NUMBERS])),
    ),
    Feature(
        "intervals, default model",
        100_000,
        "predict default.nw data.csv --interval 0.9 -o out.csv",
        lambda d: fitted("default").predict_interval(d[NUMBERS]),
    ),
    Feature("evaluate a model", 30_000, "evaluate default.nw data.csv", on_rows(nw.evaluate.score)),
    Feature(
        "cross-validate",
        1500,
        "evaluate plain.nw data.csv --folds 5",
        on_rows(nw.evaluate.cross_validate, "plain", folds=5),
        (
            "scikit-learn's",
            lambda d: cross_val_score(
                peer(MLPRegressor(hidden_layer_sizes=(37, 11))), d[NUMBERS], d["y"]
            ),
        ),
    ),
    Feature(
        "explain",
        10_000,
        "explain default.nw data.csv",
        lambda d: nw.explain.sensitivity(fitted("default"), d[NUMBERS]),
        (
            "permutation importance",
            lambda d: permutation_importance(fitted("default"), d[NUMBERS].to_pandas(), d["y"]),
        ),
    ),
    Feature(
        "contributions",
        300,
        "explain default.nw data.csv --contributions out.csv",
        lambda d: nw.explain.contributions(fitted("default"), d[NUMBERS]),
        is_new=True,
    ),
    Feature("select inputs", 1000, None, on_rows(nw.design.select_inputs, "plain")),
    Feature(
        "plan",
        40,
        "plan data.csv --maximize y -n 4",
        lambda d: nw.design.plan(d[NUMBERS], d["y"], maximize="y", n=4, rng=0),
        is_new=True,
    ),
    Feature(
        "suggest",
        3000,
        "suggest default.nw data.csv --maximize y",
        lambda d: nw.design.suggest(fitted("default"), d[NUMBERS], maximize="y"),
    ),
    Feature(
        "shrink",
        3000,
        "shrink default.nw data.csv --max-weights 200 -o out.nw",
        on_rows(nw.design.shrink, max_weights=200),
    ),
    Feature(
        "shrink boosting",
        3000,
        None,
        on_rows(nw.design.shrink, "boosting", max_weights=200),
        is_new=True,
    ),
    Feature(
        "compare",
        1000,
        "compare data.csv --target y --hidden 16 --trainer lm,adam,rprop",
        lambda d: nw.compare(nw.NetRegressor((16,)), d[NUMBERS], d["y"], ["lm", "adam", "rprop"]),
    ),
    Feature(
        "export c-fixed",
        10_000,
        "export plain.nw --to c-fixed --data data.csv -o out",
        lambda d: nw.export.to_fixed_c(fitted("plain"), "out", X=d[NUMBERS], y=d["y"]),
    ),
    *(exporting(kind, is_new=False) for kind in ("c", "onnx")),
    *(exporting(kind, is_new=True) for kind in ("python", "excel")),
    Feature(
        "report",
        30_000,
        "report default.nw data.csv -o out.html",
        lambda d: nw.views.report(fitted("default"), d[NUMBERS], d["y"]).save("out.html"),
    ),
    Feature(
        "fit, images of 19x17",
        1000,
        "fit data.csv --target digit --image 19x17 -o out.nw",
        lambda d: nw.ConvClassifier(image_shape=(19, 17), random_state=0).fit(
            d.drop("digit"), d["digit"]
        ),
        make=images,
    ),
    Feature(
        "identify",
        3000,
        "identify data.csv --input u --output y -o out.nw",
        lambda d: nw.identify(d["u"], d["y"], rng=0),
        make=log,
    ),
    Feature(
        "shrink a plant",
        1000,
        "shrink plant.nw data.csv --max-weights 30 -o out.nw",
        lambda d: nw.design.shrink(fitted("plant"), d[["u"]], d["y"], max_weights=30, rng=0),
        make=log,
        is_new=True,
    ),
    Feature(
        "forecast",
        150,
        "identify data.csv --output y -o out.nw",
        lambda d: nw.identify(None, d["y"], rng=0).forecast(d["y"], 12),
        make=sales,
        is_new=True,
    ),
    Feature(
        "simulate",
        100_000,
        "simulate plant.nw data.csv -o out.csv",
        lambda d: fitted("plant").simulate(d["u"], d["y"][:50]),
        make=log,
    ),
    Feature(
        "tour",
        100,
        "tour data.csv",
        lambda d: nw.optimize.ant_tour(distances(d), rng=0),
        make=cities,
    ),
]
