"""A Hopfield memory restores damaged digits.

Hebb's rule stores patterns that are unrelated, such as random ones. Digits share most of their
pixels, so under that rule they melt into one blend. The projection rule keeps them apart.
"""

import warnings

import numpy as np
from scipy import ndimage
from sklearn.datasets import load_digits

import netwright as nw
from netwright import views

seed = 0
rng = np.random.default_rng(seed)
digits = ndimage.zoom(load_digits().images[:10], (1, 2, 2), order=1) > 6
stored = {"Random patterns": rng.random(digits.shape) < 0.5, "Digits": digits}

restored, panels = {}, []
for kind, patterns in stored.items():
    with warnings.catch_warnings(action="ignore"):  # That the digits are too alike for Hebb.
        memories = {
            rule: nw.Hopfield(rule, random_state=seed).fit(patterns)
            for rule in ("hebb", "projection")
        }
    cues = {
        "15% noise": patterns ^ (rng.random(patterns.shape) < 0.15),
        "the top half": np.where(np.arange(16)[:, None] < 8, patterns, np.nan),
    }
    for damage, cue in cues.items():
        rows, counts = {"Stored": patterns, "Cue": cue}, {}
        for rule, memory in memories.items():
            rows[rule.capitalize()] = memory.recall(cue, clamp=damage == "the top half")
            counts[rule] = int((rows[rule.capitalize()] == patterns).all(axis=(1, 2)).sum())
        title, restored[kind, damage] = f"{kind} from {damage}", counts
        result = "Hebb restores {hebb} of 10, and projection {projection}".format(**counts)
        print(f"{title}: {result}.")
        panels.append(views.pictures(title, rows, caption=result))

page = views.Page.about(
    __doc__,
    "Each column is one pattern: as it was stored, as the cue that the memory is given, and as "
    "each rule recalls it. A dark pixel is a unit that is on, and a tinted one is unknown.",
    *panels,
)
if __name__ == "__main__":
    page.show("memory-demo.html")
