"""The arguments that every kind of estimator reads alike."""

import copy
from numbers import Integral
from typing import Any

import numpy as np

from netwright.base.errors import NetwrightError
from netwright.base.events import Callback
from netwright.network.layers import Activation, CustomActivation, Layer
from netwright.trainers import Trainer, from_text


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
