"""The automatic recipe: which networks to try for a table, and how to train them.

Every rule here depends on the table's size and task alone. What suits its content is left to the
held-out rows.
"""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from netwright.fitting.members import Family
from netwright.fitting.problem import Settings
from netwright.network.initial import Init
from netwright.network.layers import Activation, Dense, Layer, Periodic, Slope
from netwright.network.network import Network, count_weights, dense_layers
from netwright.objectives.losses import CrossEntropy
from netwright.penalties import Penalty, SoftSharing
from netwright.trainers import LBFGS, Adam, BayesianLM, Trainer
from netwright.trainers.lasso import LassoPath
from netwright.trainers.minibatch import MiniBatchTrainer
from netwright.trainers.searches import SearchTrainer

_SILU, _TANH, _SOFTCLIP = Activation("silu"), Activation("tanh"), Activation("softclip")
_CHECKPOINTS = (0.02, 0.04, 0.08, 0.15, 0.25, 0.4, 0.6, 0.8, 1.0)
_MOST_LINEAR_ROWS = 100_000
_LEAST_FOR_SPARSE = 40  # Features. Among fewer, the Bayesian networks find those that matter.


@dataclass(frozen=True)
class Size:
    n_rows: int  # That one network trains on.
    n_features: int
    n_numbers: int  # The first features, which are not flags or categories.
    n_outputs: int
    columns: tuple[int, ...] = ()  # The one that each feature comes from, unless they are mixed.


def folds_and_members(n_rows: int, n_rarest: int) -> tuple[int, int]:
    """Into how many folds to cut the rows, and how many of those get networks of their own.

    Large tables need few rows for a good score, so their networks can train on nearly all,
    unless every row of the rarest class is needed.
    """
    if n_rows < 400:
        return 8, 8
    if n_rarest < 100:
        return 6, 6
    return (10, 6) if n_rows < 2000 else (16, 4)


def _affordable(trainer: Trainer, layers: tuple[Layer, ...], size: Size, most: float) -> bool:
    n_weights = count_weights(size.n_features, layers)
    return trainer.work(n_weights, size.n_rows, size.n_outputs) <= most


