"""Which rows each network trains on, and which it is judged on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from netwright.fitting.distinct import Distinct
from netwright.fitting.problem import Problem
from netwright.kernels.matrices import Indices

LEAST_UNITS = 4  # To hold anything out.
LEAST_OF_CLASS = 5  # Rows, to hold any of a class out.
_MOST_JUDGED = 100_000  # More would cost time and memory, and move no score's second digit.
_MOST_JUDGED_CELLS, _FEWEST_JUDGED = 2**22, 20_000  # Blending holds ten copies of their outputs.


@dataclass(frozen=True)
class Split:
    """Held-out rows come in two halves, so that each can be scored by choices made without it."""

    train: Indices
    halves: tuple[Indices, ...] = ()


@dataclass(frozen=True)
class Plan:
    splits: list[Split]  # One for each member; member m holds out fold m modulo the fold count.
    judged: Indices  # The held-out rows that choices and scores rest on, in rising order.
    panels: Indices  # For each of those: twice its fold plus its half.
    scored: NDArray[np.bool_]  # For each of those: false if it had to be trained on as well.

    @property
    def n_folds(self) -> int:
        return int(self.panels.max()) // 2 + 1


def _plan(panels: Indices, kept: NDArray[np.bool_], n_members: int, n_outputs: int = 1) -> Plan:
    judged = np.flatnonzero(panels >= 0)
    most = int(np.clip(_MOST_JUDGED_CELLS // n_outputs, _FEWEST_JUDGED, _MOST_JUDGED))
    if len(judged) > most:
        judged = judged[np.linspace(0, len(judged) - 1, most).astype(np.intp)]
    splits = [
        Split(
            np.flatnonzero((panels // 2 != fold) | kept),
            tuple(judged[panels[judged] == 2 * fold + half] for half in (0, 1)),
        )
        for fold in range(panels[judged].max() // 2 + 1)
    ]
    members = [splits[member % len(splits)] for member in range(n_members)]
    return Plan(members, judged, panels[judged], ~kept[judged])


def own_plan(n_training: int, n_own: int, n_members: int) -> Plan:
    """Every member trains on the first rows, and is judged on the user's own."""
    panels = np.concatenate([np.full(n_training, -1), 2 * np.arange(n_own) // n_own])
    return _plan(panels, np.zeros(len(panels), bool), n_members)


def _queue(
    problem: Problem, distinct: Distinct, in_blocks: bool, rng: np.random.Generator
) -> Indices:
    """The units by first appearance for blocks; otherwise so that neighbours are alike."""
    sizes = np.bincount(distinct.units)
    if in_blocks:
        return np.argsort(np.bincount(distinct.units, distinct.rows) / sizes, kind="stable")
    targets = np.empty(len(sizes))
    targets[distinct.units] = problem.targets[distinct.rows, 0]
    if not problem.classifies:  # Strata, since dealing in exact order would ignore the seed.
        targets[np.argsort(targets, kind="stable")] = np.arange(len(sizes)) // 20
    bulk = np.floor(np.log2(np.maximum(sizes * 50 / len(distinct), 1)))  # Big groups go first.
    return np.lexsort((rng.random(len(sizes)), targets, -bulk))


def make_plan(
    problem: Problem,
    distinct: Distinct,
    n_members: int,
    cut: int | float,
    in_blocks: bool,
    rng: np.random.Generator,
) -> Plan:
    """`cut` is a number of folds, the first of which go to the members, or one share for all."""
    queue, n_units = _queue(problem, distinct, in_blocks, rng), distinct.n_units
    places, unit_panels = np.arange(n_units), np.full(n_units, -1)
    least = 1 if len(distinct) > 2 * n_units else 2
    if cut > 1:
        n_folds = min(int(cut), n_units)
        if in_blocks and n_units >= 2 * n_folds:
            unit_panels[queue] = places * 2 * n_folds // n_units
        else:
            unit_panels[queue] = 2 * (places % n_folds) + places // n_folds % 2
        unit_panels[unit_panels >= 2 * n_members] = -1
    else:
        n_folds, count = round(1 / cut), min(max(round(cut * n_units), least), n_units - 1)
        if in_blocks:
            unit_panels[queue[-count:]] = 2 * places[:count] // count
        else:
            picks = queue[(2 * places[:count] + 1) * n_units // (2 * count)]
            unit_panels[picks] = places[:count] % 2
    panels = unit_panels[distinct.units]
    for fold in range(n_members):
        if not (panels == 2 * fold + 1).any():  # A lone unit has to be halved row by row.
            panels[np.flatnonzero(panels == 2 * fold)[1::2]] += 1

    kept = np.zeros(len(distinct), bool)
    if problem.classifies:
        # Every network must see every class, so the rarest stay in training even when held out.
        labels, folds = problem.labels(distinct.rows), panels // 2 + 1
        by_fold = np.zeros((problem.n_outputs, folds.max() + 1), np.intp)
        np.add.at(by_fold, (labels, folds), 1)
        counts = by_fold.sum(axis=1)
        rare = (counts < min(n_folds, LEAST_OF_CLASS)) | (by_fold[:, 1:].max(axis=1) == counts)
        kept = np.isin(distinct.units, distinct.units[rare[labels]])
    return _plan(panels, kept, n_members, problem.n_outputs)
