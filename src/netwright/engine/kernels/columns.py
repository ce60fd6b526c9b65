"""Kernels over the user's own numbers: flat rows of float32 or float64, with NaN for missing."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.engine.kernels.functions import clip
from netwright.engine.kernels.jit.marks import inner, kernel
from netwright.engine.kernels.random import scramble
from netwright.engine.kernels.vectors import (
    filled,
    lanes_of,
    load_doubles,
    store_doubles,
    total,
    where,
)

FEATURE_LIMIT = 1e9  # Far beyond any sane input, and small enough for float32 to stay finite.
NUMBERS, WAVES, FLAG, CATEGORY, FLAG_INDEX, CATEGORY_INDEX = range(6)
_BLOCK = 64


def flat(values: Floats) -> Floats:
    """The rows as kernels take them. Always read-only, or each kernel would compile twice."""
    view = values.reshape(-1)
    view.setflags(write=False)
    return view


class EncodingArrays(NamedTuple):
    steps: NDArray[np.intp]  # Rows of (kind, first column, first feature, numbers or codes).
    centres: Doubles  # By column.
    gains: Doubles
    # By feature: what stands in for a missing or unknown category. For an index, that is a row.
    frequencies: Doubles
    waves: Doubles  # Rows of (column, period, harmonic, phase).


@inner
def encode_rows(
    out: Floats, values: Floats, rows: Indices, first: int, encoder: EncodingArrays
) -> bool:
    """Write the features of rows `first + rows[i]`. False if one of their values is infinite."""
    steps, centres, gains, frequencies, waves = encoder
    width, n_features, lanes = len(centres), len(frequencies), lanes_of(centres)
    infinities = zero = filled(centres, 0.0)
    for step in range(len(steps)):
        kind, column, feature, count = steps[step]
        if kind == NUMBERS:
            for done in range(0, count, lanes):
                centre = load_doubles(centres, column + done, count - done)
                gain = load_doubles(gains, column + done, count - done)
                for i, row in enumerate(rows):
                    value = load_doubles(
                        values, (first + row) * width + column + done, count - done
                    )
                    infinities += where(value == np.inf, 1.0, where(value == -np.inf, 1.0, zero))
                    scaled = clip((value - centre) * gain, FEATURE_LIMIT)
                    scaled = where(scaled == scaled, scaled, 0.0)
                    store_doubles(out, i * n_features + feature + done, scaled, count - done)
        elif kind == WAVES:
            for wave in range(count):
                column, period = int(waves[wave, 0]), waves[wave, 1]
                for i, row in enumerate(rows):
                    turns = np.float64(values[(first + row) * width + column]) / period
                    turns = (turns - np.floor(turns)) * waves[wave, 2] + waves[wave, 3]
                    height = 0.0 if np.isnan(turns) else np.cos(2 * np.pi * turns)
                    out[i * n_features + feature + wave] = height
        else:
            for i in range(len(rows)):
                code, start = values[(first + rows[i]) * width + column], i * n_features + feature
                if kind == FLAG:
                    out[start] = np.isnan(code)
                elif kind == FLAG_INDEX:
                    out[start] = frequencies[feature] if np.isnan(code) else -1
                elif kind == CATEGORY_INDEX:
                    out[start] = frequencies[feature] + (1 + int(code) if 0 <= code < count else 0)
                elif 0 <= code < count:
                    out[start : start + count] = 0
                    out[start + int(code)] = 1
                else:
                    for level in range(count):
                        out[start + level] = frequencies[feature + level]
    return total(infinities) == 0


@kernel
def encode(out: Floats, values: Floats, rows: Indices, encoder: EncodingArrays) -> bool:
    finite = True
    for start in range(0, len(rows), _BLOCK):
        block = out[start * len(encoder.frequencies) :]
        finite &= encode_rows(block, values, rows[start : start + _BLOCK], 0, encoder)
    return finite


@kernel
def summarise(
    out: Doubles, values: Floats, rows: Indices, centres: Doubles, gains: Doubles
) -> None:
    """Update five rows of `out` with the lowest, highest, count, Σz and Σz² of z = (x - c)·gain."""
    width, lanes = len(centres), lanes_of(centres)
    for start in range(0, len(rows), _BLOCK):
        for column in range(0, width, lanes):
            room = width - column
            centre, gain = load_doubles(centres, column, room), load_doubles(gains, column, room)
            low, high = load_doubles(out[0], column, room), load_doubles(out[1], column, room)
            count = sums = squares = filled(centres, 0.0)
            for row in rows[start : start + _BLOCK]:
                z = (load_doubles(values, row * width + column, room) - centre) * gain
                low, high = where(z < low, z, low), where(z > high, z, high)
                count += where(z == z, filled(z, 1.0), 0.0)
                z = where(z == z, z, 0.0)
                sums += z
                squares += z * z
            store_doubles(out[0], column, low, room)
            store_doubles(out[1], column, high, room)
            for place, part in enumerate((count, sums, squares), 2):
                store_doubles(
                    out[place], column, load_doubles(out[place], column, room) + part, room
                )


@kernel
def fingerprint(
    hashes: NDArray[np.uint64], keys: Doubles, values: Floats, lows: Doubles, gains: Doubles
) -> None:
    """For each row, a hash of its values, and a sort key that a change of units leaves alone."""
    width = len(lows)
    for row in range(len(keys)):
        bits, key = np.uint64(0), 0.0
        for column in range(width):
            value = np.float64(values[row * width + column]) + 0.0  # Makes -0 and 0 alike.
            if np.isnan(value):
                value, place = np.float64(np.inf), -np.sqrt(2.0 + column)
            else:
                place = (value - lows[column]) * gains[column]
            key += place
            bits = scramble(bits + np.float64(value).view(np.uint64) + np.uint64(1))
        hashes[row], keys[row] = bits, key
