"""Omitting redundant learning: skip the rows that are learnt.

Three networks learn to tell three rings apart. One is trained on every row in each epoch. The next
leaves out the rows whose loss is small already, and ends about as accurate with far fewer backward
passes. The last skips too eagerly: it keeps forgetting the rows that it is not shown.
"""

import numpy as np

import netwright as nw
from netwright import views

seed = 0
rng = np.random.default_rng(seed)
table, unseen = (nw.data.problem_table("rings", n_rows, rng) for n_rows in (1500, 3000))
points, rings = table.drop("ring").to_numpy(), table["ring"].to_numpy()
new_points, new_rings = unseen.drop("ring").to_numpy(), unseen["ring"].to_numpy()
thresholds, n_epochs = {"Every row": 0, "Skip below 0.05": 0.05, "Skip below 0.5": 0.5}, 60

passes, wrong, still_trained = {}, {}, {}
for name, threshold in thresholds.items():
    trainer = nw.trainers.Backprop(learning_rate=0.02, batch_size=1, skip_below=threshold)
    model = nw.NetClassifier((16,), "tanh", trainer, random_state=seed)
    is_trained, n_trained, shares = np.ones(len(rings), bool), [], []
    for _ in range(n_epochs):
        model.partial_fit(points, rings, classes=np.unique(rings))  # One epoch.
        n_trained.append(is_trained.sum())
        shares.append(1 - model.score(new_points, new_rings))
        losses = -np.log(model.predict_proba(points)[rings[:, None] == model.classes_])
        still_trained[name], is_trained = is_trained, losses >= threshold
    passes[name], wrong[name] = np.cumsum(n_trained), 100 * np.array(shares)
    print(f"{name:16} {passes[name][-1]:6,} backward passes; {shares[-1]:.1%} of new rows wrong")

(x, y), is_left = points.T, still_trained["Skip below 0.05"]
page = views.Page.about(
    __doc__,
    [
        views.plot(
            "The last epoch of skipping below 0.05",
            "x",
            "y",
            views.points(x[~is_left], y[~is_left], "Skipped", color="silver"),
            views.points(x[is_left], y[is_left], "Still trained on", color=views.COLOURS[1]),
            height=420,
            caption="What is left to learn lies where the rings meet",
        ),
        views.plot(
            "Error against work",
            "Backward passes",
            "New rows wrong, %",
            *(views.line(passes[name], wrong[name], name) for name in passes),
            log="y",
            height=420,
            caption=f"Each line is {n_epochs} epochs long",
        ),
    ],
)
if __name__ == "__main__":
    page.show("skipping-demo.html")
