"""What every trainer offers: settings, and a run that advances one slice at a time."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from netwright.core.arrays import Doubles, Floats
from netwright.core.errors import DivergenceError, NetwrightError
from netwright.core.networks.network import Network
from netwright.core.options import (
    Seed,
    as_floats,
    generator,
    require_choice,
    require_count,
    require_flag,
)
from netwright.engine.objectives.losses import SQUARED, Loss
from netwright.engine.objectives.protocol import Capability, Limit, Need, Objective, Offer
from netwright.engine.objectives.rows import HIDDEN_UNITS, EncodedData, RowObjective
from netwright.trainers.loop import Monitor, run_training
from netwright.trainers.runs import LAST_EPOCH, ChainedRun, GeneratedRun, Iterates, Run
from netwright.trainers.signs import UnsignedObjective, UnsignedRun, signs_of
from netwright.trainers.stopping import STOP_RULES, StopRules

FULL_BATCH = Capability.REPEATABLE_LOSS | Capability.KNOWN_LENGTH  # What all such methods need.
_BARE_NETWORK = Offer(
    Limit(Capability.HELD_OUT_ROWS, "{what} needs held-out rows, which only an estimator has.")
)


class Training(NamedTuple):
    network: Network
    losses: list[float]
    stop_reason: str


@dataclass(kw_only=True, repr=False)
class Trainer(StopRules, ABC):
    """The base class of the training algorithms.

    Every trainer also takes the settings of `StopRules`. In a scikit-learn search, a setting is
    named `trainer__name`.

    Parameters
    ----------
    epochs
        The most passes over the rows, or the most steps of a full-batch method.
    patience
        If rows are held out, stop after this many epochs without a new lowest held-out loss. None
        never stops early.
    validate_every
        The number of epochs between tests on the held-out rows. Only a tested epoch can be the best
        or end the run. The last epoch is always tested.
    train_on
        After early stopping, continue on all rows, including the held-out ones. This goes on until
        their loss is down to the earlier training loss, for at most as many epochs again.
    after
        Another trainer, such as a global search, that runs first and supplies the initial weights.
    precision
        "float32" or "float64".
    """

    name: ClassVar[str]
    if_diverged: ClassVar[str] = "Raise weight_decay, or check that the activation stays finite."
    is_single_layer: ClassVar[bool] = False
    method_needs: ClassVar[Capability] = Capability(0)  # Whatever the settings are.
    uses_batches: ClassVar[bool] = False  # Whether it steps after each mini-batch.
    uses_gradient: ClassVar[bool] = True
    remembers_losses: ClassVar[bool] = True  # If so, it must restart when a penalty changes.
    keeps_signs: ClassVar[bool] = False  # Whether it holds a monotone network's weights itself.
    usual_init: ClassVar[str] = "lecun"
    own_loss: ClassVar[Loss | None] = None  # For a rule that is defined by its error signal.

    epochs: int
    patience: int | None
    precision: str
    validate_every: int = 1
    train_on: bool = False
    after: "Trainer | None" = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings by name, as scikit-learn's `clone` and searches ask for them."""
        params = {name: getattr(self, name) for name in sorted(f.name for f in fields(self))}
        if deep and isinstance(self.after, Trainer):
            params |= {f"after__{name}": value for name, value in self.after.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        for name in sorted(params):  # So a new `after` is in place before its own settings.
            require_choice(f"A setting of {self.name}", name, self.get_params())
            if name.startswith("after__") and self.after:
                self.after.set_params(**{name.removeprefix("after__"): params[name]})
            else:
                setattr(self, name, params[name])
        return self

    def __repr__(self) -> str:
        changed = [
            f"{name}={value!r}"
            for name, value in self.get_params(deep=False).items()
            if repr(value) != repr(getattr(type(self), name, None))
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    @property
    def stages(self) -> tuple["Trainer", ...]:
        """The trainers that run first, and then this one."""
        return (*self.after.stages, self) if self.after else (self,)

    @property
    def label(self) -> str:
        return "+".join(stage.name for stage in self.stages)

    @property
    def tests_within_slices(self) -> bool:
        """Whether its runs can test each epoch on held-out rows with no pause for Python."""
        return False

    @property
    def needs(self) -> list[Need]:
        """What an objective must offer to this trainer as it is set, and to those before it."""
        needs = [Need(self.method_needs, self.name), *self.setting_needs()]
        if self.is_single_layer:
            needs.append(Need(Capability.SINGLE_LAYER | Capability.LAYERS, self.name))
        return needs + self.after.needs if self.after else needs

    def setting_needs(self) -> Iterator[Need]:
        """What the settings add to `method_needs`."""
        if self.after:
            yield Need(Capability.WHOLE_RUN, self.name, "after")
            if self.uses_batches or self.after.uses_batches:
                yield Need(Capability.MINI_BATCH_HANDOVER, self.name, "after")
        for rule in STOP_RULES:
            if getattr(self, rule) != getattr(type(self), rule):
                yield Need(Capability.WHOLE_RUN, self.name, rule)
        if self.until_correct:
            advice = "For a quantity, set a goal."
            yield Need(Capability.CLASSES, self.name, "until_correct", advice)
        if self.validate_every > 1:
            yield Need(Capability.HELD_OUT_ROWS, self.name, "validate_every")
        if self.train_on:
            yield Need(Capability.HELD_OUT_ROWS, self.name, "train_on")

    def require(self, offer: Offer) -> None:
        """Refuse to train where a need is not met, with a message that names the fix."""
        offer.check(self.needs)

    def check(self) -> None:
        super().check()
        require_count("epochs", self.epochs, 0)
        require_choice("precision", self.precision, ("float32", "float64"))
        require_count("validate_every", self.validate_every)
        require_flag("train_on", self.train_on)
        if self.patience is not None:
            require_count("patience", self.patience)
        if self.after is not None:
            self._check_earlier(self.after)

    def _check_earlier(self, first: "Trainer") -> None:
        if not isinstance(first, Trainer):
            raise NetwrightError(
                f'after must be a trainer object, not {first!r}. As text, write "pso+{self.name}".'
            )
        first.check()
        for setting in "patience", "validate_every", "precision", "train_on":
            if getattr(first, setting) != getattr(type(first), setting):
                raise NetwrightError(
                    f"{setting} holds for the whole run, so set it on {self.name!r}, which comes "
                    f"last, and not on {first.name!r}."
                )

    def work(self, n_weights: int, n_rows: int, n_outputs: int) -> float:
        """Roughly how many multiply-adds the whole run takes."""
        return 3.0 * n_weights * n_rows * self.epochs

    def check_depth(self, hidden: Sequence[int]) -> None:
        if hidden:
            self.require(Offer(HIDDEN_UNITS))

    @abstractmethod
    def begin(self, objective: Objective, parameters: Floats, rng: np.random.Generator) -> Run:
        """The method alone, without `after` and the stop rules."""

    def begin_keeping_signs(
        self, objective: Objective, parameters: Floats, rng: np.random.Generator
    ) -> Run:
        """Like `begin`, and no weight of a monotone network ever changes its sign."""
        if self.keeps_signs or (signs := signs_of(objective)) is None:
            return self.begin(objective, parameters, rng)
        unsigned = UnsignedObjective(objective, signs)
        replace(self, after=None).require(unsigned.offers)
        return UnsignedRun(self.begin(unsigned, unsigned.start(parameters), rng), unsigned)

    def start(self, objective: Objective, parameters: Floats, rng: Seed = None) -> Run:
        self.check()
        self.require(objective.offers)
        rng = generator(rng)
        begin = functools.partial(self.begin_keeping_signs, objective, rng=rng)
        run = begin(parameters)  # Even if it comes second, so that a bad setting fails at once.
        if self.after:
            run = ChainedRun(self.after.start(objective, parameters, rng), self.after.epochs, begin)
        return self.with_stop_rules(run, objective)

    def train(
        self,
        network: Network,
        inputs: ArrayLike,
        targets: ArrayLike,
        loss: Loss = SQUARED,
        rng: Seed = None,
    ) -> Training:
        """Train a bare network on the numbers as they are, with no scaling and no held-out rows.

        Parameters
        ----------
        network
            The network to start from. It is not changed.
        inputs, targets
            Finite numbers, with a row for each example.
        loss
            The loss to minimise. The default is the squared error.
        rng
            A seed or a NumPy Generator.

        Returns
        -------
        Training
            The trained `network`, the `losses` of its epochs, and the `stop_reason`.
        """
        self.check()
        self.require(_BARE_NETWORK)
        inputs, targets = as_floats("inputs", inputs), as_floats("targets", targets)
        if not (np.isfinite(inputs).all() and np.isfinite(targets).all()):
            raise NetwrightError("inputs and targets must be finite. The estimators fill in gaps.")
        columns = targets.reshape(-1, 1) if targets.ndim < 2 else targets
        table = EncodedData(inputs, columns, np.ones(len(columns))).astype(self.precision)
        run = self.start(RowObjective(network, table, loss), network.parameters, rng)
        run_training(run, self.epochs, [DivergenceCheck(self)])
        trained = network.with_parameters(run.parameters.astype(network.weights.dtype))
        return Training(trained, run.losses, run.stop_reason or LAST_EPOCH)


def require_sound(trainer: Trainer, run: Run, loss_at_start: float = np.inf) -> None:
    loss = run.losses[-1] if run.losses else 0.0
    if not (loss <= 4 * loss_at_start and np.isfinite(loss) and np.isfinite(run.parameters).all()):
        raise DivergenceError(
            f"Trainer {trainer.label!r} diverged: the loss was {loss:.3g} after {run.epoch} "
            f"epochs. {trainer.if_diverged}"
        )


class DivergenceCheck(Monitor):
    """Raises as soon as the loss or a parameter is not finite."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer

    def after_slice(self, run: Run) -> None:
        require_sound(self._trainer, run)


@dataclass(kw_only=True, repr=False)
class FullBatchTrainer(Trainer):
    """A trainer that takes each step from all rows.

    `iterates` is a generator that yields (parameters, loss) for each epoch, and returns the reason
    for stopping.
    """

    method_needs = FULL_BATCH | Capability.EXACT_GRADIENT

    @abstractmethod
    def iterates(self, objective: Objective, parameters: Doubles) -> Iterates: ...

    def begin(self, objective: Objective, parameters: Floats, rng: np.random.Generator) -> Run:
        start = np.array(parameters, np.float64)
        return GeneratedRun(self.iterates(objective, start), start)
