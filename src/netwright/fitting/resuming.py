"""Training a fitted graph further: all the way again, or for one epoch on a stream of batches."""

from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np

from netwright.base.errors import NetwrightError
from netwright.base.events import Inside, show_inside
from netwright.base.parallel import serial_blas
from netwright.fitting import recipe, steering, textbook
from netwright.fitting.candidates import settle
from netwright.fitting.choices import Scaling
from netwright.fitting.committee import train_all
from netwright.fitting.folds import LEAST_UNITS, Split
from netwright.fitting.members import Family, Reporter
from netwright.fitting.preparing import Units
from netwright.fitting.problem import Outcome, Problem, Settings
from netwright.fitting.record import history_of
from netwright.fitting.scaling import Extent
from netwright.fitting.scoring import with_scores
from netwright.fitting.screening import screen
from netwright.fitting.trial import Trial
from netwright.kernels.machine import Floats
from netwright.kernels.matrices import Indices
from netwright.network.graph import Graph
from netwright.network.layers import Dense, Winner
from netwright.network.network import Network
from netwright.penalties import SoftSharing
from netwright.penalties.objective import PenalisedObjective
from netwright.trainers import Adam, Trainer
from netwright.trainers.base import require_sound
from netwright.trainers.minibatch import MiniBatchRun, MiniBatchTrainer, RuleMemory
from netwright.trainers.stopping import StopRules

_UNSCORED = (
    "not scored: the rows may have trained this model before. Validation data of your own gives a "
    "score and intervals"
)
_FIRST_FIT_ONLY = (
    "Training went on from the model's own weights and encoding, so scaling, init and restarts "
    "played no part."
)


def _require_same_shape(graph: Graph, settings: Settings) -> None:
    last = graph.members[0].layers[-1]
    if settings.modular or settings.votes or isinstance(last, Winner):
        raise NetwrightError("A modular or voting model cannot be trained further. Fit a new one.")
    units = settings.output.units if settings.output else None
    if not settings.loss.classifies and units != (None if isinstance(last, Dense) else last):
        raise NetwrightError(
            "Training cannot go on with other output units. Leave `output_activation=` as it was, "
            "or fit a new model."
        )
    if settings.hidden is not None and any(m.sizes[1:-1] != settings.hidden for m in graph.members):
        raise NetwrightError(
            f"Training cannot go on with hidden={settings.hidden}: the model has "
            f"{graph.members[0].sizes[1:-1]}. Leave `hidden=` as it was, or fit a new model."
        )
    layers = {layer for member in graph.members for layer in member.layers}
    if settings.activation and len(layers) > 1 and settings.activation not in layers:
        raise NetwrightError(
            "Training cannot go on with another activation. Leave `activation=` as it was, or "
            "fit a new model."
        )


def widened(units: Units, values: Floats, rows: Indices) -> Units:
    """Units whose training range takes in the new rows."""
    extent, encoding = Extent.of(values, rows), units.encoding
    seen = extent.n_present > 0
    lows = np.where(seen, np.minimum(encoding.lows, extent.lows), encoding.lows)
    highs = np.where(seen, np.maximum(encoding.highs, extent.highs), encoding.highs)
    return replace(units, encoding=replace(encoding, lows=lows, highs=highs))


def _resumed(member: Network, trainer: Trainer, size: recipe.Size, settings: Settings) -> Family:
    if any(penalty.is_searched for penalty in settings.penalties):
        raise NetwrightError(
            "A search for a penalty's weight needs fresh networks. Give the weight as a number, "
            "or fit a new model."
        )
    family = Family("resumed", lambda _: member, trainer, settings.loss, settings.weight_decay)
    return replace(family, penalties=recipe.penalties_for(size, settings))


