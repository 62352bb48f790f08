"""A user's table or query, as something to select from."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate

from sqlglot import TokenType, exp, tokenize
from sqlglot.errors import SqlglotError

from liftwise.core.errors import InputError
from liftwise.core.messages import Option
from liftwise.sources.fragments import sql
from liftwise.sources.parts import Part

_STARTS = (
    TokenType.SELECT,
    TokenType.WITH,
    TokenType.VALUES,
    TokenType.TABLE,
    TokenType.FROM,
    TokenType.L_PAREN,
)


def of_table(name: str, dialect: str) -> exp.Table:
    try:
        table = exp.to_table(name, dialect=dialect)
        if table.name and ";" not in name and all(isinstance(part, exp.Identifier) for part in table.parts):
            return exp.table_(*reversed(table.parts))  # type: ignore[arg-type]
    except (SqlglotError, ValueError, TypeError):
        pass
    raise InputError(f"{name!r} is not a table's name, such as shop.users. SQL is a ", Option("query"), ".")


def of_query(query: str, dialect: str) -> exp.Table:
    """Word for word, once it is known to stay inside the brackets put around it."""
    try:
        tokens = tokenize(query, dialect=dialect)
    except SqlglotError:
        raise InputError("the query cannot be read: a quote or a comment is left open.") from None
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    kinds = [token.token_type for token in tokens]
    depths = list(accumulate((kind == TokenType.L_PAREN) - (kind == TokenType.R_PAREN) for kind in kinds))
    if not kinds or kinds[0] not in _STARTS or TokenType.SEMICOLON in kinds or min(depths) < 0 or depths[-1]:
        raise InputError("the query must be a single SELECT statement, with its brackets matched.")
    return exp.Table(this=exp.Var(this=f"({query[: tokens[-1].end + 1]})"))


def converted(part: Part, conversions: Mapping[str, tuple[str, str]]) -> Part:
    """With columns of the engine's own types, such as money, turned into ordinary ones."""
    if not any(column.type.lower() in conversions for column in part.columns):
        return part
    values, columns = [], []
    for column in part.columns:
        template, kind = conversions.get(column.type.lower(), ("x", column.type))
        name = exp.to_identifier(column.stored, quoted=True)
        values.append(sql(template, x=exp.column(name, table="part")).as_(name))
        columns.append(replace(column, type=kind))
    return replace(part, relation=exp.select(*values).from_(part.aliased("part")).subquery(), columns=columns)
