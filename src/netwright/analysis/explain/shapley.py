"""Shapley values of any function of a row, against a background of other rows.

A walk starts at a background row, and gives its columns the explained row's values one at a time.
Each column is credited with the change that its step makes, so the credits add up. The Shapley
value is the mean credit over all background rows and all orders (Štrumbelj and Kononenko 2014).
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.memory import require_memory
from netwright.core.parallel import run_all, serial_blas

Function = Callable[[Doubles], Doubles]  # From rows to their outputs, each row by itself.

_BLOCK_CELLS = 2**19
_POOL_FOR_EACH = 16  # Walks that are tried, for each one that is kept.
_N_PROBES = 4  # Rows on which a whole pool is tried.
_MAX_PROBED = 512  # Credits that the kept walks must match. More would only cost time.
_EXACT_ALLOWANCE = 4  # Times the work of sampling, which an exact answer is worth.


@dataclass(frozen=True)
class Walks:
    """Sampled orders of the columns, each with a background row to start from.

    Each order is also walked in reverse, which makes interactions between two columns exact.
    """

    starts: Doubles
    turns: Indices  # Walks by columns: the step at which each column changes.
    start_outputs: Doubles

    def only(self, walks: Indices | slice) -> Self:
        return type(self)(self.starts[walks], self.turns[walks], self.start_outputs[walks])

    def credits(self, function: Function, rows: Doubles, outputs: Doubles) -> Doubles:
        """Each column's credit, with shape (rows, walks, columns, outputs)."""
        n_walks, n_columns = self.starts.shape
        starts = np.tile(self.starts, (2, 1))
        turns = np.vstack([self.turns, n_columns - 1 - self.turns])
        has_changed = turns[:, None] <= np.arange(n_columns - 1)[:, None]
        points = np.where(has_changed, rows[:, None, None], starts[:, None])
        # A step between equal values changes nothing, and most steps of a sparse table are such.
        differs = (rows[:, None] != starts) & ~(np.isnan(rows)[:, None] & np.isnan(starts))
        moves = np.take_along_axis(differs, turns.argsort()[None], axis=2)[..., :-1]
        path = np.empty((len(rows), len(starts), n_columns + 1, outputs.shape[1]))
        path[:, :, 0], path[:, :, -1] = np.tile(self.start_outputs, (2, 1)), outputs[:, None]
        if moves.any():
            path[:, :, 1:-1][moves] = function(points[moves])
        for step in np.flatnonzero(~moves.all(axis=(0, 1))):
            np.copyto(path[:, :, step + 1], path[:, :, step], where=~moves[:, :, step, None])
        credits = np.diff(path, axis=2)[:, np.arange(len(starts))[:, None], turns]
        return (credits[:, :n_walks] + credits[:, n_walks:]) / 2

    @property
    def cells_each(self) -> int:
        """The size of the largest array, for one row and one walk."""
        n_columns = self.starts.shape[1]
        return 2 * n_columns * max(n_columns, self.start_outputs.shape[1])

    def blocks(self, n_rows: int) -> list[Self]:
        step = _BLOCK_CELLS // (self.cells_each * n_rows) + 1
        return [self.only(slice(at, at + step)) for at in range(0, len(self.starts), step)]


