"""The teachers of distillation: a netwright model, or a fitted predictor of another library.

Another library's predictor reads the user's own table, with its types, labels and missing values.
So every row that it is given consists of cells from that table.
"""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, runtime_checkable

import narwhals.stable.v2 as narwhals
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import DataError, NetwrightError
from netwright.core.models.model import HasModel, Model
from netwright.core.models.table import TableModel
from netwright.core.networks.graph import Graph
from netwright.core.text import listed
from netwright.fitting.dataset import UniqueRows

_MIN_PROBABILITY = 1e-7
_CHECKED_ROWS = 2000
_MIN_AGREEMENT = 0.98  # Between the most probable class and the predicted one.


class Teacher(Protocol):
    def label(self, values: Floats, rng: np.random.Generator) -> tuple[Floats, Doubles]:
        """Return the nearest rows that it can predict, and its quantities or log-odds there."""


@dataclass(frozen=True)
class GraphTeacher:
    """A netwright model, which can predict any row."""

    graph: Graph

    def label(self, values: Floats, rng: np.random.Generator) -> tuple[Floats, Doubles]:
        return values, self.graph.outputs(values)


@runtime_checkable
class _Predicts(Protocol):
    def predict(self, X: Any) -> Any: ...


@runtime_checkable
class _HasParameters(Protocol):
    def get_params(self) -> dict[str, Any]: ...


@runtime_checkable
class _CatBoost(_HasParameters, Protocol):
    feature_names_: list[str] | None

    def get_cat_feature_indices(self) -> list[int]: ...


class CannotRefitError(NetwrightError):
    """Raised when no copy of a predictor can be fitted to a part of the rows."""


def is_foreign(model: object) -> bool:
    return isinstance(model, _Predicts) and not isinstance(model, HasModel | Model | type)


def _as_table(X: Any) -> Any:
    """X as a Narwhals frame, or else as a matrix."""
    table = narwhals.from_native(X, eager_only=True, pass_through=True)
    if isinstance(table, narwhals.DataFrame):
        return table
    matrix = X.toarray() if sparse.issparse(X) else np.asarray(X)
    if matrix.ndim != 2:
        raise DataError("X must be a data frame or a matrix, with a row for each case.")
    # NumPy would turn the numbers in rows of mixed cells into text.
    return np.array(X, object) if matrix.dtype.kind == "U" and isinstance(X, list) else matrix


def _rows_of(table: Any, rows: Indices) -> Any:
    return narwhals.to_native(table[rows], pass_through=True)


def _pieced_together(table: Any, sources: Indices) -> Any:
    """New rows, in which cell (i, j) is column j of the table's row `sources[i, j]`."""
    if isinstance(table, np.ndarray):
        return np.take_along_axis(table, sources, axis=0)
    columns = [narwhals.maybe_reset_index(table[:, [at]][own]) for at, own in enumerate(sources.T)]
    return narwhals.concat(columns, how="horizontal").to_native()


