"""A model that predicts each row of a table by itself: a regressor or a classifier."""

import math
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Floats
from netwright.core.errors import NetwrightError
from netwright.core.models import storage
from netwright.core.models.intervals import Intervals, Novelty
from netwright.core.models.model import (
    HasModel,
    Model,
    class_name,
    read_name,
    read_texts,
    require_agreement,
)
from netwright.core.models.profile import Profile
from netwright.core.models.report import FitReport
from netwright.core.models.schema import Schema
from netwright.core.models.storage import Json, TensorStore
from netwright.core.models.window_ranges import SAMPLE_MARGIN, WindowRanges
from netwright.core.networks.graph import Graph
from netwright.core.networks.images import ImageLayer, Shape


@dataclass(frozen=True, eq=False, kw_only=True)
class TableSignature:
    """What a model reads, and what it predicts."""

    schema: Schema
    target_names: tuple[str, ...]
    classes: NDArray[Any] | None = None  # The labels in sorted order, or None for quantities.
    costs: Doubles | None = None  # The cost matrix: true classes by predicted classes.
    one_dimensional: bool = True  # Whether a lone quantity was given as a vector.
    image_shape: Shape | None = None  # If each row is an image or a signal.
    # If the targets are totals over an exposure, and the outputs are rates: the exposure's name.
    exposure: str | None = None
    group_column: str | None = None  # An identifier whose rows were held out together.
    chosen_loss: str | None = None  # The loss that the recipe chose, if not the usual one.

    @property
    def classifies(self) -> bool:
        return self.classes is not None

    @property
    def output_names(self) -> tuple[str, ...]:
        """The targets, or the classes."""
        return self.target_names if self.classes is None else tuple(map(str, self.classes))

    def shaped(self, outputs: Doubles) -> Doubles:
        """Quantities, shaped like the y that was fitted."""
        return outputs.reshape(-1) if self.one_dimensional else outputs


