"""What a project comes to, and plans from its data."""

import json

import numpy as np
import programme
import pytest
from support.commands import record, run
from support.projects import PROJECT, experiment, logs, refreshed, write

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
