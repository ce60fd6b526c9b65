"""Routing problems in the format of TSPLIB 95 (Reinelt 1991)."""

import gzip
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from netwright.core.arrays import Doubles
from netwright.core.errors import DataError, NetwrightError
from netwright.optimize.routes import check_city_count

_KEYWORD = re.compile(r"^[ \t]*([A-Z][A-Z_]+)\b[ \t]*:?(.*)", re.MULTILINE)
_SECTIONS = ("NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION", "DISPLAY_DATA_SECTION")


@dataclass(frozen=True)
class TsplibProblem:
    """Row i of `distances`, and of `coordinates` if the file has any, is the file's city i + 1."""

    name: str
    distances: Doubles
    coordinates: Doubles | None
    axes: tuple[str, ...] = ("x", "y")  # What the first two coordinates are.


def read_tsplib(path: str | PathLike[str]) -> TsplibProblem:
    """Read a TSP or ATSP file, plain or gzipped, with TSPLIB's own rounding of distances."""
    path = Path(path)
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            return _problem(_entries(file.read()), path.stem)
    except UnicodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, EOFError, zlib.error, NetwrightError) as error:
        raise DataError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _entries(text: str) -> dict[str, str]:
    """Each keyword's value: the rest of its line, or for a section all up to the next keyword."""
    _, *parts = _KEYWORD.split(text)
    entries: dict[str, str] = {}
    for keyword, value, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        is_section = keyword.endswith("_SECTION")
        if is_section and keyword not in _SECTIONS:
            raise DataError(f"{keyword} is not supported.")
        if keyword in entries and keyword != "COMMENT":
            raise DataError(f"{keyword} appears twice. A file holds one problem.")
        entries[keyword] = value + body if is_section else value.strip()
    return entries


def _problem(entries: dict[str, str], default_name: str) -> TsplibProblem:
    kind = entries.get("TYPE") or "TSP"
    if kind.split()[0] not in ("TSP", "ATSP"):
        raise DataError(f"TYPE is {kind}, and only TSP and ATSP are supported.")
    dimension = _required(entries, "DIMENSION")
    if not re.fullmatch(r"0*[1-9][0-9]{0,17}", dimension):
        raise DataError(f"DIMENSION must be the number of cities, not {dimension!r}.")
    size = int(dimension)
    check_city_count(size)

    weight_type = _required(entries, "EDGE_WEIGHT_TYPE")
    coordinates = None
    if weight_type == "EXPLICIT":
        distances = _explicit(entries, size)
        if "DISPLAY_DATA_SECTION" in entries:
            coordinates = _coordinates(entries, "DISPLAY_DATA_SECTION", size, 2)
    elif weight_type in _METRICS:
        n_axes = 3 if weight_type.endswith("3D") else 2
        coordinates = _coordinates(entries, "NODE_COORD_SECTION", size, n_axes)
        distances = _METRICS[weight_type](coordinates)
    else:
        raise DataError(
            f"EDGE_WEIGHT_TYPE is {weight_type}. Use EXPLICIT or one of {', '.join(_METRICS)}."
        )
    np.fill_diagonal(distances, 0)
    axes = ("latitude", "longitude") if weight_type == "GEO" else ("x", "y")
    return TsplibProblem(entries.get("NAME") or default_name, distances, coordinates, axes)


def _required(entries: dict[str, str], keyword: str) -> str:
    if keyword not in entries:
        raise DataError(f"{keyword} is missing, and a TSPLIB file like this needs it.")
    return entries[keyword]


def _numbers(entries: dict[str, str], section: str, count: int) -> Doubles:
    words = _required(entries, section).split()
    try:
        numbers = np.array(words, dtype=np.float64)
    except ValueError as error:
        raise DataError(f"{section} must hold only numbers: {error}.") from error
    if len(numbers) != count:
        raise DataError(f"{section} has {len(numbers):,} numbers, but DIMENSION implies {count:,}.")
    if not np.isfinite(numbers).all():
        raise DataError(f"{section} has {words[np.isfinite(numbers).argmin()]!r} for a number.")
    return numbers


def _coordinates(entries: dict[str, str], section: str, size: int, n_axes: int) -> Doubles:
    rows = _numbers(entries, section, size * (1 + n_axes)).reshape(size, -1)
    rows = rows[rows[:, 0].argsort()]
    if not np.array_equal(rows[:, 0], np.arange(1, size + 1)):
        raise DataError(f"{section} must number its cities from 1 to {size}, each once.")
    return rows[:, 1:]


def _explicit(entries: dict[str, str], size: int) -> Doubles:
    layout = _required(entries, "EDGE_WEIGHT_FORMAT")
    if layout == "FULL_MATRIX":
        return _numbers(entries, "EDGE_WEIGHT_SECTION", size * size).reshape(size, size)
    triangle = re.fullmatch(r"(UPPER|LOWER)(_DIAG)?_(ROW|COL)", layout)
    if not triangle:
        raise DataError(
            f"EDGE_WEIGHT_FORMAT is {layout}. Use FULL_MATRIX, or a triangle such as UPPER_ROW."
        )
    side, has_diagonal, order = triangle.groups()
    cells = np.tri(size, k=0 if has_diagonal else -1, dtype=np.bool_)
    # One triangle by columns lists the same numbers as the other by rows.
    if (side == "UPPER") == (order == "ROW"):
        cells = cells.T
    distances = np.zeros((size, size))
    distances[cells] = _numbers(entries, "EDGE_WEIGHT_SECTION", int(cells.sum()))
    return distances + distances.T


def _rounded(metric: str, points: Doubles) -> Doubles:
    return np.floor(cdist(points, points, metric) + 0.5)


def _geographical(points: Doubles) -> Doubles:
    """Whole kilometres between points written as degrees.minutes, with TSPLIB's π and radius."""
    degrees = np.trunc(points)
    latitude, longitude = (3.141592 * (degrees + 5 * (points - degrees) / 3) / 180).T
    q1 = np.cos(longitude[:, None] - longitude)
    q2 = np.cos(latitude[:, None] - latitude)
    q3 = np.cos(latitude[:, None] + latitude)
    return np.floor(6378.388 * np.arccos((0.5 * ((1 + q1) * q2 - (1 - q1) * q3)).clip(-1, 1)) + 1)


_METRICS: dict[str, Callable[[Doubles], Doubles]] = {
    "EUC_2D": partial(_rounded, "euclidean"),
    "EUC_3D": partial(_rounded, "euclidean"),
    "MAN_2D": partial(_rounded, "cityblock"),
    "MAN_3D": partial(_rounded, "cityblock"),
    "MAX_2D": partial(_rounded, "chebyshev"),
    "MAX_3D": partial(_rounded, "chebyshev"),
    "CEIL_2D": lambda points: np.ceil(cdist(points, points)),
    "ATT": lambda points: np.ceil(np.sqrt(cdist(points, points, "sqeuclidean") / 10)),
    "GEO": _geographical,
}
