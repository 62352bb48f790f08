"""What a project comes to, and plans from its data."""

import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import programme
import pytest
from support.commands import record, run
from support.pages import Page
from support.projects import PROJECT, experiment, logs, refreshed, write
from support.web import client

import liftwise as lw
from liftwise.inference.ideas import draw_together


def decided(name, what, day=15, metrics='"conversion"'):
    return experiment(name, metrics, f"[decision]\nat = 2026-03-{day}\n{what}\n")


def summary(folder, flags=""):
    status, out, err = run(f"summary {folder} --json {flags}")
    assert status == 0, err
    return json.loads(out)


def test_counts_and_money_follow_from_each_tests_own_report(tmp_path):
    lifts = {"one": 0.4, "two": 0.3, "harm": -0.4, "open": 0.5}
    files = {
        "one": decided("one", 'ship = "b"'),
        "two": decided("two", 'ship = "b"', 20, '"revenue"'),
        "harm": decided("harm", "keep_control = true"),
    }
    write(tmp_path, logs(lifts), **files, open=experiment("open"))
    assert summary(tmp_path)["forecast"] is None  # nothing is stored yet
    arms = {test["name"]: test["metrics"][0]["arms"][1] for test in refreshed(tmp_path)["tests"]}
    for data in tmp_path.glob("*.parquet"):
        data.unlink()
    found = summary(tmp_path)
    assert [found[key] for key in ("tests", "decided", "shipped", "win_rate")] == [4, 3, 2, 2 / 3]
    assert found["forecast"] == pytest.approx(arms["one"]["forecast"] + arms["two"]["forecast"])
    assert found["losses_avoided"] == pytest.approx(-arms["harm"]["forecast"])
    width = np.hypot(*(arms[name]["forecast_high"] - arms[name]["forecast_low"] for name in ("one", "two")))
    assert found["forecast_high"] - found["forecast_low"] == pytest.approx(width, rel=0.05)
    assert found["forecast"] < found["measured"]
    assert 1 <= found["days_to_verdict"] <= 14
    later = summary(tmp_path, "--since 2026-03-18")
    assert [later[key] for key in ("tests", "decided", "shipped")] == [2, 1, 1]
    assert later["forecast_low"] == pytest.approx(arms["two"]["forecast_low"], rel=0.05)


def test_what_cannot_be_priced_or_trusted_is_left_out_and_named(tmp_path):
    files = {
        "srm": decided("srm", 'ship = "b"\n[[versions]]\nsplit = { control = 2, b = 1 }'),
        "pounds": decided("pounds", 'ship = "b"'),
    }
    write(tmp_path, logs(dict.fromkeys(["srm", "pounds", "euros"], 0.3), units=1_000), **files)
    refreshed(tmp_path)
    found = summary(tmp_path)
    assert found["forecast"] == next(
        each["forecast"] for each in found["decisions"] if each["test"] == "pounds"
    )
    assert '"srm"' in found["notes"][0]
    write(tmp_path, euros=decided("euros", 'ship = "b"\n[stakes]\ncurrency = "EUR"'))
    refreshed(tmp_path)
    found = summary(tmp_path)
    assert (found["forecast"], [each["currency"] for each in found["totals"]]) == (None, ["EUR", "£"])


def test_ten_finished_tests_teach_the_forecasts_and_no_verdict(tmp_path):
    lifts = {f"t{n}": -0.1 for n in range(9)} | {"<i>lucky": 0.15}
    files = {name: decided(name, "keep_control = true") for name in list(lifts)[:8]}
    write(tmp_path, logs(lifts), **files, t8=experiment("t8"), lucky=decided("<i>lucky", 'ship = "b"'))
    refreshed(tmp_path)
    before = summary(tmp_path)
    assert before["priors"] == []
    lw.Project.load(tmp_path).decide("t8", keep_control=True)
    after = summary(tmp_path, f"--html {tmp_path}/page.html")
    assert (after["priors"][0]["tests"], after["priors"][0]["centre"]) == (10, pytest.approx(-0.09, abs=0.04))
    assert after["forecast"] != before["forecast"]
    assert after == summary(tmp_path)
    assert record(f"analyze {tmp_path}/lucky.toml")["metrics"][0]["arms"][1]["prior"]["family"] == "beta"
    page = (tmp_path / "page.html").read_text()
    assert ("&lt;i&gt;lucky" in page, "<i>lucky" in page) == (True, False)


