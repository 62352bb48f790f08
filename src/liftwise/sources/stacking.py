"""Several files, sheets, frames or tables as one, their columns matched by name."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlglot import exp

from liftwise.sources.fragments import file_scan, rescan, sql
from liftwise.sources.parts import Column, Part, fold, text_columns

_PATH = "liftwise_path"  # the column in which a scan of several files says which one a row is from


def stack(parts: Sequence[Part], needs: Sequence[str], describe: Callable[[exp.Query], list[Column]]) -> Part:
    first, *others = parts
    if not others:
        return first
    names: dict[str, str] = {}
    unused = {""}
    for part in parts:
        for name in (*(column.name for column in part.columns), *part.extras):
            names.setdefault(fold(name), name)
        # A name that some file repeats is an error only if it is needed.
        unused |= {name for name, times in Counter(fold(c.name) for c in part.columns).items() if times > 1}
    unused -= set(map(fold, needs))
    columns = text_columns(name for key, name in names.items() if key not in unused)
    whole = Part(name=f"{first.name} and {len(others):,} more", relation=union(parts, columns), columns=())
    whole.skipped = dict(sum((Counter(part.skipped) for part in parts if part.skipped), Counter[str]()))
    typed = describe(exp.select("*").from_(whole.aliased("whole"), copy=False))
    whole.columns = [replace(ours, type=its.type) for ours, its in zip(columns, typed, strict=True)]
    return whole


def union(parts: Sequence[Part], columns: Sequence[Column]) -> exp.Subquery:
    groups = _alike(parts)
    # A union would put a time with no zone in UTC. As text, each keeps its offset or its lack of one.
    naive, instant = (
        {fold(column.name) for first, *_ in groups for column in first.columns if column.kind == kind}
        for kind in ("naive", "instant")
    )
    return _union(groups, columns, naive & instant if any(part.file for part in parts) else set())


def _alike(parts: Sequence[Part]) -> list[list[Part]]:
    """Files that are read in the same way, which one scan takes far faster than a scan each."""
    groups: dict[object, list[Part]] = {}
    times: Counter[object] = Counter()  # one file may stand for two arms, and its path cannot tell them apart
    readings: dict[int, object] = {}  # Parquet files of one schema share their columns, and their reading
    for part in parts:
        if id(part.columns) not in readings:
            readings[id(part.columns)] = rescan(part.relation, "") if part.file else None
        origin = part.file and part.file.path
        times[origin] += 1
        reading = (readings[id(part.columns)], times[origin]) if part.file else id(part)
        groups.setdefault((reading, *part.columns, *part.extras), []).append(part)
    return list(groups.values())


def _union(groups: Sequence[Sequence[Part]], columns: Sequence[Column], as_text: set[str]) -> exp.Subquery:
    if half := len(groups) // 2:  # by halves: a long chain is too deep for the engines
        top, bottom = (_union(some, columns, as_text) for some in (groups[:half], groups[half:]))
        return exp.Subquery(this=exp.Union(this=top, expression=bottom, distinct=False))
    group = groups[0]
    relation = group[0].aliased("part")
    paths = [scan.expressions[0].name for part in group if (scan := file_scan(part.relation))]
    if len(group) > 1:
        relation = rescan(relation, paths, filename=_PATH)
        for name in relation.find_all(exp.Identifier):  # that option hides DuckDB's own name for the path
            if name.name == "filename" and not name.quoted:
                name.set("this", _PATH)
    values = []
    for column in columns:
        value, _ = group[0].value(column.name, "part") or (exp.Null(), None)
        if len(group) > 1 and isinstance(value, exp.Cast):  # a constant, but each file's own
            texts = [part.extra(column.name) for part in group]
            unescaped = [re.sub(r"\[(.)\]", r"\1", path) for path in paths]
            lookup = {"texts": exp.convert(texts), "paths": exp.convert(unescaped), "path": exp.column(_PATH)}
            value = sql("LIST_EXTRACT(texts, LIST_POSITION(paths, path))", **lookup)
        if fold(column.name) in as_text:
            value = exp.cast(value, "TEXT")
        values.append(exp.Alias(this=value, alias=exp.to_identifier(column.stored, quoted=True)))
    return exp.Subquery(this=exp.Select(expressions=values).from_(relation, copy=False))
