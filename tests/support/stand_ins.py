"""DB-API connections that stand in for the cloud services, which no test may reach.

Each parses a query in its service's dialect, refuses what the service is documented to lack, and runs the
rest on DuckDB. That tests our SQL against SQLGlot's reading of the dialect, not against the service.
"""

import re

import duckdb
import sqlglot
from sqlglot import exp

_NAMES = ("BOOLEAN", ".*INT.*", "DECIMAL.*", "FLOAT", "DOUBLE", "DATE", "TIMESTAMP", "TIMESTAMP WITH.*", ".*")
# What each driver's description gives for those types of DuckDB's.
SERVICES = {
    "snowflake": (13, 0, 0, 1, 1, 3, 8, 7, 2),
    "bigquery": "BOOLEAN INTEGER NUMERIC FLOAT FLOAT DATE DATETIME TIMESTAMP STRING".split(),
    "redshift": (16, 20, 1700, 700, 701, 1082, 1114, 1184, 1043),
    "databricks": "boolean bigint decimal float double date timestamp_ntz timestamp string".split(),
}
_LACKING = {
    "snowflake": r"STRUCT\(|\bROW\(",
    "bigquery": r"PERCENTILE_CONT|AS (DOUBLE|TEXT|VARCHAR|BIGINT)\b",
    "redshift": r"standard_conforming_strings|SAVEPOINT|ARRAY_AGG|MIN_BY|FILTER ?\(",
    "databricks": r"AS TEXT\b",
}


class StandIn:
    def __init__(self, dialect):
        self.dialect, self.duckdb, self.sent = dialect, duckdb.connect(), []
        self.duckdb.execute("SET TimeZone = 'America/Los_Angeles'")

    def cursor(self):
        return _Cursor(self)


class _Cursor:
    def __init__(self, connection):
        self._connection = connection
        self.description = self._rows = None

    def execute(self, text):
        dialect, database = self._connection.dialect, self._connection.duckdb
        self._connection.sent.append(text)
        assert not re.search(_LACKING[dialect], text), re.search(_LACKING[dialect], text)
        describing = dialect == "databricks" and text.startswith("DESCRIBE ")
        (tree,) = sqlglot.parse(text.removeprefix("DESCRIBE ") if describing else text, dialect)
        assert isinstance(tree, exp.Query)
        for node in reversed(list(tree.walk())):
            if (plain := _in_duckdb(node, dialect)) is not None:
                node.replace(plain)
        relation = database.sql(tree.sql("duckdb"))
        codes = dict(zip(_NAMES, SERVICES[dialect], strict=True))
        self.description = [
            (name, code, None, None, None, 0 if "INT" in kind else 2, True)
            for name, kind in zip(relation.columns, map(str, relation.types), strict=True)
            for code in [next(code for form, code in codes.items() if re.fullmatch(form, kind))]
        ]
        self._rows = [field[:2] for field in self.description] if describing else relation.fetchall()

    def fetchall(self):
        return self._rows

    def close(self):
        pass


def _call(name, *arguments):
    return exp.Anonymous(this=name, expressions=list(arguments))


def _in_duckdb(node, dialect):
    """By the services' manuals, where SQLGlot has no translation or keeps only seconds."""
    if isinstance(node, exp.Collate):
        return node.this
    if dialect == "bigquery" and isinstance(node, exp.Datetime):  # DATETIME(TIMESTAMP_MICROS(x), zone)
        return _call("TIMEZONE", node.expression, _call("MAKE_TIMESTAMPTZ", node.this.this))
    if dialect == "databricks" and isinstance(
        node, exp.AtTimeZone
    ):  # FROM_UTC_TIMESTAMP(TIMESTAMP_MICROS(x), zone)
        return _call("TIMEZONE", node.args["zone"], node.this.this)
    if dialect == "databricks" and isinstance(node, exp.Cast) and isinstance(node.this, exp.Sub):
        return (
            exp.cast(_call("EPOCH", node.this), "DECIMAL(30, 6)") if node.is_type("decimal") else None
        )  # an interval, in seconds
    if isinstance(node, exp.Anonymous) and node.name == "TIMESTAMP_MICROS":
        return _call("MAKE_TIMESTAMPTZ", *node.expressions)
    if isinstance(node, exp.Anonymous):
        raise ValueError(f"{dialect} has no function {node.name}")
    return None
