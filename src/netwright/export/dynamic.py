"""A dynamic model as the exporters see it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from netwright.core.arrays import Doubles
from netwright.core.errors import DataError
from netwright.core.models.dynamic import RANGE_MARGIN, WARM_UP, DynamicModel
from netwright.core.models.schema import Column
from netwright.core.networks.cell import Link
from netwright.core.networks.encoding import Encoding
from netwright.core.networks.filtered_cell import FilteredCell
from netwright.core.networks.system import System
from netwright.core.networks.warp import Warp
from netwright.export.dynamic_ends import reading, trimmed, with_measurements, with_outputs
from netwright.export.export_model import (
    HEADROOM,
    ExportModel,
    TestVectors,
    perturbed,
    without_offsets,
)
from netwright.export.ops import Affine, affine, lower
from netwright.export.ports import Port, input_ports, offsets_of
from netwright.export.schedule import Encode, Schedule, Step

_PROBE_STEPS, _PROBE_HORIZONS = 2000, 3
_SUDDEN_STEPS, _MAX_CREEP = 100, 2
_LEARNING = 0.01  # Of a forecaster's noise.
_MEMORIES = (3, 0, 30, 300)  # In steps, of the noise that drives each probe.


@dataclass(frozen=True, eq=False)
class DynamicExport(ExportModel):
    system: System
    encoding: Encoding  # Of the inputs, and then of the outputs.
    model: DynamicModel = field(kw_only=True)
    is_dynamic = True

    @classmethod
    def of(cls, model: DynamicModel, *, single: bool = True) -> Self:
        system, classifies = model.system, model.classifies
        n_in = len(system.input_centres)
        centres = np.r_[system.input_centres, system.output_centres]
        scales = np.r_[system.input_scales, system.output_scales]
        peaks = [each.peaks[[*range(n_in), *each.cell.outputs]] for each in system.members]
        reach, zeros = np.max(peaks, axis=0) * scales, np.zeros(len(centres), np.intp)
        ends = system.unwarped(system.output_centres + np.outer([-1, 1], reach[n_in:]))
        reach[n_in:] = np.maximum(reach[n_in:], abs(ends - system.output_centres).max(axis=0))
        limits = centres - reach, centres + reach
        encoding = Encoding(zeros, centres, 1 / scales, zeros > 0, *limits, np.empty(0))
        names = (*model.inputs.names, *model.output_names)
        columns = [Column(name, unit=model.cell_units.get(name, "")) for name in names]
        ports = _with_ranges(input_ports(columns, encoding, single=single), model.input_range)
        encoding = without_offsets(encoding, offsets_of(ports))
        input_centres, output_centres = np.split(encoding.centres, [n_in])
        offsets = offsets_of(ports[n_in:]).tolist()
        warps = tuple(each.rescaled(by, 1) for each, by in zip(system.warps, offsets, strict=False))
        system = replace(
            system, input_centres=input_centres, output_centres=output_centres, warps=warps
        )
        return cls(ports[:n_in], ports[n_in:], system, encoding, model=model, classifies=classifies)

    @property
    def spreads(self) -> Doubles:
        return self.system.output_scales

    @property
    def rest(self) -> Doubles:
        return self.system.rest.values

    def schedule(self, lanes: int = 1, *, fixed_point: bool = False) -> Schedule:
        schedule = Schedule(
            self.encoding, self.system.output_centres, self.spreads, 0, [], is_dynamic=True
        )
        system, probes = self.system, self.probes(seed=1) if fixed_point else []
        scaling = system.output_centres.tolist(), system.output_scales.tolist()
        warps = list(map(Warp.rescaled, system.warps, *scaling))
        peaks = [
            HEADROOM * np.max([member.peaks, *(self._peaks(member, each) for each in probes)], 0)
            for member in system.members
        ]
        pairs = zip(system.members, peaks, strict=True)
        reach = np.max([own[list(member.cell.outputs)] for member, own in pairs], axis=0)
        schedule, measured = with_measurements(schedule, warps, reach, lanes)
        shares = dict[int, float]()  # Of the signals of each member's outputs, in order.
        for member, share, own in zip(system.members, system.shares.tolist(), peaks, strict=True):
            learning = _learning(member) if self.model.forecasting else member
            schedule, outputs = _with_member(schedule, learning, own, measured, lanes)
            shares |= dict.fromkeys(outputs, share)
        schedule = with_outputs(schedule, shares, warps, reach, lanes)
        is_stateless = not any(member.cell.state for member in system.members)
        return replace(schedule, corrections=[]) if self.classifies or is_stateless else schedule

    def _peaks(self, member: FilteredCell, vectors: TestVectors) -> Doubles:
        """Each signal's largest size on a probe, whose sudden inputs may exceed the recording's.

        The peak of a signal that only drifts away, behind a saturated unit, is capped. Otherwise it
        would lose all its precision in the range that matters.
        """
        cell, inputs = member.cell, self.system.scaled_inputs(vectors.values)
        watched = cell.with_every_signal()
        signals = np.hstack([inputs, watched.loop.run(inputs, member.rest)])
        sizes = np.nan_to_num(abs(signals), posinf=0)
        sudden = np.maximum(sizes[:_SUDDEN_STEPS].max(axis=0), member.peaks)
        return np.minimum(sizes.max(axis=0), _MAX_CREEP * sudden)

    def probes(self, seed: int) -> list[TestVectors]:
        """Runs from rest on slow and fast noise, each until a member leaves its range."""
        rng, n_in, batches = np.random.default_rng(seed), len(self.inputs), []
        lows, highs = self.encoding.lows, self.encoding.highs
        members, forecasting = self.system.members, self.model.forecasting
        reach = np.max([each.peaks[list(each.cell.outputs)] for each in members], axis=0)
        # A forecaster never forgets a rounding, and is not meant to run unmeasured for ever.
        n_steps = _PROBE_HORIZONS * forecasting.horizon if forecasting else _PROBE_STEPS
        for memory in _MEMORIES:
            kept = memory / (memory + 1)
            noise = np.sqrt(1 - kept**2) * rng.standard_normal((n_steps, n_in))
            for step in range(1, n_steps):
                noise[step] += kept * noise[step - 1]
            values = (self.system.input_centres + noise * self.system.input_scales).clip(
                lows[:n_in], highs[:n_in]
            )
            vectors = TestVectors(values.astype(np.float32).astype(np.float64), None, self.rest)
            inputs = self.system.scaled_inputs(vectors.values)
            outputs = np.array([each.run(inputs, each.rest) for each in members])
            inside = (abs(outputs) <= reach).all(axis=(0, 2))
            batches.append(
                vectors._replace(values=vectors.values[: max(np.r_[inside, False].argmin(), 8)])
            )
        return batches

    def read(self, X: Any, y: Any = None) -> TestVectors:
        """With measurements, the first few find the state, and the rest is a free run."""
        model = self.model
        if y is None:
            if not len(values := model.inputs.read(X) - offsets_of(self.inputs)):
                raise DataError("The recording has no samples.")
            return TestVectors(values, None, self.rest)
        if self.classifies:
            from netwright.data.signals import labels_in  # Only given rows need the readers.

            numbers = {label: number for number, label in enumerate(self.classes.tolist())}
            targets = np.array([[numbers.get(label, np.nan)] for label in labels_in(y)[0].tolist()])
        else:
            targets = model.outputs.read(y, gaps=True) - offsets_of(self.outputs)
        values = model.inputs.read(X, len(targets)) - offsets_of(self.inputs)
        if self.classifies:
            return TestVectors(values, targets, self.rest)
        start = max(model.warmup, min(len(values) // 4, WARM_UP))
        if np.isnan(targets[start:]).all():
            raise DataError(
                f"The recording needs measured outputs after its first {start} samples."
            )
        state = self.system.filter(self.system.rest, values[:start], targets[:start])[1]
        return TestVectors(values[start:], targets[start:], state.values)

    def expected(self, vectors: TestVectors) -> Doubles:
        return self.system.run(self.system.rest._replace(values=vectors.states), vectors.values)

    def _with_errors(self, size: float) -> Self:
        members = tuple(
            replace(each, cell=replace(each.cell, weights=perturbed(each.cell.weights, size)))
            for each in self.system.members
        )
        return replace(self, system=replace(self.system, members=members))


def _with_ranges(ports: tuple[Port, ...], input_range: Doubles | None) -> tuple[Port, ...]:
    """The ports with the inputs' ranges in training, in place of the reach of their signals."""
    known = [replace(port, limits=None) for port in ports]
    for at, (low, high) in enumerate([] if input_range is None else input_range.T.tolist()):
        known[at] = replace(known[at], limits=(low, high), margin=RANGE_MARGIN * (high - low))
    return tuple(known)


