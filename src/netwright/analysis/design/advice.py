"""Rules of thumb that relate a network's size to the number of training rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.metrics import softmax
from netwright.core.models.table import TableModelLike, as_table_model
from netwright.core.networks.network import Network
from netwright.core.options import as_floats, require_count, require_number
from netwright.data.model_inputs import finite_inputs


def rows_needed(n_weights: int, error: float = 0.1) -> int:
    """Estimate the training rows that a network needs, as W/ε (Baum and Haussler 1989).

    Parameters
    ----------
    n_weights : int
        The number of weights, W.
    error : float
        The error rate to reach on new rows, ε, between 0 and 1.

    Returns
    -------
    int
        The number of rows that the training set should exceed.
    """
    require_count("n_weights", n_weights)
    require_number("error", error, 1)
    return math.ceil(n_weights / error - 1e-6)


def vc_estimate(n_inputs: int, n_hidden: int) -> int:
    """Estimate a network's VC dimension, as n·M·log₂M.

    The VC dimension is the largest number of rows that the network could fit under every possible
    labelling. The estimate gives only its order of magnitude.

    Parameters
    ----------
    n_inputs : int
        The number of inputs, n.
    n_hidden : int
        The number of hidden units, M.

    Returns
    -------
    int
        The estimate. It is never below n + 1, the VC dimension of a linear unit.
    """
    require_count("n_inputs", n_inputs)
    require_count("n_hidden", n_hidden, 0)
    return max(round(n_inputs * n_hidden * math.log2(n_hidden or 1)), n_inputs + 1)


@dataclass(frozen=True)
class Capacity:
    """What the rules of thumb say about a network and a number of rows. Print it for advice.

    Attributes
    ----------
    n_weights, n_rows : int
        The number of weights in the network, and of training rows.
    error : float
        The error rate to reach on new rows.
    rows_needed, vc_estimate : int
        The results of the functions of those names.
    """

    n_weights: int
    n_rows: int
    error: float
    rows_needed: int
    vc_estimate: int

    @property
    def most_weights(self) -> int:
        """The largest number of weights that the rows support, by the rule of `rows_needed`."""
        return max(math.ceil(self.n_rows * self.error - 1e-6) - 1, 0)

    @property
    def is_enough(self) -> bool:
        return self.n_rows > self.rows_needed

    def __str__(self) -> str:
        verdict = "are enough."
        if not self.is_enough:
            verdict = (
                f"support about {self.most_weights:,} weights. Get more rows, or prune or shrink "
                "the network."
            )
        memory = (
            "so a good fit to the training rows proves nothing by itself"
            if self.n_rows <= self.vc_estimate
            else "which is fewer than you have"
        )
        return (
            f"A network of {self.n_weights:,} weights needs more than {self.rows_needed:,} rows "
            f"for an error of {100 * self.error:g}% on new ones. Your {self.n_rows:,} {verdict}\n"
            f"It could memorise about {self.vc_estimate:,} rows, {memory}.\n"
            "Both rules are cautious. Weight penalties, early stopping and ensembles get by with "
            "fewer rows, and a held-out score is the better guide."
        )


def capacity(model: TableModelLike, n_rows: int, error: float = 0.1) -> Capacity:
    """Apply `rows_needed` and `vc_estimate` to the largest network in a fitted model.

    Parameters
    ----------
    model : estimator or TableModel
        A fitted model of a table.
    n_rows : int
        The number of training rows.
    error : float
        The error rate to reach on new rows, between 0 and 1.

    Returns
    -------
    Capacity
        The figures. Print it for advice in words.
    """
    model = as_table_model(model, "capacity")
    require_count("n_rows", n_rows)
    n_weights = max(len(member.parameters) for member in model.graph.members)
    n_inputs, *hidden, _ = model.layer_sizes
    needed = rows_needed(n_weights, error)
    return Capacity(n_weights, n_rows, error, needed, vc_estimate(n_inputs, sum(hidden)))


def smallest_within(errors: ArrayLike, tolerance: float = 0.05) -> int:
    """Choose the smallest model whose error is close to the lowest (Occam's razor).

    Parameters
    ----------
    errors : array-like
        The error of each model, listed from the smallest model to the largest.
    tolerance : float
        The fraction by which an error may exceed the lowest one.

    Returns
    -------
    int
        The position of the first error that is at most (1 + tolerance) times the lowest.
    """
    require_number("tolerance", tolerance, zero=True)
    errors = as_floats("errors", errors)
    if errors.ndim != 1 or np.isnan(errors).all() or (errors < 0).any():
        raise NetwrightError("errors must be a list of numbers of at least 0.")
    return int(np.argmax(errors <= (1 + tolerance) * np.nanmin(errors)))


def equivalent(
    first: Network | TableModelLike,
    second: Network | TableModelLike,
    X: Any,
    tolerance: float = 1e-3,
) -> bool:
    """Test whether two networks, or two fitted models, give the same outputs.

    Parameters
    ----------
    first, second : Network, estimator or TableModel
        The two to compare.
    X : table
        The rows to compare them on.
    tolerance : float
        The largest absolute difference allowed: in the target's units for regressors, and in
        probability for classifiers.

    Returns
    -------
    bool
        True if every output agrees within the tolerance.
    """
    require_number("tolerance", tolerance, zero=True)
    (ours, our_classes), (theirs, their_classes) = _outputs(first, X), _outputs(second, X)
    if not len(ours):
        raise NetwrightError("X has no rows to compare on.")
    is_alike = ours.shape == theirs.shape and our_classes == their_classes
    return is_alike and bool((abs(ours - theirs) <= tolerance).all())


def _outputs(given: Network | TableModelLike, X: Any) -> tuple[Doubles, list[Any]]:
    """The predicted quantities or probabilities, and any classes."""
    if isinstance(given, Network):
        return given.outputs(X).astype(np.float64), []
    model = as_table_model(given, "equivalent")
    outputs = model.graph.outputs(finite_inputs(model, X), model.arguments.get("n_jobs"))
    return (outputs, []) if model.classes is None else (softmax(outputs), model.classes.tolist())
