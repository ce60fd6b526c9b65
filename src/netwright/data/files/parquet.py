"""Parquet files, folders and patterns as one table, for every route that reads them."""

import base64
import glob
import json
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import IO, Any, Self
from urllib.parse import unquote

import polars as pl

from netwright.core.errors import DataError
from netwright.core.files import FilePath
from netwright.core.text import listed, quoted
from netwright.data.parsing import zones
from netwright.data.parsing.names import check_names

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
_MAX_DIGITS = 38  # Of a decimal in Polars.
_ANY_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_ENVIRONMENT = threading.Lock()


class NotParquetError(DataError):
    """A file is of another format, or damaged."""

    def __init__(self, place: str) -> None:
        super().__init__(place)
        self.place = place  # The start of a message, which names the file if it has a path.

    def __str__(self) -> str:
        return f"{self.place}the Parquet file is cut short or damaged, or is of another format"


@contextmanager
def _any_zone() -> Iterator[None]:
    """Polars takes a zone such as +05:30 only while this variable is set."""
    with _ENVIRONMENT:
        before = os.environ.get(_ANY_ZONE)
        os.environ[_ANY_ZONE] = "1"
        try:
            yield
        finally:
            if before is None:
                del os.environ[_ANY_ZONE]
            else:
                os.environ[_ANY_ZONE] = before


@dataclass(frozen=True)
class ParquetFile:
    source: str | IO[bytes]
    has_offsets: bool = False  # Whether a time zone may be written as +05:30.
    index: tuple[str, ...] = ()  # Row labels that pandas saved.
    n_rows: int = 0
    stored: dict[str, Any] = field(default_factory=dict)  # The columns' types.
    keys: dict[str, Any] = field(default_factory=dict)  # What folders such as year=2024 stand for.

    @classmethod
    def open(cls, source: str | IO[bytes]) -> Self:
        with cls(source).reading():
            about = pl.read_parquet_metadata(source)
        arrow_types = base64.b64decode(about.get("ARROW:schema", ""))
        file = cls(source, re.search(rb"[-+]\d\d:?\d\d", arrow_types) is not None)
        with file.reading():
            scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
            stored, n_rows = dict(scan.collect_schema()), scan.select(pl.len()).collect().item()
        check_names(list(stored))
        labels = json.loads(about.get("pandas", "{}")).get("index_columns", [])
        index = [name for name in stored if name in labels or _UNNAMED_INDEX.fullmatch(name)]
        return replace(file, index=tuple(index), n_rows=n_rows, stored=stored)

    @property
    def types(self) -> dict[str, Any]:
        """Those of the columns as they are read."""
        keys = pl.DataFrame([self.keys]).schema if self.keys else {}
        return {name: _as_read(kind) for name, kind in self.stored.items()} | dict(keys)

    def rows(self, start: int, length: int, types: pl.Schema) -> pl.DataFrame:
        """These columns of a run of rows."""
        length = min(length, self.n_rows - start)
        stored = [name for name in types if name in self.stored]
        wide = [name for name in stored if _is_wide(self.stored[name])]
        with self.reading():
            scan = pl.scan_parquet(self.source, glob=False, hive_partitioning=False)
            narrow = pl.selectors.by_name([name for name in stored if name not in wide])
            in_utc = pl.selectors.datetime(time_zone="*").dt.convert_time_zone("UTC")
            columns = scan.slice(start, length).select(narrow).with_columns(in_utc).collect()
        keys = [pl.Series(name, [key]).new_from_index(0, length) for name, key in self.keys.items()]
        decimals = [self._wide_decimals(name, start, length) for name in wide]
        return pl.DataFrame([*columns, *keys, *decimals])[types.names()].cast(types)

    @contextmanager
    def reading(self) -> Iterator[None]:
        if not isinstance(self.source, str):
            self.source.seek(0)
        try:
            with _any_zone() if self.has_offsets else nullcontext():
                yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            place = f"{self.source}: " if isinstance(self.source, str) else ""
            if isinstance(error, pl.exceptions.DuplicateError):
                raise DataError(f"{place}two columns have one name. Rename one.") from None
            raise NotParquetError(place) from None

    def _wide_decimals(self, name: str, start: int, length: int) -> pl.Series:
        try:
            from pyarrow import parquet
        except ImportError:
            raise DataError(
                f"column {quoted(name)} is a decimal256 of over {_MAX_DIGITS} digits, which only "
                "pyarrow reads. Install pyarrow, or save the column as a double."
            ) from None
        file, parts = parquet.ParquetFile(self.source), []
        for group in range(file.num_row_groups):
            size = file.metadata.row_group(group).num_rows
            if -length < start < size:
                cells = file.read_row_group(group, [name])[name][max(start, 0) : start + length]
                parts.append(pl.Series(name, cells.cast("float64")))
            start -= size
        return pl.concat(parts)


