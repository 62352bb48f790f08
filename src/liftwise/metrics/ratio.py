"""One sum over another, where the units that were randomised have both."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from datetime import timedelta
from numbers import Real
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from liftwise.core import grammar
from liftwise.core.checks import Check
from liftwise.core.errors import InputError
from liftwise.core.messages import Message, Option, worded
from liftwise.core.options import declared, option, required
from liftwise.core.validation import MAX_MAGNITUDE, expect, require
from liftwise.core.wording import counted, quoted
from liftwise.inference.arrays import Floats, divide, over_arms
from liftwise.inference.moments import Moments
from liftwise.inference.totals import Guess, Requirement, Totals
from liftwise.metrics.aggregates import Aggregate, Doubt, Needs, Seen
from liftwise.metrics.kind import LARGEST, SMALLEST, Kind, Minimum
from liftwise.metrics.metric import BOUNDS, Measure, Metric, Objection, both
from liftwise.metrics.numeric import (
    Normal,
    Numeric,
    NumericTotals,
    Values,
    chi_square,
    rescaled,
    sample_variance,
)

if TYPE_CHECKING:
    from numpy.random import Generator


@dataclass(frozen=True)
class Ratio(Metric):
    """One sum over another, such as revenue per order where users were randomised.

    Each side is a column, or a metric such as `Numeric(event="click")`.
    """

    kind = "ratio"
    refuses = ("cap_at", "floor_at")  # one value cannot suit both sides
    parts = ("numerator", "denominator")

    numerator: str | Measure = required("Numerator", "A column, or a metric.")
    denominator: str | Measure = required("Denominator", "A column, or a metric.")
    _: KW_ONLY
    event: str | None = option("Event", "Counts only events of this name, for a side that names none.")
    where: str | None = option("Only where", "Counts only rows that meet a condition, on both sides.")
    correlation: float | None = option(
        "Correlation", "For rows of totals: the correlation of a unit's two sides.", grammar.number
    )

    def __post_init__(self) -> None:
        for name in self.parts:
            wanted = "a column or a metric of one, and not itself a ratio"
            expect(name, getattr(self, name), str | Measure, wanted)
        super().__post_init__()
        for name in ("per", *BOUNDS, "covariate", "margin", "value", "prior", "lower_is_better"):
            if any(getattr(side, name) for side in self.sides):
                why = ". Only the ratio itself is adjusted and judged."
                self._refuse(name, "has a side with ", Option(f"metric.{name}"), why)
        is_sound = isinstance(self.correlation, Real) and -1 <= self.correlation <= 1
        if not (is_sound or self.correlation is None):
            self._refuse("correlation", f"has a correlation of {self.correlation!r}. Give one from −1 to 1.")

    @classmethod
    def from_text(cls, text: str, *, events: bool) -> Self:
        if len(sides := text.split("/")) != 2 or not all(sides):
            raise InputError(f"the ratio is {quoted(text)}. Give two columns, as in revenue/orders.")
        return cls(*(Numeric.from_text(side, events=events) for side in sides))

    @property
    def sides(self) -> Sequence[Measure]:
        def narrowed(side: Measure) -> Measure:
            own = {name: getattr(side, name) or getattr(self, name) for name in ("event", "table", "window")}
            return replace(side, where=both(side.where, self.where), **own)

        given = self.numerator, self.denominator
        return [narrowed(side if isinstance(side, Measure) else Numeric(side)) for side in given]

    def of_units(self, needs: Needs, before: timedelta | None = None) -> Aggregate:
        top, bottom = (side.filled(side.unit_value(needs, before)) for side in self.sides)
        if not all(side.idle_is_zero for side in self.sides):
            return Pairs((top, bottom), idle_is_zero=False)
        # One sum over another: an empty numerator adds nothing, as a LEFT JOIN leaves for non-buyers.
        values = f"COALESCE({top}, 0)", f"COALESCE({bottom}, CASE WHEN {top} <> 0 THEN NULL ELSE 0 END)"
        blanks = f"COUNT(CASE WHEN {top} IS NULL AND {bottom} <> 0 THEN 1 END)"
        return Pairs(values, never_null=values[:1], notes={"blank": blanks})

    def of_totals(self, needs: Needs) -> Aggregate:
        sides = [side for side in self.sides if isinstance(side, Numeric)]
        pairs = Pairs.described(sides, needs, float(self.correlation or 0))
        return replace(pairs, correlated=self.correlation is not None)

    def objections(self, *, totals: bool) -> Iterator[Objection]:
        yield (
            self.correlation is not None and not totals,
            "has a correlation, which is only for rows of totals: rows of units give their own.",
        )
        for side in self.sides:
            yield (
                totals and not (isinstance(side, Numeric) and side.sd),
                worded("is a ratio from rows of totals, so each side needs a mean and its `sd`. "),
                "For a rate such as purchases per click, use a binary metric with clicks as the count.",
            )
            yield from side.objections(totals=totals)

    def _default_name(self) -> str:
        return "/".join(side.name for side in self.sides)


@dataclass(frozen=True, eq=False, init=False)
class RatioTotals(Totals):
    """A ratio of two means over the same units, such as revenue per order with users randomised.

    `correlation` is that of a unit's numerator and denominator. Without it, 0 is assumed.
    """

    kind = "ratio"
    numerator: NumericTotals = required("Numerator", "Its mean per unit, and its sd.")
    denominator: NumericTotals = required("Denominator", "Likewise.")
    correlation: Floats | None = option("Correlation", "Of the two, over units.", grammar.number)

    def __init__(
        self, numerator: NumericTotals, denominator: NumericTotals, correlation: ArrayLike | None = None
    ) -> None:
        if not (isinstance(numerator, NumericTotals) and isinstance(denominator, NumericTotals)):
            raise InputError("a ratio's numerator and denominator must each be NumericTotals.")
        if numerator.shape != denominator.shape:
            raise InputError(
                f"a ratio's numerator has shape {numerator.shape} but its denominator {denominator.shape}."
            )
        self._store(units=numerator.units, denominator_units=denominator.units, correlation=correlation)
        if self.shape != numerator.shape:
            raise InputError("a ratio needs one correlation for each arm, or one for all.")
        vars(self).update(numerator=numerator, denominator=denominator)

    @property
    def observed(self) -> Floats:
        return divide(self.numerator.observed, self.denominator.observed)

    @property
    def unit_variance(self) -> Floats:
        """(v_y − 2Rc + R²v_x) / x̄², written as a sum of squares so that it cannot go negative."""
        correlation = 0.0 if self.correlation is None else self.correlation
        top, bottom = self.numerator.sd, self.observed * self.denominator.sd
        residual = (top - correlation * bottom) ** 2 + (1 - correlation**2) * bottom**2
        return divide(residual, self.denominator.observed**2)

    @property
    def guess(self) -> Guess | None:
        assumed = (
            "The numerator and denominator are assumed to be independent. If they rise together, as revenue "
            "and orders do, the intervals are too wide; if one falls as the other rises, too narrow."
        )
        return Guess("correlation", assumed, "Give their correlation") if self.correlation is None else None

    def evidence(self, units: Floats) -> Floats:
        """Kish's effective count, (Σx)² / Σx²: revenue per order is measured on those who ordered."""
        mean, sd = np.nan_to_num([self.denominator.mean, self.denominator.sd])
        squares = over_arms(self.units * (mean**2 + sd**2))
        events = np.nan_to_num(divide(over_arms(self.units * mean) ** 2, squares)).round(6)
        return np.asarray(units * events / np.maximum(over_arms(self.units), 1))

    def validate(self, arms: Sequence[str]) -> None:
        for side in ("numerator", "denominator"):
            try:
                getattr(self, side).validate(arms)
            except InputError as error:
                field = {"mean": side, "sd": f"{side}_sd"}.get(error.field or "", error.field)
                raise InputError(f"in the {side}, {error}", field=field) from None
        super().validate(arms)

    def _requirements(self) -> Iterator[Requirement]:
        yield (
            "units",
            self.units == self.denominator.units,
            "has {units} units in its numerator but {denominator_units} in its denominator. "
            "Both are means over the same randomised units.",
        )
        if self.correlation is not None:
            yield (
                "correlation",
                abs(self.correlation) <= 1,
                "has a correlation of {correlation}. Give one from −1 to 1.",
            )
        with np.errstate(all="ignore"):
            size = np.fmax(abs(self.observed), np.sqrt(self.unit_variance))
        yield (
            "numerator",
            ~(size > MAX_MAGNITUDE),
            f"has a ratio, or a spread of it, beyond {MAX_MAGNITUDE:g}. Rescale it.",
        )


