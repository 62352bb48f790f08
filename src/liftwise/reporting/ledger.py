"""Where the rows went: how many were counted, and why the others were not."""

from collections.abc import Iterator, Sequence

from liftwise.core import formats
from liftwise.core.wording import counted
from liftwise.reporting.blocks import Block, Column, Record, Table, Text
from liftwise.reporting.records import label

TITLE = "Where the rows went"
_COUNTED = "counted"


def left_out(record: Record) -> list[Record]:
    return [line for line in record.get("ledger") or () if line["reason"] != _COUNTED]


def is_amiss(record: Record) -> bool:
    return bool(record.get("ledger_bounds"))


def summary(record: Record) -> str:
    rows = sum(line["rows"] or 0 for line in left_out(record) if not line.get("metric"))
    return f"{counted(rows, 'row')} not counted, and why" if rows else "Every row was counted"


def blocks(record: Record, title: str = "") -> Iterator[Block]:
    if lines := record.get("ledger"):
        yield _table(lines, title)
        if bounds := record.get("ledger_bounds"):
            yield Text(bounds)


def _table(lines: Sequence[Record], title: str) -> Table:
    def words(heading: str, key: str, blank: str) -> Column:
        return Column(
            heading, [blank if line.get(key) is None else label(line[key]) for line in lines], words=True
        )

    def counts(heading: str, key: str) -> Column:
        return Column(heading, ["" if line[key] is None else formats.count(line[key]) for line in lines])

    columns = [words("Source", "source", ""), words("Arm", "arm", ""), words("Reason", "reason", "")]
    if any(line.get("metric") for line in lines):
        columns.append(words("Metric", "metric", "all"))
    return Table([*columns, counts("Rows", "rows"), counts("Units", "units")], title)
