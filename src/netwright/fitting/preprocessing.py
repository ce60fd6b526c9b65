"""How the user's inputs and targets become those of the networks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.networks.activations import EXP_TOP
from netwright.core.networks.cycles import waves_for
from netwright.core.networks.encoding import Encoding
from netwright.core.networks.graph import Graph
from netwright.core.networks.layers import Lookup
from netwright.core.networks.lookup import as_embedding, lookup_layer
from netwright.core.networks.network import Network
from netwright.engine.objectives.rows import EncodedData
from netwright.fitting.dataset import Dataset
from netwright.fitting.settings import Scaling, Settings
from netwright.fitting.summaries import Extent, Totals, census_of, moments, quartiles, reciprocal

_MAX_OVER_MEAN = 64
# Up to these, one-hot features are cheap, and allow the Bayesian trainers.
_MIN_LOOKUP_CODES, _MAX_ONE_HOT_WORK = 48, 1e8
_NULL_AXIS = 1e-4  # Of the widest axis's deviation. A narrower one is mostly rounding.


@dataclass(frozen=True)
class Size:
    """The dimensions of what a network trains on, and a sample of its features if one was taken."""

    n_rows: int
    n_features: int
    n_numbers: int  # The first features, which are not flags or categories.
    n_outputs: int
    columns: tuple[int, ...] = ()  # The one that each feature comes from, unless they are mixed.
    lookup: Lookup | None = None  # If features are indices, networks begin with one of any width.
    sample: Floats | None = field(default=None, compare=False, repr=False)

    @property
    def features(self) -> Doubles:
        assert self.sample is not None
        return self.sample.astype(np.float64)

    @property
    def numbers(self) -> Doubles:
        return self.features[:, : self.n_numbers]


@dataclass(frozen=True)
class Rotation:
    """Principal axes: (features - means)·axes (Pearson 1901)."""

    means: Doubles
    axes: Doubles

    @classmethod
    def learn(cls, features: Doubles, kept_variance: float, *, whiten: bool) -> Self:
        means = features.mean(axis=0)
        _, lengths, axes = np.linalg.svd(features - means, full_matrices=False)
        if not lengths[0]:
            return cls(means, np.zeros((len(means), 1)))
        variance_before = (np.cumsum(lengths**2) - lengths**2) / np.sum(lengths**2)
        kept = (lengths > _NULL_AXIS * lengths[0]) & (variance_before < kept_variance)
        gains = np.sqrt(len(features)) / lengths[kept] if whiten else 1.0
        return cls(means, axes[kept].T * gains)

    def apply(self, features: Floats) -> Floats:
        return (features - self.means.astype(features.dtype)) @ self.axes.astype(features.dtype)

    def absorbed(self, network: Network) -> Network:
        """Fold the rotation into the network's first layer, which must be dense."""
        first = network.matrices()[0]
        matrix = self.axes @ first[:-1]
        parts = (matrix, first[-1] - self.means @ matrix, network.weights[first.size :])
        weights = np.concatenate(parts, axis=None, dtype=first.dtype)
        whole = Network(len(self.means), network.layers, weights)
        if network.param_index is None:
            return whole
        later = network.param_index[first.size :] >= 0
        return whole.masked(np.concatenate([np.ones(len(weights) - len(later), bool), later]))


