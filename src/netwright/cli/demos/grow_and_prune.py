"""Growing a network, and pruning one by Optimal Brain Damage.

Growing starts from one hidden unit, and adds another whenever training has done what it can.
Pruning starts from too many, cuts the weights that matter least, and retrains. Optimal Brain Damage
judges a weight by the rise in error that it expects from the cut. The simpler rule is by size.
"""

import numpy as np

import netwright as nw
from netwright import views

seed = 0
rng = np.random.default_rng(seed)
table, unseen = (nw.data.problem_table("hills", n_rows, rng).to_numpy() for n_rows in (200, 1000))
inputs, heights = table[:, :2], table[:, 2]
trainer = nw.trainers.LBFGS(epochs=150)


def new_network(n_units: int) -> nw.Network:
    weights = [rng.uniform(-1, 1, (n_units, 2)), rng.uniform(-0.3, 0.3, (1, n_units))]
    return nw.Network.from_weights(weights, [rng.uniform(-1, 1, n_units), [0]], ["tanh", "linear"])


def trained(network: nw.Network) -> nw.Network:
    return trainer.train(network, inputs, heights).network


def error(network: nw.Network) -> float:
    """On new points, as a share of the heights' standard deviation."""
    misses = network.outputs(unseen[:, :2])[:, 0] - unseen[:, 2]
    return float(np.sqrt(np.mean(misses**2)) / unseen[:, 2].std())


def cut(network: nw.Network, rule: str) -> nw.Network:
    """Without a tenth of its connections."""
    if rule != "random":
        return nw.design.prune_weights(network, inputs, 0.1, rule)
    # The smallest of the shuffled weights lie in random places.
    shuffled = network.with_parameters(rng.permutation(network.parameters))
    return network.masked(nw.design.prune_weights(shuffled, None, 0.1, "magnitude").weights != 0)


networks = [trained(new_network(1))]
for _ in range(9):
    networks.append(trained(nw.design.add_unit(networks[-1], rng=rng, outgoing=0.01)))
grown = [error(network) for network in networks]
print("Grown from 1 to 10 units, the error is", *(f"{each:.2f}" for each in grown))

rules = {"Optimal Brain Damage": "obd", "The smallest": "magnitude", "At random": "random"}
large, pruned, curves = trained(new_network(20)), {}, []
for name, rule in rules.items():
    networks = [large]
    for _ in range(9):
        networks.append(trained(cut(networks[-1], rule)))
    sizes, pruned[rule] = [len(each.parameters) for each in networks], list(map(error, networks))
    print(f"{name:20} {sizes[0]} weights to {sizes[-1]}:", *(f"{x:.2f}" for x in pruned[rule]))
    curves += [mark(sizes, pruned[rule], name) for mark in (views.line, views.points)]

label = "Error on new points"
steps = [mark(range(1, 11), grown) for mark in (views.line, views.points)]
page = views.Page.about(
    __doc__,
    [
        views.plot(
            "Growing", "Hidden units", label, *steps, log="y", caption="Read it from the left"
        ),
        views.plot(
            "Pruning",
            "Weights left",
            label,
            *curves,
            log="y",
            caption="Read it from the right. Each line is one way to choose the weights to cut",
        ),
    ],
    "Errors are RMSE over the standard deviation of the heights, so a constant scores 1. "
    "Each cut is followed by more training, which is why the first cuts seem to help.",
)
if __name__ == "__main__":
    page.show("grow-and-prune-demo.html")