def _from_typed(units: ArrayLike, correlation: ArrayLike | None = None, **sides: ArrayLike) -> Totals:
    top, bottom = (
        NumericTotals(sides[side], sides[f"{side}_sd"], units) for side in ("numerator", "denominator")
    )
    return RatioTotals(top, bottom, correlation)


@dataclass(frozen=True, eq=False)
class Pairs(Values):
    outcomes = 2
    correlated: bool = True  # or else the sums of products are not known

    def adjusted(self, moments: Moments) -> Totals:
        top, bottom = (NumericTotals(*moments.described(side)) for side in (0, 1))
        return RatioTotals(top, bottom, moments.correlation() if self.correlated else None)

    def doubts(self, metric: Metric, seen: Seen) -> Iterator[Doubt]:
        side = metric.sides[0]

        def blank(test: int) -> Check:
            taken = f'an empty "{side.name}" is taken as 0 for {counted(blanks[test], "unit")}'
            cure = worded("If it means unknown, leave those rows out with a filter (`where`).")
            return Check("empty numerators", "warn", Message(f'In "{metric.name}", {taken}. ', cure))

        if "blank" in self.notes:
            yield (blanks := seen.total(seen.summary.notes["blank"])), blank
        if side.per:
            message = Message(
                f'No unit has more than one "{side.per}", so "{metric.name}" is in effect per unit. ',
                worded("`per` is for something finer than the unit, such as a session; "),
                worded("for groups of units, use `by`."),
            )
            yield seen.greatest(seen.summary.most[:, 1]) == 1, lambda _: Check("per", "warn", message)


