"""The ways in which reading fails, some of which a slower reading can cure."""

from typing import Literal

from liftwise.core.errors import InputError

Role = Literal["id", "number", "flag", "time"]  # what a column is read as


class QueryError(InputError):
    """The engine would not run a query."""


class RefusedCellError(QueryError):
    """A query ran, and reports a cell that the strict reading of its column does not take."""

    def __init__(self, check: str, cell: str) -> None:
        super().__init__(check)
        self.cell = cell


class UntidyFileError(InputError):
    """A query met a line that the strict reading of its file does not take."""

    def __init__(self, message: str, report: str = "") -> None:
        super().__init__(message)
        self.report = report  # all that the engine said, which names the file


class StrayCellError(InputError):
    """A cell cannot be read, though it is known how the rest of its column is written."""

    def __init__(self, message: str, column: str = "", role: Role = "number") -> None:
        super().__init__(message)
        self.column, self.role = column, role


class UnreadableError(Exception):
    """A value that stops a column from being read. The table adds where it is."""

    def __init__(self, value: str, why: str) -> None:
        self.value, self.why = value, why
