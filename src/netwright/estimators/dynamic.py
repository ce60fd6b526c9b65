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

    `u` and `y` have a row for each sample, evenly spaced in time. They are arrays, series or
    frames, whose columns are matched by name.

    Attributes
    ----------
    recipe_ : what the model is, in words.
    validation_rmse_, linear_rmse_ : each output's free-run error on held-out stretches, in its
        units, and the best linear model's.
    validation_score_, linear_score_ : the same as R², or the accuracy of labels.
    validation_method_ : how those were obtained.
    warmup_ : the fewest measured samples that `simulate` needs. More give a better state.
    seasons_ : the periods that a forecaster follows, in samples.
    sample_time_, input_names_, target_names_, classes_ : as `fit` was given them.
    input_range_ : each input's least and largest value in training, as two rows.
    notes_, history_ : what was found, and the losses.
    model_, system_ : the whole model as plain data, and its networks.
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
        """The state after these samples, by an extended Kalman filter. Without any, at rest."""
        return self._fitted.initial_state(u, y)

    def simulate(
        self,
        u: Any,
        y_init: Any = None,
        *,
        state: State | None = None,
        sample_time: float | None = None,
    ) -> Any:
        """The free run: outputs as long as `u`, which start with the measured `y_init`.

        With no input, `u` is the number of samples. `state` goes on from `initial_state` or `step`.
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
        """(low, high), each shaped like `simulate`'s result, around this share of measurements."""
        model = self._fitted
        return model.simulate_interval(u, y_init, coverage, state=state, sample_time=sample_time)

    def forecast(self, y: Any, steps: int, *, u: Any = None, coverage: float | None = 0.9) -> Any:
        """A table of the `steps` samples after `y`: each output, and its _low and _high bounds.

        It is a pandas frame whose index goes on from that of a pandas `y`, and else a Polars frame.
        A column of dates in `y` goes on too. Any inputs `u` cover `y` and then the steps.
        """
        return forecasts.forecast(self._fitted, y, steps, u, coverage)

    def starting_at(self, state: State) -> Self:
        """A copy that starts at this state when nothing is known, as its exported C then does."""
        return self._around(self._fitted.starting_at(state))

    def _around(self, model: DynamicModel) -> Self:
        return type(self).from_model(model).set_params(**self.get_params(deep=False))

    def free_run(self, u: Any, y: Any = None, warmup: int | None = None) -> FreeRun:
        """`simulate` on a recording, of whose `y` it sees only the first `warmup` samples.

        By default those are 50, a fifth of a short recording, or as many as were measured.
        A forecaster sees all but its last horizon, or all if `y` ends in NaN.
        Later samples of `y` give the error. NaN is no measurement.
        """
        return self._fitted.free_run(u, y, warmup)

    def score(self, u: Any, y: Any, warmup: int | None = None) -> float:
        """The R² of `free_run`, averaged over the outputs, or the accuracy of its labels."""
        return self._fitted.score(u, y, warmup)

    def predict(
        self, u: Any, y: Any = None, steps: int = 1, *, sample_time: float | None = None
    ) -> Any:
        """Each output from the inputs so far, and from `y` up to `steps` samples before it.

        NaN in `y` is no measurement. The first `warmup_` samples are the measured ones.
        """
        return self._fitted.predict(u, y, steps, sample_time=sample_time)

    def step(self, state: State, u: Any = None, y_measured: Any = None) -> tuple[Any, State]:
        """(output, next state) for one sample. It changes neither the model nor `state`.

        The output is what the model expects. `y_measured`, for the same sample, corrects the state.
        """
        return self._fitted.step(state, u, y_measured)

    def settle(self, u: Any) -> Any:
        """The steady state: for each row of `u`, the outputs once it has been held long enough."""
        return self._fitted.settle(u)

    def linearize(
        self, state: State | None, u: Any = None, *, minimal: bool = False, tolerance: float = 0.01
    ) -> Linearisation:
        """(A, B, C, D) about this state and input, with u and y in the user's units.

        With no state, it is the one at which `u` brings the model to rest. `minimal` gives the
        fewest balanced states that keep the frequency response within `tolerance`, as a share.
        """
        return self._fitted.linearize(state, u, minimal=minimal, tolerance=tolerance)

    def offset_free(self, time_constant: int = 20, disturbance: "Disturbance" = "auto") -> Self:
        """A copy with a constant disturbance in its state, which measurements reveal.

        A controller that plans with it leaves no steady offset. The disturbance is found to 63%
        within `time_constant` samples. It acts on the "output", or on the "input" of a plant that
        integrates or is unstable.
        """
        return self._around(self._fitted.offset_free(time_constant, disturbance))

    def outside_range(self, u: Any) -> NDArray[np.bool_]:
        """Whether each sample has an input well beyond those of the training record."""
        return self._fitted.outside_range(u)

    def check_sample_time(self, sample_time: float | None) -> None:
        """Refuse a recording at another rate than the model's, if both are known."""
        self._fitted.check_sample_time(sample_time)


