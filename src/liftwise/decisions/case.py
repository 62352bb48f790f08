"""Everything that a verdict is taken from, for one test or a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import NamedTuple

import numpy as np

from liftwise.core.checks import Check
from liftwise.core.errors import InputError
from liftwise.core.grammar import Points
from liftwise.core.lazy import lazy
from liftwise.core.messages import worded
from liftwise.core.validation import relative
from liftwise.core.wording import At, Teller, named
from liftwise.decisions.pace import yearly_pace
from liftwise.decisions.rule import Rule, Stakes
from liftwise.decisions.split import SplitTest
from liftwise.inference.arrays import Bools, Floats, Ints, divide, over_arms
from liftwise.inference.comparison import Comparison
from liftwise.inference.joint_comparison import recompare
from liftwise.inference.totals import Totals
from liftwise.metrics import KINDS
from liftwise.metrics.kind import Kind

STRAY = 0.002  # of the units by the end of the next day. Even a ramp from 1% of the traffic has more
SLIGHT = 1.02  # a variance is not floored by less, so that even arms keep the figures on show


class Segments(NamedTuple):
    column: str
    labels: Sequence[Sequence[str]]  # of each test
    totals: Totals  # (segments, tests, arms)


@dataclass(frozen=True, eq=False)
class Measurement:
    """One metric's comparison, with what an analysis of rows knows beside it."""

    comparison: Comparison
    stakes: Stakes | None = None
    _: KW_ONLY
    name: str = ""
    margin: float | str | None = None  # the harm allowed, where this metric is a guardrail
    unadjusted: Totals | None = None  # before CUPED or strata made plain means of them
    before: Mapping[str, Totals] = field(default_factory=dict)  # each adjustment, by its name, in order
    without_extremes: Totals | None = None
    timeline: Totals | None = None  # (days, ..., arms): what was known at the end of each day
    timeline_units: Floats | None = None  # the real units on each day, where strata made those effective ones
    enrolled: Floats | None = None  # (..., arms): everyone, whether or not they have this metric
    segments: Sequence[Segments] = ()
    summed: bool = False  # each unit's value grows for as long as the test runs

    def __post_init__(self) -> None:
        if self.stakes is not None and self.stakes.value is None and self.kind.is_rate:
            complaint = "to put money on a conversion rate, give the value of one conversion too."
            raise InputError(complaint, field="value")
        if self.stakes is not None and self.stakes.value is None and not self.kind.adds_up:
            complaint = (
                f"a {self.kind.name} is no sum of money. To price it, give the value of one of it too."
            )
            raise InputError(complaint, field="value")
        self.require_suits("margin", self.margin)

    def require_suits(self, name: str, amount: float | str | None) -> None:
        """Percentage points suit a rate, or another metric that could be a share."""
        if isinstance(amount, Points) and (abs(self.totals.pooled) > 1).all():
            size = f"{100 * amount:g}"
            raise InputError(
                f"the {name} is {size}pp, but points are for rates, and this metric is above 1. "
                f"Write {size}% for a share of the control, or {size} for the metric's own units.",
                field=name,
            )

    @property
    def totals(self) -> Totals:
        return self.comparison.totals

    @property
    def measured(self) -> Totals:
        """The totals as they were counted, before any adjustment."""
        return self.unadjusted or self.totals

    @property
    def kind(self) -> Kind:
        return KINDS[self.measured.kind]

    @property
    def sign(self) -> int:
        """What turns a difference into a gain."""
        return -1 if self.comparison.lower_is_better else 1

    @lazy
    def pace(self) -> Floats:
        """Units a year at the rate of the test so far, (..., 1). NaN without times."""
        if self.timeline_units is None:
            return np.full((*self.totals.shape[:-1], 1), np.nan)
        return divide(yearly_pace(self.timeline_units), self.coverage)

    @lazy
    def traffic(self) -> Floats:
        """Units a year, as given or else at the test's pace, (..., 1). NaN without stakes."""
        if self.stakes and self.stakes.traffic is None:
            return self.pace
        return np.full((*self.totals.shape[:-1], 1), self.stakes.traffic if self.stakes else np.nan, float)

    @lazy
    def yearly_value(self) -> Floats:
        """Money a year for one unit of the metric, (..., 1). NaN without stakes."""
        value = self.traffic * ((self.stakes and self.stakes.value) or 1)
        if per := self.measured.denominator:  # revenue per order applies to orders, not to visitors
            return value * abs(per.pooled) * self.coverage
        return value * self.coverage

    @lazy
    def coverage(self) -> Floats:
        """The share of the traffic that has this metric, (..., 1): order value applies only to buyers."""
        if self.enrolled is None or self.measured.successes is not None:
            return np.ones((*self.totals.shape[:-1], 1))
        return np.fmin(divide(over_arms(self.measured.units), over_arms(self.enrolled)), 1)

    @lazy
    def evidence(self) -> Floats:
        """What each arm has to set against the minimum data: after a cap, but as the metric's own kind."""
        stages = self.measured, *self.before.values(), self.totals
        *_, last = (each for each in stages if each.kind == self.measured.kind)
        return last.evidence(np.minimum(self.totals.units, self.measured.units))

    @lazy
    def lead_in(self) -> Ints:
        """The days from a few stray units, such as testers', to the launch. They are no part of the test."""
        if self.timeline_units is None:
            return np.zeros(self.totals.shape[:-1], dtype=np.intp)
        units = self.timeline_units.sum(axis=-1)
        before = np.insert(units[:-1], 0, 0, axis=0)
        days = np.cumsum(before > 0, axis=0)
        return np.asarray((days * (before <= STRAY * units)).max(axis=0))

    def day_number(self, day: Ints) -> Ints:
        """Of a day on the timeline, with the launch as day 1."""
        return np.asarray(np.maximum(day + 1 - self.lead_in, 0))

    @lazy
    def cautious(self) -> Totals:
        """The totals that a verdict reads: a figure that was guessed is given a less favourable value."""
        guess = self.totals.guess
        return guess.span.totals_at(np.array(guess.span.used)) if guess and guess.span else self.totals

    @lazy
    def final(self) -> Comparison:
        """What the rule for the end reads. A small arm of skewed values looks low and certain.

        So it borrows variance from the largest arm, until their difference has the pooled variance.
        """
        totals = self.cautious
        if not totals.is_rate:
            own, largest = totals.unit_variance, totals.units.argmax(axis=-1, keepdims=True)
            theirs, most = (np.take_along_axis(each, largest, axis=-1) for each in (own, totals.units))
            floor = own + (theirs - own) * (1 - divide(totals.units, most))
            if (low := floor > SLIGHT * own).any():
                totals = totals.with_variance(np.where(low, floor, own))
        return self.comparison if totals is self.totals else self.on(totals).comparison

    def has_enough(self, at_end: Bools | bool) -> Bools:
        """Which arms can be judged, by the rule for the end or by that before it."""
        at_end, variance = np.asarray(at_end), self.totals.unit_variance
        enough = (self.evidence >= np.where(at_end, *self.kind.minimum)[..., None]) & np.isfinite(variance)
        if variance.all():
            return enough
        # A metric that is 0 for everyone so far would seem to be known exactly, and any loss to be 0.
        observed = self.totals.observed
        varies = ((variance > 0) | (observed != observed[..., :1])).any(axis=-1)
        return np.asarray(enough & (varies | at_end)[..., None])

    def in_own_units(self, amount: float | str) -> Floats:
        """A margin or a tolerance, which may be a share of the control, as (..., 1)."""
        if (share := relative(amount)) is None:
            return np.full((*self.totals.shape[:-1], 1), float(amount))
        return share * abs(self.totals.observed[..., self.comparison.control, None])

    def on(self, totals: Totals) -> "Measurement":
        """The same metric on other totals."""
        return replace(self, comparison=recompare(self.comparison, totals, self.comparison.prior))


