"""Choosing a log link for targets that are bounded below by zero, such as counts and costs.

A target has such a "floor" if many of its values are zero, or if they are close to zero and skewed
to the right. A target that is positive but stays well away from zero has none.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.networks.network import Network
from netwright.engine.objectives.losses import FLOOR, SQUARED, Loss, Quantile, Tweedie
from netwright.engine.objectives.rows import EncodedData
from netwright.fitting.candidates import pilot_fit
from netwright.fitting.dataset import Dataset, UniqueRows
from netwright.fitting.options import read_loss
from netwright.fitting.preprocessing import Size, target_scaling
from netwright.fitting.settings import Settings
from netwright.fitting.summaries import reciprocal
from netwright.fitting.training import CandidateSpec, Conversion, Subtask

Kind = Callable[[Size, Settings], CandidateSpec | None]

NOTE = (
    "The target piles up near zero, as counts and costs do, so no prediction or bound is negative."
)
_MIN_ROWS = 20
_PILOT_ROWS, _PILOT_BINS = 4000, 5


def with_link(settings: Settings, data: Dataset, unique: UniqueRows) -> Settings:
    """The settings with a log link, if the choice is open and every target has a floor."""
    if data.classifies or settings.loss.output or not settings.is_automatic:
        return settings
    is_quantile = isinstance(settings.loss, Quantile)
    if not (settings.chooses_loss or is_quantile):
        return settings
    targets = data.targets[unique.rows]
    if (data.targets[data.validation_rows()] < 0).any():
        return settings
    if not all(_has_floor(column[~np.isnan(column)]) for column in targets.T):
        return settings
    if isinstance(settings.loss, Quantile):
        return replace(settings, loss=replace(settings.loss, has_log_link=True))
    return replace(settings, loss=Tweedie(_variance_power(data, unique)))


def name_of(loss: Loss) -> str:
    """How a model records a loss that `with_link` chose."""
    return f"tweedie:{loss.power:g}" if isinstance(loss, Tweedie) else "quantile"


def with_chosen_loss(settings: Settings, name: str | None) -> Settings:
    """The settings as `with_link` left them in an earlier fit, unless the user has changed them."""
    if name == "quantile" and isinstance(settings.loss, Quantile):
        return replace(settings, loss=replace(settings.loss, has_log_link=True))
    if name in (None, "quantile") or not settings.chooses_loss or settings.output:
        return settings
    return replace(settings, loss=read_loss(name, None, None, classifies=False))


def without_link(
    data: Dataset, rows: Indices, size: Size, settings: Settings, kinds: Sequence[Kind]
) -> list[CandidateSpec]:
    """Candidates without the log link, for additive effects. Their outputs are clipped at zero."""
    plain = replace(settings, loss=SQUARED)
    linked_scales = target_scaling(data, rows, settings)[1]
    centres, scales = np.multiply(target_scaling(data, rows, plain), reciprocal(linked_scales))
    specs = [kind(size, plain) for kind in kinds]
    return [
        replace(
            spec,
            subtask=functools.partial(_standardised, centres, scales, spec.subtask),
            convert=functools.partial(_floored, centres, scales, spec.convert),
        )
        for spec in specs
        if spec
    ]


def _standardised(
    centres: Doubles, scales: Doubles, then: Subtask | None, data: EncodedData
) -> EncodedData:
    targets = ((data.targets - centres) * reciprocal(scales)).astype(data.targets.dtype)
    own = EncodedData(data.inputs, targets, data.sample_weight)
    return then(own) if then else own


def _floored(
    centres: Doubles, scales: Doubles, first: Conversion | None, network: Network
) -> Network:
    network = (first(network) if first else network).rescaled(scales, centres)
    return replace(network, layers=(*network.layers, FLOOR))


def _has_floor(values: Doubles) -> bool:
    if len(values) < _MIN_ROWS or values.min() < 0 or values.min() == values.max():
        return False
    is_whole, zeros = not (values % 1).any(), np.mean(values == 0)
    if len(np.unique(values)) == 2:  # A switch, unless it counts rare events.
        return bool(zeros > 0.8)
    if zeros >= 0.1 or (is_whole and zeros >= 0.01):
        return True
    # Clipped, so that a few high values are not taken for a tail.
    body = np.minimum(values, np.quantile(values, 0.98)) / values.max()
    mean, deviation = body.mean(), body.std()
    is_near = body.min() <= 0.6 * deviation and mean < 2.5 * deviation
    return bool(is_near and np.mean((body - mean) ** 3) > 0.5 * deviation**3)


def _variance_power(data: Dataset, unique: UniqueRows) -> float:
    """Estimate the Tweedie power p in variance ∝ mean**p, from the residuals of a quick fit."""
    rows = unique.rows[:: len(unique) // _PILOT_ROWS + 1]
    means, targets = pilot_fit(data, rows, Tweedie(1), n_steps=300)
    powers = []
    for mean, target in zip(means.T, targets.T, strict=True):
        known = np.flatnonzero(~np.isnan(target))
        bins = np.array_split(known[np.argsort(mean[known])], min(_PILOT_BINS, len(known)))
        sizes = np.log([mean[each].mean() + 1e-9 for each in bins])
        scatter = np.log([np.mean((target[each] - mean[each]) ** 2) + 1e-18 for each in bins])
        sizes -= sizes.mean()
        # The prior of 1 decides if the mean hardly varies.
        powers.append((sizes @ scatter + 0.1) / (sizes @ sizes + 0.1))
    power = np.mean(powers)
    # The gamma loss is left out: it would refuse a zero in rows that come later.
    return 0.0 if power < 0.6 else 1.0 if power < 1.5 else 1.5
