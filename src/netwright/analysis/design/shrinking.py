"""`shrink`: distilling any model into one small network that fits a budget."""

import functools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from netwright.analysis.design.distillation import (
    Budget,
    Distiller,
    student_activation,
    student_layers,
)
from netwright.analysis.design.nested_validation import FitData, FoldTrainer, NestedValidation
from netwright.analysis.design.size_search import SizeSearch, with_design
from netwright.analysis.design.teachers import (
    CannotRefitError,
    ForeignPredictor,
    ForeignTeacher,
    GraphTeacher,
    Teacher,
    is_foreign,
)
from netwright.analysis.refitting import plain_estimator
from netwright.core.errors import NetwrightError
from netwright.core.models.dynamic import DynamicModel
from netwright.core.models.model import HasModel, as_model
from netwright.core.models.table import TableModel
from netwright.core.networks.graph import Graph
from netwright.core.networks.network import Network
from netwright.core.options import Seed, generator, require_count, require_number
from netwright.core.parallel import serial_blas
from netwright.core.text import quoted
from netwright.engine.objectives.losses import Loss
from netwright.estimators.tables import NetClassifier, NetRegressor, TableEstimator
from netwright.fitting import identifier_fit
from netwright.fitting.preprocessing import Preprocessor, Size, learn_encoding
from netwright.fitting.task import TableTask

_USUAL_WEIGHTS = 300
_MAX_WEIGHTS = 50_000  # Of a student, whatever the budget. More would not be a small network.
_MIN_WEIGHT_CAP = 100  # A student has no more weights than its teacher, or than this.
_DEEP_WEIGHTS = 500  # With fewer weights, a third layer gains too little for the RAM that it takes.
_MAX_EFFORT = 1000
_ROUNDS = 12  # Of pruning and retraining.
_TRIAL_EFFORT, _TRIAL_ROUNDS = 0.15, 4
_FOLD_TEACHER_EFFORT = 0.6  # With any less, the automatic recipe would try fewer kinds of network.
_READER_EFFORT = 0.05  # Of the quick fit that reads the columns for a foreign predictor.
_SPREAD_HIDDEN = (6,)  # So that the intervals of a small model are small too.
_TICKS = 4  # Reports of progress, for each student.
_UNSCORED = "not scored: the given model has seen these rows, and cannot be refitted without them"
_GIVE_NEW_ROWS = "For a score and intervals, give rows that are new to it as `X_val=` and `y_val=`."
_TOO_FEW_BYTES = "No network for these columns fits in so few bytes. Raise `max_bytes=`."


def _student_preprocessor(nested: NestedValidation[TableEstimator]) -> Preprocessor:
    """The teacher's preprocessor, with the default input scaling and no factor on log-odds."""
    preprocessor, data = nested.preprocessor, nested.data
    if nested.settings.scaling:
        rows = nested.rows.rows[: nested.n_training]
        usual = learn_encoding(data.values, data.n_codes, rows, "robust")
        encoding = replace(preprocessor.encoding, centres=usual.centres, gains=usual.gains)
        preprocessor = replace(preprocessor, encoding=encoding)
    if data.classifies:
        return replace(preprocessor, scales=np.ones(data.n_outputs))
    return preprocessor


def _flash_bytes(nested: NestedValidation[TableEstimator], graph: Graph) -> int:
    from netwright.export import flash_bytes  # Only a budget in bytes needs the exporter.

    model = nested.model.model_
    return flash_bytes(graph.measured(nested.data.values), model.classifies, model)


def _already_fits(
    nested: NestedValidation[TableEstimator], max_weights: int, max_bytes: int | None
) -> bool:
    """Whether the given model is a single network within the budget."""
    given = nested.model.graph_
    n_stored = max(given.n_weights, int(np.count_nonzero(given.members[0].weights)))
    is_small = len(given.members) == 1 and n_stored <= max_weights
    return is_small and not (max_bytes and _flash_bytes(nested, given) > max_bytes)


def _smallest_network(size: Size, depth: int, loss: Loss) -> Network:
    """The smallest possible student: one unit in each hidden layer, reading one input."""
    layers = student_layers((1,) * depth, size.n_outputs, loss)
    network = Network.random(size.n_features, layers, 0)
    network.matrices()[0][1:-1] = 0
    return network.masked(network.weights != 0)


def _depths(budget: Budget, size: Size, loss: Loss) -> tuple[int, ...]:
    """The numbers of hidden layers that are worth a trial. A tight budget favours few."""
    n_weights = budget.target_size(_smallest_network(size, 2, loss)).n_weights
    if n_weights < 12 * (size.n_features + size.n_outputs):
        return 0, 1, 2
    return (2, 3) if n_weights > _DEEP_WEIGHTS else (2,)


