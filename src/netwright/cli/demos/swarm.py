"""Particle swarms with four topologies, in motion.

Each particle is drawn to its own best point and to the best that its neighbours know. In a star all
are neighbours, so the swarm gathers fast. In a ring, news travels from one to the next, and it
explores for longer. A wheel passes all news through its hub, and random links change at every step.
"""

import numpy as np

import netwright as nw
from netwright import views


def hills(points: np.ndarray) -> np.ndarray:
    """A bowl with many local minima. The deepest is at the origin."""
    return np.sum(0.25 * points**2 + 1 - np.cos(np.pi * points), axis=-1)


seed = 0
bounds, n_steps = [(-6, 6), (-2.5, 2.5)], 60
x, y = np.linspace(*bounds[0], 110), np.linspace(*bounds[1], 50)
ground = views.relief(x, y, hills(np.stack(np.meshgrid(x, y), axis=-1)), levels=range(16))

reels, curves, spreads, found = [], [], [], {}
topologies: list = ["star", "ring", "wheel", "random"]
for topology, colour in zip(topologies, views.COLOURS, strict=False):
    search = nw.optimize.ParticleSwarm(topology=topology, n_particles=24, n_scouts=0).start(
        bounds, rng=seed
    )
    steps, best = [], []
    for _ in range(n_steps + 1):
        search.advance(hills)
        steps.append(search.population.copy())
        best.append(search.fun)
    found[topology] = search.fun
    print(f"{topology:7} best value after {n_steps} steps: {search.fun:.1e}")

    reel, title = [], topology.capitalize()
    caption = "Darker shading is lower. The global minimum is at (0, 0)"
    for before, now in zip([steps[0], *steps], steps, strict=False):
        (x0, y0), (x1, y1) = (0.5 * (before + now)).T, now.T
        tails = views.segments(x0, y0, x1, y1, "Its last move", color=colour, alpha=0.6)
        heads = views.points(x1, y1, "Particle", color=colour, size=8, line_color="white")
        reel.append(
            views.plot(title, "x", "y", ground, tails, heads, aspect_ratio=1.8, caption=caption)
        )
    reels.append(reel)
    curves.append(views.line(range(n_steps + 1), best, topology))
    spreads.append(views.line(range(n_steps + 1), np.std(steps, axis=1).mean(axis=1), topology))

page = views.Page.about(
    __doc__,
    views.film(*reels, seconds=12),
    [
        views.plot(
            "The best value so far",
            "Step",
            "Value",
            *curves,
            log="y",
            caption="The lowest possible is 0",
        ),
        views.plot(
            "How far the swarm is spread",
            "Step",
            "Standard deviation",
            *spreads,
            log="y",
            caption="Of the particles' positions",
        ),
    ],
)
if __name__ == "__main__":
    page.show("swarm-demo.html")
