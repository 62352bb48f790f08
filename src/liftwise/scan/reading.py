"""The first step of every query: users' tables, as typed columns under names of our own.

Only here do users' column names and values enter SQL, and always as expression trees, never as text.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from sqlglot import exp, select

from liftwise.metrics.aggregates import Read, Selection
from liftwise.scan.recipe import Recipe
from liftwise.scan.study import Events, Rows
from liftwise.scan.tables import Tables
from liftwise.sources.backends.engine import Engine
from liftwise.sources.failures import Role
from liftwise.sources.fragments import MICROS_A_DAY, micros, sql
from liftwise.sources.ids import is_plain
from liftwise.sources.table import SourceTable

EMPTY = "(empty)"  # the segment or test of a row that names none
# The uses for which a table may have a stand-in. In that for the census, each row has a weight.
FILTERED, JOINED, CENSUS, WEIGHT = "filtered", "joined", "census", "lw_weight"

MARGIN = timedelta(days=2)  # before the start: an event's time may be a date, or in another zone
FAR_AHEAD = micros(datetime(2090, 1, 1, tzinfo=UTC))

Columns = dict[str, exp.Expr]


class Traits(NamedTuple):
    """What a census found in a table of events. The scan spends nothing on faults that it lacks."""

    grain: int = 1  # how coarse its times are
    has_untimed: bool = True
    has_far_times: bool = False  # such as 2099 or 9999, which stand for none
    has_plain_ids: bool = False  # text, every one of which is written as it joins
    has_plain_names: bool = False  # none needs trimming
    misspelt: Sequence[str] = ()  # names that a metric counts but for case, spaces and underscores
    renamed: Sequence[str] = ()  # names like a counted one with "_v2" added; "" for no name


@dataclass(frozen=True)
class Reader:
    """A recipe with its tables open, and what has been learnt of them before the scan."""

    recipe: Recipe
    engine: Engine
    tables: Tables
    now: datetime
    splits_a_day: bool  # rows have only a date, though the start, the end or a phase has a time of day
    traits: Mapping[str | None, Traits] = field(default_factory=dict)  # by table of events
    reach: Mapping[str, int] = field(default_factory=dict)  # by metric, until when its data is whole
    watched: tuple[str, Sequence[str | int | None]] | None = None  # a column like an id, and a sample of it
    trusts_labels: bool = False  # that arms and segments need no trimming, which the cells then bear out
    unreadable: dict[str | None, str] = field(default_factory=dict)  # tests with unread numbers, and why

    @classmethod
    def open(cls, recipe: Recipe, engine: Engine, now: datetime) -> Self:
        study, tables = recipe.study, Tables(recipe, engine)
        scope, time = study.scope, study.rows.time
        marks = filter(None, (scope.since, scope.until, *map(scope.instant, scope.phases)))
        is_midday = any(mark != scope.midnight_before(mark) for mark in marks)
        splits_a_day = bool(is_midday and time and tables.rows.is_date(time))
        if splits_a_day and scope.until:
            # Some of that day's rows came after the end, perhaps from the next version, so none can count.
            end = scope.midnight_before(scope.until)
            if scope.since is None or end > scope.since:
                recipe = Recipe(replace(study, scope=replace(scope, end=end)))
        return cls(recipe, engine, tables, now, splits_a_day)

    @property
    def rows(self) -> SourceTable:
        return self.tables.rows

    def log(self, name: str | None) -> Events:
        """A table of events as the study describes it. Without one, the rows are their own events."""
        study, rows = self.recipe.study, self.recipe.study.rows
        return (
            study.tables[name]
            if name
            else Events(rows.source, unit=rows.unit or "", time=rows.time, where=rows.where)
        )

    def traits_of(self, name: str | None) -> Traits:
        return self.traits.get(name, Traits())

    @property
    def lookalikes(self) -> list[str]:
        """The columns of `activity` that mark events whose name is nearly one that is counted."""
        marks = ("misspelt", "renamed")
        return [mark for mark in marks if any(getattr(each, mark) for each in self.traits.values())]

    def covered_from(self, name: str | None) -> int | None:
        """Where the ledger of a table's events begins: the start, as coarsely as that table tells time."""
        scope, grain = self.recipe.study.scope, self.traits_of(name).grain
        if scope.since is None:
            return None
        if grain == MICROS_A_DAY:
            return micros(scope.midnight_before(scope.since))
        return micros(scope.since) // grain * grain

    def scoped(self, **more: exp.Expr) -> exp.Select:
        """The rows in scope: their keys and covariates, and their numbers unless a join supplies those."""
        recipe, scope = self.recipe, self.recipe.study.scope
        columns = self._keys(self.rows, recipe.study.rows) | more
        columns |= {alias: self._covariate(column) for column, alias in recipe.known.items()}
        if not recipe.joined:
            columns |= self.choices(None) | self.values(None)
        if self.watched:
            columns["watched"] = self.likeness(self.watched[0], trimmed=False).isin(*self.watched[1])
        return self._select(self.rows, recipe.study.rows, columns, scope.since, scope.until)

    def in_scope(self, **columns: exp.Expr) -> exp.Select:
        """These columns of the rows in scope, after their test and arm."""
        rows, scope = self.recipe.study.rows, self.recipe.study.scope
        keys = self.test(self.rows, rows) | {"arm": self.rows.label(rows.arm)}
        return self._select(self.rows, rows, keys | columns, scope.since, scope.until)

    def with_previous(self) -> exp.Select:
        """The keys of the rows in scope and of those in the version before."""
        rows, scope = self.recipe.study.rows, self.recipe.study.scope
        since = scope.instant(scope.previous) if scope.previous else None
        return self._select(self.rows, rows, self._keys(self.rows, rows), since, scope.until)

    def visits(self) -> exp.Select:
        """The visitor counts in scope, as rows of totals."""
        study, table = self.recipe.study, self.tables.visitors
        rows, given = study.rows, study.visitors
        assert given
        assert table
        time = rows.time and (given.time or rows.time)
        counts = Rows(
            given.source,
            arm=given.arm or rows.arm,
            count=given.count,
            test=rows.test,
            time=time,
            where=given.where,
        )
        return self._select(table, counts, self._keys(table, counts), study.scope.since, study.scope.until)

    def aliases(self) -> exp.Select:
        given, table = self.recipe.study.identities, self.tables.identities
        assert given
        assert table
        ids = {"owner_id": self.tables.id(table, given.unit), "known_as": self.tables.id(table, given.alias)}
        return _select(table, ids)

    def events(self, name: str | None, use: str = FILTERED, /, **more: exp.Expr) -> exp.Select:
        """A table's events that can bear on the test: whose and when they were, and who chooses them."""
        table, log = self.tables.events.get(name, self.rows), self.log(name)
        columns = {"unit_id": self.tables.id(table, log.unit)} if log.unit else {}
        if self.traits_of(name).has_plain_ids:
            columns["unit_id"] = table.stored(log.unit).text
        columns["happened_at"] = self.time(table, log.time) if log.time else _nothing("bigint")
        if self.traits_of(name).has_far_times:
            columns["happened_at"] = sql(
                "CASE WHEN x < far THEN x END", x=columns["happened_at"], far=FAR_AHEAD
            )
        columns |= self.choices(name) | more
        return self._select(
            table, log, columns, self._earliest, self.recipe.study.scope.until, use if name else FILTERED
        )

    @property
    def _earliest(self) -> datetime | None:
        """Older events are not read, so that a warehouse can skip their partitions."""
        since, look_backs = self.recipe.study.scope.since, (read.before for read in self.recipe.needs.reads)
        back = MARGIN + max(filter(None, look_backs), default=timedelta())
        return since - back if since and micros(since) > micros(back) else None

    def id_state(self, name: str) -> exp.Expr:
        """0 for an event's id that is written as it joins, 1 for one that is not, and 2 for no id."""
        table, unit = self.tables.events[name], self.log(name).unit
        read, stored = self.tables.id(table, unit), table.stored(unit)
        types = {each.stored(column).type for each, column in self.tables.ids}
        if stored.kind != "text" or stored.type == "uuid" or "citext" in types:
            return sql("CASE WHEN x IS NULL THEN 2 ELSE 1 END", x=read)
        states = "CASE WHEN plain THEN 0 WHEN x = raw THEN 0 WHEN x IS NULL THEN 2 ELSE 1 END"
        return sql(states, plain=is_plain(stored.text), x=read, raw=stored.text)

    def activity(self) -> exp.Query:
        """From every table, the events that some metric counts or, spelt its way, would count."""
        branches = [self._activity(name, number) for number, name in enumerate(self.tables.events)]
        if self.recipe.study.events and self.recipe.measures_idle:
            branches.append(self._exposures_as_events())
        if len(branches) == 1:
            return branches[0]
        # A table has nothing for the others' metrics, and each column needs one type throughout.
        kinds = {
            alias: "text" if read.counts_ids else "double" for read, alias in self.recipe.needs.reads.items()
        }
        kinds |= dict.fromkeys([*self.recipe.choices.values(), "misspelt", "renamed"], "boolean")
        kinds |= {"origin": "int", "event_id": "text", "event_name": "text"}
        given = [{column.alias: column.this for column in branch.expressions} for branch in branches]
        names = dict.fromkeys(name for own in given for name in own)
        for branch, own in zip(branches, given, strict=True):
            own |= {name: exp.cast(own[name], "text") for name in own if kinds.get(name) == "text"}
            branch.select(
                *((own.get(name) or _nothing(kinds[name])).as_(name) for name in names),
                append=False,
                copy=False,
            )
        return exp.union(*branches, distinct=False, copy=False)

    def choices(self, name: str | None) -> Columns:
        own = {choice: alias for choice, alias in self.recipe.choices.items() if choice.table == name}
        return {alias: exp.and_(*self._conditions(choice) or [exp.true()]) for choice, alias in own.items()}

    def time(self, table: SourceTable, column: str | None) -> exp.Expr:
        assert column
        scope = self.recipe.study.scope
        return table.timestamp_since(column, scope.since, scope.time_zone)

    def condition(self, table: SourceTable, where: str) -> exp.Expr:
        return table.filter(where, self.recipe.study.scope.time_zone)

    def likeness(self, column: str, *, trimmed: bool = True) -> exp.Expr:
        """A cell of the rows, in a form that only tells it from others and so cannot be refused."""
        is_whole = self.rows.stored(column).kind == "integer"
        return self.rows.id(column) if is_whole else _label(self.rows, column, not trimmed)

    def event_name(self, table: str | None) -> exp.Expr:
        return _label(
            self.tables.events[table], self.log(table).name or "", self.traits_of(table).has_plain_names
        )

    def test(self, table: SourceTable, rows: Rows) -> Columns:
        return {"test_name": _or_empty(table.label(rows.test))} if rows.test else {}

    def readable(self, value: exp.Expr, table: SourceTable, otherwise: str = "NULL") -> exp.Expr:
        """The value, left unread in the tests that are set aside."""
        if not self.unreadable or table is not self.rows:
            return value
        test = self.test(table, self.recipe.study.rows)["test_name"]
        return exp.case().when(test.isin(*self.unreadable).not_(), value).else_(otherwise)

    def refused(self, column: str, role: Role) -> exp.Select:
        """For each test that has one in scope, a cell of this column that cannot be read."""
        cells = self.in_scope(cell=self.rows.refused(column, role)).subquery("cells")
        return (
            select("test_name", "MIN(cell) AS cell")
            .from_(cells)
            .where("cell IS NOT NULL")
            .group_by("test_name")
        )

    def _activity(self, name: str | None, number: int) -> exp.Select:
        recipe, rows = self.recipe, self.recipe.study.rows
        table, log = self.tables.events[name], self.log(name)
        columns = {"origin": exp.convert(number)} | self.values(name)
        if name is None:
            return self.events(name, **columns, **self.test(table, rows), logged_arm=table.label(rows.arm))
        traits = self.traits_of(name)
        lookalikes = {
            alias: sql("COALESCE(x, '')", x=self.event_name(name)).isin(*names)
            for alias, names in (("misspelt", traits.misspelt), ("renamed", traits.renamed))
            if names
        }
        columns |= lookalikes
        if log.id:
            columns |= {
                "event_id": table.id(log.id),
                "event_name": self.event_name(name) if log.name else _nothing("text"),
            }
        wanted = [self._conditions(choice) for choice in recipe.choices if choice.table == name]
        wanted += ([each.copy()] for each in lookalikes.values())
        events = self.events(name, JOINED, **columns)
        return events.where(
            exp.or_(*(exp.and_(*each) for each in wanted)) if all(wanted) else None, copy=False
        )

    def _exposures_as_events(self) -> exp.Select:
        """Events of no value, so that a unit that did nothing still has its covariates and sessions."""
        rows, scope = self.recipe.study.rows, self.recipe.study.scope
        columns = {"unit_id": self.tables.id(self.rows, rows.unit), "origin": exp.convert(-1)}
        columns["happened_at"] = self.time(self.rows, rows.time) if rows.time else _nothing("bigint")
        for read, alias in self.recipe.needs.reads.items():
            if read.how == "visit" and read.per and self.rows.has(read.per):
                columns[alias] = self.tables.id(self.rows, read.per)
        return self._select(self.rows, rows, columns, self._earliest, scope.until)

    def _keys(self, table: SourceTable, rows: Rows) -> Columns:
        columns = self.test(table, rows) | {"arm": _label(table, rows.arm, self.trusts_labels)}
        for number, column in enumerate(self.recipe.study.by):
            columns[f"by{number}"] = _or_empty(_label(table, column, self.trusts_labels))
        if rows.unit:
            columns["unit_id"] = self.tables.id(table, rows.unit)
        if rows.count:
            columns["weight"] = self.readable(table.number(rows.count, whole=True), table, "0")
        if rows.time:
            columns["seen_at"] = self.time(table, rows.time)
        return columns

    def _covariate(self, column: str) -> exp.Expr:
        """Its number or, for text, the number of its level."""
        if column not in self.recipe.labels:
            return self.readable(self.rows.number(column), self.rows)
        levels = enumerate(self.recipe.needs.levels[column])
        cases = [exp.If(this=exp.convert(level), true=exp.convert(number)) for number, level in levels]
        return exp.Case(this=self.rows.label(column), ifs=cases, default=exp.convert(-1))

    def _conditions(self, choice: Selection) -> list[exp.Expr]:
        conditions = [self.condition(self.tables.events[choice.table], choice.where)] if choice.where else []
        if choice.event:
            conditions.append(self.event_name(choice.table).eq(exp.convert(choice.event)))
        return conditions

    def values(self, name: str | None) -> Columns:
        return {
            alias: self.readable(self._value(read), self.tables.events[name])
            for read, alias in self.recipe.reads_of(name).items()
        }

    def _value(self, read: Read) -> exp.Expr:
        choice = self.recipe.choice(read.rows)
        table, conditions = self.tables.events[choice.table], self._conditions(choice)
        if read.per:
            conditions += [table.flag(read.column, read.success).eq(1)] if read.column else []
        value = self.tables.id(table, read.per) if read.per else self._cell(table, read)
        if not conditions:
            return value
        chosen = exp.case().when(exp.and_(*conditions), value)
        return chosen if read.counts_ids or read.how in ("max", "below") else chosen.else_("0")

    def _cell(self, table: SourceTable, read: Read) -> exp.Expr:
        if read.column is None:
            return exp.cast(exp.convert(1), "double")
        if read.how == "flag":
            return table.flag(read.column, read.success)
        if read.how == "distinct":
            return table.label(read.column)
        zero = bool(self.recipe.study.rows.blanks_are_zero)
        value = table.number(
            read.column, whole=read.how == "count", blank_is_zero=zero or read.how == "money"
        )
        value = exp.Coalesce(this=value, expressions=[exp.convert(0)]) if zero else value
        return exp.case().when(value.is_(exp.null()), "0").else_("1") if read.how == "filled" else value

    def _select(
        self,
        table: SourceTable,
        rows: Rows | Events,
        columns: Columns,
        since: datetime | None,
        until: datetime | None,
        use: str = FILTERED,
    ) -> exp.Select:
        """A row with no time is kept for now, so that it is counted among those left out."""
        conditions = [self.condition(table, rows.where)] if rows.where else []
        if rows.time and (since or until):
            conditions.append(table.during(rows.time, since, until, self.recipe.study.scope.time_zone))
        return _select(table, columns, use).where(*conditions, copy=False)


def _select(table: SourceTable, columns: Columns, use: str = "") -> exp.Select:
    aliased = (exp.alias_(value, alias, copy=False) for alias, value in columns.items())
    return select(*aliased, copy=False).from_(table.relation_as(table.stand_ins.get(use)), copy=False)


def _label(table: SourceTable, column: str, is_plain: bool) -> exp.Expr:
    """Trimming each row's text can cost more than all its sums."""
    stored = table.stored(column)
    return stored.text if is_plain and stored.kind == "text" else table.label(column)


def _nothing(kind: str) -> exp.Expr:
    return exp.cast(exp.null(), kind)


def _or_empty(label: exp.Expr) -> exp.Expr:
    return exp.Coalesce(this=label, expressions=[exp.Literal.string(EMPTY)])
