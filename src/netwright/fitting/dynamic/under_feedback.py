"""The fit of a recording that was made under feedback, and what the user must know of it."""

import functools
from dataclasses import replace

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.cluster import run_anywhere
from netwright.core.errors import DivergenceError
from netwright.core.networks.filtered_cell import FilteredCell
from netwright.fitting.dynamic.arguments import IdentificationSettings
from netwright.fitting.dynamic.feedback import Feedback
from netwright.fitting.dynamic.free_runs import ensemble_of
from netwright.fitting.dynamic.measurements import Measurements
from netwright.fitting.dynamic.minimising import SearchProgress
from netwright.fitting.dynamic.outcome import Outcome, expected_error
from netwright.fitting.dynamic.plant_search import FittedPlant, PlantSearch, step_responses
from netwright.fitting.dynamic.recordings import Recordings
from netwright.fitting.dynamic.report import ADVICE, input_names
from netwright.fitting.dynamic.search import with_friction
from netwright.fitting.dynamic.selection import DesignSelection
from netwright.fitting.dynamic.validation import (
    STEPS_AHEAD,
    HeldOutRuns,
    SpanFold,
    ValidationSplits,
)

_N_STEPS = 30  # Of training on other spans.
_COMPARED_STEPS, _AGREEMENT = 20, 0.3
_FAR_BETTER = 0.25  # Of another squared error.
_SMALL, _NEGLIGIBLE = 1e-2, 1e-3  # Of the outputs' variance.
_DOUBTFUL, _UNKNOWN = 0.15, 0.5  # Shares of a step response.


def _held_out_runs(
    search: PlantSearch, fitted: FittedPlant, splits: ValidationSplits, n_jobs: int | None
) -> tuple[list[list[FilteredCell]], Doubles]:
    """The design trained without each fold's held-out spans, and its runs on them."""
    tasks = [functools.partial(_on_fold, search, fitted, splits, fold) for fold in splits.folds]
    members, runs = zip(*run_anywhere(tasks, n_jobs), strict=True)
    return [[member] for member in members], np.concatenate(runs)


def _on_fold(
    search: PlantSearch, fitted: FittedPlant, splits: ValidationSplits, fold: SpanFold
) -> tuple[FilteredCell, Doubles]:
    if (usable := search.usable(fold.training)).spans:
        again = search.train(fitted.plant, usable, _N_STEPS)
        # Fewer samples may tip a slow pole over the edge, which is not the model that is kept.
        if again.criterion < np.inf and (
            fitted.design.hidden or again.is_unstable <= fitted.is_unstable
        ):
            fitted = again
    member = fitted.trained(fold.training).member
    held = fold.held_out
    run = splits.predict(member, held)
    return member, np.zeros_like(held.outputs[held.samples]) if run is None else run


def _notes(
    data: Measurements, feedback: Feedback, outcome: Outcome, uncertainty: float
) -> list[str]:
    controlled, radius = input_names(data, feedback.controlled), outcome.growth_ratio
    how = "The model was trained on its errors one step ahead, with a noise model"
    if not outcome.has_noise_model:
        how = (
            "The disturbances are small, and a fit with a noise model gave the same response. So "
            "the model was trained in free run"
        )
    if not feedback.delayed:
        how += ", and has no direct feed-through"
    is_sure = not feedback.may_be_open or (uncertainty < _DOUBTFUL and not feedback.unexcited)
    verdict = "Recorded under feedback" if is_sure else "Probably recorded under feedback"
    notes = [
        f"{verdict}: {controlled} responds to the outputs. {how}. If no "
        "controller was acting, use `feedback=False`."
    ]
    if feedback.set_points:
        notes.append(
            f"{input_names(data, feedback.set_points)} acts only through the controller, as a "
            "set-point does, so the plant's model does not read it."
        )
    if feedback.unexcited:
        notes.append(
            f"The recording cannot identify the plant: {input_names(data, feedback.unexcited)} "
            "follows from the outputs alone, so many plants fit it alike. Do not rely on this "
            f"one. {ADVICE}"
        )
    elif not uncertainty < _UNKNOWN:
        notes.append(
            f"The recording cannot identify the plant: {controlled} moves too little of its own "
            f"accord, and the step response may be off by half or more. {ADVICE}"
        )
    elif uncertainty > _DOUBTFUL:
        notes.append(f"The step response may be off by {uncertainty:.0%}. {ADVICE}")
    if radius > 1:
        notes.append(
            f"The plant is unstable, with a pole of size {radius:.4g}. Without its controller a "
            f"free run grows without bound, so the model is scored {STEPS_AHEAD} steps ahead."
        )
    return notes


