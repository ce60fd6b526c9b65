"""The integer model in Python, bit for bit as its C runs, and the accuracy that it loses."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netwright.core.arrays import Doubles
from netwright.core.errors import DataError, NetwrightError
from netwright.engine.kernels import integers
from netwright.engine.kernels.integers import MISSING, Integers
from netwright.export.curves import DETAILS
from netwright.export.export_model import ExportModel, TestVectors
from netwright.export.ports import offsets_of
from netwright.export.quantizing import MAX_INPUT, IntegerModel, rounded, to_integers
from netwright.export.scales import LONG, SHORT, Scales, input_bits_for

_SLICE_WORK = 2**27  # Multiply-adds between chances to hear Ctrl-C.
_NEGLIGIBLE_KNOTS = 0.05  # As a share of the weights.
_HARMLESS_SHARE = 0.03  # Of the model's own error: such a difference adds 0.05% to it.
_HARMLESS_IF_UNKNOWN, _HARMLESS_TO_CLASSES = 2e-4, 1e-3
# The most that is given up for fewer bits, which save RAM and time, and for shorter curves.
_MAX_FOR_BITS, _MAX_FOR_CURVES = 2.5e-3, 4e-4


@dataclass(frozen=True)
class TargetLoss:
    """How far the integer model is from the original in one target, in that target's own units."""

    name: str
    unit: str
    difference: float  # The root mean square.
    worst: float
    worst_at: float  # What the original predicts where the difference is worst.
    errors: tuple[float, float] | None  # Root mean squares, before and after.


@dataclass(frozen=True)
class AccuracyLoss:
    """How far the integer model is from the original on some rows.

    Differences are shares of the target's spread, or probabilities, and are each row's largest.
    Errors are the root mean square over that spread, or the share of wrong classes.
    """

    n_rows: int
    n_saturated: int  # Rows with an input beyond its limits.
    difference: float  # The root mean square.
    worst: float
    changed: float | None  # The share of rows that get another class.
    errors: tuple[float, float] | None  # Before and after, if there were targets.
    targets: tuple[TargetLoss, ...] = ()  # Empty for a classifier.


