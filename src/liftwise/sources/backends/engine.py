"""What every engine does: open sources, run a query where they live, and stop it when told to."""

import re
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from threading import Thread
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray
from sqlglot import TokenType, exp, tokenize
from sqlglot.errors import SqlglotError

from liftwise.core.errors import InputError
from liftwise.sources.descriptions import Database, Progress, Source, leaves, library
from liftwise.sources.failures import QueryError, RefusedCellError, Role, UntidyFileError
from liftwise.sources.fragments import Relation, day_number, sql
from liftwise.sources.parts import Column, Part
from liftwise.sources.table import Table

Columns = dict[str, NDArray[Any]]
T = TypeVar("T")

_REFUSAL = "unreadable cell, check "
_TICK = 0.1  # seconds between looks at a running query
_PATIENCE = 10  # seconds that a cancelled query gets to end


class Engine(ABC):
    dialect: ClassVar[str]

    def __init__(self, progress: Progress | None, timeout: float | None = None) -> None:
        self._progress, self._timeout = progress, timeout
        self._tables: list[Table] = []
        self._checks: list[tuple[Table, str, Role]] = []

    def open(self, source: Source, needs: Sequence[str] = ()) -> Table:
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
        self._tables.append(Table(self, parts, f"source_{len(self._tables) + 1}", needs))
        return self._tables[-1]

    def run(self, build: Callable[[], exp.Query]) -> Columns:
        """Run a query, building it again whenever a file or a column turns out to need a slower reading."""
        refused: int | None = None
        while True:
            try:
                if refused is not None:  # inside the try: looking at a column can meet an untidy line
                    table, column, role = self._checks[refused]
                    table.settle(column, role)
                return self.fetch(build())
            except RefusedCellError as error:
                refused = error.check
            except UntidyFileError as error:
                named = any(table.tidy(error.report) for table in self._tables)
                if not (named or any(table.tidy() for table in self._tables)):
                    raise
                refused = None

    def fetch(self, query: exp.Query) -> Columns:
        """Run a query once. NULL comes back as NaN among numbers, and as None among text."""
        text = query.sql(self.dialect)
        return self._supervise(lambda: self._execute(text))

    def describe(self, query: exp.Query) -> list[Column]:
        """The names and types of a query's columns."""
        text = query.sql(self.dialect)
        return self._supervise(lambda: self._describe(text))

    def day(self, instant: exp.Expr, zone: str = "UTC") -> exp.Expr:
        """Days since 1970-01-01, on the zone's calendar, of a time in microseconds."""
        return day_number(instant, zone, self.dialect)

    def first(self, value: exp.Expr, order: exp.Expr) -> exp.Expr:
        """An aggregate: the value in the row of least `order`. Ties go to the least value, NULL last."""
        if self.dialect == "postgres":
            return sql("(ARRAY_AGG(x ORDER BY place, x))[1]", "postgres", x=value, place=order)
        return sql("MIN(STRUCT(place AS seen, x IS NULL AS is_empty, x AS own)).own", x=value, place=order)

    def refusal(self, table: Table, column: str, role: Role) -> exp.Expr:
        """An expression that fails the query when reached, in a way that tells `run` which column it was."""
        if (table, column, role) not in self._checks:
            self._checks.append((table, column, role))
        message = f"{_REFUSAL}{self._checks.index((table, column, role))}"
        if self.dialect == "spark":  # its casts can be set never to fail
            return exp.Anonymous(this="RAISE_ERROR", expressions=[exp.Literal.string(message)])
        # Planners work out, and fail on, a cast of constants: hence the cell, and CONCAT for PostgreSQL.
        nothing = sql("SUBSTRING(x, 1, 0)", x=table.cell(column).text)
        return exp.cast(
            exp.Anonymous(this="CONCAT", expressions=[exp.Literal.string(message), nothing]), "INT"
        )

    def _failure(self, message: str) -> Exception:
        """An engine's complaint, cut to its first line."""
        line = message.strip().partition("\n")[0]
        if (found := re.search(rf"{_REFUSAL}(\d+)", line)) and int(found[1]) < len(self._checks):
            return RefusedCellError(int(found[1]))
        return QueryError(f"the data could not be read: {line[:300]}")

    def _supervise(self, work: Callable[[], T]) -> T:
        """Work in another thread, so that this one can report progress and hear Ctrl-C."""
        result: Future[T] = Future()

        def attempt() -> None:
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)

        started = time.monotonic()
        try:
            Thread(target=attempt, daemon=True).start()
            while wait([result], min(_TICK, self._timeout or _TICK)).not_done:
                if self._timeout and time.monotonic() - started > self._timeout:
                    raise InputError(
                        f"the query was stopped at its timeout of {self._timeout:g} s. "
                        "Allow it longer, or give it fewer rows."
                    )
                if self._progress:
                    self._progress(self._share_done())
        except BaseException:
            # More than once, as a request that arrives before the query has begun is lost.
            deadline = time.monotonic() + _PATIENCE
            while not result.done() and time.monotonic() < deadline:
                self._cancel()
                wait([result], _TICK)
            raise
        return result.result()

    def _database_part(self, source: Database) -> Part:
        relation: Relation
        if source.query:
            relation = exp.Subquery(this=exp.Var(this=_one_statement(source.query, self.dialect)))
        else:
            relation = _table_name(source.table or "", self.dialect)
        part = Part(
            name=f"table {source.table}" if source.table else "the query", relation=relation, columns=()
        )
        part.columns = self.describe(exp.select("*").from_(part.aliased("part")))
        return part

    def _share_done(self) -> float | None:
        return None

    @abstractmethod
    def _parts(self, leaf: Any, needs: Sequence[str]) -> list[Part]: ...

    @abstractmethod
    def _execute(self, query: str) -> Columns: ...

    @abstractmethod
    def _describe(self, query: str) -> list[Column]: ...

    @abstractmethod
    def _cancel(self) -> None: ...


