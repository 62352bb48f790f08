"""What each column of an upload is probably for. The user sees every guess before it is used."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from liftwise.api.compare import CONTROL_NAMES
from liftwise.sources.preview import ColumnPreview, Preview

MOST_ARMS = 30
MOST_METRICS = 5

# In each, the likeliest first.
_ARM = ("^arm$", r"\bvari(ant|ation)", "treatment|bucket|^version$", r"\bgroup\b", "segment|promo|campaign")
_UNIT = (r"^(user|visitor|customer|player|member|client|account|device|store|location|unit) ?id$", "^u?u?id$")
_COUNT = ("^(users|visitors|units|impressions|recipients|n)$",)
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

    few = [column for column in columns if column.distinct <= MOST_ARMS and column.looks != "time"]
    with_control = [c for c in few if any(value.casefold() in CONTROL_NAMES for value in c.examples)]
    words = sorted((c for c in few if c.looks == "text" and c.distinct > 1), key=lambda c: c.distinct)
    named = sorted(_named(few, _ARM), key=lambda column: (column not in with_control, " " in _words(column)))
    give("arm", [*named, *with_control, *words])
    give("test", [column for column in _named(columns, _TEST) if column.distinct > 1])
    give("unit", _named(columns, _UNIT))
    if "unit" not in roles:
        give("count", [column for column in _named(columns, _COUNT) if column.looks == "number"])
    give("time", [column for column in columns if column.looks == "time"])
    return Guess(roles, _metrics(columns, totals="count" in roles))


def _metrics(columns: Sequence[ColumnPreview], *, totals: bool) -> dict[str, str]:
    later = [column for column in columns if not _EARLIER.search(_words(column))]
    flags = [column for column in later if column.looks == "flag"]
    numbers = [c for c in later if c.looks == "number" and not _words(c).endswith("id")]
    if totals:  # only conversions need no second column
        return {column.name: "binary" for column in _named(numbers + flags, _OUTCOME)[:1]}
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
