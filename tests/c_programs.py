"""Compiling and running exported C: on this machine under the sanitizers, and for small chips."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
SANITIZED = ["-O1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
CORTEX_M0 = ["-mcpu=cortex-m0", "-mthumb", "-Os", "-ffreestanding", "-nostdlib"]

# Each row of standard input gives a row of outputs, and for a classifier its class after them.
# A dynamic model's rows end with measurements, which may be missing.
DRIVER = r"""
#include <stdio.h>
#include "model.h"
#ifdef DYNAMIC
#define WIDTH (MODEL_N_INPUTS + MODEL_N_OUTPUTS)
#define OUTPUTS(q) before = state; model_step##q(&state, row, out)
#define CLASS(q) model_classify##q(&before, row)
#else
#define WIDTH MODEL_N_INPUTS
#define OUTPUTS(q) model_predict##q(row, out)
#define CLASS(q) model_classify##q(row)
#endif
#ifndef CLASSES
#undef CLASS
#define CLASS(q) 0
#endif
#ifdef CORRECTS
#define CORRECT(q) model_correct##q(&state, row + MODEL_N_INPUTS)
#else
#define CORRECT(q)
#endif
#define SERVE(type, q) { \
    type row[WIDTH], out[MODEL_N_OUTPUTS + 1]; \
    while (fread(row, sizeof row, 1, stdin)) { \
        OUTPUTS(q); CORRECT(q); \
        out[MODEL_N_OUTPUTS] = (type)CLASS(q); \
        fwrite(out, sizeof out, 1, stdout); \
    } }
int main(int count, char **words) {
#ifdef DYNAMIC
    model_state state, before;
    model_init(&state);
    (void)before;
#endif
    (void)words;
    if (count == 1) SERVE(float, )
#ifdef MODEL_MISSING
    else SERVE(int32_t, _q)
#endif
    return model_self_test();
}
"""


def tool(name):
    """The program's path. A user's machine may lack it, but the build server may not."""
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")
    return path


def call(name, *arguments, folder=None, given=None):
    command = [tool(name) if isinstance(name, str) else name, *arguments]
    # Leak detection needs ptrace, which containers forbid, and the code has no heap.
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run(command, cwd=folder, input=given, capture_output=True, env=environment)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[:3000]
    return done.stdout


class Program:
    """The model.c in a folder, built with the driver. Every run ends with the self-test."""

    def __init__(self, folder, flags=SANITIZED):
        self.folder = Path(folder)
        self.header = header = (self.folder / "model.h").read_text("utf-8")
        (self.folder / "driver.c").write_text(DRIVER)
        marks = {"DYNAMIC": "model_state", "CLASSES": "model_class", "CORRECTS": "model_correct"}
        flags = [*flags, *(f"-D{name}" for name, mark in marks.items() if mark in header)]
        sources = ["-DMODEL_SELF_TEST", "model.c", "driver.c"]
        call("gcc", "-std=c99", *STRICT, *flags, *sources, "-o", "driver", "-lm", folder=folder)

    def macro(self, name):
        return float(re.search(rf"#define MODEL_{name} (?:INT32_C)?\(?([-+.e\d]+)", self.header)[1])

    def run(self, rows):
        """The outputs and the classes. Rows of integers go to the functions that end in _q."""
        dtype = np.float32 if rows.dtype.kind == "f" else np.int32
        words = ["q"] * (dtype == np.int32)
        given = np.ascontiguousarray(rows, dtype).tobytes()
        out = np.frombuffer(call(self.folder / "driver", *words, given=given), dtype)
        out = out.reshape(len(rows), -1)
        return out[:, :-1], out[:, -1].astype(int)


def for_each_row(folder, statements, rows, n_results, before=""):
    """Run C statements that read `row` and fill `out`, both of the rows' type."""
    is_float = rows.dtype.kind == "f"
    Path(folder, "rows.c").write_text(f"""
        #include <stdint.h>
        #include <stdio.h>
        #include "model.h"
        int main(void) {{
            {"float" if is_float else "int32_t"} row[{rows.shape[1]}], out[{n_results}] = {{0}};
            {before}
            while (fread(row, sizeof row, 1, stdin)) {{
                {statements}
                fwrite(out, sizeof out, 1, stdout);
            }}
            return model_self_test();
        }}""")
    flags = ["-std=c99", *STRICT, "-Wshadow", *SANITIZED, "-DMODEL_SELF_TEST"]
    call("gcc", *flags, "model.c", "rows.c", "-o", "rows", "-lm", folder=folder)
    dtype = np.float32 if is_float else np.int32
    given = np.ascontiguousarray(rows, dtype).tobytes()
    return np.frombuffer(call(Path(folder, "rows"), given=given), dtype).reshape(len(rows), -1)


def offsets(header, kind):
    """What the header says to take off each input, or to add to each output."""
    names = re.findall(rf"MODEL_({kind}_\w+) = \d", header)
    given = dict(re.findall(r"#define MODEL_OFFSET_(\w+) \((.+)\)", header))
    return np.array([float(given.get(name, 0)) for name in names])


def build_for_cortex_m0(folder):
    """The integer code, linked with only libgcc: its flash, its RAM and the names in it."""
    flags = ["-std=c99", *STRICT, *CORTEX_M0, "-DMODEL_NO_FLOAT"]
    stack = ["-fcallgraph-info=su", "-c"]
    call("arm-none-eabi-gcc", *flags, *stack, "model.c", folder=folder)
    call("arm-none-eabi-gcc", *flags, "model.o", "-lgcc", "-Wl,-e,0", "-o", "m0.elf", folder=folder)
    sizes = call("arm-none-eabi-size", "m0.elf", "model.o", folder=folder).splitlines()[1:]
    (text, _, _), (_, data, bss) = (map(int, line.split()[:3]) for line in sizes)
    names = call("arm-none-eabi-nm", "-j", "m0.elf", folder=folder).decode().split()
    return text + data, data + bss + _deepest_stack(Path(folder, "model.ci").read_text()), names


def float_flash_on_cortex_m0(folder):
    """Of floating-point code, linked with the routines that it needs of newlib and libgcc."""
    flags = ["-std=c99", *STRICT, "-mcpu=cortex-m0", "-mthumb", "-Os", "-nostartfiles"]
    call("arm-none-eabi-gcc", *flags, "model.c", "-lm", "-Wl,-e,0", "-o", "m0.elf", folder=folder)
    text, data, *_ = call("arm-none-eabi-size", "m0.elf", folder=folder).splitlines()[1].split()
    return int(text) + int(data)


def _deepest_stack(graph):
    """Of the calls that start in the function that gives the outputs."""
    frames = dict(re.findall(r'node: \{ title: "([^"]+)" label: "[^"]*?(\d+) bytes', graph))
    calls = re.findall(r'sourcename: "([^"]+)" targetname: "([^"]+)"', graph)

    def depth(name):
        deeper = [depth(target) for source, target in calls if source == name]
        return int(frames.get(name, 0)) + max(deeper, default=0)

    return max(depth("model_predict_q"), depth("model_step_q"))
