"""Four routes to invariance, measured on shifted and rotated digits.

Every network learns from upright, centred digits. Each but the first adds one route.
"""

import numpy as np
from scipy import ndimage
from sklearn.datasets import load_digits

import netwright as nw
from netwright import views

seed = 0
rng = np.random.default_rng(seed)
digits = load_digits()
chosen = rng.permutation(len(digits.images))[:1200]
images = np.pad(ndimage.zoom(digits.images[chosen], (1, 2, 2), order=1), ((0, 0), (4, 4), (4, 4)))
train, test = np.split(images, [700])
train_labels, test_labels = np.split(digits.target[chosen], [700])
trials = {
    "upright": test,
    "shifted": [ndimage.shift(image, rng.integers(-4, 5, 2), order=0) for image in test],
    "rotated": [
        ndimage.rotate(image, rng.uniform(-30, 30), reshape=False, order=1) for image in test
    ],
}

routes: dict[str, dict] = {
    "none": {},
    "network design": {"maps": (8, 16), "global_pooling": True},
    "Fourier features": {"fourier": True},
    "normalisation": {"normalise": True},
    "augmentation": {"augment": {"shift": 4, "rotation": 30}},
}
accuracies = {}
print(f"{'Route':18}", *(f"{trial:>8}" for trial in trials))
for route, arguments in routes.items():
    model = nw.ConvClassifier(maps=(), augment=False, validation=None, random_state=seed)
    model.set_params(**arguments).fit(train, train_labels)
    accuracies[route] = {trial: model.score(X, test_labels) for trial, X in trials.items()}
    print(f"{route:18}", *(f"{accuracy:8.1%}" for accuracy in accuracies[route].values()))

percent = {trial: [100 * each[trial] for each in accuracies.values()] for trial in trials}
page = views.Page.about(
    __doc__,
    views.pictures(
        "The test digits",
        {trial: np.array(X)[:14] for trial, X in trials.items()},
        caption="The same digits in each row",
    ),
    views.bars(
        "Accuracy by route",
        "Accuracy, %",
        list(routes),
        percent,
        caption="A bar for each kind of test digit. Guessing scores 10%",
    ),
)
if __name__ == "__main__":
    page.show("invariance-demo.html")
