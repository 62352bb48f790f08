"""The quick, strict way to read each kind of column as a label, an id, a number, a flag or a time.

A strict reading is right or it is NULL, never plausible. The table turns a NULL from a filled cell
into a failed query, and only then pays to look at how the column is written.
"""

import re
from dataclasses import dataclass

from sqlglot import exp

from liftwise.sources.fragments import from_wall, matches, sql
from liftwise.sources.parts import Kind

# What R, pandas, Excel and database dumps write for "nothing". Labels and ids keep these as text.
BLANKS = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n")
LARGEST = 1e150  # its square is still a float

ISO_NAIVE = "[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]{1,2}:[0-9]{2}(:[0-9]{2}([.][0-9]+)?)?)?"
_OFFSET = "(Z| UTC|[+-][01][0-9](:?[0-5][0-9])?)"
ISO_INSTANT = "[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?" + _OFFSET
_YES = "1([.]0*|,00?)?|t|true|y|yes|wahr|vrai|verdadero"
_NO = "0([.,]0*)?|f|false|n|no|falsch|faux|falso"


@dataclass(frozen=True)
class Stored:
    """A column as it is stored."""

    value: exp.Expr
    kind: Kind

    @property
    def text(self) -> exp.Expr:
        return self.value.copy() if self.kind == "text" else sql("CAST(x AS TEXT)", x=self.value)

    @property
    def filled(self) -> exp.Expr:
        """Whether the cell holds something."""
        if self.kind == "text":
            blank = sql("LOWER(TRIM(x))", x=self.value).isin(*BLANKS)
            return sql("NOT blank", blank=blank)
        if self.kind in ("float", "decimal"):
            return sql("CAST(x AS DOUBLE) <> CAST('NaN' AS DOUBLE)", x=self.value)
        return sql("x IS NOT NULL", x=self.value)


def label(stored: Stored) -> exp.Expr:
    if stored.kind == "float":
        return sql("CASE WHEN filled THEN x END", filled=stored.filled, x=stored.text)
    return sql("NULLIF(TRIM(x), '')" if stored.kind == "text" else "x", x=sql("AS_STORED(x)", x=stored.text))


def whole_id(stored: Stored) -> exp.Expr:
    """An id stored as a float, as pandas does once one is missing, while it is still exact."""
    return sql("CASE WHEN x = FLOOR(x) AND ABS(x) < m THEN CAST(x AS BIGINT) END", x=stored.value, m=2**53)


def text_id(stored: Stored, refusal: exp.Expr) -> exp.Expr:
    """An id as written, but 7.0 is 7, and 1.23457E+18 has lost the digits that told units apart."""
    return sql(
        "CASE WHEN x LIKE '%+%' AND rounded THEN refusal"
        " WHEN x LIKE '%.0' AND whole THEN TRIM(REPLACE(x, '.0', ''))"
        " ELSE NULLIF(TRIM(x), '') END",
        x=stored.value,
        rounded=matches(stored.value, " *[0-9]([.,][0-9]+)?[eE][+][0-9]+ *"),
        whole=matches(stored.value, " *-?[0-9]+[.]0"),
        refusal=refusal,
    )


def number(stored: Stored) -> exp.Expr:
    if stored.kind == "boolean":
        return sql("CAST(CAST(x AS INT) AS DOUBLE)", x=stored.value)
    if stored.kind == "integer":
        return sql("CAST(x AS DOUBLE)", x=stored.value)
    typed = stored.kind in ("float", "decimal")
    value = sql("CAST(x AS DOUBLE)", x=stored.value) if typed else sql("TEXT_NUMBER(x)", x=stored.text)
    return sql("CASE WHEN ABS(x) < largest THEN x END", x=value, largest=LARGEST)


def is_flag(text: str) -> bool:
    return bool(re.fullmatch(f"{_YES}|{_NO}", text.lower()))


def flag(stored: Stored) -> exp.Expr:
    if stored.kind == "boolean":
        return sql("CAST(x AS INT)", x=stored.value)
    if stored.kind == "integer":
        return sql("CASE WHEN x BETWEEN 0 AND 1 THEN CAST(x AS INT) END", x=stored.value)
    if stored.kind in ("float", "decimal"):
        return sql("CASE WHEN x = 0 THEN 0 WHEN x = 1 THEN 1 END", x=stored.value)
    word = sql("LOWER(TRIM(x))", x=stored.text)
    spelled = sql("CASE WHEN nay THEN 0 WHEN aye THEN 1 END", nay=matches(word, _NO), aye=matches(word, _YES))
    return sql("COALESCE(TEXT_FLAG(x), spelled)", x=stored.text, spelled=spelled)


def timestamp(stored: Stored, zone: str) -> exp.Expr:
    if stored.kind == "instant":
        return sql("UTC_MICROS(x)", x=stored.value)
    if stored.kind == "naive":
        return from_wall(sql("WALL_MICROS(x)", x=stored.value), zone)
    if stored.kind in ("integer", "float", "decimal"):
        return counted_time(number(stored), zone)
    return iso_time(stored.text, zone)


def iso_time(text: exp.Expr, zone: str) -> exp.Expr:
    """ISO 8601 only: left to themselves, the engines drop offsets and read 01/02/24 as the year 1."""
    # LIKE takes the commonest forms at a fraction of a regular expression's cost.
    return sql(
        "CASE WHEN x LIKE '____-__-_____:__:__' OR x LIKE '____-__-__' THEN wall"
        " WHEN x LIKE '____-__-__T%Z' AND NOT x LIKE '% %' THEN ISO_WALL(x)"  # a zone's name may end in Z too
        " WHEN is_naive THEN wall WHEN is_instant THEN ISO_UTC(x) END",
        x=text,
        wall=from_wall(sql("ISO_WALL(x)", x=text), zone),
        is_naive=matches(text, ISO_NAIVE),
        is_instant=matches(text, ISO_INSTANT),
    )


def counted_time(count: exp.Expr, zone: str) -> exp.Expr:
    """Unix time in seconds down to nanoseconds, or a spreadsheet's day number: their ranges do not meet."""
    serial = sql("CAST(ROUND((x - 25569) * 86400) AS BIGINT) * 1000000", x=count)
    return sql(
        "CASE WHEN x BETWEEN 5e8 AND 5e9 THEN CAST(ROUND(x * 1e6) AS BIGINT)"
        " WHEN x BETWEEN 5e11 AND 5e12 THEN CAST(ROUND(x * 1e3) AS BIGINT)"
        " WHEN x BETWEEN 5e14 AND 5e15 THEN CAST(ROUND(x) AS BIGINT)"
        " WHEN x BETWEEN 5e17 AND 5e18 THEN CAST(ROUND(x / 1e3) AS BIGINT)"
        " WHEN x BETWEEN 36526 AND 73050 THEN serial END",
        x=count,
        serial=from_wall(serial, zone),
    )


def member(stored: Stored, key: str) -> exp.Expr:
    """What a struct, a map or a JSON object holds under a key."""
    if stored.kind == "struct":
        return exp.Dot(this=stored.value.copy(), expression=exp.to_identifier(key, quoted=True))
    if stored.kind == "map":
        return exp.Bracket(this=stored.value.copy(), expressions=[exp.Literal.string(key)])
    path = exp.JSONPath(expressions=[exp.JSONPathRoot(), exp.JSONPathKey(this=key)])
    return exp.JSONExtractScalar(this=sql("AS_JSON(x)", x=stored.value), expression=path)