def _is_wide(kind: Any) -> bool:
    return isinstance(kind, pl.Decimal) and (kind.precision or 0) > _MAX_DIGITS


def _as_read(kind: Any) -> Any:
    if isinstance(kind, pl.Datetime) and kind.time_zone and not zones.is_known(kind.time_zone):
        return pl.Datetime(kind.time_unit, "UTC")
    return pl.Float64 if _is_wide(kind) else kind


def is_several(path: FilePath) -> bool:
    """Whether a path is a folder, or a pattern such as part-*.parquet."""
    return Path(path).is_dir() or ("*" in os.fspath(path) and not Path(path).exists())


def open_all(given: FilePath) -> list[ParquetFile]:
    """The files that a path, folder or pattern stands for, each with its folders' columns."""
    root = Path(given).absolute()  # Workers have folders of their own.
    if root.is_dir():
        paths = [each for each in root.rglob("*") if not _is_hidden(each.relative_to(root))]
    elif root.exists():
        root, paths = root.parent, [root]
    else:
        root = Path(*takewhile(lambda part: not glob.has_magic(part), Path(given).parts)).absolute()
        paths = [Path(each).absolute() for each in glob.glob(os.fspath(given), recursive=True)]  # noqa: PTH207
    paths = sorted(filter(Path.is_file, paths), key=_in_natural_order)
    if not paths:
        raise DataError(f"{given}: there is no such Parquet file, or the directory holds none")
    try:
        files = [ParquetFile.open(str(path)) for path in paths]
    except NotParquetError as error:
        if not Path(given).is_dir():
            raise
        raise DataError(f"{given} is a directory, so all its files are read. {error}") from None
    keys = _typed([_keys(path.relative_to(root)) for path in paths])
    # Polars also stores the keys in the files.
    return [
        replace(file, keys={name: key for name, key in own.items() if name not in file.stored})
        for file, own in zip(files, keys, strict=True)
    ]


def common_types(files: Sequence[ParquetFile]) -> pl.Schema:
    """The columns of all the files, less any row labels that only some have."""
    labels = {name for file in files for name in file.index}
    partial = {name for name in labels if any(name not in file.stored for file in files)}
    empties = [pl.DataFrame(schema=file.types).drop(partial, strict=False) for file in files]
    for file, empty in zip(files, empties, strict=True):
        if odd := sorted(set(empty.columns) ^ set(empties[0].columns)):
            raise DataError(
                f"{file.source} and {files[0].source} differ in their columns: {listed(odd)}"
            )
    zoned = pl.selectors.datetime(time_zone="*")
    if any(each.select(zoned).schema != empties[0].select(zoned).schema for each in empties):
        empties = [each.with_columns(zoned.dt.convert_time_zone("UTC")) for each in empties]
    try:
        return pl.concat(empties, how="diagonal_relaxed").schema
    except pl.exceptions.PolarsError as error:
        raise DataError(f"the files disagree on a column's type: {error}") from None


def _is_hidden(path: Path) -> bool:
    """As are the notes that Spark and Dask leave, such as _SUCCESS."""
    return any(part.startswith((".", "_")) for part in path.parts)


def _in_natural_order(path: Path) -> list[Any]:
    """So that part.10 follows part.9."""
    return [int(word) if at % 2 else word for at, word in enumerate(re.split(r"(\d+)", str(path)))]


def _keys(path: Path) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in path.parent.parts if "=" in folder)
    return {unquote(name): None if key == _NULL_KEY else unquote(key) for name, key in pairs}


def _typed(keys: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The keys of all files, as numbers wherever all of a name's are."""
    for name in {name for own in keys for name in own}:
        holders = [own for own in keys if own.get(name) is not None]
        for kind, pattern in ((int, r"-?(0|[1-9]\d{0,17})"), (float, r"-?(0|[1-9]\d*)(\.\d+)?")):
            if all(re.fullmatch(pattern, own[name]) for own in holders):
                for own in holders:
                    own[name] = kind(own[name])
                break
    return keys
