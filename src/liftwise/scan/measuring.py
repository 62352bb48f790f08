"""One metric's totals: overall, before each adjustment, by segment and by day."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from liftwise.core.checks import Check
from liftwise.core.errors import InputError
from liftwise.core.lazy import lazy
from liftwise.core.periods import Window
from liftwise.core.wording import quoted
from liftwise.inference.arrays import Bools, Floats, Ints, divide
from liftwise.inference.dispersion import dispersion
from liftwise.inference.histograms import Histogram
from liftwise.inference.moments import Moments
from liftwise.inference.samples import Sample
from liftwise.inference.totals import Totals
from liftwise.metrics.aggregates import Doubt, Seen
from liftwise.metrics.metric import Metric
from liftwise.scan.cells import Cells, View
from liftwise.scan.recipe import Stage

OTHER_SCALE = 50
LEAST_DAYS = 7  # of rows of totals, for their spread to say anything


class Step(NamedTuple):
    """A cap, CUPED, stratification, or an allowance for days that differ."""

    name: str
    messages: list[str]  # by test
    before: Totals


class Breakdown(NamedTuple):
    """By segment or by day, along the first axis."""

    totals: Totals
    units: Floats  # how many really have the metric: stratified counts are effective ones


@dataclass(frozen=True, kw_only=True)
class MetricTally:
    """One metric in a batch of tests, as (tests, arms)."""

    totals: Totals  # after every adjustment
    steps: tuple[Step, ...]  # in the order applied
    without_extremes: Totals | None  # `totals` less each arm's most extreme unit, where one stands out
    segments: dict[str, Breakdown]  # by column
    timeline: Breakdown | None  # what was known at the end of each day
    enrolled: Floats  # the units whose window has closed
    funnel: list[tuple[str, Floats]]  # its steps, each with the units that reached it
    window: Window | None


class _Model(NamedTuple):
    """Every test's totals under one model, as (days or segments or 1, tests, arms)."""

    unstratified: Totals
    undispersed: Totals
    stages: list[Totals]
    without_extremes: Totals | None
    stands_out: list[bool]
    segments: dict[str, Breakdown]
    timeline: Breakdown | None


