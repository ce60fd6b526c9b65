"""The perceptron rule finds a line, if there is one.

Each wrong answer adds that point to the weights, or takes it away. On classes that a line can part,
this ends after a finite number of epochs. On exclusive or, it never does.
"""

import numpy as np

import netwright as nw
from netwright import views

seed = 2
rng = np.random.default_rng(seed)
corners = rng.integers(0, 2, (40, 2))
points = corners + rng.normal(0, 0.12, corners.shape)
tasks = {"And": corners.all(axis=1), "Exclusive or": corners[:, 0] != corners[:, 1]}
(a, b), n_epochs = points.T, 12

reels, curves = [], []
mistakes: dict[str, list] = {}
for name, classes in tasks.items():
    unit = nw.Network.from_weights([[[-1.5, 1]]], [[0.4]], "step")
    dots = [
        views.points(a[~classes], b[~classes], "False", size=9),
        views.points(a[classes], b[classes], "True", size=9, marker="square"),
    ]
    reel, mistakes[name] = [], []
    for _ in range(n_epochs + 1):
        w1, w2, bias = unit.weights
        mistakes[name].append(np.count_nonzero(unit.outputs(points)[:, 0] != classes))
        # The point of the line that is nearest to the origin, and then far both ways along it.
        foot, along = (
            -bias * np.array([w1, w2]) / (w1**2 + w2**2),
            np.array([-w2, w1]) / np.hypot(w1, w2),
        )
        x, y = (foot + np.outer([-9, 9], along)).T
        border = views.line(x, y, "Where the answer changes", color="black")
        reel.append(
            views.plot(
                name, "a", "b", *dots, border, x_range=(-0.5, 1.5), y_range=(-0.5, 1.5), height=360
            )
        )
        rule = nw.trainers.Perceptron(learning_rate=0.05, epochs=1, order="given")
        unit = rule.train(unit, points, classes).network
    reels.append(reel)
    curves.append(views.line(range(n_epochs + 1), mistakes[name], name))
    print(f"{name:13} wrong after each epoch:", *mistakes[name])

page = views.Page.about(
    __doc__,
    views.film(*reels, step="Epoch"),
    views.plot(
        "Mistakes",
        "Epoch",
        "Wrong points",
        *curves,
        height=240,
        caption="Of 40 points, after each epoch",
    ),
)
if __name__ == "__main__":
    page.show("perceptron-demo.html")
