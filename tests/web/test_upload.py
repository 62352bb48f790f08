import re
import tempfile
from pathlib import Path

import pytest
from support.pages import Page
from support.web import client, figures, messages, percents, users_csv

import liftwise
from liftwise.core.messages import Option
from liftwise.sources.preview import preview
from liftwise.web.guesses import guess
from liftwise.web.wording import as_field

site = client()
USERS = users_csv()
CHOSEN = {"step": "report", "arm": "variant", "use-purchased": "binary"}
NEVER_OF_AN_UPLOAD = {"dialect", "table", "query", "timeout", "visitors", "metric.table"}
NEVER_OF_AN_UPLOAD |= {"events.id", "events.where", "events.name", "events.time"}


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


def guessed_roles(tmp_path, text):
    (tmp_path / "rows.csv").write_text(text)
    return guess(preview(tmp_path / "rows.csv")).roles


@pytest.mark.parametrize(
    ("header", "row", "count"),
    [
        ("day,variant,shown,got", "2026-03-{day:02},{arm},{big},{small}", "shown"),
        ("day,variant,shown,got", '2026-03-{day:02},{arm},"1,{big}",{small}', "shown"),
        ("variant,sessions,orders", "{arm},{big},{small}", None),  # a user a row, with no id
        ("email,variant,age,orders", "{n}@example.com,{arm},{big},{small}", None),
        ("at,variant,age,orders", "2026-03-01 09:{n:02},{arm},{big},{small}", None),
    ],
)
def test_rows_of_totals_are_told_from_rows_of_users(tmp_path, header, row, count):
    rows = [row.format(n=n, day=1 + n // 2, arm="AB"[n % 2], big=100 + n, small=n % 7) for n in range(40)]
    assert guessed_roles(tmp_path, "\n".join([header, *rows])).get("count") == count


def test_a_ratio_of_totals_takes_each_sides_spread():
    rows = "arm,users,spend,spend_sd,orders,orders_sd\ncontrol,900,4,21,0.5,0.3\nb,900,4.5,22,0.5,0.3\n"
    fields = {"step": "report", "arm": "arm", "count": "users", "use-spend": "ratio"}
    sides = {
        "denominator-spend": "orders",
        "numerator_sd-spend": "spend_sd",
        "denominator_sd-spend": "orders_sd",
    }
    assert messages(send(fields, rows)).keys() == sides.keys()
    assert "+12" in send(fields | sides, rows).text  # 9 an order against 8


@pytest.mark.parametrize("field", ["where", "where-purchased"])
@pytest.mark.parametrize(
    "condition",
    [
        "(select count(*) from read_csv('{}')) > 0",
        "length(read_text('{}')) > 0",
        "country in (from '{}')",
        "1 = 1; copy (select 1) to '{}'",
        "country = getenv('HOME')",
        "country = current_setting('temp_directory')",
    ],
)
def test_a_filter_is_only_a_condition_on_the_row(tmp_path, field, condition):
    other = tmp_path / "other.csv"
    other.write_text("country\nUK\nnot for the sender\n")
    page = send(CHOSEN | {field: condition.format(other)}).text
    assert ("lw-banner" in page, "not for the sender" in page, "filter" in page) == (False, False, True)
    assert other.read_text().endswith("sender\n")


def test_every_option_that_a_message_about_rows_can_name_is_on_the_page():
    source = Path(liftwise.__file__).parent
    modules = "scan/* sources/* sources/files/* metrics/* decisions/* reporting/reasons api/batches".split()
    text = "".join(path.read_text() for pattern in modules for path in source.glob(f"{pattern}.py"))
    literals = "".join(re.findall(r'\bworded\(((?:\s*"[^"]*")+)', text))
    named = {*re.findall(r'\bOption\(\s*"([\w.]+)"', text), *re.findall("`(.*?)`", literals)}
    uses = {"use-purchased": "binary", "use-revenue": "revenue", "use-orders": "numeric"}
    shown = " ".join(Page(send(CHOSEN | uses | more).text).text for more in ({}, {"count": "spend_before"}))
    labels = {name: re.findall("“(.*?)”", as_field(Option(name))) for name in named - NEVER_OF_AN_UPLOAD}
    assert [
        name for name, found in labels.items() if not found or any(each not in shown for each in found)
    ] == []


def test_a_subtotal_points_to_the_filter_that_removes_it():
    rows = "variant,users,bought\ncontrol,1000,50\nb,1000,70\nTotal,2000,120\n"
    fields = {"step": "report", "arm": "variant", "count": "users", "use-bought": "binary"}
    assert "with a filter (“Only where”)" in send(fields, rows).text
    assert "subtotal" not in send(fields | {"where": "variant <> 'Total'"}, rows).text


def test_a_code_for_yes_and_a_percentile_have_fields():
    rows = "variant,answer,ms\n" + "".join(
        f"{'ab'[n % 2]},{'oui' if n % 5 == 0 else 'peut-être'},{n}\n" for n in range(2000)
    )
    fields = {"step": "report", "arm": "variant", "use-answer": "binary", "use-ms": "quantile", "q-ms": "90%"}
    assert "“Success”" in send(fields, rows).text
    shown = Page(send(fields | {"success-answer": "oui"}, rows).text).text
    assert ("a 1,000 200 " in shown, "ms p90" in shown) == (True, True)
