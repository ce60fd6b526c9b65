"""Made-up problems to try things on: a table, a water tank and a robot arm."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netwright.core.errors import DataError
from netwright.core.options import Seed, as_floats, generator, require_count, require_number

if TYPE_CHECKING:
    import polars as pl

Pairs = NDArray[np.float64]  # The last axis has length 2.
_FILLER_GAIN = {"chalk": -4.0, "glass": 14.0, "carbon": 22.0, "none": 0.0}


def example_table(n_rows: int = 400, rng: int | np.random.Generator | None = 0) -> "pl.DataFrame":
    """Return a synthetic table of trials of a cured resin. The target is `strength`, in MPa.

    Strength rises with the degree of cure, falls again with overheating, and peaks at the right
    proportion of hardener. Its noise has a standard deviation of 1.5. Some humidities are missing.

    Parameters
    ----------
    n_rows : int
        The number of trials.
    rng : int or Generator
        The random seed.
    """
    import polars as pl

    rng = np.random.default_rng(rng)
    temperature = rng.uniform(60, 180, n_rows).round()
    minutes = rng.uniform(10, 120, n_rows).round()
    hardener = rng.uniform(8, 24, n_rows).round(1)
    humidity = rng.uniform(25, 80, n_rows).round()
    filler = rng.choice(list(_FILLER_GAIN), n_rows)

    cure = 1 - np.exp(-minutes / 40 * np.exp((temperature - 110) / 35))
    scorch = minutes / 6 / (1 + np.exp((160 - temperature) / 8))
    mix = np.exp(-(((hardener - 16) / 9) ** 2))
    gain = np.array([_FILLER_GAIN[each] for each in filler])
    strength = 20 + (55 + gain) * cure * mix - scorch - 0.08 * humidity + rng.normal(0, 1.5, n_rows)
    return pl.DataFrame(
        {
            "temperature": temperature.astype(int),
            "minutes": minutes.astype(int),
            "hardener": hardener,
            "filler": filler,
            "humidity": pl.Series(humidity.astype(int)).scatter(
                np.flatnonzero(rng.random(n_rows) < 0.03), None
            ),
            "strength": strength.round(1),
        }
    )


def tank_step(level: float, pump: float) -> float:
    """Return a water tank's level one sample later, given its level and the pump's setting.

    The next level is level + 0.3·pump - 0.14·√level (Torricelli's law). The level is in metres, and
    the tank overflows at 4. The pump's setting is between 0 and 1.
    """
    return min(max(level + 0.3 * pump - 0.14 * level**0.5, 0.0), 4.0)


def tank(
    n_samples: int = 600, noise: float = 0.02, rng: Seed = 0
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Simulate the tank of `tank_step`, with the pump set at random every few samples.

    Parameters
    ----------
    n_samples : int
        The length of the recording.
    noise : float
        The standard deviation of the noise on the measured level.
    rng : int or Generator
        The random seed.

    Returns
    -------
    pump, level : ndarray
        The input and the measured output.
    """
    require_count("n_samples", n_samples)
    require_number("noise", noise, zero=True)
    rng = generator(rng)
    holds = rng.integers(4, 30, n_samples // 4 + 1)
    pump = np.repeat(rng.uniform(0.05, 1, len(holds)), holds)[:n_samples]
    levels = [1.0]
    for setting in pump[:-1].tolist():
        levels.append(tank_step(levels[-1], setting))
    return pump, levels + rng.normal(0, noise, n_samples)


def _pairs(name: str, values: ArrayLike) -> Pairs:
    pairs = as_floats(name, values)
    if pairs.shape[-1:] != (2,):
        raise DataError(f"{name} must have two numbers in each row, not the shape {pairs.shape}.")
    return pairs


@dataclass(frozen=True)
class TwoLinkArm:
    """A planar robot arm with two links, whose forward and inverse kinematics are known exactly.

    The shoulder is at the origin. Angles are in radians, and the elbow's is 0 when the arm is
    straight.

    Parameters
    ----------
    upper, lower : float
        The lengths of the two links.
    """

    upper: float = 1.0
    lower: float = 1.0

    def __post_init__(self) -> None:
        require_number("upper", self.upper)
        require_number("lower", self.lower)

    def joints(self, angles: ArrayLike) -> Pairs:
        """For each (shoulder, elbow) pair of angles, the x and y of shoulder, elbow and tip."""
        headings = np.cumsum(_pairs("angles", angles), axis=-1)
        links = np.stack([np.cos(headings), np.sin(headings)], -1) * [[self.upper], [self.lower]]
        return np.cumsum(np.insert(links, 0, 0, axis=-2), axis=-2)

    def tip(self, angles: ArrayLike) -> Pairs:
        """Forward kinematics: (x, y) for each pair of angles."""
        return self.joints(angles)[..., -1, :]

    def _elbow_cosine(self, points: Pairs) -> Pairs:
        squares = np.sum(points**2, axis=-1) - self.upper**2 - self.lower**2
        return squares / (2 * self.upper * self.lower)

    def reaches(self, points: ArrayLike) -> NDArray[np.bool_]:
        """Which points the tip can touch."""
        return abs(self._elbow_cosine(_pairs("points", points))) <= 1 + 1e-12

    def angles(self, points: ArrayLike) -> Pairs:
        """Inverse kinematics, on the branch whose elbow angle is from 0 to π."""
        points = _pairs("points", points)
        if not (reached := self.reaches(points)).all():
            raise DataError(
                f"The arm cannot reach {points[~reached][0].tolist()}. Keep only the points for "
                "which `reaches` is true."
            )
        elbow = np.arccos(np.clip(self._elbow_cosine(points), -1, 1))
        lead = np.arctan2(self.lower * np.sin(elbow), self.upper + self.lower * np.cos(elbow))
        return np.stack([np.arctan2(points[..., 1], points[..., 0]) - lead, elbow], -1)
