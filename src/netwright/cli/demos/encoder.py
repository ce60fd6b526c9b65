"""A Boltzmann machine learns the 4-2-4 encoder.

Two groups of four visible units show the same one-of-four pattern. They meet only through two
hidden units, which must therefore invent a binary code.
"""

import numpy as np

import netwright as nw
from netwright import views

seed = 0
patterns = np.hstack([np.eye(4), np.eye(4)])
connections = np.ones((10, 10), bool)
connections[:4, 4:8] = connections[4:8, :4] = False
machine = nw.Boltzmann(n_hidden=2, connections=connections, random_state=seed).fit(patterns)

codes = machine.transform(patterns).round().astype(int)
completed = machine.complete(np.where(np.arange(8) < 4, patterns, np.nan))
exact = machine.probabilities(patterns)
samples = machine.sample(10_000, sweeps=1000)
frequencies = (samples[:, None] == patterns).all(axis=2).mean(axis=0)

print("Given      Code   Completed  Exact  Sampled")
for row, code, probability, frequency in zip(completed, codes, exact, frequencies, strict=True):
    print(f"{row[:4]}  {code}  {row[4:]}  {probability:.3f}  {frequency:.3f}")

names = [f"Pattern {number + 1}" for number in range(4)]
lights = np.array(["○", "●"])
rows = [
    [name, *(" ".join(lights[units]) for units in (row[:4], code, row[4:]))]
    for name, row, code in zip(names, completed.astype(int), codes, strict=True)
]
probabilities = {"Exact": exact, "Sampled": frequencies}
page = views.Page.about(
    __doc__,
    views.table(
        "From one group to the other",
        ["", "Given", "Hidden code", "Completed"],
        rows,
        "● is a unit that is on, and ○ one that is off",
    ),
    [
        views.plot(
            "Weights",
            "Unit",
            "Unit",
            views.cells(machine.weights_, "Weight"),
            caption="Units 0-3 and 4-7 are the two groups, and 8 and 9 the hidden ones",
        ),
        views.bars(
            "The patterns that it generates",
            "Probability",
            names,
            probabilities,
            height=290,
            caption="How often the free-running machine shows each. By chance: 1 in 256",
        ),
    ],
)
if __name__ == "__main__":
    page.show("encoder-demo.html")
