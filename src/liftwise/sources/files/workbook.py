"""Excel workbooks: each sheet is copied as text, so that it is read by the same rules as a CSV file."""

import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from liftwise.core.errors import InputError
from liftwise.core.messages import Option
from liftwise.sources.descriptions import File
from liftwise.sources.files.delimited import HEAD_ROWS, find_header, has_decimal_commas, named_in, tidied
from liftwise.sources.files.sheet_survey import Faults, survey
from liftwise.sources.parts import Part, Rows, Workspace, fold, listed, text_columns


@dataclass(frozen=True)
class _Sheet:
    title: str
    name: str  # for messages
    rows: Callable[[], Rows]
    head: list[list[str]]
    header_at: int


def open_workbook(
    path: Path, name: str, file: File, needs: Sequence[str], workspace: Workspace
) -> list[Part]:
    try:
        faults = survey(path, name)
        with (
            path.open("rb") as stream,
            CalamineWorkbook.from_filelike(stream) as book,
        ):
            sheets = [
                _sheet(cells, faults.get(title, {}), name, file, needs)
                for title in _titles(book, name, file.sheet)
                if (cells := book.get_sheet_by_name(title, load_merged_cells=False)).height
            ]
    except (CalamineError, zipfile.BadZipFile, zlib.error, KeyError, ParseError) as error:
        raise InputError(f"{name} cannot be read as a workbook: {error}.") from None
    return [_part(sheet, workspace) for sheet in _choose(sheets, name, file, needs)]


def _titles(book: CalamineWorkbook, name: str, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted in (None, "*"):
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    titles = [sheet.name for sheet in sheets]
    found = [title for title in titles if title == wanted] or [
        t for t in titles if fold(t) == fold(str(wanted))
    ]
    if not found:
        raise InputError(f"{name} has no sheet {wanted!r}. Its sheets are {listed(titles)}.", field="sheet")
    return found[:1]


def _sheet(cells: CalamineSheet, faults: Faults, book: str, file: File, needs: Sequence[str]) -> _Sheet:
    mark = file.decimal or "."

    def text(value: object) -> str:
        if not isinstance(value, float):
            return str(value).upper() if isinstance(value, bool) else str(value)
        if value.is_integer():  # past 15 digits Excel has rounded it, which matters if it is an id
            return str(int(value)) if abs(value) < 1e15 else f"{value:.17e}".replace(".", mark)
        written = repr(value)
        # A number cell that holds 1.234 must never pass for text that means 1234.
        return (written + "0" if written[-4:-3] == "." else written).replace(".", mark)

    def rows() -> Rows:
        left = cells.start[1] if cells.start else 0  # empty columns on the left are not in the rows
        for at, row in enumerate(cells.iter_rows(), 1):
            texts = list(map(text, row))
            for column, fault in faults.get(at, {}).items():
                if 0 <= column - left < len(texts):
                    texts[column - left] = fault
            yield at, texts

    name = f"{book}, sheet {cells.name!r}"
    head = [row for _, row in islice(rows(), HEAD_ROWS + (file.header_row or 0))]
    return _Sheet(cells.name, name, rows, head, find_header(head, name, file, needs))


def _choose(sheets: list[_Sheet], name: str, file: File, needs: Sequence[str]) -> list[_Sheet]:
    """The sheets with the needed columns. Several only on request: one may be a copy of another."""
    if not sheets:
        raise InputError(f"{name} has no rows{f' in sheet {file.sheet!r}' if file.sheet else ''}.")
    scores = [named_in(sheet.head[sheet.header_at], needs) for sheet in sheets]
    if file.sheet == "*" or "sheet" in map(fold, needs):
        return [sheet for sheet, score in zip(sheets, scores, strict=True) if score or not max(scores)]
    best = [sheet for sheet, score in zip(sheets, scores, strict=True) if score == max(scores)]
    if not max(scores):  # no column to go by: the largest table, whose columns an error will then list
        return [max(best, key=lambda sheet: len(sheet.head) * len(sheet.head[sheet.header_at]))]
    if len(best) > 1:
        raise InputError(
            f"{name} has these columns in several sheets: {listed([sheet.title for sheet in best])}. ",
            *("Choose one, as with ", Option("sheet", best[0].title), ", or all with ", Option("sheet", "*")),
            *(". If each sheet is an arm, give ", Option("arm", "sheet"), "."),
            field="sheet",
        )
    return best


def _part(sheet: _Sheet, workspace: Workspace) -> Part:
    columns = text_columns(cell.strip() for cell in sheet.head[sheet.header_at])

    def rows() -> Rows:
        return islice(sheet.rows(), sheet.header_at + 1, None)

    return Part(
        name=sheet.name,
        relation=tidied(rows(), sheet.name, columns, workspace),
        columns=columns,
        extras={"sheet": sheet.title},
        rows=rows,
        decimal_commas=has_decimal_commas(sheet.head),
    )
