"""An opened source: a relation to select from, and its columns as typed expressions."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from sqlglot import exp

from liftwise.core.errors import InputError
from liftwise.core.messages import Message, Option
from liftwise.sources import spellings, strict
from liftwise.sources.failures import QueryError, Role, StrayCellError, UnreadableError
from liftwise.sources.filters import resolve_filter
from liftwise.sources.fragments import MICROS_A_DAY, Relation, matches, replaced, sql
from liftwise.sources.parts import Column, Part, Queries, fold, shown
from liftwise.sources.spellings import NumberSpelling, TimeSpelling
from liftwise.sources.stacking import stack
from liftwise.sources.strict import Stored

_MOST_SHAPES = 20_000  # a column of dates or numbers has far fewer; one of prose fails on any of them
WHY: dict[Role, str] = {
    "id": "which is an id that has been rounded, so that units can no longer be told apart. "
    "Export the ids again, as text or integers",
    "number": spellings.NOT_A_NUMBER,
    "flag": "which is not yes or no (1/0, true/false, yes/no). For a count or an amount, use a numeric "
    "metric; if each row stands for many units, name the column that counts them",
    "time": spellings.NOT_A_TIME,
}
# The type of each reading, and the kinds of column in which no cell can fail it.
_TYPES = {"id": "BIGINT", "number": "DOUBLE", "flag": "INT", "time": "BIGINT"}
_SOUND = {"id": (), "number": ("integer", "boolean"), "flag": ("boolean",), "time": ("naive", "instant")}


class Runner(Queries, Protocol):
    keeps_order: bool  # whether rows have numbers, as a file's do

    def run(self, build: Callable[[], exp.Query]) -> Mapping[str, Any]: ...


class SourceTable:
    """Expressions are qualified by the relation's alias. Ask for them anew each time a query is built."""

    def __init__(self, engine: Runner, parts: Sequence[Part], alias: str, needs: Sequence[str]) -> None:
        self._engine, self._parts, self._alias, self._needs = engine, parts, alias, needs
        self._numbers: dict[str, NumberSpelling] = {}
        self._times: dict[str, TimeSpelling] = {}
        self._counts: set[str] = set()
        self._fields: dict[str, Stored | None] = {}
        self._whole = stack(self._parts, self._needs, self._engine.describe)
        self.checks: dict[str, tuple[str, Role]] = {}  # by the name under which a query reports each

    @property
    def name(self) -> str:
        return self._whole.name

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that can be asked for: with a name of their own, and in every file."""
        names = Counter(column.name for column in self._whole.columns)
        return tuple(name for name, times in names.items() if name and times == 1 and not self._lacking(name))

    @property
    def relation(self) -> Relation:
        return self._whole.aliased(self._alias)

    def has(self, column: str) -> bool:
        return self._find(column) is not None

    def stored(self, column: str) -> Stored:
        """The column as it is stored."""
        stored = self._find(column)
        if stored is None:
            raise self._whole.missing(column)
        if self._whole.find(column) and (part := self._lacking(column)):
            raise part.missing(column)
        return stored

    def label(self, column: str) -> exp.Expr:
        """Text as written, trimmed; NULL when empty."""
        return strict.label(self.stored(column))

    def id(self, column: str, match: "tuple[SourceTable, str] | None" = None) -> exp.Expr:
        """A unit's id, never a float. With `match`, in a form that equals the other table's."""
        stored = self.stored(column)
        if stored.kind == "text":
            value = strict.text_id(stored, self._refusal(column, "id", "TEXT"))
        else:
            value = self._guarded(column, "id") if stored.kind == "float" else stored.value
        if match is None:
            return value
        whole = ("integer", "float", "decimal")
        theirs = match[0].stored(match[1]).kind
        if stored.kind == "text" and theirs in whole:  # their 7 was once 007
            return sql(
                "CASE WHEN x LIKE '0%' AND padded THEN TRIM(LEADING '0' FROM x) ELSE x END",
                x=value,
                padded=matches(value, "0+[1-9][0-9]*"),
            )
        alike = stored.kind == theirs or (stored.kind in whole and theirs in whole)
        return value if alike or stored.kind == "text" else sql("CAST(x AS TEXT)", x=value)

    def number(self, column: str, *, whole: bool = False) -> exp.Expr:
        """A finite double; NULL when empty. `whole` says that it is a count, so 1,234 is not in doubt."""
        for part in self._parts:
            part.require_unmerged(column)
        if whole:
            self._counts.add(column)
        return self._guarded(column, "number")

    def flag(self, column: str) -> exp.Expr:
        """0 or 1; NULL when empty."""
        return self._guarded(column, "flag")

    def timestamp(self, column: str, zone: str = "UTC") -> exp.Expr:
        """Microseconds since 1970 UTC. Values with no offset of their own are times in `zone`."""
        return self._guarded(column, "time", zone)

    def is_date(self, column: str) -> bool:
        """Whether a time column holds days alone: no value in it has a time of day."""

        def timed() -> exp.Select:
            time = self.timestamp(column)
            return self._select(time).where(sql("x % whole <> 0", x=time, whole=MICROS_A_DAY)).limit(1)

        return self.stored(column).kind != "instant" and not any(map(len, self._engine.run(timed).values()))

    def filter(self, condition: str, zone: str = "UTC") -> exp.Expr:
        """A user's SQL condition, each column read as what it is compared with."""
        return resolve_filter(condition, zone, lambda column, role: self._compared(column, role, zone))

    def tidy(self, report: str | None = None) -> bool:
        """Read text files the forgiving way: all, or those that the report names. Were any left?"""
        untidy = [part for part in self._parts if part.tidy and (report is None or part.name in report)]
        if untidy and sum(bool(part.rows and not part.tidy) for part in self._parts) > 3:
            untidy = [part for part in self._parts if part.tidy]  # or each file would cost a query of its own
        for part in untidy:
            assert part.tidy
            part.relation, part.tidy = part.tidy(), None
        if untidy:
            self._whole = stack(self._parts, self._needs, self._engine.describe)
        return bool(untidy)

    def settle(self, column: str, role: Role) -> None:
        """After a cell was refused: work out how its column is written, or say what is wrong with it."""
        is_settled = False
        try:
            if role == "number" and column not in self._numbers and self.stored(column).kind == "text":
                self._numbers[column] = spellings.settle_number(
                    self._examples(column), self._option("decimal"), column in self._counts
                )
            elif role == "time" and column not in self._times:
                examples = self._examples(column, prefix=8)  # enough to show every day and month
                self._times[column] = spellings.settle_time(examples, self._option("day_first"))
            else:
                is_settled = True
                text = self.refused(column, role)
                found = self._first(self._select(text.as_("refused")).where(sql("x IS NOT NULL", x=text)))
                raise UnreadableError("".join(found), WHY[role])
        except UnreadableError as error:
            repeated_header = fold(error.value) == fold(column)
            if not (repeated_header and self.tidy()):
                message = self._explain(column, error)
                raise (StrayCellError(message, column, role) if is_settled else InputError(message)) from None

    def refused(self, column: str, role: Role) -> exp.Expr:
        """The text of a cell that cannot be read; NULL for any other."""
        stored, reading = self.stored(column), self._reading(column, role)
        return sql(
            "CASE WHEN filled AND x IS NULL THEN raw END", filled=stored.filled, x=reading, raw=stored.text
        )

    def _compared(self, column: str, role: str, zone: str) -> exp.Expr:
        stored = self.stored(column)
        if role == "time":
            return self.timestamp(column, zone)
        if role == "id" and stored.kind == "text":
            return sql("CAST(x AS DECIMAL(38, 0))", x=self.id(column))
        if role == "flag":
            return sql("(x = 1)", x=self.flag(column))
        if stored.kind == "float" or (role == "number" and stored.kind in ("text", "boolean")):
            return self.number(column)
        return self.label(column) if stored.kind == "text" else stored.value.copy()

    def _lacking(self, column: str) -> Part | None:
        others = (part for part in self._parts if part is not self._whole and not part.sparse)
        return next((part for part in others if not part.find(column) and part.extra(column) is None), None)

    def _find(self, column: str) -> Stored | None:
        if found := self._whole.value(column, self._alias):
            return Stored(found[0], found[1].kind)
        if column not in self._fields:
            self._fields[column] = self._field(column)
        return self._fields[column]

    def _field(self, path: str) -> Stored | None:
        """`properties.amount`: a field of a struct, a key of a map, or a key of JSON."""
        outer, _, key = path.rpartition(".")
        parent = self._find(outer) if outer else None
        if parent is None or parent.kind not in ("struct", "map", "json", "text"):
            return None
        value = strict.member(parent, key)
        query = self._select(value.as_("member"))
        try:
            # A misspelt key is NULL in every row, which must not pass for "nobody bought".
            if parent.kind != "struct" and not self._first(query.where(sql("x IS NOT NULL", x=value))):
                return None
            return Stored(value, self._engine.describe(query)[0].kind)
        except QueryError:
            return None

    def _option(self, name: str) -> Any:
        given = {getattr(part.file, name) for part in self._parts if part.file} - {None}
        if len(given) > 1:
            raise InputError(f"{self.name} are read as one table, so they need the same ", Option(name), ".")
        return given.pop() if given else None

    def _reading(self, column: str, role: Role, zone: str = "UTC") -> exp.Expr:
        stored = self.stored(column)
        if role == "time":
            return (self._times[column].read if column in self._times else strict.timestamp)(stored, zone)
        if role == "flag":
            return strict.flag(stored)
        if role == "id":
            return strict.text_id(stored, exp.Null()) if stored.kind == "text" else strict.whole_id(stored)
        if column in self._numbers:
            return self._numbers[column].read(stored)
        decimal = self._option("decimal")
        if stored.kind != "text" or decimal == ".":
            return strict.number(stored)
        if decimal == "," or any(part.decimal_commas for part in self._parts):
            doubtful = "%.%" if decimal else "%.___"  # 1.234 would be read without a murmur
            sure = sql("CASE WHEN NOT TRIM(x) LIKE doubt THEN x END", x=stored.value, doubt=doubtful)
            return strict.number(Stored(sure, "text"))
        return strict.number(stored)

    def _guarded(self, column: str, role: Role, zone: str = "UTC") -> exp.Expr:
        """The reading, but failing the query on a filled cell that it does not take."""
        stored, reading = self.stored(column), self._reading(column, role, zone)
        if stored.kind in _SOUND[role]:
            return reading
        filled, refusal = stored.filled, self._refusal(column, role, _TYPES[role])
        if isinstance(reading, exp.Case) and role != "time":  # one CASE is faster, where no branch gives NULL
            return reading.when(filled, refusal, copy=False)
        return exp.Coalesce(this=reading, expressions=[exp.case().when(filled, refusal, copy=False)])

    def _refusal(self, column: str, role: Role, to: str) -> exp.Expr:
        """Reaching this stops the query, in a way that tells the engine which column it was."""
        known = (name for name, check in self.checks.items() if check == (column, role))
        name = next(known, f"unreadable cell of {self._alias}_{len(self.checks)}_")
        self.checks[name] = column, role
        return exp.cast(sql("REFUSE(name, x)", name=name, x=self.stored(column).text), to, copy=False)

    def _select(self, *values: exp.Expr) -> exp.Select:
        return exp.select(*values).from_(self.relation, copy=False)

    def _first(self, query: exp.Select) -> list[Any]:
        found = self._engine.fetch(query.limit(1))
        return [value for values in found.values() for value in values]

    def _examples(self, column: str, prefix: int = 0) -> list[str]:
        """The least and greatest value of each shape: 1,234.50 and 9,876.00 are both 9,999.99."""
        stored = self.stored(column)
        nines = replaced(stored.text, ((digit, "9") for digit in "012345678"))
        shape = sql("nines || SUBSTRING(x, 1, n)", nines=nines, x=stored.text, n=prefix) if prefix else nines
        ends = sql("MIN(x)", x=stored.text).as_("low"), sql("MAX(x)", x=stored.text).as_("high")
        shapes = self._select(*ends).where(stored.filled).group_by(shape)
        found = self._engine.fetch(shapes.limit(_MOST_SHAPES))
        # A word says nothing of how numbers are written. It is refused later, unless a filter drops its row.
        return sorted(value for value in {*found["low"], *found["high"]} if any(map(str.isdigit, value)))

    def _explain(self, column: str, error: UnreadableError) -> str:
        """With the file and row where the value first appears. Rows of a database have no order."""
        place, why = self.name, error.why
        if why == spellings.NOT_A_TIME and re.fullmatch("[0-9]{1,3}", error.value):
            why = Message(why, ". Numbered days or weeks can be segments instead: ", Option("by", column))
        if why == spellings.NOT_A_NUMBER and column in self._counts and strict.is_flag(error.value.strip()):
            why = "but must hold a number: how many of the row's units converted, not whether they did"
        for part in self._parts if self._engine.keeps_order else ():
            if (found := part.find(column)) and (row := self._row_with(part, found, error.value)):
                place = f"{part.name}, row {row[0]}"
                if any(re.fullmatch(r"(.+ |sub-?)?totals?:?", fold(text)) for text in row[1]):
                    why = Message("in a row of totals. Delete it, or leave it out with ", Option("where"))
                break
        return Message(f"{place}: column {column!r} has {shown(error.value)}, ", why, ".")

    def _row_with(self, part: Part, column: Column, value: str) -> tuple[int, list[str]] | None:
        if part.rows:
            at, wanted = list(part.columns).index(column), value.strip()
            return next((row for row in part.rows() if "".join(row[1][at : at + 1]).strip() == wanted), None)
        text = sql("CAST(x AS TEXT)", x=exp.column(column.stored, quoted=True))
        numbered = exp.select(text.as_("cell"), "ROW_NUMBER() OVER () AS place").from_(part.aliased("part"))
        rows = self._first(exp.select("place").from_(numbered.subquery()).where(sql("cell = x", x=value)))
        return (int(rows[0]), []) if rows else None
