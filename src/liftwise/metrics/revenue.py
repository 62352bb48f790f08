"""Money per unit, which for most units is none."""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from datetime import timedelta
from numbers import Real
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from liftwise.core import grammar
from liftwise.core.checks import Check
from liftwise.core.options import declared, option, required
from liftwise.core.validation import MAX_MAGNITUDE, require
from liftwise.inference.arrays import Bools, Floats, divide, over_arms
from liftwise.inference.moments import Moments
from liftwise.inference.priors import ArmPriors
from liftwise.inference.samples import Sample
from liftwise.inference.totals import Guess, Requirement, Span, Totals, counts
from liftwise.metrics.aggregates import Aggregate, Doubt, Fault, Needs, Read, Seen, Sql, Summary
from liftwise.metrics.counted import CountedTotals
from liftwise.metrics.kind import LARGEST, MAX_LIFT, SMALLEST, Kind, Minimum, Population
from liftwise.metrics.metric import Measure, Metric, Objection
from liftwise.metrics.numeric import NumericTotals, sample_variance

if TYPE_CHECKING:
    from numpy.random import Generator

    from liftwise.inference.likelihoods import Likelihood
    from liftwise.inference.revenue import BuyersSpend

ASSUMED_CV = 2.0
CAUTIOUS_CV = 3.0  # that of lognormal spend with sigma 1.5. A verdict must hold up to it
EXACT_BUYERS = 400  # this many of an arm's largest spenders, spread over the looks, are drawn one by one


