"""The engine: it opens sources, runs a query over a DB-API connection, and stops it when told to."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, suppress
from contextvars import copy_context
from decimal import Decimal
from functools import partial
from threading import Thread
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from liftwise.core.errors import InputError
from liftwise.core.messages import Option
from liftwise.core.places import named, paths_named
from liftwise.sources.backends import refusals, relations
from liftwise.sources.backends.address import Address
from liftwise.sources.backends.profile import Profile
from liftwise.sources.descriptions import Database, Progress, Source, leaves
from liftwise.sources.failures import QueryError, RefusedCellError, UntidyFileError
from liftwise.sources.filters import operands
from liftwise.sources.fragments import MICROS_A_DAY, Relation, sql, to_wall
from liftwise.sources.parts import Column, Part
from liftwise.sources.table import SourceTable

Columns = dict[str, NDArray[Any]]
Answer = tuple[list[Column], Sequence[Sequence[Any]]]
T = TypeVar("T")

_TICK = 0.1  # seconds between looks at a running query
_PATIENCE = 3  # seconds that a cancelled query gets to end
_NUMERIC = ("integer", "float", "decimal", "boolean")


class Settings(NamedTuple):
    progress: Progress | None
    timeout: float | None
    memory_limit: str | None
    only: Sequence[Any] | None  # the sources to which an upload is confined


class Engine:
    """The profile says how to write queries. A subclass adds what its driver can do beyond DB-API."""

    profile: Profile
    keeps_order = False

    def __init__(self, home: Any, settings: Settings, cleanup: ExitStack) -> None:
        """`home` is the user's connection, which is left as it was, or a URL."""
        self._settings, self._cleanup = settings, cleanup
        self.reads_only_tables = True
        self._tables: list[SourceTable] = []
        self._undo: list[Callable[[], object]] = []  # what to ask of the server at the end, last first
        self._work: Future[Any] | None = None
        self._db: Any = None
        self._cursor: Any = None
        self._secrets: list[str] = []
        cleanup.callback(self._close)
        self._supervise(self._start, home)

    def open(self, source: Source, needs: Sequence[str] = ()) -> SourceTable:
        """`needs`, the columns that will be used, helps to find the header row and the right sheet."""
        parts, needs = [], [name for need in needs for name in (need, *operands(need))]
        for leaf, arm in leaves(source):
            self.reads_only_tables &= isinstance(leaf, Database) and bool(leaf.table)
            for part in self._parts(leaf, needs):
                if arm is not None:
                    part.extras["arm"] = arm
                parts.append(part)
        files = Counter((part.file.path, *part.extras.items()) for part in parts if part.file)
        if twice := [path for (path, *_), times in files.items() if times > 1]:
            raise InputError(
                f"{named(str(twice[0]))} is given more than once, so its rows would count twice."
            )
        self._tables.append(SourceTable(self, parts, f"source_{len(self._tables) + 1}", needs))
        self._check(parts, needs)
        return self._tables[-1]

    def _check(self, parts: Sequence[Part], needs: Sequence[str]) -> None:
        """Refuse parts that must not be stacked."""

    def run(self, build: Callable[[], exp.Query]) -> Columns:
        """Run a query, building it again whenever a file or a column turns out to need a slower reading."""
        settle: Callable[[], None] | None = None
        while True:
            try:
                if settle:  # inside the try: looking at a column can meet an untidy line
                    settle()
                return self.fetch(build())
            except UntidyFileError as error:
                found = any(table.tidy(error.report) for table in self._tables)
                if not (found or any(table.tidy() for table in self._tables)):
                    raise
                settle = None
            except QueryError as error:
                cell = error.cell if isinstance(error, RefusedCellError) else None
                checks = ((table, *check) for table in self._tables for check in table.checks.items())
                refused = [
                    partial(table.settle, *check, cell) for table, name, check in checks if name in str(error)
                ]
                if not refused:
                    raise
                settle = refused[0]

    def fetch(self, query: exp.Query) -> Columns:
        """Run a query once. NULL comes back as NaN among numbers, and as None among text."""
        found = self._supervise(self._execute, self.profile.write(query))
        reports = found.pop(refusals.COLUMN, None)
        if reports is not None and not len(reports):  # there was no row to carry the report
            reports = self._supervise(self._execute, self.profile.write(refusals.alone(query)))[
                refusals.COLUMN
            ]
        if reports is not None and isinstance(reports[0], str):
            raise RefusedCellError(*reports[0].split(":", 1))
        return found

    def describe(self, query: exp.Query) -> list[Column]:
        """The names and types of a query's columns."""
        return self._supervise(self._describe, self.profile.write(query))

    def day(self, instant: exp.Expr, zone: str = "UTC") -> exp.Expr:
        """Days since 1970-01-01, on the zone's calendar, of a time in microseconds."""
        return sql(
            "CAST(FLOOR(CAST(x AS DOUBLE) / whole) AS INT)", x=to_wall(instant, zone), whole=MICROS_A_DAY
        )

    def _supervise(self, work: Callable[[Any], T], argument: Any) -> T:
        """Work in another thread, so that this one can report progress, keep time and hear Ctrl-C."""
        progress, timeout, *_ = self._settings
        started = time.monotonic()
        self._work = result = _in_background(partial(work, argument))
        try:
            while wait([result], min(_TICK, timeout or _TICK)).not_done:
                if timeout and time.monotonic() - started > timeout:
                    stopped = f"the query was stopped at its timeout of {timeout:g} s. "
                    raise InputError(stopped, "Give it fewer rows, or a longer ", Option("timeout"), ".")
                if progress:
                    progress(self._share_done())
        except BaseException:
            # More than once, as a request that arrives before the query has begun is lost.
            deadline = time.monotonic() + _PATIENCE
            while not result.done() and (left := deadline - time.monotonic()) > 0:
                wait([_in_background(self._cancel)], left)  # on a silent connection, this too would hang
                wait([result], _TICK)
            raise
        error = result.exception()
        if isinstance(error, Exception) and not isinstance(
            error, InputError
        ):  # drivers' errors share no base
            raise self._failure(error) from None
        return result.result()

    def _start(self, home: Any) -> None:
        if isinstance(home, str):
            try:
                home = self._connect(Address(home, self._secrets))
            except ImportError as error:
                extra = f'install liftwise with its "{self.profile.extra or self.profile.name}" extra.'
                raise InputError(f"{self.profile.title} needs {error.name or 'a driver'}: {extra}") from None
            except InputError:
                raise
            except Exception as error:
                raise InputError(f"cannot connect to {self.profile.title}: {self._reason(error)}") from None
            self._undo.append(getattr(home, "close", None) or home.stop)
        self._db = home
        self._begin()

    def _close(self) -> None:
        """A server that has gone silent is not waited for. Should it ever answer, we tidy up then."""

        def undo() -> None:
            wait([self._work] if self._work else [])
            for step in reversed(self._undo):
                with suppress(Exception):
                    step()

        wait([_in_background(undo)], _PATIENCE if self._work and self._work.done() else 0)

    def _parts(self, leaf: Any, needs: Sequence[str]) -> list[Part]:
        if leaf.query:
            return [self._part("the query", relations.of_query(leaf.query, self.profile.name))]
        return [self._part(f"table {leaf.table}", relations.of_table(leaf.table, self.profile.name))]

    def _part(self, name: str, relation: Relation) -> Part:
        part = Part(name=name, relation=relation, columns=())
        part.columns = self.describe(exp.select("*").from_(part.aliased("part")))
        return relations.converted(part, self.profile.conversions)

    def _rows(self, query: str) -> Answer:
        with closing(self._new_cursor()) as self._cursor:
            self._send(query)
            rows = self._cursor.fetchall() if self._cursor.description is not None else []
            columns = [
                Column(field[0], field[0], self._type(field)) for field in self._cursor.description or ()
            ]
        return columns, [list(row.values()) if isinstance(row, Mapping) else row for row in rows]

    def _type(self, field: Sequence[Any]) -> str:
        name = self.profile.type_name(str(field[1]))
        return "bigint" if name == "decimal" and len(field) > 5 and field[5] == 0 else name

    def _execute(self, query: str) -> Columns:
        columns, rows = self._rows(query)
        return {each.name.lower(): _array(each, [row[at] for row in rows]) for at, each in enumerate(columns)}

    def _describe(self, query: str) -> list[Column]:
        return self._rows(f"{query} LIMIT 0")[0]

    def _reason(self, error: Exception) -> str:
        """An engine's complaint, cut to its first line."""
        text = paths_named(str(error))
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.strip().partition("\n")[0].split())[:300]

    def _failure(self, error: Exception) -> Exception:
        return QueryError(f"the data could not be read: {self._reason(error)}")

    def _connect(self, address: Address) -> Any:
        raise NotImplementedError

    def _begin(self) -> None:
        """Make the session read-only where that can be undone, and add the undoing to `_undo`."""

    def _new_cursor(self) -> Any:
        if not hasattr(self._db, "cursor"):
            raise InputError(
                f"a {type(self._db).__name__} is not a database. Give a URL or a DB-API connection."
            )
        return self._db.cursor()

    def _send(self, query: str) -> None:
        self._cursor.execute(query)

    def _share_done(self) -> float | None:
        return None

    def _cancel(self) -> None:
        (self._cursor if hasattr(self._cursor, "cancel") else self._db).cancel()


def _in_background(work: Callable[[], T]) -> Future[T]:
    """In a thread that cannot keep the process alive, as a pool's would."""
    result: Future[T] = Future()

    def attempt() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    Thread(target=copy_context().run, args=[attempt], daemon=True).start()
    return result


def _array(column: Column, values: list[Any]) -> NDArray[Any]:
    if values and all(isinstance(value, int | Decimal) and value == int(value) for value in values):
        return np.array([int(value) if isinstance(value, Decimal) else value for value in values])
    numeric = column.kind in _NUMERIC or any(isinstance(value, int | float | Decimal) for value in values)
    return np.array(values, float if numeric else object)
