"""Money a year, as forecast and as measured, and the two factors of an expected loss."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from liftwise.core.lazy import lazy
from liftwise.decisions.case import Measurement
from liftwise.decisions.fading import Fading
from liftwise.inference.arrays import Floats
from liftwise.inference.comparison import Comparison
from liftwise.inference.priors import LiftPrior
from liftwise.inference.shrinkage import Estimate, Shrunk, estimate
from liftwise.inference.totals import Totals

LEAST_CHANCE = 1e-6  # below this, the error of `prob_best` would swamp a ratio to it


@dataclass(frozen=True, eq=False)
class Forecast:
    """What shipping each arm should really bring, against the control. Money is NaN without stakes."""

    metric: Measurement
    later: Fading | None = None

    @property
    def lift(self) -> Floats:
        return np.asarray(self._shrunk.mean * np.sign(self.seen.baseline))

    @lazy
    def gain(self) -> Floats:
        return self.worth * self._shrunk.mean

    @lazy
    def as_measured(self) -> Floats:
        return impact(self.metric)

    @lazy
    def interval(self) -> Floats:
        """The gain's low and high ends, along a new first axis."""
        ends = self._shrunk.quantiles(ndtri((1 + self.metric.comparison.level) / 2) * np.array([-1, 1]))
        if self.metric.measured.successes is not None:
            ends = np.maximum(ends, -1)
        return np.sort(self.worth * ends, axis=0)

    @lazy
    def risks(self) -> Floats:
        """Of shipping and of holding back, along a new first axis. The second less the first is the gain."""
        below, above = self._shrunk.shortfall
        return abs(self.worth) * np.where(self.worth > 0, [below, above], [above, below])

    @lazy
    def traffic(self) -> Floats:
        """(..., 1). A sum over a test's days recurs as often as the test would, however few the users."""
        metric = self.metric
        return np.fmax(metric.traffic, metric.pace) if metric.summed and metric.stakes else metric.traffic

    @lazy
    def worth(self) -> Floats:
        """Money a year for all of the control's mean again, (..., 1)."""
        metric = self.metric
        value = metric.stakes and metric.stakes.value
        return metric.sign * self.traffic * (value or 1) * metric.coverage * self.seen.baseline

    @lazy
    def seen(self) -> Estimate:
        """Each arm's lift over the whole test or, where that has faded, over the later part."""
        metric, later, control = self.metric, self.later, self.metric.comparison.control
        whole = estimate(per_unit(metric), control)
        if metric.comparison.uninformed.any():
            whole = replace(whole, change=np.where(metric.comparison.uninformed, np.nan, whole.change))
        if later is None or not later.faded.any():
            return whole
        # As a fall from the metric's own lift, so that it carries over to a ratio's numerator.
        own = estimate(metric.totals, control)
        fall = later.lift * np.sign(own.baseline) - own.lift
        error = np.fmax(later.error, whole.error)
        faded = Estimate.of(whole.lift + fall, error, whole.baseline)
        gap = Shrunk(faded, self.prior).mean - Shrunk(whole, self.prior).mean
        return faded.where(later.faded & (metric.sign * whole.baseline * gap < 0), whole)

    @property
    def prior(self) -> LiftPrior | None:
        prior = self.metric.comparison.prior
        return prior if isinstance(prior, LiftPrior) else None

    @lazy
    def _shrunk(self) -> Shrunk:
        return Shrunk(self.seen, self.prior)


def per_unit(metric: Measurement) -> Totals:
    """What a forecast is of. For a ratio that is its numerator: order value rises when small buyers leave."""
    return metric.totals.numerator or metric.measured.numerator or metric.totals


def expected_cost(metric: Measurement) -> Floats:
    comparison = metric.comparison
    blank = (comparison.uninformed | ~comparison.known).all(axis=-1, keepdims=True)
    return np.where(blank, np.nan, metric.yearly_value * comparison.expected_loss)


def impact(metric: Measurement) -> Floats:
    return _price(metric) * metric.comparison.diff


def impact_interval(metric: Measurement) -> tuple[Floats, Floats]:
    low, high = _price(metric) * metric.comparison.diff_low, _price(metric) * metric.comparison.diff_high
    return (low, high) if metric.sign > 0 else (high, low)


def _price(metric: Measurement) -> Floats:
    """The yearly gain for each unit of difference."""
    return np.where(metric.comparison.uninformed, np.nan, metric.sign * metric.yearly_value)


def chance_wrong(comparison: Comparison) -> Floats:
    return np.maximum(1 - comparison.prob_best, 0)


def loss_if_wrong(comparison: Comparison) -> Floats:
    """expected_loss = chance_wrong × loss_if_wrong."""
    chance = chance_wrong(comparison)
    return comparison.expected_loss / np.where(chance >= LEAST_CHANCE, chance, np.nan)
