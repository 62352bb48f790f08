"""Files as a real spreadsheet program saves them, in several countries."""

import os
import subprocess
from datetime import UTC, datetime

import openpyxl
import pytest
from support.reading import read

import liftwise as lw

pytestmark = pytest.mark.libreoffice

TIMES = [datetime(2026, 3, day, 9, 30) for day in (1, 2, 13, 14)]
SPEND = [0, 1234.5, 12.25, 7]
EXPECTED = [
    ["1", "2", "3", "4"],
    ["contrôle", "contrôle", "b", "b"],
    [0, 1, 1, 1],
    SPEND,
    [time.replace(tzinfo=UTC).timestamp() * 1e6 for time in TIMES],
]
# By locale: the separator, LibreOffice's number for the encoding, and our name for it.
CSV = {
    "en_US": (",", 76, "utf-8"),
    "en_GB": ("\t", 65535, "utf-16"),
    "de_DE": (";", 1, "cp1252"),
    "fr_FR": (";", 76, "utf-8"),
    "es_ES": (",", 76, "utf-8"),
    "de_CH": ("|", 76, "utf-8"),
}


def users(path, merge):
    """With formulas that have no value yet, so that each one read is LibreOffice's own."""
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append(["Checkout test"])
    sheet.append(["User\nID", "arm", "won", "spend", "at", "half", "broken"])
    for row, (arm, spend, time) in enumerate(zip(EXPECTED[1], SPEND, TIMES, strict=True), 3):
        sheet.append([row - 2, arm, f"=D{row}>0", f"=2*F{row}", time, spend / 2, f"=1/F{row}"])
        sheet[f"D{row}"].number_format = "#,##0.00"
        sheet[f"E{row}"].number_format = "m/d/yy h:mm"  # built in, so it follows the locale
    for cells in ("A1:G1", "B3:B4", "B5:B6") if merge else ():
        sheet.merge_cells(cells)
    book.save(path)
    return path


def saved(folder, form, locale="en_US", merge=False):
    source = users(folder / "users.xlsx", merge)
    command = ["soffice", f"-env:UserInstallation={(folder / 'profile').as_uri()}", "--headless"]
    subprocess.run(
        [*command, "--convert-to", form, "--outdir", folder / "out", source],
        env=os.environ | {"LC_ALL": f"{locale}.UTF-8"},
        check=True,
        capture_output=True,
        timeout=300,
    )
    (path,) = (folder / "out").iterdir()
    return path


def check(source):
    assert read(source, id="user_id", label="arm", flag="won", number="spend", timestamp="at") == EXPECTED
    with pytest.raises(lw.InputError, match="column 'broken' has '#"):
        read(source, number="broken")


@pytest.mark.parametrize("form", ["xlsx", "xls"])
def test_workbooks(tmp_path, form):
    check(saved(tmp_path, form, merge=True))


@pytest.mark.parametrize("locale", CSV)
def test_text(tmp_path, locale):
    separator, code, encoding = CSV[locale]
    path = saved(tmp_path, f"csv:Text - txt - csv (StarCalc):{ord(separator)},34,{code}", locale)
    assert ("12,25" in path.read_text(encoding)) == (locale in ("de_DE", "fr_FR", "es_ES"))
    check(lw.File(path, encoding=encoding))


def test_opendocument_is_refused_with_the_cure(tmp_path):
    with pytest.raises(lw.InputError, match="save it as xlsx"):
        read(saved(tmp_path, "ods"), label="arm")
