"""Truncated back-propagation through time, with any mini-batch rule."""

from dataclasses import fields
from itertools import pairwise
from typing import Any

import numpy as np

from netwright.base.errors import NetwrightError
from netwright.dynamics.objective import SequenceObjective
from netwright.kernels import descent
from netwright.kernels.loop import apply_rule
from netwright.kernels.machine import buffer
from netwright.trainers.lessons import Teaching
from netwright.trainers.minibatch import MiniBatchTrainer
from netwright.trainers.runs import Run
from netwright.trainers.stopping import StopRules

_LONGEST_GRADIENT = 5.0  # Gradients through time can explode in one batch (Pascanu et al. 2013).
_SLICE_STEPS = 64


def require_plain_lessons(trainer: MiniBatchTrainer) -> None:
    for field in fields(Teaching)[len(fields(StopRules)) :]:
        value = getattr(trainer, field.name)
        if value != field.default and value != "given":
            raise NetwrightError(f"{field.name}={value!r} is for rows of a table, not recordings.")


class BatchRun(Run):
    """A batch is some segments. Each starts from the state in which the one before it last ended.

    The gradient stops there, so the segments' length is that of the truncation.
    """

    def __init__(
        self, trainer: MiniBatchTrainer, objective: SequenceObjective, rng: np.random.Generator
    ) -> None:
        self._trainer, self._objective, self._rng = trainer, objective, rng
        cell: Any = objective.network
        self._top_rate, paces = trainer.rate_and_paces(cell)
        edges = [0, *np.flatnonzero(np.diff(paces)) + 1, objective.size]
        stretches = [(a, b, paces[a], 1.0) for a, b in pairwise(edges)]
        settings = np.array(trainer.rule_settings(self._top_rate), np.float64)
        memory = [buffer(objective.size, objective.dtype) for _ in range(4)]
        self._update = descent.Update._make(
            [*memory, np.array(stretches, descent.STRETCH), settings]
        )
        super().__init__(self._update.parameters[: objective.size])
        self.parameters[:] = objective.parameters
        self._order = np.arange(len(objective.counts))
        self._batch = min(trainer.batch_size or len(self._order), len(self._order))
        self._per_epoch = -(-len(self._order) // self._batch)
        self._place, self._total = 0, 0.0

    @property
    def position(self) -> float:
        return self.epoch + self._place / self._per_epoch

    def advance(self, until_epoch: int) -> None:
        trainer, objective, update = self._trainer, self._objective, self._update
        if not self._place and trainer.order == "shuffled":
            self._rng.shuffle(self._order)
        places = np.arange(self._place, min(self._place + _SLICE_STEPS, self._per_epoch))
        steps = self.epoch * self._per_epoch + places
        rates = trainer.rates(self._top_rate, (steps + 0.5) / (trainer.epochs * self._per_epoch))
        rule = descent.rule_address(type(trainer).rule, objective.dtype)
        for place, step, rate in zip(places.tolist(), steps.tolist(), rates.tolist(), strict=True):
            batch = self._order[place * self._batch : (place + 1) * self._batch]
            total, sums = objective.sums(self.parameters, batch)
            count = max(objective.counts[batch].sum(), 1)
            gradient = (sums + total * objective.penalty(self.parameters)[1]) / count
            length = np.sqrt(gradient @ gradient)
            update.gradient[: objective.size] = gradient / max(length / _LONGEST_GRADIENT, 1)
            apply_rule(rule, update, rate, step + 1)
            self._total += total
        self._place = (places[-1] + 1) % self._per_epoch
        if not self._place:
            self.losses.append(self._total / objective.n_scored)
            self._total = 0.0
