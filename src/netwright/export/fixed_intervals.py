"""Prediction intervals in integers: their tables, and bit for bit what the C does with them.

Widths are worked out as logarithms to base 2, with 24 fraction bits. That turns the exponential of
the spread, the quantile and the output's scale into one addition, and any power into a product.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.engine.kernels.integers import LIMIT, MISSING, Integers
from netwright.export.export_model import IntervalBand, TableExport
from netwright.export.ports import offsets_of
from netwright.export.range_check import NamedTables, box_tables
from netwright.export.simulator import Quantized, quantize_model

_FRACTION, _MANTISSA = 24, 30  # Bits after the point, of a logarithm and of a number from 1 to 2.
_MAX_LOGARITHM, _MAX_SHIFT = 64, 31
LOG2_E = round(math.log2(math.e) * 2**_MANTISSA)
_EXP2 = Chebyshev.interpolate(np.exp2, 6, domain=[0, 1]).convert(kind=Polynomial)
_EXP2_TERMS = np.rint(_EXP2.coef[::-1] * 2**_MANTISSA).astype(np.int64)


def _exp2(power: Integers) -> Integers:
    whole, fraction, height = power >> _FRACTION, power % 2**_FRACTION, np.zeros_like(power)
    for term in _EXP2_TERMS:
        height = (height * fraction >> _FRACTION) + term
    rounded = ((height >> (_MANTISSA - 1 - whole).clip(0, _MANTISSA)) + 1) >> 1
    return np.select([whole < -1, whole >= _MANTISSA], [0, LIMIT], rounded)


def _log2(value: Integers) -> Integers:
    result = np.frexp(value)[1].astype(np.int64) - 1
    mantissa = value << (_MANTISSA - result)
    for _ in range(_FRACTION):
        mantissa = mantissa * mantissa >> _MANTISSA
        bit = mantissa >> (_MANTISSA + 1)
        result, mantissa = 2 * result + bit, mantissa >> bit
    return result


def _raised(value: Integers, power: int, *, before: int = 0, after: int = 0) -> Integers:
    logarithm = ((_log2(value.clip(1)) + before) * power >> _FRACTION) + after
    return np.where(value > 0, _exp2(logarithm), 0)


def _logarithm(value: float) -> int:
    return round(value * 2**_FRACTION)


@dataclass(frozen=True, eq=False)
class IntegerBand:
    spread: Quantized
    drops: Integers  # The bits that each input and output loses on its way into `spread`.
    parts: Integers  # For each target: the limits of its logarithm, a shift, and the two widths.
    power: float

    @classmethod
    def of(cls, band: IntervalBand, model: Quantized) -> Self:
        if band.power < 1 and offsets_of(model.exported.outputs).any():
            raise NetwrightError(
                "Integers cannot hold the intervals of a count or cost that varies so little for "
                "its size. Export it in floating point, or leave out `interval=`."
            )
        scales = model.model.scales
        bits = np.r_[scales.input_bits, scales.output_bits]
        spread = quantize_model(_widened(band, model), max_input_bits=bits)
        own = spread.model.scales
        limits = np.clip(np.rint(band.limits * spread.output_scales), -LIMIT, LIMIT)
        with np.errstate(divide="ignore"):
            widths = np.log2([band.below, band.above])
        widths += limits[1] / spread.output_scales * math.log2(math.e)
        widths += band.power * scales.output_bits + _lift(band.power)
        widths = np.rint(widths.clip(-_MAX_LOGARITHM, _MAX_LOGARITHM) * 2**_FRACTION)
        parts = np.vstack([limits, own.output_bits + _MANTISSA - _FRACTION, widths])
        drops = np.minimum(bits - own.input_bits, _MAX_SHIFT)
        return cls(spread, drops, parts.T.astype(np.int64), band.power)

    @property
    def forward(self) -> int:
        return _logarithm(self.power)

    @property
    def backward(self) -> int:
        return _logarithm(1 / self.power)

    @property
    def lift(self) -> int:
        return _logarithm(_lift(self.power))

    def bounds(self, inputs: Integers, outputs: Integers) -> tuple[Integers, Integers]:
        row = np.hstack([inputs, outputs])
        logarithms = self.spread.predict_q(np.where(row == MISSING, row, row >> self.drops))
        least, most, shift, below, above = self.parts.T
        size = (np.clip(logarithms, least, most) - most) * LOG2_E >> shift
        if self.power == 1:
            return outputs - _exp2(size + below), outputs + _exp2(size + above)
        centres = _raised(outputs, self.forward, after=self.lift)
        low, high = centres - _exp2(size + below), centres + _exp2(size + above)
        return (
            _raised(low, self.backward, before=-self.lift),
            _raised(high, self.backward, before=-self.lift),
        )


def _lift(power: float) -> float:
    """The bits that an output gains once it is raised to the power, so that it keeps its digits."""
    return (_MANTISSA - 1) * (1 - power)


def _widened(band: IntervalBand, model: Quantized) -> TableExport:
    """The spread's network, ready for all the model's rows. It learnt from only a part of them."""
    exported, spread = model.exported, band.spread
    encoding = spread.graph.encoding
    predictions = exported.expected(exported.probes(seed=1)[0])
    ranges: Doubles = np.hstack([exported.trusted_ranges, np.quantile(predictions, [0, 1], axis=0)])
    is_read = (encoding.gains > 0) & (encoding.n_codes == 0)
    encoding = replace(
        encoding,
        lows=np.where(is_read, np.minimum(encoding.lows, ranges[0]), encoding.lows),
        highs=np.where(is_read, np.maximum(encoding.highs, ranges[1]), encoding.highs),
    )
    # The codes for a missing value are found before the inputs are shifted.
    ports = [replace(each, column=replace(each.column, missing=())) for each in spread.inputs]
    return replace(spread, inputs=tuple(ports), graph=replace(spread.graph, encoding=encoding))


@dataclass(frozen=True, eq=False)
class IntegerIntervals:
    model: Quantized
    bands: tuple[IntegerBand, ...]
    tables: NamedTables

    @classmethod
    def of(cls, model: Quantized) -> Self:
        exported = model.exported
        bands = tuple(IntegerBand.of(band, model) for band in exported.bands)
        if not bands:
            return cls(model, (), {})
        tables = box_tables(exported, lambda rows: model.whole(rows).astype(np.int32))
        tables["exp2_terms"] = _EXP2_TERMS.astype(np.int32)
        for number, band in enumerate(bands, start=1):
            tables[f"drops_{number}"] = band.drops.astype(np.uint8)
            tables[f"parts_{number}"] = band.parts.astype(np.int32)
        if (floors := exported.bound_floors) is not None:
            tables["floors"] = np.clip(floors * model.output_scales, -LIMIT, LIMIT).astype(np.int32)
        return cls(model, bands, tables)

    def bounds(self, inputs: Integers) -> tuple[Integers, Integers]:
        """The lows and highs that `NAME_predict_interval_q` gives."""
        inputs = self.model.without_codes(inputs.astype(np.int64))
        outputs = self.model.predict_q(inputs).astype(np.int64)
        lows, highs = outputs.copy(), outputs.copy()
        for number, band in enumerate(self.bands, start=1):
            rows = ~self._is_known(inputs, number)
            low, high = band.bounds(inputs[rows], outputs[rows])
            lows[rows], highs[rows] = np.minimum(lows[rows], low), np.maximum(highs[rows], high)
        return np.maximum(lows, self.tables.get("floors", lows)), highs

    def _is_known(self, inputs: Integers, number: int) -> np.ndarray:
        is_known = np.zeros(len(inputs), bool)
        for box in self.tables.get(f"boxes_{number}", ()):
            cells, (lows, highs) = inputs[:, self.tables[f"listed_{number}"]], box.T
            fits = np.where(cells == MISSING, lows > highs, (lows <= cells) & (cells <= highs))
            is_known |= fits.all(axis=1)
        return is_known
