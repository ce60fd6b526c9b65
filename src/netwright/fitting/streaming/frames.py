"""Parquet files or a Dask frame as a table in parts, to be read here or on a worker."""

import functools
import itertools
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import polars as pl

from netwright.core.errors import DataError
from netwright.core.files import FilePath
from netwright.core.text import CellError
from netwright.data.files import parquet
from netwright.data.parsing import zones
from netwright.data.parsing.names import check_names

T = TypeVar("T")

BLOCK_CELLS = 2**21  # What is held at once, at each step from a file to the engine.
_HEAD_ROWS = 10_000
_BLOCKS_IN_A_PART = 4


class Part(Protocol):
    def frames(self) -> Iterator[pl.DataFrame]: ...

    def locate(self, error: CellError, offset: int) -> str:
        """The message for a fault in the frame that begins at that row of the part."""


class Frames(ABC):
    empty: pl.DataFrame  # The columns and their types.
    labels: Sequence[str] = ()  # Columns that are declared to be categories, whatever they hold.

    @abstractmethod
    def parts(self, columns: Sequence[str], client: Any = None) -> Iterator[Part]:
        """The parts in order, for this process to read."""

    @abstractmethod
    def submit(self, work: Callable[[Part], T], columns: Sequence[str], client: Any) -> list[Any]:
        """Futures of the work on each part."""

    def whole(self, most_rows: int, client: Any = None) -> pl.DataFrame | None:
        """Every row, unless there are none or more than that many."""
        frames, n_rows = [], 0
        for part in self.parts(self.empty.columns, client):
            for frame in part.frames():
                frames.append(frame)
                if (n_rows := n_rows + frame.height) > most_rows:
                    return None
        return pl.concat(frames, how="vertical_relaxed") if n_rows else None

    def head(self, columns: Sequence[str], client: Any = None) -> pl.DataFrame:
        frames, n_rows = [], 0
        for frame in itertools.chain.from_iterable(p.frames() for p in self.parts(columns, client)):
            frames.append(frame.head(_HEAD_ROWS - n_rows))
            n_rows += frames[-1].height
            if n_rows == _HEAD_ROWS or n_rows * len(columns) > BLOCK_CELLS:
                break
        if not n_rows:
            raise DataError("the table has no rows")
        return pl.concat(frames, how="vertical_relaxed")


def _in_polars(rows: Any) -> pl.DataFrame:
    """A pandas frame, with zones such as +05:30, which Polars refuses, taken to UTC."""
    zoned = rows.select_dtypes("datetimetz")
    odd = [name for name in zoned if not zones.is_known(str(zoned[name].dt.tz))]
    return pl.from_pandas(rows.assign(**{name: zoned[name].dt.tz_convert("UTC") for name in odd}))


@dataclass(frozen=True)
class _DaskPart:
    rows: Any  # A pandas frame.
    number: int

    def frames(self) -> Iterator[pl.DataFrame]:
        length = max(BLOCK_CELLS // self.rows.shape[1], 1)
        for start in range(0, len(self.rows), length):
            yield _in_polars(self.rows.iloc[start : start + length])

    def locate(self, error: CellError, offset: int) -> str:
        return error.at(f"partition {self.number}, row {offset + error.position} (counting from 0)")


def _on_partition(work: Callable[[Part], T], rows: Any, number: int) -> T:
    return work(_DaskPart(rows, number))


class DaskFrames(Frames):
    def __init__(self, frame: Any) -> None:
        check_names([str(name) for name in frame.columns])
        self._frame = frame.rename(columns={name: str(name) for name in frame.columns})
        types = self._frame.dtypes.items()
        self.labels = [name for name, kind in types if kind.name == "category"]
        from dask.dataframe.utils import make_meta

        no_rows = make_meta(self._frame)
        self.empty = _in_polars(no_rows.astype(dict.fromkeys(self.labels, "string")))

    def parts(self, columns: Sequence[str], client: Any = None) -> Iterator[Part]:
        for number, rows in enumerate(self._frame[list(columns)].to_delayed()):
            yield _DaskPart(rows.compute(scheduler=client), number)

    def submit(self, work: Callable[[Part], T], columns: Sequence[str], client: Any) -> list[Any]:
        import dask

        task, name = dask.delayed(functools.partial(_on_partition, work)), uuid.uuid4().hex
        tasks = [
            task(rows, number, dask_key_name=(f"netwright_read-{name}", number))
            for number, rows in enumerate(self._frame[list(columns)].to_delayed())
        ]
        return list(client.compute(tasks))


@dataclass(frozen=True)
class _ParquetPart:
    file: parquet.ParquetFile
    starts: range  # Of its blocks.
    types: pl.Schema

    def frames(self) -> Iterator[pl.DataFrame]:
        for start in self.starts:
            yield self.file.rows(start, self.starts.step, self.types)

    def locate(self, error: CellError, offset: int) -> str:
        return error.at(f"{self.file.source}, row {self.starts[0] + offset + error.position + 1}")


class ParquetFrames(Frames):
    def __init__(self, paths: Sequence[FilePath]) -> None:
        try:
            files = [file for path in paths for file in parquet.open_all(path)]
        except parquet.NotParquetError as error:
            raise DataError(
                f"{error.place}only Parquet files can be streamed, and this is not one, or is "
                "damaged"
            ) from None
        self.files = {str(file.source): file for file in files}
        labels = {name for file in files for name in file.index}
        self.empty = pl.DataFrame(schema=parquet.common_types(files)).drop(labels, strict=False)
        self.n_rows = sum(file.n_rows for file in self.files.values())

    def whole(self, most_rows: int, client: Any = None) -> pl.DataFrame | None:
        return super().whole(most_rows) if self.n_rows <= most_rows else None

    def parts(self, columns: Sequence[str], client: Any = None) -> Iterator[Part]:
        types = self.empty.select(columns).schema
        length = max(BLOCK_CELLS // 2 // len(types), 1)  # Reading makes several copies.
        for file in self.files.values():
            starts = range(0, file.n_rows, length)
            for at in range(0, len(starts), _BLOCKS_IN_A_PART):
                yield _ParquetPart(file, starts[at : at + _BLOCKS_IN_A_PART], types)

    def submit(self, work: Callable[[Part], T], columns: Sequence[str], client: Any) -> list[Any]:
        return list(client.map(work, list(self.parts(columns)), pure=False, key="netwright_read"))
