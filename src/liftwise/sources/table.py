"""An opened source: a relation to select from, and its columns as typed expressions."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from liftwise.core.errors import InputError
from liftwise.sources import cells, spellings
from liftwise.sources.cells import Cell
from liftwise.sources.failures import QueryError, Role, StrayCellError, UnreadableError
from liftwise.sources.filters import resolve_filter
from liftwise.sources.fragments import MICROS_A_DAY, Relation, day_number, matches, replaced, sql
from liftwise.sources.parts import Column, Part, fold, shown
from liftwise.sources.spellings import NumberSpelling, TimeSpelling
from liftwise.sources.stacking import stack

if TYPE_CHECKING:
    from liftwise.sources.backends.engine import Engine

_MOST_SHAPES = 20_000  # a column of dates or numbers has far fewer; one of prose fails on any of them
WHY: dict[Role, str] = {
    "id": "which is an id that has been rounded, so that units can no longer be told apart. "
    "Export the ids again, as text or integers",
    "number": spellings.NOT_A_NUMBER,
    "flag": "which is not yes or no (1/0, true/false, yes/no). For a count or an amount, use a numeric "
    "metric; if each row stands for many units, name the column that counts them",
    "time": spellings.NOT_A_TIME,
}


class Table:
    """Expressions are qualified by the relation's alias. Ask for them anew each time a query is built."""

    def __init__(self, engine: "Engine", parts: Sequence[Part], alias: str, needs: Sequence[str]) -> None:
        self._engine, self._parts, self._alias, self._needs = engine, parts, alias, needs
        self._numbers: dict[str, NumberSpelling] = {}
        self._times: dict[str, TimeSpelling] = {}
        self._counts: set[str] = set()
        self._fields: dict[str, Cell | None] = {}
        self._whole = stack(self._parts, self._needs, self._engine.describe)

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

    def cell(self, column: str) -> Cell:
        """The column as it is stored."""
        cell = self._find(column)
        if cell is None:
            raise self._whole.missing(column)
        if self._whole.find(column) and (part := self._lacking(column)):
            raise part.missing(column)
        return cell

    def label(self, column: str) -> exp.Expr:
        """Text as written, trimmed; NULL when empty."""
        return cells.label(self.cell(column))

    def id(self, column: str, match: "tuple[Table, str] | None" = None) -> exp.Expr:
        """A unit's id, never a float. With `match`, in a form that equals the other table's."""
        cell = self.cell(column)
        if cell.kind == "text":
            value = cells.text_id(cell, self._refusal(column, "id", "TEXT"))
        elif cell.kind == "float":
            value = self._guarded(column, "id", cells.whole_id(cell), "BIGINT")
        else:
            value = cell.value
        if match is None:
            return value
        whole = ("integer", "float", "decimal")
        theirs = match[0].cell(match[1]).kind
        if cell.kind == "text" and theirs in whole:  # their 7 was once 007
            return sql(
                "CASE WHEN x LIKE '0%' AND padded THEN TRIM(LEADING '0' FROM x) ELSE x END",
                x=value,
                padded=matches(value, "0+[1-9][0-9]*"),
            )
        alike = cell.kind == theirs or (cell.kind in whole and theirs in whole)
        return value if alike or cell.kind == "text" else sql("CAST(x AS TEXT)", x=value)

    def number(self, column: str, *, whole: bool = False) -> exp.Expr:
        """A finite double; NULL when empty. `whole` says that it is a count, so 1,234 is not in doubt."""
        if whole:
            self._counts.add(column)
        cell = self.cell(column)
        if cell.kind in ("integer", "boolean"):
            return cells.number(cell)
        return self._guarded(column, "number", self._reading(column, "number"), "DOUBLE")

    def flag(self, column: str) -> exp.Expr:
        """0 or 1; NULL when empty."""
        cell = self.cell(column)
        if cell.kind == "boolean":
            return cells.flag(cell)
        return self._guarded(column, "flag", cells.flag(cell), "INT")

    def timestamp(self, column: str, zone: str = "UTC") -> exp.Expr:
        """Microseconds since 1970 UTC. Values with no offset of their own are times in `zone`."""
        cell = self.cell(column)
        if cell.kind in ("naive", "instant"):
            return cells.timestamp(cell, zone)
        return self._guarded(column, "time", self._reading(column, "time", zone), "BIGINT")

    def day(self, column: str, zone: str = "UTC") -> exp.Expr:
        """Days since 1970-01-01 on the zone's calendar."""
        return day_number(self.timestamp(column, zone), zone, self._engine.dialect)

    def is_date(self, column: str) -> bool:
        """Whether a time column holds days alone: no value in it has a time of day."""

        def timed() -> exp.Select:
            time = self.timestamp(column)
            return self._select(time).where(sql("x % whole <> 0", x=time, whole=MICROS_A_DAY)).limit(1)

        return self.cell(column).kind != "instant" and not any(map(len, self._engine.run(timed).values()))

    def filter(self, condition: str, zone: str = "UTC") -> exp.Expr:
        """A user's SQL condition, each column read as what it is compared with."""
        return resolve_filter(self, condition, zone)

    def tidy(self, report: str | None = None) -> bool:
        """Read text files the forgiving way: all, or those that the report names. Were any left?"""
        untidy = [part for part in self._parts if part.tidy and (report is None or part.name in report)]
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
            if role == "number" and column not in self._numbers and self.cell(column).kind == "text":
                self._numbers[column] = spellings.settle_number(
                    self._examples(column), self._option("decimal"), column in self._counts
                )
            elif role == "time" and column not in self._times:
                examples = self._examples(column, prefix=8)  # enough to show every day and month
                self._times[column] = spellings.settle_time(examples, self._option("day_first"))
            else:
                is_settled = True
                raise UnreadableError(self._first_refused(column, role), WHY[role])
        except UnreadableError as error:
            repeated_header = fold(error.value) == fold(column)
            if not (repeated_header and self.tidy()):
                message = self._explain(column, error)
                raise (StrayCellError(message, column, role) if is_settled else InputError(message)) from None

    def refused(self, column: str, role: Role) -> exp.Expr:
        """The text of a cell that cannot be read; NULL for any other."""
        cell, reading = self.cell(column), self._reading(column, role)
        return sql(
            "CASE WHEN filled AND x IS NULL THEN raw END", filled=cell.filled, x=reading, raw=cell.text
        )

    def _lacking(self, column: str) -> Part | None:
        others = (part for part in self._parts if part is not self._whole and not part.sparse)
        return next((part for part in others if not part.find(column) and part.extra(column) is None), None)

    def _find(self, column: str) -> Cell | None:
        if found := self._whole.value(column, self._alias):
            return Cell(found[0], found[1].kind, self._engine.dialect)
        if column not in self._fields:
            self._fields[column] = self._field(column)
        return self._fields[column]

    def _field(self, path: str) -> Cell | None:
        """`properties.amount`: a field of a struct, a key of a map, or a key of JSON."""
        outer, _, key = path.rpartition(".")
        parent = self._find(outer) if outer else None
        if parent is None or parent.kind not in ("struct", "map", "json", "text"):
            return None
        value = cells.member(parent, key)
        query = self._select(value.as_("member"))
        try:
            # A misspelt key is NULL in every row, which must not pass for "nobody bought".
            if parent.kind != "struct" and not self._first(query.where(sql("x IS NOT NULL", x=value))):
                return None
            return Cell(value, self._engine.describe(query)[0].kind, parent.dialect)
        except QueryError:
            return None

    def _option(self, name: str) -> Any:
        given = {getattr(part.file, name) for part in self._parts if part.file} - {None}
        if len(given) > 1:
            raise InputError(f"{self.name} are read as one table, so they need the same {name} option.")
        return given.pop() if given else None

    def _reading(self, column: str, role: Role, zone: str = "UTC") -> exp.Expr:
        cell = self.cell(column)
        if role == "time":
            return (
                self._times[column].read(cell, zone) if column in self._times else cells.timestamp(cell, zone)
            )
        if role == "flag":
            return cells.flag(cell)
        if role == "id":
            return cells.text_id(cell, exp.Null()) if cell.kind == "text" else cells.whole_id(cell)
        if column in self._numbers:
            return self._numbers[column].read(cell)
        decimal = self._option("decimal")
        if cell.kind != "text" or decimal == ".":
            return cells.number(cell)
        if decimal == "," or any(part.decimal_commas for part in self._parts):
            doubtful = "%.%" if decimal else "%.___"  # 1.234 would be read without a murmur
            cell = replace(
                cell, value=sql("CASE WHEN NOT TRIM(x) LIKE doubt THEN x END", x=cell.value, doubt=doubtful)
            )
        return cells.number(cell)

    def _guarded(self, column: str, role: Role, reading: exp.Expr, to: str) -> exp.Expr:
        """The reading, but failing the query on a filled cell that it does not take."""
        filled, refusal = self.cell(column).filled, self._refusal(column, role, to)
        if isinstance(reading, exp.Case) and role != "time":  # one CASE is faster, where no branch gives NULL
            return reading.when(filled, refusal, copy=False)
        return exp.Coalesce(this=reading, expressions=[exp.case().when(filled, refusal, copy=False)])

    def _refusal(self, column: str, role: Role, to: str) -> exp.Expr:
        return exp.cast(self._engine.refusal(self, column, role), to, copy=False)

    def _select(self, *values: exp.Expr) -> exp.Select:
        return exp.select(*values).from_(self.relation, copy=False)

    def _first(self, query: exp.Select) -> list[Any]:
        found = self._engine.fetch(query.limit(1))
        return [value for values in found.values() for value in values]

    def _examples(self, column: str, prefix: int = 0) -> list[str]:
        """The least and greatest value of each shape: 1,234.50 and 9,876.00 are both 9,999.99."""
        cell = self.cell(column)
        nines = replaced(cell.text, ((digit, "9") for digit in "012345678"))
        shape = sql("nines || SUBSTRING(x, 1, n)", nines=nines, x=cell.text, n=prefix) if prefix else nines
        ends = sql("MIN(x)", x=cell.text).as_("low"), sql("MAX(x)", x=cell.text).as_("high")
        found = self._engine.fetch(self._select(*ends).where(cell.filled).group_by(shape).limit(_MOST_SHAPES))
        # A word says nothing of how numbers are written. It is refused later, unless a filter drops its row.
        return sorted(value for value in {*found["low"], *found["high"]} if any(map(str.isdigit, value)))

    def _first_refused(self, column: str, role: Role) -> str:
        text = self.refused(column, role)
        return "".join(self._first(self._select(text.as_("refused")).where(sql("x IS NOT NULL", x=text))))

    def _explain(self, column: str, error: UnreadableError) -> str:
        """With the file and row where the value first appears. Rows of a database have no order."""
        place, why = self.name, error.why
        if why == spellings.NOT_A_TIME and re.fullmatch("[0-9]{1,3}", error.value):
            why += ". A column that numbers the days or weeks can give segments instead (`by`, --by)"
        if why == spellings.NOT_A_NUMBER and column in self._counts and cells.is_flag(error.value.strip()):
            why = "but must hold a number: how many of the row's units converted, not whether they did"
        for part in self._parts if self._engine.dialect == "duckdb" else ():
            if (found := part.find(column)) and (row := self._row_with(part, found, error.value)):
                place = f"{part.name}, row {row[0]}"
                if any(re.fullmatch(r"(.+ |sub-?)?totals?:?", fold(text)) for text in row[1]):
                    why = "in a row of totals. Delete such rows, or leave them out with a filter (`where`)"
                break
        return f"{place}: column {column!r} has {shown(error.value)}, {why}."

    def _row_with(self, part: Part, column: Column, value: str) -> tuple[int, list[str]] | None:
        if part.rows:
            at, wanted = list(part.columns).index(column), value.strip()
            return next((row for row in part.rows() if "".join(row[1][at : at + 1]).strip() == wanted), None)
        text = sql("CAST(x AS TEXT)", x=exp.column(column.stored, quoted=True))
        numbered = exp.select(text.as_("cell"), "ROW_NUMBER() OVER () AS place").from_(part.aliased("part"))
        rows = self._first(exp.select("place").from_(numbered.subquery()).where(sql("cell = x", x=value)))
        return (int(rows[0]), []) if rows else None
