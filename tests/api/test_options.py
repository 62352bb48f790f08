"""An option means one thing, and is held to it, on every surface."""

import ast
import json
import re
import threading
from dataclasses import fields
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from fastapi.testclient import TestClient
from scipy import stats
from support.commands import record, run

import liftwise as lw
from liftwise.core.lazy import lazy
from liftwise.metrics import KINDS
from liftwise.web.app import create_app

SOURCE = Path(lw.__file__).parent
TOTALS = {"conversions": [400, 520], "units": [10_000, 10_000]}


@pytest.fixture(scope="module")
def rows():
    rng, arm = np.random.default_rng(3), np.arange(8_000) % 2
    bought = rng.random(8_000) < 0.2 - 0.06 * arm
    columns = {
        "arm": np.where(arm, "b", "control"),
        "day": [f"2026-03-{1 + at // 500:02}" for at in range(8_000)],
        "bought": bought,
        "clicked": rng.random(8_000) < 0.3 + 0.1 * arm,
        "rev": bought * rng.uniform(10, 50, 8_000),
        "orders": bought * rng.integers(1, 3, 8_000),
        "load": rng.normal(1000 + 30 * arm, 50),
        "before": bought + rng.normal(0, 1, 8_000),
        "uk": rng.random(8_000) < 0.5,
    }
    return pa.table(columns)


@pytest.fixture(scope="module")
def api():
    return TestClient(create_app(), base_url="http://localhost")


def analyze(rows, *metrics, **options):
    return lw.analyze(rows, arm="arm", metrics=metrics, **options)


@pytest.mark.parametrize(
    "sides", [("rev", "orders"), (lw.Numeric("rev"), "orders"), (lw.Numeric("rev"), lw.Numeric("orders"))]
)
def test_a_ratios_filter_applies_to_both_sides(rows, sides):
    kept = rows.to_pandas().query("uk").groupby("arm")[["rev", "orders"]].sum()
    found = analyze(rows, lw.Ratio(*sides, where="uk")).primary.totals.observed
    assert found == pytest.approx((kept.rev / kept.orders)[["control", "b"]].to_numpy())


@pytest.mark.parametrize(
    "options",
    [{"margin": m} for m in (float("nan"), -5, "20", True, "-5%")]
    + [{"lower_is_better": "False"}, {"value": "28"}, {"value": -1}, {"mean": "no"}],
)
def test_a_metric_refuses_an_option_of_the_wrong_sort(options):
    with pytest.raises(lw.InputError) as error:
        lw.Numeric("load", **options)
    assert error.value.field == next(iter(options))


@pytest.mark.parametrize("rule", [{"horizon": True}, {"horizon": "500"}, {"final": "no"}, {"final": 1}])
def test_http_refuses_them_too(api, rule):
    answer = api.post("/api/compare", json={"totals": TOTALS, "rule": rule})
    assert (answer.status_code, answer.json()["field"].split(".")[0]) == (422, "rule")


def test_every_metric_gives_the_verdict_of_its_test(rows):
    analysis = analyze(rows, lw.Binary("bought"), lw.Binary("clicked"))
    assert analysis["clicked"].chance_to_beat[1] > 0.999
    assert analysis["clicked"].verdict.action == analysis.verdict.action == "keep_control"
    assert analysis["clicked"].status.tolist() == [None, None]
    assert json.loads(analysis["clicked"].to_json())["tests"][0]["verdict"]["action"] == "keep_control"


def test_names_are_never_parsed_or_changed(api):
    arms = ["control", "Buy now. Pay later --final"]
    result = lw.compare(lw.BinaryTotals([950, 60], [9490, 510]), arms)
    assert f'"{arms[1]}" has 5.1%' in result.verdict.reason
    page = api.get("/", params={"arm": ["control", "b"], "conversions": [4, 50], "units": [10, 20]}).text
    assert "&#34;b&#34; has 50 conversions" in page


def test_the_timeline_need_not_be_shown_for_the_horizon_to_hold(rows):
    options = {"time": "day", "rule": lw.Rule(horizon=300)}
    shown, hidden = (analyze(rows, lw.Binary("bought"), timeline=on, **options) for on in (True, False))
    assert (hidden.verdict.reason, hidden.timeline()) == (shown.verdict.reason, [])


