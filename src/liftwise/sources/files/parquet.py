"""Parquet files."""

import glob
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sqlglot import exp

from liftwise.sources.fragments import call, rescan, sql
from liftwise.sources.parts import Part, Queries, text_list


def open_parquet(paths: Sequence[Path], engine: Queries) -> dict[Path, Part]:
    """All at once, and each schema once: a data set may be thousands of files."""
    fields = "name, type, converted_type, logical_type, repetition_type, num_children"
    query = exp.select("file_name", f"STRING_AGG(CONCAT_WS('/', {fields}), ',') AS outline", dialect="duckdb")
    schemas = call("parquet_schema", text_list(glob.escape(str(path)) for path in paths))
    found = engine.fetch(query.from_(schemas).group_by("file_name"))
    outlines = dict(zip(found["file_name"], found["outline"], strict=True))
    models: dict[str, Part] = {}
    parts = {}
    for path in paths:
        if (outline := outlines[str(path)]) not in models:
            models[outline] = _parquet(path, engine)
        relation = rescan(models[outline].relation, glob.escape(str(path)))
        parts[path] = replace(models[outline], relation=relation, sketch=("parquet", _footer(path)))
    return parts


def _footer(path: Path) -> int:
    with path.open("rb") as stream:
        stream.seek(max(path.stat().st_size - (1 << 14), 0))
        return hash(stream.read())


def _parquet(path: Path, engine: Queries) -> Part:
    literal, name = glob.escape(str(path)), str(path)
    relation = call("read_parquet", literal, hive_partitioning=False)
    columns = engine.describe(exp.select("*").from_(relation))
    schema = engine.fetch(exp.select("name", "type").from_(call("parquet_schema", literal)))
    stored_as = dict(zip(schema["name"], schema["type"], strict=True))
    # DuckDB calls the second of Spend and spend "spend_1", and "spend" must not then find the first.
    columns = [c if c.name in stored_as else replace(c, name=re.sub(r"_\d+$", "", c.name)) for c in columns]
    # Spark and Hive write instants as INT96, which DuckDB takes for times in no zone.
    readings = {}
    for column in columns:
        if stored_as.get(column.name) == "INT96" and column.kind == "naive":
            readings[column] = "MAKE_TIMESTAMPTZ(EPOCH_US(x))", "TIMESTAMPTZ"
        elif column.type == "VARIANT":  # as a JSON file's values are read
            readings[column] = "CAST(x AS JSON) ->> '$'", "VARCHAR"
    if not readings:
        return Part(name=name, relation=relation, columns=columns)
    values = [
        sql(reading, x=exp.column(column.stored, quoted=True)).as_(column.stored, quoted=True)
        for column, (reading, _) in readings.items()
    ]
    return Part(
        name=name,
        relation=exp.select(exp.Star(replace=values)).from_(relation).subquery(),
        columns=[
            replace(column, type=readings[column][1]) if column in readings else column for column in columns
        ],
    )
