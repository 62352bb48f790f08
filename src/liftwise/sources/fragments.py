"""Small pieces of SQL, and the few that differ between engines."""

from collections.abc import Iterable
from functools import cache
from zoneinfo import ZoneInfo

from sqlglot import exp, parse_one

from liftwise.core.errors import InputError

Relation = exp.Table | exp.Subquery

MICROS_A_DAY = 86_400_000_000

# None of these depends on the session's time zone, which belongs to the user.
# A "wall" time is what a clock in the zone shows, counted like an instant: in microseconds since 1970.
_CLOCKS = {
    "duckdb": {
        "naive": "EPOCH_US(CAST(x AS TIMESTAMP))",
        "instant": "EPOCH_US(CAST(x AS TIMESTAMPTZ))",
        "from_wall": "EPOCH_US(MAKE_TIMESTAMP(x) AT TIME ZONE place)",
        "to_wall": "EPOCH_US(MAKE_TIMESTAMPTZ(x) AT TIME ZONE place)",
    },
    "postgres": {
        "naive": "CAST(EXTRACT(EPOCH FROM CAST(x AS TIMESTAMP)) * 1000000 AS BIGINT)",
        "instant": "CAST(EXTRACT(EPOCH FROM CAST(x AS TIMESTAMPTZ)) * 1000000 AS BIGINT)",
        "from_wall": "CAST(EXTRACT(EPOCH FROM (CAST('epoch' AS TIMESTAMP) + x * INTERVAL '1 microsecond')"
        " AT TIME ZONE place) * 1000000 AS BIGINT)",
        "to_wall": "CAST(EXTRACT(EPOCH FROM (CAST('epoch' AS TIMESTAMPTZ) + x * INTERVAL '1 microsecond')"
        " AT TIME ZONE place) * 1000000 AS BIGINT)",
    },
    "spark": {
        # TIMESTAMPDIFF would pass through the session's zone, and skip the hour that its clocks skip.
        "naive": "CAST(CAST(CAST(x AS TIMESTAMP_NTZ) - CAST('1970-01-01' AS TIMESTAMP_NTZ) AS DECIMAL(18, 6))"
        " * 1000000 AS BIGINT)",
        "instant": "UNIX_MICROS(CAST(x AS TIMESTAMP))",
        "from_wall": "UNIX_MICROS(TO_UTC_TIMESTAMP(TIMESTAMP_MICROS(x), place))",
        "to_wall": "UNIX_MICROS(FROM_UTC_TIMESTAMP(TIMESTAMP_MICROS(x), place))",
    },
}


@cache
def _parsed(template: str, dialect: str) -> exp.Expr:
    return parse_one(template, dialect=dialect)


def sql(template: str, dialect: str = "duckdb", /, **parts: exp.Expr | str | float) -> exp.Expr:
    """One of our own templates, with each named column replaced by an expression or a literal."""

    def fill(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Column) or node.name not in parts:
            return node
        part = exp.convert(parts[node.name], copy=True)
        return exp.Paren(this=part) if isinstance(part, exp.Binary | exp.Predicate) else part

    return _parsed(template, dialect).transform(fill)


def matches(text: exp.Expr, pattern: str) -> exp.Expr:
    """Whether all of the text fits a pattern that RE2, POSIX and Java read alike."""
    return exp.RegexpLike(this=text.copy(), expression=exp.Literal.string(f"^({pattern})$"))


def replaced(text: exp.Expr, changes: Iterable[tuple[str, str]]) -> exp.Expr:
    """REPLACE upon REPLACE, which in DuckDB is several times faster than one TRANSLATE."""
    for old, new in changes:
        text = sql("REPLACE(x, old, new)", x=text, old=old, new=new)
    return text


def call(function: str, *arguments: object, **options: object) -> exp.Table:
    """A DuckDB table function. Every argument becomes a literal, so a file's name is never SQL."""
    named = [exp.EQ(this=exp.var(key), expression=exp.convert(value)) for key, value in options.items()]
    return exp.Table(this=exp.Anonymous(this=function, expressions=[*map(exp.convert, arguments), *named]))


def file_scan(relation: exp.Expr) -> exp.Anonymous | None:
    """The call that reads a file, whose first argument is the path."""
    return next((node for node in relation.find_all(exp.Anonymous) if node.name.startswith("read_")), None)


def rescan(relation: Relation, paths: str | list[str], **options: object) -> Relation:
    """The same reading of other files."""
    relation = relation.copy()
    if scan := file_scan(relation):
        path, *more = call(scan.name, paths, **options).this.expressions
        scan.set("expressions", [path, *scan.expressions[1:], *more])
    return relation


def micros(value: exp.Expr, kind: str, dialect: str) -> exp.Expr:
    """An "instant", or the wall time of a "naive" date or timestamp, in microseconds since 1970."""
    return sql(_CLOCKS[dialect][kind], dialect, x=value)


def from_wall(wall: exp.Expr, zone: str, dialect: str) -> exp.Expr:
    """The instant at which the zone's clocks showed this time."""
    if zone == "UTC":
        return wall
    return sql(_CLOCKS[dialect]["from_wall"], dialect, x=wall, place=time_zone(zone).key)


def day_number(instant: exp.Expr, zone: str, dialect: str) -> exp.Expr:
    """Days since 1970-01-01 on the zone's calendar."""
    if zone != "UTC":
        instant = sql(_CLOCKS[dialect]["to_wall"], dialect, x=instant, place=time_zone(zone).key)
    return sql("CAST(FLOOR(CAST(x AS DOUBLE) / whole) AS INT)", x=instant, whole=MICROS_A_DAY)


def time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f'there is no time zone {name!r}. Use a name such as "Europe/London".') from None