def test_an_empty_project_has_a_summary(tmp_path):
    write(tmp_path)
    assert [summary(tmp_path)[key] for key in ("tests", "win_rate", "forecast")] == [0, None, 0]
    assert run(f"summary {tmp_path} --html {tmp_path}/page.html")[0] == 0


def test_many_lifts_are_drawn_as_under_their_true_prior():
    """With 400 tests the mixture is nearly known, so the posterior under the true one is a reference."""
    rng, error = np.random.default_rng(0), 0.02
    centres = np.array([[-0.01], [0.08]])
    seen = rng.normal(rng.choice(centres.ravel(), 400, p=[0.8, 0.2]), np.hypot(0.01, error))
    weights = [[0.8], [0.2]] * np.exp(-0.5 * (seen - centres) ** 2 / (0.01**2 + error**2))
    expected = (weights * (centres + 0.2 * (seen - centres))).sum(axis=0) / weights.sum(axis=0)
    draws = draw_together(seen, np.full(400, error), lw.LiftPrior(0.025), count=500)
    assert np.sqrt(np.mean((draws.mean(axis=0) - expected) ** 2)) < 0.005


@pytest.mark.slow
def test_200_quarters_deliver_what_their_summaries_promise():
    found = programme.study()["all"]
    assert found["quarters"] == 200
    assert 0.8 <= found["promised"] <= 1.25 < found["as measured"]
    assert found["90% interval covers"] >= 0.85


def planned(line):
    status, out, err = run(f"plan {line} --json")
    assert status == 0, err
    return json.loads(out)


def test_a_plan_takes_its_baseline_and_traffic_from_the_project(tmp_path):
    tables = logs({"past": 0, "running": 0.5}, units=7_000)
    write(
        tmp_path, tables, PROJECT + "[rule]\ndays = 28", new=experiment("new"), running=experiment("running")
    )
    seen, done = (table.to_pandas() for table in tables.values())
    seen["bought"] = seen.user_id.isin(done.user_id[done.event == "purchase"])
    new, running = (planned(f"{tmp_path}/{name}.toml --lift 0.05") for name in ("new", "running"))
    assert new["baseline"]["mean"] == pytest.approx(seen.bought.mean())
    assert running["baseline"]["mean"] == pytest.approx(
        seen.query("experiment == 'running' and variant == 'control'").bought.mean()
    )
    assert (new["daily_units"], running["daily_units"]) == pytest.approx((1_000, 500), rel=0.04)
    by_hand = lw.plan(seen.bought.mean(), lift=0.05, design=lw.Design(daily_units=new["daily_units"]))
    assert (new["units_per_arm"], new["days"]) == (by_hand.units_per_arm, by_hand.days)
    assert planned(f"{tmp_path}/new.toml --lift 0.05 --daily-units 77")["daily_units"] == 77
    assert planned(f"{tmp_path}/new.toml --days 7")["total_units"] == pytest.approx(7_000, rel=0.04)


def test_a_plan_has_the_variance_that_covariates_leave(tmp_path):
    rng, units = np.random.default_rng(1), 6_000
    seen = logs({"past": 0}, units=units)["exposures"]
    before = rng.normal(50, 8, units)
    seen = seen.append_column("before", [before]).append_column("score", [before + rng.normal(0, 6, units)])
    project = (
        PROJECT.partition("[tables")[0]
        + '[metrics.score]\nkind = "numeric"\ncolumn = "score"\ncovariate = "before"\n'
    )
    write(tmp_path, {"exposures": seen}, project, new=experiment("new", '"score"'))
    baseline = lw.Project.load(tmp_path).plan("new", lift=0.01).scenario.baseline
    assert (baseline.mean, baseline.sd) == pytest.approx((50, 6), rel=0.03)


OTHER_KINDS = """
[metrics.median]
kind = "quantile"
column = "amount"
q = 0.5

[metrics.funnel]
kind = "funnel"
steps = ["view", "purchase"]
value = 20

[metrics.order]
kind = "ratio"
numerator = "amount"
denominator = {kind = "numeric", event = "purchase"}
"""