@dataclass(frozen=True, eq=False, kw_only=True)
class TableModel(Model, TableSignature):
    """A fitted regressor or classifier.

    Its methods take `values`, which are rows as `data.model_inputs.read_inputs` returns them.
    """

    graph: Graph
    report: FitReport
    intervals: Intervals | None = None
    novelties: tuple[Novelty, ...] = ()  # Kinds of row for which `intervals` are too narrow.
    non_negative: bool = False  # Whether the target cannot be negative, and so nor can a bound.
    profile: Profile | None = None
    window_ranges: WindowRanges | None = None  # If each row is a window of a sensor log.

    @classmethod
    def of(cls, signature: TableSignature, **parts: Any) -> Self:
        own = {part.name: getattr(signature, part.name) for part in fields(TableSignature)}
        return cls(**own, **parts)

    @property
    def kind(self) -> str:
        if self.image_shape:
            return "conv"
        return "classifier" if self.classifies else "regressor"

    @property
    def notes(self) -> list[str]:
        report = self.report
        return [*report.notes, *filter(None, [report.outlier_note]), *report.score_notes]

    @property
    def range_margin(self) -> float:
        """How far outside its training range a number may lie, as a fraction of that range."""
        return SAMPLE_MARGIN if self.window_ranges else 0.0

    @property
    def n_weights(self) -> int:
        return self.graph.n_weights

    @property
    def is_constant(self) -> bool:
        """Whether the fit found nothing to learn, and left a model that ignores its inputs."""
        (member, *others) = self.graph.members
        return member.is_linear and not others and not member.matrices()[0][:-1].any()

    @property
    def layer_sizes(self) -> tuple[int, ...]:
        """The layer sizes of the largest member, from its encoded inputs to its outputs."""
        largest = max(self.graph.members, key=lambda member: len(member.weights))
        if not self.image_shape:
            return largest.sizes
        return largest.n_inputs, *(size for _, size in largest.main_layers())

    def required_intervals(self) -> Intervals:
        if self.intervals is None:
            raise NetwrightError(
                "This model has no intervals, because they need held-out errors, and it was "
                f'{self.report.validation.method}. Fit it with validation="auto" on more rows.'
            )
        return self.intervals

    def bounds(
        self, values: Floats, predictions: Doubles, coverage: float, n_jobs: int | None = 1
    ) -> tuple[Doubles, Doubles]:
        """The ends of the prediction intervals, given the predictions for the same rows.

        With an exposure, those are the totals: the graph's outputs times each row's exposure.
        """
        low, high = self.required_intervals().bounds(values, predictions, coverage, n_jobs)
        for novelty in self.novelties:
            if len(new := np.flatnonzero(~novelty.known.holds(values))):
                wider = novelty.intervals.bounds(values[new], predictions[new], coverage, n_jobs)
                low[new], high[new] = (
                    np.minimum(low[new], wider[0]),
                    np.maximum(high[new], wider[1]),
                )
        return np.maximum(low, 0) if self.non_negative else low, high

    def to_json(self, tensors: TensorStore) -> Json:
        header = {
            "graph": storage.put_graph(self.graph, tensors),
            "intervals": self.intervals and self.intervals.to_json(tensors),
            "novelties": [novelty.to_json(tensors) for novelty in self.novelties],
            "profile": self.profile and self.profile.to_json(tensors),
            "exposure": self.exposure,
            "group_column": self.group_column,
            "chosen_loss": self.chosen_loss,
            "schema": self.schema.to_json(),
            "targets": self.target_names,
            "shape": self.image_shape,
            **self.report.to_json(tensors),
        }
        if (labels := self.classes) is None:
            own = {"one_dimensional": self.one_dimensional, "non_negative": self.non_negative}
            return header | own
        return header | {
            "label_type": "str" if labels.dtype.kind == "U" else labels.dtype.name,
            "classes": labels.tolist() if labels.dtype.kind in "biuf" else list(map(str, labels)),
            "costs": None if self.costs is None else tensors.put(self.costs),
            "window_ranges": self.window_ranges and self.window_ranges.to_json(tensors),
        }

    @classmethod
    def from_json(cls, header: Json, tensors: TensorStore) -> Self:
        schema, graph = (
            Schema.from_json(header["schema"]),
            storage.get_graph(header["graph"], tensors),
        )
        n_codes, n_outputs = [column.n_codes for column in schema.columns], len(graph.centres)
        require_agreement(graph.encoding.n_codes.tolist() == n_codes, "columns")
        intervals = header["intervals"] and Intervals.from_json(header["intervals"], tensors, graph)
        shape = ImageLayer(header["shape"]).shape if header["kind"] == "conv" else None
        require_agreement(not shape or math.prod(shape) == len(n_codes), "images")
        names, classes, costs, windows = read_texts(header["targets"]), None, None, None
        if header["kind"] == "regressor":
            require_agreement(len(names) == n_outputs, "targets")
        else:
            classes = np.array(header["classes"], np.dtype(str(header["label_type"])))
            costs = None if header["costs"] is None else tensors.get(header["costs"])
            require_agreement(classes.shape == (n_outputs,) and len(names) == 1, "classes")
            require_agreement(costs is None or costs.shape == (n_outputs, n_outputs), "costs")
            if ranges := header["window_ranges"]:
                windows = WindowRanges.from_json(ranges, tensors, n_outputs, len(n_codes))
        return cls(
            schema=schema,
            target_names=names,
            classes=classes,
            costs=costs,
            one_dimensional=classes is not None or (header["one_dimensional"] and n_outputs == 1),
            image_shape=shape,
            graph=graph,
            report=FitReport.from_json(header, tensors),
            intervals=intervals,
            novelties=tuple(
                Novelty.from_json(each, tensors, graph) for each in header["novelties"]
            ),
            profile=header["profile"]
            and Profile.from_json(header["profile"], tensors, len(n_codes)),
            window_ranges=windows,
            exposure=read_name(header["exposure"]),
            group_column=read_name(header["group_column"]),
            chosen_loss=read_name(header["chosen_loss"]),
            non_negative=classes is None and bool(header["non_negative"]),
        )


TableModelLike = TableModel | HasModel[TableModel]  # The model itself, or its estimator.


def as_table_model(given: object, tool: str) -> TableModel:
    """The fitted model, for a tool that needs one that predicts each row by itself."""
    require_table_kind(given, tool)
    model = given.model_ if isinstance(given, HasModel) else given
    assert isinstance(model, TableModel)
    return model


def require_table_kind(given: object, tool: str) -> None:
    """Raise unless `given` is a table model, or a table estimator (fitted or not)."""
    model_class = given.model_class if isinstance(given, HasModel) else type(given)
    if issubclass(model_class, TableModel):
        return
    what = f"a {class_name(given)}"
    if isinstance(given, type):
        what = f"the class {given.__name__} itself"
    elif issubclass(model_class, Model) and model_class.usage:
        what += f", {model_class.usage}"
    raise NetwrightError(
        f"{tool} needs a NetRegressor, NetClassifier or ConvClassifier, and this is {what}."
    )
