"""Verdicts on rows with times: the least days, plans in days, ends, fading and side effects."""

import numpy as np
import pandas as pd
import pytest

import liftwise as lw
from liftwise.decisions.case import Case, Measurement
from liftwise.decisions.fading import fading
from liftwise.inference.comparison import Comparison
from liftwise.results.findings import Findings


def analyze(lifts, units=5_000, testers=False, **options):
    """Daily totals at a rate of 4%, with these lifts and no noise."""
    days = pd.date_range("2025-03-01", periods=len(lifts))
    rows = [
        (day, arm, units, round(units * 0.04 * (1 + change)))
        for day, lift in zip(days, lifts, strict=True)
        for arm, change in (("control", 0), ("b", lift))
    ]
    rows += [(days[0] - pd.Timedelta(days=40), arm, 3, 1) for arm in ("control", "b") if testers]
    frame = pd.DataFrame(rows, columns=["day", "arm", "units", "bought"])
    return lw.analyze(frame, arm="arm", count="units", time="day", metrics=[lw.Binary("bought")], **options)


def actions(analysis):
    return [day["action"] for day in analysis.timeline()[::2]]


@pytest.mark.parametrize("timeline", [True, False])
@pytest.mark.parametrize("rule", [lw.Rule(), lw.Rule(horizon=8_000), lw.Rule(days=28)])
def test_a_win_waits_for_the_seventh_day_and_harm_does_not(rule, timeline):
    early = analyze([0.5] * 6, rule=rule, timeline=timeline).verdict
    assert (early.action, early.arm) == ("continue", None)
    assert "waits until day 7 (`min_days`)" in early.reason
    assert analyze([0.5] * 7, rule=rule, timeline=timeline).verdict.action == "ship"
    assert analyze([-0.5], rule=rule, timeline=timeline).verdict.action == "keep_control"


@pytest.mark.parametrize(
    "options",
    [
        {"rule": lw.Rule(min_days=2)},
        {"rule": lw.Rule(days=2)},
        {"rule": lw.Rule(final=True)},
        {"scope": lw.Scope(end="2025-03-02")},
    ],
)
def test_what_overrides_the_least_days(options):
    assert actions(analyze([0.5] * 2, **options)) == ["continue", "ship"]


def test_a_horizon_reached_within_the_week_is_judged_on_its_last_day():
    # After seven days z is 2.2, which ships only at the end of a plan.
    assert actions(analyze([0.083] * 8, rule=lw.Rule(horizon=8_000))) == ["continue"] * 6 + ["ship"] * 2


def test_a_plan_in_days_stops_early_and_stays_over():
    analysis = analyze([0] * 12, rule=lw.Rule(days=20))
    assert actions(analysis) == ["continue"] * 10 + ["inconclusive"] * 2
    assert "day 12 of 20" in analysis.verdict.reason
    # z is 1.9 on day 10, and 2.3 on day 14.
    assert actions(analyze([0.06] * 14, rule=lw.Rule(days=10)))[9:] == ["inconclusive"] * 5


@pytest.mark.parametrize("rule", [lw.Rule(), lw.Rule(days=10)])
@pytest.mark.parametrize("lifts", [[0.5] * 8, [0] * 8, [0.6] * 5 + [-0.04] * 23])
def test_testers_before_the_launch_do_not_start_the_days(rule, lifts):
    assert actions(analyze(lifts, testers=True, running=False, rule=rule))[40:] == actions(
        analyze(lifts, rule=rule)
    )


def test_a_plan_in_days_needs_times():
    with pytest.raises(lw.InputError, match="needs rows with times"):
        lw.compare(lw.BinaryTotals([4, 5], 100), rule=lw.Rule(days=7))


def test_a_test_past_its_end_is_over():
    analysis = analyze([0.01] * 9, scope=lw.Scope(end="2025-03-09"), stakes=lw.Stakes(traffic=1e6, value=1))
    assert (analysis.verdict.action, analysis.primary.waiting) == ("inconclusive", None)
    assert analysis.verdict.reason.startswith("The test is over")
    assert analyze([0.01] * 9, scope=lw.Scope(end="2999-01-01")).verdict.action == "continue"


@pytest.mark.parametrize("rule", [lw.Rule(), lw.Rule(days=28), lw.Rule(horizon=500_000), lw.Rule(final=True)])
def test_a_lift_that_fades_is_not_shipped(rule):
    analysis = analyze([0.6] * 5 + [-0.04] * 23, 20_000, rule=rule)
    assert analysis.verdict.action in ("continue", "inconclusive")
    assert "faded: it was +42% up to day 7, and -4% since" in analysis.verdict.reason
    assert "changing effect" in [check.name for check in analysis.checks]
    assert analysis.primary.status.tolist() == ["undecided", "undecided"]


def test_a_verdict_that_stands_from_an_earlier_day_quotes_todays_lift():
    reason = analyze([0.25] * 7 + [0.15] * 7, rule=lw.Rule(days=28)).verdict.reason
    assert reason.startswith('As of day 7, "b" beats "control"')
    assert '"b" has a lift of +20' in reason
    assert "+25" not in reason


