"""Where the rows went: how many were counted, and why the others were not."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from liftwise.core import formats
from liftwise.core.wording import counted
from liftwise.reporting.blocks import Block, Column, Record, Table, Text
from liftwise.reporting.records import label, primary

TITLE = "Where the rows went"
_COUNTED = "counted"
# The reasons that sound data does not give. Others, such as a window that is still open, are the rule.
_FAULTS = {"no arm", "no id", "no time", "no count", "no session id", "empty cell", "no value"}
_FAULTS |= {"stray arm", "in several arms", "alias in several arms"}
_NOTABLE = 0.01  # of a source's rows
_MOST_ARMS = 4  # with a column each


def deciding(record: Record) -> list[Record]:
    """The lines that account for each row once: those of the metric that decides."""
    name = (primary(record) or next(iter(record["metrics"]), {})).get("name")
    return [line for line in record.get("ledger") or () if line["metric"] in (None, name)]


def left_out(record: Record) -> int:
    return sum(line["rows"] for line in deciding(record) if line["reason"] != _COUNTED)


def is_amiss(record: Record) -> bool:
    rows, faulty = defaultdict[str, int](int), defaultdict[str, int](int)
    for line in deciding(record):
        rows[line["source"]] += line["rows"]
        faulty[line["source"]] += line["rows"] * (line["reason"] in _FAULTS)
    return any(faulty[source] > _NOTABLE * rows[source] for source in rows)


def summary(record: Record) -> str:
    """Of the first source alone. Most rows of a shared log of events are other tests', and no loss."""
    lines = deciding(record)
    rows = sum(line["rows"] for line in lines if line["source"] == lines[0]["source"])
    kept = sum(line["rows"] for line in _counted(record))
    share = "all" if kept == rows else f"{kept:,} of"
    of = f" of {lines[0]['source']}" if len({line["source"] for line in lines}) > 1 else ""
    among = " within the filters and dates" if record.get("ledger_bounds") else ""
    return f"The verdict counts {share} {counted(rows, 'row')}{of}{among}"


def merged(record: Record) -> tuple[int, float]:
    """How many rows were counted, and how many units they are."""
    lines = _counted(record)
    return sum(line["rows"] for line in lines), sum(line["units"] for line in lines)


def _counted(record: Record) -> list[Record]:
    lines = deciding(record)
    return [line for line in lines if (line["source"], line["reason"]) == (lines[0]["source"], _COUNTED)]


def blocks(record: Record, *, short: bool = False) -> Iterator[Block]:
    """`short` has only the metric that decides, and a title of its own."""
    if lines := deciding(record) if short else record.get("ledger"):
        yield _table(lines, TITLE * short)
        if bounds := record.get("ledger_bounds"):
            yield Text(bounds)


def _table(lines: Sequence[Record], title: str) -> Table:
    """A row for each reason. Metrics that lost the same rows for it share one."""
    by_metric = defaultdict[tuple[str, str, str], list[Record]](list)
    for line in lines:
        by_metric[line["source"], line["reason"], line["metric"] or ""].append(line)
    metrics, groups = defaultdict[object, list[str]](list), {}
    for (source, reason, metric), own in by_metric.items():
        key = source, reason, *((line["arm"], line["rows"], line["units"]) for line in own)
        metrics[key].append(metric)
        groups[key] = own

    def total(heading: str, key: str, arms: Sequence[str | None]) -> Column:
        sums = (sum(line[key] for line in own if line["arm"] in arms) for own in groups.values())
        return Column(heading, [formats.count(each) if each else "" for each in sums])

    columns = [Column("Reason", [own[0]["reason"] for own in groups.values()], words=True)]
    if len({line["source"] for line in lines}) > 1:
        columns.insert(0, Column("Source", [own[0]["source"] for own in groups.values()], words=True))
    if len({line["metric"] for line in lines} - {None}) > 1:
        columns.append(Column("For", [", ".join(names) or "all" for names in metrics.values()], words=True))
    arms = [*dict.fromkeys(line["arm"] for line in lines)]
    named = [arm for arm in arms if arm is not None]
    by_arm = [total(f"Rows of {label(arm)}", "rows", [arm]) for arm in named] * (len(named) <= _MOST_ARMS)
    return Table([*columns, total("Rows", "rows", arms), *by_arm, total("Units", "units", arms)], title)
