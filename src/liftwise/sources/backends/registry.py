"""The dialects, and the choice of an engine for some sources."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

from liftwise.core.errors import InputError
from liftwise.sources.backends.engine import Engine, Settings
from liftwise.sources.descriptions import Database, Progress, Source, leaves, library

# Each is a module here, with a `PROFILE` and an `engine`. Beside it: its URL schemes and drivers' packages.
DIALECTS = {
    "duckdb": "",
    "postgres": "postgresql postgres psycopg",
    "spark": "pyspark",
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
    home, *others = map(_home, found)
    if any(other is not home and other != home for other in others):
        raise InputError(
            "the sources of one analysis must live in one place: "
            "all files and frames, all on one PostgreSQL connection, or all in one Spark session."
        )
    if confined and home is not None:
        raise InputError("only a file can be analysed here, not a database.")
    timeouts = [leaf.timeout for leaf in found if isinstance(leaf, Database) and leaf.timeout]
    with ExitStack() as cleanup:
        settings = Settings(progress, min(timeouts, default=None), memory_limit, found if confined else None)
        yield import_module(f"{__package__}.{_dialect(home)}").engine(home, settings, cleanup)


def _dialect(home: Any) -> str:
    if home is None:
        return "duckdb"
    signs = {re.split(r"\W", home)[0]} if isinstance(home, str) else library(home)
    return next((name for name, known in DIALECTS.items() if signs & set(known.split())), "postgres")


def _home(leaf: Any) -> Any:
    if isinstance(leaf, Database):
        return leaf.connection
    return getattr(leaf, "sparkSession", None) if "pyspark" in library(leaf) else None
