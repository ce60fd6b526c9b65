"""Column names: finding the column that a user means, and recognising identifiers by name."""

import csv
import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from netwright.core.errors import DataError
from netwright.core.models.spellings import folded, tidied
from netwright.core.text import listed, quoted
from netwright.data.limits import MAX_COLUMNS

Selection = str | int | Iterable[str | int] | None

_UNNAMED = re.compile(r"(unnamed: \d+|__index_level_\d+__)?")
_IDENTIFIER = re.compile(r"(.* )?(id|uid|serial( no| number)?)|index|idx|row( no| number)?")
_COUNTER = re.compile(
    r"#|no|nr|number|(sample|specimen|record|run|case|obs|observation|test)( no| nr| number| #)?"
)
_FEW_VALUES = 20


class UnknownColumnError(DataError):
    """A column was asked for by a name that the table does not have."""


def as_words(name: str) -> str:
    """Split a name into lower-case words: patientID, Patient_id and patient.id all match."""
    return folded(re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]", " ", name))


def _spaced(name: str) -> str:
    return folded(name.replace("_", " ").lstrip("#"))


def is_unnamed(name: str) -> bool:
    """Whether a name is one that this reader or pandas made up for a column without any."""
    return _UNNAMED.fullmatch(folded(name)) is not None


def check_names(names: Sequence[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise DataError(
            f"the table has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Each row should be one case, and each column one quantity."
        )
    for name, count in Counter(names).items():
        if name.startswith("^") and name.endswith("$"):  # Polars would take it for a pattern.
            raise DataError(
                f"a name cannot both start with ^ and end with $. Rename {quoted(name)}."
            )
        if count > 1:
            first, second, *_ = (i + 1 for i, other in enumerate(names) if other == name)
            raise DataError(
                f"columns {first} and {second} have the duplicate name {quoted(name)}. "
                "Rename or remove one of them."
            )


def find(wanted: str, names: Sequence[str]) -> int | None:
    """The position of a name, matched exactly or else by a unique looser spelling. Or None."""
    if wanted in names:
        return names.index(wanted)
    for spelling in (tidied, folded, _spaced):
        key = spelling(wanted)
        if matches := [at for at, name in enumerate(names) if name and spelling(name) == key]:
            return matches[0] if len(matches) == 1 else None
    return None


def not_found(wanted: str, names: Sequence[str]) -> str:
    """Say that a column is not there, and what is."""
    by_fold = {folded(name): name for name in names}
    nearest = difflib.get_close_matches(folded(wanted), by_fold, n=1)
    nearest = nearest or [name for name in by_fold if name.startswith(folded(wanted))]
    if nearest:
        return f"there is no column {quoted(wanted)}. Did you mean {quoted(by_fold[nearest[0]])}?"
    return f"there is no column {quoted(wanted)}. The columns are {listed(names, 12)}."


def typed(selection: Selection) -> list[str]:
    """The names in a selection as the user typed them, before there is a table to match."""
    items = [selection] if isinstance(selection, str | int) else selection or ()
    return [part for item in items if isinstance(item, str) for part in parts(item)]


def select(selection: Selection, names: Sequence[str]) -> list[int]:
    """The positions of columns that are given by name or position, or listed as "a,b"."""
    if selection is None:
        return []
    items = selection if isinstance(selection, Iterable) else [selection]
    positions = []
    for item in [items] if isinstance(items, str) else items:
        is_list = isinstance(item, str) and "," in item and find(item, names) is None
        positions += [_position(part, names) for part in (parts(str(item)) if is_list else [item])]
    return positions


def parts(names: str) -> list[str]:
    """The names in a list like `a,b`, in which one with a comma of its own is in double quotes."""
    return [part for part in next(csv.reader([tidied(names)], skipinitialspace=True), []) if part]


def _position(item: str | int, names: Sequence[str]) -> int:
    if isinstance(item, bool | np.bool_):
        raise DataError("give columns by name or position, not as a mask of True and False")
    if isinstance(item, Integral):
        if not -len(names) <= int(item) < len(names):
            if str(item) in names:  # A label such as the wavelength 400.
                return names.index(str(item))
            raise DataError(f"there is no column {item} among {len(names)}, counting from 0")
        return int(item) % len(names)
    position = find(str(item), names)
    if position is None:
        raise UnknownColumnError(not_found(str(item), names))
    return position


def match(
    wanted: Sequence[str], names: Sequence[str], known: Sequence[str] = (), *, blanks: bool = True
) -> list[int]:
    """Where a model's columns are in new data. A `known` name never stands in for another."""
    exact = {name: position for position, name in enumerate(names)}
    taken = {*wanted, *known}
    spare = ["" if name in taken else name for name in names]
    positions = [exact[name] if name in exact else find(name, spare) for name in wanted]
    absent = [name for name, at in zip(wanted, positions, strict=True) if at is None]
    if absent:
        others = [name for name in spare if name] or names
        rest = f" Also missing: {listed(absent[1:])}." if absent[1:] else ""
        hint = "; one whose values are unknown may be left blank" if blanks else ""
        raise UnknownColumnError(
            f"{not_found(absent[0], others)}{rest} The model needs every column that it was "
            f"fitted on{hint}."
        )
    return [position for position in positions if position is not None]


def is_identifier(name: str, get_values: Callable[[], NDArray[np.floating]]) -> bool:
    """Whether a column of numbers only labels the rows.

    The name has to say so too: days, cycles and years also count upwards, and they are inputs.
    """
    words = as_words(name)
    if not (is_unnamed(name) or _IDENTIFIER.fullmatch(words) or _COUNTER.fullmatch(words)):
        return False
    values = get_values()
    distinct = np.unique(values[np.isfinite(values)])
    if not len(distinct) or (distinct % 1).any():
        return False
    is_run = distinct[-1] - distinct[0] == len(distinct) - 1
    if len(distinct) <= _FEW_VALUES:
        return bool(is_unnamed(name) and is_run)
    return bool(is_run or not _COUNTER.fullmatch(words))
