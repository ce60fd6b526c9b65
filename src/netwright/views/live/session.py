"""One network that trains for as long as it is wanted, under settings that may change."""

from dataclasses import fields, replace
from time import perf_counter
from typing import NamedTuple

import numpy as np

from netwright.analysis.design import surgery
from netwright.analysis.design.saliency import prunable, prune_weights
from netwright.core.errors import DivergenceError, NetwrightError
from netwright.core.events import Inside
from netwright.core.models.table import TableModel
from netwright.core.networks.network import Network
from netwright.engine.objectives.rows import RowObjective
from netwright.fitting import candidates
from netwright.fitting.arguments import NetArguments, read_settings
from netwright.fitting.training import CandidateSpec
from netwright.trainers import BY_NAME, Trainer
from netwright.trainers.base import require_sound
from netwright.trainers.minibatch import MiniBatchTrainer
from netwright.trainers.minibatch_runs import MiniBatchRun
from netwright.trainers.runs import LAST_EPOCH, Run
from netwright.views.agreement import sample
from netwright.views.live.records import Probe, TrainingRecord
from netwright.views.live.rows import LiveRows

LEG_EPOCHS = 50_000  # A run lists every epoch's loss, so endless training is a chain of runs.
# Times the loss of guessing, on top of the factor of 4 in `require_sound`. A smaller rise may be a
# bounce that is worth seeing.
_DIVERGED = 250
# A classifier's loss stays finite however wild its steps are, so a lasting bounce counts too.
_MAX_BAD_EPOCHS = 20
_MAX_CHANGES = 50


class _Best(NamedTuple):
    value: float  # The training loss, with any decay.
    network: Network
    epoch: int


def _is_endless(trainer: Trainer) -> bool:
    """Training is endless unless the user gave a number of epochs, or a schedule that needs one."""
    is_usual = 1 < trainer.epochs == BY_NAME[trainer.name].epochs
    return is_usual and (not isinstance(trainer, MiniBatchTrainer) or trainer.has_constant_rate)


def default_rate(trainer: Trainer) -> object:
    """The learning rate of its kind: a number, "auto", or None if it has no such setting."""
    return next((each.default for each in fields(trainer) if each.name == "learning_rate"), None)


def _spec(rows: LiveRows, arguments: NetArguments) -> CandidateSpec:
    settings = read_settings(arguments)
    return candidates.plain(rows.preprocessor.size(len(rows.trained)), settings)


def _restored(best: _Best) -> str:
    return f"The best weights, from epoch {best.epoch:,}, are back."


