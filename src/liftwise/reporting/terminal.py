"""Blocks as text for a terminal. Laid out here because Rich's tables take seconds for 5,000 rows."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from math import copysign

from rich.cells import cell_len

from liftwise.core.messages import Option
from liftwise.reporting import blocks, outline
from liftwise.reporting.blocks import CHECK_WORDS, Block, Column, Range, Ranges, Record, visible, wrap

_CODES = {"bold": "1", "quiet": "2", "neutral": "1", "good": "1;32", "bad": "1;31", "caution": "1;33"}
_CHECK_STYLES = {"fail": "bad", "warn": "caution", "pass": "quiet"}
_GAP = 2
_REACH = 5  # cells of a small plot on each side of zero
_NARROWEST_WORDS = 14  # names wrap down to this width; past it, the table is split

Paint = Callable[[str, str], str]


def to_text(records: Sequence[Record], *, width: int = 80, colour: bool = False, full: bool = False) -> str:
    """One test, or many at a line each. There is no final newline."""
    return render(blocks.respelled(outline.brief(records, full=full), _in_python), width=width, colour=colour)


def window_width() -> int:
    """Or 100, for a pipe."""
    return shutil.get_terminal_size((100, 24)).columns


def _in_python(option: Option) -> str:
    return f"to_text({option})" if option == outline.FULL else str(option)


def render(parts: Iterable[Block], *, width: int = 80, colour: bool = False) -> str:
    def paint(text: str, style: str) -> str:
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if colour else text

    width = max(width, 40)
    explained: set[str] = set()
    lines: list[str] = []
    for block in parts:
        lines += _lines(block, width, paint)
        if isinstance(block, blocks.Table):
            for column in blocks.unexplained(block, explained):
                note = wrap(f"{column.label}: {column.meaning}", width - 4)
                lines += [paint(("    " if at else "  ") + line, "quiet") for at, line in enumerate(note)]
        if not isinstance(block, blocks.Heading):
            lines.append("")
    return "\n".join(lines).rstrip("\n")


def _lines(block: Block, width: int, paint: Paint) -> Iterator[str]:
    prose = min(width, 100)
    match block:
        case blocks.Banner(title, sentences, tone, hints):
            yield from (paint(line, tone) for line in wrap(title, prose))
            yield from (line for sentence in sentences for line in wrap(sentence, prose))
            yield from (paint(line, "quiet") for hint in hints for line in wrap(hint, prose))
        case blocks.Heading():
            heading = wrap(block.line, prose)
            yield from (paint(line, "bold") for line in heading)
            yield paint("=" * max(map(cell_len, heading)), "quiet")
        case blocks.Text(text, quiet=quiet):
            yield from (paint(line, "quiet") if quiet else line for line in wrap(text, prose))
        case blocks.Checks(checks):
            for check in checks:
                word = paint(f"{CHECK_WORDS[check['status']]:<8}", _CHECK_STYLES[check["status"]])
                for at, line in enumerate(wrap(check["message"], prose - 8)):
                    yield (" " * 8 if at else word) + line
        case blocks.Table(columns, title):
            if title:
                yield from (paint(line, "bold") for line in wrap(title, prose))
            yield from _table(columns, width, paint)


def _table(described: Sequence[Column], width: int, paint: Paint) -> Iterator[str]:
    """Fit by leaving out minor columns, then wrapping names, then carrying on in a second table."""
    columns = [
        replace(part, cells=_cells(part))
        for column in described
        for part in (column, column.interval)
        if part and (part is column or any(part.cells))
    ]
    if _span([_natural(column) for column in columns]) > width:
        narrowest = _span([_narrowest(column) for column in columns])
        # A plot is worth wrapping names for.
        columns = [each for each in columns if not each.minor or (each.tones and narrowest <= width)]
    while True:
        shown = len(columns)
        while shown > 2 and _span([_narrowest(column) for column in columns[:shown]]) > width:
            shown -= 1
        yield from _grid(columns[:shown], width, paint)
        if shown == len(columns):
            return
        columns = [columns[0], *columns[shown:]]
        yield ""


def _grid(columns: Sequence[Column], width: int, paint: Paint) -> Iterator[str]:
    widths = [_natural(column) for column in columns]
    roomy = [max(size, cell_len(column.label)) for size, column in zip(widths, columns, strict=True)]
    widths = roomy if _span(roomy) <= width else widths
    floors = [_narrowest(column) for column in columns]
    for _ in range(min(_span(widths) - width, sum(widths) - sum(floors))):
        widths[max(range(len(widths)), key=lambda at: widths[at] - floors[at])] -= 1

    def line(cells: Iterable[str], row: int | None = None) -> str:
        padded = []
        for cell, size, column in zip(cells, widths, columns, strict=True):
            room = " " * (size - cell_len(cell))
            tone = column.tones[row] if cell and column.tones and row is not None else "neutral"
            shown = cell if tone == "neutral" else paint(cell, tone)
            padded.append(shown + room if column.words else room + shown)
        return (" " * _GAP).join(padded).rstrip()

    labels = [wrap(column.label, size)[::-1] for column, size in zip(columns, widths, strict=True)]
    yield from reversed([paint(line(cells), "bold") for cells in zip_longest(*labels, fillvalue="")])
    yield paint(line("-" * size for size in widths), "quiet")
    for number, row in enumerate(zip(*(column.cells for column in columns), strict=True)):
        yield from (line(cells, number) for cells in zip_longest(*map(wrap, row, widths), fillvalue=""))


def _cells(column: Column) -> list[str]:
    return [*map(_plot, column.ranges)] if isinstance(column, Ranges) else [*map(visible, column.cells)]


def _plot(ends: Range | None) -> str:
    """As in "     | -o-". The bar at zero is a cross where the interval holds it."""
    if ends is None:
        return ""
    low, middle, high = (int(copysign(max(round(abs(end) * _REACH), end != 0), end)) for end in ends)
    marks = dict.fromkeys(range(low, high + 1), "-") | {0: "+" if low <= 0 <= high else "|", middle: "o"}
    return "".join(marks.get(at, " ") for at in range(-_REACH, _REACH + 1))


def _natural(column: Column) -> int:
    """The width that holds every cell on one line, and the label on two."""
    words = visible(column.label).split(" ")
    breaks = ((" ".join(words[:at]), " ".join(words[at:])) for at in range(len(words)))
    label = min(max(map(cell_len, lines)) for lines in breaks)
    return max(label, *map(cell_len, column.cells), 1)


def _narrowest(column: Column) -> int:
    return min(_natural(column), _NARROWEST_WORDS) if column.words else _natural(column)


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)
