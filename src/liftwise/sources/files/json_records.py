"""JSON files: one object a line, or one array of objects."""

import codecs
import glob
import json
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from sqlglot import exp

from liftwise.sources.descriptions import File
from liftwise.sources.failures import QueryError
from liftwise.sources.files.delimited import text_types
from liftwise.sources.files.text import CUT_SHORT, TOO_LONG, last_line, text_copy
from liftwise.sources.fragments import call
from liftwise.sources.parts import MAX_COLUMNS, Part, Queries, Workspace, fold, text_columns

_LONGEST_RECORD = 16 * 1024**2  # bytes that DuckDB takes
_KEY_SAMPLE = 10_000  # JSON records in which to look for keys before reading them all


def _as_utf8(path: Path, file: File, workspace: Workspace) -> Path:
    """DuckDB reads JSON only as UTF-8 with no byte-order mark."""
    with path.open("rb") as stream:
        if file.encoding == "utf-8" and stream.read(3) != codecs.BOM_UTF8:
            return path
    return text_copy(path, file, workspace)


def _whole_records(path: Path, workspace: Workspace) -> tuple[Path, dict[str, int]]:
    """The file less a last line that cannot be read, with the reason."""
    with path.open("rb") as stream:
        if stream.read(4096).lstrip().startswith(b"["):
            stream.seek(max(path.stat().st_size - 4096, 0))
            if stream.read().rstrip().endswith(b","):  # which DuckDB takes for the array's end
                raise QueryError("it is cut short, as its array is never closed.")
            return path, {}
    start, last, _ = last_line(path)
    if not start or not last.startswith(("{", "\0")) or (len(last) <= _LONGEST_RECORD and _is_record(last)):
        return path, {}
    copy = shutil.copyfile(path, workspace.new_file())
    os.truncate(copy, start)
    return copy, {TOO_LONG if len(last) > _LONGEST_RECORD else CUT_SHORT: 1}


def _is_record(line: str) -> bool:
    try:
        json.JSONDecoder(parse_int=str).raw_decode(re.sub(r",\s*(?=[]}])", "", line))  # DuckDB takes [1,]
    except (ValueError, RecursionError):
        return False
    return True


def open_json(
    path: Path, name: str, file: File, needs: Sequence[str], workspace: Workspace, engine: Queries
) -> Part:
    """Every value as text: a type guessed from the first records would round 12.5 in a later one."""
    path, skipped = _whole_records(_as_utf8(path, file, workspace), workspace)
    literal = glob.escape(str(path))
    records = exp.select("json").from_(
        call("read_json_objects", literal, format="auto", hive_partitioning=False)
    )

    def keys(records: exp.Select) -> list[str]:
        each = exp.select("UNNEST(JSON_KEYS(json)) AS name", dialect="duckdb").from_(records.subquery())
        found = engine.fetch(exp.select("name").distinct().from_(each.subquery()).limit(MAX_COLUMNS + 1))
        return sorted(key for key in found["name"] if key)

    names = keys(records.limit(_KEY_SAMPLE))
    known = set(map(fold, names))
    if not needs or not all({fold(need), fold(need.partition(".")[0])} & known for need in needs):
        names = keys(records)
    if not names:
        raise QueryError("it has no records. Write one object a line, or one array of objects.")
    columns = text_columns(names)
    if clash := next((column for column in columns if column.name != column.stored), None):
        raise QueryError(f"the key {clash.name!r} is also written in another case. Use one spelling.")
    relation = call(
        "read_json",
        literal,
        columns=text_types(columns),
        format="auto",
        records="true",
        hive_partitioning=False,
    )
    return Part(
        name=name,
        relation=relation,
        columns=columns,
        sparse=True,
        skipped=skipped,
        sketch=("json", _letters(path)),
    )


def _letters(path: Path) -> bytes:
    """Those of the first record, whatever its spacing and the order of its keys."""
    with path.open("rb") as stream:
        return bytes(sorted(re.sub(rb"\W|0", b"", stream.read(1 << 16).partition(b"}")[0])))
