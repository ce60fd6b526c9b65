"""The mean loss with penalties beside it."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.networks.network import Network
from netwright.engine.kernels import passes
from netwright.engine.kernels import penalties as kernels
from netwright.engine.kernels.frames import GRADIENT
from netwright.engine.kernels.penalties import Terms
from netwright.engine.objectives.losses import CrossEntropy, Loss
from netwright.engine.objectives.protocol import Capability, Limit
from netwright.engine.objectives.rows import EncodedData, RowObjective, row_blocks, set_weights
from netwright.engine.penalties.kinds import Penalty, Sensitivity, SoftSharing
from netwright.engine.penalties.metrics import metric
from netwright.engine.penalties.mixture import MixtureLayer
from netwright.engine.penalties.terms import TermProgram

_MEASURED_ROWS = 512


_NO_GRADIENT = Limit(
    Capability.PLAIN_ERRORS,
    "Trainer {trainer} follows no gradient, so penalties cannot act on it. Use `trainer=delta`.",
)
_SECOND_PRIOR = Limit(
    Capability.NO_PRIOR,
    "Trainer {trainer} sets a prior on the weights, and so does soft sharing. Use `trainer=lm`.",
)


def _gauge(penalty: Penalty) -> Penalty:
    """A penalty of weight 1 whose value measures the quantity that this one controls."""
    if isinstance(penalty, Sensitivity):
        return Sensitivity(penalty.inputs, 1.0)
    return replace(penalty, weight=1.0)


def penalised(
    network: Network,
    table: EncodedData,
    loss: Loss,
    rows: Indices | None = None,
    weight_decay: float = 0.0,
    *,
    penalties: Sequence[Penalty],
) -> RowObjective:
    """E + Σ μ·R. The penalties' `inputs` are positions among the network's inputs.

    The parameters that a penalty owns come first, as a layer of the objective's `network`.
    """
    for penalty in penalties:
        if isinstance(penalty, SoftSharing):
            network = MixtureLayer.ahead_of(network, penalty.components)
    table = table.astype(table.inputs.dtype)
    regulariser = PenaltySum(network, table, loss, penalties) if penalties else None
    return RowObjective(network, table, loss, rows, weight_decay, regulariser=regulariser)


class PenaltySum:
    """Σ μ·R over rows of a table: the `Regulariser` of a penalised objective."""

    def __init__(
        self, network: Network, table: EncodedData, loss: Loss, penalties: Sequence[Penalty]
    ) -> None:
        self.network, self._table, self.penalties = network, table, tuple(penalties)
        self._centred = isinstance(loss, CrossEntropy)
        unused = np.empty(0, table.inputs.dtype)  # No term reads targets or writes rows' losses.
        self._flat_table = passes.Rows(
            table.inputs.reshape(-1), unused, table.sample_weight, unused
        )
        self._program = self._program_for(penalties)
        self.terms = self._program.terms
        self.strengths = self.terms.table["weight"]  # Each penalty's μ, which may be changed here.

        is_curvature = [kind is kernels.curvature for kind in self._program.kinds]
        n_curved = int(np.diff(self.terms.table["chosen"][is_curvature]).sum())
        n_passes = 1 + 2 * n_curved + len(penalties) * (1 + 2 * network.n_outputs)
        self.row_work = network.n_products * n_passes

        self.limits: tuple[Limit, ...] = (_NO_GRADIENT,)
        if any(isinstance(penalty, SoftSharing) for penalty in penalties):
            self.limits += (_SECOND_PRIOR,)

    def _program_for(self, penalties: Sequence[Penalty]) -> TermProgram:
        dtype = self._table.inputs.dtype
        return TermProgram(self.network, penalties, dtype, centred=self._centred)

    def _sum(
        self, terms: Terms, parameters: Floats, rows: Indices, gradient: Doubles | None = None
    ) -> float:
        set_weights(terms.frame, self.network, parameters)
        mode, value = 0 if gradient is None else GRADIENT, 0.0
        for block in row_blocks(rows, self.row_work):
            terms.frame.gradient[:] = 0
            value += kernels.sweep_terms(terms, self._flat_table, block, 1 / len(rows), mode)
            if gradient is not None:
                gradient += terms.frame.gradient[: len(gradient)]
        return value

    def value(self, parameters: Floats, rows: Indices) -> float:
        return self._sum(self.terms, parameters, rows)

    def held_out_value(self, parameters: Floats, rows: Indices) -> float:
        """The penalties with fixed weights. Early stopping counts them, so as not to undo them."""
        by_hand = [not (each.is_searched or each.is_steered) for each in self.penalties]
        return self._sum(self.terms._replace(table=self.terms.table[by_hand]), parameters, rows)

    def value_and_gradient(self, parameters: Floats, rows: Indices) -> tuple[float, Doubles]:
        gradient = np.zeros(len(self.network.weights))
        value = self._sum(self.terms, parameters, rows, gradient)
        return value, self.network.sum_by_parameter(gradient)

    def add_curvature(self, matrix: Doubles, parameters: Floats, rows: Indices) -> None:
        network = self.network.with_parameters(parameters.astype(np.float64))
        inputs, weights = self._table.inputs[rows], self._table.sample_weight[rows]
        for kind, term in zip(self._program.kinds, self.terms.table, strict=True):
            features = self.terms.features[slice(*term["chosen"])]
            part = metric(network, kind, term, features, inputs, weights)
            matrix += term["weight"] * network.sum_by_parameter(network.sum_by_parameter(part).T)

    @functools.cached_property
    def _gauges(self) -> list[TermProgram]:
        return [self._program_for([_gauge(penalty)]) for penalty in self.penalties]

    def readings(self, parameters: Floats, rows: Indices) -> list[dict[str, float]]:
        """Measure what each penalty controls on a sample of rows, keyed by its name in the history.

        That is the root mean square slope or curvature for one input or unit or, for soft sharing,
        the mixture's centres.
        """
        rows, readings = rows[:: -(-len(rows) // _MEASURED_ROWS)], []
        for penalty, gauge in zip(self.penalties, self._gauges, strict=True):
            if isinstance(first := self.network.layers[0], MixtureLayer) and isinstance(
                penalty, SoftSharing
            ):
                centres = first.components(parameters)[0]
                readings.append({f"centre_{n}": centre for n, centre in enumerate(centres, 1)})
                continue
            count = len(gauge.terms.features) or sum(self.network.sizes[1:-1]) or 1
            square = (
                2
                * self._sum(gauge.terms, parameters, rows)
                / self._table.sample_weight[rows].mean()
            )
            readings.append({penalty.name.replace("-", "_"): float(square / count) ** 0.5})
        return readings
