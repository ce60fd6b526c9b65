"""The estimators of dynamic systems: their arguments, and the `DynamicModel` that a fit leaves."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.events import Callback
from netwright.core.models.dynamic import DynamicModel, FreeRun
from netwright.core.networks.filtered_cell import State
from netwright.core.networks.system import Linearisation, System
from netwright.estimators import forecasts
from netwright.estimators.base import Estimator
from netwright.fitting.dynamic import by_hand
from netwright.fitting.dynamic.arguments import NARXArguments, RecurrentArguments
from netwright.fitting.dynamic.fit import fit_settled
from netwright.fitting.identification import identify_as, identify_either

if TYPE_CHECKING:
    from netwright.core.models.control import Disturbance


class DynamicEstimator(Estimator[DynamicModel]):
    """The methods and attributes of `NARX` and `RecurrentNet`.

    The inputs `u` and the outputs `y` have a row for each sample, evenly spaced in time. They are
    arrays, series or data frames, and named columns are matched by name. A *free run* is a
    simulation from the inputs alone, with no correction from measured outputs.

    Attributes
    ----------
    recipe_ : str
        A description of the fitted model.
    validation_rmse_, linear_rmse_ : ndarray or None
        Each output's free-run RMSE on held-out segments, in its own units, and that of the best
        linear model.
    validation_score_, linear_score_ : float or None
        The same results as R², or as accuracy if the output holds labels.
    validation_method_ : str
        How the scores were obtained.
    warmup_ : int
        The minimum number of measured samples that `simulate` needs to estimate the initial state.
        More samples give a better estimate.
    seasons_ : tuple of float
        The seasonal periods of a forecaster, in samples.
    sample_time_, input_names_, target_names_, classes_
        The sample time, column names and class labels of the training data.
    input_range_ : ndarray or None
        Two rows, with the minimum and the maximum of each input in training.
    notes_ : list of str
        What the fit left out, guessed or found.
    history_ : dict of ndarray
        The losses during training.
    model_ : DynamicModel
        The whole fitted model, as plain data. `system_` is the part that holds its networks.
    """

    model_class = DynamicModel

    @property
    def system_(self) -> System:
        return self._fitted.system

    @property
    def input_names_(self) -> tuple[str, ...]:
        return self._fitted.inputs.names

    @property
    def target_names_(self) -> tuple[str, ...]:
        return self._fitted.outputs.names

    @property
    def has_names_(self) -> bool:
        return self._fitted.has_names

    @property
    def classes_(self) -> NDArray[Any] | None:
        return self._fitted.classes

    @property
    def sample_time_(self) -> float | None:
        return self._fitted.sample_time

    @property
    def time_name_(self) -> str | None:
        return self._fitted.time_name

    @property
    def input_range_(self) -> Doubles | None:
        return self._fitted.input_range

    @property
    def warmup_(self) -> int:
        return self._fitted.warmup

    @property
    def seasons_(self) -> tuple[float, ...]:
        return self._fitted.seasons

    @property
    def n_weights_(self) -> int:
        return self._fitted.n_weights

    @property
    def recipe_(self) -> str:
        return str(self._fitted.report.description)

    @property
    def history_(self) -> dict[str, Doubles]:
        return self._fitted.report.history

    @property
    def notes_(self) -> list[str]:
        return self._fitted.notes

    @property
    def validation_method_(self) -> str:
        return self._fitted.report.validation.method

    @property
    def validation_score_(self) -> float | None:
        return self._fitted.report.validation.score

    @property
    def validation_rmse_(self) -> Doubles | None:
        return self._fitted.report.validation_rmse

    @property
    def linear_score_(self) -> float | None:
        return self._fitted.report.validation.linear_score

    @property
    def linear_rmse_(self) -> Doubles | None:
        return self._fitted.report.linear_rmse

    def initial_state(self, u: Any = None, y: Any = None) -> State:
        """Estimate the state after the samples `u` and `y`, with an extended Kalman filter.

        Without any samples, this is the state at rest.
        """
        return self._fitted.initial_state(u, y)

    def simulate(
        self,
        u: Any,
        y_init: Any = None,
        *,
        state: State | None = None,
        sample_time: float | None = None,
    ) -> Any:
        """Simulate the outputs from the inputs (a free run).

        Parameters
        ----------
        u : array-like or int
            The inputs. For a model without inputs, the number of samples to simulate.
        y_init : array-like, optional
            The measured outputs of the first samples, which set the initial state. NaN marks a
            missing measurement, and the result then holds the model's prediction there.
        state : State, optional
            A state from `initial_state` or `step` to continue from.
        sample_time : float, optional
            The sample time of `u`, which is checked against the model's.

        Returns
        -------
        ndarray
            The outputs, with as many samples as `u`. They begin with `y_init`.
        """
        return self._fitted.simulate(u, y_init, state=state, sample_time=sample_time)

    def simulate_interval(
        self,
        u: Any,
        y_init: Any = None,
        coverage: float = 0.9,
        *,
        state: State | None = None,
        sample_time: float | None = None,
    ) -> tuple[Any, Any]:
        """Return a prediction interval around each sample of a simulation.

        The intervals widen with the number of steps since `y_init`, as the errors did on held-out
        samples.

        `coverage` is the fraction of measurements that should fall inside. The other parameters are
        as for `simulate`.

        Returns
        -------
        low, high : ndarray
            The lower and upper bounds, each shaped like the result of `simulate`.
        """
        model = self._fitted
        return model.simulate_interval(u, y_init, coverage, state=state, sample_time=sample_time)

    def forecast(self, y: Any, steps: int, *, u: Any = None, coverage: float | None = 0.9) -> Any:
        """Forecast the samples that follow a series.

        Parameters
        ----------
        y : array-like
            The series so far.
        steps : int
            The number of samples to forecast.
        u : array-like, optional
            For a model with inputs: their values during `y`, followed by those for the forecast.
        coverage : float or None
            The coverage of the prediction intervals, or None for no intervals.

        Returns
        -------
        DataFrame
            A column for each output, and its bounds in columns that end in `_low` and `_high`. For
            a pandas `y` it is a pandas frame that continues the index, and otherwise a Polars
            frame. A column of dates in `y` is continued too.
        """
        return forecasts.forecast(self._fitted, y, steps, u, coverage)

    def starting_at(self, state: State) -> Self:
        """Return a copy whose default initial state is `state`. Its exported code starts there."""
        return self._around(self._fitted.starting_at(state))

    def _around(self, model: DynamicModel) -> Self:
        return type(self).from_model(model).set_params(**self.get_params(deep=False))

    def free_run(self, u: Any, y: Any = None, warmup: int | None = None) -> FreeRun:
        """Simulate a recording from its first samples, and compare with the measured outputs.

        Parameters
        ----------
        u, y : array-like
            The inputs and the measured outputs. NaN in `y` marks a missing measurement.
        warmup : int, optional
            How many samples of `y` the model sees. The later ones only give the error. The default
            is 50, or a fifth of a short recording, or as many as were measured. A forecaster sees
            all but its last horizon, or all of `y` if that ends in NaN.

        Returns
        -------
        FreeRun
            The simulated `outputs`, the `warmup` that was used, and each output's `rmse` after it.
        """
        return self._fitted.free_run(u, y, warmup)

    def score(self, u: Any, y: Any, warmup: int | None = None) -> float:
        """Return the R² of `free_run`, averaged over the outputs, or its accuracy for labels.

        The free run of an unstable plant diverges, so its predictions a few steps ahead are scored
        instead.
        """
        return self._fitted.score(u, y, warmup)

    def predict(
        self, u: Any, y: Any = None, steps: int = 1, *, sample_time: float | None = None
    ) -> Any:
        """Predict each sample `steps` ahead: y(t) from u up to t, and y up to t - steps.

        NaN in `y` marks a missing measurement. The first `warmup_` samples of the result are the
        measured ones. `sample_time` is as for `simulate`.
        """
        return self._fitted.predict(u, y, steps, sample_time=sample_time)

    def step(self, state: State, u: Any = None, y_measured: Any = None) -> tuple[Any, State]:
        """Advance by one sample, as in a control loop. Neither the model nor `state` changes.

        Parameters
        ----------
        state : State
            The state from `initial_state`, or from the previous step.
        u : array-like, optional
            The inputs at this sample.
        y_measured : array-like, optional
            The measured outputs at this sample. They correct the next state, but not the output
            that is returned.

        Returns
        -------
        output, state
            The predicted output, and the next state.
        """
        return self._fitted.step(state, u, y_measured)

    def settle(self, u: Any) -> Any:
        """Return the steady-state outputs that each row of `u` gives when it is held constant."""
        return self._fitted.settle(u)

    def linearize(
        self, state: State | None, u: Any = None, *, minimal: bool = False, tolerance: float = 0.01
    ) -> Linearisation:
        """Linearise the model about an operating point, with u and y in the data's own units.

        Parameters
        ----------
        state : State or None
            The state at the operating point. None means the steady state under `u`.
        u : array-like, optional
            The inputs at the operating point.
        minimal : bool
            Whether to reduce the result to the fewest balanced states that keep the frequency
            response within `tolerance`.
        tolerance : float
            The error allowed in that reduction, as a fraction.

        Returns
        -------
        Linearisation
            The state-space matrices (A, B, C, D).
        """
        return self._fitted.linearize(state, u, minimal=minimal, tolerance=tolerance)

    def offset_free(self, time_constant: int = 20, disturbance: "Disturbance" = "auto") -> Self:
        """Return a copy that also estimates a constant disturbance from the measurements.

        A controller that plans with this copy leaves no steady-state offset.

        Parameters
        ----------
        time_constant : int
            The number of samples in which the estimate covers 63% of a step in the disturbance.
        disturbance : {"auto", "output", "input"}
            Where the disturbance acts. "auto" is the output, or the input if the plant integrates
            or is unstable.
        """
        return self._around(self._fitted.offset_free(time_constant, disturbance))

    def outside_range(self, u: Any) -> NDArray[np.bool_]:
        """Flag the samples of `u` that have an input well outside the training range."""
        return self._fitted.outside_range(u)

    def check_sample_time(self, sample_time: float | None) -> None:
        """Raise an error if this sample time differs from the model's, and both are known."""
        self._fitted.check_sample_time(sample_time)


