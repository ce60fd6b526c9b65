"""The contract between objectives and trainers: what one offers, and what the other needs."""

from collections.abc import Iterable, Iterator
from enum import Flag, auto
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import NetwrightError
from netwright.core.networks.layers import Layer

MAX_STREAMED_BATCH = 2**14


class Capability(Flag):
    """What a trainer may need, beyond the methods that every objective has."""

    REPEATABLE_LOSS = auto()  # The same parameters always give the same value.
    EXACT_GRADIENT = auto()  # The gradient is truly that of the value, as line searches assume.
    LAYERS = auto()  # One chain of layers over independent rows, whose deltas may be altered.
    SINGLE_LAYER = auto()  # No hidden units.
    PLAIN_ERRORS = auto()  # The gradient comes from each output's own target, and nothing else.
    NO_PRIOR = auto()  # Nothing else sets a prior on the weights.
    CLASSES = auto()
    NUMERIC_TARGETS = auto()  # Targets to which noise can be added.
    ROW_ACCESS = auto()  # Single rows can be ranked, skipped or given noise.
    GIVEN_ORDER = auto()  # The rows or segments have an order that can be kept.
    LARGE_BATCHES = auto()  # Of more than MAX_STREAMED_BATCH rows.
    HELD_OUT_ROWS = auto()  # There may be some, to join in after early stopping.
    KNOWN_LENGTH = auto()  # All rows are there from the start, and so is the number of steps.
    WHOLE_RUN = auto()  # One call holds all epochs, so that a rule can span them.
    MINI_BATCH_HANDOVER = auto()  # A mini-batch trainer can follow or precede another trainer.


class Need(NamedTuple):
    capability: Capability
    trainer: str  # Its name.
    setting: str = ""  # What causes the need, unless the method itself does.
    advice: str = ""  # What to do in its place, where that depends on the setting.


class Limit(NamedTuple):
    """Capabilities that an objective lacks for one reason, and an error message that names the fix.

    The message may contain {trainer}, {advice}, and {what}, which is the setting at fault or else
    the trainer.
    """

    lacks: Capability
    message: str

    def refusal(self, need: Need) -> NetwrightError:
        what = need.setting or f"trainer {need.trainer!r}"
        text = self.message.format(trainer=repr(need.trainer), what=what, advice=need.advice)
        return NetwrightError(text)


class Offer:
    """Every capability, except those that the limits take away."""

    def __init__(self, *limits: Limit) -> None:
        self.limits = limits

    def __contains__(self, capability: Capability) -> bool:
        return not any(capability & limit.lacks for limit in self.limits)

    def check(self, needs: Iterable[Need]) -> None:
        """Raise an error for a need that is not met. The limits are checked in order."""
        needs = list(needs)
        for limit in self.limits:
            for need in needs:
                if need.capability & limit.lacks:
                    raise limit.refusal(need)


class Layered(Protocol):
    """A network or a cell, as much of it as it takes to give each layer a learning rate."""

    @property
    def weights(self) -> Floats: ...

    def placed(self) -> Iterator[tuple[Layer, int, slice]]: ...

    def per_parameter(self, by_weight: Floats, /) -> Floats: ...


class Objective(Protocol):
    """A function of `size` free parameters, for a trainer to lower.

    It may own working memory, so it serves one thread at a time.
    """

    @property
    def size(self) -> int: ...

    @property
    def dtype(self) -> np.dtype: ...

    @property
    def layout(self) -> Layered: ...

    @property
    def decayed(self) -> NDArray[np.bool_]:
        """Which parameters a rule's decay applies to."""

    @property
    def offers(self) -> Offer: ...

    def value(self, parameters: Floats) -> float: ...

    def values(self, points: Doubles) -> Doubles:
        """The value at each row of parameters."""

    def value_and_gradient(self, parameters: Floats) -> tuple[float, Doubles]: ...

    def gauss_newton(self, parameters: Floats) -> tuple[float, Doubles, Doubles]:
        """The value, the gradient, and a matrix whose lower triangle is the Gauss-Newton one."""


@runtime_checkable
class SegmentedObjective(Objective, Protocol):
    """An objective over segments of recordings, of which a mini-batch takes a few."""

    @property
    def n_segments(self) -> int: ...

    @property
    def n_scored(self) -> int:
        """The number of measured values in all segments."""

    def batch_gradient(self, parameters: Floats, segments: Indices) -> tuple[float, Doubles]:
        """The summed loss of these segments, and the gradient of their mean loss."""


# The offers below are known before there is an objective, so a fit can refuse a trainer at once.

_CANNOT_STREAM = (
    "A streamed table is seen a block at a time, so its fit cannot honour {what}. "
    "Leave that out, or fit the table in memory."
)
_CANNOT_PARTIAL_FIT = "partial_fit sees one batch at a time, so it cannot honour {what}. Use fit."


def cannot_stream(setting: str) -> NetwrightError:
    return NetwrightError(_CANNOT_STREAM.format(what=setting))


def cannot_partial_fit(setting: str) -> NetwrightError:
    return NetwrightError(_CANNOT_PARTIAL_FIT.format(what=setting))


STREAMED = Offer(
    Limit(
        Capability.HELD_OUT_ROWS
        | Capability.ROW_ACCESS
        | Capability.GIVEN_ORDER
        | Capability.LARGE_BATCHES,
        _CANNOT_STREAM,
    )
)
ONE_BATCH = Offer(
    Limit(
        Capability.KNOWN_LENGTH,
        "partial_fit cannot know how many batches will come, so it needs a mini-batch trainer "
        'with a constant rate, such as trainer="adam". Otherwise use fit with warm_start=True.',
    ),
    Limit(Capability.WHOLE_RUN | Capability.HELD_OUT_ROWS, _CANNOT_PARTIAL_FIT),
)
CONVOLUTIONAL = Offer(
    Limit(Capability.SINGLE_LAYER, "Trainer {trainer} cannot train kernels. Try `trainer=adam`.")
)
AUGMENTED = Offer(
    Limit(
        Capability.REPEATABLE_LOSS,
        "Trainer {trainer} compares exact losses, which augmentation makes random. "
        "Set `augment=False`, or use `trainer=adam`.",
    )
)
WITHOUT_TARGETS = Offer(
    Limit(
        Capability.PLAIN_ERRORS | Capability.NUMERIC_TARGETS | Capability.HELD_OUT_ROWS,
        "As it is set, trainer {trainer} needs targets. Use `trainer=adam`.",
    )
)
