"""What a user wants of a model's settings, as quantities with derivatives."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from netwright.analysis.design.formulas import Dual, Formula, FormulaParser
from netwright.core.arrays import Doubles, Floats
from netwright.core.errors import NetwrightError
from netwright.core.metrics import softmax
from netwright.core.models.table import TableModel, TableSignature
from netwright.core.networks.layers import Piecewise
from netwright.core.options import require_between
from netwright.core.text import listed
from netwright.fitting.differentiator import Differentiator

Formulas = str | Sequence[str] | None

_MAX_SPANNED = 40  # Inputs. Slopes over a span take two predictions for each.
_INTERVAL_SPAN = 0.01


def _several(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def quantity_names(table: TableSignature) -> list[str]:
    if table.classes is not None:
        return [f"p_{label}" for label in table.classes.tolist()]
    return list(table.target_names)


class Goals:
    """The aims, and after them the conditions: targets and constraints."""

    def __init__(
        self, table: TableSignature, maximize: Any, minimize: Any, target: Any, constraints: Any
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
                    f"Say whose target that is, as in {{{outputs[0]!r}: {target!r}}}."
                )
            target = {outputs[0]: target}
        self.aims = [*_several(maximize), *_several(minimize)]
        # What turns each aim into a cost.
        self.signs = np.repeat([-1.0, 1.0], [len(_several(maximize)), len(_several(minimize))])
        conditions, self.texts = [], []  # The user's words for each condition.
        for name, value in (target or {}).items():
            require_between(f"The target of {name!r}", value, -1e300, 1e300)
            conditions.append((read(name), np.array([value, value])))
            self.texts.append(f"{name} = {value:g}")
        for text in _several(constraints):
            conditions += parser.conditions(text)
            self.texts += [text] * (len(conditions) - len(self.texts))
        self.formulas = [*map(read, self.aims), *(formula for formula, _ in conditions)]
        self.limits = np.array([limits for _, limits in conditions], float).reshape(-1, 2).T
        # With nothing else to aim for, a target that is out of reach is approached.
        self.is_firm = np.arange(len(conditions)) >= (0 if self.aims else len(target or {}))

    def require_aim(self) -> None:
        if not self.aims and self.is_firm.all():
            raise NetwrightError(
                "Say what to aim for, with `maximize=`, `minimize=` or `target=`. The model "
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
        """Those that any aim, target or constraint names."""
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


class ModelGoals(Goals):
    """Goals whose predictions come from a fitted model."""

    def __init__(
        self, model: TableModel, maximize: Any, minimize: Any, target: Any, constraints: Any
    ) -> None:
        super().__init__(model, maximize, minimize, target, constraints)
        self.require_aim()
        self._model, self._graph, self._classifies = model, model.graph, model.classifies
        self._differentiator = Differentiator(model.graph, chances=self._classifies)
        layers = (layer for member in model.graph.members for layer in member.layers)
        has_ramps = any(isinstance(layer, Piecewise) for layer in layers)
        self._is_rough = has_ramps and 0 < len(self._numbers) <= _MAX_SPANNED
        self.sizes, self._scales = np.ones(len(self.formulas)), np.ones(len(model.schema.columns))
        # The inequalities on predictions, by their place among the formulas: 1 if large is bad.
        self.specifications = {
            at: 1 if low == -np.inf else -1
            for at, (low, high) in enumerate(self.limits.T, len(self.aims))
            if low < high and self.outputs_of(self.formulas[at])
        }
        # If set, those must hold all through the prediction intervals of this coverage.
        self.coverage: float | None = None

    def calibrate(self, rows: Doubles, scales: Doubles) -> None:
        """Scale each quantity by its spread over the rows, so that all count alike."""
        self._scales = scales
        values, slopes = self.each(rows, span=0.0)
        for at, (value, slope) in enumerate(zip(values.T, slopes.swapaxes(0, 1), strict=True)):
            finite = np.isfinite(value) & np.isfinite(slope).all(axis=1)
            if finite.any():
                steepness = np.median(np.linalg.norm(slope[finite] * scales, axis=1))
                self.sizes[at] = max(value[finite].std(), 0.1 * steepness) or 1.0
        self.limits = self.limits / self.sizes[len(self.aims) :]

    def outputs(self, points: Doubles) -> Doubles:
        outputs = self._graph.outputs(points)
        return softmax(outputs) if self._classifies else outputs

    def each(self, points: Doubles, span: float | None = None) -> tuple[Doubles, Doubles]:
        """Every formula's value in the user's units, and its derivatives if there is a `span`.

        A span of 0 gives exact ones. Otherwise a rough model's are measured that many standard
        deviations to either side, and so follow its trend and not its ripples.
        """
        outputs = self.outputs(points)
        jacobian = np.empty((*outputs.shape, 0)) if span is None else self._jacobian(points, span)
        values = np.empty((len(points), len(self.formulas)))
        slopes = np.empty((*values.shape, jacobian.shape[2]))
        ends = self._interval_ends(points, outputs, jacobian) if self.coverage else None
        for at, formula in enumerate(self.formulas):
            given: Dual = outputs, jacobian
            if ends and at in self.specifications:  # Each prediction at its less favourable end.
                n_outputs = outputs.shape[1]
                by_outputs = np.broadcast_to(np.eye(n_outputs), (*outputs.shape, n_outputs))
                effects = formula(self._duals(points, outputs, by_outputs, input_slope=0))[1]
                is_high = self.specifications[at] * effects > 0
                (low, low_slopes), (high, high_slopes) = ends
                given = (
                    np.where(is_high, high, low),
                    np.where(is_high[..., None], high_slopes, low_slopes),
                )
            values[:, at : at + 1], slopes[:, at] = formula(self._duals(points, *given))
        return values, slopes

    def measure(self, points: Doubles, span: float | None) -> tuple[Doubles, Doubles]:
        """The same, scaled, and with each aim as a cost."""
        values, slopes = self.each(points, span)
        factors = np.append(self.signs, np.ones(len(self.is_firm))) / self.sizes
        return values * factors, slopes * factors[:, None]

    def _jacobian(self, points: Doubles, span: float) -> Doubles:
        if not (span and self._is_rough):
            return self._differentiator.jacobian(points) * (self._graph.encoding.n_codes == 0)
        steps = self._steps(span)
        ahead, behind = (self.outputs(_moved(points, each)) for each in (steps, -steps))
        return self._per_unit((ahead - behind) / 2, steps, len(points))

    def _interval_ends(self, points: Doubles, outputs: Doubles, jacobian: Doubles) -> list[Dual]:
        """The low and the high ends. They bend gently, so differences give their derivatives."""
        assert self.coverage
        ends = self._model.bounds(points, outputs, self.coverage)
        if not (jacobian.shape[2] and self._numbers):
            return [(end, jacobian) for end in ends]
        steps = self._steps(_INTERVAL_SPAN)
        changes = np.einsum("nod,sd->nso", jacobian, steps).reshape(-1, outputs.shape[1])
        centres = outputs.repeat(len(steps), axis=0)
        ahead, behind = (
            np.array(
                self._model.bounds(
                    _moved(points, sign * steps), centres + sign * changes, self.coverage
                )
            )
            for sign in (1, -1)
        )
        slopes = (self._per_unit(each, steps, len(points)) for each in (ahead - behind) / 2)
        return list(zip(ends, slopes, strict=True))

    def _steps(self, span: float) -> Doubles:
        """A row for each input that is a number."""
        return np.diag(span * self._scales)[self._numbers]

    def _per_unit(self, changes: Doubles, steps: Doubles, n_points: int) -> Doubles:
        """Points by outputs by columns, from the changes that `_moved` points show."""
        slopes = np.zeros((n_points, changes.shape[1], steps.shape[1]))
        by_step = changes.reshape(n_points, len(steps), -1).swapaxes(1, 2)
        slopes[..., self._numbers] = by_step / steps.sum(axis=1)
        return slopes


def _moved(points: Doubles, steps: Doubles) -> Doubles:
    return (points[:, None] + steps).reshape(-1, points.shape[1])
