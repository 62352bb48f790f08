"""A count of each table's events by the hour, before any join: how many there are, and how far they reach."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sqlglot import exp, select

from liftwise.inference.arrays import Bools, Floats
from liftwise.metrics.aggregates import Selection
from liftwise.scan.reading import CENSUS, FAR_AHEAD, WEIGHT, Reader, Traits
from liftwise.scan.recipe import Feed
from liftwise.scan.steps import counting, named
from liftwise.sources.fragments import MICROS_A_DAY as DAY
from liftwise.sources.fragments import micros, replaced, sql
from liftwise.sources.ids import NO_IDS, UNSEEN
from liftwise.sources.strict import label

HOUR = DAY // 24
SILENCE = 12  # a gap is no accident where this many events were due in it
FEW, STRAYS, MOST_STRAYS = 50, 0.002, 0.05  # what follows a gap is stray up to these rows, or shares
_ALL = Selection()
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
        recipe = self._recipe = reader.recipe
        self.name, self._start = name, reader.covered_from(name)
        wheres = dict.fromkeys(each.where for each in recipe.choices if name and each.table == name)
        self._wheres = {where: f"w{number}" for number, where in enumerate(filter(None, wheres))}
        found = reader.engine.run(lambda: self._query(reader))
        self._has_plain_ids = "id_state" in found and not (found["id_state"] == 1).any()
        self._has_plain_names = "padded" in found and not found["padded"].any()
        is_covered = ~(np.asarray(found["last_at"], dtype=float) < (self._start or -np.inf))
        self._groups = {key: column[is_covered] for key, column in found.items()}
        self._counts, self._times = (np.asarray(self._groups[key], dtype=float) for key in ("n", "last_at"))
        self.rows = float(self._counts.sum())

    def chosen(self, feed: Feed) -> tuple[float, float]:
        """The rows that a feed chooses, and how many of them have no id."""
        counts = self._counts * np.any([*map(self._chooses, feed.selections)], axis=0)
        return float(counts.sum()), float(counts[self._groups["id_state"] == 2].sum())

    def end(self, now: float) -> float:
        """The table's last time, ignoring strays."""
        return reach(*self._hourly(), float(self._times[self._times <= now].max(initial=-np.inf)))

    def reach(self, feed: Feed, clock: float) -> float:
        own = reach(*self._hourly(), clock)
        return min(reach(*self._hourly(each), own) for each in feed.selections) if self.name else own

    def traits(self, grain: int) -> Traits:
        """`grain` is what the column's type has shown already."""
        times, _ = self._hourly()
        # The census began at the start itself, so an event in the minute before it must not count.
        sizes = (size for size, rows in GRAINS if self.rows >= rows and not (times % size).any())
        size = next(sizes, 1) if len(times) > 4 else 1
        names = self._groups.get("event_name", np.array([]))
        misspelt, renamed = (sorted({*names[self._groups.get("likeness", names) == it]}) for it in (1, 2))
        return Traits(
            grain=max(grain, 1 if (self._start or 0) % size else size),
            has_untimed=not (self._times < FAR_AHEAD).all(),
            has_far_times=bool((self._times >= FAR_AHEAD).any()),
            has_plain_ids=self._has_plain_ids,
            has_plain_names=self._has_plain_names,
            misspelt=misspelt,
            renamed=renamed,
        )

    def _chooses(self, rows: Selection) -> Bools:
        chosen = np.ones(len(self._counts), dtype=bool)
        if rows.event:
            chosen &= self._groups["event_name"] == rows.event
        if rows.where:
            chosen &= self._groups[self._wheres[rows.where]] == 1
        return chosen

    def _hourly(self, rows: Selection = _ALL) -> tuple[Floats, Floats]:
        """The last time and the count of each hour that has such rows, in order."""
        taken = self._chooses(rows) & ~np.isnan(self._times)
        hours, hour = np.unique(self._times[taken] // HOUR, return_inverse=True)
        last = np.full(len(hours), -np.inf)
        np.maximum.at(last, hour, self._times[taken])
        return last, np.bincount(hour, self._counts[taken], len(hours)).astype(float)

    def _query(self, reader: Reader) -> exp.Query:
        """Rows are grouped by their name as it is. Only the groups are asked what that name is like."""
        name, wanted = self.name, self._recipe.event_names(self.name)
        table = reader.tables.events.get(name, reader.rows)
        keys = {"id_state": reader.id_state(name)} if name else {}
        for where, alias in self._wheres.items():
            keys[alias] = sql("CASE WHEN x THEN 1 ELSE 0 END", x=reader.condition(table, where))
        stored = table.stored(reader.log(name).name or "") if wanted else None
        others = {"written": stored.text if stored.kind == "text" else label(stored)} if stored else {}
        is_thinned = name and CENSUS in table.stand_ins
        weight = {WEIGHT: exp.column(WEIGHT)} if is_thinned else {}
        hours = {"hour_number": f"FLOOR(happened_at / {HOUR:e})"}
        if self._start is not None and self._start % HOUR:
            hours["is_covered"] = f"happened_at >= {self._start}"
        sums = f"{f'SUM({WEIGHT})' if is_thinned else 'COUNT(*)'} AS n", "MAX(happened_at) AS last_at"
        events = reader.events(name, CENSUS, **keys, **others, **weight).subquery("e", copy=False)
        groups = select(*named(hours), *keys, *others, *sums).from_(events, copy=False)
        groups = groups.group_by(*hours.values(), *keys, *others, copy=False)
        if not wanted:
            return groups
        own = sql("COALESCE(TRIM(written), '')")
        likeness = _likeness(own, wanted)
        kept = sql("CASE WHEN likeness < 3 THEN x END", likeness=likeness, x=own)
        judged = select(
            *hours, *keys, "n", "last_at", kept.as_("kept_name"), likeness.as_("likeness"), "written"
        )
        judged = judged.from_(groups.subquery("named", copy=False), copy=False)
        merged = select(
            *keys, "kept_name AS event_name", "likeness", "SUM(n) AS n", "MAX(last_at) AS last_at"
        )
        merged = merged.select(f"{counting('written <> kept_name')} AS padded", copy=False)
        merged = merged.from_(judged.subquery("judged", copy=False), copy=False)
        return merged.group_by(*hours, *keys, "kept_name", "likeness", copy=False)


def _likeness(name: exp.Expr, wanted: Sequence[str]) -> exp.Expr:
    """0 for a name that is counted, 1 for a misspelling of one, 2 for a new version or no name, else 3."""

    def plain(text: exp.Expr) -> exp.Expr:
        return replaced(exp.Lower(this=text.copy()), [(mark, "") for mark in f" _\"'{UNSEEN}"])

    spellings = [plain(exp.convert(each)) for each in wanted]
    stem = sql("REGEXP_REPLACE(x, '[.-]?(v?[0-9][0-9]?|new|old)$', '')", x=plain(name))
    return sql(
        "CASE WHEN counted THEN 0 WHEN misspelt THEN 1 WHEN nameless OR renamed THEN 2 ELSE 3 END",
        nameless=exp.Lower(this=name.copy()).isin(*NO_IDS),
        counted=name.isin(*wanted),
        misspelt=plain(name).isin(*spellings),
        renamed=stem.isin(*spellings),
    )


Censuses = dict[str | None, Census]


def take_census(reader: Reader) -> tuple[Reader, Censuses]:
    """The reader, now knowing each table's traits and each metric's reach."""
    recipe, time = reader.recipe, reader.recipe.study.rows.time
    logs: dict[str | None, Traits] = {}
    for name, table in reader.tables.events.items():
        if name:
            own = reader.log(name).time
            is_dated = time and own and table.is_date(own) and not reader.rows.is_date(time)
            logs[name] = Traits(DAY if is_dated else 1)
    censuses: Censuses = {name: Census(replace(reader, traits=logs), name) for name in logs}
    reader = replace(reader, traits={name: censuses[name].traits(logs[name].grain) for name in logs})
    if any(map(recipe.wait, recipe.stages)):
        censuses[None] = Census(reader, None)
        present = clock(reader, censuses)
        reaches = {name: int(metric_reach(reader, censuses, name, present)) for name in recipe.stages}
        reader = replace(reader, reach=reaches)
    return reader, censuses


def clock(reader: Reader, censuses: Censuses) -> float:
    """The present: the data's last time, as an export may be days old; or the end, if on that day."""
    until, now = reader.recipe.study.scope.until, micros(reader.now)
    last = max([-(2.0**61), *(each.end(now) for each in censuses.values())])
    return micros(until) if until and micros(until) <= min(now, last + DAY) else last


def metric_reach(reader: Reader, censuses: Censuses, metric: str, present: float) -> float:
    scope = reader.recipe.study.scope
    if scope.as_of and scope.until:
        return micros(min(scope.until, reader.now))
    feeds = [feed for feed in reader.recipe.feeds_of[metric] if feed.table in censuses]
    return min([present, *(censuses[feed.table].reach(feed, present) for feed in feeds)])
