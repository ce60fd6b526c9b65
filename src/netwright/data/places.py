"""Places to visit, from a table of coordinates, a table of distances or a TSPLIB file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.spatial.distance import cdist

from netwright.core.arrays import Doubles, first_true
from netwright.core.errors import DataError
from netwright.core.files import FilePath
from netwright.core.models.spellings import folded, tidied
from netwright.core.text import CellError, counted, listed, quoted
from netwright.data.files import layout, totals
from netwright.data.files.options import FileOptions
from netwright.data.files.reading import load_table
from netwright.data.files.table import Table
from netwright.data.files.tsplib import read_tsplib
from netwright.data.parsing import categories, names, numbers
from netwright.optimize.routes import check_city_count

EARTH_RADIUS_KM = 6371.0088

_AXES = {
    **dict.fromkeys(("lat", "latitude"), "latitude"),
    **dict.fromkeys(("lon", "lng", "long", "longitude"), "longitude"),
    "x": "x",
    "easting": "x",
    "y": "y",
    "northing": "y",
    "z": "z",
}
_MAP_ORDER = {"longitude": 0, "x": 0, "latitude": 1, "y": 1}


@dataclass(frozen=True)
class Places:
    """`distances[i, j]` is the cost from `labels[i]` to `labels[j]`, and inf if there is no way."""

    labels: list[str]
    distances: Doubles
    notes: tuple[str, ...] = ()  # What was skipped or guessed.
    coordinates: Doubles | None = None  # Two for each place, if the file gives a map.
    axes: tuple[str, ...] = ("x", "y")

    def position(self, label: str) -> int:
        """Where the place with this label is, whatever its case and padding."""
        position = names.find(label, self.labels)
        if position is None:
            raise DataError(f"there is no place {quoted(label)} among {listed(self.labels)}")
        return position


def read_places(
    path: FilePath,
    *,
    coordinates: Sequence[str] = (),
    label: str | None = None,
    options: FileOptions | None = None,
) -> Places:
    """Read the places of a tour, and the distances between them.

    Parameters
    ----------
    path : str or path
        A TSPLIB file, whose name ends in .tsp or .atsp, or a table. A table is read as a distance
        matrix if it has a column for each row, and otherwise as coordinates.
    coordinates : sequence of str, optional
        The columns that hold the coordinates.
    label : str, optional
        The column that names the places, in a table of coordinates.
    options : FileOptions, optional
        How to read the table.

    Returns
    -------
    Places
        The `labels`, the matrix of `distances`, and any `coordinates`.
    """
    if str(path).lower().removesuffix(".gz").endswith((".tsp", ".atsp")):
        if coordinates or label or options not in (None, FileOptions()):
            raise DataError(f"{path} is a TSPLIB file, so leave out the options for tables")
        problem = read_tsplib(path)
        places = Places(_counting(len(problem.distances)), problem.distances)
        return _on_map(places, problem.coordinates, problem.axes)

    table = load_table(path, options, [*coordinates, *([label] if label else [])])
    check_city_count(table.frame.height)
    if not coordinates and not label and (matrix := _as_matrix(table)):
        return _from_matrix(*matrix)
    return _from_coordinates(table, coordinates, label)


def _counting(count: int) -> list[str]:
    return [str(number + 1) for number in range(count)]


def _texts(column: pl.Series) -> list[str]:
    return [tidied(cell or "") for cell in categories.as_labels(column)]


def _numbers(table: Table) -> tuple[Table, Doubles]:
    """Every column as numbers, with NaN for an empty cell."""
    columns = []
    with table.located():
        for column in table.frame:
            values, unit = numbers.read(column.cast(pl.String), table.notation)
            table = table.noting(*numbers.unit_notes(column.name, unit))
            columns.append(values.to_numpy())
    return table, np.column_stack(columns)


def _as_matrix(table: Table) -> tuple[Table, list[str]] | None:
    """The cells of a table of distances, columns in the order of rows, and the places' labels."""
    frame = table.frame
    labels, headings = _texts(frame[:, 0]), frame.columns
    if frame.width == frame.height > 2 and headings[0] == "column1":
        top = _texts(pl.concat([column.head(1).cast(pl.String) for column in frame]))
        if top == labels and not top[0] and all(top[1:]):  # Places that are numbers, not names.
            rest = replace(table, frame=frame[1:, 1:], rows=table.rows[1:], notes=())
            return rest, labels[1:]
    side = next((column for column in frame if _names_columns(column, headings)), None)
    if side is not None:
        return _in_order_of_rows(table.drop([side.name]), _texts(side))
    if frame.width == frame.height and not any(map(_axis, headings)):
        diagonal = [column.cast(pl.String)[at] for at, column in enumerate(frame)]
        if all(re.fullmatch(r"[-–0.,]*", cell or "") for cell in diagonal):
            return table, _counting(frame.height) if headings[0] == "column1" else headings
    return None


def _names_columns(column: pl.Series, headings: list[str]) -> bool:
    """Whether most cells of a column are the headings of other columns."""
    if 2 * len(headings) <= len(column) or not column.count():
        return False
    others = {folded(name) for name in headings if name != column.name}
    return 2 * len(others.intersection(map(folded, _texts(column)))) > len(column)


def _in_order_of_rows(table: Table, labels: list[str]) -> tuple[Table, list[str]]:
    spare = {folded(name): name for name in table.frame.columns}
    advice = "A table of distances has the same names down the side and along the top."
    columns = []
    for label in labels:
        if folded(label) not in spare:
            raise DataError(f"{table.source}: {quoted(label)} has no column of its own. {advice}")
        columns.append(spare.pop(folded(label)))
    for name in spare.values():
        if any(map(layout.is_figure, _texts(table.frame[name]))):
            raise DataError(f"{table.source}: the column {quoted(name)} has no row. {advice}")
        table = table.noting(f"Left out {quoted(name)}: it holds no distances.")
    return replace(table, frame=table.frame[columns]), labels


