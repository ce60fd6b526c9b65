"""Local minima, and how momentum rolls through them.

One unit with a rippled activation has one weight, so its whole error surface can be drawn: a bowl
with local minima in its sides. Gradient descent stops in the first one that it meets. Momentum
keeps the speed that it gained on the way down, and that carries it over the low ridges.
"""

import numpy as np

import netwright as nw
from netwright import views

seed = 0
rng = np.random.default_rng(seed)
ripple = nw.CustomActivation(lambda v: v + 0.3 * np.sin(4 * v), lambda v: 1 + 1.2 * np.cos(4 * v))
trainers = {
    "Gradient descent": nw.trainers.Backprop(learning_rate=0.01),
    "Momentum 0.95": nw.trainers.Momentum(learning_rate=0.01, momentum=0.95),
}


def error(weight: np.ndarray) -> np.ndarray:
    """For the input 1 and the target 0. It is lowest at a weight of 0."""
    return ripple.function(weight) ** 2 / 2


def trained(trainer: nw.trainers.Trainer, first_weight: float, n_steps: int) -> float:
    unit = nw.Network.from_weights([[first_weight]], None, ripple)
    return trainer.set_params(epochs=n_steps).train(unit, [[1]], [0]).network.weights[0]


firsts, steps, axis = rng.uniform(-6, 6, 40), range(0, 201, 2), np.linspace(-6, 6, 400)
surface = views.line(axis, error(axis), "Error surface", color="silver", line_width=3)
shares, reels, endings = {}, [], []
for (name, trainer), colour in zip(trainers.items(), views.COLOURS, strict=False):
    lasts = np.array([trained(trainer, first, 300) for first in firsts])
    shares[name] = np.mean(abs(lasts) < 0.1)
    print(f"{name:17} reaches the lowest point from {shares[name]:.0%} of {len(firsts)} starts")
    size = 13 if colour == views.COLOURS[0] else 6  # So that both show where they coincide.
    endings.append(views.points(firsts, lasts, name, color=colour, size=size))

    path = np.array([trained(trainer, 5.2, n_steps) for n_steps in steps])
    balls = [views.points(w, error(w), "The weight now", color=colour, size=14) for w in path]
    reels.append([views.plot(name, "Weight", "Error", surface, ball) for ball in balls])

page = views.Page.about(
    __doc__,
    views.film(*reels, counts=steps, start=len(steps) - 1),
    views.plot(
        "Where each start ends",
        "First weight",
        "Last weight",
        views.rule(y=0, name="The lowest point"),
        *endings,
        caption="A point for each run. Each level is one local minimum",
    ),
)
if __name__ == "__main__":
    page.show("local-minima-demo.html")
