"""Conversion: each unit does, or does not."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from liftwise.core import grammar
from liftwise.core.checks import Check
from liftwise.core.messages import worded
from liftwise.core.options import declared, option, required
from liftwise.core.validation import require
from liftwise.inference.arrays import Floats, divide, over_arms
from liftwise.inference.moments import Moments
from liftwise.inference.posteriors import Posterior
from liftwise.inference.priors import ArmPriors, BetaPrior
from liftwise.inference.samples import Sample
from liftwise.inference.totals import Requirement, Totals, counts
from liftwise.metrics.aggregates import Aggregate, Doubt, Needs, Seen, Sql, Summary
from liftwise.metrics.counted import CountedTotals
from liftwise.metrics.kind import MAX_LIFT, SMALLEST, Kind, Minimum, Population
from liftwise.metrics.metric import BOUNDS, Measure, Metric, Objection
from liftwise.metrics.numeric import NumericTotals

if TYPE_CHECKING:
    from numpy.random import Generator

    from liftwise.inference.likelihoods import Likelihood


@dataclass(frozen=True)
class Binary(Measure):
    """The share of units with a true value in any row, or, without a column, with any row at all.

    In rows of totals, the column holds conversions.
    """

    kind = "binary"
    refuses = BOUNDS
    of_rows = "converted"

    _: KW_ONLY
    success: str | float | Sequence[str | float] | None = option(
        "Success", "The value of the column that means yes, where it is a code such as 2 or oui."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        are_values = self._successes and all(isinstance(each, str | int | float) for each in self._successes)
        if self.success is not None and not (self.column and are_values):
            self._refuse("success", worded("has `success`, which needs a column and some of its values."))

    @property
    def _successes(self) -> Any:
        given = self.success
        return tuple(given) if isinstance(given, list | tuple) else None if given is None else (given,)

    def objections(self, *, totals: bool) -> Iterator[Objection]:
        yield from super().objections(totals=totals)
        yield (
            totals and self._successes,
            worded("has `success`, but a column of totals is a count."),
        )

    def unit_value(self, needs: Needs, before: timedelta | None) -> str:
        flags = self._sum(needs, "flag", before, success=self._successes)
        return f"CASE WHEN {flags} > 0 THEN 1e0 ELSE 0e0 END" if needs.ids else flags

    def session_total(self, needs: Needs, before: timedelta | None) -> str:
        return self._sum(needs, "flag", before, per=self.per, success=self._successes)

    def of_units(self, needs: Needs, before: timedelta | None = None) -> Aggregate:
        value = self.unit_value(needs, before)
        return Converted((self.filled(value) if self.covariate else value,))

    def of_totals(self, needs: Needs) -> Aggregate:
        conversions = needs.count(self.column, "conversions")
        units = f"CASE WHEN {conversions} IS NOT NULL THEN weight END"
        return Converted(("1e0",), weight=conversions, units=units, notes={"most": f"MAX({conversions})"})


@dataclass(frozen=True, eq=False, init=False)
class BinaryTotals(CountedTotals):
    """How many of each arm's units converted."""

    kind = "binary"
    is_rate = True
    conversions: Floats = required("Conversions", "How many units converted.", grammar.quantity)
    units: Floats = required("Units", "How many were in the arm.", grammar.quantity)

    def __init__(self, conversions: ArrayLike, units: ArrayLike) -> None:
        self._store(conversions=conversions, units=units)

    @property
    def observed(self) -> Floats:
        return divide(self.conversions, self.units)

    @property
    def unit_variance(self) -> Floats:
        rate = self.observed
        return rate * (1 - rate)

    @property
    def successes(self) -> Floats:
        return self.conversions

    def evidence(self, units: Floats) -> Floats:
        """A rate near 100% is as hard to measure as one near 0."""
        conversions = over_arms(self.conversions)
        return self._expected(np.minimum(conversions, over_arms(self.units) - conversions), units)

    def posterior(self, priors: ArmPriors) -> Posterior:
        from liftwise.inference.beta import beta

        return beta(*self._rate_shapes(priors))

    def likelihood(self) -> "Likelihood":
        from liftwise.inference.likelihoods import of_rate

        return of_rate(self.conversions, self.units)

    def count_weight(self) -> Floats:
        return self.units * (self.units + 1) / (self.units * (1 - self.observed) + 0.5)

    def diluted(self, share: float) -> Totals:
        return BinaryTotals(self._padded(self.conversions, share), (1 + share) * self.units)

    def _requirements(self) -> Iterator[Requirement]:
        yield counts("units", self.units)
        yield counts("conversions", self.conversions)
        yield (
            "conversions",
            self.conversions <= self.units,
            "has {conversions} conversions but only {units} units. "
            "Were events counted instead of users? For events per user, use a numeric metric.",
        )


