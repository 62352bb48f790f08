"""The lines of the ledger that the cells do not hold, from the files' readers and from small side queries."""

from collections.abc import Iterator

from sqlglot import exp, select

from liftwise.scan.cells import Cells
from liftwise.scan.ledger import (
    COUNTED,
    NO_ARM,
    NO_COUNT,
    NO_ID,
    NO_TIME,
    STRANGER,
    Line,
    in_no_arm,
    rows_source,
)
from liftwise.scan.reading import Reader
from liftwise.scan.steps import INCOMPLETE, counting
from liftwise.sources.table import SourceTable


def further_lines(reader: Reader, cells: Cells) -> Iterator[Line]:
    study, tables, source = reader.recipe.study, reader.tables, rows_source(cells)
    if cells.by_test("lines", INCOMPLETE).any():
        found = reader.engine.run(lambda: _incomplete(reader))
        for number, reason in enumerate(_needed(reader).values()):
            yield Line(source, reason, cells.spread(found, f"lack{number}"))
    if study.attributes and tables.attributes:
        yield from _joined(reader, cells, "attributes", tables.attributes, study.attributes.unit)
    if study.identities and tables.identities:
        yield from _joined(reader, cells, "identities", tables.identities, study.identities.unit)
    opened = {source: tables.rows, "visitors": tables.visitors, "attributes": tables.attributes}
    opened |= {"identities": tables.identities} | {
        name: table for name, table in tables.events.items() if name
    }
    for name, table in opened.items():
        for reason, rows in table.skipped.items() if table else ():
            yield Line(name, reason, in_no_arm(cells, rows))


def _needed(reader: Reader) -> dict[str, str]:
    rows = reader.recipe.study.rows
    needs = (
        ("arm", rows.arm, NO_ARM),
        ("unit_id", rows.unit, NO_ID),
        ("seen_at", rows.time, NO_TIME),
        ("weight", rows.count, NO_COUNT),
    )
    return {alias: reason for alias, column, reason in needs if column}


def _incomplete(reader: Reader) -> exp.Query:
    """By arm, the rows that lack each thing, and nothing before it."""
    keys, needed = [*reader.test(reader.rows, reader.recipe.study.rows), "arm"], [*_needed(reader)]
    lacks = []
    for number, alias in enumerate(needed):
        conditions = [f"{alias} IS NULL", *(f"{other} IS NOT NULL" for other in needed[:number])]
        lacks.append(f"{counting(' AND '.join(conditions))} AS lack{number}")
    return select(*keys, *lacks).from_(reader.scoped().subquery("scoped")).group_by(*keys)


def _joined(reader: Reader, cells: Cells, name: str, table: SourceTable, unit: str) -> Iterator[Line]:
    """The rows of a table that only describes units."""
    test, run = [*reader.test(reader.rows, reader.recipe.study.rows)], reader.engine.run

    def build() -> exp.Query:
        units = (
            select(*test, "unit_id", "MIN(arm) AS arm")
            .from_(reader.scoped().subquery("scoped"))
            .group_by(*test, "unit_id")
        )
        own = select(reader.tables.id(table, unit).as_("own_id")).from_(table.relation)
        pairs = select(*test, "arm", "COUNT(*) AS n").from_(own.subquery("own"))
        return pairs.join(units.subquery("units"), on="own_id = unit_id").group_by(*test, "arm")

    counted = cells.spread(run(build), "n")
    (rows,) = run(lambda: select("COUNT(*) AS n").from_(table.relation))["n"]
    yield Line(name, COUNTED, counted)
    yield Line(name, STRANGER, in_no_arm(cells, rows - counted.sum(axis=-1)))
