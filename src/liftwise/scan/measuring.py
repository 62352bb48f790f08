"""One metric's totals in every test: overall, before each adjustment, by segment and by day."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from liftwise.core import formats
from liftwise.core.checks import Check
from liftwise.core.errors import InputError
from liftwise.core.lazy import lazy
from liftwise.inference.arrays import Bools, Floats
from liftwise.inference.moments import Moments, share
from liftwise.inference.samples import Sample
from liftwise.inference.totals import Totals
from liftwise.metrics.metric import Metric, Ratio, Revenue
from liftwise.scan import metric_checks
from liftwise.scan.cells import Cells, View
from liftwise.scan.findings import counted
from liftwise.scan.query import KEPT
from liftwise.scan.series import Series
from liftwise.scan.tally import Adjustment, MetricTally


@dataclass(frozen=True)
class _Batch:
    """Totals of shape (days or segments or 1, tests, arms), under one model."""

    unadjusted: Totals
    stages: list[Totals]
    without_extremes: Totals | None
    extremes: Floats | None
    segments: dict[str, Totals]
    timeline: Totals | None
    segment_units: dict[str, Floats]
    daily_units: Floats | None


class Measured:
    """A metric, worked out for all tests at once. Tests that are not `sound` get no units."""

    def __init__(self, metric: Metric, cells: Cells, sound: Bools) -> None:
        self.metric, self.cells, self.study = metric, cells, cells.plan.study
        self.stages = cells.plan.series[metric.name]
        self._sound = sound[:, None, None]
        self._moments = {series.name: cells.moments(series) for series in self.stages}
        enrolled = cells.overall.total(cells.counts("enrolled")) * self._sound
        self._stratified = (enrolled[0].any(axis=-1).sum(axis=-1) > 1).tolist()
        self._units = self._sample(self.stages[0], cells.overall).units[0].sum(axis=-2)
        self._left_out = np.maximum(enrolled[0].sum(axis=-2) - self._units, 0)
        self._refunded = np.zeros(len(sound), dtype=bool)
        if self.stages[0].kind == "revenue":
            # In any cell, not only the current ones: the timeline has the same model throughout.
            negative = (cells.floats(f"{self.stages[0].name}_min0") < 0) & (cells.status == KEPT)
            self._refunded[cells.test[negative]] = not self.study.rows.count
        self._batches: dict[tuple[bool, bool], _Batch] = {}

    def problems(self) -> dict[int, str]:
        """Why some tests' totals are impossible."""
        series, arms = self.stages[0], self.cells.arms
        sample = self._sample(series, self.cells.overall).unstratified()
        totals = self._totals(series, sample, refunded=bool(self._refunded.any()))[0]
        if not _objection(totals, [""] * self.cells.width):
            return {}
        found = {test: _objection(totals[test, : len(names)], names) for test, names in enumerate(arms)}
        return {test: f'in metric "{self.metric.name}", {why}' for test, why in found.items() if why}

    def tally(self, test: int) -> MetricTally:
        cells, arms = self.cells, slice(len(self.cells.arms[test]))
        batch, at = self._batch(test), (0, test, arms)
        adjustments = []
        if self._stratified[test]:
            message = "The phases are stratified, so that a drifting baseline cannot bias the result."
            adjustments.append(Adjustment("stratification", message, batch.unadjusted[at]))
        for series, before in zip(self.stages[1:], batch.stages, strict=False):
            message = self._cap_message(test) if series.stage == "cap" else self._cuped_message(test)
            adjustments.append(Adjustment(series.stage, message, before[at]))
        stands_out = batch.extremes is not None and not np.isnan(batch.extremes[at]).all()
        segments = {by: (slice(len(names[test])), test, arms) for by, (names, _) in cells.segments.items()}
        days = slice(len(cells.days[test])), test, arms
        return MetricTally(
            totals=batch.stages[-1][at],
            units=self._units[test, arms],
            adjustments=tuple(adjustments),
            without_extremes=batch.without_extremes[at] if stands_out and batch.without_extremes else None,
            segments={by: batch.segments[by][part] for by, part in segments.items()},
            segment_units={by: batch.segment_units[by][part] for by, part in segments.items()},
            timeline=batch.timeline[days] if batch.timeline and cells.days[test] else None,
            daily_units=None if batch.daily_units is None else batch.daily_units[days],
        )

    def checks(self) -> Iterator[tuple[int, Check]]:
        """Each with the number of its test."""
        name = self.metric.name
        message = f'Some units have a negative "{name}", so it is analysed as numeric, not as revenue.'
        for test in np.flatnonzero(self._refunded).tolist():
            yield test, Check("negative revenue", "warn", message)
        yield from metric_checks.empty_cells(self.metric, self.cells, self._units, self._left_out)
        yield from metric_checks.doubts(self.metric, self.cells)

    def _batch(self, test: int) -> _Batch:
        model = bool(self._refunded[test]), self._stratified[test]
        if model not in self._batches:
            self._batches[model] = self._measure(*model)
        return self._batches[model]

    def _measure(self, refunded: bool, stratified: bool) -> _Batch:
        cells, final = self.cells, self.stages[-1]

        def totals(series: Series, sample: Sample) -> Totals:
            return self._totals(series, sample if stratified else sample.unstratified(), refunded=refunded)

        samples = [self._sample(series, cells.overall) for series in self.stages]
        trimmed = extremes = None
        if self.metric.kind != "binary" and not self.study.rows.count:
            least = -cells.overall.greatest(-cells.floats(f"{final.name}_min0"))
            most = cells.overall.greatest(cells.floats(f"{final.name}_max0"))
            trimmed, extremes = samples[-1].without_extremes(least, most)
        segments = {by: self._sample(final, view) for by, (_, view) in cells.segments.items()}
        timeline = self._sample(final, cells.timeline) if cells.timeline else None
        return _Batch(
            self._totals(self.stages[0], samples[0].unstratified(), refunded=refunded),
            [totals(series, sample) for series, sample in zip(self.stages, samples, strict=True)],
            totals(final, trimmed) if trimmed else None,
            extremes,
            {by: totals(final, sample) for by, sample in segments.items()},
            totals(final, timeline) if timeline else None,
            {by: sample.units.sum(axis=-2) for by, sample in segments.items()},
            timeline.units.sum(axis=-2) if timeline else None,
        )

    def _sample(self, series: Series, view: View) -> Sample:
        cells, measured = self.cells, view.merge(self._moments[series.name])
        enrolled = view.total(cells.counts(f"{series.name}_units" if series.units else "enrolled"))
        idle = np.zeros(view.shape) if series.units else enrolled - view.total(cells.counts("active"))
        # A day or a segment can have orders before it has visitors.
        usable = self._sound & (idle >= 0)
        count = np.where(usable, measured.count, 0)
        mean = np.where(usable[..., None], measured.mean, 0)
        measured = Moments(count, mean, np.where(usable[..., None, None], measured.squares, 0))
        if series.kind in ("binary", "revenue"):
            return Sample(enrolled * usable, measured)
        everyone = Sample(count + idle * (usable & series.idle_is_zero), measured).everyone()
        return Sample(everyone.count, everyone)

    def _totals(self, series: Series, sample: Sample, *, refunded: bool) -> Totals:
        metric, of_totals = self.metric, bool(self.study.rows.count)
        if series.kind == "binary":
            return sample.to_binary()
        if series.kind == "revenue" and not refunded:
            assert isinstance(metric, Revenue)
            if of_totals and not isinstance(metric.cv, str):
                return sample.to_revenue(metric.cv)
            return sample.to_revenue(sample.spend_cv(guarded=not of_totals))
        moments = sample.moments().cuped(series.outcomes) if series.stage == "cuped" else sample.moments()
        if series.kind != "ratio":
            return moments.to_numeric()
        return moments.to_ratio(
            correlated=not (of_totals and isinstance(metric, Ratio) and metric.correlation is None)
        )

    @lazy
    def _caps(self) -> tuple[list[Floats], Floats]:
        """For each test, each side's cap, and how many units are above one."""
        cells, caps = self.cells, self.cells.plan.caps[self.metric.name]
        limits = [cells.greatest(cap.name) for cap in caps]
        return limits, cells.by_test(f"{caps[0].name}_touched", KEPT)

    def _cap_message(self, test: int) -> str:
        limits, touched = self._caps
        assert self.metric.cap
        values = " over ".join(formats.number(limit[test], digits=6) for limit in limits)
        return (
            f"Capped at {values}, which {formats.level(self.metric.cap)} of the non-zero values "
            f"do not exceed. That lowered {counted(touched[test], 'unit')}."
        )

    @lazy
    def _variance_left(self) -> Floats:
        """For each test, the variance of its arms after CUPED, over that before."""
        series = self.stages[-1]
        moments = self._sample(series, self.cells.overall).moments()
        was, now = (
            np.nansum(
                (part.to_ratio() if series.kind == "ratio" else part.to_numeric()).unit_variance, (0, 2)
            )
            for part in (moments, moments.cuped(series.outcomes))
        )
        return 1 + share(now - was, was)

    def _cuped_message(self, test: int) -> str:
        covariate = self.metric.covariate
        source = f'"{covariate}"' if isinstance(covariate, str) else "each unit's events before the test"
        removed = max(1 - self._variance_left[test], 0)
        return f"Adjusted for {source} (CUPED), which removed {removed:.1%} of the variance."


def _objection(totals: Totals, arms: tuple[str, ...] | list[str]) -> str | None:
    try:
        totals.validate(arms)
    except InputError as error:
        return str(error)
    return None
