"""What a forecaster has besides its system: its seasons, and the width of its bands."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.models.bands import normal_half_width
from netwright.core.models.model import require_agreement
from netwright.core.models.storage import Json, TensorStore
from netwright.core.networks.filtered_cell import State
from netwright.core.networks.system import System

CALIBRATED_AT = 0.9
_DEGREES_OF_FREEDOM = 8  # Large forecast errors are more common than normal ones would be.
_TREND_DOUBT, _MAX_DOUBT = 0.6, 2.0  # As a share of the trend, and in the members' deviations.


def half_width(coverage: float) -> float:
    """The half-width of an interval of Student's t, by two terms of its normal expansion."""
    normal = normal_half_width(coverage)
    return normal + (normal**3 + normal) / (4 * _DEGREES_OF_FREEDOM)


def spread(system: System, state: State, inputs: Doubles) -> tuple[Doubles, Doubles]:
    """A free run on the scale of the warps, and its standard deviation as the members see it.

    That includes future noise, the uncertainty of the state, and the members' disagreement.
    """
    unmeasured = np.full((len(inputs), len(system.output_centres)), np.nan)
    return system.mixed(system.follow(state, inputs, unmeasured))


@dataclass(frozen=True, eq=False)
class Forecasting:
    seasons: tuple[float, ...]  # In samples.
    horizon: int  # How far ahead it was scored.
    widening: Doubles  # For each output, the factor on `spread` that past forecasts needed.
    drift: Doubles  # Each output's mean change in a sample, on the scale of its warp.

    def _with_trend_uncertainty(self, deviations: Doubles) -> Doubles:
        """Widen the deviations, since a trend may change though the members assume it will not.

        A change is likelier the more the errors accumulate, which around a steady line they do not.
        """
        steps = np.arange(1, len(deviations) + 1)[:, None]
        adding_up = np.maximum(1 - (deviations[:1] / deviations) ** 2, 0)
        doubt = _TREND_DOUBT * np.abs(self.drift) * steps * adding_up
        return np.hypot(deviations, np.minimum(doubt, _MAX_DOUBT * deviations))

    def bands(
        self, system: System, state: State, inputs: Doubles, coverage: float
    ) -> tuple[Doubles, Doubles]:
        mean, deviations = spread(system, state, inputs)
        reach = half_width(coverage) * self.widening * self._with_trend_uncertainty(deviations)
        return system.unwarped(mean - reach), system.unwarped(mean + reach)

    def to_json(self, tensors: TensorStore) -> Json:
        return {
            "seasons": self.seasons,
            "horizon": self.horizon,
            "widening": tensors.put(self.widening),
            "drift": tensors.put(self.drift),
        }

    @classmethod
    def from_json(cls, data: Json, n_outputs: int, tensors: TensorStore) -> Self:
        widening, drift = tensors.get(data["widening"]), tensors.get(data["drift"])
        require_agreement(widening.shape == drift.shape == (n_outputs,), "records")
        require_agreement(bool((widening > 0).all()), "records")
        return cls(
            tuple(map(float, data["seasons"])), max(int(data["horizon"]), 1), widening, drift
        )
