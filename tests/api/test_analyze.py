import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import liftwise as lw


def arm_rows(**arms):
    """A row a unit, from each arm's (conversions, units)."""
    rows = [(arm, int(unit < hits)) for arm, (hits, units) in arms.items() for unit in range(units)]
    return pd.DataFrame(rows, columns=["arm", "bought"])


def analyze(frame, metrics=None, **options):
    return lw.analyze(frame, arm="arm", metrics=metrics or [lw.Binary("bought")], **options)


def totals_rows(*rows):
    return pd.DataFrame(rows, columns=["test", "arm", "bought", "units"])


def analyze_many(*rows, **options):
    metrics = [lw.Binary("bought")]
    return lw.analyze_many(
        totals_rows(*rows), test="test", arm="arm", count="units", metrics=metrics, **options
    )


def test_rows_give_the_figures_of_their_totals():
    analysis = analyze(arm_rows(b=(51, 100), control=(49, 100)))
    assert analysis.arms == ("control", "b")
    assert analysis["bought"].expected_loss == pytest.approx([0.03872, 0.01912], abs=5e-6)
    assert analysis["bought"].mean_low == pytest.approx(stats.beta([50, 52], [52, 50]).ppf(0.05))


def test_without_a_control_the_verdict_names_an_arm():
    frame = arm_rows(blue=(600, 2000), red=(400, 2000))
    assert (analyze(frame).verdict.action, analyze(frame).verdict.arm) == ("ship", "blue")
    assert analyze(frame, control="blue").verdict.action == "keep_control"


def test_a_number_names_the_control_and_is_no_position():
    frame = arm_rows(**{"1": (5, 50), "2": (6, 50), "3": (7, 50)})
    assert analyze(frame, control=2).arms == ("2", "1", "3")
    with pytest.raises(lw.InputError, match='control is given as "0"'):
        analyze(frame, control=0)


def test_the_first_metric_decides_unless_told():
    frame = arm_rows(control=(400, 2000), b=(600, 2000)).assign(left=lambda rows: 1 - rows.bought)
    metrics = [lw.Binary("bought"), lw.Binary("left")]
    assert analyze(frame, metrics).verdict.arm == "b"
    assert analyze(frame, metrics, primary="left").verdict.arm == "control"
    with pytest.raises(lw.InputError, match='primary metric is "gone"'):
        analyze(frame, metrics, primary="gone")


@pytest.mark.parametrize(("slower_by", "ships"), [(0, True), (100, False)])
def test_a_harmed_guardrail_blocks_shipping(slower_by, ships):
    frame = arm_rows(control=(400, 2000), b=(600, 2000))
    frame["load"] = np.tile([790, 810], 2000) + slower_by * (frame.arm == "b")
    metrics = [lw.Binary("bought"), lw.Numeric("load", lower_is_better=True, margin=20)]
    assert (analyze(frame, metrics).verdict.action == "ship") == ships
    with pytest.raises(lw.InputError, match="cannot be a guardrail too"):
        analyze(frame, metrics[::-1])


def test_each_metric_is_priced_by_its_own_value():
    frame = arm_rows(control=(99, 998), b=(199, 998)).assign(money=lambda rows: 7.0 * rows.bought)
    metrics = [
        lw.Binary("bought"),
        lw.Binary("bought", name="again", value=2),
        lw.Revenue("money"),
        lw.Numeric("money", name="unpriced"),
    ]
    analysis = analyze(frame, metrics, stakes=lw.Stakes(traffic=1000, value=30))
    impacts = [result.impact[1] for result in analysis.values()]
    assert impacts == pytest.approx([3000, 200, 700, np.nan], nan_ok=True)


def test_a_planned_arm_without_rows_fails_the_split_check():
    analysis = analyze(arm_rows(control=(50, 500), b=(90, 500)), split={"control": 1, "b": 1, "c": 1})
    assert analysis.verdict.action == "invalid"
    assert analysis["bought"].units.tolist() == [500, 500, 0]
    assert analysis["bought"].prob_best[1] > 0.99


