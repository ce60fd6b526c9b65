"""Some rows in the user's own units, on which any graph for those columns can be drawn."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.metrics import decide, softmax
from netwright.core.models.schema import Column
from netwright.core.models.table import TableSignature
from netwright.core.networks.encoding import Encoding
from netwright.core.networks.graph import Graph
from netwright.core.text import listed
from netwright.views import agreement, surfaces, theme
from netwright.views.chart import Chart, Columns
from netwright.views.diagram import TILE_SIDE, Pick, network_diagram
from netwright.views.surfaces import Plane

_DIAGRAM_ROWS = 256


def _features(signature: TableSignature, encoding: Encoding) -> list[tuple[int, str]]:
    """The column and the name of each of the networks' inputs."""
    columns = list(enumerate(signature.schema.columns))
    return [
        *((at, column.name) for at, column in columns if not column.n_codes),
        *(
            (at, f"{column.name}: {cycle} {shape} {harmonic}")
            for at, column in columns
            for cycle, n_harmonics in column.cycles
            for harmonic in range(1, n_harmonics + 1)
            for shape in ("cos", "sin")
        ),
        *((at, f"{column.name} missing") for at, column in columns if encoding.flagged[at]),
        *(
            (at, f"{column.name}: {category}")
            for at, column in columns
            for category in (*column.categories, "other")[: column.n_codes]
        ),
    ]


