"""A normal-mixture confidence sequence: bounds on differences that hold at every look at once.

It reads the observed means and variances alone. No prior enters, so none can break the guarantee.
"""

import math
from functools import cached_property, lru_cache

import numpy as np

from liftwise.decisions.rule import Rule
from liftwise.inference.arrays import Bools, Floats, divide
from liftwise.inference.totals import BinaryTotals, Totals

DEFAULT_PLANNED_UNITS = 10_000


@lru_cache
def tuning(error: float) -> float:
    """The r at which the boundary is lowest: the root of r = 2 (2·error + s) ln(1 + s/(2·error)) / s."""
    r = 10.0
    for _ in range(60):
        s = math.sqrt(1 + r)
        r = 2 * (2 * error + s) * math.log1p(s / (2 * error)) / s
    return r


def boundary(units: Floats | float, arms: int, rule: Rule) -> Floats:
    """How many standard errors a lead must reach, at a mean of `units` an arm.

    b = sqrt(2 (1 + 1/r) ln(1 + sqrt(1 + r) / (2·alpha/k))). By chance, one arm's lead over another
    ever crosses it with probability alpha/k. r grows with the units and is best at the horizon.
    """
    error = rule.alpha / arms
    r = tuning(error) * np.maximum(units, 1) / (rule.horizon or DEFAULT_PLANNED_UNITS)
    return np.asarray(np.sqrt(2 * (1 + 1 / r) * np.log1p(np.sqrt(1 + r) / (2 * error))))


class Bounds:
    """The always-valid bounds of a batch of tests."""

    def __init__(self, totals: Totals, rule: Rule) -> None:
        self.totals, self.rule = totals, rule
        self.observed = totals.observed
        self._unit_variance = totals.unit_variance
        self._weight = divide(1.0, totals.units)

    def variance(self, other: int) -> Floats:
        """The variance of each arm's difference from arm `other`: unpooled or pooled, whichever is larger.

        A small arm that has yet to meet its big spenders looks both low and certain. Pooling lends it
        the variance of the larger arm.
        """
        mine, theirs = self._unit_variance, self._unit_variance[..., other, None]
        weight, their_weight = self._weight, self._weight[..., other, None]
        unpooled = mine * weight + theirs * their_weight
        pooled = mine * their_weight + theirs * weight
        if isinstance(self.totals, BinaryTotals):  # p(1 − p) at the joint rate includes the gap
            gap = self.observed - self.observed[..., other, None]
            pooled += gap**2 * weight * their_weight / (weight + their_weight)
        return np.maximum(unpooled, pooled)

    def radius(self, other: int) -> Floats:
        """How far each arm's observed difference from arm `other` may be from the truth."""
        return np.asarray(self._boundary * np.sqrt(self.variance(other)))

    def loss(self, sign: int, rivals: Bools) -> tuple[Floats, Floats]:
        """The least and the most that each arm can be behind its best rival.

        The most is U_i = max over j ≠ i of (mean_j − mean_i + b·sqrt(V_ij)); below 0, arm i has won.
        """
        score = sign * self.observed
        rival_score = np.where(rivals, score, -np.inf)
        least, most = np.full(score.shape, -np.inf), np.full(score.shape, -np.inf)
        for rival in range(score.shape[-1]):
            behind, radius = rival_score[..., rival, None] - score, self.radius(rival)
            behind[..., rival] = -np.inf
            np.fmax(least, behind - radius, out=least)
            np.fmax(most, behind + radius, out=most)
        return least, most

    @cached_property
    def _boundary(self) -> Floats:
        units = self.totals.units
        return boundary(units.mean(axis=-1, keepdims=True), units.shape[-1], self.rule)