def test_a_quantile_a_funnel_and_a_ratio_are_planned_from_the_data(tmp_path):
    files = {name: experiment(name, f'"{name}"') for name in ("median", "funnel", "order")}
    write(tmp_path, logs({"past": 0}, units=40_000), PROJECT + OTHER_KINDS, **files)
    median, funnel, order = (planned(f"{tmp_path}/{name}.toml --lift 0.1") for name in files)
    # Spend is lognormal(3, 0.5), a fifth of users buy, and half view: half of those before they buy.
    assert (median["kind"], median["baseline"]["rows"]) == ("quantile", pytest.approx(1))
    assert median["baseline"]["sd"] == pytest.approx(np.exp(3) * 0.5 * np.sqrt(np.pi / 2), rel=0.06)
    assert median["daily_units"] == pytest.approx(0.2 * 40_000 / 14, rel=0.05)
    assert (funnel["kind"], funnel["baseline"]["mean"]) == ("binary", pytest.approx(0.05, rel=0.06))
    assert (order["kind"], order["baseline"]["denominator"]) == ("ratio", pytest.approx(0.2, rel=0.03))


def test_a_plan_says_when_the_file_is_too_short_or_its_data_unsound(tmp_path):
    files = {
        "sound": experiment("sound"),
        "skewed": experiment("skewed", more="[[versions]]\nsplit = {control = 70, b = 30}"),
    }
    write(tmp_path, logs(dict.fromkeys(files, 0)), PROJECT + "[rule]\ndays = 14", **files)

    def notes(line):
        return " ".join(planned(f"{tmp_path}/{line}")["notes"])

    small, large = notes("sound.toml --lift 0.05"), notes("sound.toml --lift 0.5")
    assert "The file plans only 14 days, which is too short" in small
    assert "Set `horizon = " in small
    assert "too short" not in large
    assert "Do not rely" not in small
    assert "its data failed the split check" in notes("skewed.toml --lift 0.5")


WINDOWED = PROJECT.replace("format = 1", 'format = 1\nwindow = "7 days"')


def test_a_test_run_for_its_plans_days_has_the_power_promised_despite_its_window(tmp_path):
    write(tmp_path, logs({"past": 0}, units=28_000, days=28), WINDOWED, new=experiment("new"))
    plan = lw.Project.load(tmp_path).plan("new", lift=0.33, design=lw.Design(daily_units=100))
    assert (plan.days, plan.units_per_arm) == (14 + 7, 700)
    write(tmp_path, logs({f"t{n}": 0.33 for n in range(300)}, units=100 * plan.days, days=plan.days))
    for rule in plan.rule, lw.Rule(days=plan.days):
        found = lw.analyze_many(
            tmp_path / "exposures.parquet",
            arm="variant",
            unit="user_id",
            time="seen_at",
            test="experiment",
            events=lw.Events(tmp_path / "events.parquet", unit="user_id", time="at", name="event"),
            metrics=[lw.Binary(event="purchase")],
            scope=lw.Scope(window="7 days", as_of=date(2026, 2, 28) + timedelta(days=plan.days)),
            rule=rule,
        )
        shipped = np.mean([each.verdict.action == "ship" for each in found.values()])
        assert shipped == pytest.approx(plan.power, abs=0.06)  # three standard errors


def test_a_files_own_days_are_judged_without_the_open_windows(tmp_path):
    files = {f"d{days}": experiment(f"d{days}", more=f"[rule]\ndays = {days}") for days in (7, 14, 21)}
    write(tmp_path, logs({"past": 0}, units=28_000, days=28), WINDOWED, **files)
    project, design = lw.Project.load(tmp_path), lw.Design(daily_units=100)
    shut, short, enough = (project.plan(name, lift=0.33, design=design) for name in files)
    week = lw.plan(short.scenario.baseline, lift=0.33, design=lw.Design(units=350)).power
    assert "too short: no unit's window would have closed" in shut.notes[1]
    assert f"too short: that lift would be {week:.1%}" in short.notes[1]
    assert "too short" not in " ".join(enough.notes)
    nearly = project.plan("d21", lift=0.33, design=design, power=enough.power + 0.015)
    assert "too short" not in " ".join(nearly.notes)


