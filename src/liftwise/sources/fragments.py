"""Small pieces of SQL. `backends.profile` lists the functions that are our own."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

from sqlglot import exp, parse_one

from liftwise.core.errors import InputError

Relation = exp.Table | exp.Subquery

MICROS_A_DAY = 86_400_000_000
# PostgreSQL takes these zones for abbreviations, which have no summer time.
_ZONES = {"CET": "Europe/Brussels", "MET": "Europe/Brussels", "EET": "Europe/Athens", "WET": "Europe/Lisbon"}


@cache
def _parsed(template: str) -> exp.Expr:
    return parse_one(template, dialect="duckdb")


def sql(template: str, /, **parts: exp.Expr | str | float) -> exp.Expr:
    """One of our own templates, with each named column replaced by an expression or a literal."""

    def fill(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Column) or node.name not in parts:
            return node
        part = exp.convert(parts[node.name], copy=True)
        return exp.Paren(this=part) if isinstance(part, exp.Binary | exp.Predicate | exp.Not) else part

    return _parsed(template).transform(fill)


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


def rescan(relation: Relation, path: str) -> Relation:
    """The same reading of another file."""
    relation = relation.copy()
    if scan := file_scan(relation):
        scan.expressions[0].replace(exp.convert(path))
    return relation


def micros(time: datetime | timedelta) -> int:
    """A length of time, or the time since 1970."""
    elapsed = time - datetime.fromtimestamp(0, UTC) if isinstance(time, datetime) else time
    return elapsed // timedelta(microseconds=1)


def to_wall(instant: exp.Expr, zone: str) -> exp.Expr:
    """What the zone's clocks showed at this instant."""
    return instant if zone == "UTC" else sql("TO_WALL(x, place)", x=instant, place=time_zone(zone).key)


def from_wall(wall: exp.Expr, zone: str) -> exp.Expr:
    """The instant at which the zone's clocks showed this time: the later, if they did so twice."""
    return wall if zone == "UTC" else sql("FROM_WALL(x, place)", x=wall, place=time_zone(zone).key)


def time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(_ZONES.get(name, name))
    except (KeyError, ValueError, OSError):
        raise InputError(f'there is no time zone {name!r}. Use a name such as "Europe/London".') from None