class AdjustedRates(NumericTotals):
    """Rates less what covariates predict. A Beta prior meets them as the plain sample of equal precision."""

    def posterior(self, priors: ArmPriors) -> Posterior:
        if not any(isinstance(prior, BetaPrior) for prior in priors):
            return super().posterior(priors)
        rate = np.nan_to_num(self.mean).clip(0, 1)
        units = self.units * np.fmax(divide(rate * (1 - rate), self.sd**2), 1)
        return BinaryTotals(rate * units, units).posterior(priors)


class Converted(Aggregate):
    """Its values are all 1, so a cell need only count them."""

    sparse = True

    def totals(self, sample: Sample) -> Totals:
        return BinaryTotals(*sample.counted())

    def adjusted(self, moments: Moments) -> Totals:
        return AdjustedRates(*moments.described())

    def centres(self, alias: str, partition: str) -> Sql:
        return {}

    def read(self, alias: str, column: Callable[[str], Floats]) -> Summary:
        summary = super().read(alias, column)
        return replace(summary, moments=Moments.constant(summary.moments.count, 1))

    def doubts(self, metric: Metric, seen: Seen) -> Iterator[Doubt]:
        if self.weight:
            message = (
                f'"{metric.sides[0].column}" holds only 0 and 1, and is read as how many of a row\'s units '
                "converted. If it says whether they all did, multiply it by the count."
            )
            is_flag = seen.greatest(seen.summary.notes["most"]) == 1
            yield is_flag & seen.shared_rows, lambda _: Check("conversions", "warn", message)

    def _sums(self, values: list[str], centred: bool) -> Sql:
        return {"n": f"SUM({self.weight or values[0]})"}


@dataclass(frozen=True, kw_only=True)
class Rate(Population):
    example: ClassVar = {"baseline": "4%", "tolerance": "1.25%", "prior_sd": "0.002"}

    mean: float = required("Conversion rate", "Today’s, such as 4%.", grammar.fraction)

    def __post_init__(self) -> None:
        cure = "Give a rate as a fraction, such as 0.04 for 4%. Other metrics need their sd or buy_rate."
        require("baseline", self.mean, SMALLEST, 1, cure)

    @property
    def lift_range(self) -> tuple[float, float]:
        return -1, min(1 / self.mean - 1, MAX_LIFT)

    def totals(self, means: Floats | float, units: Floats | float) -> Totals:
        return BinaryTotals(means * units, units)

    def draw(self, means: Floats, units: Floats, rng: "Generator", *, rough: bool = False) -> Totals:
        arrivals = np.diff(units, axis=0, prepend=0).astype(np.int64)
        return BinaryTotals(rng.binomial(arrivals, means).cumsum(axis=0), units)

    def typical(self, means: Floats, units: Floats) -> Floats:
        """Where it is nearest Normal, the prior is half a conversion."""
        return (units * means + 0.5) / (units + 1)


BINARY = Kind(
    metric=Binary,
    totals=BinaryTotals,
    population=Rate,
    minimum=Minimum(5, 25),
    typed=declared(BinaryTotals),
    example={"conversions": ("1204", "1391"), "units": ("24000", "24100")},
    title="Conversion",
    about="How many units (users, visitors, sessions) saw each arm, and how many of them converted.",
    default_name="conversion rate",
    mean_label="Rate",
    model="each unit converts or does not, and the true rate has a Beta distribution",
    evidence="expected conversions",
    needs="some units",
)
