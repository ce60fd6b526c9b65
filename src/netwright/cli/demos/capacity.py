"""How many patterns a Hopfield memory holds.

A memory of 200 units stores more and more random patterns, and is cued with each, 5% of its units
flipped. Under Hebb's rule the patterns disturb one another, and recall collapses beyond about 0.14
patterns for each unit. The projection rule removes that crosstalk, and holds several times as many.
"""

import warnings

import numpy as np

import netwright as nw
from netwright import views

seed = 0
rng = np.random.default_rng(seed)
n_units = 200
counts = [4, 10, 16, 22, 28, 34, 40, 50, 60, 80, 100, 120, 140]


def share_recalled(rule: str, n_patterns: int) -> float:
    """The share of the patterns that come back with at most 3% of their units wrong."""
    patterns = rng.choice([-1, 1], (n_patterns, n_units))
    cues = patterns * rng.choice([-1, 1], patterns.shape, p=[0.05, 0.95])
    with warnings.catch_warnings(action="ignore"):  # Overloading it is the point.
        recalled = nw.Hopfield(rule, random_state=seed).fit(patterns).recall(cues)
    return float(np.mean(np.mean(recalled != patterns, axis=1) <= 0.03))


shares = {
    rule: {count: np.mean([share_recalled(rule, count) for _ in range(3)]) for count in counts}
    for rule in ("hebb", "projection")
}
print("Patterns  For each unit  Hebb  Projection")
for count in counts:
    hebb, projection = (each[count] for each in shares.values())
    print(f"{count:8}  {count / n_units:13.2f}  {hebb:4.0%}  {projection:10.0%}")

curves = [
    mark(np.divide(counts, n_units), [100 * share for share in found.values()], rule.capitalize())
    for rule, found in shares.items()
    for mark in (views.line, views.points)
]
page = views.Page.about(
    __doc__,
    views.plot(
        "Recall against load",
        "Patterns for each unit",
        "Patterns recalled, %",
        views.rule(x=0.138, name="Hebb's limit in a very large memory"),
        *curves,
        height=380,
        caption="The mean of three memories. A recalled pattern has at most 3% of its units wrong",
    ),
)
if __name__ == "__main__":
    page.show("capacity-demo.html")