def _reading_notes(reader: TableEstimator, rows: FitData) -> tuple[str, ...]:
    """The notes on how the columns were read, without those on the reader's own networks."""
    task = TableTask.read(reader.arguments, rows.X, rows.y, groups=rows.groups)
    if not task.identifier:
        return task.notes
    is_read = task.identifier.name in [column.name for column in reader.model_.schema.columns]
    note = identifier_fit.IDENTIFIER_USED if is_read else identifier_fit.IDENTIFIER_LEFT_OUT
    return *task.notes, note.format(quoted(task.identifier.name))


def _counter(progress: Callable[[float], Any] | None, total: int) -> Callable[[], None]:
    """A function that any thread may call to report one more of `total` steps."""
    lock, counts = threading.Lock(), iter(range(1, total + 1))

    def tick() -> None:
        with lock:
            if progress:
                progress(next(counts, total) / total)

    return tick


@dataclass(frozen=True)
class _Shrinker:
    """Distils a student on all rows and, for its score, one without each fold."""

    nested: NestedValidation[TableEstimator]
    foreign: ForeignPredictor | None  # If given, it is the teacher, in place of `nested.model`.
    budget: Budget
    effort: float
    progress: Callable[[float], Any] | None

    @functools.cached_property
    def _preprocessor(self) -> Preprocessor:
        return _student_preprocessor(self.nested)

    def _smallest(self, depth: int) -> Network:
        return _smallest_network(
            self._preprocessor.size(n_rows=0), depth, self.nested.settings.loss
        )

    def within(self, max_bytes: int | None) -> Self:
        """Add any limit on flash memory to the budget."""
        if max_bytes is None:
            return self

        def spare_bytes(network: Network) -> int:
            return max_bytes - _flash_bytes(self.nested, self._preprocessor.graph((network,)))

        if (spare := spare_bytes(self._smallest(depth=0))) < 0:
            raise NetwrightError(
                f"{_TOO_FEW_BYTES} The smallest takes about {max_bytes - spare:,}."
            )
        return replace(self, budget=replace(self.budget, spare_bytes=spare_bytes))

    def _teacher(self, fold_trainer: FoldTrainer) -> Teacher:
        nested, given = fold_trainer.nested, self.foreign
        if given is None:
            return GraphTeacher(fold_trainer.graph(_FOLD_TEACHER_EFFORT))
        foreign, rows = given, nested.rows.only(fold_trainer.places)
        if not fold_trainer.has_all_rows:
            foreign = given.refitted(rows, seed=int(fold_trainer.rng.integers(2**31)))
        return ForeignTeacher(foreign, nested.model.model_, nested.data.values, rows.rows)

    def _stages(self, distiller: Distiller, depth: int, n_rounds: int) -> list[Network]:
        """The student after each round of pruning, or an empty list if it cannot fit."""
        start = distiller.oversized(self.budget.target_size(self._smallest(depth)), depth)
        *stages, last = distiller.stages(start, self.budget, n_rounds)
        student = distiller.within(last, self.budget)
        return [*stages, student] if student else []

    def _ranked_depths(self) -> list[int]:
        """The depths to try, ranked by how closely a short trial copies the teacher.

        The targets play no part, so this choice does not bias the score.
        """
        size, loss = self._preprocessor.size(n_rows=0), self.nested.settings.loss
        if len(depths := _depths(self.budget, size, loss)) == 1:
            return list(depths)
        whole = self.nested.fold_trainers()[0]
        effort = _TRIAL_EFFORT * self.effort
        distiller = Distiller(whole, self._teacher(whole), self._preprocessor, effort)
        with serial_blas():
            trials = {each: self._stages(distiller, each, _TRIAL_ROUNDS) for each in depths}
        losses = {each: distiller.excess_loss(run[-1]) for each, run in trials.items() if run}
        return sorted(depths, key=lambda depth: losses.get(depth, np.inf))

    def student(self) -> TableModel:
        nested, preprocessor, depths = self.nested, self._preprocessor, self._ranked_depths()
        tick = _counter(self.progress, total=_TICKS * (1 + nested.n_folds))

        def path(fold_trainer: FoldTrainer) -> Iterator[Graph]:
            teacher = self._teacher(fold_trainer)
            tick()
            if isinstance(teacher, GraphTeacher):
                yield teacher.graph
            distiller = Distiller(fold_trainer, teacher, preprocessor, self.effort)
            tick()
            runs = (self._stages(distiller, depth, _ROUNDS) for depth in depths)
            if not (stages := next(filter(None, runs), None)):
                raise NetwrightError(_TOO_FEW_BYTES)
            tick()
            stages[-1] = distiller.within(distiller.polished(stages[-1]), self.budget) or stages[-1]
            tick()
            yield from (preprocessor.graph((network,)) for network in stages)

        foreign = self.foreign
        source = f"a {foreign.name}" if foreign else f"{nested.model.n_weights_:,} weights"
        how = f"distilled from {source}"
        return SizeSearch(nested, how, retrains=False, calibrates=bool(foreign)).choose(path)