@dataclass(frozen=True, kw_only=True)
class Bivariate(Normal):
    """A unit's numerator and denominator are Normal. A lift moves the numerator."""

    example: ClassVar = Normal.example | {
        "baseline": "45",
        "sd": "21",
        "denominator": "0.09",
        "denominator_sd": "0.35",
        "correlation": "0.9",
    }

    mean: float = required("Ratio", "Today’s, such as revenue per order.", grammar.fraction)
    sd: float = required("Numerator sd", "Over units.", grammar.number)
    denominator: float = required("Denominator", "Its mean per unit.", grammar.number)
    denominator_sd: float = required("Denominator sd", "Over units.", grammar.number)
    correlation: float | None = option("Correlation", "Of the two, over units. 0 by default.", grammar.number)

    def __post_init__(self) -> None:
        super().__post_init__()
        cure = "Give the mean of one unit's denominator, above 0."
        require("denominator", self.denominator, SMALLEST, LARGEST, cure)
        cure = "Give the sd of one unit's denominator, 0 or more."
        require("denominator_sd", self.denominator_sd, math.nextafter(0, -1), LARGEST, cure)
        cure = "Give that of a unit's numerator and denominator, between −1 and 1."
        require("correlation", self.correlation or 0, -1, 1, cure)

    @classmethod
    def figures(cls, totals: Totals, metric: Metric) -> dict[str, float]:
        assert isinstance(totals, RatioTotals)
        top, bottom = totals.numerator, totals.denominator
        if not (top.sd > 0 and bottom.mean > 0):  # only a mean of the same variance can stand for these
            return super().figures(totals, metric)
        given = {"sd": top.sd, "denominator": bottom.mean, "denominator_sd": bottom.sd}
        if totals.correlation is not None:
            given["correlation"] = totals.correlation.clip(1e-12 - 1, 1 - 1e-12)
        return {name: value.item() for name, value in given.items()}

    @property
    def assumptions(self) -> list[str]:
        assumed = "Numerator and denominator are taken as independent. Give their correlation."
        return [assumed] if self.correlation is None else []

    def totals(self, means: Floats | float, units: Floats | float) -> Totals:
        numerator = NumericTotals(means * self.denominator, self.sd, units)
        denominator = NumericTotals(np.full(numerator.shape, self.denominator), self.denominator_sd, units)
        return RatioTotals(numerator, denominator, self.correlation or 0.0)

    def draw(self, means: Floats, units: Floats, rng: "Generator", *, rough: bool = False) -> Totals:
        """A look's sums of squares and products come by Bartlett's decomposition."""
        arrivals, rho = np.diff(units, axis=0, prepend=0), self.correlation or 0.0
        rest = np.sqrt(1 - rho**2)
        x, y, along = rng.standard_normal((3, *units.shape)) * np.array([arrivals > 0] * 2 + [arrivals > 1])
        y = rho * x + rest * y
        spread = np.sqrt(chi_square(arrivals - 1, rng))
        along = rho * spread + rest * along
        across = rest**2 * chi_square(arrivals - 2, rng)
        root = np.sqrt(arrivals)
        sums = [root * x, root * y, x**2 + spread**2, y**2 + along**2 + across, x * y + spread * along]
        x, y, xx, yy, xy = np.cumsum(sums, axis=1)
        covariance = (xy - x * y / np.maximum(units, 1)) / np.maximum(units - 1, 1)
        spreads = np.sqrt(sample_variance(units, x, xx) * sample_variance(units, y, yy))
        correlation = covariance / np.maximum(spreads, 1e-300)
        numerator = rescaled(means * self.denominator, self.sd, units, y, yy)
        denominator = rescaled(self.denominator, self.denominator_sd, units, x, xx)
        return RatioTotals(numerator, denominator, correlation.clip(-1, 1))


_MEAN, _SD, _UNITS = declared(NumericTotals)
RATIO = Kind(
    metric=Ratio,
    totals=RatioTotals,
    population=Bivariate,
    minimum=Minimum(10, 100),
    typed=[
        _MEAN._replace(name="numerator", label="Numerator"),
        _SD._replace(name="numerator_sd", label="Numerator sd"),
        _MEAN._replace(name="denominator", label="Denominator"),
        _SD._replace(name="denominator_sd", label="Denominator sd"),
        _UNITS,
        declared(RatioTotals)[-1],
    ],
    from_typed=_from_typed,
    example={
        "numerator": ("4.1", "4.5"),
        "numerator_sd": ("21", "22"),
        "denominator": ("0.09", "0.092"),
        "denominator_sd": ("0.35", "0.36"),
        "units": ("24000", "24100"),
        "correlation": ("0.9", "0.9"),
    },
    title="Ratio",
    about="One thing per another, such as revenue per order. Give each one’s mean per unit and its "
    "standard deviation (sd), and their correlation if you know it.",
    default_name="ratio",
    mean_label="Ratio",
    model="one total over another, allowing for how much each varies from unit to unit",
    evidence="effective units",
    needs="3 units, and a denominator other than 0",
)
