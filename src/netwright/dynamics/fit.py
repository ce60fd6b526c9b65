"""From recordings to members: search, choose, and then train on the held-out stretches too."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from netwright.base.cluster import active_client, run_anywhere
from netwright.base.errors import DivergenceError
from netwright.base.events import Callback, Meter
from netwright.base.parallel import serial_blas
from netwright.dynamics import search
from netwright.dynamics.contest import MOST_RESTARTS, Contest, Verdict
from netwright.dynamics.judging import Exam, is_stable
from netwright.dynamics.observing import WARM_UP, with_peaks
from netwright.dynamics.progress import Announcer
from netwright.dynamics.recordings import Recordings
from netwright.dynamics.search import Brief
from netwright.dynamics.settling import require_settling
from netwright.dynamics.training import Listener, Method, Teacher, Trained

_MOST_DESIGNS, _USUAL_MEMBERS = 4, 8
_STAGES_IN_A_SEARCH = 400  # Roughly, for the progress bar.


@dataclass(frozen=True)
class Settings:
    briefs: tuple[Brief, ...]  # The best kind among them is kept.
    method: Method
    validate: bool
    n_members: int | None
    seed: int
    n_jobs: int | None
    callbacks: Sequence[Callback]

    @property
    def is_textbook(self) -> bool:
        """Whether the user wants just this network, and neither a committee nor a linear model."""
        return self.briefs[0].design.is_classical or "hidden" in self.briefs[0].fixed


class Outcome(NamedTuple):
    models: list[Trained]
    exam: Exam | None = None
    verdict: Verdict | None = None


def _unstable() -> DivergenceError:
    return DivergenceError(
        "No model was stable in free run. Train in closed loop, with a longer `horizon=`, a "
        "bounded `activation=tanh` or a lower learning rate, or record more of the plant."
    )


def _unjudged(data: Recordings, settings: Settings, listener: Listener | None) -> Outcome:
    def train(number: int) -> Trained:
        rng = np.random.default_rng([settings.seed, number])
        teacher = Teacher(data, settings.method, rng, listener)
        for _ in range(MOST_RESTARTS):
            *earlier, last = teacher.stages(settings.briefs[0].design)
            if settings.method.settles:
                require_settling(last.member.cell, data, last.horizon)
                return last
            for trained in last, *reversed(earlier):
                if is_stable(trained.member, data):
                    return trained
            if last.stopped:
                break
        raise _unstable()

    tasks = [functools.partial(train, number) for number in range(settings.n_members or 1)]
    return Outcome(run_anywhere(tasks, settings.n_jobs))


def _search(contest: Contest, settings: Settings) -> None:
    briefs: Sequence[Brief] = settings.briefs
    linear = []
    if not settings.method.labels:
        briefs = search.with_dead_times(contest, briefs)
        linear = search.linear_models(contest, briefs[0])
    for brief in briefs:
        if brief.design.is_classical:
            search.classical(contest, brief)
        else:
            search.with_linear_path(contest, brief, linear)
    if len(contest.exam.folds) == 1:
        search.finish(contest, settings.briefs)


def _on_all(contest: Contest, data: Recordings, number: int, trained: Trained) -> Trained:
    teacher = contest.teacher(data, number)
    horizon = teacher.horizons(trained)[-1] if trained.is_longest else trained.horizon
    n_steps = 15 if data.n_samples < 2 * contest.exam.folds[0].training.n_samples else 40
    further = trained if trained.stopped else teacher.further(trained, horizon, n_steps)
    return further if is_stable(further.member, data) else trained


def _judged(data: Recordings, settings: Settings, listener: Listener | None) -> Outcome:
    is_short = max(span.length for span in data.spans) < 4 * WARM_UP
    from_zero = settings.briefs[0].design.is_classical and (is_short or settings.method.labels)
    least = settings.briefs[0].design.least_warm_up(data.outputs.shape[1])
    warm_up = max(min(WARM_UP, max(span.length for span in data.spans) // 12), least)
    exam = Exam.of(data, settings.method, 0 if from_zero else warm_up)
    contest = Contest(exam, settings.method, settings.seed, settings.n_jobs, listener)
    _search(contest, settings)
    count = settings.n_members or (1 if settings.is_textbook else _USUAL_MEMBERS)
    kinds = [brief.design.kind for brief in settings.briefs]
    verdict = contest.decide(
        kinds, min(count, _MOST_DESIGNS), prefers_linear=not settings.is_textbook
    )
    team, wants_linear = verdict.chosen, settings.briefs[0].design.hidden == ()
    if not team or (team[0].is_linear and settings.is_textbook and not wants_linear):
        raise _unstable()
    # Fold after fold, each design from another, so that the members differ as much as they can.
    models = [
        candidate.models[(turn + place) % len(candidate.models)]
        for turn in range(len(exam.folds))
        for place, candidate in enumerate(team)
        if turn < len(candidate.models)
    ]
    kept = enumerate(models[: 1 if team[0].is_linear else count])
    tasks = [functools.partial(_on_all, contest, data, *each) for each in kept]
    return Outcome(run_anywhere(tasks, settings.n_jobs), exam, verdict)


def fit(data: Recordings, settings: Settings) -> Outcome:
    expected = _STAGES_IN_A_SEARCH * len(settings.briefs) if settings.validate else 4
    # Callbacks keep the work on this machine, which a progress bar alone is not worth.
    is_unheard = all(isinstance(each, Meter) for each in settings.callbacks) and active_client()
    listener = (
        Announcer(settings.callbacks, expected) if settings.callbacks and not is_unheard else None
    )
    with serial_blas():
        outcome = (_judged if settings.validate else _unjudged)(data, settings, listener)
    models = [
        replace(each, member=with_peaks(each.member, data, each.design)) for each in outcome.models
    ]
    return outcome._replace(models=models)
