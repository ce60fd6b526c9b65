"""Any model as one small network within a budget."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from netwright.analysis.design.distillation import (
    Budget,
    Distiller,
    TargetSize,
    student_activation,
    student_layers,
)
from netwright.analysis.design.nested_validation import FitData, FoldTrainer, NestedValidation
from netwright.analysis.design.size_search import SizeSearch, with_design
from netwright.analysis.refitting import plain_estimator
from netwright.core.errors import NetwrightError
from netwright.core.models.dynamic import DynamicModel
from netwright.core.models.model import HasModel, as_model
from netwright.core.networks.graph import Graph
from netwright.core.networks.network import Network
from netwright.core.options import Seed, require_count, require_number
from netwright.engine.objectives.losses import Loss
from netwright.estimators.tables import TableEstimator
from netwright.fitting.preprocessing import Preprocessor, Size, learn_encoding

_USUAL_WEIGHTS = 300
_MAX_WEIGHTS = 50_000  # Of a student, whatever the budget. More would not be a small network.
_DEEP_WEIGHTS = 500  # With fewer, a third layer gains too little for the RAM that it takes.
_MAX_EFFORT = 1000
_TOO_FEW_BYTES = "No network for these columns fits in so few bytes. Raise `max_bytes=`."


def _student_preprocessor(nested: NestedValidation[TableEstimator]) -> Preprocessor:
    """The teacher's, unless those leave the inputs unscaled or the log-odds calibrated outside."""
    preprocessor, data = nested.preprocessor, nested.data
    if nested.settings.scaling:
        rows = nested.rows.rows[: nested.n_training]
        usual = learn_encoding(data.values, data.n_codes, rows, "robust")
        encoding = replace(preprocessor.encoding, centres=usual.centres, gains=usual.gains)
        preprocessor = replace(preprocessor, encoding=encoding)
    if data.classifies:
        return replace(preprocessor, scales=np.ones(data.n_outputs))
    return preprocessor


def _flash(nested: NestedValidation[TableEstimator], graph: Graph) -> int:
    from netwright.export import flash_bytes  # Only a budget in bytes needs the exporter.

    data = nested.data
    costs = 0 if data.costs is None else 2 * data.costs.size  # Which no graph holds.
    return flash_bytes(graph.measured(data.values), data.classifies) + costs


def _least_network(size: Size, depth: int, loss: Loss) -> Network:
    """One unit in each layer, and one input."""
    layers = student_layers((1,) * depth, size.n_outputs, loss)
    network = Network.random(size.n_features, layers, 0)
    network.matrices()[0][1:-1] = 0
    return network.masked(network.weights != 0)


def _attempts(budget: Budget, size: Size, loss: Loss) -> list[tuple[TargetSize, int]]:
    """Each one's first aim and its hidden layers. A tight budget favours few."""
    depths, n_weights = (0, 1, 2), budget.aim(_least_network(size, 2, loss)).n_weights
    if n_weights >= 12 * (size.n_features + size.n_outputs):
        depths = (2, 2, 3 if n_weights > _DEEP_WEIGHTS else 2)
    return [(budget.aim(_least_network(size, depth, loss)), depth) for depth in depths]


def _counter(progress: Callable[[float], Any] | None, total: int) -> Callable[[], None]:
    lock, counts = threading.Lock(), iter(range(1, total + 1))

    def tick() -> None:
        with lock:
            if progress:
                progress(next(counts, total) / total)

    return tick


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
) -> Any:
    """One small network that copies the model, by distilling, pruning and retraining.

    X and y are the rows that the model was trained on, or others like them. The first row of the
    result's `size_history_` is the given model's.

    A dynamic model takes its recordings u and y for X and y, and others to be scored on as X_val
    and y_val. It gives a dynamic model, of 30 weights if there is no budget.

    Parameters
    ----------
    max_weights : the most free weights, biases included. With no budget given, 300.
    max_bytes : the most flash for the integer-only C, code included, by `export.flash_bytes`.
    effort : a factor on the length of training.
    progress : a function that is told what share of the work is done.
    sample_weight, groups, X_val, y_val, exposure : as for `fit`.
    """
    if isinstance(model, HasModel) and model.model_class is DynamicModel:
        from netwright.analysis.design.dynamic_shrinking import shrink_dynamic
        from netwright.estimators.dynamic import estimator_of

        if any(each is not None for each in (sample_weight, groups, exposure)):
            raise NetwrightError("A dynamic model takes no sample weights, groups or exposure.")
        asked: dict[str, Any] = {"max_bytes": max_bytes, "effort": effort, "progress": progress}
        asked |= {"rng": rng, "u_val": X_val, "y_val": y_val}
        return estimator_of(shrink_dynamic(as_model(model), X, y, max_weights, **asked))
    require_number("effort", effort, _MAX_EFFORT)
    if max_bytes is not None:
        require_count("max_bytes", max_bytes)
    elif max_weights is None:
        max_weights = _USUAL_WEIGHTS
    rows = FitData(X, y, sample_weight, groups, X_val, y_val, exposure)
    nested = NestedValidation.of("shrink", model, rows, rng, images=True)
    if max_weights is not None:
        require_count("max_weights", max_weights, nested.data.n_outputs + 1)
    given, preprocessor = nested.model.graph_, _student_preprocessor(nested)
    most = max_weights or _MAX_WEIGHTS
    n_stored = max(given.n_weights, int(np.count_nonzero(given.members[0].weights)))
    is_small = len(given.members) == 1 and n_stored <= most
    if is_small and not (max_bytes and _flash(nested, given) > max_bytes):
        search = SizeSearch(nested, "within the budget as it was", retrains=False)
        return search.follow(lambda fold_trainer: iter([fold_trainer.graph()]))

    size, loss = preprocessor.size(n_rows=0), nested.settings.loss
    budget = Budget(min(most, _MAX_WEIGHTS, max(given.n_weights, 100)))
    if max_bytes:
        budget = replace(
            budget, spare_bytes=lambda net: max_bytes - _flash(nested, preprocessor.graph((net,)))
        )
        least = _flash(nested, preprocessor.graph((_least_network(size, depth=0, loss=loss),)))
        if least > max_bytes:
            raise NetwrightError(f"{_TOO_FEW_BYTES} The smallest takes about {least:,}.")
    attempts = _attempts(budget, size, loss)
    tick = _counter(progress, (1 + nested.n_folds) * (len(attempts) + 1))

    def path(fold_trainer: FoldTrainer) -> Iterator[Graph]:
        yield (teacher := fold_trainer.graph())
        distiller, runs = Distiller(fold_trainer, teacher, preprocessor, effort), []
        for aim, depth in attempts:
            *stages, last = distiller.stages(distiller.oversized(aim, depth), budget)
            if student := distiller.within(last, budget):
                runs.append([*stages, student])
            tick()
        if not runs:
            raise NetwrightError(_TOO_FEW_BYTES)
        *stages, student = min(runs, key=lambda stages: distiller.excess_loss(stages[-1]))
        student = distiller.within(distiller.polished(student), budget) or student
        tick()
        yield from (preprocessor.graph((network,)) for network in (*stages, student))

    how = f"distilled from {nested.model.n_weights_:,} weights"
    student = SizeSearch(nested, how, retrains=False).choose(path)
    kept = ["n_jobs", "loss"] if loss.suits_any_network and not loss.classifies else ["n_jobs"]
    like = plain_estimator(nested.model, *kept, activation=student_activation(nested.settings))
    return with_design(like, replace(student, image_shape=None))  # Even of a convolutional teacher.
