"""What must be known about an xlsx workbook before it is loaded, and what loading it would hide."""

import re
import zipfile
from pathlib import Path, PurePosixPath
from typing import IO
from xml.etree import ElementTree

from liftwise.core.errors import InputError

MAX_UNPACKED = 1024**3  # bytes
MAX_CELLS = 30_000_000  # in the rectangle around a sheet's values, all of which is held in memory

Faults = dict[int, dict[int, str]]  # by row from 1, then by column from 0

_FILLED_CELL = re.compile(rb' r="([A-Z]{1,9})([0-9]{1,12})"[^<>/]*>')
_ERROR = re.compile(rb'<c r="([A-Z]+)([0-9]+)"[^<>]* t="e"[^<>]*>(?:<f[^<>]*>(?:[^<]*</f>)?)?<v>([^<]*)')
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+)([0-9]+)"(?![^<>]* t="str")[^<>]*><f>([^<]*)</f>(?:<v ?/>|<v></v>)?</c>'
)


def survey(path: Path, name: str) -> dict[str, Faults]:
    """Refuse a workbook past the limits, and find each sheet's cells that would pass for empty.

    Those are errors such as #REF!, and formulas saved with no value.
    """
    if not zipfile.is_zipfile(path):
        return {}  # the old format, which cannot hold much
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
            raise InputError(
                f"{name} unpacks to more than {MAX_UNPACKED >> 30} GB, the limit. Save it as CSV."
            )
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        members = {link.get("Id"): str(PurePosixPath("/xl", link.get("Target", "")))[1:] for link in links}
        faults = {}
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            with archive.open(members[link]) as xml:
                faults[sheet.get("name", "")] = _survey_sheet(xml, name)
    return faults


def _survey_sheet(xml: IO[bytes], name: str) -> Faults:
    faults: Faults = {}
    height, width, tail = 0, 1, b""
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
        for sign, pattern, prefix in ((b't="e"', _ERROR, ""), (b"<f>", _UNCALCULATED, "=")):
            for letters, row, text in pattern.findall(block) if sign in block else ():
                faults.setdefault(int(row), {})[_column_number(letters) - 1] = prefix + text.decode()
    return faults


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