def test_a_beta_prior_meets_an_adjusted_rate_as_so_many_units(rows):
    flat, informed = (
        analyze(rows, lw.Binary("bought", covariate="before", prior=prior)).primary
        for prior in (None, lw.BetaPrior(500, 500))
    )
    rate, error = flat.mean, (flat.mean_high - flat.mean_low) / 2 / stats.norm.ppf(0.95)
    worth = rate * (1 - rate) / error**2
    assert informed.mean == pytest.approx((rate * worth + 500) / (worth + 1000), rel=1e-3)


def test_http_takes_a_ratio_from_rows_of_totals(api):
    text = "arm,n,rev,rev_sd,orders,orders_sd\ncontrol,5000,4,21,0.1,0.3\nb,5000,6,22,0.1,0.3\n"
    sides = {
        "numerator": {"column": "rev", "sd": "rev_sd"},
        "denominator": {"column": "orders", "sd": "orders_sd"},
    }
    sent = {
        "arm": "arm",
        "count": "n",
        "metrics": json.dumps([{"kind": "ratio", **sides, "correlation": 0.9}]),
    }
    answer = api.post("/api/analyze", data=sent, files={"source": ("totals.csv", text)}).json()
    assert [arm["mean"] for arm in answer["tests"][0]["metrics"][0]["arms"]] == pytest.approx([40, 60])


def test_a_study_can_be_built_on_rows(rows):
    study = lw.Study(lw.Rows(rows, arm="arm"), [lw.Binary("clicked")])
    assert lw.Experiment("rows", study).analyze().verdict.arm == "b"


def test_each_test_of_a_batch_gives_the_prior_that_it_used():
    result = lw.compare(lw.BinaryTotals([[40, 50], [0, 0]], 1000), prior=lw.LiftPrior(0.05))
    assert [test.prior[0]["family"] for test in result] == ["lift", "beta"]


def test_money_is_typed_like_a_count():
    arms = "control=revenue:{},buyers:1204,units:24000 b=revenue:61400,buyers:1204,units:24000"
    control, b = record(f"compare {arms.format('61,400')}")["metrics"][0]["arms"]
    assert control["mean"] == b["mean"]
    for line in (
        arms.format("1.200"),
        "control=4/100 b=9/100 --traffic 1000 --value 1.200",
    ):
        status, _, error = run(f"compare {line}")
        assert (status, "thousands" in error) == (2, True)


@pytest.mark.parametrize(
    ("margin", "state"), [("5%", "safe"), ("1%", "harmful"), (50, "safe"), (5, "harmful")]
)
def test_a_margin_may_be_relative_to_the_control(rows, margin, state):
    guardrail = lw.Numeric("load", lower_is_better=True, margin=margin)
    (test,) = analyze(rows, lw.Binary("clicked"), guardrail).records()
    assert test["metrics"][1]["arms"][1]["guardrail"] == state


def test_a_tolerance_may_be_relative_or_in_points():
    means = "compare control=mean:200,sd:20,units:900 b=mean:201,sd:20,units:900"
    assert record(f"{means} --tolerance 5%")["rule"]["tolerance"] == pytest.approx(10)
    assert record("compare control=4/100 b=9/100 --tolerance 0.05pp")["rule"]["tolerance"] == 0.0005


def test_a_planned_lift_of_five_is_asked_about():
    status, _, error = run("plan --baseline 0.04 --lift 5")
    assert (status, "--lift 5% or --lift 500%" in error) == (2, True)
    assert lw.plan(0.04, lift="5%").units_per_arm == lw.plan(0.04, lift=0.05).units_per_arm


def test_a_value_left_over_cannot_multiply_revenue(rows):
    with pytest.raises(lw.InputError, match="money already"):
        analyze(rows, lw.Revenue("rev"), stakes=lw.Stakes(1e6, 28))
    with pytest.raises(lw.InputError, match="money already"):
        lw.compare(lw.RevenueTotals([900, 990], 30, 1000), stakes=lw.Stakes(1e6, 28))
    whole, margin = (analyze(rows, lw.Revenue("rev", value=v), stakes=lw.Stakes(1e6)) for v in (None, 0.3))
    assert margin.primary.impact[1] == pytest.approx(0.3 * whole.primary.impact[1])


def test_each_shell_spells_a_cure_its_own_way(api):
    assert "final=True" in lw.compare(lw.BinaryTotals([400, 410], 10_000)).verdict.advice
    assert "--final" in run("compare control=400/10000 b=410/10000")[1]
    page = api.get("/", params={"conversions": [400, 410], "units": [10_000, 10_000]}).text
    assert "with “The test has ended” ticked" in page


