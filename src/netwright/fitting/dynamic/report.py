"""What a dynamic fit did, in a form that people can read."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.models.bands import ErrorGrowth
from netwright.core.models.dynamic_report import IdentificationReport
from netwright.core.models.report import HISTORY, Description, Validation
from netwright.core.networks.layers import Activation
from netwright.core.text import counted, listed
from netwright.fitting.dynamic.design import NoiseModel
from netwright.fitting.dynamic.feedback import Feedback
from netwright.fitting.dynamic.measurements import Measurements
from netwright.fitting.dynamic.outcome import ExpectedError, Outcome, expected_error
from netwright.fitting.dynamic.selection import LINEAR_MARGIN
from netwright.fitting.dynamic.training import MAX_HORIZON, TrainedCell
from netwright.fitting.dynamic.validation import STEPS_AHEAD, HeldOutRuns, ValidationSplits

_NAMES = {
    "narx": "NARX",
    "state-space": "state-space",
    "elman": "Elman",
    "jordan": "Jordan",
    "rmlp": "recurrent MLP",
    "full": "fully recurrent",
    "continuous": "continuous-time",
}
_NOTHING = 0.05  # An R² below which nothing was learnt.
_DISTURBED = 0.25  # Of the outputs' variance.
ADVICE = "Record again while the set-point steps, or with a small random signal added to the input."
_READS = {
    "all": [],
    "state": ["linear in the inputs"],
    "inputs": ["linear in the state"],
    "speed": ["friction"],
}


def _format_lags(lags: Sequence[int]) -> str:
    if len(lags) > 2 and list(lags) == list(range(lags[0], lags[-1] + 1)):
        return f"{lags[0]}-{lags[-1]}"
    return ",".join(map(str, lags)) or "none"


def _describe_noise(noise: NoiseModel) -> str:
    if not noise.order:
        return "moving-average noise"
    kind = "a drifting disturbance" if noise.drifts else f"a disturbance of order {noise.order}"
    return f"{kind} at the output" if noise.at_output else kind


def _describe(trained: TrainedCell, inputs: Sequence[str], outputs: Sequence[str]) -> str:
    design = trained.design
    unit = design.unit.name if isinstance(design.unit, Activation) else "custom"
    parts = [f"{'-'.join(map(str, design.hidden))} {unit} units" if design.hidden else "linear"]
    if design.kind == "narx":
        lags = zip(
            [*outputs, *inputs],
            [*design.output_lags(len(outputs)), *design.input_lags],
            strict=True,
        )
        parts.append(
            "lags " + " and ".join(f"{_format_lags(each)} of {name}" for name, each in lags)
        )
    elif design.kind == "state-space":
        parts.append(counted(design.states(len(outputs)), "state"))
        if any(design.dead_times):
            parts.append(f"dead time {_format_lags(design.dead_times)}")
    if design.increments:
        parts.append("increments")
    parts += _READS[design.reads]
    if design.noise:
        parts.append(_describe_noise(design.noise))
    else:
        is_open = trained.horizon == 1 and design.kind == "narx"
        parts.append("open loop" if is_open else f"horizon {trained.horizon:,}")
    return f"{_NAMES[design.kind]} ({'; '.join(parts)})"


def _designs(models: Sequence[TrainedCell], data: Measurements) -> tuple[str, ...]:
    counts = Counter(_describe(each, data.inputs.names, data.outputs.names) for each in models)
    return tuple(f"{n} × {text}" if len(models) > 1 else text for text, n in counts.items())


def unscored_report(
    designs: Iterable[str], losses: Iterable[Sequence[float]], notes: Iterable[str] = ()
) -> IdentificationReport:
    """A report with each member's loss at each step. The loss jumps where the horizon grows."""
    rows = [
        (number, epoch, loss, np.nan)
        for number, own in enumerate(losses)
        for epoch, loss in enumerate(own, 1)
    ]
    return IdentificationReport(
        description=Description(tuple(designs)),
        history=dict(zip(HISTORY, np.reshape(rows, (-1, 4)).T.copy(), strict=True)),
        validation=Validation("not scored: trained on every sample"),
        notes=tuple(notes),
    )


def _validation_method(
    outcome: Outcome, splits: ValidationSplits, corrections: Sequence[str] = ()
) -> str:
    spans = [span for fold in splits.folds for span in fold.held_out.spans]
    run = "free run"
    if splits.steps_ahead:
        run = f"predictions {splits.steps_ahead} steps ahead"
    elif splits.horizon != MAX_HORIZON:
        run = f"forecasts of up to {splits.horizon} steps"
    how = "each by the design that the others chose; the members then trained on them too"
    if outcome.has_noise_model:
        how = "each by weights fitted to the others, of a design that was chosen on all"
    method = (
        f"{run} on {counted(len(spans), 'held-out stretch', 'held-out stretches')} of up to "
        f"{max(span.length for span in spans):,} samples, {how}"
    )
    return ". ".join([method, *corrections])


