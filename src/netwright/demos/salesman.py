"""A continuous Hopfield network finds a travelling salesman's tour.

A unit stands for one city at one position. The energy is the tour's length, plus penalties on any
city or position that is not used just once.
"""

import numpy as np

import netwright as nw

cities = np.random.default_rng(0).random((10, 2))
distances = np.linalg.norm(cities[:, None] - cities, axis=2)

network = nw.optimize.hopfield_tour(distances, runs=20, rng=0)
ants = nw.optimize.ant_tour(distances, rng=0)

print(
    f"{len(network.lengths)} of 20 runs ended in a tour, of {network.lengths.mean():.3f} on average"
)
print(f"Best run:   {network.x} {network.fun:.3f}")
print(f"Ant colony: {ants.x} {ants.fun:.3f}")
