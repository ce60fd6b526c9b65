"""Identifiers that repeat: a column that names the patient, store or batch of each row."""

import re
from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Indices
from netwright.core.models.schema import Column
from netwright.data.limits import MAX_CATEGORIES
from netwright.data.parsing import names
from netwright.data.parsing.sources import RawColumn, Source, open_source

# These name a group whatever their number. Any other `..._id` with few values is just a code.
_NOUNS = (
    "subject|subj|patient|participant|person|individual|volunteer|respondent|donor|student|child|"
    "teacher|worker|employee|athlete|player|speaker|household|customer|client|user|"
    "animal|mouse|rat|rabbit|litter|chick|bird|fish|cow|calf|pig|sheep|horse|dog|tree|plant|"
    "store|shop|site|school|hospital|clinic|farm|firm|company|batch|lot|wafer|specimen"
)
_SUBJECT = re.compile(rf"({_NOUNS})( ?(id|no|nr|num|number|code|name|#))?")
_OTHER = re.compile(r"(.* )?(id|uid|serial( no| number)?)")
_MIN_SUBJECTS, _MIN_OTHERS = 5, 10
_MAX_HEAP = 2.5
_MIN_REPEATED = 0.3  # The part of the rows that must share their identifier with another.


@dataclass(frozen=True)
class Identifier:
    name: str
    position: int  # Among all columns of the table.
    groups: Indices  # For each row. One without a label is a group of its own.
    # As a category whose pool stands for new groups, unless its labels are too rare to be stored.
    column: Column | None
    codes: NDArray[np.float64] | None


def find_identifiers(
    source: Source, ignored: Container[int] = (), groups: Indices | None = None
) -> list[Identifier]:
    """Find the identifier columns, sorted from the most groups to the fewest.

    A column of labels that matches the user's `groups` is one too, whatever its name.
    """
    if not source.named:
        return []
    found = []
    for position, name in enumerate(source.names):
        is_named = may_name_groups(name)
        if position in ignored or not (is_named or groups is not None):
            continue
        cells = source.cells(position)
        if not (is_named or cells.sort in ("text", "category")) or not _may_repeat(cells):
            continue
        identifier = _read(name, position, cells)
        is_given = groups is not None and coincide(identifier.groups, groups)
        sizes, are_numbers = np.bincount(identifier.groups), cells.sort == "number"
        if is_given or (is_named and repeats_enough(name, sizes, are_numbers=are_numbers)):
            found.append(identifier)
    return sorted(found, key=lambda each: -each.groups.max())


def may_name_groups(name: str) -> bool:
    words = names.as_words(name)
    return bool(_SUBJECT.fullmatch(words) or _OTHER.fullmatch(words))


def repeats_enough(name: str, sizes: Indices, *, are_numbers: bool) -> bool:
    """Whether a column whose labels have these row counts is an identifier of groups."""
    words, repeated = names.as_words(name), sizes[sizes > 1]
    # A bare "school" or "hospital" may count years or stays. Counts have a peak; labels do not.
    if are_numbers and re.fullmatch(_NOUNS, words) and sizes.max() > _MAX_HEAP * sizes.mean():
        return False
    fewest = _MIN_SUBJECTS if _SUBJECT.fullmatch(words) else _MIN_OTHERS
    return bool(len(repeated) >= fewest and repeated.sum() >= _MIN_REPEATED * sizes.sum())


def read_groups_named(X: Any, name: str) -> Indices | None:
    """The groups that a column names, if the table has it."""
    source = open_source(X)
    position = names.find(name, source.names) if source.named else None
    return None if position is None else _read(name, position, source.cells(position)).groups


def coincide(first: Indices, second: Indices) -> bool:
    """Whether two arrays of group numbers, each counted from 0, define the same partition."""
    if len(first) != len(second) or first.max() != second.max():
        return False
    partners = np.empty(first.max() + 1, np.intp)
    partners[first] = second
    return bool((partners[first] == second).all())


def _may_repeat(cells: RawColumn) -> bool:
    """A quick look, which spares a table of plain numbers the import of Polars."""
    if cells.sort != "number":
        return cells.sort != "date"
    values = np.asarray(cells.values, np.float64)
    values = values[np.isfinite(values)]
    return not (values % 1).any() and len(np.unique(values)) < len(values)


def _read(name: str, position: int, given: RawColumn) -> Identifier:
    from netwright.data.parsing import categories, cells

    text = cells.as_text(name, given.values)
    tally = categories.tally(text)
    column = codes = None
    if tally.height <= MAX_CATEGORIES:
        column, _ = categories.learn(name, tally, required=False)
        text, _ = categories.unify(text)
    if column:
        column = replace(column, has_pool=True)
        codes = categories.encode(column, text, text.drop_nulls().unique()).to_numpy()
    groups = text.rank("dense").fill_null(0).to_numpy().astype(np.intp) - 1
    unlabelled = np.flatnonzero(groups < 0)
    groups[unlabelled] = groups.max() + 1 + np.arange(len(unlabelled))
    return Identifier(name, position, groups, column, codes)
