"""Exact derivatives of a graph's outputs by the user's columns."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from netwright.core.arrays import Doubles, Floats
from netwright.core.memory import require_memory
from netwright.core.networks.cycles import angles
from netwright.core.networks.encoding import Encoding, InfiniteValueError
from netwright.core.networks.graph import Graph
from netwright.core.networks.layers import BroadPiecewise, Layer, Piecewise
from netwright.core.parallel import run_all
from netwright.engine import callbacks
from netwright.engine.kernels import columns, derivatives
from netwright.engine.kernels.frames import COUNTING
from netwright.engine.kernels.machine import buffer
from netwright.engine.kernels.prediction import MEMBER
from netwright.engine.program import Program, whole_vectors
from netwright.fitting.summaries import reciprocal

T = TypeVar("T")
_SLICE_WORK = 2**30  # Products times rows times outputs in one call, which Ctrl-C must wait for.


class Averages(NamedTuple):
    """Means over rows, as outputs by columns."""

    slopes: Doubles  # In the user's units; 0 for a category.
    effects: Doubles  # |slope|, with the column and a regressor's output standardised.
    member_effects: Doubles  # The same for each member.


class Differentiator:
    """Computes a graph's derivatives. It is built once for a graph, and is thread-safe.

    With `chances`, a classifier's probabilities are differentiated instead of its log-odds.
    """

    def __init__(self, graph: Graph, *, chances: bool = False) -> None:
        encoding, n_outputs = graph.encoding, len(graph.scales)
        networks, ensemble_weights = graph.terms()
        weights = np.concatenate([member.weights for member in networks])
        self._program = program = Program(encoding.n_features, weights.dtype, backward=True)
        members = []
        for member, ensemble_weight in zip(networks, ensemble_weights, strict=True):
            outputs = program.add_chain(member.layers)
            members.append((len(program), outputs, ensemble_weight))
        padded = buffer(len(weights), weights.dtype)
        padded[: len(weights)] = weights
        # Two probabilities add up to one, so one backward pass serves both.
        self._mirrored = chances and n_outputs == 2
        wanted, table = np.arange(int(self._mirrored), n_outputs), _column_table(encoding)
        ends = derivatives.memory_ends(
            program.n_units, program.n_inputs, len(wanted), n_outputs * chances
        )
        self._ops, self._networks = program.ops(), networks
        self._parts = (
            *(padded, COUNTING, ends, *encoding.encoder, table),
            *(np.array(members, MEMBER), graph.centres.copy(), graph.scales.copy(), wanted),
        )
        self._graph, self._memory, self._shape = graph, int(ends[-1]), (len(wanted), len(table))
        work = (sum(member.n_products for member in graph.members) + 1000) * len(wanted)
        self._slice_rows = whole_vectors(_SLICE_WORK // work + 1)

        self._n_columns = len(encoding.n_codes)
        self._is_number = is_number = encoding.n_codes == 0
        scales = np.ones(len(wanted)) if chances else graph.scales
        self._factors = np.outer(scales, np.where(is_number, encoding.gains, 1))
        self._signs = np.where(is_number, -1, 1)
        # What turns `jacobian` into effects: a number's standard deviation, or a category's 1.
        self.spreads = table["spread"][: self._n_columns] * reciprocal(encoding.gains) + ~is_number

    def jacobian(self, values: Floats, n_jobs: int | None = 1) -> Doubles:
        """Rows by outputs by columns, in the user's units. A missing number's derivative is 0.

        A category has none. It gets the standard deviation of the first-order changes that
        switching to each category would bring.
        """
        n_bytes = 8 * len(values) * self._factors.size * (1 + 3 * self._mirrored)
        require_memory(n_bytes, f"Differentiating {len(values):,} rows", "Give fewer at a time.")
        out = np.empty((len(values), *self._factors.shape))

        def fill(part: slice) -> None:
            if (waves := self._graph.encoding.waves) is None:
                self._run(self._ops, out[part], values[part], summing=False)
            else:
                out[part] = self._through_waves(waves, values[part])
            out[part] *= self._factors
            if (missing := np.isnan(values[part])).any():
                out[part] *= ~(missing & self._is_number)[:, None]

        self._in_slices(fill, values, n_jobs)
        return np.hstack([out * self._signs, out]) if self._mirrored else out

    def _through_waves(self, waves: Doubles, values: Floats) -> Doubles:
        """Derivatives by the scaled columns, where a date acts through its waves too."""
        encoding, slopes = self._graph.encoding, np.empty((len(values), *self._shape))
        self._run(self._ops, slopes, values, summing=False)
        slopes, by_waves = np.split(slopes, [self._n_columns], axis=2)
        read, (_, periods, harmonics, _) = encoding.wave_columns, waves.T
        rates = 2 * np.pi * harmonics / periods * reciprocal(encoding.gains[read])
        changes = np.nan_to_num(-np.sin(angles(waves, values[:, read].astype(np.float64)))) * rates
        return slopes + (by_waves * changes[:, None]) @ np.eye(self._n_columns)[read]

    def averages(self, values: Floats, n_jobs: int | None = 1) -> Averages:
        """The mean slopes and effects over the rows. A missing number counts at its imputed value.

        The small steps of a piecewise layer are smoothed, since their slopes would swamp all
        others. A date's slope is that of its trend. Its effect also includes its periodic features,
        which are treated as independent inputs.
        """
        n_terms, ops = len(self._networks), self._broad_program.ops()

        def add_up(part: slice) -> Doubles:
            sums = np.zeros((2 + n_terms * (n_terms > 1), *self._shape))
            self._run(ops, sums, values[part], summing=True)
            return sums

        means = functools.reduce(np.add, self._in_slices(add_up, values, n_jobs)) / len(values)
        means, of_waves = np.split(means, [self._n_columns], axis=2)
        for column, effects in zip(self._graph.encoding.wave_columns, of_waves.T, strict=True):
            means[1:, :, column] = np.hypot(means[1:, :, column], effects.T[1:])
        means[0] *= self._factors * self._is_number
        if self._mirrored:
            means = means.repeat(2, axis=1)
            means[0, 0] *= -1
        means[:, self._graph.scales == 0] = 0
        return Averages(means[0], means[1], means[-n_terms:][: len(self._graph.members)])

    @functools.cached_property
    def _broad_program(self) -> Program:
        """The same networks, with the slopes of their piecewise layers smoothed."""
        program = Program(self._graph.encoding.n_features, self._program.dtype, backward=True)
        for member in self._networks:
            program.add_chain([_broadened(layer) for layer in member.layers])
        return program

    def _in_slices(self, work: Callable[[slice], T], values: Floats, n_jobs: int | None) -> list[T]:
        self._graph.encoding.check(values)
        step = self._slice_rows
        parts = [slice(start, start + step) for start in range(0, len(values), step)]
        return run_all([functools.partial(work, part) for part in parts], n_jobs)

    def _run(self, ops: np.ndarray, out: Doubles, values: Floats, *, summing: bool) -> None:
        memory = buffer(self._memory, self._program.dtype)
        parts = (ops, *self._parts)
        if not derivatives.differentiate(out, summing, columns.flat(values), memory, parts):
            raise InfiniteValueError("The table holds infinity.")
        callbacks.raise_pending()


# Building one takes longer than differentiating a thousand rows of a small network.
differentiator_of = functools.lru_cache(maxsize=2)(Differentiator)


def _broadened(layer: Layer) -> Layer:
    return BroadPiecewise(layer.knots, layer.width) if isinstance(layer, Piecewise) else layer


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
    waves = np.zeros(len(encoding.wave_columns), derivatives.COLUMN)
    waves["feature"], waves["spread"] = is_number.sum() + np.arange(len(waves)), 0.5**0.5
    return np.append(table, waves)
