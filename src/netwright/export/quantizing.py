"""A scaled schedule rounded into the tables that the integer C and its simulator both run.

A unit's sum is shifted, given its bias, held within ±2**30, put through its curve, and rounded.
With every signal at its worst, each sum is shown to fit in 64 bits, or in 32 if `fits_32_bits`.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Floats
from netwright.core.errors import NetwrightError
from netwright.engine.kernels import integers
from netwright.engine.kernels.integers import MISSING, ONE, OP, TURN, Integers, Tables
from netwright.export.curves import DETAILS, decay, knots
from netwright.export.ops import Affine, ArgMax, SlidingWindow, packed_places
from netwright.export.scales import ScaledAffine, Scales
from netwright.export.schedule import Encode, Step

MAX_INPUT = 2e9  # Where a float saturates on its way to 32 bits.
_MAX_32 = 2**31 - 1
_MAX_NARROW_TERMS = 128  # More would leave the average weight under nine bits.
_SPARSE_SAVING = 64  # Bytes that a sparse op must save to be worth its code.


@dataclass(frozen=True, eq=False)
class IntegerModel:
    scales: Scales
    ops: NDArray[Any]  # The schedule's steps, then its corrections.
    tables: Tables
    fits_32_bits: bool

    @property
    def n_steps(self) -> int:
        return len(self.scales.schedule.steps)

    def with_detail(self, detail: int) -> Self:
        """The model with 2**detail segments to an octave of each curve."""
        used = [units.curve.shape if units else None for units in self.scales.units]
        shapes = list(dict.fromkeys(filter(None, used)))
        if self.scales.gives_probabilities:
            shapes.append(decay)
        parts = [knots(shape, detail) for shape in shapes]
        starts = dict(zip(shapes, np.cumsum([0, *map(len, parts)]).tolist(), strict=False))
        ops, joined = self.ops.copy(), np.concatenate([np.empty(0, np.int64), *parts])
        ops["table"] = [starts[shape] if shape else 0 for shape in used]
        curves: dict[str, Any] = {"knots": joined, "exponential": starts.get(decay, -1)}
        return replace(self, ops=ops, tables=self.tables._replace(detail=detail, **curves))

    def signals(self, states: Doubles) -> Integers:
        """All the signals, for a dynamic model that starts from these states."""
        signals, scales = np.zeros(self.scales.schedule.n_signals, np.int64), self.scales.states
        signals[list(scales)] = _whole(states / list(scales.values()), self.tables.most)
        return signals


def to_integers(values: Floats, bits: Integers) -> Integers:
    """As the float functions of the C do it, in single precision."""
    with np.errstate(over="ignore"):
        scaled = values.astype(np.float32) * np.exp2(bits).astype(np.float32)
    scaled = np.clip(scaled, -MAX_INPUT, MAX_INPUT)
    rounded = scaled + np.copysign(np.float32(0.5), scaled)
    return np.where(np.isnan(scaled), MISSING, rounded.astype(np.float64)).astype(np.int64, "C")


def _whole(values: Doubles, most: int) -> Integers:
    return np.clip(np.rint(values), -most, most).astype(np.int64)


class _Packer:
    """Appends each step's numbers to the tables, and gives the fields of its record."""

    def __init__(self, most: int, *, narrow: bool) -> None:
        self.most, self.narrow, self.fits_32_bits = most, narrow, True
        self.parts: dict[str, list[Any]] = defaultdict(list)

    def add(self, **parts: Any) -> None:
        for name, part in parts.items():
            self.parts[name].append(part)

    def record(self, step: Step, units: ScaledAffine | None) -> tuple[int, ...]:
        op, starts = step.op, {"weights": "weights", "places": "places", "unit": "biases"}
        fields = {field: sum(map(len, self.parts[name])) for field, name in starts.items()}
        fields |= {"n_out": op.n_out, "source": step.source or 0, "target": step.target or 0}
        match op:
            case Affine() if units:
                fields |= {"direct": step.source is None, "adds": step.target is None}
                fields |= self._units(units, op, in_place=step.in_place)
            case SlidingWindow():
                fields |= self._window(op, integers.LARGEST)
            case ArgMax():
                fields["kind"] = integers.WINNER
            case Encode(first=first):
                fields |= {"kind": integers.ENCODE, "source": first}
        return tuple(fields.get(name, 0) for name in OP.names or ())

    def _units(self, units: ScaledAffine, op: Affine, *, in_place: bool) -> dict[str, int]:
        weights, (n_units, n_in) = units.weights.copy(), units.weights.shape
        room = self.most / abs(weights).max(axis=1).toarray().ravel().clip(1e-9)
        if self.narrow and np.diff(weights.indptr).max() <= _MAX_NARROW_TERMS:
            budget = 2 * self.most - _MAX_NARROW_TERMS  # Rounding may add to each weight.
            room = np.minimum(room, budget / abs(weights).sum(axis=1).clip(1e-9))
        shifts = np.log2(room).clip(0, 30 if self.narrow else 62).astype(np.int64)
        weights.data = _whole(
            weights.data * np.exp2(shifts).repeat(np.diff(weights.indptr)), self.most
        )
        weights.eliminate_zeros()
        if np.diff(weights.indptr).max() > 2**62 // self.most**2:
            raise NetwrightError(f"A unit with {n_in:,} inputs is too wide for fixed point.")
        sums, biases = abs(weights).sum(axis=1) * self.most, _whole(units.biases, _MAX_32)
        largest = np.maximum(sums, (sums >> shifts) + 1 + abs(biases))
        self.fits_32_bits &= bool(largest.max() <= _MAX_32 and shifts.max() < 31)
        self.add(shifts=shifts, biases=biases)

        curve = integers.CURVES.index(units.curve.form)
        fields = {"curve": curve, "drop": units.drop, "n_plain": op.n_plain}
        if units.gains is not None:
            fields["gains"] = sum(map(len, self.parts["gains"]))
            self.add(gains=_whole(units.gains, _MAX_32))
        saving = 2 * n_units * n_in - 3 * weights.nnz - n_units
        if not op.window and (in_place or saving > _SPARSE_SAVING):
            self.add(weights=weights.data, places=packed_places(weights))
            return fields | {"kind": integers.SPARSE, "n_in": n_in}
        self.add(weights=weights.toarray().ravel())
        if op.window:
            return fields | self._window(op.window, integers.SLIDING)
        return fields | {"kind": integers.DENSE, "n_in": n_in}

    def _window(self, window: SlidingWindow, kind: int) -> dict[str, int]:
        self.add(places=window.places)
        return {"kind": kind, "n_in": len(window.places), **window.strides._asdict()}


