"""A model's residuals, and whether its intervals and probabilities are calibrated."""

import itertools

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles
from netwright.views import marks, theme
from netwright.views.agreement import sample
from netwright.views.chart import Chart

_N_BINS, _MAX_INTERVALS, _MIN_IN_BIN = 31, 80, 20
_Z = 1.96  # For 95% confidence.


def residuals(measured: Doubles, predicted: Doubles, name: str) -> Chart:
    shown = sample(len(measured), 1500)
    cloud = marks.points(
        predicted[shown], (measured - predicted)[shown], size=5, line_color=None, alpha=0.6
    )
    labels = f"Predicted {name}", "Measured − predicted"
    caption = "The misses. An even cloud is good, and a curve is a pattern that the model lacks"
    return marks.plot("Residuals", *labels, marks.rule(y=0), cloud, caption=caption, height=340)


def histogram(errors: Doubles, noun: str = "Rows") -> Chart:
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
    return marks.plot("Spread of the errors", "Measured − predicted", noun, boxes, caption=caption)


def intervals(measured: Doubles, low: Doubles, high: Doubles, name: str) -> Chart:
    """Some rows' 90% intervals, with what was measured."""
    shown = sample(len(measured), _MAX_INTERVALS)
    shown = shown[np.argsort((low + high)[shown])]
    measured, low, high = measured[shown], low[shown], high[shown]
    places = np.arange(len(shown)) + 1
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


def reliability(
    title: str,
    labels: tuple[str, str],
    expected: Doubles,
    observed: Doubles,
    counts: Doubles,
    caption: str,
) -> Chart:
    """A reliability diagram: observed fractions against expected ones, with Wilson intervals."""
    centres = (observed * counts + _Z**2 / 2) / (counts + _Z**2)
    reach = _Z * np.sqrt(observed * (1 - observed) * counts + _Z**2 / 4) / (counts + _Z**2)
    x, least = 100 * expected, 100 * min(expected.min(), (centres - reach).min())
    return marks.plot(
        title,
        *labels,
        marks.line([least, 100], [least, 100], color=theme.MUTED, line_width=1),
        marks.segments(x, 100 * (centres - reach), x, 100 * (centres + reach)),
        marks.points(x, 100 * observed, size=8),
        caption=f"{caption}. A bar that crosses the line is within chance",
        height=340,
    )


def calibration(confidence: Doubles, is_right: NDArray[np.bool_]) -> Chart:
    """How often the answers were right, by the probability that the model gave them."""
    n_bins = min(max(len(confidence) // _MIN_IN_BIN, 2), 10)
    bins = np.unique((confidence * n_bins).astype(int).clip(max=n_bins - 1), return_inverse=True)[1]
    counts = np.bincount(bins).astype(float)
    expected, observed = (np.bincount(bins, each) / counts for each in (confidence, is_right))
    labels = "Probability given to the answer, %", "Answers that were right, %"
    caption = "Points should lie on the line. Under it, the model is too sure"
    return reliability(
        "Can the probabilities be trusted?", labels, expected, observed, counts, caption
    )
