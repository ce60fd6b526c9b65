"""The objective over rows, for a table that is only ever seen a block at a time."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from netwright.kernels.machine import Floats
from netwright.network.program import Detours
from netwright.objectives.rows import RowObjective, Table, Vector

Sums = tuple[Any, ...]  # Numbers and arrays, which are added place by place.


class Blocks(Protocol):
    """Training rows on a disk or a cluster."""

    @property
    def n_rows(self) -> int: ...

    def total(self, work: Callable[[Table], Sums]) -> Sums:
        """The work's results for all blocks, added in a fixed order."""

    def windows(self, rng: np.random.Generator) -> Iterator[Table]:
        """Every row once, in tables that are each drawn from all over the source."""


def _weighed(
    over: Callable[[Table], RowObjective], method: str, at: Floats, n_rows: int, table: Table
) -> Sums:
    found = getattr(over(table), method)(at)
    if method == "mistakes":
        return (found.sum(),)
    share = len(table.shares) / n_rows
    return tuple(share * part for part in (found if isinstance(found, tuple) else (found,)))


class BlockObjective(RowObjective):
    """The mean of the blocks' own objectives. Its table holds a sample and the held-out rows."""

    def __init__(self, *arguments: Any, blocks: Blocks) -> None:
        super().__init__(*arguments)
        self.blocks = blocks
        self.over: Callable[[Table], RowObjective] = functools.partial(
            RowObjective,
            self.network,
            loss=self.loss,
            weight_decay=self.weight_decay,
            detours=self._detours,
        )

    @property
    def n_rows(self) -> int:
        return self.blocks.n_rows

    def rerouted(self, detours: Detours) -> Self:
        parts = (self.network, self.table, self.loss, self.rows, self.weight_decay)
        return type(self)(*parts, {**self._detours, **detours}, blocks=self.blocks)

    def _total(self, method: str, at: Floats) -> Any:
        return self.blocks.total(functools.partial(_weighed, self.over, method, at, self.n_rows))

    def mistakes(self, parameters: Floats) -> NDArray[np.bool_]:
        """One flag for all rows."""
        return np.array(self._total("mistakes", parameters)) > 0

    def value(self, parameters: Floats) -> float:
        return self._total("value", parameters)[0]

    def values(self, points: Vector) -> Vector:
        return self._total("values", points)[0]

    def value_and_gradient(self, parameters: Floats) -> tuple[float, Vector]:
        return self._total("value_and_gradient", parameters)

    def gauss_newton(self, parameters: Floats) -> tuple[float, Vector, Vector]:
        return self._total("gauss_newton", parameters)
