"""The way in: from a stored table to a fitted graph.

Networks train on every block. All else that a fit does, such as scaling, stopping, blending and
scoring, is done as for a table in memory, on a sample and the held-out rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from netwright.base.errors import DataError, NetwrightError
from netwright.base.parallel import serial_blas
from netwright.data.messages import counted
from netwright.fitting.distinct import Distinct
from netwright.fitting.drift import drifts
from netwright.fitting.fit import train_unjudged
from netwright.fitting.members import Family
from netwright.fitting.preparing import Units
from netwright.fitting.problem import Outcome, Problem, Settings
from netwright.fitting.trial import Trial
from netwright.fitting.validated import train_judged
from netwright.kernels.columns import Doubles
from netwright.streaming import choosing
from netwright.streaming.counting import Count
from netwright.streaming.glancing import Glance
from netwright.streaming.pieces import Piece, Reader
from netwright.streaming.roles import Holding, Roles, find_bounds
from netwright.streaming.source import Encoder, StoredBlocks
from netwright.streaming.stores import Store

_SAMPLE_ROWS, _SAMPLE_CELLS, _LEAST_SAMPLE = 100_000, 2**23, 2000
_MOST_WILD_OF_CLASS = 0.2
_BY_ROW = (
    "The table repeats a few different inputs many times, so the score is for new rows with those "
    "same inputs, and says nothing of others."
)


def _problem(piece: Piece, reader: Reader, class_weights: Doubles | None) -> Problem:
    columns = reader.schema.columns
    n_codes = np.array([column.n_codes for column in columns], np.intp)
    is_date = [column.kind == "date" for column in columns]
    weights = piece.weights.copy()
    return Problem(piece.values, n_codes, piece.targets, weights, class_weights, is_date=is_date)


def _is_log(views: list[Problem], reader: Reader, settings: Settings) -> bool:
    if reader.groups and settings.ordered:
        raise NetwrightError("A streamed table is held out by `groups=` or `ordered=`, not both.")
    if reader.groups or settings.ordered is not None:
        return bool(settings.ordered)
    return any(drifts(view, np.arange(len(view.values))) for view in views if len(view.values))


@dataclass(frozen=True)
class Streamed:
    """A stored table, with what two passes over it have found."""

    store: Store
    roles: Roles
    count: Count
    problem: Problem  # A sample of the training rows, and then held-out rows as its own.
    draws: Doubles  # Of the held-out rows. Related rows draw alike.
    held: str  # What is held out whole.
    notes: tuple[str, ...]

    @classmethod
    def study(
        cls,
        store: Store,
        reader: Reader,
        settings: Settings,
        weigh_classes: Callable[[Doubles], Doubles | None],
    ) -> Self:
        n_classes = 0 if reader.classes is None else len(reader.classes)
        width = sum(max(column.n_codes, 1) for column in reader.schema.columns) + n_classes
        size = int(np.clip(_SAMPLE_CELLS // width, _LEAST_SAMPLE, _SAMPLE_ROWS))
        glance = Glance.at(store, n_classes, size)
        if 0 < 2 * glance.n_rows < store.n_rows and size < store.n_rows:  # Too few were usable.
            glance = Glance.at(store, n_classes, size * store.n_rows // glance.n_rows)
        if not glance.n_rows:
            raise DataError("No row has a target and a weight above zero to learn from.")
        class_weights, sample = weigh_classes(glance.class_totals), Piece.joined(glance.samples)
        views = [
            _problem(each, reader, class_weights)
            for each in (sample, Piece.joined(glance.close_ups))
        ]
        n_codes, holding = views[0].n_codes, Holding()
        if reader.salt is not None:
            kind = {"is_log": _is_log(views, reader, settings), "has_groups": bool(reader.groups)}
            holding = Holding.design(glance, sample, settings.held_out, **kind)
        bounds = find_bounds(glance, sample, n_codes) if settings.validate else ()
        roles = Roles(holding, bounds, class_weights, glance.class_counts)
        n_held = glance.n_rows * (roles.of(sample)[1].sum() + 1) / len(sample.values)
        count = Count.over(store, roles, n_codes, size / n_held)
        # Being far out may be just what marks a rare class.
        if len(
            spared := np.flatnonzero(
                count.wild_by_class > _MOST_WILD_OF_CLASS * glance.class_counts
            )
        ):
            roles = replace(roles, spared=spared)
            count = Count.over(store, roles, n_codes, size / n_held)
        sample, judged = sample.only(roles.of(sample)[0]), Piece.joined(count.judged)
        if not len(sample.values) or (reader.salt is not None and len(judged.values) < 2):
            raise DataError(
                f"Of {counted(glance.n_rows, 'usable row')}, too few are left to train on and to "
                "hold out. Add rows, or fit the table in memory."
            )
        # Related rows then fall in the same half, and a log's halves follow each other.
        judged = judged.only(np.argsort(-holding.draws(judged), kind="stable"))
        if holding.by == "order":
            judged = judged.only(np.argsort(judged.positions))
        problem = _problem(Piece.joined([sample, judged]), reader, class_weights)
        notes = [_BY_ROW] * (holding.by == "row")
        if glance.n_without_target:
            notes.append(f"Skipped {counted(glance.n_without_target, 'row')} without a target.")
        return cls(
            store,
            roles,
            count,
            replace(problem, n_own=len(judged.values)),
            holding.draws(judged),
            "groups" if reader.groups else "rows",
            tuple(notes),
        )

    def fit(self, settings: Settings, rng: np.random.Generator, *, by_sums: bool) -> Outcome:
        problem, count = self.problem, self.count
        rows = np.arange(len(problem.values) - problem.n_own)
        weights = problem.weights[rows]
        n_members = choosing.n_members(count.n_training, settings, by_sums=by_sums)
        with serial_blas():
            units = Units.suited(problem, rows, settings, (count.inputs, count.targets))
            sample = units.table(problem, rows, weights, np.float32) if by_sums else None
            families = choosing.families(units.size(count.n_training), settings, sample)
            mean_weight = count.training_weight / count.n_training
            encoder = Encoder(self.roles, units, families[0].trainer.precision, mean_weight)
            blocks = StoredBlocks(self.store, encoder, count.n_training)
            families = [_over(blocks, family) for family in families]
            if settings.validate:
                distinct = Distinct(rows, weights, rows)
                trial = self._trial(distinct, replace(settings, n_members=n_members), rng)
                outcome = train_judged(problem, distinct, trial, units, families, settings, rng)
            else:
                table = units.table(problem, rows, weights, encoder.precision)
                outcome = train_unjudged(families, n_members, table, units, settings, rng)
        notes = (*self.notes, *outcome.notes)
        return replace(outcome, notes=notes, wild_rows=np.concatenate(count.wild_rows))

    def _trial(self, distinct: Distinct, settings: Settings, rng: np.random.Generator) -> Trial:
        trial = Trial.design(self.problem, distinct, settings, rng)
        if not len(self.draws):  # The user's own validation rows.
            return trial
        units = len(distinct) + np.unique(self.draws, return_inverse=True)[1]
        rows = replace(trial.rows, units=np.append(distinct.units, units))
        in_blocks = self.roles.holding.by == "order"
        method = f"{'the last' if in_blocks else 'some'} {self.held}, held out"
        return replace(trial, rows=rows, in_blocks=in_blocks, method=method)


def _over(blocks: StoredBlocks, family: Family) -> Family:
    restarts = tuple(_over(blocks, each) for each in family.restarts)
    return replace(family, blocks=blocks, restarts=restarts)
