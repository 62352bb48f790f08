import json

import pandas as pd
import pytest

from liftwise.cli import main


@pytest.fixture
def run(capsys):
    def run(*words):
        status = main(["analyze", *map(str, words), "--json"])
        printed = capsys.readouterr()
        return json.loads(printed.out)["tests"] if status == 0 else (status, printed.err)

    return run


@pytest.fixture
def here(example_files, monkeypatch):
    monkeypatch.chdir(example_files)


def column(metric, field):
    return [arm[field] for arm in metric["arms"]]


def test_metrics_keep_the_order_they_were_typed_in(run, here):
    words = "users.csv --arm variant --numeric load_ms --ratio revenue/orders --binary purchased"
    (test,) = run(*words.split(), "--lower-is-better")
    users = pd.read_csv("users.csv").groupby("variant").sum(numeric_only=True).loc[["control", "b"]]
    assert [(m["name"], m["role"], m["lower_is_better"]) for m in test["metrics"]] == [
        ("load_ms", "primary", True),
        ("revenue/orders", "secondary", False),
        ("purchased", "secondary", False),
    ]
    assert column(test["metrics"][1], "mean") == pytest.approx(list(users.revenue / users.orders))


def test_options_reach_the_metrics_they_name(run, here):
    words = "users.csv --arm variant --binary purchased --revenue revenue --numeric load_ms"
    (test,) = run(*words.split(), "--cap", "revenue=0.99", "--guardrail", "load_ms=1", "--lower", "load_ms")
    purchased, revenue, load = test["metrics"]
    assert "adjustments" not in purchased
    assert [step["name"] for step in revenue["adjustments"]] == ["cap"]
    assert (load["role"], load["margin"], load["lower_is_better"]) == ("guardrail", 1, True)


def test_flags_and_the_experiment_file_agree_with_the_rows(run, here):
    events = "exposures.csv --arm variant --unit user_id --time seen_at --events events.csv --event-time at"
    (flags,) = run(
        *events.split(), *"--event-name event --binary @purchase --revenue amount@purchase".split()
    )
    (file,) = run("checkout.toml")
    (rows,) = run(*"users.csv --arm variant --binary purchased --revenue revenue".split())
    for other in flags, file:
        for ours, theirs in zip(other["metrics"], rows["metrics"], strict=True):
            assert column(ours, "mean") == pytest.approx(column(theirs, "mean"))


def test_rows_of_totals_of_every_kind(run, tmp_path):
    path = tmp_path / "totals.csv"
    path.write_text(
        "arm,n,spend,spend_sd,orders,orders_sd,money,buyers\na,100,4,2,2,1,300,9\nb,100,6,2,2,1,500,11\n"
    )
    words = "--arm arm --count n --numeric spend --ratio spend/orders --revenue money --buyers buyers --cv 1"
    (test,) = run(path, *words.split(), "--sd", "spend=spend_sd", "--sd", "orders=orders_sd")
    spend, ratio, money = (column(metric, "mean") for metric in test["metrics"])
    assert (spend, ratio) == (pytest.approx([4, 6]), pytest.approx([2, 3]))
    assert money == pytest.approx([340 / 102, 540 / 102])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--arm variant --binary purchased", "name the data"),
        ("users.csv --binary purchased", "--arm variant"),
        ("users.csv --arm variant", "name a metric"),
        ("users.csv --arm variant --ratio revenue", "as in revenue/orders"),
        ("users.csv --arm variant --binary purchased --cap 0.99", "fits none of the metrics"),
        ("users.csv --arm variant --binary purchased --lower speed", "fits none of the metrics"),
        ("users.csv --arm variant --binary purchased --version 1", "for an experiment file"),
        ("users.csv --arm variant --binary purchased --time day --start March", "2026-03-01"),
        ("users.csv --arm variant --binary purchased --events events.csv", "needs the exposures' --unit"),
        ("checkout.toml --arm variant", "--arm describes the data"),
    ],
)
def test_bad_usage_says_what_to_change(run, here, words, message):
    status, said = run(*words.split())
    assert status == 2
    assert message in said


