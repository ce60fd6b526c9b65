"""Training with penalties: a record of them for each epoch, and fuzzy control of their weights."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from netwright.core.arrays import Floats
from netwright.engine.objectives.rows import RowObjective
from netwright.engine.penalties.objective import PenaltySum
from netwright.penalties import Sensitivity
from netwright.trainers.base import Trainer
from netwright.trainers.runs import Run
from netwright.trainers.stopping import STOP_RULES

Record = dict[str, list[float]]  # A number for each epoch, by the name of a column of history.

_N_REVISIONS = 40  # Of a steered weight, over a whole run.
_WEIGHTS = (1e-6, 1e3)
_CLOSE, _FAR = 0.02, 0.6  # In ln(sensitivity/goal).
# The change in ln μ. Rows: the sensitivity is past its goal, at it, or short of it. Columns: the
# shortfall is falling, steady or rising.
_RULES = np.array([[-0.9, -0.6, -0.3], [-0.1, 0.0, 0.1], [0.3, 0.6, 0.9]])


def fuzzy_factor(undone: float, trend: float) -> float:
    """The factor on a penalty's weight, by triangular memberships and their weighted mean."""
    degrees = [
        [np.interp(x, [-_FAR, 0, _FAR], peak) for peak in np.eye(3)] for x in (undone, trend)
    ]
    return 1.0 if abs(undone) < _CLOSE else math.exp(degrees[0] @ _RULES @ degrees[1])


def _columns(penalties: PenaltySum, readings: list[dict[str, float]]) -> dict[str, float]:
    """One epoch's row of the history. A second penalty of one kind has _2 after its names."""
    row, counts = dict[str, float](), Counter[str]()
    for penalty, reading, weight in zip(
        penalties.penalties, readings, penalties.strengths, strict=True
    ):
        counts[penalty.name] += 1
        ending = f"_{counts[penalty.name]}" if counts[penalty.name] > 1 else ""
        named = {**reading, f"{penalty.name.replace('-', '_')}_weight": float(weight)}
        row |= {name + ending: value for name, value in named.items()}
    return row


def history_row(objective: RowObjective, parameters: Floats) -> dict[str, float]:
    """What the history holds about the objective's penalties, if it has any."""
    penalties = objective.regulariser
    if not isinstance(penalties, PenaltySum):
        return {}
    return _columns(penalties, penalties.readings(parameters, objective.rows))


class _PenalisedRun(Run):
    def __init__(
        self,
        trainer: Trainer,
        objective: RowObjective,
        penalties: PenaltySum,
        rng: np.random.Generator,
        record: Record,
    ) -> None:
        self._trainer, self._objective, self._rng, self._record = trainer, objective, rng, record
        self._inner = trainer.start(objective, objective.network.parameters, rng)
        super().__init__(self._inner.parameters)
        self._penalties = penalties
        self._undone: dict[int, float] = {}
        self._steers = any(penalty.is_steered for penalty in penalties.penalties)

    @property
    def position(self) -> float:
        return self.epoch + self._inner.position - self._inner.epoch

    def advance(self, until_epoch: int) -> None:
        inner, trainer, objective = self._inner, self._trainer, self._objective
        before = inner.epoch
        inner.advance(before + 1)
        self.parameters, self.stop_reason = inner.parameters, inner.stop_reason
        losses = inner.losses[before:]
        if self._steers and inner.stop_reason and not losses:  # So that every restart counts.
            losses = [objective.value(self.parameters)]
        if not losses:
            return
        self.losses += losses
        readings = self._penalties.readings(self.parameters, objective.rows)
        for name, value in _columns(self._penalties, readings).items():
            self._record.setdefault(name, []).append(value)
        is_due = inner.stop_reason or not self.epoch % -(-trainer.epochs // _N_REVISIONS)
        if is_due and self._steer(readings) and (trainer.remembers_losses or inner.stop_reason):
            self._inner = trainer.begin_keeping_signs(objective, self.parameters, self._rng)
            self.stop_reason = None

    def _steer(self, readings: list[dict[str, float]]) -> bool:
        """Revise the fuzzy weights, and say whether any changed."""
        strengths = self._penalties.strengths
        before = strengths.copy()
        for at, penalty in enumerate(self._penalties.penalties):
            if isinstance(penalty, Sensitivity) and penalty.is_steered and penalty.goal:
                excess = math.log(readings[at][penalty.name] / penalty.goal + 1e-30)
                undone = excess if penalty.direction == "down" else -excess
                factor = fuzzy_factor(undone, undone - self._undone.get(at, undone))
                strengths[at], self._undone[at] = np.clip(before[at] * factor, *_WEIGHTS), undone
        return bool((strengths != before).any())


def start(
    trainer: Trainer, objective: RowObjective, rng: np.random.Generator, record: Record
) -> Run:
    """Like `Trainer.start`. If there are penalties, the run adds each epoch to the record."""
    penalties = objective.regulariser
    if not isinstance(penalties, PenaltySum):
        return trainer.start(objective, objective.network.parameters, rng)
    trainer.require(objective.offers)
    without_rules = replace(trainer, **STOP_RULES)
    run = _PenalisedRun(without_rules, objective, penalties, rng, record)
    return trainer.with_stop_rules(run, objective)
