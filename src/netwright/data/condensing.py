"""Reducing a large, redundant table to a few representative rows."""

import heapq
from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import DataError, NetwrightError
from netwright.core.memory import require_memory
from netwright.core.options import Seed, generator, require_choice, require_count, require_number
from netwright.data.parsing import names
from netwright.data.parsing.columns import describe
from netwright.data.rows import take_rows

_MAX_CLASSES = 20  # Whole numbers with more values than this are taken for a quantity.
_FLAT_WORK, _BRANCHES = 2**20, 8  # Beyond so many points times centres, split the points first.


class Condensed(NamedTuple):
    X: Any
    y: Any
    weights: Doubles  # How many rows each stands for. Give them to `fit` as `sample_weight`.
    rows: Indices  # Their positions in the given table, rising.


def _standardised(name: str, table: Any, **options: Any) -> Doubles:
    """Numbers with unit spread and a flag for gaps, and a coordinate for each category."""
    schema, values, _ = describe(table, **options)
    if np.isinf(values).any():
        raise DataError(f"{name} holds infinity. Leave out those rows.")
    width = sum(column.n_codes or 2 for column in schema.columns)
    require_memory(24 * width * len(values), f"Clustering {name}", "Leave out columns (`ignore=`).")
    parts = []
    for column, cells in zip(schema.columns, values.T.astype(np.float64), strict=True):
        if column.n_codes:
            parts.append(cells[:, None] == np.arange(column.n_codes))
        elif not (gaps := np.isnan(cells)).all():
            cells = np.where(gaps, 0, cells / 2 - np.nanmedian(cells) / 2)
            cells /= abs(cells).max() or 1  # So that the squares cannot overflow.
            parts.append(cells / (cells.std() or 1))
            if gaps.any():
                parts.append(gaps)
    return np.column_stack(parts or [np.zeros(len(values))]).astype(np.float64)


def _holds_classes(labels: NDArray[Any]) -> bool:
    if labels.shape[1] > 1:
        return False
    if labels.dtype.kind not in "iuf":
        return True
    return bool((labels == labels.round()).all()) and len(np.unique(labels)) <= _MAX_CLASSES


def _squared_offsets(points: Doubles, counts: Indices) -> Doubles:
    return np.sum((points - counts @ points / counts.sum()) ** 2, axis=1)


def _quotas(points: Doubles, counts: Indices, parts: list[Indices], total: int) -> list[int]:
    """Allot `total` centres: one to each part, and the rest as k-means would (Zador 1982)."""
    power = points.shape[1] / (points.shape[1] + 2)
    claims = [(counts[at] @ _squared_offsets(points[at], counts[at])) ** power for at in parts]
    queue = [(-claim / 2, at) for at, claim in enumerate(claims) if len(parts[at]) > 1]
    heapq.heapify(queue)
    quotas = [1] * len(parts)
    for _ in range(total - len(parts)):
        _, at = heapq.heappop(queue)
        quotas[at] += 1
        if quotas[at] < len(parts[at]):
            heapq.heappush(queue, (-claims[at] / (quotas[at] + 1), at))
    return quotas


def _clusters(
    points: Doubles, counts: Indices, parts: list[Indices], total: int, rng: np.random.Generator
) -> Iterator[Indices]:
    """About `total` clusters of the distinct points, each within one of the parts."""
    for part, quota in zip(parts, _quotas(points, counts, parts, total), strict=True):
        if quota in (1, len(part)):
            yield from part.reshape(quota, -1)
            continue
        n_centres = quota if quota * len(part) <= _FLAT_WORK else min(quota, _BRANCHES)
        means = KMeans(n_centres, n_init=1, max_iter=30, random_state=rng.integers(2**32))
        found = _grouped(part, means.fit_predict(points[part], sample_weight=counts[part]))
        is_done = n_centres == quota or len(found) == 1
        yield from found if is_done else _clusters(points, counts, found, quota, rng)


def _grouped(members: Indices, labels: Indices) -> list[Indices]:
    order = np.argsort(labels, kind="stable")
    return np.split(members[order], np.flatnonzero(np.diff(labels[order])) + 1)


def condense(
    X: Any,
    y: Any = None,
    keep: int | float = 0.1,
    *,
    task: str | None = None,
    categorical: names.Selection = (),
    ignore: names.Selection = (),
    rng: Seed = None,
) -> Condensed:
    """Cluster a table's rows by k-means, and keep only the row nearest to each centre.

    Each class is clustered separately, and keeps at least one row. A regression target is clustered
    together with the inputs, so that more rows are kept where it changes quickly.

    Parameters
    ----------
    X : 2-D array or DataFrame
        The inputs.
    y : array-like, optional
        The targets.
    keep : int or float
        The number of rows to keep, or the fraction of them.
    task : {"classification", "regression"}, optional
        How to treat `y`. By default it holds classes if it is text, or has at most 20 distinct
        values that are all whole numbers.
    categorical, ignore : list of str or int
        Columns to treat as categories, and columns to leave out of the clustering.
    rng : int or Generator, optional
        The random seed.

    Returns
    -------
    Condensed
        The kept `X` and `y`, their positions `rows` in the table, and `weights`, the number of rows
        that each one represents. Pass the weights to `fit` as `sample_weight`.
    """
    if isinstance(keep, Integral):
        require_count("keep", keep)
    else:
        require_number("keep, unless a whole number of rows,", keep, 1)
    if task is not None:
        require_choice("task", task, ("classification", "regression"))
    points = _standardised("X", X, categorical=categorical, ignore=ignore)
    if not len(points):
        raise DataError("X has no rows.")
    classes = np.zeros(len(points), np.intp)
    if y is not None:
        if len(y) != len(points):
            raise DataError(f"X has {len(points):,} rows, and y has {len(y):,}.")
        labels = np.asarray(y).reshape(len(points), -1)
        if task == "classification" or (task is None and _holds_classes(labels)):
            classes = np.unique(labels.astype(str), axis=0, return_inverse=True)[1].ravel()
        else:
            points = np.hstack([points, _standardised("y", labels)])

    keyed = np.column_stack([classes, points]) + 0.0  # Adding zero makes -0 and 0 the same bytes.
    keys = np.ascontiguousarray(keyed).view(f"V{8 * keyed.shape[1]}").ravel()
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    points, parts = points[firsts], _grouped(np.arange(len(firsts)), classes[firsts])
    total = int(keep) if isinstance(keep, Integral) else max(round(keep * len(keys)), len(parts))
    if total < len(parts):
        raise NetwrightError(f"Each of the {len(parts)} classes needs a row. Raise `keep=`.")
    kept = {}
    with threadpool_limits(1, "openmp"):  # Threads would add up in no fixed order.
        for members in _clusters(points, counts, parts, min(total, len(firsts)), generator(rng)):
            nearest = members[_squared_offsets(points[members], counts[members]).argmin()]
            kept[firsts[nearest]] = counts[members].sum()
    rows = np.array(sorted(kept), np.intp)
    weights = np.array([kept[row] for row in rows], np.float64)
    return Condensed(take_rows(X, rows), y if y is None else take_rows(y, rows), weights, rows)
