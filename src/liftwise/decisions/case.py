"""Everything that a verdict is taken from, for one test or a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from liftwise.core.checks import Check
from liftwise.core.errors import InputError
from liftwise.core.lazy import lazy
from liftwise.core.wording import At
from liftwise.decisions.evidence import MINIMUM
from liftwise.decisions.rule import Rule, Stakes
from liftwise.decisions.sequential import Bounds
from liftwise.decisions.split import SplitTest
from liftwise.inference.arrays import Bools, Floats, divide
from liftwise.inference.comparison import Comparison
from liftwise.inference.joint_comparison import comparison_of
from liftwise.inference.priors import Prior
from liftwise.inference.totals import RatioTotals, Totals


@dataclass(frozen=True, kw_only=True, eq=False)
class Context:
    """What an analysis of rows knows beyond the totals that are compared."""

    name: str = ""  # the metric's
    margin: float | None = None  # the harm allowed, where this metric is a guardrail
    has_control: bool = True  # False where an arm merely stands in as the baseline for lifts
    assumed_control: bool = False  # True where the first arm was taken for the control
    guardrails: tuple["Case", ...] = ()
    checks: Sequence[Sequence[Check]] = ()  # what the scan found, for each test in flat order
    names: Sequence[tuple[str, ...]] = ()  # likewise, where each test names its arms differently
    units: Floats | None = None  # for the split check: (..., arms), or (..., phases, arms)
    unadjusted: Totals | None = None  # before CUPED or strata made plain means of them
    without_extremes: Totals | None = None
    timeline: Totals | None = None  # (days, ..., arms): what was known at the end of each day
    timeline_units: Floats | None = None  # the real units on each day, where strata made those effective ones


@dataclass(frozen=True, eq=False)
class Case:
    """One metric's comparison, and the terms on which it is judged."""

    comparison: Comparison
    arms: tuple[str, ...]
    rule: Rule = field(default_factory=Rule)
    stakes: Stakes | None = None
    shares: Floats | None = None  # as planned; None skips the split check
    context: Context = Context()

    def __post_init__(self) -> None:
        if self.stakes is None and self.rule.money_tolerance is not None:
            raise InputError("a tolerance in money needs the stakes: give the yearly traffic too.")
        if self.kind != "binary":
            return
        if self.stakes is not None and self.stakes.value is None:
            raise InputError("to put money on a conversion rate, give the value of one conversion too.")
        if (tolerance := self.rule.tolerance or 0) >= 1:
            raise InputError(
                f"tolerance is {tolerance:g}, but a rate lies between 0 and 1: 0.0005 is 0.05 percentage "
                "points. For money a year, use the money tolerance."
            )

    @property
    def totals(self) -> Totals:
        return self.comparison.totals

    @property
    def measured(self) -> Totals:
        """The totals as they were counted, before any adjustment."""
        return self.context.unadjusted or self.totals

    @property
    def kind(self) -> str:
        return self.measured.kind

    @lazy
    def shape(self) -> tuple[int, ...]:
        """The shape of the batch, without the arms."""
        return self.totals.shape[:-1]

    @property
    def sign(self) -> int:
        """What turns a difference into a gain."""
        return -1 if self.comparison.lower_is_better else 1

    @lazy
    def yearly_value(self) -> Floats:
        """Money a year for one unit of the metric, (..., 1). NaN without stakes."""
        if self.stakes is None:
            return np.full((*self.shape, 1), np.nan)
        value = np.full((*self.shape, 1), float(self.stakes.traffic) * (self.stakes.value or 1))
        if isinstance(self.measured, RatioTotals):  # revenue per order applies to orders, not to visitors
            value *= abs(pooled_mean(self.measured.denominator))
        return np.asarray(value * self.coverage)

    @lazy
    def coverage(self) -> Floats:
        """The share of the traffic that has this metric, (..., 1): order value applies only to buyers."""
        if self.context.units is None or self.kind not in ("numeric", "ratio"):
            return np.ones((*self.shape, 1))
        everyone = self.context.units.reshape(*self.shape, -1).sum(axis=-1, keepdims=True)
        return np.fmin(divide(self.measured.units.sum(axis=-1, keepdims=True), everyone), 1)

    @lazy
    def denominator_moved(self) -> Bools:
        """Arms whose ratio is over clearly more or less a unit than the control's."""
        if not isinstance(self.measured, RatioTotals):
            return np.zeros(self.totals.shape, dtype=bool)
        bounds, control = Bounds(self.measured.denominator, self.rule), self.comparison.control
        gap = bounds.observed - bounds.observed[..., control, None]
        return (abs(gap) > bounds.radius(control)) & (self.measured.units >= MINIMUM["ratio"].before_end)

    @lazy
    def tolerance(self) -> Floats | None:
        """The rule's tolerance in the metric's units, (..., 1)."""
        if self.rule.money_tolerance is not None:
            return divide(self.rule.money_tolerance, self.yearly_value)
        return None if self.rule.tolerance is None else np.full((*self.shape, 1), float(self.rule.tolerance))

    @lazy
    def split_test(self) -> SplitTest | None:
        units = self.measured.units if self.context.units is None else self.context.units
        return None if self.shares is None else SplitTest(units, self.shares)

    @lazy
    def failed(self) -> Bools:
        """Which tests failed a check."""
        failed = np.zeros(self.shape, dtype=bool) if self.split_test is None else self.split_test.failed
        if not self.context.checks:
            return failed
        scans = [any(check.status == "fail" for check in checks) for checks in self.context.checks]
        return np.asarray(failed | np.reshape(scans, self.shape))

    def scan_checks(self, at: At) -> Sequence[Check]:
        return self.context.checks[self._position(at)] if self.context.checks else ()

    def names(self, at: At) -> tuple[str, ...]:
        """The names of one test's arms."""
        return self.context.names[self._position(at)] if self.context.names else self.arms

    def _position(self, at: At) -> int:
        return at[0] if len(at) == 1 else int(np.ravel_multi_index(at, self.shape)) if at else 0

    def on(self, totals: Totals) -> "Case":
        """The same case on other totals."""
        return replace(self, comparison=recompare(self.comparison, totals, self.comparison.prior))


def recompare(like: Comparison, totals: Totals, prior: Prior, control: int | None = None) -> Comparison:
    """A comparison with the level and direction of `like`."""
    return comparison_of(
        totals,
        control=like.control if control is None else control,
        prior=prior,
        level=like.level,
        lower_is_better=like.lower_is_better,
    )


def pooled_mean(totals: Totals) -> Floats:
    """The metric over all arms together, (..., 1)."""
    observed = totals.observed
    units = np.where(np.isnan(observed), 0, totals.units)
    return divide(np.nansum(units * observed, axis=-1, keepdims=True), units.sum(axis=-1, keepdims=True))
