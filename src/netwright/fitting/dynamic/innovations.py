"""A plant with a noise model, trained on its errors one step ahead (Ljung's prediction errors).

With the innovations e = y - ŷ, the disturbance is v = (K/D)·e, from past innovations only. It
enters the plant's equation, A·ŷ = B·u + network + v, or is added to its output. Under feedback the
inputs are correlated with the disturbance, so a model without one would take it for their effect.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from netwright.core.arrays import Doubles
from netwright.core.networks.cell import Cell, Link, Stage, lagged, with_outputs_summed
from netwright.core.networks.filtered_cell import FilteredCell
from netwright.core.networks.layers import Activation, Dense, Layer
from netwright.fitting.dynamic import linear_path
from netwright.fitting.dynamic.design import Design, NoiseModel
from netwright.fitting.dynamic.kalman import with_prior
from netwright.fitting.dynamic.objective import SequenceObjective
from netwright.fitting.dynamic.recordings import Recordings
from netwright.fitting.dynamic.regression import least_squares, prefiltered

_SMOOTHINGS = (0.0, 0.5, 0.8, 0.92)  # Poles of the predictors that training may start from.
_FIRST_POLE = 0.95  # Of a disturbance.
_SHUT = 1e3  # Keeps a rectifier at zero, whatever the innovation.
_MAX_FREE_SEGMENTS, _MIN_SEGMENT, _LEAD = 12, 2000, 20
_SENSOR_SHARE, _MIN_VARIANCE = 1e-4, 1e-12  # The innovations include the sensor's noise.


class _Extension:
    """Stages that are added to a cell, and may read each other's past."""

    def __init__(self, cell: Cell, n_new_inputs: int, fed_back: Sequence[int] | None) -> None:
        """New inputs follow the cell's. Its outputs' past is read from `fed_back`, if given."""
        instead = dict(zip(cell.outputs, fed_back or (), strict=False))

        def moved(link: Link) -> Link:
            if link.delay and link.signal in instead:
                return Link(instead[link.signal], link.delay)
            shift = n_new_inputs if link.signal >= cell.n_inputs else 0
            return Link(link.signal + shift, link.delay)

        self._stages = [Stage(tuple(map(moved, each.links)), each.layers) for each in cell.stages]
        self._weights, self._owners = cell.weights, cell.owners
        self._n_inputs, self._next = cell.n_inputs + n_new_inputs, cell.n_signals + n_new_inputs

    def add(
        self, links: Sequence[Link], matrix: Doubles, learns: ArrayLike = False, *units: Layer
    ) -> range:
        """A stage without biases. Returns its signals."""
        width = matrix.shape[1]
        is_free = np.append(np.broadcast_to(learns, matrix.shape), np.zeros(width, bool))
        owners = np.where(is_free, self._owners.max() + np.cumsum(is_free), -1)
        self._stages.append(Stage(tuple(links), (Dense(width), *units)))
        self._weights = np.concatenate([self._weights, matrix.ravel(), np.zeros(width)])
        self._owners, self._next = np.append(self._owners, owners), self._next + width
        return range(self._next - width, self._next)

    def finish(self, outputs: Sequence[int]) -> Cell:
        stages = tuple(self._stages)
        return Cell(self._n_inputs, stages, tuple(outputs), self._weights, self._owners)


class Disturbance(NamedTuple):
    """v = Σ poles·(past v) + Σ (past e)·gains, with a row or a matrix for each delay."""

    poles: Doubles
    gains: Doubles

    @property
    def radius(self) -> float:
        roots = [np.roots(np.append(1, -each)) for each in self.poles.T]
        return float(np.abs(roots).max(initial=0))


