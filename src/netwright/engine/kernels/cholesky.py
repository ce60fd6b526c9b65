"""Symmetric positive definite systems, by a factorisation A = LᵀL in float64.

At the sizes of small networks, the engine's own tiles are about three times as fast as LAPACK.
Working from the last row up keeps every access within rows of the lower triangle.
"""

import numpy as np

from netwright.core.arrays import Doubles
from netwright.engine.kernels.jit.marks import inlined, inner, kernel
from netwright.engine.kernels.machine import MOST_LANES, buffer
from netwright.engine.kernels.matrices import Matrix, multiply
from netwright.engine.kernels.tiles import ADD
from netwright.engine.kernels.vectors import filled, first, lanes_of, load, store, total

MIN_DAMPING, MAX_DAMPING = 1e-15, 1e8  # What Levenberg-Marquardt adds to the diagonal.
_BLOCK, _PANEL = 12, 64


@inlined
def _scale(data: Doubles, start: int, count: int, factor: float) -> None:
    for i in range(0, count, lanes_of(data)):
        store(data, start + i, factor * load(data, start + i), count - i)


@inlined
def _dot(a: Doubles, a_start: int, b: Doubles, b_start: int, count: int) -> float:
    sums = filled(a, 0.0)
    for i in range(0, count, lanes_of(a)):
        sums += first(load(a, a_start + i) * load(b, b_start + i), count - i)
    return total(sums)


@inlined
def _absorb(factor: Doubles, step: int, top: int, end: int, depth: int) -> None:
    """To rows top..end of -A, add what the `depth` finished rows below them explain."""
    below = Matrix(factor, end * step, step, 1)
    columns = Matrix(factor, end * step + top, 1, step)
    multiply(
        Matrix(factor, top * step, step, 1), columns, below, (end - top, end, depth), ADD, factor
    )


@inlined
def _factorise(factor: Doubles, step: int, size: int) -> bool:
    for end in range(size, 0, -_BLOCK):
        top = max(end - _BLOCK, 0)
        _absorb(factor, step, top, end, size - end)
        for row in range(end - 1, top - 1, -1):
            _absorb(factor, step, row, row + 1, end - row - 1)
            pivot = -factor[row * step + row]
            if not 0 < pivot < np.inf:
                return False
            _scale(factor, row * step, row + 1, -1 / np.sqrt(pivot))
    return True


@inlined
def _substitute(factor: Doubles, step: int, size: int, vector: Doubles) -> None:
    for row in range(size - 1, -1, -1):
        vector[row] /= factor[row * step + row]
        for i in range(0, row, lanes_of(vector)):
            store(vector, i, load(vector, i) - vector[row] * load(factor, row * step + i), row - i)
    for row in range(size):
        known = _dot(factor, row * step, vector, 0, row)
        vector[row] = (vector[row] - known) / factor[row * step + row]


@inlined
def _invert(factor: Doubles, step: int, size: int, panel: Doubles, squares: Doubles) -> None:
    """Add up the squares in each row of L⁻¹, which is worked out a panel of columns at a time."""
    for left in range(0, size, _PANEL):
        panel[: (size - left) * _PANEL] = 0.0
        for top in range(left, size, _BLOCK):
            end = min(top + _BLOCK, size)
            width = min(_PANEL, end - left)
            for row in range(top, end):
                # The block's first row fetches for all of them what the earlier blocks contribute.
                origin, height = (left, end - top) if row == top else (top, 1)
                place = (row - left) * _PANEL
                out, above = (
                    Matrix(panel, place, _PANEL, 1),
                    Matrix(panel, (origin - left) * _PANEL, _PANEL, 1),
                )
                entries = Matrix(factor, row * step + origin, step, 1)
                multiply(out, entries, above, (height, width, row - origin), ADD, panel)
                if row - left < _PANEL:
                    panel[place + row - left] = -1.0
                _scale(panel, place, width, -1 / factor[row * step + row])
                squares[row] += _dot(panel, place, panel, place, width)


@inlined
def _start(factor: Doubles, step: int, matrix: Doubles, diagonal: Doubles) -> bool:
    """Factorise matrix + diag(diagonal), and say whether it is positive definite."""
    size = len(diagonal)
    for row in range(size):
        for column in range(row + 1):
            factor[np.uintp(row * step + column)] = -matrix[row, column]
        factor[row * step + row] -= diagonal[row]
    return _factorise(factor, step, size)


@inner
def solve(factor: Doubles, step: int, matrix: Doubles, diagonal: Doubles, vector: Doubles) -> bool:
    """For other kernels, with `factor_memory`: the vector becomes the solution."""
    if not _start(factor, step, matrix, diagonal):
        return False
    _substitute(factor, step, len(diagonal), vector)
    return True


@kernel
def _run(
    factor: Doubles, step: int, matrix: Doubles, diagonal: Doubles, vector: Doubles, panel: Doubles
) -> bool:
    """Both jobs in one kernel, so that the tiles compile once. A panel asks for the inverse."""
    if not _start(factor, step, matrix, diagonal):
        return False
    if len(panel):
        _invert(factor, step, len(diagonal), panel, vector)
    else:
        _substitute(factor, step, len(diagonal), vector)
    return True


def factor_memory(size: int) -> tuple[Doubles, int]:
    """Room for a factor, and the step from one of its rows to the next."""
    step = size + -size % MOST_LANES + 8  # Off the cache's own stride.
    return buffer(size * step, np.float64), step


class Solver:
    """Memory for systems A = matrix + diag(diagonal) of one size, read from the lower triangle.

    Each method gives None if A is not positive definite.
    """

    def __init__(self, size: int) -> None:
        self._size, (self._factor, self._step) = size, factor_memory(size)
        self._vector, self._panel = buffer(size, np.float64), buffer(size * _PANEL, np.float64)

    def _result(self, matrix: Doubles, diagonal: Doubles, panel: Doubles) -> Doubles | None:
        if matrix.shape != (self._size, self._size) or diagonal.shape != (self._size,):
            raise ValueError(f"This solver is for {self._size} unknowns.")
        matrix = np.ascontiguousarray(matrix)
        is_definite = _run(self._factor, self._step, matrix, diagonal, self._vector, panel)
        return self._vector[: self._size].copy() if is_definite else None

    def solve(self, matrix: Doubles, diagonal: Doubles, right_side: Doubles) -> Doubles | None:
        self._vector[: self._size] = right_side
        return self._result(matrix, diagonal, self._panel[:0])

    def inverse_diagonal(self, matrix: Doubles, diagonal: Doubles) -> Doubles | None:
        self._vector[:] = 0
        return self._result(matrix, diagonal, self._panel)
