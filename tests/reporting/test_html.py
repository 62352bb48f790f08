import re
import shutil

import numpy as np
import pyarrow as pa
import pytest
from support.pages import HOSTILE, Page

import liftwise as lw
from liftwise.reporting import html
from liftwise.reporting.blocks import visible


def headings(text):
    return re.findall("<h2>(.*?)</h2>", text)


def test_plain_words_come_first_and_the_method_last(winner, analysis):
    assert headings(winner.to_html()) == ["Ship b", "What is at stake", "Metrics", "Method and assumptions"]
    assert headings(analysis.to_html())[-5:] == [
        "Metrics",
        "Segments",
        "Over time",
        "Where the rows went",
        "Method and assumptions",
    ]


def test_an_invalid_test_leads_with_its_failure_and_promises_no_money():
    totals = lw.BinaryTotals(conversions=[500, 600], units=[5000, 4000])
    text = lw.compare(totals, stakes=lw.Stakes(traffic=1e6, value=50, currency="£")).to_html()
    assert headings(text)[1:3] == ["Before you rely on this", "Metrics"]
    assert "Impact a year" not in text


@pytest.mark.parametrize(("arms", "headline"), [(["control", "b"], "Keep control"), (["x", "y"], "Ship x")])
def test_the_tiles_describe_the_arm_that_the_verdict_names(arms, headline):
    frame = pa.table({"arm": arms, "users": [20_000, 20_000], "bought": [2400, 2000]})
    text = lw.analyze(frame, arm="arm", count="users", metrics=[lw.Binary("bought")]).to_html()
    assert headings(text)[0] == headline
    tiles = dict(re.findall("<dt>(.*?)</dt><dd><b>(.*?)</b>", text))
    assert (tiles["Rate"], tiles["Chance to be best"]) == ("12.00%", "&gt;99.9%")


def test_names_stay_text_and_nothing_is_linked(hostile):
    page = Page(hostile.to_html())
    assert not {"script", "img", "a", "iframe"} & set(page.tags)
    assert [value for name, value in page.attributes if name in ("src", "href", "onerror")] == ["data:,"]
    assert {visible(name) for name in HOSTILE} <= set(page.pieces)


def test_the_same_result_gives_the_same_file(analysis):
    assert analysis.to_html() == analysis.to_html()


@pytest.mark.parametrize(
    "totals",
    [
        lw.BinaryTotals(conversions=[0, 0], units=[0, 10]),
        lw.BinaryTotals(conversions=[0, 1000], units=[1000, 1000]),
        lw.NumericTotals(mean=[0, 0], sd=[0, 0], units=[100, 100]),
        lw.NumericTotals(mean=[5, 6], sd=[0, 0], units=[100, 100]),
        lw.NumericTotals(mean=[1e9, 1e9 + 0.05], sd=[1, 1], units=[1000, 1000]),
        lw.NumericTotals(mean=[2, 3, 4], sd=[0, 1, 1], units=[1, 100, 100]),
        lw.RevenueTotals(revenue=[0, 0], buyers=[0, 0], units=[100, 100]),
    ],
)
def test_awkward_totals_make_a_report_with_no_stray_value(totals):
    text = lw.compare(totals, split="any", stakes=lw.Stakes(traffic=1e6, value=0.5)).to_html()
    assert "Metrics" in headings(text)
    assert not re.search(r"nan\b|\binf\b|None", text)


@pytest.mark.parametrize(("tests", "detailed", "charted"), [(3, 3, True), (20, 20, False), (300, 0, False)])
def test_the_more_tests_the_less_is_said_of_each(tests, detailed, charted):
    totals = lw.BinaryTotals(conversions=np.full((tests, 2), 100), units=np.full((tests, 2), 1000))
    text = lw.compare(totals).to_html()
    assert text.split("</table>")[0].count('scope="row"') == tests
    assert headings(text).count("Metrics") == detailed
    assert ("<figure" in text) == charted


def test_notebook_styles_reach_nothing_outside_the_result(winner):
    styles, content = re.fullmatch("<style>(.*)</style>(.*)", winner._repr_html_(), re.DOTALL).groups()
    rules = re.findall(r"([^{};]+)\{", re.sub(r"/\*.*?\*/|\([^()]*\)", "", styles))
    selectors = [
        part.strip() for rule in rules if not rule.strip().startswith("@") for part in rule.split(",")
    ]
    assert len(selectors) > 50
    assert [selector for selector in selectors if not selector.startswith(".lw")] == []
    assert styles == html.stylesheet()
    assert headings(content) == ["Ship b"]


@pytest.mark.browser
@pytest.mark.parametrize("name", ["hostile", "analysis"])
def test_the_report_makes_no_request_and_fits_a_phone(name, request, tmp_path):
    from playwright.sync_api import sync_playwright

    path = tmp_path / "report.html"
    request.getfixturevalue(name).to_html(path)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        # With its policy set aside, anything that the page asked for would be seen.
        page = browser.new_page(viewport={"width": 360, "height": 740}, bypass_csp=True)
        requests = []
        page.on("request", lambda sent: requests.append(sent.url))
        page.goto(path.as_uri(), wait_until="networkidle")
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        assert requests == [path.as_uri()]
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        boxes = page.eval_on_selector_all("svg text", "all => all.map(text => text.getBoundingClientRect())")
        assert len(boxes) > 30
        assert [box for box in boxes if box["left"] < 0 or box["right"] > 360 or box["height"] < 11] == []


def test_a_test_with_one_arm_does_not_spoil_the_others(tmp_path):
    rows = [
        f"{test},{arm},2026-03-0{day},UK,{day % 2}" for test, arm in ("1a", "1b", "2a") for day in (1, 2, 3)
    ]
    path = tmp_path / "rows.csv"
    path.write_text("\n".join(["test,arm,day,country,bought", *rows]))
    tests = lw.analyze_many(
        path, test="test", arm="arm", metrics=[lw.Binary("bought")], by="country", time="day"
    )
    assert headings(tests.to_html()).count("Over time") == 1
    assert "Invalid" in str(tests["2"])
