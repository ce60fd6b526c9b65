"""How the error of a free run grows with the steps since the last measurement."""

from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Self

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.models.model import require_agreement
from netwright.core.models.storage import Json, TensorStore

COVERAGES = np.array([0.1, 0.3, 0.5, 0.68, 0.8, 0.9, 0.95])
_MAX_LOG_SIZE = 300.0


def normal_half_width(coverage: float) -> float:
    """The half-width of the interval that holds this share of a standard normal distribution."""
    return NormalDist().inv_cdf((1 + coverage) / 2)


_NORMAL_WIDTHS = np.array([normal_half_width(each) for each in COVERAGES])


@dataclass(frozen=True, eq=False)
class ErrorGrowth:
    """Beyond the last of `steps`, an error grows as steps to the `power`, and by `ratio` a step."""

    steps: Doubles  # Rising numbers of steps ahead.
    deviations: Doubles  # The root mean square error there: steps by outputs.
    power: float = 0.0
    ratio: float = 1.0
    # For each of `COVERAGES`, the half-width of a band in deviations, over that of normal errors.
    stretches: Doubles = field(default_factory=lambda: np.ones(len(COVERAGES)))

    def sizes(self, n_steps: int) -> Doubles:
        """Each output's root mean square error at 1 to `n_steps` ahead."""
        ahead, last = np.arange(1, n_steps + 1), self.steps[-1]
        known = [np.interp(ahead, self.steps, each) for each in self.deviations.T]
        later = np.maximum(ahead, last)
        growth = self.power * np.log(later / last) + (later - last) * np.log(self.ratio)
        return np.column_stack(known) * np.exp(np.minimum(growth, _MAX_LOG_SIZE))[:, None]

    def half_widths(self, n_steps: int, coverage: float) -> Doubles:
        """Of bands that hold this share of the measurements. Far tails are taken as normal."""
        normal, widths = normal_half_width(coverage), self.stretches * _NORMAL_WIDTHS
        inside = np.interp(normal, [0, *_NORMAL_WIDTHS], [0, *widths])
        beyond = max(normal - _NORMAL_WIDTHS[-1], 0) * max(self.stretches[-1], 1)
        return self.sizes(n_steps) * (inside + beyond)

    def to_json(self, tensors: TensorStore) -> Json:
        arrays = {"steps": self.steps, "deviations": self.deviations, "stretches": self.stretches}
        stored = {name: tensors.put(np.asarray(each, np.float64)) for name, each in arrays.items()}
        return stored | {"power": self.power, "ratio": self.ratio}

    @classmethod
    def from_json(cls, data: Json, n_outputs: int, tensors: TensorStore) -> Self:
        steps, deviations, stretches = (
            tensors.get(data[name]) for name in ("steps", "deviations", "stretches")
        )
        power, ratio = float(data["power"]), float(data["ratio"])
        shapes = (deviations.shape, stretches.shape) == ((*steps.shape, n_outputs), COVERAGES.shape)
        is_sound = steps.ndim == 1 and len(steps) > 0 and steps.min() > 0 and power >= 0 < ratio
        require_agreement(shapes and is_sound, "bands")
        return cls(steps, deviations, power, ratio, stretches)