class NARX(DynamicEstimator, NARXArguments):
    """A nonlinear autoregressive model with exogenous inputs (Narendra and Parthasarathy 1990).

    The output y(t) is a linear function of past outputs and inputs, plus a network of them. Each
    "auto" is chosen by the free-run error on held-out segments. See `DynamicEstimator` for the
    methods and attributes.

    Parameters
    ----------
    hidden : "auto" or sequence of int
        The number of units in each hidden layer, such as (8,). () gives a linear model. If it is
        given, one network is trained instead of an ensemble.
    output_lags, input_lags : "auto", int or list
        The past samples that the model reads: a number n for the last n, or a list of delays. To
        set them for each column, give a list of lists or a mapping by name. An input's delay may be
        0.
    dead_time : "auto", int or one for each input
        The number of samples to add to the inputs' delays.
    increments : "auto" or bool
        Whether to model each output's change from one sample to the next, which suits a plant that
        integrates.
    loop : {"closed", "open"}
        Whether training feeds back the model's own outputs ("closed") or the measured ones
        ("open").
    horizon : "auto" or int
        The length, in samples, of the simulations that training uses. A plain series is scored this
        far ahead.
    activation, trainer
        As for `NetRegressor`. The automatic trainer is Levenberg-Marquardt.
    regularization : "auto" or float
        The c in the loss, error·exp(c·Σw²/samples). The linear weights are not penalised.
    n_members : "auto" or int
        The maximum number of models to average.
    validation : "auto" or None
        None trains on every sample, with no search and no score.
    random_state, n_jobs, callbacks
        As for `NetRegressor`.
    missing
        Missing-value codes, as for `NetRegressor`. In an output, a code is a missing measurement,
        like NaN. In an input, it is an error.
    seasons : "auto", None, float or sequence of float
        The seasonal periods in samples, such as 12 or (24, 168).
    feedback : "auto" or bool
        Whether the data was recorded in closed loop, with a controller setting the inputs from the
        outputs.
    """

    def fit(self, u: Any, y: Any, sample_time: float | None = None) -> Self:
        """Fit the model to one recording, or to several.

        Parameters
        ----------
        u : array-like, list of them, or None
            The inputs, or a list with those of each recording. None for a plain time series.
        y : array-like or list of them
            The measured outputs, in the same form.
        sample_time : float, optional
            The time between samples. The model stores it, to check later recordings.
        """
        self._model = identify_as(self, u, y, sample_time)
        return self


