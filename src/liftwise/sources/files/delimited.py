"""CSV and its kin. DuckDB reads a clean file where it lies, and a tidied copy of any other."""

import csv
import glob
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import TextIO

from sqlglot import exp

from liftwise.core.errors import InputError
from liftwise.sources.descriptions import File
from liftwise.sources.files.headers import HEAD_ROWS, extent, find_header, header_index, named_in
from liftwise.sources.files.text import CUT_SHORT, TOO_LONG, last_line, open_text, text_copy, undecodable
from liftwise.sources.fragments import call, sql
from liftwise.sources.parts import Column, Part, Rows, Workspace, fold, shown, text_columns

_HEAD_CHARACTERS = 1 << 19
_BATCH = 50_000  # rows copied between signs of progress
_LONGEST_LINE = 2_000_000  # bytes that DuckDB takes. It drops a far longer last line without a word
_SEPARATORS = ",;\t|"
_NOTE = re.compile(r"[^\W\d] +\S| [^\W\d]|^[`=*_-]{3,}$")  # words or a rule, not an id or a time
_DECIMAL_COMMA = re.compile(r"\W*[0-9][0-9.]*,[0-9]{1,2}\W*")


def open_delimited(path: Path, name: str, file: File, needs: Sequence[str], workspace: Workspace) -> Part:
    with open_text(path, file) as text:
        start = text.read(_HEAD_CHARACTERS)
    if "\0" in (start.rstrip("\0") or start):
        raise undecodable(name, file, ": it has NUL bytes")
    lines = list(islice(StringIO(start, newline=""), 10 * HEAD_ROWS + (file.header_row or 0)))
    marks = file.separator or [mark for mark in _SEPARATORS if mark in start] or ","
    heads = {mark: _head(lines, mark, file) for mark in marks}
    separator = max(heads, key=lambda mark: _plausibility(heads[mark], file, needs))
    head = heads[separator]
    at = find_header(head, name, file, needs)
    columns = text_columns(cell.strip() for cell in head[at])

    skipped: dict[str, int] = {}

    def records() -> Rows:
        return _records(path, name, file, separator, skipped)

    table = path
    if at or file.encoding != "utf-8":
        header_line, _ = next(islice(records(), at, None), (1, None))
        table = text_copy(path, file, workspace, skip=header_line - 1)
    _, last, is_ended = last_line(table, separator)

    def rows() -> Rows:
        return islice(records(), at + 1, None)

    def tidy() -> exp.Subquery:
        whole = rows() if is_ended else _without_a_broken_end(rows(), len(columns), skipped)
        return tidied(whole, name, columns, skipped, workspace)

    # What DuckDB would misread, rather than refuse.
    clean = not (
        _has_spaced_quotes(start, separator)  # it keeps the quotes of `a, "b"`
        or re.search("[\r\n]", "".join(head[at]))  # it takes the first line break for the file's line end
        or (len(columns) > 1 and separator not in last and _is_note(last))  # `Exported on Monday,,`
        or "\0" in last
        or len(last) > _LONGEST_LINE
    )
    return Part(
        name=name,
        columns=columns,
        relation=_read(table, separator, columns, needs) if clean else tidy(),
        tidy=tidy if clean else None,
        rows=rows,
        skipped=skipped,
        sketch=("csv", *sorted(re.sub(r"\W|0", "", "".join("".join(row) for row in head[at + 1 : at + 21])))),
        decimal_commas=separator == ";" or has_decimal_commas(head[at + 1 :]),
    )


def _has_spaced_quotes(text: str, separator: str) -> bool:
    if f'{separator} "' not in text:
        return False
    with suppress(csv.Error):  # prose inside a quoted cell does not count
        rows = csv.reader(StringIO(text, newline=""), delimiter=separator)
        return any(cell.startswith(' "') for row in rows for cell in row)
    return False


def _is_note(text: str) -> bool:
    return text.startswith("# ") or bool(_NOTE.search(text))


def has_decimal_commas(rows: Iterable[Sequence[str]]) -> bool:
    return any(_DECIMAL_COMMA.fullmatch(cell) for row in rows for cell in row if "," in cell)


def _head(lines: Sequence[str], separator: str, file: File) -> list[list[str]]:
    head: list[list[str]] = []
    with suppress(csv.Error):  # this may not be the separator
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        head.extend(islice(reader, HEAD_ROWS + (file.header_row or 0)))
    return head


def _plausibility(head: Sequence[Sequence[str]], file: File, needs: Sequence[str]) -> tuple[int, int, int]:
    """How much the rows, split at some separator, look like a table with the needed columns."""
    at = header_index(head, file, needs)
    header = head[at] if at < len(head) else ()
    regular = sum(len(row) == len(header) > 1 for row in head[at:])
    return named_in(header, needs), regular, len(header)


def _records(path: Path, name: str, file: File, separator: str, skipped: dict[str, int]) -> Rows:
    with open_text(path, file) as text:
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except UnicodeError:
            raise undecodable(name, file) from None
        except csv.Error as error:
            is_long = "limit" in str(error)
            if (is_long or "end of data" in str(error)) and reader.line_num == line > 1 and _is_spent(text):
                skipped[TOO_LONG if is_long else CUT_SHORT] = 1
                yield line, []  # so that the row before it is not taken for the last
                return
            fault = f"a cell is longer than {csv.field_size_limit():,} characters, or " * is_long
            raise InputError(
                f"{name}, row {line}: {fault}a quoted cell is not closed properly. "
                'Write a " inside one as "".'
            ) from None


