"""How a user says where the rows are, when a path or a data frame is not enough."""

import codecs
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral
from typing import Any, Literal, Protocol, TypeAlias, get_args

from liftwise.core.errors import InputError
from liftwise.core.grammar import quantity
from liftwise.core.messages import Option, worded
from liftwise.core.options import option

MAX_HEADER_ROW = 100_000

Format = Literal["csv", "json", "parquet", "xlsx"]
Progress = Callable[[float | None], None]  # the share done of the running query, where it is known


@dataclass(frozen=True)
class File:
    """A file, a folder, a glob or "-" (standard input), with what the data cannot say for itself."""

    path: str | os.PathLike[str]
    _: KW_ONLY
    format: Format | None = option("Format", "The file's format, where its content misleads.")
    separator: str | None = option("Separator", "Between a text file's cells: one character, or tab.")
    decimal: Literal[".", ","] | None = option("Decimal mark", "Where 1,234 could be read either way.")
    day_first: bool | None = option("Day first", "Whether 01/02/2026 is the first of February.")
    encoding: str = option("Encoding", "If not UTF-8, such as cp1252 or utf-16.", default="utf-8")
    sheet: str | Sequence[str] | None = option("Sheet", "A workbook's sheet, several, or * for all.")
    header_row: int | None = option("Header row", "The row of column names, counted from 1.", quantity)

    def __post_init__(self) -> None:
        def refusal(name: str, cure: str) -> InputError:
            return InputError(Option(name), f" is {getattr(self, name)!r:.60}. Give {cure}.", field=name)

        if self.format not in (None, *get_args(Format)):
            raise refusal("format", f"one of {', '.join(get_args(Format))}")
        if self.decimal not in (None, ".", ","):
            raise refusal("decimal", '"." or ","')
        if self.separator in ("tab", "\\t"):  # a real tab is hard to type in a shell
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n\0'):
            raise refusal("separator", 'one character, such as ";", or "tab"')
        if self.day_first not in (None, True, False):
            raise refusal("day_first", "True or False")
        if isinstance(self.sheet, list | tuple):  # none is no choice, as a repeatable flag leaves it
            object.__setattr__(
                self, "sheet", tuple(self.sheet) if self.sheet[1:] else next(iter(self.sheet), None)
            )
        if self.header_row is not None and not (
            isinstance(self.header_row, Integral) and 1 <= self.header_row <= MAX_HEADER_ROW
        ):
            raise refusal("header_row", f"a row's number, counted from 1, up to {MAX_HEADER_ROW:,}")
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise refusal("encoding", 'an encoding, such as "utf-8", "cp1252" or "utf-16"') from None
        object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)


@dataclass(frozen=True)
class Database:
    """A table or a query behind a URL, a DB-API connection, a DuckDB file or a Spark session."""

    connection: Any = field(repr=False)  # a URL may hold a password
    _: KW_ONLY
    table: str | None = None
    query: str | None = None
    timeout: float | None = None  # seconds that one query may take
    dialect: str | None = None  # where the URL or the connection's driver does not tell

    def __post_init__(self) -> None:
        if bool(self.table) == bool(self.query):
            raise InputError(worded("a database needs either `table` or `query`, and not both."))
        if self.timeout is not None and not self.timeout > 0:
            raise InputError(
                Option("timeout"), f" is a number of seconds above 0, not {self.timeout}.", field="timeout"
            )


class Frame(Protocol):
    """A pandas, Polars, Arrow or Spark frame."""

    @property
    def columns(self) -> Any: ...


Source: TypeAlias = (
    str | os.PathLike[str] | File | Database | Frame | Sequence["Source"] | Mapping[str, "Source"]
)


def leaves(source: Source, arm: str | None = None) -> Iterator[tuple[Any, str | None]]:
    """Each file, database or frame in a source, with the arm that a mapping gave it."""
    if isinstance(source, str | os.PathLike):
        yield File(source), arm
    elif isinstance(source, Mapping | list | tuple):
        if not source:
            raise InputError("no data was given: the list of sources is empty.")
        if isinstance(source, Mapping):
            for name, item in source.items():
                if _is_column(item):
                    raise InputError(f"{name!r} holds values, not a source. Wrap the dict in a DataFrame.")
                yield from leaves(item, str(name))
        else:
            for item in source:
                yield from leaves(item, arm)
    else:
        yield source, arm


def _is_column(item: object) -> bool:
    """A dict of columns looks like a mapping of arms to lists of files, but for its numbers."""
    if isinstance(item, list | tuple):
        return any(isinstance(value, int | float) for value in item)
    return isinstance(item, int | float) or getattr(item, "ndim", None) == 1


def library(value: object) -> set[str]:
    """The packages that an object's classes come from, found without importing any."""
    return {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
