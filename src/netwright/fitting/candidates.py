"""The networks that recipes and tools choose among, and how each is trained.

Every rule here depends only on the table's size and task. Which network suits the data is decided
on held-out rows.
"""

import functools
from dataclasses import replace

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.networks.initial import Init
from netwright.core.networks.layers import Activation, Dense, Layer
from netwright.core.networks.network import Network, count_weights, dense_layers
from netwright.engine.objectives.losses import Loss
from netwright.engine.penalties.kinds import InputPenalty, Penalty, SoftSharing
from netwright.fitting import monotone, surfaces
from netwright.fitting.dataset import Dataset
from netwright.fitting.preprocessing import Preprocessor, Size
from netwright.fitting.settings import Settings
from netwright.fitting.splits import Fold
from netwright.fitting.training import CandidateSpec, Workers
from netwright.trainers.adam import Adam
from netwright.trainers.base import Trainer
from netwright.trainers.lasso import LassoPath
from netwright.trainers.lbfgs import LBFGS
from netwright.trainers.levenberg import BayesianLM

_SILU, _TANH, _SOFTCLIP = Activation("silu"), Activation("tanh"), Activation("softclip")
_CHECKPOINTS = (0.02, 0.04, 0.08, 0.15, 0.25, 0.4, 0.6, 0.8, 1.0)  # As fractions of the epochs.
_MAX_LINEAR_ROWS = 100_000
_MAX_TINY_ROWS, _MAX_TINY_WEIGHTS = 8, 100
_MAX_QUADRATIC_ROWS, _MAX_TERMS = 150, 70
_MIN_SPARSE_FEATURES = 40  # Among fewer, the Bayesian networks find those that matter.


