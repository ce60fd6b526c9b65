"""Training a fitted graph further: a whole warm-started fit, or one epoch of `partial_fit`."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from netwright.core.arrays import Indices
from netwright.core.errors import NetwrightError
from netwright.core.events import Inside, show_inside
from netwright.core.models.report import HISTORY, Description, FitReport, History, Validation
from netwright.core.networks.graph import Graph
from netwright.core.networks.layers import Dense, Layer, Winner
from netwright.core.networks.network import Network
from netwright.engine.objectives.losses import FLOOR, SQUARED
from netwright.engine.objectives.protocol import ONE_BATCH, cannot_partial_fit
from netwright.engine.penalties.kinds import SoftSharing
from netwright.fitting import candidates, monotone
from netwright.fitting.candidates import checkpoints_of
from netwright.fitting.cross_validation import Candidate
from netwright.fitting.dataset import Dataset, UniqueRows
from netwright.fitting.pipeline import Ensemble, FitResult, Prepared, Recipe
from netwright.fitting.preprocessing import Preprocessor, Size
from netwright.fitting.recipes.kinds import Deep
from netwright.fitting.recipes.textbook import trained_on
from netwright.fitting.settings import Settings
from netwright.fitting.splits import Splitter
from netwright.fitting.stacking import Stack
from netwright.fitting.training import CandidateSpec
from netwright.trainers import penalty_control
from netwright.trainers.adam import Adam
from netwright.trainers.base import DivergenceCheck, Trainer
from netwright.trainers.levenberg import BayesianLM
from netwright.trainers.loop import ProgressMonitor, ProgressReporter, run_training
from netwright.trainers.minibatch import MiniBatchTrainer, resumed
from netwright.trainers.minibatch_runs import RuleMemory

GENTLER = 3  # The usual learning rate is divided by this, so that a network forgets less.
_MAX_FOLDED_ROWS, _N_FOLDS = 2000, 5
_HELD_OUT = 0.1  # Of more rows than that.
_BAYESIAN_EPOCHS = 15  # From near a minimum, enough to settle the priors again.
_DEEP = 3  # Hidden layers.
LARGE_SHARE = 0.5  # Of the first fit's rows: enough to fit the model nearly as well alone.
SEEN_BEFORE = (
    "not scored: the rows may have trained this model before. Validation data of your own gives a "
    "score and intervals"
)
_FIRST_FIT_ONLY = (
    "Training went on from the model's own weights and encoding, so scaling, init and restarts "
    "played no part."
)


@dataclass(frozen=True)
class WarmStart(Recipe):
    """Continues from each member's weights. The encoding is kept, so the weights stay valid.

    Its score may be too good, so `updates.update` checks it.
    """

    has_baseline = False
    can_be_replayed = False

    graph: Graph
    description: Description

    def __post_init__(self) -> None:
        _require_same_shape(self.graph, self.settings)

    @functools.cached_property
    def _start(self) -> Graph:
        graph = monotone.for_further_training(self.graph, self.settings)
        return without_base_rate(graph, self.settings)

    def splitter(self, data: Dataset, unique: UniqueRows) -> Splitter:
        splitter = replace(Splitter.of(self.settings), n_members=1, needs_score=False)
        if not self.settings.is_automatic or data.n_validation or splitter.fraction:
            return splitter
        if len(unique) < _MAX_FOLDED_ROWS:  # Every row is needed, both to train and to score.
            return replace(splitter, n_members=_N_FOLDS)
        return replace(splitter, fraction=_HELD_OUT)

    def preprocessor(self, data: Dataset, rows: Indices) -> Preprocessor:
        return Preprocessor.of(self._start).widened(data.values, rows)

    def candidates(self, prepared: Prepared, size: Size) -> list[CandidateSpec]:
        """One for each member, since their shapes may differ."""
        specs, settings, data = [], self.settings, prepared.data
        # Held-out rows that trained the model before would vote for learning nothing more.
        is_large = share_of_first(data, self.graph) >= LARGE_SHARE
        must_move = is_large and not (data.n_validation or data.classifies)
        for member in self._start.members:
            trainer = settings.trainer or _gentle_trainer(member, size, settings)
            spec = _continuing(member, trainer, size, settings)
            if must_move and settings.is_automatic and _is_deep(member):
                spec = replace(spec, checkpoints=checkpoints_of(trainer))
            specs.append(spec)
        return specs

    @property
    def n_unvalidated_members(self) -> int:
        return 1

    def combine(
        self,
        prepared: Prepared,
        stack: Stack,
        preprocessor: Preprocessor,
        rng: np.random.Generator,
    ) -> Ensemble:
        trained = [trained_on(x, stack.data, self.settings.n_jobs, rng) for x in stack.candidates]
        outputs = np.einsum(
            "m,mrk->rk", self.graph.ensemble_weights, [each.out_of_fold for each in trained]
        )
        return replace(self.average(trained, preprocessor), out_of_fold=outputs)

    def average(self, trained: Sequence[Candidate], preprocessor: Preprocessor) -> Ensemble:
        settings, n_rows = self.settings, trained[0].members[0].n_train
        is_ignored = settings.scaling or settings.init or settings.restarts
        # The members take the folds in turn, so that every row trains some of them.
        networks = [each.networks[at % len(each.networks)] for at, each in enumerate(trained)]
        return Ensemble(
            _successor(self.graph, networks, preprocessor),
            replace(self.description, later=f"trained further on {n_rows:,} rows"),
            notes=(_FIRST_FIT_ONLY,) if is_ignored else (),
        )


def _successor(graph: Graph, networks: Sequence[Network], preprocessor: Preprocessor) -> Graph:
    """The graph with these members. Its linear path now begins where the wider range ends."""
    new, encoding = preprocessor.graph(networks, graph.ensemble_weights), preprocessor.encoding
    if not (path := graph.linear_path):
        return new
    bounds = (np.array([encoding.lows, encoding.highs]) - encoding.centres) * encoding.gains
    path = replace(path, bounds=bounds[:, encoding.number_columns[path.features]])
    return replace(new, linear_path=path)


def share_of_first(update: Dataset, graph: Graph) -> float:
    """The update's row count divided by the first fit's, or 1 if the model does not record that."""
    census = graph.encoding.census
    return 1.0 if census is None else float(len(update.training_rows()) / census[2:, 0].sum())


def _is_deep(member: Network) -> bool:
    """Whether it is of the default recipe's deep kinds, and neither pruned nor monotone."""
    return len(member.sizes[1:-1]) >= _DEEP and member.param_index is None and member.signs is None


