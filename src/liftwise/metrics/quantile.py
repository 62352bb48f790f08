"""A percentile, such as the p95 of load times."""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from statistics import NormalDist
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from liftwise.core import grammar
from liftwise.core.errors import InputError, under
from liftwise.core.messages import worded
from liftwise.core.options import option, required
from liftwise.core.validation import require, require_flag, require_probability
from liftwise.core.wording import quoted
from liftwise.inference.arrays import Floats, divide
from liftwise.inference.moments import Moments, share
from liftwise.inference.samples import Sample
from liftwise.inference.strata import Strata
from liftwise.inference.totals import Means, Requirement, Totals
from liftwise.metrics.aggregates import Aggregate, Needs
from liftwise.metrics.kind import LARGEST, MAX_LIFT, SMALLEST, Kind, Minimum, Population
from liftwise.metrics.metric import BOUNDS, Measure, Metric

if TYPE_CHECKING:
    from numpy.random import Generator

REACH = 1.645  # standard errors either side, over which the quantile's slope is taken
WIDE_REACH = 0.6  # for a plan: of the thinner side, over the fifth root of its units (after Bofinger)
LEAST_BEYOND = 10  # effective units on the thinner side
HEAVY_TIE = 0.05  # the share of values that makes one of them a step, not a point on a slope


@dataclass(frozen=True)
class Quantile(Measure):
    """A quantile of the rows' values, allowing for the unit that was randomised; or of units' totals."""

    kind = "quantile"
    refuses = (*BOUNDS, "covariate", "per")

    q: float = option("Quantile", "Which one, as a fraction: 0.95 is the p95.", grammar.fraction, 0.5)
    _: KW_ONLY
    totals: bool = option("Of units' totals", "Rank each unit's sum, and not each row.", default=False)

    def __post_init__(self) -> None:
        with under(f'the quantile of "{self.column}"'):
            require_probability("q", self.q, 0)
        super().__post_init__()
        require_flag("totals", self.totals)
        if not (self.column or self.totals):
            self._refuse("column", "needs the column whose values it ranks.")

    @classmethod
    def from_text(cls, text: str, *, events: bool) -> Self:
        measure, colon, level = text.rpartition(":")
        if not colon:
            raise InputError(
                f"the quantile is {quoted(text)}. Give a column and a level, as in load_ms:0.95."
            )
        level, at, event = level.partition("@")  # the event may come before the level, or after it
        plain = super().from_text(measure + at + event, events=events)
        return cls(plain.column, grammar.fraction(level, "the quantile"), event=plain.event)

    @property
    def idle_is_zero(self) -> bool:
        return self.totals

    def unit_value(self, needs: Needs, before: timedelta | None) -> str:
        self._refuse("numerator", "is a quantile, which has no sum to divide.")

    def of_units(self, needs: Needs, before: timedelta | None = None) -> Aggregate:
        if self.totals or not needs.ids:
            total = self._sum(needs, "number" if self.totals else "max", before)
            value = f"COALESCE({total}, 0)" if needs.logged and self.totals else total
            return Ranks((value,), ranked=value, idle_is_zero=self.totals, level=self.q)
        below = self._sum(needs, "below", before, level=self.q)
        rows = f"NULLIF({self._sum(needs, 'filled', before)}, 0)"
        values = f"COALESCE({below}, 0)", rows
        return ClusteredRanks(values, ranked=below, once=below, idle_is_zero=False, level=self.q)

    def _default_name(self) -> str:
        return f"{super()._default_name()} p{100 * self.q:.10g}"


@dataclass(frozen=True, eq=False, init=False)
class QuantileTotals(Means):
    """The quantile as a Normal estimate: `sd` is its standard error at one unit."""

    kind = "quantile"
    beyond: Floats  # the effective units on its thinner side
    steady_sd: Floats  # by the slope over a wider span, which a larger test to come is likelier to meet

    def __init__(
        self,
        mean: ArrayLike,
        sd: ArrayLike,
        units: ArrayLike,
        beyond: ArrayLike | None = None,
        steady_sd: ArrayLike | None = None,
    ) -> None:
        beyond, steady_sd = units if beyond is None else beyond, sd if steady_sd is None else steady_sd
        self._store(mean=mean, sd=sd, units=units, beyond=beyond, steady_sd=steady_sd)

    def evidence(self, units: Floats) -> Floats:
        return share(self.beyond, self.units) * units

    def freedom(self, units: Floats) -> Floats:
        return np.maximum(self.evidence(units) / 2, 5)  # the slope is itself an estimate

    def _requirements(self) -> Iterator[Requirement]:
        return iter(())  # they only come from rows


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranks(Aggregate):
    """Of one value a unit. The interval is Woodruff's: Q(p ± z·se), for the error of a share."""

    level: float

    def totals(self, sample: Sample) -> Totals:
        histogram, p = sample.histogram, self.level
        assert histogram
        counts, units = histogram.counts, sample.total(sample.units)
        rows = sample.total(counts.sum(axis=-1))
        weights = counts * Strata(sample.units).per_unit[..., None] if counts.shape[-3] > 1 else counts
        weights = weights.sum(axis=-3)
        independent = np.minimum(rows / self._design_effect(histogram.whole), rows)
        error = np.sqrt(share(np.array(p * (1 - p)), independent))
        tail, beyond = min(p, 1 - p), independent * min(p, 1 - p)
        (value,), (tie,) = histogram.quantiles(weights, np.full((1, *units.shape), p))
        # Whole milliseconds are tied too. The slope is then taken over several, and rounding adds an error.
        reach = np.maximum(REACH * error, 2 * tie)
        reach = np.minimum([reach, np.maximum(reach, WIDE_REACH * tail / beyond.clip(1) ** 0.2)], tail)
        ends, ties = histogram.quantiles(weights, np.concatenate([p - reach, p + reach]))
        slopes = divide(ends[2:] - ends[:2], 2 * reach)
        told = (beyond >= LEAST_BEYOND) & (np.max([tie, *ties[::2]], axis=0) < HEAVY_TIE) & (slopes[0] > 0)
        sds = slopes * np.sqrt((error**2 + np.where(tie * rows > 1.5, tie, 0) ** 2 / 12) * units)
        value, sd, steady_sd = np.where(told, [value, *sds], np.nan)
        return QuantileTotals(value, sd, units, beyond, steady_sd)

    def adjusted(self, moments: Moments) -> Totals:
        raise NotImplementedError  # `Quantile.refuses` every adjustment

    def _design_effect(self, whole: Moments) -> Floats | float:
        return 1.0


