"""Scaled recordings, and the spans and segments that they are cut into."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Indices
from netwright.engine.kernels.loop import SEGMENT


class Span(NamedTuple):
    """Samples first..end of the recording that begins at `origin`."""

    origin: int
    first: int
    end: int

    @property
    def length(self) -> int:
        return self.end - self.first

    def cut(self, count: int) -> list["Span"]:
        edges = [self.first + self.length * part // count for part in range(count + 1)]
        return [Span(self.origin, *pair) for pair in itertools.pairwise(edges)]


def spans_of(lengths: Sequence[int]) -> tuple[Span, ...]:
    """Of whole recordings that follow one another."""
    edges = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return tuple(Span(first, first, end) for first, end in edges if end > first)


class OutputLimits(NamedTuple):
    limits: Doubles  # A row of floors and a row of ceilings, infinite where there is none.
    outputs: Doubles  # As recorded, with the values at those limits.


@dataclass(frozen=True, eq=False)
class Recordings:
    """All samples, one recording after another, and the spans of them that are in use."""

    inputs: Doubles
    outputs: Doubles  # NaN where nothing was measured, or where an output was at a limit.
    spans: tuple[Span, ...]
    saturation: OutputLimits | None = None

    @property
    def recorded(self) -> Doubles:
        """The outputs that a run is scored against."""
        return self.saturation.outputs if self.saturation else self.outputs

    def clipped(self, run: Doubles) -> Doubles:
        return run.clip(*self.saturation.limits) if self.saturation else run

    def with_limits_missed_by(self, run: Doubles) -> Self:
        """Put back the outputs that were at a limit, wherever this run falls short of the limit.

        Those samples are censored: they say only that the output was at least that far out.
        """
        is_beyond = np.isnan(self.outputs) & (self.clipped(run) == self.recorded)
        return replace(self, outputs=np.where(is_beyond, np.nan, self.recorded))

    @functools.cached_property
    def n_measured(self) -> Indices:
        """How many values were measured before each sample, and last in all."""
        return np.append(0, np.cumsum(np.isfinite(self.outputs).sum(axis=1)))

    @functools.cached_property
    def n_samples(self) -> int:
        return sum(span.length for span in self.spans)

    @functools.cached_property
    def samples(self) -> Indices:
        return np.concatenate([np.arange(span.first, span.end) for span in self.spans])

    @functools.cached_property
    def origins(self) -> Indices:
        """The first sample of each recording that is in use."""
        return np.unique(np.array([span.origin for span in self.spans], np.intp))

    @functools.cached_property
    def memory(self) -> int:
        """Roughly the lag at which every output's autocorrelation falls below a half."""
        series, lag = self.interpolated[self.samples[:65_536]], 1
        series -= series.mean(axis=0)
        enough = 0.5 * np.mean(series**2, axis=0)
        while 4 * lag < len(series) and (np.mean(series[lag:] * series[:-lag], 0) > enough).any():
            lag *= 2
        return lag

    @functools.cached_property
    def interpolated(self) -> Doubles:
        """The outputs with their gaps filled linearly. Nothing is scored against those values."""
        is_gap = np.isnan(self.outputs)
        if not is_gap.any():
            return self.outputs
        outputs = np.nan_to_num(self.outputs)
        edges = [*self.origins, len(outputs)]
        for first, end in itertools.pairwise(edges):
            for values, gaps in zip(outputs[first:end].T, is_gap[first:end].T, strict=True):
                if not gaps.all():
                    known = np.flatnonzero(~gaps)
                    values[gaps] = np.interp(np.flatnonzero(gaps), known, values[known])
        return outputs

    def only(self, spans: Sequence[Span]) -> Self:
        """The same samples with other spans in use. Neighbours are joined."""
        joined: list[Span] = []
        for span in sorted(spans):
            touches = joined and (joined[-1].origin, joined[-1].end) == span[:2]
            joined.append(joined.pop()._replace(end=span.end) if touches else span)
        return replace(self, spans=tuple(joined))

    def after(self, count: int) -> Self:
        """Without the samples that have fewer than `count` before them."""
        spans = (s._replace(first=max(s.first, s.origin + count)) for s in self.spans)
        return replace(self, spans=tuple(span for span in spans if span.length > 0))

    def between_gaps(self, longest: int) -> Self:
        """Without the stretches of more than so many samples in which nothing was measured."""
        spans = []
        for origin, first, end in self.spans:
            known = first + np.flatnonzero(np.isfinite(self.outputs[first:end]).any(axis=1))
            runs = np.split(known, np.flatnonzero(np.diff(known) > longest + 1) + 1)
            spans += [Span(origin, int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]
        return replace(self, spans=tuple(spans))

    def pieces(self, longest: int) -> list[Span]:
        return [piece for span in self.spans for piece in span.cut(-(-span.length // longest))]

    def thinned(self, most: int, n_pieces: int = 4) -> Self:
        """A subsample of about `most` samples, in evenly spread pieces."""
        if self.n_samples <= 1.25 * most:
            return self
        pieces = self.pieces(most // n_pieces)
        count = round(len(pieces) * most / self.n_samples)
        return self.only([pieces[(2 * at + 1) * len(pieces) // (2 * count)] for at in range(count)])

    @functools.cached_property
    def _segments(self) -> dict[tuple[int, int, int], NDArray[np.void]]:
        return {}  # A search asks for the same few hundreds of times.

    def segments(self, horizon: int, lead: int = 0, margin: int = 0) -> NDArray[np.void]:
        """Pieces of at most `horizon` samples, each led in by up to `lead` that are not scored.

        None begins within `margin` samples of its recording's start.
        """
        key = (horizon, lead, margin)
        if key not in self._segments:
            pieces = np.array(self.after(margin).pieces(horizon), np.intp).reshape(-1, 3)
            segments = np.full(len(pieces), -1, SEGMENT)
            origins, segments["scored"], segments["end"] = pieces.T
            segments["first"] = np.maximum(origins + margin, segments["scored"] - lead)
            self._segments[key] = segments
        return self._segments[key].copy()

    @functools.cached_property
    def changes(self) -> tuple[Self, Doubles]:
        """The recordings with the outputs' increments, scaled to an RMS of 1, and those scales."""
        changes = np.diff(self.interpolated, axis=0, prepend=0)
        changes[self.origins] = np.nan
        later = self.after(1)
        scales = np.sqrt(np.mean(changes[later.samples] ** 2, axis=0)) + 1e-12
        return replace(later, outputs=changes / scales, saturation=None), scales
