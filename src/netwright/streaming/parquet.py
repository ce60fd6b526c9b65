"""Parquet files as one table in parts. PyArrow reads them, as it holds no whole row group."""

import contextlib
import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from netwright.base.errors import DataError
from netwright.base.files import FilePath
from netwright.data.messages import CellError, listed
from netwright.data.names import check_names
from netwright.streaming.frames import BLOCK_CELLS, Frames, Part, T

_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")  # Row labels that pandas saved.


@contextlib.contextmanager
def _opened(path: str) -> Iterator[pq.ParquetFile]:
    with Path(path).open("rb") as file:
        try:
            yield pq.ParquetFile(file, buffer_size=2**18, pre_buffer=False)
        except (pa.ArrowException, OSError):
            raise DataError(
                f"{path}: only Parquet files can be streamed, and this is not one, or is damaged"
            ) from None


@dataclass(frozen=True)
class _RowGroups:
    path: str
    constants: dict[str, Any]  # Columns that folders such as year=2024 stand for.
    groups: range
    first_row: int
    types: pl.Schema

    def frames(self) -> Iterator[pl.DataFrame]:
        stored = [name for name in self.types if name not in self.constants]
        length = max(BLOCK_CELLS // 2 // len(self.types), 1)  # Reading makes several copies.
        with _opened(self.path) as file:
            # With no stored column wanted, any one will give the number of rows.
            wanted = stored or file.schema_arrow.names[:1]
            for batch in file.iter_batches(length, self.groups, wanted, use_threads=False):
                yield (
                    _with_constants(batch, self.constants)
                    .select(self.types.names())
                    .cast(self.types)
                )
        pa.default_memory_pool().release_unused()

    def locate(self, error: CellError, offset: int) -> str:
        return error.at(f"{self.path}, row {self.first_row + offset + error.position + 1}")


def _with_constants(rows: Any, constants: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(rows).with_columns(
        pl.lit(value).alias(name) for name, value in constants.items()
    )


def _in_natural_order(path: str) -> list[Any]:
    """So that part.10 follows part.9."""
    return [int(word) if at % 2 else word for at, word in enumerate(re.split(r"(\d+)", path))]


def _listing(given: FilePath) -> dict[str, dict[str, Any]]:
    """The files that a path, folder or pattern stands for, each with its folders' columns."""
    path = Path(given).absolute()  # Workers have folders of their own.
    if path.is_dir():
        from pyarrow import dataset

        # A schema of its own keeps it from opening any file.
        files = dataset.dataset(path, format="parquet", schema=pa.schema([])).files
        found: dict[str, dict[str, Any]] = {name: {} for name in files}
        try:
            for name in files:
                with _opened(name):
                    pass
        except DataError as error:
            raise DataError(f"{given} is a directory, so all its files are read. {error}") from None
        if files:
            for part in dataset.dataset(path, partitioning="hive").get_fragments():
                found[part.path] = dataset.get_partition_keys(part.partition_expression)
    else:
        files = [path] if path.exists() else glob.glob(os.fspath(given), recursive=True)  # noqa: PTH207
        found = {str(Path(name).absolute()): {} for name in files}
    if not found:
        raise DataError(f"{given}: there is no such Parquet file, or the directory holds none")
    return {name: found[name] for name in sorted(found, key=_in_natural_order)}


class ParquetFrames(Frames):
    def __init__(self, paths: Sequence[FilePath]) -> None:
        self.files = {name: keys for path in paths for name, keys in _listing(path).items()}
        self._sizes, empties = {}, dict[str, pl.DataFrame]()
        for path, constants in self.files.items():
            with _opened(path) as file:
                about = file.metadata
                self._sizes[path] = [
                    about.row_group(n).num_rows for n in range(about.num_row_groups)
                ]
                stored = [name for name in file.schema_arrow.names if not _INDEX.fullmatch(name)]
                check_names(stored)
                empty = file.schema_arrow.empty_table().select(stored)
            empties[path] = _with_constants(empty, constants)
        (first, like), *_ = empties.items()
        for path, empty in empties.items():
            if odd := sorted(set(empty.columns) ^ set(like.columns)):
                raise DataError(f"{path} and {first} differ in their columns: {listed(odd)}")
        try:
            self.empty = pl.concat(empties.values(), how="diagonal_relaxed")
        except pl.exceptions.PolarsError as error:
            raise DataError(f"the files disagree on a column's type: {error}") from None
        self.n_rows = sum(map(sum, self._sizes.values()))

    def parts(self, columns: Sequence[str], client: Any = None) -> Iterator[Part]:
        types = self.empty.select(columns).schema
        for path, sizes in self._sizes.items():
            start = first_row = n_rows = 0
            for end, size in enumerate(sizes, 1):
                n_rows += size
                if n_rows * self.empty.width >= BLOCK_CELLS or end == len(sizes):
                    yield _RowGroups(path, self.files[path], range(start, end), first_row, types)
                    start, first_row, n_rows = end, first_row + n_rows, 0

    def submit(self, work: Callable[[Part], T], columns: Sequence[str], client: Any) -> list[Any]:
        return list(client.map(work, list(self.parts(columns)), pure=False, key="netwright_read"))
