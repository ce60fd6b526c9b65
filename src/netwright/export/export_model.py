"""What the exporters need of a model, whether it predicts rows or steps through time.

Values here are those of the exported code: columns in order, less their offsets.
"""

import functools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import DataError, NetwrightError
from netwright.core.metrics import decide, softmax
from netwright.core.models.dynamic import DynamicModel
from netwright.core.models.intervals import Boxes, Intervals
from netwright.core.models.schema import Column
from netwright.core.models.table import TableModel
from netwright.core.networks.cycles import angles
from netwright.core.networks.encoding import Encoding
from netwright.core.networks.graph import Graph, measure_peaks
from netwright.core.text import quoted
from netwright.data.windows import Window
from netwright.export.ops import Op, lower
from netwright.export.ports import Port, input_ports, offsets_of, port_for, spreads_of
from netwright.export.rewriting import ending_in_link, without_opposite_units
from netwright.export.schedule import Schedule, ensemble_steps

HEADROOM = 2.0  # How far beyond its size in training a signal may grow before it saturates.
_EXAMPLE_CELLS = 64
_PROBE_CELLS, _MIN_PROBES, _MAX_PROBES = 2**17, 128, 1024


class TestVectors(NamedTuple):
    """Rows to run a model on. A dynamic model takes them as steps, from these states."""

    values: Doubles
    targets: Doubles | None = None  # For a classifier, a column of class numbers.
    states: Doubles = np.empty(0)


@dataclass(frozen=True, eq=False)
class IntervalBand:
    """One pair of bounds around each prediction. A row's interval spans all that apply to it.

    With s = exp(clip(spread(inputs, predictions), *limits)), the bounds are prediction - below·s
    and prediction + above·s. With a power p under 1, and c = max(prediction + offset, 0)ᵖ, they are
    max(c - below·s, 0)^(1/p) - offset and (c + above·s)^(1/p) - offset.
    """

    spread: "TableExport"  # It reads the inputs and then the outputs, each less its offset.
    limits: Doubles  # A row of lows and a row of highs.
    below: Doubles
    above: Doubles
    power: float
    unless_in: Boxes | None  # The rows to which it does not apply. The first band applies to all.


