"""A user's SQL condition, made to mean the same on a text file as on a typed table."""

import re
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from sqlglot import exp, parse
from sqlglot.errors import SqlglotError

from liftwise.core.errors import InputError
from liftwise.sources.cells import ISO_INSTANT, ISO_NAIVE
from liftwise.sources.fragments import sql, time_zone

if TYPE_CHECKING:
    from liftwise.sources.table import Table

_COMPARISONS = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In, exp.Is, exp.Coalesce)
_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Abs, exp.Round, exp.Floor, exp.Ceil)


def resolve_filter(table: "Table", text: str, zone: str) -> exp.Expr:
    condition = exp.Paren(this=_parse(text))
    # Decide every column's reading first: replacing one changes what its neighbours are compared with.
    columns = [(node, _role(node)) for node in condition.find_all(exp.Column)]
    for node, role in columns:
        name = ".".join(part.name for part in node.parts)
        cell = table.cell(name)
        if role == "time":
            for other in _compared_with(node):
                if moment := _moment(other):
                    moment = moment if moment.tzinfo else moment.replace(tzinfo=time_zone(zone))
                    since = moment - datetime(1970, 1, 1, tzinfo=UTC)
                    other.replace(exp.convert(since // timedelta(microseconds=1)))
            value = table.timestamp(name, zone)
        elif role == "id" and cell.kind == "text":
            value = sql("CAST(x AS DECIMAL(38, 0))", x=table.id(name))
        elif role == "flag":
            value = exp.Paren(this=sql("x = 1", x=table.flag(name)))
        elif cell.kind == "float" or (role == "number" and cell.kind in ("text", "boolean")):
            value = table.number(name)
        else:
            value = table.label(name) if cell.kind == "text" else cell.value.copy()
        node.replace(value)
    return condition


def _parse(text: str) -> exp.Expr:
    example = "Write a SQL condition, such as country = 'UK' and amount > 5"
    try:
        condition, *more = parse(text, dialect="duckdb")
    except (SqlglotError, RecursionError):
        raise InputError(f"the filter {text!r} cannot be read. {example}.") from None
    if more or not isinstance(condition, exp.Condition) or condition.find(exp.Query, exp.AggFunc, exp.Star):
        raise InputError(f"the filter {text!r} must be one condition on a row's own columns. {example}.")
    return condition


def _outermost(node: exp.Expr) -> exp.Expr:
    while isinstance(node.parent, exp.Paren):
        node = node.parent
    return node


def _compared_with(node: exp.Expr) -> list[exp.Expr]:
    node = _outermost(node)
    if node.parent is None or not isinstance(node.parent, _COMPARISONS + _ORDERINGS):
        return []
    return [other.unnest() for other in node.parent.iter_expressions() if other is not node]


def _moment(node: exp.Expr) -> datetime | None:
    """The time that '2026-03-01' or DATE '2026-03-01' names."""
    literal = node.this if isinstance(node, exp.Cast) else node
    if not literal.is_string or not re.fullmatch(f"{ISO_NAIVE}|{ISO_INSTANT}", literal.name):
        return None
    try:
        return datetime.fromisoformat(literal.name.replace(" UTC", "Z"))
    except ValueError:
        raise InputError(f"the filter names {literal.name!r}, which is not a date or a time.") from None


def _role(column: exp.Column) -> str:
    parent, others = _outermost(column).parent, _compared_with(column)
    if parent is None or isinstance(parent, exp.Connector | exp.Not):
        return "flag"
    if any(isinstance(other, exp.Boolean) for other in others):
        return "flag"
    if any(map(_moment, others)):
        return "time"
    if any(other.is_string for other in others):
        return "label"
    if any(other.is_int and abs(other.to_py()) >= 2**53 for other in others):  # too long for a float
        return "id"
    # As text, '10' < '9'.
    numeric = any(other.is_number or isinstance(other, _ARITHMETIC) for other in others)
    return "number" if numeric or isinstance(parent, _ARITHMETIC + _ORDERINGS) else "label"
