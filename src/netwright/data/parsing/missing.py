"""Numbers such as -999 that a logger or a survey writes where it has no value."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from netwright.core.errors import DataError
from netwright.core.models.schema import Schema, both_precisions
from netwright.core.text import CellError, counted, listed, quoted
from netwright.data.parsing import names

# "auto", "none", codes for every column, or any of those by column, with ... for all others.
Missing = str | float | Sequence[float] | Mapping[Any, Any] | None
Codes = tuple[float, ...]
Role = Literal["input", "quantity", "class"]

# Runs of nines, sevens or eights, with the variants that surveys and Campbell loggers use.
_CUSTOMARY = re.compile(r"-?(99+(\.9+)?|99+[78]|777+|888+)|-(9\.9+|[67]999)")
# The ends of integer types; the air-quality loggers' -200; a DS18B20 that is unplugged.
_SPECIAL = {-200, -127, -32767, -32768, 32767, 65535, 1 - 2**31, -(2**31), 2**31 - 1, 2**32 - 1}
_FILL = 1e20  # From here on lie the fill values of netCDF, GIS rasters and SCPI instruments.
_MAX_AT_AN_END = 3  # As in 997, 998 and 999.
_FOLD = 64
_FEW_LEVELS = 10
_SHARED_BY = 3  # So many columns do not have one far negative value by chance.
_FAR = 10  # Times the range of the other values.
_LARGEST_DOUBTFUL = 1_000  # A larger round loss is taken for a loss.


@dataclass(frozen=True)
class Numbers:
    """A column in which to look for codes."""

    name: str
    values: NDArray[Any]
    role: Role = "input"
    is_suspect: bool = True  # False if `suspects` has ruled it out already.


def find(columns: Sequence[Numbers], missing: Missing, others: Sequence[str] = ()) -> list[Codes]:
    """Return each column's missing-value codes. `others` names the table's remaining columns."""
    given = _given(missing, [column.name for column in columns], others)
    free = {at: column for at, column in enumerate(columns) if given[at] is None}
    found = dict(zip(free, _detect(list(free.values())), strict=True))
    return [found[at] if codes is None else codes for at, codes in enumerate(given)]


def given_codes(missing: Missing, present: Sequence[str]) -> list[Codes]:
    """The codes that the user names for each column."""
    return [codes or () for codes in _given(missing, present, ())]


def amended(schema: Schema, targets: Sequence[str], missing: Missing) -> Schema:
    """A model's schema with more codes, or with none where the user says so."""

    def merged(own: Codes, more: Codes | None) -> Codes:
        return () if more == () else tuple(sorted({*own, *(more or ())}))

    used = [column.name for column in schema.columns]
    given = _given(missing, [*used, *targets], schema.names)
    columns = [
        replace(column, missing=merged(column.missing, more)) if column.kind == "number" else column
        for column, more in zip(schema.columns, given, strict=False)
    ]
    own = schema.target_missing or [()] * len(targets)
    of_targets = tuple(map(merged, own, given[len(used) :]))
    return replace(
        schema, columns=tuple(columns), target_missing=of_targets if any(of_targets) else ()
    )


def is_code(values: NDArray[Any], codes: Sequence[float]) -> NDArray[np.bool_]:
    """Which values are one of the codes, in double or in single precision."""
    found = np.zeros(values.shape, bool)
    for code in both_precisions(codes):
        found |= values == np.float64(code)
    return found


def notes(columns: Sequence[Numbers], codes: Sequence[Codes], *, whole: bool = True) -> list[str]:
    """A note for each code that occurs. Cells are counted only if the columns are `whole`."""
    counts: dict[float, dict[str, int]] = {}
    for column, own in zip(columns, codes, strict=True):
        for code in own:
            if count := int(is_code(column.values, [code]).sum()):
                counts.setdefault(code, {})[column.name] = count
    found = []
    for code, by_name in sorted(counts.items()):
        cells = f" in {counted(sum(by_name.values()), 'cell')} of" if whole else " in"
        found.append(
            f"{shown(code)} is read as missing{cells} {listed(list(by_name))}. If it is a real "
            "value, use `missing=none`."
        )
    return found


