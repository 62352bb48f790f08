"""Excel workbooks: each sheet is copied as text, so that it is read by the same rules as a CSV file."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from xml.etree.ElementTree import ParseError

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from liftwise.core.errors import InputError
from liftwise.core.messages import Message, Option
from liftwise.sources.descriptions import File
from liftwise.sources.files.delimited import has_decimal_commas, tidied
from liftwise.sources.files.headers import HEAD_ROWS, find_header, named_in
from liftwise.sources.files.merged import Cells, Merge, filled, header
from liftwise.sources.files.sheet_survey import MAX_CELLS, Formulas, survey
from liftwise.sources.parts import Part, Rows, Workspace, fold, listed, shown, text_columns


@dataclass(frozen=True)
class _Sheet:
    title: str
    name: str  # for messages
    cells: Callable[[], Iterator[Cells]]  # as they are stored
    head: list[Cells]
    names: Cells
    header_rows: int  # above the data
    merges: list[Merge]
    uncalculated: Formulas  # by position in a row of `cells`


def open_workbook(
    path: Path, name: str, file: File, needs: Sequence[str], workspace: Workspace
) -> list[Part]:
    try:
        formulas = survey(path, name)
        with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            sheets = [
                _sheet(cells, formulas.get(title), name, file, needs)
                for title in _titles(book, name, file.sheet)
                if (cells := book.get_sheet_by_name(title, load_merged_cells=True)).height
            ]
    except (CalamineError, zipfile.BadZipFile, zlib.error, KeyError, ParseError) as error:
        raise InputError(f"{name} cannot be read as a workbook: {error}.") from None
    return [_part(sheet, needs, workspace) for sheet in _choose(sheets, name, file, needs)]


def _titles(book: CalamineWorkbook, name: str, wanted: str | Sequence[str] | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None or wanted == "*":
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    titles = [sheet.name for sheet in sheets]

    def find(given: str) -> str:
        found = [given] if given in titles else [title for title in titles if fold(title) == fold(given)]
        if not found:
            raise InputError(
                f"{name} has no sheet {given!r}. Its sheets are {listed(titles)}.", field="sheet"
            )
        return found[0]

    return [find(str(given)) for given in (wanted if isinstance(wanted, tuple) else [wanted])]


def _sheet(
    sheet: CalamineSheet, formulas: Formulas | None, book: str, file: File, needs: Sequence[str]
) -> _Sheet:
    mark = file.decimal or "."

    def text(value: object) -> str:
        if not isinstance(value, float):
            if isinstance(value, CellError):
                return value.value
            return str(value).upper() if isinstance(value, bool) else str(value)
        if value.is_integer():  # past 15 digits Excel has rounded it, which matters if it is an id
            return str(int(value)) if abs(value) < 1e15 else f"{value:.17e}".replace(".", mark)
        written = repr(value)
        # A number cell that holds 1.234 must never pass for text that means 1234.
        return (written + "0" if written[-4:-3] == "." else written).replace(".", mark)

    left = sheet.start[1] if sheet.start else 0  # empty columns on the left are not in the rows
    uncalculated = {
        at - left: found for at, found in (formulas or {}).items() if 0 <= at - left < sheet.width
    }
    merges = [
        Merge(range(top, bottom + 1), columns)
        for (top, first), (bottom, last) in sheet.merged_cell_ranges
        if first >= left
        and top <= bottom
        and (columns := range(first - left, min(last + 1 - left, sheet.width)))
    ]
    # Under a merged label, the last rows may have no value of their own.
    height = min(max((merge.rows.stop for merge in merges), default=0), MAX_CELLS // sheet.width, 1 << 20)

    def cells() -> Iterator[Cells]:
        empty = ([""] * sheet.width for _ in range(sheet.total_height + 1, height))
        stored: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
        for at, row in enumerate(chain(stored, empty), 1):
            texts = list(map(text, row))
            for column, found in uncalculated.items():
                texts[column] = found.get(at, texts[column])
            yield texts

    name = f"{book}, sheet {sheet.name!r}"
    head = list(islice(cells(), HEAD_ROWS + (file.header_row or 0)))
    names, last = header(head, merges, find_header(head, name, file, needs), needs)
    if formulas is None:
        uncalculated |= _without_results(sheet, last + 1)
    below = [merge for merge in merges if merge.rows.start > last]
    return _Sheet(sheet.name, name, cells, head, names, last + 1, below, uncalculated)


def _without_results(sheet: CalamineSheet, header_rows: int) -> Formulas:
    """In an xls file, empty text is a formula's result. A column of nothing else was never calculated."""
    rows = islice(sheet.iter_rows(preserve_errors=True, empty_as_none=True), header_rows, None)
    return {
        at: {row: "=" for row, value in enumerate(values, header_rows + 1) if value == ""}
        for at, values in enumerate(zip(*rows, strict=True))
        if "" in values and all(value in ("", None) for value in values)
    }


