"""What sets one SQL dialect apart, and how a query is written in it.

Queries are built once, in DuckDB's flavour of SQL with a few functions of our own. Times are microseconds
since 1970, whatever the session's zone. A "wall" time is what a zone's clocks show, counted likewise.

    WALL_MICROS(x), UTC_MICROS(x)          of a date or a time in no zone; of an instant
    FROM_WALL(x, zone), TO_WALL(x, zone)   from a wall time to an instant, and back
    EARLIEST(x, order)                     the aggregate behind `Engine.first`
    REFUSE(check, text)                    a cell that cannot be read has been reached

The others mean what `_PORTABLE` says, unless a profile has a template for them.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlglot import exp

from liftwise.sources.fragments import sql

_NUMBER = "[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,2})?"
_PORTABLE = {
    "as_stored": "x",  # text that is compared byte for byte
    "iso_wall": "WALL_MICROS(x)",
    "iso_utc": "UTC_MICROS(x)",
    "as_json": "x",
    "text_number": f"CASE WHEN REGEXP_MATCHES(x, '^ *{_NUMBER} *$') THEN CAST(x AS DOUBLE) END",
    "text_flag": "CAST(NULL AS INT)",  # a short cut: what it misses is read by pattern
    "try_strptime": "CAST(NULL AS TIMESTAMP)",
}


@dataclass(frozen=True, kw_only=True)
class Profile:
    name: str  # as SQLGlot knows it
    templates: Mapping[str, str]  # the dialect's own text for a function, with {0} for its first argument

    def write(self, query: exp.Expr, *, pretty: bool = False) -> str:
        return query.transform(self._spelt).sql(self.name, copy=False, pretty=pretty)

    def _spelt(self, node: exp.Expr) -> exp.Expr:
        name = node.name.lower() if isinstance(node, exp.Anonymous) else node.key
        if name in self.templates:
            arguments = (self.write(sql("x", x=argument)) for argument in node.iter_expressions())
            return exp.Var(this=self.templates[name].format(*arguments))
        if name in _PORTABLE:
            return sql(_PORTABLE[name], x=node.expressions[0]).transform(self._spelt)
        return node
