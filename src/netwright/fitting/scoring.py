"""What held-out rows say of a model: its score and its intervals."""

from dataclasses import replace

import numpy as np
from sklearn.metrics import r2_score

from netwright.fitting.decisions import decide
from netwright.fitting.distinct import Distinct
from netwright.fitting.problem import Outcome, Problem
from netwright.fitting.scaling import reciprocal
from netwright.fitting.spread import learn_intervals
from netwright.fitting.trial import Trial
from netwright.kernels.columns import Doubles
from netwright.network.graph import Graph


def score(
    problem: Problem, trial: Trial, scored: Distinct, graph: Graph, outputs: Doubles
) -> float:
    if problem.classifies:
        right = decide(outputs, problem.costs) == problem.labels(scored.rows)
        return float(np.average(right, weights=scored.weights))
    targets = (problem.targets[scored.rows] - graph.centres) * reciprocal(graph.scales)
    levels = np.zeros_like(targets)
    if trial.in_blocks:  # As on a new stretch of the log, knowing the slow drift earns no credit.
        blocks = trial.plan.panels[trial.plan.scored] // 2
        for inside in blocks == np.unique(blocks)[:, None]:
            levels[inside] = np.average(targets[inside], 0, scored.weights[inside])
    return float(r2_score(targets - levels, outputs - levels, sample_weight=scored.weights))


def with_scores(
    outcome: Outcome,
    problem: Problem,
    trial: Trial,
    outputs: Doubles,
    linear_outputs: Doubles | None,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Outcome:
    """Add the verdict of the judged rows, given their outputs in the networks' units."""
    plan, graph = trial.plan, outcome.graph
    scored, outputs = trial.rows.only(plan.judged[plan.scored]), outputs[plan.scored]
    if problem.classifies:
        unscored = np.setdiff1d(problem.labels(trial.rows.rows), problem.labels(scored.rows))
        outcome = replace(outcome, unscored_classes=unscored)
    if len(scored) < 2:
        return outcome
    if not problem.classifies and scored.n_units >= 2:
        predictions = graph.centres + graph.scales * outputs
        intervals = learn_intervals(problem, scored, predictions, trial.in_blocks, rng, n_jobs)
        outcome = replace(outcome, intervals=intervals)
    if linear_outputs is not None:
        linear_score = score(problem, trial, scored, graph, linear_outputs[plan.scored])
        outcome = replace(outcome, linear_score=linear_score)
    return replace(
        outcome,
        method=f"{trial.method} ({len(scored):,} rows scored)",
        score=score(problem, trial, scored, graph, outputs),
    )