class NARX(DynamicEstimator, NARXArguments):
    """y(t) = linear path + network of past outputs and inputs (Narendra and Parthasarathy 1990).

    Whatever is "auto" is chosen by free-run error on held-out stretches. See `DynamicEstimator`
    for the methods and attributes.

    Parameters
    ----------
    hidden : "auto" or widths such as (8,). () is a linear model. Given widths mean one network.
    output_lags, input_lags : "auto", a number n for the last n samples, or a list of delays
        Or one of those for each column, in a list of lists or by name. An input's delay may be 0.
    dead_time : "auto", or samples added to the delays of every input, or of each.
    increments : "auto", or whether to model each output's change, as suits a plant that integrates.
    loop : "closed" trains on the model's own outputs, and "open" on the measured ones.
    horizon : "auto" or the samples in a training run. A series is judged that far ahead.
    activation, trainer : as for `NetRegressor`. The automatic trainer is Levenberg-Marquardt.
    regularization : "auto" or c in a loss of error·exp(c·Σw²/samples). The linear path is exempt.
    n_members : "auto" or the most models to average.
    validation : "auto", or None to train on every sample with no search and no score.
    random_state, n_jobs, callbacks : as for `NetRegressor`.
    missing : as for `NetRegressor`. A code in an output is a missing measurement, as NaN is. One
        in an input stops the fit.
    seasons : "auto", None, or the lengths of the seasons in samples, such as 12 or (24, 168).
    feedback : "auto", or whether the inputs were set by a controller that read the outputs.
    """

    def fit(self, u: Any, y: Any, sample_time: float | None = None) -> Self:
        """Learn from one recording, or from a list of each. For a plain series, `u` is None."""
        self._model = identify_as(self, u, y, sample_time)
        return self


class RecurrentNet(DynamicEstimator, RecurrentArguments):
    """A network with a hidden state. See `DynamicEstimator` for the methods and attributes.

    Parameters
    ----------
    kind : "state-space", "elman", "jordan", "rmlp", "full" or "continuous"
        The first has a linear path, and is the one for measured plants. The others start each
        recording from zero, as in the textbooks, and can label sequences.
    hidden : "auto" or widths such as (8,).
    n_states, dead_time, increments : for "state-space"; the last two are as for `NARX`.
    delays : for "full": each link's delay, as one number or a matrix of from-units by to-units.
        A list gives every pair of units a link at each of its delays.
    mask : for "full": a matrix of from-units by to-units, true where there is a link.
    output_units : for "full": the units that are the outputs, in place of a linear layer.
    time_constant, solver : for "continuous": the middle τ, in samples, and "euler" or "rk4".
    classify : whether y holds labels. "auto" is true of text and flags. None or NaN is no label.
    horizon : "auto" or the samples in a training run. With a mini-batch trainer, it is where
        back-propagation through time is truncated, while the state is carried on.
    activation, trainer, regularization, n_members, validation, random_state, n_jobs, callbacks,
    missing, seasons, feedback :
        as for `NARX`.
    """

    def fit(self, u: Any, y: Any, sample_time: float | None = None) -> Self:
        """Learn from one recording, or from a list of each. For a plain series, `u` is None."""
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
        """Layers s = φ(Wx + R·s′ + b) that start from zero, with no scaling, ready to run.

        `feedback` has each layer's R, or None. The rest is as for `Network.from_weights`.
        """
        model = cls(kind="rmlp")
        model._model = by_hand.model_of(by_hand.cell_from(weights, feedback, biases, activations))
        return model

    def fit_settled(self, X: Any, y: Any) -> Self:
        """Recurrent back-propagation: learn each row's y as the fixed point under its held X.

        The rows are patterns, in any order, and `settle` predicts them. `horizon` is the most steps
        that relaxing may take. All rows train, so there is no score.
        """
        self._model = fit_settled(self, X, y)
        return self

    def trace(self, u: ArrayLike, y: ArrayLike, learning_rate: float = 1.0) -> by_hand.Unfolded:
        """One step of back-propagation through time, unfolded, with every number. Print it.

        It starts at rest, in the scaled units of the first member. NaN in `y` is no target.
        """
        return by_hand.trace(self._fitted, u, y, learning_rate)

    def predict_proba(self, u: Any, *, state: State | None = None) -> Doubles:
        """Each class's chance at each sample, from outputs that were fitted by least squares."""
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
    """A fitted `NARX` or state-space `RecurrentNet`, whichever has the best design.

    For a plain series, `u` is None, and the model is a forecaster that finds its seasons.
    Both are judged on the same held-out stretches, and the score allows for this choice too.
    `settings` are arguments that the two share, such as `dead_time` or `n_members`. The seed is
    `rng` or, as for those estimators, `random_state`.
    """
    if rng is not None and settings.get("random_state") is not None:
        raise NetwrightError("rng and random_state are both the seed. Give one of them.")
    seed = settings.get("random_state") if rng is None else rng
    settings |= {"random_state": seed, "n_jobs": n_jobs, "callbacks": callbacks}
    # A model holds its arguments as plain data, so the callbacks and any generator are put back.
    return estimator_of(identify_either(settings, u, y, sample_time)).set_params(**settings)