def adam_for(n_rows: int) -> Adam:
    """A cosine schedule of enough steps for a small table, and enough epochs for a large one."""
    per_epoch = -(-n_rows // (64 if n_rows < 6000 else 128 if n_rows < 100_000 else 256))
    least = np.clip(48 * (15_000 / n_rows) ** 0.5, np.clip(4e7 / n_rows, 2, 10), 48)
    return Adam(
        learning_rate=6e-3,
        batch_size=-(-n_rows // per_epoch),
        epochs=int(np.clip(1700 / per_epoch, least, 350)),
        schedule="cosine",
        warmup=0.05,
        beta2=0.95,
        decay=0.02,
        patience=None,
    )


def _checkpoints(trainer: Trainer, shares: tuple[float, ...] = _CHECKPOINTS) -> tuple[int, ...]:
    return tuple(sorted({max(1, round(trainer.epochs * share)) for share in shares}))


def linear(size: Size, settings: Settings) -> Family:
    """Ridge or logistic regression, with the ridge set by the evidence where that is cheap."""
    layers, size = (
        (Dense(size.n_outputs),),
        replace(size, n_rows=min(size.n_rows, _MOST_LINEAR_ROWS)),
    )
    trainer: Trainer = BayesianLM(epochs=30, damping=1e-3, prior="single")
    decay = settings.weight_decay
    if not _affordable(trainer, layers, size, 3e9):
        trainer, decay = LBFGS(epochs=60, precision="float32"), decay + 1 / size.n_rows
    zeros = Network(size.n_features, layers, np.zeros(count_weights(size.n_features, layers)))
    return Family(
        "linear",
        lambda _: zeros,
        trainer,
        settings.loss,
        decay,
        (trainer.epochs,),
        most_rows=_MOST_LINEAR_ROWS,
    )


def _start_deep(n_features: int, layers: tuple[Layer, ...], rng: np.random.Generator) -> Network:
    network = Network.random(n_features, layers, rng)
    first, *inner, _ = network.matrices()
    # Periodic features start faint, so that a smooth fit comes first and detail only if it helps.
    first[:n_features] *= np.sqrt(len(first) / n_features)
    first[n_features:-1] *= 0.05
    for matrix in inner:
        matrix[:-1] *= 1.5  # Makes up for what SiLU units cut off.
    return network


def _deep_family(
    name: str,
    front: tuple[Layer, ...],
    trainer: Adam,
    smoothing: float,
    size: Size,
    settings: Settings,
) -> Family:
    body = dense_layers((64,) * 3, size.n_outputs, settings.activation or _SILU, settings.dropout)
    start = functools.partial(_start_deep, size.n_features, (*front, *body))
    loss = CrossEntropy(smoothing) if isinstance(settings.loss, CrossEntropy) else settings.loss
    return Family(
        name, start, trainer, loss, settings.weight_decay, _checkpoints(trainer), optional=True
    )


def smooth(size: Size, settings: Settings) -> Family:
    """For inputs that act together. Beyond the data it goes on in straight lines."""
    trainer = replace(adam_for(size.n_rows), learning_rate=0.01, decay=0.05)
    return _deep_family("smooth", (Slope(),), trainer, 0.1, size, settings)


def unjudged(size: Size, settings: Settings) -> Family:
    """The automatic choice when no held-out rows can choose."""
    return replace(smooth(size, settings), checkpoints=(), optional=False)


def _detailed(size: Size, settings: Settings) -> Family:
    """For thresholds, ripples and long tails in single inputs."""
    waves = (Periodic(size.n_numbers, 4),) if size.n_numbers else ()
    front = (_SOFTCLIP, Slope(), *waves)
    return _deep_family("detailed", front, adam_for(size.n_rows), 0.02, size, settings)


def _two_small_layers(size: Size, widest: int, most_weights: int) -> tuple[int, ...]:
    for width in range(widest, 4, -1):
        layers = dense_layers((width, width), size.n_outputs, _TANH)
        if count_weights(size.n_features, layers) <= most_weights:
            return width, width
    return 4, 4


def _bayesian(size: Size, settings: Settings) -> list[Family]:
    """For few rows, where knowing which inputs matter counts most."""
    hidden, trainer = _two_small_layers(size, 12, 250), BayesianLM(epochs=50)
    layers = dense_layers(hidden, size.n_outputs, settings.activation or _SILU)
    if settings.dropout or not _affordable(trainer, layers, size, 4e9):
        return []
    start = functools.partial(Network.random, size.n_features, layers)
    checkpoints = _checkpoints(trainer, (0.1, 0.25, 0.5, 1.0))
    decay = settings.weight_decay
    return [Family("bayesian", start, trainer, settings.loss, decay, checkpoints, optional=True)]


def _sparse(size: Size, settings: Settings) -> list[Family]:
    """For so many inputs that a fit must first find the few that matter."""
    if size.n_features < max(_LEAST_FOR_SPARSE, size.n_rows / 5):
        return []
    trainer, start = LassoPath(), linear(size, settings).start
    if not _affordable(trainer, (Dense(size.n_outputs),), size, 2e10):
        return []
    checkpoints = tuple(range(1, trainer.epochs + 1))
    decay = settings.weight_decay
    return [Family("sparse", start, trainer, settings.loss, decay, checkpoints, optional=True)]


def automatic(size: Size, settings: Settings) -> list[Family]:
    """The networks that compete with the linear model."""
    where_suited = [*_bayesian(size, settings), *_sparse(size, settings)]
    # With more numbers than rows, detail in each cannot be learnt, and costs five times the rest.
    detailed = [_detailed(size, settings)] if size.n_numbers <= max(size.n_rows, 100) else []
    return [*detailed, smooth(size, settings), *where_suited]


def trainer_for(layers: tuple[Layer, ...], size: Size, settings: Settings) -> Trainer:
    """The trainer for a network whose shape is settled."""
    bayesian = BayesianLM()
    shares = any(isinstance(penalty, SoftSharing) for penalty in settings.penalties)
    suits = not (settings.dropout or settings.loss.classifies or shares)
    return (
        bayesian if suits and _affordable(bayesian, layers, size, 3e10) else adam_for(size.n_rows)
    )


def penalties_for(size: Size, settings: Settings) -> tuple[Penalty, ...]:
    """The penalties, with the positions of features in place of those of columns."""

    def on_features(penalty: Any) -> Penalty:
        if not hasattr(penalty, "inputs"):
            return penalty
        if not size.columns:
            return replace(penalty, inputs=None)
        # Only numbers have slopes, but the simplified form can reach flags and categories too.
        count = size.n_features if getattr(penalty, "simplified", False) else size.n_numbers
        return replace(
            penalty, inputs=np.flatnonzero(np.isin(size.columns[:count], penalty.inputs))
        )

    return tuple(map(on_features, settings.penalties))


def plain(size: Size, settings: Settings) -> Family:
    """The textbook network that the user asked for, with anything left open filled in."""
    hidden, trainer = settings.hidden, settings.trainer
    if hidden is None and trainer and trainer.is_single_layer:
        hidden = ()
    if hidden is None and isinstance(trainer, SearchTrainer):
        hidden = (8,)
    if hidden is None:
        is_first_order = isinstance(trainer, MiniBatchTrainer)
        most_weights = int(np.clip(size.n_rows * size.n_outputs / 2, 60, 400))
        hidden = (64, 64) if is_first_order else _two_small_layers(size, 16, most_weights)
    trainer = trainer or trainer_for(dense_layers(hidden, size.n_outputs, _TANH), size, settings)
    trainer.check_depth(hidden)
    activation = settings.activation or (_SILU if isinstance(trainer, Adam) else _TANH)
    layers = dense_layers(hidden, size.n_outputs, activation, settings.dropout)
    if settings.output and not settings.loss.classifies:
        layers += (settings.output.units,)
    init = settings.init or Init(trainer.usual_init)
    start = functools.partial(init.network, size.n_features, layers)
    penalties = penalties_for(size, settings)
    return Family(
        "plain", start, trainer, settings.loss, settings.weight_decay, penalties=penalties
    )


def quick(size: Size, settings: Settings, n_steps: int) -> Family:
    """A small network trained in a few milliseconds, for jobs on the side."""
    layers = (_SOFTCLIP, *dense_layers((32, 16), size.n_outputs, _SILU))
    trainer = replace(
        adam_for(size.n_rows),
        learning_rate=0.015,
        epochs=int(np.clip(n_steps * 64 / size.n_rows, 4, 300)),
    )
    start = functools.partial(Network.random, size.n_features, layers)
    return Family("quick", start, trainer, settings.loss, 0.0, _checkpoints(trainer))
