"""The rows that a design rests on, and the benches at which its networks are trained.

The given model has usually seen every row. So each design is also rehearsed: a stand-in for the
model is trained without some rows, goes through the same steps, and is judged on those rows.
"""

import copy
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from netwright.base.errors import DataError, NetwrightError
from netwright.base.options import Seed, generator
from netwright.fitting import recipe
from netwright.fitting.committee import train_all
from netwright.fitting.distinct import Distinct, exhausts_design, find_distinct
from netwright.fitting.folds import LEAST_OF_CLASS, Split, make_plan
from netwright.fitting.members import Family, Trained
from netwright.fitting.preparing import Units
from netwright.fitting.problem import Problem, Settings
from netwright.fitting.resuming import widened as widened
from netwright.fitting.screening import screen
from netwright.fitting.trial import Trial
from netwright.kernels.machine import Floats
from netwright.kernels.matrices import Indices
from netwright.models import inputs
from netwright.models.penalising import located
from netwright.models.settings import new_rng
from netwright.models.table_models import require_table_model
from netwright.network.graph import Graph
from netwright.network.layers import Periodic, Winner
from netwright.network.network import Network
from netwright.objectives.rows import Table
from netwright.trainers import BayesianLM

_LEAST_UNITS = 20  # Fewer rows could not tell one size from another.
_MANY_UNITS, _FOLDS = 2000, 5  # From that many rows on, one fold is evidence enough.
_STOPPING_SHARE = 0.15
_SAMPLE_ROWS = 2000


def _read_problem(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
) -> Problem:
    if (X_val is None) != (y_val is None):
        raise NetwrightError("Give both X_val and y_val, or neither.")
    problem = model._read_problem(X, y, sample_weight)[0]
    problem = replace(problem, groups=inputs.read_groups(groups, len(problem.values)))
    if X_val is not None:
        problem = problem.with_own_validation(model._read_problem(X_val, y_val, None)[0])
        if problem.n_own < 2:
            raise DataError("One row of X_val cannot judge a design. Give more, or leave it out.")
    if np.isinf(problem.values).any():
        raise inputs.locate_infinity(model.schema_, problem.values)
    return problem


def _can_hold_out(problem: Problem, distinct: Distinct) -> bool:
    if problem.n_own:
        return True
    if problem.groups is not None and distinct.n_units < 2:
        raise DataError("All rows are in one group, so none can be held out. Give more groups.")
    if problem.classifies and np.bincount(problem.labels(distinct.rows)).max() < LEAST_OF_CLASS:
        return False
    count = distinct.n_units if problem.groups is None else len(distinct)
    return count >= _LEAST_UNITS and not exhausts_design(problem, distinct)


@dataclass(frozen=True)
class Study:
    model: Any  # Fitted.
    problem: Problem
    settings: Settings
    rows: Distinct  # Any validation rows of the user's come last.
    trial: Trial | None  # None if no rows can be held out.
    wild_rows: Indices
    rng: np.random.Generator
    _tables: dict[str, Table] = field(default_factory=dict)

    @classmethod
    def of(
        cls, tool: str, model: Any, X: Any, y: Any, rng: Seed, *, images: bool = False, **data: Any
    ) -> Self:
        """`data` holds the other arguments of `fit`. `images` admits a ConvClassifier."""
        require_table_model(model, tool, fitted=False)
        if model._kind == "conv" and not images:
            raise NetwrightError(f"{tool} is for dense networks. Use prune or shrink.")
        if unknown := set(data) - {"sample_weight", "groups", "X_val", "y_val"}:
            raise TypeError(f"{tool}() got an unexpected keyword argument {unknown.pop()!r}")
        rng = new_rng(copy.deepcopy(model.random_state)) if rng is None else generator(rng)
        if not hasattr(model, "graph_"):
            seeds = {"random_state": int(rng.integers(2**32))} if model.random_state is None else {}
            model = clone(model).set_params(**seeds)
            model.fit(X, y, sample_weight=data.get("sample_weight"), groups=data.get("groups"))
        model = copy.copy(model)
        settings = replace(located(model._settings(), model.schema_), callbacks=())
        problem = _read_problem(model, X, y, **data)
        given = problem.training_rows()
        if settings.validate and model._kind != "conv":
            rows, wild_rows = screen(problem, given)
        else:
            rows, wild_rows = find_distinct(problem, given)[0], given[:0]
        if not _can_hold_out(problem, rows):
            return cls(model, problem, settings, rows, None, wild_rows, rng)
        is_enough = problem.n_own or settings.held_out or rows.n_units >= _MANY_UNITS
        n_members = 1 if is_enough else min(_FOLDS, rows.n_units)
        trial = Trial.design(problem, rows, replace(settings, n_members=n_members), rng)
        return cls(model, problem, settings, trial.rows, trial, wild_rows, rng)

    @property
    def n_training(self) -> int:
        return len(self.rows) - self.problem.n_own

    @functools.cached_property
    def units(self) -> Units:
        rows = self.rows.rows[: self.n_training]
        return widened(Units.of(self.model.graph_), self.problem.values, rows)

    def table(self, precision: str) -> Table:
        if precision not in self._tables:
            parts = (self.problem, self.rows.rows, self.rows.weights)
            self._tables[precision] = self.units.table(*parts, precision)
        return self._tables[precision]

    @functools.cached_property
    def network(self) -> Network:
        """The model's one network. Of a committee, the weightiest of its plain networks."""
        graph = self.model.graph_

        def merit(at: int) -> tuple[bool, bool, float]:
            member = graph.members[at]
            is_plain = not any(isinstance(layer, Periodic) for layer in member.layers)
            return len(member.layers) > 1, is_plain, graph.shares[at]

        member = graph.members[max(range(len(graph.members)), key=merit)]
        return replace(member, layers=tuple(op for op in member.layers if op != Winner()))

    @property
    def n_rehearsals(self) -> int:
        """The user's own validation rows need none, since the model has not seen them."""
        return len(self.trial.plan.splits) if self.trial and not self.problem.n_own else 0

    def benches(self) -> list["Bench"]:
        """The real one, then one for each rehearsal."""
        splits = self.trial.plan.splits[: self.n_rehearsals] if self.trial else []
        parts = [np.arange(self.n_training), *(split.train for split in splits)]
        return [
            Bench(self, places, rng, is_real=not number)
            for number, (places, rng) in enumerate(
                zip(parts, self.rng.spawn(len(parts)), strict=True)
            )
        ]


