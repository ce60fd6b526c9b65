"""What is written and what is refused, from Python and the command line."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from c_programs import STRICT, Program, call
from numpy.testing import assert_allclose

import netwright as nw
from netwright.cli.main import main
from netwright.core.networks.images import Spectrum
from netwright.core.networks.layers import Dense
from netwright.data.model_inputs import read_inputs

WRITERS = [nw.export.to_c, nw.export.to_fixed_c, nw.export.to_onnx]
HOSTILE = [
    '*/ int main(void) { return "',
    "ends in a backslash \\",
    "trigraph ??/",
    "two\nlines\r#error",
    "/* nested",
    "Größe °C 温度 \u202e\x00",
    "a b",
    "A_B",
    "inputs",
    "%s {{ 7*7 }} *\\\n/",
]


@pytest.fixture(scope="module")
def hostile():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.normal(size=200) for name in HOSTILE[:-2]})
    for name in HOSTILE[-2:]:
        X[name] = rng.choice([*HOSTILE[:3], *HOSTILE[4:5], "Olive oil", "OLIVE OIL"], 200)
    y = np.resize(np.array([*HOSTILE, "<=50K", ">50K", "", "-1", "1"], object), 200)
    return nw.NetClassifier((3,), trainer="adam:epochs=1", validation=None, random_state=0).fit(
        X, y
    ), X


@pytest.mark.parametrize("write", WRITERS[:2])
def test_a_users_text_stays_text_and_cpp_can_call_the_c(hostile, write, tmp_path):
    model, _ = hostile
    write(model, tmp_path, "Net_2")
    (tmp_path / "main.cpp").write_text(
        """#include <cstdio>
        #include "Net_2.h"
        #include "Net_2.h"
        int main() {
            const char *labels[] = NET_2_LABELS;
            float inputs[NET_2_N_INPUTS] = {0};
            inputs[NET_2_IN_A_B] = inputs[NET_2_IN_A_B_7] = NET_2_CODE_INPUTS_NESTED;
            Net_2_class found = Net_2_classify(inputs);
            for (const char *label : labels) std::printf("%s|", label);
            return NET_2_CLASS_LE_50K == NET_2_CLASS_GT_50K || found >= NET_2_N_OUTPUTS;
        }"""
    )
    call("gcc", "-std=c99", "-trigraphs", *STRICT, "-c", "Net_2.c", folder=tmp_path)
    call("g++", "-std=c++11", *STRICT, "main.cpp", "Net_2.o", "-o", "main", folder=tmp_path)
    printed = call(tmp_path / "main").decode()
    assert printed.split("|")[:-1] == [label.partition("\0")[0] for label in model.classes_]


def test_onnx_keeps_a_column_apart_from_its_own_names(hostile, tmp_path):
    model, X = hostile
    session = onnxruntime.InferenceSession(nw.export.to_onnx(model, tmp_path).files[0])
    names = [each.name for each in session.get_inputs()]
    assert names == ["inputs", "column_inputs", HOSTILE[-1]]
    parts = X.iloc[:, :-2].to_numpy(np.float32), *(X[c].to_numpy(object) for c in HOSTILE[-2:])
    (chances,) = session.run(["probabilities"], dict(zip(names, parts, strict=True)))
    assert_allclose(chances, model.predict_proba(X), atol=1e-5)


def test_the_header_gives_inputs_units_codes_and_offsets(tmp_path):
    rng = np.random.default_rng(0)
    mass = rng.integers(10, 90, 60)
    X = pd.DataFrame({"mass": [f"{each} kg" for each in mass], "note": None})
    X["fat"] = [f"{each}%" for each in rng.integers(10, 90, 60)]
    X["oil"], X["clock"] = rng.choice(["olive", "palm"], 60), 1.7e9 + 60 * rng.permutation(60)
    X["day"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(21, size=60), "D")
    model = nw.NetRegressor((), validation=None, random_state=0).fit(
        X, pd.Series(mass * 2.0, name="cost")
    )
    report = nw.export.to_c(model, tmp_path)
    header = report.files[0].read_text()
    assert f'MODEL_IN_MASS = 0, /* "mass", in kg, trained on {mass.min()} to {mass.max()}' in header
    assert '"fat", a fraction, so 0.45 for 45%, trained on 0.' in header
    assert re.search(r'MODEL_CODE_OIL_PALM = \d,? /\* "palm"', header)
    assert re.search(r"MODEL_OFFSET_IN_CLOCK \(1700000000.0\)", header)
    assert re.search(r'"day", in days since 2024-03-\d\d 00:00:00', header)
    assert "MODEL_OUT_COST" in header
    assert "OFFSET_IN_MASS" not in header
    assert "Pass 'clock', 'day' less" in report.notes[0]
    assert "'note'" in report.notes[1]


@pytest.mark.parametrize("write", WRITERS[:2])
def test_the_self_test_notices_a_wrong_weight(zoo, write, tmp_path):
    source = write(zoo("plain")[0], tmp_path).files[1]
    build = ["-DMODEL_SELF_TEST_MAIN", "model.c", "-lm", "-o", "check"]
    call("gcc", *STRICT, *build, folder=tmp_path)
    call(tmp_path / "check")
    source.write_text(
        re.sub(r"(weights\[\d+\] IN_ROM = \{\s+)[^,]+", r"\g<1>9999", source.read_text())
    )
    call("gcc", *build, folder=tmp_path)
    with pytest.raises(AssertionError):
        call(tmp_path / "check")


@pytest.mark.parametrize("write", WRITERS[:2])
def test_missing_values_survive_fast_math(zoo, write, tmp_path):
    model, X, _ = zoo("only categories")
    write(model, tmp_path)
    outputs = Program(tmp_path, ["-O3", "-ffast-math"]).run(read_inputs(model.model_, X))[0]
    assert_allclose(outputs[:, 0], model.predict(X), atol=1e-3)


@pytest.mark.parametrize("write", WRITERS)
def test_what_cannot_be_exported_is_refused_by_name(zoo, with_members, write, tmp_path):
    model, X, _ = zoo("plain")
    custom = Dense(2), nw.CustomActivation(np.sin, np.cos), Dense(1)
    refusals = {
        "CustomActivation op": with_members(model, [custom], X),
        "Spectrum op": with_members(model, [(Spectrum((1, 1, 8)), Dense(1))], X),
        "A str cannot be exported": "model.nw",
        "not fitted": nw.NetRegressor(),
    }
    for message, each in refusals.items():
        with pytest.raises(ValueError, match=message):
            write(each, tmp_path / "out")
    headers = [] if write is nw.export.to_onnx else ["math"]
    for name in ["net(void); int x", "../net", "2net", "", "é", "net\n", None, *headers]:
        with pytest.raises(nw.NetwrightError, match="`name=`"):
            write(model, tmp_path / "out", name)
    assert not list(tmp_path.iterdir())


def test_only_our_own_onnx_is_overwritten(zoo, tmp_path):
    model = zoo("plain")[0]
    for _ in range(2):
        (path,) = nw.export.to_onnx(model, tmp_path).files
    theirs = onnx.load(path)
    theirs.producer_name = "pytorch"
    onnx.save(theirs, path)
    with pytest.raises(nw.NetwrightError, match="not ONNX that netwright wrote"):
        nw.export.to_onnx(model, tmp_path)
    assert onnx.load(path) == theirs


@pytest.mark.parametrize("write", WRITERS)
def test_no_export_names_a_label_seen_once(write, tmp_path):
    labels = ["red", "blue"] * 60 + [f"person{number}@example.org" for number in range(30)]
    X = pd.DataFrame({"who": labels, "x": np.arange(150.0)})
    model = nw.NetRegressor((), validation=None, random_state=0, categorical=["who"]).fit(
        X, X.x + (X.who == "red")
    )
    written = b"".join(path.read_bytes() for path in write(model, tmp_path).files)
    assert b"blue" in written and b"example" not in written.lower()


def test_a_table_models_float_export_imports_nothing_heavy(zoo, tmp_path):
    model = zoo("plain")[0]
    nw.export.to_c(model, tmp_path)  # Which fills the cache.
    model.save(tmp_path / "m.nw")
    script = f"""if True:
        import sys, netwright as nw, netwright.export
        print(sorted(set(sys.modules) & {{"polars", "sklearn", "scipy.special", "scipy.signal"}}))
        nw.export.to_c(nw.load("m.nw"), ".")
        print(sorted(set(sys.modules) & {{"numba", "{nw.export.__name__}.dynamic"}}))
    """
    assert call(Path(sys.executable), "-c", script, folder=tmp_path).split() == [b"[]", b"[]"]


def test_only_an_earlier_export_is_overwritten(zoo, tmp_path):
    model = zoo("plain")[0]
    nw.export.to_c(model, tmp_path)
    nw.export.to_fixed_c(model, tmp_path)
    assert "model_predict_q" in (tmp_path / "model.h").read_text()
    (tmp_path / "main.c").write_text("int main(void) { return 0; }")
    with pytest.raises(nw.NetwrightError, match=r"main\.c.*not C that netwright wrote"):
        nw.export.to_c(model, tmp_path, "main")
    with pytest.raises(nw.NetwrightError, match="is a file"):
        nw.export.to_c(model, tmp_path / "main.c")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["main.c", "model.c", "model.h"]


@pytest.mark.parametrize("kind", ["regressor", "classifier"])
def test_files_from_before_peaks_were_stored_export_well(kind, tmp_path):
    model = nw.load(Path(__file__).parents[1] / f"models/stored/format-1-{kind}.nw")
    assert model.graph_.peaks is None
    assert nw.export.to_fixed_c(model, tmp_path).loss.difference < 3e-3


@pytest.fixture
def export(zoo, tmp_path, monkeypatch, capsys):
    """Run the command in a folder with m.nw, a classifier, and its rows.csv."""
    monkeypatch.chdir(tmp_path)
    model, X, labels = zoo("classifier")
    model.save("m.nw")
    X.assign(y=labels).iloc[:, ::-1].to_csv("rows.csv", index=False)
    return lambda line: (main(["export", *line.split()]), *capsys.readouterr())


def test_the_command_writes_each_format_and_prints_the_cost(export, zoo):
    status, out, err = export("m.nw --to c-fixed -o a/b --name net --data rows.csv")
    assert status == 0, err
    assert re.search(r"Flash: +about [\d,]+ bytes.*RAM: +about \d+.*300 rows.*points", out, re.S)
    assert "Pass 'clock', 'day' less" in err
    facts = json.loads(export("m.nw --to c-fixed -o a --data rows.csv --json")[1])
    model, X, labels = zoo("classifier")
    assert facts["loss"]["errors"][0] == pytest.approx(1 - model.score(X, labels))
    X.to_csv("inputs.csv", index=False)
    assert "lacks the target" in export("m.nw --to c-fixed -o a --data inputs.csv")[2]
    X.assign(**{model.model_.target_names[0]: [None, *labels[1:]]}).to_csv("gap.csv", index=False)
    assert "Skipped 1 row without a target" in export("m.nw --to c-fixed -o a --data gap.csv")[2]
    assert export("m.nw --to c -o c")[0] == export("m.nw --to onnx -o c")[0] == 0
    written = {str(path) for path in Path().glob("[ac]/**/*.*")}
    assert written >= {"a/b/net.h", "a/b/net.c", "c/model.h", "c/model.c", "c/model.onnx"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("m.nw --to rust -o out", "'c', 'c-fixed', 'onnx'"),
        ("m.nw --to c -o out --name 2x", "--name"),
        ("m.nw --to c -o out --tolerance 1", "--tolerance is for c-fixed"),
        ("m.nw --to c-fixed -o out --tolerance 1e-9", "accept this with --tolerance"),
        ("m.nw --to c-fixed -o out --data absent.csv", "absent.csv"),
        ("rows.csv --to c -o out", "not a netwright model"),
        ("model.onnx --to onnx -o .", "not ONNX that netwright wrote"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(export, line, message):
    Path("model.onnx").write_bytes(Path("m.nw").read_bytes())
    status, out, err = export(line)
    assert status and not out and not Path("out").exists()
    assert message in err.splitlines()[-1]
