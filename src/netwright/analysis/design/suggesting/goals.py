"""What a user wants of a model's settings, as formulas of inputs and predictions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from netwright.analysis.design.suggesting.formulas import Dual, Formula, FormulaParser
from netwright.core.arrays import Doubles, Floats
from netwright.core.errors import NetwrightError
from netwright.core.models.table import TableSignature
from netwright.core.options import require_between
from netwright.core.text import listed

Formulas = str | Sequence[str] | None
Target = float | Mapping[str, float] | None


def _several(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def quantity_names(table: TableSignature) -> list[str]:
    """The names by which formulas know the predictions: targets, or class probabilities."""
    if table.classes is not None:
        return [f"p_{label}" for label in table.classes.tolist()]
    return list(table.target_names)


class Goals:
    """The objectives of a search, followed by its conditions: targets and constraints."""

    def __init__(
        self,
        table: TableSignature,
        maximize: Formulas,
        minimize: Formulas,
        target: Target,
        constraints: Formulas,
    ) -> None:
        columns, outputs = table.schema.columns, quantity_names(table)
        barred = {
            c.name: "holds categories. Choose among them with `fixed=` or `bounds=`."
            for c in columns
            if c.n_codes
        }
        labels = {}
        if table.classes is not None:
            barred[table.target_names[0]] = f"is a class. Name a probability: {listed(outputs)}."
            labels = dict(zip(map(str, table.classes.tolist()), outputs, strict=True))
        self._outputs = outputs
        self._numbers = [at for at, column in enumerate(columns) if not column.n_codes]
        parser = FormulaParser([*outputs, *(columns[at].name for at in self._numbers)], barred)
        taken = {*outputs, *(column.name for column in columns)}

        def read(text: Any) -> Formula:  # A bare label stands for its probability.
            return parser.quantity(text if str(text) in taken else labels.get(str(text), text))

        if not (target is None or isinstance(target, Mapping)):
            if len(outputs) > 1:
                raise NetwrightError(
                    "The model has several outputs. Name the one that the target is for, as in "
                    f"{{{outputs[0]!r}: {target!r}}}."
                )
            target = {outputs[0]: target}
        self.objectives = [*_several(maximize), *_several(minimize)]
        # Each objective times its sign is a cost to minimise.
        self.signs = np.repeat([-1.0, 1.0], [len(_several(maximize)), len(_several(minimize))])
        conditions, self.texts = [], []  # The user's words for each condition.
        for name, value in (target or {}).items():
            require_between(f"The target of {name!r}", value, -1e300, 1e300)
            conditions.append((read(name), np.array([value, value])))
            self.texts.append(f"{name} = {value:g}")
        for text in _several(constraints):
            conditions += parser.conditions(text)
            self.texts += [text] * (len(conditions) - len(self.texts))
        self.formulas = [*map(read, self.objectives), *(formula for formula, _ in conditions)]
        self.limits = np.array([limits for _, limits in conditions], float).reshape(-1, 2).T
        # A hard condition must be met. Without an objective, a target need only be approached.
        self.is_hard = np.arange(len(conditions)) >= (0 if self.objectives else len(target or {}))

    def require_objective(self) -> None:
        if not self.objectives and self.is_hard.all():
            raise NetwrightError(
                "Give an objective, with `maximize=`, `minimize=` or `target=`. The model "
                f"predicts {listed(self._outputs)}."
            )

    def outputs_of(self, formula: Formula) -> set[int]:
        """The positions of the predictions that a formula names."""
        used = set()

        def noted(at: int) -> Dual:
            used.add(at)
            return np.ones(1), np.zeros(1)

        formula(noted)
        return {at for at in used if at < len(self._outputs)}

    def used_outputs(self) -> list[int]:
        """The positions of the predictions that any objective, target or constraint names."""
        return sorted(set().union(*map(self.outputs_of, self.formulas)))

    def of_inputs(self, formula: Formula, points: Doubles) -> Dual:
        """The values and derivatives of a formula that names no prediction."""
        no_outputs = np.empty((0, len(self._outputs), points.shape[1]))
        return formula(self._duals(points, no_outputs[..., 0], no_outputs))

    def of_draws(self, formula: Formula, points: Doubles, draws: Sequence[Floats]) -> Doubles:
        """A formula's values as points by draws, given each output in that shape."""
        inputs = points[:, self._numbers].T[..., None]
        return formula(lambda at: ([*draws, *inputs][at], 0.0))[0]

    def _duals(
        self, points: Doubles, outputs: Doubles, jacobian: Doubles, input_slope: float = 1
    ) -> Callable[[int], Dual]:
        n_outputs, width = jacobian.shape[1:]

        def dual_of(at: int) -> Dual:
            if at < n_outputs:
                return outputs[:, [at]], jacobian[:, at]
            column = self._numbers[at - n_outputs]
            return points[:, [column]], input_slope * np.eye(1, width, column)

        return dual_of
