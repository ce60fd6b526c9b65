"""A convolutional network reads handwritten digits.

It learns from 1,200 of the 8 by 8 digits that come with scikit-learn (Alpaydin and Kaynak, UCI),
and is tested on the other 597.
"""

import numpy as np
from sklearn.datasets import load_digits

import netwright as nw
from netwright import views

seed = 0
digits = load_digits()
images, test_images = np.split(digits.images, [1200])
labels, test_labels = np.split(digits.target, [1200])

model = nw.ConvClassifier(random_state=seed).fit(images, labels)
answers = model.predict(test_images)
accuracy = np.mean(answers == test_labels)
print(model.recipe_)
print(f"Accuracy on the test digits: {accuracy:.1%}")

# For comparison, a network of dense layers, which does not know which pixels are neighbours.
dense = nw.NetClassifier((64,), random_state=seed).fit(images.reshape(-1, 64), labels)
dense_accuracy = dense.score(test_images.reshape(-1, 64), test_labels)
print(f"A dense network of 64 units: {dense_accuracy:.1%}")

wrong = np.flatnonzero(answers != test_labels)[:16]
mistakes = [f"{test_labels[at]}→{answers[at]}" for at in wrong]
page = views.Page.about(
    __doc__,
    views.pictures(
        "Some test digits",
        {"": test_images[:16]},
        answers[:16],
        caption="With the network's answers",
    ),
    views.pictures(
        "Its mistakes",
        {"": test_images[wrong]},
        mistakes,
        caption="True digit → its answer",
    ),
    f"It gets {accuracy:.1%} of the test digits right, and a dense network {dense_accuracy:.1%}.",
    views.kernels(model),
    [views.predictions(model, test_images, test_labels), views.errors(model)],
)
if __name__ == "__main__":
    page.show("digits-demo.html")
