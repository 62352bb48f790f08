"""What any output is made of. Describe it once; the terminal, Markdown and HTML each render it.

Every string in a block is plain text, whoever wrote it. Escaping is the renderer's job.
"""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, NamedTuple

from rich.cells import cell_len, chop_cells

from liftwise.core.messages import Spelling, spelled

Record = Mapping[str, Any]
Tone = Literal["good", "bad", "caution", "neutral"]


@dataclass(frozen=True)
class Banner:
    """The answer, in a few words, and the sentences that back it."""

    title: str
    lines: Sequence[str] = ()
    tone: Tone = "neutral"
    hints: Sequence[str] = ()  # asides, set more quietly


@dataclass(frozen=True)
class Heading:
    text: str
    note: str = ""

    @property
    def line(self) -> str:
        return f"{self.text} ({self.note})" if self.note else self.text


@dataclass(frozen=True)
class Text:
    text: str
    _: KW_ONLY
    quiet: bool = False


@dataclass(frozen=True)
class Column:
    label: str
    cells: Sequence[str]
    _: KW_ONLY
    meaning: str = ""  # shown under the table
    words: bool = False  # aligned left and free to wrap, as numbers are not
    interval: "Column | None" = None  # shown beside or under each cell
    minor: bool = False  # a narrow terminal leaves it out
    tones: Sequence[Tone] = ()  # of its cells, where they are good or bad

    @property
    def width(self) -> int:
        """Of its longest cell or interval, in characters."""
        return max(map(len, [*self.cells, *(self.interval.cells if self.interval else ())]), default=0)


class Range(NamedTuple):
    """An estimate and its interval, on a scale from -1 to 1."""

    low: float
    middle: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Ranges(Column):
    """A small plot in each row."""

    ranges: Sequence[Range | None]


@dataclass(frozen=True)
class Table:
    """The first column names the rows."""

    columns: Sequence[Column]
    title: str = ""
    _: KW_ONLY
    leads: bool = False  # it is read first, and set to be taken in at a glance

    def bare(self) -> "Table":
        """Without the meanings of its columns, where room is short."""

        def plain(column: Column) -> Column:
            return replace(column, meaning="", interval=column.interval and plain(column.interval))

        return replace(self, columns=[*map(plain, self.columns)])


@dataclass(frozen=True)
class Checks:
    """Records with a `status` and a `message`."""

    checks: Sequence[Record]


Block = Banner | Heading | Text | Table | Checks

CHECK_WORDS = {"fail": "Failed", "warn": "Note", "pass": "OK"}

# Control codes, line breaks, direction overrides, and halves of characters that cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """Spell out the characters that would act on a terminal or a page, and not show in it."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def wrap(text: str, width: int) -> list[str]:
    """Visible text as lines of at most `width` cells."""
    text = visible(text)
    if cell_len(text) <= width:
        return [text]
    # textwrap counts characters, so those that take two cells get a filler.
    filled = "".join(character + "\0" * (cell_len(character) - 1) for character in text)
    lines = textwrap.wrap(filled, width, break_on_hyphens=False)
    return [piece for line in lines for piece in chop_cells(line.replace("\0", ""), width)] or [""]


def unexplained(table: Table, explained: set[str]) -> list[Column]:
    """The columns whose meaning the reader has not met yet. Adds them to `explained`."""
    fresh = []
    for column in table.columns:
        for part in (column, column.interval):
            if part and part.meaning and part.meaning not in explained:
                explained.add(part.meaning)
                fresh.append(part)
    return fresh


def respelled(part: Any, spelling: Spelling) -> Any:
    """Any blocks, with the options that their sentences name spelled for another shell."""
    if isinstance(part, str):
        return spelled(part, spelling)
    if isinstance(part, list | tuple):
        return [respelled(each, spelling) for each in part]
    if isinstance(part, dict):
        return {key: respelled(each, spelling) for key, each in part.items()}
    if isinstance(part, Table | Column) or not hasattr(part, "__dataclass_fields__"):
        return part
    return replace(part, **respelled(vars(part), spelling))
