"""Fitting an expert to records, and a network through an expert."""

from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import DataError, NetwrightError
from netwright.core.events import Watcher
from netwright.core.models.gren import Expert
from netwright.core.models.report import Description, FitReport, describe_networks
from netwright.core.networks.encoding import Encoding
from netwright.core.networks.layers import Dense
from netwright.core.networks.network import Network
from netwright.engine.objectives.losses import CrossEntropy
from netwright.engine.objectives.protocol import WITHOUT_TARGETS
from netwright.engine.objectives.rows import EncodedData
from netwright.fitting import candidates
from netwright.fitting.cross_validation import cross_fit
from netwright.fitting.dataset import Dataset, unique_rows
from netwright.fitting.gren.losses import LengthError, teaching_loss
from netwright.fitting.pipeline import FitResult
from netwright.fitting.preprocessing import Preprocessor, learn_encoding
from netwright.fitting.recipes.textbook import as_log_odds
from netwright.fitting.settings import Settings
from netwright.fitting.splits import Fold, hold_out
from netwright.fitting.training import CandidateSpec, Member, Workers, history_of
from netwright.trainers import Adam

_MIN_RECORDS, _HELD_OUT = 20, 0.1
_VECTOR_WIDTH, _GUARD_WIDTH = 4, 24
_BRIEF = 600  # Steps that are enough to tell a good start from a poor one.
_SAMPLE = 20_000  # Rows, for such brief training.
_GUARD_GAIN = 0.03  # By how much a guard's log loss must beat guessing for it to be kept.


def _adam(n_rows: int, n_steps: float) -> Adam:
    batch = min(n_rows, 128)
    epochs = max(round(n_steps * batch / n_rows), 1)
    return replace(
        candidates.adam_for(n_rows), learning_rate=0.01, batch_size=batch, epochs=epochs, decay=0.01
    )


def _train_briefly(
    spec: CandidateSpec,
    encoded: EncodedData,
    rows: Indices,
    rng: np.random.Generator,
    n_steps: int = _BRIEF,
) -> Network:
    rows = rng.permutation(rows)[:_SAMPLE]
    spec = replace(spec, trainer=_adam(len(rows), n_steps), penalties=())
    trained = _train(spec, encoded, Fold(rows), rng)
    return trained.at(len(trained.losses))


def _train(
    spec: CandidateSpec,
    encoded: EncodedData,
    fold: Fold,
    rng: np.random.Generator,
    settings: Settings | None = None,
) -> Member:
    return _workers(settings).train_one(spec, encoded, fold, rng)


def _workers(settings: Settings | None) -> Workers:
    callbacks = settings.callbacks if settings else ()
    if any(isinstance(callback, Watcher) for callback in callbacks):
        raise NetwrightError("The scope cannot draw a GREN. Give plain functions as callbacks.")
    return Workers(callbacks=callbacks)


class TrainedExpert(NamedTuple):
    expert: Expert
    trained: Member
    training_rows: Indices
    held_out_rows: Indices
    held_out_errors: Doubles  # As predicted, at an epoch that was chosen without each.