@contextmanager
def connect(
    sources: Sequence[Source],
    *,
    progress: Progress | None = None,
    memory_limit: str | None = None,
    confined: bool = False,
) -> Iterator[Engine]:
    """The engine that these sources live in: DuckDB for files and frames, else PostgreSQL or Spark.

    `memory_limit`, such as "2GB", is where DuckDB starts to use the disk. `confined` is for uploads:
    each path is one file, never a glob or a folder, and no query can read any other.
    """
    found = [leaf for source in sources for leaf, _ in leaves(source)]
    home, *others = map(_home, found)
    if any(other is not home and other != home for other in others):
        raise InputError(
            "the sources of one analysis must live in one place: "
            "all files and frames, all on one PostgreSQL connection, or all in one Spark session."
        )
    timeout = min(
        (leaf.timeout for leaf in found if isinstance(leaf, Database) and leaf.timeout), default=None
    )
    with ExitStack() as cleanup:
        if home is None:
            from liftwise.sources.backends.embedded import Embedded

            yield Embedded(cleanup, progress, memory_limit, found if confined else None)
        elif confined:
            raise InputError("only a file can be analysed here, not a database.")
        elif "pyspark" in library(home):
            from liftwise.sources.backends.spark import Spark

            yield Spark(cleanup, progress, timeout, home)
        else:
            from liftwise.sources.backends.postgres import Postgres

            yield Postgres(cleanup, progress, timeout, home)


def to_columns(names: Sequence[str], rows: Sequence[Sequence[Any]], numeric: Sequence[bool]) -> Columns:
    """A driver's rows as arrays."""
    columns: Columns = {}
    for at, name in enumerate(names):
        values = [row[at] for row in rows]
        whole = bool(values) and all(isinstance(value, int) for value in values)
        columns[name] = np.array(values, dtype=(None if whole else float) if numeric[at] else object)
    return columns


def _home(leaf: Any) -> Any:
    if isinstance(leaf, Database):
        return leaf.connection
    return getattr(leaf, "sparkSession", None) if "pyspark" in library(leaf) else None


def _table_name(name: str, dialect: str) -> exp.Table:
    try:
        table = exp.to_table(name, dialect=dialect)
        if table.name and ";" not in name and all(isinstance(part, exp.Identifier) for part in table.parts):
            return exp.table_(*reversed(table.parts))  # type: ignore[arg-type]
    except (SqlglotError, ValueError, TypeError):
        pass
    raise InputError(f"{name!r} is not a table's name, such as analytics.users. For SQL, use query instead.")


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
