"""Any number that each unit has, compared by its mean."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from liftwise.core import grammar
from liftwise.core.messages import Option
from liftwise.core.options import declared, option, required
from liftwise.core.validation import require, require_flag
from liftwise.inference.arrays import Floats, divide
from liftwise.inference.moments import Moments
from liftwise.inference.totals import Means, Totals
from liftwise.metrics.aggregates import Aggregate, Needs, Read
from liftwise.metrics.kind import LARGEST, SMALLEST, Kind, Minimum, Population
from liftwise.metrics.metric import Measure, Metric, Objection

if TYPE_CHECKING:
    from numpy.random import Generator


@dataclass(frozen=True)
class Numeric(Measure):
    """The mean over units of a column's sum, or, without a column, of the number of rows.

    In rows of totals, the column holds each row's mean.
    """

    kind = "numeric"
    for_totals = ("sd",)

    _: KW_ONLY
    mean: bool = option(
        "Mean of rows", "A unit's value is the mean of its rows, not their sum.", default=False
    )
    max: bool = option("Greatest row", "A unit's value is the greatest of its rows.", default=False)
    distinct: bool = option(
        "Distinct values", "A unit's value is how many distinct values it has.", default=False
    )
    sd: str | None = option("Standard deviations", "For rows of totals: the column of standard deviations.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in (ways := ("mean", "max", "distinct")):
            require_flag(name, getattr(self, name))
        if chosen := [name for name in ways if getattr(self, name)]:
            name, *others = [*chosen, *["per"] * bool(self.per)]
            if others:
                self._refuse(name, "has ", Option(name), " and ", Option(others[0]), ". Give only one.")
            if not self.column:
                self._refuse(name, "has ", Option(name), ", which needs a column.")

    @property
    def idle_is_zero(self) -> bool:
        return not (self.mean or self.max)

    def unit_value(self, needs: Needs, before: timedelta | None) -> str:
        if self.max or self.distinct:
            return self._sum(needs, "max" if self.max else "distinct", before)
        total = self._sum(needs, "number", before)
        if self.mean:
            return f"({total} / NULLIF({self._sum(needs, 'filled', before)}, 0))"
        return f"COALESCE({total}, 0)" if needs.logged else total

    def objections(self, *, totals: bool) -> Iterator[Objection]:
        yield from super().objections(totals=totals)
        yield totals and (self.max or self.distinct), "needs each unit's own rows, not rows of totals."

    def filled(self, value: str) -> str:
        return value  # an empty cell is unknown

    def of_units(self, needs: Needs, before: timedelta | None = None) -> Aggregate:
        return Values((self.unit_value(needs, before),), idle_is_zero=self.idle_is_zero)

    def of_totals(self, needs: Needs) -> Aggregate:
        return Values.described([self], needs)


@dataclass(frozen=True, eq=False, init=False)
class NumericTotals(Means):
    """Each arm's mean, and the sample standard deviation of its units."""

    mean: Floats = required("Mean", "Over the arm's units.", grammar.number)
    sd: Floats = required("Standard dev.", "Of one unit's value.", grammar.number)
    units: Floats = required("Units", "How many were in the arm.", grammar.quantity)


class Values(Aggregate):
    @classmethod
    def described(cls, sides: Sequence[Numeric], needs: Needs, correlation: float = 0.0) -> Self:
        """From rows of totals, which give each side's mean and sd."""
        means = [needs.sum(Read("number", side.column)) for side in sides]
        sds = [needs.spread(side.sd, "an sd", "weight") for side in sides]
        weight = f"CASE WHEN {' + '.join(means + sds)} IS NOT NULL THEN weight END"
        within = {
            (i, j): f"(weight - 1) * {sds[i]} * {sds[j]}" + ("" if i == j else f" * {correlation!r}")
            for i, j in combinations_with_replacement(range(len(sides)), 2)
        }
        return cls(tuple(means), weight=weight, units=weight, within=within)

    def adjusted(self, moments: Moments) -> Totals:
        return NumericTotals(*moments.described())


@dataclass(frozen=True, kw_only=True)
class Normal(Population):
    """A lift moves the mean, and leaves the sd."""

    example: ClassVar = {"baseline": "52", "sd": "60", "tolerance": "0.25", "prior_sd": "1"}

    mean: float = required("Mean", "Today’s, per unit.", grammar.fraction)
    sd: float = required("Standard deviation", "Of one unit’s value.", grammar.number)

    def __post_init__(self) -> None:
        require("sd", self.sd, SMALLEST, LARGEST, "Give the sd of one unit's value, above 0.")
        super().__post_init__()

    @classmethod
    def figures(cls, totals: Totals, metric: Metric) -> dict[str, float]:
        return {"sd": totals.unit_variance.item() ** 0.5}

    def totals(self, means: Floats | float, units: Floats | float) -> Totals:
        return NumericTotals(means, self.sd, units)

    def draw(self, means: Floats, units: Floats, rng: "Generator", *, rough: bool = False) -> Totals:
        arrivals = np.diff(units, axis=0, prepend=0)
        total = np.sqrt(arrivals) * rng.standard_normal(units.shape)
        squares = total**2 / np.maximum(arrivals, 1) + chi_square(arrivals - 1, rng)
        return rescaled(means, self.sd, units, total.cumsum(axis=0), squares.cumsum(axis=0))


def chi_square(df: Floats, rng: "Generator") -> Floats:
    return 2 * rng.standard_gamma(np.maximum(df, 0) / 2)


def sample_variance(count: Floats, total: Floats, squares: Floats) -> Floats:
    """The sample variance of values of about unit size, and 0 for fewer than two."""
    return np.asarray(np.maximum(squares - total**2 / np.maximum(count, 1), 0) / np.maximum(count - 1, 1))


def rescaled(mean: Floats | float, sd: float, units: Floats, total: Floats, squares: Floats) -> NumericTotals:
    """Totals in the metric's units, from the sums of standard Normal values and of their squares."""
    spread = np.sqrt(sample_variance(units, total, squares))
    return NumericTotals(mean + sd * divide(total, units), sd * spread, units)


NUMERIC = Kind(
    metric=Numeric,
    totals=NumericTotals,
    population=Normal,
    minimum=Minimum(10, 100),
    typed=declared(NumericTotals),
    example={"mean": ("52.1", "53.9"), "sd": ("19.4", "20.2"), "units": ("4717", "4733")},
    title="Average",
    about="Each arm’s mean over its units, such as minutes per user, and their standard deviation.",
    default_name="mean",
    mean_label="Mean",
    model="each unit has a value, and the true mean has a Student-t distribution",
    needs="3 units",
)