class RecurrentNet(DynamicEstimator, RecurrentArguments):
    """A recurrent network. See `DynamicEstimator` for the methods and attributes.

    Parameters
    ----------
    kind : {"state-space", "elman", "jordan", "rmlp", "full", "continuous"}
        The architecture. "state-space" includes a linear model, and is the one to use for measured
        plants. The others are the textbook networks. They start each recording from a zero state,
        and can label sequences.
    hidden : "auto" or sequence of int
        The number of units in each hidden layer, such as (8,).
    n_states : "auto" or int
        For "state-space": the number of states.
    dead_time, increments
        For "state-space": as for `NARX`.
    delays : int, matrix or list
        For "full": the delay of every link, or a matrix of them (from-units by to-units). A list
        gives every pair of units one link for each of its delays.
    mask : matrix of bool
        For "full": which links exist (from-units by to-units).
    output_units : sequence of int
        For "full": the units that serve as the outputs, instead of a linear output layer.
    time_constant : float
        For "continuous": the middle of the units' time constants τ, in samples.
    solver : {"euler", "rk4"}
        For "continuous": the integration method.
    classify : "auto" or bool
        Whether `y` holds class labels. With "auto", text and booleans are labels. None or NaN marks
        a sample without one.
    horizon : "auto" or int
        The length, in samples, of the simulations that training uses. With a mini-batch trainer,
        back-propagation through time is truncated at this length, and the state is carried over.
    activation, trainer, regularization, n_members, validation
        As for `NARX`.
    random_state, n_jobs, callbacks, missing, seasons, feedback
        As for `NARX`.
    """

    def fit(self, u: Any, y: Any, sample_time: float | None = None) -> Self:
        """Fit the model to one recording, or to several. The parameters are as for `NARX.fit`."""
        self._model = identify_as(self, u, y, sample_time)
        return self

    @classmethod
    def from_weights(
        cls,
        weights: Sequence[ArrayLike],
        feedback: Sequence[ArrayLike | None],
        biases: Sequence[ArrayLike | None] | None = None,
        activations: Any = "tanh",
    ) -> Self:
        """Build a network from its matrices, with no scaling and a zero initial state.

        Each layer computes s(t) = φ(W·x(t) + R·s(t - 1) + b). `feedback` holds each layer's R, or
        None for a layer without one. The other parameters are as for `Network.from_weights`.
        """
        model = cls(kind="rmlp")
        model._model = by_hand.model_of(by_hand.cell_from(weights, feedback, biases, activations))
        return model

    def fit_settled(self, X: Any, y: Any) -> Self:
        """Train by recurrent back-propagation, so that each row of X has its y as a fixed point.

        The rows are independent patterns in any order, and `settle` predicts them. `horizon` is the
        maximum number of relaxation steps. All rows are used for training, so there is no score.
        """
        self._model = fit_settled(self, X, y)
        return self

    def trace(self, u: ArrayLike, y: ArrayLike, learning_rate: float = 1.0) -> by_hand.Unfolded:
        """Work through one step of back-propagation through time, keeping every number.

        Print the result to read it. The network starts at rest, and the values are in the scaled
        units of the first member. NaN in `y` marks a sample without a target.
        """
        return by_hand.trace(self._fitted, u, y, learning_rate)

    def predict_proba(self, u: Any, *, state: State | None = None) -> Doubles:
        """Return each class's probability at each sample, from outputs fitted by least squares."""
        return self._fitted.probabilities(u, state=state)


