"""The textbook recipe: the network that the user asked for, with its restarts, modules or vote."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netwright.core.arrays import Doubles, Floats
from netwright.core.models.report import Description
from netwright.core.networks.layers import Activation, Dense, Winner
from netwright.core.networks.network import Network
from netwright.engine.objectives.rows import EncodedData
from netwright.engine.penalties.kinds import Penalty
from netwright.fitting import candidates
from netwright.fitting.cross_validation import Candidate
from netwright.fitting.dataset import is_truth_table
from netwright.fitting.pipeline import Ensemble, Prepared, Recipe
from netwright.fitting.preprocessing import Preprocessor, Size
from netwright.fitting.settings import Restart, Settings
from netwright.fitting.splits import Fold
from netwright.fitting.stacking import OutOfFold, Stack
from netwright.fitting.training import CandidateSpec, Conversion, Member, Subtask, Workers

# The least factor that calibration may put on log-odds, and on scores in other units.
_MIN_CALIBRATION, _MIN_SCORE_FACTOR = 0.1, 1e-3
_TRUTH_TABLE_RESTARTS = 16  # With two hidden units, many starts on XOR end in a local minimum.


class Textbook(Recipe):
    def candidates(self, prepared: Prepared, size: Size) -> list[CandidateSpec]:
        """One spec, or one for each output of a modular net."""
        settings = self.settings
        is_left_open = settings.trainer is None and not settings.restarts
        if is_left_open and is_truth_table(prepared.data, prepared.training):
            restart = Restart(settings.hidden, trainer=None, changes={})
            settings = replace(settings, restarts=(restart,) * _TRUTH_TABLE_RESTARTS)
        if not settings.modular:
            return [_with_restarts(size, settings, convert=_voter if settings.votes else None)]
        # All subnets become one network, so their units must not depend on their trainers.
        settings = replace(settings, activation=settings.activation or Activation("tanh"))
        classifies = settings.loss.classifies
        return [
            _with_restarts(
                replace(size, n_outputs=2 if classifies else 1),
                settings,
                subtask=functools.partial(_one_against_rest if classifies else _one_target, output),
                convert=as_log_odds if classifies else None,
            )
            for output in range(size.n_outputs)
        ]

    def combine(
        self,
        prepared: Prepared,
        stack: Stack,
        preprocessor: Preprocessor,
        rng: np.random.Generator,
    ) -> Ensemble:
        """All of the user's own network, calibrated if it is a classifier."""
        settings, (_, *modules) = self.settings, stack.candidates
        own = _joined([trained_on(each, stack.data, settings.n_jobs, rng) for each in modules])
        # Scores in other units than log-odds cannot be mixed with the classes' base rates.
        is_usual = settings.gives_log_odds if prepared.data.classifies else not settings.output
        stack = replace(stack, candidates=[own], has_constant=is_usual)
        least = _MIN_CALIBRATION if is_usual else _MIN_SCORE_FACTOR
        factor, outputs = stack.select(functools.partial(_calibration, least=least))
        if is_usual:
            graph = stack.ensemble(factor, preprocessor)
        else:
            graph = replace(preprocessor.graph(own.networks), scales=preprocessor.scales * factor)
        return Ensemble(graph, self.describe(own), outputs)

    def average(self, trained: Sequence[Candidate], preprocessor: Preprocessor) -> Ensemble:
        own = _joined(trained)
        graph = preprocessor.graph(own.networks)
        if self.settings.votes:  # Laplace's rule: n votes out of n are odds of n + 1 to one.
            graph = replace(graph, scales=graph.scales * np.log(len(own.networks) + 1))
        return Ensemble(graph, self.describe(own))

    def describe(self, candidate: Candidate) -> Description:
        spec, parts = candidate.spec, [candidate.describe_networks()]
        if spec.penalties:
            names = dict.fromkeys(penalty.name for penalty in spec.penalties)
            parts.append(f"penalties: {' and '.join(names)}")
        if self.settings.modular:
            parts.append("a subnet for each output")
        if spec.restarts:
            best = f"the best of {len(spec.restarts)} restarts"
            winners = " and ".join(
                dict.fromkeys(each.spec.label for each, _ in candidate.checkpoints)
            )
            parts.append(f"{best} ({winners})" if winners else best)
        if spec.trainer.train_on and candidate.out_of_fold.size:
            parts.append("trained on with all rows")
        if self.settings.votes:
            parts.append("voting")
        return Description.of(", ".join(parts))


def _calibration(out_of_fold: OutOfFold, least: float) -> Doubles:
    if not out_of_fold.loss.classifies:
        return np.ones(1)
    return np.maximum(out_of_fold.best_weights([0], near_one=True), least)


