"""Any model as one small network within a budget."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from netwright.base.errors import NetwrightError
from netwright.base.options import Seed, require_count, require_number
from netwright.design.distilling import ACTIVATION, Budget, School
from netwright.design.search import Search
from netwright.design.study import Bench, Study
from netwright.export import flash_bytes
from netwright.fitting.preparing import Units
from netwright.fitting.scaling import learn_encoding
from netwright.models.classifier import NetClassifier
from netwright.models.regressor import NetRegressor
from netwright.network.graph import Graph
from netwright.network.network import Network, dense_layers

USUAL_WEIGHTS = 300
_MOST_WEIGHTS = 50_000  # Of a student, whatever the budget. More would not be a small network.
_SPARE_PLACES = 1.3  # For each weight. A few zeros cost little flash, and gain accuracy.
_DEEP_WEIGHTS = 500  # With fewer, a third layer gains too little for the RAM that it takes.
_MOST_EFFORT = 1000
_KEPT_ARGUMENTS = (
    *("categorical", "ignore", "ordered", "class_weight", "cost_matrix"),
    *("random_state", "n_jobs"),
)


def _student_units(study: Study) -> Units:
    """The teacher's, unless those leave the inputs unscaled or the log-odds calibrated outside."""
    units, problem = study.units, study.problem
    if study.settings.scaling:
        rows = study.rows.rows[: study.n_training]
        usual = learn_encoding(problem.values, problem.n_codes, rows, "robust")
        encoding = replace(units.encoding, centres=usual.centres, gains=usual.gains)
        units = replace(units, encoding=encoding)
    return replace(units, scales=np.ones(problem.n_outputs)) if problem.classifies else units


def _plain_estimator(model: Any) -> Any:
    """With the model's columns and classes, but none of the ways in which it was trained."""
    arguments = model.get_params(deep=False)
    kept = {name: arguments[name] for name in _KEPT_ARGUMENTS if name in arguments}
    if str(arguments.get("loss")).startswith("huber"):
        kept["loss"] = arguments["loss"]
    plain: Any = (NetClassifier if model._classifies else NetRegressor)(
        activation=ACTIVATION, **kept
    )
    vars(plain).update({name: part for name, part in vars(model).items() if name not in arguments})
    return plain


class _Limits:
    def __init__(self, study: Study, max_weights: int | None, max_bytes: int | None) -> None:
        self._study, self.units = study, _student_units(study)
        self._max_weights, self._max_bytes = max_weights or _MOST_WEIGHTS, max_bytes
        if max_weights is not None:
            require_count("max_weights", max_weights, study.problem.n_outputs + 1)

    def _bytes(self, graph: Graph) -> int:
        problem = self._study.problem
        costs = 0 if problem.costs is None else 2 * problem.costs.size  # Which no graph holds.
        return flash_bytes(graph.measured(problem.values), problem.classifies) + costs

    def admit(self, graph: Graph) -> bool:
        """Whether it is one small network already."""
        member, *others = graph.members
        size = max(graph.n_weights, int(np.count_nonzero(member.weights)))
        if others or size > self._max_weights:
            return False
        return not self._max_bytes or self._bytes(graph) <= self._max_bytes

    def _excess(self, network: Network) -> int:
        excess = len(network.parameters) - self._max_weights
        if not self._max_bytes:
            return excess
        return max(excess, -((self._max_bytes - self._bytes(self.units.graph((network,)))) // 3))

    def budget(self, depth: int) -> Budget | None:
        """None if the code for so many layers leaves no room for weights."""
        n_weights = min(self._max_weights, _MOST_WEIGHTS, max(self._study.model.n_weights_, 100))
        n_places = int(_SPARE_PLACES * n_weights)
        if self._max_bytes:
            least = self.least_network(depth)
            room = (self._max_bytes - self._bytes(self.units.graph((least,)))) // 2
            if room < 0:
                return None
            n_places = min(n_places, room + int(np.count_nonzero(least.weights)))
        return Budget(min(n_weights, n_places), n_places, self._excess)

    def least_network(self, depth: int) -> Network:
        """One unit in each layer, and one input."""
        layers = dense_layers((1,) * depth, self._study.problem.n_outputs, ACTIVATION)
        network = Network.random(self.units.encoding.n_features, layers, 0)
        network.matrices()[0][1:-1] = 0
        return network

    def budgets(self) -> list[tuple[Budget, int]]:
        """Each attempt's budget and depth. A tight budget favours few layers."""
        size, deep = self.units.size(0), self.budget(2)
        depths = (0, 1, 2)
        if deep and deep.n_weights >= 12 * (size.n_features + size.n_outputs):
            depths = (2, 2, 3 if deep.n_weights > _DEEP_WEIGHTS else 2)
        attempts = [(self.budget(depth), depth) for depth in depths]
        return [(budget, depth) for budget, depth in attempts if budget]

    def refusal(self) -> NetwrightError:
        least = self._bytes(self.units.graph((self.least_network(0),)))
        return NetwrightError(
            f"No network for these columns fits in {self._max_bytes:,} bytes: the smallest takes "
            f"about {least:,}. Raise `max_bytes=`."
        )


def _counter(progress: Callable[[float], Any] | None, total: int) -> Callable[[], None]:
    lock, counts = threading.Lock(), iter(range(1, total + 1))

    def tick() -> None:
        with lock:
            if progress:
                progress(next(counts) / total)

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
    **data: Any,
) -> Any:
    """One small network that copies the model, by distilling, pruning and retraining.

    X and y are the rows that the model was trained on, or others like them. The first row of the
    result's `size_history_` is the given model's.

    Parameters
    ----------
    max_weights : the most free weights, biases included. With no budget given, 300.
    max_bytes : the most flash for the integer-only C, code included, by `export.flash_bytes`.
    effort : a factor on the length of training.
    progress : a function that is told what share of the work is done.
    data : `sample_weight`, `groups`, `X_val` and `y_val`, as for `fit`.
    """
    require_number("effort", effort, _MOST_EFFORT)
    if max_bytes is not None:
        require_count("max_bytes", max_bytes)
    elif max_weights is None:
        max_weights = USUAL_WEIGHTS
    study = Study.of("shrink", model, X, y, rng, images=True, **data)
    limits = _Limits(study, max_weights, max_bytes)
    if limits.admit(study.model.graph_):
        search = Search(study, "within the budget as it was", retrains=False)
        return search.follow(lambda bench: iter([bench.graph()]))
    if not (budgets := limits.budgets()):
        raise limits.refusal()
    tick = _counter(progress, (1 + study.n_rehearsals) * (len(budgets) + 1))

    def path(bench: Bench) -> Iterator[Graph]:
        yield (teacher := bench.graph())
        # Several rehearsals share the work of two. Their score errs on the low side for it.
        share = 1 if bench.is_real else min(2 / study.n_rehearsals, 1)
        school, courses = School(bench, teacher, limits.units, share * effort), []
        for budget, depth in budgets:
            *stages, last = school.course(budget, depth)
            if student := school.within(last, budget):
                courses.append((stages, student, budget))
            tick()
        if not courses:
            raise limits.refusal()
        stages, student, budget = min(courses, key=lambda course: school.misfit(course[1]))
        student = school.within(school.polished(student), budget) or student
        tick()
        yield from (limits.units.graph((network,)) for network in (*stages, student))

    how = f"distilled from {study.model.n_weights_:,} weights"
    return Search(study, how, retrains=False).follow(path, _plain_estimator(study.model))