@pytest.mark.parametrize("field", [field.name for field in fields(lw.Rule)])
def test_every_field_of_the_rule_reaches_every_surface(api, field):
    assert f"--{field.replace('_', '-')}" in run("compare --help")[1]
    assert (f'name="{field}"' in api.get("/").text) != field.endswith("days")  # totals have none
    assert field in api.get("/openapi.json").json()["components"]["schemas"]["Rule"]["properties"]
    assert field in record("compare control=4/100 b=9/100")["rule"]


def modules(outside):
    return [path for path in SOURCE.rglob("*.py") if outside not in path.relative_to(SOURCE).parts]


def test_no_flag_is_spelled_outside_the_command_line():
    assert [path.name for path in modules("cli") if re.search(r"(?<![\w-])--[a-z]", path.read_text())] == []


def test_only_a_literal_is_searched_for_options():
    nodes = [node for path in SOURCE.rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    calls = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "worded"]
    assert {type(call.args[0]) for call in calls} == {ast.Constant}


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        ("--binary y --count n --unit id", "Drop --unit or --count."),
        ("--binary y --window 3d", "Name the columns with --unit and --time."),
        ("--binary y --cap-at 3 --numeric x --mean x --max x", "has --mean and --max."),
        ("--numeric x --cap 0.2", "or use --cap-at."),
        ("--binary y --count n --success oui", "has --success, but"),
        ("--binary '@`by`' --unit id --time t --events e.csv", '"`by`" events, so give the events, and'),
        ("--binary @buy --unit id --time t --events e.csv", "with --event-name."),
        ("--funnel a,b --unit id --time t --events e.csv --event-time none", "with --event-time."),
        ("--binary y --unit id --time t --events e.csv --events f.csv", "with --metric-table."),
    ],
)
def test_a_study_that_cannot_be_is_told_so_in_flags(words, cure):
    status, _, error = run(f"analyze rows.csv --arm arm {words}")
    assert (status, cure in error) == (2, True), error


def test_nothing_outside_the_metrics_asks_which_kind_one_is():
    names = "|".join(KINDS)
    classes = "|".join(each.__name__ for kind in KINDS.values() for each in (kind.metric, kind.totals))
    asks = re.compile(
        rf'kind (==|!=|in) \(?"({names})"|case "({names})"|isinstance\([^)]*(?<!exp\.)\b({classes})\b'
    )
    assert [path.name for path in modules("metrics") if asks.search(path.read_text())] == []


def test_a_slow_figure_holds_up_no_other_instance():
    started, release = threading.Event(), threading.Event()

    class Figures:
        slow = False

        @lazy
        def figure(self):
            started.set()
            return release.wait(30) if self.slow else "quick"

    slow = Figures()
    slow.slow = True
    thread = threading.Thread(target=lambda: slow.figure)
    thread.start()
    started.wait()
    assert (Figures().figure, thread.is_alive()) == ("quick", True)
    release.set()


def test_a_mean_whose_point_may_set_off_thousands_is_asked_about():
    status, _, err = run("compare a=mean:1.200,sd:300,units:5000 b=mean:1.250,sd:300,units:5000")
    assert status == 2
    assert 'mean for arm "a" is "1.200", where a point may set off thousands' in err
    found = record("compare a=mean:1.200,sd:3.017,units:5000 b=mean:1.254,sd:3.1,units:5000")
    assert found["metrics"][0]["arms"][0]["observed"] == 1.2


@pytest.mark.parametrize(
    "line",
    [
        "compare a=mean:52,sd:19,units:5000 b=mean:53,sd:19,units:5000 --tolerance 5pp",
        "plan --baseline 52 --sd 19 --tolerance 5pp",
        "plan --baseline 52 --sd 19 --lift 5pp",
    ],
)
def test_points_are_only_for_rates(line):
    status, _, err = run(line)
    assert status == 2
    assert "Write 5% for a share of the control" in err


@pytest.mark.parametrize("mean", [["1.200", "1.250"], [1, "2"], np.array([1, "2"], dtype=object), "3"])
def test_totals_take_no_text(mean):
    with pytest.raises(lw.InputError, match="mean must be numbers"):
        lw.NumericTotals(mean, 1, [100, 100])
