"""Events that are a unit's, yet do not join, because one table spells or rounds the ids."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import hypot, sqrt

from sqlglot import exp, select

from liftwise.core import formats
from liftwise.scan.census import Census
from liftwise.scan.join_checks import MOST_MISSES, Join
from liftwise.scan.reading import FILTERED, JOINED, Reader
from liftwise.scan.recipe import Feed
from liftwise.scan.steps import counting
from liftwise.sources.fragments import replaced, sql
from liftwise.sources.parts import shown
from liftwise.sources.table import SourceTable

MOST_WHOLE = 500_000  # events. Of more, those whose id ends in 3, or in 33, stand for all
SAMPLE = 5_000  # rows
# The base, and the digits that are kept, by floats of 32 and 64 bits, by their printing, and by spreadsheets.
ROUNDINGS = (2, 24), (2, 53), (10, 8), (10, 17), (10, 15)
TWINS = 3  # pairs of such ids that are in different arms, and so show that they are different people

Fault = tuple[Feed, str, str]  # with its cause and cure


def id_faults(reader: Reader, joins: Sequence[Join]) -> Iterator[Fault]:
    """For the joins of one table of events."""
    units, suspects = _large_ids(reader, reader.scoped), []
    for join in joins:
        if units and (whose := _who_rounds(units, _large_ids(reader, partial(join.events, FILTERED)))):
            cause = f"some of the {whose}' ids were rounded, by a float or a spreadsheet, and do not join."
            yield join.feed, cause, "Export the ids again, as text."
        elif reader.tables.ids_are_text and join.has_strangers:
            suspects.append(join.feed)
    if suspects:
        yield from _near_misses(reader, suspects, joins[0].census)


def _who_rounds(units: Counter[int], events: Counter[int]) -> str | None:
    """Real ids may be round too, but then in both tables."""
    for base, kept in ROUNDINGS:
        (ours, our_error), (theirs, their_error) = (_rounded(ids, base, kept) for ids in (units, events))
        if max(ours, theirs) > 3 * max(min(ours, theirs), 0) + 0.02 + 4.5 * hypot(our_error, their_error):
            return "exposures" if ours > theirs else "events"
    return None


def _large_ids(reader: Reader, rows: Callable[[], exp.Select]) -> Counter[int]:
    """Of the first rows, the ids that are numbers which a float could round."""

    def build() -> exp.Query:
        return select("CAST(unit_id AS TEXT) AS written").from_(rows().subquery("own")).limit(SAMPLE)

    written = Counter(reader.engine.run(build)["written"]).items()
    return Counter({int(text): n for text, n in written if text and re.fullmatch("[1-9][0-9]{7,29}", text)})


def _rounded(ids: Counter[int], base: int, kept: int) -> tuple[float, float]:
    """The share of rows whose id has only zeros past its first digits, less chance; and its error."""
    rows = found = expected = squares = 0.0
    for number, times in ids.items():
        step = base ** max((number.bit_length() if base == 2 else len(str(number))) - kept, 0)
        if step > 1:
            rows, squares = rows + times, squares + times**2
            found, expected = found + times * (number % step == 0), expected + times / step
    if not rows:
        return 0, 1
    share = min(max(found, expected, 1) / rows, 0.5)
    return (found - expected) / (rows - expected), sqrt(squares * share * (1 - share)) / (rows - expected)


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
        spelt = select("known", "arm", bare(exp.column("known")).as_("bare")).from_(own)
        units = select(
            "bare",
            "MIN(known) AS lowest",
            "MAX(known) AS highest",
            "MIN(arm) AS low_arm",
            "MAX(arm) AS high_arm",
        ).from_(spelt.subquery("ids"))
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
        pairs = pairs.select(
            "COUNT(DISTINCT CASE WHEN lowest < highest AND low_arm < high_arm THEN bare END) AS twins"
        )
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
        if not shares or found["twins"] >= TWINS:
            return
    for feed, lost in shares.items():
        cause = (
            f"{formats.percent(lost)} of the units' events in {table.name} do not join, because their id, "
            f"such as {shown(found['example'])}, differs from the exposure's in letter case, "
            "punctuation or a prefix."
        )
        yield feed, cause, "Write the ids one way in both tables."
