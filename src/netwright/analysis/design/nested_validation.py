"""Cross-validation of a whole design procedure.

The given model has usually seen every row. So for each fold a copy of it is trained without that
fold, goes through the same steps, and is judged on the fold's rows.
"""

import copy
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.base import clone

from netwright.analysis.design.new_groups import subjects_of
from netwright.analysis.refitting import E, exposure_of, is_fitted, require_estimator
from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import DataError, NetwrightError
from netwright.core.metrics import platt_targets
from netwright.core.networks.graph import Graph
from netwright.core.networks.layers import Periodic, Piecewise, Winner
from netwright.core.networks.monotone import turned_to_signs
from netwright.core.networks.network import Network
from netwright.core.options import Seed, generator
from netwright.engine.objectives.losses import SQUARED, Loss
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
from netwright.fitting.summaries import Extent, moments, reciprocal
from netwright.fitting.task import TableTask
from netwright.fitting.training import CandidateSpec, Member, Workers
from netwright.trainers import BayesianLM

_MIN_GROUPS = 20  # Fewer rows could not tell one size from another.
_MANY_GROUPS, _FOLDS = 2000, 5  # From that many rows on, one fold is evidence enough.
_STOPPING_FRACTION = 0.15
_SAMPLE_ROWS = 2000
_LOG_GAINS = (-7.0, 3.0)  # The range in which a classifier's calibration is sought.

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
    """A fitted estimator, and the rows and folds on which a design of it is trained and judged."""

    model: Fitted
    task: TableTask
    prepared: Prepared
    rng: np.random.Generator
    design: DesignedExperiment | None = None  # If the rows are one, its runs are held out.
    subjects: Subjects | None = None  # If the model reads the identifier of the rows' groups.
    why_unscored: str | None = None  # If there are no folds although the rows are enough.
    _encoded: dict[str, EncodedData] = field(default_factory=dict, init=False)

    @staticmethod
    def of(
        tool: str, model: E, given: FitData, rng: Seed, *, images: bool = False
    ) -> "NestedValidation[E]":
        """An unfitted model is fitted first. `images` admits a ConvClassifier."""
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
            raise DataError("One row of X_val cannot judge a design. Give more, or leave it out.")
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
        """The same rows, held out as those of a log."""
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
        """Any validation rows of the user's come last."""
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
        """The model's one network. Of an ensemble, the weightiest of its plain networks."""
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
        """The user's own validation rows need none, since the model has not seen them."""
        return self.splits.n_members if self.splits and not self.data.n_validation else 0

    def fold_trainers(self) -> list["FoldTrainer"]:
        """The one for all rows, then one for each fold."""
        folds = self.splits.member_folds[: self.n_folds] if self.splits else []
        parts = [np.arange(self.n_training), *(fold.train for fold in folds)]
        return [
            FoldTrainer(self, places, rng, has_all_rows=not number)
            for number, (places, rng) in enumerate(
                zip(parts, self.rng.spawn(len(parts)), strict=True)
            )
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
    """The rows in folds, and the experiment that they are, if they are scored as one."""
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
    places: Indices  # Among the validation's rows.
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
        network = self.nested.network
        untrained = Network.random(network.n_inputs, network.layers, self.rng)
        if is_floored(network):  # Outputs that start below the floor would learn nothing.
            last = untrained.matrices()[-1]
            last *= 0.1
            last[-1] = 1
        return turned_to_signs(network.with_parameters(network.per_parameter(untrained.weights)))

    def untrained(self, hidden: Sequence[int] | None, n_inputs: int | None = None) -> Network:
        """A new network with the model's activation and first weights."""
        return self._spec(hidden, n_inputs).start(self.rng)

    @functools.cached_property
    def sample(self) -> Floats:
        """Encoded rows, enough to see what each unit and weight does."""
        places = self.rng.permutation(self.places)[:_SAMPLE_ROWS]
        nested = self.nested
        return nested.preprocessor.encoding.encode(
            nested.data.values, nested.rows.rows[places], np.float64
        )

    def _spec(
        self, hidden: Sequence[int] | None, n_inputs: int | None = None, **changes: Any
    ) -> CandidateSpec:
        size = self.nested.preprocessor.size(
            self.nested.n_training
        )  # So that all folds choose alike.
        settings = replace(
            self.nested.settings, hidden=None if hidden is None else tuple(hidden), **changes
        )
        return candidates.plain(replace(size, n_features=n_inputs or size.n_features), settings)

    @functools.cached_property
    def _stopping_fold(self) -> Fold:
        """Early stopping gets rows of its own, so that the judged rows steer no training."""
        nested, rows = self.nested, self.nested.rows.only(self.places)
        if not (nested.splits and nested.settings.validate and rows.n_groups > 1):
            return Fold(self.places)
        splitter = Splitter(
            n_members=1, fraction=_STOPPING_FRACTION, ordered=nested.splits.in_blocks
        )
        splits = splitter.split(replace(nested.data, n_validation=0), rows, self.rng)
        return splits.folds[0].among(self.places)

    def train(self, network: Network, *, again: bool = False, **changes: Any) -> Network:
        """The network trained as the model would train it.

        `again` says that it is nearly there, and `changes` replace some of the settings.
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
        """The last one here of a network with that shape and size."""
        wanted = network.layers, len(network.parameters)
        matches = (
            each
            for each in self.log[::-1]
            if (each.start.layers, len(each.start.parameters)) == wanted
        )
        return next(matches, None)

    def run(self, spec: CandidateSpec, encoded: EncodedData, fold: Fold) -> Network:
        self.log.append(member := Workers().train_one(spec, encoded, fold, self.rng))
        return member.at(member.best_epoch)


@dataclass(frozen=True)
class JudgedRows:
    """Rows with their targets, on which outputs are judged by the model's loss."""

    values: Floats
    targets: Doubles  # For classes, a probability of each.
    weights: Doubles  # They add up to 1.
    gains: Doubles | None  # Which standardise the errors. None for classes.
    loss: Loss

    @classmethod
    def of(cls, nested: NestedValidation[TableEstimator], places: Indices) -> Self:
        data, rows, weights = nested.data, nested.rows.rows[places], nested.rows.weights[places]
        targets, gains, loss = data.targets[rows], None, nested.settings.usual_loss
        if data.exposure is not None:
            weights = weights * data.exposure[rows]
        if data.class_weights is None:
            everyone = (data.targets, nested.rows.rows)
            gains = reciprocal(moments(*everyone, Extent.of(*everyone))[1])
        else:
            weights = weights * data.class_weights[data.labels(rows)]
            targets = platt_targets(data.labels(rows), data.n_outputs, len(rows))
        return cls(data.values[rows], targets, weights / weights.sum(), gains, loss)

    def losses(self, outputs: Doubles) -> Doubles:
        """Each row's part of the error."""
        gains = 1.0 if self.gains is None else self.gains
        targets = np.where(np.isnan(self.targets), outputs, self.targets)  # A gap costs nothing.
        return self.weights * self.loss.row_errors(outputs * gains, targets * gains)

    def error(self, outputs: Doubles) -> float:
        return float(self.losses(outputs).sum())

    def calibration(self, outputs: Doubles) -> float:
        """The factor that makes a classifier's outputs the best log-odds."""
        if self.gains is not None:
            return 1.0
        found = minimize_scalar(
            lambda power: self.error(np.exp(power) * outputs),
            bounds=_LOG_GAINS,
            options={"xatol": 0.01},
        )
        return float(np.exp(found.x))
