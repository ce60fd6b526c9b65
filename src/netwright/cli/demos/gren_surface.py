"""Learning a surface through an expert.

The protocol is Mrázová's, on a surface of our own. An expert sees only guesses and their squared
errors. It then teaches a 2-8-1 network, by linear and by quadratic error, beside one that is
trained on the true heights. An expert can teach only as far as its error changes with the guess,
so that sensitivity is followed through the cycles of its own training.
"""

import numpy as np

import netwright as nw
from netwright import views

seed = 0
rng = np.random.default_rng(seed)


def height(points: np.ndarray) -> np.ndarray:
    return 0.5 + 0.4 * np.sin(np.pi * points[:, 0]) * np.cos(np.pi * points[:, 1])


points, guesses = rng.random((800, 2)), rng.random(800)
expert = nw.GREN((20,), "tanh", random_state=seed)
expert.fit(points, guesses, (guesses - height(points)) ** 2)
print(f"The expert's R² on held-out guesses: {expert.validation_score_:.4f}")

# Two more experts record their sensitivity. The second hears errors that belong to other guesses.
expert_slopes = {}
for name, scored in ("True errors", guesses), ("Errors of other guesses", rng.permutation(guesses)):
    steps = nw.trainers.Adam(learning_rate=0.02, batch_size=None, epochs=70, patience=None)
    watched = nw.GREN((20,), "tanh", steps, sensitivity=0, random_state=seed)
    watched.fit(points, guesses, (scored - height(points)) ** 2)
    slopes = expert_slopes[name] = watched.history_["sensitivity"]
    print(f"{name}: an expert's sensitivity goes from {slopes[0]:.2f} to {slopes[-1]:.2f}.")

axis = np.linspace(0, 1, 11)
grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
cycles = [0, 10, 30, 100, 300, 1500]
sse: dict[str, list[float]] = {"linear": [], "quadratic": [], "targets": []}
models = {}
for way, sums in sse.items():
    for count in cycles:  # One seed and a constant rate, so each run continues the one before.
        settings = {
            "activation": "tanh",
            "trainer": nw.trainers.Adam(learning_rate=0.02, batch_size=None, epochs=count),
            "penalties": [nw.penalties.Sensitivity(weight=0)],  # Only to record it.
            "random_state": seed,
        }
        if way == "targets":
            model = (
                nw.NetRegressor(8, validation=None).set_params(**settings).fit(grid, height(grid))
            )
        else:
            model = expert.teach(grid, 8, error=way, restarts=1, **settings)
        sums.append(np.sum((model.predict(grid) - height(grid)) ** 2))
    models[way] = model

print("\nSSE after", *(f"{count:7}" for count in cycles), "cycles; sensitivity at the end")
for way, sums in sse.items():
    graph = models[way].graph_  # Its units turn the history's into those of the surface.
    sensitivity = (
        models[way].history_["sensitivity"][-1] * graph.scales[0] * graph.encoding.gains[0]
    )
    print(f"{way:9}", *(f"{value:7.3f}" for value in sums), f"{sensitivity:8.2f}")

# Along one cut, move each pattern's inputs a little, to where the expert likes the output better.
cut = np.column_stack([axis, np.full(11, 0.25)])
outputs = models["quadratic"].predict(cut)
errors_before = expert.predict(cut, outputs)
improved = expert.improve(cut, outputs, radius=0.2)
errors_after = improved["error"].to_numpy()
print(
    f"\nImproving the patterns along x1 = 0.25 takes the expert's summed error from "
    f"{errors_before.sum():.2g} to {errors_after.sum():.2g}."
)

fine = np.linspace(0, 1, 41)
plane = np.stack(np.meshgrid(fine, fine), axis=-1).reshape(-1, 2)


def surface(title: str, heights: np.ndarray) -> views.Chart:
    relief = views.relief(fine, fine, heights.reshape(41, 41), "Height", np.linspace(0, 1, 21))
    return views.plot(
        title, "x0", "x1", relief, views.rule(y=0.25, name="The cut shown below"), height=290
    )


def with_error_bars(title: str, x: np.ndarray, errors: np.ndarray) -> views.Chart:
    reach = np.sqrt(errors.clip(min=0))  # The expert's error is a square.
    return views.plot(
        title,
        "x0",
        "Height",
        views.line(fine, height(np.column_stack([fine, np.full(41, 0.25)])), "Truth on the cut"),
        views.segments(x, outputs - reach, x, outputs + reach, color=views.COLOURS[1]),
        views.points(x, outputs, "Network"),
        y_range=(0.4, 0.9),
        caption="Each bar is the root of the error that the expert expects",
    )


curves = [views.line(cycles[1:], sums[1:], way) for way, sums in sse.items()]
sensitivities = [
    views.line(np.arange(len(slopes)) + 1, slopes, name) for name, slopes in expert_slopes.items()
]
page = views.Page.about(
    __doc__,
    [
        surface("The truth", height(plane)),
        surface("Taught by the expert", models["quadratic"].predict(plane)),
        surface("Trained on the heights", models["targets"].predict(plane)),
    ],
    [
        with_error_bars("Patterns on the cut x1 = 0.25", axis, errors_before),
        with_error_bars(
            "After moving their inputs, also off the cut", improved["x0"].to_numpy(), errors_after
        ),
    ],
    [
        views.plot(
            "The expert's sensitivity",
            "Cycle",
            "Sensitivity",
            *sensitivities,
            log="x",
            caption="How steeply its output changes with the guess, in standard deviations",
        ),
        views.plot(
            "The taught network's error",
            "Cycle",
            "SSE",
            *curves,
            log="xy",
            caption="The sum of squared errors on the grid, for each way of teaching",
        ),
    ],
)
if __name__ == "__main__":
    page.show("gren-surface-demo.html")
