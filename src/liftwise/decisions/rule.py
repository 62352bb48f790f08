"""What the team brings to a decision: how sure it wants to be, and what is at stake."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from liftwise.core import grammar
from liftwise.core.errors import InputError
from liftwise.core.messages import Option
from liftwise.core.options import option
from liftwise.core.validation import (
    MAX_MAGNITUDE,
    require,
    require_amount,
    require_flag,
    require_probability,
    require_whole,
)
from liftwise.inference.totals import MAX_UNITS

# Boundaries are imported where they are built, so that assigning units needs no SciPy.
if TYPE_CHECKING:
    from liftwise.decisions.boundary import Boundary, ConfidenceSequence

MAX_DAYS = 3_660
DEFAULT_PLANNED_UNITS = 10_000
_ALTERNATIVES = {"tolerance", "money_tolerance"}, {"horizon", "days"}


@dataclass(frozen=True, kw_only=True)
class Rule:
    """When an arm may be chosen. The default is safe to check as often as you like."""

    final: bool = option(
        "The test has ended",
        "Only at the planned end. Until then, the verdict is safe to check every day.",
        default=False,
    )
    horizon: float | None = option(
        "Planned units an arm", "The planned sample size per arm, at which the test ends.", grammar.quantity
    )
    days: int | None = option(
        "Planned days", "Or the planned length of the test, for rows with times.", grammar.quantity
    )
    min_days: int = option(
        "Least days", "Rows with times get no verdict sooner, unless they show harm.", grammar.quantity, 7
    )
    threshold: float = option("Threshold", "How sure a verdict must be.", grammar.fraction, 0.95)
    tolerance: float | str | None = option(
        "Tolerance",
        "A loss too small to care about: in the metric's units, or as a share of the control, such as 1%.",
        grammar.amount,
    )
    money_tolerance: float | None = option(
        "Tolerance in money", "Or the same in money a year, given the traffic.", grammar.quantity
    )

    def __post_init__(self) -> None:
        require_probability("threshold", self.threshold, 0.5)
        cure = "Give the loss you can live with, above 0 and in {}, or leave it out."
        if self.tolerance is not None:
            require_amount(
                "tolerance", self.tolerance, 0, cure.format("the metric's units or as a percentage")
            )
        if self.money_tolerance is not None:
            require("money_tolerance", self.money_tolerance, 0, MAX_MAGNITUDE, cure.format("money a year"))
        if self.tolerance is not None and self.money_tolerance is not None:
            complaint = "give a tolerance in the metric's units or in money a year, not both."
            raise InputError(complaint, field="tolerance")
        require_flag("final", self.final)
        if self.horizon is not None:
            require("horizon", self.horizon, 0.999, MAX_UNITS, "Give the planned units an arm, 1 or more.")
        require_whole("min_days", self.min_days, 0, MAX_DAYS)
        if self.days is not None:
            require_whole("days", self.days, 1, MAX_DAYS)
        if self.days is not None and self.horizon is not None:
            raise InputError("plan the test by its horizon or by its days, not both.", field="days")

    @staticmethod
    def displaced(given: Collection[str]) -> set[str]:
        """The options that yield to these. To give a tolerance, or a length, is to drop its other form."""
        return {name for either in _ALTERNATIVES if not either.isdisjoint(given) for name in either}

    def with_options(self, **given: Any) -> Self:
        changes: dict[str, Any] = dict.fromkeys(self.displaced(given)) | given
        return replace(self, **changes)

    @property
    def planned(self) -> bool:
        """Whether the test is on its way to a planned size or length."""
        return not self.final and (self.horizon is not None or self.days is not None)

    @property
    def least_days(self) -> int:
        """`min_days`, unless the plan is for fewer."""
        return min(self.min_days, self.days or self.min_days)

    @property
    def alpha(self) -> float:
        """The chance of a false verdict that the rule accepts."""
        return 1 - self.threshold

    @property
    def boundary(self) -> "Boundary":
        """What a planned test must cross."""
        from liftwise.decisions.boundary import Boundary

        return Boundary(self.alpha)

    @property
    def sequence(self) -> "ConfidenceSequence":
        """What shows harm and bounds a loss, and decides a test that has no plan."""
        from liftwise.decisions.boundary import ConfidenceSequence

        return ConfidenceSequence(self.alpha, self.horizon or DEFAULT_PLANNED_UNITS)


@dataclass(frozen=True)
class Stakes:
    """What turns a metric into money."""

    traffic: float | None = option(
        "Traffic a year",
        "The units a year that the decision will apply to. For rows with times, the test's pace by default.",
        grammar.quantity,
    )
    value: float | None = option(
        "Value", "What one of the metric is worth, such as one conversion. Not for revenue.", grammar.quantity
    )
    currency: str = option("Currency", "The sign or code to print, such as £ or EUR.", default="")
    daily_units: float | None = option(
        "Units a day",
        "The units that enter the test a day, if that is not all the traffic.",
        grammar.quantity,
    )
    weekly_cost: float = option(
        "Cost of a week", "What it costs to keep the test running for a week.", grammar.quantity, 0.0
    )

    def __post_init__(self) -> None:
        if self.traffic is not None:
            cure = "Give the units a year that the decision affects, above 0."
            require("traffic", self.traffic, 0, 1e18, cure)
        if self.value is not None:
            cure = "Give what one unit of the metric is worth, above 0. For a cost, say that lower is better."
            require("value", self.value, 0, 1e18, cure)
        if not isinstance(self.currency, str) or len(self.currency) > 12 or not self.currency.isprintable():
            raise InputError(
                f'currency is {self.currency!r:.60}. Give a sign or a code, such as "£" or "EUR".',
                field="currency",
            )
        if self.daily_units is not None:
            require(
                "daily_units", self.daily_units, 0, MAX_UNITS, "Give the test's new units a day, above 0."
            )
        if self.weekly_cost != 0 or self.weekly_cost is False:
            require("weekly_cost", self.weekly_cost, 0, 1e18, "Give what a week of testing costs, 0 or more.")

    def require_traffic(self) -> None:
        """For data that show no pace."""
        if self.traffic is None:
            complaint = "to put the result in money, give the units a year that it will apply to with "
            why = ". Only rows with times can do without, since they show the test's own pace."
            raise InputError(complaint, Option("traffic"), why, field="traffic")
