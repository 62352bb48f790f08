"""Metrics that must not get worse by more than a margin."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from liftwise.core.validation import relative
from liftwise.decisions.case import Measurement
from liftwise.decisions.rule import Rule
from liftwise.decisions.sequential import Bounds
from liftwise.inference.arrays import Bools, Floats, divide


@dataclass(frozen=True, eq=False)
class Guardrail:
    """What one guardrail shows of each arm. The control is neither harmful nor unclear."""

    name: str
    harmful: Bools
    unclear: Bools

    @property
    def states(self) -> NDArray[np.str_]:
        return np.select([self.harmful, self.unclear], ["harmful", "unclear"], "safe")


def inspect(metric: Measurement, rule: Rule, at_end: Bools) -> Guardrail:
    """Set each arm's harm against the margin, under the rule and at the stage of the deciding metric."""
    margin, control = metric.in_own_units(metric.margin or 0), metric.comparison.control
    bounds = Bounds(metric.totals, rule)
    harm = metric.sign * (bounds.observed[..., control, None] - bounds.observed)
    # A relative margin is itself an estimate, and moves with the control.
    widening = 1 + (relative(metric.margin) or 0) * (metric.sign * bounds.observed[..., control, None] < 0)
    radius = bounds.radius(control) * widening
    harmful, safe = harm - radius > margin, harm + radius <= margin
    if at_end.any():
        limit = np.nan_to_num(harm + (margin - harm) / widening)
        below = metric.comparison.diff_below(-metric.sign * limit)
        chance_of_harm = below if metric.sign > 0 else 1 - below
        # With no variance at all, the harm is known exactly and the bounds above have it right.
        by_posterior = at_end[..., None] & (radius > 0)
        harmful = np.where(by_posterior, chance_of_harm >= rule.threshold, harmful)
        safe = np.where(by_posterior, chance_of_harm <= rule.alpha, safe)
    enough = metric.has_enough(at_end)
    shown = enough & enough[..., control, None]
    harmful, safe = shown & harmful, shown & safe
    if metric.totals.is_rate:
        safe |= ~shown & (harm + _rare_radius(metric, rule) <= margin)
    variants = np.arange(metric.totals.shape[-1]) != control
    return Guardrail(metric.name, variants & harmful, variants & ~harmful & ~safe)


def _rare_radius(metric: Measurement, rule: Rule) -> Floats:
    """A cautious radius for events too rare to measure, such as crashes, which must still be cleared.

    Each arm is given the Poisson variance of the least number of events that the rule can work with.
    """
    rate, units = metric.totals.observed, metric.totals.units
    events = np.maximum(units * np.minimum(rate, 1 - rate), metric.kind.minimum.before_end)
    variance = divide(events, units**2)
    b = rule.boundary.width(units.mean(axis=-1, keepdims=True), units.shape[-1])
    return np.asarray(b * np.sqrt(variance + variance[..., metric.comparison.control, None]))