class ClusteredRanks(Ranks):
    """Of several rows a unit: b of its k rows are at or below its arm's quantile."""

    outcomes = 2

    def _design_effect(self, whole: Moments) -> Floats:
        """Σ (b − p·k)², over what independent rows would give."""
        (below, rows), squares = np.moveaxis(whole.mean, -1, 0), whole.squares
        p = share(below, rows)
        spread = squares[..., 0, 0] - 2 * p * squares[..., 0, 1] + p * p * squares[..., 1, 1]
        return np.maximum(share(spread, whole.count * rows * p * (1 - p)), 1)[..., 0, :]


@dataclass(frozen=True, kw_only=True)
class Scaled(Population):
    """A lift multiplies every value, and so the quantile's error too."""

    mean: float = required("Percentile", "Its value today.", grammar.number)
    quantile: float = required("Quantile", "Which one, as a fraction: 0.95 is the p95.", grammar.fraction)
    cv: float | None = option("Spread (cv)", "The sd of a row’s value over its mean.", grammar.number)
    sd: float | None = option("Sd", "Or the quantile’s standard error, times √units.", grammar.number)
    rows: float | None = option("Rows", "How many independent rows a unit is worth.", grammar.number)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_probability("quantile", self.quantile, 0)
        if self.rows is not None:
            require("rows", self.rows, 1e-6, 1e6, "Give how many independent rows a unit is worth, above 0.")
        if (self.cv is None) == (self.sd is None):
            complaint = worded(
                "give a quantile's spread in one way: as `cv`, the sd of a row's value over its mean, "
                "or as `sd`, its standard error times √units."
            )
            raise InputError(complaint, field="cv")
        if self.sd is not None:
            require("sd", self.sd, SMALLEST, LARGEST, "Give its standard error times √units, above 0.")
        else:
            require("cv", self.cv, SMALLEST, 1000, "Give the sd of a row's value over its mean, such as 1.")
            require("baseline", self.mean, SMALLEST, LARGEST, "With a cv, the quantile must be above 0.")

    @classmethod
    def figures(cls, totals: Totals, metric: Metric) -> dict[str, float]:
        assert isinstance(totals, QuantileTotals)
        assert isinstance(metric, Quantile)
        rows = (totals.beyond / totals.units).item() / min(metric.q, 1 - metric.q)
        return {"quantile": metric.q, "sd": totals.steady_sd.item(), "rows": rows}

    @property
    def lift_range(self) -> tuple[float, float]:
        return -1 if self.mean > 0 else -MAX_LIFT, MAX_LIFT

    @property
    def assumptions(self) -> list[str]:
        rows = "" if self.rows else ", with one row a unit"
        assumed = (
            f"Values are taken as lognormal{rows}. A plan from an experiment file measures the real error."
        )
        return [assumed] if self.sd is None else []

    def totals(self, means: Floats | float, units: Floats | float) -> Totals:
        sd = self._sd * (means / self.mean if self.mean > 0 else 1)
        return QuantileTotals(
            means, sd, units, units * (self.rows or 1) * min(self.quantile, 1 - self.quantile)
        )

    def draw(self, means: Floats, units: Floats, rng: "Generator", *, rough: bool = False) -> Totals:
        noise = np.sqrt(np.diff(units, axis=0, prepend=0)) * rng.standard_normal(units.shape)
        return self.totals(means + self.unit_sd(means) * divide(noise.cumsum(axis=0), units), units)

    @property
    def _sd(self) -> float:
        """√(p(1 − p)/rows) over the density at the quantile."""
        if self.cv is None:
            return self.sd or 0
        p, normal = self.quantile, NormalDist()
        slope = self.mean * math.sqrt(math.log1p(self.cv**2)) / normal.pdf(normal.inv_cdf(p))
        return slope * math.sqrt(p * (1 - p) / (self.rows or 1))


QUANTILE = Kind(
    metric=Quantile,
    totals=QuantileTotals,
    population=Scaled,
    minimum=Minimum(LEAST_BEYOND, 25),
    adds_up=False,
    title="Percentile",
    default_name="quantile",
    mean_label="Quantile",
    model="the quantile is close to Normal, with an error that allows for rows of one unit being alike",
    evidence="effective units beyond the quantile",
    needs=f"{LEAST_BEYOND} effective units beyond the quantile, and no value there that many rows share",
)
