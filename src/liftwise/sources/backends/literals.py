"""A few rows as a query that needs no table."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime

from sqlglot import exp

from liftwise.sources.backends.profile import Profile
from liftwise.sources.fragments import sql

Value = str | float | date | None

_TYPED = {
    "str": "CAST(x AS TEXT)",
    "int": "CAST(x AS BIGINT)",
    "float": "CAST(x AS DOUBLE)",
    "bool": "x = 'True'",
    "date": "CAST(x AS DATE)",
    "naive": "AT_WALL(x)",
    "instant": "AT_UTC(x, 0)",
}


def literal_rows(profile: Profile, columns: Mapping[str, Sequence[Value]]) -> str:
    """Each column has the type of its values, of which one at least is not None."""
    rows = [tuple(map(_text, row)) for row in zip(*columns.values(), strict=True)]
    names = [f"c{at}" for at in range(len(columns))]
    typed = (
        sql(_TYPED[_type(values)], x=exp.column(given)).as_(name, quoted=True)
        for given, (name, values) in zip(names, columns.items(), strict=True)
    )
    return profile.write(exp.select(*typed).from_(exp.values(rows, "given", names)))


def _type(values: Sequence[Value]) -> str:
    value = next(value for value in values if value is not None)
    return ("instant" if value.tzinfo else "naive") if isinstance(value, datetime) else type(value).__name__


def _text(value: Value) -> str | None:
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return None if value is None else str(value)
