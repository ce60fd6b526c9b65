"""A fitted GREN: an expert that predicts the errors of attempts, and the columns that it reads."""

from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles
from netwright.core.models import storage
from netwright.core.models.model import Model, read_texts, require_agreement
from netwright.core.models.report import History
from netwright.core.models.schema import Column, Schema
from netwright.core.models.storage import Json, TensorStore
from netwright.core.networks.graph import Graph
from netwright.core.networks.layers import Dense
from netwright.core.networks.network import Network
from netwright.core.text import unused_name


@dataclass(frozen=True)
class RecordColumns:
    """The columns of a record: the inputs, the outputs that were attempted, and their errors."""

    schema: Schema
    attempt_names: tuple[str, ...]
    one_attempt: bool  # Whether the attempts were given as a vector.
    error_names: tuple[str, ...]
    one_error: bool

    def with_attempts(self) -> Schema:
        """The inputs and then the attempt, under the names that `as_table` gives them."""
        schema, labels = self.schema, list[str]()
        for label in self.attempt_names:
            labels.append(unused_name(label, (*schema.names, *labels)))
        return Schema((*schema.names, *labels), (*schema.columns, *map(Column, labels)), True)

    def to_json(self) -> Json:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Json) -> Self:
        attempts, errors = tuple(data["attempt_names"]), tuple(data["error_names"])
        require_agreement(all(isinstance(name, str) for name in (*attempts, *errors)), "names")
        one_attempt = bool(data["one_attempt"]) and len(attempts) == 1
        one_error = bool(data["one_error"]) and len(errors) == 1
        return cls(Schema.from_json(data["schema"]), attempts, one_attempt, errors, one_error)


@dataclass(frozen=True, eq=False)
class Expert:
    """A GREN's error network. Each error is ε = ‖h‖^power, for a few outputs h of the graph.

    An error is zero only at the right answer, where it has a sharp minimum with few records near
    it. The vector h passes through zero smoothly, so distant records still show where the minimum
    is. The graphs' input columns are the attempt, followed by the inputs.
    """

    graph: Graph
    guard: Graph | None  # Positive for an attempt unlike any recorded for similar inputs.
    n_attempted: int
    n_errors: int
    power: int

    @property
    def network(self) -> Network:
        return self.graph.members[0]

    @property
    def ranges(self) -> Doubles:
        """Two rows: each column's lowest and highest value in the records."""
        return np.array([self.graph.encoding.lows, self.graph.encoding.highs])

    @property
    def scales(self) -> Doubles:
        """The change in each column that is encoded as 1, such as half an attempt's range."""
        gains = self.graph.encoding.gains
        return 1 / np.where(gains == 0, 1, gains)

    def errors_of(self, outputs: Doubles) -> Doubles:
        return (
            np.linalg.norm(outputs.reshape(len(outputs), self.n_errors, -1), axis=2) ** self.power
        )

    def errors(self, values: Doubles) -> Doubles:
        return self.errors_of(self.graph.outputs(values))

    def is_unfamiliar(self, values: Doubles) -> NDArray[np.bool_]:
        outside = self.graph.encoding.outside(values)
        return outside | (self.guard.outputs(values)[:, 0] > 0) if self.guard else outside

    def to_json(self, tensors: TensorStore) -> Json:
        guard = self.guard and storage.put_graph(self.guard, tensors)
        return {
            "graph": storage.put_graph(self.graph, tensors),
            "guard": guard,
            "power": self.power,
        }

    @classmethod
    def from_json(cls, data: Json, tensors: TensorStore, columns: RecordColumns) -> Self:
        n_attempted, n_errors = len(columns.attempt_names), len(columns.error_names)
        n_codes = [column.n_codes for column in columns.schema.columns]
        graph = storage.get_graph(data["graph"], tensors)
        guard = storage.get_graph(data["guard"], tensors) if data["guard"] else None
        for each in filter(None, (graph, guard)):
            require_agreement(
                each.encoding.n_codes.tolist() == [0] * n_attempted + n_codes, "columns"
            )
            require_agreement(len(each.members) == 1 and (each.scales > 0).all(), "networks")
        require_agreement(n_attempted and n_errors and not len(graph.scales) % n_errors, "errors")
        require_agreement(
            data["power"] in (1, 2) and (not guard or len(guard.scales) == 1), "parts"
        )
        require_agreement(not guard or _are_alike(graph.members[0], guard.members[0]), "networks")
        return cls(graph, guard, n_attempted, n_errors, data["power"])


def _are_alike(first: Network, second: Network) -> bool:
    """Whether they differ only in their widths, so that teaching can run them side by side."""
    first_layers, second_layers = (
        [None if isinstance(layer, Dense) else layer for layer in each.layers]
        for each in (first, second)
    )
    return first.n_inputs == second.n_inputs and first_layers == second_layers


@dataclass(frozen=True, eq=False, kw_only=True)
class GRENModel(Model):
    """An expert, with what its fit found."""

    usage = "which scores attempts. Use teach, for a regressor"

    columns: RecordColumns
    expert: Expert
    history: History
    validation_score: float  # R² of the errors that it predicts for held-out records.
    training_error: float  # Its mean squared error on the others.
    diagnosis: dict[str, str]  # Each sign of a poor teacher, with its remedy.
    notes: tuple[str, ...]

    @property
    def kind(self) -> str:
        return "gren"

    def to_json(self, tensors: TensorStore) -> Json:
        return {
            "expert": self.expert.to_json(tensors),
            "records": self.columns.to_json(),
            "history": tensors.put_columns(self.history),
            "scores": [self.validation_score, self.training_error],
            "diagnosis": self.diagnosis,
            "notes": self.notes,
        }

    @classmethod
    def from_json(cls, header: Json, tensors: TensorStore) -> Self:
        columns, diagnosis = RecordColumns.from_json(header["records"]), dict(header["diagnosis"])
        require_agreement(all(isinstance(text, str) for text in diagnosis.values()), "texts")
        validation_score, training_error = map(float, header["scores"])
        return cls(
            columns=columns,
            expert=Expert.from_json(header["expert"], tensors, columns),
            history=tensors.get_columns(header["history"]),
            validation_score=validation_score,
            training_error=training_error,
            diagnosis=diagnosis,
            notes=read_texts(header["notes"]),
        )