class Shapley:
    """Made once for a function and a background. No row's values depend on the other rows.

    Small cases are worked out exactly. Otherwise all rows take the same `n_walks` walks, picked
    from a larger pool so that on a few probe rows they give the credits that the pool gives. What
    still differs there is added as a constant, which makes a sum of separate effects exact.
    """

    def __init__(self, function: Function, background: Doubles, n_walks: int) -> None:
        self._function, self._background = function, background
        n_rows, n_columns = background.shape
        outputs = function(background)
        self.base: Doubles = outputs.mean(axis=0)
        self.is_exact = n_rows * 2**n_columns <= _EXACT_ALLOWANCE * n_walks * 2 * n_columns
        if self.is_exact:
            self._cells_a_row = n_rows * max(n_columns, len(self.base))
            return
        rng = np.random.default_rng(0)
        # A small background needs a smaller pool, and the work that this saves buys more probes.
        n_pooled = min(pool_size(n_walks), max(2 * n_rows, pool_size(n_walks) // 4))
        n_probes = min(_N_PROBES * pool_size(n_walks) // n_pooled, n_rows)
        starts = np.tile(np.arange(n_rows), math.ceil(n_pooled / n_rows))
        turns = rng.random((len(starts), n_columns)).argsort()
        pool = Walks(background[starts], turns, outputs[starts])
        what = f"Explaining {n_columns:,} inputs"
        require_memory(24 * n_probes * pool.cells_each, what, "`sensitivity` needs far less.")
        probes = rng.choice(n_rows, n_probes, replace=False)
        probed = rng.permutation(len(probes) * n_columns * len(self.base))[:_MAX_PROBED]

        def on_probes(walks: Walks) -> tuple[Doubles, Doubles]:
            """Some of each walk's credits, and the mean of all."""
            some, total = [], np.zeros((n_columns, len(self.base)))
            for block in walks.blocks(len(probes)):
                credits = block.credits(function, background[probes], outputs[probes])
                some.append(credits.swapaxes(0, 1).reshape(len(block.starts), -1)[:, probed])
                total += credits.sum(axis=(0, 1))
            return np.vstack(some), total / (len(probes) * len(walks.starts))

        credits, wanted = on_probes(pool)
        self.walks = pool.only(_matching_mean(credits, n_walks))
        self.correction = wanted - on_probes(self.walks)[1]
        self._cells_a_row = n_walks * pool.cells_each

    def values(self, rows: Doubles, n_jobs: int | None = 1) -> Doubles:
        """Shapley values, by row, column and output. With `base`, they add up to the outputs."""
        values = np.empty((*rows.shape, len(self.base)))
        method = self._exact if self.is_exact else self._sampled

        def fill(part: slice) -> None:
            values[part] = method(rows[part])

        step = _BLOCK_CELLS // self._cells_a_row + 1
        parts = [slice(at, at + step) for at in range(0, len(rows), step)]
        run_all([functools.partial(fill, part) for part in parts], n_jobs)
        return values

    def _sampled(self, rows: Doubles) -> Doubles:
        outputs = self._function(rows)
        total = np.zeros((*rows.shape, len(self.base)))
        for block in self.walks.blocks(1):
            total += _sum_in_order(block.credits(self._function, rows, outputs))
        return total / len(self.walks.starts) + self.correction

    def _exact(self, rows: Doubles) -> Doubles:
        """From the mean output for every set of columns that may hold the row's own values."""
        background, n_columns = self._background, rows.shape[1]
        sets, bits = np.arange(2**n_columns), 1 << np.arange(n_columns)
        means = np.empty((len(rows), len(sets), len(self.base)))
        for number in sets:
            points = np.where(number & bits, rows[:, None], background).reshape(-1, n_columns)
            outputs = self._function(points).reshape(len(rows), len(background), -1)
            means[:, number] = _sum_in_order(outputs) / len(background)
        shares = np.array([1 / math.comb(n_columns - 1, size) for size in range(n_columns)])
        values = []
        for bit in bits:
            without = sets[sets & bit == 0]
            weights = shares[[number.bit_count() for number in without.tolist()]] / n_columns
            gains = means[:, without | bit] - means[:, without]
            values.append(_sum_in_order(gains * weights[:, None]))
        return np.stack(values, axis=1)


def pool_size(n_walks: int) -> int:
    """How many background rows are worth having."""
    return _POOL_FOR_EACH * n_walks


def _sum_in_order(terms: Doubles) -> Doubles:
    """Sum over axis 1 in a fixed order. NumPy's `sum` rounds differently for each batch size."""
    return terms.cumsum(axis=1)[:, -1]


def _matching_mean(features: Doubles, count: int) -> Indices:
    """Choose `count` rows whose mean is near that of all rows, by greedy swaps in a sample."""
    features = features - features.mean(axis=0)
    features /= abs(features).max() or 1.0
    halves = (features**2).sum(axis=1) / 2
    chosen = np.random.default_rng(0).choice(len(features), count, replace=False)
    with serial_blas():
        for place in range(count):
            others = np.delete(chosen, place)
            misses = halves + features @ features[others].sum(axis=0)
            misses[others] = np.inf
            chosen[place] = misses.argmin()
    return chosen
