"""Sampling a workspace: where to measure a two-link arm.

A network learns which joint angles put the arm's tip at a given point. It gets as many examples
from a regular grid, from random points, and from one random point in each cell of a grid.
Random points leave holes, which the error on the training points does not show.
"""

import numpy as np

import netwright as nw
from netwright import views

seed = 0
rng = np.random.default_rng(seed)
arm = nw.data.TwoLinkArm(upper=1.0, lower=1.0)
workspace = [(0.2, 1.3), (0.2, 1.3)]
goals = nw.data.sample_workspace(workspace, 40, "random", rng=rng)


def train_and_test(method: str, per_axis: int) -> list[float]:
    """How far the tip ends from the training points and from new goals, as root mean squares."""
    points = nw.data.sample_workspace(workspace, per_axis, method, rng=rng)
    model = nw.NetRegressor((8,), validation=None, random_state=rng.integers(2**31), n_jobs=1)
    model.fit(points, arm.angles(points))
    offsets = (arm.tip(model.predict(each)) - each for each in (points, goals))
    return [np.sqrt(np.mean(np.sum(each**2, axis=1))) for each in offsets]


methods, sizes = ("regular", "random", "semi-random"), (4, 6, 8)
training_misses, misses = {}, {}
for method in methods:
    runs = [[train_and_test(method, size) for _ in range(15)] for size in sizes]
    training_misses[method], misses[method] = np.median(runs, axis=1).T

print("Median miss of 15 networks, in thousandths of a link's length: training / new goals")
print(f"{'Points':12}" + "".join(f"{size**2:16}" for size in sizes))
for method in methods:
    pairs = 1000 * np.column_stack([training_misses[method], misses[method]])
    print(f"{method:12}" + "".join(f"{f'{own:.2f} / {new:.2f}':>16}" for own, new in pairs))

edges = np.linspace(*workspace[0], 7)
walls = [
    views.segments(edges, edges[0], edges, edges[-1], color="silver", line_width=1),
    views.segments(edges[0], edges, edges[-1], edges, color="silver", line_width=1),
]
layouts = []
for method, colour in zip(methods, views.COLOURS, strict=False):
    dots = views.points(
        *nw.data.sample_workspace(workspace, 6, method, rng=seed).T, color=colour, size=8
    )
    layouts.append(
        views.plot(
            method.capitalize(),
            "x",
            "y",
            *walls,
            dots,
            aspect_ratio=1.08,
            grid=False,
            caption="36 training points",
        )
    )
counts, curves = np.square(sizes), []
for method, colour in zip(methods, views.COLOURS, strict=False):
    curves += [
        views.line(counts, misses[method], method, color=colour),
        views.points(counts, misses[method], color=colour),
        views.line(counts, training_misses[method], color=colour, line_dash="dashed"),
    ]
caption = "Solid lines are for new goals, and dashed ones for the training points. Medians of 15"
page = views.Page.about(
    __doc__,
    layouts,
    views.plot(
        "How far the tip misses", "Examples", "Miss, in links", *curves, log="y", caption=caption
    ),
)
if __name__ == "__main__":
    page.show("sampling-demo.html")
