"""Checks on logs: their times, their events' names and the join. Only a suspicious log is queried again."""

from collections.abc import Iterator
from difflib import get_close_matches
from itertools import cycle

import numpy as np
from sqlglot import exp, select

from liftwise.core.checks import Check
from liftwise.core.errors import InputError
from liftwise.core.messages import Message, Option, sentence
from liftwise.core.wording import counted, listed
from liftwise.inference.arrays import divide
from liftwise.scan.cells import Cells
from liftwise.scan.census import Censuses, clock, metric_reach
from liftwise.scan.id_checks import id_faults
from liftwise.scan.join_checks import Join
from liftwise.scan.losses import Found, contrast, uneven, which
from liftwise.scan.reading import Reader
from liftwise.scan.steps import KEPT, counting
from liftwise.sources.fragments import MICROS_A_DAY as DAY
from liftwise.sources.fragments import micros
from liftwise.sources.parts import shown

MOST_NAMES = 10_000
STALE = 2 * DAY
LOPSIDED = 5  # times as common in one arm as in another


def checks(reader: Reader, cells: Cells, censuses: Censuses) -> Found:
    shared = [*_dates(reader)]
    if cells.overall.total(cells.counts("enrolled")).any() and reader.recipe.study.events:
        shared += _idle_events(reader, cells)
    shared += _stale(reader, cells, censuses)
    yield from ((test, check) for test in range(len(cells.tests)) for check in shared)
    yield from _lookalikes(reader, cells)
    for table, census in censuses.items():
        joins = [
            Join(reader, cells, feed, census) for feed in reader.recipe.feeds if table and feed.table == table
        ]
        faults = [(join.feed, *fault) for join in joins for fault in join.faults()]
        if joins:
            tests, lost = range(len(cells.tests)), id_faults(reader, joins)
            faults[:0] = [(feed, test, "ids", cause, cure) for feed, cause, cure in lost for test in tests]
        for feed, test, name, cause, cure in faults:
            yield from (
                (test, Check.failure(name, cause, cure, metric=metric))
                for metric in reader.recipe.metrics_of(feed)
            )


def _lookalikes(reader: Reader, cells: Cells) -> Found:
    """Another spelling may mean more such events, or a second record of the same ones."""
    traits = reader.traits.values()
    wanted = _listed([name for table in reader.traits for name in reader.recipe.event_names(table)])
    cure = (
        "If they are the same event, spell it one way; if not, filter them out: ",
        Option("events.where"),
        ".",
    )
    counts = cells.by_test("misspelt", KEPT)
    for test in which(counts):
        found = _listed([name for each in traits for name in each.misspelt])
        cause = f"counting {wanted} leaves out {counted(counts[test], 'event')} named {found}."
        yield test, Check.failure("event names", cause, *cure)
    # A name with a version, or none, may well be another event's.
    some = cells.of_arms("renamed_some", cells.status == KEPT)
    units = np.maximum(cells.of_arms("members", cells.current), some)
    shares = divide(some, units)
    is_lopsided = np.fmax.reduce(shares, axis=-1) > LOPSIDED * np.fmin.reduce(shares, axis=-1)
    counted_events = [
        cells.of_arms(f"{alias}_counted", cells.status == KEPT) for alias in reader.recipe.feeds.values()
    ]
    for test in which(uneven(some, units - some, 0) & is_lopsided):
        found = _listed([name for each in traits for name in each.renamed])
        cause = (
            f"counting {wanted} leaves out events named {found}, "
            f"and the units that have those are {contrast(cells, test, some, units - some)}."
        )
        # An event that was renamed is missing under its old name.
        arm, renamed = int(np.nanargmax(shares[test])), cells.of_arms("renamed", cells.status == KEPT)[test]
        rates = [divide(each[test], units[test]) for each in counted_events]
        if max((np.nanmax(rate) - rate[arm]) * units[test, arm] for rate in rates) > renamed[arm] / 4:
            yield test, Check.failure("event names", cause, *cure)
        else:
            yield test, Check("event names", "warn", sentence(cause))


def _dates(reader: Reader) -> Iterator[Check]:
    """What was assumed where a column holds dates, and a time of day was needed."""
    study = reader.recipe.study
    for name, table in reader.tables.events.items():
        if name and not reader.log(name).time:
            message = (
                f"{table.name} has no times, so it is joined by id alone: "
                "events from before a unit's exposure count too."
            )
            yield Check("event times", "warn", message)
        elif reader.traits_of(name).grain == DAY:
            message = (
                f'"{reader.log(name).time}" has no time of day, '
                "so every event on the day of a first exposure "
                "counts, though some may have come before it."
            )
            yield Check("event dates", "warn", message)
    if reader.splits_a_day:
        message = (
            f'"{study.rows.time}" has no time of day, so a day that the start or the end falls within is '
            "left out, and one that a phase starts within counts in the phase before. "
            "Make changes at midnight, or log times."
        )
        yield Check("part days", "warn", message)


