"""Changes to a query's shape, for engines that lack a piece of SQL or mean something else by it."""

from collections.abc import Iterator
from typing import TypeVar

from sqlglot import exp

from liftwise.sources.fragments import sql

Node = TypeVar("Node", bound=exp.Expr)

_SOURCES = ("from_", "joins", "where")


def in_doubles(query: exp.Expr) -> None:
    """Where 0.5, a quotient or a mean of integers would be a decimal of a few places."""
    for node in reversed(list(query.find_all(exp.Literal, exp.Div, exp.Avg))):
        if not isinstance(node, exp.Literal):
            node.set("this", exp.cast(node.this, "DOUBLE"))
        elif node.is_number and not node.is_int:
            node.replace(exp.cast(exp.Literal.string(node.name), "DOUBLE"))


def extremes_skip_nulls(query: exp.Expr) -> None:
    """Where GREATEST and LEAST are NULL if any argument is."""
    for node in reversed(list(query.find_all(exp.Greatest, exp.Least))):
        values = list(node.iter_expressions())
        turns = ([value.copy() for value in values[at:] + values[:at]] for at in range(len(values)))
        filled = [exp.Coalesce(this=first, expressions=rest) if rest else first for first, *rest in turns]
        node.replace(exp.Anonymous(this=node.key.upper(), expressions=filled))


def sets_by_union(query: exp.Expr) -> None:
    """GROUPING SETS as UNION ALL."""
    for select in selects(query):
        _unite_sets(select)


def percentiles_by_rank(query: exp.Expr) -> None:
    """Exact and interpolated, where the engine's own is missing or approximate."""
    for select in selects(query):
        calls = list(own(select, exp.PercentileCont))
        for call in calls:
            whole = call.parent if isinstance(call.parent, exp.WithinGroup) else call
            value, share = call.this, call.expression
            if whole is not call:
                value, share = whole.expression.expressions[0].this, call.this
            at = sql("share * (n - 1) + 1", share=share, n=_over(select, sql("COUNT(x)", x=value)))
            low, high = "MAX(CASE WHEN place <= spot THEN x END)", "MIN(CASE WHEN place >= spot THEN x END)"
            between = f"({low} + ({high} - {low}) * MAX(spot - FLOOR(spot)))"
            whole.replace(sql(between, x=value, spot=at, place=_over(select, "ROW_NUMBER()", value)))
        if calls:
            _lift_windows(select)


# For an engine that has little beyond window functions.
PLAIN = (percentiles_by_rank, extremes_skip_nulls, in_doubles)


def selects(query: exp.Expr) -> list[exp.Select]:
    """Inner ones first."""
    return list(query.find_all(exp.Select))[::-1]


def own(
    select: exp.Select, kind: type[Node], parts: tuple[str, ...] = ("expressions", "having")
) -> Iterator[Node]:
    """The nodes of a kind in some parts of a SELECT, but not in its subqueries."""
    for part in select.iter_expressions():
        if part.arg_key in parts:
            yield from (n for n in part.walk(prune=lambda n: isinstance(n, exp.Query)) if isinstance(n, kind))


def push_down(select: exp.Select, inner: exp.Query, *parts: str) -> None:
    """Select from `inner`, which has taken over these parts."""
    for part in parts:
        select.set(part, None)
    select.from_(inner.subquery("step", copy=False), copy=False)


def _unite_sets(select: exp.Select) -> None:
    group = select.args.get("group")
    sets = group and group.find(exp.GroupingSets)
    if not group or not sets:
        return
    shared = [key for key in group.expressions if key is not sets]
    keys = [each.expressions if isinstance(each, exp.Tuple) else [each.unnest()] for each in sets.expressions]
    branches = []
    for kept in keys:
        branch = select.copy()
        for part in ("group", "with_", "order", "limit"):
            branch.set(part, None)
        absent = {key for others in keys for key in others} - {*kept, *shared}
        name_columns(branch)
        for node in list(own(branch, exp.Column)):
            if node in absent and not node.find_ancestor(exp.AggFunc):
                node.replace(exp.null())
        branches.append(branch.group_by(*(key.copy() for key in (*shared, *kept)), copy=False))
    union = exp.union(*branches, distinct=False, copy=False) if len(branches) > 1 else branches[0]
    select.set("expressions", [exp.column(name) for name in branches[0].named_selects])
    push_down(select, union, "joins", "where", "group", "having")


def name_columns(select: exp.Select) -> None:
    for each in list(select.expressions):
        if isinstance(each, exp.Column) and not each.is_star:
            each.replace(each.as_(each.this))


def _over(select: exp.Select, function: exp.Expr | str, *order: exp.Expr) -> exp.Window:
    """A window over each of the SELECT's groups, with NULL last."""
    group = select.args.get("group")
    ordered = [exp.Ordered(this=each.copy(), nulls_first=False) for each in order]
    return exp.Window(
        this=sql(function) if isinstance(function, str) else function,
        partition_by=[key.copy() for key in group.expressions] if group else [],
        order=exp.Order(expressions=ordered) if ordered else None,
        over="OVER",
    )


def _lift_windows(select: exp.Select) -> None:
    """No aggregate may hold a window, so work those out, beside the columns in use, a step earlier."""
    name_columns(select)
    names: dict[exp.Expr, str] = {}
    windows = [
        window
        for window in own(select, exp.Window)
        if window.find_ancestor(exp.AggFunc, exp.Select) is not select
    ]
    for window in windows:
        window.replace(exp.column(names.setdefault(window.copy(), f"lw_rank{len(names)}")))
    for column in list(own(select, exp.Column, ("expressions", "having", "group"))):
        if not column.name.startswith("lw_rank") or column.table:
            column.replace(exp.column(names.setdefault(column.copy(), f"lw_rank{len(names)}")))
    inner = exp.select(*(value.as_(name) for value, name in names.items()))
    for part in _SOURCES:
        inner.set(part, select.args.get(part))
    push_down(select, inner, "joins", "where")
