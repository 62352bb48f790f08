import re
import tempfile

import pytest
from support.pages import Page
from support.web import client, figures, messages, percents, users_csv

from liftwise.sources.preview import preview
from liftwise.web.guesses import guess

site = client()
USERS = users_csv()
CHOSEN = {"step": "report", "arm": "variant", "use-purchased": "binary"}


@pytest.fixture(autouse=True)
def _nothing_is_left_behind(tmp_path_factory, monkeypatch):
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield
    assert list(scratch.iterdir()) == []


def send(fields, content=USERS):
    return site.post("/upload", files={"source": ("users.csv", content)}, data=fields)


def selected(response):
    found = re.findall(r'<select id="([^"]+)"(?:(?!</select>).)*?"([^"]+)" selected', response.text, re.S)
    return dict(found)


def test_columns_are_guessed():
    roles = {"arm": "variant", "unit": "user_id", "time": "day"}
    assert selected(send({"step": "columns"})) == roles | {
        "use-purchased": "binary",
        "use-revenue": "revenue",
    }


def test_the_report_has_the_command_lines_figures(tmp_path):
    (tmp_path / "users.csv").write_text(USERS)
    words = "--arm variant --ratio revenue/orders --binary purchased --lower-is-better --final"
    verdict, by_arm = figures("analyze", tmp_path / "users.csv", *words.split())
    ratio = {
        "use-revenue": "ratio",
        "denominator-revenue": "orders",
        "lower_is_better-revenue": "1",
        "primary": "revenue",
    }
    shown = Page(send(CHOSEN | ratio | {"final": "1", "use-country": "by"}).text).text
    assert verdict["reason"] in shown
    assert " ".join(by_arm["b"]) in " ".join(percents(shown))
    assert "by country" in shown


def test_each_of_several_files_can_be_an_arm():
    files = [("source", (f"{arm}.csv", "clicked\n" + "1\n0\n" * 50)) for arm in ("old", "new")]
    guessed = selected(site.post("/upload", files=files))
    assert guessed == {"arm": "file", "use-clicked": "binary"}
    report = site.post("/upload", files=files, data=guessed | {"step": "report"}).text
    assert '"old" against "new"' in Page(report).text
    assert "upload-0" not in report


def test_rows_of_totals_take_a_second_column():
    totals = "arm,users,sales,buyers\ncontrol,1000,500,20\nb,1000,900,31\n"
    fields = {"step": "report", "arm": "arm", "count": "users", "use-sales": "revenue"}
    assert messages(send(fields, totals)) == {"buyers-sales": "Choose one."}
    assert "lw-banner" in send(fields | {"buyers-sales": "buyers"}, totals).text


@pytest.mark.parametrize(
    ("fields", "field", "says"),
    [
        ({"arm": ""}, "arm", "Which column"),
        ({"unit": "gone"}, "unit", "not one of the choices"),
        ({"control": "z"}, "control", '"z"'),
        ({"margin-purchased": "x"}, "margin-purchased", "Give a number"),
        ({"encoding": "klingon"}, "encoding", "Give an encoding"),
        ({"header_row": "1.5"}, "header_row", "counted from 1"),
    ],
)
def test_a_bad_field_gets_a_message_beside_it(fields, field, says):
    response = send(CHOSEN | fields | {"horizon": "12345"})
    assert says in messages(response)[field]
    assert 'value="12345"' in response.text
    assert selected(response).get("use-purchased") or 'name="use-purchased" value="binary"' in response.text


def test_faults_in_the_data_name_the_file_as_it_was_sent():
    assert messages(send({}, "")) == {"source": "users.csv is empty."}
    assert "users.csv, row " in send(CHOSEN | {"use-revenue": "binary"}).text
    assert "at least one column" in send(CHOSEN | {"use-variant": "", "use-x": ""}, "variant,x\na,1").text
    assert "Choose a file" in messages(site.post("/upload", data=CHOSEN))["source"]


def test_an_ambiguous_number_points_to_the_field_that_settles_it():
    rows = "variant,x\n" + 'a,"1,234"\nb,"2,345"\n' * 5
    fields = {"step": "report", "arm": "variant", "use-x": "numeric"}
    assert "under “Decimal mark”" in send(fields, rows).text
    assert "1,234" in Page(send(fields | {"decimal": "."}, rows).text).text


def test_the_report_downloads():
    assert "attachment" in send(CHOSEN | {"step": "download"}).headers["content-disposition"]


@pytest.mark.public_data
@pytest.mark.parametrize(
    ("name", "roles", "first"),
    [
        ("hillstrom.csv", {"arm": "segment"}, ("conversion", "binary")),
        ("cookie_cats.csv", {"arm": "version", "unit": "userid"}, ("retention_1", "binary")),
        ("fast_food.csv", {"arm": "Promotion", "unit": "LocationID"}, ("Gross Sales", "revenue")),
        ("shop_orders.csv", {"arm": "group", "unit": "visitorId", "time": "date"}, ("revenue", "revenue")),
        (
            "upworthy.csv",
            {"arm": "arm", "test": "clickability_test_id", "count": "impressions"},
            ("clicks", "binary"),
        ),
    ],
)
def test_guesses_on_real_files(public_data, name, roles, first):
    guessed = guess(preview(public_data / name))
    assert (guessed.roles, next(iter(guessed.metrics.items()))) == (roles, first)
