"""What sets one SQL dialect apart, and how a query is written in it.

Queries are built once, in DuckDB's flavour of SQL with a few functions of our own. Times are microseconds
since 1970, whatever the session's zone. A "wall" time is what a zone's clocks show, counted likewise.

    WALL_MICROS(x), UTC_MICROS(x)   of a date or a time in no zone; of an instant
    ZONE_OFFSET(x, zone)            how far the zone's clocks were ahead of UTC at an instant
    REFUSE(check, text)             fails the query with the check's name; without it, see `refusals`

The others mean what `_PORTABLE` says, unless a profile has a template for them.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from string import Template

from sqlglot import exp

from liftwise.sources.backends import refusals
from liftwise.sources.fragments import MICROS_A_DAY, sql

NUMBER = "^ *[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,2})? *$"
_PORTABLE = {
    "as_stored": "x",  # text that is compared byte for byte
    "as_json": "x",
    "at_utc": "CAST(x || '+00:00' AS TIMESTAMPTZ)",  # y is -1 for a lower bound, and 1 for an upper
    "at_wall": "CAST(x AS TIMESTAMP)",
    "date_of": "CAST('1970-01-01' AS DATE) + x",
    "float_text": "CAST(x AS TEXT)",
    "from_wall": f"x - ZONE_OFFSET(x - ZONE_OFFSET(x + {MICROS_A_DAY}, y), y)",
    "to_wall": "x + ZONE_OFFSET(x, y)",
    "is_number": "x <> CAST('NaN' AS DOUBLE)",
    "iso_utc": "UTC_MICROS(x)",  # of text, and NULL if it cannot be read
    "iso_wall": "WALL_MICROS(x)",
    "last_character": "RIGHT(x, 1)",
    "map_value": "x[y]",
    "text_flag": "CAST(NULL AS INT)",  # a short cut: what it misses is read by pattern
    "text_number": f"CASE WHEN REGEXP_MATCHES(x, '{NUMBER}') THEN CAST(x AS DOUBLE) END",
    "try_strptime": "CAST(NULL AS TIMESTAMP)",
    "unpadded": "TRIM(LEADING '0' FROM x)",
    "uuid_key": "AS_STORED(LOWER(CAST(x AS TEXT)))",
}


@dataclass(frozen=True, kw_only=True)
class Profile:
    name: str  # as SQLGlot knows it
    title: str
    extra: str | None = None  # the extra that installs its driver, if not of its name
    templates: Mapping[str, str]  # the dialect's own text for a function, of arguments $x, $y and $z
    rewrites: Sequence[Callable[[exp.Expr], None]] = ()  # each changes the whole query in place
    types: Mapping[str, str] = field(default_factory=dict)  # DuckDB's name, by a pattern for the driver's
    conversions: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # by type: SQL of x, its type
    keeps_steps: bool = False  # whether a step that is used twice is cheaply held, and not worked out again
    time_literals: tuple[str, ...] = ("instant", "naive")  # those that it can write, for the doctor

    def write(self, query: exp.Expr, *, pretty: bool = False) -> str:
        query = query.copy()
        if "refuse" not in self.templates:
            query = refusals.counted(query)
        for rewrite in self.rewrites:
            rewrite(query)
        return self._text(query, pretty=pretty)

    def type_name(self, code: str) -> str:
        return next((name for form, name in self.types.items() if re.fullmatch(form, code, re.I)), code)

    def _text(self, node: exp.Expr, *, pretty: bool = False) -> str:
        return node.transform(self._spelt, copy=False).sql(self.name, copy=False, pretty=pretty)

    def _spelt(self, node: exp.Expr) -> exp.Expr:
        if isinstance(node, exp.Coalesce) and not node.expressions:  # which some engines refuse
            return sql("(x)", x=node.this).transform(self._spelt, copy=False)
        name = node.name.lower() if isinstance(node, exp.Anonymous) else node.key
        if name in self.templates:
            arguments = (self._text(sql("x", x=argument)) for argument in node.iter_expressions())
            named = dict(zip("xyz", arguments, strict=False))
            return exp.Var(this=Template(self.templates[name]).safe_substitute(named))
        if name in _PORTABLE and isinstance(node, exp.Anonymous):
            spelt = sql(_PORTABLE[name], **dict(zip("xy", node.expressions, strict=False)))
            return (exp.Paren(this=spelt) if isinstance(spelt, exp.Binary) else spelt).transform(
                self._spelt, copy=False
            )
        return node
