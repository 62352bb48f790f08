"""The dialects, and the choice of an engine for some sources."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

from liftwise.core.errors import InputError
from liftwise.core.messages import Option
from liftwise.sources.backends.engine import Engine, Settings
from liftwise.sources.backends.profile import Profile
from liftwise.sources.descriptions import Database, Progress, Source, leaves, library

# Each is a module here that has an `engine`. Beside it: its other URL schemes, and its drivers' packages.
DIALECTS = {
    "duckdb": "_duckdb",
    "postgres": "postgresql psycopg psycopg2 pg8000",
    "spark": "sc pyspark",
    "clickhouse": "clickhouses chdb clickhouse_connect clickhouse_driver",
    "mysql": "pymysql MySQLdb",
    "trino": "athena pyathena",
    "snowflake": "",
    "bigquery": "google",
    "redshift": "redshift_connector",
    "databricks": "",
}


@contextmanager
def connect(
    sources: Sequence[Source],
    *,
    progress: Progress | None = None,
    memory_limit: str | None = None,
    confined: bool = False,
) -> Iterator[Engine]:
    """The engine that these sources live in, which is DuckDB for files and frames.

    `memory_limit`, such as "2GB", is where DuckDB starts to use the disk. `confined` is for uploads:
    each path is one file, never a glob or a folder, and no query can read any other.
    """
    found = [leaf for source in sources for leaf, _ in leaves(source)]
    databases = [leaf for leaf in found if isinstance(leaf, Database)]
    home, *others = map(_home, found)
    if any(other is not home and other != home for other in others):
        raise InputError(
            "the sources of one analysis must live in one place: "
            "all files and frames, or all on one connection."
        )
    if home is None and not databases:
        from liftwise.sources.backends.duckdb import Embedded

        kind: type[Engine] = Embedded
    elif confined:
        raise InputError("only a file can be analysed here, not a database.")
    else:
        kinds = set(map(engine_for, [leaf.dialect for leaf in databases if leaf.dialect] or [_dialect(home)]))
        if len(kinds) > 1:
            raise InputError(
                "the sources of one analysis must have one ", Option("dialect"), ".", field="dialect"
            )
        (kind,) = kinds
    timeout = min((leaf.timeout for leaf in databases if leaf.timeout), default=None)
    with ExitStack() as cleanup:
        yield kind(home, Settings(progress, timeout, memory_limit, found if confined else None), cleanup)


def engine_for(dialect: str) -> type[Engine]:
    name = _named({dialect.strip().lower()})
    if name is None:
        raise InputError(
            f"there is no dialect {dialect!r}. Give one of {', '.join(DIALECTS)}.", field="dialect"
        )
    kind: type[Engine] = import_module(f"{__package__}.{name}").engine
    return kind


def is_database(place: str) -> bool:
    """Whether typed text is a database's URL, or the name of a DuckDB file."""
    return _named({_scheme(place)}) is not None


def profile_for(engine: Engine, dialect: str | None) -> Profile:
    """The engine's own or, for tables of the same names in another engine, that one's."""
    profile = engine_for(dialect).profile if dialect else engine.profile
    if profile.name == engine.profile.name:
        return engine.profile
    if not engine.reads_only_tables:
        raise InputError(
            f"{profile.title} could not run this SQL: it reads a file, a frame or a query "
            f"in {engine.profile.title}. Name a table in {profile.title} by its URL, or leave out ",
            Option("dialect"),
            ".",
            field="dialect",
        )
    return profile


def _scheme(place: str) -> str:
    if url := re.match(r"\s*(\w+)(\+\w+)?://([^/?]*)", place):
        return (
            "redshift" if re.search(r"\.redshift[\w-]*\.amazonaws\.com(:\d+)?$", url[3]) else url[1].lower()
        )
    return "duckdb" if place.lower().endswith((".duckdb", ".ddb")) else ""


def _named(signs: set[str]) -> str | None:
    return next((name for name, known in DIALECTS.items() if signs & {name, *known.split()}), None)


def _dialect(home: Any) -> str:
    if isinstance(home, str):  # without a scheme, libpq's settings or a file
        name = _named({_scheme(home) or ("postgres" if "=" in home else "duckdb")})
        cause = "the database URL cannot be read: it starts with no dialect's name"
    else:
        name, cause = _named(library(home)), f"the dialect of a {type(home).__name__} cannot be told"
    if name is None:
        raise InputError(f"{cause}. Give ", Option("dialect"), f": {', '.join(DIALECTS)}.", field="dialect")
    return name


def _home(leaf: Any) -> Any:
    if isinstance(leaf, Database):
        return os.fspath(leaf.connection) if isinstance(leaf.connection, os.PathLike) else leaf.connection
    return getattr(leaf, "sparkSession", None) if "pyspark" in library(leaf) else None