@dataclass(frozen=True)
class ForeignPredictor:
    """A fitted predictor of another library, and the user's rows."""

    predictor: Any
    table: Any
    y: Any
    is_weighted: bool  # Whether the user gave sample weights.

    @classmethod
    def of(cls, predictor: Any, X: Any, y: Any, sample_weight: Any) -> Self:
        """Check that the predictor can read X. An unfitted one is fitted first, as a copy."""
        table, names = _as_table(X), getattr(predictor, "feature_names_in_", None)
        is_frame = isinstance(table, narwhals.DataFrame)
        if is_frame and isinstance(predictor, _CatBoost):  # It numbers the columns of a matrix.
            own = predictor.feature_names_
            names = own if own and set(own) <= set(table.columns) else None
        if names is not None and is_frame:
            if lacking := [name for name in names if name not in table.columns]:
                raise DataError(f"X lacks {listed(lacking)}, which the model was fitted on.")
            table = table.select(list(names))
        found = cls(predictor, table, np.asarray(y), sample_weight is not None)
        try:
            found.ask("predict", found.sample)
        except NetwrightError as error:
            if not isinstance(error.__cause__, NotFittedError):
                raise
            weights = np.ones(len(table)) if sample_weight is None else np.asarray(sample_weight)
            rows = np.arange(len(table))
            return found.refitted(UniqueRows(rows, weights, rows), seed=0)
        return found

    @property
    def name(self) -> str:
        return type(self.predictor).__name__

    @property
    def X(self) -> Any:
        return narwhals.to_native(self.table, pass_through=True)

    @property
    def sample(self) -> Any:
        step = len(self.table) // _CHECKED_ROWS + 1
        return _rows_of(self.table, np.arange(0, len(self.table), step))

    @property
    def gives_probabilities(self) -> bool:
        """Whether it has `predict_proba`. For a pipeline, that depends on the last step."""
        return hasattr(self.predictor, "predict_proba")

    @property
    def classifies(self) -> bool:
        has_classes = len(getattr(self.predictor, "classes_", ())) > 0
        if has_classes or self.gives_probabilities:
            return True
        return self.ask("predict", self.sample).dtype.kind not in "fiu"

    def ask(self, method: str, X: Any) -> NDArray[Any]:
        try:
            return np.asarray(getattr(self.predictor, method)(X))
        except Exception as error:  # Each library has errors of its own.
            raise NetwrightError(
                f"The {self.name} could not predict rows like those of X: {error}"
            ) from error

    def refitted(self, rows: UniqueRows, seed: int) -> Self:
        """Fit a copy of the predictor to only these rows, in the table's order."""
        rows = rows.only(np.argsort(rows.rows))
        try:
            copy, prefix, options = _unfitted_copy(self.predictor, seed)
            if self.is_weighted:
                chosen, options = rows.rows, options | {"sample_weight": rows.weights}
            else:  # The weights count the repeats of each row.
                chosen = np.repeat(rows.rows, np.rint(rows.weights).astype(np.intp))
            options = {prefix + name: value for name, value in options.items()}
            few = _rows_of(self.table, chosen[:2])
            if _can_predict(copy, few):
                raise NetwrightError("a new copy is already fitted, so it has seen every row")
            copy.fit(_rows_of(self.table, chosen), self.y[chosen], **options)
            copy.predict(few)
        except Exception as error:  # Each library has errors of its own.
            raise CannotRefitError(
                f"No copy of the {self.name} could be fitted ({error})"
            ) from error
        return replace(self, predictor=copy)


def _can_predict(predictor: Any, X: Any) -> bool:
    try:
        predictor.predict(X)
    except Exception:  # Each library has an error of its own for a model that is not fitted.
        return False
    return True


def _cloned(predictor: Any) -> Any:
    """scikit-learn's `clone`, which by itself refuses CatBoost with a list of `cat_features`."""
    if isinstance(predictor, _CatBoost):
        return type(predictor)(**predictor.get_params())
    if not isinstance(predictor, Pipeline):
        return clone(predictor, safe=False)  # A step may be the word "passthrough".
    steps = [(name, _cloned(step)) for name, step in predictor.steps]
    return type(predictor)(**predictor.get_params(deep=False) | {"steps": steps})


def _unfitted_copy(predictor: Any, seed: int) -> tuple[Any, str, dict[str, Any]]:
    """Return a copy, the prefix of the arguments of its `fit`, and the arguments that it needs."""
    if not isinstance(predictor, _HasParameters):
        raise NetwrightError("it has no get_params")
    copy, options = _cloned(predictor), dict[str, Any]()
    parameters = copy.get_params()
    if any(isinstance(each, FrozenEstimator) for each in (copy, *parameters.values())):
        raise NetwrightError("all or part of it is frozen")
    # Without a seed, it would draw on NumPy's global generator.
    unset = [name for name, value in parameters.items() if value is None]
    changes: dict[str, Any] = {name: seed for name in unset if name.endswith("random_state")}
    last, prefix = predictor, ""
    while isinstance(last, Pipeline):
        name, last = last.steps[-1]
        prefix += f"{name}__"
    if isinstance(last, _CatBoost):  # It keeps no arguments of `fit`, and it prints and logs.
        options["logging_level"] = "Silent"
        if "cat_features" not in last.get_params():
            options["cat_features"] = last.get_cat_feature_indices()
        changes[f"{prefix}allow_writing_files"] = False
    if changes:
        copy.set_params(**changes)
    return copy, prefix, options


