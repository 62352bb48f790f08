"""The calculator and the planner, as a browser without script sees them."""

import json
import re
from html import unescape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.pages import HOSTILE, Page
from support.web import client, figures, messages, percents, printed

from liftwise.metrics import KINDS

site = client()
TWO = "/?arm=control&conversions=381&units=4717&arm=b&conversions=328&units=4733"
TYPED_KINDS = [name for name, kind in KINDS.items() if kind.typed and kind.population]
GOALS = ("power", "days", "tolerance", "profit")


def text(address):
    return Page(site.get(address).text).text


@pytest.mark.parametrize(
    ("address", "words"),
    [
        (
            f"{TWO}&final=1&tolerance=0.05pp&level=80%25&lower_is_better=1&traffic=1,000,000&value=28",
            "control=381/4717 b=328/4733 --final --tolerance .0005 --level .8 --lower-is-better "
            "--traffic 1e6 --value 28",
        ),
        (
            "/?kind=numeric&mean=5&sd=2&units=900&mean=5.2&sd=2&units=100&split=90/10&prior=normal:5,0.1",
            "mean:5,sd:2,units:900 mean:5.2,sd:2,units:100 --split 90/10 --prior normal:5,0.1",
        ),
        (
            "/?kind=revenue&revenue=900&buyers=30&units=500&cv=&revenue=990&buyers=35&units=500&cv=&control=B",
            "revenue:900,buyers:30,units:500 revenue:990,buyers:35,units:500 --control B",
        ),
    ],
)
def test_the_calculator_shows_the_command_lines_figures(address, words):
    verdict, by_arm = figures("compare", *words.split())
    shown = text(address)
    assert verdict["reason"] in shown
    assert (verdict["money"] or "").split(": ")[-1].lower() in shown.lower()  # less the headline
    for row in by_arm.values():
        assert row
        assert " ".join(row) in " ".join(percents(shown))


@pytest.mark.parametrize("kind", TYPED_KINDS)
def test_every_tab_opens_on_a_working_example_that_names_no_flag(kind):
    for address in (f"/?kind={kind}", *(f"/plan?kind={kind}&goal={goal}" for goal in GOALS)):
        response = site.get(address)
        assert "lw-banner" in response.text, address
        assert "--" not in Page(response.text).text


@pytest.mark.parametrize(
    "address",
    [
        TWO,
        f"{TWO}&final=1&threshold=0.999",
        f"{TWO}&horizon=1000",
        "/?arm=x&conversions=5&units=900&arm=y y&conversions=5&units=100",
        "/?kind=numeric&traffic=1000",
        "/plan?goal=tolerance&final=1&threshold=0.9",
    ],
)
def test_advice_points_to_fields(address):
    assert not re.search(r"--\w|in Python", text(address))


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        (f"{TWO}&threshold=95", {"threshold": "0.95 for 95%"}),
        (f"{TWO}&level=2&split=a=1,b=", {"split": "Give a number"}),
        (f"{TWO}&level=200", {"level": "below 1"}),
        (f"{TWO}&split=control=1,c=1", {"split": '"c"'}),
        (f"{TWO}&control=split", {"control": "but the arms are"}),
        (f"{TWO}&prior=normal:1,2", {"prior": "BetaPrior"}),
        (f"{TWO}&value=3", {"traffic": "Traffic a year"}),
        (f"{TWO}&traffic=1000", {"value": "one conversion"}),
        (f"{TWO}&money_tolerance=-4", {"money_tolerance": "“Tolerance in money” is -4"}),
        (f"{TWO}&arm=b&conversions=1&units=9", {"arm-3": 'is named "b"'}),
        (
            "/?conversions=10&units=8&conversions=1&units=x&conversions=3",
            {"conversions-1": "only 8 units", "units-2": "Give a number", "units-3": "Fill in"},
        ),
        (
            "/?kind=revenue&revenue=9&buyers=3&units=50&cv=1&revenue=9&buyers=3&units=50",
            {"cv-2": "every arm"},
        ),
        ("/plan?baseline=4&lift=5%25", {"baseline": "0.04 for 4%"}),
        ("/plan?baseline=4%25&lift=0", {"lift": "no sample"}),
        ("/plan?baseline=4%25&lift=5%25&arms=2.5", {"arms": "whole number"}),
        ("/plan?kind=numeric&baseline=4&lift=5%25&power=x", {"sd": "Fill in", "power": "Give a number"}),
    ],
)
def test_a_bad_field_gets_a_message_beside_it(address, expected):
    response = site.get(address)
    found = messages(response)
    assert found.keys() == expected.keys()
    assert all(expected[field] in message for field, message in found.items()), found
    assert "lw-banner" not in response.text


def test_arms_are_added_and_removed():
    added = site.get(f"{TWO}&add=1").text
    assert 'id="units-3"' in added
    assert "lw-banner" in added  # the blank row is no error
    removed = site.get(f"{TWO}&arm=c&conversions=777&units=4700&remove=2").text
    assert ('value="328"' in removed, 'value="777"' in removed) == (False, True)


def test_too_many_arms_are_refused():
    assert "the limit here is 200" in text("/?" + "conversions=1&units=9&" * 201)


def test_names_stay_text_and_are_kept_as_typed():
    arms = {"arm": HOSTILE, "conversions": [50] * len(HOSTILE), "units": [1000] * len(HOSTILE)}
    page = Page(site.get("/", params=arms).text)
    assert (page.tags.count("script"), page.tags.count("img")) == (1, 1)  # our own, and the logo
    assert all(("value", name) in page.attributes for name in HOSTILE)
    assert HOSTILE[0] in page.text


def test_the_report_downloads():
    response = site.get(f"{TWO}&download=1")
    assert "attachment" in response.headers["content-disposition"]
    assert "4,717" in response.text


def test_the_planner_agrees_with_the_command_line_and_hands_its_rule_on():
    plan = json.loads(printed(*"plan --baseline 0.041 --lift 0.05 --split 90/10 --json".split()))
    page = site.get("/plan?baseline=4.1%25&lift=5%25&split=90/10").text
    assert "--" not in Page(page).text
    assert plan["summary"] in Page(page).text
    calculator = site.get(unescape(re.search(r'class="button" href="([^"]+)"', page)[1]))
    assert messages(calculator) == {}
    assert {("value", str(plan["units_per_arm"])), ("value", "90/10")} <= set(
        Page(calculator.text).attributes
    )


TYPED = st.sampled_from(
    [
        "",
        "0",
        "1",
        "-1",
        "3",
        "0.5",
        "40%",
        "nan",
        "inf%",
        "-inf",
        "1e308",
        "1e-320",
        "1e12",
        "1,5",
        "%",
        "\0",
        "any",
    ]
)


@settings(max_examples=15)
@given(st.data())
def test_nothing_typed_breaks_a_page(data):
    kind, goal = data.draw(st.sampled_from(list(TYPED_KINDS))), data.draw(st.sampled_from(GOALS))
    path = data.draw(st.sampled_from(["/", "/plan"]))
    blank = site.get(path, params={"kind": kind, "goal": goal}).text
    fields = re.findall(r'<input [^>]*?id="[^"]+" name="(\w+)"(?:[^>]*? value="([^"]*)")?', blank)
    changes = data.draw(st.dictionaries(st.integers(0, len(fields) - 1), TYPED, min_size=1, max_size=3))
    typed = [(name, changes.get(at, value)) for at, (name, value) in enumerate(fields)]
    assert site.get(path, params=[("kind", kind), ("goal", goal), *typed]).status_code == 200
