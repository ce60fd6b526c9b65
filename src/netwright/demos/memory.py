"""A Hopfield memory restores damaged digits.

Digits share most of their pixels, which defeats Hebb's rule but not the projection rule.
"""

import warnings

import numpy as np
from scipy import ndimage
from sklearn.datasets import load_digits

import netwright as nw

rng = np.random.default_rng(0)
patterns = ndimage.zoom(load_digits().images[:10], (1, 2, 2), order=1) > 6
noisy = patterns ^ (rng.random(patterns.shape) < 0.15)
halves = np.where(np.arange(16)[:, None] < 8, patterns, np.nan)

restored = {}
for rule in "hebb", "projection":
    with warnings.catch_warnings(action="ignore"):  # The notes below say the same.
        memory = nw.Hopfield(rule, random_state=0).fit(patterns)
    recalled = memory.recall(noisy)
    completed = memory.recall(halves, clamp=True)
    restored[rule] = [
        int((each == patterns).all(axis=(1, 2)).sum()) for each in (recalled, completed)
    ]
    print("{}: {} of 10 from 15% noise, {} of 10 from the top half".format(rule, *restored[rule]))
    for note in memory.notes_:
        print(" ", note)

print(f"\n{'Cue':18}{'Recalled':18}{'Cue':18}Recalled")
for lines in zip(noisy[3], recalled[3], halves[6], completed[6], strict=True):
    print(*("".join({0: ".", 1: "#"}.get(unit, "?") for unit in line) for line in lines), sep="  ")
