"""A test that has yet to run: its metric as it stands today, its arms and its traffic."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import numpy as np

from liftwise.core.errors import InputError
from liftwise.core.formats import count, percent
from liftwise.core.lazy import lazy
from liftwise.decisions.case import Case
from liftwise.decisions.rule import Rule, Stakes, require
from liftwise.decisions.shares import Shares, planned_shares
from liftwise.decisions.waiting import YEAR
from liftwise.inference.arrays import Floats
from liftwise.inference.joint_comparison import comparison_of
from liftwise.inference.priors import Prior
from liftwise.inference.totals import (
    ASSUMED_CV,
    MAX_UNITS,
    BinaryTotals,
    NumericTotals,
    RatioTotals,
    RevenueTotals,
    Totals,
)

MAX_ARMS = 200
MAX_LIFT = 1000
LEAST_SHARE = 1e-6
SMALLEST, LARGEST = 1e-15, 1e15  # of a mean or an sd
MANY_UNITS = 1e9  # enough that no small-sample correction shows


def require_whole(name: str, value: Any, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} is {value!r:.60}. Give a whole number from {low:,} to {high:,}.")


@dataclass(frozen=True)
class Baseline:
    """The control's metric as it stands today. What is given settles its kind:

    - binary: `mean` alone, the conversion rate.
    - numeric: `mean` and `sd`.
    - revenue: `mean` revenue per unit and `buy_rate`; `cv` is sd over mean of a buyer's spend, else 2.
    - ratio: `mean` is the ratio and `sd` the sd of a unit's numerator. `denominator` and `denominator_sd`
      describe a unit's denominator, and `correlation` is between the two, else 0.
    """

    mean: float
    _: KW_ONLY
    sd: float | None = None
    buy_rate: float | None = None
    cv: float | None = None
    denominator: float | None = None
    denominator_sd: float | None = None
    correlation: float | None = None
    lower_is_better: bool = False

    def __post_init__(self) -> None:
        needs, takes = _FIELDS[self.kind]
        for name, (low, high, cure) in _RANGES.items():
            if (value := getattr(self, name)) is None:
                if name in needs:
                    raise InputError(f"a {self.kind} baseline needs {name} too. {cure}")
            elif name in needs + takes:
                require(name, value, low, high, cure)
            else:
                raise InputError(f"a {self.kind} baseline has no use for {name}. Leave it out.")
        if self.kind == "binary":
            cure = "Give a rate as a fraction, such as 0.04 for 4%. Other metrics need their sd or buy_rate."
            require("baseline", self.mean, SMALLEST, 1, cure)
        else:
            least = SMALLEST if self.kind == "revenue" else -LARGEST
            require("baseline", self.mean, least, LARGEST, "Give the control's mean per unit.")
        if not self.unit_sd(self.mean) > 0:
            raise InputError("this baseline does not vary from unit to unit, so there is nothing to test.")

    @property
    def kind(self) -> str:
        if (self.denominator, self.denominator_sd, self.correlation) != (None, None, None):
            return "ratio"
        if (self.buy_rate, self.cv) != (None, None):
            return "revenue"
        return "binary" if self.sd is None else "numeric"

    @property
    def sign(self) -> int:
        """What turns a difference into a gain."""
        return -1 if self.lower_is_better else 1

    @property
    def lift_range(self) -> tuple[float, float]:
        """The lifts that leave the metric possible, ends excluded."""
        least = -1 if self.kind in ("binary", "revenue") else -MAX_LIFT
        return least, min(1 / self.mean - 1, MAX_LIFT) if self.kind == "binary" else MAX_LIFT

    def totals(self, means: Floats | float, units: Floats | float) -> Totals:
        """What arms with these true `means` show on average.

        A lift moves a numeric mean or a ratio's numerator, and leaves their sd. In revenue it moves each
        buyer's spend, which is noisier than the same lift from more buyers, so a plan holds for either.
        """
        if self.buy_rate is not None:
            cv = ASSUMED_CV if self.cv is None else self.cv
            return RevenueTotals(means * units, self.buy_rate * units, units, cv)
        if self.sd is None:
            return BinaryTotals(means * units, units)
        if self.denominator is None or self.denominator_sd is None:
            return NumericTotals(means, self.sd, units)
        numerator = NumericTotals(means * self.denominator, self.sd, units)
        denominator = NumericTotals(np.full(numerator.shape, self.denominator), self.denominator_sd, units)
        return RatioTotals(numerator, denominator, self.correlation or 0.0)

    def unit_sd(self, means: Floats | float) -> Floats:
        """The sd of one unit in arms with these true `means`."""
        return np.sqrt(self.totals(means, MANY_UNITS).unit_variance)


# What each kind needs, and what else it takes.
_FIELDS: dict[str, tuple[list[str], list[str]]] = {
    "binary": ([], []),
    "numeric": (["sd"], []),
    "revenue": (["buy_rate"], ["cv"]),
    "ratio": (["sd", "denominator", "denominator_sd"], ["correlation"]),
}
_JUST_UNDER_0, _JUST_OVER_1 = math.nextafter(0, -1), math.nextafter(1, 2)
_RANGES = {
    "sd": (SMALLEST, LARGEST, "Give the sd of one unit's value (of its numerator, in a ratio), above 0."),
    "buy_rate": (SMALLEST, _JUST_OVER_1, "Give the share of units that buy, such as 0.04 for 4%."),
    "cv": (_JUST_UNDER_0, 1000, "Give the sd of spend among buyers over its mean, such as 2."),
    "denominator": (SMALLEST, LARGEST, "Give the mean of one unit's denominator, above 0."),
    "denominator_sd": (_JUST_UNDER_0, LARGEST, "Give the sd of one unit's denominator, 0 or more."),
    "correlation": (-1, 1, "Give that of a unit's numerator and denominator, between −1 and 1."),
}


@dataclass(frozen=True, kw_only=True)
class Design:
    """The arms of a test, its traffic and, where that is settled, its size.

    `arms` counts the control, and is 2 unless `split` says otherwise. `split` lists the arms' shares,
    the control's first. `daily_units` enter the test a day, over all arms. The size is `days`, or
    `units` an arm (with unequal arms, their mean).
    """

    arms: int | None = None
    split: Shares | None = None
    daily_units: float | None = None
    days: float | None = None
    units: float | None = None

    def __post_init__(self) -> None:
        if self.arms is not None:
            require_whole("arms", self.arms, 2, MAX_ARMS)
        if self.split is not None:
            listed = isinstance(self.split, Mapping | Sequence | np.ndarray) and not isinstance(
                self.split, str
            )
            if not listed or not 2 <= len(self.split) <= MAX_ARMS:
                raise InputError(
                    f"split is {self.split!r:.60}. List 2 to {MAX_ARMS} shares, the control's first."
                )
            if self.shares.ndim > 1 or self.shares.min() < LEAST_SHARE:
                raise InputError("the split leaves an arm without traffic. Give each arm a share above 0.")
        if self.daily_units is not None:
            require("daily_units", self.daily_units, 1e-3, MAX_UNITS, "Give the new units a day, above 0.")
        if self.days is not None:
            require("days", self.days, 0, 1e5, "Give how long the test can run, above 0.")
        if self.units is not None:
            require("units", self.units, 0.999, MAX_UNITS, "Give the units an arm, 1 or more.")

    @lazy
    def shares(self) -> Floats:
        if isinstance(self.split, Mapping):
            if self.arms not in (None, len(self.split)):
                raise InputError(f"the split has {len(self.split)} shares for {self.arms} arms.")
            names = list(map(str, self.split))
        else:
            names = [
                str(arm + 1) for arm in range(self.arms or (2 if self.split is None else len(self.split)))
            ]
        return np.asarray(planned_shares(self.split, names))


@dataclass(frozen=True, eq=False)
class Scenario:
    """All that plans and simulations take as given. The control is arm 0, and one variant has the lift."""

    baseline: Baseline
    design: Design
    rule: Rule
    stakes: Stakes | None = None

    @property
    def arms(self) -> int:
        return len(self.design.shares)

    @property
    def weights(self) -> Floats:
        """Each arm's units for every one of the mean."""
        return self.arms * self.design.shares

    @property
    def even(self) -> bool:
        return bool(np.allclose(self.weights, 1))

    @property
    def variant(self) -> int:
        """The arm with the lift: the smallest variant, since there it is hardest to find."""
        return 1 + int(self.design.shares[1:].argmin())

    @lazy
    def standard_errors(self) -> Floats:
        """Of each arm's mean when no arm has a lift, at a mean of one unit an arm."""
        return self.baseline.unit_sd(self.means(0.0)) / np.sqrt(self.weights)

    @property
    def daily_units(self) -> float | None:
        if self.design.daily_units is None and self.stakes is not None:
            return self.stakes.daily_units or self.stakes.traffic / YEAR
        return self.design.daily_units

    @lazy
    def units(self) -> int | None:
        """The mean units an arm, where the design or the rule's horizon settles it."""
        sizes = {"units": self.design.units, "horizon": self.rule.horizon}
        if self.design.days is not None:
            if self.daily_units is None:
                raise InputError("days alone give no size. Give the test's daily_units too.")
            sizes["days"] = self.design.days * self.daily_units // self.arms
            require("the units an arm that those days give", sizes["days"], 0, MAX_UNITS, "Change the days.")
        given = {name: math.ceil(size) for name, size in sizes.items() if size is not None}
        if len(set(given.values())) > 1:
            each = " and ".join(f"{count(size)} by {name}" for name, size in given.items())
            raise InputError(f"the units an arm are {each}. Give only one of them.")
        return next(iter(given.values()), None)

    @lazy
    def tolerance(self) -> float | None:
        """The rule's tolerance in the metric's units, even if it was given in money."""
        tolerance = self._without_effect.tolerance
        return None if tolerance is None else tolerance.item()

    @lazy
    def yearly_value(self) -> float:
        """Money a year for one unit of the metric. NaN without stakes."""
        return self._without_effect.yearly_value.item()

    def days(self, units: float) -> float | None:
        return None if self.daily_units is None else float(units * self.arms / self.daily_units)

    def whole_days(self, units: float) -> int | None:
        days = self.days(units)
        return None if days is None else math.ceil(days * (1 - 1e-12))

    def means(self, lift: Floats | float) -> Floats:
        """The arms' true values, (..., arms), when the variant has `lift`."""
        mean = self.baseline.mean
        return np.asarray(mean + abs(mean) * np.multiply.outer(lift, np.arange(self.arms) == self.variant))

    def case(self, totals: Totals, prior: Prior = None) -> Case:
        comparison = comparison_of(totals, prior=prior, lower_is_better=self.baseline.lower_is_better)
        # Traffic alone gives the days, but puts no money on a conversion.
        priced = totals.kind != "binary" or self.rule.money_tolerance or (self.stakes and self.stakes.value)
        return Case(comparison, tuple(map(str, range(self.arms))), self.rule, self.stakes if priced else None)

    def require_lift(self, lift: float | None, lift_sd: float | None = None) -> None:
        """Refuse a lift that the baseline cannot have. None stands for one that is yet to be found."""
        if abs(self.baseline.mean) < SMALLEST:
            raise InputError("a lift is relative, and the baseline is 0. Give the metric's usual level.")
        if lift is not None:
            low, high = self.baseline.lift_range
            span = f"{percent(low, signed=True)} and {percent(high, signed=True)}"
            require("lift", lift, low, high, f"Give a fraction, such as 0.05 for +5%, between {span}.")
        if lift_sd is not None:
            if lift is None:
                raise InputError("lift_sd says how unsure the lift is. Give the expected lift too.")
            require("lift_sd", lift_sd, 0, MAX_LIFT, "Give how unsure the lift is, such as 0.03 for ±3%.")

    @lazy
    def _without_effect(self) -> Case:
        return self.case(self.baseline.totals(self.means(0.0), MANY_UNITS * self.weights))
