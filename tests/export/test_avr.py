"""Exported C on a simulated 8-bit chip: an int has 16 bits, a double 32, and flash is apart."""

import re

import numpy as np
import pandas as pd
import pytest
from c_programs import STRICT, Program, call, tool

import netwright as nw

WRITERS = [nw.export.to_c, nw.export.to_fixed_c]
DIALECTS = {
    "gnu": ["avr-gcc", "-std=gnu11"],
    "c99": ["avr-gcc", "-std=c99"],
    "c++": ["avr-g++", "-std=c++11", "-x", "c++"],
}
MAIN = r"""
#include <avr/io.h>
#include <stdlib.h>
#include "model.h"
static void put(char c) { while (!(UCSR0A & 1 << UDRE0)) {} UDR0 = c; }
static long answer(void) { %s }
int main(void) {
    char text[12], *at = ltoa(answer(), text, 10);
    UCSR0B = 1 << TXEN0;
    for (put('='); *at; at++) put(*at);
    put('='); put('\n'); put('\n');
    __asm__ volatile("cli\n sleep");
    return 0;
}
"""


def run_on_avr(folder, body, dialect="c99"):
    """What a function with that body returns. Its tables must not take RAM."""
    (folder / "main.c").write_text(MAIN % body)
    flags = ["-mmcu=atmega1284p", "-Os", "-DMODEL_SELF_TEST", *STRICT]
    call(*DIALECTS[dialect], *flags, "model.c", "main.c", "-lm", "-o", "chip.elf", folder=folder)
    assert int(call("avr-size", "chip.elf", folder=folder).split()[7]) <= 2  # Bytes of data.
    command = f"{tool('simavr')} -m atmega1284p -f 16000000 chip.elf 2>&1"
    return int(re.search(rb"=(-?\d+)=", call("sh", "-c", command, folder=folder))[1])


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("name", ["every layer", "costs", "plain", "pruned", "images", "votes"])
def test_the_self_test_passes_with_the_tables_in_flash(zoo, name, dialect, write, tmp_path):
    write(zoo(name)[0], tmp_path)
    assert run_on_avr(tmp_path, "return model_self_test();", dialect) == 0


@pytest.mark.parametrize("write", WRITERS)
def test_a_dynamic_model_runs_and_is_corrected(write, tmp_path):
    u = np.random.default_rng(0).normal(size=400)
    y = np.convolve(np.tanh(u), 0.6 ** np.arange(20))[:400]
    write(nw.NARX((3,), 1, 1, 0, n_members=1, random_state=0, n_jobs=1).fit(u, y), tmp_path)
    body = """model_state state;
        float input = 1, output, measured = 2;
        model_init(&state);
        model_step(&state, &input, &output);
        model_correct(&state, &measured);
        model_step(&state, &input, &output);
        return model_self_test() ? -1 : (long)(1000 * output);"""
    on_this_machine = Program(tmp_path).run(np.array([[1.0, 2], [1, np.nan]]))[0][1, 0]
    assert run_on_avr(tmp_path, body) == pytest.approx(1000 * on_this_machine, abs=1)


@pytest.mark.parametrize("write", WRITERS)
def test_intervals_pass_the_self_test(zoo, write, tmp_path):
    write(zoo("counts")[0], tmp_path, interval=0.9)
    assert run_on_avr(tmp_path, "return model_self_test();") == 0


def line_through(name, values, targets):
    model = nw.NetRegressor((), trainer="lm", validation=None, random_state=0)
    return model.fit(pd.DataFrame({name: values}), pd.Series(targets, name="y"))


def test_an_int_times_its_scale_does_not_wrap(tmp_path):
    heat = np.linspace(60, 90, 50)
    nw.export.to_fixed_c(line_through("heat", heat, 2 * heat), tmp_path)
    body = """volatile int heat = 76;
        int32_t input = heat * MODEL_SCALE_IN_HEAT, output;
        model_predict_q(&input, &output);
        return (output + MODEL_SCALE_OUT_Y / 2) / MODEL_SCALE_OUT_Y;"""
    assert run_on_avr(tmp_path, body) == 152


def test_an_offset_is_taken_off_exactly_or_not_at_all(tmp_path):
    steps = np.arange(100.0)
    nw.export.to_c(line_through("clock", 1.7e9 + steps, steps), tmp_path)
    body = """volatile uint32_t clock = 1700000021;
        float input = (float)(clock - MODEL_OFFSET_IN_CLOCK), output;
        model_predict(&input, &output);
        return (long)(output + 0.5f);"""
    assert run_on_avr(tmp_path, body) == 21
    nw.export.to_c(line_through("clock", 1e6 + 0.25 + steps / 1e4, steps), tmp_path)
    with pytest.raises(AssertionError, match="needs_a_64_bit_double"):
        run_on_avr(tmp_path, body)


def test_what_the_chip_would_get_wrong_does_not_compile(zoo, tmp_path):
    nw.export.to_c(zoo("plain")[0], tmp_path, precision="double")
    with pytest.raises(AssertionError, match="needs a 64-bit double"):
        run_on_avr(tmp_path, "return 0;")
    X = np.random.default_rng(0).normal(size=(50, 4))
    large = nw.NetRegressor(
        (200, 200), trainer="adam:epochs=1", validation=None, random_state=0
    ).fit(X, X[:, 0])
    nw.export.to_fixed_c(large, tmp_path)
    with pytest.raises(AssertionError, match="reach only 64 KB"):
        run_on_avr(tmp_path, "return 0;")
