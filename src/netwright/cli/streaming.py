"""`netwright fit` on Parquet files that are read in blocks and never loaded whole."""

from pathlib import Path
from typing import Any

import polars as pl

from netwright.cli.groups import ColumnRoles
from netwright.core.errors import DataError
from netwright.data import FileOptions, read_table
from netwright.data.files import parquet
from netwright.data.files.reading import plain_numbers
from netwright.data.parsing import missing as codes
from netwright.data.parsing import names, numbers, targets

_MAX_CELLS = 2**26  # Half a gigabyte, of which a fit in memory holds several copies.


def is_advised(data: str) -> bool:
    """Whether the data is a folder, a pattern such as *.parquet, or a large Parquet file."""
    if parquet.is_several(data):
        return True
    if not Path(data).is_file():
        return False
    try:
        file = parquet.ParquetFile.open(data)
    except DataError:
        return False  # The usual reader takes other formats, and says what is wrong with this one.
    return file.n_rows * len(file.stored) > _MAX_CELLS


class ParquetFiles:
    """Parquet files to stream, with the targets, task and column roles of the fit."""

    def __init__(
        self, data: str, target: list[str], roles: ColumnRoles, reading: FileOptions
    ) -> None:
        from netwright.fitting.streaming.frames import ParquetFrames
        from netwright.fitting.streaming.survey import tally

        self._roles, self._reading, self._frames = roles, reading, ParquetFrames([data])
        self.files, self.n_rows = self._frames.files, self._frames.n_rows
        task, columns = roles.task, self._frames.empty.columns
        self._targets = list(dict.fromkeys(columns[at] for at in names.select(target, columns)))
        self._labels = [columns[at] for at in names.select(roles.categorical, columns)]
        if task is None and set(self._targets) & set(self._labels):
            task = "classification"
        values = self._frames.head(self._targets)
        if task is None and values.width == 1 and values.n_unique() < values.height / 2:
            # The head of a sorted table shows too few of its values.
            ((name, counts),) = tally(self._frames, self._targets, None).items()
            ordered = counts.sort("label")
            twice = pl.col("label").repeat_by(pl.col("count").clip(1, 2)).explode()  # If repeated.
            values = ordered.select(twice.alias(name))
        role: codes.Role = "class" if task == "classification" else "quantity"
        found = codes.find(
            [codes.Numbers(c.name, plain_numbers(c), role) for c in values],
            reading.missing,
            columns,
        )
        for name, own in zip(values.columns, found, strict=True):
            values = values.filter(~codes.is_code(plain_numbers(values[name]), own))
        self.task = targets.read(values, numbers.Notation(), task)[1]

    @property
    def y(self) -> str | list[str]:
        return self._targets if len(self._targets) > 1 else self._targets[0]

    @property
    def arguments(self) -> dict[str, Any]:
        """The fit's arguments that describe the columns, since the fit reads the files itself."""
        return {
            "categorical": [name for name in self._labels if name not in self._targets],
            "ignore": self._roles.ignore,
            "missing": self._reading.missing,
        }

    def extras(self, validation_data: str | None) -> dict[str, Any]:
        """The keyword arguments of `fit_table` other than X and y."""
        extras = {"groups": self._roles.group or None}
        if validation_data is None:
            return extras
        rows = read_table(validation_data, **vars(self._reading.for_another_file()))
        names.select(self._targets, rows.columns)
        return extras | {"X_val": rows, "y_val": rows[self.y]}
