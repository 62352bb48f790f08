"""The calculator and the planner, in Chromium against the real server."""

import json
import re

import pytest
from support.pages import HOSTILE, Page
from support.web import assert_shows, cut_off, printed

pytestmark = pytest.mark.browser

PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True}


def fill_arm(page, number, *values):
    for box, value in zip(
        page.get_by_role("group", name=f"Arm {number}").locator("input").all(), values, strict=True
    ):
        box.fill(str(value))


def test_the_calculator_updates_as_you_type_and_its_link_shares_it(visit):
    page = visit("/")
    fill_arm(page, 1, "control", 381, "4,717")
    fill_arm(page, 2, "b", 328, 4733)
    assert_shows(page, "compare", "control=381/4717", "b=328/4733")
    page.get_by_role("button", name="Add an arm").click()
    page.locator("#arm-3").wait_for()
    fill_arm(page, 3, "c", 470, 4700)
    page.get_by_text("When to decide").click()
    page.get_by_label("The test has ended").check()
    words = ("compare", "control=381/4717", "b=328/4733", "c=470/4700", "--final")
    assert_shows(page, *words)
    assert_shows(visit(page.url), *words)
    page.get_by_role("button", name="Remove arm 2").click()
    page.locator("#arm-3").wait_for(state="detached")
    assert_shows(page, "compare", "control=381/4717", "c=470/4700", "--final")


def test_a_bad_field_keeps_its_text_and_the_focus(visit):
    page = visit("/?kind=revenue")
    page.locator("#buyers-2").fill("99999")
    page.locator("#buyers-2-error", has_text="99,999 buyers but only").wait_for()
    assert page.locator("#buyers-2[aria-invalid]:focus").input_value() == "99999"
    assert page.locator(".lw-banner").count() == 0
    page.keyboard.press("Backspace")
    page.keyboard.press("Backspace")
    page.locator(".lw-banner").wait_for()
    assert page.locator("[aria-invalid]").count() == 0


@pytest.mark.parametrize("script", [True, False])
def test_the_calculator_works_by_keyboard_with_or_without_script(visit, script):
    page = visit("/", java_script_enabled=script)
    page.locator("#arm-1").focus()
    for text in ("50", "1000", "new", "90", "1010"):
        page.keyboard.press("Tab")
        page.keyboard.type(text)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")  # Add an arm
    page.locator("#arm-3:focus").wait_for()
    page.keyboard.type("c")
    for text in ("70", "990"):
        page.keyboard.press("Tab")
        page.keyboard.type(text)
    page.keyboard.press("Enter")
    page.get_by_role("rowheader", name="c", exact=True).first.wait_for()
    assert_shows(page, "compare", "control=50/1000", "new=90/1010", "c=70/990")


def test_markup_in_arm_names_is_text(visit):
    page = visit("/")
    fill_arm(page, 1, HOSTILE[0], 50, 1000)
    fill_arm(page, 2, HOSTILE[1], 150, 1000)
    page.get_by_role("heading", name=f"Ship {HOSTILE[1]}").wait_for()
    assert page.locator("main :is(script, img)").count() == 0
    assert visit(page.url).locator("#arm-2").input_value() == HOSTILE[1]


def test_the_planner(visit):
    page = visit("/plan")
    page.get_by_label("Look only once").check()
    page.get_by_text("118,706").first.wait_for()
    page.get_by_label("Conversion rate").fill("6%")
    page.get_by_text("on 6%").wait_for()
    page.get_by_role("link", name="What can my days detect?").click()
    page.get_by_label("Days", exact=True).fill("21")
    plan = json.loads(
        printed(*"plan --baseline 0.06 --lift .05 --days 21 --daily-units 20000 --final --json".split())
    )
    page.get_by_text(plan["summary"]).wait_for()
    assert page.locator("figure > svg").is_visible()


def values(page, *ids):
    return [page.locator(f"#{each}").input_value() for each in ids]


def test_the_planner_keeps_my_figures_from_question_to_question(visit):
    page = visit("/plan")
    for name, text in {"baseline": "7%", "lift": "12%", "daily_units": "3,100"}.items():
        page.locator(f"#{name}").fill(text)
    page.get_by_role("link", name="How long to limit the loss?").click()  # before the last answer is in
    page.locator("#tolerance").wait_for()
    assert values(page, "baseline", "daily_units", "tolerance") == ["7%", "3,100", ""]
    for tab in ("How long to detect a lift?", "How long to detect a lift?", "Conversion"):
        with page.expect_navigation():
            page.get_by_role("link", name=tab).click()
        assert values(page, "baseline", "lift", "daily_units") == ["7%", "12%", "3,100"]
    page.get_by_role("link", name="Revenue").click()
    page.get_by_text("The figures for the metric are an example").wait_for()
    assert values(page, "lift", "daily_units") == ["12%", "3,100"]


