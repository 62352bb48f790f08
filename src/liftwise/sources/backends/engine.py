"""The engine: it opens sources, runs a query over a DB-API connection, and stops it when told to."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from threading import Thread
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from sqlglot import TokenType, exp, tokenize
from sqlglot.errors import SqlglotError

from liftwise.core.errors import InputError
from liftwise.core.messages import Option
from liftwise.sources.backends.profile import Profile
from liftwise.sources.descriptions import Progress, Source, leaves
from liftwise.sources.failures import QueryError, UntidyFileError
from liftwise.sources.fragments import MICROS_A_DAY, Relation, sql, time_zone
from liftwise.sources.parts import Column, Part
from liftwise.sources.table import SourceTable

Columns = dict[str, NDArray[Any]]
T = TypeVar("T")

_TICK = 0.1  # seconds between looks at a running query
_PATIENCE = 10  # seconds that a cancelled query gets to end


class Settings(NamedTuple):
    progress: Progress | None
    timeout: float | None
    memory_limit: str | None
    only: Sequence[Any] | None  # the sources to which an upload is confined


class Engine:
    """The profile says how to write queries. A subclass adds what its driver can do beyond DB-API."""

    keeps_order = False

    def __init__(self, profile: Profile, connection: Any, settings: Settings) -> None:
        self.profile, self._db = profile, connection
        self._progress, self._timeout = settings.progress, settings.timeout
        self._tables: list[SourceTable] = []

    def open(self, source: Source, needs: Sequence[str] = ()) -> SourceTable:
        """`needs`, the columns that will be used, helps to find the header row and the right sheet."""
        parts = []
        for leaf, arm in leaves(source):
            for part in self._parts(leaf, needs):
                if arm is not None:
                    part.extras["arm"] = arm
                parts.append(part)
        files = Counter((part.file.path, *part.extras.items()) for part in parts if part.file)
        if twice := [path for (path, *_), times in files.items() if times > 1]:
            raise InputError(f"{twice[0]} is given more than once, so its rows would count twice.")
        self._tables.append(SourceTable(self, parts, f"source_{len(self._tables) + 1}", needs))
        self._check(parts, needs)
        return self._tables[-1]

    def _check(self, parts: Sequence[Part], needs: Sequence[str]) -> None:
        """Refuse parts that must not be stacked."""

    def run(self, build: Callable[[], exp.Query]) -> Columns:
        """Run a query, building it again whenever a file or a column turns out to need a slower reading."""
        refused = None
        while True:
            try:
                if refused:  # inside the try: looking at a column can meet an untidy line
                    refused[0].settle(*refused[1])
                return self.fetch(build())
            except UntidyFileError as error:
                named = any(table.tidy(error.report) for table in self._tables)
                if not (named or any(table.tidy() for table in self._tables)):
                    raise
                refused = None
            except QueryError as error:
                checks = ((table, *check) for table in self._tables for check in table.checks.items())
                refused = next(((table, check) for table, name, check in checks if name in str(error)), None)
                if not refused:
                    raise

    def fetch(self, query: exp.Query) -> Columns:
        """Run a query once. NULL comes back as NaN among numbers, and as None among text."""
        return self._supervise(self._execute, self.profile.write(query))

    def describe(self, query: exp.Query) -> list[Column]:
        """The names and types of a query's columns."""
        return self._supervise(self._describe, self.profile.write(query))

    def day(self, instant: exp.Expr, zone: str = "UTC") -> exp.Expr:
        """Days since 1970-01-01, on the zone's calendar, of a time in microseconds."""
        wall = instant if zone == "UTC" else sql("TO_WALL(x, place)", x=instant, place=time_zone(zone).key)
        return sql("CAST(FLOOR(CAST(x AS DOUBLE) / whole) AS INT)", x=wall, whole=MICROS_A_DAY)

    def first(self, value: exp.Expr, order: exp.Expr) -> exp.Expr:
        """An aggregate: the value in the row of least `order`. Ties go to the least value, NULL last."""
        return sql("EARLIEST(x, place)", x=value, place=order)

    def _supervise(self, work: Callable[[str], T], query: str) -> T:
        """Work in another thread, so that this one can report progress and hear Ctrl-C."""
        result: Future[T] = Future()

        def attempt() -> None:
            try:
                result.set_result(work(query))
            except BaseException as error:  # drivers' errors share no base
                result.set_exception(self._failure(error) if isinstance(error, Exception) else error)

        started = time.monotonic()
        try:
            Thread(target=attempt, daemon=True).start()
            while wait([result], min(_TICK, self._timeout or _TICK)).not_done:
                if self._timeout and time.monotonic() - started > self._timeout:
                    stopped = f"the query was stopped at its timeout of {self._timeout:g} s. "
                    raise InputError(stopped, "Give it fewer rows, or a longer ", Option("timeout"), ".")
                if self._progress:
                    self._progress(self._share_done())
        except BaseException:
            # More than once, as a request that arrives before the query has begun is lost.
            deadline = time.monotonic() + _PATIENCE
            while not result.done() and time.monotonic() < deadline:
                with suppress(Exception):
                    self._cancel()
                wait([result], _TICK)
            raise
        return result.result()

    def _parts(self, leaf: Any, needs: Sequence[str]) -> list[Part]:
        relation: Relation
        if leaf.query:
            relation = exp.Subquery(this=exp.Var(this=_one_statement(leaf.query, self.profile.name)))
        else:
            relation = _table_name(leaf.table, self.profile.name)
        part = Part(name=f"table {leaf.table}" if leaf.table else "the query", relation=relation, columns=())
        part.columns = self.describe(exp.select("*").from_(part.aliased("part")))
        return [part]

    def _rows(self, query: str) -> tuple[list[Column], Sequence[Sequence[Any]]]:
        with closing(self._db.cursor()) as cursor:
            cursor.execute(query)
            rows = cursor.fetchall()
            return [Column(name, name, str(kind)) for name, kind, *_ in cursor.description], rows

    def _execute(self, query: str) -> Columns:
        columns, rows = self._rows(query)
        return {column.name: _array(column, [row[at] for row in rows]) for at, column in enumerate(columns)}

    def _describe(self, query: str) -> list[Column]:
        return self._rows(f"{query} LIMIT 0")[0]

    def _failure(self, error: Exception) -> Exception:
        """An engine's complaint, cut to its first line."""
        line = str(error).strip().partition("\n")[0]
        return QueryError(f"the data could not be read: {line[:300]}")

    def _share_done(self) -> float | None:
        return None

    def _cancel(self) -> None:
        self._db.cancel()