class Measured:
    """A metric, worked out for all tests at once. Tests that are not `sound` get no units."""

    def __init__(self, metric: Metric, cells: Cells, sound: Bools) -> None:
        self.metric, self.cells, self.stages = metric, cells, cells.recipe.stages[metric.name]
        self._sound, plain = sound[:, None, None], self.stages[0]
        self._closed = cells.closed(metric.name)
        self._overall = cells.overall.among(self._closed)
        self._enrolled = self._overall.total(cells.counts("enrolled"))[0] * self._sound
        self._stratified = (self._enrolled.any(axis=-1).sum(axis=-1) > 1).tolist()
        # In any cell, not only the current ones: the timeline has the same model throughout.
        misfits = plain.aggregate.misfits(cells.summaries[plain.alias]) & self._closed
        self._misfit = np.bincount(cells.test[misfits], minlength=len(sound)) > 0
        self._models: dict[tuple[bool, bool, bool], _Model] = {}

    def problems(self) -> dict[int, str]:
        """Why some tests' totals are impossible."""
        sample, arms = self._sample(self.stages[0], self._overall).unstratified(), self.cells.arms
        totals = _totals(self.stages[0], sample, misfit=bool(self._misfit.any()))[0]
        if not _objection(totals, [""] * self.cells.width):
            return {}
        found = {test: _objection(totals[test, : len(names)], names) for test, names in enumerate(arms)}
        return {test: f'in metric "{self.metric.name}", {why}' for test, why in found.items() if why}

    def checks(self) -> Iterator[tuple[int, Check]]:
        """Each with the number of its test."""
        doubts = [*self.stages[0].aggregate.doubts(self.metric, self._seen(self.stages[0]))]
        doubts += self._other_scale()
        for stage in self.stages:
            doubts += (
                stage.adjustment.doubts(stage.aggregate, self._sample(stage, self._overall))
                if stage.adjustment
                else ()
            )
        for tests, tell in doubts:
            yield from ((test, tell(test)) for test in np.flatnonzero(tests).tolist())

    def shape(self, test: int) -> Hashable:
        """What the tests of one batch have in common."""
        return *self._key(test), self._model(test).stands_out[test], self._dispersion[test] > 1

    def take(self, tests: Ints, arms: Ints) -> MetricTally:
        """`tests` are of one shape, and `arms` gives the order of each one's arms."""
        first, cells, at = int(tests.flat[0]), self.cells, (tests[..., None], arms)
        model, numbers = self._model(first), tests.ravel().tolist()
        steps = [
            Step(name, [*map(tell, numbers)], before[0, *at])
            for (name, tell), before in zip(self._tellers, model.stages, strict=False)
        ]
        if self._stratified[first]:
            message = "The phases are stratified, so that a drifting baseline cannot bias the result."
            steps.insert(0, Step("stratification", [message] * len(numbers), model.unstratified[0, *at]))
        if self._dispersion[first] > 1:
            told = [
                f"The gap between the arms varies {self._dispersion[test]:.1f} times as much from day to day "
                "as independent units would make it, so the units count for that much less."
                for test in numbers
            ]
            steps.insert(0, Step("dispersion", told, model.undispersed[0, *at]))

        def part(whole: Breakdown, places: int) -> Breakdown:
            return Breakdown(whole.totals[:places, *at], whole.units[:places, *at])

        trimmed, days = model.without_extremes, len(cells.days[first])
        return MetricTally(
            totals=model.stages[-1][0, *at],
            steps=tuple(steps),
            without_extremes=trimmed[0, *at] if trimmed and model.stands_out[first] else None,
            segments={
                by: part(model.segments[by], max(len(names[test]) for test in numbers))
                for by, (names, _) in cells.segments.items()
            },
            timeline=part(model.timeline, days) if model.timeline and days else None,
            enrolled=self._enrolled.sum(axis=-2)[at],
            funnel=[(name, reached[at]) for name, reached in self._details],
            window=window if isinstance(window := self.metric.window, Window) else None,
        )

    @lazy
    def lacking(self) -> Floats:
        """(tests, arms): the units with no value."""
        kept = self._sample(self.stages[0], self._overall).units[0]
        return np.asarray(np.maximum(self._enrolled - kept, 0).sum(axis=-2).round(6))

    def _other_scale(self) -> Iterator[Doubt]:
        """No variant makes every amount fifty times another's, as cents beside dollars are."""
        alias, aggregate, _ = self.stages[0]
        summary, arms = self.cells.summaries[alias], self.cells.arms
        if aggregate.outcomes > 1 or not self.metric.sides[0].column or self.cells.recipe.study.rows.count:
            return
        values = self._overall.merge(summary.moments).pooled(-2)[0, :, 0]
        least = -np.fmax.reduce(self._overall.greatest(-summary.least[:, 0])[0], axis=-2)
        # The least and the mean both, so that one huge order does not do it.
        sizes = np.where((values.count >= 30) & (least > 0), [values.mean[..., 0], least], np.nan)
        ratios = np.fmax.reduce(sizes, axis=-1) / np.fmin.reduce(sizes, axis=-1)

        def tell(test: int) -> Check:
            big, small = (quoted(arms[test][find(sizes[0, test])]) for find in (np.nanargmax, np.nanargmin))
            cause = (
                f'the values of "{self.metric.name}" are {ratios[0, test]:,.0f} times '
                f"as large in arm {big} as in {small}."
            )
            return Check.failure(
                "scale", cause, "Write every arm in the same currency or unit.", metric=self.metric.name
            )

        yield (ratios[0] > OTHER_SCALE) & (ratios[1] > OTHER_SCALE / 10), tell

    def _key(self, test: int) -> tuple[bool, bool, bool]:
        return bool(self._misfit[test]), self._stratified[test], self._by_days[test]

    @lazy
    def _details(self) -> list[tuple[str, Floats]]:
        alias, aggregate, _ = self.stages[0]
        return aggregate.details(
            self.cells.summaries[alias], lambda values: self._summed(values)[0].sum(axis=-2)
        )

    def _summed(self, values: Floats) -> Floats:
        return self._overall.total(np.nan_to_num(values))

    @lazy
    def _daily(self) -> Sample | None:
        """Each day's own rows of totals, where there are days enough."""
        rows, view = self.cells.recipe.study.rows, self.cells.arrivals
        if rows.count and not rows.running and view and view.shape[0] >= LEAST_DAYS:
            return self._sample(self.stages[0], view).unstratified()
        return None

    @lazy
    def _by_days(self) -> list[bool]:
        if self._daily is None:
            return [False] * len(self.cells.tests)
        return list(((self._daily.units > 0).sum(axis=(2, 3)) > 1).sum(axis=0) >= LEAST_DAYS)

    @lazy
    def _between_days(self) -> Stage:
        plain = self.stages[0]
        return plain._replace(aggregate=plain.aggregate.between_days(self._daily)) if self._daily else plain

    @lazy
    def _dispersion(self) -> Floats:
        """For each test, how many times its variance must be widened."""
        if self._daily is None:
            return np.ones(len(self.cells.tests))
        totals, daily = self._between_days.aggregate.totals, self._daily
        together = Sample(daily.units.sum(axis=-1, keepdims=True), daily.measured.pooled(-1))
        variance = divide(totals(together).unit_variance, daily.units[..., 0, :])
        return np.where(self._by_days, dispersion(totals(daily).observed, variance), 1)

    def _model(self, test: int) -> _Model:
        key = self._key(test)
        if key not in self._models:
            self._models[key] = self._measure(*key)
        return self._models[key]

    def _measure(self, misfit: bool, stratified: bool, by_days: bool) -> _Model:
        cells, own = self.cells, [self._between_days] if by_days else self.stages
        final = own[-1]

        def totals(stage: Stage, sample: Sample, *, widened: bool = by_days) -> Totals:
            sample = sample.thinned(self._dispersion[:, None, None]) if widened else sample
            return _totals(stage, sample if stratified else sample.unstratified(), misfit=misfit)

        def breakdown(view: View) -> Breakdown:
            sample = self._sample(final, view)
            return Breakdown(totals(final, sample), sample.units.sum(axis=-2))

        samples, summary = [self._sample(stage, self._overall) for stage in own], cells.summaries[final.alias]
        stages = [totals(stage, sample) for stage, sample in zip(own, samples, strict=True)]
        trimmed, stands_out = None, np.zeros(len(cells.tests), dtype=bool)
        if not (stages[0].is_rate or final.aggregate.ranked or cells.recipe.study.rows.count):
            least = -self._overall.greatest(-summary.least[:, 0])
            most = self._overall.greatest(summary.most[:, 0])
            rest, extremes = samples[-1].without_extremes(least, most)
            trimmed, stands_out = totals(final, rest), ~np.isnan(extremes[0]).all(axis=-1)
        return _Model(
            _totals(own[0], samples[0].unstratified(), misfit=misfit),
            totals(own[0], samples[0], widened=False),
            stages,
            trimmed,
            stands_out.tolist(),
            {by: breakdown(view.among(self._closed)) for by, (_, view) in cells.segments.items()},
            breakdown(days) if (days := cells.timeline(self.metric.name)) else None,
        )

    def _sample(self, stage: Stage, view: View) -> Sample:
        cells, summary = self.cells, self.cells.summaries[stage.alias]
        measured = view.merge(summary.moments)
        enrolled = view.total(cells.counts("enrolled") if summary.units is None else summary.units)
        idle = (
            enrolled - view.total(cells.counts("active")) if summary.units is None else np.zeros(view.shape)
        )
        # A day or a segment can have orders before it has visitors.
        usable = self._sound & (idle >= 0)
        count = np.where(usable, measured.count, 0)
        mean = np.where(usable[..., None], measured.mean, 0)
        measured = Moments(count, mean, np.where(usable[..., None, None], measured.squares, 0))
        if stage.aggregate.sparse:
            return Sample(enrolled * usable, measured)
        everyone = Sample(count + idle * (usable & stage.aggregate.idle_is_zero), measured).everyone()
        sample = Sample(everyone.count, everyone)
        return (
            replace(sample, histogram=self._histogram(stage, view, everyone.count - count))
            if stage.aggregate.ranked
            else sample
        )

    def _histogram(self, stage: Stage, view: View, zeros: Floats) -> Histogram:
        cells = self.cells
        own = cells.floats("histogram") == cells.recipe.histogram(self.metric.name) + view.is_by_segment
        view, whole = view.among(own), self._overall.merge(cells.summaries[stage.alias].moments).pooled(-2)
        buckets, place = np.unique(np.r_[0, cells.floats("bucket")[view.cells]], return_inverse=True)
        least, most = np.full((2, len(buckets)), np.nan)
        np.fmin.at(least, place, np.r_[0, cells.floats("low")[view.cells]])
        np.fmax.at(most, place, np.r_[0, cells.floats("high")[view.cells]])
        counts = view.buckets(cells.counts("tally"), place[1:], len(buckets)) * self._sound[..., None]
        counts[..., place[0]] += zeros
        return Histogram(counts, least, most, whole)

    def _seen(self, stage: Stage) -> Seen:
        cells = self.cells

        def total(values: Floats) -> Floats:
            return np.asarray(self._summed(values).sum(axis=(0, 2, 3)))

        def greatest(values: Floats) -> Floats:
            return np.asarray(np.fmax.reduce(self._overall.greatest(values), axis=(0, 2, 3)))

        several = total(cells.floats("lines")) > [*map(len, cells.arms)]
        shared_rows = several & (greatest(cells.floats("largest")) > 1)
        return Seen(cells.summaries[stage.alias], total, greatest, self._misfit, shared_rows)

    @lazy
    def _tellers(self) -> list[tuple[str, Callable[[int], str]]]:
        return [
            (
                step.name,
                step.teller(stage.aggregate, self._seen(stage), self._sample(stage, self._overall)),
            )
            for stage in self.stages
            if (step := stage.adjustment)
        ]


def _totals(stage: Stage, sample: Sample, *, misfit: bool) -> Totals:
    aggregate = stage.aggregate
    return aggregate.adjusted(sample.moments()) if misfit and aggregate.sparse else aggregate.totals(sample)


def _objection(totals: Totals, arms: tuple[str, ...] | list[str]) -> str | None:
    try:
        totals.validate(arms)
    except InputError as error:
        return str(error)
    return None