@dataclass(frozen=True)
class Preprocessor:
    """The inputs' encoding, and each target's centre and scale."""

    encoding: Encoding
    centres: Doubles
    scales: Doubles
    rotation: Rotation | None = None  # Networks train on its axes, and then absorb them.
    by_index: bool = False  # Networks train with look-ups, which then become embeddings.

    @classmethod
    def learn(
        cls,
        data: Dataset,
        rows: Indices,
        settings: Settings,
        *,
        input_totals: Totals | None = None,
        target_totals: Totals | None = None,
    ) -> Self:
        """With totals, the rows are only a sample of those that the totals describe."""
        scaling = settings.scaling or Scaling("robust" if settings.is_automatic else "standard")
        encoding = learn_encoding(data.values, data.n_codes, rows, scaling.name, input_totals)
        encoding = replace(encoding, waves=waves_for(data.cycles))
        rotation = None
        if scaling.rotates:
            features = encoding.encode(data.values, rows, np.float64)
            whiten = scaling.name == "whiten"
            rotation = Rotation.learn(features, scaling.kept_variance, whiten=whiten)
        return cls(encoding, *target_scaling(data, rows, settings, target_totals), rotation)

    @classmethod
    def of(cls, graph: Graph) -> Self:
        return cls(graph.encoding, graph.centres, graph.scales)

    def widened(self, values: Floats, rows: Indices) -> Self:
        """The same, with a training range that takes in these rows too."""
        extent, encoding = Extent.of(values, rows), self.encoding
        seen = extent.n_present > 0
        lows = np.where(seen, np.minimum(encoding.lows, extent.lows), encoding.lows)
        highs = np.where(seen, np.maximum(encoding.highs, extent.highs), encoding.highs)
        return replace(self, encoding=replace(encoding, lows=lows, highs=highs))

    def with_lookups(self, n_rows: int) -> Self:
        """A copy that looks categories up by index, if one-hot features would be slow."""
        n_codes = len(self.encoding.frequencies)
        is_costly = n_codes >= _MIN_LOOKUP_CODES and n_rows * n_codes**2 > _MAX_ONE_HOT_WORK
        return replace(self, by_index=is_costly and not self.rotation)

    def open_ended(self) -> Self:
        """A copy with non-zero scales for constant columns, which may vary in later batches."""
        encoding = self.encoding
        gains = np.where(encoding.gains, encoding.gains, 1 / np.maximum(abs(encoding.centres), 1))
        scales = np.where(self.scales, self.scales, np.maximum(abs(self.centres), 1))
        return replace(self, encoding=replace(encoding, gains=gains), scales=scales)

    def size(self, n_rows: int) -> Size:
        encoding, n_outputs = self.encoding, len(self.centres)
        if self.rotation:
            return Size(n_rows, self.rotation.axes.shape[1], encoding.n_numbers, n_outputs)
        if self.by_index:
            lookup = lookup_layer(encoding, width=1)
            return Size(n_rows, encoding.n_indexed, encoding.n_numbers, n_outputs, lookup=lookup)
        others = (
            np.repeat(np.arange(len(each)), each) for each in (encoding.flagged, encoding.n_codes)
        )
        columns = np.concatenate([encoding.number_columns, *others])
        return Size(n_rows, len(columns), encoding.n_numbers, n_outputs, tuple(columns.tolist()))

    def encode(
        self,
        data: Dataset,
        rows: Indices,
        weights: Doubles,
        dtype: DTypeLike,
        mean_weight: float | None = None,
    ) -> EncodedData:
        """`mean_weight` is that of all rows, if these are only one block of them."""
        targets = data.targets[rows]
        if data.class_weights is None:
            targets = (targets - self.centres) * reciprocal(self.scales)
        else:
            weights = weights * data.class_weights[data.labels(rows)]
        if data.exposure is not None:  # A rate is as sure as its exposure is long.
            weights = weights * data.exposure[rows]
        inputs = self.encoding.encode(data.values, rows, dtype, by_index=self.by_index)
        if self.rotation:
            inputs = self.rotation.apply(inputs)
        weights = weights / (mean_weight or weights.mean())
        return PreprocessedData(inputs, targets, weights, self, data, rows).astype(dtype)

    def graph(self, members: Sequence[Network], weights: Doubles | None = None) -> Graph:
        """The graph of networks that were trained on this encoding. By default, their mean."""
        if weights is None:
            weights = np.full(len(members), 1 / len(members))
        if self.rotation:
            members = [self.rotation.absorbed(member) for member in members]
        if self.by_index:
            members = [as_embedding(member, self.encoding) for member in members]
        return Graph(self.encoding, tuple(members), weights, self.centres, self.scales)


@dataclass(frozen=True)
class PreprocessedData(EncodedData):
    """Encoded rows that know their source, so that a watcher can draw them in the user's terms."""

    preprocessor: Preprocessor
    dataset: Dataset
    rows: Indices  # Of the dataset.


def target_scaling(
    data: Dataset, rows: Indices, settings: Settings, totals: Totals | None = None
) -> tuple[Doubles, Doubles]:
    """Each target's centre and scale."""
    if data.classifies:
        return np.zeros(data.n_outputs), np.ones(data.n_outputs)
    extent = totals.extent if totals else Extent.of(data.targets, rows)
    if settings.output:
        low, high = settings.output.target_range
        scales = extent.radii / ((high - low) / 2)
        return extent.middles - scales * (high + low) / 2, scales
    means, deviations = moments(data.targets, rows, extent)
    if not settings.loss.output:
        return means, deviations
    # Zero must stay where it is. The link is logarithmic up to the largest target, unless that
    # is so far above the mean that training would start far off.
    return np.zeros(data.n_outputs), np.minimum(extent.highs, _MAX_OVER_MEAN * means) / EXP_TOP


def learn_encoding(
    values: Floats, n_codes: Indices, rows: Indices, scaling: str, totals: Totals | None = None
) -> Encoding:
    """`scaling` is one of `settings.SCALINGS`. Those that rotate the features standardise first.

    With `totals`, the rows are only a sample of those that it describes.
    """
    totals = totals or Totals.of(values, n_codes, rows)
    extent, census = totals.extent, census_of(values, rows, totals)
    centres, scales = census[:2].copy()
    match scaling:
        case "robust":  # Centre on the median, and let no heavy tail set the scale.
            lower, centres, upper = quartiles(values, rows)
            scales = np.where(upper > lower, np.minimum(scales, 4 * (upper - lower)), scales)
        case "range":
            centres, scales = extent.middles, extent.radii
        case "centre":
            scales = np.sign(scales)
        case "none":
            centres, scales = np.zeros_like(centres), np.sign(scales)
    frequencies = [np.empty(0), *(counts / max(counts.sum(), 1) for counts in totals.code_counts)]
    return Encoding(
        n_codes=n_codes,
        centres=centres,
        gains=reciprocal(scales),
        flagged=(extent.n_present > 0) & (extent.n_present < totals.n_rows),
        lows=extent.lows,
        highs=extent.highs,
        frequencies=np.concatenate(frequencies),
        census=census,
    )
