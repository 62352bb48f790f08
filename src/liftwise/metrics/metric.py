"""Metric definitions: which columns or events make a metric, and how it is judged."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from numbers import Real
from typing import ClassVar

from liftwise.core.errors import InputError
from liftwise.inference.priors import ArmPrior, Prior

MAX_PERIOD = timedelta(days=3650)


def require_period(name: str, period: object) -> None:
    if not (isinstance(period, timedelta) and timedelta(0) < period <= MAX_PERIOD):
        raise InputError(
            f"{name} must be a length of time above zero and up to ten years, "
            f"such as timedelta(days=7); got {period!r}."
        )


@dataclass(frozen=True, kw_only=True)
class Metric:
    """What every kind of metric has: how it is judged, and how its noise is reduced."""

    kind: ClassVar[str]
    name: str = ""  # defaults to the column or event
    lower_is_better: bool = False
    prior: Prior | Mapping[str, ArmPrior] = None
    value: float | None = None  # money that one unit of the metric is worth
    margin: float | None = None  # makes it a guardrail: the harm allowed, in the metric's units
    cap: float | None = None  # 0.99 caps each unit at the 99th percentile of the non-zero values
    # CUPED: a column fixed before the test, or how far to look back for this metric's own events.
    covariate: str | timedelta | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or self._default_name())
        if self.cap is not None and not (isinstance(self.cap, Real) and 0.5 <= self.cap < 1):
            self._refuse(f"has a cap of {self.cap!r}. Give a percentile from 0.5 to below 1, such as 0.99.")
        if not isinstance(self.covariate, str | None):
            require_period(f'the covariate of metric "{self.name}", if not a column,', self.covariate)

    def _default_name(self) -> str:
        raise InputError("choose a kind of metric: Binary, Numeric, Revenue or Ratio.")

    def _refuse(self, complaint: str) -> None:
        raise InputError(f'metric "{self.name}" {complaint}')

    @property
    def sides(self) -> tuple["Measure", ...]:
        """What is measured of each unit: one thing, or a ratio's numerator and denominator."""
        raise NotImplementedError


@dataclass(frozen=True)
class Measure(Metric):
    """A metric of one column, or of the rows themselves where no column is named."""

    column: str | None = None
    _: KW_ONLY
    event: str | None = None  # only events of this name
    where: str | None = None  # only rows that meet this condition, such as "amount > 10"
    per: str | None = None  # the id column of something finer than the unit: a session, a page view

    def __post_init__(self) -> None:
        for option in ("column", "event", "where", "per"):
            if not isinstance(getattr(self, option), str | None):
                raise InputError(f"a metric's {option} must be text; got {getattr(self, option)!r:.80}.")
        super().__post_init__()

    def _default_name(self) -> str:
        name = self.column or self.event or self.where or ("converted" if self.kind == "binary" else "count")
        return f"{name} per {self.per}" if self.per else name

    @property
    def sides(self) -> tuple["Measure", ...]:
        return (self,)


@dataclass(frozen=True)
class Binary(Measure):
    """The share of units with a true value in any row, or, without a column, with any row at all.

    In rows of totals, the column holds conversions.
    """

    kind = "binary"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cap is not None:
            self._refuse("is binary, so there is nothing to cap. Leave the cap out.")


@dataclass(frozen=True)
class Numeric(Measure):
    """The mean over units of a column's sum, or, without a column, of the number of rows.

    In rows of totals, the column holds each row's mean.
    """

    kind = "numeric"
    _: KW_ONLY
    mean: bool = False  # a unit's value is the mean of its rows, not their sum
    sd: str | None = None  # rows of totals: the column of sample standard deviations

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mean and (self.column is None or self.per):
            self._refuse("asks for the mean of each unit's rows, which needs a column and no `per`.")


@dataclass(frozen=True)
class Revenue(Measure):
    """Money per unit, modelled as the chance of buying times the spend of a buyer."""

    kind = "revenue"
    _: KW_ONLY
    buyers: str | None = None  # rows of totals: the column that counts who bought
    cv: float | str | None = None  # rows of totals: sd of spend among buyers over its mean, or its column

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.column is None:
            self._refuse("is revenue, so it needs the column that holds the money.")
        if not isinstance(self.cv, str | None) and not (
            isinstance(self.cv, Real) and math.isfinite(self.cv) and self.cv >= 0
        ):
            self._refuse(f"has a cv of {self.cv!r}. Give a number of 0 or more, or a column.")


@dataclass(frozen=True)
class Ratio(Metric):
    """One sum over another, such as revenue per order where users were randomised.

    Each side is a column, or a metric such as `Numeric(event="click")`.
    """

    kind = "ratio"
    numerator: str | Measure
    denominator: str | Measure
    _: KW_ONLY
    event: str | None = None  # for a side given as a column
    where: str | None = None  # likewise
    correlation: float | None = None  # rows of totals: that of a unit's two sides

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(side.per or side.cap or side.covariate for side in self.sides):
            self._refuse("has a side with `per`, a cap or a covariate. Set the last two on the ratio itself.")
        if self.correlation is not None and not (
            isinstance(self.correlation, Real) and -1 <= self.correlation <= 1
        ):
            self._refuse(f"has a correlation of {self.correlation!r}. Give one from −1 to 1.")

    def _default_name(self) -> str:
        return "/".join(side.name for side in self.sides)

    @property
    def sides(self) -> tuple[Measure, ...]:
        return tuple(
            side if isinstance(side, Measure) else Numeric(side, event=self.event, where=self.where)
            for side in (self.numerator, self.denominator)
        )