@dataclass(frozen=True, eq=False)
class ExportModel(ABC):
    """A model as every exporter sees it: its inputs, its outputs and the steps between them."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]  # For a classifier, one for each class.
    model: TableModel | DynamicModel | None = field(default=None, kw_only=True)  # Or a bare graph.
    classifies: bool = field(default=False, kw_only=True)
    coverage: float | None = field(default=None, kw_only=True)  # Of the intervals, if it has any.
    bands: tuple[IntervalBand, ...] = field(default=(), kw_only=True)
    is_dynamic: ClassVar[bool] = False

    @property
    def bound_floors(self) -> Doubles | None:
        """The least that each lower bound may be, if the targets cannot be negative."""
        is_floored = isinstance(self.model, TableModel) and self.model.non_negative
        return 0.0 - offsets_of(self.outputs) if is_floored else None

    @functools.cached_property
    def window(self) -> Window | None:
        """The window of a sensor log that the inputs are, if they are one."""
        return Window.of(self.model.schema) if isinstance(self.model, TableModel) else None

    @property
    def sample_time(self) -> float | None:
        return self.model.sample_time if isinstance(self.model, DynamicModel) else None

    @property
    def trusted_ranges(self) -> Doubles:
        """A row of lows and a row of highs. An input beyond either is outside the training range.

        A missing value is not outside, and a range that is not known is infinite.
        """
        return np.array([port.trusted_range for port in self.inputs]).reshape(-1, 2).T

    @property
    def gives_probabilities(self) -> bool:
        return self.classifies and not self.is_dynamic

    @property
    def costs(self) -> Doubles | None:
        return self.model.costs if isinstance(self.model, TableModel) else None

    @property
    def relative_costs(self) -> Doubles | None:
        """The cost matrix divided by its largest entry, which any number format can hold."""
        return None if self.costs is None else self.costs / (abs(self.costs).max() or 1)

    @property
    def exposure(self) -> str | None:
        """The name of the exposure column, if the outputs are rates."""
        return self.model.exposure if isinstance(self.model, TableModel) else None

    @property
    def classes(self) -> NDArray[Any]:
        assert self.model is not None and self.model.classes is not None
        return self.model.classes

    @property
    def recipe(self) -> str:
        return str(self.model.report.description) if self.model else ""

    @property
    def own_error(self) -> float | None:
        """The model's error out of sample, as a share of the targets' spread, if that is known."""
        if self.model is None or self.classifies:
            return None
        validations = [self.model.report.validation]
        if isinstance(self.model, TableModel):  # The rows that it predicts best must not suffer.
            validations += self.model.report.other_validations
        scores = [each.score for each in validations if each.score is not None]
        return max(1 - max(scores), 0) ** 0.5 if scores else None

    @property
    def rate_note(self) -> str:
        """What the outputs are, if the model has an exposure."""
        if self.exposure is None:
            return ""
        name = quoted(self.exposure)
        return f"The output is a rate, for each unit of {name}. Multiply it by that for a total."

    @property
    def least_error(self) -> float | None:
        """`own_error`, or else the error in training, which is seldom more."""
        losses = self.model.report.history.get("loss", ()) if self.model else ()
        if self.own_error is None and np.isfinite(losses).any():
            return math.sqrt(2 * max(np.nanmin(losses), 0))
        return self.own_error

    @property
    def rest(self) -> Doubles:
        """The states from which a dynamic model starts."""
        return np.empty(0)

    def examples(self) -> TestVectors:
        """A few synthetic rows for the self-test, so that no training row is needed."""
        vectors, count = self.probes(seed=3)[0], _EXAMPLE_CELLS // max(len(self.inputs), 1)
        return vectors._replace(values=np.nan_to_num(vectors.values[: np.clip(count, 2, 8)]))

    def needs_double(self, tolerance: float) -> bool:
        """Whether the rounding of single precision could move the outputs by so much."""
        rounded = self._with_errors(2.0**-23)
        moves = (abs(rounded.expected(each) - self.expected(each)) for each in self.probes(seed=4))
        if self.is_dynamic:
            tolerance /= 5  # Real runs are longer than probes.
        return any((each > tolerance * self.spreads).any() for each in moves)

    def decide(self, outputs: Doubles) -> Indices:
        """Each row's class number. Only a model that gives probabilities can have costs."""
        with np.errstate(divide="ignore"):
            return decide(outputs if self.costs is None else np.log(outputs), self.costs)

    @property
    @abstractmethod
    def spreads(self) -> Doubles:
        """The standard deviation of each output, or a stand-in for it that is never zero."""

    @abstractmethod
    def schedule(self, lanes: int = 1, *, fixed_point: bool = False) -> Schedule:
        """The model as steps, each with room to write a whole multiple of `lanes` signals.

        For `fixed_point`, the ops also record how large their outputs grow.
        """

    @abstractmethod
    def probes(self, seed: int) -> list[TestVectors]:
        """Probe points: synthetic rows that resemble those of training."""

    @abstractmethod
    def read(self, X: Any, y: Any = None) -> TestVectors:
        """The user's own rows."""

    @abstractmethod
    def expected(self, vectors: TestVectors) -> Doubles:
        """The outputs in Python."""

    @abstractmethod
    def _with_errors(self, size: float) -> Self:
        """The model with each weight off by about that fraction, as rounding would leave it."""


def perturbed(weights: Any, size: float) -> Doubles:
    """Weights with random relative errors. Those in single precision are already rounded."""
    if weights.dtype == np.float32:
        return weights
    return weights * np.random.default_rng(0).normal(1, size, len(weights))


def without_offsets(encoding: Encoding, offsets: Doubles) -> Encoding:
    """The encoding for columns less their offsets. One that is never read is moved to zero."""
    parts = encoding.centres, encoding.lows, encoding.highs
    centres, lows, highs = (np.where(encoding.gains > 0, part - offsets, 0) for part in parts)
    waves = encoding.waves
    if waves is not None:
        phases = angles(waves, offsets[encoding.wave_columns]) / (2 * np.pi) % 1
        waves = np.column_stack([waves[:, :-1], phases])
    return replace(encoding, centres=centres, lows=lows, highs=highs, waves=waves)


