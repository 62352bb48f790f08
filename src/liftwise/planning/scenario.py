"""A test that has yet to run: its metric as it stands today, its arms and its traffic."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass
from typing import Any

import numpy as np

from liftwise.core import grammar
from liftwise.core.errors import InputError
from liftwise.core.formats import count, percent
from liftwise.core.lazy import lazy
from liftwise.core.messages import Option
from liftwise.core.options import declared, option, required
from liftwise.core.validation import relative, require, require_flag, require_whole
from liftwise.decisions.case import Case, Measurement
from liftwise.decisions.pace import YEAR
from liftwise.decisions.rule import Rule, Stakes
from liftwise.decisions.shares import Shares, planned_shares
from liftwise.inference.arrays import Floats
from liftwise.inference.joint_comparison import comparison_of
from liftwise.inference.priors import Prior
from liftwise.inference.totals import MAX_UNITS, Totals
from liftwise.metrics import KINDS
from liftwise.metrics.kind import MANY_UNITS, MAX_LIFT, SMALLEST, Kind, Population

MAX_ARMS = 200
LEAST_SHARE = 1e-6


@dataclass(frozen=True)
class Baseline:
    """The control's metric as it stands today. What is given settles its kind:

    - binary: `mean` alone, the conversion rate.
    - numeric: `mean` and `sd`.
    - revenue: `mean` revenue per unit and `buy_rate`, and `cv` if it is known.
    - ratio: `mean` is the ratio, with `sd`, `denominator` and `denominator_sd`, and `correlation` if known.
    - quantile: `mean` is its value, with `quantile` and either `cv` or `sd`, and perhaps `rows`.

    A funnel is binary: the rate of finishing.
    """

    mean: float = required(
        "Baseline",
        "The control's rate as a fraction, or its mean, revenue per unit, ratio or quantile.",
        grammar.fraction,
    )
    _: KW_ONLY
    sd: float | None = option(
        "Sd",
        "Of a unit's value, for a mean. For a ratio, of its numerator. "
        "For a quantile, its standard error times √units.",
        grammar.number,
    )
    buy_rate: float | None = option(
        "Share who buy", "For revenue, the share of units that buy.", grammar.fraction
    )
    cv: float | None = option(
        "Cv",
        "For revenue, the sd of a buyer's spend over its mean (2). For a quantile, that of a row's value.",
        grammar.number,
    )
    denominator: float | None = option("Denominator", "For a ratio, its mean per unit.", grammar.number)
    denominator_sd: float | None = option("Denominator sd", "For a ratio, its sd over units.", grammar.number)
    correlation: float | None = option(
        "Correlation", "For a ratio, that of its two sides (0).", grammar.number
    )
    quantile: float | None = option(
        "Quantile", "For a quantile, which one: 0.95 is the p95.", grammar.fraction
    )
    rows: float | None = option(
        "Rows", "For a quantile, how many independent rows a unit is worth (1).", grammar.number
    )
    lower_is_better: bool = option(
        "Lower is better", "The metric should go down, so a good lift is negative.", default=False
    )

    def __post_init__(self) -> None:
        require_flag("lower_is_better", self.lower_is_better)
        if not self.population.unit_sd(self.mean) > 0:
            raise InputError("this baseline does not vary from unit to unit, so there is nothing to test.")

    @lazy
    def kind(self) -> str:
        """The one that takes most of what is given, and of those the simplest."""
        takes = {name: {each.name for each in declared(kind.population)} for name, kind in KINDS.items()}
        return max(takes, key=lambda name: (len(takes[name] & self._given.keys()), -len(takes[name])))

    @lazy
    def population(self) -> Population:
        holder = KINDS[self.kind].population
        takes = {each.name: each for each in declared(holder)}
        for name in sorted(self._given.keys() - takes):
            raise InputError(f"a {self.kind} baseline has no use for {name}. Leave it out.", field=name)
        for name, each in takes.items():
            if each.default is MISSING and name not in self._given:
                raise InputError(f"a {self.kind} baseline needs {name} too. {each.help}", field=name)
        return holder(**self._given)

    @property
    def sign(self) -> int:
        """What turns a difference into a gain."""
        return -1 if self.lower_is_better else 1

    @property
    def _given(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in declared(self) if each.read}
        return {name: value for name, value in values.items() if value is not None or name == "mean"}


@dataclass(frozen=True, kw_only=True)
class Effect:
    """The change to detect, or to simulate."""

    lift: float | str | None = option(
        "Lift to detect", "The variant's relative change: 5%, or 0.05, takes 4% to 4.2%.", grammar.amount
    )
    lift_sd: float | None = option("Give or take", "How unsure that lift is, such as 3%.", grammar.fraction)


@dataclass(frozen=True, kw_only=True)
class Goal:
    """What a plan aims for, beside the effect."""

    power: float | None = option(
        "Power", "The chance of a verdict to aim for. 80% by default.", grammar.fraction
    )
    population: float | None = option(
        "Population",
        "Plans for profit: the units that the test and the rollout will reach.",
        grammar.quantity,
    )
    prior_sd: float | None = option(
        "Likely spread of arms",
        "For profit: the sd of an arm's true value, in the metric's units.",
        grammar.number,
    )


@dataclass(frozen=True, kw_only=True)
class Design:
    """The arms of a test, its traffic and, where that is settled, its size."""

    arms: int | None = option("Arms", "How many, with the control. 2 by default.", grammar.quantity)
    split: Shares | None = option(
        "Planned split",
        "The arms' shares, the control's first, as in 90/10. Equal by default.",
        grammar.split,
    )
    daily_units: float | None = option("Units a day", "Entering the test, over all arms.", grammar.quantity)
    days: float | None = option("Days", "That the test can run.", grammar.number)
    window_days: float | None = option(
        "Window in days",
        "The conversion window: a unit counts only this long after it enters.",
        grammar.number,
    )
    units: float | None = option(
        "Units an arm", "That it can have; with unequal arms, their mean.", grammar.quantity
    )

    def __post_init__(self) -> None:
        if self.arms is not None:
            require_whole("arms", self.arms, 2, MAX_ARMS)
        if self.split is not None:
            listed = isinstance(self.split, Mapping | Sequence | np.ndarray)
            if not listed or isinstance(self.split, str) or not 2 <= len(self.split) <= MAX_ARMS:
                raise InputError(
                    f"split is {self.split!r:.60}. List 2 to {MAX_ARMS} shares, the control's first.",
                    field="split",
                )
            if self.shares.ndim > 1 or self.shares.min() < LEAST_SHARE:
                raise InputError(
                    "the split leaves an arm without traffic. Give each arm a share above 0.", field="split"
                )
        if self.daily_units is not None:
            require("daily_units", self.daily_units, 1e-3, MAX_UNITS, "Give the new units a day, above 0.")
        if self.days is not None:
            require("days", self.days, 0, 1e5, "Give how long the test can run, above 0.")
        if self.window_days != 0 and self.window_days is not None:
            require("window_days", self.window_days, 0, 1e5, "Give how long each unit is followed, in days.")
        if self.units is not None:
            require("units", self.units, 0.999, MAX_UNITS, "Give the units an arm, 1 or more.")

    @lazy
    def shares(self) -> Floats:
        if isinstance(self.split, Mapping):
            if self.arms not in (None, len(self.split)):
                raise InputError(
                    f"the split has {len(self.split)} shares for {self.arms} arms.", field="split"
                )
            names = list(map(str, self.split))
        else:
            arms = self.arms or (2 if self.split is None else len(self.split))
            names = [str(arm + 1) for arm in range(arms)]
        return np.asarray(planned_shares(self.split, names))


@dataclass(frozen=True, eq=False)
class Scenario:
    """All that plans and simulations take as given. The control is arm 0, and one variant has the lift."""

    baseline: Baseline
    design: Design
    rule: Rule
    stakes: Stakes | None = None
    counted_as: Kind | None = None  # where covariates made a plain mean of another kind

    @property
    def shown(self) -> Kind:
        """The kind that figures are printed as."""
        return self.counted_as or self.kind

    @property
    def kind(self) -> Kind:
        return KINDS[self.baseline.kind]

    @property
    def population(self) -> Population:
        return self.baseline.population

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
        return self.population.unit_sd(self.means(0.0)) / np.sqrt(self.weights)

    @property
    def daily_units(self) -> float | None:
        if self.design.daily_units is None and (stakes := self.stakes):
            return stakes.daily_units or (stakes.traffic and stakes.traffic / YEAR)
        return self.design.daily_units

    @property
    def given_days(self) -> float | None:
        return self.design.days or self.rule.days

    @property
    def window(self) -> float:
        return self.design.window_days or 0

    @lazy
    def units(self) -> int | None:
        """The mean units an arm, where the design or the rule's horizon settles it."""
        sizes = {"units": self.design.units, "horizon": self.rule.horizon}
        if self.rule.days and self.design.days not in (None, self.rule.days):
            raise InputError(
                "the design and the rule give different days. Give only one of them.", field="days"
            )
        if self.given_days is not None:
            if self.daily_units is None:
                raise InputError("days alone give no size. Give the test's daily_units too.")
            if self.given_days <= self.window:
                raise InputError(
                    f"no unit's window has closed by day {self.given_days:g}. Plan for more days.",
                    field="days",
                )
            sizes["days"] = (self.given_days - self.window) * self.daily_units // self.arms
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
        return self._without_effect.metric.yearly_value.item()

    def days_to_enter(self, units: float) -> float | None:
        return None if self.daily_units is None else float(units * self.arms / self.daily_units)

    def days(self, units: float) -> float | None:
        """Until that many units an arm count, which is once their windows have closed."""
        days = self.days_to_enter(units)
        return None if days is None else days + self.window

    def whole_days(self, units: float) -> int | None:
        days = self.days(units)
        return None if days is None else math.ceil(days * (1 - 1e-12))

    def means(self, lift: Floats | float) -> Floats:
        """The arms' true values, (..., arms), when the variant has `lift`."""
        mean = self.baseline.mean
        return np.asarray(mean + abs(mean) * np.multiply.outer(lift, np.arange(self.arms) == self.variant))

    def expected(self, lift: float) -> Totals:
        """What a very large test with that lift shows."""
        return self.population.totals(self.means(lift), MANY_UNITS * self.weights)

    def case(self, totals: Totals, prior: Prior = None) -> Case:
        comparison = comparison_of(totals, prior=prior, lower_is_better=self.baseline.lower_is_better)
        # Traffic alone gives the days, but puts no money on a conversion or a quantile.
        may_be_money = self.kind.adds_up and not totals.is_rate
        priced = may_be_money or self.rule.money_tolerance or (self.stakes and self.stakes.value)
        metric = Measurement(comparison, self.stakes if priced else None)
        return Case((metric,), [tuple(map(str, range(self.arms)))], self.rule, days=self.rule.days)

    def checked_lift(self, lift: float | str | None, lift_sd: float | None) -> float | None:
        """The lift as a fraction, if the baseline can have it. None is one that is yet to be found."""
        if abs(self.baseline.mean) < SMALLEST:
            raise InputError("a lift is relative, and the baseline is 0. Give the metric's usual level.")
        if lift_sd is not None:
            if lift is None:
                raise InputError(
                    "lift_sd says how unsure the lift is. Give the expected lift too.", field="lift"
                )
            require("lift_sd", lift_sd, 0, MAX_LIFT, "Give how unsure the lift is, such as 0.03 for ±3%.")
        if lift is None:
            return None
        if isinstance(lift, grammar.Points):
            self._without_effect.metric.require_suits("lift", lift)
            lift = f"{100 * lift / abs(self.baseline.mean):.12g}%"
        if isinstance(lift, int | float) and 1 <= abs(lift) < math.inf:
            either = Option("lift", f"{lift:g}%"), " or ", Option("lift", f"{100 * lift:g}%")
            raise InputError(f"lift is {lift:g}. Do you mean ", *either, "?", field="lift")
        fraction: Any = relative(lift) if str(lift).endswith("%") else lift
        low, high = self.population.lift_range
        span = f"{percent(low, signed=True)} and {percent(high, signed=True)}"
        require("lift", fraction, low, high, f"Give a fraction, such as 0.05 for +5%, between {span}.")
        return float(fraction)

    @lazy
    def _without_effect(self) -> Case:
        return self.case(self.expected(0.0))
