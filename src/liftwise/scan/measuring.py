"""One metric's totals: overall, before each adjustment, by segment and by day."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaln

from liftwise.core import formats
from liftwise.core.checks import Check
from liftwise.core.errors import InputError
from liftwise.core.lazy import lazy
from liftwise.core.wording import counted
from liftwise.inference.arrays import Bools, Floats, Ints
from liftwise.inference.moments import Moments
from liftwise.inference.samples import Sample
from liftwise.inference.totals import Totals
from liftwise.metrics.aggregates import Seen
from liftwise.metrics.metric import Metric
from liftwise.scan.cells import Cells, View
from liftwise.scan.query import KEPT
from liftwise.scan.recipe import Stage

UNEVEN = 1_000  # a Bayes factor, so that it is safe at every look


class Step(NamedTuple):
    """A cap, CUPED or stratification."""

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


class _Model(NamedTuple):
    """Every test's totals under one model, as (days or segments or 1, tests, arms)."""

    unstratified: Totals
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
        self._enrolled = cells.overall.total(cells.counts("enrolled"))[0] * self._sound
        self._stratified = (self._enrolled.any(axis=-1).sum(axis=-1) > 1).tolist()
        # In any cell, not only the current ones: the timeline has the same model throughout.
        misfits = plain.aggregate.misfits(cells.summaries[plain.alias]) & (cells.status == KEPT)
        self._misfit = np.bincount(cells.test[misfits], minlength=len(sound)) > 0
        self._models: dict[tuple[bool, bool], _Model] = {}

    def problems(self) -> dict[int, str]:
        """Why some tests' totals are impossible."""
        sample, arms = self._sample(self.stages[0], self.cells.overall).unstratified(), self.cells.arms
        totals = _totals(self.stages[0], sample, misfit=bool(self._misfit.any()))[0]
        if not _objection(totals, [""] * self.cells.width):
            return {}
        found = {test: _objection(totals[test, : len(names)], names) for test, names in enumerate(arms)}
        return {test: f'in metric "{self.metric.name}", {why}' for test, why in found.items() if why}

    def checks(self) -> Iterator[tuple[int, Check]]:
        """Each with the number of its test."""
        yield from self._empty_cells()
        for tests, tell in self.stages[0].aggregate.doubts(self.metric, self._seen(self.stages[0])):
            yield from ((test, tell(test)) for test in np.flatnonzero(tests).tolist())

    def shape(self, test: int) -> Hashable:
        """What the tests of one batch have in common."""
        return self._misfit[test], self._stratified[test], self._model(test).stands_out[test]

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
        )

    def _model(self, test: int) -> _Model:
        key = bool(self._misfit[test]), self._stratified[test]
        if key not in self._models:
            self._models[key] = self._measure(*key)
        return self._models[key]

    def _measure(self, misfit: bool, stratified: bool) -> _Model:
        cells, final = self.cells, self.stages[-1]

        def totals(stage: Stage, sample: Sample) -> Totals:
            return _totals(stage, sample if stratified else sample.unstratified(), misfit=misfit)

        def breakdown(view: View) -> Breakdown:
            sample = self._sample(final, view)
            return Breakdown(totals(final, sample), sample.units.sum(axis=-2))

        samples, summary = (
            [self._sample(stage, cells.overall) for stage in self.stages],
            cells.summaries[final.alias],
        )
        stages = [totals(stage, sample) for stage, sample in zip(self.stages, samples, strict=True)]
        trimmed, stands_out = None, np.zeros(len(cells.tests), dtype=bool)
        if not (stages[0].is_rate or cells.recipe.study.rows.count):
            least, most = (
                -cells.overall.greatest(-summary.least[:, 0]),
                cells.overall.greatest(summary.most[:, 0]),
            )
            rest, extremes = samples[-1].without_extremes(least, most)
            trimmed, stands_out = totals(final, rest), ~np.isnan(extremes[0]).all(axis=-1)
        return _Model(
            _totals(self.stages[0], samples[0].unstratified(), misfit=misfit),
            stages,
            trimmed,
            stands_out.tolist(),
            {by: breakdown(view) for by, (_, view) in cells.segments.items()},
            breakdown(cells.timeline) if cells.timeline else None,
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
        return Sample(everyone.count, everyone)

    def _seen(self, stage: Stage) -> Seen:
        cells = self.cells
        several = cells.by_test("lines", KEPT) > [*map(len, cells.arms)]
        shared_rows = several & (cells.greatest(cells.floats("largest")) > 1)
        return Seen(cells.summaries[stage.alias], cells.total, cells.greatest, self._misfit, shared_rows)

    @lazy
    def _tellers(self) -> list[tuple[str, Callable[[int], str]]]:
        return [
            (
                step.name,
                step.teller(stage.aggregate, self._seen(stage), self._sample(stage, self.cells.overall)),
            )
            for stage in self.stages
            if (step := stage.adjustment)
        ]

    def _empty_cells(self) -> Iterator[tuple[int, Check]]:
        """Who has no value."""
        kept = self._sample(self.stages[0], self.cells.overall).units[0].sum(axis=-2)
        lost = np.maximum(self._enrolled.sum(axis=-2) - kept, 0)
        of_totals = bool(self.cells.recipe.study.rows.count)
        # A share lost for each arm, against one for all, with flat priors.
        evidence = betaln(1 + lost, 1 + kept).sum(axis=-1) - betaln(
            1 + lost.sum(axis=-1), 1 + kept.sum(axis=-1)
        )
        for test in np.flatnonzero(lost.sum(axis=-1) > 0.5).tolist():
            why = "in rows with an empty cell" if of_totals else "with no value"
            message = f'Left out of "{self.metric.name}": {counted(lost[test].sum(), "unit")} {why} for it.'
            if evidence[test] > np.log(UNEVEN) and not of_totals:  # whole rows are not lost independently
                shares = lost[test] / (lost[test] + kept[test])
                most, least = (
                    f'{formats.percent(shares[arm])} of arm "{self.cells.arms[test][arm]}"'
                    for arm in (np.nanargmax(shares), np.nanargmin(shares))
                )
                message += (
                    f" That is {most} but {least}, so the units left are not alike, "
                    "and a difference in this metric may come from that alone."
                )
            yield test, Check("empty cells", "warn", message)


def _totals(stage: Stage, sample: Sample, *, misfit: bool) -> Totals:
    aggregate = stage.aggregate
    return aggregate.adjusted(sample.moments()) if misfit and aggregate.sparse else aggregate.totals(sample)


def _objection(totals: Totals, arms: tuple[str, ...] | list[str]) -> str | None:
    try:
        totals.validate(arms)
    except InputError as error:
        return str(error)
    return None
