"""A whole model as steps that read and write places in one array of signals."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.networks.encoding import Encoding
from netwright.export.ops import Affine, Op

_FEW_PRODUCTS = 2000


@dataclass(frozen=True)
class Encode:
    """The op that makes features of the caller's values. They start at this column and feature."""

    first: int
    n_out: int


@dataclass(frozen=True)
class Step:
    op: Op | Encode
    source: int | None  # None reads the features, each worked out when it is needed.
    target: int | None  # None adds to the sums that become the outputs.
    in_place: bool = False  # It updates a state, unit after unit, and must write nothing beyond.


@dataclass(frozen=True, eq=False)
class Schedule:
    """outputs = centres + scales·sums. A dynamic model keeps its signals from step to step."""

    encoding: Encoding
    centres: Doubles
    scales: Doubles
    n_signals: int
    steps: list[Step]
    is_dynamic: bool = False  # If so, the encoding goes on to the outputs, as they are measured.
    corrections: list[Step] = field(default_factory=list)  # Run on a dynamic model's measurements.
    past: dict[int, int] = field(default_factory=dict)  # Each state's place, and its signal's.
    rest: Doubles = field(default_factory=lambda: np.empty(0))  # The states to start from.


def padded(count: int, lanes: int) -> int:
    return -(-count // lanes) * lanes


def ensemble_steps(
    chains: Sequence[list[Op]], n_features: int, lanes: int, *, fixed_point: bool
) -> tuple[int, list[Step]]:
    """The number of signals and the steps. Each op may write up to a whole number of `lanes`.

    Ops write to the two ends of the array in turn. A small integer model, which is for a small
    chip, does not even store its features.
    """
    ops = [op for chain in chains for op in chain]
    plain = [op for op in ops if isinstance(op, Affine) and not op.window]
    is_small = len(plain) == len(ops) and sum(op.weights.nnz for op in plain) <= _FEW_PRODUCTS
    start = 0 if is_small and fixed_point else n_features
    widths = [[0, *(padded(op.n_out, lanes) for op in chain[:-1]), 0] for chain in chains]
    end = start + max(max(np.add(each[1:], each[:-1])) for each in widths)
    steps = [Step(Encode(0, n_features), None, 0)] if start else []
    for chain, each in zip(chains, widths, strict=True):
        places = [int(end - width) if at % 2 else start for at, width in enumerate(each[1:-1])]
        steps += map(Step, chain, [0 if start else None, *places], [*places, None])
    return int(end), steps
