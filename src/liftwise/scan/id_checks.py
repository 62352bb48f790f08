"""Events that are a unit's, yet do not join, because one table spells or rounds the ids."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from sqlglot import exp, select

from liftwise.core import formats
from liftwise.scan.census import Census
from liftwise.scan.join_checks import MOST_MISSES, Join
from liftwise.scan.reading import JOINED, Reader
from liftwise.scan.recipe import Feed
from liftwise.scan.steps import counting
from liftwise.sources.fragments import replaced, sql
from liftwise.sources.ids import SINGLE, were_rounded
from liftwise.sources.parts import shown
from liftwise.sources.table import SourceTable

MOST_WHOLE = 500_000  # events. Of more, those whose id ends in 3, or in 33, stand for all
SAMPLE = 1_000  # rows

Fault = tuple[Feed, str, str]  # with its cause and cure


def id_faults(reader: Reader, joins: Sequence[Join]) -> Iterator[Fault]:
    """For the joins of one table of events."""
    census = joins[0].census
    exposures = _look_rounded(reader, reader.scoped)
    events = None if exposures is None else _look_rounded(reader, partial(reader.events, census.name))
    if {exposures, events} == {True, False}:  # real ids may all be round, but then in both tables
        whose = "events" if events else "exposures"
        cause = f"the {whose}' ids have been rounded, as by a float of 32 bits, so they join the wrong units."
        yield from ((join.feed, cause, "Export the ids again, as text or 64-bit integers.") for join in joins)
    elif reader.tables.ids_are_text and (suspects := [join.feed for join in joins if join.has_strangers]):
        yield from _near_misses(reader, suspects, census)


def _look_rounded(reader: Reader, rows: Callable[[], exp.Select]) -> bool | None:
    """By the large whole numbers among the first ids; None if there are few."""

    def build() -> exp.Query:
        return select("CAST(unit_id AS TEXT) AS written").from_(rows().subquery("own")).limit(SAMPLE)

    found = reader.engine.run(build)["written"]
    numbers = (float(each) for each in found if each and re.fullmatch("[0-9]{8,15}([.]0)?", each))
    return were_rounded([number for number in numbers if number >= SINGLE])


def bare(unit: exp.Expr) -> exp.Expr:
    """An id without what exports add to it or take from it."""
    plain = replaced(exp.Lower(this=exp.cast(unit, "text")), [(mark, "") for mark in ("user", *"-_: {}\"'")])
    return sql("LTRIM(x, '0')", x=plain)


def _near_misses(reader: Reader, feeds: Sequence[Feed], census: Census) -> Iterator[Fault]:
    """The feeds in which too many events have an id that is almost a unit's."""
    recipe, table, unit = reader.recipe, reader.tables.events[census.name], reader.recipe.study.rows.unit
    ending = "%" + "3" * sum(census.rows > MOST_WHOLE * times for times in (1, 10))

    def sampled(rows: exp.Select, table: SourceTable, column: str | None, alias: str) -> exp.Subquery:
        is_taken = sql("x LIKE ending", x=table.stored(column or "").text, ending=ending)
        return rows.where(is_taken, copy=False).subquery(alias, copy=False)

    def build(*, thorough: bool) -> exp.Query:
        own = sampled(reader.in_scope(known=reader.tables.id(reader.rows, unit)), reader.rows, unit, "own")
        spelt = select("known", bare(exp.column("known")).as_("bare")).from_(own)
        units = select("bare", "MIN(known) AS lowest", "MAX(known) AS highest").from_(spelt.subquery("ids"))
        events = sampled(reader.events(census.name, JOINED), table, reader.log(census.name).unit, "events")
        pairs = select().from_(events)
        pairs = pairs.join(
            units.group_by("bare").subquery("units"), on=bare(exp.column("unit_id")).eq(exp.column("bare"))
        )
        missed = "lowest = highest AND unit_id <> lowest"
        if thorough:  # an id that differs only in case may be another unit's, which is out of scope
            ids = select(reader.tables.id(reader.rows, unit).as_("other")).from_(reader.rows.relation)
            everyone = sampled(ids.distinct(), reader.rows, unit, "everyone")
            pairs = pairs.join(everyone, on="other = unit_id", join_type="left")
            missed += " AND other IS NULL"
        for number, feed in enumerate(feeds):
            chosen = recipe.any_chosen(feed)
            counts = {f"missed{number}": f"({chosen}) AND {missed}", f"near{number}": chosen}
            pairs.select(*(f"{counting(each)} AS {alias}" for alias, each in counts.items()), copy=False)
        return pairs.select(f"MIN(CASE WHEN {missed} THEN unit_id END) AS example")

    for thorough in (False, True):
        found = {
            name: column[0] for name, column in reader.engine.run(partial(build, thorough=thorough)).items()
        }
        shares = {
            feed: missed / near
            for number, feed in enumerate(feeds)
            if (missed := found[f"missed{number}"]) > max(MOST_MISSES * (near := found[f"near{number}"]), 2)
        }
        if not shares:
            return
    for feed, lost in shares.items():
        cause = (
            f"{formats.percent(lost)} of the units' events in {table.name} do not join, because their id, "
            f"such as {shown(found['example'])}, differs from the exposure's in letter case, "
            "punctuation or a prefix."
        )
        yield feed, cause, "Write the ids one way in both tables."
