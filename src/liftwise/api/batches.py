"""From scanned tests to results. Tests of one shape are judged together, as one batch."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from liftwise.api.compare import check_level, check_terms, find_control, prior_by_arm
from liftwise.core.checks import Check
from liftwise.core.errors import InputError
from liftwise.core.lazy import lazy
from liftwise.core.wording import listed, quoted
from liftwise.decisions.case import Case, Context
from liftwise.decisions.drift import check_drift
from liftwise.decisions.rule import Rule, Stakes
from liftwise.decisions.shares import Split, planned_shares
from liftwise.inference.arrays import Floats
from liftwise.inference.joint_comparison import comparison_of
from liftwise.inference.priors import Prior
from liftwise.inference.totals import Totals
from liftwise.metrics.metric import Metric
from liftwise.results.exports import Record
from liftwise.results.result import Result
from liftwise.scan.study import Study
from liftwise.scan.tally import MetricTally, Tally


@dataclass(frozen=True, kw_only=True)
class Terms:
    """How every test of a study is judged."""

    control: str | None = None
    split: Split = None
    rule: Rule | None = None
    stakes: Stakes | None = None
    level: float = 0.9
    primary: str | None = None  # the name of the metric that decides, if not the first
    versions: Sequence[Record] = ()

    def __post_init__(self) -> None:
        check_level(self.level)
        check_terms(self.rule, self.stakes)

    def deciding(self, metrics: Sequence[Metric]) -> Metric:
        names = [metric.name for metric in metrics]
        if self.primary is not None and self.primary not in names:
            raise InputError(f"the primary metric is {quoted(self.primary)}, but there are {listed(names)}.")
        metric = metrics[names.index(self.primary or names[0])]
        if metric.margin is not None:
            raise InputError(
                f"metric {quoted(metric.name)} decides, so it cannot be a guardrail too. "
                "Name another metric first, or leave out its margin."
            )
        return metric


@dataclass(frozen=True)
class Test:
    """One tally with its control first, and the terms as they apply to its arms."""

    tally: Tally
    order: list[int]
    has_control: bool
    shares: Floats | None = None
    priors: Mapping[str, Prior] = field(default_factory=dict)
    checks: tuple[Check, ...] = ()

    @lazy
    def arms(self) -> tuple[str, ...]:
        return tuple(self.tally.arms[arm] for arm in self.order)

    @property
    def split_units(self) -> Floats:
        """The units that the split check sets against `shares`: by phase, where those are."""
        units = self.tally.units
        if self.shares is not None and self.shares.ndim > 1:
            units = units[None] if self.tally.phase_units is None else self.tally.phase_units
        return units[..., self.order]

    @property
    def shape(self) -> Hashable:
        """What the tests of one batch have in common."""
        metrics = tuple(
            (m.totals.layout, len(m.adjustments), m.without_extremes is None)
            for m in self.tally.metrics.values()
        )
        shares = None if self.shares is None else self.shares.tobytes()
        return (
            tuple(self.order),
            self.has_control,
            shares,
            *self.priors.values(),
            metrics,
            len(self.tally.days),
        )


def arrange(tallies: Sequence[Tally], study: Study, terms: Terms) -> list[Test]:
    """Among many tests, one that the terms do not fit is invalid alone, unless they fit none."""
    tests, misfits = [], []
    for tally in tallies:
        try:
            tests.append(_arrange(tally, study, terms))
        except InputError as error:
            misfits.append(error)
            why = Check("data", "fail", str(error)[0].upper() + str(error)[1:])
            tests.append(Test(tally, list(range(len(tally.arms))), False, checks=(why, *tally.checks)))
    if len(misfits) == len(tests):
        raise misfits[0]
    return tests


def _label(value: object, arms: Sequence[str]) -> str:
    """The arm that a value of the arm column names, such as False, 0 or "Control". Never a position."""
    text = str(value)
    alike = [arm for arm in arms if arm.casefold() in (text.strip().casefold(), f"{text}.0")]
    return alike[0] if len(alike) == 1 else text


def _arrange(tally: Tally, study: Study, terms: Terms) -> Test:
    control = find_control(tally.arms, None if terms.control is None else _label(terms.control, tally.arms))
    if control is None and (
        guarded := [metric.name for metric in study.metrics if metric.margin is not None]
    ):
        raise InputError(
            f"the guardrail {quoted(guarded[0])} measures harm against the control, but none of "
            f"{listed(tally.arms)} is named like one. Name it with --control."
        )
    order = sorted(range(len(tally.arms)), key=lambda arm: arm != control)
    arms = [tally.arms[arm] for arm in order]
    shares = planned_shares(terms.split, arms)
    if shares is not None and shares.ndim > 1 and len(shares) != len(study.scope.phases) + 1:
        raise InputError(f"there are {len(shares)} splits for {len(study.scope.phases) + 1} phases.")
    checks = tally.checks
    if tally.arrivals is not None:
        zone = ZoneInfo(study.scope.time_zone)
        phases = [study.scope.instant(start).astimezone(zone) for start in study.scope.phases]
        drift = check_drift(
            tally.days, tally.arrivals, tally.arms, phases=phases, randomised=shares is not None
        )
        checks = (*checks, drift)
    priors = {metric.name: prior_by_arm(metric.prior, arms) for metric in study.metrics}
    return Test(tally, order, control is not None, shares, priors, checks)


class Batch:
    """Tests of one shape, with a result for each metric that covers them all."""

    def __init__(self, tests: Sequence[Test], metrics: Sequence[Metric], terms: Terms) -> None:
        self.tests, self.terms = tests, terms
        self._first = tests[0]
        deciding = terms.deciding(metrics)
        cases = {metric.name: self._case(metric) for metric in metrics if metric is not deciding}
        guardrails = tuple(case for case in cases.values() if case.context.margin is not None)
        cases[deciding.name] = self._case(deciding, guardrails)
        self.results = {metric.name: Result(cases[metric.name]) for metric in metrics}
        self.primary = deciding.name

    def stack(self, metric: str, part: Callable[[MetricTally], Totals | None]) -> Totals | None:
        """Some totals of every test, as (tests, ..., arms) with the control first."""
        parts = [totals for test in self.tests if (totals := part(test.tally.metrics[metric])) is not None]
        return Totals.stack(parts)[..., self._first.order] if parts else None

    def _case(self, metric: Metric, guardrails: tuple[Case, ...] | None = None) -> Case:
        """`guardrails` is None for a metric that does not decide."""
        first, terms, name = self._first, self.terms, metric.name
        totals, timeline = self.stack(name, lambda m: m.totals), self.stack(name, lambda m: m.timeline)
        assert totals is not None
        daily_units: list[Any] = [test.tally.metrics[name].daily_units for test in self.tests]
        context = Context(
            name=name,
            names=[test.arms for test in self.tests],
            margin=metric.margin,
            has_control=first.has_control,
            guardrails=guardrails or (),
            checks=[test.checks for test in self.tests],
            units=np.array([test.split_units for test in self.tests]),
            unadjusted=self.stack(name, lambda m: m.adjustments[0].before if m.adjustments else None),
            without_extremes=self.stack(name, lambda m: m.without_extremes),
            timeline=timeline and timeline.map(lambda days: days.swapaxes(0, 1)),
            timeline_units=None if timeline is None else np.stack(daily_units, axis=1)[..., first.order],
        )
        comparison = comparison_of(
            totals, prior=first.priors.get(name), level=terms.level, lower_is_better=metric.lower_is_better
        )
        rule, decides = terms.rule or Rule(), guardrails is not None
        try:
            _ = comparison.posterior  # a prior of the wrong family is refused now, not on first use
            return Case(
                comparison,
                first.arms,
                rule if decides else replace(rule, tolerance=None, money_tolerance=None),
                _stakes(metric, terms.stakes, decides=decides),
                first.shares,
                context,
            )
        except InputError as error:
            recast = f" is analysed as {totals.kind} here, and" if totals.kind != metric.kind else ":"
            raise InputError(f"metric {quoted(name)}{recast} {error}") from None


def _stakes(metric: Metric, stakes: Stakes | None, *, decides: bool) -> Stakes | None:
    """The stakes' own value is that of the metric that decides. Others are priced only if they can be."""
    if stakes is None or (decides and (stakes.value or metric.value is None)):
        return stakes
    return replace(stakes, value=metric.value) if metric.value or metric.kind == "revenue" else None


def batches(tests: Sequence[Test], metrics: Sequence[Metric], terms: Terms) -> list[Batch]:
    alike = defaultdict(list)
    for test in tests:
        alike[test.shape].append(test)
    return [Batch(group, metrics, terms) for group in alike.values()]
