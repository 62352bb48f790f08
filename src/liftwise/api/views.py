"""Further views of a metric, as records: before each adjustment, by segment and by day."""

import numpy as np

from liftwise.api.batches import Batch, Test
from liftwise.api.exports import Record
from liftwise.api.records import figure_records
from liftwise.api.result import Result
from liftwise.decisions.case import recompare
from liftwise.inference.pooling import pooled_lifts
from liftwise.inference.priors import LiftPrior

POOLED_FIELDS = ("pooled_lift", "pooled_lift_low", "pooled_lift_high")


def with_views(record: Record, batch: Batch, place: int) -> Record:
    """The record of one test of a batch, given its name, its versions and each view that applies."""
    record["name"] = batch.tests[place].tally.name
    if batch.terms.versions:
        record["versions"] = list(batch.terms.versions)
    for metric in record["metrics"]:
        for view in adjustments, segments, timeline:
            if entries := view(batch, place, metric["name"]):
                metric[view.__name__] = entries
    return record


def adjustments(batch: Batch, place: int, metric: str) -> list[Record]:
    test, like = _test_and_result(batch, place, metric)
    tally, comparison = test.tally.metrics[metric], like.case.comparison
    entries = []
    for step in tally.adjustments:
        # A prior that suits the adjusted totals need not suit these.
        prior = comparison.prior if step.before.kind == tally.totals.kind else None
        (arms,) = figure_records(recompare(comparison, step.before[..., test.order], prior), test.arms)
        entries.append({"name": step.name, "message": step.message, "arms": arms})
    return entries


def segments(batch: Batch, place: int, metric: str) -> list[Record]:
    test, like = _test_and_result(batch, place, metric)
    entries = []
    tally = test.tally.metrics[metric]
    for by, totals in tally.segments.items():
        prior = like.case.comparison.prior
        # Pooling is itself a prior on lift, and two would shrink twice.
        prior = None if isinstance(prior, LiftPrior) else prior
        comparison = recompare(like.case.comparison, totals[..., test.order], prior)
        pooled = dict(zip(POOLED_FIELDS, pooled_lifts(comparison), strict=True))
        figures = figure_records(
            comparison, test.arms, units=tally.segment_units[by][:, test.order], **pooled
        )
        for label, arms in zip(test.tally.segments[by], figures, strict=True):
            entries.append({"by": by, "segment": label, "arms": arms})
    return entries


def timeline(batch: Batch, place: int, metric: str) -> list[Record]:
    test, like = _test_and_result(batch, place, metric)
    tally, days = test.tally.metrics[metric], test.tally.days
    totals, units = tally.timeline, tally.daily_units
    if totals is None or units is None:
        return []
    comparison = recompare(like.case.comparison, totals[..., test.order], like.case.comparison.prior)
    actions = like[place].daily_actions if metric == batch.primary else np.full(len(days), None)
    version = next((each["number"] for each in batch.terms.versions if each["current"]), None)
    figures = figure_records(comparison, test.arms, units=units[:, test.order])
    return [
        {"day": day.isoformat(), "version": version, "action": action, "arms": arms}
        for day, action, arms in zip(days, actions.tolist(), figures, strict=True)
    ]


def _test_and_result(batch: Batch, place: int, metric: str) -> tuple[Test, Result]:
    return batch.tests[place], batch.results[metric]
