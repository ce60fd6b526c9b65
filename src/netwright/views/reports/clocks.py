"""When each sample of a recording was taken, for a report's axes and warnings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from netwright.core.errors import NetwrightError
from netwright.core.models.dynamic import DynamicModel
from netwright.data.dated import split_off_times
from netwright.views.dynamics import Times
from netwright.views.marks import date_format

Pairs = Sequence[tuple[Any, Any]]  # The inputs and the outputs of each recording.


def _are_rising(times: Times) -> bool:
    return bool((times[1:] >= times[:-1]).all())


def own_times(pairs: Pairs) -> Any:
    """Those in a lone recording's index or column of dates. Several are shown end to end."""
    if len(pairs) > 1:
        return None
    found = (split_off_times(signals)[1] for signals in reversed(pairs[0]))
    return next((each for each in found if each is not None and _are_rising(each.to_numpy())), None)


@dataclass(frozen=True, eq=False)
class Clock:
    name: str  # For an axis.
    times: Times

    @classmethod
    def of(cls, model: DynamicModel, count: int, given: Any) -> Self:
        """Without `given` times, it starts from 0."""
        if given is None:
            # A forecaster's seasons are counted in samples, and its dates in seconds.
            step = None if model.forecasting else model.sample_time
            return cls("Time" if step else "Sample", np.arange(count) * (step or 1.0))
        times = np.asarray(given)
        if times.dtype.kind == "m":
            times = times / np.timedelta64(1, "s")
        if times.shape != (count,) or times.dtype.kind not in "iufM" or not _are_rising(times):
            raise NetwrightError(
                f"`times=` needs a number or a date for each of the {count:,} samples, in rising "
                "order."
            )
        name = str(getattr(given, "name", None) or "Time")
        return cls(name, times.astype("M8[ms]" if times.dtype.kind == "M" else np.float64))

    @property
    def has_dates(self) -> bool:
        return self.times.dtype.kind == "M"

    def moment(self, sample: int) -> str:
        """Such as "sample 20", "t = 1040.5" or "2024-03-05 08:10:00"."""
        time = self.times[sample]
        if self.has_dates:
            return str(time.item().strftime(date_format(self.times)))
        if self.name in ("Time", "Sample"):
            return f"{self.name.lower()} {time:.14g}"
        return f"{self.name} = {time:.14g}"
