"""From recordings and plain arguments to a `DynamicModel`."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from netwright.core import events
from netwright.core.cluster import active_client
from netwright.core.errors import DataError, NetwrightError
from netwright.core.events import Meter
from netwright.core.models.dynamic import WARM_UP, DynamicModel
from netwright.core.models.dynamic_report import IdentificationReport
from netwright.core.models.storage import Json
from netwright.core.networks.system import System
from netwright.core.parallel import serial_blas
from netwright.fitting.dynamic.arguments import (
    DynamicArguments,
    IdentificationSettings,
    NARXArguments,
    RecurrentArguments,
    read_measurements,
    read_settings,
)
from netwright.fitting.dynamic.design import Design
from netwright.fitting.dynamic.feedback import Feedback, find_feedback
from netwright.fitting.dynamic.free_runs import fit_with_validation, fit_without_validation
from netwright.fitting.dynamic.kalman import fit_filter, with_peaks
from netwright.fitting.dynamic.limits import limiting_warps, with_limits
from netwright.fitting.dynamic.measurements import Measurements
from netwright.fitting.dynamic.minimising import SearchProgress
from netwright.fitting.dynamic.outcome import Outcome
from netwright.fitting.dynamic.recordings import Recordings
from netwright.fitting.dynamic.report import notes_without_a_noise_model, report_on
from netwright.fitting.dynamic.training import TrainedCell, TrainingOptions
from netwright.fitting.dynamic.validation import ValidationSplits
from netwright.fitting.stored_arguments import encode_arguments

_MIN_SAMPLES = 40  # For held-out spans.
_MIN_SAMPLES_FOR_THREADS = 200  # With fewer, threads mostly wait for each other in Python.
_STAGES_IN_A_SEARCH = 400  # Roughly, for the progress bar.


def fit_dynamic(arguments: DynamicArguments, u: Any, y: Any) -> DynamicModel:
    """Learn from one recording, or from a list of each. For a plain series, `u` is None."""
    data = read_measurements(arguments, u, y)
    return _fit(arguments, data, read_settings(arguments, data))[0]


def fit_settled(arguments: RecurrentArguments, X: Any, y: Any) -> DynamicModel:
    """Learn each row's y as the fixed point under its held X."""
    if arguments.kind == "state-space":
        raise NetwrightError("Fixed points are trained in the other kinds, such as `kind=full`.")
    data = read_measurements(arguments, X, y)
    settings = read_settings(arguments, data)
    settings = replace(settings, options=replace(settings.options, settles=True), validate=False)
    return _fit(arguments, data, settings)[0]


def fit_either(shared: Mapping[str, Any], u: Any, y: Any) -> DynamicModel:
    """Search NARX and state-space designs together, with arguments that both take."""
    narx, state_space = NARXArguments(**shared), RecurrentArguments(**shared)
    data = read_measurements(narx, u, y)
    settings = read_settings(narx, data)
    if data.inputs.names:
        (space,) = settings.spaces
        other = replace(space, design=replace(space.design, kind="state-space"))
        settings = replace(settings, spaces=(space, other))
    model, design = _fit(narx, data, settings)
    if design.kind == "state-space":
        return replace(model, estimator="recurrent", arguments=stored_arguments(state_space))
    return model


def stored_arguments(arguments: DynamicArguments) -> Json:
    return encode_arguments({f.name: getattr(arguments, f.name) for f in fields(arguments)})


def _fit(
    arguments: DynamicArguments, data: Measurements, settings: IdentificationSettings
) -> tuple[DynamicModel, Design]:
    """The model, and the design of its best member."""
    _require_enough(data, settings)
    if len(data.y) < _MIN_SAMPLES_FOR_THREADS:
        settings = replace(settings, n_jobs=1)
    if not settings.spaces[0].design.is_classical:
        data = with_limits(data)
    with events.watched(settings.callbacks, data), serial_blas():
        outcome = _outcome(data, settings)
        models = [
            _with_final_filter(each, data.scaled, settings.options) for each in outcome.models
        ]
        outcome = replace(outcome, models=models)
        report, growth = report_on(outcome, data, is_textbook=settings.is_textbook)
    system = System(tuple(each.member for each in models), *data.scaling, limiting_warps(data))
    warmup = max(each.design.least_warm_up(data.y.shape[1]) for each in models)
    model = replace(assembled(arguments, data, system, report), error_growth=growth, warmup=warmup)
    return model, models[0].design


