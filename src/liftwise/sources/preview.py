"""A look at a source's first rows, from which to guess what each column is for."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from sqlglot import exp

from liftwise.sources import strict
from liftwise.sources.backends.registry import connect
from liftwise.sources.descriptions import Source
from liftwise.sources.failures import UnreadableError
from liftwise.sources.spellings import settle_number, settle_time

Looks = Literal["empty", "flag", "number", "time", "text"]
T = TypeVar("T")

_EXAMPLES = 5
_TRIED = 50  # distinct values on which a column's look is judged
_MOST_COLUMNS = 200


@dataclass(frozen=True)
class ColumnPreview:
    name: str
    looks: Looks
    examples: tuple[str, ...]  # the first distinct values
    distinct: int  # among the rows looked at
    filled: int
    values: tuple[str | None, ...] = field(default=(), repr=False, compare=False)  # in those rows


@dataclass(frozen=True)
class Preview:
    rows: int  # looked at, not in the source
    columns: tuple[ColumnPreview, ...]


def preview(source: Source, *, rows: int = 5_000, confined: bool = False) -> Preview:
    """The first 200 columns, as they look in the first rows."""
    with connect([source], confined=confined) as engine:
        table = engine.open(source)
        names = table.columns[:_MOST_COLUMNS]

        def first_rows() -> exp.Select:
            labels = (table.label(name).as_(f"c{at}") for at, name in enumerate(names))
            return exp.select(*labels).from_(table.relation).limit(rows)

        found = [values.tolist() for values in engine.run(first_rows).values()] if names else []
    return Preview(len(found[0]) if found else 0, tuple(map(_column, names, found)))


def _column(name: str, values: list[str | None]) -> ColumnPreview:
    filled = [value for value in values if value is not None]
    distinct = list(dict.fromkeys(filled))
    examples = tuple(distinct[:_EXAMPLES])
    return ColumnPreview(name, _looks(distinct), examples, len(distinct), len(filled), tuple(values))


def _looks(distinct: list[str]) -> Looks:
    values = [value for value in distinct[:_TRIED] if value.lower() not in strict.BLANKS]
    if not values:
        return "empty"
    if all(map(strict.is_flag, values)):
        return "flag"
    # Only a guess, so either decimal mark and either order of day and month will do.
    if _settles(settle_number, values, ".", ","):
        return "number"
    return "time" if _settles(settle_time, values, True, False) else "text"


def _settles(settle: Callable[[list[str], T], object], values: list[str], *options: T) -> bool:
    for option in options:
        with suppress(UnreadableError):
            settle(values, option)
            return True
    return False
