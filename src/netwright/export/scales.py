"""What one count of each integer signal is worth, and so what each weight is in counts."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.networks.activations import EXP_KNEE, EXP_TOP, FixedCurve
from netwright.core.networks.encoding import Encoding
from netwright.engine.kernels.integers import BOWL_SHIFT, LIMIT, ONE, UNIT, Integers
from netwright.export.curves import FIXED_CURVES
from netwright.export.ops import Affine, SlidingWindow
from netwright.export.schedule import Encode, Schedule, Step

SHORT, LONG = 2**15 - 1, 2**23 - 1  # The most that a signal or a weight may count.
_LONG_HEADROOM = 4  # Feedback can carry a signal far, and long ones have bits to spare.
_MARGIN = 0.25  # Of an input's range in training, allowed on either side before it saturates.
_MAX_BITS = 100  # Either way, so that a float can hold every scale.
_MAX_DROP = 15  # With more, a signal's potential would pass its limit.
_DATE_BITS = 11  # For a day: 42 seconds, over more than 2,000 years.
_TINY = 1e-30  # The scale of a signal that is always zero.


class ScaledAffine(NamedTuple):
    """An affine op from counts of its inputs to counts of its potentials, not yet rounded."""

    weights: sparse.csr_array
    biases: Doubles
    curve: FixedCurve
    drop: int  # Bits that the last rounding takes off.
    gains: Doubles | None = None  # Of exp units, in counts before that rounding.


class _SignalFormat(NamedTuple):
    """What one count is worth in an op's potentials and in its outputs."""

    curve: FixedCurve
    drop: int
    potentials: Doubles
    outputs: Doubles


def _bits_for(peaks: Doubles, most: int) -> Integers:
    bits = np.floor(np.log2(most / np.where(peaks > 0, peaks, most)))
    if not (abs(bits) <= _MAX_BITS).all():
        raise NetwrightError("The model's numbers are too large or small for C. Change the units.")
    return bits.astype(np.int64)


