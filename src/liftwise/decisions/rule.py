"""What the team brings to a decision: how sure it wants to be, and what is at stake."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from liftwise.core.errors import InputError
from liftwise.inference.totals import MAX_MAGNITUDE, MAX_UNITS


def require(name: str, value: Any, low: float, high: float, cure: str) -> None:
    """Refuse anything but a number strictly between `low` and `high`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        shown = f"{float(value):,.15g}" if isinstance(value, float) else repr(value)
        raise InputError(f"{name} is {shown:.60}. {cure}")


def require_probability(name: str, value: Any, low: float) -> None:
    if isinstance(value, float) and low < value < 1:
        return
    if isinstance(value, int | float) and max(100 * low, 1) < value < 100:
        raise InputError(f"{name} is {value:g}. Give it as a fraction: {value / 100:g} for {value:g}%.")
    require(name, value, low, 1, f"Give a probability above {low:g} and below 1, such as 0.95.")


@dataclass(frozen=True, kw_only=True)
class Rule:
    """When an arm may be chosen. The default is safe to check as often as you like.

    `threshold` is how sure a verdict must be. `tolerance` is a loss too small to care about, in the
    metric's units; `money_tolerance` is the same in money a year. The test is at its planned end if
    `final` is set, or once it has `horizon` units an arm.
    """

    threshold: float = 0.95
    tolerance: float | None = None
    money_tolerance: float | None = None
    final: bool = False
    horizon: float | None = None

    def __post_init__(self) -> None:
        require_probability("threshold", self.threshold, 0.5)
        for name, units in ("tolerance", "the metric's units"), ("money_tolerance", "money a year"):
            if (value := getattr(self, name)) is not None:
                cure = f"Give the loss you can live with, above 0 and in {units}, or leave it out."
                require(name, value, 0, MAX_MAGNITUDE, cure)
        if self.tolerance is not None and self.money_tolerance is not None:
            raise InputError("give a tolerance in the metric's units or in money a year, not both.")
        if not isinstance(self.final, bool | np.bool_):
            raise InputError(f"final is {self.final!r:.60}. Give True or False.")
        if self.horizon is not None:
            require("horizon", self.horizon, 0.999, MAX_UNITS, "Give the planned units an arm, 1 or more.")

    @property
    def alpha(self) -> float:
        """The chance of a false verdict that the rule accepts."""
        return 1 - self.threshold


@dataclass(frozen=True)
class Stakes:
    """What turns a metric into money.

    `traffic` is the units a year that the decision will apply to. `value` is what one unit of the metric
    is worth, such as one conversion; a metric that is money already needs none. To weigh waiting,
    `daily_units` is how many units enter the test a day (all the traffic, if not given), and
    `weekly_cost` is what it costs to keep it running.
    """

    traffic: float
    value: float | None = None
    currency: str = ""
    daily_units: float | None = None
    weekly_cost: float = 0.0

    def __post_init__(self) -> None:
        require("traffic", self.traffic, 0, 1e18, "Give the units a year that the decision affects, above 0.")
        if self.value is not None:
            cure = "Give what one unit of the metric is worth, above 0. For a cost, say that lower is better."
            require("value", self.value, 0, 1e18, cure)
        if not isinstance(self.currency, str) or len(self.currency) > 12 or not self.currency.isprintable():
            raise InputError(
                f'currency is {self.currency!r:.60}. Give a sign or a code, such as "£" or "EUR".'
            )
        if self.daily_units is not None:
            require(
                "daily_units", self.daily_units, 0, MAX_UNITS, "Give the test's new units a day, above 0."
            )
        if self.weekly_cost != 0:
            require("weekly_cost", self.weekly_cost, 0, 1e18, "Give what a week of testing costs, 0 or more.")
