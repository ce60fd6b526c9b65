"""A fit that holds rows out: to choose, to stop, to calibrate, and to score itself."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from netwright.fitting import recipe, textbook
from netwright.fitting.blending import Ballot, choose_shares
from netwright.fitting.committee import Contest, train_all
from netwright.fitting.distinct import Distinct
from netwright.fitting.drift import is_spurious
from netwright.fitting.members import Family
from netwright.fitting.preparing import Units
from netwright.fitting.problem import Outcome, Problem, Settings
from netwright.fitting.record import describe_blend, history_of
from netwright.fitting.scoring import with_scores
from netwright.fitting.trial import Trial
from netwright.kernels.columns import Doubles
from netwright.network.graph import Graph
from netwright.objectives.losses import SQUARED


def _as_asked(ballot: Ballot, least: float) -> Doubles:
    """All of the user's own network (the last candidate), calibrated if it is a classifier."""
    alone = np.eye(len(ballot.gains))[-1]
    if not ballot.classifies:
        return alone
    return np.maximum(ballot.best_shares([len(alone) - 1], near_one=True), least * alone)


def _unbiased(graph: Graph, problem: Problem, distinct: Distinct, n_jobs: int | None) -> Graph:
    """Adam damps the rare large errors of a heavy tail, and so aims a little low."""
    errors = (problem.targets - graph.outputs(problem.values, n_jobs))[distinct.rows]
    return replace(graph, centres=graph.centres + np.average(errors, 0, distinct.weights))


def _is_coincidence(contest: Contest, trial: Trial) -> bool:
    ballot, in_order = contest.ballot, np.argsort(trial.rows.rows[trial.plan.judged])
    return not ballot.classifies and all(
        is_spurious(candidate.held_out[in_order], ballot.targets[in_order])
        for candidate in contest.candidates
    )


def _blend(
    contest: Contest, trial: Trial, units: Units, settings: Settings
) -> tuple[Graph, str, Doubles, Doubles]:
    """The automatic model, its description, its shares, and its held-out outputs."""
    choose = functools.partial(choose_shares, one_family=settings.n_members is not None)
    if trial.in_blocks and _is_coincidence(contest, trial):
        choose = functools.partial(Ballot.best_shares, among=[])
    shares, outputs = contest.decide(choose)
    graph = units.graph(*contest.committee(shares))
    return graph, describe_blend(contest.candidates, shares), shares, outputs


def textbook_model(
    contest: Contest, units: Units, settings: Settings, rng: np.random.Generator
) -> tuple[Graph, str, Doubles, Doubles]:
    """The same for the network that the user asked for."""
    linear, *parts = contest.candidates
    own = textbook.joined(
        [textbook.trained_on(part, contest.table, rng, settings.n_jobs) for part in parts]
    )
    # Scores in other units than log-odds cannot be mixed with the classes' base rates.
    is_usual = settings.gives_log_odds if contest.n_classes else settings.output is None
    contest = replace(contest, candidates=[linear, own], has_baseline=is_usual)
    shares, outputs = contest.decide(functools.partial(_as_asked, least=0.1 if is_usual else 1e-3))
    if is_usual:
        graph = units.graph(*contest.committee(shares))
    else:
        graph = replace(units.graph(tuple(own.networks)), scales=units.scales * shares[-1])
    return graph, textbook.describe(own), shares, outputs


def fit_validated(
    problem: Problem, distinct: Distinct, settings: Settings, rng: np.random.Generator
) -> Outcome:
    trial = Trial.design(problem, distinct, settings, rng)
    units = Units.suited(problem, distinct.rows, settings)
    size = units.size(len(trial.plan.splits[0].train))
    rivals = (recipe.automatic if settings.is_automatic else textbook.families)(size, settings)
    return train_judged(problem, distinct, trial, units, rivals, settings, rng)


def train_judged(
    problem: Problem,
    distinct: Distinct,
    trial: Trial,
    units: Units,
    rivals: list[Family],
    settings: Settings,
    rng: np.random.Generator,
) -> Outcome:
    """Train the rivals beside a linear model, and let the trial's held-out rows decide."""
    plan, size = trial.plan, units.size(len(trial.plan.splits[0].train))
    table = units.table(problem, trial.rows.rows, trial.rows.weights, rivals[0].trainer.precision)
    train_jobs = functools.partial(
        train_all, table=table, rng=rng, n_jobs=settings.n_jobs, callbacks=settings.callbacks
    )
    families = [recipe.linear(size, replace(settings, loss=settings.usual_loss)), *rivals]
    n_classes = problem.n_outputs * problem.classifies
    contest = Contest.run(families, table, plan, n_classes, trial.n_independent, train_jobs)
    members = [member for candidate in contest.candidates[1:] for member in candidate.members]
    graph, description, shares, outputs = (
        _blend(contest, trial, units, settings)
        if settings.is_automatic
        else textbook_model(contest, units, settings, rng)
    )
    if settings.is_automatic and settings.loss == SQUARED:
        graph = _unbiased(graph, problem, distinct, settings.n_jobs)
    outcome = Outcome(
        graph,
        description,
        history_of(members, checks_only=settings.is_automatic),
        [member.stop_reason for member in members],
        method="not scored: too few rows could be held out",
        notes=tuple(_notes(trial, shares, settings)),
    )
    linear_outputs = contest.candidates[0].held_out
    return with_scores(outcome, problem, trial, outputs, linear_outputs, rng, settings.n_jobs)


def _notes(trial: Trial, shares: Doubles, settings: Settings) -> Iterator[str]:
    if trial.in_blocks and settings.ordered is None:
        yield (
            "The rows drift with their order, as in a log, so they were held out in blocks. If "
            "their order means nothing, say so with `ordered=False`."
        )
    if not shares.any():
        yield "Nothing was learnt: no model beat a constant on held-out rows."
    elif not shares[1:].any():
        yield "A linear model did as well as any network on held-out rows, so it is the model."