@dataclass(frozen=True, eq=False)
class NoisyPlant:
    design: Design
    cell: Cell  # A NARX. With increments it gives changes, in units of `scales`.
    strengths: Doubles  # Of the penalty on its parameters.
    scales: Doubles
    disturbance: Disturbance

    @property
    def noise(self) -> NoiseModel:
        assert self.design.noise is not None
        return self.design.noise

    @functools.cached_property
    def alone(self) -> Cell:
        """The plant without its disturbance."""
        return with_outputs_summed(self.cell, self.scales) if self.design.increments else self.cell

    def _with_disturbance(self, n_new_inputs: int, n_gate_signals: int) -> tuple[_Extension, range]:
        """The stages that compute ŷ from the plant and its disturbance, and the signals of ŷ.

        The caller must add `n_gate_signals` more signals, and then the innovations.
        """
        cell, (poles, gains), noise = self.cell, self.disturbance, self.noise
        p, first = len(cell.outputs), cell.n_signals + n_new_inputs
        v, corrected, one = range(first, first + p), range(first + p, first + 2 * p), np.eye(p)
        first_innovation = first + (2 + self.design.increments) * p + n_gate_signals
        e = range(first_innovation, first_innovation + p)
        whole = _Extension(cell, n_new_inputs, None if noise.at_output else corrected)

        links = [link for delay in range(len(poles)) for link in lagged(v, delay + 1)]
        links += [link for delay in range(len(gains)) for link in lagged(e, delay + 1)]
        learns = np.vstack([*[one * (not noise.drifts)] * len(poles), *np.ones_like(gains)])
        whole.add(links, np.vstack([*map(np.diag, poles), *gains]), learns > 0)
        outputs: Sequence[int] = [signal + n_new_inputs for signal in cell.outputs]
        if not noise.at_output:
            outputs = whole.add(lagged([*outputs, *v], 0), np.vstack([one, one / self.scales]))
        if self.design.increments:
            sums = range(
                first_innovation - n_gate_signals - (1 + noise.at_output) * p, first_innovation
            )
            links = [*lagged(outputs, 0), *lagged(sums[:p], 1)]
            outputs = whole.add(links, np.vstack([one * self.scales, one]))
        if noise.at_output:
            outputs = whole.add(lagged([*outputs, *v], 0), np.vstack([one, one]))
        return whole, range(outputs[0], outputs[-1] + 1)

    def predictor(self, *, has_gaps: bool) -> Cell:
        """The one-step predictor. It also reads the measured outputs, and flags for any gaps."""
        n_inputs, p = self.cell.n_inputs, len(self.cell.outputs)
        one, measured = np.eye(p), range(n_inputs, n_inputs + p)
        if not has_gaps:
            whole, outputs = self._with_disturbance(p, n_gate_signals=0)
            whole.add(lagged([*measured, *outputs], 0), np.vstack([one, -one]))
            return whole.finish(outputs)
        # An innovation is the difference of two ReLUs, which a missing sample forces to zero.
        whole, outputs = self._with_disturbance(2 * p, n_gate_signals=2 * p)
        gate = np.block([[one, -one], [-_SHUT * one, -_SHUT * one], [-one, one]])
        links = lagged([*range(n_inputs, n_inputs + 2 * p), *outputs], 0)
        halves = whole.add(links, gate, False, Activation("relu"))
        whole.add(lagged(halves, 0), np.vstack([one, -one]))
        return whole.finish(outputs)

    def with_parameters(self, parameters: Doubles) -> "NoisyPlant":
        """The plant with its predictor's parameters. Any that follow those are ignored."""
        (poles, gains), at = self.disturbance, len(self.strengths)
        cell = self.cell.with_parameters(parameters[:at])
        if not self.noise.drifts:
            poles, at = parameters[at : at + poles.size].reshape(poles.shape), at + poles.size
        gains = parameters[at : at + gains.size].reshape(gains.shape)
        return replace(self, cell=cell, disturbance=Disturbance(poles, gains))

    def objective(self, data: Recordings) -> SequenceObjective:
        """The error one step ahead on these spans, which must leave room for the lags."""
        is_gap = np.isnan(data.outputs)
        cell, n_inputs = self.predictor(has_gaps=bool(is_gap.any())), self.cell.n_inputs
        inputs = np.hstack([data.inputs, data.interpolated, is_gap])[:, : cell.n_inputs].copy()
        segments = data.segments(max(_MIN_SEGMENT, data.n_samples // 8))
        is_free = len(segments) <= _MAX_FREE_SEGMENTS
        if not is_free:
            lengths = segments["end"] - segments["first"]
            segments["scored"] += np.minimum(_LEAD, lengths // 3)
        # The plant's own past starts as measured, and that of the disturbance at zero.
        p, first = len(cell.outputs), self.cell.n_signals + cell.n_inputs - n_inputs
        own = data.changes[0].outputs * (data.changes[1] / self.scales)
        own = own if self.design.increments else data.interpolated
        past = dict(enumerate(data.inputs.T))
        past |= zip(itertools.count(first - p if self.noise.at_output else first + p), own.T)
        if self.design.increments:
            past |= zip(
                itertools.count(first + (2 - self.noise.at_output) * p), data.interpolated.T
            )
        starts = np.zeros((len(segments), len(cell.state)))
        for entry, (signal, delay) in enumerate(cell.state):
            if signal in past:
                starts[:, entry] = np.nan_to_num(past[signal][segments["first"] - delay])
        strengths = np.pad(self.strengths, (0, len(cell.parameters) - len(self.strengths)))
        known = Recordings(inputs, _without_first_after_gaps(data.outputs), data.spans)
        return SequenceObjective(cell, known, segments, starts, strengths, free_starts=is_free)

    def filtered(self, data: Recordings, covariance: Doubles) -> FilteredCell:
        """The model to store, in which the innovations are the Kalman filter's process noise."""
        p, (whole, expected) = len(self.cell.outputs), self._with_disturbance(0, n_gate_signals=0)
        e_and_y = whole.add(lagged(expected, 0), np.eye(p, 2 * p, p))
        cell = whole.finish(e_and_y[p:])
        mixing = sum(np.equal.outer(cell.tracked, e_and_y[at : at + p]) * 1.0 for at in (0, p))
        covariance = covariance + _MIN_VARIANCE * np.eye(p)
        member = replace(
            FilteredCell.untrained(cell),
            process_noise=mixing @ covariance @ np.transpose(mixing),
            measurement_noise=np.maximum(_SENSOR_SHARE * covariance.diagonal(), _MIN_VARIANCE),
        )
        first = self.cell.n_signals
        wandering = [*range(first, first + p)] if self.noise.drifts else []
        if self.design.increments:
            first += (2 - self.noise.at_output) * p
            wandering += range(first, first + p)
        return with_prior(member, data, wandering)


def _without_first_after_gaps(outputs: Doubles) -> Doubles:
    """Leave the sample after each gap unscored, unless that would leave too few.

    The controller saw the sample that the log lost, so the input is correlated with the next error.
    """
    is_gap = np.isnan(outputs)
    is_unfit = is_gap | np.roll(is_gap, 1, axis=0)
    return outputs if is_unfit.mean() > 0.6 else np.where(is_unfit, np.nan, outputs)


def _polynomial(root: float, degree: int, size: int = 0) -> Doubles:
    """(1 - root·q⁻¹) to that power, with zeros up to `size` coefficients."""
    coefficients = np.atleast_1d(np.poly([root] * degree))
    return np.append(coefficients, np.zeros(max(size - degree - 1, 0)))


def linear_start(design: Design, data: Recordings, rng: np.random.Generator) -> NoisyPlant:
    """A linear plant to start training from.

    For a fixed C = A·D + K the rest is linear least squares, so the best of a few C is taken.
    """
    noise, p = design.noise, data.outputs.shape[1]
    assert noise is not None
    own, scales = data.changes if design.increments else (data, np.ones(p))
    lags = design.output_lags(p)
    n_gains = max(max(each, default=0) for each in lags) + design.increments + noise.order
    n_gains = max(n_gains, 1)
    links, samples = linear_path.measured_links(design, p), data.samples
    signals, delays = np.array(links, np.intp).T
    d = _polynomial(_FIRST_POLE, min(noise.order, 1), noise.order + 1)
    both = np.hstack([own.inputs, np.nan_to_num(own.interpolated)])

    def fitted(c: Doubles) -> tuple[float, Doubles, Doubles]:
        filtered = prefiltered(both, d, c)
        table = filtered[samples[:, None] - delays, signals]
        table = np.c_[table, np.full(len(table), d.sum() / c.sum())]
        slopes = least_squares(table, targets := filtered[samples, -p:])
        return float(np.log(np.mean((targets - table @ slopes) ** 2, 0) + 1e-30).sum()), slopes, c

    choices = (_polynomial(root, min(n_gains, 3), n_gains + 1) for root in _SMOOTHINGS)
    _, slopes, c = min(map(fitted, choices), key=lambda each: each[0])
    untrained = linear_path.narx(design, own, rng, slopes)
    d = _polynomial(1.0, 1) if noise.drifts else d
    if noise.at_output:
        gains = (_polynomial(0.6, noise.order) - d)[1:, None, None] * np.eye(p)
    else:
        a = np.zeros((n_gains + 1, p, p))  # Delay, from, to.
        a[0] = np.eye(p)
        for (signal, delay), row in zip(links, slopes, strict=False):
            if (output := signal - data.inputs.shape[1]) >= 0:
                a[delay, output] = -row * scales / scales[output]
        factor = np.convolve(d, _polynomial(1.0, design.increments))
        a_times_d = sum(each * np.roll(a, at, axis=0) for at, each in enumerate(factor))
        gains = (c[:, None, None] * np.eye(p) - a_times_d)[1:]
    disturbance = Disturbance(np.repeat(-d[1:, None], p, axis=1), gains)
    return NoisyPlant(design, untrained.cell, untrained.strengths, scales, disturbance)


def network_start(
    design: Design, linear: NoisyPlant, data: Recordings, rng: np.random.Generator
) -> NoisyPlant:
    """The linear plant with hidden units added, whose output weights are zero."""
    own = data.changes[0] if design.increments else data
    cell, strengths = linear_path.narx(design, own, rng, linear_path.slopes_of(linear.cell))
    return replace(linear, design=design, cell=cell, strengths=design.strength * strengths)


def resting_at(linear: NoisyPlant, inputs: Doubles, outputs: Doubles) -> NoisyPlant:
    """The linear plant with its biases frozen so that these values are a steady state."""
    cell, p = linear.cell, len(outputs)
    own = np.zeros(p) if linear.design.increments else outputs
    signals = [signal for signal, _ in linear_path.measured_links(linear.design, p)]
    biases = own - np.append(inputs, own)[signals] @ linear_path.slopes_of(cell)[:-1]
    weights = np.append(cell.weights[:-p], biases)
    owners = np.append(cell.owners[:-p], np.full(p, -1))
    cell = replace(cell, weights=weights, param_index=owners)
    return replace(linear, cell=cell, strengths=linear.strengths[:-p])
