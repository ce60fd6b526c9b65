"""Cross-validation of a whole design procedure.

The given model has usually seen every row. So for each fold a copy of it is trained without that
fold, goes through the same steps, and is scored on the fold's rows.
"""

import copy
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from sklearn.base import clone

from netwright.analysis.design.new_groups import subjects_of
from netwright.analysis.refitting import E, exposure_of, is_fitted, require_estimator
from netwright.core.arrays import Floats, Indices
from netwright.core.errors import DataError, NetwrightError
from netwright.core.networks.graph import Graph
from netwright.core.networks.layers import Periodic, Piecewise, Winner
from netwright.core.networks.monotone import turned_to_signs
from netwright.core.networks.network import Network
from netwright.core.options import Seed, generator
from netwright.engine.objectives.losses import SQUARED
from netwright.engine.objectives.rows import EncodedData
from netwright.estimators.tables import TableEstimator
from netwright.fitting import candidates, monotone, pipeline
from netwright.fitting.arguments import ConvArguments
from netwright.fitting.dataset import Dataset, UniqueRows, unique_rows
from netwright.fitting.designs import DesignedExperiment
from netwright.fitting.identifier_fit import Subjects, stand_in_rows
from netwright.fitting.options import new_rng
from netwright.fitting.pipeline import Prepared, prepare
from netwright.fitting.preprocessing import Preprocessor
from netwright.fitting.recipes.warm_start import is_floored, without_base_rate
from netwright.fitting.settings import Settings
from netwright.fitting.splits import DRIFT_NOTE, Fold, Splits, Splitter, no_rows
from netwright.fitting.studies import fit_study
from netwright.fitting.task import TableTask
from netwright.fitting.training import CandidateSpec, Member, Workers
from netwright.trainers import BayesianLM

_MIN_GROUPS = 20  # Fewer independent rows could not tell one size from another.
_MANY_GROUPS, _FOLDS = 2000, 5  # With that many, one fold is enough.
_STOPPING_FRACTION = 0.15
_SAMPLE_ROWS = 2000

Fitted = TypeVar("Fitted", bound=TableEstimator, covariant=True)


class FitData(NamedTuple):
    """The arguments of `fit`, as the user gave them."""

    X: Any
    y: Any
    sample_weight: Any
    groups: Any
    X_val: Any
    y_val: Any
    exposure: Any


