"""Chromium against the real server."""

import json
import shutil

import pytest
from support.pages import HOSTILE
from support.web import experiment_toml, figures, percents, printed, server, users_csv

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("experiments")
    (folder / "users.csv").write_text(users_csv())
    (folder / "checkout.toml").write_text(experiment_toml("New checkout"))
    (folder / "broken.toml").write_text("format = [")
    return folder


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch")


@pytest.fixture(scope="module")
def address(folder, scratch):
    with server(folder, scratch=scratch) as address:
        yield address


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium")
    assert program, "install Chromium: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(chromium, address):
    """Opens a page. Afterwards: no script failed, no policy was broken, and no other host was asked."""
    faults, pages = [], []

    def visit(path, **options):
        page = chromium.new_page(base_url=address, **options)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        page.goto(path)
        pages.append(page)
        return page

    yield visit
    for page in pages:
        page.close()
    assert faults == []


def assert_shows(page, *words):
    verdict, by_arm = figures(*words)
    page.get_by_text(verdict["reason"]).first.wait_for()
    page.locator("[aria-busy]").wait_for(state="detached")
    table = page.locator("table", has=page.get_by_role("columnheader", name="Chance to beat")).first
    rows = table.locator("tbody tr").all_text_contents()
    assert [row[: len(arm)] for row, arm in zip(rows, by_arm, strict=True)] == list(by_arm)
    cells = [" ".join(row.locator("td").all_text_contents()) for row in table.locator("tbody tr").all()]
    assert list(map(percents, cells)) == list(by_arm.values())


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
    page.get_by_role("heading", name="118,706 units an arm").wait_for()
    page.get_by_label("Conversion rate").fill("6%")
    page.get_by_text("on 6%").wait_for()
    page.get_by_role("link", name="What can my days detect?").click()
    page.get_by_label("Days", exact=True).fill("21")
    plan = json.loads(printed(*"plan --baseline 0.06 --days 21 --daily-units 20000 --json".split()))
    page.get_by_text(plan["summary"]).wait_for()
    assert page.locator("figure > svg").is_visible()


@pytest.mark.public_data
def test_an_upload_of_hillstrom(visit, public_data, scratch):
    page, path = visit("/upload"), public_data / "hillstrom.csv"
    page.locator("#source").set_input_files(path)
    assert page.get_by_label("Arm", exact=True).input_value() == "segment"
    page.get_by_label("Control").fill("No E-Mail")
    page.get_by_role("button", name="Get the report").click()
    words = ("--binary", "conversion", "--binary", "visit", "--revenue", "spend")
    assert_shows(page, "analyze", path, "--arm", "segment", "--control", "No E-Mail", *words)
    assert "21,306" in page.locator("#result").inner_text()
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("script", [True, False])
def test_an_upload_with_or_without_script(visit, folder, script):
    page, path = visit("/upload", java_script_enabled=script), folder / "users.csv"
    page.locator("#source").set_input_files(path)
    if not script:
        page.get_by_role("button", name="Read its columns").click()
    page.get_by_role("group", name="Column revenue").get_by_label("Use as").select_option("")
    if not script:
        page.locator("#source").set_input_files(path)
    page.get_by_role("button", name="Get the report").click()
    assert_shows(page, "analyze", path, "--arm", "variant", "--binary", "purchased")
    if script:
        with page.expect_download() as saved:
            page.get_by_role("button", name="Download the report").click()
        assert "Ship b" in saved.value.path().read_text()
        page.get_by_label("Unit id").select_option("")
        assert page.locator(".lw-banner").count() == 0  # it was for other choices


def test_the_experiment_list_leads_to_each_report(visit, folder):
    page = visit("/experiments")
    assert page.locator(".verdict").all_text_contents() == ["Cannot be analysed", "Ship b"]
    page.get_by_role("link", name="New checkout").click()
    assert_shows(page, "analyze", folder / "checkout.toml")


def test_every_page_fits_a_phone_and_follows_its_colours(visit, folder):
    page = visit("/upload", viewport={"width": 320, "height": 640}, color_scheme="dark")
    page.locator("#source").set_input_files(folder / "users.csv")
    page.locator(".pick").first.wait_for()
    for path in ("/", "/?kind=ratio", "/plan", "/experiments", "/experiments/checkout", "/api", "/upload"):
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, page.url
        page.goto(path)
    page.goto("/")
    page.locator("#conversions-2").fill("1210")
    page.locator(".status.away", has_text="Keep testing").wait_for()
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, background.strip("rgb()").split(","))) < 50
