"""Exported float C beside emlearn's and FANN's: python benchmarks/c_speed.py [--fann-source DIR]

Each predicts one row at a time with the same weights, in one program built with the same flags.
Ours also scales its inputs and outputs and checks for missing values; the others get scaled rows.
Needs gcc, emlearn, and FANN (Debian: libfann-dev), whose library Debian builds at -O2. Given
FANN's src folder, it is compiled with the same flags too. FANN has no ReLU.
"""

import argparse
import ctypes
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import emlearn
import numpy as np
from common import best_in_turn, print_machine, print_table, use_one_core
from emlearn.net import c_generate_net_loadable

import netwright as nw

SHAPES = [(8, 16, 1), (8, 12, 12, 1), (20, 64, 64, 1), (64, 32, 10)]
FLAGS = ["-Os", "-O2", "-O3 -march=native"]
N_ROWS, N_PASSES = 256, 20

RACE = """
#include <floatfann.h>
#include "model.h"
#include "peer.h"
#define EACH_ROW \\
    for (int pass = 0; pass < N_PASSES; pass++) for (int row = 0; row < N_ROWS; row++)
#define IN (inputs + row * MODEL_N_INPUTS)
#define OUT (outputs + row * MODEL_N_OUTPUTS)
static struct fann *net;
void start_fann(unsigned n_layers, const unsigned *sizes, const float *weights) {
    net = fann_create_standard_array(n_layers, sizes);
    fann_set_activation_function_hidden(net, FANN_SIGMOID_SYMMETRIC);
    fann_set_activation_function_output(net, FANN_LINEAR);
    fann_set_activation_steepness_hidden(net, 1);
    fann_set_activation_steepness_output(net, 1);
    for (unsigned i = 0; i < net->total_connections; i++) net->weights[i] = weights[i];
}
void ours(float *inputs, float *outputs) { EACH_ROW model_predict(IN, OUT); }
void emlearn(float *inputs, float *outputs) {
    EACH_ROW peer_regress(IN, MODEL_N_INPUTS, OUT, MODEL_N_OUTPUTS);
}
void fann(float *inputs, float *outputs) {
    EACH_ROW {
        float *results = fann_run(net, IN);
        for (int i = 0; i < MODEL_N_OUTPUTS; i++) OUT[i] = results[i];
    }
}
"""


def build(model: nw.NetRegressor, flags: str, folder: Path, fann: Path | None) -> ctypes.CDLL:
    matrices = model.graph_.members[0].matrices()
    units = [model.activation] * (len(matrices) - 1) + ["identity"]
    peer = c_generate_net_loadable(
        units, [each[:-1] for each in matrices], [each[-1] for each in matrices], "peer"
    )
    nw.export.to_c(model, folder)
    (folder / "peer.h").write_text(peer)
    (folder / "race.c").write_text(RACE)
    command = ["gcc", *flags.split(), "-shared", "-fPIC", "-fno-semantic-interposition", "-w"]
    command += [f"-DN_ROWS={N_ROWS}", f"-DN_PASSES={N_PASSES}", f"-I{emlearn.includedir}"]
    command += ["model.c", "race.c", "-o", "race.so"]
    command += [f"-I{fann}/include", f"{fann}/floatfann.c"] if fann else ["-lfloatfann"]
    subprocess.run([*command, "-lm"], cwd=folder, check=True)
    library = ctypes.CDLL(str(folder / "race.so"))
    weights = np.concatenate([each.T.ravel() for each in matrices]).astype(np.float32)
    sizes = np.array(model.layers_, np.uint32)
    library.start_fann(len(sizes), sizes.ctypes, weights.ctypes)
    return library


def race(model: nw.NetRegressor, X: np.ndarray, library: ctypes.CDLL) -> list[float]:
    """Nanoseconds a row, once each has been seen to give Python's outputs."""
    graph, works = model.graph_, []
    scaled = graph.encoding.encode(X, np.arange(len(X)), np.float32)
    for name in ("ours", "emlearn", "fann")[: 2 + (model.activation == "tanh")]:
        outputs, run = np.empty((len(X), len(graph.centres)), np.float32), getattr(library, name)
        arguments = (X if name == "ours" else scaled).ctypes, outputs.ctypes
        run(*arguments)
        results = outputs if name == "ours" else graph.centres + graph.scales * outputs
        np.testing.assert_allclose(results, graph.outputs(X), atol=1e-4)
        works.append(lambda run=run, arguments=arguments: run(*arguments))
    return [seconds / N_ROWS / N_PASSES * 1e9 for seconds in best_in_turn(works)]


def rows(fann: Path | None) -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    for n_inputs, *hidden, n_outputs in SHAPES:
        X = rng.standard_normal((N_ROWS, n_inputs), np.float32)
        y = np.sin(X @ rng.normal(0, n_inputs**-0.5, (n_inputs, n_outputs)))
        for activation in "tanh", "relu":
            model = nw.NetRegressor(hidden, activation, "adam:epochs=20", validation=None)
            model.set_params(random_state=0).fit(X, y)
            for flags in FLAGS:
                with tempfile.TemporaryDirectory() as folder:
                    ours, *peers = race(model, X, build(model, flags, Path(folder), fann))
                cells = [f"{each:.0f} ({each / ours:.1f}x)" for each in peers]
                name = f"{'-'.join(map(str, model.layers_))} {activation}"
                yield [name, f"`{flags}`", f"{ours:.0f}", *cells, ""][:5]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fann-source", type=lambda text: Path(text).resolve())
    source = parser.parse_args().fann_source
    use_one_core()
    print_machine()
    print_table(["Network", "Flags", "ns a row", "emlearn", "FANN"], rows(source))
