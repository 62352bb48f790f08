"""Rows that stand for less than they seem to: one person many times, or one event twice.

The scan only screens for these. The query that settles it runs where that is suspicious, or the table small.
"""

import re
from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc
from sqlglot import exp, select

from liftwise.core import formats
from liftwise.core.checks import Check
from liftwise.core.messages import Message, Option
from liftwise.core.wording import counted
from liftwise.inference.arrays import Floats
from liftwise.inference.moments import share
from liftwise.scan.cells import Cells
from liftwise.scan.census import Censuses
from liftwise.scan.losses import Found, contrast, uneven, which
from liftwise.scan.reading import Reader
from liftwise.scan.recipe import Feed
from liftwise.scan.steps import KEPT
from liftwise.sources.parts import fold

SMALL = 100_000  # rows
MOST_REPEATS = 0.01  # of rows taken for units
MOST_COPIES = 0.2  # of a metric's events, however evenly
_EVENT_ID = re.compile(
    r"(order|event|transaction|purchase|payment|invoice|line|item|row)[ _.-]?(id|no|number)|id"
)


def rows_that_are_not_units(reader: Reader, cells: Cells) -> Iterator[tuple[int, str]]:
    """Rows were taken for units, yet a column like a person's id repeats within an arm."""
    if not reader.watched:
        return
    column, sample = reader.watched
    rows, matched = (cells.by_test(name, KEPT).sum() for name in ("lines", "watched"))
    if rows > SMALL and matched <= len(sample):
        return

    def build() -> exp.Query:
        keys = [*reader.test(reader.rows, reader.recipe.study.rows), "arm"]
        own = reader.in_scope(person=reader.likeness(column)).subquery("own")
        return (
            select(*keys, "COUNT(person) AS n", "COUNT(DISTINCT person) AS people").from_(own).group_by(*keys)
        )

    found = reader.engine.run(build)
    named, people = (cells.spread(found, name)[:, :-1].sum(axis=-1) for name in ("n", "people"))
    for test in which(named - people > MOST_REPEATS * named):
        yield (
            test,
            Message(
                f'each row is taken for a unit, but "{column}" repeats: '
                f"{formats.count(named[test])} rows have "
                f"{counted(people[test], 'id')}. One person's rows are not independent, "
                "so they make false winners. "
                "Name the unit, ",
                Option("unit", column),
                ", or, if each row was randomised on its own, say so: ",
                Option("rows_are_units", True),
                ".",
            ),
        )


def copied_rows(reader: Reader, cells: Cells, censuses: Censuses) -> Found:
    """Rows that are alike in every column, where a metric would add up both."""
    recipe, rows = reader.recipe, reader.recipe.study.rows
    for feed, alias in recipe.feeds.items():
        if not (feed.summed and rows.unit) or reader.log(feed.table).id:
            continue
        names = (
            (f"{alias}_some", f"{alias}_odd", f"{alias}_counted")
            if feed.table
            else ("members", "odd", "lines")
        )
        some, odd, lines = (cells.by_arm(cells.counts(name), cells.status == KEPT)[:, :-1] for name in names)
        size = censuses[feed.table].chosen(feed)[0] if feed.table else lines.sum()
        # A copy changes whether a unit's rows are odd or even in number.
        is_suspect = (some - odd > 0.5 * some + 2 * np.sqrt(some)).any() or _differ(odd, some)
        if (lines > some).any() and (size <= SMALL or is_suspect):
            yield from _copies(reader, cells, feed)


def _differ(odd: Floats, some: Floats) -> bool:
    pooled = share(odd.sum(axis=-1, keepdims=True), some.sum(axis=-1, keepdims=True))
    squares = share((odd - pooled * some) ** 2, some * pooled * (1 - pooled)).sum(axis=-1)
    return bool((chdtrc(max(odd.shape[-1] - 1, 1), squares) < 0.01 / len(odd)).any())


def _copies(reader: Reader, cells: Cells, feed: Feed) -> Found:
    recipe, table, log = reader.recipe, reader.tables.events[feed.table], reader.log(feed.table)
    test = [*reader.test(reader.rows, recipe.study.rows)]

    def build() -> exp.Query:
        columns = {f"c{number}": table.label(column) for number, column in enumerate(table.columns)}
        own = reader.events(
            feed.table, **columns, **({} if feed.table else reader.test(table, recipe.study.rows))
        )
        keys = ["unit_id", *([] if feed.table else test)]
        groups = select(*keys, "COUNT(*) AS n", "MAX(happened_at % 60000000) AS seconds").from_(
            own.subquery("own")
        )
        groups = groups.where(" OR ".join(map(recipe.chosen, feed.selections))).group_by(*keys, *columns)
        units = (
            select(*test, "unit_id", "MIN(arm) AS arm")
            .from_(reader.scoped().subquery("scoped"))
            .group_by(*test, "unit_id")
        )
        sums = "SUM(n - 1) AS copies", "COUNT(*) AS originals", "SUM(n % 2) AS odd", "MAX(seconds) AS seconds"
        pairs = select(*test, "arm", *sums).from_(groups.subquery("alike"))
        return pairs.join(units.subquery("units"), using=[*keys]).group_by(*test, "arm")

    found = reader.engine.run(build)
    copies, originals, odd, seconds = (
        cells.spread(found, name)[:, :-1] for name in ("copies", "originals", "odd", "seconds")
    )
    # Without an id or a fine time two real orders can be alike, and only an arm all in pairs is sure.
    is_sure = seconds.any() or any(
        _EVENT_ID.fullmatch(fold(name)) for name in table.columns if name != log.unit
    )
    paired = np.asarray(((originals >= 20) & (odd < 0.05 * originals)).any(axis=-1))
    is_uneven, total = uneven(copies, originals) & is_sure, copies.sum(axis=-1)
    is_most = is_sure & (total > np.maximum(MOST_COPIES * originals.sum(axis=-1), 10))
    cure = [
        "Remove the copies, or name the column of each event's id, so that it counts once: ",
        Option("events.id"),
        ".",
    ]
    for metric in (metric for metric, feeds in recipe.feeds_of.items() if feed in feeds):
        for at in which(total):
            cause = (
                f'"{metric}" adds up {counted(total[at], "row")} of {table.name} '
                "that repeat another in every column"
            )
            if is_uneven[at] or is_most[at] or paired[at]:
                cause += f": {contrast(cells, at, copies, originals)}." if is_uneven[at] else "."
                own = (
                    cure
                    if feed.table
                    else ["Remove the copies or, if they are real, add a column that tells them apart."]
                )
                yield at, Check.failure("repeated rows", cause, *own, metric=metric)
            elif is_sure:
                yield at, Check("repeated rows", "warn", f"{cause}.")
