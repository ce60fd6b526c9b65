"""Cutting a table into folds that keep related rows together."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit

from netwright.base.errors import DataError, NetwrightError
from netwright.base.options import require_choice, require_count
from netwright.data.messages import counted, quoted
from netwright.fitting.distinct import exhausts_design, find_distinct
from netwright.fitting.drift import drifts
from netwright.fitting.problem import Problem
from netwright.kernels.columns import Doubles
from netwright.kernels.matrices import Indices

SCHEMES = ("k-fold", "rotating", "leave-one-out", "leave-some-out", "time")
MOST_FOLDS, _USUAL_STRETCHES = 5000, 5
_NONE = np.empty(0, np.intp)


@dataclass(frozen=True)
class Fold:
    """Positions in X. The dev rows, if any, tune a fit but neither train nor score it."""

    test: Indices
    dev: Indices
    pool: Indices  # Shared between folds, so that leave-one-out needs no memory for each.

    @property
    def train(self) -> Indices:
        return self.pool[np.isin(self.pool, np.concatenate([self.test, self.dev]), invert=True)]


@dataclass(frozen=True)
class Partition:
    folds: list[Fold]
    units: Indices  # For each row of X. Rows of one unit are related.
    in_order: bool  # Whether the folds are stretches of a log.
    method: str
    notes: list[str]


@dataclass(frozen=True)
class Scheme:
    """How the user wants the rows cut."""

    cv: Any = None
    folds: int | None = None
    leave_out: int | None = None
    time: Doubles | None = None
    ordered: str | bool = "auto"
    usual_folds: int = 10
    needs_every_class: bool = True  # In every fold.

    @property
    def name(self) -> str:
        """One of SCHEMES, or "own" for a splitter."""
        implied = "k-fold" if self.leave_out is None else "leave-some-out"
        name = self.cv or (implied if self.time is None else "time")
        if not isinstance(name, str) and hasattr(name, "split"):
            name = "own"
        elif isinstance(name, int):
            raise NetwrightError(
                f"`cv=` names a scheme. For a number of folds, use `folds={name}`."
            )
        else:
            require_choice("`cv=`", name, SCHEMES)
        suits = {"folds": ("k-fold", "rotating", "time"), "leave_out": ("leave-some-out",)}
        for option, names in (suits | {"time": ("time",)}).items():
            if getattr(self, option) is not None and name not in names:
                raise NetwrightError(f"`{option}=` goes only with `cv=` {' or '.join(names)}.")
        if name == "leave-some-out":
            require_count("`leave_out=`", self.leave_out)
        if self.folds is not None:
            require_count("`folds=`", self.folds, 3 if name == "rotating" else 2)
        return name


def partition(
    problem: Problem, scheme: Scheme, classes: list[Any], rng: np.random.Generator
) -> Partition:
    """Rows of one group, and rows with identical inputs, are tested together."""
    name, rows = scheme.name, problem.training_rows()
    distinct, became = find_distinct(problem, rows)
    units = np.full(len(problem.values), -1)
    units[rows] = distinct.units[became]
    if (
        distinct.n_units == 1 and problem.groups is None
    ):  # Inputs that never vary give nothing away.
        units[rows] = np.arange(len(rows))
    if name == "own":
        own = scheme.cv.split(problem.values, problem.targets.squeeze(), problem.groups)
        folds = [
            Fold(test[units[test] >= 0], _NONE, train[units[train] >= 0]) for train, test in own
        ]
        method = f"by {type(scheme.cv).__name__}, in {counted(len(folds), 'fold')}"
        return Partition(folds, units, False, method, list(_leaks(folds, units)))
    if name == "time":
        if problem.groups is not None:
            raise NetwrightError("Folds go by group or by time. Leave out `groups=` or `cv=time`.")
        times = np.arange(len(units), dtype=float) if scheme.time is None else scheme.time
        folds = _forward(rows, times, None if exhausts_design(problem, distinct) else units, scheme)
        method = f"in {len(folds)} stretches of time, each by a model of the rows before it"
        return Partition(folds, units, True, method, [])

    is_auto = isinstance(scheme.ordered, str)
    in_order = drifts(problem, distinct.rows) if is_auto else bool(scheme.ordered)
    cutter = _Cutter(problem, rows, units[rows], classes)
    if name.startswith("leave") and in_order and problem.groups is None:
        raise DataError(
            "The rows drift with their order, as in a log, so a row's neighbours would give it "
            "away. Use `cv=k-fold` or `cv=time` or, if the order means nothing, `ordered=False`."
        )
    count, notes = cutter.count(name, scheme, in_order)
    tests = cutter.blocks(count) if in_order else cutter.shuffled(count, rng)
    folds = [
        Fold(test, tests[place - 1] if name == "rotating" else _NONE, rows)
        for place, test in enumerate(tests)
    ]
    whole = f"{'consecutive ' * in_order}{'rows' if problem.groups is None else 'groups'}"
    method = f"by {name} cross-validation, in {count:,} folds of {whole}"
    if in_order and is_auto:
        notes.append(
            "The rows drift with their order, as in a log, so the folds are blocks. If their order "
            "means nothing, say so with `ordered=False`."
        )
    if exhausts_design(problem, distinct) and distinct.n_units > 1:
        notes.append(
            f"The rows run through only {distinct.n_units} combinations of inputs. The scores are "
            "for combinations that training never saw, and say little about repeats of the others."
        )
    return Partition(folds, units, in_order, method, notes)


def _leaks(folds: list[Fold], units: Indices) -> Iterator[str]:
    if count := sum(np.isin(units[fold.test], units[fold.train]).sum() for fold in folds):
        yield (
            f"The splitter tests {counted(count, 'row')} whose inputs or group it also trains on, "
            "so the scores may be too good."
        )


def _forward(rows: Indices, times: Doubles, units: Indices | None, scheme: Scheme) -> list[Fold]:
    """Rows of one time share a fold. Earlier rows of a tested unit do not train."""
    rows = rows[np.argsort(times[rows], kind="stable")]
    starts = np.append(np.unique(times[rows], return_index=True)[1], len(rows))
    n_times = len(starts) - 1
    count = scheme.folds or max(min(_USUAL_STRETCHES, n_times - 1), 2)
    _require_enough(count + 1, n_times, "different time", f"{count:,} folds by time")
    folds = []
    for _, moments in TimeSeriesSplit(count).split(starts[1:]):
        past, test = rows[: starts[moments[0]]], rows[starts[moments[0]] : starts[moments[-1] + 1]]
        if units is not None:
            past = past[np.isin(units[past], units[test], invert=True)]
        folds.append(Fold(test, _NONE, past))
    return folds


def _require_enough(needed: int, present: int, noun: str, what: str) -> None:
    if needed > present:
        raise DataError(
            f"{what} need at least {counted(needed, noun)}, and the table has {present:,}. "
            "Ask for fewer `folds=`, or add rows."
        )
    if needed > MOST_FOLDS:
        raise NetwrightError(
            f"{what} would each need a fit, and the limit is {MOST_FOLDS:,}. Use `cv=k-fold` with "
            "fewer `folds=`."
        )


class _Cutter:
    """Deals whole units into test folds."""

    def __init__(self, problem: Problem, rows: Indices, units: Indices, classes: list[Any]) -> None:
        self._rows, self._units, self._classes = rows, units, classes
        self._grouped = problem.groups is not None
        self._firsts = np.unique(units, return_index=True)[1]
        self._labels = problem.labels(rows) if problem.classifies else np.zeros(len(rows), np.intp)

    def count(self, name: str, scheme: Scheme, in_order: bool) -> tuple[int, list[str]]:
        """The number of folds, and a note if a rare class lowered it."""
        n_units, least = len(self._firsts), 3 if name == "rotating" else 2
        noun = "group" if self._grouped else "distinct row"
        if name.startswith("leave"):
            count = math.ceil(n_units / (scheme.leave_out or 1))
            if count < 2:
                raise DataError(
                    f"Leaving out {scheme.leave_out or 1:,} of {counted(n_units, noun)} leaves "
                    "nothing to train on. Lower `leave_out=`, or add rows."
                )
        else:
            count = scheme.folds or max(min(scheme.usual_folds, n_units), least)
        _require_enough(count, n_units, noun, f"{count:,} folds")
        if not self._classes or self._grouped or in_order or not scheme.needs_every_class:
            return count, []

        pairs = np.unique(self._units * len(self._classes) + self._labels)
        sizes = np.bincount(pairs % len(self._classes))
        rarest = np.flatnonzero(sizes == sizes[sizes > 0].min())[0]
        size = int(sizes[rarest])
        rare = f"The class {quoted(self._classes[rarest])} has only {counted(size, noun)}"
        if size >= (2 if name.startswith("leave") else count):
            return count, []
        if scheme.folds is None and size >= 3:
            return size, [f"{rare}, so there are {size} folds."]
        fewer = f"Use `folds={size}` or `cv=leave-one-out`. Or add" if size >= least else "Add"
        raise DataError(
            f"{rare}, too few to split into {count:,} folds. {fewer} rows of it, merge it with "
            "another class, or remove it."
        )

    def blocks(self, count: int) -> list[Indices]:
        queue = np.argsort(self._firsts)
        return self._rows_of([queue[test] for _, test in KFold(count).split(queue)])

    def shuffled(self, count: int, rng: np.random.Generator) -> list[Indices]:
        """Each fold gets its share of every class that is common enough."""
        strata = self._labels[self._firsts]
        sizes = np.bincount(strata)
        strata = np.where(sizes[strata] < count, sizes.argmax(), strata)
        kind = StratifiedKFold if self._classes and sizes.max() >= count else KFold
        splitter = kind(count, shuffle=True, random_state=int(rng.integers(2**32)))
        return self._rows_of([test for _, test in splitter.split(strata, strata)])

    def _rows_of(self, tests: list[Indices]) -> list[Indices]:
        numbers = np.empty(len(self._firsts), np.intp)
        for number, test in enumerate(tests):
            numbers[test] = number
        folds = numbers[self._units]
        ends = np.cumsum(np.bincount(folds))[:-1]
        return np.split(self._rows[np.argsort(folds, kind="stable")], ends)
