"""Turns single arguments, as users type them, into checked values. Every estimator uses these."""

import copy
import functools
import itertools
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from netwright.core.errors import NetwrightError
from netwright.core.events import Callback
from netwright.core.networks.layers import Activation, CustomActivation, Layer
from netwright.core.options import require_choice, require_count
from netwright.engine.objectives import losses
from netwright.engine.penalties import kinds as penalty_kinds
from netwright.engine.penalties.kinds import Penalty
from netwright.fitting.settings import BoundedOutput, Restart
from netwright.trainers.base import Trainer
from netwright.trainers.names import from_text, read_value, split_list

T = TypeVar("T")
_WHOLE_FIT = ("precision", "train_on")  # Settings that restarts cannot differ in.


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def named(kind: Callable[..., T], argument: str, value: Any) -> T | None:
    """kind(name) from "name", kind(name, number) from "name:number", and None from "auto"."""
    if is_auto(value):
        return None
    name, colon, number = value.partition(":") if isinstance(value, str) else (value, "", "")
    try:
        numbers = [float(number)] if colon else []
    except ValueError:
        raise NetwrightError(f'Write {argument} as "{name}:0.5", not {value!r}.') from None
    return kind(name.replace("_", "-") if isinstance(name, str) else name, *numbers)


def read_hidden(value: Any) -> tuple[int, ...]:
    widths = [value] if isinstance(value, int | np.integer) else value
    if isinstance(widths, str) or not np.iterable(widths):
        raise NetwrightError(f'hidden must be "auto" or widths such as (12, 8), not {value!r}.')
    for width in widths:
        require_count("Each width in hidden", width)
    return tuple(map(int, widths))


def read_output(value: Any) -> BoundedOutput | None:
    is_linear = isinstance(value, str) and value == "linear"
    return None if is_linear else named(BoundedOutput, "output_activation", value)


def read_loss(
    value: Any, output: BoundedOutput | None, trainer: Trainer | None, *, classifies: bool
) -> losses.Loss:
    if classifies and trainer and trainer.own_loss:
        if output or not is_auto(value):
            raise NetwrightError(
                f"Trainer {trainer.name!r} has its own output units and loss, so leave loss and "
                'output_activation at "auto".'
            )
        return trainer.own_loss

    by_name = functools.partial(
        losses.by_name, classifies=classifies, unit=output.name if output else None
    )
    loss = named(by_name, "loss", value) or (
        losses.CrossEntropy() if classifies and not output else losses.SQUARED
    )
    if not classifies or loss.classifies:
        return loss
    if not output:
        return losses.OnePerClass(loss)
    return losses.OnePerClass(loss, output.activation, *output.target_range)


def read_restarts(
    value: Any, hidden: tuple[int, ...] | None, trainer: Trainer | None
) -> tuple[Restart, ...]:
    """Every combination of the listed values, repeated "weights" times. Empty for one attempt."""
    grid = dict(value) if isinstance(value, Mapping) else {"weights": value}
    count = grid.pop("weights", 1)
    require_count("restarts", count)
    if count == 1 and not grid:
        return ()
    if "hidden" in grid and hidden is not None:
        raise NetwrightError('restarts lists the sizes to try, so leave hidden at "auto".')
    if set(grid) - {"hidden"} and trainer is None:
        raise NetwrightError("To restart with other settings of the trainer, name a trainer.")
    settings = (
        [name for name in trainer.get_params(False) if name not in _WHOLE_FIT] if trainer else []
    )
    for name, values in grid.items():
        require_choice("A key of restarts", name, ["weights", "hidden", *settings])
        if isinstance(values, str) or not np.iterable(values) or not (values := list(values)):
            raise NetwrightError(f"restarts[{name!r}] must be a list of the values to try.")
        grid[name] = list(map(read_hidden, values)) if name == "hidden" else values

    restarts = []
    for values in itertools.product(*grid.values()):
        changes = dict(zip(grid, values, strict=True))
        own = trainer and replace(trainer, **{k: v for k, v in changes.items() if k != "hidden"})
        if own:
            own.check()
        restarts += [Restart(changes.get("hidden", hidden), own, changes)] * count
    return tuple(restarts)


def _penalty_from_text(text: str) -> Penalty:
    """Such as "curvature", or "sensitivity:inputs=[age, water],weight=0.1"."""
    name, _, listed = text.partition(":")
    settings = {}
    for item in split_list(listed):
        setting, equals, value = (part.strip() for part in item.partition("="))
        if not equals:
            raise NetwrightError(
                f"Write a penalty's settings as name=value, and several inputs as inputs=[a,b], "
                f"not {item!r}."
            )
        read = read_value(value)
        is_bare_list = isinstance(read, str) and read.startswith("[") and read.endswith("]")
        settings[setting] = read[1:-1] if is_bare_list else read
    return penalty_kinds.from_settings(name.strip().lower().replace("_", "-"), settings)


def read_penalties(value: Any) -> tuple[Penalty, ...]:
    if value is None:
        return ()
    given = value if isinstance(value, list | tuple) else [value]
    penalties = tuple(_penalty_from_text(each) if isinstance(each, str) else each for each in given)
    if not all(isinstance(each, Penalty) for each in penalties):
        raise NetwrightError(
            f"penalties must be objects such as netwright.penalties.Sensitivity(), not {value!r}."
        )
    return penalties


def read_monotone(value: Any) -> tuple[tuple[str | int, int], ...]:
    """Each column with its direction. A direction of 0 leaves its column free."""
    if value is None:
        return ()
    if not isinstance(value, Mapping):
        raise NetwrightError(
            f'monotone must give columns their directions, as {{"age": 1, "water": -1}} does, not '
            f"{value!r}."
        )
    for column, sign in value.items():
        if isinstance(sign, bool) or not isinstance(sign, Real) or sign not in (1, -1, 0):
            raise NetwrightError(
                f"In `monotone=`, give {column!r} 1 (rising) or -1 (falling), not {sign!r}."
            )
    return tuple((column, int(sign)) for column, sign in value.items() if sign)


def read_activation(value: Any) -> Layer:
    if isinstance(value, CustomActivation):
        return value
    return Activation(value.replace("_", "-") if isinstance(value, str) else value)


def read_trainer(value: Any) -> Trainer:
    if isinstance(value, str):
        return from_text(value)
    if not isinstance(value, Trainer):
        raise NetwrightError(
            f'trainer must be "auto", a name or an object from netwright.trainers, not {value!r}.'
        )
    value.check()
    return copy.copy(value)


def read_jobs(n_jobs: Any) -> int:
    if n_jobs is not None and not (isinstance(n_jobs, Integral) and n_jobs):
        raise NetwrightError(f"n_jobs must be a number of threads or -1, not {n_jobs!r}.")
    return int(n_jobs or 1)


def read_callbacks(given: Any) -> tuple[Callback, ...]:
    callbacks = [given] if callable(given) else given or ()
    if not np.iterable(callbacks) or not all(map(callable, callbacks)):
        raise NetwrightError("callbacks must be functions that take one argument, the progress.")
    return tuple(callbacks)


def new_rng(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    if not (random_state is None or isinstance(random_state, np.random.Generator)):
        require_count("random_state", random_state, 0)
    return np.random.default_rng(random_state)
