"""Goals on a fitted model's predictions, with their derivatives by the inputs."""

import numpy as np

from netwright.analysis.design.suggesting.formulas import Dual
from netwright.analysis.design.suggesting.goals import Formulas, Goals, Target
from netwright.core.arrays import Doubles
from netwright.core.metrics import softmax
from netwright.core.models.table import TableModel
from netwright.core.networks.layers import Piecewise
from netwright.fitting.differentiator import Differentiator

_MAX_SPANNED = 40  # Numeric inputs. Central differences take two predictions for each.
_INTERVAL_SPAN = 0.01


class ModelGoals(Goals):
    """Goals that are evaluated on the predictions of one fitted model."""

    def __init__(
        self,
        model: TableModel,
        maximize: Formulas,
        minimize: Formulas,
        target: Target,
        constraints: Formulas,
    ) -> None:
        super().__init__(model, maximize, minimize, target, constraints)
        self.require_objective()
        self._model, self._graph, self._classifies = model, model.graph, model.classifies
        self._differentiator = Differentiator(model.graph, chances=self._classifies)
        layers = (layer for member in model.graph.members for layer in member.layers)
        has_ramps = any(isinstance(layer, Piecewise) for layer in layers)
        self._is_rough = has_ramps and 0 < len(self._numbers) <= _MAX_SPANNED
        self.sizes, self._scales = np.ones(len(self.formulas)), np.ones(len(model.schema.columns))
        # The inequalities on predictions, by their place among the formulas: 1 if large is bad.
        self.specifications = {
            at: 1 if low == -np.inf else -1
            for at, (low, high) in enumerate(self.limits.T, len(self.objectives))
            if low < high and self.outputs_of(self.formulas[at])
        }
        # If set, those must hold all through the prediction intervals of this coverage.
        self.coverage: float | None = None

    def calibrate(self, rows: Doubles, scales: Doubles) -> None:
        """Scale each quantity by its spread over the rows, so that all count alike."""
        self._scales = scales
        values, slopes = self.evaluate(rows, span=0.0)
        for at, (value, slope) in enumerate(zip(values.T, slopes.swapaxes(0, 1), strict=True)):
            finite = np.isfinite(value) & np.isfinite(slope).all(axis=1)
            if finite.any():
                steepness = np.median(np.linalg.norm(slope[finite] * scales, axis=1))
                self.sizes[at] = max(value[finite].std(), 0.1 * steepness) or 1.0
        self.limits = self.limits / self.sizes[len(self.objectives) :]

    def outputs(self, points: Doubles) -> Doubles:
        outputs = self._graph.outputs(points)
        return softmax(outputs) if self._classifies else outputs

    def evaluate(self, points: Doubles, span: float | None = None) -> tuple[Doubles, Doubles]:
        """Return each formula's value in the user's units and, given a `span`, its derivatives.

        A span of 0 gives exact derivatives. Otherwise, for a model with piecewise-linear layers,
        they are central differences over that many standard deviations, which follow the model's
        trend and ignore its small steps.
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
        """The results of `evaluate`, scaled, with each objective turned into a cost to minimise."""
        values, slopes = self.evaluate(points, span)
        factors = np.append(self.signs, np.ones(len(self.is_hard))) / self.sizes
        return values * factors, slopes * factors[:, None]

    def _jacobian(self, points: Doubles, span: float) -> Doubles:
        if not (span and self._is_rough):
            return self._differentiator.jacobian(points) * (self._graph.encoding.n_codes == 0)
        steps = self._steps(span)
        ahead, behind = (self.outputs(_moved(points, each)) for each in (steps, -steps))
        return self._per_unit((ahead - behind) / 2, steps, len(points))

    def _interval_ends(self, points: Doubles, outputs: Doubles, jacobian: Doubles) -> list[Dual]:
        """The interval's bounds and their derivatives. They are smooth, so differences will do."""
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
        """The steps of the finite differences, with a row for each numeric input."""
        return np.diag(span * self._scales)[self._numbers]

    def _per_unit(self, changes: Doubles, steps: Doubles, n_points: int) -> Doubles:
        """The slopes, as points by outputs by columns, from the change over each step."""
        slopes = np.zeros((n_points, changes.shape[1], steps.shape[1]))
        by_step = changes.reshape(n_points, len(steps), -1).swapaxes(1, 2)
        slopes[..., self._numbers] = by_step / steps.sum(axis=1)
        return slopes


def _moved(points: Doubles, steps: Doubles) -> Doubles:
    return (points[:, None] + steps).reshape(-1, points.shape[1])
