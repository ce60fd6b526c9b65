"""Networks and graphs run on the engine. They are plain data, and import this when first run."""

import functools

import numpy as np

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.networks.encoding import Encoding, InfiniteValueError
from netwright.core.networks.graph import Graph
from netwright.core.networks.layers import Embedding
from netwright.core.networks.network import Network
from netwright.core.parallel import run_all
from netwright.engine import callbacks
from netwright.engine.kernels import columns, passes, prediction
from netwright.engine.kernels.columns import (
    CATEGORY,
    CATEGORY_INDEX,
    FLAG,
    FLAG_INDEX,
    NUMBERS,
    WAVES,
    EncodingArrays,
)
from netwright.engine.kernels.frames import COUNTING, JACOBIAN, UPSTREAM, Frame
from netwright.engine.kernels.machine import buffer
from netwright.engine.program import Program, whole_vectors

_SLICE_WORK = 2**31  # Multiply-adds in one call: worth a thread, yet quick to interrupt.
_BY_INDEX = {FLAG: FLAG_INDEX, CATEGORY: CATEGORY_INDEX}


def encoder_of(encoding: Encoding, *, by_index: bool) -> EncodingArrays:
    n_codes = encoding.n_codes
    # Neighbouring numbers are scaled together, a vector at a time.
    edges = np.flatnonzero(np.diff(np.concatenate([[False], n_codes == 0, [False]])))
    parts = [
        *((NUMBERS, start, end - start) for start, end in edges.reshape(-1, 2)),
        *([] if encoding.waves is None else [(WAVES, 0, len(encoding.waves))]),
        *((FLAG, column, 1) for column in np.flatnonzero(encoding.flagged)),
        *((CATEGORY, column, n_codes[column]) for column in np.flatnonzero(n_codes)),
    ]
    steps, first_rows, n_features, n_rows = [], [], 0, 0
    for kind, column, count in parts:
        is_index = by_index and kind in _BY_INDEX
        steps.append((_BY_INDEX[kind] if is_index else kind, column, n_features, count))
        first_rows += [n_rows] if is_index else [0] * count
        n_features += 1 if is_index else count
        n_rows += {FLAG: 1, CATEGORY: count + 1}.get(kind, 0)
    stand_ins = np.array(first_rows, np.float64)
    if not by_index:
        stand_ins[n_features - len(encoding.frequencies) :] = encoding.frequencies
    centres, gains = encoding.centres.copy(), encoding.gains.copy()
    waves = np.empty((0, 4)) if encoding.waves is None else encoding.waves.copy()
    return EncodingArrays(np.array(steps, np.intp), centres, gains, stand_ins, waves)


def encode_into(features: Floats, encoder: EncodingArrays, values: Floats, rows: Indices) -> None:
    if not columns.encode(features.reshape(-1), columns.flat(values), rows, encoder):
        raise InfiniteValueError("The table holds infinity.")


def _prepare(network: Network, *, backward: bool, jacobian: bool = False) -> tuple[Program, Frame]:
    """The program must outlive the frame, since it keeps a custom activation's callback alive."""
    program = Program(network.n_inputs, network.weights.dtype, backward=backward)
    program.add_loss(program.add_chain(network.layers), network.n_outputs)
    frame = program.frame(jacobian=jacobian)
    frame.weights[: len(network.weights)] = network.weights
    return program, frame


def outputs(network: Network, table: Floats, rows: Indices) -> Floats:
    program, frame = _prepare(network, backward=False)
    out = np.empty((len(rows), network.n_outputs), program.dtype)
    passes.outputs(frame, table.reshape(-1), rows, out)
    callbacks.raise_pending()
    return out


def derivatives(network: Network, table: Floats, *, by_weights: bool) -> Floats:
    """An array of rows by outputs by either weights or inputs."""
    mode, width = (JACOBIAN, len(network.weights)) if by_weights else (UPSTREAM, network.n_inputs)
    program, frame = _prepare(network, backward=True, jacobian=by_weights)
    out = np.empty((network.n_outputs, len(table), width), program.dtype)
    rows = np.arange(len(table))
    for part, seed in zip(out, np.eye(network.n_outputs, dtype=program.dtype), strict=True):
        passes.pull_back(frame, table.reshape(-1), np.tile(seed, len(table)), rows, mode, part)
    callbacks.raise_pending()
    return out.swapaxes(0, 1)


class CompiledGraph:
    """A graph as the arrays of the prediction kernel, which only reads them."""

    def __init__(self, graph: Graph) -> None:
        by_index = all(isinstance(member.layers[0], Embedding) for member in graph.members)
        networks, ensemble_weights = graph.terms(by_index=by_index)
        weights = np.concatenate([member.weights for member in networks])
        self._program = Program(networks[0].n_inputs, weights.dtype, backward=False)
        members = []
        for member, ensemble_weight in zip(networks, ensemble_weights, strict=True):
            first_output = self._program.add_chain(member.layers)
            members.append((len(self._program), first_output, ensemble_weight))
        padded = buffer(len(weights), weights.dtype)
        padded[: len(weights)] = weights
        self._ensemble = prediction.EnsembleArrays(
            encoder=encoder_of(graph.encoding, by_index=by_index),
            ops=self._program.ops(),
            weights=padded,
            members=np.array(members, prediction.MEMBER),
            offsets=graph.centres.copy(),
            gains=graph.scales.copy(),
            counting=COUNTING,
            random=np.zeros(0, np.uint64),
        )
        n_products = sum(member.n_products for member in networks)
        self._slice_rows = whole_vectors(1 + _SLICE_WORK // (n_products + 1000))

    def outputs(self, values: Floats, n_jobs: int | None) -> Doubles:
        out, step = np.empty((len(values), len(self._ensemble.offsets))), self._slice_rows
        if len(values) <= step:
            self._fill(out, values)
        else:
            parts = [slice(start, start + step) for start in range(0, len(values), step)]
            run_all([functools.partial(self._fill, out[p], values[p]) for p in parts], n_jobs)
        return out

    def _fill(self, out: Doubles, values: Floats) -> None:
        program = self._program
        size = prediction.scratch_size(program.n_inputs, program.n_units, len(out))
        scratch = np.empty(size, program.dtype)
        if not prediction.predict(out, columns.flat(values), scratch, self._ensemble):
            raise InfiniteValueError("The table holds infinity.")
        callbacks.raise_pending()
