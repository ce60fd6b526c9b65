"""What a dynamic fit did, in a form that people can read."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.models.dynamic import IdentificationReport
from netwright.core.models.report import HISTORY, Description, Validation
from netwright.core.networks.layers import Activation
from netwright.core.text import counted
from netwright.fitting.dynamic.design import Design
from netwright.fitting.dynamic.measurements import Measurements
from netwright.fitting.dynamic.selection import DesignChoice
from netwright.fitting.dynamic.training import LONGEST_HORIZON, TrainedCell
from netwright.fitting.dynamic.validation import ValidationSplits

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
_READS = {"all": [], "state": ["linear in the inputs"], "inputs": ["linear in the state"]}


def _spelt(lags: Sequence[int]) -> str:
    if len(lags) > 2 and list(lags) == list(range(lags[0], lags[-1] + 1)):
        return f"{lags[0]}-{lags[-1]}"
    return ",".join(map(str, lags)) or "none"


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
        parts.append("lags " + " and ".join(f"{_spelt(each)} of {name}" for name, each in lags))
    elif design.kind == "state-space":
        parts.append(counted(design.states(len(outputs)), "state"))
        if any(design.dead_times):
            parts.append(f"dead time {_spelt(design.dead_times)}")
    if design.increments:
        parts.append("increments")
    parts += _READS[design.reads]
    is_open = trained.horizon == 1 and design.kind == "narx"
    parts.append("open loop" if is_open else f"horizon {trained.horizon:,}")
    return f"{_NAMES[design.kind]} ({'; '.join(parts)})"


def _designs(models: Sequence[TrainedCell], data: Measurements) -> tuple[str, ...]:
    counts = Counter(_describe(each, data.inputs.names, data.outputs.names) for each in models)
    return tuple(f"{n} × {text}" if len(models) > 1 else text for text, n in counts.items())


def history(models: Sequence[TrainedCell]) -> dict[str, Doubles]:
    """Each member's loss at each step. It jumps where the horizon grows."""
    rows = [
        (number, epoch, loss, np.nan)
        for number, trained in enumerate(models)
        for epoch, loss in enumerate(trained.losses, 1)
    ]
    return dict(zip(HISTORY, np.reshape(rows, (-1, 4)).T.copy(), strict=False))


def _validation_method(splits: ValidationSplits) -> str:
    spans = [span for fold in splits.folds for span in fold.held_out.spans]
    run = (
        "free run"
        if splits.horizon == LONGEST_HORIZON
        else f"forecasts of up to {splits.horizon} steps"
    )
    return (
        f"{run} on {counted(len(spans), 'held-out stretch', 'held-out stretches')} of up to "
        f"{max(span.length for span in spans):,} samples, each by the design that the "
        "others chose; the members then trained on them too"
    )


def _scores(
    predictions: Doubles | None, measured: Doubles, data: Measurements
) -> tuple[float | None, Doubles | None]:
    """R² or accuracy, and each output's root mean squared error, from scaled outputs."""
    if predictions is None:
        return None, None
    if data.classes is not None:
        is_right = predictions.argmax(axis=1) == measured.argmax(axis=1)
        return float(is_right[np.isfinite(measured[:, 0])].mean()), None
    scales = data.scaling.output_scales
    is_known = ~np.isnan(measured)
    squares = np.where(is_known, predictions - measured, 0) ** 2
    rmse = np.sqrt(squares.sum(axis=0) / np.maximum(is_known.sum(axis=0), 1)) * scales
    # The error to beat is the whole record's standard deviation: held-out spans may be quiet ones.
    return float(np.mean(1 - rmse**2 / np.nanvar(data.y, axis=0))), rmse


def _findings(score: float, linear: float | None, design: Design, is_textbook: bool) -> list[str]:
    if score < _NOTHING:
        return ["Nothing was learnt: in free run, no model beats the outputs' mean."]
    if not design.hidden and not is_textbook:
        return ["A linear model is as good as any network, so this model is linear."]
    if design.hidden and linear is not None and linear >= score:
        return ["A linear model is as good as this network."]
    return []


def unscored_report(models: Sequence[TrainedCell], data: Measurements) -> IdentificationReport:
    return IdentificationReport(
        description=Description(_designs(models, data)),
        history=history(models),
        validation=Validation("not scored: trained on every sample"),
        notes=data.notes,
    )


def scored_report(
    models: Sequence[TrainedCell],
    data: Measurements,
    splits: ValidationSplits,
    choice: DesignChoice,
    *,
    is_textbook: bool,
) -> IdentificationReport:
    score, rmse = _scores(choice.predictions, splits.measured, data)
    linear_score, linear_rmse = _scores(choice.linear_predictions, splits.measured, data)
    notes = list(data.notes)
    if score is not None and data.classes is None:
        notes += _findings(score, linear_score, models[0].design, is_textbook)
    if splits.period:
        notes.append(
            f"The inputs repeat every {splits.period:,} samples, so the held-out stretches are "
            "like those trained on. Expect larger errors on other inputs."
        )
    return IdentificationReport(
        description=Description(_designs(models, data)),
        history=history(models),
        validation=Validation(_validation_method(splits), score, linear_score),
        validation_rmse=rmse,
        linear_rmse=linear_rmse,
        notes=tuple(notes),
    )
