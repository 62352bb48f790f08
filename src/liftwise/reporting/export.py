"""Results for other programs, unrounded: JSON and CSV."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from liftwise.reporting.blocks import Record, visible

SCHEMA = 1

_METRIC_FIELDS = ("kind", "role", "control", "level")


def to_json(records: Sequence[Record]) -> str:
    """`{"schema": 1, "tests": [...]}`: indented for one test, and one line a test for many."""
    if len(records) == 1:
        return document({"tests": records})
    # Without indentation the standard library's encoder runs in C, four times as fast.
    lines = ",\n".join(map(dumps, records))
    return f'{{"schema": {SCHEMA}, "tests": [\n{lines}\n]}}'


def document(fields: Record, *, indent: int | None = 2) -> str:
    """Any answer as JSON, under the number of its schema."""
    return dumps({"schema": SCHEMA, **fields}, indent=indent)


def dumps(value: object, *, indent: int | None = None) -> str:
    """Strict JSON: NaN and infinity become null."""
    try:
        return json.dumps(value, indent=indent, allow_nan=False)
    except ValueError:
        return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=indent)


def to_csv(records: Sequence[Record], figures: Iterable[str]) -> str:
    """One row for each arm of each metric. A test with no figures still has a row, for its verdict."""
    out, fields = io.StringIO(), [*dict.fromkeys(["arm", "units", "status", *figures]), "guardrail"]
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(("test", "metric", *_METRIC_FIELDS, *fields, "verdict", "verdict_arm", "reason"))
    writer.writerows(row for record in records for row in _rows(record, fields))
    return out.getvalue()


def _rows(record: Record, fields: Sequence[str]) -> Iterator[list[Any]]:
    verdict = [_cell(record["verdict"][field]) for field in ("action", "arm", "reason")]
    for metric in record["metrics"] or [{"arms": [{}]}]:
        start = [_cell(record["name"]), *(_cell(metric.get(field)) for field in ("name", *_METRIC_FIELDS))]
        for arm in metric["arms"]:
            yield [*start, *map(_cell, map(arm.get, fields)), *verdict]


def _cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe. Numbers stay numbers."""
    if not isinstance(value, str):
        return value
    text = visible(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