def _is_spent(text: TextIO) -> bool:
    return not any(line.strip() for line in text)


def _without_a_broken_end(rows: Rows, width: int, skipped: dict[str, int]) -> Rows:
    """Of a file with no last line end. Its last row is whole if it is as wide as some row before it."""
    narrowest, worded, last = width, False, next(rows, None)
    if last is None:
        return
    for row in rows:
        if not _is_lone_note(cells := last[1]):
            narrowest, worded = min(narrowest, len(cells)), worded or (" " in cells[0] and _is_note(cells[0]))
        yield last
        last = row
    cells = last[1]
    is_data = extent(cells) and (worded or not _is_lone_note(cells))  # "New pa" may have been "New page"
    if (is_data and len(cells) < narrowest) or "\0" in "".join(cells):
        skipped[CUT_SHORT] = 1
    elif extent(cells) > width:
        skipped[TOO_LONG] = 1
    else:
        yield last


def _is_lone_note(cells: Sequence[str]) -> bool:
    return not extent(cells) or (len(cells) == 1 and _is_note(cells[0]))


def tidied(
    rows: Rows, name: str, columns: Sequence[Column], skipped: dict[str, int], workspace: Workspace
) -> exp.Subquery:
    """A clean copy of the rows of data. The others are counted in `skipped`."""
    left_out: Counter[str] = Counter()
    copy, data = workspace.new_file(), _data(rows, name, [column.name for column in columns], left_out)
    try:
        with copy.open("w", encoding="utf-8", newline="") as out:
            writer = csv.writer(out)
            writer.writerow(range(len(columns)))
            while batch := list(islice(data, _BATCH)):
                writer.writerows(batch)
                if len(batch) == _BATCH:
                    workspace.tick()
    except OSError as error:
        raise InputError(f"{name} cannot be copied to the temporary folder: {error.strerror}.") from None
    if last_line(copy)[1][_LONGEST_LINE:]:
        raise InputError(f"{name} ends with a row of more than {_LONGEST_LINE:,} characters, the limit.")
    skipped.update(+left_out)
    return exp.Subquery(this=exp.select("*").from_(_read_csv(copy, ",", columns), copy=False))


def _data(rows: Rows, name: str, header: Sequence[str], left_out: Counter[str]) -> Iterator[list[str]]:
    """Each row as wide as the header, without blank rows, comments, repeated headers and closing notes."""
    width, names = len(header), list(map(fold, header))
    notes: list[list[str]] = []  # held back: they are data after all if more data follows
    worded = False  # rows of data open with words too, so a lone "New page" may be one with empty cells
    for line, cells in rows:
        if not cells and width > 1:  # an empty line is no row
            continue
        if len(cells) != width:
            if (count := extent(cells)) > width:
                raise InputError(
                    f"{name}, row {line} has {count} cells but the header has {width}: it ends with "
                    f"{shown(cells[count - 1])}. Put quotes around any cell that holds the separator."
                )
            cells = (cells + [""] * width)[:width]
        filled = width if cells[-1].strip() else extent(cells)
        if not filled or (filled == 1 < width and cells[0].startswith("# ")):
            left_out["note" if filled else "blank"] += 1
        elif filled == 1 < width and not worded and _NOTE.search(cells[0]):
            notes.append(cells)
        elif cells[-1].strip(" \ufeff") == header[-1] and list(map(fold, cells)) == names:
            left_out["repeated header"] += 1
        else:
            if notes:
                yield from notes
                notes.clear()
            worded = worded or (" " in cells[0] and bool(_NOTE.search(cells[0])))
            yield cells
    left_out["note"] += len(notes)


def text_types(columns: Sequence[Column]) -> exp.Expr:
    fields = [
        exp.PropertyEQ(this=exp.Literal.string(column.stored), expression=exp.Literal.string("VARCHAR"))
        for column in columns
    ]
    return exp.Struct(expressions=fields)


def _read_csv(path: Path, separator: str, columns: Sequence[Column]) -> exp.Table:
    """Every cell as text: a type guessed from the first rows would round 12.5 in a later one."""
    return call(
        "read_csv",
        glob.escape(str(path)),
        columns=text_types(columns),
        delim=separator,
        quote='"',
        escape='"',
        header=True,
        auto_detect=False,
        compression="none",
        hive_partitioning=False,
    )


def _read(path: Path, separator: str, columns: Sequence[Column], needs: Sequence[str]) -> exp.Subquery:
    """The file as it lies. A row that may be blank, or a repeated header, calls for a tidied copy."""
    wanted = set(map(fold, needs))
    parsed = [  # a column that is not named is not parsed
        column for at, column in enumerate(columns) if not at or not wanted or fold(column.name) in wanted
    ]
    cells = [exp.column(column.stored, quoted=True) for column in parsed]
    is_data = sql(
        "CASE WHEN y = y_name AND ENDS_WITH(COALESCE(x, ''), x_name) THEN ERROR(untidy || filename)"
        " WHEN x >= '!' THEN TRUE WHEN TRIM(cells) <> '' THEN TRUE ELSE ERROR(untidy || filename) END",
        x=cells[0],
        x_name=parsed[0].name,
        y=cells[-1],
        y_name=parsed[-1].name,
        cells=exp.Anonymous(this="CONCAT", expressions=cells),
        untidy="CSV row that is not data in ",
    )
    return exp.Subquery(
        this=exp.select("*").from_(_read_csv(path, separator, columns), copy=False).where(is_data)
    )
