"""The automatic recipe for `monotone=`: each of its candidates keeps the directions.

Stacking gives no candidate a negative weight, so the ensemble keeps them too. The deep kinds are
not those of `kinds`, whose trainer needs every weight to be free.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netwright.core.networks.layers import Activation, Dense, Dropout, Layer, Periodic, Slope
from netwright.core.networks.monotone import with_signs
from netwright.core.networks.network import Network
from netwright.engine.objectives.losses import CrossEntropy
from netwright.fitting import candidates, links, monotone, monotone_surfaces
from netwright.fitting.pipeline import Prepared
from netwright.fitting.preprocessing import Size
from netwright.fitting.recipes import kinds
from netwright.fitting.recipes.automatic import Automatic
from netwright.fitting.settings import Settings
from netwright.fitting.training import CandidateSpec
from netwright.trainers.adam import Adam

_RELU, _TANH = Activation("relu"), Activation("tanh")
_WIDTH = 64
_CHECKPOINTS = (0.04, 0.08, 0.15, 0.25, 0.4, 0.6, 0.8, 1.0)  # As fractions of the epochs.


class Monotone(Automatic):
    can_look_up = False

    def candidates(self, prepared: Prepared, size: Size) -> list[CandidateSpec]:
        settings, data = self.settings, prepared.data
        if not prepared.splits:  # With no rows to choose by, the safest kind is the only one.
            return [replace(smooth(size, settings), checkpoints=(), optional=False)]
        own = quadratic, detailed, smooth, bayesian
        specs = [spec for kind in own if (spec := kind(size, settings))]
        if settings.loss.output and settings.chooses_loss and data.exposure is None:
            rivals = candidates.linear, quadratic, smooth, bayesian
            specs += links.without_link(data, prepared.training.rows, size, settings, rivals)
        sparse = candidates.sparse(size, settings)  # It starts from the line, with its signs.
        return [*specs, sparse] if sparse else specs


def quadratic(size: Size, settings: Settings) -> CandidateSpec | None:
    """For small experiments, wherever the usual surface would be tried."""
    if not (usual := candidates.quadratic(size, replace(settings, directions=()))):
        return None
    inputs = monotone.input_directions(size, settings)
    terms = monotone_surfaces.term_directions(inputs, size.n_numbers)
    layers = (Dense(size.n_outputs), *settings.output_layers)
    zeros = Network(len(terms), layers, np.zeros((len(terms) + 1) * size.n_outputs))
    start = with_signs(zeros, terms, [monotone.output_directions(size, settings)])
    return replace(
        usual.starting_at(start),
        label="a response surface",
        subtask=functools.partial(monotone_surfaces.with_terms, inputs, size.n_numbers),
        convert=functools.partial(monotone_surfaces.as_network, inputs, size.n_numbers),
    )


def smooth(size: Size, settings: Settings) -> CandidateSpec:
    """For inputs that act together. Beyond the data it goes on in straight lines."""
    return _deep((Slope(),), (_RELU, _RELU, _RELU), size, settings, rate=0.02, smoothing=0.1)


def detailed(size: Size, settings: Settings) -> CandidateSpec | None:
    """For thresholds and long tails, and for ripples in the free inputs."""
    if size.n_numbers > max(size.n_rows, 100):
        return None
    front = (Activation("softclip"), Slope(), Periodic(size.n_numbers, waves=4))
    return _deep(front, (_TANH, _RELU), size, settings, rate=0.015, smoothing=0.02)


def bayesian(size: Size, settings: Settings) -> CandidateSpec | None:
    """For few rows, where knowing which inputs matter counts most."""
    spec = kinds.bayesian(size, replace(settings, activation=settings.activation or _TANH))
    return spec and monotone.constrained(spec, size, settings)


def _deep(
    front: Sequence[Layer],
    activations: Sequence[Layer],
    size: Size,
    settings: Settings,
    *,
    rate: float,
    smoothing: float,
) -> CandidateSpec:
    layers, dropout = list(front), [Dropout(settings.dropout)] if settings.dropout else []
    for activation in activations:
        layers += [Dense(_WIDTH), settings.activation or activation, *dropout]
    layers += [Dense(size.n_outputs), *settings.output_layers]
    usual = candidates.adam_for(size.n_rows)
    # Weights that stop at zero need a higher rate than free ones. On few rows, decay offsets it.
    trainer = Adam(
        learning_rate=rate,
        batch_size=usual.batch_size,
        epochs=max(round(usual.epochs * settings.effort**0.5), 1),
        schedule="cosine",
        warmup=0.05,
        beta2=0.95,
        decay=float(np.clip(300 / size.n_rows, 0.04, 0.2)),
        patience=None,
    )
    spec = CandidateSpec(
        functools.partial(_start, size.n_features, tuple(layers)),
        trainer,
        CrossEntropy(smoothing) if settings.loss.classifies else settings.loss,
        weight_decay=settings.weight_decay,
        checkpoints=candidates.checkpoints_of(trainer, _CHECKPOINTS),
        optional=True,
    )
    return monotone.constrained(spec, size, settings)


def _start(n_features: int, layers: tuple[Layer, ...], rng: np.random.Generator) -> Network:
    network = Network.random(n_features, layers, rng)
    first, *inner, _ = network.matrices()
    # Periodic features start faint, so that a smooth fit comes first and detail only if it helps.
    first[:n_features] *= np.sqrt(len(first) / n_features)
    first[n_features:-1] *= 0.05
    for matrix in inner:
        matrix[:-1] *= 1.3  # Makes up for what ReLU units cut off.
    return network
