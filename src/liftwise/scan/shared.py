"""Reading each file once for many studies.

Every study still runs its own queries, so its figures are those it would have alone. They only run on less:

    FILTERED  of the exposures, the study's own test
    JOINED    of a table of events, those whose id is like that of one of its units
    CENSUS    of a table of events, one weighted row for all those that no study's census can tell apart
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from typing import NamedTuple

from sqlglot import exp, select

from liftwise.scan import survey
from liftwise.scan.census import HOUR
from liftwise.scan.id_checks import bare
from liftwise.scan.reading import CENSUS, FILTERED, JOINED, WEIGHT, Reader
from liftwise.scan.recipe import Recipe
from liftwise.scan.study import Events, Rows, Scope, Study
from liftwise.sources import Progress, Source
from liftwise.sources.backends.engine import Settings
from liftwise.sources.backends.keeping import Keeping
from liftwise.sources.descriptions import File, leaves
from liftwise.sources.filters import operands
from liftwise.sources.fragments import micros, sql
from liftwise.sources.table import SourceTable

MEMORY_LIMIT = "3GB"  # unless the studies say otherwise
MOST_BYTES = 4 * 1024**3  # of files. A copy of more would fill the disk


class Test(NamedTuple):
    """A study whose filter keeps only the rows that have this `name` in this `column`."""

    column: str
    name: str


class _Use(NamedTuple):
    """What some studies ask of one table of events."""

    columns: set[str]
    conditions: set[str]  # the columns by which its rows are chosen
    cuts: set[int]  # the times at which a scope starts or ends


def are_files(source: Source) -> bool:
    """Nothing is written to a database, so only files can be copied."""
    return all(isinstance(leaf, File) for leaf, _ in leaves(source))


def can_share(study: Study) -> bool:
    return all(are_files(part.source) for part in study.parts)


class Shared:
    def __init__(self, studies: Sequence[Study], progress: Progress | None, cleanup: ExitStack) -> None:
        limit = next((study.memory_limit for study in studies if study.memory_limit), None)
        limit = limit or os.environ.get("LIFTWISE_MEMORY_LIMIT") or MEMORY_LIMIT
        self._engine = Keeping(None, Settings(progress, None, limit, None), cleanup)
        self._copies: dict[tuple[str, ...], exp.Table] = {}
        self._uses: dict[str, list[_Use]] = {}  # by source
        for study in studies:
            for name, log in study.tables.items():
                self._uses.setdefault(repr(log.source), []).append(_use(study, name, log))

    def open(self, study: Study, now: datetime, *, test: Test | None) -> Reader:
        """The study's reader, which serves until the next is opened."""
        reader = Reader.open(Recipe(study), self._engine, now)
        if self._engine.bytes_opened > MOST_BYTES:
            return reader
        if test:
            everyone = self._exposures(study.rows, test.column)
            own = select("*").from_(everyone).where(exp.column("lw_test").eq(exp.convert(test.name.strip())))
            reader.rows.stand_ins[FILTERED] = self._engine.keep("lw_own", own.copy)
        for number, (name, table) in enumerate(reader.tables.events.items()):
            if name and len(self._uses[repr(study.tables[name].source)]) > 1 and not table.is_attached:
                self._narrow(reader, name, f"lw_joined{number}")
        return reader

    def last_seen(self, rows: Rows, scope: Scope) -> dict[str | None, datetime | None]:
        """`survey.last_seen`, from the copy if there is one."""
        return survey.last_seen_in(
            self._engine, rows, scope, self._copies.get((repr(rows.source), rows.test or ""))
        )

    def _exposures(self, rows: Rows, test: str) -> exp.Table:
        table = self._engine.open(rows.source, [rows.arm, test])
        return self._copy(
            (repr(rows.source), test),
            lambda: select("*", table.label(test).as_("lw_test")).from_(table.relation).order_by("lw_test"),
        )

    def _narrow(self, reader: Reader, name: str, slice_name: str) -> None:
        study, log, table = reader.recipe.study, reader.log(name), reader.tables.events[name]
        uses = self._uses[repr(log.source)]

        def key(unit: exp.Expr) -> exp.Expr:
            """Alike for ids that join, and for those that the check of near misses looks for."""
            return exp.func("HASH", bare(unit) if reader.tables.ids_are_text else exp.cast(unit, "double"))

        def load() -> exp.Query:
            columns = _stored(table, (column for use in uses for column in use.columns))
            keyed = select(*columns, key(reader.tables.id(table, log.unit)).as_("lw_key"))
            return keyed.from_(table.relation)

        kinds = (each.stored(unit).type for each, unit in reader.tables.ids)
        reading = repr(log.source), log.unit, *sorted(set(kinds))
        events = self._copy(reading, load)
        table.stand_ins[JOINED] = events
        if not study.identities:  # or else the events under aliases are wanted too

            def own() -> exp.Query:
                units = select(key(exp.column("unit_id"))).from_(reader.scoped().subquery("scoped"))
                return select("*").from_(events).where(exp.column("lw_key").isin(query=units))

            table.stand_ins[JOINED] = self._engine.keep(slice_name, own)
        if log.time:
            how = (*reading, log.time, study.scope.time_zone)
            table.stand_ins[CENSUS] = self._copy(how, lambda: _thinned(reader, name, uses, events))

    def _copy(self, key: tuple[str, ...], build: Callable[[], exp.Query]) -> exp.Table:
        if key not in self._copies:
            self._copies[key] = self._engine.keep(f"lw_copy{len(self._copies)}", build)
        return self._copies[key].copy()


def _thinned(reader: Reader, name: str, uses: Sequence[_Use], events: exp.Table) -> exp.Query:
    """The last row of each group stands for it, as a census wants only counts and last times."""
    log, table = reader.log(name), reader.tables.events[name]
    time = table.timestamp(log.time or "", reader.recipe.study.scope.time_zone)
    cuts = sorted({cut for use in uses for cut in use.cuts})
    keys = _stored(table, (column for use in uses for column in use.conditions))
    others = [column for column in _stored(table, [log.unit, log.time or ""]) if column not in keys]
    last = (
        exp.func("ARG_MAX_NULL", column, exp.func("COALESCE", time.copy(), exp.convert(0))).as_(column.this)
        for column in others
    )
    places = [sql("FLOOR(x / hour)", x=time, hour=float(HOUR)), *(time >= cut for cut in cuts if cut % HOUR)]
    groups = [*keys, *places, reader.id_state(name)]
    return select(*keys, *last, f"COUNT(*) AS {WEIGHT}").from_(table.relation_as(events)).group_by(*groups)


def _use(study: Study, name: str, log: Events) -> _Use:
    recipe, scope = Recipe(study), study.scope
    reads = recipe.reads_of(name)
    conditions = {*_names([log.name, log.where, *(read.rows.where for read in reads)])}
    measured = _names(text for read in reads for text in (read.column, read.per))
    marks = [mark for mark in (scope.since, scope.until) if mark]
    cuts = {micros(cut) for mark in marks for cut in (mark, scope.midnight_before(mark))}
    return _Use({*conditions, *measured, *_names([log.unit, log.time, log.id])}, conditions, cuts)


def _names(texts: Iterable[str | None]) -> Iterator[str]:
    """Each is a column's own name, or else a formula or a condition."""
    return (name for text in texts if text for name in (text, *operands(text)))


def _stored(table: SourceTable, names: Iterable[str]) -> list[exp.Column]:
    """The stored columns behind those of these names that the table has."""
    found = {column.name: column for name in sorted(set(names)) for column in table.behind(name)}
    return [column.copy() for column in found.values()]
