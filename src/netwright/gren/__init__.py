"""Learning where right answers are unknown, but attempts can be scored."""

from netwright.gren.estimator import GREN

__all__ = ["GREN"]