def _choose(sheets: list[_Sheet], name: str, file: File, needs: Sequence[str]) -> list[_Sheet]:
    """The sheets with the needed columns. Several only on request: one may be a copy of another."""
    if not sheets:
        raise InputError(f"{name} has no rows{f' in sheet {file.sheet!r}' if file.sheet else ''}.")
    if isinstance(file.sheet, tuple):
        return sheets
    scores = [named_in(sheet.names, needs) for sheet in sheets]
    if file.sheet == "*" or "sheet" in map(fold, needs):
        return [sheet for sheet, score in zip(sheets, scores, strict=True) if score or not max(scores)]
    best = [sheet for sheet, score in zip(sheets, scores, strict=True) if score == max(scores)]
    if not max(scores):  # no column to go by: the largest table, whose columns an error will then list
        return [max(best, key=lambda sheet: len(sheet.head) * len(sheet.names))]
    if len(best) > 1:
        one, every, as_arms = Option("sheet", best[0].title), Option("sheet", "*"), Option("arm", "sheet")
        cause = f"{name} has these columns in several sheets: {listed([sheet.title for sheet in best])}. "
        cure = Message("Choose one or several, as with ", one, ", or all with ", every)
        raise InputError(cause, cure, ". If each sheet is an arm, give ", as_arms, ".", field="sheet")
    return best


def _part(sheet: _Sheet, needs: Sequence[str], workspace: Workspace) -> Part:
    columns, wanted = text_columns(cell.strip() for cell in sheet.names), set(map(fold, needs))
    for at, found in sheet.uncalculated.items():
        below = sorted(row for row in found if row > sheet.header_rows)
        # A lone one may be a total, which a filter can leave out. Its text is refused if it is reached.
        if len(below) > 1 and fold(columns[at].name) in wanted:
            raise InputError(
                f"{sheet.name}, row {below[0]}: column {columns[at].name!r} has "
                f"{shown(found[below[0]])}, a formula that was never calculated. "
                "Recalculate the workbook in a spreadsheet program, and save it."
            )
    # The cells that repeat a merged value, in each merge's last row.
    repeats: dict[int, list[range]] = {}
    for merge in sheet.merges:
        repeats.setdefault(merge.rows[-1] + 1, []).append(merge.columns[len(merge.rows) == 1 :])
    merged: dict[str, int] = {}

    def rows() -> Rows:
        cells = sheet.cells()
        if sheet.merges:
            cells = filled(cells, sheet.merges, sum(bool(column.name) for column in columns))
        for number, row in islice(enumerate(cells, 1), sheet.header_rows, None):
            for at in chain(*repeats[number]) if number in repeats else ():
                if re.search("[1-9]", row[at]):
                    merged.setdefault(columns[at].stored, number)
            yield number, row

    skipped: dict[str, int] = {}
    return Part(
        name=sheet.name,
        relation=tidied(rows(), sheet.name, columns, skipped, workspace),
        columns=columns,
        extras={"sheet": sheet.title},
        rows=rows,
        skipped=skipped,
        merged=merged,
        decimal_commas=has_decimal_commas(sheet.head),
    )