def _stale(reader: Reader, cells: Cells, censuses: Censuses) -> Iterator[Check]:
    """Metrics whose events stop abruptly, days before the rest of the data."""
    study, now = reader.recipe.study, micros(reader.now)
    if study.scope.as_of or not study.rows.time:
        return
    arrived = np.nanmax(cells.floats("arrived")[cells.current], initial=-1e6) * DAY
    ended = micros(study.scope.until) if study.scope.until else np.inf
    present = max(clock(reader, censuses), *(time for time in (arrived, ended, -np.inf) if time <= now))
    stale: dict[tuple[int, bool], list[str]] = {}
    for metric in reader.recipe.stages:
        has_window = metric in cells.gates
        reach = reader.reach[metric] if has_window else metric_reach(reader, censuses, metric, present)
        if present - reach >= STALE and not (has_window and (cells.closed(metric) | ~cells.current).all()):
            stale.setdefault((int(reach // DAY), has_window), []).append(metric)
    for (day, has_window), metrics in stale.items():
        effect = (
            "windows that end later are open" if has_window else "later units have had no chance to count"
        )
        message = Message(
            f"The events of {listed(metrics)} stop on {np.datetime64(day, 'D')}, though the test runs to "
            f"{np.datetime64(int(present - 1) // DAY, 'D')}, so {effect}. Renew the table or, "
            "if it is complete, say until when: ",
            Option("as_of"),
            ".",
        )
        yield Check("stale data", "warn", message)


def _idle_events(reader: Reader, cells: Cells) -> Iterator[Check]:
    """Where a metric found nothing at all, whether its event's name or the join is why."""
    recipe, idle = reader.recipe, set[tuple[str, str]]()
    for metric in recipe.metrics:
        summary = cells.summaries[recipe.stages[metric.name][0].alias]
        found = np.asarray(summary.moments.mean.any(axis=0) | summary.raw_squares.any(axis=0))
        for side, has_some in zip(metric.sides, cycle(found)):
            idle |= set() if has_some else {(recipe.study.table_of(side) or "", side.event or "")}
    for table, event in sorted(idle):
        log, names = reader.tables.events[table].name, _names(reader, table) if event else []
        if not event or event in names:
            yield from _never_joined(reader, table, event)
            continue
        spellings = {name.casefold(): name for name in names}
        if near := get_close_matches(event.casefold(), spellings, 1, 0.85):
            raise InputError(f'{log} has no event "{event}". Did you mean "{spellings[near[0]]}"?')
        others = f" It has {_listed(names)}." if names else ""
        yield Check("events", "warn", f'{log} has no event "{event}".{others}')


def _never_joined(reader: Reader, table: str, event: str) -> Iterator[Check]:
    """Whether any of the events, of this name if one is given, has an exposed unit's id and follows it."""
    is_timed = reader.log(table).time

    def build() -> exp.Query:
        first = select("unit_id AS known", *(["MIN(seen_at) AS seen_at"] if is_timed else []))
        first = first.from_(reader.scoped().subquery("scoped")).group_by("unit_id")
        events = reader.events(table).where(
            reader.event_name(table).eq(exp.convert(event)) if event else None
        )
        return (
            select("COUNT(*) AS events", "COUNT(known) AS joined", "MIN(CAST(unit_id AS TEXT)) AS example")
            .select(f"{counting('happened_at >= seen_at' if is_timed else 'known IS NOT NULL')} AS later")
            .from_(events.subquery("events"))
            .join(first.subquery("units"), on="unit_id = known", join_type="left")
        )

    events, joined, example, later = (column[0] for column in reader.engine.run(build).values())
    what = f'"{event}" event' if event else "event"
    if later:
        return
    if not events:
        yield Check("events", "warn", f"The log has no {what} within the test's dates.")
        return
    if joined:
        cause = "follows its unit's first exposure. Do the two logs cover the same days, in the same zone?"
    else:
        unit, such = reader.recipe.study.rows.unit, f", such as {shown(example)}," if example else ""
        cause = f'has the id of an exposed unit. Are its ids{such} written like the exposures\' "{unit}"?'
    yield Check("events", "warn", f"The log has {counted(events, what)}, but none {cause}")


def _names(reader: Reader, table: str | None) -> list[str]:
    def build() -> exp.Query:
        names = select(reader.event_name(table).as_("name")).from_(reader.tables.events[table].relation)
        return names.distinct().limit(MOST_NAMES)

    return sorted(filter(None, reader.engine.run(build)["name"]))


def _listed(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names[:8])
