"""What must be known about an xlsx workbook before it is loaded, and what loading it would hide."""

import re
import zipfile
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import IO
from xml.etree import ElementTree

from liftwise.core.errors import InputError

MAX_UNPACKED = 1024**3  # bytes
MAX_CELLS = 30_000_000  # in the rectangle around a sheet's values, all of which is held in memory

Formulas = dict[int, dict[int, str]]  # by column from 0, then by row from 1

_FILLED_CELL = re.compile(rb' r="([A-Z]{1,9})([0-9]{1,12})"[^<>/]*>')
_FORMULA = re.compile(
    rb' r="([A-Z]{1,3})([0-9]{1,7})"([^<>/]*)>\s*<(?:\w+:)?f\b[^<>]*?(?:/>|>([^<]*)</(?:\w+:)?f>)\s*'
    rb"(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v>([^<]*)</(?:\w+:)?v>)?\s*</"
)


def survey(path: Path, name: str) -> dict[str, Formulas]:
    """Refuse a workbook past the limits, and find each sheet's formulas that were never calculated."""
    if not zipfile.is_zipfile(path):
        return {}  # the old format, which cannot hold much
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
            raise InputError(
                f"{name} unpacks to more than {MAX_UNPACKED >> 30} GB, the limit. Save it as CSV."
            )
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        members = {link.get("Id"): str(PurePosixPath("/xl", link.get("Target", "")))[1:] for link in links}
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        is_pending = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
        formulas = {}
        for sheet in book.iterfind(".//{*}sheet"):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            with archive.open(members[link]) as xml:
                formulas[sheet.get("name", "")] = _survey_sheet(xml, name, is_pending)
    return formulas


def _survey_sheet(xml: IO[bytes], name: str, is_pending: bool) -> Formulas:
    """A writer that leaves the sums to the spreadsheet saves no value, or says so and saves 0 in each."""
    empty: Formulas = defaultdict(dict)
    zero: Formulas = defaultdict(dict)
    height, width, tail, calculated = 0, 1, b"", set()
    while block := xml.read(1 << 20):
        block, tail = tail + block, block[-10_000:]  # a cell may lie across two blocks
        # One value in the farthest cell makes a file of a few kilobytes take all memory.
        if filled := _FILLED_CELL.findall(block):
            height = max(height, *(int(row) for _, row in filled))
            width = max(width, *map(_column_number, {letters for letters, _ in filled}))
        if height * width > MAX_CELLS:
            raise InputError(
                f"{name} has a sheet that spans more than {MAX_CELLS:,} cells, the limit. "
                "Delete any stray cells far from the data, or save it as CSV."
            )
        has_formulas = b"<f" in block or b":f" in block
        for letters, row, attributes, formula, value in _FORMULA.findall(block) if has_formulas else ():
            column = _column_number(letters) - 1
            if not value and b't="str"' not in attributes:  # text may well be empty
                empty[column][int(row)] = f"={formula.decode()}"
            elif is_pending and value in (b"", b"0"):
                zero[column][int(row)] = f"={formula.decode()}"
            else:
                calculated.add(column)
    for column in zero.keys() - calculated:
        empty[column] |= zero[column]
    return empty


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
