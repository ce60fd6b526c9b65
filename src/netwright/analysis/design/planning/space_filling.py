"""A first design: runs that lie far from each other, and in every single column too."""

import numpy as np

from netwright.analysis.design.planning.domain import Domain
from netwright.core.arrays import Doubles, Indices

_MAX_SWEEPS = 4
_MAX_LOG_ENERGY = 20  # Energies are added and taken away again, so they may not differ too much.


def fill_space(domain: Domain, pool: Doubles, earlier: Doubles, count: int) -> Indices:
    """The rows of the pool that best fill the gaps between each other and the earlier runs.

    They lower Σ 1/Π(gap in each column)² over all pairs: a maximum projection design (Joseph, Gul
    and Ba 2015), found by exchanging one row at a time.
    """
    places, earlier = domain.places(pool), domain.places(earlier)
    varies = np.ptp(places, axis=0) > 0
    places, earlier = places[:, varies], earlier[:, varies]
    is_category, n_runs = domain.region.is_category[varies], count + len(earlier)
    n_levels = np.array([len(np.unique(column)) for column in places.T])
    # A column with few levels must repeat them, and so is forgiven more.
    floors = np.ptp(places, axis=0).clip(max=1) / n_levels.clip(max=4 * n_runs)

    def log_energies(other: Doubles) -> Doubles:
        gaps = np.where(is_category, places != other, abs(places - other))
        return -2 * np.log(gaps + floors).sum(axis=1)

    # With many columns, the power would make every pair but the closest count for nothing.
    power = min(1, 6 / max(places.shape[1], 1))
    usual = np.median(log_energies(np.median(places, axis=0)))

    def energies(other: Doubles) -> Doubles:
        return np.exp((power * (log_energies(other) - usual)).clip(max=_MAX_LOG_ENERGY))

    totals = sum(map(energies, earlier), np.zeros(len(pool)))
    chosen = np.full(count, -1)
    is_taken = np.zeros(len(pool), bool)
    for _ in range(1 + _MAX_SWEEPS):
        before = chosen.copy()
        for slot, old in enumerate(before.tolist()):
            if old >= 0:
                totals, is_taken[old] = totals - energies(places[old]), False
            chosen[slot] = new = np.where(is_taken, np.inf, totals).argmin()
            totals, is_taken[new] = totals + energies(places[new]), True
        if np.array_equal(chosen, before):
            break
    return chosen
