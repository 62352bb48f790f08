"""One file, sheet, frame or database table, opened."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any, Literal, Protocol

from sqlglot import exp

from liftwise.core.errors import InputError
from liftwise.sources.descriptions import File
from liftwise.sources.fragments import Relation

Kind = Literal[
    "text", "integer", "float", "decimal", "boolean", "naive", "instant", "struct", "map", "json", "other"
]
Rows = Iterator[tuple[int, list[str]]]  # cells, with the row number that an editor shows

MAX_COLUMNS = 5_000
ORIGINS = ("file", "sheet")  # constant columns that say where a row came from, and nothing about it

_KINDS: dict[Kind, str] = {
    "other": r".*\[\d*\]|array.*",
    "text": r"(varchar|text|string|char|character|character varying|name|citext|enum)\b.*",
    "integer": r"u?(tiny|small|big|huge)?int(eger)?",
    "float": r"float|real|double( precision)?",
    "decimal": r"(decimal|numeric)(\(.*\))?",
    "boolean": r"boolean",
    "instant": r"timestamp(_ltz|tz.*|.* with time zone)",
    "naive": r"date|timestamp.*",
    "struct": r"struct\b.*",
    "map": r"map\b.*",
    "json": r"jsonb?",
}


@dataclass(frozen=True)
class Workspace:
    """A private folder for unpacked and tidied copies."""

    folder: Path
    confined: bool
    tick: Callable[[], None]  # tells whoever shows progress that a copy is still being made
    sizes: list[int] = field(default_factory=list)  # of everything opened, in bytes
    _numbers: Iterator[int] = field(default_factory=count)

    def new_file(self) -> Path:
        return self.folder / f"copy-{next(self._numbers)}"


@dataclass(frozen=True)
class Column:
    name: str  # as the user wrote it
    stored: str  # as SQL knows it: engines rename blank and repeated names
    type: str

    @property
    def kind(self) -> Kind:
        fits = (kind for kind, form in _KINDS.items() if re.fullmatch(form, self.type, re.I | re.S))
        return next(fits, "other")


class Queries(Protocol):
    """What opening a file needs of an engine."""

    def fetch(self, query: exp.Query) -> Mapping[str, Any]: ...
    def describe(self, query: exp.Query) -> list[Column]: ...


@dataclass(kw_only=True)
class Part:
    name: str  # for messages
    relation: Relation
    columns: Sequence[Column]
    extras: dict[str, str] = field(default_factory=dict)  # constant columns, such as the file's name
    unlisted: Sequence[Column] = ()  # can be named, but do not tell two copies of a row apart
    file: File | None = None
    sparse: bool = False  # JSON leaves out the keys that it has no value for
    decimal_commas: bool = False  # there are signs that 1.234 may mean 1234
    rows: Callable[[], Rows] | None = None  # the text under the header, to say where a bad value is
    tidy: Callable[[], exp.Subquery] | None = None  # a slower reading that forgives more
    # Rows under the header that the reader left out, by reason. Complete once a query has read the part.
    skipped: dict[str, int] = field(default_factory=dict)
    sketch: tuple[Hashable, ...] = ()  # a format, and something cheap that any copy in that format shares
    merged: dict[str, int] = field(default_factory=dict)  # by column: a row with a number in a merged cell

    def __post_init__(self) -> None:
        if len(self.columns) > MAX_COLUMNS:
            raise InputError(f"{self.name} has {len(self.columns):,} columns; the limit is {MAX_COLUMNS:,}.")

    def aliased(self, alias: str) -> Relation:
        relation = self.relation.copy()
        relation.set("alias", exp.TableAlias(this=exp.to_identifier(alias)))
        return relation

    def find(self, name: str) -> Column | None:
        """The column of this name or else, failing that, of this name in another case or spacing."""
        alike = [column for column in (*self.columns, *self.unlisted) if fold(column.name) == fold(name)]
        found = [column for column in alike if column.name == name] or alike
        if len(found) > 1:
            raise InputError(f"{self.name} has {len(found)} columns named {name!r}. Rename all but one.")
        return found[0] if found else None

    def value(self, name: str, alias: str) -> tuple[exp.Expr, Column] | None:
        """A column or a constant by name. The arm that the user gave outranks a column called that."""
        column = None if name == "arm" and name in self.extras else self.find(name)
        if column:
            return exp.column(exp.to_identifier(column.stored, quoted=True), table=alias), column
        if (text := self.extra(name)) is not None:
            return exp.cast(exp.Literal.string(text), "TEXT"), Column(name, name, "text")
        return None

    def extra(self, name: str) -> str | None:
        return next((text for key, text in self.extras.items() if fold(key) == fold(name)), None)

    def require_unmerged(self, name: str) -> None:
        """A merged label holds for each of its rows. A merged amount may, or may be their sum."""
        if self.merged and (column := self.find(name)) and (row := self.merged.get(column.stored)):
            raise InputError(
                f"{self.name}, row {row}: column {name!r} has a number in a merged cell, which could count "
                "once or for each cell. Unmerge it, and give each row its own number."
            )

    def missing(self, name: str) -> InputError:
        names = [column.name for column in self.columns if column.name]
        by_fold = {fold(known): known for known in names}
        if near := get_close_matches(fold(name), by_fold, n=3):
            hint = f"Did you mean {' or '.join(shown(by_fold[key]) for key in near)}?"
        else:
            hint = f"Its columns are {listed(names)}."
        return InputError(f"{self.name} has no column {name!r}. {hint}")


@lru_cache(maxsize=2 * MAX_COLUMNS)
def fold(name: str) -> str:
    """A name without the differences that people do not see: User ID is user_id."""
    visible = re.sub(r"[\u200b-\u200f\u2060\ufeff]", "", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\s_]+", " ", visible.casefold()).strip()


def shown(text: str) -> str:
    """A user's text, quoted, short and free of control characters."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(shown, names[:most])) + more


def text_columns(names: Iterable[str]) -> list[Column]:
    """Columns of text, stored under names that are distinct even to an engine that ignores case."""
    columns: list[Column] = []
    taken = {""}
    for name in names:
        stored = name.replace("\0", "")
        while stored.lower() in taken:
            stored += f"_{len(columns) + 1}"
        taken.add(stored.lower())
        columns.append(Column(name, stored, "text"))
    return columns


def text_list(texts: Iterable[str]) -> exp.Expr:
    """DuckDB's literal for these, as one node: a query is copied many times, and may name 10,000 files."""
    quoted = (text.replace("'", "''") for text in texts)
    return exp.Var(this=f"""['{"', '".join(quoted)}']""")
