"""How wrong a graph is on some of a study's rows, and which size that favours."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import huber, log_softmax

from netwright.base.errors import NetwrightError
from netwright.base.options import as_floats, require_number
from netwright.design.study import Study
from netwright.fitting.scaling import Extent, moments, reciprocal
from netwright.kernels.columns import Doubles
from netwright.kernels.machine import Floats
from netwright.kernels.matrices import Indices
from netwright.objectives.losses import Huber

_LOG_GAINS = (-7.0, 3.0)


def smallest_within(errors: ArrayLike, tolerance: float = 0.05) -> int:
    """Occam's razor: the place of the first error within `tolerance` of the lowest.

    List the errors by rising size.
    """
    require_number("tolerance", tolerance, zero=True)
    errors = as_floats("errors", errors)
    if errors.ndim != 1 or np.isnan(errors).all() or (errors < 0).any():
        raise NetwrightError("errors must be a list of numbers of at least 0.")
    return int(np.argmax(errors <= (1 + tolerance) * np.nanmin(errors)))


@dataclass(frozen=True)
class Exam:
    """Rows with their answers. The error is the standardised MSE or, for classes, the log loss."""

    values: Floats
    targets: Doubles  # For classes, a probability of each.
    weights: Doubles  # They add up to 1.
    gains: Doubles | None  # Which standardise the errors. None for classes.
    threshold: float  # Beyond it errors count linearly, as they do in the model's loss.

    @classmethod
    def of(cls, study: Study, places: Indices) -> Self:
        problem, rows, weights = study.problem, study.rows.rows[places], study.rows.weights[places]
        targets, gains, loss = problem.targets[rows], None, study.settings.loss
        if problem.class_weights is None:
            everyone = (problem.targets, study.rows.rows)
            gains = reciprocal(moments(*everyone, Extent.of(*everyone))[1])
        else:
            weights = weights * problem.class_weights[problem.labels(rows)]
            doubt = 1 / (len(rows) + 2)  # As Platt does: no finite sample can justify certainty.
            is_class = targets == np.arange(problem.n_outputs)
            targets = is_class * (1 - doubt) + doubt / problem.n_outputs
        threshold = loss.threshold if isinstance(loss, Huber) else np.inf
        return cls(problem.values[rows], targets, weights / weights.sum(), gains, threshold)

    def losses(self, outputs: Doubles) -> Doubles:
        """Each row's part of the error."""
        if self.gains is None:
            return -self.weights * np.sum(self.targets * log_softmax(outputs, axis=1), axis=1)
        errors = (outputs - self.targets) * self.gains
        return self.weights * 2 * huber(self.threshold, errors).mean(axis=1)

    def error(self, outputs: Doubles) -> float:
        return float(self.losses(outputs).sum())

    def calibration(self, outputs: Doubles) -> float:
        """The factor that makes a classifier's outputs the best log-odds."""
        if self.gains is not None:
            return 1.0
        found = minimize_scalar(
            lambda power: self.error(np.exp(power) * outputs),
            bounds=_LOG_GAINS,
            options={"xatol": 0.01},
        )
        return float(np.exp(found.x))
