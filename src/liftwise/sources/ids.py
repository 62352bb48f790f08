"""Ids, read so that one unit is one value in every table, however each was exported."""

from collections.abc import Collection

import numpy as np
from sqlglot import exp

from liftwise.sources.fragments import matches, replaced, sql
from liftwise.sources.strict import BLANKS, Stored

_NIL = "00000000-0000-0000-0000-000000000000"  # what a device sends when it may not be tracked
_UUID = _NIL.replace("0", "_")
# Many people share each of these, so none can be a unit.
NO_IDS = (
    *BLANKS,
    *("undefined", "nil", "<nil>", "<null>", "(null)", "(none)", "(not set)", "[object object]"),
    *("unknown", "anonymous", "guest", "-", "?"),
)
_SINGLE, _DOUBLE = 2**24, 2**53  # below these, floats of 32 and of 64 bits hold every integer
UNSEEN = "\t\r\n\u200b\ufeff"  # what exports leave on a cell, and TRIM does not take off
_TELLING = 20  # so many large ids do not all fit in 32 bits by chance
_FLOAT_TEXT = "-?[0-9]+[.]0|[0-9]([.,][0-9]+)?[eE][+]?[0-9]{1,3}"


def from_float(stored: Stored, *, vouched: bool) -> exp.Expr:
    """As pandas stores ids once one is missing. Large ones are NULL until `vouched` for by `were_rounded`."""
    limit = _DOUBLE if vouched and not stored.is_single else _SINGLE
    exact = "CASE WHEN x = FLOOR(x) AND ABS(x) < m THEN CAST(x AS BIGINT) END"
    return sql(exact, x=sql("CAST(x AS DOUBLE)", x=stored.value), m=limit)


def from_text(text: exp.Expr, refusal: exp.Expr, *, vouched: bool) -> exp.Expr:
    """As written, but 7.0 is 7, a UUID is in lower case, and 1.23457E+18 has lost what told units apart."""
    word = sql("TRIM(x)", x=text)
    number = sql("TEXT_NUMBER(x)", x=word)
    whole = sql("AS_STORED(CAST(x AS TEXT))", x=from_float(Stored(number, "float"), vouched=vouched))
    # Spreadsheets round, and write a plus. Java writes every digit and no plus; R writes 100000 as 1e+05.
    full = "|".join(["[1-9]e[+][0-9]+", *(f"[1-9][.][0-9]{{{n}}}[eE][+]0?{n}" for n in range(5, 16))])
    return sql(
        "CASE WHEN plain THEN x WHEN x LIKE uuid THEN NULLIF(LOWER(x), nil)"
        " WHEN (x LIKE '%.%' OR x LIKE '%+%') AND floated"
        "  THEN COALESCE(CASE WHEN NOT x LIKE '%+%' OR complete THEN whole END, refusal)"
        " WHEN word LIKE uuid OR word LIKE braced"
        "  THEN NULLIF(LOWER(REPLACE(REPLACE(word, '{', ''), '}', '')), nil)"
        " WHEN NOT blank THEN stripped END",
        x=text,
        plain=is_plain(text),
        word=word,
        stripped=replaced(word, ((mark, "") for mark in UNSEEN)),
        uuid=_UUID,
        braced=f"{{{_UUID}}}",
        nil=_NIL,
        floated=matches(word, _FLOAT_TEXT),
        complete=matches(word, full),
        whole=whole,
        refusal=refusal,
        blank=sql("LOWER(x)", x=word).isin(*NO_IDS),
    )


def is_plain(text: exp.Expr) -> exp.Expr:
    """Whether an id surely needs no tidying. This costs less than a TRIM, and most ids but UUIDs pass."""
    return sql(
        "LENGTH(x) <> 36 AND x >= '1' AND x < '{' AND (x > ':' OR NOT x LIKE '%.%' AND NOT x LIKE '%+%')"
        " AND LAST_CHARACTER(x) BETWEEN '0' AND CASE WHEN LENGTH(x) > 15 THEN 'z' ELSE '9' END",
        x=text,
    )


def from_uuid(stored: Stored) -> exp.Expr:
    return sql("NULLIF(UUID_KEY(x), nil)", x=stored.value, nil=_NIL)


def doubtful(stored: Stored) -> exp.Expr:
    """The id as a number, if it is or once was a float, and 32 bits could have rounded it."""
    number = sql("CAST(x AS DOUBLE)", x=stored.value)
    if stored.kind == "text":
        floated = matches(sql("TRIM(x)", x=stored.text), _FLOAT_TEXT)
        number = sql("CASE WHEN floated THEN TEXT_NUMBER(x) END", floated=floated, x=stored.text)
    return sql("CASE WHEN ABS(x) BETWEEN low AND high THEN x END", x=number, low=_SINGLE, high=_DOUBLE)


def were_rounded(ids: Collection[float]) -> bool:
    """Whether all of these are what 32 bits hold, or how they are printed, as real ids would not be."""
    singles = [(value, np.float32(value)) for value in set(ids)]
    held = all(float(single) == value for value, single in singles)
    return len(singles) >= _TELLING and (
        held or all(float(str(single)) == value for value, single in singles)
    )