def _as_samples(ports: tuple[Port, ...], n_channels: int, margin: float) -> tuple[Port, ...]:
    """The ports of a window, where all samples of a channel have one offset."""
    return tuple(
        replace(
            port,
            offset=ports[at % n_channels].offset,
            margin=margin * float(np.ptp(port.limits or 0)),
        )
        for at, port in enumerate(ports)
    )


@dataclass(frozen=True, eq=False)
class TableExport(ExportModel):
    graph: Graph
    model: TableModel | None = field(default=None, kw_only=True)

    @classmethod
    def of(
        cls, graph: Graph, *, classifies: bool, model: TableModel | None = None, single: bool = True
    ) -> Self:
        """`single` is for code that takes and gives single precision, and so may need offsets."""
        columns = [Column("", categories=("",) * count) for count in graph.encoding.n_codes]
        names = [""] * len(graph.centres)
        if model is not None:
            columns, names = list(model.schema.columns), list(model.output_names)
        inputs = input_ports(columns, graph.encoding, single=single)
        if model is not None and (window := Window.of(model.schema)):
            inputs = _as_samples(inputs, len(window.channels), model.range_margin)
        spreads = abs(graph.scales) if single and not classifies else np.zeros_like(graph.scales)
        outputs = tuple(map(port_for, map(Column, names), graph.centres.tolist(), spreads.tolist()))
        return cls._between(inputs, outputs, graph, classifies=classifies, model=model)

    @classmethod
    def _between(
        cls, inputs: tuple[Port, ...], outputs: tuple[Port, ...], graph: Graph, **parts: Any
    ) -> Self:
        encoding = without_offsets(graph.encoding, offsets_of(inputs))
        shifted = replace(graph, encoding=encoding, centres=graph.centres - offsets_of(outputs))
        shifted = shifted.with_peaks(graph.peaks) if graph.peaks else shifted
        return cls(inputs, outputs, shifted, **parts)

    def with_intervals(self, coverage: float) -> Self:
        model = self.model
        assert model is not None
        if self.classifies:
            raise NetwrightError(
                "A classifier gives probabilities, and has no intervals. Leave out `interval=`."
            )
        bands = [self._band(model.required_intervals(), coverage, None)]
        for novelty in model.novelties:
            columns, lows, highs = novelty.known.boxes()
            offsets = offsets_of(self.inputs)[columns]
            known = Boxes(columns, lows - offsets, highs - offsets)
            bands.append(self._band(novelty.intervals, coverage, known))
        return replace(self, coverage=coverage, bands=tuple(bands))

    def _band(self, intervals: Intervals, coverage: float, known: Boxes | None) -> IntervalBand:
        logarithms = tuple(Port(port.column) for port in self.outputs)
        spread = self._between(self.inputs + self.outputs, logarithms, intervals.spread)
        below, above = intervals.quantiles_at(coverage)
        return IntervalBand(spread, intervals.limits, below, above, intervals.power, known)

    def expected_bounds(self, vectors: TestVectors) -> tuple[Doubles, Doubles]:
        """The ends of the intervals in Python."""
        assert self.model is not None and self.coverage is not None
        values, offsets = vectors.values + offsets_of(self.inputs), offsets_of(self.outputs)
        low, high = self.model.bounds(values, self.expected(vectors) + offsets, self.coverage)
        return low - offsets, high - offsets

    @property
    def spreads(self) -> Doubles:
        scales, centres = abs(self.graph.scales), abs(self.graph.centres)
        spreads = np.where(scales > 0, scales, np.where(centres > 0, centres, 1))
        return np.ones_like(spreads) if self.classifies else spreads

    def chains(self, *, measured: bool = False) -> list[list[Op]]:
        networks, weights = self.graph.terms()
        peaks: list[Doubles | None] = [None] * len(networks)
        if measured:  # A linear path puts a clamp first, which has no peak.
            n_clamps = len(networks) - len(self.graph.members)
            peaks[: len(self._peaks)] = [np.pad(each, (n_clamps, 0)) for each in self._peaks]
        return list(map(lower, networks, peaks, weights))

    def schedule(self, lanes: int = 1, *, fixed_point: bool = False) -> Schedule:
        graph = self.graph
        chains = self.chains(measured=fixed_point)
        if fixed_point:
            chains = list(map(without_opposite_units, chains))
            if not graph.centres.any() and (graph.scales >= 0).all():
                chains = list(map(ending_in_link, chains))
        layout = ensemble_steps(chains, graph.encoding.n_features, lanes, fixed_point=fixed_point)
        return Schedule(graph.encoding, graph.centres, graph.scales, *layout)

    @functools.cached_property
    def _peaks(self) -> list[Any]:
        """Each layer's largest output, in the fit and on probes with a column at its extreme."""
        graph, encoding = self.graph, self.graph.encoding
        (probes,), spreads = self.probes(seed=1), spreads_of(encoding)
        reaches = np.divide(
            encoding.highs - encoding.lows, spreads, out=0 * spreads, where=spreads > 0
        )
        longest = np.argsort(-reaches)[: len(probes.values) // 4]
        rows = np.arange(len(longest))
        probes.values[rows, longest] = encoding.lows[longest]
        probes.values[rows + len(rows), longest] = encoding.highs[longest]
        features = encoding.encode(probes.values, np.arange(len(probes.values)), np.float64)
        found = [measure_peaks(member, features) for member in graph.members]
        if graph.peaks is None:  # Real inputs act together, and so reach further than random ones.
            return [2 * HEADROOM * each for each in found]
        return [HEADROOM * np.maximum(*both) for both in zip(found, graph.peaks, strict=True)]

    def probes(self, seed: int) -> list[TestVectors]:
        rng, encoding = np.random.default_rng(seed), self.graph.encoding
        width, lows, highs = len(self.inputs), encoding.lows, encoding.highs
        shape = (np.clip(_PROBE_CELLS // width, _MIN_PROBES, _MAX_PROBES), width)
        is_central = (lows <= encoding.centres) & (encoding.centres <= highs)
        centres = np.where(is_central, encoding.centres, (lows + highs) / 2)
        values = rng.normal(centres, spreads_of(encoding), shape).clip(lows, highs)
        values = np.where(encoding.n_codes, np.floor(rng.random(shape) * encoding.n_codes), values)
        values[encoding.flagged & (rng.random(shape) < 0.05)] = np.nan
        return [TestVectors(values.astype(np.float32).astype(np.float64))]

    def read(self, X: Any, y: Any = None) -> TestVectors:
        from netwright.data import labelled, model_inputs  # Only given rows need the readers.
        from netwright.data.parsing import names

        model = self.model
        assert model is not None
        if y is not None and self.classifies:
            X, y, _ = model_inputs.rows_with_targets(model, X, y)
        values = model_inputs.finite_inputs(model, X) - offsets_of(self.inputs)
        if not len(values):
            raise DataError("The table has no rows.")
        if y is None:
            return TestVectors(values)
        if self.classifies:
            targets = model_inputs.read_targets(model, y)
            model_inputs.require_length("y", targets, len(values))
            return TestVectors(values, targets)
        labelled.require_same_order(X, y=y)
        targets, weights, _ = model_inputs.read_measured(model, y, np.ones(len(values)))
        present = list(map(str, getattr(X, "columns", ())))
        if model.exposure and names.find(model.exposure, present) is not None:
            weights = weights * model_inputs.read_exposure(model.exposure, X, len(values))
        known = weights > 0
        rates = targets[known] / weights[known, None]
        return TestVectors(values[known], rates - offsets_of(self.outputs))

    def expected(self, vectors: TestVectors) -> Doubles:
        outputs = self.graph.outputs(vectors.values)
        return softmax(outputs) if self.classifies else outputs

    def _with_errors(self, size: float) -> Self:
        members = (
            replace(each, weights=perturbed(each.weights, size)) for each in self.graph.members
        )
        return replace(self, graph=replace(self.graph, members=tuple(members)))
