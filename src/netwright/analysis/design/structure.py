"""Networks with fewer free weights by construction: sparse inputs, principal axes and sharing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netwright.analysis.design.nested_validation import FitData, FoldTrainer, NestedValidation
from netwright.analysis.design.size_search import SizeSearch
from netwright.analysis.design.surgery import param_index_of, places, renumbered
from netwright.analysis.refitting import E
from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import NetwrightError
from netwright.core.networks.layers import Dense
from netwright.core.networks.network import Network
from netwright.core.options import Seed, require_count
from netwright.fitting.arguments import read_settings
from netwright.fitting.options import is_auto
from netwright.fitting.preprocessing import Rotation
from netwright.fitting.settings import Scaling
from netwright.penalties import SoftSharing

_VALUE_COUNTS = (32, 24, 16, 12, 8, 6, 4, 3, 2)
_LLOYD_ROUNDS = 50


def _falling(most: int) -> list[int]:
    """Counts from `most` down to 1, each about a fifth less than the one before."""
    counts = np.geomspace(1, most, 1 + int(5 * np.log(most))).round().astype(int)
    return np.unique(counts)[::-1].tolist()


def _hidden(fold_trainer: FoldTrainer) -> tuple[int, ...]:
    """The model's hidden layers, or those of a plain network if it was given none."""
    return fold_trainer.untrained(fold_trainer.nested.settings.hidden).sizes[1:-1]


def _sparse(network: Network, per_unit: int, rng: np.random.Generator) -> Network:
    """Connect each first-layer unit to `per_unit` random inputs, using all inputs equally often."""
    first, keep = places(network)[0][:-1], np.ones(len(network.weights), bool)
    uses = np.zeros(len(first))
    for incoming in first.T:
        order = np.argsort(uses + rng.random(len(uses)))
        uses[order[:per_unit]] += 1
        keep[incoming[order[per_unit:]]] = False
    return network.masked(keep)


def sparse_inputs(
    model: E,
    X: Any,
    y: Any,
    *,
    per_unit: int | str = "auto",
    tolerance: float = 0.05,
    rng: Seed = None,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    exposure: Any = None,
) -> E:
    """Train a network of the model's shape in which each first-layer unit sees only a few inputs.

    Each unit's inputs are chosen at random, with all inputs used about equally often.

    Parameters
    ----------
    model, X, y, rng, sample_weight, groups, X_val, y_val, exposure
        As for `grow`. The model is not changed.
    per_unit : int or "auto"
        The number of encoded inputs for each unit. "auto" chooses the fewest whose error is within
        `tolerance` of the lowest.
    tolerance : float
        With "auto", the fraction by which the held-out error may exceed the lowest one found.

    Returns
    -------
    estimator
        A new fitted estimator.
    """
    if not is_auto(per_unit):
        require_count('per_unit, unless "auto",', per_unit)
    rows = FitData(X, y, sample_weight, groups, X_val, y_val, exposure)
    nested = NestedValidation.of("sparse_inputs", model, rows, rng)
    n_inputs = nested.preprocessor.encoding.n_features
    counts = _falling(n_inputs) if is_auto(per_unit) else [n_inputs, min(int(per_unit), n_inputs)]

    def path(fold_trainer: FoldTrainer) -> Iterator[Network]:
        for count in counts:
            dense = fold_trainer.untrained(_hidden(fold_trainer))
            yield fold_trainer.train(_sparse(dense, count, fold_trainer.rng))

    within = tolerance if is_auto(per_unit) else None
    search = SizeSearch(
        nested, "from a trial of sparse inputs", within, labels={"per_unit": counts}
    )
    return search.follow(path)


def _projected(body: Network, axes: Doubles, means: Doubles) -> Network:
    """The body behind a frozen layer that projects its inputs on the axes."""
    front = np.vstack([axes, -means @ axes]).ravel()
    param_index = np.concatenate([np.full(len(front), -1), param_index_of(body)])
    return Network(
        len(axes), (Dense(axes.shape[1]), *body.layers), np.append(front, body.weights), param_index
    )


def reduce_inputs(
    model: E,
    X: Any,
    y: Any,
    *,
    variance: float | str = 0.95,
    tolerance: float = 0.05,
    rng: Seed = None,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    exposure: Any = None,
) -> E:
    """Train a network of the model's shape on the leading principal components of the inputs.

    The projection becomes the network's first layer. It is never trained, and is not counted in
    `n_weights_`.

    Parameters
    ----------
    model, X, y, rng, sample_weight, groups, X_val, y_val, exposure
        As for `grow`. The model is not changed.
    variance : float or "auto"
        The fraction of the inputs' variance to keep. "auto" chooses the fewest components whose
        error is within `tolerance` of the lowest.
    tolerance : float
        With "auto", the fraction by which the held-out error may exceed the lowest one found.

    Returns
    -------
    estimator
        A new fitted estimator.
    """
    share = 1.0 if is_auto(variance) else Scaling("pca", variance).kept_variance  # type: ignore[arg-type]
    rows = FitData(X, y, sample_weight, groups, X_val, y_val, exposure)
    nested = NestedValidation.of("reduce_inputs", model, rows, rng)
    nested.refuse_monotone("reduce_inputs")
    features = nested.encoded("float64").inputs[: nested.n_training]
    rotation = Rotation.learn(features, 1.0, whiten=False)
    spreads = rotation.apply(features).var(axis=0)
    n_kept = max(int(np.sum(np.cumsum(spreads) - spreads < share * spreads.sum())), 1)
    counts = _falling(len(spreads)) if is_auto(variance) else [len(spreads), n_kept]

    def path(fold_trainer: FoldTrainer) -> Iterator[Network]:
        for count in counts:
            body = fold_trainer.untrained(_hidden(fold_trainer), count)
            yield fold_trainer.train(_projected(body, rotation.axes[:, :count], rotation.means))

    within = tolerance if is_auto(variance) else None
    return SizeSearch(nested, "on principal axes", within, labels={"n_axes": counts}).follow(path)