@dataclass(frozen=True)
class Revenue(Measure):
    """Money per unit, modelled as the chance of buying times the spend of a buyer."""

    kind = "revenue"
    for_totals = ("buyers", "cv")

    _: KW_ONLY
    buyers: str | None = option("Buyers", "For rows of totals: the column that counts who bought.")
    cv: float | str | None = option(
        "Spread (cv)",
        "For rows of totals: the sd of spend among buyers over its mean, as a number or a column.",
        lambda text, what: grammar.number(text, what) if text.replace(".", "").isdecimal() else text,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.column is None:
            self._refuse("column", "is revenue, so it needs the column that holds the money.")
        is_number = isinstance(self.cv, Real) and 0 <= self.cv < math.inf
        if not (is_number or isinstance(self.cv, str | None)):
            self._refuse("cv", f"has a cv of {self.cv!r}. Give a number of 0 or more, or a column.")

    def objections(self, *, totals: bool) -> Iterator[Objection]:
        yield from super().objections(totals=totals)
        yield (self.floor_at or 0) > 0, "has a floor above 0, which would make a buyer of everyone."

    def unit_value(self, needs: Needs, before: timedelta | None) -> str:
        total = self._sum(needs, "money", before)
        if not needs.ids:
            return total
        # Orders and their refund can cancel to a rounding error, which is neither a sale nor a loss.
        return f"CASE WHEN ABS({total}) > 1e-12 * {needs.gross_sum(total)} THEN {total} ELSE 0 END"

    def of_units(self, needs: Needs, before: timedelta | None = None) -> Aggregate:
        value = self.unit_value(needs, before)
        return Spend((self.filled(value) if self.covariate else value,))

    def of_totals(self, needs: Needs) -> Aggregate:
        revenue, buyers = needs.sum(Read("money", self.column)), needs.count(self.buyers, "buyers")
        needs.faults.append(
            Fault(f"{buyers} = 0 AND {revenue} <> 0", revenue, "has a revenue of {value} but no buyers.")
        )
        spend, within = f"({revenue} / NULLIF({buyers}, 0))", {}
        needed = f"CASE WHEN {buyers} = 0 THEN 0 ELSE {revenue} + {buyers} END"
        if isinstance(self.cv, str):
            cv = needs.spread(self.cv, "a cv", buyers)
            needed += f" + {cv}"
            within[0, 0] = f"({buyers} - 1) * {cv} * {cv} * {spend} * {spend}"
        weight, units = (f"CASE WHEN {needed} IS NOT NULL THEN {count} END" for count in (buyers, "weight"))
        given = None if isinstance(self.cv, str) else self.cv
        return Spend((spend,), weight=weight, units=units, within=within, cv=given)


@dataclass(frozen=True, eq=False, init=False)
class RevenueTotals(CountedTotals):
    """Each arm's revenue, and how many of its units bought.

    `cv` is the sd of spend among buyers over its mean. Without it, 2 is assumed.
    """

    kind = "revenue"
    revenue: Floats = required("Revenue", "The arm's total.", grammar.quantity)
    buyers: Floats = required("Buyers", "How many units bought.", grammar.quantity)
    units: Floats = required("Units", "How many were in the arm.", grammar.quantity)
    cv: Floats | None = option("Spread (cv)", "The sd of a buyer's spend over its mean.", grammar.number)

    def __init__(
        self, revenue: ArrayLike, buyers: ArrayLike, units: ArrayLike, cv: ArrayLike | None = None
    ) -> None:
        self._store(revenue=revenue, buyers=buyers, units=units, cv=cv)

    @property
    def spend_cv(self) -> Floats:
        """`cv` as given, or as assumed."""
        return np.full(self.shape, ASSUMED_CV) if self.cv is None else self.cv

    @property
    def observed(self) -> Floats:
        return divide(self.revenue, self.units)

    @property
    def unit_variance(self) -> Floats:
        """p·m²·(cv² + 1 − p), for buying rate p and spend per buyer m."""
        rate = divide(self.buyers, self.units)
        spend = self.revenue / np.maximum(self.buyers, 1)
        return rate * spend**2 * (self.spend_cv**2 + 1 - rate)

    @property
    def successes(self) -> Floats:
        return self.buyers

    @property
    def guess(self) -> Guess | None:
        def supposing(cv: Floats) -> Totals:
            return RevenueTotals(self.revenue, self.buyers, self.units, np.broadcast_to(cv, self.shape))

        assumed = f"Spend among buyers is assumed to have a cv (sd over mean) of {ASSUMED_CV:g}."
        span = Span(0.125, CAUTIOUS_CV, 32.0, supposing)  # from nearly one price, to beyond any shop's spread
        return Guess("cv", assumed, "Give the cv", span) if self.cv is None else None

    def evidence(self, units: Floats) -> Floats:
        return self._expected(over_arms(self.buyers) * (over_arms(self.revenue) > 0), units)

    def posterior(self, priors: ArmPriors) -> "BuyersSpend":
        """Spend per buyer starts from one imagined buyer who spends the average of all arms."""
        from liftwise.inference.revenue import BuyersSpend

        a, b = self._rate_shapes(priors)
        spend = (self.revenue + divide(over_arms(self.revenue), over_arms(self.buyers))) / (self.buyers + 1)
        # Where all but one unit or none bought at a single price the density has a cliff, which is blurred
        # by a hundredth of its sd.
        max_shape = np.where(b < 3, (100 * a) ** 2, 1e30)
        shape = ((self.buyers + 1) / np.maximum(self.spend_cv**2, 1e-30)).clip(2, max_shape)
        return BuyersSpend(a, b, spend, shape)

    def likelihood(self) -> "Likelihood":
        from liftwise.inference.likelihoods import of_revenue

        return of_revenue(self.posterior((None,)))

    def count_weight(self) -> Floats:
        # One spend per buyer for both arms: an arm's own would make its low values look the more precise.
        spend = self.revenue.sum(axis=0) / self.buyers.sum(axis=0).clip(1)
        rate = (self.buyers + 0.5) / (self.units + 1)
        return self.units / (np.where(spend > 0, spend, 1) * (self.spend_cv**2 + 1 - rate))

    def diluted(self, share: float) -> Totals:
        revenue, buyers = self._padded(self.revenue, share), self._padded(self.buyers, share)
        return RevenueTotals(revenue, buyers, (1 + share) * self.units, self.cv)

    def with_variance(self, unit_variance: Floats) -> Totals:
        more = divide((unit_variance - self.unit_variance) * self.units * self.buyers, self.revenue**2)
        cv = np.sqrt(self.spend_cv**2 + np.nan_to_num(more))
        return RevenueTotals(self.revenue, self.buyers, self.units, cv)

    def _requirements(self) -> Iterator[Requirement]:
        yield counts("units", self.units)
        yield counts("buyers", self.buyers)
        yield (
            "buyers",
            self.buyers <= self.units,
            "has {buyers} buyers but only {units} units. Were orders counted instead of buyers?",
        )
        yield (
            "revenue",
            (self.revenue >= 0) & (self.revenue <= MAX_MAGNITUDE),
            f"has a revenue of {{revenue}}. Give a number from 0 to {MAX_MAGNITUDE:g}; "
            "where refunds outweigh sales, use a numeric metric.",
        )
        yield "revenue", (self.buyers > 0) | (self.revenue == 0), "has a revenue of {revenue} but no buyers."
        if self.cv is not None:
            yield (
                "cv",
                (self.cv >= 0) & (self.cv <= 1e6),
                "has a cv of {cv}. Give the sd of spend among buyers over its mean, from 0 to a million.",
            )


@dataclass(frozen=True, eq=False)
class Spend(Aggregate):
    """What each buyer spent."""

    sparse = True
    cv: Floats | float | None = None  # as given, or as days differ

    def of_unit(self, alias: str) -> Sql:
        values = super().of_unit(alias)
        return values if self.weight else {name: f"NULLIF({value}, 0)" for name, value in values.items()}

    def totals(self, sample: Sample) -> Totals:
        buyers, units = sample.counted()
        revenue = sample.total(sample.measured.count * sample.measured.mean[..., 0])
        cv = self.cv if self.weight and not self.within else self._spread(sample)
        return RevenueTotals(revenue * (buyers > 0), buyers, units, None if cv is None else cv + 0 * units)

    def adjusted(self, moments: Moments) -> Totals:
        return NumericTotals(*moments.described())

    def between_days(self, daily: Sample) -> Self:
        """A day's spend per buyer varies by cv²/buyers. Few days tend to understate it, so this errs high."""
        from scipy.special import chdtri

        if self.cv is not None or self.within:
            return self
        days = daily.measured.pooled(-2)
        arms = days.pooled(0)
        spread = np.nansum(divide(arms.squares[..., 0, 0], arms.mean[..., 0] ** 2), axis=(0, 2, 3))
        freedom = np.maximum((days.count > 0).sum(axis=0) - 1, 0).sum(axis=(1, 2))
        return replace(
            self, cv=np.nan_to_num(np.sqrt(spread / chdtri(freedom, 0.8)), nan=ASSUMED_CV)[:, None]
        )

    def misfits(self, summary: Summary) -> Bools:
        return (summary.least[:, 0] < 0) & (not self.weight)

    def doubts(self, metric: Metric, seen: Seen) -> Iterator[Doubt]:
        message = f'Some units have a negative "{metric.name}", so it is analysed as numeric, not as revenue.'
        yield seen.misfit, lambda _: Check("negative revenue", "warn", message)

    def _spread(self, sample: Sample) -> Floats:
        """Each arm's sd over mean among buyers; from rows, no less than that of all arms' buyers as one.

        An arm that has not met a big spender yet looks both poorer and surer than it is.
        """
        buyers = sample.measured.pooled(-2)
        own, shared = (divide(part.sd(), abs(part.mean[..., 0])) for part in (buyers, buyers.pooled(-1)))
        cv = np.where(np.isnan(own), shared, own) if self.weight else np.fmax(own, shared)
        return np.nan_to_num(cv, nan=ASSUMED_CV).reshape(sample.shape)


@dataclass(frozen=True, kw_only=True)
class Shoppers(Population):
    """Lognormal spend, which a lift moves. That is noisier than more buyers, so a plan holds for either."""

    skewed = True
    example: ClassVar = {
        "baseline": "2.50",
        "buy_rate": "5%",
        "cv": "1",
        "tolerance": "0.03",
        "prior_sd": "0.1",
    }

    mean: float = required("Revenue per unit", "Today’s, over buyers and others alike.", grammar.number)
    buy_rate: float = required("Share who buy", "Such as 5%.", grammar.fraction)
    cv: float | None = option(
        "Spread (cv)", "The sd of a buyer’s spend over its mean. 2 by default.", grammar.number
    )

    def __post_init__(self) -> None:
        cure = "Give the share of units that buy, such as 0.04 for 4%."
        require("buy_rate", self.buy_rate, SMALLEST, math.nextafter(1, 2), cure)
        cure = "Give the sd of spend among buyers over its mean, such as 2."
        require("cv", self._cv, math.nextafter(0, -1), 1000, cure)
        require("baseline", self.mean, SMALLEST, LARGEST, "Give the control's mean per unit.")

    @classmethod
    def figures(cls, totals: Totals, metric: Metric) -> dict[str, float]:
        assert isinstance(totals, RevenueTotals)
        given = {"buy_rate": (totals.buyers / totals.units).item()}
        return given if totals.cv is None else given | {"cv": totals.cv.item()}

    @property
    def lift_range(self) -> tuple[float, float]:
        return -1, MAX_LIFT

    @property
    def assumptions(self) -> list[str]:
        assumed = f"The sd of a buyer's spend is taken as {ASSUMED_CV:g} times its mean. Give your own cv."
        return [assumed] if self.cv is None else []

    def totals(self, means: Floats | float, units: Floats | float) -> Totals:
        return RevenueTotals(means * units, self.buy_rate * units, units, self._cv)

    def draw(self, means: Floats, units: Floats, rng: "Generator", *, rough: bool = False) -> Totals:
        """As from rows, an arm's cv is the larger of its own and that of all buyers."""
        arrivals = np.diff(units, axis=0, prepend=0).astype(np.int64)
        buyers = rng.binomial(arrivals, self.buy_rate).astype(float)
        sigma = math.sqrt(math.log1p(self._cv**2))
        exact = math.ceil((6 if rough else EXACT_BUYERS) / len(units))
        total, squares = _lognormal_sums(buyers, sigma, exact, rng)
        spend = means / self.buy_rate
        sums = np.cumsum([buyers, spend * total, spend**2 * squares], axis=1)
        cv = np.maximum(_cv(*sums), _cv(*sums.sum(axis=-1, keepdims=True)))
        return RevenueTotals(sums[1], sums[0], units, cv)

    def typical(self, means: Floats, units: Floats) -> Floats:
        return means / np.sqrt(1 + (self.unit_sd(means) / means) ** 2 / units)  # a noisy mean's log runs low

    @property
    def _cv(self) -> float:
        return ASSUMED_CV if self.cv is None else self.cv


def _cv(buyers: Floats, revenue: Floats, squares: Floats) -> Floats:
    return np.asarray(
        np.sqrt(sample_variance(buyers, revenue, squares)) * buyers / np.maximum(revenue, 1e-300)
    )


def _lognormal_sums(count: Floats, sigma: float, exact: int, rng: "Generator") -> tuple[Floats, Floats]:
    """The sum, and the sum of squares, of `count` lognormal values of mean 1.

    The skew of a sum comes from its largest values, so `exact` of them are drawn in falling order.
    The rest lie below the last of those, and a sum of bounded values is close to Normal.
    """
    from scipy.special import ndtr, ndtri

    total, squares, log_rank = np.zeros((3, *count.shape))
    z = np.full(count.shape, np.inf)
    for drawn in range(min(exact, int(count.max()))):
        # The largest of m uniform values is a uniform value to the power 1/m.
        log_rank -= rng.standard_exponential(count.shape) / np.maximum(count - drawn, 1)
        z = -ndtri(-np.expm1(np.maximum(log_rank, -30)))
        value = np.exp(sigma * z - sigma**2 / 2) * (count > drawn)
        total += value
        squares += value**2
    rest, below = np.maximum(count - exact, 0), ndtr(z)
    mean = ndtr(z - sigma) / below
    variance = np.maximum(math.exp(sigma**2) * ndtr(z - 2 * sigma) / below - mean**2, 0)
    bulk = np.maximum(rest * mean + np.sqrt(rest * variance) * rng.standard_normal(count.shape), 0)
    return total + bulk, squares + bulk**2 / np.maximum(rest, 1) + np.maximum(rest - 1, 0) * variance


REVENUE = Kind(
    metric=Revenue,
    totals=RevenueTotals,
    population=Shoppers,
    minimum=Minimum(25, 100),
    is_money=True,
    typed=declared(RevenueTotals),
    example={"revenue": ("61400", "68900"), "buyers": ("1204", "1291"), "units": ("24000", "24100")},
    title="Revenue",
    about="Each arm’s total revenue, and how many of its units bought. "
    "The spread is the standard deviation of a buyer’s spend over its mean; 2 if left out.",
    default_name="revenue per unit",
    mean_label="Revenue per unit",
    model="the share who buy and the spend per buyer are estimated apart, then multiplied",
    evidence="expected buyers",
    needs="some units, and the test some revenue",
)
