"""An opened source: a relation to select from, and its columns as typed expressions."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

from sqlglot import exp

from liftwise.data.sources import cells, spellings
from liftwise.data.sources.cells import Cell
from liftwise.data.sources.filters import resolve_filter
from liftwise.data.sources.fragments import MICROS_A_DAY, day_number, matches, sql
from liftwise.data.sources.parts import Column, Part, fold, shown, stack, text_columns
from liftwise.data.sources.spellings import NumberSpelling, TimeSpelling, UnreadableError
from liftwise.errors import InputError

if TYPE_CHECKING:
    from liftwise.data.sources.engine import Engine

Role = Literal["id", "number", "flag", "time"]

_MOST_SHAPES = 20_000  # a column of dates or numbers has far fewer; one of prose fails on any of them
_WHY: dict[Role, str] = {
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
        self._fields: dict[str, Cell | None] = {}
        self._whole = self._combine()

    @property
    def name(self) -> str:
        return self._whole.name

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(column.name for column in self._whole.columns)

    @property
    def relation(self) -> exp.Table | exp.Subquery:
        return self._whole.aliased(self._alias)

    def has(self, column: str) -> bool:
        return self._find(column) is not None

    def cell(self, column: str) -> Cell:
        """The column as it is stored."""
        cell = self._find(column)
        if cell is None:
            raise self._whole.missing(column)
        for part in self._parts if self._whole.find(column) else ():
            if not part.sparse and not part.value(column, self._alias):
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

    def number(self, column: str) -> exp.Expr:
        """A finite double; NULL when empty."""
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

    def tidy(self) -> bool:
        """Change to the forgiving reading of text files. False if there is none left to try."""
        untidy = [part for part in self._parts if part.tidy]
        for part in untidy:
            assert part.tidy
            part.relation, part.tidy = part.tidy(), None
        self._whole = self._combine()
        return bool(untidy)

    def settle(self, column: str, role: Role) -> None:
        """After a cell was refused: work out how its column is written, or say what is wrong with it."""
        try:
            if role == "number" and column not in self._numbers and self.cell(column).kind == "text":
                self._numbers[column] = spellings.settle_number(
                    self._examples(column), self._option("decimal")
                )
            elif role == "time" and column not in self._times:
                examples = self._examples(column, prefix=8)  # enough to show every day and month
                self._times[column] = spellings.settle_time(examples, self._option("day_first"))
            else:
                raise UnreadableError(self._first_refused(column, role), _WHY[role])
        except UnreadableError as error:
            repeated_header = fold(error.value) == fold(column)
            if not (repeated_header and self.tidy()):
                place = self._locate(column, error.value)
                raise InputError(
                    f"{place}: column {column!r} has {shown(error.value)}, {error.why}."
                ) from None

    def _combine(self) -> Part:
        first, *others = self._parts
        if not others:
            return first
        names: dict[str, str] = {}
        for part in self._parts:
            for name in (*(column.name for column in part.columns), *part.extras):
                names.setdefault(fold(name), name)
        # A name that some file repeats matters only if it is used.
        repeated = {key for part in self._parts for key in _repeated(part)} - set(map(fold, self._needs))
        columns = text_columns(name for key, name in names.items() if key and key not in repeated)
        whole = Part(
            name=f"{first.name} and {len(others)} more", relation=stack(self._parts, columns), columns=()
        )
        types = self._engine.describe(exp.select("*").from_(whole.aliased(self._alias), copy=False))
        whole.columns = [replace(ours, type=its.type) for ours, its in zip(columns, types, strict=True)]
        return whole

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
        except InputError:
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
            return sql(
                "CASE WHEN NOT TRIM(x) LIKE doubtful THEN value END",
                x=cell.value,
                doubtful=doubtful,
                value=cells.number(cell),
            )
        return cells.number(cell)

    def _guarded(self, column: str, role: Role, reading: exp.Expr, to: str) -> exp.Expr:
        return sql(
            "COALESCE(reading, CASE WHEN filled THEN refusal END)",
            reading=reading,
            filled=self.cell(column).filled,
            refusal=self._refusal(column, role, to),
        )

    def _refusal(self, column: str, role: Role, to: str) -> exp.Expr:
        return exp.cast(self._engine.refusal(self, column, role), to)

    def _select(self, *values: exp.Expr) -> exp.Select:
        return exp.select(*values).from_(self.relation, copy=False)

    def _first(self, query: exp.Select) -> list[Any]:
        found = self._engine.fetch(query.limit(1))
        return [value for values in found.values() for value in values]

    def _examples(self, column: str, prefix: int = 0) -> list[str]:
        """The least and greatest value of each shape: 1,234.50 and 9,876.00 are both 9,999.99."""
        cell = self.cell(column)
        shape = sql("TRANSLATE(x, '012345678', '999999999') || SUBSTRING(x, 1, n)", x=cell.text, n=prefix)
        ends = sql("MIN(x)", x=cell.text).as_("low"), sql("MAX(x)", x=cell.text).as_("high")
        found = self._engine.fetch(self._select(*ends).where(cell.filled).group_by(shape).limit(_MOST_SHAPES))
        return sorted({*found["low"], *found["high"]})

    def _first_refused(self, column: str, role: Role) -> str:
        cell = self.cell(column)
        refused = sql("filled AND x IS NULL", filled=cell.filled, x=self._reading(column, role))
        return "".join(self._first(self._select(cell.text.as_("refused")).where(refused)))

    def _locate(self, column: str, value: str) -> str:
        """The file and row where a value first appears. Rows of a database have no order."""
        for part in self._parts if self._engine.dialect == "duckdb" else ():
            found = part.find(column)
            if found and (row := self._row_of(part, found, value)):
                return f"{part.name}, row {row}"
        return self.name

    def _row_of(self, part: Part, column: Column, value: str) -> int | None:
        if part.rows:
            at = list(part.columns).index(column)
            wanted = value.strip()
            return next(
                (row for row, texts in part.rows() if "".join(texts[at : at + 1]).strip() == wanted), None
            )
        text = sql("CAST(x AS TEXT)", x=exp.column(column.stored, quoted=True))
        numbered = exp.select(text.as_("cell"), "ROW_NUMBER() OVER () AS place").from_(part.aliased("part"))
        rows = self._first(exp.select("place").from_(numbered.subquery()).where(sql("cell = x", x=value)))
        return int(rows[0]) if rows else None


def _repeated(part: Part) -> set[str]:
    names = sorted(fold(column.name) for column in part.columns)
    return {name for name, following in pairwise(names) if name == following}
