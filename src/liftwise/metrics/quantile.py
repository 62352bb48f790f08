"""A percentile, such as the p95 of load times."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import Self

import numpy as np

from liftwise.core import grammar
from liftwise.core.errors import InputError, under
from liftwise.core.options import option
from liftwise.core.validation import require_flag, require_probability
from liftwise.core.wording import quoted
from liftwise.inference.arrays import Floats, divide
from liftwise.inference.moments import Moments, share
from liftwise.inference.samples import Sample
from liftwise.inference.strata import Strata
from liftwise.inference.totals import Means, Requirement, Totals
from liftwise.metrics.aggregates import Aggregate, Needs
from liftwise.metrics.kind import Kind, Minimum
from liftwise.metrics.metric import BOUNDS, Measure

REACH = 1.645  # standard errors either side, over which the quantile's slope is taken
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
        return ClusteredRanks((f"COALESCE({below}, 0)", rows), ranked=below, idle_is_zero=False, level=self.q)

    def _default_name(self) -> str:
        return f"{super()._default_name()} p{100 * self.q:.10g}"


@dataclass(frozen=True, eq=False, init=False)
class QuantileTotals(Means):
    """The quantile as a Normal estimate: `sd` is its standard error at one unit."""

    kind = "quantile"
    beyond: Floats  # the effective units on its thinner side

    def __init__(self, mean: Floats, sd: Floats, units: Floats, beyond: Floats | None = None) -> None:
        self._store(mean=mean, sd=sd, units=units, beyond=units if beyond is None else beyond)

    def evidence(self, units: Floats) -> Floats:
        return share(self.beyond, self.units) * units

    def freedom(self, units: Floats) -> Floats:
        return np.maximum(self.beyond / 2, 5) + 0 * units  # the slope is itself an estimate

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
        value, tie = histogram.quantile(weights, np.full(units.shape, p))
        # Whole milliseconds are tied too. The slope is then taken over several, and rounding adds an error.
        reach = np.minimum(np.maximum(REACH * error, 2 * tie), min(p, 1 - p))
        (low, low_tie), (high, high_tie) = (histogram.quantile(weights, p + side * reach) for side in (-1, 1))
        slope, beyond = divide(high - low, 2 * reach), independent * min(p, 1 - p)
        told = (beyond >= LEAST_BEYOND) & (np.max([tie, low_tie, high_tie], axis=0) < HEAVY_TIE) & (slope > 0)
        sd = slope * np.sqrt((error**2 + np.where(tie * rows > 1.5, tie, 0) ** 2 / 12) * units)
        return QuantileTotals(np.where(told, value, np.nan), np.where(told, sd, np.nan), units, beyond)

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


QUANTILE = Kind(
    metric=Quantile,
    totals=QuantileTotals,
    minimum=Minimum(LEAST_BEYOND, 25),
    title="Percentile",
    default_name="quantile",
    mean_label="Quantile",
    model="the quantile is close to Normal, with an error that allows for rows of one unit being alike",
    evidence="effective units beyond the quantile",
    needs=f"{LEAST_BEYOND} effective units beyond the quantile, and no value there that many rows share",
)
