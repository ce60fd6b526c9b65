"""The base class of fitted models, which are plain data, and the reading of their files.

Estimators, commands, tools, views and exporters all work from a model. Reading and describing one
needs only NumPy.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar

from netwright.core.errors import ModelFileError
from netwright.core.files import FilePath
from netwright.core.models import container
from netwright.core.models.storage import Json, TensorStore


class _ModelKind(NamedTuple):
    module: str
    model_class: str
    estimator: str


# A file names its kind, and only this table turns that name into a class.
_KINDS = {
    "regressor": _ModelKind("table", "TableModel", "NetRegressor"),
    "classifier": _ModelKind("table", "TableModel", "NetClassifier"),
    "conv": _ModelKind("table", "TableModel", "ConvClassifier"),
    "narx": _ModelKind("dynamic", "DynamicModel", "NARX"),
    "recurrent": _ModelKind("dynamic", "DynamicModel", "RecurrentNet"),
    "hopfield": _ModelKind("memories", "HopfieldModel", "Hopfield"),
    "boltzmann": _ModelKind("memories", "BoltzmannModel", "Boltzmann"),
    "gren": _ModelKind("gren", "GRENModel", "GREN"),
}
FILE_FAULTS = (ValueError, TypeError, LookupError, AttributeError, OverflowError)


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(ABC):
    """A fitted model of any kind."""

    usage: ClassVar[str] = ""  # How to use this kind of model, for errors that refuse it.

    arguments: Json = field(default_factory=dict)  # Those of its estimator, as JSON data.

    @property
    @abstractmethod
    def kind(self) -> str:
        """The name of this kind of model in a file, such as "regressor", "narx" or "gren"."""

    @property
    def estimator_name(self) -> str:
        """The class by which users know it, such as "NetRegressor"."""
        return _KINDS[self.kind].estimator

    @abstractmethod
    def to_json(self, tensors: TensorStore) -> Json:
        """Return everything but the arguments as JSON data. Arrays are put in `tensors`."""

    @classmethod
    @abstractmethod
    def from_json(cls, header: Json, tensors: TensorStore) -> Self:
        """The inverse of `to_json`, for untrusted data. A ValueError says what is wrong with it."""

    def save(self, path: FilePath) -> None:
        """Write the model to a file. It holds no training rows."""
        tensors = TensorStore()
        header = {"kind": self.kind, **self.to_json(tensors), "arguments": self.arguments}
        container.write(path, header, tensors.arrays)


M = TypeVar("M", bound=Model, covariant=True)


class HasModel(ABC, Generic[M]):
    """The interface of an estimator for code that needs only its fitted model."""

    model_class: ClassVar[type[Model]]

    @property
    @abstractmethod
    def model_(self) -> M:
        """The fitted model, as plain data."""


def as_model(given: M | HasModel[M]) -> M:
    """The model itself, or that of a fitted estimator."""
    return given.model_ if isinstance(given, HasModel) else given


def class_name(given: object) -> str:
    """What a message calls an object. A model goes by the name of its estimator."""
    return given.estimator_name if isinstance(given, Model) else type(given).__name__


def read_model(path: FilePath) -> Model:
    """Open a saved model. This runs no code from the file, and checks every shape in it."""
    header, arrays = container.read(path)
    try:
        module, name, _ = _KINDS[header["kind"]]
        model_class: type[Model] = getattr(import_module(f".{module}", __package__), name)
        model = model_class.from_json(header, TensorStore(arrays))
        return replace(model, arguments=dict(header["arguments"]))
    except FILE_FAULTS as error:
        raise unusable_file(path, error) from error


def unusable_file(path: FilePath, cause: Exception) -> ModelFileError:
    return ModelFileError(
        f"{path} does not hold a model that this netwright can use ({cause}). Upgrade netwright, "
        "or fit the model again."
    )


def require_agreement(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"its {what} do not agree with the rest")


def read_texts(data: object) -> tuple[str, ...]:
    """Check that a file's entry is a list of strings."""
    if not (isinstance(data, list) and all(isinstance(item, str) for item in data)):
        raise ValueError("its texts do not agree with the rest")
    return tuple(data)


def read_name(data: object) -> str | None:
    """Check that a file's entry is a string or None."""
    return None if data is None else read_texts([data])[0]


def read_score(data: object) -> float | None:
    """Check that a file's entry is a float or None."""
    if not (data is None or isinstance(data, float)):
        raise ValueError("its records do not agree with the rest")
    return data
