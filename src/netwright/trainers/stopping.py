"""Rules that end any trainer's run before its last epoch."""

import functools
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from netwright.core.options import require_flag, require_number
from netwright.engine.objectives.protocol import Objective
from netwright.engine.objectives.rows import as_rows
from netwright.trainers.runs import ConditionalRun, Run

GOAL_REACHED, ALL_CORRECT = "the loss reached the goal", "every row gets its class"


@dataclass(kw_only=True, repr=False)
class StopRules:
    """Rules that end training early. The first that holds after an epoch stops it (Haykin 1999).

    Parameters
    ----------
    goal
        Stop once the training loss is at most this.
    min_change
        Stop once the loss changes by no more than this fraction from one epoch to the next.
    min_gradient
        Stop once the norm of the gradient over all rows is below this.
    until_correct
        Stop once every training row is classified correctly.
    max_seconds
        A time limit for each network. With it, the same seed may give different models.
    """

    goal: float | None = None
    min_change: float | None = None
    min_gradient: float | None = None
    until_correct: bool = False
    max_seconds: float | None = None

    def check(self) -> None:
        """Refuse settings that make no sense."""
        require_flag("until_correct", self.until_correct)
        for name in "goal", "min_change", "min_gradient", "max_seconds":
            if getattr(self, name) is not None:
                require_number(name, getattr(self, name), zero=name == "goal")

    @property
    def has_stop_rule(self) -> bool:
        return any(getattr(self, name) != off for name, off in STOP_RULES.items())

    def with_stop_rules(self, run: Run, objective: Objective) -> Run:
        """The run, ending as soon as one of the rules holds."""
        if not self.has_stop_rule:
            return run
        return ConditionalRun(run, functools.partial(self.stop_condition, objective))

    def stop_condition(self, objective: Objective, run: Run) -> str | None:
        """Why the run should stop after its latest epoch, if it should."""
        *earlier, loss = run.losses[-2:]
        if self.goal is not None and loss <= self.goal:
            return GOAL_REACHED
        if self.until_correct and not as_rows(objective).mistakes(run.parameters).any():
            return ALL_CORRECT
        if self.min_change and earlier and abs(loss - earlier[0]) <= self.min_change * loss:
            return "the loss stopped changing"
        if self.min_gradient:
            gradient = objective.value_and_gradient(run.parameters)[1]
            if np.linalg.norm(gradient) < self.min_gradient:
                return "the gradient fell below min_gradient"
        if self.max_seconds and run.seconds >= self.max_seconds:
            return "the time ran out"
        return None


# Each rule, with the value that switches it off.
STOP_RULES: dict[str, Any] = {rule.name: rule.default for rule in fields(StopRules)}
