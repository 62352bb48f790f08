"""Bad cells, found by the query itself on engines where a failing cast would not stop it.

Each REFUSE becomes NULL, and the query gains a column that holds "check:cell" if any row reached one.
"""

from collections import defaultdict

from sqlglot import exp

from liftwise.sources.fragments import sql

COLUMN = "lw_refused"


def counted(query: exp.Expr) -> exp.Expr:
    if not isinstance(query, exp.Query) or not (report := _report(query)):
        return query
    if not isinstance(query, exp.Select) or query.args.get("distinct"):
        steps = query.args.pop("with_", None)
        query = exp.select("*").from_(query.subquery("answer", copy=False), copy=False)
        query.set("with_", steps)
    query.select(report.subquery().as_(COLUMN), copy=False)
    return _unmarked(query)


def alone(query: exp.Query) -> exp.Expr:
    """Only the report, in one row."""
    report = _report(query)
    assert report
    report.set("with_", query.copy().args.get("with_"))
    return _unmarked(report)


def _marks(node: exp.Expr) -> list[exp.Anonymous]:
    return [call for call in node.find_all(exp.Anonymous) if call.name == "REFUSE"]


def _unmarked(query: exp.Expr) -> exp.Expr:
    for mark in _marks(query):
        mark.replace(exp.null())
    return query


def _report(query: exp.Query) -> exp.Select | None:
    """One pass over each set of rows that has a cell to check."""
    passes: dict[exp.Select, list[exp.Expr]] = defaultdict(list)
    for mark in _marks(query):
        select = mark.parent_select
        assert select
        where = select.args.get("where")
        tests = (
            [] if not where else [*where.this.flatten()] if isinstance(where.this, exp.And) else [where.this]
        )
        rows = exp.Select(
            from_=select.args["from_"].copy(), joins=[j.copy() for j in select.args.get("joins") or ()]
        )
        rows.where(*(test.copy() for test in tests if not _marks(test)), copy=False)
        cell = _when_reached(mark, select)
        if where and not any(found is mark for found in _marks(where)) and _marks(where):
            cell = sql("CASE WHEN kept THEN x END", kept=where.this, x=cell)
        passes[rows].append(cell)
    checks = []
    for rows, cells in list(passes.items()):
        first, *others = dict.fromkeys(cells)
        found = exp.Coalesce(this=first, expressions=others) if others else first
        checks.append(rows.select(exp.Max(this=found).as_("found")))
    if not checks:
        return None
    every = exp.union(*checks, distinct=False, copy=False) if len(checks) > 1 else checks[0]
    return exp.select(f"MAX(found) AS {COLUMN}").from_(every.subquery("checks", copy=False), copy=False)


def _when_reached(mark: exp.Anonymous, select: exp.Select) -> exp.Expr:
    """The mark's report in the rows where the CASEs, COALESCEs, ANDs and ORs around it lead to it."""
    name, text = mark.expressions
    value = sql("name || COALESCE(x, '')", name=f"{name.name}:", x=text)
    node: exp.Expr = mark
    while (parent := node.parent) is not select and parent is not None:
        others = [other for other in parent.iter_expressions() if other is not node]
        barred: list[exp.Expr] = []
        if isinstance(parent, exp.If) and node.arg_key == "true":
            value = sql("CASE WHEN test THEN x END", test=parent.this, x=value)
        elif isinstance(parent, exp.Case):
            barred = [branch.this for branch in parent.args["ifs"][: node.index]]
        elif isinstance(parent, exp.Coalesce) and node.arg_key != "this":
            barred = [
                sql("x IS NOT NULL", x=each) for each in (parent.this, *parent.expressions[: node.index])
            ]
        elif isinstance(parent, exp.And | exp.Or):
            barred = [sql("NOT x" if isinstance(parent, exp.And) else "x", x=others[0])]
        if barred:
            value = exp.Case(
                ifs=[exp.If(this=test.copy(), true=exp.null()) for test in barred], default=value
            )
        node = parent
    return value
