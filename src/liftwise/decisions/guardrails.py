"""Metrics that must not get worse by more than a margin."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from liftwise.decisions.case import Case
from liftwise.decisions.evidence import MINIMUM, has_enough
from liftwise.decisions.rule import Rule
from liftwise.decisions.sequential import Bounds, boundary
from liftwise.inference.arrays import Bools, Floats, divide
from liftwise.inference.totals import BinaryTotals


@dataclass(frozen=True, eq=False)
class Guardrail:
    """What one guardrail shows of each arm. The control is neither harmful nor unclear."""

    name: str
    harmful: Bools
    unclear: Bools

    @property
    def states(self) -> NDArray[np.str_]:
        return np.select([self.harmful, self.unclear], ["harmful", "unclear"], "safe")


def inspect(case: Case, rule: Rule, at_end: Bools) -> Guardrail:
    """Set each arm's harm against the margin, under the rule and at the stage of the deciding metric."""
    margin, control = case.context.margin or 0.0, case.comparison.control
    bounds = Bounds(case.totals, rule)
    harm = case.sign * (bounds.observed[..., control, None] - bounds.observed)
    radius = bounds.radius(control)
    harmful, safe = harm - radius > margin, harm + radius <= margin
    if at_end.any():
        below = case.comparison.diff_below(-case.sign * margin)
        chance_of_harm = below if case.sign > 0 else 1 - below
        # With no variance at all, the harm is known exactly and the bounds above have it right.
        by_posterior = at_end[..., None] & (radius > 0)
        harmful = np.where(by_posterior, chance_of_harm >= rule.threshold, harmful)
        safe = np.where(by_posterior, chance_of_harm <= rule.alpha, safe)
    enough = has_enough(case.totals, case.measured, at_end)
    shown = enough & enough[..., control, None]
    harmful, safe = shown & harmful, shown & safe
    if isinstance(case.totals, BinaryTotals):
        safe |= ~shown & (harm + _rare_radius(case.totals, control, rule) <= margin)
    variants = np.arange(len(case.arms)) != control
    return Guardrail(case.context.name, variants & harmful, variants & ~harmful & ~safe)


def _rare_radius(totals: BinaryTotals, control: int, rule: Rule) -> Floats:
    """A cautious radius for events too rare to measure, such as crashes, which must still be cleared.

    Each arm is given the Poisson variance of the least number of events that the rule can work with.
    """
    events = np.minimum(totals.conversions, totals.units - totals.conversions)
    variance = divide(np.maximum(events, MINIMUM["binary"].before_end), totals.units**2)
    b = boundary(totals.units.mean(axis=-1, keepdims=True), totals.shape[-1], rule)
    return np.asarray(b * np.sqrt(variance + variance[..., control, None]))