def _with_restarts(
    size: Size, settings: Settings, *, subtask: Subtask | None = None, convert: Conversion | None
) -> CandidateSpec:
    def spec_for(settings: Settings) -> CandidateSpec:
        return replace(candidates.plain(size, settings), subtask=subtask, convert=convert)

    def attempt(restart: Restart, *penalties: Penalty) -> CandidateSpec:
        own = replace(settings, hidden=restart.hidden, trainer=restart.trainer, penalties=penalties)
        changes = [f"{name}={value}" for name, value in restart.changes.items()]
        searched = [penalty for penalty in penalties if penalty.is_searched]
        changes += [f"{penalty.name} weight={penalty.weights[0]:g}" for penalty in searched]
        return replace(spec_for(own), optional=True, label=", ".join(changes))

    if not (settings.restarts or any(penalty.is_searched for penalty in settings.penalties)):
        return spec_for(settings)
    restarts = settings.restarts or [Restart(settings.hidden, settings.trainer, changes={})]
    choices = itertools.product(restarts, *(penalty.trials() for penalty in settings.penalties))
    return replace(spec_for(settings), restarts=tuple(itertools.starmap(attempt, choices)))


def trained_on(
    candidate: Candidate, data: EncodedData, n_jobs: int | None, rng: np.random.Generator
) -> Candidate:
    """Continue training the candidate's members on all rows, if their trainer has `train_on`.

    The out-of-fold outputs stay as they were, since no row is unseen afterwards.
    """
    if not candidate.spec.trainer.train_on:
        return candidate
    every_row = Fold(np.arange(len(data.inputs)))
    jobs = [(_continuation(member, epoch), every_row) for member, epoch in candidate.checkpoints]
    pairs = zip(Workers(n_jobs).train(jobs, data, rng), candidate.networks, strict=True)
    networks = [more.finished(more.best_epoch) if more else before for more, before in pairs]
    return replace(candidate, networks=networks)


def _continuation(member: Member, epoch: int) -> CandidateSpec:
    """Train from that epoch's weights down to its loss, for at most as many epochs again."""
    trainer = member.spec.trainer
    goal = max(member.losses[epoch - 1] if epoch else 0, trainer.goal or 0)
    further = replace(trainer, epochs=epoch, goal=goal, after=None)
    return replace(member.spec.starting_at(member.at(epoch)), trainer=further, optional=True)


def _voter(network: Network) -> Network:
    return replace(network, layers=(*network.layers, Winner()))


def _one_target(output: int, data: EncodedData) -> EncodedData:
    return EncodedData(data.inputs, data.targets[:, [output]], data.sample_weight)


def _one_against_rest(label: int, data: EncodedData) -> EncodedData:
    return EncodedData(data.inputs, data.targets == label, data.sample_weight)


def as_log_odds(network: Network) -> Network:
    """A two-class network with one output: the log-odds of its second class."""
    last = network.matrices()[-1]
    weights = np.concatenate([network.weights[: -last.size], last[:, 1] - last[:, 0]])
    return Network(network.n_inputs, (*network.layers[:-1], Dense(1)), weights)


def _joined(modules: Sequence[Candidate]) -> Candidate:
    """The one candidate that a modular net's subnets make."""
    if len(modules) == 1:
        return modules[0]
    by_member = zip(*(module.networks for module in modules), strict=True)
    return Candidate(
        modules[0].spec,
        members=[member for module in modules for member in module.members],
        checkpoints=[checkpoint for module in modules for checkpoint in module.checkpoints],
        networks=[side_by_side(subnets) for subnets in by_member],
        out_of_fold=np.hstack([module.out_of_fold for module in modules]),
    )


def side_by_side(networks: Sequence[Network]) -> Network:
    """One network with the outputs of all, which share nothing but the inputs."""
    matrices, masks = [], []
    for depth, parts in enumerate(zip(*(each.matrices() for each in networks), strict=True)):
        join = _block_diagonal if depth else np.hstack
        matrices.append(join(parts))
        masks.append(join([np.ones_like(part) for part in parts]))
    widths = (matrix.shape[1] for matrix in matrices)
    layers = [Dense(next(widths)) if isinstance(x, Dense) else x for x in networks[0].layers]
    network = Network(networks[0].n_inputs, tuple(layers), np.concatenate(matrices, axis=None))
    return network.masked(np.concatenate(masks, axis=None))


def _block_diagonal(matrices: Sequence[Floats]) -> Floats:
    from scipy.linalg import block_diag  # Slow to import, and only modular nets need it.

    biases = np.concatenate([matrix[-1] for matrix in matrices])
    return np.vstack([block_diag(*(matrix[:-1] for matrix in matrices)), biases])
