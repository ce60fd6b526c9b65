"""Saturated and dead units: what too large a rate leaves behind.

Large steps throw a unit's potential far from zero. A tanh unit is then saturated: its output is
near 1 or -1, where it has almost no slope. A ReLU unit that is below zero for every row is dead: it
has no slope at all, so no gradient reaches its weights.
"""

import numpy as np

import netwright as nw
from netwright import views

seed = 0
rng = np.random.default_rng(seed)
table = nw.data.problem_table("hills", 200, rng).to_numpy()
inputs, heights = table[:, :2], table[:, 2]
rates = [0.003, 0.01, 0.03, 0.1, 0.3, 1]


def idle_and_error(activation: str, rate: float) -> tuple[float, float]:
    """The percentage of hidden units that are saturated or dead, and the error."""
    weights = [rng.uniform(-1, 1, (16, 2)), rng.uniform(-0.3, 0.3, (1, 16))]
    network = nw.Network.from_weights(weights, [np.zeros(16), [0]], [activation, "linear"])
    trainer = nw.trainers.Adam(learning_rate=rate, batch_size=8, epochs=60)
    network = trainer.train(network, inputs, heights, rng=rng).network
    first = network.matrices()[0]  # A column for each unit, with its bias last.
    potentials = inputs @ first[:-1] + first[-1]
    if activation == "relu":
        is_idle = (potentials <= 0).all(axis=0)
    else:
        is_idle = np.mean(abs(np.tanh(potentials)) > 0.95, axis=0) >= 0.9
    error = np.sqrt(np.mean((network.outputs(inputs)[:, 0] - heights) ** 2)) / heights.std()
    return 100 * is_idle.mean(), error


idle, errors = {}, {}
print(f"{'Rate':22}", *(f"{rate:6}" for rate in rates))
for activation, state in ("tanh", "saturated"), ("relu", "dead"):
    runs = [[idle_and_error(activation, rate) for _ in range(5)] for rate in rates]
    idle[activation], errors[activation] = np.median(runs, axis=1).T
    print(f"{f'{activation} units {state}':22}", *(f"{x:5.0f}%" for x in idle[activation]))
    print(f"{f'{activation} error':22}", *(f"{x:6.2f}" for x in errors[activation]))


def by_rate(title: str, label: str, values: dict, caption: str) -> views.Chart:
    curves = [
        mark(rates, values[name], name) for name in values for mark in (views.line, views.points)
    ]
    return views.plot(title, "Learning rate of Adam", label, *curves, log="x", caption=caption)


page = views.Page.about(
    __doc__,
    [
        by_rate("Idle units", "Saturated or dead, %", idle, "Of 16. Medians of five networks"),
        by_rate("Error", "RMSE / standard deviation", errors, "A constant scores 1"),
    ],
)
if __name__ == "__main__":
    page.show("dead-units-demo.html")
