"""The rows, or the stretches of recordings, against which a network in training is drawn."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import NetwrightError
from netwright.core.metrics import r2
from netwright.core.models.schema import Column, Schema
from netwright.core.models.table import TableSignature
from netwright.core.networks.cell import Cell
from netwright.core.networks.encoding import Encoding
from netwright.core.networks.network import Network
from netwright.engine.objectives.rows import RowObjective
from netwright.fitting.dynamic.measurements import Measurements
from netwright.fitting.dynamic.objective import SequenceObjective
from netwright.fitting.preprocessing import PreprocessedData, Preprocessor
from netwright.fitting.splits import no_rows
from netwright.views import theme
from netwright.views.activities import drawable
from netwright.views.agreement import predicted_against_measured, sample
from netwright.views.chart import Chart
from netwright.views.diagram import with_steady_layout
from netwright.views.dynamics import cell_diagram, run_with_signals
from netwright.views.scene import Scene

_FRAME_WORK = 2**24  # Multiply-adds for one figure of one frame: under a millisecond.
_SCORE_WORK = 2**28  # The same for its score. Beyond this, the validation rows are sampled.
_MAX_POINTS = 800
_MAX_TARGETS = 50
_MAX_STEPS = 800


class Picture(NamedTuple):
    network: Chart
    result: Chart
    score: dict[str, str]  # By name.


@dataclass(frozen=True, eq=False)
class Backdrop:
    """The rows behind a live figure. It refers to a fit's arrays, and computes on demand."""

    signature: TableSignature
    preprocessor: Preprocessor
    values: Floats
    targets: Doubles
    rows: Indices  # Those that train or validate.
    trained: Indices  # Positions in `rows`.
    work_per_row: int
    numbers: Indices | None = None  # For every row of `values`, unless they count from 0.
    unseen: Indices = field(default_factory=no_rows)  # Rows that must never be shown.

    @classmethod
    def of(cls, objective: RowObjective, signature: TableSignature) -> Self:
        """Use the user's columns if the rows know their source, and otherwise the encoded ones."""
        data, network = objective.table, objective.network
        if isinstance(data, PreprocessedData):
            preprocessor, rows = data.preprocessor, data.rows
            values, targets = data.dataset.values, data.dataset.targets
        else:
            signature, preprocessor = _own_signature(objective), _identity(objective)
            values, targets, rows = data.inputs, data.targets, np.arange(len(data.inputs))
        return cls(
            signature, preprocessor, values, targets, rows, objective.rows, network.n_products
        )

    @property
    def _affordable_rows(self) -> int:
        return _FRAME_WORK // self.work_per_row

    @functools.cached_property
    def _is_held(self) -> NDArray[np.bool_]:
        """For every row of `values`, whether it validates."""
        is_held = np.zeros(len(self.values), bool)
        is_held[self.rows] = True
        is_held[self.rows[self.trained]] = False
        return is_held

    def _scene(self, rows: Indices) -> Scene:
        numbers = rows if self.numbers is None else self.numbers[rows]
        parts = (self.values[rows], self.targets[rows], self._is_held[rows], numbers)
        return Scene(self.signature, self.preprocessor.encoding, *parts)

    @functools.cached_property
    def scene(self) -> Scene:
        count = int(np.clip(self._affordable_rows, 100, _MAX_POINTS))
        return self._scene(self.rows[sample(len(self.rows), count)])

    @functools.cached_property
    def _scored(self) -> tuple[Scene, str, str]:
        """The validation rows or else the training rows, which kind they are, and their noun."""
        held = np.flatnonzero(self._is_held)
        rows, kind = (held, "Validation") if len(held) else (self.rows, "Training")
        most = max(_SCORE_WORK // self.work_per_row, _MAX_POINTS) if len(held) else _MAX_POINTS
        noun = f"{kind.lower()} rows"
        if len(rows) > most:
            noun = f"of {len(rows):,} {noun}"
        return self._scene(rows[sample(len(rows), most)]), kind, noun

    def pick(self, typed: str) -> Scene:
        """The row with that number. If it cannot be shown, the error says why."""
        numbers = np.arange(len(self.values)) if self.numbers is None else self.numbers
        rows = np.flatnonzero(numbers == int(typed)) if typed.isdecimal() else no_rows()
        if not len(rows):
            span = f"The rows run from {numbers.min()} to {numbers.max()}"
            if np.ptp(numbers) >= len(numbers):
                span += ", less those that were skipped"
            raise NetwrightError(f"There is no row {typed}. {span}")
        if rows[0] in self.unseen:
            raise NetwrightError(f"Row {typed} stays unseen, to score a saved model. Try another")
        return self._scene(rows[:1])

    @functools.cached_property
    def figures(self) -> dict[str, tuple[bool, int]]:
        """By the name of each figure on offer: whether it is a map, and which output it shows."""
        signature = self.signature
        of_map, of_rows = (
            ("Boundary", "Confusion") if signature.classifies else ("Surface", "Scatter")
        )
        names = theme.distinct(signature.output_names[:_MAX_TARGETS], 16)
        targets = [f" of {name}" for name in names]
        if signature.classifies or len(targets) == 1:
            targets = [""]
        kinds = [of_map, of_rows] if self.scene.has_map else [of_rows]
        return {k + name: (k == of_map, at) for k in kinds for at, name in enumerate(targets)}

    def picture(self, network: Network | Cell, figure: str, picked: Scene | None) -> Picture:
        assert isinstance(network, Network)
        scene, graph = self.scene, self.preprocessor.graph((network,))
        is_map, output = self.figures.get(figure) or next(iter(self.figures.values()))
        scored, kind, noun = self._scored
        outputs = graph.outputs(scored.values)
        if is_map:
            side = min(max(math.isqrt(self._affordable_rows), 24), 96)
            result = scene.map(graph, output, picked, side)
        elif self.signature.classifies:
            result = scored.confusion(outputs, noun)
        else:
            result = scene.agreement(graph, output, picked)
        return Picture(scene.diagram(graph, picked), result, _score(scored, outputs, kind))


def _own_signature(objective: RowObjective) -> TableSignature:
    network = objective.network
    inputs = tuple(f"input {at + 1}" for at in range(network.n_inputs))
    outputs = tuple(f"output {at + 1}" for at in range(network.n_outputs))
    schema = Schema(inputs, tuple(map(Column, inputs)), named=False)
    if objective.classifies:
        return TableSignature(schema=schema, target_names=("class",), classes=np.array(outputs))
    return TableSignature(schema=schema, target_names=outputs)


def _identity(objective: RowObjective) -> Preprocessor:
    """An encoding that leaves the encoded rows as they are."""
    inputs, n_outputs = objective.table.inputs, objective.network.n_outputs
    some, n_inputs = inputs[:: len(inputs) // 1000 + 1], objective.network.n_inputs
    encoding = Encoding(
        n_codes=np.zeros(n_inputs, np.intp),
        centres=np.zeros(n_inputs),
        gains=np.ones(n_inputs),
        flagged=np.zeros(n_inputs, bool),
        lows=some.min(axis=0),
        highs=some.max(axis=0),
        frequencies=np.empty(0),
    )
    return Preprocessor(encoding, np.zeros(n_outputs), np.ones(n_outputs))


def _score(scene: Scene, outputs: Doubles, kind: str) -> dict[str, str]:
    if len(outputs) < 2:
        return {}
    if scene.signature.classifies:
        right = scene.decide(outputs) == scene.targets[:, 0]
        return {f"{kind} accuracy": f"{right.mean():.1%}"}
    return {f"{kind} R²": f"{r2(scene.targets, outputs):#.4g}"}


class Playback:
    """The recordings behind a live figure. It uses copies, as evaluating may change states."""

    def __init__(self, objective: SequenceObjective, measurements: Measurements) -> None:
        cell, data = objective.cell, objective.data
        lengths = objective.segments["end"] - objective.segments["first"]
        chosen = sample(len(lengths), max(_MAX_STEPS // int(lengths.max()), 1))
        segments, self._starts = objective.segments[chosen], objective.starts[chosen]
        segments["end"] = np.minimum(segments["end"], segments["scored"] + _MAX_STEPS)
        rows = np.concatenate([np.arange(each["first"], each["end"]) for each in segments])
        shifts = segments["end"] - np.cumsum(segments["end"] - segments["first"])
        for name in "first", "scored", "end":
            segments[name] -= shifts
        segments["next_segment"] = -1
        self._data = replace(data, inputs=data.inputs[rows], outputs=data.outputs[rows])
        self._segments = segments
        self.objective = SequenceObjective(cell, self._data, segments, self._starts)
        self._inputs, self._outputs = measurements.inputs.names, measurements.output_names

    @functools.cached_property
    def figures(self) -> dict[str, int]:
        names = theme.distinct(self._outputs, 16)
        return {f"Scatter of {name}": at for at, name in enumerate(names)}

    def picture(self, cell: Network | Cell, figure: str, picked: Scene | None) -> Picture:
        assert isinstance(cell, Cell)
        output = self.figures.get(figure, 0)
        steps = run_with_signals(cell, self._data.inputs, self._segments, self._starts)
        is_scored = ~np.isnan(steps).all(axis=1)
        signals = drawable(steps[is_scored].T)
        diagram = with_steady_layout(cell_diagram(cell, signals, self._inputs, self._outputs))
        predicted = signals[cell.outputs[output] - cell.n_inputs]
        name = f"{theme.plain(self._outputs[output], 13)}, scaled"
        result = predicted_against_measured(self._data.outputs[is_scored, output], predicted, name)
        return Picture(diagram, replace(result, caption="Some of the training samples"), {})
