"""Small side queries, which refuse hopeless input before the scan or explain a suspicious result after it."""

from difflib import get_close_matches

import numpy as np
from sqlglot import exp, select

from liftwise.checks import Check
from liftwise.data.cells import MAX_ARMS, MAX_SEGMENTS, Cells, require_few
from liftwise.data.findings import TOTAL, TOTAL_CURE
from liftwise.data.reading import EMPTY, Reader
from liftwise.errors import InputError

GLANCE = 2_000  # rows


def refuse_ids(reader: Reader) -> None:
    """An id given as the arm or a segment shows in the first rows, long before it would fill a scan."""
    rows, by = reader.plan.study.rows, reader.plan.study.by
    columns = [(rows.arm, MAX_ARMS, "arms"), *((column, MAX_SEGMENTS, "segments") for column in by)]
    if rows.test:
        return  # each test may have names of its own

    def build() -> exp.Query:
        labels = [reader.rows.label(column).as_(f"c{i}") for i, (column, _, _) in enumerate(columns)]
        first = select(*labels).from_(reader.rows.relation).limit(GLANCE)
        counts = (f"COUNT(DISTINCT c{i}) AS c{i}" for i in range(len(columns)))
        return select(*counts).from_(first.subquery("glance"))

    if not rows.where and not reader.plan.study.scope.start and not reader.plan.study.scope.end:
        for (column, limit, noun), count in zip(columns, reader.engine.run(build).values(), strict=True):
            require_few(count[0], limit, noun, column)


def hidden_subtotals(reader: Reader, cells: Cells) -> dict[int, str]:
    """By test, a row that sums the other rows of its arm and is labelled like a total or not at all."""
    rows, table, view = reader.plan.study.rows, reader.rows, cells.overall
    lines = view.total(cells.counts("lines")).sum(axis=(0, 2))
    sums = {rows.count: ("largest", "enrolled")} if rows.count else _summed_columns(reader)
    found = {}
    for column, (greatest, total) in sums.items():
        largest = np.fmax.reduce(view.greatest(cells.floats(greatest)), axis=(0, 2))
        summed = view.total(cells.counts(total)).sum(axis=(0, 2))
        suspects = {
            (cells.tests[test], cells.arms[test][arm], largest[test, arm]): (test, lines[test, arm])
            for test, arm in np.argwhere(
                (lines > 2) & (largest > 0) & np.isclose(2 * largest, summed, 1e-9, 0)
            )
        }
        if not suspects:
            continue

        def build(
            column: str = column, values: frozenset[float] = frozenset(v for *_, v in suspects)
        ) -> exp.Query:
            test = table.label(rows.test) if rows.test else exp.null()
            keys = [test.as_("test_name"), table.label(rows.arm).as_("arm"), table.number(column).as_("size")]
            labels = [table.label(name).as_(f"c{i}") for i, name in enumerate(table.columns)]
            query = (
                select(*keys, *labels)
                .from_(table.relation)
                .where(table.number(column).isin(*map(float, values)))
            )
            return query.where(reader.condition(table, rows.where) if rows.where else None).limit(10_000)

        for name, arm, value, *labels in zip(*reader.engine.run(build).values(), strict=True):
            test, size = suspects.get(((name or EMPTY) if rows.test else None, arm, value), (0, 0))
            named = any(label and TOTAL.fullmatch(label) for label in labels)
            if (size and named) or (size > 3 and rows.count and None in labels):
                row = ", ".join(label or "" for label in labels)
                found[test] = (
                    f'the row "{row:.100}" is a subtotal of arm "{arm}", and would count it twice. {TOTAL_CURE}'
                )
    return found


def _summed_columns(reader: Reader) -> dict[str, tuple[str, str]]:
    """The first column of the rows whose plain sum a metric takes, with its cells' maximum and sum."""
    study = reader.plan.study
    for metric in () if study.events else study.metrics:
        series, side = reader.plan.series[metric.name][0], metric.sides[0]
        if side.kind != "binary" and side.column:
            return {side.column: (f"{series.name}_max0", f"{series.name}_sum0")}
    return {}


def event_checks(reader: Reader, cells: Cells) -> list[Check]:
    """Where a metric found nothing at all, whether its event's name or the join is why."""
    study, table = reader.plan.study, reader.events
    events = study.events
    if events is None or not cells.overall.total(cells.counts("enrolled")).any():
        return []
    idle = set()
    for metric in study.metrics:
        series = reader.plan.series[metric.name][0]
        for i, side in enumerate(metric.sides):
            if not cells.counts(
                f"{series.name}_n" if series.kind == "binary" else f"{series.name}_max{i}"
            ).any():
                idle.add(side.event or "")
    named = sorted(idle - {""})
    names: list[str] = []
    if named and (column := events.name):
        found = reader.engine.run(
            lambda: select(table.label(column).as_("name")).from_(table.relation).distinct().limit(10_000)
        )
        names = sorted(filter(None, found["name"]))
    checks = []
    if reader.by_date:
        message = (
            f'"{events.time}" has no time of day, so every event on the day of a unit\'s first exposure counts, '
            "though some may have come before it."
        )
        checks.append(Check("event dates", "warn", message))
    absent = [event for event in named if event not in names]
    for event in absent:
        spellings = {name.casefold(): name for name in names}
        if near := get_close_matches(event.casefold(), spellings, 1, 0.85):
            raise InputError(f'{table.name} has no event "{event}". Did you mean "{spellings[near[0]]}"?')
        others = " It has " + ", ".join(f'"{name}"' for name in names[:8]) + "." if names else ""
        checks.append(Check("events", "warn", f'{table.name} has no event "{event}".{others}'))
    if idle and not absent and not cells.counts("active").any():
        message = (
            f'No event follows a unit\'s first exposure. Do "{study.rows.unit}" and "{events.unit}" '
            "hold the same ids, and do the two logs cover the same days?"
        )
        checks.append(Check("events", "warn", message))
    return checks