def test_flags_are_laid_over_an_experiment_file(run, here):
    (test,) = run("checkout.toml", "--by", "country", "--primary", "revenue per user", "--control", "b")
    assert [metric["role"] for metric in test["metrics"]] == ["secondary", "primary"]
    assert (test["metrics"][1]["control"], len(test["metrics"][1]["segments"])) == ("b", 4)
    assert run("checkout.toml", "--split", "control=70,b=30")[0]["verdict"]["action"] == "invalid"


def test_a_files_value_stays_with_its_own_metric(run, example_files, tmp_path):
    text = (example_files / "checkout.toml").read_text().replace('source = "', f'source = "{example_files}/')
    (path := tmp_path / "priced.toml").write_text(f"{text}[stakes]\ntraffic = 1000\nvalue = 28\n")
    for words in [], ["--primary", "revenue per user"]:
        rate, revenue = (metric["arms"][1] for metric in run(path, *words)[0]["metrics"])
        assert (rate["impact"], revenue["impact"]) == pytest.approx(
            (28_000 * rate["diff"], 1000 * revenue["diff"])
        )


@pytest.mark.public_data
class TestKnownFigures:
    @pytest.fixture(autouse=True)
    def _in_the_data_folder(self, public_data, monkeypatch):
        monkeypatch.chdir(public_data)

    def counts(self, metric):
        return [(round(arm["successes"]), arm["units"]) for arm in metric["arms"]]

    def test_cookie_cats(self, run):
        (test,) = run(
            *"cookie_cats.csv --arm version --control gate_30 --unit userid --binary retention_7".split()
        )
        assert self.counts(test["metrics"][0]) == [(8502, 44_700), (8279, 45_489)]

    def test_hillstrom(self, run):
        (test,) = run("hillstrom.csv", "--arm", "segment", "--control", "No E-Mail", "--revenue", "spend")
        assert column(test["metrics"][0], "mean") == pytest.approx([0.65819, 1.42794, 1.08254], abs=5e-6)
        assert column(test["metrics"][0], "prob_best") == pytest.approx([0, 0.984, 0.016], abs=5e-4)

    def test_upworthy(self, run):
        tests = run(
            *"upworthy.csv --test clickability_test_id --arm arm --count impressions --binary clicks".split()
        )
        arms = [arm for test in tests for arm in self.counts(test["metrics"][0])]
        assert (len(tests), len(arms)) == (4873, 22_666)
        assert [sum(counts) for counts in zip(*arms, strict=True)] == [1_231_208, 81_024_151]

    def test_orders_with_daily_visitors(self, run):
        words = "shop_orders.csv --arm group --visitors shop_visitors.csv --count visitors --binary *"
        (test,) = run(*words.split())
        assert self.counts(test["metrics"][0]) == [(557, 18_736), (640, 18_916)]

    def test_one_file_an_arm(self, run):
        files = "campaign_control.csv", "campaign_test.csv"
        (test,) = run(
            *files, "--arm", "file", "--count", "Website Clicks", "--binary", "Purchase", "--time", "Date"
        )
        assert self.counts(test["metrics"][0]) == [(15_161, 154_303), (15_637, 180_970)]

    def test_stores_with_a_row_a_week(self, run):
        (test,) = run(
            "fast_food.csv", "--arm", "Promotion", "--unit", "LocationID", "--numeric", "Gross Sales"
        )
        assert column(test["metrics"][0], "units") == [43, 47, 47]

    def test_a_titled_workbook(self, run):
        (test,) = run(*"titled_revenue.xlsx --arm VARIANT_NAME --unit USER_ID --revenue REVENUE".split())
        assert sum(column(test["metrics"][0], "units")) == 6324 - 1541
        assert test["verdict"]["action"] == "invalid"

    def test_optimizelys_export(self, run):
        words = "optimizely_decisions.parquet --arm variation_id --unit visitor_id --time timestamp"
        (test,) = run(*words.split(), "--events", "optimizely_purchases.parquet", "--revenue", "revenue")
        assert sorted(column(test["metrics"][0], "units")) == [3304, 3329, 3367]
