"""Arrays and data frames of any library, as columns of numbers, dates, text or categories."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from netwright.core.errors import DataError
from netwright.core.text import quoted
from netwright.data.parsing.names import check_names

_SECOND, _DAY = np.timedelta64(1, "s"), np.timedelta64(1, "D")


@dataclass(frozen=True)
class RawColumn:
    """One column, as a NumPy array or a Polars series. Dates are days since 1970."""

    sort: Literal["number", "date", "text", "category"]
    values: Any
    zone: str = ""  # If the dates had a time zone, its name. They are then in UTC.


@dataclass(frozen=True)
class Source:
    names: tuple[str, ...]
    named: bool
    n_rows: int
    cells: Callable[[int], RawColumn]  # On demand, so that unused columns may hold anything.
    matrix: NDArray[np.floating] | None = None  # The whole, if it is an array of numbers.
    numbered: bool = False  # Whether it is a frame with the labels 0, 1, 2 and so on.


def open_source(X: Any) -> Source:
    if not isinstance(X, np.ndarray | list | tuple):
        import narwhals as nw

        if nw.dependencies.is_pandas_like_dataframe(X):
            check_names([str(name) for name in X.columns])
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            frame = frame.collect()
        if isinstance(frame, nw.DataFrame):
            return _from_frame(frame)
    return _from_array(X)


def are_names(labels: Sequence[Any]) -> bool:
    """Whether a frame's labels say more than the positions do, as 400, 500 and 600 do."""
    return list(labels) != list(range(len(labels)))


def default_names(n_columns: int) -> tuple[str, ...]:
    return tuple(f"x{position}" for position in range(n_columns))


def _from_array(X: Any) -> Source:
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.nan if X.dtype.kind in "biuf" else None, X.data)  # type: ignore[arg-type]
    array = X
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f"):
        from sklearn.utils import check_array  # Slow to import, and plain floats need no check.

        array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    names = default_names(array.shape[1])
    matrix: Any = None
    if array.dtype.kind in "biuf":
        is_single = array.dtype == np.float32
        matrix = np.ascontiguousarray(array, dtype=np.float32 if is_single else np.float64)
    return Source(names, False, len(array), lambda at: _from_numpy(array[:, at]), matrix)


def _from_frame(frame: Any) -> Source:
    labels: Sequence[Any] = frame.columns
    named = are_names(labels)
    names = tuple(map(str, labels)) if named else default_names(len(labels))

    def cells(position: int) -> RawColumn:
        return _from_series(frame.get_column(labels[position]))

    return Source(names, named, len(frame), cells, numbered=not named)


def _from_series(series: Any) -> RawColumn:
    import narwhals as nw

    dtype, native = series.dtype, series.to_native()
    is_polars = series.implementation.is_polars()
    if dtype.is_nested():
        raise DataError(
            f"column {quoted(series.name)} holds lists or records. Give each value a column of "
            "its own, or leave this one out with `ignore=`."
        )
    if dtype == nw.Datetime and (is_polars or dtype.time_zone):
        if not is_polars:  # Polars gives NumPy the times in UTC by itself.
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return replace(
            _from_numpy(native.to_numpy() if is_polars else series.to_numpy()),
            zone=dtype.time_zone or "",
        )
    if dtype.is_numeric() or dtype == nw.Boolean:
        if is_polars:
            return RawColumn("number", native)
        if dtype == nw.Decimal or _has_gaps(series):
            series = series.cast(nw.Float64)
    elif dtype in (nw.String, nw.Categorical, nw.Enum):
        values = native if is_polars else np.asarray(series.to_numpy(), dtype=object)
        return RawColumn("text" if dtype == nw.String else "category", values)
    return _from_numpy(series.to_numpy())


def _has_gaps(series: Any) -> bool:
    """Whether NumPy has no type for the column as it stands. Floats mark their gaps with NaN."""
    return not series.dtype.is_float() and series.null_count() > 0


def _from_numpy(values: NDArray[Any]) -> RawColumn:
    match values.dtype.kind:
        case "b" | "i" | "u" | "f":
            return RawColumn("number", values)
        case "M":
            return RawColumn("date", (values - np.datetime64(0, "s")) / _DAY)
        case "m":
            return RawColumn("number", values / _SECOND)
        case "c":
            raise DataError("Complex data not supported: give each part a column of its own")
    return RawColumn("text", values.astype(object, copy=False))
