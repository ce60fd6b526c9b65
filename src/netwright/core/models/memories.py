"""Models of binary patterns: the Hopfield memory and the Boltzmann machine."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import DataError
from netwright.core.models.model import Model, read_texts, require_agreement
from netwright.core.models.schema import Column, Schema
from netwright.core.models.storage import Json, TensorStore
from netwright.core.options import require_count


def require_symmetric(weights: Doubles) -> None:
    if weights.shape != (len(weights),) * 2 or not np.isfinite(weights).all():
        raise DataError(
            "The weights must be a square matrix of finite numbers. "
            f"Their shape is {weights.shape}."
        )
    if weights.diagonal().any() or not np.array_equal(weights, weights.T):
        raise DataError("The weights must be symmetric, with zeros on the diagonal.")


def pattern_schema(names: tuple[str, ...], *, named: bool) -> Schema:
    """A numeric column for each visible unit."""
    return Schema(names, tuple(map(Column, names)), named)


@dataclass(frozen=True, eq=False, kw_only=True)
class MemoryModel(Model):
    """Binary units, joined by symmetric weights. The visible ones come first."""

    schema: Schema
    off_value: int  # 0 or -1, as in the patterns.
    weights: Doubles
    n_patterns: int
    notes: tuple[str, ...] = ()

    @property
    def n_visible(self) -> int:
        return len(self.schema.names)

    @property
    def n_hidden(self) -> int:
        return len(self.weights) - self.n_visible

    @property
    def n_connections(self) -> int:
        return int(np.count_nonzero(self.weights)) // 2

    def coded(self, on: NDArray[np.bool_]) -> NDArray[np.intp]:
        """The units' states, in the coding of the patterns."""
        # Several times quicker than np.where, whose branches random patterns defeat.
        return (on.view(np.int8) * (1 - self.off_value) + self.off_value).astype(np.intp)

    def to_json(self, tensors: TensorStore) -> Json:
        return {
            "schema": self.schema.to_json(),
            "off_value": self.off_value,
            "weights": tensors.put(self.weights),
            "n_patterns": self.n_patterns,
            "notes": self.notes,
        }


def _common_fields(header: Json, tensors: TensorStore) -> dict[str, Any]:
    schema, weights = Schema.from_json(header["schema"]), tensors.get(header["weights"])
    require_agreement(header["off_value"] in (0, -1), "patterns")
    require_symmetric(weights)
    return {
        "schema": pattern_schema(schema.names, named=schema.named),
        "off_value": int(header["off_value"]),
        "weights": weights,
        "n_patterns": int(header["n_patterns"]),
        "notes": read_texts(header["notes"]),
    }


@dataclass(frozen=True, eq=False, kw_only=True)
class HopfieldModel(MemoryModel):
    """A memory of ±1 units, all of them visible."""

    usage = "which stores patterns. Use recall"

    order: Indices  # The order in which the units are updated.

    @property
    def kind(self) -> str:
        return "hopfield"

    @property
    def rule(self) -> str:
        return str(self.arguments.get("rule", "hebb"))

    @property
    def load(self) -> float:
        """The number of stored patterns divided by the number of units."""
        return self.n_patterns / self.n_visible

    def to_json(self, tensors: TensorStore) -> Json:
        return super().to_json(tensors) | {"order": tensors.put(self.order)}

    @classmethod
    def from_json(cls, header: Json, tensors: TensorStore) -> Self:
        model = cls(**_common_fields(header, tensors), order=tensors.get(header["order"], np.intp))
        require_agreement(model.n_hidden == 0, "weights")
        require_agreement(np.array_equal(np.sort(model.order), np.arange(model.n_visible)), "units")
        return model


@dataclass(frozen=True, eq=False, kw_only=True)
class BoltzmannModel(MemoryModel):
    """A machine of stochastic 0/1 units."""

    usage = "which learns a distribution of patterns. Use sample or complete"

    biases: Doubles
    mismatches: Doubles  # For each epoch, the RMS of ⟨ssᵀ⟩clamped - ⟨ssᵀ⟩free.
    seed: int  # Seeds the annealing at prediction time, so that results are repeatable.

    @property
    def kind(self) -> str:
        return "boltzmann"

    def to_json(self, tensors: TensorStore) -> Json:
        return super().to_json(tensors) | {
            "biases": tensors.put(self.biases),
            "mismatches": tensors.put(self.mismatches),
            "seed": self.seed,
        }

    @classmethod
    def from_json(cls, header: Json, tensors: TensorStore) -> Self:
        require_count("The seed", header["seed"], 0)
        model = cls(
            **_common_fields(header, tensors),
            biases=tensors.get(header["biases"]),
            mismatches=tensors.get(header["mismatches"]),
            seed=header["seed"],
        )
        has_all_biases = model.biases.shape == (len(model.weights),)
        require_agreement(has_all_biases and model.n_hidden >= 0, "units")
        return model
