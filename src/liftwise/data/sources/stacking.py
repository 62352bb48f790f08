"""Several files, sheets, frames or tables as one, their columns matched by name."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlglot import exp

from liftwise.data.sources.parts import Column, Part, fold, text_columns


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
    whole = Part(name=f"{first.name} and {len(others):,} more", relation=_union(parts, columns), columns=())
    typed = describe(exp.select("*").from_(whole.aliased("whole"), copy=False))
    whole.columns = [replace(ours, type=its.type) for ours, its in zip(columns, typed, strict=True)]
    return whole


def _union(parts: Sequence[Part], columns: Sequence[Column]) -> exp.Subquery:
    if len(parts) > 1:  # by halves: a chain of a thousand files is too deep for the engines
        top, bottom = _union(parts[: len(parts) // 2], columns), _union(parts[len(parts) // 2 :], columns)
        return exp.Subquery(this=exp.Union(this=top, expression=bottom, distinct=False))
    values = []
    for column in columns:
        found = parts[0].value(column.name, "part")
        alias = exp.to_identifier(column.stored, quoted=True)
        values.append(exp.Alias(this=found[0] if found else exp.Null(), alias=alias))
    return exp.Subquery(this=exp.Select(expressions=values).from_(parts[0].aliased("part"), copy=False))
