"""The generalised relief error network: a thin shell around `fitting.gren`."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netwright.core.arrays import Doubles
from netwright.core.models.gren import Expert, GRENModel
from netwright.core.models.report import History
from netwright.core.models.schema import Schema
from netwright.core.options import require_choice
from netwright.data import cautions, labelled
from netwright.data.parsing import names
from netwright.data.parsing.columns import extract
from netwright.data.user_values import as_table
from netwright.estimators.base import Estimator
from netwright.estimators.tables import NetRegressor
from netwright.fitting.gren.diagnosis import findings
from netwright.fitting.gren.fit import (
    RESTARTS,
    STUDENT_ARGUMENTS,
    STUDENT_HIDDEN,
    GRENArguments,
    Scorer,
    explore,
    fit_gren,
    teach,
)
from netwright.fitting.gren.improving import improved, room_to_move
from netwright.fitting.gren.records import join_attempts, read_errors

_TEACH_ARGUMENTS = (
    "activation",
    "trainer",
    "weight_decay",
    "penalties",
    "dropout",
    "init",
    "callbacks",
    "random_state",
)


class GREN(Estimator[GRENModel], GRENArguments):
    """A generalised relief error network (after Mrázová), for learning without targets.

    Use it when the right outputs are unknown, but a simulator, a test rig or a panel can say how
    wrong an attempt was. `fit` or `explore` trains an error network, the *expert*, to predict the
    error of an attempt. `teach` then trains an ordinary regressor to minimise that predicted error.

    Parameters
    ----------
    hidden, activation, trainer, weight_decay
        The settings of the expert, as for `NetRegressor`.
    sensitivity : float, optional
        The strength of a penalty that keeps the predicted error sensitive to every part of the
        attempt. With 0 there is no penalty, but the sensitivity is recorded in `history_`.
    categorical, ignore, missing, callbacks, random_state
        As for `NetRegressor`.

    Attributes
    ----------
    validation_score_ : float
        The R² of the predicted errors on held-out records.
    diagnosis_ : dict
        The result of `diagnose` on those records.
    history_, notes_
        As for `NetRegressor`.
    model_ : GRENModel
        The whole fitted model, as plain data. `schema_`, `attempt_names_`, `error_names_` and
        `expert_` are its parts.
    """

    model_class = GRENModel

    def fit(self, X: Any, attempts: Any, errors: Any, sample_weight: Any = None) -> Self:
        """Fit the expert to records of what was tried and how wrong it was.

        Parameters
        ----------
        X : 2-D array or DataFrame
            The inputs of each record.
        attempts : array-like
            The outputs that were tried for each row of X, with a column for each output.
        errors : array-like
            The error of each attempt, in one or more columns. A perfect attempt has an error of 0.
        sample_weight : array-like, optional
            The weight of each record.
        """
        self._model = fit_gren(self, X, attempts, errors, sample_weight)
        return self

    def explore(
        self,
        X: Any,
        score: Scorer,
        bounds: ArrayLike | Mapping[str, Any],
        n_attempts: int = 20_000,
        rounds: int = 2,
    ) -> Self:
        """Fit the expert by making attempts, and calling a function that scores them.

        Parameters
        ----------
        X : 2-D array or DataFrame
            The inputs for which to make attempts.
        score : callable
            `score(rows, attempts)` takes many rows of X with an attempt for each, and returns their
            errors.
        bounds : array-like or dict
            (low, high) for each output, in order or by the output's name.
        n_attempts : int
            The number of attempts in all rounds together.
        rounds : int
            The number of rounds. The first makes random attempts, and each later one makes attempts
            close to the best outputs found so far.
        """
        self._model = explore(self, X, score, bounds, n_attempts=n_attempts, rounds=rounds)
        return self

    @property
    def expert_(self) -> Expert:
        return self._fitted.expert

    @property
    def schema_(self) -> Schema:
        return self._fitted.columns.schema

    @property
    def attempt_names_(self) -> tuple[str, ...]:
        return self._fitted.columns.attempt_names

    @property
    def error_names_(self) -> tuple[str, ...]:
        return self._fitted.columns.error_names

    @property
    def validation_score_(self) -> float:
        return self._fitted.validation_score

    @property
    def diagnosis_(self) -> dict[str, str]:
        return self._fitted.diagnosis

    @property
    def history_(self) -> History:
        return self._fitted.history

    @property
    def notes_(self) -> list[str]:
        return list(self._fitted.notes)

    def _values(self, X: Any, attempts: Any) -> Doubles:
        labelled.require_same_order(X, attempts=attempts)
        values = extract(self.schema_, X)
        cautions.warn(self.schema_, X, values)
        return join_attempts(self._fitted.columns, values, attempts)

    def predict(self, X: Any, attempts: Any) -> Doubles:
        """Predict the error of each attempt, shaped like the `errors` that were fitted."""
        values = self._values(X, attempts)
        errors = self.expert_.errors(values)
        return errors[:, 0] if self._fitted.columns.one_error else errors

    def unfamiliar(self, X: Any, attempts: Any) -> NDArray[np.bool_]:
        """Flag the attempts that are unlike any recorded for similar inputs.

        The predicted errors of such attempts are only guesses.
        """
        values = self._values(X, attempts)
        return self.expert_.is_unfamiliar(values)

    def diagnose(self, X: Any, attempts: Any, errors: Any) -> dict[str, str]:
        """Check on new records for signs that the expert would teach badly.

        The parameters are as for `fit`. The result maps the name of each sign found to its remedy.
        """
        values = self._values(X, attempts)
        errors = read_errors(self._fitted.columns, errors, len(values))
        return dict(findings(self.expert_, values, errors, self._fitted.training_error))

    def teach(
        self,
        X: Any,
        hidden: int | Sequence[int] = STUDENT_HIDDEN,
        *,
        error: str = "linear",
        restarts: int = RESTARTS,
        **arguments: Any,
    ) -> NetRegressor:
        """Train a regressor whose outputs minimise the error that the expert predicts.

        Its outputs stay within the range of the recorded attempts, and away from attempts that were
        never made for similar inputs.

        Parameters
        ----------
        X : 2-D array or DataFrame
            The inputs to train on.
        hidden : int or sequence of int
            The number of units in each hidden layer of the regressor.
        error : {"linear", "quadratic"}
            The loss for predicted errors ε. "linear" is Σε. "quadratic" is ½Σε², which gives more
            weight to the worst rows.
        restarts : int
            How many random starts to train briefly. The best one is then trained in full.
        **arguments
            Any of `NetRegressor`'s `activation`, `trainer`, `weight_decay`, `penalties`, `dropout`,
            `init`, `callbacks` and `random_state`. The default `random_state` is the expert's.

        Returns
        -------
        NetRegressor
            The fitted regressor.
        """
        for name in arguments:
            require_choice(
                "An argument of teach", name, ("hidden", "error", "restarts", *_TEACH_ARGUMENTS)
            )
        arguments = {"random_state": self.random_state, **STUDENT_ARGUMENTS, **arguments}
        student = NetRegressor(hidden, **arguments)
        return student.with_model(teach(self._fitted, X, student, error, restarts))

    def improve(
        self,
        X: Any,
        attempts: Any,
        free: names.Selection = None,
        *,
        bounds: Mapping[Any, Any] | None = None,
        radius: float = 0.5,
        steps: int = 100,
        error: str = "linear",
    ) -> Any:
        """Adjust each row by gradient descent, to lower the error that the expert predicts.

        Parameters
        ----------
        X, attempts
            The inputs and attempts to start from, as for `fit`.
        free : list of str or int, optional
            The inputs and the columns of the attempt that may change. By default, every numeric
            input.
        bounds : dict, optional
            (low, high) for a column, by its name. By default, its range in the records.
        radius : float
            How far each value may move: in standard deviations for an input, and in halves of its
            range for a column of the attempt.
        steps : int
            The number of descent steps.
        error : {"linear", "quadratic"}
            As for `teach`.

        Returns
        -------
        DataFrame
            The adjusted inputs and attempts, with their predicted errors.
        """
        values, records = self._values(X, attempts), self._fitted.columns
        expert, n = self.expert_, len(records.attempt_names)
        box = room_to_move(expert, records.with_attempts(), values, free, bounds or {}, radius)
        better = improved(expert, values, box, error, steps)
        columns = zip(
            (*records.attempt_names, *records.error_names),
            (*better.T[:n], *expert.errors(better).T),
            strict=True,
        )
        return as_table(self.schema_, better[:, n:], dict(columns), X)
