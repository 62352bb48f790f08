"""The database that an experiment file names. Nothing is opened, or looked up, until data is needed."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote

from liftwise.core.errors import InputError

NO_PASSWORDS = (
    "a password does not belong in this file. Put it in its engine's variable, such as PGPASSWORD, "
    "or put the whole URL in an environment variable and name that in connection.url_env."
)
_SECRET = re.compile(r"://[^/@]*:.*@|(?:password|pwd|token|secret)\s*=", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Connection:
    url: str | None = field(default=None, repr=False)  # such as postgresql://, or sc:// for Spark Connect
    url_env: str | None = None  # the environment variable that holds the URL
    spark: str | None = None  # a Spark master, such as local[2] or yarn
    timeout: float | None = None  # seconds that one query may take

    def __post_init__(self) -> None:
        given = [place for place in (self.url, self.url_env, self.spark) if place]
        if len(given) != 1:
            raise InputError("give exactly one of url, url_env and spark.")
        if _SECRET.search(unquote(given[0])):
            raise InputError(NO_PASSWORDS)

    def beside(self, folder: Path) -> Self:
        """With a DuckDB file's relative path taken from the folder of the file that names it."""
        found = re.fullmatch(r"duckdb:///([^/].*)|([^:]+\.(?:duckdb|ddb))", self.url or "")
        path = found and folder / (found[1] or found[2])
        if not (path and path.exists()):
            return self
        return replace(self, url=f"duckdb:///{quote(str(path.absolute()))}")

    def open(self) -> Any:
        """A URL or a Spark session."""
        place = self.url or self.spark or os.environ.get(self.url_env or "")
        if not place:
            raise InputError(f"connection.url_env names {self.url_env}, which is not set. Set it to the URL.")
        if not self.spark or place.startswith("sc://"):
            return place
        try:
            from pyspark.sql import SparkSession
        except ImportError:
            raise InputError('Spark needs PySpark: install liftwise with its "spark" extra.') from None
        try:
            return SparkSession.builder.master(place).getOrCreate()
        except Exception as error:  # PySpark and Py4J share no base class
            reason = str(getattr(error, "java_exception", error)).partition("\n")[0]
            raise InputError(f"cannot start Spark: {reason}") from None
