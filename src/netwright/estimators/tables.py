"""The scikit-learn estimators for tables: thin shells around `fitting.tables`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import NetwrightError
from netwright.core.metrics import decide, log_softmax, r2, softmax
from netwright.core.models.costs import CostMatrix, read_costs
from netwright.core.models.report import History
from netwright.core.models.schema import Schema
from netwright.core.models.table import TableModel
from netwright.core.networks.encoding import InfiniteValueError
from netwright.core.networks.graph import Graph
from netwright.core.networks.images import Shape
from netwright.data import cautions, labelled, model_inputs
from netwright.estimators.base import Estimator
from netwright.fitting.arguments import (
    ClassifierArguments,
    ConvArguments,
    NetArguments,
    TableArguments,
    read_settings,
)
from netwright.fitting.recipes.warm_start import OnlineState, online_trainer
from netwright.fitting.tables import fit_table, fit_table_batch


class TableEstimator(Estimator[TableModel]):
    """The methods and attributes of `NetRegressor`, `NetClassifier` and `ConvClassifier`.

    Attributes
    ----------
    recipe_ : str
        A description of the fitted model.
    validation_score_ : float or None
        The out-of-sample score: R² for a regressor (D² for a quantile), and accuracy for a
        classifier. It is None if no rows were held out.
    linear_score_ : float or None
        The score of a linear model on the same rows, for comparison.
    validation_method_ : str
        How the two scores were obtained.
    notes_ : list of str
        What the fit left out, guessed or found.
    wild_rows_ : ndarray of int
        The positions in X of the rows that were left out as outliers.
    history_ : dict of ndarray
        The learning curves of the trained networks, in the columns "member", "epoch", "loss" and
        "validation_loss".
    stop_reasons_ : list of str
        Why the training of each of those networks stopped.
    model_ : TableModel
        The whole fitted model, as plain data.
    graph_ : Graph
        The part of `model_` that computes: the input encoding, the networks and the target scaling.
    schema_ : Schema
        The name and kind of each input column.
    target_names_ : tuple of str
        The names of the targets.
    """

    model_class = TableModel
    n_jobs: int | None
    _online: OnlineState | None = None  # Between calls of partial_fit.

    @property
    def arguments(self) -> TableArguments:
        """The estimator's constructor arguments, in the form that the fitting code takes."""
        assert isinstance(self, TableArguments)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Fit the model to a raw table, which may have any scale, categories and missing values.

        Parameters
        ----------
        X : 2-D array, pandas or Polars DataFrame
            The inputs, with a row for each example. To stream a large table, give a Dask DataFrame,
            or Parquet files as a path, a folder or a pattern. `y`, `sample_weight` and `groups` are
            then names of its columns, or Dask columns.
        y : array-like
            The target of each row.
        sample_weight : array-like, optional
            The weight of each row. A weight of 2 is the same as giving the row twice.
        groups : array-like, optional
            A group label for each row. The rows of a group are always held out together.
        X_val, y_val : array-like, optional
            A validation set, which is used instead of holding out rows of X.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight=sample_weight, groups=groups, X_val=X_val, y_val=y_val)

    def _fit(self, X: Any, y: Any, **given: Any) -> Self:
        continues = self.arguments.warm_start and self.__sklearn_is_fitted__()
        earlier = self._model if continues else None
        self._model = fit_table(self.arguments, X, y, earlier=earlier, **given)
        self._online = None
        return self

    def with_model(self, model: TableModel, **changes: Any) -> Self:
        other = super().with_model(model, **changes)
        other._online = None  # noqa: SLF001 (a copy of self)
        return other

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        self._model, self._online = fit_table_batch(
            self.arguments,
            X,
            y,
            sample_weight=sample_weight,
            classes=classes,
            earlier=self._model if self.__sklearn_is_fitted__() else None,
            state=self._online,
        )
        return self

    def _outputs(self, X: Any) -> tuple[Floats, Doubles]:
        """Return X as the numbers that the model reads, and the model's outputs for it."""
        model = self._fitted
        values = model_inputs.read_inputs(model, X)
        cautions.warn(model.schema, X, values, model.group_column)
        try:
            return values, model.graph.outputs(values, self.n_jobs)
        except InfiniteValueError:
            raise model_inputs.locate_infinity(model.schema, values) from None

    def outside_range(self, X: Any) -> NDArray[np.bool_]:
        """Flag the rows of X with a number outside the training range, or an unknown category."""
        return cautions.outside_range(self._fitted, model_inputs.read_inputs(self._fitted, X))

    @property
    def graph_(self) -> Graph:
        return self._fitted.graph

    @property
    def schema_(self) -> Schema:
        return self._fitted.schema

    @property
    def target_names_(self) -> tuple[str, ...]:
        return self._fitted.target_names

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.names)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if not self.schema_.named:
            raise AttributeError("The model was fitted on columns without names.")
        return np.array(self.schema_.names, object)

    @property
    def n_weights_(self) -> int:
        """The number of free parameters in the whole ensemble, including biases."""
        return self.graph_.n_weights

    @property
    def layers_(self) -> tuple[int, ...]:
        """The layer sizes of the ensemble's largest network, from encoded inputs to outputs."""
        return self._fitted.layer_sizes

    @property
    def recipe_(self) -> str:
        return str(self._fitted.report.description)

    @property
    def validation_score_(self) -> float | None:
        return self._fitted.report.validation.score

    @property
    def linear_score_(self) -> float | None:
        return self._fitted.report.validation.linear_score

    @property
    def validation_method_(self) -> str:
        return self._fitted.report.validation.method

    @property
    def notes_(self) -> list[str]:
        return self._fitted.notes

    @property
    def wild_rows_(self) -> Indices:
        return self._fitted.report.outlier_rows

    @property
    def history_(self) -> History:
        return self._fitted.report.history

    @property
    def stop_reasons_(self) -> list[str]:
        return list(self._fitted.report.stop_reasons)

    @property
    def size_history_(self) -> History:
        if (history := self._fitted.report.size_history) is None:
            raise AttributeError("Only a function of netwright.design leaves a size_history_.")
        return history


