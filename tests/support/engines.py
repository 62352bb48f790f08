"""The `site` fixture, which runs a test on every engine."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

import duckdb
import pytest
from sqlglot import exp
from support.databases import mysql_connection, trino_connection
from support.stand_ins import SERVICES, StandIn

import liftwise as lw

_TYPES = {"int64": "BIGINT", "double": "DOUBLE", "float": "FLOAT", "string": "TEXT", "bool": "BOOLEAN"}
_TYPES |= {
    "date32[day]": "DATE",
    "timestamp[us]": "naive",
    "timestamp[us, tz=UTC]": "instant",
    "null": "TEXT",
}
_OWN_TYPES = {
    "postgres": {"naive": "TIMESTAMP", "instant": "TIMESTAMPTZ", "DOUBLE": "FLOAT8", "FLOAT": "REAL"},
    "mysql": {"naive": "DATETIME(6)", "instant": "TIMESTAMP(6) NULL"},
    "trino": {
        "naive": "TIMESTAMP(6)",
        "instant": "TIMESTAMP(6) WITH TIME ZONE",
        "FLOAT": "REAL",
        "TEXT": "VARCHAR",
    },
}


@dataclass
class Site:
    """An engine, with the way to put an Arrow table there under a name."""

    name: str
    home: Any
    put: Any
    dialect: str | None = None

    def __post_init__(self):
        self._names = set()

    def load(self, table):
        if self.home is None:
            return self.put(table)
        name = f"t{hashlib.sha1(repr((table.schema, table.to_pydict())).encode()).hexdigest()[:12]}"
        if name not in self._names:
            self.put(name, table)
            self._names.add(name)
        return lw.Database(self.home, table=name, dialect=self.dialect)


def _by_sql(connection, dialect, name, table):
    kinds = [_OWN_TYPES[dialect].get(kind, kind) for kind in (_TYPES[str(c.type)] for c in table.schema)]
    names = [exp.to_identifier(column, quoted=True).sql(dialect) for column in table.column_names]

    def literal(value, kind):
        if isinstance(value, datetime) and value.tzinfo:
            value = value.astimezone(UTC).isoformat(" ").replace("+", " +" if dialect == "trino" else "+")
        text = exp.convert(value if value is None or isinstance(value, bool) else str(value)).sql(dialect)
        return f"CAST({text} AS {kind})" if dialect == "trino" else text

    rows = (", ".join(map(literal, row.values(), kinds)) for row in table.to_pylist())
    for statement in (
        f"CREATE TABLE {name} ({', '.join(map('{} {}'.format, names, kinds))})",
        f"INSERT INTO {name} VALUES ({'), ('.join(rows)})",
        *([f"ANALYZE {name}"] if dialect == "postgres" else []),
    ):
        cursor = connection.cursor()
        cursor.execute(statement)
        if dialect == "trino":
            cursor.fetchall()


def _in_duckdb(connection, name, table):
    connection.from_arrow(table).create(name)


def _in_clickhouse(connection, name, table):
    """A column may hold NULL only if it must, as in a real table."""
    values = [
        f"{'toNullable' if column.null_count else 'assumeNotNull'}(`{own}`) AS `{own}`"
        for own, column in zip(table.column_names, table.columns, strict=True)
    ]
    connection.register("arriving", table)
    connection.cursor().execute(
        f"CREATE TABLE {name} ENGINE = MergeTree ORDER BY () "
        f"AS SELECT {', '.join(values)} FROM Python(arriving)"
    )
    connection.unregister("arriving")


def _site(name, fixture):
    if name == "duckdb":
        return Site(name, None, lambda table: table)
    if name == "spark":
        return Site(name, None, lambda table: fixture("spark").createDataFrame(table).coalesce(2))
    if name == "spark connect":
        spark = fixture("spark")
        return Site(
            name,
            fixture("spark_connect_url"),
            lambda n, rows: spark.createDataFrame(rows).coalesce(1).write.saveAsTable(n),
        )
    if name == "duckdb connection":
        connection = duckdb.connect().execute(
            "SET TimeZone = 'America/Los_Angeles'; SET default_collation = 'nocase'"
        )
        return Site(name, connection, partial(_in_duckdb, connection))
    if name == "clickhouse":
        return Site(name, fixture(name), partial(_in_clickhouse, fixture(name)))
    if name in SERVICES:
        connection = StandIn(name)
        return Site(name, connection, partial(_in_duckdb, connection.duckdb), name)
    url = fixture(f"{name}_url")
    if name == "postgres":
        import psycopg

        return Site(name, url, partial(_by_sql, psycopg.connect(url, autocommit=True), name))
    connection = mysql_connection(url, autocommit=True) if name == "mysql" else trino_connection(url)
    return Site(name, url, partial(_by_sql, connection, name))


_MARKS = {"duckdb": (), "postgres": pytest.mark.postgres, "spark": pytest.mark.spark}
ENGINES = ["duckdb", "postgres", "spark", "duckdb connection", "clickhouse", "mysql", "trino", *SERVICES]


def on(*names):
    """Run a test that takes `site` on these engines alone."""
    params = [pytest.param(name, marks=_MARKS.get(name, pytest.mark.warehouse)) for name in names]
    return pytest.mark.parametrize("site", params, indirect=True)


@pytest.fixture(scope="session")
def _sites():
    return {}


@pytest.fixture(params=on(*ENGINES).args[1])
def site(request, _sites):
    if request.param not in _sites:
        _sites[request.param] = _site(request.param, request.getfixturevalue)
    return _sites[request.param]
