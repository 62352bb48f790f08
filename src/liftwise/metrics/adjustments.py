"""A metric's aggregate as it is measured, and again after each adjustment that reduces its noise."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import ClassVar

import numpy as np

from liftwise.core import formats
from liftwise.core.checks import Check
from liftwise.core.messages import Option
from liftwise.core.wording import counted, joined, quoted
from liftwise.inference.moments import Moments, share
from liftwise.inference.samples import Sample
from liftwise.inference.totals import Totals
from liftwise.metrics.aggregates import Aggregate, Doubt, Needs, Read, Seen
from liftwise.metrics.metric import Metric
from liftwise.metrics.ratio import Pairs

IMBALANCE = 3e-5  # how unlikely, at one look, covariates' means must be to fail the test


def measured(metric: Metric, needs: Needs, before: timedelta | None = None) -> Aggregate:
    """Per anything finer than the unit, a metric is a ratio: it is the units that are independent."""
    side = metric.sides[0]
    if side.per is None or side.per in needs.ids:
        return metric.of_units(needs, before)
    sessions = needs.sum(
        Read("visit", None, side.selection._replace(event=None, where=None), per=side.per, before=before)
    )
    return Pairs((side.session_total(needs, before), sessions))


@dataclass(frozen=True)
class Adjustment(ABC):
    name: ClassVar[str]  # in results
    metric: Metric

    @abstractmethod
    def apply(self, aggregate: Aggregate, needs: Needs) -> Aggregate: ...

    @abstractmethod
    def teller(self, aggregate: Aggregate, seen: Seen, sample: Sample) -> Callable[[int], str]:
        """What it did to each test, given the aggregate that it made."""

    def doubts(self, aggregate: Aggregate, sample: Sample) -> Iterator[Doubt]:
        return iter(())


class Cap(Adjustment):
    """Winsorising, at percentiles of the non-zero values or at fixed ones."""

    name = "cap"

    def apply(self, aggregate: Aggregate, needs: Needs) -> Aggregate:
        values, notes, name = list(aggregate.values), {}, self.metric.name
        for end, beyond, level, fixed in self._ends:
            moved = []
            for side, value in enumerate(aggregate.values):
                limit = needs.percentile(value, level, name) if level else f"CAST({fixed!r} AS DOUBLE)"
                # A percentile of the non-zero values says nothing of zeros, which idle units have too.
                moved.append(f"({value} {beyond} {limit}{f' AND {value} <> 0' if level else ''})")
                values[side] = f"CASE WHEN {moved[-1]} THEN {limit} ELSE {values[side]} END"
                notes[f"{end}{side}"] = f"MIN({limit})"
            notes[end] = f"COUNT(CASE WHEN {' OR '.join(moved)} THEN 1 END)"
        return replace(aggregate, values=tuple(values), notes=notes)

    def teller(self, aggregate: Aggregate, seen: Seen, sample: Sample) -> Callable[[int], str]:
        notes, sides = seen.summary.notes, range(len(aggregate.values))
        limits = {end: [seen.greatest(notes[f"{end}{side}"]) for side in sides] for end, *_ in self._ends}
        moved = {end: seen.total(notes[end]) for end in limits}

        def tell(test: int, end: str, level: float | None) -> str:
            at = " over ".join(formats.number(limit[test], digits=6) for limit in limits[end])
            which = f", which {formats.level(level)} of the non-zero values do not exceed" if level else ""
            opening, verb = ("Capped", "lowered") if end == "cap" else ("Floored", "raised")
            return f"{opening} at {at}{which}. That {verb} {counted(moved[end][test], 'unit')}."

        return lambda test: " ".join(tell(test, end, level) for end, _, level, _ in self._ends)

    @property
    def _ends(self) -> list[tuple[str, str, float | None, float]]:
        """Each end that is bounded: its name, what lies beyond it, and its percentile or else its value."""
        metric = self.metric
        given = ("cap", ">", metric.cap, metric.cap_at), ("floor", "<", metric.floor, metric.floor_at)
        return [
            (end, beyond, p and float(p), float(at or 0))
            for end, beyond, p, at in given
            if p or at is not None
        ]


class Cuped(Adjustment):
    """One regression on all the covariates. A text column enters as indicators: post-stratification."""

    name = "cuped"

    def apply(self, aggregate: Aggregate, needs: Needs) -> Aggregate:
        values, exclusive = list(aggregate.values), []
        for covariate in self.metric.covariates:
            if isinstance(covariate, str) and covariate in needs.levels:
                exclusive.append(range(len(values), len(values) + len(needs.levels[covariate])))
                values += (needs.covariate(covariate, level) for level in needs.levels[covariate])
                continue
            if isinstance(covariate, str):
                known: tuple[str, ...] = (needs.covariate(covariate),)
            else:
                known = measured(self.metric, needs, covariate).values
            values += (f"COALESCE({value}, 0)" for value in known)
            # Having no history is itself fixed before the test, so it can have a slope of its own.
            if isinstance(covariate, str) or not aggregate.idle_is_zero:
                values.append(f"CASE WHEN {' + '.join(known)} IS NULL THEN 1e0 ELSE 0e0 END")
            elif isinstance(self.metric.covariate, tuple):
                values.append(f"CASE WHEN {known[-1]} <> 0 THEN 1e0 ELSE 0e0 END")
        return Residuals(
            tuple(values),
            idle_is_zero=aggregate.idle_is_zero,
            never_null=aggregate.never_null,
            exclusive=exclusive,
            plain=aggregate,
        )

    def teller(self, aggregate: Aggregate, seen: Seen, sample: Sample) -> Callable[[int], str]:
        was, now = (
            np.nansum(totals.unit_variance, (0, 2))
            for totals in (aggregate.adjusted(sample.moments()), aggregate.totals(sample))
        )
        removed = np.maximum(share(was - now, was), 0)
        return lambda test: (
            f"Adjusted for {self._sources} (CUPED), which removed {removed[test]:.1%} of the variance."
        )

    def doubts(self, aggregate: Aggregate, sample: Sample) -> Iterator[Doubt]:
        """Randomisation promises equal covariates, unless the test decides which units have a value."""
        check = Check.failure(
            "covariate balance",
            f'the arms differ, by more than chance, in what "{self.metric.name}" is adjusted for: '
            f"{self._sources}.",
            "If the test can change that, adjusting for it hides the effect: take it from before the first "
            "exposure, or drop the ",
            Option("covariate"),
            ". If not, the arms were not alike to begin with.",
            metric=self.metric.name,
        )
        if aggregate.idle_is_zero and len(aggregate.values) > aggregate.outcomes:
            chance = sample.moments().balance()[0, :, aggregate.outcomes :]
            yield chance.min(axis=-1) < IMBALANCE / chance.shape[-1], lambda _: check

    @property
    def _sources(self) -> str:
        past = "each unit's events before the test"
        sources = (quoted(each) if isinstance(each, str) else past for each in self.metric.covariates)
        return joined([*dict.fromkeys(sources)])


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
    return [kind(metric) for kind, wanted in ((Cap, metric.is_bounded), (Cuped, metric.covariate)) if wanted]
