"""Why the first weights must differ.

Four hidden units learn exclusive or, from three starts. From zero, no error passes back through the
weights, and nothing moves. From equal weights, the units get equal deltas for ever, and so act as
one unit, which is too few. Only random weights let each unit take a job of its own.
"""

import numpy as np

import netwright as nw
from netwright import views

seed = 0
rng = np.random.default_rng(seed)
inputs, targets = [[-1, -1], [-1, 1], [1, -1], [1, 1]], np.array([-0.9, 0.9, 0.9, -0.9])
shapes = (4, 2), (1, 4), (4,), (1,)  # The two layers' weights, and then their biases.
starts = {
    "All zero": [np.zeros(shape) for shape in shapes],
    "All equal": [np.full(shape, 0.5) for shape in shapes],
    "Random": [rng.uniform(-0.5, 0.5, shape) for shape in shapes],
}
epochs = np.arange(0, 401, 5)
five_epochs = nw.trainers.Backprop(learning_rate=0.5, batch_size=None, epochs=5)

errors, n_different, panels = {}, {}, []
for name, start in starts.items():
    networks = [nw.Network.from_weights(start[:2], start[2:], "tanh")]
    for _ in epochs[1:]:
        networks.append(five_epochs.train(networks[-1], inputs, targets).network)
    errors[name] = [np.mean((each.outputs(inputs)[:, 0] - targets) ** 2) / 2 for each in networks]
    hidden = np.array([each.matrices()[0] for each in networks])  # By epoch, input and unit.
    n_different[name] = np.unique(hidden[-1].round(4), axis=1).shape[1]
    print(f"{name:10} error {errors[name][-1]:.4f}; different hidden units: {n_different[name]}")

    # Each line is thinner than the one before, so that equal ones all show.
    lines = [
        views.line(epochs, hidden[:, 0, unit], f"Unit {unit + 1}", line_width=10 - 2.8 * unit)
        for unit in range(4)
    ]
    caption = "Each hidden unit's weight from the first input"
    panels.append(views.plot(name, "Epoch", "Weight", *lines, y_range=(-2, 2), caption=caption))

curves = [views.line(epochs, errors[name], name) for name in starts]
page = views.Page.about(
    __doc__,
    panels,
    views.plot("Error", "Epoch", "Error", *curves, caption="At zero, all four patterns are learnt"),
)
if __name__ == "__main__":
    page.show("symmetry-demo.html")