def fit_expert(
    data: Dataset, n_attempted: int, settings: Settings, rng: np.random.Generator
) -> TrainedExpert:
    """The dataset's columns are the attempt and then the inputs. Its targets are the errors."""
    unique = unique_rows(data, data.training_rows())[0]
    if unique.n_groups < _MIN_RECORDS:
        raise DataError(
            f"An expert needs at least {_MIN_RECORDS} different records, and works best with "
            "thousands."
        )
    splits = hold_out(data, unique, _HELD_OUT, rng, in_blocks=False)
    (fold,), rows, n_errors = splits.folds, unique.rows, data.targets.shape[1]
    encoding = learn_encoding(data.values, data.n_codes, rows, "standard")
    ranged = learn_encoding(
        data.values[:, :n_attempted].copy(), np.zeros(n_attempted, np.intp), rows, "range"
    )
    encoding.centres[:n_attempted], encoding.gains[:n_attempted] = ranged.centres, ranged.gains
    # A lone unit's size has the unit's own slope, so a penalty on the one holds for the other.
    width = 1 if any(max(each.weights) for each in settings.penalties) else _VECTOR_WIDTH
    inputs, weights = encoding.encode(data.values, rows, np.float64), unique.weights
    errors, n_outputs = data.targets[rows], n_errors * width

    def encoded_for(power: int) -> tuple[Preprocessor, EncodedData]:
        roots = errors ** (1 / power)
        scale = roots.max() * np.sqrt(np.mean((roots / roots.max()) ** 2))
        preprocessor = Preprocessor(encoding, np.zeros(n_outputs), np.full(n_outputs, scale))
        return preprocessor, EncodedData(inputs, roots / scale, weights / weights.mean())

    def misfit(power: int) -> float:
        """Whether errors grow like a distance or like its square shows in a short trial."""
        preprocessor, encoded = encoded_for(power)
        network = _train_briefly(spec, encoded.astype(np.float32), fold.train, rng)
        sample = fold.train[:: len(fold.train) // _SAMPLE + 1]
        expert = Expert(preprocessor.graph((network,)), None, n_attempted, n_errors, power)
        residuals = expert.errors(data.values[rows[sample]]) ** 0.5 - errors[sample] ** 0.5
        return float(np.mean(residuals**2))

    if settings.trainer and settings.trainer.train_on:
        raise NetwrightError(
            "An expert is diagnosed on its held-out records, so leave train_on off."
        )
    n_rows = len(fold.train)
    trainer = settings.trainer or _adam(n_rows, np.clip(2 * n_rows, 4000, 20_000))
    settings = replace(settings, loss=LengthError(width=width, n_errors=n_errors), trainer=trainer)
    spec = candidates.plain(encoded_for(1)[0].size(n_rows), settings)
    power = min((1, 2), key=misfit)
    preprocessor, encoded = encoded_for(power)
    encoded = encoded.astype(trainer.precision)
    (candidate,) = cross_fit([spec], encoded, splits, _workers(settings), rng)
    guard = _fit_guard(candidate.networks[0], encoded, fold, n_attempted, rng)
    guard_graph = Preprocessor(encoding, np.zeros(1), np.ones(1)).graph((guard,)) if guard else None
    expert = Expert(
        preprocessor.graph(tuple(candidate.networks)), guard_graph, n_attempted, n_errors, power
    )
    predicted = expert.errors_of(candidate.out_of_fold * preprocessor.scales)
    return TrainedExpert(
        expert, candidate.members[0], rows[fold.train], rows[splits.test_rows], predicted
    )


def _fit_guard(
    like: Network, encoded: EncodedData, fold: Fold, n_attempted: int, rng: np.random.Generator
) -> Network | None:
    """Train a network that detects attempts unlike the recorded ones.

    Its output is the log-odds that an attempt is random rather than recorded, shifted so that
    nearly all records are below zero. Return None if the recorded attempts fill their whole range
    for all inputs.
    """
    parts = [rng.permutation(part)[:_SAMPLE] for part in (fold.train, np.concatenate(fold.halves))]
    real = encoded.inputs[np.concatenate(parts)]
    decoys = real.copy()
    decoys[:, :n_attempted] = rng.uniform(-1, 1, (len(real), n_attempted))
    labels = np.repeat([0, 1], len(real))[:, None]
    both = EncodedData(np.vstack([real, decoys]), labels, np.ones(len(labels))).astype(np.float32)
    trains = np.tile(np.arange(len(real)) < len(parts[0]), 2)
    layers = [Dense(_GUARD_WIDTH) if isinstance(layer, Dense) else layer for layer in like.layers]
    start = Network.random(like.n_inputs, [*layers[:-1], Dense(2)], rng)
    spec = CandidateSpec(lambda _: start, _adam(trains.sum(), 2500), CrossEntropy())
    unseen = np.flatnonzero(~trains)
    trained = _train(
        spec, both, Fold(np.flatnonzero(trains), unseen, half=np.arange(len(unseen)) % 2), rng
    )
    best = trained.best_epoch
    if trained.test_losses[best].sum() / len(unseen) > np.log(2) - _GUARD_GAIN:
        return None
    guard = as_log_odds(trained.at(best))
    return guard.rescaled(1, -max(np.quantile(guard.outputs(real), 0.98), 0))


def student_preprocessor(expert: Expert) -> Preprocessor:
    """The inputs as the expert encodes them, and outputs of ±1 at the ends of the attempts."""
    encoding, n = expert.graph.encoding, expert.n_attempted
    names = {part.name for part in fields(Encoding)} - {"frequencies"}
    parts = {name: part[..., n:] for name in names if (part := getattr(encoding, name)) is not None}
    return Preprocessor(replace(encoding, **parts), encoding.centres[:n], expert.scales[:n])


def train_student(
    expert: Expert,
    data: Dataset,
    settings: Settings,
    error: str,
    restarts: int,
    rng: np.random.Generator,
) -> FitResult:
    """A network from the dataset's inputs to attempts. The dataset's targets are not read."""
    preprocessor, rows = student_preprocessor(expert), data.training_rows()
    trainer = settings.trainer or _adam(len(rows), 15_000 if len(rows) > 128 else 3000)
    trainer.require(WITHOUT_TARGETS)
    spec = candidates.plain(preprocessor.size(len(rows)), replace(settings, trainer=trainer))
    spec = replace(spec, loss=teaching_loss(expert, error))
    inputs = preprocessor.encoding.encode(data.values, rows, trainer.precision)
    encoded = EncodedData(
        inputs,
        np.empty((len(rows), 0)),
        data.sample_weight[rows] / data.sample_weight[rows].mean(),
    )
    encoded, everything = encoded.astype(trainer.precision), np.arange(len(rows))

    def restart() -> Network:
        """Where several answers are right, each start settles on those nearest to it."""
        start = spec.start(rng)
        start.matrices()[-1][-1] = np.arctanh(rng.uniform(-0.8, 0.8, start.n_outputs))
        return _train_briefly(
            replace(spec, start=lambda _: start), encoded, everything, rng, _BRIEF // 2
        )

    if restarts > 1:
        sample = everything[:: len(rows) // _SAMPLE + 1]
        best = min(
            (restart() for _ in range(restarts)),
            key=lambda network: spec.objective(network, encoded, sample).mean_loss(
                network.parameters, sample
            ),
        )
        spec = replace(spec, start=lambda _: best)
    trained = _train(spec, encoded, Fold(everything), rng, settings)
    network, epochs = trained.at(trained.best_epoch), trained.best_epoch
    text = f"{describe_networks([network])} ({trainer.label}, {epochs} epochs)"
    report = FitReport(
        description=Description.of(f"{text}, taught by an expert with {error} error"),
        history=history_of([trained]),
        stop_reasons=(trained.stop_reason,),
    )
    return FitResult(
        preprocessor.graph((network,)), report.unscored("not scored: it was taught without targets")
    )