def shrink(
    model: Any,
    X: Any,
    y: Any,
    max_weights: int | None = None,
    *,
    max_bytes: int | None = None,
    effort: float = 1.0,
    progress: Callable[[float], Any] | None = None,
    rng: Seed = None,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    exposure: Any = None,
    categorical: Any = None,
) -> Any:
    """Compress a model into one small network, by distillation, pruning and retraining.

    The validation score comes from copies of the model that are refitted without some of the rows.
    If the model cannot be refitted, there is a score only with `X_val`.

    Parameters
    ----------
    model : object
        The model to copy. It may be from any library if it has `predict`: a scikit-learn pipeline,
        a random forest or CatBoost, for example.
    X, y : table and array-like
        The rows that the model was trained on, or others like them. For a dynamic model, its
        recordings u and y.
    max_weights : int, optional
        The most free weights, including biases. If no budget is given, it is 300, or 30 for a
        dynamic model.
    max_bytes : int, optional
        The most flash memory for the integer-only C, including its code, as `export.flash_bytes`
        estimates it.
    effort : float
        A factor on the length of training.
    progress : callable, optional
        Called with the fraction of the work that is done.
    rng : int or Generator, optional
        The random seed.
    sample_weight, groups, X_val, y_val, exposure : optional
        As for the estimator's `fit`. For a dynamic model, `X_val` and `y_val` are other recordings
        on which to score it.
    categorical : sequence of str or int, optional
        For a model from another library, the columns whose numbers stand for categories.

    Returns
    -------
    estimator
        A new fitted estimator. A dynamic model gives a dynamic model.
    """
    if isinstance(model, HasModel) and model.model_class is DynamicModel:
        from netwright.analysis.design.dynamic_shrinking import shrink_dynamic
        from netwright.estimators.dynamic import estimator_of

        if any(each is not None for each in (sample_weight, groups, exposure, categorical)):
            raise NetwrightError(
                "A dynamic model takes no sample weights, groups, exposure or categories."
            )
        asked: dict[str, Any] = {"max_bytes": max_bytes, "effort": effort, "progress": progress}
        asked |= {"rng": rng, "u_val": X_val, "y_val": y_val}
        return estimator_of(shrink_dynamic(as_model(model), X, y, max_weights, **asked))
    require_number("effort", effort, _MAX_EFFORT)
    if max_bytes is not None:
        require_count("max_bytes", max_bytes)
    elif max_weights is None:
        max_weights = _USUAL_WEIGHTS
    rows, foreign = FitData(X, y, sample_weight, groups, X_val, y_val, exposure), None
    if is_foreign(model):
        if exposure is not None:
            raise NetwrightError("`exposure=` is only for netwright's own models of rates.")
        foreign = ForeignPredictor.of(model, X, y, sample_weight)
        rows = rows._replace(X=foreign.X)
        kind = NetClassifier if foreign.classifies else NetRegressor
        seed = int(generator(0 if rng is None else rng).integers(2**32))
        model = kind(effort=_READER_EFFORT, categorical=categorical, random_state=seed)
    elif categorical is not None:
        raise NetwrightError("Leave out `categorical=`: this model knows its own categories.")
    nested = NestedValidation.of("shrink", model, rows, rng, images=True)
    if max_weights is not None:
        require_count("max_weights", max_weights, nested.data.n_outputs + 1)
    most = min(max_weights or _MAX_WEIGHTS, _MAX_WEIGHTS)
    if foreign is None:
        if _already_fits(nested, max_weights or _MAX_WEIGHTS, max_bytes):
            search = SizeSearch(nested, "already within the budget", retrains=False)
            return search.follow(lambda fold_trainer: iter([fold_trainer.graph()]))
        most = min(most, max(nested.model.n_weights_, _MIN_WEIGHT_CAP))

    settings = replace(nested.settings, spread_hidden=_SPREAD_HIDDEN)
    notes = _reading_notes(nested.model, rows) if foreign else ()
    nested = replace(nested, task=replace(nested.task, settings=settings, notes=notes))
    shrinker = _Shrinker(nested, foreign, Budget(most), effort, progress).within(max_bytes)
    try:
        student = shrinker.student()
    except CannotRefitError as error:
        unscored = nested.unscored(_UNSCORED)
        unscored = replace(unscored, task=unscored.task.noting(f"{error}. {_GIVE_NEW_ROWS}"))
        student = replace(shrinker, nested=unscored).student()
    loss = settings.loss
    kept = ["n_jobs", "loss"] if loss.suits_any_network and not loss.classifies else ["n_jobs"]
    like = plain_estimator(nested.model, *kept, activation=student_activation(settings))
    return with_design(like, replace(student, image_shape=None))  # A student reads flat rows.