def refuse_in_recording(
    signals: Mapping[str, NDArray[Any]], missing: Missing, others: Sequence[str] = ()
) -> None:
    """Raise a CellError at the first missing-value code, since these signals can have no gaps."""
    columns = [Numbers(name, values) for name, values in signals.items()]
    for column, codes in zip(columns, find(columns, missing, others), strict=True):
        if len(places := np.flatnonzero(is_code(column.values, codes))):
            raise CellError(
                column.name,
                int(places[0]),
                f"{shown(_plain(column.values[places[0]]))} stands for a missing value, in "
                f"{counted(len(places), 'sample')}. Fill the gaps in, or split the recording "
                "there. If it is a real value, use `missing=none`.",
            )


def shown(code: float) -> str:
    return repr(float(code)).removesuffix(".0")


def may_be_code(value: float) -> bool:
    """A quick look at a column's least or largest value, which spares most the full treatment."""
    return _is_customary(value) or (value < 0 and float(value).is_integer())


def is_none(missing: Missing) -> bool:
    return missing is None or (isinstance(missing, str) and missing == "none")


def ends(values: NDArray[Any]) -> NDArray[Any]:
    """A column's extreme values, from each end up to the first that cannot be a code.

    Each is kept at most twice, which is enough to show that it repeats.
    """
    kept = []
    for end in (np.fmin, np.fmax):
        for _ in range(_MAX_AT_AN_END + 1):
            if not len(values) or np.isnan(value := end.reduce(values)):
                break
            is_end = values == value
            kept += [value] * min(int(is_end.sum()), 2)
            if not may_be_code(value):
                break
            values = values[~is_end]
    return np.array(kept, values.dtype)


def has_suspects(column: Numbers) -> bool:
    return column.is_suspect and any(suspects(column.values[:, None]))


def suspects(matrix: NDArray[Any]) -> list[bool]:
    """For each column, whether its least or largest value may be a code."""
    if matrix.dtype.kind == "b" or not matrix.size:
        return [False] * matrix.shape[1]
    if matrix.flags.c_contiguous and len(matrix) > 4 * _FOLD:
        # NumPy reduces a few long rows several times faster than many short ones.
        end = len(matrix) // _FOLD * _FOLD
        wide = matrix[:end].reshape(-1, _FOLD * matrix.shape[1])
        extremes = [each.reduce(wide).reshape(_FOLD, -1) for each in (np.fmin, np.fmax)]
        matrix = np.vstack([*extremes, matrix[end:]])
    both_ends = zip(np.fmin.reduce(matrix), np.fmax.reduce(matrix), strict=True)
    return [may_be_code(low) or may_be_code(high) for low, high in both_ends]


def _given(missing: Missing, present: Sequence[str], others: Sequence[str]) -> list[Codes | None]:
    """What the user says of each column; None leaves it to be found out."""
    if not isinstance(missing, Mapping):
        return [_read(missing)] * len(present)
    known = list(dict.fromkeys([*others, *present]))
    usual = _read(missing.get(..., "auto"))
    by_name = {
        known[at]: _read(codes)
        for key, codes in missing.items()
        if key is not ...
        for at in names.select([key], known)
    }
    return [by_name.get(name, usual) for name in present]


def _read(given: Any) -> Codes | None:
    if isinstance(given, str) and given in ("auto", "none"):
        return None if given == "auto" else ()
    try:
        codes = np.array(() if given is None else given, np.float64).reshape(-1)
    except (TypeError, ValueError):
        codes = np.array([np.inf])
    if np.isinf(codes).any() or isinstance(given, bool):
        raise DataError(f"`missing=` takes auto, none or numbers such as -999, not {given!r}")
    return tuple(np.unique(codes[~np.isnan(codes)]).tolist())


def _plain(value: Any) -> float:
    """The shortest number that reads as this one, so that a single-precision -99.9 stays -99.9."""
    return float(str(value)) if isinstance(value, np.float32) else float(value)


def _is_customary(value: float) -> bool:
    if not abs(value) > 9:
        return False
    value = _plain(value)
    if abs(value) >= _FILL:
        return bool(np.isfinite(value))
    return value in _SPECIAL or _CUSTOMARY.fullmatch(shown(value)) is not None