@dataclass(frozen=True, eq=False, repr=False)
class Quantized:
    """A model in integers. Every method gives exactly what the exported C gives.

    A dynamic model takes the rows as steps in time, starting from the state that `init` sets.
    """

    exported: ExportModel
    model: IntegerModel

    @property
    def bits(self) -> int:
        """The bits of each weight and signal: 16, or 24 for a dynamic model that needs more."""
        return self.model.tables.most.bit_length() + 1

    @property
    def input_scales(self) -> Doubles:
        """An integer input is (value - offset)·scale, rounded."""
        return np.exp2(self.model.scales.input_bits[: len(self.exported.inputs)])

    @property
    def output_scales(self) -> Doubles:
        """An output's value is offset + integer/scale."""
        return np.exp2(self.model.scales.output_bits)

    @functools.cached_property
    def missing_codes(self) -> list[tuple[int, int]]:
        """Each input and integer that stands for a missing value in it.

        A code is left out if it does not fit, or would round to a value in the training range.
        """
        found = []
        for at, (port, scale) in enumerate(
            zip(self.exported.inputs, self.input_scales, strict=True)
        ):
            if port.limits is not None:
                low, high = np.rint((np.array(port.limits) - port.offset) * scale)
                codes = to_integers(port.missing_codes, self.model.scales.input_bits[at]).tolist()
                usable = (code for code in codes if abs(code) < MAX_INPUT)
                found += [(at, code) for code in usable if not low <= code <= high]
        return found

    def inputs_q(self, X: Any) -> NDArray[np.int32]:
        """Rows of a table as the integers that `predict_q` takes."""
        return self.whole(self.exported.read(X).values).astype(np.int32)

    def predict_q(self, inputs: ArrayLike, measured: ArrayLike | None = None) -> NDArray[np.int32]:
        """`NAME_predict_q` on each row; or `NAME_step_q`, and `NAME_correct_q` with `measured`."""
        exported = self.exported
        rows, known = _checked(inputs, len(exported.inputs)), None
        if measured is not None:
            known = _checked(measured, len(exported.outputs))
            if len(self.model.ops) == self.model.n_steps or len(known) != len(rows):
                raise NetwrightError("measured is for a dynamic model, with a row for each step.")
        return self._run(rows, exported.rest, known).astype(np.int32)

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's class, or its targets in their own units: a column for each, if several."""
        exported = self.exported
        outputs = self._run(self.whole(exported.read(X).values), exported.rest)
        if exported.classifies:
            return exported.classes[self._decide(outputs)]
        values = self._real(outputs) + offsets_of(exported.outputs)
        return values[:, 0] if values.shape[1] == 1 else values

    @property
    def costs(self) -> Integers | None:
        """The cost matrix, scaled so that an expected cost fits in 32 bits."""
        if (costs := self.exported.relative_costs) is None:
            return None
        return np.rint(costs * SHORT).astype(np.int64)

    def _decide(self, outputs: Integers) -> Any:
        costs = self.costs
        return outputs.argmax(axis=1) if costs is None else (outputs @ costs).argmin(axis=1)

    def whole(self, values: Doubles) -> Integers:
        return to_integers(values, self.model.scales.input_bits[: values.shape[1]])

    def _real(self, outputs: Integers) -> Doubles:
        return outputs.astype(np.float32) / self.output_scales

    def without_codes(self, inputs: Integers) -> Integers:
        """With `MISSING` in place of each input's own codes for a missing value."""
        if self.missing_codes:
            inputs = inputs.copy()
            for at, code in self.missing_codes:
                inputs[inputs[:, at] == code, at] = MISSING
        return inputs

    def _run(self, inputs: Integers, states: Doubles, measured: Integers | None = None) -> Integers:
        model, ops, inputs = self.model, self.model.ops, self.without_codes(inputs)
        outputs = np.empty((len(inputs), len(model.scales.output_bits)), np.int64)
        measured = outputs[:0] if measured is None else measured
        room = np.zeros(ops["n_in"].max(), np.int64)
        steps, corrections = np.split(ops, [model.n_steps])
        rest = np.r_[model.signals(states), room], steps, corrections, model.tables
        size = _SLICE_WORK // int((ops["n_in"] + 8) @ ops["n_out"]) + 1
        for start in range(0, len(inputs), size):
            part = slice(start, start + size)
            integers.run_rows(outputs[part], inputs[part], measured[part], *rest)
        return outputs

    def loss(
        self, batches: list[TestVectors], expected: list[Doubles] | None = None
    ) -> AccuracyLoss:
        """Measure the accuracy lost on these rows. `expected` are the original's outputs."""
        exported, tables = self.exported, self.model.tables
        before = np.vstack(expected or [exported.expected(vectors) for vectors in batches])
        inputs = [self.whole(vectors.values) for vectors in batches]
        whole = np.vstack([self._run(q, t.states) for q, t in zip(inputs, batches, strict=True)])
        after = self._real(whole)
        differences = abs((after - before) / exported.spreads).max(axis=1)
        n_numbers = min(len(tables.centres), len(exported.inputs))
        columns = tables.columns[:n_numbers]
        numbers, gains = np.vstack(inputs)[:, columns], self.model.scales.schedule.encoding.gains
        beyond = (
            abs((numbers >> tables.drops[:n_numbers]) - tables.centres[:n_numbers]) > tables.most
        ) & (numbers != MISSING)
        beyond &= gains[columns] > 0
        changed, errors, targets = None, None, batches[0].targets
        if exported.classifies:
            decisions = exported.decide(before), self._decide(whole)
            before, after = (each[:, None].astype(float) for each in decisions)
            changed = float(np.mean(before != after))
        if targets is not None:
            errors = self._error(before, targets), self._error(after, targets)
        worst, n_saturated = float(differences.max()), int(beyond.any(axis=1).sum())
        own = () if exported.classifies else tuple(self._target_losses(before, after, targets))
        return AccuracyLoss(len(after), n_saturated, _rms(differences), worst, changed, errors, own)

    def _target_losses(
        self, before: Doubles, after: Doubles, targets: Doubles | None
    ) -> Iterator[TargetLoss]:
        for at, port in enumerate(self.exported.outputs):
            old, new, errors = before[:, at], after[:, at], None
            if targets is not None and (known := ~np.isnan(targets[:, at])).any():
                errors = _rms((old - targets[:, at])[known]), _rms((new - targets[:, at])[known])
            differences = abs(new - old)
            yield TargetLoss(
                name=port.column.name,
                unit="" if port.column.unit == "%" else port.column.unit,  # It is a fraction.
                difference=_rms(differences),
                worst=float(differences.max()),
                worst_at=float(old[differences.argmax()] + port.offset),
                errors=errors,
            )

    def _error(self, outputs: Doubles, targets: Doubles) -> float:
        known = ~np.isnan(targets)
        if self.exported.classifies:
            return float(np.mean((outputs != targets)[known]))
        return _rms(((outputs - targets) / self.exported.spreads)[known])