class Session:
    """The training of one network on a workbench.

    `arguments` and `noise` are the present settings, except that `arguments` has the network's
    first shape. The same `draw` gives the same initial weights, so that trainers can be compared.
    """

    _run: Run

    def __init__(self, rows: LiveRows, arguments: NetArguments, noise: float, draw: int) -> None:
        self.rows, self.draw, self.record = rows, draw, TrainingRecord("")
        self._rng = np.random.default_rng([rows.seed, 2, draw])
        self._methods: list[str] = []  # The last few that have trained it.
        self._measured: Network | None = None
        self._bad_since: int | None = None  # The epoch since which it is worse than guessing.
        self._begin(arguments, noise, _spec(rows, arguments).start(self._rng), best=None)

    @property
    def network(self) -> Network:
        objective = self._objective
        return objective.network.with_parameters(self._run.parameters.astype(objective.dtype))

    @property
    def hidden(self) -> tuple[int, ...]:
        return self._objective.network.sizes[1:-1]

    @property
    def trainer(self) -> Trainer:
        """The trainer as the user set it. The present run may have another number of epochs."""
        assert isinstance(self.arguments.trainer, Trainer)
        return self.arguments.trainer

    def _begin(
        self,
        arguments: NetArguments,
        noise: float,
        network: Network,
        *,
        best: _Best | None,
        resumes: bool = False,
    ) -> None:
        """Start a run from that network. If the settings are refused, nothing changes."""
        rows, record, spec = self.rows, self.record, _spec(self.rows, arguments)
        trainer = replace(spec.trainer, after=None) if record.epoch else spec.trainer
        is_endless = _is_endless(trainer)
        trainer = replace(trainer, epochs=LEG_EPOCHS) if is_endless else trainer
        data, backdrop = rows.encoded(noise, network, trainer.precision)
        objective = RowObjective(network, data, spec.loss, rows.trained, spec.weight_decay)
        run = trainer.start(objective, network.parameters, self._rng)
        if resumes and isinstance(run, MiniBatchRun) and isinstance(self._run, MiniBatchRun):
            run.resume(self._run.memory)
        self.arguments, self.noise, self._is_endless = arguments, noise, is_endless
        self._trainer, self._objective, self._run = trainer, objective, run
        self._best = best or _Best(objective.value(network.parameters), network, record.epoch)
        self._guessing = spec.loss.of_guessing(network.n_outputs)
        self._first_epoch, record.backdrop = record.epoch, backdrop
        self._probe = Probe(record, Inside(trainer, objective, run), copies_losses=False)
        self._update_record(in_full=True)

    def change(self, arguments: NetArguments, noise: float) -> str | None:
        """Go on with other settings. Returns a message if that is not from the present weights."""
        self.catch_up()
        best, is_bad = self._best, self._bad_since is not None
        has_same_loss = (noise, arguments.weight_decay) == (self.noise, self.arguments.weight_decay)
        self._begin(
            arguments,
            noise,
            best.network if is_bad else self.network,
            best=best if has_same_loss else None,
            resumes=not is_bad and type(arguments.trainer) is type(self._trainer),
        )
        self._mark_change()
        return f"Training had become worse than guessing. {_restored(best)}" if is_bad else None

    def _mark_change(self) -> None:
        record = self.record
        if record.epoch and record.changes[-1:] != (record.epoch,):
            record.changes = (*record.changes, record.epoch)[-_MAX_CHANGES:]

    def advance(self, *, hurries: bool) -> tuple[int, str | None]:
        """Train for one slice, or at most one epoch. Returns the epochs done, and why it ended."""
        run, trainer, before = self._run, self._trainer, self._run.epoch
        until = self._next_check if hurries and not self._probe.awaits_epoch else before + 1
        try:
            with np.errstate(all="ignore"):
                run.advance(min(max(until, before + 1), trainer.epochs))
            require_sound(trainer, run, _DIVERGED * max(self._best.value, self._guessing))
        except DivergenceError:
            raise self._go_back("the loss grew out of bounds") from None
        except NetwrightError:  # The trainer refuses this network, and its run has ended.
            self._begin(self.arguments, self.noise, self.network, best=self._best)
            raise
        is_over = self._probe.is_over
        if run.epoch >= until or perf_counter() >= self._next_time or is_over:
            self._update_record(in_full=is_over or not hurries or run.epoch >= self._next_check)
        since = self._bad_since
        if since is not None and self.record.epoch - since >= _MAX_BAD_EPOCHS:
            raise self._go_back(f"it was worse than guessing for {_MAX_BAD_EPOCHS} epochs")
        if is_over:
            self._begin(self.arguments, self.noise, self.network, best=self._best, resumes=True)
        ending = None if self._is_endless or not is_over else LAST_EPOCH
        return run.epoch - before, run.stop_reason or ending

    def _go_back(self, why: str) -> DivergenceError:
        """Put the best weights in place of those that diverged, and say so."""
        self.catch_up()
        self._begin(self.arguments, self.noise, self._best.network, best=self._best)
        advice = "a lower Rate" if default_rate(self.trainer) else "another Trainer, or some Decay"
        return DivergenceError(
            f"Training diverged: {why}. {_restored(self._best)} Choose {advice}."
        )

    def catch_up(self) -> None:
        """Record the epochs that hurrying has passed over."""
        self._update_record(in_full=True)

    def _update_record(self, *, in_full: bool) -> None:
        start, epoch = perf_counter(), self._run.epoch
        if self._probe.read(in_full=in_full):
            self._name()
        network = self.record.network
        if isinstance(network, Network) and network is not self._measured:
            self._measure(network)
            self._next_check = epoch + 1 + (epoch // 50 if self._bad_since is None else 0)
        self._next_time = perf_counter() + max(0.05, 10 * (perf_counter() - start))

    def _measure(self, network: Network) -> None:
        """Both losses of the network on the screen.

        A trainer's own loss would not do: it has the decay in it, and may be a mean over the
        changing weights of an epoch.
        """
        record, objective, parameters = self.record, self._objective, network.parameters
        self._measured, position = network, self._first_epoch + self._run.position
        loss = objective.mean_loss(parameters, self.rows.trained)
        record.add("training", position, loss)
        if len(watched := self.rows.watched):
            record.add("validation", position, objective.mean_loss(parameters, watched))
        value = loss + objective.penalty_value(parameters)
        if value < self._best.value:
            self._best = _Best(value, network, record.epoch)
        if value <= max(self._guessing, 2 * self._best.value):
            self._bad_since = None
        elif self._bad_since is None:
            self._bad_since = record.epoch

    def _name(self) -> None:
        rate = self._trainer.get_params(deep=False).get("learning_rate")
        is_usual = rate == default_rate(self._trainer)
        method = self._trainer.label + ("" if is_usual else f" {rate:g}")
        if [method] != self._methods[-1:]:
            self._methods = [*self._methods[-1:], method]
        widths = ",".join(map(str, self.hidden)) or "0"
        self.record.label = f"{' → '.join(self._methods)} [{widths}]"

    def _reshape(self, network: Network) -> None:
        self._begin(self.arguments, self.noise, network, best=None)
        self._mark_change()

    def grow(self) -> str:
        if not self.hidden:
            raise NetwrightError("There is no hidden layer to grow. Type a width as Hidden.")
        layer = int(np.argmin(self.hidden))
        self._reshape(surgery.add_unit(self.network, layer, self._rng, outgoing=0.01))
        return f"Hidden layer {layer + 1} has a new unit, whose outgoing weights start near zero."

    def prune(self) -> str:
        network, trained = self.network, self.rows.trained
        if prunable(network).sum() <= len(network.sizes) - 1:
            raise NetwrightError("There is nothing left to prune. Reset brings the weights back.")
        inputs = self._objective.table.inputs[trained[sample(len(trained), 500)]]
        self._reshape(surgery.without_loose_ends(prune_weights(network, inputs)))
        n_cut = len(network.parameters) - len(self.network.parameters)
        return f"Optimal Brain Damage cut {n_cut:,} of {len(network.parameters):,} weights."

    def fitted(self) -> TableModel:
        """The network on the screen, as a model."""
        record, network = self.record, self.record.network
        assert isinstance(network, Network)
        shape = f"{'-'.join(map(str, network.sizes))} {self.arguments.activation}"
        how = f"trained on the scope for {record.epoch} epochs"
        if self._methods:
            how += f", last by {self._methods[-1]}"
        if self.noise:
            how += f", with {self.noise:.0%} noise added"
        text = f"1 network of {shape} ({how})"
        return self.rows.model(
            replace(self.arguments, hidden=network.sizes[1:-1]), network, text, record.errors
        )