def test_no_conversions_at_all_prompt_a_look_at_the_logging():
    verdict = lw.compare(lw.BinaryTotals([0, 0], 50_000)).verdict
    assert "the conversion rate is 0 in every arm" in verdict.reason
    assert "logged" in verdict.advice
    assert "logged" not in lw.compare(lw.BinaryTotals([0, 1], 50_000)).verdict.advice


def test_a_lift_that_settles_above_zero_ships_and_says_so():
    verdict = analyze([0.6] * 7 + [0.2] * 21).verdict
    assert verdict.action == "ship"
    assert "+60% up to day 7, and +20% since" in verdict.reason


def accumulating(rng, arrivals, lift, runs=3_000, days=28):
    """Units that each add an exponential amount every day after they arrive."""
    units = np.cumsum(arrivals(np.arange(days)))[:, None, None] * np.ones((runs, 2))
    scale, unit_days = np.array([1, 1 + lift]), units.cumsum(axis=0)
    total = rng.gamma(units, scale).cumsum(axis=0)
    return lw.NumericTotals(total / units, scale * np.sqrt(unit_days / units), units)


def measured(days):
    return Measurement(Comparison(days[-1]), timeline=days, timeline_units=days.units)


def steady_rates(rng, lift):
    units = np.arange(1, 29)[:, None, None] * np.full((3_000, 2), 2_000)
    return lw.BinaryTotals(rng.binomial(2_000, [0.04, 0.04 * (1 + lift)], units.shape).cumsum(axis=0), units)


@pytest.mark.parametrize("lift", [0, 0.3])
@pytest.mark.parametrize(
    "draw",
    [
        steady_rates,
        lambda rng, lift: accumulating(rng, lambda day: 500 + 0 * day, lift),
        lambda rng, lift: accumulating(rng, lambda day: 5_000 * (day == 0), lift),
    ],
)
def test_a_steady_lift_is_seldom_called_changing_on_any_day(draw, lift):
    days = draw(np.random.default_rng(0), lift)
    found = fading(measured(days), np.indices(days.shape[:-1])[0])
    assert 0 < np.isfinite(found.lift).any(axis=(0, 2)).mean() <= 0.02


@pytest.mark.parametrize("rule", [lw.Rule(days=28), lw.Rule(horizon=14_000)])
def test_units_that_go_on_adding_to_their_values_keep_the_error_rate(rule):
    days = accumulating(np.random.default_rng(0), lambda day: 500 + 0 * day, 0, runs=8_000)
    found = Findings(Case((measured(days),), [("control", "b")], rule, days=28))
    assert 0.02 < (found.daily_actions == "ship").any(axis=0).mean() < 0.05


def shoppers(control, b, units=20_000):
    """Rows in which each arm's first units spend the given amounts."""
    spend = [np.pad(np.asarray(each, float), (0, units - len(each))) for each in (control, b)]
    frame = pd.DataFrame({"arm": np.repeat(["control", "b"], units), "spend": np.concatenate(spend)})
    return frame.assign(bought=frame.spend > 0, orders=1.0 * (frame.spend > 0))


def test_falling_revenue_blocks_a_ship_and_other_harm_is_named():
    discount = shoppers([40, 60] * 1_000, [27, 41] * 1_140)

    def verdict(metric):
        return lw.analyze(discount, arm="arm", metrics=[lw.Binary("bought"), metric]).verdict

    blocked, named = verdict(lw.Revenue("spend")), verdict(lw.Numeric("spend"))
    assert (blocked.action, named.action) == ("keep_control", "ship")
    for each in blocked, named:
        assert '"spend" is shown to be worse' in each.reason
        assert "22.5%" in each.reason
    assert verdict(lw.Revenue("spend", margin="50%")).action == "ship"


def test_a_win_that_a_cap_made_says_so():
    frame = shoppers([50] * 2_000 + [4_000] * 10, [60] * 2_000)
    verdict = lw.analyze(frame, arm="arm", metrics=[lw.Revenue("spend", cap=0.99)]).verdict
    assert verdict.action == "ship"
    assert "the uncapped figure disagrees, at -14.3%" in verdict.reason


def test_minimum_data_is_judged_after_a_cap():
    frame = shoppers([40, 60] * 1_000, [50, 70] * 1_000)
    frame.loc[0, ["spend", "orders"]] = 250_000, 5_000
    capped, plain = (lw.Ratio("spend", "orders", cap=cap) for cap in (0.99, None))
    assert "too early" in lw.analyze(frame, arm="arm", metrics=[plain]).verdict.reason
    assert lw.analyze(frame, arm="arm", metrics=[capped]).verdict.action == "ship"


def test_a_gain_as_measured_keeps_its_sign_beside_a_forecast_loss():
    money = analyze([0.6] * 5 + [-0.04] * 23, 20_000, stakes=lw.Stakes(traffic=1e6, value=20)).verdict.money
    assert "would lose about" in money
    assert "(a gain of 59,400 as measured)" in money  # 4% of a million × 20 × the mean lift of 7.43%


def test_equal_arms_have_no_lift_at_all():
    assert "a lift of 0% on" in lw.compare(lw.BinaryTotals([2_400, 2_400], 60_000)).verdict.reason
