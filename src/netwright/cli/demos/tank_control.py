"""Predictive control: a learnt model holds a tank at its set level.

A NARX network learns a water tank from a noisy recording. At each sample the controller linearises
it, plans the pump for the next twelve samples within its limits, and applies the first setting.
"""

from typing import Any

import numpy as np
from scipy.optimize import lsq_linear

import netwright as nw
from netwright import views

seed = 0
pump, level = nw.data.tank(600, rng=seed)
model = nw.NARX(hidden=(4,), output_lags=1, input_lags=1, random_state=seed).fit(pump, level)
ahead, smoothness = 12, 0.3


def plan(state: Any, setting: float, goal: float) -> float:
    """The best next setting, if the model is linear about what it expects under the present one."""
    A, B, C, D = model.linearize(state, setting)
    expected = model.simulate(np.full(ahead, setting), state=state)
    impulse = [D, *(C @ np.linalg.matrix_power(A, k) @ B for k in range(ahead - 1))]
    effects = sum(each.item() * np.eye(ahead, k=-k) for k, each in enumerate(impulse))
    moves = smoothness * (np.eye(ahead) - np.eye(ahead, k=-1))
    wanted = np.append(goal - expected, np.zeros(ahead))
    changes = lsq_linear(np.vstack([effects, moves]), wanted, (-setting, 1 - setting)).x
    return setting + changes[0]


rng, goals = np.random.default_rng(seed + 1), np.repeat([2.0, 1.0, 2.6, 1.5], 50)
state, setting, height = model.initial_state(pump[:1], level[:1]), pump[0], 1.0
settings, heights = [], []
for goal in goals:
    setting = plan(state, setting, goal)
    _, state = model.step(state, setting, y_measured=height + rng.normal(0, 0.02))
    settings.append(setting)
    heights.append(height)
    height = nw.data.tank_step(height, setting)

times = np.arange(len(goals))
miss = np.abs(heights - goals)[times % 50 >= 25].max()
if model.validation_rmse_ is not None:
    print(f"Free-run error of the model: {model.validation_rmse_[0]:.3f} m")
print(f"Largest miss from 25 samples after each new goal: {miss:.3f} m")

goal_line, level_line = views.line(times, goals, "goal"), views.line(times, heights, "level")
page = views.Page.about(
    __doc__,
    views.plot(
        "The level follows its goal",
        "Sample",
        "Metres",
        goal_line,
        level_line,
        caption="The true level, without the sensor's noise",
    ),
    views.plot(
        "What the controller does",
        "Sample",
        "Pump",
        views.line(times, settings),
        caption="The pump runs from 0 to 1",
    ),
)
if __name__ == "__main__":
    page.show("tank-control-demo.html")
