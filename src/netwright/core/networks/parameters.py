"""A flat vector of weights, and the map from it to the free parameters that trainers see."""

from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from netwright.core.arrays import Floats, Indices
from netwright.core.errors import NetwrightError


class Weighted:
    """For a dataclass with `weights` and `param_index`.

    `param_index` gives for each weight the free parameter that sets it, or -1 if it is fixed.
    That one map covers masks, frozen layers and shared weights. None leaves every weight free.
    """

    weights: Floats
    param_index: Indices | None

    def _check_weights(self, count: int) -> None:
        if self.weights.dtype not in (np.float32, np.float64):
            raise NetwrightError("Weights must be in float32 or float64.")
        if self.weights.shape != (count,):
            raise NetwrightError(
                f"These layers have {count} weights, and the array given has the shape "
                f"{self.weights.shape}."
            )
        if self.param_index is not None:
            used = np.unique(self.param_index[self.param_index != -1])
            if self.param_index.shape != (count,) or not np.array_equal(used, np.arange(len(used))):
                raise NetwrightError(
                    "param_index must hold, for each weight, -1 or the index of a parameter, "
                    "counted from 0."
                )

    def _with(self, **changes: Any) -> Self:
        return replace(cast("Any", self), **changes)

    @property
    def parameters(self) -> Floats:
        """The free parameters, which are all that a trainer sees."""
        return self.per_parameter(self.weights)

    def per_parameter(self, per_weight: np.ndarray) -> np.ndarray:
        if self.param_index is None:
            return per_weight
        free = self.param_index >= 0
        result = np.empty(self.param_index.max() + 1, per_weight.dtype)
        result[self.param_index[free]] = per_weight[free]
        return result

    def sum_by_parameter(self, by_weight: np.ndarray) -> np.ndarray:
        """Sum the first axis over the weights that each parameter sets."""
        if (param_index := self.param_index) is None:
            return by_weight
        free = np.flatnonzero(param_index >= 0)
        sums = np.zeros((param_index.max() + 1, *by_weight.shape[1:]))
        if len(free) == len(sums):  # Nothing is shared, and copying is many times faster.
            sums[param_index[free]] = by_weight[free]
        else:
            np.add.at(sums, param_index[free], by_weight[free])
        return sums

    def with_parameters(self, parameters: Floats) -> Self:
        """The same shape with other parameters, and in their precision."""
        if self.param_index is None:
            return self._with(weights=parameters.copy())
        weights = np.where(self.param_index >= 0, parameters[self.param_index], self.weights)
        return self._with(weights=weights.astype(parameters.dtype))

    def masked(self, keep: ArrayLike) -> Self:
        """Return a copy in which every weight where `keep` is false is fixed at zero."""
        keep = np.asarray(keep, bool)
        if keep.shape != self.weights.shape:
            raise NetwrightError(f"A mask needs one entry for each of {len(self.weights)} weights.")
        param_index = np.where(
            keep, np.arange(len(keep)) if self.param_index is None else self.param_index, -1
        )
        param_index[param_index >= 0] = np.unique(
            param_index[param_index >= 0], return_inverse=True
        )[1]
        return self._with(weights=self.weights * keep, param_index=param_index)