def rounded(scales: Scales, *, narrow: bool) -> IntegerModel:
    """With the finest curves. `narrow` gives weights fewer bits, so that sums may fit in 32."""
    packer, encoding = _Packer(scales.most, narrow=narrow), scales.schedule.encoding
    kinds = encoding.flagged, encoding.n_codes > 0
    columns = np.concatenate([encoding.number_columns, *map(np.flatnonzero, kinds)])
    if scales.schedule.is_dynamic:  # Measurements come in an array of their own.
        columns[-len(scales.output_bits) :] = np.arange(len(scales.output_bits))
    packer.add(columns=columns, centres=scales.centres, counts=encoding.n_codes[kinds[1]])
    packer.add(drops=scales.input_drops)
    if encoding.waves is not None:
        _, periods, harmonics, phases = encoding.waves.T
        paces = harmonics / periods * np.exp2(-scales.input_bits[encoding.wave_columns])
        packer.add(paces=np.rint(paces * TURN) % TURN, phases=np.rint(phases * TURN) % TURN)
    packer.add(frequencies=np.rint(encoding.frequencies * ONE))
    ops = np.array(list(map(packer.record, scales.steps, scales.units)), OP)
    arrays = (np.concatenate([[], *packer.parts[name]]) for name in Tables._fields[:-3])
    tables = Tables._make([*(array.astype(np.int64) for array in arrays), scales.most, 0, -1])
    return IntegerModel(scales, ops, tables, packer.fits_32_bits).with_detail(DETAILS[-1])