def _array(column: Column, values: list[Any]) -> NDArray[Any]:
    if values and all(isinstance(value, int) for value in values):
        return np.array(values)
    return np.array(values, float if column.kind in ("integer", "float", "decimal", "boolean") else object)


def _table_name(name: str, dialect: str) -> exp.Table:
    try:
        table = exp.to_table(name, dialect=dialect)
        if table.name and ";" not in name and all(isinstance(part, exp.Identifier) for part in table.parts):
            return exp.table_(*reversed(table.parts))  # type: ignore[arg-type]
    except (SqlglotError, ValueError, TypeError):
        pass
    raise InputError(f"{name!r} is not a table's name, such as shop.users. SQL is a ", Option("query"), ".")


def _one_statement(query: str, dialect: str) -> str:
    """The user's query word for word, once it is known to stay inside the brackets put around it."""
    try:
        tokens = tokenize(query, dialect=dialect)
    except SqlglotError:
        raise InputError("the query cannot be read: a quote or a comment is left open.") from None
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    kinds = [token.token_type for token in tokens]
    depths = np.cumsum([(kind == TokenType.L_PAREN) - (kind == TokenType.R_PAREN) for kind in kinds])
    starts = (TokenType.SELECT, TokenType.WITH, TokenType.VALUES, TokenType.TABLE, TokenType.L_PAREN)
    if not kinds or kinds[0] not in starts or TokenType.SEMICOLON in kinds or depths.min() < 0 or depths[-1]:
        raise InputError("the query must be a single SELECT statement, with its brackets matched.")
    return query[: tokens[-1].end + 1]
