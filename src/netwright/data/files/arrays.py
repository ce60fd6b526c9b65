"""MATLAB and ARFF files, which SciPy reads whole."""

import io
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import takewhile
from typing import IO, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from netwright.core.errors import DataError
from netwright.core.text import listed
from netwright.data.parsing import names

_TOKEN = r"<\d+>"
_AWKWARD = re.compile(
    r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|(?<![^\s,{])[^\s,{}]*[^\0-;=-~][^\s,{}]*"""
)


def read_matlab(file: IO[bytes], expected: Collection[str]) -> tuple[pl.DataFrame, list[str]]:
    """The variables of one length as columns, and notes.

    The length is that of the `expected` columns, or else the one that holds the most cells.
    """
    from scipy.io import matlab

    try:
        content = matlab.loadmat(io.BytesIO(file.read()), simplify_cells=True)
    except (matlab.MatReadError, OSError, ValueError, TypeError, IndexError, zlib.error):
        raise DataError("the MATLAB file is cut short or damaged") from None
    variables = dict(_leaves({k: v for k, v in content.items() if not k.startswith("__")}))
    arrays = {name: value for name, value in variables.items() if _is_tabular(value)}
    if not arrays:
        raise DataError(
            "the MATLAB file holds no vector or matrix of real numbers. Objects such as a table, "
            "timeseries or iddata cannot be read: save their columns, or use writetable."
        )
    last_parts = [name.rpartition(".")[2] for name in arrays]
    short = dict(
        zip(arrays, last_parts if len(set(last_parts)) == len(arrays) else arrays, strict=True)
    )
    vectors = {len(value) for value in arrays.values() if value.ndim == 1}
    by_length: dict[int, dict[str, list[pl.Series]]] = defaultdict(dict)
    for name, value in arrays.items():
        shared = [n for n in value.shape if n in vectors]
        length = shared[0] if len(shared) == 1 else max(value.shape)
        by_length[length][name] = _columns(short[name], value if len(value) == length else value.T)
    wanted = names.typed(list(expected))

    def merit(length: int) -> tuple[int, int]:
        present = [each.name for columns in by_length[length].values() for each in columns]
        return sum(names.find(name, present) is not None for name in wanted), length * len(present)

    chosen = by_length[max(by_length, key=merit)]
    columns = [column for each in chosen.values() for column in each]
    names.check_names([column.name for column in columns])
    others = [name for name in variables if name not in chosen]
    note = f"Left out {listed(others)}: not columns of {len(columns[0]):,} rows."
    return pl.DataFrame(columns), [note] if others else []


def _leaves(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _is_tabular(value: Any) -> bool:
    if type(value) is not np.ndarray or value.ndim not in (1, 2) or value.size < 2:
        return False
    if value.dtype.kind == "O":
        return all(isinstance(cell, str) or not np.size(cell) for cell in value.flat)
    return value.dtype.kind in "biufU"


def _columns(name: str, values: NDArray[Any]) -> list[pl.Series]:
    if values.ndim == 2:
        return [_columns(f"{name}{at}", each)[0] for at, each in enumerate(values.T, 1)]
    if values.dtype.kind in "biuf":
        return [pl.Series(name, values.astype(np.float64), nan_to_null=True)]
    cells = [cell.strip() if isinstance(cell, str) else None for cell in values.tolist()]
    return [pl.Series(name, cells, pl.String)]


def read_arff(text: str) -> pl.DataFrame:
    """Nominal attributes become categories, whatever their labels look like."""
    from scipy.io import arff

    plain, words, free_text = _simplified(text.removeprefix("\ufeff"))
    try:
        records, about = arff.loadarff(io.StringIO(plain))
    except (arff.ArffError, NotImplementedError, ValueError, IndexError, StopIteration) as error:
        reason = re.sub(_TOKEN, lambda token: words[token[0]], str(error).strip())
        raise DataError(
            f"the ARFF file cannot be read ({reason or 'a row is short, or it ends early'}). "
            "Sparse and relational files are not supported: save the table as CSV."
        ) from None
    columns = []
    for name, kind in zip(about.names(), about.types(), strict=True):
        title = words.get(name, name)
        if kind == "numeric":
            columns.append(pl.Series(title, records[name].astype(np.float64), nan_to_null=True))
        elif kind == "nominal":
            labels = pl.Series(title, records[name].astype(str)).replace(words | {"?": None})
            columns.append(labels if name in free_text else labels.cast(pl.Categorical))
        else:
            raise DataError(f"the ARFF attribute {title!r} is {kind}. Save the table as CSV.")
    return pl.DataFrame(columns)


def _simplified(text: str) -> tuple[str, dict[str, str], list[str]]:
    """The file in the part of ARFF that SciPy reads: no quotes, accents, strings or dates.

    Also the words that tokens now stand for, and the attributes that were strings or dates.
    """
    tokens: dict[str, str] = {}

    def token(found: re.Match[str]) -> str:
        word = re.sub(r"\\(.)", r"\1", found[0][1:-1]) if found[0][0] in "'\"" else found[0]
        return (
            word
            if re.fullmatch(r"[\w.+?-]+", word, re.A)
            else tokens.setdefault(word, f"<{len(tokens)}>")
        )

    lines = (line.strip() for line in text.split("\n"))
    lines = (_AWKWARD.sub(token, line) for line in lines if line and not line.startswith("%"))
    header = list(takewhile(lambda line: line.lower() != "@data", lines))
    rows = [re.split(r"\s*,\s*|\s+", line) for line in lines]
    attributes = [
        line.replace("{", " {").split(None, 2)
        for line in header
        if line.lower().startswith("@attribute")
    ]
    declared, free_text = ["@relation table"], []
    for at, (_, name, *kind) in enumerate(attributes):
        if re.match(r"(?i)string|date", "".join(kind)):
            kind = ["{" + ",".join({row[at] for row in rows if at < len(row)}) + "}"]
            free_text.append(name)
        declared.append(f"@attribute {name} {''.join(''.join(kind).split())}")
    plain = "\n".join([*declared, "@data", *map(",".join, rows)])
    return plain, {token: word for word, token in tokens.items()}, free_text
