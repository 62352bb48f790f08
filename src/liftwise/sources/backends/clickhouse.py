"""ClickHouse, and chdb. No setting is changed, since a read-only user may change none."""

from importlib import import_module
from typing import Any
from uuid import uuid4

from sqlglot import exp

from liftwise.sources.backends import rewrites
from liftwise.sources.backends.address import Address
from liftwise.sources.backends.engine import Engine
from liftwise.sources.backends.profile import NUMBER, Profile
from liftwise.sources.descriptions import library
from liftwise.sources.fragments import sql

_TYPES = {
    r"U?Int\d+": "bigint",
    "Float32": "real",
    "Float64": "double",
    "Decimal.*": "numeric",
    "Bool": "boolean",
}
_TYPES |= {
    "(Fixed)?String.*|Enum.*": "text",
    "Date(32)?": "date",
    "DateTime.*": "timestamptz",
    "UUID": "uuid",
}
_TYPES |= {"Tuple.*": "struct", "JSON.*": "object", "Dynamic.*|Variant.*": "variant"}
_ISO = "toUnixTimestamp64Micro(parseDateTime64BestEffortOrNull($x, 6, 'UTC'))"


def _whole_frames(query: exp.Expr) -> None:
    """Its LEAD and LAG look only within the frame, and give 0 beyond it unless their value may be NULL."""
    for call in list(query.find_all(exp.Lead, exp.Lag)):
        assert call.parent
        whole = {"start": "UNBOUNDED", "start_side": "PRECEDING", "end": "UNBOUNDED", "end_side": "FOLLOWING"}
        call.parent.set("spec", exp.WindowSpec(kind="ROWS", **whole))
        value, *rest = call.iter_expressions()
        call.replace(
            exp.Anonymous(this=f"{call.key}InFrame", expressions=[sql("toNullable(x)", x=value), *rest])
        )


def _unions_in_doubles(query: exp.Expr) -> None:
    """It has no type that holds both a double and a 64-bit integer."""
    for union in query.find_all(exp.Union):
        if isinstance(union.parent, exp.Union):
            continue
        branches = [
            each
            for each in union.walk(prune=lambda n: not isinstance(n, exp.Union))
            if isinstance(each, exp.Select)
        ]
        for columns in zip(*(list(branch.expressions) for branch in branches), strict=False):
            values = [column.unalias() for column in columns]
            if any(
                isinstance(v, exp.Sum) or (isinstance(v, exp.Cast) and v.is_type("double")) for v in values
            ):
                for column, value in zip(columns, values, strict=True):
                    column.replace(exp.cast(value, "DOUBLE").as_(column.output_name or "value"))


def _stars_by_name(query: exp.Expr) -> None:
    """Of e.*, a column that a joined table has too would be named "e.arm", not "arm"."""
    columns: dict[str, list[str]] = {}
    for step in query.ctes if isinstance(query, exp.Query) else ():
        select = step.this.find(exp.Select, bfs=False)
        sources = [select.args["from_"].this, *(join.this for join in select.args.get("joins") or ())]
        known = {source.alias_or_name: columns.get(source.name, []) for source in sources}
        names: list[str] = []
        for each in list(select.expressions):
            table = each.text("table") if each.is_star else None
            if table and known.get(table):
                each.replace([exp.column(name, table) for name in known[table]])
            starred = known.get(table, []) if table else [name for own in known.values() for name in own]
            names += starred if each.is_star else [each.output_name]
        columns[step.alias] = list(dict.fromkeys(names))


def _values_at_once(query: exp.Expr) -> None:
    """Rows of literal text, which SQLGlot would write as a SELECT each."""
    for values in list(query.find_all(exp.Values)):
        types = ", ".join(f"{name} Nullable(String)" for name in values.alias_column_names)
        call = exp.Anonymous(this="values", expressions=[exp.convert(types), *values.expressions])
        values.replace(exp.Table(this=call))


def _unmatched_as_null(query: exp.Expr) -> None:
    """A left join fills in 0 or '' for a column of the user's that cannot be NULL. Ours all can."""
    steps = {step.alias for step in query.find_all(exp.CTE)}
    for join in list(query.find_all(exp.Join)):
        select, alias = join.parent_select, join.this.alias
        if join.side != "LEFT" or join.this.name in steps or not select:
            continue
        join.set("this", exp.select("*", "1 AS lw_found").from_(join.this).subquery(alias))
        found = exp.column("lw_found", alias).eq(1)
        for column in list(rewrites.own(select, exp.Column, ("expressions", "where", "group"))):
            value: exp.Expr = column
            while value.parent and (isinstance(value.parent, exp.Dot) or value.parent.name == "MAP_VALUE"):
                value = value.parent
            if column.table == alias:
                value.replace(sql("CASE WHEN found THEN x END", found=found, x=value))


