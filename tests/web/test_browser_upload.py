"""Uploads, in Chromium against the real server."""

import io

import pytest
from openpyxl import Workbook
from support.web import assert_shows, eventually, users_csv

pytestmark = pytest.mark.browser


def choose(page, **files):
    """Each keyword is a file's name, with _ for its dot."""
    contents = {name: each.encode() if isinstance(each, str) else each for name, each in files.items()}
    sent = [
        {"name": name.replace("_", "."), "mimeType": "text/plain", "buffer": each}
        for name, each in contents.items()
    ]
    with page.expect_response("**/upload"):
        page.locator("#source").set_input_files(sent)
    settled(page)
    return page


def settled(page):
    page.locator("[aria-busy]").wait_for(state="detached")
    return page


def counts(page):
    """Each arm's units and conversions, as shown before the report."""
    rows = settled(page).locator("#counts table").first.locator("tbody tr").all()
    return {row.locator("th").inner_text(): row.locator("td").all_inner_texts()[:2] for row in rows}


def column(page, name):
    return page.get_by_role("group", name=f"Column {name}", exact=True)


def report(page):
    page.get_by_role("button", name="Get the report").click()
    page.locator("#result .lw-banner").wait_for()
    return " ".join(page.locator("#result").inner_text().split())


def workbook(**sheets):
    book, saved = Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def test_a_date_that_only_buyers_have_drops_nobody_unsaid(visit):
    rows = [
        f"{n},{'control' if n % 2 else 'b'},{'1,2026-03-02' if n % 20 < 2 else '0,'}" for n in range(2000)
    ]
    page = choose(visit("/upload"), users_csv="\n".join(["user_id,variant,purchased,purchase_date", *rows]))
    assert counts(page) == {"control": ["1,000", "100"], "b": ["1,000", "100"]}
    page.get_by_label("Time", exact=True).select_option("purchase_date")
    assert "no time 1,800" in " ".join(settled(page).locator("#counts").inner_text().split())


def test_rows_that_are_merged_into_units_are_counted(visit):
    rows = [f"{n % 400},{'control' if n % 2 else 'b'},{int(n < 40)}" for n in range(1000)]
    page = choose(visit("/upload"), visits_csv="\n".join(["user_id,variant,purchased", *rows]))
    assert counts(page) == {"control": ["200", "20"], "b": ["200", "20"]}
    assert "1,000 rows are merged into 400 units" in page.locator("#counts").inner_text()
    choose(page, visits_csv="\n".join(["user_id,variant,purchased", *rows[:400]]))
    assert "merged" not in page.locator("#counts").inner_text()


def test_rows_of_totals_are_told_from_their_shape(visit):
    days = [f"2026-03-{day:02};{arm};{1000 + day};{40 + day}" for day in range(1, 15) for arm in "AB"]
    page = choose(visit("/upload"), daily_csv="\n".join(["Date;Variant;Sessions;Conversions", *days]))
    assert counts(page) == {arm: ["14,105", "665"] for arm in "AB"}  # 1 + ... + 14 is 105
    assert 'as many units as "Sessions" says' in page.locator("#counts").inner_text()


def test_with_no_sign_of_an_arm_the_page_asks_or_takes_the_files(visit):
    rows = "device,converted\n" + "mobile,1\ndesktop,0\nmobile,0\n" * 20
    page = choose(visit("/upload"), all_csv=rows)
    assert "Which column says which arm" in page.locator("#arm-error").inner_text()
    assert page.locator("#counts table").count() == 0
    choose(page, old_csv=rows, new_csv=rows + "mobile,1\n")
    assert counts(page) == {"new": ["61", "21"], "old": ["60", "20"]}


def test_a_header_with_a_line_break_can_decide(visit):
    rows = [[("control", "b")[n % 2], int(n % 10 < 2), int(n % 8 in (0, 1, 3))] for n in range(800)]
    page = choose(
        visit("/upload"), book_xlsx=workbook(data=[["Test\ngroup", "converted", "Signed\nup"], *rows])
    )
    column(page, "Signed up").get_by_label("Use as").select_option("binary")
    column(page, "Signed up").get_by_label("Decides the test").check()
    assert counts(page) == {"control": ["400", "100"], "b": ["400", "200"]}
    assert report(page).startswith("Ship b")


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({"chart_png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"}, "chart.png is an image, not a table"),
        ({"plan_pdf": b"%PDF-1.7\n%\xe2\xe3\n1 0 obj"}, "plan.pdf is a PDF, not a table"),
        ({"a_csv": "x,y\n1,2\n", "b_csv": "p,q\n3,4\n"}, "a.csv and b.csv have no column in common"),
    ],
)
def test_what_is_no_table_is_said_to_be_none(visit, files, says):
    assert says in choose(visit("/upload"), **files).locator("#source-error").inner_text()