def fit_under_feedback(
    data: Measurements,
    feedback: Feedback,
    settings: IdentificationSettings,
    splits: ValidationSplits | None,
    progress: SearchProgress | None,
) -> Outcome | None:
    """Fit one model by the prediction error method. Without `splits` it is not scored.

    Returns None if the loop is likely open, and a closed one could not be identified in any case.
    """
    scaled, space, n_jobs = data.scaled, settings.spaces[0], settings.n_jobs
    search = PlantSearch(scaled, space, feedback, settings.seed, n_jobs, progress)
    linear = search.best_linear()
    if linear.criterion == np.inf:
        raise DivergenceError("No model could predict this recording one step ahead.")
    if feedback.is_likely_open and (
        feedback.unexcited or not search.uncertainty(linear, feedback.controlled) < _DOUBTFUL
    ):
        return None
    best = linear if space.design.hidden == () else search.best_network(linear)
    linear = linear if best is linear else search.best_linear()
    if settings.is_textbook and best.criterion == np.inf:
        raise DivergenceError("No network of this size was stable. Leave out `hidden`.")
    if best.criterion >= linear.criterion and not settings.is_textbook:
        best = linear
    # The linear model's uncertainty says nothing of a network that fits better.
    uncertainty = (
        search.uncertainty(linear, feedback.controlled)
        if best.criterion >= linear.criterion
        else 0.0
    )
    if best is linear:
        best = linear = search.without_offset(linear, *_zeros(data))
    radius = best.radius
    held_out = None
    if splits:
        splits = replace(splits, steps_ahead=STEPS_AHEAD) if radius > 1 else splits
        members, runs = _held_out_runs(search, best, splits, n_jobs)
        baseline = runs if best is linear else _held_out_runs(search, linear, splits, n_jobs)[1]
        held_out = HeldOutRuns(splits, members, runs, baseline)
    outcome = Outcome([search.on_all(best, scaled).trained(scaled)], held_out, growth_ratio=radius)
    # One step ahead, a linear model with many lags can hide friction that adds up in a free run.
    is_nonlinear = best is not linear or search.has_found_friction
    if held_out and is_nonlinear and radius == 1 and not settings.is_textbook:
        outcome = _in_free_run(best, outcome, scaled, settings, progress) or outcome
    return replace(outcome, notes=_notes(data, feedback, outcome, uncertainty), under_feedback=True)


def _in_free_run(
    fitted: FittedPlant,
    with_noise_model: Outcome,
    data: Recordings,
    settings: IdentificationSettings,
    progress: SearchProgress | None,
) -> Outcome | None:
    """A model of the same plant that was trained in free run, if that is safe and better.

    Errors one step ahead say little of slow effects, such as the drift that friction causes.
    Feedback biases a free run only through the disturbances, so those must be small, and the
    response must be the one that the noise model found.
    """
    held_out = with_noise_model.held_out
    assert held_out is not None
    space, splits = settings.spaces[0], held_out.splits
    design = replace(fitted.design, noise=None, strength=space.design.strength)
    selection = DesignSelection(splits, settings.options, settings.seed, settings.n_jobs, progress)
    selection.evaluate([design, replace(design, hidden=(), reads="all")])
    with_friction(selection, replace(space, design=design))
    if not any(each.design.hidden for each in selection.ranking()):
        return None
    if len(splits.folds) == 1:
        selection.train_on({each: [] for each in selection.ranking()[:2]})
    try:
        outcome = ensemble_of(
            selection, data, replace(settings, spaces=(replace(space, design=design),))
        )
    except DivergenceError:
        return None
    assert outcome.held_out is not None
    missed = splits.squares(outcome.held_out.predictions).mean()
    if outcome.held_out.linear_predictions is None:  # No linear model was stable in free run.
        with_baseline = outcome.held_out._replace(linear_predictions=held_out.linear_predictions)
        outcome = replace(outcome, held_out=with_baseline)
    n_steps = fitted.plant.cell.depth + _COMPARED_STEPS
    # Compared in motion, since a noise model may have taken dry friction for a disturbance.
    expected = step_responses(fitted.plant.alone, n_steps, base=1.0)
    found = np.mean(
        [step_responses(each.member.cell, n_steps, base=1.0) for each in outcome.models], axis=0
    )
    agrees = np.abs(found - expected).max() < _AGREEMENT * np.abs(expected).max()
    if not (agrees and missed < _SMALL):
        return None
    own, other = (expected_error(each, data).squares.mean() for each in (outcome, with_noise_model))
    return outcome if own < (other if missed < _NEGLIGIBLE else _FAR_BETTER * other) else None


def _zeros(data: Measurements) -> tuple[Doubles, Doubles]:
    """The scaled inputs and outputs that are zero in the user's units."""
    u_centres, u_scales, y_centres, y_scales = data.scaling
    return -u_centres / u_scales, -y_centres / y_scales
