"""Rows of totals that cannot simply be added up: running totals, subtotals, copies, and empty cells."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from sqlglot import exp, select

from liftwise.core import formats
from liftwise.core.checks import Check
from liftwise.core.messages import Message, Option
from liftwise.core.wording import counted, joined
from liftwise.scan.cells import Cells
from liftwise.scan.findings import TOTAL, TOTAL_CURE
from liftwise.scan.losses import BLANKS_CURE, Found, which
from liftwise.scan.reading import Reader

MOST_ROWS = 200_000  # to look through. Nobody pastes subtotals into a longer table
_A_TOTAL = re.compile(r"\b((sub|grand)[ -]?)?totals?\b|\b(zwischensumme|summe|gesamt|totaal|totale)\b", re.I)
_A_DATE = re.compile(r"\b(date|day|week|datum)\b|_(date|day)$", re.I)


class Row(NamedTuple):
    time: float  # or its place in the table
    counts: tuple[float, ...]  # the units first
    lacking: tuple[bool, ...]  # by metric
    cells: tuple[str | None, ...]


class TotalsRows:
    """Each test's rows, by arm and in order. They are fetched only where an arm has several."""

    def __init__(self, reader: Reader, cells: Cells) -> None:
        self._reader, self._cells, self._rows = reader, cells, reader.recipe.study.rows
        self._tests: dict[int, dict[str, list[Row]]] = {}
        lines = cells.by_arm(cells.counts("lines"), cells.current)
        if self._rows.count and lines.max() > 1 and lines.sum() <= MOST_ROWS:
            self._fetch()

    def problems(self) -> Iterator[tuple[int, str]]:
        for test, arms in self._tests.items():
            why = self._subtotals(arms) or self._copies(arms) or self._running(arms)
            yield from [(test, why)] if why else []

    def checks(self) -> Found:
        cells, recipe = self._cells, self._reader.recipe
        if self._rows.count and self._rows.time and not self._rows.running:
            note = "The days' rows are added up, which assumes that nobody is counted again on a later day."
            yield from (
                (test, Check("daily totals", "pass", note))
                for test, days in enumerate(cells.days)
                if len(days) > 1
            )
        for number, (metric, (stage, *_)) in enumerate(recipe.stages.items()):
            empty = cells.by_arm(cells.counts(f"{stage.alias}_empty"), cells.current).sum(axis=-1)
            for test in which(empty) if self._rows.count and self._rows.blanks_are_zero is None else ():
                if not self._only_last_are_empty(self._tests.get(test, {}), number, cells.arms[test]):
                    cause = f'"{metric}" has an empty cell in {counted(empty[test], "row")} with units.'
                    yield test, Check.failure("empty cells", cause, *BLANKS_CURE, metric=metric)

    def _fetch(self) -> None:
        reader, recipe, table = self._reader, self._reader.recipe, self._reader.rows
        summed = [alias for read, alias in recipe.needs.reads.items() if read.how == "count"]

        def build() -> exp.Query:
            labels = {f"c{number}": table.label(column) for number, column in enumerate(table.columns)}
            lacking = [
                f"CASE WHEN {stage.aggregate.lacking} THEN 1 ELSE 0 END AS {stage.alias}"
                for stage in recipe.all_stages
            ]
            keys = [*reader.test(table, self._rows), "arm", *(["seen_at"] if self._rows.time else [])]
            own = select(*keys, "weight", *summed, *lacking, *labels).from_(
                reader.scoped(**labels).subquery("scoped")
            )
            return own.where("arm IS NOT NULL AND weight IS NOT NULL").limit(2 * MOST_ROWS)

        found: dict[str, Any] = {name: column.tolist() for name, column in reader.engine.run(build).items()}
        size, numbers = len(found["arm"]), {name: number for number, name in enumerate(self._cells.tests)}
        groups = (
            ["weight", *summed],
            [stage.alias for stage in recipe.all_stages],
            [f"c{at}" for at in range(len(table.columns))],
        )
        parts = (zip(*(found[name] for name in names), strict=True) for names in groups)
        rows = map(Row, found.get("seen_at", range(size)), *parts)
        for test, arm, row in zip(found.get("test_name", [None] * size), found["arm"], rows, strict=True):
            self._tests.setdefault(numbers[test], {}).setdefault(arm, []).append(row)

    def _subtotals(self, arms: dict[str, list[Row]]) -> str | None:
        """Rows that call themselves a total, and whose units are those of a run of their arm's other rows."""
        table, found = self._reader.rows, dict[str, set[str]]()
        for rows in arms.values():
            for place, column in enumerate(table.columns):
                named = {
                    text for text in {row.cells[place] for row in rows} if text and _A_TOTAL.search(text)
                }
                sums = (
                    {0, *accumulate(row.counts[0] for row in rows if row.cells[place] not in named)}
                    if named
                    else {0}
                )
                for row in rows if len(sums) > 2 else ():
                    text = row.cells[place]
                    if text in named and (
                        TOTAL.fullmatch(text) or any(each + row.counts[0] in sums for each in sums)
                    ):
                        found.setdefault(column, set()).add(text)
        for column, texts in found.items():
            numbers = table.rows_with(column, texts)
            where = (
                f"row{'s' * (len(numbers) > 1)} {joined([*map(str, numbers)])}" if numbers else "some rows"
            )
            labels = joined([f'"{text:.60}"' for text in sorted(texts)])
            return Message(f'column "{column}" marks a subtotal in {where}: {labels}. ', TOTAL_CURE)
        return None

    def _dates(self) -> list[int]:
        columns = self._reader.rows.columns
        return [at for at, name in enumerate(columns) if name == self._rows.time or _A_DATE.search(name)]

    def _copies(self, arms: dict[str, list[Row]]) -> str | None:
        for arm, rows in arms.items() if self._dates() else ():
            large = Counter(row.cells for row in rows if row.counts[0] >= 30)  # small ones can be alike
            if again := next((cells for cells, times in large.items() if times > 1), None):
                text = ", ".join(cell or "" for cell in again)
                return (
                    f'arm "{arm}" has the row "{text:.100}" twice. Remove the copies, '
                    "or add a column that tells them apart."
                )
        return None

    def _running(self, arms: dict[str, list[Row]]) -> str | None:
        series = [self._by_time(rows) for rows in arms.values()]
        orders = (1, -1) if self._dates() and not self._rows.time else (1,)
        if self._rows.running is not None or not any(
            all(_grows(each[::order]) for each in series) for order in orders
        ):
            return None
        arm, own = next(iter(arms)), series[0][:, 0]
        return Message(
            f'these look like running totals: the units of arm "{arm}" rise from '
            f"{formats.count(own.min())} to "
            f"{formats.count(own.max())}, and no count ever falls. "
            "If each row includes those before it, say so: ",
            Option("running", True),
            "" if self._rows.time else Message(", with the ", Option("time"), " column"),
            ". If each row stands alone: ",
            Option("running", False),
            ".",
        )

    def _by_time(self, rows: list[Row]) -> Any:
        """(times, counts). Without times, rows are in their own order, and those of one date are one."""
        dates = [] if self._rows.time else self._dates()
        sums: dict[object, Any] = {}
        for row in sorted(rows, key=lambda row: row.time):
            key = row.cells[dates[0]] if dates else row.time
            sums[key] = sums.get(key, 0) + np.array(row.counts)
        return np.array([*sums.values()])

    def _only_last_are_empty(self, arms: dict[str, list[Row]], metric: int, names: tuple[str, ...]) -> bool:
        """Days not yet filled in: the same ones in every arm, and after all the others."""
        ends = set()
        for name in names:
            rows = sorted((row for row in arms.get(name, ()) if row.counts[0] > 0), key=lambda row: row.time)
            empty = [row.time for row in rows if row.lacking[metric]]
            if not empty or any(row.time >= empty[0] and not row.lacking[metric] for row in rows):
                return False
            ends.add(empty[0] if self._rows.time else len(empty))
        return len(ends) == 1


def _grows(counts: Any) -> bool:
    units = counts[:, 0]
    if len(units) < 3 or (np.diff(counts, axis=0) < 0).any() or units[0] <= 0:
        return False
    if len(units) >= 5:
        return bool(units[-1] >= 3 * units[0])
    return bool(np.allclose(units / units[0], np.arange(len(units)) + 1, rtol=0.15))
