"""The kinds of network that the automatic recipe tries. Each suits a different sort of table.

A kind returns None for a table that it does not suit, judging by the table's size and inputs. No
kind looks at the targets.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.networks.layers import Activation, Layer, Periodic, Piecewise, Slope
from netwright.core.networks.network import Network
from netwright.engine.objectives.losses import CrossEntropy
from netwright.engine.objectives.rows import EncodedData
from netwright.fitting import candidates
from netwright.fitting.candidates import (
    checkpoints_of,
    embedding,
    network_layers,
    two_small_layers,
    work,
)
from netwright.fitting.knots import Knots
from netwright.fitting.links import Kind
from netwright.fitting.preprocessing import Rotation, Size
from netwright.fitting.settings import Settings
from netwright.fitting.training import CandidateSpec
from netwright.trainers.levenberg import BayesianLM
from netwright.trainers.shampoo import Shampoo

_SILU, _RELU, _TANH, _SOFTCLIP = map(Activation, ("silu", "relu", "tanh", "softclip"))
_SMALL, _MEDIUM, _LARGE = 200, 1500, 8000  # Rows.
_MAX_RAMPS, _MAX_RAMPS_IN_ALL = 128, 1600  # For one input, and over all of them.
_MAX_NUMBERS_WITH_SEVERAL = 40  # Among more numbers, each gets one piecewise function.
_MAX_BAYESIAN_WORK = 1e9
_LOW_EFFORT, _HIGH_EFFORT = 0.5, 3
_N_AXES, _MIN_COLLINEAR, _MAX_COLLINEAR = 12, 20, 2000  # The last two are numbers of features.


@dataclass(frozen=True, kw_only=True)
class Deep:
    """Three hidden layers, trained by Shampoo. Widths and epochs grow with rows and effort."""

    activation: Activation = _SILU
    detail: float = 0.0  # Each numeric input gets detail·√rows linear segments ("ramps").
    n_functions: int = 1  # Piecewise-linear functions of each numeric input.
    waves: int = 0
    rate: float = 0.05
    decay: float = 0.1
    whitening: int = 6
    whitens_inputs: bool = True
    dropout: float = 0.0
    label_smoothing: float = 0.05

    def __call__(self, size: Size, settings: Settings) -> CandidateSpec | None:
        # With more numbers than rows, detail in each cannot be learnt.
        if self.detail and size.n_numbers > np.clip(size.n_rows, 100, _MAX_RAMPS_IN_ALL // 4):
            return None
        hidden, trainer = (self._width(size, settings.stretch),) * 3, self.trainer(size, settings)
        settings = replace(settings, dropout=settings.dropout or self.dropout)
        body = network_layers(hidden, settings.activation or self.activation, size, settings)
        return CandidateSpec(
            functools.partial(self._start, replace(size, sample=None), self._knots(size), body),
            trainer,
            CrossEntropy(self.label_smoothing) if settings.loss.classifies else settings.loss,
            weight_decay=settings.weight_decay,
            checkpoints=checkpoints_of(trainer),
            optional=True,
        )

    def _width(self, size: Size, stretch: float) -> int:
        usual = 32 if size.n_rows < _MEDIUM else 40 if size.n_rows < _LARGE else 48
        for_outputs = 1.5 if size.n_outputs > 8 and not self.detail else 1
        return int(np.clip(round(usual * for_outputs * stretch**0.5), 8, 160))

    def _knots(self, size: Size) -> Knots | None:
        if not (self.detail and size.n_numbers):
            return None
        most = min(_MAX_RAMPS, _MAX_RAMPS_IN_ALL // size.n_numbers)
        count = int(np.clip(self.detail * size.n_rows**0.5, 4, most))
        return Knots.of(_softclip(size.numbers), count)

    def trainer(self, size: Size, settings: Settings) -> Shampoo:
        """Enough steps for a small table, and enough epochs for a large one."""
        n_rows = size.n_rows
        per_epoch = -(-n_rows // (192 if n_rows < 2000 else 256 if n_rows < 6000 else 512))
        if n_rows < _MEDIUM:
            epochs = min(460 / per_epoch, 170)
        else:
            fewest = np.clip(2.5e7 / n_rows, 2, 6)
            epochs = max(340 / per_epoch, np.clip(29 * (15_000 / n_rows) ** 0.5, fewest, 29))
            # In few inputs the rows lie close together, so there is fine detail to learn.
            epochs *= np.clip(10 / size.n_features, 1, 2.5) ** 0.5
        epochs *= settings.stretch
        return Shampoo(
            learning_rate=self.rate * min(1, 600 / (epochs * per_epoch)) ** 0.3,
            batch_size=-(-n_rows // per_epoch),
            epochs=max(round(epochs), 1),
            schedule="linear",
            warmup=0.05,
            beta1=0.87,
            beta2=0.97,
            decay=self.decay,
            whitening=self.whitening,
            whitens_inputs=self.whitens_inputs,
            patience=None,
        )

    def _start(
        self, size: Size, knots: Knots | None, body: tuple[Layer, ...], rng: np.random.Generator
    ) -> Network:
        lookup = embedding(size, width=16 if size.lookup and size.lookup.n_rows < 1000 else 4)
        n_functions = self.n_functions if size.n_numbers <= _MAX_NUMBERS_WITH_SEVERAL else 1
        front = (_SOFTCLIP, Piecewise(knots.draw(rng), n_functions)) if knots else ()
        waves = (Periodic(size.n_numbers, self.waves),) if self.waves and knots else ()
        layers = (*lookup, *front, Slope(), *waves, *body)
        network = _as_ranks(Network.random(size.n_features, layers, rng))
        # Only the inputs and their ranks start with large weights, so a smooth fit comes first.
        first, *inner, _ = network.matrices()
        gains, n_numbers = np.ones(len(first) - 1), size.n_numbers
        if knots:
            gains[n_numbers : n_functions * n_numbers] = 0.3
            gains[n_functions * n_numbers :][:n_numbers] = 1.5
        if waves:
            gains[-self.waves * n_numbers :] = 0.05
        first[:-1] *= gains[:, None] * np.sqrt(len(first) / (gains @ gains))
        for matrix in inner:
            matrix[:-1] *= 1.5  # Makes up for what the units cut off.
        return network


@dataclass(frozen=True, kw_only=True)
class Bayesian:
    """A network small enough for automatic relevance determination: a prior for each input."""

    activation: Activation = _SILU
    max_weights: int = 150  # Of its two hidden layers. With 0 it has none.
    is_piecewise: bool = False

    def __call__(self, size: Size, settings: Settings) -> CandidateSpec | None:
        if size.lookup or settings.dropout or (self.is_piecewise and not size.n_numbers):
            return None
        trainer = BayesianLM(epochs=max(round(30 * settings.stretch), 15))
        wider = replace(size, n_features=size.n_features + size.n_numbers * self.is_piecewise)
        max_weights = round(self.max_weights * settings.stretch**0.5)
        hidden = two_small_layers(wider, widest=12, max_weights=max_weights) if max_weights else ()
        body = network_layers(hidden, settings.activation or self.activation, size, settings)
        knots = None
        if self.is_piecewise:
            most = 10 if hidden else 30
            knots = Knots.of(size.numbers, int(np.clip(size.n_rows**0.5 - 1, 2, most)))
        start = functools.partial(_start_small, size.n_features, knots, body)
        layers = start(np.random.default_rng(0)).layers
        if work(trainer, layers, size) > _MAX_BAYESIAN_WORK * settings.effort:
            return None
        return CandidateSpec(
            start,
            trainer,
            settings.loss,
            weight_decay=settings.weight_decay,
            checkpoints=checkpoints_of(trainer, (0.1, 0.25, 0.5, 1.0)),
            label="" if hidden else "a sum of piecewise-linear functions",
            optional=True,
        )


# For inputs that act together. Beyond the data it goes on in straight lines.
smooth = Deep(rate=0.04, whitening=7, whitens_inputs=False, label_smoothing=0.1)
detailed = Deep(detail=0.4, whitening=5)  # For skewed inputs, long tails and collinear ones.
stepped = Deep(activation=_RELU, detail=1.5, n_functions=2, decay=0.15)  # For thresholds.
bayesian = Bayesian()  # For precise data, and for irrelevant inputs.
saturating = Bayesian(activation=_TANH)
warped = Bayesian(is_piecewise=True)
additive = Bayesian(is_piecewise=True, max_weights=0)
_FOR_HIGH_EFFORT = (
    Deep(detail=0.3, n_functions=2, waves=3, decay=0.05),
    Deep(activation=_RELU, rate=0.03, whitening=8),
    replace(stepped, detail=0.7, dropout=0.1, whitens_inputs=False),
)


def tried(size: Size, settings: Settings) -> list[Kind]:
    """The kinds that are worth their time on a table of this size, at this effort."""
    always: list[Kind] = [candidates.quadratic, candidates.sparse, principal, smooth]
    small: list[Kind] = [bayesian, saturating, warped, additive]
    if settings.effort >= _HIGH_EFFORT:
        return [*always, detailed, stepped, *_FOR_HIGH_EFFORT, *small]
    if settings.effort <= _LOW_EFFORT:
        return [*always, warped if size.n_rows < _SMALL else stepped]
    if size.n_rows < _SMALL:
        return [*always, *small]
    if size.n_rows < _MEDIUM:
        return [*always, detailed, stepped, bayesian, warped if size.n_numbers else saturating]
    return [*always, detailed, stepped]


def principal(size: Size, settings: Settings) -> CandidateSpec | None:
    """For many inputs that move together, such as a spectrum: their main axes, whitened."""
    is_wide = _MIN_COLLINEAR <= size.n_features <= _MAX_COLLINEAR and size.n_rows > 2 * _N_AXES
    if not (is_wide and bayesian(replace(size, n_features=_N_AXES), settings)):
        return None
    features = size.features[:: len(size.features) // 300 + 1]
    rotation = Rotation.learn(features, kept_variance=1, whiten=True)
    rotation = replace(rotation, axes=rotation.axes[:, :_N_AXES])
    if not rotation.axes.any():
        return None
    kept_variance = np.sum(1 / np.sum(rotation.axes**2, axis=0))
    spec = bayesian(replace(size, n_features=rotation.axes.shape[1]), settings)
    if not spec or kept_variance < 0.9 * features.var(axis=0).sum():
        return None
    return replace(spec, subtask=functools.partial(_rotated, rotation), convert=rotation.absorbed)


def _rotated(rotation: Rotation, data: EncodedData) -> EncodedData:
    return EncodedData(rotation.apply(data.inputs), data.targets, data.sample_weight)


def _softclip(values: Doubles) -> Doubles:
    return values / np.hypot(1, values / 3)


def _start_small(
    n_features: int, knots: Knots | None, body: tuple[Layer, ...], rng: np.random.Generator
) -> Network:
    front = (Piecewise(knots.draw(rng), 1),) if knots else ()
    return _as_ranks(Network.random(n_features, (*front, *body), rng))


def _as_ranks(network: Network) -> Network:
    """Each number's first piecewise function starts as its rank, with a deviation of one."""
    for layer, _, place in network.placed():
        if isinstance(layer, Piecewise):
            rises = 3**0.5 / np.repeat(layer.counts, layer.counts)
            network.weights[place].reshape(-1, layer.width)[:, 0] = rises
    return network
