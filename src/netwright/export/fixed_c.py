"""An integer model as C: its tables, one loop that runs them, and what both take on a Cortex-M0."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.engine.kernels import integers
from netwright.export import c_text
from netwright.export.c_text import narrowest
from netwright.export.fixed_intervals import LOG2_E, IntegerIntervals
from netwright.export.range_check import NamedTables, RangeCheck
from netwright.export.schedule import padded
from netwright.export.simulator import Quantized

# Bytes of code that each part adds, and of stack beside the signals: measured with
# arm-none-eabi-gcc 12 -mcpu=cortex-m0 -Os, with the routines of libgcc that it calls.
_CODE_BYTES = {
    "base": 340,
    "wide": 90,
    "long": 100,
    "fused": 50,
    "SPARSE": 40,
    "ENCODE": 50,
    "WINNER": 60,
    "windows": 300,
    "knots": 130,
    "COSINE": 50,
    "SILU": 20,
    "LOGISTIC": 20,
    "BOWL": 60,
    "EXP": 200,
    "only EXP": -100,  # The compiler drops the code of the other units.
    "waves": 150,
    "flags": 30,
    "counts": 80,
    "probabilities": 130,
    "classes": 50,
    "costs": 40,
    "state": 60,
    "corrections": 60,
}
_BYTES_PER_MISSING_CODE = 32
_EXTRA_CODE_BYTES = {
    "ranges": 60,
    "ring buffer": 140,
    "window statistics": 300,
    "intervals": 50,
    "band": 130,
    "power": 250,
    "boxes": 120,
}
_INTERVAL_STACK_BYTES = 96
_STACK_BYTES = {
    "base": 64,
    "wide": 24,
    "long": 40,
    "plain": 8,
    "counts": 8,
    "windows": 100,
    "probabilities": 16,
    "state": 16,
}


@dataclass(frozen=True)
class _NetworkC:
    """One integer network: the model itself, or one that gives the spread of its errors."""

    quantized: Quantized

    @property
    def _is_fused(self) -> bool:
        """Whether the last hidden units go straight into the outputs' sums, unstored."""
        model = self.quantized.model
        ops, is_chain = model.ops, len(model.ops) > 1 and model.ops["adds"].sum() == 1
        are_plain = ops[-1]["kind"] == integers.DENSE and (ops["kind"] <= integers.SPARSE).all()
        are_plain &= ops[-1]["curve"] == integers.LINEAR
        return bool(is_chain and are_plain and ops[0]["direct"] and model.fits_32_bits)

    @property
    def _signal_type(self) -> np.dtype[Any]:
        return np.dtype(np.int16 if self.quantized.bits == 16 else np.int32)

    @property
    def n_signals(self) -> int:
        model = self.quantized.model
        ends = (model.ops["target"] + model.ops["n_out"])[:-2]
        return int(ends.max(initial=0)) if self._is_fused else model.scales.schedule.n_signals

    @functools.cached_property
    def parts(self) -> set[str]:
        """What the model needs of the code: kinds of op, curves and so on."""
        exported, model = self.quantized.exported, self.quantized.model
        ops, tables = model.ops, model.tables
        are_in_order = np.array_equal(tables.columns, np.arange(len(tables.columns)))
        needs = {
            "base": True,
            "direct": ops["direct"].any(),
            "plain": ops["n_plain"].any(),
            "windows": ops["planes"].any(),
            "knots": len(tables.knots),
            "curves": ((ops["curve"] > integers.RELU) & (ops["curve"] < integers.BOWL)).any(),
            "only EXP": ops["curve"].tolist() == [integers.EXP],
            "wide": not model.fits_32_bits,
            "long": self.quantized.bits > 16,
            "fused": self._is_fused,
            "centres": len(tables.centres),
            "waves": len(tables.paces),
            "flags": len(tables.columns)
            > sum(map(len, (tables.centres, tables.paces, tables.counts))),
            "counts": len(tables.counts),
            "columns": len(tables.counts) or not are_in_order,
            "probabilities": exported.gives_probabilities,
            "classes": exported.classifies,
            "costs": exported.costs is not None,
            "state": exported.is_dynamic,
            "corrections": len(ops) > model.n_steps,
        }
        kinds = {integers.KINDS[kind] for kind in ops["kind"]}
        curves = {integers.CURVES[curve] for curve in ops["curve"]}
        return kinds | curves | {part for part, is_needed in needs.items() if is_needed}

    @functools.cached_property
    def ops(self) -> NDArray[Any]:
        """The records of the C, with each field as narrow as it can be."""
        ops = self.quantized.model.ops[: -1 if self._is_fused else None]
        names = integers.FIELDS + (integers.STRIDES if "windows" in self.parts else ())
        if "EXP" in self.parts:
            names += ("gains",)
        fields = [(name, narrowest(ops[name]).dtype) for name in names]
        fields.sort(key=lambda field: -field[1].itemsize)
        return ops[[name for name, _ in fields]].astype(np.dtype(fields, align=True))

    @functools.cached_property
    def tables(self) -> NamedTables:
        quantized, parts = self.quantized, self.parts
        tables = quantized.model.tables
        found: NamedTables = {
            "weights": tables.weights.astype(self._signal_type),
            "biases": tables.biases.astype(np.int32),
            "shifts": tables.shifts.astype(np.uint8),
        }
        optional: NamedTables = {
            "columns": narrowest(tables.columns),
            "centres": tables.centres.astype(np.int32),
            "counts": narrowest(tables.counts),
            "knots": tables.knots.astype(np.uint16),
        }
        found |= {name: table for name, table in optional.items() if name in parts}
        if "counts" in parts:
            found["frequencies"] = tables.frequencies.astype(np.int16)
        if "waves" in parts:
            found["drops"] = tables.drops.astype(np.uint8)
            found |= {
                "paces": tables.paces.astype(np.uint32),
                "phases": tables.phases.astype(np.uint32),
            }
        if "EXP" in parts:
            found["gains"] = tables.gains.astype(np.int32)
        if len(tables.places):
            found["places"] = narrowest(tables.places)
        if (costs := quantized.costs) is not None:
            found["costs"] = costs.astype(np.int16)
        if "state" in parts:
            rest = quantized.model.signals(quantized.exported.rest)
            found["rest"] = rest.astype(self._signal_type)
        return found

    @property
    def flash_bytes(self) -> int:
        code = sum(size for part, size in _CODE_BYTES.items() if part in self.parts)
        return code + _BYTES_PER_MISSING_CODE * len(self.quantized.missing_codes) + self.table_bytes

    @property
    def table_bytes(self) -> int:
        return self.ops.nbytes + sum(table.nbytes for table in self.tables.values())

    @property
    def ram_bytes(self) -> int:
        frames = sum(size for part, size in _STACK_BYTES.items() if part in self.parts)
        return frames + padded(self.n_signals * self._signal_type.itemsize, 8)

    def facts(self) -> dict[str, Any]:
        """What the network's template needs."""
        quantized, ops, model = self.quantized, self.ops, self.quantized.model
        named = {"kind": integers.KINDS, "curve": integers.CURVES}
        fields = ops.dtype.names or ()
        return {
            "fixed": quantized,
            "signal_type": c_text.type_name(self._signal_type),
            "n_signals": self.n_signals,
            "n_steps": model.n_steps,
            "last": model.ops[-1],
            "corrects": "corrections" in self.parts,
            "parts": self.parts,
            "tables": self.tables,
            "types": {key: c_text.type_name(table.dtype) for key, table in self.tables.items()},
            "fields": [(c_text.type_name(ops.dtype[field]), field) for field in fields],
            "ops": [[named[f][op[f]] if f in named else op[f] for f in fields] for op in ops],
            "numbers": model.tables,
            "constants": integers,
        }


