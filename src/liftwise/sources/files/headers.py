"""Which row of a text file or a sheet names the columns."""

from collections.abc import Sequence
from statistics import multimode

from liftwise.core.errors import InputError
from liftwise.sources.descriptions import File
from liftwise.sources.parts import fold

HEAD_ROWS = 100  # in which the header is looked for


def named_in(row: Sequence[str], needs: Sequence[str]) -> int:
    """How many of the needed columns this row names."""
    return len(set(map(fold, needs)) & set(map(fold, row)))


def find_header(head: Sequence[Sequence[str]], name: str, file: File, needs: Sequence[str]) -> int:
    """The index of the row that names the columns, under any title, notes and blank rows."""
    at = header_index(head, file, needs)
    if at >= len(head) or not extent(head[at]):
        if file.header_row:
            raise InputError(f"{name} has no header on row {file.header_row}.", field="header_row")
        raise InputError(f"{name} has no header or rows.")
    return at


def header_index(head: Sequence[Sequence[str]], file: File, needs: Sequence[str]) -> int:
    if file.header_row:
        return file.header_row - 1
    extents = [extent(row) for row in head]
    usual = max(multimode(filter(None, extents)), default=0)
    # The most needed names, then as wide as the rows of data, then the first.
    return max(
        range(len(head)),
        key=lambda at: (named_in(head[at], needs), min(extents[at], usual), -at),
        default=0,
    )


def extent(row: Sequence[str]) -> int:
    """The position of the last cell that holds something."""
    return next((at for at in range(len(row), 0, -1) if row[at - 1].strip()), 0)