def adam_for(n_rows: int) -> Adam:
    """A cosine schedule of enough steps for a small table, and enough epochs for a large one."""
    usual_batch = 64 if n_rows < 6000 else 128 if n_rows < 100_000 else 256
    steps_per_epoch = -(-n_rows // usual_batch)
    min_epochs = np.clip(48 * (15_000 / n_rows) ** 0.5, np.clip(4e7 / n_rows, 2, 10), 48)
    return Adam(
        learning_rate=6e-3,
        batch_size=-(-n_rows // steps_per_epoch),
        epochs=int(np.clip(1700 / steps_per_epoch, min_epochs, 350)),
        schedule="cosine",
        warmup=0.05,
        beta2=0.95,
        decay=0.02,
        patience=None,
    )


def trainer_for(layers: tuple[Layer, ...], size: Size, settings: Settings) -> Trainer:
    """The trainer for a network whose shape is settled."""
    bayesian = BayesianLM()
    has_own_prior = any(isinstance(penalty, SoftSharing) for penalty in settings.penalties)
    suits = not (settings.dropout or settings.loss.classifies or has_own_prior)
    if suits and work(bayesian, layers, size) <= 3e10:
        return bayesian
    adam = adam_for(size.n_rows)
    if (
        size.n_rows <= _MAX_TINY_ROWS
        and count_weights(size.n_features, layers) <= _MAX_TINY_WEIGHTS
    ):
        return replace(adam, learning_rate=0.1)  # A few units must move far, in few steps.
    return adam


def work(trainer: Trainer, layers: tuple[Layer, ...], size: Size) -> float:
    """Roughly the multiply-adds that training takes."""
    return trainer.work(count_weights(size.n_features, layers), size.n_rows, size.n_outputs)


def linear(size: Size, settings: Settings) -> CandidateSpec:
    """Ridge or logistic regression. If it is cheap, Bayesian evidence sets the penalty."""
    layers = (*embedding(size, size.n_outputs), *network_layers((), _SILU, size, settings))
    size = replace(size, n_rows=min(size.n_rows, _MAX_LINEAR_ROWS))
    trainer: Trainer = BayesianLM(epochs=30, damping=1e-3, prior="single")
    decay = settings.weight_decay
    if size.lookup or work(trainer, layers, size) > 3e9:
        trainer, decay = LBFGS(epochs=60, precision="float32"), decay + 1 / size.n_rows
    zeros = Network(size.n_features, layers, np.zeros(count_weights(size.n_features, layers)))
    zeros = _adding_lookups(zeros) if size.lookup else monotone.untrained(zeros, size, settings)
    return CandidateSpec(
        lambda _: zeros,
        trainer,
        settings.loss,
        weight_decay=decay,
        checkpoints=(trainer.epochs,),
        label="a log-linear model" if settings.loss.output else "a linear model",
        is_baseline=True,
        formula="linear",
        max_rows=_MAX_LINEAR_ROWS,
    )


def quadratic(size: Size, settings: Settings) -> CandidateSpec | None:
    """A second-order response surface (Box and Wilson 1951), for small experiments."""
    n_terms = size.n_features + size.n_numbers * (size.n_numbers + 1) // 2
    is_small = size.n_rows <= _MAX_QUADRATIC_ROWS and n_terms < min(size.n_rows, _MAX_TERMS)
    if settings.loss.classifies or settings.activation or not (size.n_numbers and is_small):
        return None
    trainer = BayesianLM(epochs=30, damping=1e-3, prior="single")
    return replace(
        linear(replace(size, n_features=n_terms), settings),
        trainer=trainer,
        checkpoints=(trainer.epochs,),
        label="a quadratic surface",
        formula="quadratic",
        optional=True,
        subtask=functools.partial(surfaces.with_products, size.n_numbers),
        convert=functools.partial(surfaces.as_network, size.n_features, size.n_numbers),
    )


def sparse(size: Size, settings: Settings) -> CandidateSpec | None:
    """For so many inputs that a fit must first find the few that matter."""
    trainer, is_wide = LassoPath(), size.n_features >= max(_MIN_SPARSE_FEATURES, size.n_rows / 5)
    if size.lookup or not is_wide or work(trainer, (Dense(size.n_outputs),), size) > 2e10:
        return None
    return CandidateSpec(
        linear(size, settings).start,
        trainer,
        settings.loss,
        weight_decay=settings.weight_decay,
        checkpoints=tuple(range(1, trainer.epochs + 1)),
        label="a sparse linear model",
        optional=True,
    )


def plain(size: Size, settings: Settings) -> CandidateSpec:
    """The textbook network that the user asked for, with anything left open filled in."""
    hidden = _hidden_for(settings.trainer, size) if settings.hidden is None else settings.hidden
    shape = dense_layers(hidden, size.n_outputs, _TANH)
    trainer = settings.trainer or trainer_for(shape, size, settings)
    trainer.check_depth(hidden)
    rectifier = Activation("relu") if settings.directions else _SILU  # SiLU dips before it rises.
    activation = settings.activation or (rectifier if isinstance(trainer, Adam) else _TANH)
    layers = network_layers(hidden, activation, size, settings)
    init = settings.init or Init(trainer.usual_init)
    spec = CandidateSpec(
        functools.partial(init.network, size.n_features, layers),
        trainer,
        settings.loss,
        weight_decay=settings.weight_decay,
        penalties=penalties_for(size, settings),
    )
    return monotone.constrained(spec, size, settings)


def quick(
    size: Size, settings: Settings, n_steps: int, hidden: tuple[int, ...] = (32, 16)
) -> CandidateSpec:
    """A small network that trains in a few milliseconds, for auxiliary fits."""
    layers = (*embedding(size, 4), _SOFTCLIP, *network_layers(hidden, _SILU, size, settings))
    epochs = int(np.clip(n_steps * 64 / size.n_rows, 4, 300))
    trainer = replace(adam_for(size.n_rows), learning_rate=0.015, epochs=epochs)
    start = functools.partial(Network.random, size.n_features, layers)
    return CandidateSpec(start, trainer, settings.loss, checkpoints=checkpoints_of(trainer))


def pilot_fit(data: Dataset, rows: Indices, loss: Loss, n_steps: int) -> tuple[Doubles, Doubles]:
    """A quick network's outputs for the rows that it trained on, and their targets, both scaled."""
    settings = Settings(loss)
    preprocessor = Preprocessor.learn(data, rows, settings).with_lookups(len(rows))
    encoded = preprocessor.encode(data, rows, np.ones(len(rows)), np.float32)
    spec = quick(preprocessor.size(len(rows)), settings, n_steps)
    rng = np.random.default_rng(0)  # What it finds is a fact about the table.
    member = Workers().train_one(spec, encoded, Fold(np.arange(len(rows))), rng)
    outputs = member.at(member.best_epoch).outputs(encoded.inputs)
    return outputs.astype(np.float64), encoded.targets.astype(np.float64)


def penalties_for(size: Size, settings: Settings) -> tuple[Penalty, ...]:
    """The penalties, with the positions of features in place of those of columns."""

    def on_features(penalty: Penalty) -> Penalty:
        if not isinstance(penalty, InputPenalty):
            return penalty
        if not size.columns:
            return replace(penalty, inputs=None)
        count = size.n_features if penalty.simplified else size.n_numbers
        chosen = np.isin(size.columns[:count], np.asarray(penalty.inputs))
        return replace(penalty, inputs=np.flatnonzero(chosen).tolist())

    return tuple(map(on_features, settings.penalties))


def embedding(size: Size, width: int) -> tuple[Layer, ...]:
    """What a network must begin with, if its categories are looked up."""
    return (replace(size.lookup, width=width),) if size.lookup else ()


def _adding_lookups(line: Network) -> Network:
    """A linear model in which each output adds its own column of the table, and only that."""
    is_free, n_outputs = np.ones(len(line.weights), bool), line.n_outputs
    line.matrices()[0][-n_outputs - 1 : -1] = np.eye(n_outputs)
    is_free[-n_outputs * (n_outputs + 1) : -n_outputs] = False
    return replace(line, param_index=np.where(is_free, np.cumsum(is_free) - 1, -1))


def network_layers(
    hidden: tuple[int, ...], activation: Layer, size: Size, settings: Settings
) -> tuple[Layer, ...]:
    return (
        dense_layers(hidden, size.n_outputs, activation, settings.dropout) + settings.output_layers
    )


def checkpoints_of(
    trainer: Trainer, fractions: tuple[float, ...] = _CHECKPOINTS
) -> tuple[int, ...]:
    return tuple(sorted({max(1, round(trainer.epochs * fraction)) for fraction in fractions}))


def _hidden_for(trainer: Trainer | None, size: Size) -> tuple[int, ...]:
    if trainer and trainer.is_single_layer:
        return ()
    if trainer and not trainer.uses_gradient:
        return (8,)
    if trainer and trainer.uses_batches:
        return (64, 64)
    max_weights = int(np.clip(size.n_rows * size.n_outputs / 2, 60, 400))
    return two_small_layers(size, widest=16, max_weights=max_weights)


def two_small_layers(size: Size, widest: int, max_weights: int) -> tuple[int, ...]:
    for width in range(widest, 4, -1):
        layers = dense_layers((width, width), size.n_outputs, _TANH)
        if count_weights(size.n_features, layers) <= max_weights:
            return width, width
    return 4, 4