def _gentle_trainer(member: Network, size: Size, settings: Settings) -> Trainer:
    trainer = candidates.trainer_for(member.layers, size, settings)
    if settings.is_automatic and _is_deep(member):
        trainer = Deep().trainer(size, settings)
    elif settings.is_automatic and isinstance(trainer, BayesianLM):
        trainer = replace(trainer, epochs=_BAYESIAN_EPOCHS)
    if isinstance(trainer, MiniBatchTrainer):
        return replace(trainer, learning_rate=float(trainer.learning_rate) / GENTLER)
    return trainer


def is_floored(network: Network) -> bool:
    """Whether it was fitted by squared error and clipped at zero, where a deviance is unbounded."""
    return network.layers[-1] == FLOOR


def without_base_rate(graph: Graph, settings: Settings) -> Graph:
    """The same classifier, with its base-rate shift moved into the biases, where it can train."""
    if not (settings.loss.classifies and graph.centres.any()):
        return graph
    shift = graph.centres / (graph.scales * graph.ensemble_weights.sum())
    members = tuple(member.rescaled(1, shift) for member in graph.members)
    return replace(graph, members=members, centres=np.zeros_like(shift))


def _require_same_shape(graph: Graph, settings: Settings) -> None:
    last = graph.members[0].layers[-1]
    if settings.modular or settings.votes or isinstance(last, Winner):
        raise NetwrightError("A modular or voting model cannot be trained further. Fit a new one.")
    output_layers: tuple[Layer, ...] = () if isinstance(last, Dense) else (last,)
    if settings.loss.output and output_layers == (FLOOR,):  # A member without the link.
        output_layers = settings.output_layers
    if not settings.loss.classifies and output_layers != settings.output_layers:
        raise NetwrightError(
            "Training cannot go on with other output units. Leave `output_activation=` and "
            "`loss=` as they were, or fit a new model."
        )
    if settings.hidden is not None and any(m.sizes[1:-1] != settings.hidden for m in graph.members):
        raise NetwrightError(
            f"Training cannot go on with hidden={settings.hidden}: the model has "
            f"{graph.members[0].sizes[1:-1]}. Leave `hidden=` as it was, or fit a new model."
        )
    layers = {layer for member in graph.members for layer in member.layers}
    has_hidden_units = any(member.sizes[1:-1] for member in graph.members)
    if settings.activation and has_hidden_units and settings.activation not in layers:
        raise NetwrightError(
            "Training cannot go on with another activation. Leave `activation=` as it was, or "
            "fit a new model."
        )


