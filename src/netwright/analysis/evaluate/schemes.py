"""Cutting a table into folds that keep related rows together."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.model_selection import TimeSeriesSplit

from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import DataError, NetwrightError
from netwright.core.options import require_choice, require_count
from netwright.core.text import counted, quoted
from netwright.fitting.dataset import Dataset, UniqueRows, is_complete_design, unique_rows
from netwright.fitting.designs import DesignedExperiment
from netwright.fitting.drift import drifts
from netwright.fitting.splits import DRIFT_NOTE, Fold, Splits, assign_folds, no_rows

SCHEMES = ("k-fold", "rotating", "leave-one-out", "leave-some-out", "time")
MAX_FOLDS, _USUAL_STRETCHES = 5000, 5


@dataclass(frozen=True)
class Scheme:
    """The options that say how the rows are split into folds."""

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
        for option, given, names in (
            ("folds", self.folds, ("k-fold", "rotating", "time")),
            ("leave_out", self.leave_out, ("leave-some-out",)),
            ("time", self.time, ("time",)),
        ):
            if given is not None and name not in names:
                raise NetwrightError(f"`{option}=` goes only with `cv=` {' or '.join(names)}.")
        if name == "leave-some-out":
            require_count("`leave_out=`", self.leave_out)
        if self.folds is not None:
            require_count("`folds=`", self.folds, self.min_folds)
        return name

    @property
    def min_folds(self) -> int:
        return 3 if self.cv == "rotating" else 2


def partition(
    data: Dataset, scheme: Scheme, classes: list[Any], rng: np.random.Generator
) -> Splits:
    """Folds of positions in X. Rows of one group, or with identical inputs, are tested together."""
    name, rows = scheme.name, data.training_rows()
    unique, became = unique_rows(data, rows)
    if unique.n_groups == 1 and data.groups is None:  # Inputs that never vary give nothing away.
        unique, became = UniqueRows.unmerged(data, rows), np.arange(len(rows))
    group_ids = np.full(len(data.values), -1)
    group_ids[rows] = unique.group_ids[became]
    is_design = is_complete_design(data, unique)
    if name == "own":
        pairs = scheme.cv.split(data.values, data.targets.squeeze(), data.groups)
        folds = [Fold(*(part[group_ids[part] >= 0] for part in pair)) for pair in pairs]
        method = f"by {type(scheme.cv).__name__}, in {counted(len(folds), 'fold')}"
        return Splits(
            folds, group_ids, in_blocks=False, method=method, notes=tuple(_leaks(folds, group_ids))
        )
    if name == "time":
        if data.groups is not None:
            raise NetwrightError("Folds go by group or by time. Leave out `groups=` or `cv=time`.")
        times = np.arange(len(group_ids), dtype=float) if scheme.time is None else scheme.time
        folds = _forward(rows, times, None if is_design else group_ids, scheme)
        method = f"in {len(folds)} stretches of time, each by a model of the rows before it"
        return Splits(folds, group_ids, in_blocks=True, method=method)
    is_auto = isinstance(scheme.ordered, str)
    in_blocks = drifts(data, unique.rows) if is_auto else bool(scheme.ordered)
    if name.startswith("leave") and in_blocks and data.groups is None:
        raise DataError(
            "The rows drift with their order, as in a time series, so a left-out row could be "
            "predicted from its neighbours. Use `cv=k-fold` or `cv=time` or, if the order means "
            "nothing, `ordered=False`."
        )
    # A weight may stand for many runs, and one row cannot be in several folds.
    unweighted = replace(unique, weights=np.bincount(became).astype(float))
    design = None if in_blocks else DesignedExperiment.find(data, unweighted)
    if design and design.is_replicated:
        unique, became = design.unrelated_runs, _runs_of(design, became)
        group_ids[rows] = became
    else:
        design = None
    count, notes = _count_folds(data, unique, scheme), list[str]()
    if classes and scheme.needs_every_class and data.groups is None and not in_blocks:
        count, notes = _for_rarest_class(data, unique, scheme, classes, count)
    if design:  # Replicates of a setting go into different folds.
        order = np.lexsort((rng.random(len(unique)), design.runs.group_ids))
        fold_of = (np.argsort(order) % count)[became]
    else:
        fold_of = assign_folds(data, unique, count, rng, in_blocks=in_blocks)[0][became]
    ends = np.cumsum(np.bincount(fold_of))[:-1]
    tests, folds = np.split(rows[np.argsort(fold_of, kind="stable")], ends), []
    for number, test in enumerate(tests):
        dev = tests[number - 1] if name == "rotating" else no_rows()
        folds.append(Fold(rows, test, dev, excluded=np.append(test, dev)))
    method = f"by {describe_folds(name, count, data, in_blocks=in_blocks)}"
    if in_blocks and is_auto:
        notes.append(DRIFT_NOTE)
    if design:
        notes.append(
            f"The rows are replicated runs of {design.runs.n_groups} settings, so the scores are "
            "for a repeat of the design's own settings."
        )
    elif is_design:
        notes.append(
            f"The rows run through only {unique.n_groups} combinations of inputs. The scores are "
            "for combinations that training never saw, and say little about repeats of the others."
        )
    return Splits(folds, group_ids, in_blocks, method, notes=tuple(notes))


def _runs_of(design: DesignedExperiment, became: Indices) -> Indices:
    """The run that each row belongs to. Identical rows that count as several runs take turns."""
    firsts = np.flatnonzero(np.diff(design.runs.rows, prepend=-1))
    counts = np.diff(firsts, append=len(design.runs))
    turns = np.argsort(np.argsort(became, kind="stable"))
    return firsts[became] + turns % counts[became]


def describe_folds(scheme: str, count: int, data: Dataset, *, in_blocks: bool) -> str:
    noun = data.row_noun if data.groups is None else data.group_noun
    members = f"consecutive {noun}" if in_blocks else noun
    return f"{scheme} cross-validation, in {count:,} folds of {members}"


def _leaks(folds: list[Fold], group_ids: Indices) -> Iterator[str]:
    if count := sum(np.isin(group_ids[fold.test], group_ids[fold.train]).sum() for fold in folds):
        yield (
            f"The splitter tests {counted(count, 'row')} whose inputs or group it also trains on, "
            "so the scores may be too good."
        )


def _forward(
    rows: Indices, times: Doubles, group_ids: Indices | None, scheme: Scheme
) -> list[Fold]:
    """Forward-chaining folds. Rows with the same time share a fold, and no tested group trains."""
    rows = rows[np.argsort(times[rows], kind="stable")]
    starts = np.append(np.unique(times[rows], return_index=True)[1], len(rows))
    n_times = len(starts) - 1
    count = scheme.folds or max(min(_USUAL_STRETCHES, n_times - 1), 2)
    _require_enough(count + 1, n_times, "different time", f"{count:,} folds by time")
    folds = []
    for _, moments in TimeSeriesSplit(count).split(starts[1:]):
        past, test = rows[: starts[moments[0]]], rows[starts[moments[0]] : starts[moments[-1] + 1]]
        if group_ids is not None:
            past = past[np.isin(group_ids[past], group_ids[test], invert=True)]
        folds.append(Fold(past, test))
    return folds


def _require_enough(needed: int, present: int, noun: str, what: str) -> None:
    if needed > present:
        raise DataError(
            f"{what} need at least {counted(needed, noun)}, and the table has {present:,}. "
            "Ask for fewer `folds=`, or add rows."
        )
    if needed > MAX_FOLDS:
        raise NetwrightError(
            f"{what} would each need a fit, and the limit is {MAX_FOLDS:,}. Use `cv=k-fold` with "
            "fewer `folds=`."
        )


def _count_folds(data: Dataset, unique: UniqueRows, scheme: Scheme) -> int:
    n_groups, noun = unique.n_groups, "distinct row" if data.groups is None else "group"
    if scheme.name.startswith("leave"):
        count = math.ceil(n_groups / (scheme.leave_out or 1))
        if count < 2:
            raise DataError(
                f"Leaving out {scheme.leave_out or 1:,} of {counted(n_groups, noun)} leaves "
                "nothing to train on. Lower `leave_out=`, or add rows."
            )
    else:
        count = scheme.folds or max(min(scheme.usual_folds, n_groups), scheme.min_folds)
    _require_enough(count, n_groups, noun, f"{count:,} folds")
    return count


def _for_rarest_class(
    data: Dataset, unique: UniqueRows, scheme: Scheme, classes: list[Any], count: int
) -> tuple[int, list[str]]:
    """A number of folds that can each test every class, and a note if that is fewer."""
    pairs = np.unique([unique.group_ids, data.labels(unique.rows)], axis=1)
    sizes = np.bincount(pairs[1])
    rarest = np.flatnonzero(sizes == sizes[sizes > 0].min())[0]
    size = int(sizes[rarest])
    if size >= (2 if scheme.name.startswith("leave") else count):
        return count, []
    rare = f"The class {quoted(classes[rarest])} has only {counted(size, 'distinct row')}"
    if scheme.folds is None and size >= 3:
        return size, [f"{rare}, so there are {size} folds."]
    fewer = (
        f"Use `folds={size}` or `cv=leave-one-out`. Or add" if size >= scheme.min_folds else "Add"
    )
    raise DataError(
        f"{rare}, too few to split into {count:,} folds. {fewer} rows of it, merge it with "
        "another class, or remove it."
    )
