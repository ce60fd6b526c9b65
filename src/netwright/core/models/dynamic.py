"""What a dynamic fit leaves: the model, how to run it, and its part of a model file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles
from netwright.core.errors import DataError, DivergenceError, NetwrightError
from netwright.core.metrics import r2
from netwright.core.models.bands import ErrorGrowth
from netwright.core.models.channels import Channels, are_same_rate, plain_numbers
from netwright.core.models.dynamic_report import IdentificationReport, get_optional, put_optional
from netwright.core.models.late_outliers import filter_past_outliers
from netwright.core.models.model import Model, read_score, read_texts, require_agreement
from netwright.core.models.seasonal import Forecasting
from netwright.core.models.storage import Json, TensorStore
from netwright.core.networks.filtered_cell import State
from netwright.core.networks.system import Linearisation, System
from netwright.core.options import require_count, require_number
from netwright.core.text import counted, quoted

if TYPE_CHECKING:
    from netwright.core.models.control import Disturbance

WARM_UP = 50  # Measured samples from which a filter has found the state well.
RANGE_MARGIN = 0.1  # Of the range, on each side.


class FreeRun(NamedTuple):
    outputs: Any  # As from `simulate`.
    warmup: int
    rmse: Doubles | None  # Of each output after the warm-up, if any was measured there.


@dataclass(frozen=True, eq=False, kw_only=True)
class DynamicModel(Model):
    """A system of recurrent networks, with the names and units of its signals.

    `u` and `y` have a row for each sample, evenly spaced in time. They are arrays, series or
    frames, whose columns are matched by name.
    """

    usage = "whose outputs depend on earlier rows. Use simulate"

    estimator: Literal["narx", "recurrent"]  # Whose arguments it holds.
    system: System
    inputs: Channels
    outputs: Channels
    report: IdentificationReport
    one_dimensional: bool  # Whether y was a vector, so that results are too.
    classes: NDArray[Any] | None = None  # For labels. The system has an output for each.
    warmup: int = 0  # The fewest measured samples that `simulate` needs.
    sample_time: float | None = None
    time_name: str | None = None  # The column of times in the file that it was fitted on.
    cell_units: Mapping[str, str] = field(default_factory=dict)  # As in that file's 12 V.
    input_range: Doubles | None = None  # Each input's least and largest value, as two rows.
    error_growth: ErrorGrowth | None = None  # As measured on held-out samples.
    forecasting: Forecasting | None = None  # Only a forecaster has it.

    @property
    def kind(self) -> str:
        return self.estimator

    @property
    def classifies(self) -> bool:
        return self.classes is not None

    @property
    def target_names(self) -> tuple[str, ...]:
        return self.outputs.names

    @property
    def output_names(self) -> tuple[str, ...]:
        """The targets, or the classes."""
        return self.outputs.names if self.classes is None else tuple(map(str, self.classes))

    @property
    def notes(self) -> list[str]:
        return list(self.report.notes)

    @property
    def seasons(self) -> tuple[float, ...]:
        """The periods that a forecaster follows, in samples."""
        return self.forecasting.seasons if self.forecasting else ()

    @property
    def n_weights(self) -> int:
        return self.system.n_weights

    @property
    def has_names(self) -> bool:
        """Whether the columns are matched by name, and not by position."""
        return (self.inputs if self.inputs.names else self.outputs).named

    def annotated(
        self, time_name: str | None, cell_units: Mapping[str, str], notes: Sequence[str]
    ) -> Self:
        """The model with what the reader of its files found. These notes come first."""
        report = replace(self.report, notes=tuple(dict.fromkeys([*notes, *self.report.notes])))
        return replace(self, time_name=time_name, cell_units=cell_units, report=report)

    def check_sample_time(self, sample_time: float | None) -> None:
        """Refuse a recording at another rate than the model's, if both are known."""
        if sample_time is not None:
            require_number("sample_time", sample_time)
            if self.sample_time and not are_same_rate(sample_time, self.sample_time):
                raise DataError(
                    f"the samples are {sample_time:g} apart, and the model's were "
                    f"{self.sample_time:g} apart. Resample the recording, or fit at this rate."
                )

    def read_measured(self, y: Any, *, gaps: bool = False) -> Doubles:
        """Measured outputs as rows of numbers. With `gaps`, some may be NaN."""
        if y is None:
            return np.empty((0, len(self.system.output_centres)))
        if self.classes is not None:
            raise NetwrightError("A model of labels runs on its inputs alone, so give it no y.")
        if self.forecasting and not isinstance(y, np.ndarray):
            from netwright.data.dated import require_even

            require_even(y)
        return self.outputs.read(y, gaps=gaps)

    def _require_warm_up(self, count: int) -> None:
        if count < self.warmup:
            raise DataError(
                f"the warm-up is too short: {counted(count, 'measured sample')}, and this model "
                f"needs at least {self.warmup} to find its state"
            )

    def _divergence(self, sample: int) -> DivergenceError:
        cause = "The inputs are probably far outside those that the model was fitted on."
        if self.report.is_unstable:
            cause = "The plant is unstable without its controller: predict a few steps ahead."
        return DivergenceError(f"The run became unstable by sample {sample}. {cause}")

    def _shaped(self, outputs: Doubles) -> Any:
        if not np.isfinite(outputs).all():
            raise self._divergence(sample=np.argwhere(~np.isfinite(outputs))[0, 0])
        if self.classes is not None:
            return self.classes[outputs.argmax(axis=1)]
        return outputs[:, 0] if self.one_dimensional else outputs

    def initial_state(self, u: Any = None, y: Any = None) -> State:
        """The state after these samples, by an extended Kalman filter. Without any, at rest."""
        system = self.system
        if u is None and y is None:
            return system.rest
        measured = self.read_measured(y, gaps=True)
        inputs = self.inputs.read(u, None if y is None else len(measured))
        self._require_warm_up(np.isfinite(measured).any(axis=1).sum())
        if y is None:
            measured = np.full((len(inputs), measured.shape[1]), np.nan)
        return self._filtered(system.rest, inputs, measured)[1]

    def _filtered(self, state: State, inputs: Doubles, measured: Doubles) -> tuple[Doubles, State]:
        if self.forecasting is None:
            return self.system.filter(state, inputs, measured)
        return filter_past_outliers(self.system, state, inputs, measured, self.forecasting.horizon)

    def starting_at(self, state: State) -> Self:
        """The model that starts there when nothing is known, as its exported C then does."""
        return replace(self, system=self.system.starting_at(state))

    def _start(self, u: Any, y_init: Any, state: State | None) -> tuple[Doubles, State, Doubles]:
        """The outputs that are given, the state after them, and the inputs that are left."""
        system = self.system
        inputs, measured = self.inputs.read(u), self.read_measured(y_init, gaps=True)
        if len(measured) > len(inputs):
            raise DataError(
                f"y_init has {len(measured):,} samples, and u only {len(inputs):,}. It holds the "
                "outputs for the first samples of u."
            )
        if state is None:
            self._require_warm_up(np.isfinite(measured).sum(axis=0).min())
        state = system.rest if state is None else state
        if len(measured):
            expected, state = self._filtered(state, inputs[: len(measured)], measured)
            measured = np.where(np.isnan(measured), expected, measured)
        return measured, state, inputs[len(measured) :]

    def _run(self, u: Any, y_init: Any, state: State | None) -> Doubles:
        given, state, later = self._start(u, y_init, state)
        return np.concatenate([given, self.system.run(state, later)])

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
        NaN in `y_init` is no measurement, and the result has what the model expected there.
        """
        outputs = self._run(u, y_init, state)
        self.check_sample_time(sample_time)
        return self._shaped(outputs)

    def simulate_interval(
        self,
        u: Any,
        y_init: Any = None,
        coverage: float = 0.9,
        *,
        state: State | None = None,
        sample_time: float | None = None,
    ) -> tuple[Any, Any]:
        """(low, high) around `simulate`, between which this share of measurements should lie.

        The bands widen with the steps since `y_init`, as the errors did on held-out samples.
        """
        require_number("coverage", coverage, 1)
        if self.forecasting:
            given, state, later = self._start(u, y_init, state)
            self.check_sample_time(sample_time)
            bands = self.forecasting.bands(self.system, state, later, coverage)
            low, high = (self._shaped(np.concatenate([given, each])) for each in bands)
            return low, high
        if self.error_growth is None:
            raise NetwrightError(
                "This model has no measured errors to make bands from. Fit it again, to "
                "quantities and with `validation=auto`."
            )
        outputs = self.simulate(u, y_init, state=state, sample_time=sample_time)
        n_given = len(self.read_measured(y_init, gaps=True))
        widths = self.error_growth.half_widths(len(outputs) - n_given, coverage)
        rows = outputs.reshape(len(outputs), widths.shape[1])
        low, high = (
            self._shaped(np.vstack([rows[:n_given], self.system.clipped(rows[n_given:] + reach)]))
            for reach in (-widths, widths)
        )
        return low, high

    def _usual_warm_up(self, measured: Doubles) -> int:
        """The default warm-up. It ends on a measurement, and dropouts may lengthen it."""
        counts = np.append(0, np.isfinite(measured).cumsum(axis=0).min(axis=1))
        usual = counts[min(WARM_UP, len(measured) // 5)]
        if self.forecasting:  # It needs all of the past, and is meant to look only so far.
            is_planned = np.isnan(measured[-1:]).all()
            usual = counts[-1 if is_planned else max(len(measured) - self.forecasting.horizon, 0)]
        return int(counts.searchsorted(min(max(usual, self.warmup), counts[-1])))

    def free_run(self, u: Any, y: Any = None, warmup: int | None = None) -> FreeRun:
        """`simulate` on a recording, of whose `y` it sees only the first `warmup` samples.

        By default those are 50, a fifth of a short recording, or as many as were measured.
        A forecaster sees all but its last horizon, or all if `y` ends in NaN.
        Later samples of `y` give the error. NaN is no measurement.
        """
        return self._compared(u, y, warmup, steps=None)

    def scored_run(self, u: Any, y: Any = None, warmup: int | None = None) -> FreeRun:
        """What `score` judges: `free_run`, or an unstable plant's predictions a few steps ahead."""
        return self._compared(u, y, warmup, self.report.steps_ahead)

    def _compared(self, u: Any, y: Any, warmup: int | None, steps: int | None) -> FreeRun:
        if warmup is not None:
            require_count("warmup", warmup, 0)
        if y is None and (needed := warmup or self.warmup):
            raise DataError(
                f"the warm-up is too short: it needs {', '.join(map(quoted, self.outputs.names))} "
                f"as measured at the first {counted(needed, 'sample')}, and there are none"
            )
        if y is None or self.classes is not None:
            return FreeRun(self.simulate(u), warmup=0, rmse=None)
        measured = self.read_measured(y, gaps=True)
        if warmup is None:
            warmup = self._usual_warm_up(measured)
        if warmup >= len(measured):
            raise DataError(
                f"a warm-up of {counted(warmup, 'sample')} leaves nothing to simulate: the "
                f"recording has {len(measured):,}"
            )
        inputs = self.inputs.read(u, len(measured))
        if steps:
            outputs = self.predict(inputs, measured, steps)
        else:
            outputs = self.simulate(inputs, measured[:warmup])
        with np.errstate(over="ignore"):
            squares = (outputs.reshape(measured.shape) - measured)[warmup:] ** 2
        is_scored = np.isfinite(squares).any(axis=0).all()
        return FreeRun(outputs, warmup, np.sqrt(np.nanmean(squares, 0)) if is_scored else None)

    def score(self, u: Any, y: Any, warmup: int | None = None) -> float:
        """The R² of `free_run`, averaged over the outputs, or the accuracy of its labels.

        An unstable plant has no free run to speak of, and is scored a few steps ahead.
        """
        from netwright.data.signals import labels_in

        outputs, warmup, rmse = self.scored_run(u, y, warmup)
        if self.classes is not None:
            labels, known = labels_in(y)
            return float(np.mean(outputs[known] == labels[known]))
        if rmse is None:
            raise DataError("y has no measured samples after the warm-up to score")
        measured = self.read_measured(y, gaps=True)
        simulated = outputs.reshape(measured.shape)
        scores = []
        for truth, run in zip(measured[warmup:].T, simulated[warmup:].T, strict=True):
            is_known = ~np.isnan(truth)
            scores.append(r2(truth[is_known], run[is_known]))
        return float(np.mean(scores))

    def outside_range(self, u: Any) -> NDArray[np.bool_]:
        """Whether each sample has an input well beyond those of the training record."""
        if self.input_range is None or not self.inputs.names:
            return np.zeros(0, bool)
        inputs, (low, high) = self.inputs.read(u), self.input_range
        margin = RANGE_MARGIN * (high - low)
        return ((inputs < low - margin) | (inputs > high + margin)).any(axis=1)

    def predict(
        self, u: Any, y: Any = None, steps: int = 1, *, sample_time: float | None = None
    ) -> Any:
        """Each output from the inputs so far, and from `y` up to `steps` samples before it.

        NaN in `y` is no measurement. The first `warmup` samples are the measured ones.
        """
        require_count("steps", steps)
        if y is None:
            return self.simulate(u, sample_time=sample_time)
        system, measured = self.system, self.read_measured(y, gaps=True)
        self.check_sample_time(sample_time)
        outputs = system.ahead(self.inputs.read(u, len(measured)), measured, steps)
        start = slice(self.warmup)
        outputs[start] = np.where(np.isnan(measured[start]), outputs[start], measured[start])
        return self._shaped(outputs)

    def step(self, state: State, u: Any = None, y_measured: Any = None) -> tuple[Any, State]:
        """(output, next state) for one sample. It changes neither the model nor `state`.

        The output is what the model expects. `y_measured`, for the same sample, corrects the state.
        """
        sample = plain_numbers(u, len(self.inputs.names))
        if sample is None:
            sample = self.inputs.read_sample(u)[0].tolist()
        if y_measured is None:
            sample += [math.nan] * len(self.system.output_centres)
        elif self.classes is None and (plain := plain_numbers(y_measured, len(self.outputs.names))):
            sample += plain
        else:
            row = self.outputs.read_sample(y_measured, gaps=True)
            sample += self.read_measured(row, gaps=True)[0].tolist()
        outputs, state = self.system.step(state, np.array(sample, np.float64))
        if outputs is None:
            raise self._divergence(sample=0)
        if self.classes is not None:
            return self.classes[outputs.argmax()], state
        return outputs[0] if self.one_dimensional else outputs, state

    def settle(self, u: Any) -> Any:
        """The steady state: for each row of `u`, the outputs once it has been held long enough."""
        return self._shaped(self.system.settle(self.inputs.read(u)))

    def linearize(
        self, state: State | None, u: Any = None, *, minimal: bool = False, tolerance: float = 0.01
    ) -> Linearisation:
        """(A, B, C, D) about this state and input, with u and y in the user's units.

        With no state, it is the one at which `u` brings the model to rest. `minimal` gives the
        fewest balanced states that keep the frequency response within `tolerance`, as a share.
        """
        from netwright.core.models import control

        require_number("tolerance", tolerance, 1, zero=True)
        system, inputs = self.system, self.inputs.read_sample(u)[0]
        if state is None:  # A trend never comes to rest.
            state = system.rest if self.forecasting else control.operating_point(system, inputs)
        full = system.linearised(state, inputs)
        return control.minimal_form(system, full, tolerance) if minimal else full

    def offset_free(self, time_constant: int = 20, disturbance: "Disturbance" = "auto") -> Self:
        """The model with a constant disturbance in its state, which measurements reveal.

        A controller that plans with it leaves no steady offset. The disturbance is found to 63%
        within `time_constant` samples. It acts on the "output", or on the "input" of a plant that
        integrates or is unstable.
        """
        from netwright.core.models import control

        if self.classifies:
            raise NetwrightError("A model of labels has no offset.")
        return replace(self, system=control.offset_free(self.system, time_constant, disturbance))

    def probabilities(self, u: Any, *, state: State | None = None) -> Doubles:
        """Each class's chance at each sample, from outputs that were fitted by least squares."""
        if self.classes is None:
            raise NetwrightError(
                "This model gives quantities. For labels, fit with `classify=True`."
            )
        chances = np.clip(self._run(u, None, state), 1e-6, 1)
        return chances / chances.sum(axis=1, keepdims=True)

    def to_json(self, tensors: TensorStore) -> Json:
        return {
            "system": self.system.to_json(tensors),
            "channels": [[each.names, each.named] for each in (self.inputs, self.outputs)],
            "one_dimensional": self.one_dimensional,
            "classes": None if self.classes is None else self.classes.tolist(),
            "warmup": self.warmup,
            "sample_time": self.sample_time,
            "time_name": self.time_name,
            "cell_units": dict(self.cell_units),
            "input_range": put_optional(self.input_range, tensors),
            "error_growth": self.error_growth and self.error_growth.to_json(tensors),
            "forecasting": self.forecasting and self.forecasting.to_json(tensors),
            **self.report.to_json(tensors),
        }

    @classmethod
    def from_json(cls, header: Json, tensors: TensorStore) -> Self:
        system = System.from_json(header["system"], tensors)
        n_inputs, n_outputs = len(system.input_centres), len(system.output_centres)
        inputs, outputs = (
            Channels(role, read_texts(names), bool(named))
            for role, (names, named) in zip("uy", header["channels"], strict=True)
        )
        classes = None if header["classes"] is None else np.array(header["classes"])
        shape = np.shape(outputs.names if classes is None else classes)
        require_agreement(shape == (n_outputs,), "outputs")
        require_agreement(len(inputs.names) == n_inputs, "inputs")
        warmup, time_name, growth = header["warmup"], header["time_name"], header["error_growth"]
        require_agreement(isinstance(warmup, int) and isinstance(time_name, str | None), "records")
        forecasting = header["forecasting"] or None
        error_growth = None if growth is None else ErrorGrowth.from_json(growth, n_outputs, tensors)
        return cls(
            estimator=header["kind"],
            system=system,
            inputs=inputs,
            outputs=outputs,
            report=IdentificationReport.from_json(header, n_outputs, tensors),
            one_dimensional=bool(header["one_dimensional"]) and len(outputs.names) == 1,
            classes=classes,
            warmup=warmup,
            sample_time=read_score(header["sample_time"]),
            time_name=time_name,
            cell_units={name: str(unit) for name, unit in header["cell_units"].items()},
            input_range=get_optional(header["input_range"], (2, n_inputs), tensors),
            error_growth=error_growth,
            forecasting=forecasting and Forecasting.from_json(forecasting, n_outputs, tensors),
        )
