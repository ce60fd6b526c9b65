from dataclasses import dataclass
import numpy as np
from netwright.core.networks.layers import Dense
from netwright.engine.kernels import shampoo
from netwright.engine.kernels.machine import buffer
from netwright.trainers.adam import Adam
from netwright.trainers.minibatch import _parameter_groups


@dataclass(kw_only=True, repr=False)
class Shampoo(Adam):
    name = "shampoo"
    rule = shampoo.shampoo
    size: float = .25
    keep: float = .9
    every: int = 16
    newton: int = 6
    ahead: float = 0.0
    last: bool = True

    def begin(self, objective, parameters, rng):
        run = super().begin(objective, parameters, rng)
        u = run._update
        mult = self.rate_multipliers(objective.layout)
        end, table, most = len(u.parameters), [], 0
        dense = [(n + 1, l.width, at) for l, n, at in objective.layout.placed() if isinstance(l, Dense)]
        for a, b, at in dense[: None if self.last else -1]:
            if a > 200: continue
            mult[at] = -1
            table += [at.start, a, b, end]
            end += 2 * a * a
            most = max(most, 3 * a * a, a * b)
        g = _parameter_groups(mult, objective.decayed)
        run._update = u._replace(second_memory=buffer(end + most, objective.dtype), stretches=g[g["pace"] >= 0].copy(), settings=np.r_[u.settings, self.size, self.keep, self.every, self.newton, end, self.ahead, table])
        return run
