"""The loop that runs any search until a stop rule holds."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Any

from scipy.optimize import OptimizeResult

from netwright.core.errors import NetwrightError
from netwright.core.options import require_between, require_count, require_number
from netwright.optimize.search import IterativeSearch

Callback = Callable[[OptimizeResult], object]


class StopReason(StrEnum):
    TARGET = "target"
    STALLED = "stalled"
    MAXITER = "maxiter"
    MAXFEV = "maxfev"
    MAX_SECONDS = "max_seconds"
    CALLBACK = "callback"


_MESSAGES = {
    StopReason.TARGET: "The target was reached.",
    StopReason.STALLED: "The search stopped improving.",
    StopReason.MAXITER: "The limit on iterations was reached.",
    StopReason.MAXFEV: "The limit on evaluations was reached.",
    StopReason.MAX_SECONDS: "The time limit was reached.",
    StopReason.CALLBACK: "The callback asked to stop.",
}


@dataclass(frozen=True, kw_only=True)
class Stop:
    """When a search ends. The first rule that holds ends it.

    Parameters
    ----------
    maxiter, maxfev, max_seconds
        Limits on iterations, evaluations and time. The clock is read between iterations, and
        starts after the first, which may have had to compile.
    target
        A value that is low enough.
    patience, tol
        Stop after `patience` iterations that change the value by no more than `tol` in all.
    """

    maxiter: int | None = None
    maxfev: int | None = None
    max_seconds: float | None = None
    target: float | None = None
    patience: int | None = None
    tol: float = 0.0

    def __post_init__(self) -> None:
        for name in ("maxiter", "maxfev", "patience"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        if self.max_seconds is not None:
            require_number("max_seconds", self.max_seconds)
        if self.target is not None:
            require_between("target", self.target, -math.inf, math.inf)
        require_number("tol", self.tol, zero=True)

    def with_defaults(self, *, maxfev: int, patience: int) -> "Stop":
        """Add the default limits. A caller who sets a budget, and no `tol`, gets all of it."""
        has_budget = self.maxiter or self.maxfev or self.max_seconds
        if has_budget and not self.tol:
            return self
        return replace(
            self, maxfev=self.maxfev if has_budget else maxfev, patience=self.patience or patience
        )

    def reason(self, search: IterativeSearch, idle: int, seconds: float) -> StopReason | None:
        if search.fun <= (-math.inf if self.target is None else self.target):
            return StopReason.TARGET
        if self.patience and idle >= self.patience:
            return StopReason.STALLED
        if self.maxiter and search.nit >= self.maxiter:
            return StopReason.MAXITER
        if self.maxfev and search.nfev + search.next_cost > self.maxfev:
            return StopReason.MAXFEV
        if self.max_seconds and seconds >= self.max_seconds:
            return StopReason.MAX_SECONDS
        return None


def run(
    search: IterativeSearch, advance: Callable[[], None], stop: Stop, callback: Callback | None
) -> OptimizeResult:
    """Call `advance` until a stop rule holds or the callback asks to stop."""
    if callback is not None and not callable(callback):
        raise NetwrightError(f"callback must be a function of one argument, not {callback!r}.")
    if stop.maxfev and stop.maxfev < search.next_cost:
        raise NetwrightError(
            f"maxfev is {stop.maxfev}, but this search needs {search.next_cost} evaluations to "
            "start. Raise maxfev, or shrink the population."
        )
    advance()
    started = time.monotonic()
    last_progress, changed_at = search.progress, search.nit
    while True:
        if abs(search.progress - last_progress) > stop.tol:
            last_progress, changed_at = search.progress, search.nit
        reason = stop.reason(search, search.nit - changed_at, time.monotonic() - started)
        if callback is not None and _asks_to_stop(callback, search):
            reason = reason or StopReason.CALLBACK
        if reason:
            return _result(search, reason)
        advance()


def _asks_to_stop(callback: Callback, search: IterativeSearch) -> bool:
    try:
        return bool(callback(search.snapshot()))
    except StopIteration:
        return True


def _result(search: IterativeSearch, reason: StopReason) -> OptimizeResult:
    result = search.snapshot()
    found = result.fun < math.inf
    message = _MESSAGES[reason] + ("" if found else " Nothing with a finite value was found.")
    result.update(success=found and reason != StopReason.CALLBACK, reason=reason, message=message)
    return result


def split_options(options: dict[str, Any], *owners: Any) -> list[dict[str, Any]]:
    """Give each option to the dataclass that has such a field, and refuse any that is left."""
    names = [[field.name for field in fields(owner)] for owner in owners]
    known = [name for group in names for name in group]
    for name in options:
        if name not in known:
            raise NetwrightError(f"There is no option {name!r} here. Use {', '.join(known)}.")
    return [{name: options[name] for name in group if name in options} for group in names]
