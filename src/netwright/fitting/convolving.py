"""The fit of a convolutional network: its scaling, its trainer, and what is held out."""

import functools
from dataclasses import replace

import numpy as np

from netwright.base.errors import DataError, NetwrightError
from netwright.base.parallel import serial_blas
from netwright.fitting import blueprints, recipe
from netwright.fitting.blueprints import Blueprint, with_jitter
from netwright.fitting.candidates import Candidate, settle_unjudged
from netwright.fitting.committee import Contest, train_all, train_families
from netwright.fitting.distinct import Distinct, find_distinct
from netwright.fitting.drift import drifts
from netwright.fitting.folds import LEAST_OF_CLASS, LEAST_UNITS, Split
from netwright.fitting.members import Family, Start
from netwright.fitting.preparing import Units
from netwright.fitting.problem import Outcome, Problem, Settings
from netwright.fitting.record import history_of
from netwright.fitting.resuming import widened as widened
from netwright.fitting.scaling import Extent, Whole, census_of, reciprocal
from netwright.fitting.scoring import with_scores
from netwright.fitting.trial import Trial
from netwright.fitting.validated import textbook_model
from netwright.fitting.wild import wild_inputs
from netwright.kernels.machine import Floats
from netwright.kernels.matrices import Indices
from netwright.network.encoding import Encoding
from netwright.network.graph import Graph
from netwright.network.images import Jitter, Shape
from netwright.objectives.losses import CrossEntropy
from netwright.trainers import Adam
from netwright.trainers.minibatch import MiniBatchTrainer

_FOLDS = 5
_SAMPLE_CELLS = 2**18
_MANY_GROUPS = 100  # From which a share of the groups is a fair sample of them.
_TOO_FEW = "not scored: too few rows could be held out"
_SEEN_BEFORE = "not scored: the rows may have trained this model before"


