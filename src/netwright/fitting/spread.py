"""Learning how large the error is where, from held-out errors."""

import functools
from dataclasses import replace

import numpy as np

from netwright.fitting import recipe
from netwright.fitting.choices import Scaling
from netwright.fitting.committee import Contest, train_all
from netwright.fitting.distinct import Distinct
from netwright.fitting.folds import make_plan
from netwright.fitting.members import Start
from netwright.fitting.preparing import Units
from netwright.fitting.problem import Problem, Settings
from netwright.fitting.scaling import sample_of
from netwright.kernels.columns import Doubles
from netwright.network.intervals import Intervals
from netwright.network.network import Network
from netwright.objectives.losses import SQUARED

_MOST_QUANTILES = 1000


def _start_on_predictions(start: Start, own: slice, rng: np.random.Generator) -> Network:
    """Errors most often grow with the prediction, so that input gets a head start."""
    network = start(rng)
    first = network.matrices()[0]
    first[:-1] *= 0.3
    first[own] = rng.normal(0, 0.7, first[own].shape)
    return network


def _stretch(errors: Doubles, log_spreads: Doubles, evidence: Doubles) -> Doubles:
    """The power of the spreads under which Laplace errors are likeliest, with a prior near 1.

    It undoes the flattening by the floor under the logarithms, and mutes a spread that is noise.
    """

    def misfit(power: float) -> float:
        sizes = evidence @ (errors / np.exp(power * log_spreads)) / evidence.sum()
        return np.sum(evidence @ (power * log_spreads + np.log(sizes + 1e-300))) + (power - 1) ** 2

    return np.array([min(np.linspace(0, 2.5, 26), key=misfit)])


def learn_intervals(
    problem: Problem,
    held_out: Distinct,
    predictions: Doubles,
    in_blocks: bool,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Intervals:
    """The spread is fitted on folds of its own, so that it flatters none of the errors."""
    places = sample_of(np.arange(len(held_out)), 64)
    places = places[np.argsort(held_out.rows[places])] if in_blocks else places
    rows, weights, predictions = (
        held_out.rows[places],
        held_out.weights[places],
        predictions[places],
    )
    errors = np.abs(problem.targets[rows] - predictions)
    # The floor stops the smallest errors, whose logarithms are huge, from steering the fit.
    logs = np.log(errors + 0.2 * np.median(errors, axis=0) + 0.01 * errors.mean(axis=0) + 1e-300)
    n_codes = np.concatenate([problem.n_codes, np.zeros(problem.n_outputs, np.intp)])
    inner = Problem(np.hstack([problem.values[rows], predictions]), n_codes, logs, weights)
    everyone = np.arange(len(rows))
    distinct = Distinct(
        everyone, weights, np.unique(held_out.units[places], return_inverse=True)[1]
    )

    units = Units.learn(inner, everyone, Scaling("robust"))
    table = units.table(inner, everyone, weights, np.float32)
    plan = make_plan(inner, distinct, 4, 4, in_blocks, rng)
    family = recipe.quick(units.size(len(plan.splits[0].train)), Settings(SQUARED), n_steps=200)
    own = slice(units.encoding.n_numbers - problem.n_outputs, units.encoding.n_numbers)
    family = replace(family, start=functools.partial(_start_on_predictions, family.start, own))
    train_jobs = functools.partial(train_all, table=table, rng=rng, n_jobs=n_jobs, stays_here=True)
    contest = Contest.run([family], table, plan, 0, distinct.n_units, train_jobs)
    evidence = weights * distinct.n_units / weights.sum()
    shares = _stretch(errors, contest.ballot.gains[0] * units.scales, evidence)
    spreads = units.centres + units.scales * contest.ballot.outputs(shares)

    n_errors = distinct.n_units
    levels = np.arange(1, min(n_errors, _MOST_QUANTILES) + 1) / min(n_errors, _MOST_QUANTILES)
    quantiles = np.quantile(
        errors / np.exp(spreads),
        np.minimum(levels - 1e-12, 1),
        axis=0,
        weights=weights,
        method="inverted_cdf",
    )
    graph = units.graph(*contest.committee(shares))
    limits = np.array([spreads.min(axis=0), spreads.max(axis=0) + 1])
    return Intervals(graph, limits, quantiles, n_errors)
