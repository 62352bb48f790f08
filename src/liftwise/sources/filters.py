"""A user's SQL condition, made to mean the same on a text file as on a typed table."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from sqlglot import exp, parse
from sqlglot.errors import SqlglotError

from liftwise.core.errors import InputError
from liftwise.sources.fragments import time_zone
from liftwise.sources.strict import ISO_INSTANT, ISO_NAIVE

_COMPARISONS = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In, exp.Is, exp.Coalesce)
_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Abs, exp.Round, exp.Floor, exp.Ceil)


def resolve_filter(text: str, zone: str, read: Callable[[str, str], exp.Expr]) -> exp.Expr:
    """`read` gives a column in a role: as a time, an id, a flag, a number or a label."""
    condition = exp.Paren(this=_parse(text))
    # Decide every column's reading first: replacing one changes what its neighbours are compared with.
    columns = [(node, _role(node)) for node in condition.find_all(exp.Column)]
    for node, role in columns:
        for other in _compared_with(node) if role == "time" else ():
            if moment := _moment(other):
                moment = moment if moment.tzinfo else moment.replace(tzinfo=time_zone(zone))
                since = moment - datetime(1970, 1, 1, tzinfo=UTC)
                other.replace(exp.convert(since // timedelta(microseconds=1)))
        node.replace(read(".".join(part.name for part in node.parts), role))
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
