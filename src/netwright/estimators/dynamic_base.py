"""The methods and attributes that the estimators of dynamic systems share."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles
from netwright.core.models.dynamic import DynamicModel, FreeRun
from netwright.core.networks.filtered_cell import State
from netwright.core.networks.system import Linearisation, System
from netwright.estimators import forecasts
from netwright.estimators.base import Estimator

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
