"""The recordings that a dynamic fit is given, checked and scaled."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles
from netwright.core.errors import DataError
from netwright.core.models.channels import Channels
from netwright.core.text import CellError, counted, quoted
from netwright.data.labelled import require_same_order
from netwright.data.parsing.missing import (
    Missing,
    Numbers,
    find,
    is_code,
    refuse_in_recording,
)
from netwright.data.parsing.missing import notes as code_notes
from netwright.data.signals import channels_of, labels_in, paired, refuse_constants, refuse_spikes
from netwright.fitting.dynamic.recordings import OutputLimits, Recordings, spans_of

_MAX_CLASSES = 100


class RecordingError(DataError):
    """A fault in one of several recordings, which are counted from 0."""

    def __init__(self, number: int, error: DataError) -> None:
        super().__init__(number, error)
        self.number, self.error = number, error

    def __str__(self) -> str:
        joint = "," if isinstance(self.error, CellError) else ":"
        return f"recording {self.number}{joint} {self.error}"


@contextlib.contextmanager
def _in_recording(number: int, count: int) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise (RecordingError(number, error) if count > 1 else error) from None


def _one_per_class(ys: list[Any]) -> tuple[NDArray[Any], list[Doubles]]:
    """The classes, and for each recording a column for each: 1 or 0, or NaN without a label."""
    parts = list(map(labels_in, ys))
    given = [label for labels, known in parts for label in labels[known].tolist()]
    classes, numbers = np.unique(given, return_inverse=True)
    if not 2 <= len(classes) <= _MAX_CLASSES:
        found = counted(len(classes), "class", "classes")
        raise DataError(f"y has {found}: 2 to {_MAX_CLASSES} are needed")
    is_known = np.concatenate([known for _, known in parts])
    columns = np.full((len(is_known), len(classes)), np.nan)
    columns[is_known] = np.eye(len(classes))[numbers]
    return classes, np.split(columns, np.cumsum([len(known) for _, known in parts])[:-1])


def _without_codes(
    outputs: Channels, y: Doubles, missing: Missing, inputs: Channels
) -> tuple[Doubles, list[str]]:
    """The outputs with NaN for each code that stands for a missing value, and notes on those."""
    columns = [Numbers(name, values) for name, values in zip(outputs.names, y.T, strict=True)]
    codes = find(columns, missing, inputs.names)
    is_missing = np.column_stack(list(map(is_code, y.T, codes)))
    return np.where(is_missing, np.nan, y), code_notes(columns, codes, whole=False)


def _dropout_notes(outputs: Channels, y: Doubles) -> Iterator[str]:
    for name, count in zip(outputs.names, np.isnan(y).sum(axis=0).tolist(), strict=True):
        if count == len(y):
            raise DataError(f"the output {quoted(name)} has no measured value")
        if count:
            yield (
                f"{quoted(name)} is missing in {count:,} of {len(y):,} samples. The model runs "
                "through those, and is fitted and scored on the others."
            )


class SignalScaling(NamedTuple):
    input_centres: Doubles
    input_scales: Doubles
    output_centres: Doubles
    output_scales: Doubles


@dataclass(frozen=True)
class Measurements:
    """All recordings as numbers, in the user's units."""

    inputs: Channels
    outputs: Channels
    u: Doubles  # All recordings, end to end.
    y: Doubles
    lengths: tuple[int, ...]
    one_dimensional: bool
    classes: NDArray[Any] | None = None
    bounds: tuple[float, float] | None = None  # To scale the outputs into, for bounded units.
    notes: tuple[str, ...] = ()
    limits: Doubles | None = None  # A row of floors and one of ceilings, if an output saturates.

    @property
    def output_names(self) -> list[str]:
        """A name for each column of y. Labels have a column for each class."""
        return list(self.outputs.names if self.classes is None else map(str, self.classes))

    @classmethod
    def of(cls, u: Any, y: Any, *, labels: bool = False, missing: Missing = "auto") -> Self:
        pairs = paired(u, y)
        inputs, outputs = channels_of("u", pairs[0][0]), channels_of("y", pairs[0][1])
        classes, ys = _one_per_class([y for _, y in pairs]) if labels else (None, [])
        us, notes = [], []
        for number, (own_u, own_y) in enumerate(pairs):
            with _in_recording(number, len(pairs)):
                require_same_order(own_u, y=own_y)
                if not labels:
                    ys.append(outputs.read(own_y, gaps=True))
                if not ys[number].size:
                    raise DataError("the recording has no samples")
                us.append(inputs.read(own_u, len(ys[number])))
                signals = dict(zip(inputs.names, us[-1].T, strict=True))
                refuse_in_recording(signals, missing, outputs.names)
                if not labels:
                    ys[-1], found = _without_codes(outputs, ys[-1], missing, inputs)
                    notes += found
                    refuse_spikes(inputs, us[-1])
                    refuse_spikes(outputs, ys[-1])
        all_u, all_y = np.concatenate(us), np.concatenate(ys)
        refuse_constants(inputs, all_u)
        if not labels:
            notes += _dropout_notes(outputs, all_y)
            refuse_constants(outputs, all_y)
        is_flat = np.ndim(pairs[0][1]) == 1
        lengths, distinct = tuple(map(len, us)), tuple(dict.fromkeys(notes))
        return cls(inputs, outputs, all_u, all_y, lengths, is_flat, classes, notes=distinct)

    @functools.cached_property
    def scaling(self) -> SignalScaling:
        centres, scales = np.nanmean(self.y, axis=0), np.nanstd(self.y, axis=0)
        if self.bounds or self.classes is not None:
            (low, high), least = self.bounds or (-1, 1), np.nanmin(self.y, axis=0)
            scales = (np.nanmax(self.y, axis=0) - least) / (high - low)
            centres = least - low * scales
        return SignalScaling(self.u.mean(axis=0), self.u.std(axis=0), centres, scales)

    @functools.cached_property
    def scaled(self) -> Recordings:
        u_centres, u_scales, y_centres, y_scales = self.scaling
        spans = spans_of(self.lengths)
        inputs, outputs = (self.u - u_centres) / u_scales, (self.y - y_centres) / y_scales
        if self.limits is None:
            return Recordings(inputs, outputs, spans)
        saturation = OutputLimits((self.limits - y_centres) / y_scales, outputs)
        is_inside = (self.limits[0] < self.y) & (self.y < self.limits[1])
        return Recordings(inputs, np.where(is_inside, outputs, np.nan), spans, saturation)
