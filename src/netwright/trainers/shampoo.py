"""One-sided Shampoo, which trains the automatic recipe's larger networks."""

from dataclasses import dataclass

import numpy as np

from netwright.core.arrays import Floats
from netwright.core.networks.layers import Dense
from netwright.engine.kernels import shampoo
from netwright.engine.kernels.descent import Update
from netwright.engine.kernels.machine import buffer
from netwright.engine.objectives.protocol import Objective
from netwright.trainers.adam import Adam
from netwright.trainers.minibatch import parameter_groups

# Whitening costs the cube of a layer's inputs, so wide layers get it seldom, and the widest never.
_NARROW, _MAX_INPUTS = 80, 200
_NARROW_REFRESH, _WIDE_REFRESH = 24, 60
_UNWHITENED_PACE = 0.2


@dataclass(kw_only=True, repr=False)
class Shampoo(Adam):
    """Shampoo (Gupta, Koren and Singer 2018), preconditioned on the side of the inputs only.

    For each hidden layer ΔW ∝ -(ΣGGᵀ)^-½·M, where G is the layer's gradient and M is its running
    mean. Correlated inputs and units then do not slow training, and a network needs about half of
    Adam's epochs. All other weights follow Adam. No weight may be masked, frozen or shared.

    Parameters
    ----------
    whitening
        The number of Newton-Schulz steps. Each boosts the weakest directions by a further factor of
        2.3.
    whitens_inputs
        If False, Adam trains the first layer, which gives less weight to the directions in which
        the inputs vary little.
    """

    name = "shampoo"
    rule = shampoo.shampoo

    whitening: int = 6
    whitens_inputs: bool = True

    def new_update(self, objective: Objective, start: Floats) -> Update:
        update, layout = super().new_update(objective, start), objective.layout
        assert objective.size == len(layout.weights)
        paces, is_whitened = self.rate_multipliers(layout), np.zeros(objective.size, bool)
        layers, end, room = [], len(update.second_memory), 0
        *hidden, _ = (each for each in layout.placed() if isinstance(each[0], Dense))
        for layer, n_in, place in hidden:
            height, is_first = n_in + 1, place == hidden[0][2]
            if height > _MAX_INPUTS or (is_first and not self.whitens_inputs):
                paces[place] *= _UNWHITENED_PACE
                continue
            refresh = _NARROW_REFRESH if height <= _NARROW else _WIDE_REFRESH
            layers += [place.start, height, layer.n_out(n_in), end, refresh]
            is_whitened[place], end = True, end + 2 * height**2
            room = max(room, 3 * height**2, layer.n_weights(n_in))
        stretches = parameter_groups(np.where(is_whitened, -1, paces), objective.decayed)
        return update._replace(
            second_memory=buffer(end + room, objective.dtype),
            stretches=stretches[stretches["pace"] >= 0],
            settings=np.array([*update.settings, end, self.whitening, *layers], np.float64),
        )