def test_the_calculators_open_tab_keeps_my_figures(visit):
    page = visit("/")
    fill_arm(page, 1, "old", 77, 900)
    page.get_by_role("rowheader", name="old").first.wait_for()
    with page.expect_navigation():
        page.get_by_role("link", name="Conversion").click()
    assert values(page, "arm-1", "conversions-1", "units-1") == ["old", "77", "900"]


def test_a_one_look_plan_does_not_end_on_its_first_day(visit):
    page = visit("/plan?baseline=4%25&lift=5%25&final=1")
    page.get_by_role("link", name="Open the calculator").click()
    assert not page.get_by_label("The test has ended").is_checked()
    assert values(page, "horizon") == ["118706"]
    fill_arm(page, 1, "control", 400, 10_000)
    fill_arm(page, 2, "b", 455, 10_000)  # z = 1.9, which would win at the end
    page.get_by_role("heading", name="Keep testing").wait_for()


def test_a_revenue_plan_hands_on_its_spread(visit):
    page = visit("/plan?kind=revenue&baseline=2.5&buy_rate=5%25&cv=3.5&lift=10%25")
    page.get_by_role("link", name="Open the calculator").click()
    assert values(page, "cv-1", "cv-2", "revenue-1") == ["3.5", "3.5", ""]
    assert page.locator("[aria-invalid]").count() == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_main_button_keeps_its_label_under_the_pointer(visit, scheme):
    button = visit("/", color_scheme=scheme).locator("button.primary")
    colours = "e => [getComputedStyle(e).color, getComputedStyle(e).backgroundColor]"
    before = button.evaluate(colours)
    button.hover()
    assert button.evaluate(colours) == before
    assert before[0] != before[1]


@pytest.mark.parametrize(
    ("field", "text"), [("denominator_sd-1", "-1"), ("numerator_sd-2", "-3"), ("correlation-1", "4")]
)
def test_a_mistake_on_a_phone_is_brought_into_view_beside_its_field(visit, field, text):
    page = visit("/?kind=ratio", **PHONE)
    page.locator(f"#{field}").fill(text)
    page.locator("button.primary").tap()
    page.locator(f"#{field}[aria-invalid]:focus").wait_for()
    assert page.locator("[aria-invalid]").count() == 1
    for part in (field, f"{field}-error"):
        box = page.locator(f"#{part}").bounding_box()
        assert 0 <= box["y"] < box["y"] + box["height"] <= 640


def test_the_old_verdict_goes_while_a_request_stalls(visit):
    page, held = visit("/"), []
    page.route("**/?*", lambda route: held.append(route))
    page.locator("#conversions-2").fill("900")
    page.locator("#result", has_text="Working it out").wait_for()
    assert page.locator(".lw-banner").count() == 0
    held[-1].continue_()
    page.get_by_role("heading", name="Keep control").wait_for()


def test_the_download_is_named_after_its_arms(visit):
    page = visit("/")
    with page.expect_download() as saved:
        page.get_by_role("button", name="Download the report").click()
    assert saved.value.suggested_filename == "control-vs-b-report.html"
    assert "typed into the calculator" in saved.value.path().read_text()


def test_advice_in_a_download_names_fields_and_no_flags(visit):
    page = visit("/?conversions=400&units=10000&conversions=410&units=10000")
    with page.expect_download() as saved:
        page.get_by_role("button", name="Download the report").click()
    words = Page(saved.value.path().read_text()).text
    assert "“The test has ended”" in words
    assert re.findall(r"--(?:final|horizon)|final=|`", words) == []


@pytest.mark.parametrize("value", [3, 280])
def test_money_has_one_set_of_risks_and_no_table_is_cut_off_on_a_phone(visit, value):
    arms = "arm=control&conversions=1204&units=24000&arm=b&conversions=1291&units=24100"
    page = visit(f"/?{arms}&traffic=9000000&value={value}&currency=£", **PHONE)
    assert "holding back risks £" in page.locator(".lw-banner").inner_text()
    page.get_by_text("The statistics behind this").click()
    risks = page.locator("figure, table", has_text=re.compile("risk|loss", re.IGNORECASE)).all_text_contents()
    assert ["£" in each for each in risks] == [False] * 3
    assert cut_off(page) == []


def test_every_page_fits_a_phone_and_follows_its_colours(visit, served):
    page = visit("/upload", viewport={"width": 320, "height": 640}, color_scheme="dark")
    page.locator("#source").set_input_files(served / "users.csv")
    page.locator(".pick").first.wait_for()
    for path in ("/", "/?kind=ratio", "/plan", "/experiments", "/experiments/arms", "/api", "/upload"):
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, page.url
        page.goto(path)
    page.goto("/")
    page.locator("#conversions-2").fill("1210")
    page.locator(".status.away", has_text="Keep testing").wait_for()
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, background.strip("rgb()").split(","))) < 50