@dataclass(frozen=True)
class NestedValidation(Generic[Fitted]):
    """A fitted estimator, and the rows and folds that train and score networks made from it."""

    model: Fitted
    task: TableTask
    prepared: Prepared
    rng: np.random.Generator
    design: DesignedExperiment | None = None  # Set if the rows are a designed experiment.
    subjects: Subjects | None = None  # Set if a group identifier is one of the inputs.
    why_unscored: str | None = None  # Set if there are enough rows for folds, but none are used.
    _encoded: dict[str, EncodedData] = field(default_factory=dict, init=False)

    @staticmethod
    def of(
        tool: str, model: E, given: FitData, rng: Seed, *, images: bool = False
    ) -> "NestedValidation[E]":
        """Read the rows for the function named `tool`, and split them into folds.

        An unfitted model is fitted first, as a copy. `images` allows a ConvClassifier.
        """
        require_estimator(model, tool)
        if isinstance(model, ConvArguments) and not images:
            raise NetwrightError(f"{tool} is for dense networks. Use prune or shrink.")
        seed = model.arguments.random_state
        rng = new_rng(copy.deepcopy(seed)) if rng is None else generator(rng)
        rows = {"sample_weight": given.sample_weight, "groups": given.groups}
        if (exposure := exposure_of(model, given.X, given.exposure)) is not None:
            rows["exposure"] = exposure
        if not is_fitted(model):
            seeds = {"random_state": int(rng.integers(2**32))} if seed is None else {}
            model = clone(model).set_params(**seeds).fit(given.X, given.y, **rows)
        task = TableTask.read(model.arguments, given.X, given.y, like=model.model_, **rows)
        task = replace(task, settings=replace(task.settings, callbacks=()), notes=())
        task = task.with_validation_set(given.X_val, given.y_val, exposure)
        if task.data.n_validation == 1:
            raise DataError("X_val has one row, too few for a score. Give more, or leave it out.")
        if subjects := subjects_of(task):  # The folds are then of further rows of known groups.
            task = replace(task, data=replace(task.data, groups=None))
        prepared, design = _prepare(task, rng)
        if subjects:
            stand_ins = stand_in_rows(model.graph_, subjects.as_new(), subjects, prepared.training)
            prepared = replace(prepared, extra_rows=stand_ins)
        return NestedValidation(model, task, prepared, rng, design, subjects)

    def refuse_monotone(self, tool: str) -> None:
        if self.settings.directions:
            raise monotone.cannot_keep(tool, "Use prune or shrink.")

    def unscored(self, reason: str) -> Self:
        """The same rows, with none held out."""
        prepared = replace(self.prepared, splits=None)
        return replace(self, prepared=prepared, why_unscored=reason)

    def in_blocks(self) -> Self:
        """The same rows, with blocks of consecutive rows as the folds."""
        splitter = replace(_splitter(self.task, self.prepared.training), ordered=True)
        splits = splitter.split(self.data, self.prepared.training, self.rng)
        prepared = replace(self.prepared, splits=replace(splits, notes=(DRIFT_NOTE,)))
        return replace(self, prepared=prepared)

    @property
    def data(self) -> Dataset:
        return self.prepared.data

    @property
    def settings(self) -> Settings:
        return self.task.settings

    @property
    def rows(self) -> UniqueRows:
        """The distinct rows. Any from `X_val` come last."""
        return self.prepared.rows

    @property
    def splits(self) -> Splits | None:
        return self.prepared.splits

    @property
    def n_training(self) -> int:
        return len(self.rows) - self.data.n_validation

    @functools.cached_property
    def preprocessor(self) -> Preprocessor:
        rows = self.rows.rows[: self.n_training]
        graph = without_base_rate(self.model.graph_, self.settings)
        return Preprocessor.of(graph).widened(self.data.values, rows)

    def encoded(self, precision: str) -> EncodedData:
        if precision not in self._encoded:
            self._encoded[precision] = self.prepared.encoded(self.preprocessor, precision)
        return self._encoded[precision]

    @functools.cached_property
    def network(self) -> Network:
        """The model's network. An ensemble is represented by one member.

        That is, by preference, one with a hidden layer, with no periodic or piecewise features,
        with no floor on its outputs, and with the largest weight in the ensemble.
        """
        graph = without_base_rate(self.model.graph_, self.settings)

        def merit(at: int) -> tuple[bool, bool, bool, float]:
            member = graph.members[at]
            is_plain = not any(isinstance(layer, Periodic | Piecewise) for layer in member.layers)
            return (
                len(member.sizes) > 2,
                is_plain,
                not is_floored(member),
                graph.ensemble_weights[at],
            )

        member = graph.members[max(range(len(graph.members)), key=merit)]
        return replace(member, layers=tuple(op for op in member.layers if op != Winner()))

    @property
    def n_folds(self) -> int:
        """The number of folds, which is 0 with `X_val`: the model has not seen those rows."""
        return self.splits.n_members if self.splits and not self.data.n_validation else 0

    def fold_trainers(self) -> list["FoldTrainer"]:
        """A trainer for all rows, and then one for each fold."""
        folds = self.splits.member_folds[: self.n_folds] if self.splits else []
        parts = [np.arange(self.n_training), *(fold.train for fold in folds)]
        rngs = self.rng.spawn(len(parts))
        return [
            FoldTrainer(self, places, rngs[number], has_all_rows=number == 0)
            for number, places in enumerate(parts)
        ]


def _splitter(task: TableTask, unique: UniqueRows) -> Splitter:
    is_enough = task.data.n_validation or task.settings.held_out or unique.n_groups >= _MANY_GROUPS
    return replace(
        Splitter.of(task.settings),
        n_members=1 if is_enough else min(_FOLDS, unique.n_groups),
        min_rows=_MIN_GROUPS,
        spares_designs=True,
    )


def _prepare(
    task: TableTask, rng: np.random.Generator
) -> tuple[Prepared, DesignedExperiment | None]:
    """Split the rows into folds. If they are scored as a designed experiment, return it too."""
    data, settings = task.data, task.settings
    if not settings.validate or task.signature.image_shape:
        unique = unique_rows(data, data.training_rows())[0]
        return prepare(data, unique, no_rows(), _splitter(task, unique), rng), None
    unique, outliers = task.recipe().screen(data)
    design = None if settings.ordered else DesignedExperiment.find(data, unique)
    if not (design and Splitter().can_hold_out(data, runs := design.unrelated_runs)):
        return prepare(data, unique, outliers, _splitter(task, unique), rng), None
    if settings.held_out or len(runs) >= _MANY_GROUPS:
        splits = replace(_splitter(task, runs), ordered=False).split(data, runs, rng)
    else:
        splits = design.splits(rng)
    return Prepared(data, runs, splits, outliers, is_design=True), design