def estimator_of(model: DynamicModel) -> NARX | RecurrentNet:
    return NARX.from_model(model) if model.estimator == "narx" else RecurrentNet.from_model(model)


def identify(
    u: Any,
    y: Any,
    sample_time: float | None = None,
    *,
    rng: Any = None,
    n_jobs: int | None = -1,
    callbacks: Sequence[Callback] = (),
    **settings: Any,
) -> NARX | RecurrentNet:
    """Identify a dynamic system: fit NARX and state-space models, and return the best.

    All candidates are compared on the same held-out segments, and the score accounts for this
    choice too.

    Parameters
    ----------
    u, y, sample_time
        As for `NARX.fit`. For a plain time series `u` is None, and the result is a forecaster that
        finds the seasonal periods itself.
    rng : int or Generator, optional
        The random seed. It may be given as `random_state` instead.
    n_jobs, callbacks
        As for `NetRegressor`.
    **settings
        Any arguments that `NARX` and `RecurrentNet` share, such as `dead_time` or `n_members`.

    Returns
    -------
    NARX or RecurrentNet
        The fitted model.
    """
    if rng is not None and settings.get("random_state") is not None:
        raise NetwrightError("rng and random_state are both the seed. Give one of them.")
    seed = settings.get("random_state") if rng is None else rng
    settings |= {"random_state": seed, "n_jobs": n_jobs, "callbacks": callbacks}
    # A model holds its arguments as plain data, so the callbacks and any generator are put back.
    return estimator_of(identify_either(settings, u, y, sample_time)).set_params(**settings)
