"""Validation of the arguments that users give."""

import difflib
import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from netwright.core.errors import NetwrightError

Seed: TypeAlias = "int | np.random.Generator | None"  # Quoted, since np.random is slow to import.


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        near = difflib.get_close_matches(str(value).lower(), choices, n=1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise NetwrightError(f"{name} must be one of {', '.join(choices)}, not {value!r}.{hint}")


def require_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise NetwrightError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_number(name: str, value: Any, below: float = math.inf, *, zero: bool = False) -> None:
    """Require 0 < value < below. With `zero`, 0 is allowed too."""
    is_number = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    if not (is_number and (0 < value < below or (zero and value == 0))):
        limit = f" and below {below:g}" if below < math.inf else ""
        lowest = "of at least 0" if zero else "above 0"
        raise NetwrightError(f"{name} must be a number {lowest}{limit}, not {value!r}.")


def require_between(name: str, value: Any, least: float, most: float) -> None:
    """Require least <= value <= most."""
    if not (isinstance(value, (float, Real)) and least <= float(value) <= most):
        raise NetwrightError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}.")


def require_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise NetwrightError(f"{name} must be True or False, not {value!r}.")


def as_floats(name: str, values: Any) -> NDArray[np.float64]:
    """Copy the values to a C-ordered float64 array, the layout that kernels are compiled for."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("these are complex")
        return np.asarray(values).astype(np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise NetwrightError(f"{name} must be an array of real numbers: {error}") from error


def generator(rng: Seed) -> "np.random.Generator":
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise NetwrightError(
            f"rng must be a whole number of at least 0 or a NumPy Generator, not {rng!r}."
        ) from error
