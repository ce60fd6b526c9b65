"""Series whose truth is known."""

import numpy as np


def pattern(period, rng, size=1.0):
    shape = np.random.default_rng([period, rng]).normal(0, size, period)
    return shape - shape.mean()


def seasonal(n, periods=(12,), trend=0.03, noise=0.3, rng=0):
    """The series, and the same without its noise."""
    truth = 20 + trend * np.arange(n) + sum(np.resize(pattern(p, rng), n) for p in periods)
    return truth + np.random.default_rng(rng).normal(0, noise, n), truth


def growing(n, rng=0):
    """Its swings are in proportion to its level, which grows sixfold."""
    truth = 100 * np.exp(1.8 * np.arange(n) / n + np.resize(pattern(12, rng, 0.2), n))
    return truth * np.exp(np.random.default_rng(rng).normal(0, 0.02, n)), truth


def logistic_map(n):
    values = [0.3]
    for _ in range(n - 1):
        values.append(3.8 * values[-1] * (1 - values[-1]))
    return np.array(values)
