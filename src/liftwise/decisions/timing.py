"""Which rule applies to a test, and to its data as of which day."""

from dataclasses import replace

import numpy as np

from liftwise.decisions.case import Case, Measurement
from liftwise.decisions.ending import is_arm
from liftwise.decisions.verdict import Decision, Words
from liftwise.inference.arrays import Bools, Index, Ints

OVERRUN = 1.1  # totals further past the horizon than this have probably been looked at before


def decide(case: Case) -> Decision:
    """Apply the rule that fits how far each test has come."""
    rule = case.rule
    if rule.final or rule.horizon is None:
        return Decision(case, np.full(case.shape, rule.final), case.failed)
    if case.metric.timeline is not None:
        return _on_days(case, -1, case.failed)
    units = case.metric.measured.units.mean(axis=-1)
    return Decision(
        case, np.asarray((units >= rule.horizon) & (units <= OVERRUN * rule.horizon)), case.failed
    )


def daily_actions(case: Case, decision: Decision) -> Words:
    """The action on each day of the timeline, (days, ...). A failed check spoils every day."""
    return np.concatenate([_on_days(case, slice(None), decision.failed).action[:-1], decision.action[None]])


def _on_days(case: Case, days: Index, failed: Bools) -> Decision:
    """The decision on some days of the timeline.

    The rule for the end may be used only once, so the first day at the horizon speaks for all later ones.
    But the sequential rule holds at any look, and takes over if it shows the arm chosen then to be a loser.
    """
    units = case.metric.timeline_units
    assert units is not None
    reached = np.logical_or.accumulate(units.mean(axis=-1) >= (case.rule.horizon or np.inf))
    today = np.indices(reached.shape)[0][days]
    deciding, reached = np.minimum(today, (~reached).sum(axis=0)), np.asarray(reached[days])
    failed = np.broadcast_to(failed, reached.shape)
    then = Decision(_as_of(case, deciding), reached, failed)
    if (deciding == today).all():
        return then
    lost = Decision(_as_of(case, today), np.zeros_like(reached), failed).status == "loser"
    overturned = (deciding < today) & (lost & is_arm(then.choice, lost)).any(axis=-1)
    if not overturned.any():
        return then
    return Decision(
        _as_of(case, np.where(overturned, today, deciding)), np.asarray(reached & ~overturned), failed
    )


def _as_of(case: Case, days: Ints) -> Case:
    """The case as it stood on each test's day."""

    def then(metric: Measurement) -> Measurement:
        assert metric.timeline is not None
        if np.shape(days) == case.shape and (days == metric.timeline.shape[0] - 1).all():
            return metric
        return metric.on(metric.timeline[(days, *np.indices(case.shape, sparse=True))])

    metrics = tuple(map(then, case.metrics))
    return case if metrics == case.metrics else replace(case, metrics=metrics)
