"""An ant colony finds a short tour.

Each ant picks its next city by nearness and by pheromone. Short tours lay more of it, and it
evaporates, so a few trails take over. This is the textbook Ant System, with no local search.
"""

import numpy as np

import netwright as nw
from netwright import views

seed = 3
cities = np.random.default_rng(seed).random((30, 2))
distances = np.linalg.norm(cities[:, None] - cities, axis=2)
starts, ends = np.triu_indices(len(cities), 1)
dots = views.points(cities[:, 0], cities[:, 1], "City", color="black")
trails: list[views.Chart] = []
tours: list[views.Chart] = []
lengths: list[float] = []


def watch(state: dict) -> None:
    strength = state["pheromone"][starts, ends] / state["pheromone"][starts, ends].max()
    marks = views.segments(
        *cities[starts].T, *cities[ends].T, alpha=strength, line_width=2.5, color=views.COLOURS[1]
    )
    caption = "The darker a trail, the more pheromone it has"
    trails.append(
        views.plot("Pheromone", "x", "y", marks, dots, aspect_ratio=1.08, caption=caption)
    )
    route = views.line(*cities[[*state["x"], state["x"][0]]].T)
    caption = "The shortest that any ant has walked"
    tours.append(
        views.plot(
            "The best tour so far", "x", "y", route, dots, aspect_ratio=1.08, caption=caption
        )
    )
    lengths.append(state["fun"])


textbook: dict = {"local_search": False, "n_neighbours": len(cities)}
plain = nw.optimize.ant_tour(
    distances, "ant-system", maxiter=40, callback=watch, rng=seed, **textbook
)
polished = nw.optimize.ant_tour(distances, rng=seed)
print(f"The first ants' best tour: {lengths[0]:.3f}")
print(f"After {plain.nit} rounds:           {plain.fun:.3f}")
print(f"MAX-MIN with local search: {polished.fun:.3f}")

rounds = range(1, len(lengths) + 1)
page = views.Page.about(
    __doc__,
    views.film(trails, tours, step="Round", counts=rounds, start=len(tours) - 1),
    views.plot(
        "Length of the best tour",
        "Round",
        "Length",
        views.line(rounds, lengths, "Ant System"),
        views.rule(y=polished.fun, name="MAX-MIN with local search"),
    ),
)
if __name__ == "__main__":
    page.show("ants-demo.html")
