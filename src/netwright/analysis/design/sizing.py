"""Choosing a network's size: growing it, pruning it, or trying several."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from netwright.analysis.design.distillation import Distiller
from netwright.analysis.design.nested_validation import FitData, FoldTrainer, NestedValidation
from netwright.analysis.design.saliency import METHODS, prune_weights, pruned_to
from netwright.analysis.design.size_search import SizeSearch
from netwright.analysis.design.surgery import add_unit, hidden_layers, links, without_loose_ends
from netwright.analysis.design.teachers import GraphTeacher
from netwright.analysis.refitting import E
from netwright.core.errors import NetwrightError
from netwright.core.networks.network import Network, count_weights, dense_layers
from netwright.core.options import Seed, require_choice, require_count, require_number
from netwright.fitting.options import read_hidden

_WIDTHS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_WIDE_WEIGHTS = 1000  # A larger member of an ensemble is retrained by distillation.


def _widths(network: Network) -> dict[int, int]:
    """The width of each hidden layer that has an activation. A linear one is not worth growing."""
    nonlinear = [layer for layer, (at, to) in enumerate(hidden_layers(network)) if to > at + 1]
    return {layer: links(network, layer)[0].shape[1] for layer in nonlinear}


def grow(
    model: E,
    X: Any,
    y: Any,
    *,
    max_units: int = 64,
    tolerance: float = 0.05,
    goal: float = 1e-5,
    patience: int = 6,
    rng: Seed = None,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    exposure: Any = None,
) -> E:
    """Grow a network: train until the error stalls, add a hidden unit, and repeat (Kim 1992).

    Growth starts from the model's own weights, and each new unit joins the narrowest layer. A model
    that is linear, or was given no `hidden`, starts afresh from one unit.

    Parameters
    ----------
    model : estimator
        The starting model, which is not changed. If it is not fitted, a copy is fitted first.
    X, y : table and array-like
        The inputs and the targets, as for the estimator's `fit`.
    max_units : int
        The most hidden units, over all layers.
    tolerance : float
        The smallest network is returned whose held-out error is within this fraction of the lowest.
    goal : float
        Growth stops once the error is this low.
    patience : int
        Growth stops once this many more units have not changed the choice.
    rng : int or Generator, optional
        The random seed. By default, the model's `random_state` is used.
    sample_weight, groups, X_val, y_val, exposure : optional
        As for the estimator's `fit`.

    Returns
    -------
    estimator
        A new fitted estimator.
    """
    require_count("max_units", max_units)
    rows = FitData(X, y, sample_weight, groups, X_val, y_val, exposure)
    nested = NestedValidation.of("grow", model, rows, rng)
    n_units = 0 if nested.settings.hidden is None else sum(_widths(nested.network).values())
    if n_units > max_units:
        raise NetwrightError(f"The model has {n_units} hidden units already. Raise `max_units=`.")
    counts = range(n_units or 1, max_units + 1)

    def path(fold_trainer: FoldTrainer) -> Iterator[Network]:
        start = fold_trainer.network() if n_units else fold_trainer.untrained((1,))
        yield (network := fold_trainer.train(start, again=bool(n_units)))
        for _ in counts[1:]:
            widths = _widths(network)
            wider = add_unit(network, min(widths, key=widths.__getitem__), fold_trainer.rng)
            yield (network := fold_trainer.train(wider, again=True))

    labels = {"n_units": counts}
    search = SizeSearch(nested, "grown unit by unit", tolerance, patience, goal, labels=labels)
    return search.follow(path)


def smallest(
    model: E,
    X: Any,
    y: Any,
    *,
    hidden: Iterable[int | Sequence[int]] | None = None,
    tolerance: float = 0.05,
    rng: Seed = None,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    exposure: Any = None,
) -> E:
    """Train a new network of each shape, and return the smallest that is nearly the best.

    Parameters
    ----------
    model, X, y, rng, sample_weight, groups, X_val, y_val, exposure
        As for `grow`. The model is not changed.
    hidden : iterable, optional
        The shapes to try, such as [4, 8, (8, 4)]. The default is no hidden layer, and then 1 to 32
        units in each of as many layers as the model has.
    tolerance : float
        The fraction by which the held-out error may exceed the lowest one found.

    Returns
    -------
    estimator
        A new fitted estimator.
    """
    if hidden is not None and not (np.iterable(hidden) and (hidden := list(hidden))):
        raise NetwrightError("hidden must list the shapes to try, such as [4, 8, (8, 4)].")
    shapes = [read_hidden(shape) for shape in hidden or ()]
    rows = FitData(X, y, sample_weight, groups, X_val, y_val, exposure)
    nested = NestedValidation.of("smallest", model, rows, rng)
    depth, size = len(nested.settings.hidden or [1]), nested.preprocessor.size(0)
    shapes = shapes or [(), *((width,) * depth for width in _WIDTHS)]
    shapes.sort(
        key=lambda s: count_weights(size.n_features, dense_layers(s, size.n_outputs, "tanh"))
    )

    def path(fold_trainer: FoldTrainer) -> Iterator[Network]:
        return (fold_trainer.train(fold_trainer.untrained(shape)) for shape in shapes)

    how, labels = f"chosen from {len(shapes)} shapes", {"n_units": map(sum, shapes)}
    return SizeSearch(nested, how, tolerance, labels=labels).follow(path)


def prune(
    model: E,
    X: Any,
    y: Any,
    *,
    method: str = "obd",
    share: float = 0.1,
    tolerance: float = 0.05,
    patience: int = 5,
    max_weights: int | None = None,
    rng: Seed = None,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    exposure: Any = None,
) -> E:
    """Remove the least important weights and retrain, for as long as the held-out error allows.

    Removed weights stay zero in later training, and units that lose their connections are removed.
    Only one network of an ensemble is pruned. If that is a wide network of the automatic recipe, it
    is retrained on the whole ensemble's predictions.

    Parameters
    ----------
    model, X, y, rng, sample_weight, groups, X_val, y_val, exposure
        As for `grow`. The model is not changed.
    method : {"obd", "magnitude"}
        How the weights are ranked, as for `saliencies`. "obd" is Optimal Brain Damage.
    share : float
        The fraction of the remaining weights to remove in each round.
    tolerance : float
        The smallest network is returned whose held-out error is within this fraction of the lowest.
    patience : int
        Pruning stops once this many more rounds have not changed the choice.
    max_weights : int, optional
        Prune down to this many weights instead, whatever the error.

    Returns
    -------
    estimator
        A new fitted estimator.
    """
    require_choice("method", method, METHODS)
    require_number("share", share, 1)
    rows = FitData(X, y, sample_weight, groups, X_val, y_val, exposure)
    nested = NestedValidation.of("prune", model, rows, rng, images=True)
    emptied = without_loose_ends(prune_weights(nested.network, None, 1 - 1e-12, "magnitude"))
    if max_weights is not None:
        require_count("max_weights", max_weights, len(emptied.parameters))
    counts, least = [len(nested.network.parameters)], max_weights or len(emptied.parameters)
    while counts[-1] > least:
        counts.append(max(int(counts[-1] * (1 - share)), least))

    def on_targets(fold_trainer: FoldTrainer) -> Iterator[Network]:
        network = fold_trainer.network()
        for count in counts:
            cut = pruned_to(network, fold_trainer.sample, count, method)
            yield (network := fold_trainer.train(cut, again=True))

    def on_predictions(fold_trainer: FoldTrainer) -> Iterator[Network]:
        distiller = Distiller(fold_trainer, GraphTeacher(fold_trainer.graph()), nested.preprocessor)
        network = distiller.trained(
            nested.network if fold_trainer.has_all_rows else fold_trainer.untrained_copy()
        )
        for count in counts:
            cut = pruned_to(network, fold_trainer.sample, count, method)
            yield (network := distiller.retrained(cut, network))

    # One wide member would overfit the rows by itself, and lose what the ensemble knows.
    is_ensemble = nested.settings.is_automatic and len(nested.model.graph_.members) > 1
    distils = is_ensemble and counts[0] > _WIDE_WEIGHTS and not nested.task.signature.image_shape
    how = "pruned by " + ("Optimal Brain Damage" if method == "obd" else method)
    rules: dict[str, Any] = {} if max_weights else {"tolerance": tolerance, "patience": patience}
    search = SizeSearch(nested, how, retrains=not distils, **rules)
    return search.follow(on_predictions if distils else on_targets)