def test_a_misspelt_arm_in_the_split_is_refused():
    with pytest.raises(lw.InputError, match='"b"'):
        analyze(arm_rows(control=(5, 50), b=(9, 50)), split={"control": 1, "bee": 1})


def test_a_prior_on_the_buying_rate_says_why_it_does_not_fit_after_cuped():
    frame = arm_rows(control=(50, 500), b=(90, 500)).assign(before=np.arange(1000) % 7)
    with pytest.raises(lw.InputError, match='metric "bought" is analysed as numeric here'):
        analyze(frame, [lw.Revenue("bought", covariate="before", prior=lw.BetaPrior(2, 20))])


def test_each_of_many_tests_has_the_views_that_it_has_alone():
    rng, rows = np.random.default_rng(0), 3000
    test = rng.integers(0, 3, rows)
    frame = pd.DataFrame(
        {
            "test": test,
            "arm": np.where(rng.random(rows) < 0.5, "control", np.array(["a1", "b1", "b2"])[test]),
            "place": rng.integers(0, 2 + (test == 2)),
            "day": pd.Timestamp("2026-03-01") + pd.to_timedelta(rng.integers(0, 3, rows), "D"),
            "spend": rng.gamma(2, 5, rows),
            "bought": rng.random(rows) < 0.3,
        }
    )
    metrics = [lw.Binary("bought"), lw.Numeric("spend", cap=0.99)]
    many = lw.analyze_many(frame, test="test", arm="arm", metrics=metrics, by="place", time="day")
    for together in many.records():
        (alone,) = many[together["name"]].records()
        for metric, view in (0, "segments"), (0, "timeline"), (1, "segments"), (1, "adjustments"):
            found, expected = (
                pd.json_normalize(record["metrics"][metric][view], "arms") for record in (together, alone)
            )
            assert set(found.arm) == set(frame.arm[test == int(together["name"])])
            pd.testing.assert_frame_equal(found, expected)


def test_one_broken_segment_is_flagged_with_its_own_lift_first():
    rows = [
        (f"s{at}", arm, 10_000, 500 if arm == "control" else 525 if at else 400)
        for at in range(20)
        for arm in ("control", "b")
    ]
    frame = pd.DataFrame(rows, columns=["shop", "arm", "units", "bought"])
    analysis = analyze(frame, count="units", by="shop")
    (broken,) = [each for each in analysis.segments() if each["stands_out"]]
    assert (broken["segment"], broken["arm"]) == ("s0", "b")
    assert broken["pooled_lift"] == pytest.approx(-0.2, abs=0.03)
    text = " ".join(str(analysis).split())
    assert 'stand out by shop: "b" has -20' in text
    assert analysis.to_markdown().index("Own lift") < analysis.to_markdown().index("Pooled lift")


@pytest.mark.parametrize(("bought", "is_named"), [(400, True), (480, False)])
def test_a_ship_names_a_segment_that_is_clearly_harmed(bought, is_named):
    rows = [("UK", "control", 5_000), ("UK", "b", 6_000), ("DE", "control", 500), ("DE", "b", bought)]
    frame = pd.DataFrame(rows, columns=["shop", "arm", "bought"]).assign(units=[100_000] * 2 + [10_000] * 2)
    verdict = analyze(frame, count="units", by="shop").verdict
    assert verdict.action == "ship"
    assert ('but it looks worse where "shop" is "DE" (-20%)' in verdict.reason) == is_named
    assert ("worse" in verdict.reason) == is_named


def test_a_capped_mean_and_the_uncapped_figure_say_which_they_are():
    frame = pd.DataFrame({"arm": ["control", "b"] * 200, "y": np.arange(400.0)})
    analysis = lw.analyze(frame, arm="arm", metrics=[lw.Numeric("y", cap_at=100)])
    assert "Mean, capped" in str(analysis)
    assert "Observed, uncapped" in analysis.to_html()