def assembled(
    arguments: DynamicArguments, data: Measurements, system: System, report: IdentificationReport
) -> DynamicModel:
    """The model of this system, with the arguments and the signals' names and ranges."""
    return DynamicModel(
        estimator="narx" if isinstance(arguments, NARXArguments) else "recurrent",
        arguments=stored_arguments(arguments),
        system=system,
        inputs=data.inputs,
        outputs=data.outputs,
        report=report,
        one_dimensional=data.one_dimensional,
        classes=data.classes,
        input_range=np.array([data.u.min(axis=0), data.u.max(axis=0)]),
    )


def _feedback(data: Measurements, settings: IdentificationSettings) -> Feedback:
    if settings.feedback is False or settings.options.labels or settings.options.settles:
        return Feedback()
    found = find_feedback(replace(data, limits=None).scaled)
    if settings.feedback:
        controlled = found.controlled or tuple(range(data.u.shape[1]))
        return found._replace(controlled=controlled, may_be_open=False, is_likely_open=False)
    return found


def _splits(data: Recordings, settings: IdentificationSettings) -> ValidationSplits:
    design, longest = settings.spaces[0].design, max(span.length for span in data.spans)
    from_zero = design.is_classical and (longest < 4 * WARM_UP or settings.options.labels)
    warm_up = max(min(WARM_UP, longest // 12), design.least_warm_up(data.outputs.shape[1]))
    return ValidationSplits.of(data, settings.options, 0 if from_zero else warm_up)


def _outcome(data: Measurements, settings: IdentificationSettings) -> Outcome:
    scaled, progress, feedback = data.scaled, _progress(settings), _feedback(data, settings)
    splits = _splits(scaled, settings) if settings.validate else None
    if feedback.controlled and settings.allows_noise_model:
        from netwright.fitting.dynamic.under_feedback import fit_under_feedback

        if closed := fit_under_feedback(data, feedback, settings, splits, progress):
            return closed
        feedback = Feedback(unexcited=feedback.controlled)
    if splits:
        outcome = fit_with_validation(scaled, settings, splits, progress)
    else:
        outcome = Outcome(fit_without_validation(scaled, settings, progress))
    return replace(outcome, notes=notes_without_a_noise_model(data, feedback))


def _with_final_filter(
    trained: TrainedCell, data: Recordings, options: TrainingOptions
) -> TrainedCell:
    member = trained.member
    if not (options.labels or options.settles or trained.design.noise):
        member = fit_filter(member, data, trained.design)
    return replace(trained, member=with_peaks(member, data, trained.design))


def _require_enough(data: Measurements, settings: IdentificationSettings) -> None:
    design = settings.spaces[0].design
    lags = [lag for each in design.input_lags for lag in each]
    needed = 0 if design.is_classical else max([design.least_warm_up(data.y.shape[1]), *lags])
    usable = sum(max(length - needed, 0) for length in data.lengths)
    n_missing = 0 if data.classes is not None else int(np.isnan(data.y).sum(axis=0).max())
    usable, n_measured = usable - n_missing, len(data.y) - n_missing
    longest = 1  # What the longest recording must reach.
    if needed:
        longest = 2 * needed + 8 if settings.validate else needed + 2
    if usable < (_MIN_SAMPLES if settings.validate else 2) or max(data.lengths) < longest:
        way_out = ", or fit without a score by `validation=None`" if settings.validate else ""
        raise DataError(
            f"too few samples: {n_measured:,}, with at most {max(data.lengths):,} in one "
            f"recording, for a model that looks {needed} back. Record more{way_out}."
        )


def _progress(settings: IdentificationSettings) -> SearchProgress | None:
    callbacks = settings.callbacks
    # Callbacks keep the work on this machine, which a progress bar alone is not worth.
    if not callbacks or (all(isinstance(each, Meter) for each in callbacks) and active_client()):
        return None
    n_stages = _STAGES_IN_A_SEARCH * len(settings.spaces) if settings.validate else 4
    return SearchProgress(callbacks, n_stages)
