"""A metric's aggregate as it is measured, and again after each adjustment that reduces its noise."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import ClassVar

import numpy as np

from liftwise.core import formats
from liftwise.core.wording import counted
from liftwise.inference.moments import Moments, share
from liftwise.inference.samples import Sample
from liftwise.inference.totals import Totals
from liftwise.metrics.aggregates import Aggregate, Needs, Read, Seen
from liftwise.metrics.metric import Metric
from liftwise.metrics.ratio import Pairs


def measured(metric: Metric, needs: Needs, before: timedelta | None = None) -> Aggregate:
    """Per anything finer than the unit, a metric is a ratio: it is the units that are independent."""
    side = metric.sides[0]
    if side.per is None or side.per in needs.ids:
        return metric.of_units(needs, before)
    sessions = needs.sum(Read("visit", per=side.per, before=before))
    return Pairs((side.session_total(needs, before), sessions))


@dataclass(frozen=True)
class Adjustment(ABC):
    name: ClassVar[str]  # in results
    option: ClassVar[str]  # of the metric, which asks for it
    metric: Metric

    @abstractmethod
    def apply(self, aggregate: Aggregate, needs: Needs) -> Aggregate: ...

    @abstractmethod
    def teller(self, aggregate: Aggregate, seen: Seen, sample: Sample) -> Callable[[int], str]:
        """What it did to each test, given the aggregate that it made."""


class Cap(Adjustment):
    name = option = "cap"

    def apply(self, aggregate: Aggregate, needs: Needs) -> Aggregate:
        caps = {value: needs.percentile(value, float(self.metric.cap or 1)) for value in aggregate.values}
        capped = {
            value: f"CASE WHEN {value} > {cap} THEN {cap} ELSE {value} END" for value, cap in caps.items()
        }
        above = " OR ".join(f"{value} > {cap}" for value, cap in caps.items())
        notes = {f"cap{side}": f"MIN({caps[value]})" for side, value in enumerate(aggregate.values)}
        notes["lowered"] = f"COUNT(CASE WHEN {above} THEN 1 END)"
        return replace(aggregate, values=tuple(map(capped.__getitem__, aggregate.values)), notes=notes)

    def teller(self, aggregate: Aggregate, seen: Seen, sample: Sample) -> Callable[[int], str]:
        *caps, lowered = seen.summary.notes.values()
        limits, lowered = [seen.greatest(cap) for cap in caps], seen.total(lowered)
        return lambda test: (
            f"Capped at {' over '.join(formats.number(limit[test], digits=6) for limit in limits)}, which "
            f"{formats.level(self.metric.cap or 1)} of the non-zero values do not exceed. "
            f"That lowered {counted(lowered[test], 'unit')}."
        )


class Cuped(Adjustment):
    name, option = "cuped", "covariate"

    def apply(self, aggregate: Aggregate, needs: Needs) -> Aggregate:
        covariate = self.metric.covariate
        if isinstance(covariate, str):
            known: tuple[str, ...] = (needs.covariate(covariate),)
        else:
            known = measured(self.metric, needs, covariate).values
        covariates = [f"COALESCE({value}, 0)" for value in known]
        if isinstance(covariate, str) or not aggregate.idle_is_zero:
            # Having no history is itself fixed before the test, so it can have a slope of its own.
            covariates.append(f"CASE WHEN {' + '.join(known)} IS NULL THEN 1e0 ELSE 0e0 END")
        return Residuals(
            (*aggregate.values, *covariates),
            idle_is_zero=aggregate.idle_is_zero,
            never_null=aggregate.never_null,
            plain=aggregate,
        )

    def teller(self, aggregate: Aggregate, seen: Seen, sample: Sample) -> Callable[[int], str]:
        was, now = (
            np.nansum(totals.unit_variance, (0, 2))
            for totals in (aggregate.adjusted(sample.moments()), aggregate.totals(sample))
        )
        removed, covariate = np.maximum(share(was - now, was), 0), self.metric.covariate
        source = f'"{covariate}"' if isinstance(covariate, str) else "each unit's events before the test"
        return lambda test: (
            f"Adjusted for {source} (CUPED), which removed {removed[test]:.1%} of the variance."
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Residuals(Aggregate):
    """Every unit's values, with its covariates after them."""

    plain: Aggregate

    @property
    def outcomes(self) -> int:  # type: ignore[override]
        return self.plain.outcomes

    def totals(self, sample: Sample) -> Totals:
        return self.adjusted(sample.moments().cuped(self.outcomes))

    def adjusted(self, moments: Moments) -> Totals:
        return self.plain.adjusted(moments)


def adjustments_of(metric: Metric) -> list[Adjustment]:
    """In the order in which they apply."""
    return [kind(metric) for kind in (Cap, Cuped) if getattr(metric, kind.option) is not None]