def test_a_rate_with_a_covariate_that_tells_nothing_is_planned_as_a_rate(tmp_path):
    tables = logs({"past": 0}, units=8_000)
    tables["exposures"] = tables["exposures"].append_column("noise", [np.random.default_rng(1).random(8_000)])
    adjusted = experiment("adjusted", '{name = "conversion", covariate = "noise"}')
    write(tmp_path, tables, plain=experiment("plain"), adjusted=adjusted)
    plain, adjusted = (
        planned(f"{tmp_path}/{name}.toml --lift 0.4 --final") for name in ("plain", "adjusted")
    )
    assert adjusted["units_per_arm"] == pytest.approx(plain["units_per_arm"], rel=0.02)
    assert f"on {plain['baseline']['mean']:.1%}" in adjusted["summary"]


NOT_MONEY = """
value = 30

[metrics.p95]
kind = "quantile"
column = "amount"
q = 0.95

[metrics.mean]
kind = "numeric"
column = "amount"
"""


def test_only_money_and_metrics_with_a_value_enter_the_total(tmp_path):
    ship, own = 'ship = "b"', 'ship = "b"\n[stakes]\ntraffic = 5000'
    files = {
        "p95": decided("p95", own, metrics='"p95"'),
        "mean": decided("mean", ship, metrics='"mean"'),
        "own": decided("own", own, metrics='"mean"'),
        "valued": decided("valued", ship, metrics='{name = "mean", value = 1}'),
    }
    write(tmp_path, logs(dict.fromkeys(files, 0.3)), PROJECT + NOT_MONEY, **files)
    money = {test["name"]: test["metrics"][0]["arms"][1]["forecast"] for test in refreshed(tmp_path)["tests"]}
    assert {name for name in money if money[name]} == {"own", "valued"}
    found = summary(tmp_path)
    assert found["forecast"] == pytest.approx(money["valued"])
    assert '"mean", "own" and "p95", for which the metric is unpriced' in found["notes"][0]
    with pytest.raises(lw.InputError, match="a quantile is no sum of money"):
        lw.analyze(
            pd.DataFrame({"arm": ["a", "b"] * 200, "ms": range(400)}),
            arm="arm",
            metrics=[lw.Quantile("ms", 0.5)],
            stakes=lw.Stakes(traffic=1000),
        )


def test_the_summary_and_the_list_say_why_a_decided_test_went_as_it_did(tmp_path):
    files = {
        "harm": decided("harm", "keep_control = true", metrics='"conversion", "errors"'),
        "fade": decided("fade", 'ship = "b"'),
        "fall": decided("fall", 'ship = "b"', metrics='{name = "conversion", lower_is_better = true}'),
    }
    tables = logs({"harm": 0.3, "fade": 0.9, "fall": -0.3}, units=12_000, errors=["harm"])
    seen, done = (table.to_pandas() for table in tables.values())
    late = seen.user_id[(seen.variant == "b") & (seen.experiment == "fade") & (seen.seen_at > "2026-03-08")]
    tables["events"] = tables["events"].filter(~(done.user_id.isin(late) & (done.user_id % 2 == 0)).values)
    write(tmp_path, tables, **files)
    tests = {test["name"]: test for test in refreshed(tmp_path)["tests"]}
    said = " ".join(str(lw.Project.load(tmp_path).summary()).split())
    for text in said, Page(client(tmp_path).get("/experiments").text).text:
        assert "the lift has faded" in text
        assert "(lower is better)" in text
        control, b = (arm["observed"] for arm in tests["harm"]["metrics"][1]["arms"])
        assert f'guardrail "errors" rules out "b" ({b / control - 1:.0%} worse)' in text
    found = summary(tmp_path)
    arms = {name: test["metrics"][0]["arms"][1] for name, test in tests.items()}
    for each in found["decisions"]:
        assert each["lift"] == pytest.approx(arms[each["test"]]["lift"], abs=0.002)
    assert found["measured"] == pytest.approx(arms["fade"]["impact"] + arms["fall"]["impact"], rel=0.01)
