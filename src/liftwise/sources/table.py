"""An opened source: a relation to select from, and its columns as typed expressions."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, Protocol

from sqlglot import exp

from liftwise.core.errors import InputError
from liftwise.core.messages import Message, Option
from liftwise.sources import ids, spellings, strict
from liftwise.sources.failures import QueryError, Role, StrayCellError, UnreadableError
from liftwise.sources.filters import Formula, Use, operands
from liftwise.sources.fragments import MICROS_A_DAY, Relation, matches, micros, replaced, sql
from liftwise.sources.parts import Column, Part, Queries, fold, shown
from liftwise.sources.spellings import NumberSpelling, TimeSpelling
from liftwise.sources.stacking import stack
from liftwise.sources.strict import Stored

_MOST_SHAPES = 20_000  # a column of dates or numbers has far fewer; one of prose fails on any of them
_REAL_TIMES = datetime(1971, 1, 2, tzinfo=UTC)
_SAMPLE = 1_000  # cells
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
WHOLE = ("integer", "float", "decimal")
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
        self._vouched: set[str] = set()  # ids that are floats, yet show no sign of rounding
        self._fields: dict[str, Stored | None] = {}
        self._lacks: dict[str, Part | None] = {}
        self._beside: tuple[SourceTable, Callable[[], exp.Expr]] | None = None
        self._whole = stack(self._parts, self._needs, self._engine.describe)
        self.stand_ins: dict[str, Relation] = {}  # by use, fewer rows that would serve as well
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
        return self.relation_as(None)

    def relation_as(self, stand_in: Relation | None) -> Relation:
        """With a copy of some of its rows in the place of them all, if one is given."""
        relation = (replace(self._whole, relation=stand_in) if stand_in else self._whole).aliased(self._alias)
        if self._beside:
            other, on = self._beside
            relation.set("joins", [exp.Join(this=other.relation, side="LEFT", on=on())])
        return relation

    @property
    def skipped(self) -> Mapping[str, int]:
        """How many rows the readers of its files left out, by reason."""
        return self._whole.skipped

    @property
    def is_attached(self) -> bool:
        return self._beside is not None

    def again(self, alias: str, needs: Sequence[str]) -> "SourceTable":
        """The same source for another analysis, without opening it anew."""
        return SourceTable(self._engine, self._parts, alias, needs)

    def behind(self, column: str) -> list[exp.Column]:
        """The stored column that holds a column or a field, if there is one."""
        stored = self._find(column)
        return list(stored.value.find_all(exp.Column)) if stored else []

    def attach(self, other: "SourceTable", on: Callable[[], exp.Expr]) -> None:
        """From now on, a column that this table lacks is looked for in the row of `other` that meets `on`."""
        self._beside = other, on

    def rows_with(self, column: str, values: Collection[str]) -> list[int]:
        """The numbers of the rows that hold any of these, where the source is one file of text."""
        part, *others = self._parts
        if others or not part.rows or not (found := part.find(column)):
            return []
        at = list(part.columns).index(found)
        return [number for number, cells in part.rows() if "".join(cells[at : at + 1]).strip() in values]

    def has(self, column: str) -> bool:
        """Whether it is a column or a field, or arithmetic on those."""
        return self._find(column) is not None or all(map(self._find, operands(column) or [column]))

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
        other = match[0].stored(match[1]) if match else stored
        if stored.type == other.type == "uuid":
            return ids.from_uuid(stored)
        if stored.kind in WHOLE:
            value = self._guarded(column, "id") if stored.kind == "float" else stored.value
            if other.kind in WHOLE:
                return value
            whole = (
                "CASE WHEN x = FLOOR(x) THEN CAST(CAST(x AS DECIMAL(38, 0)) AS TEXT) ELSE CAST(x AS TEXT) END"
            )
            return sql(f"AS_STORED({whole if stored.kind == 'decimal' else 'CAST(x AS TEXT)'})", x=value)
        value = ids.from_text(
            stored.text, self._refusal(column, "id", "TEXT"), vouched=column in self._vouched
        )
        if other.kind in WHOLE:  # their 7 was once 007
            unpadded = "CASE WHEN raw < '1' AND padded THEN UNPADDED(TRIM(raw)) ELSE x END"
            return sql(unpadded, x=value, raw=stored.text, padded=matches(stored.text, " *0+[1-9][0-9]* *"))
        return sql("LOWER(x)", x=value) if "citext" in (stored.type, other.type) else value

    def number(self, column: str, *, whole: bool = False, blank_is_zero: bool = False) -> exp.Expr:
        """A finite double, of a column or of arithmetic such as "amount - refund"; NULL when empty.

        `whole` says that it is a count, so 1,234 is not in doubt. `blank_is_zero` is for the operands of sums
        and differences, which otherwise leave the result empty. So does dividing by 0.
        """
        if not self._find(column) and any(map(self._find, operands(column))):
            return self._formula(column, "UTC", blank_is_zero=blank_is_zero).number()
        for part in self._parts:
            part.require_unmerged(column)
        if whole:
            self._counts.add(column)
        return self._guarded(column, "number")

    def flag(self, column: str, success: str | float | Sequence[str | float] | None = None) -> exp.Expr:
        """0 or 1; NULL when empty. With `success`, those values are 1 and every other is 0."""
        if success is None:
            return self._guarded(column, "flag")
        return strict.success(
            self.stored(column), [success] if isinstance(success, str | int | float) else success
        )

    def timestamp(self, column: str, zone: str = "UTC") -> exp.Expr:
        """Microseconds since 1970 UTC. Values with no offset of their own are times in `zone`."""
        return self._guarded(column, "time", zone)

    def timestamp_since(self, column: str, since: datetime | None, zone: str = "UTC") -> exp.Expr:
        """As `timestamp`. To a test that starts later, 1970 and before are what a log writes for no time."""
        time = self.timestamp(column, zone)
        if since is None or since <= _REAL_TIMES:
            return time
        return sql("NULLIF(GREATEST(x, least), least)", x=time, least=micros(_REAL_TIMES))

    def during(
        self, column: str, since: datetime | None, until: datetime | None, zone: str = "UTC"
    ) -> exp.Expr:
        """Whether a time is empty, or from `since` and before `until`. Other partitions are pruned."""
        stored, conditions = self.stored(column), list[exp.Expr]()
        empty: list[exp.Expr] = [stored.value.is_(exp.null())]
        if stored.kind != "integer":  # of which 0 is kept anyway
            empty += filter(None, [strict.bound(stored, _REAL_TIMES, zone, upper=True)])
        for moment, upper in (since, False), (until, True):
            if moment and (plain := strict.bound(stored, moment, zone, upper=upper)):
                conditions.append(exp.or_(plain, *empty[: 1 if upper else 2]))
        if since or until:
            first, last = micros(since) if since else -(2**62), micros(until) - 1 if until else 2**62
            time = self.timestamp_since(column, since, zone)
            conditions.append(sql("COALESCE(x, low) BETWEEN low AND high", x=time, low=first, high=last))
        return exp.and_(*conditions, copy=False) if conditions else exp.true()

    def is_date(self, column: str) -> bool:
        """Whether a time column holds days alone: no value in it has a time of day."""

        def timed() -> exp.Select:
            time = self.timestamp(column)
            return (
                self._select(time.as_("moment"))
                .where(sql("x % whole <> 0", x=time, whole=MICROS_A_DAY))
                .limit(1)
            )

        stored = self.stored(column)
        if stored.type == "date" or stored.kind == "instant":
            return stored.type == "date"
        return not any(map(len, self._engine.run(timed).values()))

    def filter(self, condition: str, zone: str = "UTC") -> exp.Expr:
        """A user's SQL condition, each column read as what it is compared with."""
        return self._formula(condition, zone).condition()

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

    def settle(self, column: str, role: Role, cell: str | None = None) -> None:
        """After a cell was refused: work out how its column is written, or say what is wrong with it."""
        is_settled = False
        spelt = self.stored(column).kind == "text" and (cell is None or any(map(str.isdigit, cell)))
        try:
            if role == "number" and column not in self._numbers and spelt:
                self._numbers[column] = spellings.settle_number(
                    self._examples(column), self._option("decimal"), column in self._counts
                )
            elif role == "time" and column not in self._times:
                examples = self._examples(column, prefix=8)  # enough to show every day and month
                self._times[column] = spellings.settle_time(examples, self._option("day_first"))
            elif role == "id" and column not in self._vouched:
                self._vouch(column)
            else:
                is_settled = True
                raise UnreadableError(cell or "".join(self._sample(self.refused(column, role), 1)), WHY[role])
        except UnreadableError as found:
            error = found if is_settled or role == "id" else self._earliest(column, role, found)
            repeated_header = fold(error.value) == fold(column)
            if not (repeated_header and self.tidy()):
                message = self._explain(column, role, error)
                raise (StrayCellError(message, column, role) if is_settled else InputError(message)) from None

    def refused(self, column: str, role: Role) -> exp.Expr:
        """The text of a cell that cannot be read; NULL for any other."""
        stored, reading = self.stored(column), self._reading(column, role)
        if role == "id" and stored.kind != "float":
            lost = ids.from_text(stored.text, exp.convert(""), vouched=column in self._vouched)
            return sql("CASE WHEN x = '' THEN raw END", x=lost, raw=stored.text)
        return sql(
            "CASE WHEN filled AND x IS NULL THEN raw END", filled=stored.filled, x=reading, raw=stored.text
        )

    def _formula(self, text: str, zone: str, *, blank_is_zero: bool = False) -> Formula:
        read = partial(self._operand, zone=zone)
        return Formula(text=text, stored=self.stored, read=read, zone=zone, blank_is_zero=blank_is_zero)

    def _operand(self, column: str, use: Use, zone: str) -> exp.Expr:
        stored = self.stored(column)
        if use == "time":
            return self.timestamp(column, zone)
        if use == "flag":
            return sql("x = 1", x=self.flag(column))
        if use == "exact" and stored.kind == "text":
            digits = "CAST(CASE WHEN whole THEN x END AS DECIMAL(38, 0))"
            return sql(digits, x=self.id(column), whole=matches(self.id(column), "-?[0-9]{1,29}"))
        return (
            stored.value.copy()
            if use == "exact"
            else self.number(column)
            if use == "number"
            else self.label(column)
        )

    def _vouch(self, column: str) -> None:
        self._vouched.add(column)
        stored = self.stored(column)
        large = ids.doubtful(stored)
        if ids.were_rounded(self._sample(large)):
            text = sql("CASE WHEN x IS NOT NULL THEN raw END", x=large, raw=stored.text)
            raise UnreadableError("".join(self._sample(text, 1)), WHY["id"])

    def _earliest(self, column: str, role: Role, error: UnreadableError) -> UnreadableError:
        """Shapes come in no order, so look for the first cell that has the same fault by itself."""
        for value in dict.fromkeys(self._sample(self.refused(column, role))):
            try:
                if role == "time":
                    spellings.settle_time([value], self._option("day_first"))
                else:
                    spellings.settle_number([value], self._option("decimal"), column in self._counts)
            except UnreadableError as own:
                if own.why == error.why:
                    return own
        return error

    def _lacking(self, column: str) -> Part | None:
        if column not in self._lacks:  # there may be thousands of parts
            others = (part for part in self._parts if part is not self._whole and not part.sparse)
            lacking = (part for part in others if not part.find(column) and part.extra(column) is None)
            self._lacks[column] = next(lacking, None)
        return self._lacks[column]

    def _find(self, column: str) -> Stored | None:
        if found := self._whole.value(column, self._alias):
            return Stored(found[0], found[1].kind, found[1].type.lower())
        if column not in self._fields:
            self._fields[column] = self._field(column)
        return self._fields[column] or (self._beside[0]._find(column) if self._beside else None)

    def _field(self, path: str) -> Stored | None:
        """`properties.amount`: a field of a struct, a key of a map, or a key of JSON."""
        names = path.split(".")
        for at in range(1, len(names)):
            parent = self._find(".".join(names[:at]))
            if parent and parent.kind in ("json", "text"):
                value = strict.json_text(parent, names[at:])
                break
            if parent and parent.kind in ("struct", "map") and at == len(names) - 1:
                value = strict.member(parent, names[at])
                break
        else:
            return None
        try:
            # A misspelt key is NULL in every row, which must not pass for "nobody bought".
            if parent.kind != "struct" and not self._sample(value, 1):
                return None
            (member,) = self._engine.describe(self._select(value.as_("member")))
            return Stored(value, member.kind, member.type.lower())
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
            return ids.from_float(stored, vouched=column in self._vouched)
        if column in self._numbers:
            return self._numbers[column].read(stored)
        decimal = self._option("decimal")
        if stored.kind != "text" or decimal == ".":
            return strict.number(stored)
        if decimal == "," or any(part.decimal_commas for part in self._parts):
            doubtful = "%.%" if decimal else "%.___"  # 1.234 would be read without a murmur
            sure = sql("CASE WHEN NOT TRIM(x) LIKE doubt THEN x END", x=stored.text, doubt=doubtful)
            return strict.number(Stored(sure, "text"))
        return strict.number(stored)

    def _guarded(self, column: str, role: Role, zone: str = "UTC") -> exp.Expr:
        """The reading, but failing the query on a filled cell that it does not take."""
        if self._beside and not self._whole.find(column) and self._beside[0].has(column):
            return self._beside[0]._guarded(column, role, zone)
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

    def _sample(self, value: exp.Expr, most: int = _SAMPLE) -> list[Any]:
        """The first values that are not NULL."""
        query = self._select(value.as_("found")).where(sql("x IS NOT NULL", x=value)).limit(most)
        return list(self._engine.fetch(query)["found"])

    def _examples(self, column: str, prefix: int = 0) -> list[str]:
        """The least and greatest value of each shape: 1,234.50 and 9,876.00 are both 9,999.99."""
        stored = self.stored(column)
        nines = replaced(stored.text, ((digit, "9") for digit in "012345678"))
        shape = sql("nines || SUBSTRING(x, 1, n)", nines=nines, x=stored.text, n=prefix) if prefix else nines
        cells = self._select(stored.text.as_("cell"), shape.as_("shape")).where(stored.filled)
        shapes = (
            exp.select("MIN(cell) AS low", "MAX(cell) AS high")
            .from_(cells.subquery("shaped"))
            .group_by("shape")
        )
        found = self._engine.fetch(shapes.limit(_MOST_SHAPES))
        # A word says nothing of how numbers are written. It is refused later, unless a filter drops its row.
        return sorted(value for value in {*found["low"], *found["high"]} if any(map(str.isdigit, value)))

    def _explain(self, column: str, role: Role, error: UnreadableError) -> str:
        """With the file and row where the value first appears. Rows of a database have no order."""
        place, why = self.name, error.why
        if why == spellings.NOT_A_TIME and re.fullmatch("[0-9]{1,3}", error.value):
            why = Message(why, ". Numbered days or weeks can be segments instead: ", Option("by", column))
        if why == spellings.NOT_A_NUMBER and column in self._counts and strict.is_flag(error.value.strip()):
            why = "but must hold a number: how many of the row's units converted, not whether they did"
        if role == "flag":
            offer = Option("success", error.value.strip()[:60])
            why = Message(why, ". If it is a code, name the one that means yes, as in ", offer)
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
        first = exp.select("place").from_(numbered.subquery()).where(sql("cell = x", x=value)).limit(1)
        return next(((int(place), []) for place in self._engine.fetch(first)["place"]), None)