def _plain_aliases(query: exp.Expr) -> None:
    """An alias hides the column of its name, as in MIN(arm) AS arm. Each is also made able to be NULL,
    or left joins and GROUPING SETS would fill in 0.
    """
    for select in rewrites.selects(query):
        rewrites.name_columns(select)
        aliases = [each for each in select.expressions if isinstance(each, exp.Alias)]
        for alias in aliases:
            alias.set("this", exp.Anonymous(this="toNullable", expressions=[alias.this]))
        used = {
            c.name for c in rewrites.own(select, exp.Column, ("expressions", "where", "joins")) if not c.table
        }
        hiding = [alias for alias in aliases if alias.alias in used]
        if not hiding:
            continue
        names = {alias.alias: f"lw_named{at}" for at, alias in enumerate(hiding)}
        outer: list[exp.Expr] = [
            exp.column(names.get(n, n), quoted=True).as_(n, quoted=True) for n in select.named_selects
        ]
        if select.is_star:
            outer = [
                exp.Star(except_=[*map(exp.column, names.values())]),
                *(o for o in outer if o.alias in names),
            ]
        for alias in hiding:
            alias.set("alias", exp.to_identifier(names[alias.alias]))
        inner, parts = exp.Select(), ("expressions", "distinct", "from_", "joins", "where", "group", "having")
        for part in parts:
            inner.set(part, select.args.get(part))
        rewrites.push_down(select, inner, *parts)
        select.set("expressions", outer)


class ClickHouse(Engine):
    profile = Profile(
        name="clickhouse",
        title="ClickHouse",
        templates={
            "wall_micros": "(toInt64(toInt32(toDate32($x))) * 86400000000)",  # only dates have no zone
            "utc_micros": "toUnixTimestamp64Micro(toDateTime64($x, 6))",
            "iso_wall": _ISO,
            "iso_utc": _ISO,
            "zone_offset": "(toInt64(timeZoneOffset(fromUnixTimestamp64Micro(toInt64($x), $y))) * 1000000)",
            "at_utc": "toDateTime64($x, 6, 'UTC')",
            "date_of": "(toDate32('1970-01-01') + $x)",
            "as_stored": "toString($x)",
            "is_number": "(NOT isNaN($x))",
            "text_number": f"toFloat64OrNull(if(match($x, '{NUMBER}'), trimBoth($x), NULL))",
            "map_value": "if(mapContains($x, $y), $x[$y], NULL)",
            "unpadded": "replaceRegexpOne($x, '^0+', '')",
            "lower": "lowerUTF8($x)",
            "upper": "upperUTF8($x)",
            "reverse": "reverseUTF8($x)",
            "substring": "substringUTF8($x, $y, $z)",
        },
        rewrites=(
            _stars_by_name,
            _values_at_once,
            rewrites.percentiles_by_rank,
            rewrites.extremes_skip_nulls,
            _whole_frames,
            _unmatched_as_null,
            _unions_in_doubles,
            _plain_aliases,
        ),
        types={rf"((Nullable|LowCardinality)\()*({form})\)*": name for form, name in _TYPES.items()},
        conversions={"object": ("toJSONString(x)", "text"), "variant": ("CAST(x AS TEXT)", "text")},
        time_literals=("instant",),
    )

    def _connect(self, address: Address) -> Any:
        if address.url.startswith("chdb"):
            return import_module("chdb.dbapi").connect(address.file())
        example = "clickhouse://user@host:8123/database"
        given = address.arguments(example, "CLICKHOUSE_PASSWORD", path="database", options="secure")
        return import_module("clickhouse_connect.dbapi").connect(
            host=given["host"],
            port=int(given.get("port", 0)),
            username=given.get("user", "default"),
            password=given.get("password", ""),
            database=given.get("database"),
            secure=address.url.startswith("clickhouses") or given.get("secure", "").lower() in ("1", "true"),
        )

    def _begin(self) -> None:
        if not hasattr(self._db, "cursor"):  # chdb's Session
            self._db = getattr(self._db, "_conn", self._db)

    def _send(self, query: str) -> None:
        self._id = uuid4().hex
        if "clickhouse_connect" in library(self._db):  # which takes %% for %
            self._cursor.execute(query.replace("%", "%%"), settings={"query_id": self._id})
        else:
            self._cursor.execute(query)

    def _cancel(self) -> None:
        if "clickhouse_connect" in library(self._db):  # from another session, since the query holds its own
            kill = f"KILL QUERY WHERE query_id = '{self._id}'"
            self._db.client.command(kill, settings={"session_id": f"{self._id}-kill"})
        else:
            self._db.interrupt()


engine = ClickHouse