def input_bits_for(encoding: Encoding, most: int, *, alike: bool = False) -> Integers:
    """The finest scale that holds each input, as a power of two.

    `alike` gives the pixels of a channel one scale, which a sliding kernel needs.
    """
    low, high, centre, gain = encoding.lows, encoding.highs, encoding.centres, encoding.gains
    reach = np.maximum(high - centre, centre - low) + _MARGIN * (high - low)
    reach = np.where(reach > 0, reach, np.divide(2, gain, out=abs(centre), where=gain > 0))
    if alike:
        channel = np.unique(gain, return_inverse=True)[1]
        np.maximum.at(widest := np.zeros_like(reach), channel, reach)
        reach = widest[channel]
    reach *= _LONG_HEADROOM if most == LONG else 1
    reach = np.maximum(reach, abs(centre) * most / (LIMIT // 4))  # So that the centre fits too.
    return np.where(encoding.n_codes, 0, _bits_for(reach, most))


def _value_bounds(op: Affine, potentials: Doubles) -> Doubles:
    """The most that unbounded units can give, from the most that their potentials can be."""
    if op.curve == "exp":
        return op.gain * EXP_TOP * (1 + np.maximum(potentials - EXP_KNEE, 0))
    if op.curve == "bowl":
        is_plain = np.arange(len(potentials)) < op.n_plain
        return np.where(is_plain, potentials, potentials * np.tanh(potentials / 2))
    return op.gain * potentials


def _linear(outputs: Doubles, name: str = "linear") -> _SignalFormat:
    """For units without a range of their own, whose outputs may have any scale."""
    potentials = np.full_like(outputs, 1 / UNIT) if name == "exp" else outputs / 2
    return _SignalFormat(FIXED_CURVES[name], 1, potentials, outputs)


def _format(op: Affine, bounds: Doubles, most: int) -> _SignalFormat:
    curve = FIXED_CURVES[op.curve]
    if not np.isscalar(op.peaks):  # A noise model's unit has no weights: corrections set it.
        bounds = np.where((bounds > 0) | np.isinf(op.peaks), bounds, np.inf)
    peaks = np.minimum(bounds, op.peaks * (_LONG_HEADROOM if most == LONG else 1))
    if np.isscalar(op.peaks) and not op.n_plain:  # A vote or a pool may compare the units.
        peaks = np.full_like(peaks, peaks.max())
    scales, ones = np.maximum(peaks / most, _TINY), np.ones_like(peaks)
    plain = np.arange(len(peaks)) < op.n_plain
    if curve.form == "EXP":
        return _linear(np.maximum(scales, EXP_TOP / most), "exp")
    if curve.form == "BOWL":
        count = 2**BOWL_SHIFT / UNIT**2 / curve.inner
        drop = int(np.clip(np.ceil(np.log2(scales[~plain].max() / count)), 1, _MAX_DROP))
        potentials = np.where(plain, scales / 2**drop, 1 / UNIT / curve.inner)
        return _SignalFormat(curve, drop, potentials, np.where(plain, scales, count * 2**drop))
    if curve.outer:
        drop = 2 if curve.form == "LOGISTIC" else 1
        potentials = np.where(plain, scales / 2, 1 / UNIT / curve.inner)
        return _SignalFormat(
            curve, drop, potentials, np.where(plain, scales, curve.outer * 2 / UNIT)
        )
    if curve.form == "SILU" and peaks.max() < LIMIT / UNIT:  # Beyond, it is as good as ReLU.
        drop = max(1, int(np.ceil(np.log2(scales.max() * UNIT))))
        return _SignalFormat(curve, drop, ones / UNIT, ones * 2**drop / UNIT)
    return _linear(scales, "linear" if curve.form == "LINEAR" else "relu")


def _in_counts(
    weights: sparse.csr_array, biases: Doubles, gains: Doubles, form: _SignalFormat
) -> ScaledAffine:
    """The gains go into the weights, except those of exp units, which come after the curve."""
    after = None
    if form.curve.form == "EXP":
        after = gains * EXP_TOP * 2**form.drop / form.outputs
        biases, gains = biases - EXP_KNEE, np.ones(1)
    weights.data *= (gains / form.potentials).repeat(np.diff(weights.indptr))
    return ScaledAffine(weights, biases / form.potentials, form.curve, form.drop, after)


class Scales:
    """A signal's value is its offset + its scale·count. An input or output is value·2**bits.

    `max_input_bits` makes inputs coarser than they need be, and `output_reach` is a size that the
    outputs' scales must allow, whatever the network gives.
    """

    def __init__(
        self,
        schedule: Schedule,
        most: int,
        *,
        gives_probabilities: bool,
        max_input_bits: Integers | None = None,
        output_reach: Doubles | float = 0.0,
    ) -> None:
        self.schedule, self.most, self.gives_probabilities = schedule, most, gives_probabilities
        self.steps, encoding = schedule.steps + schedule.corrections, schedule.encoding
        slides = any(
            isinstance(op, SlidingWindow) or (isinstance(op, Affine) and op.window is not None)
            for op in (step.op for step in self.steps)
        )
        self.input_bits = input_bits_for(encoding, most, alike=slides)
        if max_input_bits is not None:
            self.input_bits = np.minimum(self.input_bits, max_input_bits)
        is_number = encoding.n_codes == 0
        counts, gains = np.exp2(-self.input_bits[is_number]), encoding.gains[is_number]
        # A date with waves comes in finer than its trend is kept, so that they see the minute.
        own_bits, dated = self.input_bits.copy(), encoding.wave_columns
        self.input_bits[dated] = np.maximum(own_bits[dated], _DATE_BITS)
        self.input_drops = (self.input_bits - own_bits)[is_number]
        self.centres = np.rint(encoding.centres[is_number] / counts)
        roundings = (self.centres * counts - encoding.centres[is_number]) * gains
        others = np.zeros(encoding.n_features - len(gains))
        # Two rows, of scales and of offsets. A state's scale is infinite until it is known.
        self._features = np.array(
            [np.r_[gains * counts, others + 1 / ONE], np.r_[roundings, others]]
        )
        self._signals = np.tile([[np.inf], [0.0]], schedule.n_signals)

        formats, bounds = self._own_formats()
        self._signals[:, list(schedule.past)] = self._signals[:, list(schedule.past.values())]
        self.states = {at: max(self._signals[0, at], _TINY) for at in schedule.past}
        if schedule.is_dynamic:  # Outputs and measurements then have the same scale.
            self.output_bits = self.input_bits[-len(bounds) :]
        elif gives_probabilities:
            self.output_bits = np.full(len(bounds), 16)
        else:
            self.output_bits = _bits_for(np.maximum(bounds, output_reach), LIMIT // 4)
        self.units = self._all_units(formats)

    def _reads(self, step: Step, op: Affine) -> tuple[sparse.csr_array, Doubles]:
        """The op's weights for one count of each input, and its biases."""
        scales, offsets = self._features if step.source is None else self._signals[:, step.source :]
        if op.window:
            corners = np.arange(len(op.biases))[:, None] * op.window.strides.plane_step
            return sparse.csr_array(op.weights * scales[corners + op.window.places]), op.biases
        weights = op.weights.copy()
        weights.data *= scales[weights.indices]
        return weights, op.biases + op.weights @ offsets[: weights.shape[1]]

    def _write(self, step: Step, form: _SignalFormat | None) -> None:
        """Note the scales of the signals that the step writes."""
        if step.target is None or step.in_place:
            return
        op, written = step.op, self._signals[:, step.target : step.target + step.op.n_out]
        if isinstance(op, Encode):
            written[:] = self._features[:, op.first : op.first + op.n_out]
            return
        scales = form.outputs if form else np.array([1 / ONE])
        if isinstance(op, SlidingWindow):
            corners = np.arange(op.strides.planes) * op.strides.plane_step
            scales = self._signals[0, step.source :][corners]
        written[0], written[1] = scales.repeat(op.n_out // len(scales)), 0

    def _own_formats(self) -> tuple[list[_SignalFormat | None], Doubles]:
        """Of the steps that write new signals; and the most that each output can ever be."""
        formats, output_bounds = [], abs(self.schedule.centres)
        for step in self.steps:
            form = None
            if isinstance(step.op, Affine) and not step.in_place:
                weights, biases = self._reads(step, step.op)
                bounds = _value_bounds(step.op, abs(weights).sum(axis=1) * self.most + abs(biases))
                if step.target is None:
                    output_bounds = output_bounds + abs(self.schedule.scales) * bounds
                else:
                    form = _format(step.op, bounds, self.most)
            self._write(step, form)
            formats.append(form)
        return formats, output_bounds

    def _all_units(self, formats: list[_SignalFormat | None]) -> list[ScaledAffine | None]:
        found: list[ScaledAffine | None] = []
        centres = self.schedule.centres  # The first member brings them.
        for step, form in zip(self.steps, formats, strict=True):
            units = None
            if isinstance(step.op, Affine):
                (weights, biases), gains = self._reads(step, step.op), np.ones(1)
                if step.target is None:
                    form = _linear(np.exp2(-self.output_bits), step.op.curve)
                    gains = self.schedule.scales * step.op.gain
                    if step.op.curve != "exp":
                        biases, centres = biases * gains + centres, 0 * centres
                elif form is None:
                    scales, offsets = self._signals[:, step.target : step.target + step.op.n_out]
                    form, biases = _linear(np.maximum(scales, _TINY)), biases - offsets
                units = _in_counts(weights, biases, gains, form)
            self._write(step, form)
            found.append(units)
        return found
