"""Bounds on differences that hold at every look at once.

It reads the observed means and variances alone. No prior enters, so none can break the guarantee.
"""

import numpy as np

from liftwise.core.lazy import lazy
from liftwise.decisions.rule import Rule
from liftwise.inference.arrays import Bools, Floats, divide
from liftwise.inference.totals import Totals

PAIRS_AT_ONCE = 2**15  # keeps memory linear in the arms, and the arrays in cache


class Bounds:
    """The always-valid bounds of a batch of tests."""

    def __init__(self, totals: Totals, rule: Rule, control: int = 0) -> None:
        self.totals, self.rule, self._control = totals, rule, control
        self._from_control: Floats | None = None  # the variances, if `loss` has come by them
        self.observed = totals.observed
        self._unit_variance = totals.unit_variance
        self.varied = self._unit_variance > 0
        self._weight = divide(1.0, totals.units)

    def variance(self, other: int) -> Floats:
        """The variance of each arm's difference from arm `other`."""
        if other == self._control and self._from_control is not None:
            return self._from_control
        return self._variances(slice(other, other + 1))[..., 0, :]

    def radius(self, other: int) -> Floats:
        """How far each arm's observed difference from arm `other` may be from the truth."""
        return np.asarray(self.width * np.sqrt(self.variance(other)))

    def loss(self, sign: int, rivals: Bools, width: Floats | None = None) -> tuple[Floats, Floats]:
        """The least and the most that each arm can be behind its best rival, by this or another `width`.

        The most is U_i = max over j ≠ i of (mean_j − mean_i + b·sqrt(V_ij)); below 0, arm i has won.
        """
        score = sign * self.observed
        rival_score, arms = np.where(rivals, score, -np.inf), np.arange(score.shape[-1])
        least = most = np.full(score.shape, -np.inf)
        step = max(PAIRS_AT_ONCE // max(score.size, 1), 1)
        for first in range(0, len(arms), step):
            some = slice(first, first + step)
            behind = rival_score[..., some, None] - score[..., None, :]
            behind[..., arms[some] - first, arms[some]] = -np.inf
            variances = self._variances(some)
            if first <= self._control < first + step:
                self._from_control = variances[..., self._control - first, :]
            radius = (self.width if width is None else width)[..., None] * np.sqrt(variances)
            least = np.fmax(least, np.fmax.reduce(behind - radius, axis=-2))
            most = np.fmax(most, np.fmax.reduce(behind + radius, axis=-2))
        return least, most

    def _variances(self, others: slice) -> Floats:
        """V_ij as (..., others, arms): the unpooled or the pooled variance, whichever is larger.

        A small arm that has yet to meet its big spenders looks both low and certain. Pooling lends it
        the variance of the larger arm.
        """
        mine, theirs = self._unit_variance[..., None, :], self._unit_variance[..., others, None]
        weight, their_weight = self._weight[..., None, :], self._weight[..., others, None]
        unpooled = mine * weight + theirs * their_weight
        pooled = mine * their_weight + theirs * weight
        if self.totals.is_rate:  # p(1 − p) at the joint rate includes the gap
            gap = self.observed[..., None, :] - self.observed[..., others, None]
            pooled += gap**2 * weight * their_weight / (weight + their_weight)
        return np.maximum(unpooled, pooled)

    @lazy
    def width(self) -> Floats:
        """b, in standard errors, (..., 1)."""
        units = self.totals.units
        return self.rule.sequence.width(units.mean(axis=-1, keepdims=True), units.shape[-1])