@dataclass
class FoldTrainer:
    """Trains networks on all rows, or on all but one fold. It serves one thread at a time."""

    nested: NestedValidation[TableEstimator]
    places: Indices  # The positions of its training rows in `nested.rows`.
    rng: np.random.Generator
    has_all_rows: bool
    log: list[Member] = field(default_factory=list)

    def graph(self, effort: float = 1.0) -> Graph:
        """The given model, or a copy that is trained without the fold, at a share of its effort."""
        nested, graph = self.nested, self.nested.model.graph_
        if self.has_all_rows:
            return graph
        is_plain = not nested.task.signature.image_shape and not nested.settings.is_automatic
        if len(graph.members) == 1 and is_plain:
            return nested.preprocessor.graph((self.network(),))
        rows = nested.rows.only(self.places)
        weights = np.bincount(rows.rows, rows.weights, len(nested.data.values)).astype(float)
        groups = nested.data.groups if rows.n_groups > 1 else None
        data = replace(nested.data, sample_weight=weights, groups=groups)
        settings = replace(nested.settings, n_jobs=1, effort=effort * nested.settings.effort)
        if nested.splits and nested.splits.in_blocks and nested.n_folds > 1:
            settings = replace(settings, ordered=True)
        fit = fit_study if nested.design else pipeline.fit
        return fit(data, replace(nested.task, settings=settings).recipe(), self.rng).graph

    def network(self) -> Network:
        """The model's one network, or a newly trained one with the same connections."""
        return self.nested.network if self.has_all_rows else self.train(self.untrained_copy())

    def untrained_copy(self) -> Network:
        """The model's network with new random weights, and the same masks, ties and signs."""
        network = self.nested.network
        untrained = Network.random(network.n_inputs, network.layers, self.rng)
        if is_floored(network):  # Outputs that start below the floor would learn nothing.
            last = untrained.matrices()[-1]
            last *= 0.1
            last[-1] = 1
        return turned_to_signs(network.with_parameters(network.per_parameter(untrained.weights)))

    def untrained(self, hidden: Sequence[int] | None, n_inputs: int | None = None) -> Network:
        """A new network of this shape, with the model's activation and initialisation."""
        return self._spec(hidden, n_inputs).start(self.rng)

    @functools.cached_property
    def sample(self) -> Floats:
        """A sample of the encoded rows, on which to rank units and weights."""
        places = self.rng.permutation(self.places)[:_SAMPLE_ROWS]
        nested = self.nested
        return nested.preprocessor.encoding.encode(
            nested.data.values, nested.rows.rows[places], np.float64
        )

    def _spec(
        self, hidden: Sequence[int] | None, n_inputs: int | None = None, **changes: Any
    ) -> CandidateSpec:
        # The number of all rows is used, so that every fold chooses the same trainer.
        size = self.nested.preprocessor.size(self.nested.n_training)
        settings = replace(
            self.nested.settings, hidden=None if hidden is None else tuple(hidden), **changes
        )
        return candidates.plain(replace(size, n_features=n_inputs or size.n_features), settings)

    @functools.cached_property
    def _stopping_fold(self) -> Fold:
        """Early stopping gets rows of its own, so that the scored rows affect no training."""
        nested, rows = self.nested, self.nested.rows.only(self.places)
        if not (nested.splits and nested.settings.validate and rows.n_groups > 1):
            return Fold(self.places)
        splitter = Splitter(
            n_members=1, fraction=_STOPPING_FRACTION, ordered=nested.splits.in_blocks
        )
        splits = splitter.split(replace(nested.data, n_validation=0), rows, self.rng)
        return splits.folds[0].among(self.places)

    def train(self, network: Network, *, again: bool = False, **changes: Any) -> Network:
        """Train the network with the model's settings, except for `changes`.

        `again` says that it has been trained before, so that fewer epochs will do.
        """
        spec = replace(self._spec(network.sizes[1:-1], **changes), start=lambda _: network)
        trainer = spec.trainer
        if is_floored(network):
            spec = replace(spec, loss=SQUARED)
        if again:
            epochs = (
                trainer.epochs if self.nested.settings.trainer else math.ceil(trainer.epochs / 3)
            )
            trainer = replace(trainer, epochs=epochs, after=None)
        fold = Fold(self.places) if isinstance(trainer, BayesianLM) else self._stopping_fold
        encoded = self.nested.encoded(trainer.precision)
        stand_ins = np.arange(len(self.nested.rows), len(encoded.inputs))
        fold = replace(fold, pool=np.append(fold.pool, stand_ins))
        return self.run(replace(spec, trainer=trainer), encoded, fold)

    def training_of(self, network: Network) -> Member | None:
        """The record of the latest training of a network with that shape and size."""
        wanted = network.layers, len(network.parameters)
        matches = (
            each
            for each in self.log[::-1]
            if (each.start.layers, len(each.start.parameters)) == wanted
        )
        return next(matches, None)

    def run(self, spec: CandidateSpec, encoded: EncodedData, fold: Fold) -> Network:
        """Train as `spec` says, log the training, and return the network at its best epoch."""
        self.log.append(member := Workers().train_one(spec, encoded, fold, self.rng))
        return member.at(member.best_epoch)
