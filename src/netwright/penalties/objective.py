"""The mean loss with penalties beside it."""

import copy
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from netwright.kernels import penalties as kernels
from netwright.kernels.frames import GRADIENT
from netwright.kernels.machine import Floats
from netwright.kernels.matrices import Indices
from netwright.kernels.penalties import Terms
from netwright.network.network import Network
from netwright.network.program import Detours
from netwright.objectives.losses import CrossEntropy, Loss
from netwright.objectives.rows import RowObjective, Table, Vector
from netwright.penalties.kinds import Penalty, Sensitivity, SoftSharing
from netwright.penalties.metrics import metric
from netwright.penalties.mixture import Mixture
from netwright.penalties.terms import TermProgram

_MEASURED_ROWS = 512


def _gauge(penalty: Penalty) -> Penalty:
    """The term that says how far a penalty has had its way."""
    if isinstance(penalty, Sensitivity):
        return Sensitivity(penalty.inputs, 1.0)
    return replace(penalty, weight=1.0)


class PenalisedObjective(RowObjective):
    """E + Σ μ·R. The penalties' `inputs` are positions among the network's inputs.

    The parameters that a penalty owns come first, as a layer of the objective's `network`.
    """

    terms: Terms

    def __init__(
        self,
        network: Network,
        table: Table,
        loss: Loss,
        rows: Indices | None = None,
        weight_decay: float = 0.0,
        *,
        penalties: Sequence[Penalty],
    ) -> None:
        self.penalties = tuple(penalties)
        for penalty in penalties:
            if isinstance(penalty, SoftSharing):
                network = Mixture.ahead_of(network, penalty.components)
        super().__init__(network, table, loss, rows, weight_decay)
        self._term_program = self._program_for(penalties)
        self.terms = self._term_program.terms
        self.strengths = self.terms.table["weight"]  # Live: each penalty's μ.

    def _program_for(self, penalties: Sequence[Penalty]) -> TermProgram:
        centred = isinstance(self.loss, CrossEntropy)
        return TermProgram(self.network, penalties, self.dtype, centred=centred)

    def rerouted(self, detours: Detours) -> Self:
        other = copy.copy(self)  # It shares the terms, so that their weights are steered as one.
        parts = (self.network, self.table, self.loss, self.rows, self.weight_decay)
        RowObjective.__init__(other, *parts, {**self._detours, **detours})
        return other

    @functools.cached_property
    def row_work(self) -> int:
        table, kinds = self.terms.table, self._term_program.kinds
        n_curved = np.diff(table["chosen"][[kind is kernels.curvature for kind in kinds]]).sum()
        passes = 1 + 2 * int(n_curved) + len(table) * (1 + 2 * self.network.n_outputs)
        return self.network.n_products * passes

    def _sum(self, terms: Terms, parameters: Floats, rows: Indices, gradient: Any = None) -> float:
        self._set(terms.frame, parameters)
        mode, value = 0 if gradient is None else GRADIENT, 0.0
        for block in self._blocks(rows, self.row_work):
            terms.frame.gradient[:] = 0
            value += kernels.sweep_terms(terms, self._flat_table, block, 1 / len(rows), mode)
            if gradient is not None:
                gradient += terms.frame.gradient[: len(gradient)]
        return value

    def penalty_value(self, parameters: Floats) -> float:
        return super().penalty(parameters)[0] + self._sum(self.terms, parameters, self.rows)

    def penalty(self, parameters: Floats) -> tuple[float, Any]:
        (decay, pull), gradient = super().penalty(parameters), np.zeros(len(self.network.weights))
        value = self._sum(self.terms, parameters, self.rows, gradient)
        return decay + value, pull + self.network.sum_by_parameter(gradient)

    def held_out_loss(self, parameters: Floats, rows: Indices) -> float:
        """A weight set by hand states a wish, which the choice of the epoch must not undo."""
        by_hand = [not (each.is_searched or each.is_steered) for each in self.penalties]
        terms = self.terms._replace(table=self.terms.table[by_hand])
        return self.mean_loss(parameters, rows) + self._sum(terms, parameters, rows)

    def gauss_newton(self, parameters: Floats) -> tuple[float, Vector, Vector]:
        value, gradient, matrix = super().gauss_newton(parameters)
        network = self.network.with_parameters(parameters.astype(np.float64))
        rows = self.table.inputs[self.rows], self.table.shares[self.rows]
        for kind, term in zip(self._term_program.kinds, self.terms.table, strict=True):
            part = metric(network, kind, term, self.terms.features[slice(*term["chosen"])], *rows)
            matrix += term["weight"] * network.sum_by_parameter(network.sum_by_parameter(part).T)
        return value, gradient, matrix

    @functools.cached_property
    def _gauges(self) -> list[TermProgram]:
        return [self._program_for([_gauge(penalty)]) for penalty in self.penalties]

    def readings(self, parameters: Floats) -> list[dict[str, float]]:
        """What each penalty is about, on a sample of the rows, by the names that history gives it.

        That is the root mean square of the slope or curvature for one input or unit, or else the
        mixture's centres.
        """
        rows, readings = self.rows[:: -(-len(self.rows) // _MEASURED_ROWS)], []
        for penalty, gauge in zip(self.penalties, self._gauges, strict=True):
            if (
                isinstance(first := self.network.layers[0], Mixture)
                and penalty.name == "soft-sharing"
            ):
                centres = first.components(parameters)[0]
                readings.append({f"centre_{n}": centre for n, centre in enumerate(centres, 1)})
                continue
            count = len(gauge.terms.features) or sum(self.network.sizes[1:-1]) or 1
            square = 2 * self._sum(gauge.terms, parameters, rows) / self.table.shares[rows].mean()
            readings.append({penalty.name.replace("-", "_"): float(square / count) ** 0.5})
        return readings