class FixedC:
    """The whole C file of an integer model: its network, its range check and any intervals."""

    def __init__(self, quantized: Quantized) -> None:
        self._quantized, self._exported = quantized, quantized.exported
        self._network, self.intervals = _NetworkC(quantized), IntegerIntervals.of(quantized)
        self._spreads = [_NetworkC(band.spread) for band in self.intervals.bands]
        self._ranges = RangeCheck.of(
            self._exported,
            lambda rows: quantized.whole(rows).astype(np.int32),
            quantized.input_scales,
        )
        tables, n_inputs = quantized.model.tables, len(self._exported.inputs)
        if not any(port.column.n_codes for port in self._exported.inputs):
            self._ranges = self._ranges.about(tables.centres[:n_inputs])
        self._tables = self._ranges.tables | self.intervals.tables

    @property
    def flash_bytes(self) -> int:
        exported, bands = self._exported, self.intervals.bands
        counts = {
            "ranges": bool(exported.inputs),
            "ring buffer": exported.window is not None,
            "window statistics": bool(self._ranges.n_statistics),
            "intervals": bool(bands),
            "band": len(bands),
            "power": any(band.power < 1 for band in bands),
            "boxes": len(bands) > 1,
        }
        code = sum(_EXTRA_CODE_BYTES[part] * count for part, count in counts.items())
        networks = sum(each.flash_bytes for each in (self._network, *self._spreads))
        return networks + code + sum(table.nbytes for table in self._tables.values())

    @property
    def ram_bytes(self) -> int:
        """Of the deepest call: `predict_interval_q` if there is one, and else `predict_q`."""
        own = self._network.ram_bytes
        if not self._spreads:
            return own
        row_bytes = 4 * (len(self._exported.inputs) + 2 * len(self._exported.outputs))
        deepest = max(own, *(each.ram_bytes for each in self._spreads))
        return deepest + row_bytes + _INTERVAL_STACK_BYTES

    def files(self, name: str) -> dict[str, str]:
        quantized, exported, network = self._quantized, self._exported, self._network
        inputs = quantized.whole(exported.examples().values)
        examples: NamedTables = {
            "known_inputs": inputs,
            "known_outputs": quantized.predict_q(inputs),
        }
        if exported.bands:
            examples["known_bounds"] = np.hstack(self.intervals.bounds(inputs))
        spreads = [
            c_text.render_part(
                "fixed_spread.c.jinja",
                name,
                number=number,
                exported=spread.quantized.exported,
                **spread.facts(),
            )
            for number, spread in enumerate(self._spreads, start=1)
        ]
        table_bytes = sum(each.table_bytes for each in (network, *self._spreads))
        return c_text.render(
            "fixed.c.jinja",
            exported,
            name,
            **network.facts() | {"tables": network.tables | self._tables},
            table_bytes=table_bytes + sum(table.nbytes for table in self._tables.values()),
            ranges=self._ranges,
            bands=self.intervals.bands,
            spreads=spreads,
            log2_e=LOG2_E,
            limits=self._limits(),
            scales={
                "input_scales": quantized.input_scales.astype(np.float32),
                "output_scales": quantized.output_scales.astype(np.float32),
            },
            n_examples=len(inputs),
            examples={key: table.astype(np.int32) for key, table in examples.items()},
        )

    def _limits(self) -> dict[int, tuple[int, int]]:
        """Where each number among the inputs saturates; for a window, where each channel may."""
        exported, tables = self._exported, self._quantized.model.tables
        numbers = [at for at, port in enumerate(exported.inputs) if not port.column.n_codes]
        lows, highs = (
            tables.centres + reach << tables.drops for reach in (-tables.most, tables.most)
        )
        if window := exported.window:
            lows = lows.reshape(window.length, -1).max(axis=0)
            highs = highs.reshape(window.length, -1).min(axis=0)
        return dict(zip(numbers, zip(lows.tolist(), highs.tolist(), strict=True), strict=False))