@dataclass(frozen=True, eq=False)
class Scene:
    """Rows with their targets, which keep whatever every drawing of them needs."""

    signature: TableSignature
    encoding: Encoding
    values: Floats
    targets: Doubles  # A column for each target, or one column of class numbers.
    held: NDArray[np.bool_]  # Which rows the network does not train on.
    rows: Indices  # The number by which the user knows each.

    @functools.cached_property
    def plane(self) -> Plane | None:
        """The range of the inputs, if they are two numbers."""
        columns, encoding = self.signature.schema.columns, self.encoding
        if [column.kind for column in columns] != ["number"] * 2:
            return None
        return Plane.around([column.name for column in columns], encoding.lows, encoding.highs)

    @property
    def has_map(self) -> bool:
        is_crowded = (
            self.signature.classifies and len(self.signature.output_names) > surfaces.MAX_CLASSES
        )
        return self.plane is not None and not is_crowded

    def numbered(self, row: int) -> Self:
        """A scene of only the row with that number."""
        places = np.flatnonzero(self.rows == row)
        return replace(
            self,
            values=self.values[places],
            targets=self.targets[places],
            held=self.held[places],
            rows=self.rows[places],
        )

    def decide(self, outputs: Doubles) -> Indices:
        """Each row's class, as the model would answer."""
        return decide(_logits(outputs), self.signature.costs)

    def _encoded(self, values: Floats) -> Floats:
        return self.encoding.encode(values, np.arange(len(values)), np.float32)

    @functools.cached_property
    def _diagram_parts(self) -> tuple[Floats, Floats | None, list[str]]:
        features = self._encoded(self.values[agreement.sample(len(self.values), _DIAGRAM_ROWS)])
        plane = self._encoded(self.plane.grid(TILE_SIDE)) if self.plane else None
        return features, plane, [name for _, name in _features(self.signature, self.encoding)]

    def diagram(self, graph: Graph, picked: Self | None = None) -> Chart:
        """A graph's first network. `picked` is a scene of one row, to follow through it."""
        features, plane, names = self._diagram_parts
        pick, caption = picked.as_pick(graph) if picked else (None, "")
        parts = (graph.members[0], features, names, self.signature.output_names)
        return network_diagram(*parts, plane=plane, pick=pick, caption=caption)

    def as_pick(self, graph: Graph) -> tuple[Pick, str]:
        """The first row on its way through the graph, and a caption for it."""
        signature, features = self.signature, self._encoded(self.values)
        values, outputs = self.values[0], graph.outputs(self.values)
        inputs = [f"{value:.3g}" for value in features[0]]
        for place, at in enumerate(np.flatnonzero(self.encoding.n_codes == 0)):  # They come first.
            inputs[place] = _written(values[at], signature.schema.columns[at])
        if signature.classifies:
            results = [f"{probability:.0%}" for probability in softmax(_logits(outputs))[0]]
            names, (answer,) = signature.output_names, self.decide(outputs)
            predicted = [f"{theme.shortened(names[answer], 30)} ({results[answer]})"]
            truth = [theme.shortened(names[int(label)], 30) for label in self.targets[0]]
        else:
            results, truth = ([*map(_number, row[0])] for row in (outputs, self.targets))
            predicted = results
        target = f", target {listed(truth, 3, str)}" if truth else ""
        caption = (
            f"Row {self.rows[0]}: predicted {listed(predicted, 3, str)}{target}. "
            "Weights are drawn times their signals"
        )
        return Pick(features, inputs, results), caption

    def agreement(self, graph: Graph, output: int = 0, picked: Self | None = None) -> Chart:
        """Predicted against measured, or the confusion matrix."""
        signature, outputs = self.signature, graph.outputs(self.values)
        if not signature.classifies:
            ring = [(picked.targets[0], graph.outputs(picked.values)[0])] if picked else []
            return agreement.predicted_against_measured(
                self.targets[:, output],
                outputs[:, output],
                signature.output_names[output],
                held=self.held,
                rows=self.rows,
                picked=[(measured[output], predicted[output]) for measured, predicted in ring],
            )
        return self.confusion(outputs, "rows")

    def confusion(self, outputs: Doubles, noun: str) -> Chart:
        """The confusion matrix of all its rows, which the caption calls by that noun."""
        names = self.signature.output_names
        counts = np.zeros((len(names), len(names)), np.intp)
        np.add.at(counts, (self.targets[:, 0].astype(np.intp), self.decide(outputs)), 1)
        return agreement.confusion_matrix(counts, names, noun)

    @functools.cached_property
    def _points(self) -> list[Columns]:
        """For each output, the same object every time, which a live page then sends only once."""
        shown, signature = agreement.sample(len(self.values), 1000), self.signature
        (x, y), targets = self.values[shown].T, self.targets[shown]
        shared = {"x": x, "y": y, "held": 1.0 * self.held[shown], "row": 1.0 * self.rows[shown]}
        if signature.classifies:
            return [
                shared
                | surfaces.class_points(targets[:, 0].astype(np.intp), signature.output_names)
            ]
        return [shared | {"target": column} for column in targets.T]

    def map(
        self, graph: Graph, output: int = 0, picked: Self | None = None, side: int = 160
    ) -> Chart:
        """The decision boundary or the fitted surface, in side² cells."""
        plane, signature, points = self.plane, self.signature, self._points[output]
        assert plane
        outputs = graph.outputs(plane.grid(side))
        ring = picked.values if picked else np.empty((0, 2))
        if not signature.classifies:
            heights = outputs[:, output].clip(-1e30, 1e30)
            return surfaces.surface(plane, heights, signature.output_names[output], points, ring)
        winners, confidence = self.decide(outputs), softmax(_logits(outputs)).max(axis=1)
        return surfaces.boundary(plane, winners, confidence, signature.output_names, points, ring)


def _logits(outputs: Doubles) -> Doubles:
    """Finite even for a diverging run, and stored by class, since sums over short rows are slow."""
    return np.nan_to_num(np.asfortranarray(outputs))


def _number(value: float) -> str:
    return f"{value:,.0f}" if 9999 < abs(value) < 1e8 else f"{value:.4g}"


def _written(value: float, column: Column) -> str:
    if np.isnan(value):
        return "missing"
    return str(np.datetime64(int(value), "D")) if column.kind == "date" else _number(value)
