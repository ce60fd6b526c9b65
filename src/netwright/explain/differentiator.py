"""Exact derivatives of a graph's outputs by the user's columns."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import softmax

from netwright.base.memory import require_memory
from netwright.base.parallel import run_all
from netwright.kernels import columns, derivatives
from netwright.kernels.columns import Doubles
from netwright.kernels.derivatives import Results
from netwright.kernels.frames import COUNTING, Frame
from netwright.kernels.machine import Floats, buffer
from netwright.kernels.matrices import PANEL
from netwright.kernels.prediction import CHUNK, MEMBER
from netwright.network import callbacks
from netwright.network.encoding import Encoding, InfiniteValueError
from netwright.network.graph import Graph
from netwright.network.program import Program, whole_vectors

T = TypeVar("T")
_SLICE_WORK = 2**30  # Products times rows times outputs in one call, which Ctrl-C must wait for.


class Averages(NamedTuple):
    """Means over rows, as outputs by columns. A regressor's outputs are standardised."""

    slopes: Doubles  # By a number's own unit; 0 for a category.
    effects: Doubles  # |slope| by a standard deviation of the column.
    member_effects: Doubles  # The same for each member.


class Differentiator:
    """Made once for a graph, and safe on any thread.

    With `chances`, the outputs are a classifier's probabilities instead of their logarithms.
    """

    def __init__(self, graph: Graph, *, chances: bool = False) -> None:
        self._graph, self._chances = graph, chances
        weights = np.concatenate([member.weights for member in graph.members])
        self._program = program = Program(graph.encoding.n_features, weights.dtype, backward=True)
        members = []
        for member, share in zip(graph.members, graph.shares, strict=True):
            outputs = program.add_chain(member.layers)
            members.append((len(program), outputs, share))
        self._ops, self._weights = program.ops(), buffer(len(weights), weights.dtype)
        self._weights[: len(weights)] = weights
        # Two probabilities add up to one, so one backward pass serves both.
        self._mirrored = chances and len(graph.scales) == 2
        self._model = derivatives.Model(
            graph.encoding.encoder,
            _column_table(graph.encoding),
            np.array(members, MEMBER),
            graph.scales.copy(),
            np.arange(int(self._mirrored), len(graph.scales)),
        )
        work = (sum(each.n_products for each in graph.members) + 1000) * len(self._model.wanted)
        self._slice_rows = whole_vectors(_SLICE_WORK // work + 1)
        self._is_number = graph.encoding.n_codes == 0

    @property
    def spreads(self) -> Doubles:
        """What turns `jacobian` into effects: a number's standard deviation, a category's 1."""
        gains, spreads = self._graph.encoding.gains, self._model.columns["spread"]
        return np.divide(spreads, gains, out=1.0 - self._is_number, where=spreads * gains != 0)

    def jacobian(self, values: Floats, n_jobs: int | None = 1) -> Doubles:
        """Rows by outputs by columns, in the user's units. A missing number's derivative is 0.

        A category has none. It gets the standard deviation of the first-order changes that
        switching to each category would bring.
        """
        graph, shape = self._graph, (len(self._model.wanted), len(self._is_number))
        what = f"The derivatives of {len(values):,} rows"
        require_memory(8 * len(values) * len(graph.scales) * shape[1], what, "Give fewer rows.")
        out, nothing = np.empty((len(values), *shape)), np.empty((0, *shape))
        factors = np.where(self._is_number, graph.encoding.gains, 1)
        factors = factors if self._chances else np.outer(graph.scales, factors)

        def fill(part: slice) -> None:
            self._run(Results(out[part], nothing, np.empty((0, 0))), values[part])
            out[part] *= factors
            if (missing := np.isnan(values[part])).any():
                out[part] *= ~(missing & self._is_number)[:, None]

        self._in_slices(fill, values, n_jobs)
        if self._mirrored:
            return np.hstack([np.where(self._is_number, -out, out), out])
        return out

    def averages(self, values: Floats, n_jobs: int | None = 1) -> Averages:
        """A missing number counts at the value that the encoding puts in its place."""
        graph, shape = self._graph, (len(self._model.wanted), len(self._is_number))

        def add_up(part: slice) -> Doubles:
            sums = np.zeros((len(graph.members) + 2, *shape))
            self._run(Results(sums[:0], sums[1:], sums[0]), values[part])
            return sums

        means = np.sum(self._in_slices(add_up, values, n_jobs), axis=0) / len(values)
        means[0] *= graph.encoding.gains * self._is_number
        if self._mirrored:
            means = np.hstack([means, means])
            means[0, 0] *= -1
        means *= (graph.scales != 0)[:, None]
        return Averages(means[0], means[-1], means[1:-1] if len(graph.members) > 1 else means[-1:])

    def _in_slices(self, work: Callable[[slice], T], values: Floats, n_jobs: int | None) -> list[T]:
        self._graph.encoding.check(values)
        step = self._slice_rows
        parts = [slice(start, start + step) for start in range(0, len(values), step)]
        return run_all([functools.partial(work, part) for part in parts], n_jobs)

    def _run(self, out: Results, values: Floats) -> None:
        program, chances = self._program, np.empty((0, 0))
        if self._chances:
            chances = softmax(self._graph.outputs(values), axis=1)
        n_features, pitch = program.n_inputs, min(CHUNK, whole_vectors(len(values)))
        units = (program.n_units,) * 2 + (PANEL, n_features, n_features * len(self._model.wanted))
        signals, deltas, scratch, features, blend = (
            buffer(count * pitch, program.dtype) for count in units
        )
        unused, no_random = scratch[:0], np.empty(0, np.uint64)
        frame = Frame(
            self._ops, self._weights, unused, signals, deltas, unused, scratch, COUNTING, no_random
        )
        flat = columns.flat(values)
        if not derivatives.differentiate(out, flat, chances, frame, features, blend, self._model):
            raise InfiniteValueError("The table holds infinity.")
        callbacks.raise_pending()


def _column_table(encoding: Encoding) -> np.ndarray:
    """Where each column's features lie, and how much they varied in training."""
    n_codes, flagged = encoding.n_codes, encoding.flagged
    is_number, first_code = n_codes == 0, encoding.n_features - n_codes.sum()
    table = np.zeros(len(n_codes), derivatives.COLUMN)
    table["n_codes"] = n_codes
    table["feature"] = np.where(
        is_number, np.cumsum(is_number) - 1, first_code + np.cumsum(n_codes) - n_codes
    )
    table["flag"][flagged] = encoding.n_numbers + np.arange(flagged.sum())
    table["spread"] = is_number * (encoding.gains != 0)  # Without a census, trust the scaling.
    if encoding.census is not None:
        _, deviations, n_present, n_missing = encoding.census
        table["spread"] *= deviations * encoding.gains
        table["flag_spread"] = flagged * np.sqrt(n_present * n_missing) / (n_present + n_missing)
    return table
