"""The estimators of dynamic systems: their arguments, and the `DynamicModel` that a fit leaves."""

from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import ArrayLike

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.events import Callback
from netwright.core.models.dynamic import DynamicModel
from netwright.core.networks.filtered_cell import State
from netwright.estimators.dynamic_base import DynamicEstimator
from netwright.fitting.dynamic import by_hand
from netwright.fitting.dynamic.arguments import NARXArguments, RecurrentArguments
from netwright.fitting.dynamic.fit import fit_settled
from netwright.fitting.identification import identify_as, identify_either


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
