"""What a forecaster has besides its system: its seasons, and the width of its bands."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.models.model import require_agreement
from netwright.core.models.storage import Json, TensorStore
from netwright.core.networks.filtered_cell import State
from netwright.core.networks.system import System

CALIBRATED_AT = 0.9
_DEGREES_OF_FREEDOM = 8  # Forecasts miss by much more often than a normal law says.


def half_width(coverage: float) -> float:
    """Of Student's t, by the first two terms of its expansion about the normal law."""
    normal = NormalDist().inv_cdf((1 + coverage) / 2)
    return normal + (normal**3 + normal) / (4 * _DEGREES_OF_FREEDOM)


def spread(system: System, state: State, inputs: Doubles) -> tuple[Doubles, Doubles]:
    """A free run on the scale of the warps, and its standard deviation as the members see it.

    That holds the noise to come, what is unknown of the state, and the members' disagreement.
    """
    n_outputs = len(system.output_centres)
    result = system.follow(state, inputs, np.full((len(inputs), n_outputs), np.nan))
    runs, variances = (
        each.reshape(len(inputs), len(system.members), n_outputs)
        for each in (result.predicted, result.variances)
    )
    mean = system.shares @ runs
    deviations = np.sqrt(system.shares @ (variances + (runs - mean[:, None]) ** 2))
    return system.output_centres + system.output_scales * mean, system.output_scales * deviations


@dataclass(frozen=True, eq=False)
class Forecasting:
    seasons: tuple[float, ...]  # In samples.
    horizon: int  # How far ahead it was scored.
    widening: Doubles  # For each output, the factor on `spread` that past forecasts needed.

    def bands(
        self, system: System, state: State, inputs: Doubles, coverage: float
    ) -> tuple[Doubles, Doubles]:
        mean, deviations = spread(system, state, inputs)
        reach = half_width(coverage) * self.widening * deviations
        return system.unwarped(mean - reach), system.unwarped(mean + reach)

    def to_json(self, tensors: TensorStore) -> Json:
        widening = tensors.put(self.widening)
        return {"seasons": self.seasons, "horizon": self.horizon, "widening": widening}

    @classmethod
    def from_json(cls, data: Json, n_outputs: int, tensors: TensorStore) -> Self:
        widening = tensors.get(data["widening"])
        require_agreement(widening.shape == (n_outputs,) and bool((widening > 0).all()), "records")
        return cls(tuple(map(float, data["seasons"])), max(int(data["horizon"]), 1), widening)