def tie_weights(network: Network, groups: Sequence[ArrayLike]) -> Network:
    """Tie groups of a network's weights together, so that each group trains as one parameter.

    The parameter starts at the mean of its weights, and its gradient is the sum of their gradients
    (Rumelhart et al. 1986).

    Parameters
    ----------
    network : Network
        A bare network. It is not changed.
    groups : sequence of array-like
        Each group lists positions in `network.weights`.

    Returns
    -------
    Network
        A copy with the weights tied.
    """
    param_index, weights = param_index_of(network).copy(), network.weights.copy()
    for group in map(np.ravel, groups):
        if group.dtype.kind not in "iu" or not ((group >= 0) & (group < len(param_index))).all():
            raise NetwrightError(
                f"Each group must list positions from 0 to {len(param_index) - 1}."
            )
        if (param_index[group] < 0).any():
            raise NetwrightError("A pruned or frozen weight cannot be shared.")
        together = np.isin(param_index, param_index[group])
        param_index[together] = param_index[group].min()
        weights[together] = weights[together].mean()
    return replace(network, weights=weights, param_index=renumbered(param_index))


def _clusters(values: Doubles, count: int) -> Indices:
    """One-dimensional k-means. Evenly spaced first centres give rare large weights a cluster."""
    centres = np.linspace(values.min(), values.max(), count)
    for _ in range(_LLOYD_ROUNDS):
        nearest = np.searchsorted((centres[1:] + centres[:-1]) / 2, values)
        sizes = np.bincount(nearest, minlength=count)
        centres = np.divide(np.bincount(nearest, values, count), sizes, centres, where=sizes > 0)
    return nearest


def _shared(network: Network, n_values: int) -> Network:
    groups, param_index = [], param_index_of(network)
    for matrix in (part[:-1] for part in places(network) if part.ndim == 2):
        free = matrix[param_index[matrix] >= 0]
        if len(np.unique(param_index[free])) > n_values:
            nearest = _clusters(network.weights[free].astype(np.float64), n_values)
            groups += [free[nearest == cluster] for cluster in np.unique(nearest)]
    return tie_weights(network, groups)


def share_weights(
    model: E,
    X: Any,
    y: Any,
    *,
    n_values: int | str = "auto",
    tolerance: float = 0.05,
    rng: Seed = None,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    exposure: Any = None,
) -> E:
    """Cluster each layer's weights into a few shared values, and retrain those (hard sharing).

    Parameters
    ----------
    model, X, y, rng, sample_weight, groups, X_val, y_val, exposure
        As for `grow`. The model is not changed.
    n_values : int or "auto"
        The most distinct values in each layer. "auto" chooses the fewest whose error is within
        `tolerance` of the lowest.
    tolerance : float
        With "auto", the fraction by which the held-out error may exceed the lowest one found.

    Returns
    -------
    estimator
        A new fitted estimator.
    """
    if not is_auto(n_values):
        require_count('n_values, unless "auto",', n_values)
    rows = FitData(X, y, sample_weight, groups, X_val, y_val, exposure)
    nested = NestedValidation.of("share_weights", model, rows, rng)
    nested.refuse_monotone("share_weights")
    most = max(matrix[:-1].size for matrix in nested.network.matrices())
    wanted = _VALUE_COUNTS if is_auto(n_values) else [int(n_values)]
    counts = [most, *(count for count in wanted if count < most)]

    def path(fold_trainer: FoldTrainer) -> Iterator[Network]:
        yield (network := fold_trainer.train(fold_trainer.network(), again=True))
        for count in counts[1:]:
            yield fold_trainer.train(_shared(network, count), again=True)

    within, labels = tolerance if is_auto(n_values) else None, {"n_values": counts}
    return SizeSearch(nested, "from a trial of shared weights", within, labels=labels).follow(path)


def soft_share(
    model: E,
    X: Any,
    y: Any,
    *,
    components: int = 3,
    weight: float = 1e-4,
    rng: Seed = None,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    exposure: Any = None,
) -> E:
    """Continue training with `penalties.SoftSharing`, which pulls the weights into clusters.

    The new model keeps the penalty among its arguments. Use `share_weights` afterwards to make the
    weights in each cluster exactly equal.

    Parameters
    ----------
    model, X, y, rng, sample_weight, groups, X_val, y_val, exposure
        As for `grow`. The model is not changed.
    components : int
        The number of clusters. Their centres and widths are learnt.
    weight : float
        The strength of the penalty.

    Returns
    -------
    estimator
        A new fitted estimator.
    """
    penalty = SoftSharing(components=components, weight=weight)
    rows = FitData(X, y, sample_weight, groups, X_val, y_val, exposure)
    nested = NestedValidation.of("soft_share", model, rows, rng)
    nested.refuse_monotone("soft_share")

    def path(fold_trainer: FoldTrainer) -> Iterator[Network]:
        yield (network := fold_trainer.train(fold_trainer.network(), again=True))
        yield fold_trainer.train(network, penalties=(*nested.settings.penalties, penalty))

    search = SizeSearch(nested, "with soft weight sharing", labels={"components": [0, components]})
    return search.follow(
        path, penalties=(*read_settings(nested.model.arguments).penalties, penalty)
    )
