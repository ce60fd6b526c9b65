"""Designed networks as ordinary fitted estimators."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netwright.fitting.problem import Outcome


def as_model(
    like: Any, outcome: Outcome, sizes: Mapping[str, ArrayLike] | None = None, **arguments: Any
) -> Any:
    """A new estimator with the columns, targets and arguments of `like`, and the outcome's graph.

    `sizes` becomes its `size_history_`, and `arguments` replace those of `like`.
    """
    model = copy.copy(like)
    vars(model).update(arguments)
    model._adopt(outcome, [])
    if sizes is not None:
        model.size_history_ = {name: np.array(part, np.float64) for name, part in sizes.items()}
    return model