def encoding_for(values: Floats, rows: Indices, shape: Shape) -> Encoding:
    """One centre and scale for each channel, since a kernel must meet the same units everywhere.

    Zero becomes a signal's mean, or an image's background, which is what padding then adds.
    """
    (channels, height, width), extent = shape, Extent.of(values, rows)
    sample = rows[:: len(rows) // max(_SAMPLE_CELLS // values.shape[1], 100) + 1]
    pixels = values[sample].reshape(-1, height, width, channels)
    seen = np.where(extent.n_present > 0, [extent.lows, extent.highs], np.nan)
    seen = seen.reshape(-1, channels)
    lows, highs = np.nan_to_num([np.fmin.reduce(seen), np.fmax.reduce(seen)])
    is_border = np.pad(np.zeros((height, width), bool)[1:-1, 1:-1], 1, constant_values=True)
    centres, scales = lows / 2 + highs / 2, highs / 2 - lows / 2
    for channel in np.flatnonzero(scales):
        plane = (pixels[..., channel] - centres[channel]) / scales[channel]
        if len(known := plane[~np.isnan(plane)]):
            usual = np.clip(known, *np.quantile(known, [0.001, 0.999]))  # Without wild values.
            border = plane[:, is_border] if min(height, width) > 2 else plane[:0]
            border = border[~np.isnan(border)]
            centre = np.median(border) if len(border) else usual.mean()
            centres[channel] += centre * scales[channel]
            scales[channel] *= np.sqrt(np.mean((usual - centre) ** 2)) or 1.0
    centres, gains, lows, highs = np.tile(
        [centres, reciprocal(scales), lows, highs], height * width
    )
    no_codes = np.zeros(len(centres), np.intp)
    return Encoding(
        no_codes,
        centres,
        gains,
        no_codes > 0,
        lows,
        highs,
        np.empty(0),
        census_of(values, rows, Whole(extent, len(rows), [])),
    )


def _screened(problem: Problem, rows: Indices, shape: Shape) -> tuple[Distinct, Indices]:
    """The distinct rows to keep, and the rows whose peak is far above all others."""
    distinct, became = find_distinct(problem, rows)
    encoding = encoding_for(problem.values, distinct.rows, shape)
    peaks = np.zeros((len(problem.values), 1))
    for part in np.array_split(distinct.rows, len(distinct) // 256 + 1):
        peaks[part, 0] = abs(encoding.encode(problem.values, part, np.float32)).max(axis=1)
    places = wild_inputs(replace(problem, values=peaks, n_codes=np.zeros(1, np.intp)), distinct)
    places = places[peaks[distinct.rows[places], 0] > 10 * np.median(peaks[distinct.rows])]
    return distinct.without(places), rows[np.isin(became, places)]


def adam_for(n_rows: int, blueprint: Blueprint, *, resumes: bool) -> Adam:
    """Enough steps for a few images, and enough epochs for many. Resuming goes gently."""
    return Adam(
        learning_rate=(1e-2 if blueprint.is_lecun else 2e-3) / (3 if resumes else 1),
        batch_size=32,
        epochs=int(np.clip(2000 / n_rows**0.5, 8, 150)),
        schedule="cosine",
        warmup=0.05,
        beta2=0.95,
        decay=0.05,
        patience=None,
    )


def _family(start: Start, jitter: Jitter | None, usual: Adam, settings: Settings) -> Family:
    trainer = settings.trainer or usual
    if trainer.is_single_layer:
        raise NetwrightError(f"Trainer {trainer.name!r} cannot train kernels. Try `trainer=adam`.")
    if jitter and not isinstance(trainer, MiniBatchTrainer):
        raise NetwrightError(
            f"Trainer {trainer.name!r} compares exact losses, which augmentation makes random. "
            "Set `augment=False`, or use `trainer=adam`."
        )
    family = Family(
        "convolutional",
        lambda rng: with_jitter(start(rng), jitter),
        trainer,
        settings.loss,
        settings.weight_decay,
    )
    if settings.trainer:
        return family
    checkpoints = tuple(sorted({-(-trainer.epochs * eighth // 8) for eighth in range(1, 9)}))
    return replace(family, loss=CrossEntropy(0.1), checkpoints=checkpoints)


def _trial(
    problem: Problem, distinct: Distinct, settings: Settings, rng: np.random.Generator
) -> Trial:
    """One network and a share of the rows, unless blocks or a few groups must each be scored."""
    ordered = drifts(problem, distinct.rows) if settings.ordered is None else settings.ordered
    in_folds = ordered or (problem.groups is not None and distinct.n_units < _MANY_GROUPS)
    in_folds &= not (settings.held_out or problem.n_own)
    share = settings.held_out or (None if in_folds else 0.1 if len(distinct) > 2000 else 0.2)
    n_members = settings.n_members or (min(_FOLDS, distinct.n_units) if in_folds else 1)
    settings = replace(settings, n_members=n_members, held_out=share, ordered=ordered)
    return Trial.design(problem, distinct, settings, rng)


def _can_hold_out(problem: Problem, distinct: Distinct) -> bool:
    if problem.groups is not None and distinct.n_units < 2:
        raise DataError("All rows are in one group, so none can be held out. Give more groups.")
    has_enough = problem.groups is not None or distinct.n_units >= LEAST_UNITS
    return has_enough and np.bincount(problem.labels(distinct.rows)).max() >= LEAST_OF_CLASS


def _outcome(graph: Graph, candidate: Candidate) -> Outcome:
    members = tuple(with_jitter(member, None) for member in graph.members)
    count = "1 network" if len(members) == 1 else f"{len(members)} networks"
    training = f"{candidate.family.trainer.label}, {max(candidate.epochs)} epochs"
    training += ", augmented" * (members[0].layers != graph.members[0].layers)
    return Outcome(
        replace(graph, members=members),
        f"{count} of {blueprints.describe(members[0])} ({training})",
        history_of(candidate.members),
        [member.stop_reason for member in candidate.members],
    )


def _trained(
    problem: Problem,
    distinct: Distinct,
    units: Units,
    family: Family,
    settings: Settings,
    rng: np.random.Generator,
) -> Outcome:
    validates = settings.validate and (problem.n_own or _can_hold_out(problem, distinct))
    trial = _trial(problem, distinct, settings, rng) if validates else None
    rows = trial.rows if trial else distinct
    table = units.table(problem, rows.rows, rows.weights, family.trainer.precision)
    train_jobs = functools.partial(
        train_all, table=table, rng=rng, n_jobs=settings.n_jobs, callbacks=settings.callbacks
    )
    if not trial:
        splits = [Split(np.arange(len(rows)))] * (settings.n_members or 1)
        own = settle_unjudged(*next(train_families([family], splits, train_jobs)))
        outcome = _outcome(units.graph(tuple(own.networks)), own)
        return replace(outcome, method=_TOO_FEW) if settings.validate else outcome
    linear = recipe.linear(units.size(len(trial.plan.splits[0].train)), settings)
    n_classes, evidence = problem.n_outputs, trial.n_independent
    contest = Contest.run([linear, family], table, trial.plan, n_classes, evidence, train_jobs)
    graph, _, _, outputs = textbook_model(contest, units, settings, rng)
    outcome = replace(_outcome(graph, contest.candidates[1]), method=_TOO_FEW)
    return with_scores(outcome, problem, trial, outputs, contest.candidates[0].held_out, rng, 1)


def fit(
    problem: Problem,
    settings: Settings,
    blueprint: Blueprint,
    jitter: Jitter | None,
    rng: np.random.Generator,
    earlier: Graph | None = None,
) -> Outcome:
    """Train new networks, or go on with those of an earlier graph."""
    rows = problem.training_rows()
    distinct, wild_rows = (
        _screened(problem, rows, blueprint.shape)
        if settings.validate
        else (Distinct(rows, problem.weights[rows], np.arange(len(rows))), rows[:0])
    )
    usual = adam_for(len(distinct), blueprint, resumes=bool(earlier))
    if earlier:
        members, units = (
            iter(earlier.members),
            widened(Units.of(earlier), problem.values, distinct.rows),
        )
        settings = replace(settings, n_members=len(earlier.members))
        family = _family(lambda _: next(members), jitter, usual, settings)
    else:
        encoding = encoding_for(problem.values, distinct.rows, blueprint.shape)
        units = Units(encoding, np.zeros(problem.n_outputs), np.ones(problem.n_outputs))
        family = _family(
            functools.partial(blueprint.network, problem.n_outputs), jitter, usual, settings
        )
    with serial_blas():
        outcome = _trained(problem, distinct, units, family, settings, rng)
    if earlier and not problem.n_own:
        outcome = replace(outcome, method=_SEEN_BEFORE, score=None, linear_score=None)
    return replace(outcome, wild_rows=wild_rows)