def _corrections(expected: ExpectedError, length: int) -> Iterator[str]:
    if expected.is_extrapolated:
        yield f"The errors keep growing, and are carried on to a run of {length:,} samples"
    if expected.is_raised:
        yield "The finished model errs more on the whole recording, so that error is given"


def _accuracy(held_out: HeldOutRuns) -> float:
    measured = held_out.splits.measured
    is_right = held_out.predictions.argmax(axis=1) == measured.argmax(axis=1)
    return float(is_right[np.isfinite(measured[:, 0])].mean())


def _findings(outcome: Outcome, own: float, linear: float, *, is_textbook: bool) -> list[str]:
    """Notes on the model's and the linear model's squared errors, as shares of the variance."""
    is_linear, has_learnt = not outcome.models[0].design.hidden, own < 1 - _NOTHING
    if outcome.has_noise_model:
        disturbed = (
            "Unmeasured disturbances explain much of the outputs, and a free run cannot know them. "
            "Its error is mostly theirs, and says little of the plant's model."
        )
        return [disturbed] if own > _DISTURBED else []
    if not has_learnt and not linear < 1 - _NOTHING:
        return ["Nothing was learnt: in free run, no model beats the outputs' mean."]
    if is_linear and not is_textbook:
        return ["A linear model is as good as any network, so this model is linear."]
    if not is_linear and linear <= LINEAR_MARGIN * own:
        if is_textbook:
            return ["A linear model is as good as this network, or better."]
        return ["A linear model's RMSE is as low, but it errs more on most held-out stretches."]
    return []


def input_names(data: Measurements, columns: Sequence[int]) -> str:
    return listed([data.inputs.names[column] for column in columns])


def notes_without_a_noise_model(data: Measurements, feedback: Feedback) -> list[str]:
    """For a fit in free run, of a recording that shows signs of feedback."""
    if feedback.controlled:
        return [
            f"{input_names(data, feedback.controlled)} seems to be set by feedback from the "
            "outputs, and these arguments train without a noise model. The model may be biased, or "
            "be the controller's inverse. Leave out `kind`, `loop`, `horizon` and `trainer`."
        ]
    if feedback.unexcited:
        return [
            f"{input_names(data, feedback.unexcited)} and the outputs follow from each other in "
            "the same sample, so the plant is taken to have direct feed-through. If a controller "
            "set that input, the recording cannot identify the plant, and this model is the "
            f"controller's inverse. {ADVICE}"
        ]
    return []


def report_on(
    outcome: Outcome, data: Measurements, *, is_textbook: bool
) -> tuple[IdentificationReport, ErrorGrowth | None]:
    """The report, and how errors grow in the user's units."""
    held_out, notes = outcome.held_out, [*data.notes, *outcome.notes]
    losses = [each.losses for each in outcome.models]
    report = replace(
        unscored_report(_designs(outcome.models, data), losses, notes),
        under_feedback=outcome.under_feedback,
        steps_ahead=STEPS_AHEAD if outcome.growth_ratio > 1 else None,
    )
    if held_out is None:
        return report, None
    splits, growth = held_out.splits, None
    if data.classes is not None:
        validation = Validation(_validation_method(outcome, splits), _accuracy(held_out))
        report = replace(report, validation=validation)
    else:
        expected, scales = expected_error(outcome, data.scaled), data.scaling.output_scales
        growth, factors = expected.growth, expected.factors
        # The error to beat is the whole record's variance: held-out spans may be quiet ones.
        variances = np.nanvar(data.scaled.recorded, axis=0)

        def scored(predictions: Doubles | None) -> tuple[float, float | None, Doubles | None]:
            """The held-out share of the variance that is missed, and a whole run's R² and RMSE."""
            if predictions is None:
                return np.inf, None, None
            squares = splits.squares(predictions)
            score = float(np.mean(1 - factors * squares / variances))
            return float(np.mean(squares / variances)), score, np.sqrt(factors * squares) * scales

        missed, score, rmse = scored(held_out.predictions)
        linear_missed, linear_score, linear_rmse = scored(held_out.linear_predictions)
        notes += _findings(outcome, missed, linear_missed, is_textbook=is_textbook)
        method = _validation_method(outcome, splits, [*_corrections(expected, max(data.lengths))])
        validation = Validation(method, score, linear_score)
        report = replace(
            report, validation=validation, validation_rmse=rmse, linear_rmse=linear_rmse
        )
        growth = growth and replace(growth, deviations=growth.deviations * scales)
    if splits.period:
        notes.append(
            f"The inputs repeat every {splits.period:,} samples, so the held-out stretches are "
            "like those trained on. Expect larger errors on other inputs."
        )
    return replace(report, notes=tuple(notes)), growth
