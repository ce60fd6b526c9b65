"""Whether new rows resemble those that a model was trained on."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Floats
from netwright.core.models.schema import Column
from netwright.core.models.table import TableModel, TableModelLike, as_table_model
from netwright.core.networks.encoding import Encoding
from netwright.core.results import Result
from netwright.core.text import counted, quoted
from netwright.data.model_inputs import finite_inputs
from netwright.fitting.dataset import Dataset, unique_rows
from netwright.fitting.summaries import census_of, reciprocal

# A difference is reported if it is too large for chance, and also large enough to matter.
_SIGNIFICANCE = 1e-3  # The level of all tests together, which is divided among the columns.
_MIN_SHIFT, _MIN_RATIO, _MIN_SHARE, _MIN_MOVED = 0.3, 1.5, 0.05, 0.15
_MAX_COMPARED, _MAX_SHOWN, _MAX_REPEATS = 2000, 12, 100


@dataclass(frozen=True)
class ColumnShift:
    """How one column of the new rows differs from the training data.

    Attributes
    ----------
    name : str
        The column's name.
    outside : float
        The fraction of rows outside the training range, or with an unknown category.
    missing : float
        The fraction of rows in which the value is missing.
    shift : float or None
        How far a numeric column's mean has moved, in training standard deviations.
    spread_ratio : float or None
        Its standard deviation, divided by that in training.
    differences : list of str
        The significant differences, in words.
    """

    name: str
    outside: float
    missing: float
    shift: float | None
    spread_ratio: float | None
    differences: list[str]


@dataclass(frozen=True)
class Resemblance(Result):
    """Whether new rows resemble the training data. Print it for a summary.

    Attributes
    ----------
    resembles : bool
        True if no difference is both statistically significant and large enough to matter.
    outside : float
        The fraction of rows with any value outside what training saw.
    strangers : float or None
        The fraction of rows whose nearest training row is farther away than it is for 99% of the
        training rows themselves. None without `X_train`.
    differences : list of str
        The differences, in words.
    columns : list of ColumnShift
        The comparison of each column.
    is_outside : ndarray of bool
        For each row, whether it has a value outside what training saw.
    """

    resembles: bool
    outside: float
    strangers: float | None
    differences: list[str]
    columns: list[ColumnShift]
    is_outside: NDArray[np.bool_] = field(repr=False)

    @property
    def verdict(self) -> str:
        """The finding in one sentence, without the list of differences."""
        return (
            f"The rows {'resemble' if self.resembles else 'differ from'} the training data; "
            f"{self.outside:.1%} have a value outside its range."
        )

    def lines(self) -> Iterator[str]:
        yield self.verdict
        yield from (f"  {difference}" for difference in self.differences[:_MAX_SHOWN])
        if (rest := len(self.differences) - _MAX_SHOWN) > 0:
            yield f"  And {counted(rest, 'more difference')}."


def resemblance(model: TableModelLike, X: Any, X_train: Any = None) -> Resemblance:
    """Check for dataset shift: compare new rows with the training data, column by column.

    The model remembers each column's range, mean, standard deviation, number of missing values and
    category frequencies, so the training data is not needed.

    Parameters
    ----------
    model : estimator or TableModel
        A fitted model of a table.
    X : table
        The new rows.
    X_train : table, optional
        The training rows. With them, the shapes of the distributions are compared too, and so are
        combinations of values.

    Returns
    -------
    Resemblance
        The verdict, and the differences that were found.
    """
    model = as_table_model(model, "resemblance")
    values = finite_inputs(model, X)
    return compare_rows(model, values, None if X_train is None else finite_inputs(model, X_train))


def compare_rows(model: TableModel, values: Floats, known: Floats | None) -> Resemblance:
    """`resemblance` for rows that are numbers already. `known` holds any training rows."""
    encoding = model.graph.encoding
    if known is not None:
        encoding = replace(encoding, census=census_of(known, np.arange(len(known))))
    columns = [
        _compare(column, place, values, encoding, known)
        for place, column in enumerate(model.schema.columns)
    ]
    differences = [f"{quoted(each.name)}: {text}." for each in columns for text in each.differences]
    strangers = None
    if known is not None:
        strangers, p_value = _far_rows(encoding, values, known)
        if strangers is not None and strangers > 2 * _MIN_SHARE and p_value < _SIGNIFICANCE:
            differences.append(f"{strangers:.0%} of the rows lie far from every training row.")
    outside = encoding.outside(values)
    return Resemblance(
        not differences, float(outside.mean()), strangers, differences, columns, outside
    )


def _p_value(count: int, n_rows: int, before: float, n_before: float) -> float:
    """The p-value of `count` or more cases in `n_rows`, given `before` cases in `n_before`."""
    from scipy import stats  # Slow to import, and most rows need no test.

    return stats.fisher_exact(
        [[count, n_rows - count], [round(before), round(n_before - before)]], "greater"
    ).pvalue


def _compare(
    column: Column, place: int, values: Floats, encoding: Encoding, known: Floats | None
) -> ColumnShift:
    cells, level = values[:, place].astype(np.float64), _SIGNIFICANCE / values.shape[1]
    present, low, high = cells[~np.isnan(cells)], encoding.lows[place], encoding.highs[place]
    mean, deviation, n_present, n_missing = 0.0, 0.0, 100.0, 0.0  # Leaves the ranges to judge by.
    if encoding.census is not None:
        mean, deviation, n_present, n_missing = encoding.census[:, place].tolist()
    beyond = -present if column.n_codes else np.maximum(low - present, present - high)
    n_rows, n_outside, n_gaps = len(cells), int(np.sum(beyond > 0)), len(cells) - len(present)
    outside, missing, found = n_outside / n_rows, n_gaps / n_rows, []

    is_far = not column.n_codes and np.sum(beyond > high - low) > 0.01 * n_rows
    is_often = outside > _MIN_SHARE and _p_value(n_outside, n_rows, 1, n_present + 1) < level
    if is_far or is_often:
        where = "of an unknown category" if column.n_codes else "outside the training range"
        found.append(f"{outside:.0%} of the rows are {where}")
    usual = n_missing / (n_present + n_missing)
    is_gappy = encoding.census is not None and missing > usual + 2 * _MIN_SHARE
    if is_gappy and _p_value(n_gaps, n_rows, n_missing, n_present + n_missing) < level:
        found.append(f"{missing:.0%} are missing, against {usual:.0%} in training")

    shift = ratio = None
    if column.n_codes:
        start = encoding.n_codes[:place].sum()
        frequencies = encoding.frequencies[start : start + column.n_codes]
        found += _category_differences(present[present >= 0], frequencies, n_present, level)
    elif deviation > 0 and len(present):
        scaled, reach = (present - mean) / deviation, max(high - mean, mean - low) / deviation
        shift, ratio = float(scaled.mean()), float(scaled.std())
        found += _number_differences(scaled, reach, n_present, level)
        if known is not None and not found:
            found += _shape_differences(present, known[:, place], level)
    return ColumnShift(column.name, outside, missing, shift, ratio, found)


def _category_differences(
    codes: Doubles, frequencies: Doubles, n_known: float, level: float
) -> Iterator[str]:
    counts = np.bincount(codes.astype(np.intp), minlength=len(frequencies))
    moved = np.abs(counts / max(len(codes), 1) - frequencies).sum() / 2
    if len(codes) and n_known and moved > _MIN_MOVED:
        from scipy import stats  # Slow to import, and most rows need no test.

        table = np.array([counts, frequencies * n_known])
        # Rare categories are pooled, since the test needs a few rows in every cell.
        rare = table.sum(axis=0) / table.sum() * table.sum(axis=1).min() < 2
        table = np.column_stack([table[:, ~rare], table[:, rare].sum(axis=1)])
        if stats.chi2_contingency(table[:, table.any(axis=0)]).pvalue < level:
            yield f"the shares of its categories have moved by {moved:.0%}"


def _number_differences(
    scaled: Doubles, reach: float, n_known: float, level: float
) -> Iterator[str]:
    """`scaled` and `reach`, the farthest training value, are in training deviations."""
    shift, ratio, n_rows = scaled.mean(), scaled.std(), len(scaled)
    if abs(shift) <= _MIN_SHIFT and 1 / _MIN_RATIO <= ratio <= _MIN_RATIO:
        return
    margin = -NormalDist().inv_cdf(level / 2) * np.sqrt(1 / n_rows + 1 / n_known)
    if n_rows >= 10 and abs(shift) > max(_MIN_SHIFT, margin * max(ratio, 1)):
        way = "higher" if shift > 0 else "lower"
        yield f"its mean is {abs(shift):.1f} standard deviations {way}"
    # The farthest value bounds the kurtosis, on which the variance of a variance depends.
    reach = max(reach, np.abs(scaled - shift).max())
    if not 1 / _MIN_RATIO <= ratio <= _MIN_RATIO and abs(ratio**2 - 1) > margin * reach:
        yield f"its spread is {round(ratio, 3):.2g} times that in training"


def _shape_differences(present: Doubles, known: Floats, level: float) -> Iterator[str]:
    from scipy import stats  # Slow to import, and most rows need no test.

    samples = [_thinned(each) for each in (present, known[~np.isnan(known)])]
    test = stats.ks_2samp(*samples, method="asymp")
    if test.statistic > _MIN_MOVED and test.pvalue < level:
        yield f"its distribution has another shape (Kolmogorov distance {test.statistic:.2f})"


def _thinned(rows: Floats) -> Floats:
    return rows[:: len(rows) // _MAX_COMPARED + 1]


def _far_rows(encoding: Encoding, values: Floats, known: Floats) -> tuple[float | None, float]:
    """The share of rows with no training row nearby, and the p-value of so many."""
    ours, theirs = (
        encoding.encode(np.ascontiguousarray(rows), np.arange(len(rows)), np.float64)
        for rows in map(_thinned, (values, known))
    )
    theirs = np.unique(theirs, axis=0)  # A repeated row would be its own neighbour.
    if len(theirs) < 20:
        return None, 1.0
    gains = np.ones(encoding.n_features)
    gains[: encoding.n_numbers] = reciprocal(theirs[:, : encoding.n_numbers].std(axis=0))
    centre = theirs.mean(axis=0)
    ours, theirs = (ours - centre) * gains, (theirs - centre) * gains
    among_theirs = _squared_distances(theirs, theirs)
    np.fill_diagonal(among_theirs, np.inf)
    usual = np.sqrt(among_theirs.min(axis=1))
    limit = np.quantile(usual, 0.99) * (1 + 1e-6)
    count = int(np.sum(_squared_distances(ours, theirs).min(axis=1) > limit**2))
    return count / len(ours), _p_value(count, len(ours), np.sum(usual > limit), len(theirs))


def _squared_distances(rows: Floats, others: Floats) -> Doubles:
    squares = (rows**2).sum(axis=1)[:, None] - 2 * rows @ others.T + (others**2).sum(axis=1)
    return np.maximum(squares, 0)


def holds_training_rows(model: TableModel, data: Dataset, known: Floats | None) -> bool:
    """Whether these rows seem to have trained the model, judged by `known` or by its summaries."""
    encoding, values = model.graph.encoding, data.values
    if known is not None:
        both = np.vstack([known, _thinned(values)])
        joint = Dataset(both, encoding.n_codes, np.zeros((len(both), 1)), np.ones(len(both)))
        became = unique_rows(joint, np.arange(len(both)))[1]
        old, new = became[: len(known)], became[len(known) :]
        natural = np.mean(np.bincount(old)[old] > 1)  # How often rows repeat within training.
        if np.isin(new, old).mean() > natural + 0.2:
            return True
    varies = encoding.lows < encoding.highs
    hits = np.array([(values == end).any(axis=0) for end in (encoding.lows, encoding.highs)])
    # Among numbers that never repeat, only the very same row meets a training extreme.
    never_repeats = np.diff(np.sort(_thinned(values), axis=0), axis=0).all(axis=0)
    telling = hits[:, varies & never_repeats & (len(values) >= 30)]
    if telling.sum() >= max(3, telling.size / 4):
        return True
    if encoding.census is None or not hits[:, varies].any():
        return False
    # Otherwise take the census again as a fit would, with or without merging repeated rows.
    rows = np.setdiff1d(np.arange(len(values)), model.report.outlier_rows)
    return 1 <= len(rows) / encoding.census[2:, 0].sum() <= _MAX_REPEATS and any(
        np.allclose(census_of(values, each), encoding.census, rtol=1e-9, atol=0)
        for each in (rows, unique_rows(data, rows)[0].rows)
    )