def test_choices_outlast_a_newer_copy_and_going_back_but_the_encoding_does_not(visit):
    def copy(units):
        return users_csv(units).replace("control", "témoin")

    def choices():
        names = ("margin-revenue", "traffic", "control", "use-country", "encoding")
        return [page.locator(f"#{name}").input_value() for name in names]

    page = choose(visit("/upload"), users_csv=copy(400).encode("cp1252"))
    assert "under “Encoding”" in page.locator("#form").inner_text()
    page.get_by_text("How to read it").evaluate("summary => summary.parentNode.open = true")
    page.locator("#encoding").fill("cp1252")
    page.locator("#control").fill("témoin")
    page.locator("#margin-revenue").fill("5%")
    page.locator("#use-country").select_option("by")
    page.get_by_text("What is at stake").click()
    page.locator("#traffic").fill("50000")
    page.locator("#value").fill("3")
    assert counts(page)["témoin"][0] == "200"
    choose(page, users_csv=copy(600))
    assert (choices(), counts(page)["témoin"][0]) == (["5%", "50000", "témoin", "by", ""], "300")
    page.get_by_role("link", name="Planner").click()
    page.locator("#baseline").wait_for()
    page.go_back()
    page.get_by_text("Your choices are kept").first.wait_for()
    choose(page, users_csv=copy(800))
    assert (choices(), counts(page)["témoin"][0]) == (["5%", "50000", "témoin", "by", ""], "400")
    choose(page, users_csv=copy(800).replace("revenue", "x", 1))
    assert "no such column: revenue" in page.locator("#choices").inner_text()


def test_a_filter_dates_and_a_cap_have_fields(visit, served):
    page = choose(visit("/upload"), users_csv=users_csv())
    page.get_by_text("Which rows count").click()
    page.locator("#where").fill("country = 'UK'")
    page.locator("#start").fill("2026-03-02")
    page.locator("#end").fill("2026-03-03")
    column(page, "revenue").get_by_label("Decides the test").check()
    column(page, "revenue").get_by_text("More options").click()
    column(page, "revenue").get_by_label("Cap", exact=True).fill("99%")
    kept = [
        line for line in users_csv().splitlines() if ",b,2026-03-02,UK" in line or ",b,2026-03-03,UK" in line
    ]
    assert counts(page)["b"][0] == str(len(kept))
    assert "before cap" in report(page)


def test_a_sheet_can_be_named_and_sheets_can_be_the_arms(visit):
    sheets = {
        name: [["converted", "n2"], *([int(n < size), n] for n in range(50))]
        for name, size in [("old", 5), ("new", 9)]
    }
    page = choose(visit("/upload"), book_xlsx=workbook(**sheets))
    page.get_by_text("How to read it").evaluate("summary => summary.parentNode.open = true")
    page.get_by_label("Sheet", exact=True).fill("*")
    assert counts(page) == {"new": ["50", "9"], "old": ["50", "5"]}


@pytest.mark.public_data
def test_an_upload_of_hillstrom(visit, public_data, temporary_files):
    page, path = visit("/upload"), public_data / "hillstrom.csv"
    page.locator("#source").set_input_files(path)
    assert page.get_by_label("Arm", exact=True).input_value() == "segment"
    page.get_by_label("Control").fill("No E-Mail")
    page.get_by_role("button", name="Get the report").click()
    words = ("--binary", "conversion", "--binary", "visit", "--revenue", "spend")
    assert_shows(page, "analyze", path, "--arm", "segment", "--control", "No E-Mail", *words)
    assert "21,306" in page.locator("#result").inner_text()
    eventually(lambda: not any(temporary_files.iterdir()))


@pytest.mark.parametrize("script", [True, False])
def test_an_upload_with_or_without_script(visit, served, script):
    page, path = visit("/upload", java_script_enabled=script), served / "users.csv"
    page.locator("#source").set_input_files(path)
    if not script:
        page.get_by_role("button", name="Read its columns").click()
    column(page, "revenue").get_by_label("Use as").select_option("")
    assert counts(page)["b"][0] == "1,500"
    if not script:
        page.locator("#source").set_input_files(path)
    page.get_by_role("button", name="Get the report").click()
    assert_shows(page, "analyze", path, "--arm", "variant", "--time", "day", "--binary", "purchased")
    if script:
        with page.expect_download() as saved:
            page.get_by_role("button", name="Download the report").click()
        assert saved.value.suggested_filename == "users-report.html"
        assert "From users.csv" in saved.value.path().read_text()
        page.get_by_label("Unit id").select_option("")
        assert page.locator(".lw-banner").count() == 0  # it was for other choices