def _can_fit_batches(estimator: TableEstimator) -> bool:
    try:
        settings = read_settings(estimator.arguments)
    except NetwrightError:
        return True  # The call itself then says what is wrong.
    return bool(online_trainer(settings))  # If this raises, scikit-learn hides the method.


class NetRegressor(MultiOutputMixin, RegressorMixin, TableEstimator, NetArguments):
    """A neural network regressor for one or more targets, which needs no scaling or tuning.

    See `NetArguments` for the parameters, and `TableEstimator` for the fitted attributes.
    """

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Fit the model to a raw table, which may have any scale, categories and missing values.

        Parameters
        ----------
        X : 2-D array, pandas or Polars DataFrame
            The inputs, with a row for each example. `TableEstimator.fit` says how to stream a table
            that does not fit in memory.
        y : array-like
            The target of each row, or a column for each of several targets.
        sample_weight : array-like, optional
            The weight of each row. A weight of 2 is the same as giving the row twice.
        groups : array-like, optional
            A group label for each row. The rows of a group are always held out together.
        X_val, y_val : array-like, optional
            A validation set, which is used instead of holding out rows of X.
        exposure : array-like or str, optional
            The time, area or population over which each row's target was counted, or the name of
            the column of X that holds it. The model then learns the rate, target / exposure, by
            default with the Poisson loss.

        Returns
        -------
        self
            The fitted estimator.
        """
        rows = {"sample_weight": sample_weight, "groups": groups, "exposure": exposure}
        return self._fit(X, y, X_val=X_val, y_val=y_val, **rows)

    @available_if(_can_fit_batches)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on a batch of rows.

        The first batch fixes the scaling and the known categories. The parameters are as for `fit`.
        """
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: Any, exposure: Any = None) -> Doubles:
        """Predict the targets of each row.

        Parameters
        ----------
        X : 2-D array, pandas or Polars DataFrame
            The inputs. Named columns are matched by name, in any order.
        exposure : array-like or str, optional
            For a model that was fitted with an exposure: each row's exposure, or the name of its
            column. With it the predictions are totals, and without it they are rates.

        Returns
        -------
        ndarray
            The predictions, with one dimension or two like the `y` that was fitted.
        """
        _, outputs = self._outputs(X)
        return self._model.shaped(
            outputs if exposure is None else self._totals(outputs, X, exposure)
        )

    def predict_interval(
        self, X: Any, coverage: float = 0.9, exposure: Any = None
    ) -> tuple[Doubles, Doubles]:
        """Return a prediction interval for each row.

        The intervals are conformal: they are calibrated on the errors of held-out rows. They are
        wider where the model's errors tend to be larger. They are also wider for a row from a new
        group, a new setting or a later date, if such rows had larger errors.

        Parameters
        ----------
        X : 2-D array, pandas or Polars DataFrame
            The inputs, as for `predict`.
        coverage : float
            The fraction of intervals that should contain the true value, on rows like the training
            data.
        exposure : array-like or str, optional
            As for `predict`.

        Returns
        -------
        low, high : ndarray
            The lower and upper bounds, each shaped like the result of `predict`.
        """
        values, outputs = self._outputs(X)
        predictions = self._totals(outputs, X, exposure)
        low, high = self._model.bounds(values, predictions, coverage, self.n_jobs)
        return self._model.shaped(low), self._model.shaped(high)

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """Return the R² of the predictions, averaged over the targets.

        Named targets are matched by name, and missing values in `y` are skipped. The parameters are
        as for `fit`.
        """
        labelled.require_same_order(X, y=y, sample_weight=sample_weight, exposure=exposure)
        exposure = model_inputs.exposure_for(self._fitted, X, exposure)
        predictions = self._totals(self._outputs(X)[1], X, exposure)
        weights = model_inputs.read_weights(sample_weight, len(predictions))
        targets, weights, _ = model_inputs.read_measured(self._model, y, weights)
        return r2(targets, predictions, weights)

    def _totals(self, rates: Doubles, X: Any, exposure: Any) -> Doubles:
        if exposure is None:
            return rates
        exposure = model_inputs.exposure_for(self._model, X, exposure)
        return rates * model_inputs.read_exposure(exposure, X, len(rates))[:, None]