def _rms(values: Doubles) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _checked(rows: ArrayLike, width: int) -> Integers:
    array = np.asarray(rows)
    is_whole = array.dtype.kind in "iu" and (array == array.astype(np.int32)).all()
    if not is_whole or array.ndim != 2 or array.shape[1] != width:
        raise DataError(
            f"Expected rows of {width} whole numbers that fit in 32 bits, as inputs_q gives, and "
            f"got {array.dtype} of shape {array.shape}."
        )
    return array.astype(np.int64, "C")


def _interval_reach(exported: ExportModel) -> Doubles | float:
    """How far a bound of an interval may lie from a prediction near zero."""
    reaches = [
        (2 * np.maximum(band.below, band.above) * np.exp(band.limits[1])) ** (1 / band.power)
        for band in exported.bands
    ]
    return np.max(reaches, axis=0, initial=0.0)


def quantize_model(
    exported: ExportModel, *, frugal: bool = True, max_input_bits: Integers | None = None
) -> Quantized:
    """Quantise with the narrowest sums and shortest curve tables that do no harm on probe points.

    If not `frugal`, a regressor is taken to be exact, so that any loss at all is harm.
    """
    schedule = exported.schedule(fixed_point=True)
    if window := exported.window:  # All samples of a channel get one scale.
        bits = input_bits_for(schedule.encoding, SHORT).reshape(window.length, -1)
        max_input_bits = np.tile(bits.min(axis=0), window.length)
    scales = Scales(
        schedule,
        SHORT,
        gives_probabilities=exported.gives_probabilities,
        max_input_bits=max_input_bits,
        output_reach=_interval_reach(exported),
    )
    model = rounded(scales, narrow=False)
    is_small = model.ops["direct"].any()
    has_few_knots = len(model.tables.knots) <= _NEGLIGIBLE_KNOTS * len(model.tables.weights)
    if has_few_knots and not (is_small or exported.is_dynamic):
        return Quantized(exported, model)
    size = max(_SLICE_WORK // 8 // int(model.ops["n_in"] @ model.ops["n_out"]), 16)
    batches = [
        vectors._replace(values=vectors.values[:size]) for vectors in exported.probes(seed=2)
    ]
    expected = [exported.expected(vectors) for vectors in batches]
    error = exported.least_error
    harmless = _HARMLESS_IF_UNKNOWN if error is None else _HARMLESS_SHARE * error
    if exported.classifies:
        harmless = _HARMLESS_TO_CLASSES
    elif not frugal:
        harmless = 0.0

    def difference(candidate: IntegerModel) -> float:
        return Quantized(exported, candidate).loss(batches, expected).difference

    def first_harmless(candidates: Iterable[IntegerModel], most: float) -> IntegerModel:
        goal = max(min(harmless, most), 1.1 * difference(model))
        return next((each for each in candidates if difference(each) <= goal), model)

    if exported.is_dynamic:  # Feedback can magnify every rounding a thousand times.
        short = model
        model = rounded(Scales(schedule, LONG, gives_probabilities=False), narrow=False)
        return Quantized(exported, first_harmless([short], _MAX_FOR_CURVES))
    if is_small and (narrow := rounded(scales, narrow=True)).fits_32_bits:
        model = first_harmless([narrow], _MAX_FOR_BITS)
    return Quantized(exported, first_harmless(map(model.with_detail, DETAILS), _MAX_FOR_CURVES))