def test_segments_and_timeline_come_as_flat_records():
    frame = arm_rows(control=(100, 1000), b=(140, 1000))
    frame["country"] = np.tile(["UK", "US"], 1000)
    frame["day"] = np.tile(["2026-03-01"] * 2 + ["2026-03-02"] * 2, 500)
    analysis = analyze(frame, by="country", time="day")
    segments, days = pd.DataFrame(analysis.segments()), pd.DataFrame(analysis.timeline())

    assert segments[["segment", "arm", "units"]].to_numpy().tolist() == [
        [country, arm, 500] for country in ("UK", "US") for arm in ("control", "b")
    ]
    assert segments["mean"].tolist() == pytest.approx([51 / 502, 71 / 502] * 2)
    assert segments.pooled_lift.dropna().tolist() == pytest.approx([0.4, 0.4], abs=0.02)
    assert days.units.tolist() == [500, 500, 1000, 1000]
    assert days.day.tolist() == ["2026-03-01"] * 2 + ["2026-03-02"] * 2


def test_many_tests_keep_their_own_arms_and_figures():
    analyses = analyze_many(
        ("one", "old", 49, 100),
        ("one", "young", 51, 100),
        ("three", "x", 381, 4717),
        ("three", "y", 328, 4733),
        ("three", "z", 10, 90),
        ("two", "long", 1000, 4000),
        ("two", "short", 500, 4000),
        split="any",
    )
    assert list(analyses) == ["one", "three", "two"]
    assert analyses["one"]["bought"].expected_loss == pytest.approx([0.03872, 0.01912], abs=5e-6)
    assert analyses["three"]["bought"].prob_best[2] == pytest.approx(0.8803682989, abs=1e-8)
    assert analyses["two"].verdict.arm == "long"
    assert analyses["two"]["bought"].arms == ("long", "short")
    assert json.loads(analyses.to_json())["tests"] == [each.records()[0] for each in analyses.values()]
    assert "old" not in json.dumps(analyses["two"].records()).replace("threshold", "")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([("bad", "control", 10, 8), ("bad", "b", 1, 8)], "10 conversions"),
        ([("bad", "control", 1, 8)], "two arms or more"),
        ([("bad", "x", 1, 8), ("bad", "y", 1, 8)], "control is given as"),
    ],
)
def test_a_bad_test_is_invalid_alone(rows, cause):
    analyses = analyze_many(
        ("good", "control", 100, 2000), ("good", "b", 200, 2000), *rows, control="control"
    )
    assert analyses["good"].verdict.action == "ship"
    assert analyses["bad"].verdict.action == "invalid"
    assert any(check.status == "fail" and cause in check.message for check in analyses["bad"].checks)
    assert all(text for text in (str(analyses), analyses.to_csv(), analyses.to_html(), str(analyses["bad"])))


def test_terms_that_fit_no_test_are_an_error():
    with pytest.raises(lw.InputError, match='control is given as "nobody"'):
        analyze_many(("t", "a", 1, 8), ("t", "b", 1, 8), control="nobody")


@pytest.mark.parametrize(
    ("labels", "control", "name"), [([True, False], False, "false"), ([1.0, 0.0], 0, "0.0")]
)
def test_the_control_may_be_given_as_the_column_holds_it(labels, control, name):
    frame = pd.DataFrame({"arm": labels * 5, "bought": 1})
    assert (
        analyze(frame, control=control, split=pd.Series({name: 1, str(labels[0]).lower(): 1})).arms[0] == name
    )


def test_a_numbered_test_is_found_by_its_number():
    assert analyze_many((7, "a", 1, 8), (7, "b", 1, 8))[7].name == "7"


def test_a_guardrail_needs_a_control():
    metrics = [lw.Binary("bought"), lw.Binary("bought", name="again", margin=0.01)]
    with pytest.raises(lw.InputError, match="Name it with `control`"):
        analyze(arm_rows(blue=(5, 50), red=(6, 50)), metrics)