@dataclass(frozen=True, eq=False)
class Case:
    """A test's metrics, and the terms on which it is judged."""

    metrics: tuple[Measurement, ...]
    arms: Sequence[tuple[str, ...]]  # the names in each test, in flat order; or those of all tests, once
    rule: Rule = field(default_factory=Rule)
    shares: Floats | None = None  # as planned; None skips the split check
    _: KW_ONLY
    deciding: int = 0  # among the metrics
    has_control: bool = True  # False where an arm merely stands in as the baseline for lifts
    assumed_control: bool = False  # True where the first arm was taken for the control
    checks: Sequence[Sequence[Check]] = ()  # what the scan found, for each test in flat order
    units: Floats | None = None  # for the split check: (..., arms), or (..., phases, arms)
    days: int | None = None  # the dates from the first unit to the last data; None where rows have no times
    ended: bool = False  # its end has passed, or a later version has begun

    def __post_init__(self) -> None:
        if self.rule.days is not None and self.days is None:
            raise InputError(
                "a plan in days needs rows with times. Analyse rows and name their time column, ",
                worded("or give the planned units per arm as `horizon`."),
                field="days",
            )
        self.metric.require_suits("tolerance", tolerance := self.rule.tolerance)
        if self.rule.money_tolerance is not None and self.metric.stakes is None:
            complaint = "a tolerance in money needs the stakes: give the yearly traffic too, and any value."
            raise InputError(complaint, field="money_tolerance")
        if tolerance and not isinstance(tolerance, str) and tolerance >= 1 and self.metric.kind.is_rate:
            raise InputError(
                f"tolerance is {tolerance:g}, but a rate lies between 0 and 1: 0.0005 is 0.05 percentage "
                "points. For money a year, use the money tolerance.",
                field="tolerance",
            )

    @property
    def metric(self) -> Measurement:
        """The one that decides."""
        return self.metrics[self.deciding]

    @property
    def guardrails(self) -> list[Measurement]:
        return [metric for metric in self.metrics if metric.margin is not None and metric is not self.metric]

    @property
    def comparison(self) -> Comparison:
        return self.metric.comparison

    @property
    def totals(self) -> Totals:
        return self.metric.comparison.totals

    @lazy
    def shape(self) -> tuple[int, ...]:
        """The shape of the batch, without the arms."""
        return self.totals.shape[:-1]

    @property
    def width(self) -> int:
        """How many arms each test has."""
        return len(self.arms[0])

    @lazy
    def tolerance(self) -> Floats | None:
        """The rule's tolerance in the metric's units, (..., 1)."""
        if self.rule.money_tolerance is not None:
            return divide(self.rule.money_tolerance, self.metric.yearly_value)
        return None if self.rule.tolerance is None else self.metric.in_own_units(self.rule.tolerance)

    @lazy
    def split_test(self) -> SplitTest | None:
        units = self.metric.measured.units if self.units is None else self.units
        return None if self.shares is None else SplitTest(units, self.shares)

    @lazy
    def failed(self) -> Bools:
        """Which tests failed a check."""
        failed = np.zeros(self.shape, dtype=bool) if self.split_test is None else self.split_test.failed
        if not self.checks:
            return failed
        scans = [any(check.status == "fail" for check in checks) for checks in self.checks]
        return np.asarray(failed | np.reshape(scans, self.shape))

    def scan_checks(self, at: At) -> Sequence[Check]:
        return self.checks[self._position(at)] if self.checks else ()

    def names(self, at: At) -> tuple[str, ...]:
        """The names of one test's arms."""
        return self.arms[self._position(at) if len(self.arms) > 1 else 0]

    def warning(self, arms: Bools, name: str, message: str) -> Teller | None:
        """A check for each test that has any of these arms, whose names go in the message's braces."""

        def tell(at: At) -> Check | None:
            found = named(self.names(at), arms[at])
            return Check(name, "warn", message.format(found)) if found else None

        return tell if arms.any() else None

    def about(self, metric: Measurement) -> "Case":
        """The case of one metric alone, for its own bounds and checks."""
        return replace(self, metrics=(metric,), deciding=0, rule=self.rule.with_options(tolerance=None))

    def decided_by(self, metric: Measurement) -> "Case":
        """The same case, with this in place of the metric that decides."""
        return replace(self, metrics=tuple(metric if each is self.metric else each for each in self.metrics))

    def _position(self, at: At) -> int:
        return at[0] if len(at) == 1 else int(np.ravel_multi_index(at, self.shape)) if at else 0