def _from_matrix(table: Table, labels: list[str]) -> Places:
    # What stands on the diagonal, such as an x, is not read.
    off_diagonal = [c.clone().scatter(at, None) for at, c in enumerate(table.frame)]
    table, distances = _numbers(replace(table, frame=pl.DataFrame(off_diagonal)))
    if (at := first_true(distances < 0)) is not None:
        row, column = divmod(at, distances.shape[1])
        with table.located():
            raise CellError(table.frame.columns[column], row, "a distance cannot be negative.")
    empty = np.isnan(distances)
    below = np.tri(len(labels), k=-1, dtype=np.bool_)
    if len(labels) > 1 and (empty[below].all() or empty[below.T].all()):
        distances = np.fmin(distances, distances.T)
        table = table.noting("Half of the table is empty, so each distance holds both ways.")
    np.fill_diagonal(distances, 0)
    if n_gaps := int(np.isnan(distances).sum()):
        table = table.noting(f"Took {counted(n_gaps, 'empty cell')} as steps that are not allowed.")
    table = table.noting("Read the table as the cost from each row to each column.")
    return Places(labels, np.fmin(distances, np.inf), table.notes)


def _axis(name: str) -> str | None:
    """The coordinate that a name such as "Lat", "x_mm" or "Pos Y" stands for."""
    axes = [_AXES[word] for word in re.findall(r"[^\W_]+", folded(name)) if word in _AXES]
    return axes[0] if len(axes) == 1 else None


def _from_coordinates(table: Table, coordinates: Sequence[str], label: str | None) -> Places:
    label_columns = table.select(label)
    columns = table.select(coordinates) or _coordinate_columns(table.drop(label_columns))
    if all(map(layout.is_figure, columns)):
        raise DataError(
            f"{table.source}: the first row looks like a place. Put a header above it, such as "
            "name,x,y or name,latitude,longitude."
        )
    chosen, points = _numbers(replace(table, frame=table.frame[columns]))
    axes = [_axis(name) for name in columns]
    on_earth = sorted(map(str, axes)) == ["latitude", "longitude"]
    limits = [(90 if axis == "latitude" else 360) if on_earth else 1e100 for axis in axes]
    with table.located():
        totals.refuse_sums(pl.DataFrame(points, schema=columns, orient="row"))
        if (cell := first_true(~(np.abs(points) <= limits))) is not None:
            row, at = divmod(cell, len(axes))
            problem = f"it must be a number from {-limits[at]:g} to {limits[at]:g}."
            raise CellError(columns[at], row, problem)
    if on_earth:
        distances = _great_circles(
            points[:, axes.index("latitude")], points[:, axes.index("longitude")]
        )
    else:
        distances = cdist(points, points)
    kind = "kilometres over the Earth" if on_earth else "straight lines"
    chosen = chosen.noting(f"Distances are {kind}, from {listed(columns)}.")
    others = label_columns or _label_columns(table, columns)
    labels = _labels(table, others, required=bool(label_columns))
    return _on_map(Places(labels, distances, chosen.notes), points, columns)


def _on_map(places: Places, points: Doubles | None, columns: Sequence[str]) -> Places:
    """East runs across a map, and north up."""
    if points is None or len(columns) < 2:
        return places
    plane = np.argsort([_MAP_ORDER.get(_axis(name) or "", 2) for name in columns], kind="stable")[
        :2
    ]
    return replace(places, coordinates=points[:, plane], axes=tuple(columns[at] for at in plane))


def _coordinate_columns(table: Table) -> list[str]:
    named = [name for name in table.frame.columns if _axis(name)]
    axes = sorted(str(_axis(name)) for name in named)
    if axes in (["latitude", "longitude"], ["x", "y"], ["x", "y", "z"]):
        return named
    numeric = [column.name for column in table.typed().frame if column.dtype.is_numeric()]
    if len(numeric) == 2 and not named and not _counts_rows(table.frame[numeric[0]]):
        return numeric
    if len(numeric) == 3 and not named and _counts_rows(table.frame[numeric[0]]):
        return numeric[1:]
    raise DataError(
        f"{table.source}: it is not clear which of {listed(table.frame.columns)} are the "
        "coordinates. Name them with `coordinates=`. A table of distances needs the same names "
        "down the side and along the top."
    )


def _counts_rows(column: pl.Series) -> bool:
    values = column.cast(pl.Float64, strict=False).to_numpy()
    return len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _label_columns(table: Table, coordinates: list[str]) -> list[str]:
    """Columns that may name the places: those with words, then the first, which may number them."""
    others = table.drop(coordinates).frame
    wordy = [column.name for column in others if not all(map(layout.is_figure, _texts(column)))]
    return list(dict.fromkeys([*wordy, *{table.frame.columns[0]}.difference(coordinates)]))


def _labels(table: Table, candidates: list[str], *, required: bool) -> list[str]:
    """The first column that tells the places apart; failing that, their numbers from 1."""
    for name in candidates:
        labels = _texts(table.frame[name])
        if all(labels) and len(set(labels)) == len(labels):
            return labels
        if required:
            row = next(at for at, text in enumerate(labels) if not text or text in labels[:at])
            with table.located():
                raise CellError(name, row, "each place needs a label of its own.")
    return _counting(table.frame.height)


def _great_circles(latitudes: Doubles, longitudes: Doubles) -> Doubles:
    up, around = np.radians(latitudes), np.radians(longitudes)
    points = np.column_stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(cdist(points, points) / 2, 1))
