"""Temporal XOR: an Elman network finds the rule in a stream of bits.

Every third bit is the XOR of the two before it, and the others are random (Elman 1990). The network
sees one bit at a time and predicts the next, so it must remember two bits and keep count.
"""

import numpy as np

import netwright as nw
from netwright import views

seed = 0
rng = np.random.default_rng(seed)


def stream(n_triples: int) -> np.ndarray:
    first, second = rng.integers(0, 2, (2, n_triples))
    return np.column_stack([first, second, first ^ second]).ravel()


bits, fresh = stream(700), stream(300)
model = nw.RecurrentNet("elman", hidden=(10,), classify=True, random_state=seed)
model.fit(bits[:-1], bits[1:])

is_right = model.simulate(fresh[:-1]) == fresh[1:]
places = np.arange(1, len(fresh)) % 3
accuracy = [is_right[places == place].mean() for place in range(3)]
names = ["First bit (random)", "Second bit (random)", "Third bit (XOR)"]
for name, fraction in zip(names, accuracy, strict=True):
    print(f"{name:20} {fraction:.0%} right")

times = np.arange(300, 345)
doubt = abs(model.predict_proba(fresh[:-1])[times, 1] - fresh[times + 1])
is_xor = places[times] == 2
page = views.Page.about(
    __doc__,
    views.bars(
        "Bits predicted correctly", "Fraction", names, accuracy, views.rule(x=0.5, name="Guessing")
    ),
    views.plot(
        "The error dips at every third bit",
        "Time",
        "Error",
        views.line(times, doubt, "every bit"),
        views.points(times[is_xor], doubt[is_xor], "XOR bits"),
        caption="The error is the probability that the network gave to the wrong bit",
    ),
)
if __name__ == "__main__":
    page.show("temporal-xor-demo.html")
