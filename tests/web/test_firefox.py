"""The main paths, in Firefox against the real server."""

import pytest
from support.firefox import firefox
from support.web import assert_prints_whole, figures

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with firefox(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture
def tab(running):
    running.resize(1280, 900)
    yield running
    assert running.faults == []


def test_a_plan_leads_to_the_calculator_which_answers_as_you_type(tab, address):
    tab.open(f"{address}/plan?baseline=4%25&lift=9%25&final=1")
    tab.fill("#lift", "5%")
    tab.shows("#result", "118,706")
    tab.click("#result a.button")
    for field, text in {"conversions-1": "381", "units-1": "4717", "conversions-2": "328"}.items():
        tab.fill(f"#{field}", text)
    tab.fill("#units-2", "47")
    tab.shows(".error", "only 47 units")
    assert tab.value("document.querySelector('[aria-invalid]').id") == "conversions-2"
    tab.fill("#units-2", "4733")
    tab.shows(".lw-banner", figures("compare", "381/4717", "328/4733", "--horizon", "118706")[0]["reason"])


def test_an_upload_is_counted_reported_and_kept_for_going_back(tab, address, served):
    tab.open(f"{address}/upload")
    tab.choose_file("#source", served / "users.csv")
    tab.shows("#counts", "control 1,500")
    tab.fill("#margin-revenue", "50%")
    tab.click("button.primary")
    tab.shows(".lw-scorecard", "revenue (guardrail)")
    tab.open(f"{address}/api")
    tab.value("history.back()")
    tab.shows("h1", "Get a report from a file")
    tab.choose_file("#source", served / "arms.csv")
    tab.shows("#choices", "no such column: revenue")


def test_the_list_is_filtered_and_leads_to_a_report_that_fits_a_phone_and_prints_whole(tab, address):
    tab.open(f"{address}/experiments")
    tab.fill("#find", "three")
    assert tab.texts("li:not([hidden]) h2") == ["Three arms"]
    tab.click("li:not([hidden]) h2 a")
    tab.shows(".lw-scorecard", "harmful")
    signed = tab.value("[...document.querySelectorAll('.lw-whole')].map(e => e.textContent)")
    assert_prints_whole(tab.print_a4(), signed)
    tab.resize(360, 740)
    assert tab.value("document.documentElement.scrollWidth") <= 360
