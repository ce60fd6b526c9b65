"""How a model errs, and whether it knows how much."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles
from netwright.views import marks, theme
from netwright.views.agreement import sample
from netwright.views.chart import Chart

_N_BINS, _MAX_INTERVALS, _MIN_IN_BIN = 31, 80, 20


def residuals(measured: Doubles, predicted: Doubles, name: str) -> Chart:
    shown = sample(len(measured), 1500)
    cloud = marks.points(
        predicted[shown], (measured - predicted)[shown], size=5, line_color=None, alpha=0.6
    )
    label, caption = (
        f"Predicted {name}",
        "The misses. An even cloud is good, and a curve is a pattern that the model lacks",
    )
    return marks.plot(
        "Residuals",
        label,
        "Measured − predicted",
        marks.rule(y=0),
        cloud,
        caption=caption,
        height=340,
    )


def histogram(errors: Doubles, unit: str = "Rows") -> Chart:
    """Of all the errors. The few that are far out are counted in the end bars."""
    reach = min(abs(errors).max(), 1.5 * np.quantile(abs(errors), 0.99)) or 1.0
    n_bins = min(2 * round(len(errors) ** 0.5) + 1, _N_BINS)  # Odd, so that one is centred on 0.
    counts, edges = np.histogram(errors.clip(-reach, reach), n_bins, (-reach, reach))
    gap = 0.05 * (edges[1] - edges[0])
    caption = f"Half of them are within ±{theme.amount(np.median(abs(errors)))}"
    if beyond := np.count_nonzero(abs(errors) > reach):
        caption += f". The end bars take in {beyond:,} farther out"
    ends = itertools.pairwise(map(theme.amount, edges))
    tips = [f"{low} to {high}: {n:,}" for (low, high), n in zip(ends, counts, strict=True)]
    boxes = marks.boxes(edges[:-1] + gap, edges[1:] - gap, 0, counts, tips=tips)
    return marks.plot("Spread of the errors", "Measured − predicted", unit, boxes, caption=caption)


def intervals(measured: Doubles, low: Doubles, high: Doubles, name: str) -> Chart:
    """Some rows' 90% intervals, with what was measured."""
    shown = sample(len(measured), _MAX_INTERVALS)
    shown = shown[np.argsort((low + high)[shown])]
    measured, low, high, places = (
        measured[shown],
        low[shown],
        high[shown],
        np.arange(len(shown)) + 1,
    )
    inside = (low <= measured) & (measured <= high)
    return marks.plot(
        "Intervals",
        "Rows, in order of prediction",
        name,
        marks.segments(places, low, places, high, "90% interval", line_width=4, alpha=0.35),
        marks.points(places[inside], measured[inside], "Inside", size=4, color=theme.INK),
        marks.points(places[~inside], measured[~inside], "Outside", marker="diamond", size=9),
        caption=f"{len(shown)} rows, with their measured values",
        height=340,
    )


def promises(
    title: str,
    labels: Sequence[str],
    promised: Doubles,
    kept: Doubles,
    counts: Doubles,
    caption: str,
) -> Chart:
    """Fractions in percent against what they should be, with Wilson's 95% range for each."""
    centres = (kept * counts + 1.92) / (counts + 3.84)
    reach = 1.96 * np.sqrt(kept * (1 - kept) * counts + 0.96) / (counts + 3.84)
    x, least = 100 * promised, 100 * min(promised.min(), (centres - reach).min())
    return marks.plot(
        title,
        labels[0],
        labels[1],
        marks.line([least, 100], [least, 100], color=theme.MUTED, line_width=1),
        marks.segments(x, 100 * (centres - reach), x, 100 * (centres + reach)),
        marks.points(x, 100 * kept, size=8),
        caption=f"{caption}. A bar that crosses the line is within chance",
        height=340,
    )


def calibration(confidence: Doubles, is_right: NDArray[np.bool_]) -> Chart:
    """How often the answers were right, by the probability that the model gave them."""
    n_bins = min(max(len(confidence) // _MIN_IN_BIN, 2), 10)
    bins = np.unique((confidence * n_bins).astype(int).clip(max=n_bins - 1), return_inverse=True)[1]
    counts = np.bincount(bins).astype(float)
    promised, kept = (np.bincount(bins, each) / counts for each in (confidence, is_right))
    labels = "Probability given to the answer, %", "Answers that were right, %"
    caption = "Points should lie on the line. Under it, the model is too sure"
    return promises("Can the probabilities be trusted?", labels, promised, kept, counts, caption)
