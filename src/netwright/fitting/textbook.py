"""The network that the user asked for, with its restarts, modules, vote and training on."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netwright.fitting import recipe
from netwright.fitting.candidates import Candidate
from netwright.fitting.choices import Restart
from netwright.fitting.committee import train_all
from netwright.fitting.folds import Split
from netwright.fitting.members import Family, Trained
from netwright.fitting.modules import side_by_side
from netwright.fitting.problem import Settings
from netwright.fitting.record import describe_networks
from netwright.network.layers import Activation
from netwright.objectives.rows import Table
from netwright.penalties import Penalty


def families(size: recipe.Size, settings: Settings) -> list[Family]:
    """One family, or one for each module."""
    if not settings.modular:
        return [_with_restarts(size, settings, None)]
    # All subnets become one network, so their units must not depend on their trainers.
    settings = replace(settings, activation=settings.activation or Activation("tanh"))
    one = replace(size, n_outputs=2 if settings.loss.classifies else 1)
    return [_with_restarts(one, settings, module) for module in range(size.n_outputs)]


def _with_restarts(size: recipe.Size, settings: Settings, module: int | None) -> Family:
    def family(settings: Settings) -> Family:
        return replace(recipe.plain(size, settings), module=module, votes=settings.votes)

    def attempt(restart: Restart, *penalties: Penalty) -> Family:
        own = replace(settings, hidden=restart.hidden, trainer=restart.trainer, penalties=penalties)
        changes = [f"{name}={value}" for name, value in restart.changes.items()]
        changes += [
            f"{each.name} weight={each.weights[0]:g}" for each in penalties if each.is_searched
        ]
        return replace(family(own), optional=True, variant=", ".join(changes))

    if not (settings.restarts or any(penalty.is_searched for penalty in settings.penalties)):
        return family(settings)
    restarts = settings.restarts or [Restart(settings.hidden, settings.trainer, {})]
    choices = itertools.product(restarts, *(penalty.trials() for penalty in settings.penalties))
    return replace(family(settings), restarts=tuple(itertools.starmap(attempt, choices)))


def _continuation(trained: Trained, epoch: int) -> Family:
    """From that epoch's weights down to that epoch's loss, in at most as many epochs again."""
    trainer = trained.family.trainer
    goal = max(trained.losses[epoch - 1] if epoch else 0, trainer.goal or 0)
    further = replace(trainer, epochs=epoch, goal=goal, after=None)
    return replace(
        trained.family, start=lambda _: trained.at(epoch), trainer=further, optional=True
    )


def trained_on(
    candidate: Candidate, table: Table, rng: np.random.Generator, n_jobs: int | None
) -> Candidate:
    """The candidate after its members have gone on with all rows, if their trainer asks for that.

    Its held-out outputs stay those from before, since no row is unseen afterwards.
    """
    if not candidate.family.trainer.train_on:
        return candidate
    everything = Split(np.arange(len(table.shares)))
    picks = zip(candidate.chosen, candidate.epochs, strict=True)
    jobs = [(_continuation(trained, epoch), everything) for trained, epoch in picks]
    results = zip(train_all(jobs, table, rng, n_jobs), candidate.networks, strict=True)
    networks = [more.finished(len(more.losses)) if more else before for more, before in results]
    return replace(candidate, networks=networks)


def joined(modules: Sequence[Candidate]) -> Candidate:
    """The one candidate that those of `families` make."""
    if len(modules) == 1:
        return modules[0]
    return Candidate(
        modules[0].family,
        [member for module in modules for member in module.members],
        [member for module in modules for member in module.chosen],
        [side_by_side(nets) for nets in zip(*(module.networks for module in modules), strict=True)],
        [epoch for module in modules for epoch in module.epochs],
        np.hstack([module.held_out for module in modules]),
    )


def describe(candidate: Candidate) -> str:
    family = candidate.family
    parts = [describe_networks(candidate.chosen[0].family, candidate.networks, candidate.epochs)]
    if family.penalties:
        parts.append("penalties: " + " and ".join(dict.fromkeys(p.name for p in family.penalties)))
    if family.module is not None:
        parts.append("a subnet for each output")
    if family.restarts:
        winners = " and ".join(dict.fromkeys(each.family.variant for each in candidate.chosen))
        parts.append(
            f"the best of {len(family.restarts)} restarts" + f" ({winners})" * bool(winners)
        )
    if family.trainer.train_on and candidate.held_out.size:
        parts.append("trained on with all rows")
    return ", ".join(parts + ["voting"] * family.votes)