@dataclass
class Bench:
    """Some of a study's rows to train on. It serves one thread at a time."""

    study: Study
    places: Indices  # Among the study's rows.
    rng: np.random.Generator
    is_real: bool
    log: list[Trained] = field(default_factory=list)

    def graph(self) -> Graph:
        """The given model, or its stand-in."""
        study, graph = self.study, self.study.model.graph_
        if self.is_real:
            return graph
        is_plain = study.model._kind != "conv" and not study.settings.is_automatic
        if len(graph.members) == 1 and is_plain:
            return study.units.graph((self.network(),))
        weights, rows = np.zeros(len(study.problem.weights)), study.rows.only(self.places)
        weights[rows.rows] = rows.weights
        groups = study.problem.groups if rows.n_units > 1 else None
        problem = replace(study.problem, weights=weights, groups=groups)
        return study.model._train(problem, replace(study.settings, n_jobs=1), self.rng, False).graph

    def network(self) -> Network:
        """The model's one network, or a stand-in with the same connections."""
        return self.study.network if self.is_real else self.train(self.untrained_copy())

    def untrained_copy(self) -> Network:
        network = self.study.network
        untrained = Network.random(network.n_inputs, network.layers, self.rng)
        return network.with_parameters(network.per_parameter(untrained.weights))

    def untrained(self, hidden: Sequence[int] | None, n_inputs: int | None = None) -> Network:
        """A new network with the model's activation and first weights."""
        return self._family(hidden, n_inputs).start(self.rng)

    @functools.cached_property
    def sample(self) -> Floats:
        """Encoded rows, enough to see what each unit and weight does."""
        places = self.rng.permutation(self.places)[:_SAMPLE_ROWS]
        study = self.study
        return study.units.encoding.encode(
            study.problem.values, study.rows.rows[places], np.float64
        )

    def _family(
        self, hidden: Sequence[int] | None, n_inputs: int | None = None, **changes: Any
    ) -> Family:
        size = self.study.units.size(self.study.n_training)  # So that all benches choose alike.
        settings = replace(
            self.study.settings, hidden=None if hidden is None else tuple(hidden), **changes
        )
        return recipe.plain(replace(size, n_features=n_inputs or size.n_features), settings)

    @functools.cached_property
    def _stopping_split(self) -> Split:
        """Early stopping gets rows of its own, so that the judged rows steer no training."""
        study, rows = self.study, self.study.rows.only(self.places)
        if not (study.trial and study.settings.validate and rows.n_units > 1):
            return Split(self.places)
        plan = make_plan(study.problem, rows, 1, _STOPPING_SHARE, study.trial.in_blocks, self.rng)
        (split,) = plan.splits
        return Split(self.places[split.train], tuple(self.places[half] for half in split.halves))

    def train(self, network: Network, *, again: bool = False, **changes: Any) -> Network:
        """The network trained as the model would train it.

        `again` says that it is nearly there, and `changes` replace some of the settings.
        """
        family = replace(self._family(network.sizes[1:-1], **changes), start=lambda _: network)
        trainer = family.trainer
        if again:
            epochs = trainer.epochs if self.study.settings.trainer else -(-trainer.epochs // 3)
            trainer = replace(trainer, epochs=epochs, after=None)
        split = Split(self.places) if isinstance(trainer, BayesianLM) else self._stopping_split
        return self.run(
            replace(family, trainer=trainer), self.study.table(trainer.precision), split
        )

    def training_of(self, network: Network) -> Trained | None:
        """The last one here of a network with that shape and size."""
        wanted = network.layers, len(network.parameters)
        matches = (
            each
            for each in self.log[::-1]
            if (each.network.layers, len(each.network.parameters)) == wanted
        )
        return next(matches, None)

    def run(self, family: Family, table: Table, split: Split) -> Network:
        (trained,) = train_all([(family, split)], table, self.rng, 1)
        assert trained
        self.log.append(trained)
        checks = trained.checks
        return trained.at(min(trained.snapshots, key=lambda at: checks[at].sum() if checks else 0))
