"""How a table's numbers and category codes become a network's inputs."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike, NDArray

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import NetwrightError
from netwright.core.memory import require_memory

if TYPE_CHECKING:
    from netwright.engine.kernels.columns import EncodingArrays


class InfiniteValueError(NetwrightError):
    """The table holds infinity. A caller that knows the column names says where."""


@dataclass(frozen=True, eq=False)
class Encoding:
    """The map from a table's columns to a network's input features.

    The features are, in order: scaled numbers, waves, missing-value indicators and one-hot
    categories.

    - A number becomes (x - centre)·gain, computed in float64, or 0 if it is missing.
    - A date x may also give waves, cos 2π(harmonic·x/period + phase), or 0 if it is missing.
    - A missing or unknown category is encoded as the frequencies of the known ones.

    Every array except `frequencies` and `waves` has an entry for each column.
    """

    n_codes: Indices  # 0 for a number.
    centres: Doubles
    gains: Doubles
    flagged: NDArray[np.bool_]  # Whether the column was ever missing in training.
    lows: Doubles  # The range seen in training.
    highs: Doubles
    frequencies: Doubles  # Of every code of every category.
    # Four rows: each column's mean, standard deviation, number present and number missing.
    census: Doubles | None = None
    waves: Doubles | None = None  # A row for each: its column, period, harmonic and phase.

    def __post_init__(self) -> None:
        per_column = (self.centres, self.gains, self.flagged, self.lows, self.highs)
        if not (
            self.n_codes.ndim == 1
            and all(part.shape == self.n_codes.shape for part in per_column)
            and ((self.n_codes >= 0) & (self.n_codes <= self.frequencies.size)).all()
            and self.frequencies.shape == (self.n_codes.sum(),)
            and (self.census is None or self.census.shape == (4, *self.n_codes.shape))
            and (self.waves is None or self._has_sound_waves(self.waves))
        ):
            raise NetwrightError("The parts of an encoding do not agree in size.")

    def _has_sound_waves(self, waves: Doubles) -> bool:
        if waves.shape[1:] != (4,):
            return False
        return bool(
            np.isin(waves[:, 0], np.flatnonzero(self.n_codes == 0)).all()
            and (waves[:, 1] > 0).all()
        )

    @property
    def wave_columns(self) -> Indices:
        return np.empty(0, np.intp) if self.waves is None else self.waves[:, 0].astype(np.intp)

    @property
    def number_columns(self) -> Indices:
        """The column of each feature that is a number: the scaled ones, and then the waves."""
        return np.append(np.flatnonzero(self.n_codes == 0), self.wave_columns)

    @property
    def n_numbers(self) -> int:
        return len(self.number_columns)

    @functools.cached_property
    def n_features(self) -> int:
        return self.n_numbers + int(np.count_nonzero(self.flagged)) + len(self.frequencies)

    @property
    def n_indexed(self) -> int:
        """The number of features `by_index`, where a category has only one."""
        return len(self.n_codes) + len(self.wave_columns) + int(np.count_nonzero(self.flagged))

    @functools.cached_property
    def encoder(self) -> "EncodingArrays":
        """The same, as kernels take it."""
        from netwright.engine import execution

        return execution.encoder_of(self, by_index=False)

    def check(self, values: Floats) -> None:
        if values.ndim != 2 or values.shape[1] != len(self.centres):
            raise NetwrightError(f"Expected {len(self.centres)} columns, got shape {values.shape}.")

    def encode(
        self, values: Floats, rows: Indices, dtype: DTypeLike, *, by_index: bool = False
    ) -> Floats:
        """Encode the listed rows. With `by_index`, a category is one index, for a `Lookup`."""
        from netwright.engine import execution

        self.check(values)
        width = self.n_indexed if by_index else self.n_features
        require_memory(
            len(rows) * width * np.dtype(dtype).itemsize,
            f"A table of {len(rows):,} rows by {width:,} features",
            "Use fewer rows, or leave out the columns with the most categories (`ignore=`).",
        )
        features = np.empty((len(rows), width), dtype)
        encoder = execution.encoder_of(self, by_index=True) if by_index else self.encoder
        execution.encode_into(features, encoder, values, rows)
        return features

    def outside(self, values: Floats, margin: float = 0.0) -> NDArray[np.bool_]:
        """Which rows have a number beyond the training range, or an unknown category.

        The range is widened at each end by `margin` times its length.
        """
        room = margin * self.highs - margin * self.lows
        lows, highs = np.where(self.n_codes > 0, 0, self.lows - room), self.highs + room
        return ((values < lows) | ((values > highs) & (self.n_codes == 0))).any(axis=1)
