"""One step of back-propagation, with every number shown.

A 2-2-1 network of logistic units sees the input (1, 0), and should answer 1. Signals go forward,
deltas come back, and each weight changes by the rate times its unit's delta times its own input.
The rate is 1, and the error is E = ½(target - output)².
"""

import numpy as np

import netwright as nw
from netwright import views

weights, biases = [[[0.5, -0.4], [0.9, 1.0]], [[-1.2, 1.1]]], [[-0.8, 0.1], [-0.3]]
network = nw.Network.from_weights(weights, biases, "logistic")
x, target, rate = [1, 0], [1], 1
step = network.trace(x, target, learning_rate=rate)
print(step)


def shown(*numbers: float) -> list[str]:
    return [f"{number:.4f}" for number in numbers]


units, changes = [], []
for name, layer in zip(("Hidden", "Output"), step.layers, strict=True):
    signals = layer.potentials, layer.outputs, layer.slopes, layer.errors, layer.deltas
    sources = [*(f"weight {number + 1}" for number in range(len(layer.inputs))), "bias"]
    before = np.column_stack([layer.weights, layer.biases])
    after = np.column_stack([layer.new_weights, layer.new_biases])
    for unit, delta in enumerate(layer.deltas):
        units.append([f"{name} {unit + 1}", *shown(*(each[unit] for each in signals))])
        parts = zip(sources, [*layer.inputs, 1], before[unit], after[unit], strict=True)
        changes += [
            [f"{name} {unit + 1}, {source}", *shown(old, fed, delta, new - old, new)]
            for source, fed, old, new in parts
        ]

answers = []
for _ in range(101):
    answers.append(network.outputs([x])[0, 0])
    network = network.trace(x, target, learning_rate=rate).network

page = views.Page.about(
    __doc__,
    "The first hidden unit has the weights 0.5 and -0.4 and the bias -0.8, so its potential is "
    "0.5·1 - 0.4·0 - 0.8 = -0.3, and its output is 1/(1 + e^0.3) = 0.4256. The second table lists "
    "all the weights and biases.",
    views.table(
        "Forward, and then back",
        ["Unit", "Potential", "Output", "Slope", "Error", "Delta"],
        units,
        "Slope = output·(1 - output). Delta = error·slope. The output's error is target - output, "
        "and a hidden unit's is its weight to the output times the output's delta",
    ),
    views.table(
        f"The step, at a rate of {rate}",
        ["", "Before", "Input", "Delta", "Change", "After"],
        changes,
        "Change = rate·delta·input. A bias is a weight whose input is always 1",
    ),
    views.plot(
        "The same step, again and again",
        "Step",
        "Output",
        views.line(range(101), answers, "The network's answer"),
        views.rule(y=1, name="Target"),
        y_range=(0.4, 1.05),
        caption="Progress slows as the output unit's slope falls",
    ),
)
if __name__ == "__main__":
    page.show("backprop-demo.html")
