"""The fit of a recording in open loop: models that are trained and chosen in free run."""

import functools
from collections.abc import Sequence

import numpy as np

from netwright.core.cluster import run_anywhere
from netwright.core.errors import DivergenceError
from netwright.core.networks.filtered_cell import FilteredCell
from netwright.fitting.dynamic import search
from netwright.fitting.dynamic.arguments import IdentificationSettings
from netwright.fitting.dynamic.minimising import SearchProgress
from netwright.fitting.dynamic.objective import require_settling
from netwright.fitting.dynamic.outcome import Outcome
from netwright.fitting.dynamic.recordings import Recordings
from netwright.fitting.dynamic.search import SearchSpace
from netwright.fitting.dynamic.selection import MAX_RESTARTS, DesignSelection
from netwright.fitting.dynamic.stability import error_of_false_starts, is_stable
from netwright.fitting.dynamic.training import HorizonCurriculum, LinearStarts, TrainedCell
from netwright.fitting.dynamic.validation import HeldOutRuns, ValidationSplits

_MAX_DESIGNS, _USUAL_MEMBERS = 4, 8
_HARMLESS = 1.1  # The factor by which training on all samples may raise the squared error.


def _unstable() -> DivergenceError:
    return DivergenceError(
        "No model was stable in free run. Train in closed loop, with a longer `horizon=`, a "
        "bounded `activation=tanh` or a lower learning rate, or record more of the plant."
    )


def fit_without_validation(
    data: Recordings, settings: IdentificationSettings, progress: SearchProgress | None
) -> list[TrainedCell]:
    linear_starts = LinearStarts()

    def train(number: int) -> TrainedCell:
        rng = np.random.default_rng([settings.seed, number])
        curriculum = HorizonCurriculum(data, settings.options, rng, progress, linear_starts)
        for _ in range(MAX_RESTARTS):
            *earlier, last = curriculum.stages(settings.spaces[0].design)
            if settings.options.settles:
                require_settling(last.member.cell, data, last.horizon)
                return last
            for trained in last, *reversed(earlier):
                if stable := curriculum.stabilised(trained):
                    return stable
            if last.stopped:
                break
        raise _unstable()

    tasks = [functools.partial(train, number) for number in range(settings.n_members or 1)]
    return run_anywhere(tasks, settings.n_jobs)


def _search(selection: DesignSelection, settings: IdentificationSettings) -> None:
    spaces: Sequence[SearchSpace] = settings.spaces
    linear = []
    if not settings.options.labels:
        spaces = search.with_dead_times(selection, spaces)
        linear = search.linear_models(selection, spaces[0])
    for space in spaces:
        if space.design.is_classical:
            search.classical(selection, space)
        else:
            search.with_linear_path(selection, space, linear)
            search.cautious(selection, space, linear[0])
            search.with_friction(selection, space)
    if len(selection.splits.folds) == 1:
        search.finish(selection, settings.spaces)


def _train_on_all(
    selection: DesignSelection, data: Recordings, number: int, trained: TrainedCell
) -> TrainedCell:
    """The model after training on the held-out spans too, unless that has done it harm."""
    if trained.stopped:
        return trained
    curriculum = selection.curriculum(data, key=(number,))
    horizon = curriculum.horizons(trained)[-1] if trained.is_longest else trained.horizon
    n_steps = 15 if data.n_samples < 2 * selection.splits.folds[0].training.n_samples else 40
    further = curriculum.train_stage(trained, horizon, n_steps)
    if not is_stable(further.member.cell, further.design, data):
        return trained

    def error(member: FilteredCell) -> float:
        astray = 0.0 if trained.design.is_classical else error_of_false_starts(member, data)
        return float(selection.splits.own_squares([member], data).mean()) + astray

    return further if error(further.member) <= _HARMLESS * error(trained.member) else trained


def fit_with_validation(
    data: Recordings,
    settings: IdentificationSettings,
    splits: ValidationSplits,
    progress: SearchProgress | None,
) -> Outcome:
    """Search the designs, and select among them."""
    selection = DesignSelection(splits, settings.options, settings.seed, settings.n_jobs, progress)
    _search(selection, settings)
    return ensemble_of(selection, data, settings)


def ensemble_of(
    selection: DesignSelection, data: Recordings, settings: IdentificationSettings
) -> Outcome:
    """Choose the ensemble's members, and train them on the held-out spans too."""
    splits = selection.splits
    count = settings.n_members or (1 if settings.is_textbook else _USUAL_MEMBERS)
    kinds = [space.design.kind for space in settings.spaces]
    n_designs = count if selection.is_erratic else min(count, _MAX_DESIGNS)
    choice = selection.select(kinds, n_designs, prefers_linear=not settings.is_textbook)
    ensemble, wants_linear = choice.chosen, settings.spaces[0].design.hidden == ()
    if not ensemble or (ensemble[0].is_linear and settings.is_textbook and not wants_linear):
        raise _unstable()
    # Each design takes its model from a different fold, so that the members differ most.
    models = [
        candidate.models[(turn + place) % len(candidate.models)]
        for turn in range(len(splits.folds))
        for place, candidate in enumerate(ensemble)
        if turn < len(candidate.models)
    ]
    kept = enumerate(models[: 1 if ensemble[0].is_linear else count])
    tasks = [functools.partial(_train_on_all, selection, data, *each) for each in kept]
    by_fold = [
        [each.trained.member for each in results if not each.has_failed]
        or [each.trained.member for each in results if each.is_bounded]
        for results in zip(*(candidate.by_fold for candidate in ensemble), strict=True)
    ]
    held_out = HeldOutRuns(splits, by_fold, choice.predictions, choice.linear_predictions)
    return Outcome(run_anywhere(tasks, settings.n_jobs), held_out)
