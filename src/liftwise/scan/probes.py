"""Small side queries, which refuse hopeless input before the scan or explain a suspicious result after it."""

from collections.abc import Collection

import numpy as np
from sqlglot import exp, select

from liftwise.inference.arrays import Floats
from liftwise.inference.totals import MAX_ARMS
from liftwise.scan.cells import MAX_SEGMENTS, Cells, require_few
from liftwise.scan.findings import TOTAL, TOTAL_CURE
from liftwise.scan.reading import Reader

GLANCE = 2_000  # rows
MOST_ROWS = 10_000  # to look through for a subtotal

Arm = tuple[str | None, str]  # with its test


def refuse_ids(reader: Reader) -> None:
    """An id given as the arm or a segment shows in the first rows, long before it would fill a scan."""
    study, table = reader.recipe.study, reader.rows
    rows = study.rows
    if rows.where or study.scope.start or study.scope.end:
        return  # the first rows may be of other tests, each with names of its own
    columns = [(rows.arm, MAX_ARMS, "arms"), *((column, MAX_SEGMENTS, "segments") for column in study.by)]

    def build() -> exp.Query:
        labels = [table.label(column).as_(f"c{i}") for i, (column, _, _) in enumerate(columns)]
        test = [table.label(rows.test).as_("test_name")] if rows.test else []
        glance = select(*labels, *test).from_(table.relation).limit(GLANCE).subquery("glance")
        counts = select(*(f"COUNT(DISTINCT c{i}) AS c{i}" for i in range(len(columns)))).from_(glance)
        return counts.group_by("test_name") if test else counts

    for (column, limit, noun), counts in zip(columns, reader.engine.run(build).values(), strict=True):
        require_few(counts.max(initial=0), limit, noun, column)


def hidden_subtotals(reader: Reader, cells: Cells) -> dict[int, str]:
    """By test, a row that sums the other rows of its arm and, unlike them, says "Total" or leaves a blank."""
    summed = _summed_column(reader, cells)
    if summed is None:
        return {}
    column, greatest, total = summed
    largest = np.fmax.reduce(cells.overall.greatest(greatest), axis=(0, 2))
    lines, sums = (cells.overall.total(each).sum(axis=(0, 2)) for each in (cells.counts("lines"), total))
    is_half = (lines > 2) & (largest > 0) & np.isclose(2 * largest, sums, rtol=1e-9, atol=0)
    suspects = {(cells.tests[test], cells.arms[test][arm]): int(test) for test, arm in np.argwhere(is_half)}
    found = {}
    for (name, arm), (first, *others) in _rows_of(reader, column, suspects.keys()).items():
        named = [[bool(TOTAL.fullmatch(label)) for label in row] for row in (first, *others)]
        blank = [[not label for label in row] for row in (first, *others)]
        # Two equal rows beside one twice their size are common, so a blank alone needs more of them.
        marks = np.hstack([named, blank] if reader.recipe.study.rows.count and len(others) > 2 else [named])
        if others and (marks[0] & ~marks[1:].any(axis=0)).any():
            row = ", ".join(first)
            found[suspects[name, arm]] = f'the row "{row:.100}" is a subtotal of arm "{arm}". {TOTAL_CURE}'
    return found


def _summed_column(reader: Reader, cells: Cells) -> tuple[str, Floats, Floats] | None:
    """A column that a subtotal would add up, with its maximum and its sum in each cell."""
    study = reader.recipe.study
    if study.rows.count:
        return study.rows.count, cells.floats("largest"), cells.counts("enrolled")
    for metric in () if study.events else study.metrics:
        summary, column = cells.summaries[reader.recipe.stages[metric.name][0].alias], metric.sides[0].column
        if column and (summary.most[:, 0] > 1).any():
            return column, summary.most[:, 0], summary.moments.count * summary.moments.mean[:, 0]
    return None


def _rows_of(reader: Reader, column: str, arms: Collection[Arm]) -> dict[Arm, list[list[str]]]:
    """The text of some arms' rows, those with most in `column` first."""
    rows, table = reader.recipe.study.rows, reader.rows

    def build() -> exp.Query:
        test = reader.test(table, rows).get("test_name", exp.null())
        labels = [test, *map(table.label, (rows.arm, *table.columns))]
        wanted: list[exp.Expr] = [table.label(rows.arm).isin(*{arm for _, arm in arms})]
        size = reader.readable(table.number(column), table)
        wanted += [size > 0]
        wanted += [test.isin(*{name for name, _ in arms})] if rows.test else []
        wanted += [reader.condition(table, rows.where)] if rows.where else []
        query = select(*(label.as_(f"c{i}") for i, label in enumerate(labels)), size.as_("size"))
        return query.from_(table.relation).where(*wanted).order_by("size DESC").limit(MOST_ROWS)

    found: dict[Arm, list[list[str]]] = {}
    for name, arm, *labels, _ in zip(*reader.engine.run(build).values(), strict=True) if arms else ():
        if (key := (name if rows.test else None, arm)) in arms:
            found.setdefault(key, []).append([label or "" for label in labels])
    return found
