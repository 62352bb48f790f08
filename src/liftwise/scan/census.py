"""A count of each table's events by the hour, before any join: how many there are, and how far they reach."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sqlglot import exp, select

from liftwise.inference.arrays import Floats
from liftwise.scan.reading import CENSUS, WEIGHT, Reader, microseconds
from liftwise.scan.recipe import Feed
from liftwise.scan.steps import counting
from liftwise.sources.fragments import MICROS_A_DAY as DAY

HOUR = DAY // 24
SILENCE = 12  # a gap is no accident where this many events were due in it
FEW, STRAYS, MOST_STRAYS = (
    50,
    0.002,
    0.05,
)  # what follows a gap is stray up to that many rows, or these shares
GRAINS = ((HOUR, 100), (HOUR // 60, 30))  # each with the rows that it takes to show it


def reach(times: Floats, counts: Floats, until: float) -> float:
    """The time at which events stop abruptly, with at most strays after it; `until` if they do not.

    `times` are the last of each hour, in order. The rate is the lesser of the last day's and the last
    week's, so events that taper off, or were always sparse, reach all the way.
    """
    taken = (counts > 0) & (times <= until)
    times, running = times[taken], np.r_[0, counts[taken].cumsum()]
    due = [
        (running[1:] - 1 - running[np.searchsorted(times, times - span)]) / span for span in (DAY, 7 * DAY)
    ]
    age = np.maximum(times - times[:1], DAY)
    rate = np.minimum(due[0], due[1] * np.maximum(7 * DAY / age, 1))
    few = running[-1] - running[1:] <= min(max(FEW, STRAYS * running[-1]), MOST_STRAYS * running[-1])
    gaps = np.r_[times[1:] // HOUR * HOUR, until][: len(times)] - times  # at least this long
    stops = few & (rate * gaps >= SILENCE)
    return float(times[stops.argmax()]) if stops.any() else until


class Census:
    """Of one table, within its filter and the scope's dates."""

    def __init__(self, reader: Reader, name: str | None) -> None:
        self._recipe, self.name = reader.recipe, name
        found = reader.engine.run(lambda: self._query(reader))
        self._columns: Mapping[str, Any] = {
            key: np.asarray(column, dtype=float) for key, column in found.items()
        }
        self.rows = float(self._columns["every"].sum())

    def chosen(self, feed: Feed) -> tuple[float, float]:
        """The rows that a feed chooses, and how many of them have no id."""
        alias = self._recipe.feeds[feed]
        return float(self._columns[alias].sum()), float(self._columns[f"{alias}_nameless"].sum())

    def end(self, now: float) -> float:
        """The table's last time, ignoring strays."""
        times = self._columns["every_last"]
        last = float(times[times <= now].max(initial=-np.inf))
        return self._reach("every", last)

    def reach(self, feed: Feed, clock: float) -> float:
        own = self._reach("every", clock)
        return min(
            self._reach(self._recipe.chosen(each), own) if self.name else own for each in feed.selections
        )

    def grain(self) -> int:
        """How coarse its times are, where that is a minute or more."""
        times = self._columns["every_last"]
        times = times[~np.isnan(times)]
        return next(
            (
                size
                for size, rows in GRAINS
                if self.rows >= rows and len(times) > 4 and not (times % size).any()
            ),
            1,
        )

    def _reach(self, alias: str, until: float) -> float:
        return reach(self._columns[f"{alias}_last"], self._columns[alias], until)

    def _query(self, reader: Reader) -> exp.Query:
        recipe, name = self._recipe, self.name
        is_thinned = CENSUS in reader.tables.events.get(name, reader.rows).stand_ins
        events = reader.events(name, CENSUS, **({WEIGHT: exp.column(WEIGHT)} if is_thinned else {}))

        def count(condition: str) -> str:
            return (
                f"SUM(CASE WHEN {condition} THEN {WEIGHT} ELSE 0 END)" if is_thinned else counting(condition)
            )

        sums = {"every": f"SUM({WEIGHT})" if is_thinned else "COUNT(*)", "every_last": "MAX(happened_at)"}
        for choice, alias in recipe.choices.items() if name else ():
            if choice.table == name:
                sums |= {
                    alias: count(f"e.{alias}"),
                    f"{alias}_last": f"MAX(CASE WHEN e.{alias} THEN happened_at END)",
                }
        for feed, alias in recipe.feeds.items() if name else ():
            if feed.table == name:
                chosen = " OR ".join(f"e.{recipe.chosen(each)}" for each in feed.selections)
                sums |= {
                    alias: count(chosen),
                    f"{alias}_nameless": count(f"unit_id IS NULL AND ({chosen})"),
                }
        hour, start = f"FLOOR(happened_at / {HOUR:e})", reader.covered_from(name)
        return (
            select(f"{hour} AS hour_number", *(f"{sql} AS {alias}" for alias, sql in sums.items()))
            .from_(events.subquery("e"))
            .where(None if start is None else f"COALESCE(happened_at, {start}) >= {start}")
            .group_by(hour)
            .order_by("hour_number")
        )


Censuses = dict[str | None, Census]


def take_census(reader: Reader) -> tuple[Reader, Censuses]:
    """The reader, now knowing each table's grain and each metric's reach."""
    recipe, time = reader.recipe, reader.recipe.study.rows.time
    dated = [
        name
        for name, table in reader.tables.events.items()
        if name
        and time
        and (own := reader.log(name).time)
        and table.is_date(own)
        and not reader.rows.is_date(time)
    ]
    reader = replace(reader, grains=dict.fromkeys(dated, DAY))
    censuses: Censuses = {name: Census(reader, name) for name in reader.tables.events if name}
    grains = {name: each.grain() for name, each in censuses.items()} | {**reader.grains}
    if reader.covered_from(None) is not None:
        # The census began at the start itself, so an event in the minute before it must not count.
        grains = {
            name: grain if grain == DAY or not (reader.covered_from(None) or 0) % grain else 1
            for name, grain in grains.items()
        }
    reaches = {}
    if any(map(recipe.wait, recipe.stages)):
        censuses[None] = Census(reader, None)
        reaches = {
            name: int(metric_reach(reader, censuses, name, clock(reader, censuses))) for name in recipe.stages
        }
    return replace(reader, grains=grains, reach=reaches), censuses


def clock(reader: Reader, censuses: Censuses) -> float:
    """The present: the data's last time, as an export may be days old; or the end, if on that day."""
    until, now = reader.recipe.study.scope.until, microseconds(reader.now)
    last = max([-(2.0**61), *(each.end(now) for each in censuses.values())])
    return microseconds(until) if until and microseconds(until) <= min(now, last + DAY) else last


def metric_reach(reader: Reader, censuses: Censuses, metric: str, present: float) -> float:
    scope = reader.recipe.study.scope
    if scope.as_of and scope.until:
        return microseconds(min(scope.until, reader.now))
    feeds = [feed for feed in reader.recipe.feeds_of[metric] if feed.table in censuses]
    return min([present, *(censuses[feed.table].reach(feed, present) for feed in feeds)])
