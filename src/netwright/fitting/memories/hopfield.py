"""How a Hopfield memory stores patterns, and recalls them."""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orth

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.memory import require_memory
from netwright.core.models.memories import HopfieldModel
from netwright.core.options import require_choice, require_count, require_flag
from netwright.core.parallel import run_all
from netwright.engine.kernels import recall
from netwright.engine.kernels.machine import buffer
from netwright.fitting.memories.patterns import Signs, learn_patterns, read_cues
from netwright.fitting.options import new_rng

_CAPACITIES = {"hebb": 0.15, "projection": 0.5}  # Patterns a unit.
_SLICE_WORK = 2**27  # Weights times probes in one call of a kernel.
_TIE = 1e-9  # A field of Ws that is any smaller counts as zero.
_NO_TURNS = np.empty(0, np.intp)  # As an order of units: all change at once.

# Making these takes longer than recalling a few probes.
_KERNEL_WEIGHTS: WeakKeyDictionary[HopfieldModel, Floats] = WeakKeyDictionary()


@dataclass(repr=False, eq=False)
class HopfieldArguments:
    """The arguments of `Hopfield`, which describes them."""

    rule: str = "hebb"
    random_state: Any = None
    n_jobs: int | None = -1


class Recall(NamedTuple):
    """Where each probe ended, and how."""

    patterns: NDArray[np.intp]
    energies: Doubles
    sweeps: Indices  # That changed something.
    settled: NDArray[np.bool_]  # Whether it ended at a fixed point.
    cycles: NDArray[np.bool_]  # Whether it ended in a 2-cycle. If neither, the sweeps ran out.


def fit_hopfield(arguments: HopfieldArguments, X: Any) -> HopfieldModel:
    rule = arguments.rule
    require_choice("rule", rule, _CAPACITIES)
    signs, schema, off_value = learn_patterns(X)
    size, patterns = signs.shape[1], signs.astype(np.float64)
    require_memory(40 * size**2, f"A memory of {size:,} units", "Use smaller patterns.")
    basis = patterns.T if rule == "hebb" else orth(patterns.T)
    upper = np.triu(basis @ basis.T / (size if rule == "hebb" else 1), 1)
    unique = np.array(list({row.tobytes(): row for row in signs}.values()))
    model = HopfieldModel(
        schema=schema,
        off_value=off_value,
        weights=upper + upper.T,
        n_patterns=len(unique),
        order=new_rng(arguments.random_state).permutation(size),
    )
    fault = _fault(model, rule, unique)
    return replace(model, notes=(fault,)) if fault else model


def _fault(model: HopfieldModel, rule: str, signs: Signs) -> str | None:
    """What keeps the memory from recalling its patterns, if anything."""
    remedy = "Store fewer, or use more units"
    remedy += ' or `rule="projection"`.' if rule == "hebb" else "."
    if model.load > (capacity := _CAPACITIES[rule]):
        return (
            f"The load is {model.load:.3g} patterns per unit, past the capacity of {capacity}, "
            f"so recall is unreliable. {remedy}"
        )
    # Near capacity a few units of any pattern are unstable, and recall is still good.
    states, fields = _states_and_fields(_kernel_weights(model), signs)
    is_unstable = (states * fields < -_TIE * model.n_visible)[: signs.size].reshape(signs.shape)
    if n_lost := np.count_nonzero(is_unstable.mean(axis=1) > 0.05):
        return f"{n_lost} of {len(signs)} patterns are too alike to be recalled. {remedy}"
    return None


def settle(
    model: HopfieldModel, X: Any, mode: str, *, max_sweeps: int, clamp: bool, n_jobs: int | None
) -> Recall:
    """Where each probe ends. The arguments are those of `Hopfield.settle`."""
    mode = {"async": "asynchronous", "sync": "synchronous"}.get(str(mode), mode)
    require_choice("mode", mode, ("asynchronous", "synchronous"))
    require_count("max_sweeps", max_sweeps)
    require_flag("clamp", clamp)
    signs, shape = read_cues(model, X, partial=True)
    order = np.array(model.order, np.intp) if mode == "asynchronous" else _NO_TURNS
    max_sweeps = min(int(max_sweeps), 2**31)
    result = _run(model, signs, order, max_sweeps=max_sweeps, clamp=clamp, n_jobs=n_jobs)
    return result._replace(patterns=result.patterns.reshape(shape))


def energies(model: HopfieldModel, X: Any, n_jobs: int | None) -> Doubles:
    signs = read_cues(model, X, partial=True).signs
    return _run(model, signs, _NO_TURNS, max_sweeps=0, clamp=False, n_jobs=n_jobs).energies


def _kernel_weights(model: HopfieldModel) -> Floats:
    """n·W, flat. By Hebb's rule those are whole numbers, whose sums are exact in float32."""
    if (weights := _KERNEL_WEIGHTS.get(model)) is None:
        scaled = model.weights * model.n_visible
        is_whole = (
            abs(scaled - np.rint(scaled)).max() < 1e-9 and abs(scaled).sum(axis=1).max() < 2**23
        )
        weights = buffer(scaled.size, np.float32 if is_whole else np.float64)
        weights[: scaled.size] = (np.rint(scaled) if is_whole else scaled).ravel()
        _KERNEL_WEIGHTS[model] = weights
    return weights


def _states_and_fields(weights: Floats, signs: Signs) -> tuple[Floats, Floats]:
    """s and n·Ws, as flat buffers."""
    states, fields = (buffer(signs.size, weights.dtype) for _ in range(2))
    states[: signs.size] = signs.ravel()
    recall.find_fields(fields, states, weights, *signs.shape)
    return states, fields


def _run(
    model: HopfieldModel,
    signs: Signs,
    order: Indices,
    *,
    max_sweeps: int,
    clamp: bool,
    n_jobs: int | None,
) -> Recall:
    weights, size = _kernel_weights(model), model.n_visible

    def run(part: Signs) -> tuple[NDArray[Any], ...]:
        states, fields = _states_and_fields(weights, part)
        moves, results = buffer(size, states.dtype), np.empty((len(part), 2), np.intp)
        held = np.ascontiguousarray(part != 0) if clamp else np.zeros(part.shape, bool)
        recall.settle(states, fields, weights, held, order, moves, _TIE * size, max_sweeps, results)
        states, fields = (each[: part.size].reshape(part.shape) for each in (states, fields))
        return states > 0, np.einsum("pi,pi->p", states, fields, dtype=float) / (-2 * size), results

    step = min(max(_SLICE_WORK // size**2, 12), 4096)
    tasks = [functools.partial(run, signs[at : at + step]) for at in range(0, len(signs), step)]
    n_jobs = n_jobs if len(signs) * size**2 > 16 * _SLICE_WORK else 1
    on, final_energies, results = map(np.concatenate, zip(*run_all(tasks, n_jobs), strict=True))
    sweeps, endings = results.T
    return Recall(
        model.coded(on), final_energies, sweeps, endings == recall.SETTLED, endings == recall.CYCLE
    )
