"""Four ways down one error surface.

A single tanh unit with two weights learns from inputs that are correlated, which makes its error a
long, narrow valley. Gradient descent crawls along the floor, and momentum overshoots it. Steepest
descent turns a right angle at each step. Conjugate gradients remember the last direction.
"""

import numpy as np

import netwright as nw
from netwright import views

seed = 0
rng = np.random.default_rng(seed)
inputs = rng.multivariate_normal([0, 0], [[0.06, 0.1], [0.1, 0.34]], 200)
best = np.array([0.9, -0.3])
targets = np.tanh(inputs @ best)
unit = nw.Network.from_weights([[[-1.6, -0.3]]], None, "tanh")


def error(weights: np.ndarray) -> np.ndarray:
    return 0.5 * np.mean((np.tanh(weights @ inputs.T) - targets) ** 2, axis=-1)


n_steps = 30
trainers = {
    "Gradient descent": nw.trainers.Backprop(learning_rate=2, batch_size=None),
    "Momentum": nw.trainers.Momentum(learning_rate=2, momentum=0.7, batch_size=None),
    "Steepest descent": nw.trainers.SteepestDescent(),
    "Conjugate gradients": nw.trainers.PolakRibiere(),
}
paths = {}
for name, trainer in trainers.items():
    runs = [trainer.set_params(epochs=n).train(unit, inputs, targets) for n in range(n_steps + 1)]
    paths[name] = np.array([run.network.matrices()[0][:2, 0] for run in runs])
    print(f"{name:20} error after {n_steps} steps: {error(paths[name][-1]):.1e}")

w1, w2 = np.linspace(-1.9, 1.9, 100), np.linspace(-0.8, 0.7, 50)
ground = views.relief(w1, w2, np.sqrt(error(np.stack(np.meshgrid(w1, w2), axis=-1))))
goal = views.points(
    best[0], best[1], "Lowest point", marker="star", size=14, color="white", line_color="black"
)
reels = [
    [
        views.plot(
            name,
            "First weight",
            "Second weight",
            ground,
            goal,
            views.line(*path[: step + 1].T, color=colour),
            views.points(
                path[: step + 1, 0],
                path[: step + 1, 1],
                "After each step",
                color=colour,
                line_color="white",
            ),
            caption="The shading is darker where the error is lower",
            aspect_ratio=2.1,
        )
        for step in range(n_steps + 1)
    ]
    for (name, path), colour in zip(paths.items(), views.COLOURS, strict=False)
]
errors = [views.line(range(n_steps + 1), error(paths[name]).clip(1e-12), name) for name in paths]

page = views.Page.about(
    __doc__,
    views.film(*reels, start=n_steps),
    views.plot("Error", "Step", "Error", *errors, log="y", caption="Cut off at 1e-12"),
)
if __name__ == "__main__":
    page.show("descent-demo.html")
