"""A batch of scanned tests, and its views of a metric: before each adjustment, by segment and by day.

A view gives a list of entries for each of the tests at `places`, which are compared together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from liftwise.core.lazy import lazy
from liftwise.inference.arrays import Floats
from liftwise.inference.comparison import Comparison
from liftwise.inference.joint_comparison import recompare
from liftwise.inference.pooling import pooled_lifts
from liftwise.inference.priors import LiftPrior
from liftwise.results import schema
from liftwise.results.findings import Findings
from liftwise.results.records import figure_records, full_records
from liftwise.scan.measuring import Breakdown
from liftwise.scan.tally import Tally


@dataclass(frozen=True, eq=False)
class Batch:
    """Tests of one shape: what was scanned, and what was found."""

    tally: Tally
    found: Findings
    versions: Sequence[dict[str, Any]] = ()
    timeline_shown: bool = True
    time_zone: str | None = None  # of its days, where the rows have times

    @lazy
    def numbers(self) -> dict[str, int]:
        """Each metric's place, by its name."""
        return {name: number for number, name in enumerate(self.tally.metrics)}

    def records(self, place: int | None, *, charts: bool) -> list[schema.Test]:
        """Of one test or of all, with their names, their versions and the views that apply."""
        records = full_records(self.found, () if place is None else (place,), charts=charts)
        places = list(range(len(records))) if place is None else [place]
        for at, record in zip(places, records, strict=True):
            record["name"] = self.tally.names[at]
            record["ledger"], record["ledger_bounds"] = self.ledger(at), self.tally.ledger.bounds
            record["time_zone"] = self.time_zone
            if self.versions:
                record["versions"] = list(self.versions)
        for metric, number in self.numbers.items():
            for record in records if (window := self.tally.metrics[metric].window) else ():
                record["metrics"][number]["window"] = str(window)
            for view in self.adjustments, self.segments, self.timeline, self.steps:
                for record, entries in zip(records, view(places, metric), strict=False):
                    if entries:
                        record["metrics"][number][view.__name__] = entries  # type: ignore[literal-required]
        return records

    def adjustments(self, places: list[int], metric: str) -> list[list[schema.Adjustment]]:
        like, entries = self._comparison(metric), [list[schema.Adjustment]() for _ in places]
        for name, messages, before in self.tally.metrics[metric].steps:
            # A prior that suits the adjusted totals need not suit these.
            prior = like.prior if before.kind == like.totals.kind else None
            figures = figure_records(recompare(like, before[places], prior), self.found.names[places])
            for own, place, arms in zip(entries, places, figures, strict=True):
                own.append({"name": name, "message": messages[place], "arms": arms})
        return entries

    def segments(self, places: list[int], metric: str) -> list[list[schema.Segment]]:
        like, entries = self._comparison(metric), [list[schema.Segment]() for _ in places]
        # Pooling is itself a prior on lift, and two would shrink twice.
        prior = None if isinstance(like.prior, LiftPrior) else like.prior
        views = sum(len(each.segments) for each in self.tally.metrics.values())
        for by, segments in self.tally.metrics[metric].segments.items():
            totals, units = _tests_first(segments, places)
            if not units.size:
                continue
            comparison = recompare(like, totals, prior)
            pooled = pooled_lifts(comparison, views=views)._asdict()
            figures = self._rows(places, comparison, units, **pooled)
            for own, place, rows in zip(entries, places, figures, strict=True):
                labelled = zip(self.tally.segments[by][place], rows, strict=False)  # the rest are padding
                own += ({"by": by, "segment": label, "arms": arms} for label, arms in labelled)
        return entries

    def timeline(self, places: list[int], metric: str) -> list[list[schema.Day]]:
        like, days = self._comparison(metric), self.tally.metrics[metric].timeline
        if days is None or not self.timeline_shown:
            return []
        version = next((each["number"] for each in self.versions if each["current"]), None)
        totals, units = _tests_first(days, places)
        decides = self.numbers[metric] == self.found.case.deciding
        actions = self.found.daily_actions[:, places].T if decides else np.full(units.shape[:2], None)
        figures = self._rows(places, recompare(like, totals, like.prior), units)
        return [
            [
                {"day": day.isoformat(), "version": version, "action": action, "arms": arms}
                for day, action, arms in zip(self.tally.days[place], daily, rows, strict=True)
            ]
            for place, daily, rows in zip(places, actions.tolist(), figures, strict=True)
        ]

    def steps(self, places: list[int], metric: str) -> list[list[schema.Step]]:
        own, entries = self.tally.metrics[metric], [list[schema.Step]() for _ in places]
        before = own.enrolled
        for name, reached in own.funnel:
            for steps, place in zip(entries, places, strict=True):
                figures = (each[place].tolist() for each in (own.enrolled, reached, before))
                arms = [*map(_reached, self.found.case.names((place,)), *figures)]
                steps.append({"name": name, "arms": arms})
            before = reached
        return entries

    def ledger(self, place: int) -> list[Any]:
        return self.tally.ledger.records(self.tally.numbers[place], self.found.case.names((place,)))

    def _comparison(self, metric: str) -> Comparison:
        return self.found.metrics[self.numbers[metric]].comparison

    def _rows(
        self, places: list[int], comparison: Comparison, units: Floats, **more: Floats
    ) -> Iterator[list[list[schema.ArmFigures]]]:
        """For each test, the arms' figures in each segment or on each day."""
        rows = figure_records(comparison, self.found.names[places, None], units=units, **more)
        length = units.shape[1]
        return (rows[start : start + length] for start in range(0, len(rows), length))


def _reached(arm: str, units: float, some: float, earlier: float) -> schema.Reached:
    rate, onward = (some / whole if whole else None for whole in (units, earlier))
    return {"arm": arm, "units": units, "reached": some, "rate": rate, "of_previous": onward}


def _tests_first(whole: Breakdown, places: list[int]) -> Breakdown:
    def taken(values: Floats) -> Floats:
        return values.swapaxes(0, 1)[places]

    return Breakdown(whole.totals.map(taken), taken(whole.units))
