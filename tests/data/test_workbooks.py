"""Merged cells, formulas and several sheets."""

import openpyxl
import pandas as pd
import pytest
import xlsxwriter
import xlwt
from support.reading import read, read_with_skipped

import liftwise as lw

USERS = pd.DataFrame(
    {"arm": list("aaabbb"), "week": [1, 1, 2, 1, 2, 2], "id": range(6), "spend": [0, 2.5, 0, 4, 0, 1]}
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


def merged(path, rows, *ranges):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in ranges:
        book.active.merge_cells(cells)
    book.save(path)
    return path


@pytest.mark.parametrize("corner", [{}, {"startrow": 2, "startcol": 1}])
def test_a_pandas_index_reads_as_it_appears(path, corner):
    USERS.set_index(["arm", "week", "id"]).to_excel(path, **corner)
    assert read(path, label="arm", id="week", number="spend") == [
        list("aaabbb"),
        list("112122"),
        [0, 2.5, 0, 4, 0, 1],
    ]


@pytest.mark.parametrize("keys", [["arm"], ["arm", "week"]])
def test_a_pandas_header_of_two_levels(path, keys):
    totals = USERS.groupby(keys).agg({"spend": ["sum", "max"], "id": ["count"]})
    totals.to_excel(path)
    arms = list(totals.index.get_level_values("arm"))
    assert read(path, label="arm", number="spend_sum") == [arms, list(totals["spend", "sum"])]
    assert read(path, number="count") == list(totals["id", "count"])


def test_a_header_of_two_rows_between_a_title_and_a_note(path):
    rows = [
        ["Checkout test"],
        ["Arm", "Phone", None, "Desktop"],
        [None, "Visitors", "Buyers", "Visitors", "Orders"],
        ["a", 10, 1, 30, 3],
        ["b", 20, 2, 40, 4],
        ["Exported on Monday"],
    ]
    merged(path, rows, "A1:E1", "A2:A3", "B2:C2", "D2:E2", "A6:E6")
    assert read_with_skipped(path, "arm", "desktop visitors", "buyers") == (
        [("a", "30", "1"), ("b", "40", "2")],
        {"note": 1},
    )
    with pytest.raises(lw.InputError, match="2 columns named 'visitors'"):
        read(path, label="arm", number="visitors")


def test_cells_merged_only_to_be_wide_or_tall_count_once(path):
    rows = [["arm", None, "spend"], ["a", None, 0], [], ["b", None, 2]]
    merged(path, rows, "A1:B1", "A2:B3", "C2:C3", "A4:B4")
    assert read(path, label="arm", number="spend") == [["a", "b"], [0, 2]]


def test_rows_under_a_label_count_with_no_value_of_their_own(path):
    merged(path, [["arm", "spend"], ["a", None], [None, 1], ["b", 2]], "A2:A3", "A4:A6")
    assert read(path, label="arm", number="spend") == [list("aabbb"), [None, 1, 2, None, None]]


def test_a_label_merged_across(path):
    merged(path, [["page", "arm", "n"], ["home", "a", 1], ["all", None, 1]], "A3:B3")
    assert read(path, label="arm") == ["a", "all"]


def test_a_merged_amount_is_not_guessed_at(path):
    merged(path, [["arm", "id", "spend"], ["a", 1, 100], ["a", 2], ["b", 3, 5]], "C2:C3")
    with pytest.raises(lw.InputError, match="row 3: column 'spend' has a number in a merged cell"):
        read(path, number="spend")


def with_formulas(path, *values):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["price", "spend"])
        for row, value in enumerate(values, 1):
            sheet.write(row, 0, row - 1)
            sheet.write_formula(row, 1, f"=2*A{row + 1}", None, value)
    return path


@pytest.mark.parametrize("role", ["number", "label", "id", "flag"])
@pytest.mark.parametrize("saved", [0, ""])
def test_formulas_that_were_never_calculated_stop(path, role, saved):
    with pytest.raises(lw.InputError, match=r"row 2: column 'spend' has '=2\*A2', a formula that was never"):
        read(with_formulas(path, saved, saved, saved), **{role: "spend"})
    assert read(path, number="price") == [0, 1, 2]


def test_formulas_that_were_never_calculated_stop_in_the_old_format(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for at, row in enumerate([["spend", "none"], [xlwt.Formula("1+1"), ""], [xlwt.Formula("1+2"), ""]]):
        sheet.write(at, 0, row[0]), sheet.write(at, 1, row[1])
    book.save(tmp_path / "book.xls")
    with pytest.raises(lw.InputError, match=r"row 2: column 'spend' .* never calculated"):
        read(tmp_path / "book.xls", number="spend")
    assert read(tmp_path / "book.xls", number="none") == [None, None]


def test_formulas_saved_with_their_values_are_read(path):
    assert read(with_formulas(path, 0, 2, 4), number="spend") == [0, 2, 4]


def test_two_of_three_sheets(path):
    with pd.ExcelWriter(path) as book:
        for name, ids in {"March": [1], "Pilot": [2], "April": [3]}.items():
            pd.DataFrame({"id": ids}).to_excel(book, sheet_name=name, index=False)
    assert read(lw.File(path, sheet=["March", "april"]), number="id") == [1, 3]
    with pytest.raises(lw.InputError, match="no sheet 'May'"):
        read(lw.File(path, sheet=["March", "May"]), number="id")
    with pytest.raises(lw.InputError, match="more than once"):
        read(lw.File(path, sheet=["March", "march"]), number="id")


EXPERIMENT = """
format = 1
name = "checkout"

[exposures]
source = "book.xlsx"
read = { sheet = ["Old", "New"] }
unit = "id"
arm = "arm"
time = "at"

[events]
source = "book.xlsx"
read = { sheet = "Orders" }
unit = "id"
time = "at"

[[metrics]]
kind = "revenue"
column = "spend"

[[versions]]
start = 2026-03-01
split = { a = 50, b = 50 }
"""


def test_events_on_another_sheet(path):
    seen = USERS[["id", "arm"]].assign(at="2026-03-01 09:00:00")
    with pd.ExcelWriter(path) as book:
        sheets = {"Old": seen[:2], "New": seen[2:], "Orders": USERS.assign(at="2026-03-02 09:00:00")}
        for name, rows in sheets.items():
            rows.to_excel(book, sheet_name=name, index=False)
    path.with_name("checkout.toml").write_text(EXPERIMENT)
    from_python = lw.analyze(
        lw.File(path, sheet=["Old", "New"]),
        arm="arm",
        unit="id",
        time="at",
        events=lw.Events(lw.File(path, sheet="Orders"), unit="id", time="at"),
        metrics=[lw.Revenue("spend")],
    )
    for analysis in (from_python, lw.Experiment.load(path.with_name("checkout.toml")).analyze()):
        assert list(analysis["spend"].totals.units) == [3, 3]
        assert list(analysis["spend"].totals.revenue) == pytest.approx([2.5, 5])