def _learning(member: FilteredCell) -> FilteredCell:
    """A forecaster whose steady gain goes on learning seasons, where the filter's falls to zero.

    A slow wave hardly moves in a step, so the noise that it is allowed is as much smaller.
    """
    entries, covariance = member.cell.state, member.rest_covariance
    room = np.zeros(len(member.cell.tracked))
    for row, signal in enumerate(member.cell.tracked):
        if Link(signal, 1) in entries:
            at = entries.index(Link(signal, 1))
            has_two = Link(signal, 2) in entries
            room[row] = 1 - (covariance[at, at + 1] / covariance[at, at] if has_two else 0) ** 2
    noise = member.process_noise
    added = _LEARNING * noise.diagonal().max() * np.diag(room)
    return replace(member, process_noise=noise + added, rest_covariance=0 * covariance)


def _with_member(
    schedule: Schedule, member: FilteredCell, peaks: Doubles, measured: int, lanes: int
) -> tuple[Schedule, list[int]]:
    """The schedule with one more cell, and where its outputs are.

    Its signals are inputs, states and stages. States lie oldest first, so that shifting them along
    reads each before it is overwritten. The measurements are the signals from `measured` on.
    """
    cell, start = member.cell, schedule.n_signals
    n_in, n_out = cell.n_inputs, len(cell.outputs)
    now = [Link(signal, 0) for signal in range(cell.n_signals)]
    place = {
        link: at for at, link in enumerate([*now[:n_in], *cell.state[::-1], *now[n_in:]], start)
    }
    size = start + len(place) + lanes - 1
    steps = [Step(Encode(0, n_in), None, start)] if n_in else []
    for (stage, first, _), network in zip(cell.laid_out(), cell.networks(), strict=True):
        op, *more = lower(network)
        assert isinstance(op, Affine) and not more, "A stage is a dense layer and its units."
        weights = op.weights @ reading([place[link] for link in stage.links], size)
        op = replace(op, weights=weights, peaks=peaks[first : first + stage.width])
        steps.append(trimmed(op, place[now[first]]))
    outputs, corrections = [place[now[signal]] for signal in cell.outputs], []
    if cell.state:
        earlier = [place[Link(signal, delay - 1)] for signal, delay in cell.state[::-1]]
        steps.append(trimmed(affine(reading(earlier, size)), start + n_in, in_place=True))
        errors = reading(np.arange(n_out) + measured, size) - reading(outputs, size)
        states = reading([place[link] for link in cell.state[::-1]], size)
        corrected = affine(states + sparse.csr_array(member.gain[::-1]) @ errors)
        corrections = [trimmed(corrected, start + n_in, in_place=True)]
    longer = replace(
        schedule,
        n_signals=size,
        steps=schedule.steps + steps,
        corrections=schedule.corrections + corrections,
        past=schedule.past | {place[link]: place[now[link.signal]] for link in cell.state},
        rest=np.concatenate([schedule.rest, member.rest]),
    )
    return longer, outputs
