"""Checks on logs: their times, their events' names and the join. Only a suspicious log is queried again."""

from collections.abc import Iterator
from difflib import get_close_matches

import numpy as np
from sqlglot import exp, select

from liftwise.core.checks import Check
from liftwise.core.errors import InputError
from liftwise.core.wording import counted
from liftwise.scan.cells import Cells
from liftwise.scan.reading import Reader, microseconds
from liftwise.sources.fragments import MICROS_A_DAY as DAY
from liftwise.sources.parts import shown

MOST_NAMES = 10_000


def shared(reader: Reader, cells: Cells) -> Iterator[Check]:
    """What holds for every test."""
    yield from _dates(reader)
    if unplaced := cells.counts("unplaced").max(initial=0):
        yield Check(
            "incomplete events", "warn", f"Left out {counted(unplaced, 'event')} with no id or no time."
        )
    if cells.overall.total(cells.counts("enrolled")).any():
        yield from _early_stop(reader, cells)
        yield from _idle_events(reader, cells)


def misspelt(reader: Reader, cells: Cells) -> dict[int, Check]:
    """By test. Another spelling may mean more such events, or a second record of the same ones."""
    counts = np.bincount(cells.test, cells.counts("misspelt") * cells.whole, len(cells.tests))
    if not counts.any():
        return {}
    wanted, found = _listed(reader.recipe.event_names), _listed(_names(reader, only_misspelt=True))
    cure = "If they are the same event, spell it one way; if not, leave them out with a filter (`where`)."
    return {
        test: Check.failure(
            "event names",
            f"counting {wanted} leaves out {counted(counts[test], 'event')} named {found}.",
            cure,
        )
        for test in np.flatnonzero(counts).tolist()
    }


def _dates(reader: Reader) -> Iterator[Check]:
    """What was assumed where a column holds dates, and a time of day was needed."""
    study = reader.recipe.study
    if reader.by_date and study.events:
        message = (
            f'"{study.events.time}" has no time of day, so every event on the day of a first exposure '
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


def _early_stop(reader: Reader, cells: Cells) -> Iterator[Check]:
    """The end, later exposures or one stray time can close windows that the events do not cover."""
    study = reader.recipe.study
    if not study.scope.window:
        return
    # No later than the last window closes, as only the day of its exposure is known here.
    closes = int(np.nanmax(cells.floats("arrived")[cells.current])) * DAY + microseconds(study.scope.window)
    if (cells.floats("last_event") >= closes - DAY).any():
        return

    def build() -> exp.Query:
        time = reader.time(reader.events, (study.events or study.rows).time)
        return select(exp.Max(this=time).as_("ends")).from_(reader.events.relation).where(time < closes + DAY)

    last = reader.engine.run(build)["ends"][0]
    if last < closes - DAY:
        stops, gap, runs = (np.datetime64(int(time) // DAY, "D") for time in (last, last + DAY, closes))
        message = (
            f"{reader.events.name} has nothing from {gap} to {runs}, yet conversion windows that run "
            f"to then count as complete. If the log is cut short, renew it, or give {stops} as the end."
        )
        yield Check("end of the log", "warn", message)


def _idle_events(reader: Reader, cells: Cells) -> Iterator[Check]:
    """Where a metric found nothing at all, whether its event's name or the join is why."""
    study, log = reader.recipe.study, reader.events.name
    idle = set()
    for metric in study.metrics if study.events else ():
        summary = cells.summaries[reader.recipe.stages[metric.name][0].alias]
        for side, means, squares in zip(
            metric.sides, summary.moments.mean.T, summary.raw_squares.T, strict=False
        ):
            if not (means.any() or squares.any()):
                idle.add(side.event or "")
    names = _names(reader) if any(idle) else []
    for event in sorted(idle):
        if not event or event in names:
            yield from _unjoined(reader, event)
            continue
        spellings = {name.casefold(): name for name in names}
        if near := get_close_matches(event.casefold(), spellings, 1, 0.85):
            raise InputError(f'{log} has no event "{event}". Did you mean "{spellings[near[0]]}"?')
        others = f" It has {_listed(names)}." if names else ""
        yield Check("events", "warn", f'{log} has no event "{event}".{others}')


def _unjoined(reader: Reader, event: str) -> Iterator[Check]:
    """Whether any of the events, of this name if one is given, has an exposed unit's id and follows it."""
    log = reader.recipe.study.events
    assert log

    def build() -> exp.Query:
        first = select("unit_id", "MIN(seen_at) AS seen_at").from_(reader.scoped().subquery("scoped"))
        columns = (
            reader.id(reader.events, log.unit).as_("id"),
            reader.time(reader.events, log.time).as_("happened_at"),
        )
        events = select(*columns).from_(reader.events.relation)
        events = events.where(reader.event_name().eq(exp.convert(event))) if event else events
        return (
            select("COUNT(*) AS events", "COUNT(unit_id) AS joined", "MIN(CAST(id AS TEXT)) AS example")
            .select("COUNT(CASE WHEN happened_at >= seen_at THEN 1 END) AS later")
            .from_(events.subquery("events"))
            .join(first.group_by("unit_id").subquery("units"), on="id = unit_id", join_type="left")
        )

    events, joined, example, later = (column[0] for column in reader.engine.run(build).values())
    what = f'"{event}" event' if event else "event"
    if later:
        return
    if joined:
        cause = "follows its unit's first exposure. Do the two logs cover the same days, in the same zone?"
    else:
        unit, such = reader.recipe.study.rows.unit, f", such as {shown(example)}," if example else ""
        cause = f'has the id of an exposed unit. Are its ids{such} written like the exposures\' "{unit}"?'
    yield Check("events", "warn", f"The log has {counted(events, what)}, but none {cause}")


def _names(reader: Reader, *, only_misspelt: bool = False) -> list[str]:
    def build() -> exp.Query:
        names = select(reader.event_name().as_("name")).from_(reader.events.relation).distinct()
        return names.where(reader.misspelt() if only_misspelt else None).limit(MOST_NAMES)

    return sorted(filter(None, reader.engine.run(build)["name"]))


def _listed(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names[:8])
