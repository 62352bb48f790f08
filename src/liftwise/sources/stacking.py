"""Several files, sheets, frames or tables as one, their columns matched by name."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlglot import exp

from liftwise.sources.fragments import file_scan, rescan, sql
from liftwise.sources.parts import ORIGINS, Column, Part, fold, text_columns, text_list

_PATH = "liftwise_path"  # the column in which a scan of several files says which one a row is from


def stack(parts: Sequence[Part], needs: Sequence[str], describe: Callable[[exp.Query], list[Column]]) -> Part:
    first, *others = parts
    if not others:
        return first
    names: dict[str, str] = {}
    unused = {""}
    groups = _alike(parts)
    for part, *_ in groups:
        for name in (*(column.name for column in part.columns), *part.extras):
            names.setdefault(fold(name), name)
        # A name that some file repeats is an error only if it is needed.
        unused |= {name for name, times in Counter(fold(c.name) for c in part.columns).items() if times > 1}
    unused -= set(map(fold, needs))
    columns = text_columns(name for key, name in names.items() if key not in unused)
    models = _union([group[:1] for group in groups], columns)
    typed = describe(exp.select("*").from_(exp.alias_(models, "whole", table=True, copy=False), copy=False))
    columns = [replace(ours, type=its.type) for ours, its in zip(columns, typed, strict=True)]
    own = {fold(column.name) for part, *_ in groups for column in part.columns}
    unlisted = {*ORIGINS} - own - {*map(fold, needs)} if needs else set()
    return Part(
        name=f"{first.name} and {len(others):,} more",
        relation=_union(groups, columns),
        columns=[column for column in columns if column.name not in unlisted],
        unlisted=[column for column in columns if column.name in unlisted],
        skipped=dict(sum((Counter(part.skipped) for part in parts if part.skipped), Counter[str]())),
    )


def union(parts: Sequence[Part], columns: Sequence[Column]) -> exp.Subquery:
    return _union(_alike(parts), columns)


def _union(groups: Sequence[Sequence[Part]], columns: Sequence[Column]) -> exp.Subquery:
    # A union would put a time with no zone in UTC. As text, each keeps its offset or its lack of one.
    naive, instant = (
        {fold(column.name) for first, *_ in groups for column in first.columns if column.kind == kind}
        for kind in ("naive", "instant")
    )
    as_text = naive & instant if any(first.file for first, *_ in groups) else set()
    return _by_halves([_select(group, columns, as_text) for group in groups])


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


def _by_halves(selects: Sequence[exp.Select]) -> exp.Subquery:
    """A long chain of unions is too deep for the engines."""
    if half := len(selects) // 2:
        top, bottom = _by_halves(selects[:half]), _by_halves(selects[half:])
        return exp.Subquery(this=exp.Union(this=top, expression=bottom, distinct=False))
    return exp.Subquery(this=selects[0])


def _select(group: Sequence[Part], columns: Sequence[Column], as_text: set[str]) -> exp.Select:
    first, *others = group
    relation = first.aliased("part")
    paths = [scan.expressions[0].name for part in group if (scan := file_scan(part.relation))]
    if others:
        scan = file_scan(relation)
        assert scan
        scan.expressions[0].replace(text_list(paths))
        scan.append("expressions", exp.var("filename").eq(_PATH))
        for name in relation.find_all(exp.Identifier):  # that option hides DuckDB's own name for the path
            if name.name == "filename" and not name.quoted:
                name.set("this", _PATH)
    values = []
    for column in columns:
        value, _ = first.value(column.name, "part") or (exp.Null(), None)
        if others and isinstance(value, exp.Cast):  # a constant, but each file's own
            value = sql(
                "LIST_EXTRACT(texts, LIST_POSITION(paths, path))",
                texts=text_list(part.extra(column.name) or "" for part in group),
                paths=text_list(re.sub(r"\[(.)\]", r"\1", path) for path in paths),
                path=exp.column(_PATH),
            )
        if fold(column.name) in as_text:
            value = exp.cast(value, "TEXT")
        values.append(exp.Alias(this=value, alias=exp.to_identifier(column.stored, quoted=True)))
    return exp.Select(expressions=values).from_(relation, copy=False)