def retrain(
    graph: Graph, problem: Problem, settings: Settings, rng: np.random.Generator
) -> Outcome:
    """Go on from each member's weights. The encoding stays, so that they keep their sense."""
    _require_same_shape(graph, settings)
    rows, trial = problem.training_rows(), None
    weights, wild_rows = problem.weights[rows], rows[:0]
    with serial_blas():
        if settings.validate:
            distinct, wild_rows = screen(problem, rows)
            rows, weights = distinct.rows, distinct.weights
            if distinct.n_units >= LEAST_UNITS or problem.n_own:
                trial = Trial.design(problem, distinct, replace(settings, n_members=1), rng)
        units = widened(Units.of(graph), problem.values, rows)
        if trial:
            rows, weights = trial.rows.rows, trial.rows.weights
        split = trial.plan.splits[0] if trial else Split(np.arange(len(rows)))
        size = units.size(len(split.train))

        def family_of(member: Network) -> Family:
            trainer = settings.trainer or recipe.trainer_for(member.layers, size, settings)
            if isinstance(trainer, Adam) and not settings.trainer:  # Gently, to keep what it knows.
                trainer = replace(trainer, learning_rate=float(trainer.learning_rate) / 3)
            return _resumed(member, trainer, size, settings)

        families = [family_of(member) for member in graph.members]
        table = units.table(problem, rows, weights, families[0].trainer.precision)
        jobs = [(family, split) for family in families]
        members = list(
            filter(None, train_all(jobs, table, rng, settings.n_jobs, settings.callbacks))
        )
        if trial:
            candidates = [
                settle(family, [[member]], trial.plan, table, 1.0)
                for family, member in zip(families, members, strict=True)
            ]
            networks = tuple(
                textbook.trained_on(each, table, rng, settings.n_jobs).networks[0]
                for each in candidates
            )
        else:
            networks = tuple(member.at(max(member.snapshots)) for member in members)
        outcome = Outcome(
            units.graph(networks, graph.shares),
            f"trained further on {len(split.train):,} rows",
            history_of(members),
            [member.stop_reason for member in members],
            method=_UNSCORED,
            wild_rows=wild_rows,
            notes=(_FIRST_FIT_ONLY,) * any((settings.scaling, settings.init, settings.restarts)),
        )
        if not (trial and problem.n_own):
            return outcome
        outputs = np.einsum("m,mrk->rk", graph.shares, [each.held_out for each in candidates])
        return with_scores(outcome, problem, trial, outputs, None, rng, settings.n_jobs)


def streaming_trainer(settings: Settings) -> MiniBatchTrainer:
    trainer = settings.trainer or Adam(learning_rate=1e-3)
    if not (isinstance(trainer, MiniBatchTrainer) and trainer.has_constant_rate):
        raise NetwrightError(
            "partial_fit cannot know how many batches will come, so it needs a mini-batch trainer "
            'with a constant rate, such as trainer="adam". Otherwise use fit with warm_start=True.'
        )
    whole_run = {
        "restarts": settings.restarts,
        "combine": settings.votes,
        "modular": settings.modular,
        "scaling": settings.scaling and settings.scaling.rotates,
        "after": trainer.after,
        "noise_decay other than 1": trainer.adds_noise and trainer.noise_decay != 1,
        **{
            rule.name: getattr(trainer, rule.name) != getattr(type(trainer), rule.name)
            for rule in fields(StopRules)
        },
        "train_on": trainer.train_on,
        "soft sharing, or a penalty's weight that is not one number": any(
            each.is_searched or each.is_steered or isinstance(each, SoftSharing)
            for each in settings.penalties
        ),
    }
    if culprit := next(filter(whole_run.get, whole_run), None):
        raise NetwrightError(
            f"partial_fit sees one batch at a time, so it cannot honour {culprit}. Use fit."
        )
    return trainer


def first_graph(problem: Problem, settings: Settings, rng: np.random.Generator) -> Graph:
    """Untrained networks, with an encoding learnt from the first batch."""
    rows = problem.training_rows()
    units = Units.learn(problem, rows, settings.scaling or Scaling(), settings.output).open_ended()
    family = recipe.plain(
        units.size(len(rows)), replace(settings, trainer=streaming_trainer(settings))
    )
    return units.graph(tuple(family.start(rng) for _ in range(settings.n_members or 1)))


def one_epoch(
    graph: Graph,
    memories: Sequence[RuleMemory],
    problem: Problem,
    settings: Settings,
    rng: np.random.Generator,
) -> tuple[Graph, list[RuleMemory], list[dict[str, float]]]:
    """The graph after one pass over a batch, each member's rule memory, and its row of history."""
    _require_same_shape(graph, settings)
    trainer, rows = streaming_trainer(settings), problem.training_rows()
    units = widened(Units.of(graph), problem.values, rows)
    table = units.table(problem, rows, problem.weights[rows], trainer.precision)
    reporter = Reporter(settings.callbacks, [1.0] * len(graph.members))
    networks, runs, readings, size = [], [], [], units.size(len(rows))
    for number, member in enumerate(graph.members):
        objective = _resumed(member, trainer, size, settings).objective(member, table, None)
        trainer.check_depth(member.sizes[1:-1])
        run = MiniBatchRun(trainer, trainer.adapted(objective), member.parameters, rng)
        if memories:
            run.resume(memories[number])
        show_inside(settings.callbacks, Inside(trainer, objective, run))
        while run.epoch < 1:
            run.advance(1)
            require_sound(trainer, run)
            reporter.report(number, run.position, run, None)
        networks.append(member.with_parameters(run.parameters))
        runs.append(run)
        readings.append({"loss": run.losses[0]})
        if isinstance(objective, PenalisedObjective):
            readings[-1] |= steering.columns(objective, objective.readings(run.parameters))
    memories = [run.memory for run in runs]
    return units.graph(tuple(networks), graph.shares), memories, readings
