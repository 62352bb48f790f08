"""Harm beside a win: to a metric with a margin, to one without, and in a segment."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from liftwise.core.validation import relative
from liftwise.decisions.case import Measurement
from liftwise.decisions.rule import Rule
from liftwise.decisions.sequential import Bounds
from liftwise.decisions.stage import Stage
from liftwise.inference.arrays import Bools, Floats, divide
from liftwise.metrics import KINDS


@dataclass(frozen=True, eq=False)
class Guardrail:
    """What one guardrail shows of each arm. The control is neither harmful nor unclear."""

    name: str
    harmful: Bools
    unclear: Bools
    beyond: Bools  # unclear, with no more data to come and an estimate of harm beyond the margin

    @property
    def states(self) -> NDArray[np.str_]:
        return np.select([self.harmful, self.unclear], ["harmful", "unclear"], "safe")


def inspect(metric: Measurement, rule: Rule, stage: Stage) -> Guardrail:
    """Set each arm's harm against the margin, under the rule and at the stage of the deciding metric."""
    margin, control = metric.in_own_units(metric.margin or 0), metric.comparison.control
    bounds, at_end = Bounds(metric.cautious, rule), stage.at_end
    harm = metric.sign * (bounds.observed[..., control, None] - bounds.observed)
    # A relative margin is itself an estimate, and moves with the control.
    widening = 1 + (relative(metric.margin) or 0) * (metric.sign * bounds.observed[..., control, None] < 0)
    error, clearing = np.sqrt(bounds.variance(control)) * widening, bounds.width
    if rule.planned:
        share = np.minimum(stage.shares[metric.name], 1)[..., None]
        clearing = rule.boundary.width(rule.boundary.one_way, share)
    harmful, safe = harm - bounds.width * error > margin, harm + clearing * error <= margin
    if at_end.any():
        limit = np.nan_to_num(harm + (margin - harm) / widening)
        below = metric.final.diff_below(-metric.sign * limit)
        chance_of_harm = below if metric.sign > 0 else 1 - below
        # With no variance at all, the harm is known exactly and the bounds above have it right.
        by_posterior = at_end[..., None] & (error > 0)
        harmful = np.where(by_posterior, chance_of_harm >= rule.threshold, harmful)
        safe = np.where(by_posterior, chance_of_harm <= rule.alpha, safe)
    enough = metric.has_enough(at_end)
    shown = enough & enough[..., control, None]
    harmful, safe = shown & harmful, shown & safe
    if metric.totals.is_rate:
        safe |= ~shown & (harm + clearing * _rare_error(metric) <= margin)
    variants = np.arange(metric.totals.shape[-1]) != control
    unclear = variants & ~harmful & ~safe
    return Guardrail(
        metric.name, variants & harmful, unclear, unclear & stage.over[..., None] & (harm > margin)
    )


def shown_worse(metric: Measurement, rule: Rule, stage: Stage, *, roughly: bool = False) -> Bools:
    """Arms that are worse than the control on a metric with no margin; `roughly`, as one look would say."""
    bounds, control = Bounds(metric.cautious, rule), metric.comparison.control
    harm = metric.sign * (bounds.observed[..., control, None] - bounds.observed)
    width = np.where(stage.over[..., None], -ndtri(rule.alpha / harm.shape[-1]), bounds.width)
    width = np.minimum(width, -ndtri(rule.alpha)) if roughly else width
    enough = metric.has_enough(stage.at_end)
    return enough & enough[..., control, None] & (harm > width * np.sqrt(bounds.variance(control)))


def harmed_segments(
    metric: Measurement, rule: Rule, test: int, arm: int
) -> Iterator[tuple[str, str, Floats]]:
    """The column, label and two means of each segment where the arm is worse, allowing for their number."""
    pair, tried = [arm, metric.comparison.control], sum(len(each.labels[test]) for each in metric.segments)
    for column, labels, totals in metric.segments:
        totals = totals[:, test][:, pair]
        harm, error = metric.sign * np.diff(totals.observed)[:, 0], np.sqrt(Bounds(totals, rule).variance(1))
        enough = (totals.evidence(totals.units) >= KINDS[totals.kind].minimum.before_end).all(axis=-1)
        for at in np.flatnonzero(enough & (harm > -ndtri(rule.alpha / max(tried, 2)) * error[:, 0])).tolist():
            yield column, labels[test][at], totals.observed[at]


def _rare_error(metric: Measurement) -> Floats:
    """A cautious standard error for events too rare to measure, such as crashes, which must still be cleared.

    Each arm is given the Poisson variance of the least number of events that the rule can work with.
    """
    rate, units = metric.totals.observed, metric.totals.units
    events = np.maximum(units * np.minimum(rate, 1 - rate), metric.kind.minimum.before_end)
    variance = divide(events, units**2)
    return np.asarray(np.sqrt(variance + variance[..., metric.comparison.control, None]))
