"""A continuous Hopfield network finds a travelling salesman's tour.

A unit stands for one city at one position. The energy is the tour's length, plus penalties on any
city or position that is not used just once.
"""

import numpy as np

import netwright as nw
from netwright import views

seed = 0
cities = np.random.default_rng(seed).random((10, 2))
distances = np.linalg.norm(cities[:, None] - cities, axis=2)

network = nw.optimize.hopfield_tour(distances, runs=20, rng=seed)
ants = nw.optimize.ant_tour(distances, rng=seed)

print(
    f"{len(network.lengths)} of 20 runs ended in a tour, of {network.lengths.mean():.3f} on average"
)
print(f"Best run:   {network.x} {network.fun:.3f}")
print(f"Ant colony: {ants.x} {ants.fun:.3f}")

units = views.cells(np.eye(10)[network.x].T, "Activity")
maps = [
    views.route(
        cities,
        [*found.x, found.x[0]],
        list("0123456789"),
        title=f"{name}: {found.fun:.3f}",
        height=340,
    )
    for name, found in (("Best of 20 runs", network), ("Ant colony", ants))
]
state = views.plot(
    "The units, read as on or off",
    "Position in the tour",
    "City",
    units,
    height=340,
    caption="A dark cell puts that city at that position",
)
page = views.Page.about(__doc__, [state, *maps])
if __name__ == "__main__":
    page.show("salesman-demo.html")
