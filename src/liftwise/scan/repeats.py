"""Rows that stand for less than they seem to: one person many times, or one event twice.

The scan only screens for these. The query that settles it runs where that is suspicious, or the table small.
"""

import re
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from scipy.special import chdtrc
from sqlglot import exp, select

from liftwise.core import formats
from liftwise.core.checks import Check
from liftwise.core.messages import Message, Option
from liftwise.core.wording import counted
from liftwise.inference.arrays import Floats, divide
from liftwise.inference.moments import share
from liftwise.scan.cells import Cells
from liftwise.scan.census import Censuses
from liftwise.scan.losses import Found, contrast, uneven, which
from liftwise.scan.reading import Reader
from liftwise.scan.recipe import Feed
from liftwise.scan.steps import KEPT, counting
from liftwise.scan.tables import columns_in
from liftwise.sources.parts import fold

SMALL = 100_000  # rows
MOST_REPEATS = 0.01  # of rows taken for units
MOST_COPIES = 0.2  # of a metric's events, however evenly
_MINUTE = object()  # in the place of a column: the minute of an event
_EVENT_ID = re.compile(
    r"(order|event|transaction|purchase|payment|invoice|line|item|row)[ _.-]?(id|no|number)"
    r"|(o|e|tx|txn|uu|gu)?id"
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
        counts = f"{formats.count(named[test])} rows have {counted(people[test], 'id')}"
        why = Message(
            f'each row is taken for a unit, but "{column}" repeats: {counts}. '
            "One person's rows are not independent, so they make false winners. Name the unit, ",
            Option("unit", column),
            ", or, if each row was randomised on its own, say so: ",
            Option("rows_are_units", True),
            ".",
        )
        yield test, why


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
        some, odd, lines = (cells.of_arms(name, cells.status == KEPT) for name in names)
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
    """Whole rows first. Then what a retry or a fanned-out join repeats: an id, or all that is read."""
    table, log = reader.tables.events[feed.table], reader.log(feed.table)
    ids = [name for name in table.columns if name != log.unit and _EVENT_ID.fullmatch(fold(name))]
    recipe = reader.recipe
    used = (each.column for each in recipe.reads_of(feed.table))
    keys: dict[str, list[Any]] = {"in every column": [*table.columns]} | {
        f'in "{name}"': [name, log.name] for name in ids[:1]
    }
    amounts = columns_in(used)
    # A retry may be stamped anew. Without an amount, only the very time can tell one.
    keys["in time and value"] = [_MINUTE if amounts else log.time, log.name, *amounts]
    cure = Message(
        "Remove the copies, or name the column of each event's id, so that it counts once: ",
        Option("events.id"),
        ".",
    )
    if not feed.table:
        cure = Message("Remove the copies or, if they are real, add each row's own id as a column, row_id.")
    failed, has_own_id = set[int](), False
    for number, (how, names) in enumerate(keys.items()):
        columns = [name for name in dict.fromkeys(names) if name in (*table.columns, _MINUTE)]
        if number and (has_own_id or {*columns, log.unit} >= {*table.columns} or not log.time):
            continue
        copies, originals, odd, seconds = _alike(reader, cells, feed, columns)
        has_own_id = bool(number and not copies.any())
        total, rates = copies.sum(axis=-1), divide(copies, originals)
        # Without an id or a fine time two real orders can be alike, more so where more is sold.
        is_sure = not number and bool(ids or seconds.any())
        is_far = np.fmax.reduce(rates, axis=-1) > 5 * np.fmin.reduce(rates, axis=-1) + 0.02
        is_uneven = uneven(copies, originals) & (is_sure | is_far)
        is_most = is_sure & (total > np.maximum(MOST_COPIES * originals.sum(axis=-1), 10))
        is_most |= ((originals >= 20) & (odd < 0.05 * originals)).any(axis=-1) & (not number)
        for at, metric in product(sorted({*which(total)} - failed), reader.recipe.metrics_of(feed)):
            cause = (
                f'"{metric}" adds up {counted(total[at], "row")} of {table.name} that repeat another {how}'
            )
            if is_uneven[at] or is_most[at]:
                cause += f": {contrast(cells, at, copies, originals)}." if is_uneven[at] else "."
                failed.add(at)
                yield at, Check.failure("repeated rows", cause, cure, metric=metric)
            elif is_sure:
                yield at, Check("repeated rows", "warn", f"{cause}.")


def _alike(reader: Reader, cells: Cells, feed: Feed, columns: list[Any]) -> list[Floats]:
    """By arm, of a unit's rows that share these columns: copies, originals, odd sets, and any seconds."""
    recipe, table = reader.recipe, reader.tables.events[feed.table]
    test = [*reader.test(reader.rows, recipe.study.rows)]

    def amounts() -> list[exp.Expr]:
        values, reads = reader.values(feed.table), recipe.needs.reads
        return [
            values[x] for read, x in reads.items() if x in values and read.how in ("number", "money", "below")
        ]

    def build() -> exp.Query:
        labels = {f"c{at}": table.label(column) for at, column in enumerate(columns) if column is not _MINUTE}
        minute = ["FLOOR(happened_at / 6e7)"] if _MINUTE in columns else []
        own = reader.events(
            feed.table, **labels, **({} if feed.table else reader.test(table, recipe.study.rows))
        )
        # A copy of nothing adds nothing.
        own = own.where(exp.or_(*(value.neq(0) for value in amounts())) if amounts() else None)
        keys = ["unit_id", *([] if feed.table else test)]
        fine = [
            "happened_at % 60000000 <> 0",
            *(f"{name} LIKE '%__:__:__%' AND {name} NOT LIKE '%:00%'" for name in labels),
        ]
        groups = select(*keys, "COUNT(*) AS n", f"{counting(' OR '.join(fine))} AS seconds").from_(
            own.subquery("own")
        )
        groups = groups.where(recipe.any_chosen(feed)).group_by(*keys, *labels, *minute)
        units = select(*test, "unit_id", "MIN(arm) AS arm").from_(reader.scoped().subquery("scoped"))
        sums = "SUM(n - 1) AS copies", "COUNT(*) AS originals", "SUM(n % 2) AS odd", "MAX(seconds) AS seconds"
        pairs = select(*test, "arm", *sums).from_(groups.subquery("alike"))
        return pairs.join(units.group_by(*test, "unit_id").subquery("units"), using=[*keys]).group_by(
            *test, "arm"
        )

    found = reader.engine.run(build)
    return [cells.spread(found, name)[:, :-1] for name in ("copies", "originals", "odd", "seconds")]
