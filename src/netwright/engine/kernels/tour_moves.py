"""Local search on a tour: 2-opt and 3-opt moves among near neighbours (Bentley 1992).

`tour` lists the cities in order, and `places` is its inverse. A move is built one edge at a time,
and given up as soon as the edges added outweigh those removed (Lin and Kernighan 1973). A function
that tries a move returns its gain, or 0 if it made none.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles
from netwright.engine.kernels.jit.marks import inlined, inner, kernel

Cities = NDArray[np.intp]
Flags = NDArray[np.bool_]

# A gain below this share of the edges removed may be rounding error, and could cycle for ever.
_ROUNDING = 1e-12


class Unsettled(NamedTuple):
    """The cities from which a move may yet be found, as a queue in a ring."""

    is_waiting: Flags  # For each city.
    ring: Cities  # Its length is a power of two.
    counts: Cities  # How many have ever left the queue, and how many have joined it.


@inner
def _unsettle(unsettled: Unsettled, city: int) -> None:
    if not unsettled.is_waiting[city]:
        unsettled.is_waiting[city] = True
        unsettled.ring[unsettled.counts[1] & (len(unsettled.ring) - 1)] = city
        unsettled.counts[1] += 1


@kernel
def improve_tour(
    distances: Doubles,
    neighbours: Cities,
    symmetric: bool,
    tour: Cities,
    places: Cities,
    unsettled: Unsettled,
) -> None:
    """Apply moves that start at unsettled cities until none is left; a move unsettles its ends."""
    _locate(tour, places)
    _settle(distances, neighbours, symmetric, tour, places, unsettled)


@kernel
def kick_tour(
    distances: Doubles,
    neighbours: Cities,
    symmetric: bool,
    tour: Cities,
    places: Cities,
    unsettled: Unsettled,
    kept: Cities,
    kicks: Cities,
    allowances: Doubles,
) -> None:
    """Iterated local search (Martin, Otto and Felten 1991) on a tour that no move shortens.

    A kick is a place and two lengths. The two stretches that start there are swapped, and the tour
    is settled again. If it has grown by more than that kick's allowance, it is restored from
    `kept`, which has a row for the tour and one for its places.
    """
    _locate(tour, places)
    _copy(tour, kept[0])
    _copy(places, kept[1])
    for kick in range(len(kicks)):
        start, first, second = kicks[kick, 0], kicks[kick, 1], kicks[kick, 2]
        middle, end = (start + first) % len(tour), (start + first + second) % len(tour)
        a, b, c, d = tour[start - 1], tour[start], tour[middle - 1], tour[middle]
        e, f = tour[end - 1], tour[end]
        gain = distances[a, b] + distances[c, d] + distances[e, f]
        gain -= distances[a, d] + distances[e, b] + distances[c, f]
        for city in (a, b, c, d, e, f):
            _unsettle(unsettled, city)
        _swap(tour, places, start, first, second)
        if (
            gain + _settle(distances, neighbours, symmetric, tour, places, unsettled)
            >= -allowances[kick]
        ):
            _copy(tour, kept[0])
            _copy(places, kept[1])
        else:
            _copy(kept[0], tour)
            _copy(kept[1], places)


@inner
def _copy(source: Cities, target: Cities) -> None:
    for place in range(len(source)):
        target[place] = source[place]


@inlined
def _locate(tour: Cities, places: Cities) -> None:
    for place in range(len(tour)):
        places[tour[place]] = place


@inner
def _settle(
    distances: Doubles,
    neighbours: Cities,
    symmetric: bool,
    tour: Cities,
    places: Cities,
    unsettled: Unsettled,
) -> float:
    """Move until no city is unsettled, and return how much shorter the tour has become."""
    total = 0.0
    while unsettled.counts[0] < unsettled.counts[1]:
        city = unsettled.ring[unsettled.counts[0] & (len(unsettled.ring) - 1)]
        unsettled.counts[0] += 1
        unsettled.is_waiting[city], gain = False, 0.0
        if symmetric:
            gain = _try_reversals(distances, neighbours, tour, places, unsettled, city)
        if not gain:
            gain = _try_swap(distances, neighbours, tour, places, unsettled, city)
        total += gain
    return total


@inlined
def _beside(tour: Cities, places: Cities, city: int, direction: int) -> int:
    place = places[city] + direction
    return tour[0 if place == len(tour) else place]


@inlined
def _steps(places: Cities, origin: int, city: int, direction: int) -> int:
    steps = (places[city] - places[origin]) * direction
    return steps + len(places) if steps < 0 else steps


@inner
def _reverse(tour: Cities, places: Cities, first: int, count: int) -> None:
    """Reverse `count` cities from place `first` on, around the end of the array if need be."""
    left, right = first % len(tour), (first + count - 1) % len(tour)
    for _ in range(count // 2):
        tour[left], tour[right] = tour[right], tour[left]
        places[tour[left]], places[tour[right]] = left, right
        left = left + 1 if left + 1 < len(tour) else 0
        right = right - 1 if right else len(tour) - 1


@inner
def _exchange(
    tour: Cities, places: Cities, unsettled: Unsettled, a: int, b: int, c: int, d: int
) -> None:
    """Turn a b … c d into a c … b d, whichever way the tour runs, by reversing the shorter side."""
    for city in (a, b, c, d):
        _unsettle(unsettled, city)
    if _steps(places, a, b, 1) != 1:
        b, c, d = c, b, a
    count = _steps(places, b, c, 1) + 1
    if 2 * count > len(tour):
        b, count = d, len(tour) - count
    _reverse(tour, places, places[b], count)


@inner
def _try_reversals(
    distances: Doubles,
    neighbours: Cities,
    tour: Cities,
    places: Cities,
    unsettled: Unsettled,
    b: int,
) -> float:
    """Make the first exchange that gains, or pair of them, replacing an edge at b with b–d."""
    for direction in (1, -1):
        a = _beside(tour, places, b, -direction)
        for d in neighbours[b]:
            if distances[b, d] >= distances[b, a]:
                break
            c = _beside(tour, places, d, -direction)
            if c == b:
                continue
            removed, added = distances[b, a] + distances[d, c], distances[b, d]
            gain = _gain(removed, added + distances[a, c])
            if gain:
                _exchange(tour, places, unsettled, a, b, c, d)
                return gain
            # The tour would now run a c … b d. Try to replace a–c in turn, with c–f.
            for f in neighbours[c]:
                if added + distances[c, f] >= removed:
                    break
                if f == d or f == a:  # noqa: SIM109
                    continue
                reversed_part = _steps(places, b, f, direction) < _steps(places, b, c, direction)
                e = _beside(tour, places, f, direction if reversed_part else -direction)
                gain = _gain(removed + distances[f, e], added + distances[c, f] + distances[a, e])
                if gain:
                    _exchange(tour, places, unsettled, a, b, c, d)
                    _exchange(tour, places, unsettled, a, c, e, f)
                    return gain
    return 0.0


@inner
def _try_swap(
    distances: Doubles,
    neighbours: Cities,
    tour: Cities,
    places: Cities,
    unsettled: Unsettled,
    a: int,
) -> float:
    """Turn a b … c d … e f into a d … e b … c f. Nothing is reversed, so one-way costs hold."""
    b = _beside(tour, places, a, 1)
    for d in neighbours[a]:
        if distances[a, d] >= distances[a, b]:
            break
        c = tour[places[d] - 1]
        removed = distances[a, b] + distances[c, d]
        first_count = _steps(places, b, d, 1)
        for f in neighbours[c]:
            added = distances[a, d] + distances[c, f]
            if added >= removed:
                break
            both_count = _steps(places, b, f, 1)
            e = tour[places[f] - 1]
            if both_count <= first_count:
                continue
            gain = _gain(removed + distances[e, f], added + distances[e, b])
            if gain:
                for city in (a, b, c, d, e, f):
                    _unsettle(unsettled, city)
                _swap(tour, places, places[b], first_count, both_count - first_count)
                return gain
    return 0.0


@inner
def _swap(tour: Cities, places: Cities, start: int, first: int, second: int) -> None:
    """Swap two adjacent stretches of these lengths. Any two of the tour's three give that tour."""
    third = len(tour) - first - second
    while third < max(first, second):
        start, first, second, third = start + first, second, third, first
    _reverse(tour, places, start, first)
    _reverse(tour, places, start + first, second)
    _reverse(tour, places, start, first + second)


@inner
def _gain(removed: float, added: float) -> float:
    return removed - added if removed - added > _ROUNDING * removed else 0.0
