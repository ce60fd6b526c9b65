"""The record of a dynamic fit, and its part of a model file."""

from dataclasses import dataclass
from typing import Self

from netwright.core.arrays import Doubles
from netwright.core.models.model import read_score, read_texts, require_agreement
from netwright.core.models.report import Description, History, Validation
from netwright.core.models.storage import Json, TensorStore


def put_optional(array: Doubles | None, tensors: TensorStore) -> str | None:
    return None if array is None else tensors.put(array)


def get_optional(name: str | None, shape: tuple[int, ...], tensors: TensorStore) -> Doubles | None:
    array = None if name is None else tensors.get(name)
    require_agreement(array is None or array.shape == shape, "records")
    return array


@dataclass(frozen=True, eq=False, kw_only=True)
class IdentificationReport:
    """The record of a dynamic fit. Errors and scores are those of free runs on held-out samples."""

    description: Description  # A part for each design in the ensemble.
    history: History
    validation: Validation
    validation_rmse: Doubles | None = None  # For each output, in its units.
    linear_rmse: Doubles | None = None
    notes: tuple[str, ...] = ()
    under_feedback: bool = False  # Whether it was trained on prediction errors, for that reason.
    steps_ahead: int | None = None  # At which an unstable plant is scored, in place of a free run.

    @property
    def is_unstable(self) -> bool:
        return self.steps_ahead is not None

    def to_json(self, tensors: TensorStore) -> Json:
        return {
            "designs": self.description.parts,
            "history": tensors.put_columns(self.history),
            "validation_method": self.validation.method,
            "validation_score": self.validation.score,
            "validation_rmse": put_optional(self.validation_rmse, tensors),
            "linear_score": self.validation.linear_score,
            "linear_rmse": put_optional(self.linear_rmse, tensors),
            "notes": self.notes,
            "under_feedback": self.under_feedback,
            "steps_ahead": self.steps_ahead,
        }

    @classmethod
    def from_json(cls, header: Json, n_outputs: int, tensors: TensorStore) -> Self:
        method, first_design = read_texts([header["validation_method"], header["designs"][0]])
        scores = read_score(header["validation_score"]), read_score(header["linear_score"])
        steps_ahead = header["steps_ahead"]
        is_count = isinstance(steps_ahead, int) and steps_ahead > 0
        require_agreement(steps_ahead is None or is_count, "records")
        return cls(
            description=Description((first_design, *read_texts(header["designs"][1:]))),
            history=tensors.get_columns(header["history"]),
            validation=Validation(method, *scores),
            validation_rmse=get_optional(header["validation_rmse"], (n_outputs,), tensors),
            linear_rmse=get_optional(header["linear_rmse"], (n_outputs,), tensors),
            notes=read_texts(header["notes"]),
            under_feedback=bool(header["under_feedback"]),
            steps_ahead=steps_ahead,
        )