@dataclass(frozen=True)
class ForeignTeacher:
    """Turns rows of numbers back into cells of the user's table, for a foreign predictor."""

    foreign: ForeignPredictor
    reader: TableModel  # The model whose schema turned the table into numbers.
    values: Floats  # Of the whole table.
    rows: Indices  # Those whose cells may be used.

    def label(self, values: Floats, rng: np.random.Generator) -> tuple[Floats, Doubles]:
        """Move each number to the nearest one in its column, so that codes and counts stay valid.

        A column that the student does not read gets random cells, so it learns their mean effect.
        """
        schema, values = self.reader.schema, values.copy()
        sources = rng.choice(self.rows, (len(values), len(schema.names)))
        for at, column in enumerate(schema.columns):
            found, own = self._nearest(at, values[:, at], rng), schema.names.index(column.name)
            cells = self.values[found, at]
            if column.n_codes:  # No row has the code of a new group, so any row will do for it.
                is_found = (cells == values[:, at]) | np.isnan(values[:, at])
                sources[is_found, own] = found[is_found]
            else:
                sources[:, own], values[:, at] = found, cells
        X = _pieced_together(self.foreign.table, sources)
        outputs = self._log_odds(X) if self.reader.classifies else self._quantities(X)
        if not np.isfinite(outputs).all():
            raise NetwrightError(f"The {self.foreign.name} predicted NaN or infinity.")
        return values, outputs

    def _nearest(self, at: int, wanted: Floats, rng: np.random.Generator) -> Indices:
        """For each wanted value, a random one of the rows whose cell is nearest to it."""
        order = self.rows[np.argsort(self.values[self.rows, at], kind="stable")]
        levels, starts, counts = np.unique(
            self.values[order, at], return_index=True, return_counts=True
        )
        # NaN sorts last, so the last level is that of the missing values, if there are any.
        level = np.searchsorted(levels[:-1] / 2 + levels[1:] / 2, wanted)
        level[np.isnan(wanted)] = len(levels) - 1
        return order[starts[level] + rng.integers(counts[level])]

    def _quantities(self, X: Any) -> Doubles:
        outputs = self.foreign.ask("predict", X).astype(np.float64).reshape(len(X), -1)
        if outputs.shape[1] != len(self.reader.target_names):
            raise DataError(
                f"The {self.foreign.name} gives {outputs.shape[1]} numbers for a row, and y has "
                f"{len(self.reader.target_names)}."
            )
        return outputs

    def _log_odds(self, X: Any) -> Doubles:
        foreign, n_classes = self.foreign, len(self.reader.output_names)
        if self._follows_probabilities():
            probabilities = np.zeros((len(X), n_classes))
            probabilities[:, self._class_numbers(self._classes())] = foreign.ask("predict_proba", X)
        else:
            probabilities = np.eye(n_classes)[self._class_numbers(foreign.ask("predict", X))]
        return np.log(probabilities.clip(_MIN_PROBABILITY))

    def _classes(self) -> NDArray[Any]:
        return np.asarray(getattr(self.foreign.predictor, "classes_", self.reader.classes))

    def _follows_probabilities(self) -> bool:
        """Whether it predicts its most probable class. With a custom threshold, it does not."""
        foreign = self.foreign
        if not foreign.gives_probabilities:
            return False
        X = _rows_of(foreign.table, self.rows[:: len(self.rows) // _CHECKED_ROWS + 1])
        likeliest = self._classes()[foreign.ask("predict_proba", X).argmax(axis=1)]
        agree = self._class_numbers(likeliest) == self._class_numbers(foreign.ask("predict", X))
        return bool(agree.mean() >= _MIN_AGREEMENT)

    def _class_numbers(self, labels: NDArray[Any]) -> Indices:
        """Each label's position among the classes of y. Some libraries give every label as text."""
        assert self.reader.classes is not None
        places = {label: at for at, label in enumerate(self.reader.classes.tolist())}
        places = {str(label): at for label, at in places.items()} | places
        found, inverse = np.unique(labels.ravel(), return_inverse=True)
        if unknown := [label for label in found.tolist() if label not in places]:
            raise DataError(
                f"The {self.foreign.name} knows the class {listed(unknown)}, which y lacks. Give "
                "rows of every class, with the labels that the model was fitted on."
            )
        return np.array([places[label] for label in found.tolist()], np.intp)[inverse]
