"""What each column of an upload is probably for. The user sees every guess before it is used."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from liftwise.api.compare import CONTROL_NAMES
from liftwise.sources.parts import ORIGINS
from liftwise.sources.preview import ColumnPreview, Preview

MOST_ARMS = 30
MOST_METRICS = 5

# In each, the likeliest first.
_ARM = ("^arm$", r"\bvari(ant|ation)", "treatment|bucket|^version$", r"\bgroup\b")
_PERHAPS_ARM = ("segment|promo|campaign",)
_UNIT = (r"^(user|visitor|customer|player|member|client|account|device|store|location|unit) ?id$", "^u?u?id$")
_COUNT = ("^(users|visitors|units|impressions|recipients|n)$",)
_PERHAPS_COUNT = (r"\b(users|visitors)\b", "session|visits|impression|views|sent|reach")
_TEST = (r"\b(test|experiment) (id|name|key)$", "^(test|experiment)$")
_OUTCOME = (
    "conver",
    "purchas|bought|order",
    "sign ?up|subscri",
    "retention|retained",
    "click",
    r"\bvisit(s|ed)?\b",
)
_MONEY = ("revenue", "sales", "spend|spent", "amount")
_EARLIER = re.compile(r"\b(before|pre|prior|previous|history|last|past)\b")
_WHOLE = re.compile(r"\d+|\d{1,3}([,.'\s]\d{3})+")
_LEAST_COUNT = 20  # in the middle row. Fewer is more likely one user's sessions than a day's


@dataclass(frozen=True)
class Guess:
    roles: dict[str, str]  # such as "arm", and its column
    metrics: dict[str, str]  # a column and its kind, the deciding one first


def guess(preview: Preview) -> Guess:
    columns = [column for column in preview.columns if column.looks != "empty"]
    roles: dict[str, str] = {}

    def give(role: str, candidates: Sequence[ColumnPreview]) -> None:
        if found := next((column for column in candidates if column in columns), None):
            roles[role] = found.name
            columns.remove(found)

    give("arm", _arms(columns))
    give("test", [column for column in _named(columns, _TEST) if column.distinct > 1])
    # A row with no id or no time is left out, so a column with gaps, such as purchase_date, is neither.
    full = [column for column in columns if column.filled == preview.rows]
    give("unit", _named(full, _UNIT))
    if "unit" not in roles:
        give("count", [column for column in _named(columns, _COUNT) if column.looks == "number"])
    if not roles.keys() & {"unit", "count"}:
        give("count", _counts(preview))
    give("time", [column for column in full if column.looks == "time"])
    count = next((column for column in preview.columns if column.name == roles.get("count")), None)
    return Guess(roles, _of_totals(columns, count) if count else _of_units(columns))


def _arms(columns: Sequence[ColumnPreview]) -> list[ColumnPreview]:
    """Only a sign of an arm counts. Any column of a few words would give a report, and a wrong one."""
    few = [column for column in columns if column.distinct <= MOST_ARMS and column.looks != "time"]
    with_control = [c for c in few if any(value.casefold() in CONTROL_NAMES for value in c.examples)]
    named, perhaps = (
        sorted(_named(few, names), key=lambda column: (column not in with_control, " " in _words(column)))
        for names in (_ARM, _PERHAPS_ARM)
    )
    origins = sorted((c for c in columns if c.name in ORIGINS), key=lambda column: -column.distinct)
    return [*named, *(column for column in with_control if column not in origins), *origins, *perhaps]


def _counts(preview: Preview) -> list[ColumnPreview]:
    """Rows of totals have one row for each day, arm and the like, and a count with another inside it."""
    keys = [column for column in preview.columns if column.looks in ("text", "time")]
    repeating = all(c.distinct <= preview.rows / 2 or c in _arms(keys)[:1] for c in keys)
    if not repeating or len(set(zip(*(key.values for key in keys), strict=True))) < preview.rows:
        return []
    numbers = [column for column in preview.columns if _wholes(column)]
    counts = [
        column
        for column in numbers
        if median(_wholes(column)) >= _LEAST_COUNT and any(_within(other, column) for other in numbers)
    ]
    return [*_named(counts, _PERHAPS_COUNT), *sorted(counts, key=lambda column: -sum(_wholes(column)))]


def _wholes(column: ColumnPreview) -> list[int]:
    """Its values, an empty one as 0, if they are all counts."""
    texts = [value or "0" for value in column.values]
    if column.looks != "number" or not all(len(text) < 20 and _WHOLE.fullmatch(text) for text in texts):
        return []
    return [int(re.sub(r"\D", "", text)) for text in texts]


def _within(part: ColumnPreview, whole: ColumnPreview) -> bool:
    parts, wholes = _wholes(part), _wholes(whole)
    return bool(parts and wholes) and part is not whole and all(map(operator.le, parts, wholes))


def _of_totals(columns: Sequence[ColumnPreview], count: ColumnPreview) -> dict[str, str]:
    """Only conversions need no second column."""
    later = [c for c in columns if c.looks in ("number", "flag") and not _EARLIER.search(_words(c))]
    inside = [column for column in later if _within(column, count) and not _named([column], _MONEY)]
    return {column.name: "binary" for column in (_named(later, _OUTCOME) or inside[-1:])[:1]}


def _of_units(columns: Sequence[ColumnPreview]) -> dict[str, str]:
    later = [column for column in columns if not _EARLIER.search(_words(column))]
    flags = [column for column in later if column.looks == "flag"]
    numbers = [c for c in later if c.looks == "number" and not _words(c).endswith("id")]
    found = {column.name: "binary" for column in _named(flags, _OUTCOME)}
    found |= {column.name: "revenue" for column in _named(numbers, _MONEY)}
    if not found:  # outcomes tend to come last
        found = {c.name: "binary" for c in flags[-1:]} or {c.name: "numeric" for c in numbers[-1:]}
    return dict(list(found.items())[:MOST_METRICS])


def _named(columns: Sequence[ColumnPreview], patterns: Sequence[str]) -> list[ColumnPreview]:
    return [column for pattern in patterns for column in columns if re.search(pattern, _words(column))]


def _words(column: ColumnPreview) -> str:
    """visitorId, VISITOR_ID and Visitor Id are all "visitor id"."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", column.name).strip().lower()
