"""The first step of every query: users' tables, as typed columns under names of our own.

Only here do users' column names and values enter SQL, and always as expression trees, never as text.
"""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Self

from sqlglot import exp, select

from liftwise.metrics.aggregates import Read
from liftwise.scan.recipe import Recipe
from liftwise.scan.study import Rows, Study
from liftwise.sources import Source
from liftwise.sources.backends.engine import Engine
from liftwise.sources.failures import Role
from liftwise.sources.fragments import replaced
from liftwise.sources.table import SourceTable

EMPTY = "(empty)"  # the segment or test of a row that names none
_FOREVER = 2**62

Columns = dict[str, exp.Expr]


def microseconds(time: datetime | timedelta) -> int:
    elapsed = time - datetime.fromtimestamp(0, UTC) if isinstance(time, datetime) else time
    return elapsed // timedelta(microseconds=1)


def sources(study: Study) -> list[Source]:
    return [part.source for part in (study.rows, study.events, study.visitors) if part]


@dataclass(frozen=True)
class Reader:
    """A recipe, with its tables open."""

    recipe: Recipe
    engine: Engine
    rows: SourceTable
    events: SourceTable  # the rows again, where there is no log of events
    visitors: SourceTable | None
    by_date: bool  # events have only a date, though exposures have a time of day
    now: datetime
    splits_a_day: bool  # rows have only a date, though the start, the end or a phase has a time of day
    unreadable: dict[str | None, str] = field(
        default_factory=dict
    )  # tests whose numbers are skipped, and why

    @classmethod
    def open(cls, recipe: Recipe, engine: Engine, now: datetime) -> Self:
        def table(source: Source, *needs: str | None) -> SourceTable:
            return engine.open(source, needs=[column for column in dict.fromkeys(needs) if column])

        study = recipe.study
        rows, events, visitors = study.rows, study.events, study.visitors
        measured = [read.column for read in recipe.needs.reads]
        named = [rows.arm, rows.unit, rows.count, rows.test, rows.time, *study.by, *recipe.needs.covariates]
        first = table(rows.source, *named, *([] if events else measured))
        log = table(events.source, events.unit, events.time, events.name, *measured) if events else first
        scope = study.scope
        marks = filter(None, (scope.since, scope.until, *map(scope.instant, scope.phases)))
        is_midday = any(mark != scope.midnight_before(mark) for mark in marks)
        splits_a_day = bool(is_midday and rows.time and first.is_date(rows.time))
        if splits_a_day and scope.until:
            # Some of that day's rows came after the end, perhaps from the next version, so none can count.
            end = scope.midnight_before(scope.until)
            if scope.since is None or end > scope.since:
                recipe = Recipe(replace(study, scope=replace(scope, end=end)))
        return cls(
            recipe,
            engine,
            first,
            log,
            table(visitors.source, visitors.arm or rows.arm, visitors.count) if visitors else None,
            bool(events and rows.time and log.is_date(events.time) and not first.is_date(rows.time)),
            now,
            splits_a_day,
        )

    def scoped(self) -> exp.Select:
        """The rows in scope: their keys and covariates, and their numbers unless a join supplies those."""
        recipe, scope = self.recipe, self.recipe.study.scope
        columns = self._keys(self.rows, recipe.study.rows)
        columns |= {
            alias: self.readable(self.rows.number(column), self.rows)
            for column, alias in recipe.needs.covariates.items()
        }
        if not recipe.joined:
            columns |= self._values()
        return self._select(self.rows, recipe.study.rows, columns, scope.since, scope.until)

    def with_previous(self) -> exp.Select:
        """The keys of the rows in scope and of those in the version before."""
        rows, scope = self.recipe.study.rows, self.recipe.study.scope
        since = scope.instant(scope.previous) if scope.previous else None
        return self._select(self.rows, rows, self._keys(self.rows, rows), since, scope.until)

    def visits(self) -> exp.Select:
        """The visitor counts in scope, as rows of totals."""
        study = self.recipe.study
        rows, given = study.rows, study.visitors
        assert given
        assert self.visitors
        time = rows.time and (given.time or rows.time)
        counts = Rows(
            given.source,
            arm=given.arm or rows.arm,
            count=given.count,
            test=rows.test,
            time=time,
            where=given.where,
        )
        columns = self._keys(self.visitors, counts)
        return self._select(self.visitors, counts, columns, study.scope.since, study.scope.until)

    def activity(self) -> exp.Query:
        """The events that some metric counts or, were they spelt its way, would count; with their numbers."""
        recipe, study = self.recipe, self.recipe.study
        log = study.events or study.rows
        columns = {
            "unit_id": self.id(self.events, log.unit),
            "happened_at": self.time(self.events, log.time),
        }
        conditions = [self.condition(self.events, log.where)] if log.where else []
        if study.scope.until:
            conditions.append(_during(columns["happened_at"].copy(), None, study.scope.until))
        if study.events is None:
            columns |= self.test(self.rows, study.rows)
            columns["has_arm"] = self.rows.label(study.rows.arm).is_(exp.null()).not_()
        elif all(read.event or read.where for read in recipe.needs.reads):
            wanted = (exp.and_(*self._conditions(read, loosely=True)) for read in recipe.needs.reads)
            conditions.append(exp.or_(*dict.fromkeys(wanted)))
        if recipe.event_names:
            columns["misspelt"] = self.misspelt()
        columns |= self._values()
        events = _select(self.events, columns).where(*conditions)
        if study.events and (recipe.needs.covariates or any(read.per for read in recipe.needs.reads)):
            # Units with no events still have covariates and sessions, so an exposure is an event of no value.
            return exp.union(events, self._exposures_as_events(), distinct=False)
        return events

    def latest(self) -> exp.Select:
        """The last time in either log."""
        study = self.recipe.study
        logs = [(self.rows, study.rows.time), *([(self.events, study.events.time)] if study.events else [])]
        ends = [_select(table, {"ends": exp.Max(this=self.time(table, time))}) for table, time in logs]
        both = exp.union(*ends, distinct=False) if study.events else ends[0]
        return select("MAX(ends) AS ends").from_(both.subquery("logs"))

    def time(self, table: SourceTable, column: str | None) -> exp.Expr:
        assert column
        return table.timestamp(column, self.recipe.study.scope.time_zone)

    def condition(self, table: SourceTable, where: str) -> exp.Expr:
        return table.filter(where, self.recipe.study.scope.time_zone)

    def _exposures_as_events(self) -> exp.Select:
        rows, scope = self.recipe.study.rows, self.recipe.study.scope
        columns = {"unit_id": self.id(self.rows, rows.unit), "happened_at": self.time(self.rows, rows.time)}
        complete = [value.is_(exp.null()).not_() for value in columns.values()]
        columns |= {"misspelt": exp.false()} if self.recipe.event_names else {}
        for read, alias in self.recipe.needs.reads.items():
            is_visit = read.how == "visit" and read.per and self.rows.has(read.per)
            columns[alias] = self.id(self.rows, read.per) if is_visit else exp.null()
        return self._select(self.rows, rows, columns, None, scope.until).where(*complete)

    def misspelt(self) -> exp.Expr:
        """Whether an event's name is one that a metric counts but for case, spaces and underscores."""
        name, names = self.event_name(), self.recipe.event_names
        return name.isin(*names).not_().and_(_plain(name).isin(*(_plain(exp.convert(it)) for it in names)))

    def event_name(self) -> exp.Expr:
        events = self.recipe.study.events
        assert events
        assert events.name
        return self.events.label(events.name)

    def _keys(self, table: SourceTable, rows: Rows) -> Columns:
        columns = self.test(table, rows) | {"arm": table.label(rows.arm)}
        for number, column in enumerate(self.recipe.study.by):
            columns[f"by{number}"] = _or_empty(table.label(column))
        if rows.unit:
            columns["unit_id"] = self.id(table, rows.unit)
        if rows.count:
            columns["weight"] = self.readable(table.number(rows.count, whole=True), table, "0")
        if rows.time:
            columns["seen_at"] = self.time(table, rows.time)
        return columns

    def test(self, table: SourceTable, rows: Rows) -> Columns:
        return {"test_name": _or_empty(table.label(rows.test))} if rows.test else {}

    def id(self, table: SourceTable, column: str | None) -> exp.Expr:
        """An id, in a type that it has in both logs."""
        study = self.recipe.study
        assert column
        if study.events is None or study.rows.unit is None:
            return table.id(column)
        sides = [(self.rows, study.rows.unit), (self.events, study.events.unit)]
        (_, unit), (other, other_unit) = sides if table is self.rows else reversed(sides)
        twin = other_unit if column == unit else column
        return table.id(column, match=(other, twin)) if other.has(twin) else table.id(column)

    def _conditions(self, read: Read, *, loosely: bool = False) -> list[exp.Expr]:
        conditions = [self.condition(self.events, read.where)] if read.where else []
        if read.event:
            name, event = self.event_name(), exp.convert(read.event)
            conditions.append(_plain(name).eq(_plain(event)) if loosely else name.eq(event))
        return conditions

    def _values(self) -> Columns:
        return {
            alias: self.readable(self._value(read), self.events)
            for read, alias in self.recipe.needs.reads.items()
        }

    def readable(self, value: exp.Expr, table: SourceTable, otherwise: str = "NULL") -> exp.Expr:
        """The value, left unread in the tests that are set aside."""
        if not self.unreadable or table is not self.rows:
            return value
        test = self.test(table, self.recipe.study.rows)["test_name"]
        return exp.case().when(test.isin(*self.unreadable).not_(), value).else_(otherwise)

    def refused(self, column: str, role: Role) -> exp.Select:
        """For each test that has one in scope, a cell of this column that cannot be read."""
        rows, scope = self.recipe.study.rows, self.recipe.study.scope
        columns = self.test(self.rows, rows) | {"cell": self.rows.refused(column, role)}
        cells = self._select(self.rows, rows, columns, scope.since, scope.until).subquery("cells")
        return (
            select("test_name", "MIN(cell) AS cell")
            .from_(cells)
            .where("cell IS NOT NULL")
            .group_by("test_name")
        )

    def _value(self, read: Read) -> exp.Expr:
        table, conditions = self.events, self._conditions(read)
        value: exp.Expr
        if read.per:
            conditions += [table.flag(read.column).eq(1)] if read.column else []
            value = self.id(table, read.per)
            return exp.case().when(exp.and_(*conditions), value) if conditions else value
        if read.column is None:
            value = exp.cast(exp.convert(1), "double")
        elif read.how == "flag":
            value = table.flag(read.column)
        elif read.how == "filled":
            value = exp.case().when(table.number(read.column).is_(exp.null()), "0").else_("1")
        else:
            value = table.number(read.column, whole=read.how == "count")
        return exp.case().when(exp.and_(*conditions), value).else_("0") if conditions else value

    def _select(
        self, table: SourceTable, rows: Rows, columns: Columns, since: datetime | None, until: datetime | None
    ) -> exp.Select:
        conditions = [self.condition(table, rows.where)] if rows.where else []
        if since or until:
            conditions.append(_during(self.time(table, rows.time), since, until))
        return _select(table, columns).where(*conditions, copy=False)


def _select(table: SourceTable, columns: Columns) -> exp.Select:
    aliased = (exp.alias_(value, alias, copy=False) for alias, value in columns.items())
    return select(*aliased, copy=False).from_(table.relation, copy=False)


def _during(time: exp.Expr, since: datetime | None, until: datetime | None) -> exp.Expr:
    """A row with no time is kept for now, so that it is counted among those left out."""
    first, last = microseconds(since) if since else -_FOREVER, microseconds(until) - 1 if until else _FOREVER
    return exp.Coalesce(this=time, expressions=[exp.convert(first)]).between(first, last)


def _plain(name: exp.Expr) -> exp.Expr:
    return replaced(exp.Lower(this=name), [(" ", ""), ("_", "")])


def _or_empty(label: exp.Expr) -> exp.Expr:
    return exp.Coalesce(this=label, expressions=[exp.Literal.string(EMPTY)])
