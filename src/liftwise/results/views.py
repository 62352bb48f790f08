"""Further views of a metric, as records: before each adjustment, by segment and by day.

Each view gives a list of entries for each of the tests at `places` in a batch, which are compared together.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from liftwise.api.batches import Batch
from liftwise.decisions.case import recompare
from liftwise.inference.arrays import Floats
from liftwise.inference.comparison import Comparison
from liftwise.inference.pooling import pooled_lifts
from liftwise.inference.priors import LiftPrior
from liftwise.inference.totals import Totals
from liftwise.results.exports import Record
from liftwise.results.records import figure_records

POOLED_FIELDS = ("pooled_lift", "pooled_lift_low", "pooled_lift_high")

Entries = dict[int, list[Record]]  # by place


def with_views(records: list[Record], batch: Batch, places: Sequence[int]) -> list[Record]:
    """The records of some tests of a batch, each given its name, its versions and the views that apply."""
    by_place = dict(zip(places, records, strict=True))
    for place, record in by_place.items():
        record["name"] = batch.tests[place].tally.name
        if batch.terms.versions:
            record["versions"] = list(batch.terms.versions)
    for number, metric in enumerate(batch.results):
        for view in adjustments, segments, timeline:
            for place, entries in view(batch, places, metric).items():
                by_place[place]["metrics"][number][view.__name__] = entries
    return records


def adjustments(batch: Batch, places: Sequence[int], metric: str) -> Entries:
    like, entries = batch.results[metric].case.comparison, Entries()
    for steps in zip(
        *(batch.tests[place].tally.metrics[metric].adjustments for place in places), strict=True
    ):
        by_place = dict(zip(places, steps, strict=True))
        for group, totals in _stacks(batch, {place: step.before for place, step in by_place.items()}):
            # A prior that suits the adjusted totals need not suit these.
            comparison = recompare(like, totals, like.prior if totals.kind == like.totals.kind else None)
            figures = figure_records(comparison, [batch.tests[place].arms for place in group])
            for place, arms in zip(group, figures, strict=True):
                step = by_place[place]
                entries.setdefault(place, []).append(
                    {"name": step.name, "message": step.message, "arms": arms}
                )
    return entries


def segments(batch: Batch, places: Sequence[int], metric: str) -> Entries:
    like, entries = batch.results[metric].case.comparison, Entries()
    # Pooling is itself a prior on lift, and two would shrink twice.
    prior = None if isinstance(like.prior, LiftPrior) else like.prior
    tallies = {place: batch.tests[place].tally.metrics[metric] for place in places}
    for by in dict.fromkeys(by for tally in tallies.values() for by in tally.segments):
        parts = {place: tally.segments[by] for place, tally in tallies.items() if by in tally.segments}
        for group, totals in _stacks(batch, parts):
            comparison = recompare(like, totals, prior)
            pooled = dict(zip(POOLED_FIELDS, pooled_lifts(comparison), strict=True))
            units = [tallies[place].segment_units[by] for place in group]
            figures = _rows(batch, group, comparison, units, **pooled)
            for place in group:
                labels = batch.tests[place].tally.segments[by]
                rows = [{"by": by, "segment": label, "arms": next(figures)} for label in labels]
                entries.setdefault(place, []).extend(rows)
    return entries


def timeline(batch: Batch, places: Sequence[int], metric: str) -> Entries:
    result, entries = batch.results[metric], Entries()
    like = result.case.comparison
    version = next((each["number"] for each in batch.terms.versions if each["current"]), None)
    tallies = {place: batch.tests[place].tally.metrics[metric] for place in places}
    parts = {place: tally.timeline for place, tally in tallies.items() if tally.timeline is not None}
    for group, totals in _stacks(batch, parts):
        units = [tallies[place].daily_units for place in group]
        figures = _rows(batch, group, recompare(like, totals, like.prior), units)
        for place in group:
            days = batch.tests[place].tally.days
            actions = result[place].daily_actions.tolist() if metric == batch.primary else [None] * len(days)
            entries[place] = [
                {"day": day.isoformat(), "version": version, "action": action, "arms": next(figures)}
                for day, action in zip(days, actions, strict=True)
            ]
    return entries


def _stacks(batch: Batch, parts: Mapping[int, Totals]) -> Iterator[tuple[list[int], Totals]]:
    """Each group of places whose totals are alike, and those as (tests, ..., arms) with the control first."""
    alike = defaultdict(list)
    for place, totals in parts.items():
        alike[totals.layout].append(place)
    for group in alike.values():
        yield group, Totals.stack([parts[place] for place in group])[..., batch.tests[0].order]


def _rows(
    batch: Batch, group: list[int], comparison: Comparison, units: Sequence[Floats | None], **more: Floats
) -> Iterator[list[Record]]:
    """The arms' figures for each segment or day, one test after another."""
    names = [[batch.tests[place].arms] for place in group]
    return iter(figure_records(comparison, names, units=np.array(units)[..., batch.tests[0].order], **more))
