"""Overfitting, and the length of the weight vector.

A network with 91 weights learns 20 noisy points. It finds the trend first, while its weights are
small. Then they grow, the curve bends to meet the noise, and the error on new points rises. Early
stopping and weight decay both keep the weights small.
"""

import numpy as np

import netwright as nw
from netwright import views

seed = 1
rng = np.random.default_rng(seed)


def measured(x: np.ndarray) -> np.ndarray:
    return np.sin(3 * x) + rng.normal(0, 0.25, len(x))


x, x_new, fine = np.linspace(-1, 1, 20), rng.uniform(-1, 1, 500), np.linspace(-1, 1, 200)
y, y_new = measured(x), measured(x_new)
epochs = np.unique(np.geomspace(1, 2000, 40).astype(int))
truth = views.line(fine, np.sin(3 * fine), "Truth", color="silver", line_width=4)
examples = views.points(x, y, "Training points", color="black")

reels, errors, norms, on_new = [], [], [], {}
for name, decay in ("No decay", 0), ("Weight decay", 1e-3):
    models = [  # One seed, so each fit continues the one before.
        nw.NetRegressor(
            (30,),
            "tanh",
            nw.trainers.LBFGS(epochs=int(count)),
            validation=None,
            weight_decay=decay,
            random_state=seed,
        ).fit(x[:, None], y)
        for count in epochs
    ]
    on_training = [np.mean((model.predict(x[:, None]) - y) ** 2) for model in models]
    on_new[name] = [np.mean((model.predict(x_new[:, None]) - y_new) ** 2) for model in models]
    lengths = [np.linalg.norm(model.graph_.members[0].weights) for model in models]
    print(
        f"{name:12}  error on new points: {min(on_new[name]):.3f} at best, "
        f"{on_new[name][-1]:.3f} at the end; weight norm {lengths[-1]:.1f}"
    )

    fits = [views.line(fine, model.predict(fine[:, None]), "Network") for model in models]
    reels.append(
        [views.plot(name, "x", "y", truth, fit, examples, y_range=(-1.8, 1.8)) for fit in fits]
    )
    errors.append(
        views.plot(
            f"{name}: errors",
            "Epoch",
            "Mean squared error",
            views.line(epochs, on_training, "Training"),
            views.line(epochs, on_new[name], "New points"),
            views.rule(x=epochs[np.argmin(on_new[name])], name="Best time to stop"),
            caption="The noise alone has a mean square of 0.06",
            log="x",
            y_range=(0, 0.3),
            height=250,
        )
    )
    norms.append(views.line(epochs, lengths, name))

page = views.Page.about(
    __doc__,
    views.film(*reels, step="Epoch", counts=epochs, start=len(epochs) - 1),
    errors,
    views.plot(
        "Length of the weight vector",
        "Epoch",
        "Norm",
        *norms,
        log="x",
        height=250,
        caption="The root of the sum of all squared weights",
    ),
)
if __name__ == "__main__":
    page.show("overfitting-demo.html")