def _continuing(member: Network, trainer: Trainer, size: Size, settings: Settings) -> CandidateSpec:
    if any(penalty.is_searched for penalty in settings.penalties):
        raise NetwrightError(
            "A search for a penalty's weight needs fresh networks. Give the weight as a number, "
            "or fit a new model."
        )
    return CandidateSpec(
        lambda _: member,
        trainer,
        SQUARED if is_floored(member) else settings.loss,
        weight_decay=settings.weight_decay,
        penalties=candidates.penalties_for(size, settings),
    )


def online_trainer(settings: Settings) -> MiniBatchTrainer:
    """The trainer for `partial_fit`, unless the settings need the whole run."""
    trainer = settings.trainer or Adam(learning_rate=1e-3)
    trainer.require(ONE_BATCH)
    needs_whole_run = {
        "restarts": settings.restarts,
        "combine": settings.votes,
        "modular": settings.modular,
        "scaling": settings.scaling and settings.scaling.rotates,
        "soft sharing, or a penalty's weight that is not one number": any(
            each.is_searched or each.is_steered or isinstance(each, SoftSharing)
            for each in settings.penalties
        ),
    }
    if culprits := [name for name, is_set in needs_whole_run.items() if is_set]:
        raise cannot_partial_fit(culprits[0])
    assert isinstance(trainer, MiniBatchTrainer)  # No other meets ONE_BATCH.
    return trainer


@dataclass(frozen=True)
class OnlineState:
    """What `partial_fit` carries from one batch to the next, beside the model."""

    rng: np.random.Generator
    memories: Sequence[RuleMemory] = ()  # Each member's, after the first batch.
    history: History = field(default_factory=lambda: {name: np.empty(0) for name in HISTORY})


def untrained_graph(data: Dataset, settings: Settings, rng: np.random.Generator) -> Graph:
    """New networks, with an encoding learnt from the first batch."""
    rows, settings = data.training_rows(), replace(settings, trainer=online_trainer(settings))
    preprocessor = Preprocessor.learn(data, rows, settings).open_ended()
    spec = candidates.plain(preprocessor.size(len(rows)), settings)
    return preprocessor.graph([spec.start(rng) for _ in range(settings.n_members or 1)])


def one_epoch(
    graph: Graph, description: Description, data: Dataset, settings: Settings, state: OnlineState
) -> tuple[FitResult, OnlineState]:
    """One pass of each member over a batch."""
    _require_same_shape(graph, settings)
    graph = without_base_rate(monotone.for_further_training(graph, settings), settings)
    trainer, rows = online_trainer(settings), data.training_rows()
    preprocessor = Preprocessor.of(graph).widened(data.values, rows)
    encoded = preprocessor.encode(data, rows, data.sample_weight[rows], trainer.precision)
    size = preprocessor.size(len(rows))
    reporter = ProgressReporter(settings.callbacks, works=[1.0] * len(graph.members))
    networks, memories, readings = [], [], []
    for number, member in enumerate(graph.members):
        objective = _continuing(member, trainer, size, settings).objective(member, encoded, None)
        memory = state.memories[number] if state.memories else None
        run = resumed(trainer, objective, member.parameters, state.rng, memory)
        show_inside(settings.callbacks, Inside(trainer, objective, run))
        run_training(
            run, 1, [DivergenceCheck(trainer), ProgressMonitor(reporter, number, epochs=1)]
        )
        networks.append(member.with_parameters(run.parameters))
        memories.append(run.memory)
        loss = run.losses[0] if run.losses else np.nan
        readings.append({"loss": loss, **penalty_control.history_row(objective, run.parameters)})
    report = FitReport(
        description=replace(description, later="trained by partial_fit"),
        history=_with_epoch(state.history, readings),
        validation=Validation("not scored: partial_fit trains on every row"),
    )
    result = FitResult(_successor(graph, networks, preprocessor), report)
    return result, OnlineState(state.rng, memories, report.history)


def _with_epoch(history: History, readings: Sequence[dict[str, float]]) -> History:
    """The history with one more epoch, given each member's loss and what its penalties read."""
    epoch, blank = history["epoch"][-1:].sum() + 1, np.full(len(history["epoch"]), np.nan)
    rows = [{"member": number, "epoch": epoch, **each} for number, each in enumerate(readings)]
    return {
        name: np.append(history.get(name, blank), [row.get(name, np.nan) for row in rows])
        for name in {**history, **rows[0]}
    }