class TableClassifier(ClassifierMixin, TableEstimator):
    """The methods and attributes that `NetClassifier` and `ConvClassifier` share."""

    cost_matrix: CostMatrix | None

    @property
    def classes_(self) -> NDArray[Any]:
        """The class labels, in the order of the columns of `predict_proba`."""
        classes = self._fitted.classes
        assert classes is not None
        return classes

    @property
    def cost_matrix_(self) -> Doubles | None:
        """`cost_matrix` as an array in the order of `classes_`, if there is one."""
        given, classes = self.cost_matrix, self.classes_
        return None if given is None else read_costs(given, classes.tolist())

    @property
    def model_(self) -> TableModel:
        """The fitted model as plain data, with the current `cost_matrix`."""
        return replace(super().model_, costs=self.cost_matrix_)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the class of each row of X.

        This is the most probable class or, with a `cost_matrix`, the class with the lowest expected
        cost.
        """
        _, logits = self._outputs(X)
        return self.classes_[decide(logits, self.cost_matrix_)]

    def predict_proba(self, X: Any) -> Doubles:
        """Return the class probabilities of each row of X, in the order of `classes_`."""
        return softmax(self._outputs(X)[1])

    def predict_log_proba(self, X: Any) -> Doubles:
        """Return the natural logarithm of `predict_proba`."""
        return log_softmax(self._outputs(X)[1])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of the predictions, skipping rows whose label is missing."""
        from sklearn.metrics import accuracy_score  # Slow to import.

        X, y, sample_weight = model_inputs.rows_with_targets(self._fitted, X, y, sample_weight)
        predictions = self.classes_[decide(self._outputs(X)[1], self.cost_matrix_)]
        labels = model_inputs.read_labels(y)
        return float(accuracy_score(labels, predictions, sample_weight=sample_weight))


class NetClassifier(TableClassifier, ClassifierArguments):
    """A neural network classifier with calibrated probabilities, which needs no scaling or tuning.

    See `NetArguments` and `ClassifierArguments` for the parameters, and `TableEstimator` for the
    fitted attributes.
    """

    @available_if(_can_fit_batches)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one epoch on a batch of rows.

        The first call must list every class in `classes`. The other parameters are as for `fit`.
        """
        if not self.__sklearn_is_fitted__():
            if classes is None:
                raise NetwrightError("classes must be passed on the first call to partial_fit.")
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise NetwrightError("classes is not the same as on the last call to partial_fit.")
        return self._partial_fit(X, y, sample_weight, classes)


class ConvClassifier(TableClassifier, ConvArguments):
    """A convolutional network that classifies small images or signals, and needs no tuning.

    Each example in X is a flat row, or an array in the shape of the image or signal with any
    channels last. See `ConvArguments` for the parameters, and `TableEstimator` for the fitted
    attributes.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    @property
    def shape_(self) -> Shape:
        """The channels, height and width of an example. A signal's height is 1."""
        shape = self._fitted.image_shape
        assert shape
        return shape