def _detect(columns: Sequence[Numbers]) -> list[Codes]:
    """A code is repeated, lies apart from all other values, and is customary or shared."""
    apart = [dict(_isolated(column)) for column in columns]
    repeated = [{value for value, count in each.items() if count > 1} for each in apart]
    n_columns = Counter(value for values in repeated for value in values)
    table = {
        value
        for column, values in zip(columns, repeated, strict=True)
        for value in values
        # An input loses nothing by a wrong guess, since the model sees which cells are missing.
        if _is_customary(value)
        or (column.role == "input" and _is_doubtful(value))
        or n_columns[value] >= _SHARED_BY
    }
    found = []
    for column, own, values in zip(columns, apart, repeated, strict=True):
        for value in sorted(values - table):
            if column.role == "quantity" and _is_doubtful(value):
                raise DataError(
                    f"the target {quoted(column.name)} is {shown(value)} in {own[value]:,} rows, "
                    'far below all its other values. If that means "missing", use '
                    f"`missing={shown(value)}`. If it is real, use `missing=none`."
                )
        # A sensor that has not failed yet will fail with the code that the others use.
        spread = {code for code in table - own.keys() if _would_be_isolated(code, column)}
        found.append(tuple(sorted((table & own.keys()) | spread)))
    return found


def _is_doubtful(value: float) -> bool:
    """Whether a value such as -1 or -500 could equally be a code or a real loss."""
    return -_LARGEST_DOUBTFUL <= value < 0


def _isolated(column: Numbers) -> Iterator[tuple[float, int]]:
    """The values at either end that look like codes and lie apart, each with its count."""
    values = column.values
    if not has_suspects(column):
        return
    levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    plain = levels.astype(np.float64)
    # Codes at one end would hide those at the other, so the most that may be codes go first.
    most_low, most_high = (_n_suspects(each) for each in (levels, levels[::-1]))
    choices = [(low, high) for low in range(most_low + 1) for high in range(most_high + 1)]
    for n_low, n_high in sorted(choices, key=sum, reverse=True):
        inner = slice(n_low, max(len(levels) - n_high, 0))
        outer = [*range(n_low), *range(inner.stop, len(levels))]
        if all(
            _lies_apart(_plain(levels[at]), counts[at], plain[inner], counts[inner], column.role)
            for at in outer
        ):
            yield from ((_plain(levels[at]), int(counts[at])) for at in outer)
            return


def _n_suspects(levels: NDArray[Any]) -> int:
    return len(list(takewhile(may_be_code, levels[:_MAX_AT_AN_END])))


def _lies_apart(
    value: float, count: int, levels: NDArray[np.float64], counts: NDArray[Any], role: Role
) -> bool:
    """Whether a value is too far from a column's other, sorted levels to be one of them."""
    if len(levels) < 2 or (role == "class" and not (_is_customary(value) and value != 99)):
        return False
    inwards = levels if value < levels[0] else levels[::-1]
    gap, span = abs(float(inwards[0]) - value), float(levels[-1]) - float(levels[0])
    if abs(value) >= _FILL:
        return gap > _FILL**0.5 * max(abs(float(levels[0])), abs(float(levels[-1])))
    if not _is_customary(value):
        return levels[0] >= 0 and len(levels) > _FEW_LEVELS and gap > _FAR * span
    if value > 0 and _are_prices(levels):
        return False
    is_impossible = value < 0 <= levels[0]
    if len(levels) <= _FEW_LEVELS:  # As in a designed experiment, whose levels are balanced.
        if value <= -999:
            return gap > 2 * span or (is_impossible and count < counts.mean() / 2)
        is_scale = (np.diff(levels) == 1).all()
        return gap > _FAR * span and bool(is_scale or value >= 9999 or count < counts.mean() / 2)
    if is_impossible:
        return value <= -999 or gap > inwards[len(levels) // 10] - inwards[0]
    # A long tail makes a far value likely, and a cap lies at the top.
    tail = abs(inwards[len(levels) // 4] - inwards[0])
    return gap > (2 if value < 0 else 5) * tail and gap > span / 2


def _are_prices(levels: NDArray[np.float64]) -> bool:
    """Among 199, 249 and 399, there is nothing odd about 999."""
    some = levels[-30:].tolist()
    return 2 * sum(shown(round(each, 2)).endswith("9") for each in some) > len(some)


def _would_be_isolated(code: float, column: Numbers) -> bool:
    if column.role == "class" or not _is_customary(code) or not len(column.values):
        return False
    low, high = (float(end.reduce(column.values)) for end in (np.fmin, np.fmax))
    return (code < 0 <= low) or max(low - code, code - high) > _FAR * (high - low) > 0
