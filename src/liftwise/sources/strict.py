"""The quick, strict way to read each kind of column as a label, a number, a flag or a time.

A strict reading is right or it is NULL, never plausible. The table turns a NULL from a filled cell
into a failed query, and only then pays to look at how the column is written.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from math import isfinite

from sqlglot import exp

from liftwise.sources.fragments import from_wall, matches, micros, sql, time_zone
from liftwise.sources.parts import Kind

# What R, pandas, Excel and database dumps write for "nothing". Labels keep these as text.
BLANKS = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n")
LARGEST = 1e150  # its square is still a float

ISO_NAIVE = "[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]{1,2}:[0-9]{2}(:[0-9]{2}([.][0-9]+)?)?)?"
_OFFSET = "(Z| UTC|[+-][01][0-9](:?[0-5][0-9])?)"
ISO_INSTANT = "[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?" + _OFFSET
_YES = "1([.]0*|,00?)?|t|true|y|yes|wahr|vrai|verdadero"
_NO = "0([.,]0*)?|f|false|n|no|falsch|faux|falso"
_AS_TEXT = {
    "text": "x",
    "boolean": "CASE WHEN x THEN 'true' WHEN NOT x THEN 'false' END",
    "float": "FLOAT_TEXT(x)",
}


@dataclass(frozen=True)
class Stored:
    """A column as it is stored."""

    value: exp.Expr
    kind: Kind
    type: str = ""  # in lower case

    @property
    def is_single(self) -> bool:
        """Whether it is a float of 32 bits."""
        return self.type in ("float", "real")

    @property
    def text(self) -> exp.Expr:
        return sql(f"AS_STORED({_AS_TEXT.get(self.kind, 'CAST(x AS TEXT)')})", x=self.value)

    @property
    def filled(self) -> exp.Expr:
        """Whether the cell holds something."""
        if self.kind == "text":
            blank = sql("LOWER(TRIM(x))", x=self.text).isin(*BLANKS)
            return sql("NOT blank", blank=blank)
        if self.kind in ("float", "decimal"):
            return sql("IS_NUMBER(CAST(x AS DOUBLE))", x=self.value)
        return sql("x IS NOT NULL", x=self.value)


def label(stored: Stored) -> exp.Expr:
    if stored.kind == "float":
        return sql("CASE WHEN filled THEN x END", filled=stored.filled, x=stored.text)
    return sql("NULLIF(TRIM(x), '')" if stored.kind == "text" else "x", x=stored.text)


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
    quickest_first = "COALESCE(CASE x WHEN '0' THEN 0 WHEN '1' THEN 1 END, TEXT_FLAG(x), spelled)"
    return sql(quickest_first, x=stored.text, spelled=spelled)


def success(stored: Stored, values: Sequence[str | float]) -> exp.Expr:
    """1 for any of these values, whatever their case, and 0 for any other."""
    words, numbers = [str(value).strip().lower() for value in values], []
    for value, word in zip(values, words, strict=True):
        with suppress(ValueError):
            numbers.append(float(word if isinstance(value, str) else value))
    hit: exp.Expr = sql("LOWER(TRIM(x))", x=stored.text).isin(*words)
    if numbers := list(filter(isfinite, numbers)):
        hit = hit.or_(number(stored).isin(*numbers))
    return sql("CASE WHEN hit THEN 1 WHEN filled THEN 0 END", hit=hit, filled=stored.filled)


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


def bound(stored: Stored, moment: datetime, zone: str, *, upper: bool) -> exp.Expr | None:
    """A plain comparison, which an engine can prune partitions by. It may keep too much, never too little."""
    side, template = (1, "x < y") if upper else (-1, "x >= y")
    if stored.kind == "integer":  # Unix time in one of four units
        edges = [
            (micros(moment) * 10**power // 10**6 + side, 5 * 10 ** (power + 8)) for power in (0, 3, 6, 9)
        ]
        spans = [(edge, 10 * least) if upper else (least, edge) for edge, least in edges]
        fits = all(least <= edge <= 10 * least for edge, least in edges)
        return exp.and_(*(stored.value.between(*span).not_() for span in spans)) if fits else None
    if stored.kind not in ("naive", "instant") or not 1971 <= moment.year < 2100:
        return None
    if stored.kind == "instant":
        text = moment.astimezone(UTC).replace(tzinfo=None).isoformat(" ")
        return sql(template, x=stored.value, y=sql("AT_UTC(x, side)", x=text, side=side))
    # Near a change of the clocks, either offset may apply.
    offsets = {(moment + timedelta(days)).astimezone(time_zone(zone)).utcoffset() for days in (-1, 1)}
    wall = moment.astimezone(UTC).replace(tzinfo=None) + (max if upper else min)(
        o or timedelta() for o in offsets
    )
    if stored.type == "date":
        first = (wall + timedelta(days=1, microseconds=-1)).date()
        return sql(template, x=stored.value, y=sql("CAST(x AS DATE)", x=first.isoformat()))
    return sql(template, x=stored.value, y=sql("AT_WALL(x)", x=wall.isoformat(" ")))


def member(stored: Stored, key: str) -> exp.Expr:
    """What a struct or a map holds under a key."""
    if stored.kind == "struct":
        return exp.Dot(this=stored.value.copy(), expression=exp.to_identifier(key, quoted=True))
    return sql("MAP_VALUE(x, key)", x=stored.value, key=key)


def json_text(stored: Stored, keys: Sequence[str]) -> exp.Expr:
    document = stored.value.copy()
    if stored.kind == "text":  # an empty cell is no document, and some engines would fail on it
        document = sql("CASE WHEN x LIKE '%{%' OR filled THEN x END", x=stored.text, filled=stored.filled)
    path = exp.JSONPath(expressions=[exp.JSONPathRoot(), *(exp.JSONPathKey(this=key) for key in keys)])
    found = exp.JSONExtractScalar(this=sql("AS_JSON(x)", x=document), expression=path)
    return sql("NULLIF(x, '')", x=found)  # which is how some engines give a key that is not there
