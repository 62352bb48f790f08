"""Which rule applies to a test, and to its data as of which day."""

from dataclasses import dataclass, replace

import numpy as np

from liftwise.core.lazy import lazy
from liftwise.decisions.case import Case, Measurement
from liftwise.decisions.ending import is_arm
from liftwise.decisions.stage import Stage
from liftwise.decisions.verdict import Decision, Words
from liftwise.inference.arrays import Bools, Floats, Index, Ints, over_arms
from liftwise.inference.totals import Totals

WEEK = 7


def decide(case: Case) -> Decision:
    """Apply the rule that fits how far each test has come."""
    rule = case.rule
    if case.metric.timeline is not None:
        return _on_days(case, -1)
    if rule.planned:
        shares = {
            each.name: each.measured.units.mean(axis=-1) / (rule.horizon or np.inf) for each in case.metrics
        }
        return Decision(case, Stage.of_plan(rule, shares, shares[case.metric.name]), case.failed)
    at_end = np.full(case.shape, rule.final)
    return Decision(case, Stage(at_end, np.full(case.shape, True) if case.ended else at_end), case.failed)


def daily_actions(case: Case, decision: Decision) -> Words:
    """The action on each day of the timeline, (days, ...). A failed check spoils every day."""
    if case.rule.final:  # the days before the only look are judged as those of a test still running
        case = replace(case, rule=replace(case.rule, final=False))
    return np.concatenate([_on_days(case, slice(None)).action[:-1], decision.action[None]])


def would_end(now: Decision, later: Totals, days: Floats) -> Bools:
    """Whether the deciding metric would end each test, were its totals `later` after more `days`."""
    case, rule, shape = now.case, now.case.rule, later.shape[:-1]
    day = np.broadcast_to((case.days or np.inf) - case.metric.lead_in + days, shape)
    units = later.units.mean(axis=-1)
    share = np.minimum(day / rule.days if rule.days else units / (rule.horizon or np.inf), 1)
    too_soon = day < rule.least_days
    stage = Stage(np.full(shape, False), (share == 1) & ~too_soon, too_soon, {case.metric.name: share})
    metric = replace(case.metric.on(later), unadjusted=case.metric.measured)
    case = replace(case, metrics=(metric,), deciding=0)
    return np.asarray(_Foreseen(case, stage, np.full(shape, False), now).action != "continue")


@dataclass(frozen=True, eq=False)
class _Foreseen(Decision):
    """Arms that are ruled out `now` stay so, and evidence grows with the units."""

    now: Decision

    @lazy
    def harmful(self) -> Bools:
        return np.broadcast_to(self.now.harmful, self.case.totals.shape)

    @lazy
    def _enough_to_peek(self) -> Bools:
        metric = self.now.case.metric
        growth = self.case.totals.units / metric.totals.units.clip(1)
        return np.asarray(metric.evidence * growth >= metric.kind.minimum.before_end)


def _on_days(case: Case, days: Index) -> Decision:
    """The decision on some days of the timeline.

    A planned test keeps its first ship, or what it chose at its end, unless later data refute that.
    From then on each day is judged afresh.
    """
    stages = _stages(case)
    assert stages.day is not None
    every = judged = stages.day
    if case.rule.planned:
        daily = _as_of(case, stages, every, every)
        settled = (daily.action == "ship") | (daily.at_end & (daily.choice >= 0))
        first = settled.argmax(axis=0)
        chosen = is_arm(np.take_along_axis(daily.choice, first[None], axis=0), daily.refuted)
        refuted = (every > first) & (daily.refuted & chosen).any(axis=-1)
        stands = np.logical_or.accumulate(settled) & ~np.logical_or.accumulate(refuted)
        judged = np.where(stands, first, every)
    return _as_of(case, stages, judged[days], every[days])


def _stages(case: Case) -> Stage:
    """The stage on every day, (days, ...)."""
    rule, timeline = case.rule, case.metric.timeline
    assert timeline is not None
    day = np.indices(timeline.shape[:-1])[0]
    number, last = case.metric.day_number(day), day == len(day) - 1
    closed = last & (case.ended or rule.final)
    too_soon = (number < rule.least_days) & ~closed
    if not rule.planned:
        return Stage(last & rule.final, closed, too_soon, day=day)
    shares = {each.name: _share(case, each, number) for each in case.metrics}
    # The first day that may be judged with the whole plan is its end, however far it overshot.
    reached = np.logical_or.accumulate((shares[case.metric.name] >= 1) & ~too_soon)
    past = reached.cumsum(axis=0) > 1
    share = np.where(past, np.inf, np.where(reached, 1, np.minimum(shares[case.metric.name], 1)))
    stage = Stage.of_plan(rule, shares | {case.metric.name: share}, share)
    information = over_arms(np.nan_to_num(timeline.units * timeline.unit_variance))[..., 0] * ~too_soon
    haste = rule.boundary.haste(share, information)
    return Stage(stage.at_end & reached, reached | closed, too_soon, stage.shares, haste, day)


def _share(case: Case, metric: Measurement, days: Ints) -> Floats:
    """Of the plan, by the metric's own units after each of `days`.

    A plan in days is never further on than its calendar, nor than its units if the past week's best
    day were to repeat until the end.
    """
    assert metric.timeline_units is not None
    rule, units = case.rule, metric.timeline_units.mean(axis=-1)
    if rule.days is None:
        return np.asarray(units / (rule.horizon or np.inf))
    arrivals = np.diff(units, axis=0, prepend=np.zeros((WEEK, *units.shape[1:])))
    pace = np.lib.stride_tricks.sliding_window_view(arrivals, WEEK, axis=0).max(axis=-1)
    expected = np.maximum(units + pace * (rule.days - days), 1e-9)
    return np.where(days >= rule.days, 1, np.minimum(days / rule.days, units / expected))


def _as_of(case: Case, stages: Stage, days: Ints, today: Ints) -> Decision:
    """The decision on the data of each test's day."""
    at = (days, *np.indices(case.shape, sparse=True))

    def then(metric: Measurement) -> Measurement:
        assert metric.timeline is not None
        if np.shape(days) == case.shape and (days == metric.timeline.shape[0] - 1).all():
            return metric
        return metric.on(metric.timeline[at])

    stage = Stage(
        stages.at_end[at],
        stages.over[at],
        stages.too_soon[at],
        {name: share[at] for name, share in stages.shares.items()},
        np.broadcast_to(stages.haste, stages.over.shape)[at],
        days,
        today,
    )
    metrics, failed = tuple(map(then, case.metrics)), np.broadcast_to(case.failed, np.shape(days))
    return Decision(case if metrics == case.metrics else replace(case, metrics=metrics), stage, failed)
