"""Penalty terms for the loss of a plain network. Pass them to an estimator as `penalties`."""

from netwright.engine.penalties.kinds import (
    BY_NAME,
    Curvature,
    Penalty,
    Sensitivity,
    SoftSharing,
    UnitCurvature,
)

__all__ = ["BY_NAME", "Curvature", "Penalty", "Sensitivity", "SoftSharing", "UnitCurvature"]
