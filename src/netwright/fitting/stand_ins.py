"""Synthetic training rows ("stand-ins") that teach a model about new groups and later dates."""

from dataclasses import dataclass, replace

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.metrics import softmax
from netwright.core.networks.cycles import whole_period
from netwright.core.networks.graph import Graph
from netwright.engine.objectives.rows import EncodedData
from netwright.fitting.dataset import Dataset, UniqueRows
from netwright.fitting.pipeline import Prepared
from netwright.fitting.preprocessing import Preprocessor
from netwright.fitting.summaries import reciprocal

_MIN_ROWS = 1000  # If the table has them. A larger one gives a quarter of its own.
_HORIZON = 1.0  # How far ahead later rows reach, as a part of the time that the table spans.
_SLOWER = 1e7


def sample(data: Dataset, unique: UniqueRows) -> Indices:
    """The dataset's rows from which to make stand-ins."""
    most = max(len(unique) // 4, _MIN_ROWS) // (data.n_outputs if data.classifies else 1) + 1
    return unique.rows[:: len(unique) // most + 1]


def answering(rows: Dataset, outputs: Doubles, weight: float) -> Dataset:
    """The rows with a graph's outputs as their targets."""
    n_rows, n_outputs = outputs.shape
    if rows.class_weights is None:
        return replace(rows, targets=outputs, sample_weight=np.full(n_rows, weight))
    # A row for each class, weighted by its probability.
    places, labels = np.divmod(np.arange(n_rows * n_outputs), n_outputs)
    weights = np.ravel(weight * softmax(outputs) * reciprocal(rows.class_weights))
    return replace(rows.take(places), targets=labels[:, None].astype(float), sample_weight=weights)


def later_rows(graph: Graph, prepared: Prepared, clock: int) -> Dataset:
    """Any extra rows so far, plus rows at later times whose targets have the trend held level."""
    data, unique = prepared.data, prepared.training
    times, rows = data.values[unique.rows, clock], data.take(sample(data, unique))
    first, last = np.nanmin(times), np.nanmax(times)
    # Most lie just ahead, in an order that has nothing to do with that of the rows.
    ahead = (np.arange(len(rows.values)) * (5**0.5 - 1) / 2 % 1) ** 2
    days = _HORIZON * (last - first) * ahead
    if period := _period(data, clock):  # Each keeps its weekday and hour, which training knows.
        own = np.nan_to_num(rows.values[:, clock], nan=last)
        days += (own - last - days) % min(period, 7)
    rows.values[:, clock] = last + days
    outputs = _with_trend_stopped(graph, clock, last).outputs(rows.values)
    later = answering(rows, outputs, unique.weights.mean() / 2)
    return prepared.extra_rows.followed_by(later) if prepared.extra_rows else later


def _period(data: Dataset, clock: int) -> float:
    return whole_period(data.cycles[clock]) if data.cycles else 0.0


def _with_trend_stopped(graph: Graph, clock: int, last: float) -> Graph:
    """The graph with its time feature held at its last value. Periodic features still vary."""
    centres, gains = graph.encoding.centres.copy(), graph.encoding.gains.copy()
    centres[clock], gains[clock] = last - (last - centres[clock]) * _SLOWER, gains[clock] / _SLOWER
    return replace(graph, encoding=replace(graph.encoding, centres=centres, gains=gains))


@dataclass(frozen=True, kw_only=True)
class _Stopped(Prepared):
    """Prepared rows of which the last few have one time for the trend and another for cycles."""

    clock: int
    times: Doubles

    def encoded(self, preprocessor: Preprocessor, precision: str) -> EncodedData:
        encoded, encoding = super().encoded(preprocessor, precision), preprocessor.encoding
        feature = encoding.number_columns.tolist().index(self.clock)
        scaled = (self.times - encoding.centres[self.clock]) * encoding.gains[self.clock]
        encoded.inputs[-len(scaled) :, feature] = scaled
        return encoded


def with_clock_stopped(prepared: Prepared, clock: int) -> Prepared:
    """The same forward folds, with each test row's time set to its fold's last training time.

    The rows keep their hour, weekday and season.
    """
    data, unique, splits = prepared.data, prepared.training, prepared.splits
    assert splits
    folds, lasts, period = [], [], _period(data, clock)
    for fold in splits.folds:
        tested = unique.only(fold.test)
        copies = data.take(tested.rows)
        last = np.nanmax(data.values[unique.rows[fold.train], clock])
        earlier = (last - copies.values[:, clock]) % period if period else 0
        copies.values[:, clock] = last - earlier
        lasts.append(np.full(len(tested), last, np.float64))
        places = np.arange(len(tested))
        folds.append(replace(fold, test=len(unique) + places))
        unique = unique.followed_by(replace(tested, rows=len(data.values) + places))
        data = data.followed_by(copies)
    splits = replace(splits, folds=folds, group_ids=unique.group_ids)
    return _Stopped(data, unique, splits, clock=clock, times=np.concatenate(lasts))