@pytest.mark.parametrize(
    ("option", "cure"), [("test", "analyze_many"), ("prior", "on the metric"), ("units", "unit, ")]
)
def test_a_misplaced_option_says_where_it_goes(option, cure):
    with pytest.raises(lw.InputError, match=cure):
        analyze(arm_rows(control=(5, 50), b=(6, 50)), **{option: "arm"})


def three_days(last_rate, last_crashes):
    """Daily totals in which b narrowly wins at a horizon of 20,000, and a large third day follows."""
    days = [(10_000, 445, 100), (10_000, 445, 100), (100_000, last_rate * 1000, last_crashes)]
    rows = [
        row
        for day, (units, bought, crashes) in enumerate(days, 1)
        for row in [("control", day, units, units * 0.04, units / 100), ("b", day, units, bought, crashes)]
    ]
    frame = pd.DataFrame(rows, columns=["arm", "day", "units", "bought", "crashes"])
    metrics = [lw.Binary("bought"), lw.Binary("crashes", lower_is_better=True, margin=0.005)]
    frame["day"] = "2026-03-0" + frame.day.astype(str)
    return analyze(frame, metrics, count="units", time="day", rule=lw.Rule(horizon=20_000, min_days=0))


@pytest.mark.parametrize(
    ("last_rate", "last_crashes", "action"),
    [(4, 1000, "ship"), (3, 1000, "keep_control"), (4.4, 3000, "keep_control")],
)
def test_the_verdict_at_the_horizon_stands_unless_later_data_overturn_it(last_rate, last_crashes, action):
    analysis = three_days(last_rate, last_crashes)
    assert [day["action"] for day in analysis.timeline()[::2]] == ["continue", "ship", action]
    assert analysis.verdict.action == action
    (note,) = [check.message for check in analysis.checks if check.name == "horizon"]
    assert ("as it stood on day 2" in note) == (action == "ship")


def test_money_counts_only_the_units_that_have_the_metric():
    frame = arm_rows(control=(100, 1000), b=(100, 1000))
    frame["order"] = np.where(frame.bought, np.tile([39, 41], 1000) + 5 * (frame.arm == "b"), np.nan)
    analysis = analyze(frame, [lw.Numeric("order")], stakes=lw.Stakes(traffic=1000, value=1))
    assert analysis["order"].impact[1] == pytest.approx(100 * 5)
    assert any(check.name == "coverage" for check in analysis.checks)


@pytest.mark.parametrize(("buyers", "noted"), [(400, False), (200, True)])
def test_a_ratio_whose_denominator_moves_is_noted(buyers, noted):
    frame = arm_rows(control=(400, 4000), b=(buyers, 4000))
    frame["money"] = frame.bought * frame.index
    analysis = analyze(frame, [lw.Ratio("money", "bought")], stakes=lw.Stakes(traffic=1e6))
    assert any(check.name == "denominator" for check in analysis.checks) == noted
    assert "numerator per unit" in analysis.verdict.money


def test_a_clean_test_seldom_has_a_segment_that_stands_out_in_any_metric_or_column():
    rng, tests = np.random.default_rng(0), 300
    cells = [range(tests), ["control", "b"], ["UK", "US", "DE"], ["phone", "desk"]]
    frame = pd.MultiIndex.from_product(cells, names=["test", "arm", "country", "device"]).to_frame(
        index=False
    )
    frame = frame.assign(units=2_000, **{name: rng.binomial(2_000, 0.15, len(frame)) for name in "xyz"})
    found = lw.analyze_many(
        frame,
        arm="arm",
        test="test",
        count="units",
        by=["country", "device"],
        metrics=[*map(lw.Binary, "xyz")],
    )
    alarms = [
        any(
            arm["stands_out"] for each in test["metrics"] for part in each["segments"] for arm in part["arms"]
        )
        for test in found.records()
    ]
    assert np.mean(alarms) < 0.075  # 5%, and two standard errors
