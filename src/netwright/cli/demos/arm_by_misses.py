"""A two-link arm learns to reach from its misses alone.

Nobody tells it a joint angle. It waves about, and hears only how far its tip was from the target.
An expert network learns that miss, and then teaches a second network which angles to choose.
"""

import numpy as np

import netwright as nw
from netwright import views

seed = 0
rng = np.random.default_rng(seed)
arm, reach = nw.data.TwoLinkArm(upper=1.0, lower=1.0), 2.0
low, high = [-np.pi, 0], [np.pi, np.pi]  # The shoulder turns all the way round.


def random_targets(count: int) -> np.ndarray:
    return arm.tip(rng.uniform(low, high, (count, 2)))


targets, attempts = random_targets(10_000), rng.uniform(low, high, (10_000, 2))
misses = np.linalg.norm(arm.tip(attempts) - targets, axis=1)

expert = nw.GREN(random_state=seed).fit(targets, attempts, misses)
controller = expert.teach(targets)

new_targets = random_targets(2000)
angles = controller.predict(new_targets)
new_misses = np.linalg.norm(arm.tip(angles) - new_targets, axis=1)
mean_miss = new_misses.mean() / reach

print(f"Random attempts miss by {misses.mean() / reach:.1%} of the reach.")
print(f"The expert predicts held-out misses with an R² of {expert.validation_score_:.5f}.")
print(f"The controller: {controller.recipe_}.")
print(f"On new targets it misses by {mean_miss:.2%} on average.")
print(f"Its median is {np.median(new_misses) / reach:.2%}: the worst lie where the shoulder wraps.")


def reaching(title: str, chosen: np.ndarray) -> views.Chart:
    (x, y), (tip_x, tip_y) = new_targets[:60].T, arm.tip(chosen[:60]).T
    return views.plot(
        title,
        "x",
        "y",
        views.segments(x, y, tip_x, tip_y, "Miss", color="silver"),
        views.points(x, y, "Target", size=11, fill_alpha=0),
        views.points(tip_x, tip_y, "Tip", size=5),
        x_range=(-2.2, 2.2),
        y_range=(-2.2, 2.2),
        aspect_ratio=1,
        caption="The arm's shoulder is at the centre, and it reaches out to 2",
    )


page = views.Page.about(
    __doc__,
    [reaching("Random attempts", attempts), reaching("After teaching", angles)],
    f"On new targets the taught arm misses by {mean_miss:.2%} of its reach, on average.",
)
if __name__ == "__main__":
    page.show("arm-by-misses-demo.html")
