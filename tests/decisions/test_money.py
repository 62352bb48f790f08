"""Money, and whether waiting is worth it."""

import math

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

import liftwise as lw

STAKES = lw.Stakes(traffic=1_000_000, value=2, currency="£")
UNITS = 10**6


def normal_arms(*means, error=1.0, **options):
    """Arms whose differences have this standard error."""
    totals = lw.NumericTotals(means, error * math.sqrt(UNITS / 2), UNITS)
    return lw.compare(totals, ["control", "b", "c"][: len(means)], **{"stakes": STAKES, **options})


def psi(z):
    return stats.norm.pdf(z) - z * stats.norm.sf(z)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_at_92_percent_holding_back_costs_39_75_times_as_much(scale):
    result = normal_arms(100 * scale, (100 + stats.norm.ppf(0.92)) * scale, error=scale)
    assert result.expected_cost[0] / result.expected_cost[1] == pytest.approx(39.75, abs=0.01)


def test_money_against_the_normal_formulas():
    result, yearly, z = normal_arms(100, 102), 2e6, stats.norm.ppf(0.95)
    assert result.expected_cost == pytest.approx([yearly * psi(-2), yearly * psi(2)], rel=1e-4)
    impact = result.impact_low[1], result.impact[1], result.impact_high[1]
    assert impact == pytest.approx([yearly * (2 - z), yearly * 2, yearly * (2 + z)], rel=1e-4)
    assert result.chance_wrong[1] == pytest.approx(stats.norm.sf(2), rel=1e-4)
    assert result.loss_if_wrong[1] == pytest.approx(psi(2) / stats.norm.sf(2), rel=1e-4)


def test_without_stakes_there_is_no_money():
    result = normal_arms(100, 102, stakes=None)
    assert np.isnan([result.expected_cost, result.impact, result.impact_low, result.impact_high]).all()
    assert (result.verdict.money, result.waiting) == (None, None)


def test_an_invalid_test_is_not_priced_in_words():
    assert normal_arms(100, 110, split=[9, 1]).verdict.money is None


def test_a_ratio_applies_to_its_denominator():
    revenue, orders = lw.NumericTotals([5, 5.5], 20, UNITS), lw.NumericTotals([0.1, 0.1], 0.3, UNITS)
    result = lw.compare(lw.RatioTotals(revenue, orders, 0.9), stakes=lw.Stakes(traffic=1000, value=1))
    assert result.impact[1] == pytest.approx(100 * 5)  # 100 orders a year, each 5 larger


def test_revenue_needs_no_value():
    result = lw.compare(lw.RevenueTotals([5e6, 6e6], 10**5, UNITS, cv=1), stakes=lw.Stakes(traffic=1000))
    assert result.impact[1] == pytest.approx(1000, rel=1e-4)
    assert "value" not in [check.name for check in result.checks]


@pytest.mark.parametrize(("share", "action"), [(1.01, "ship"), (0.99, "inconclusive")])
def test_a_tolerance_in_money(share, action):
    rule = lw.Rule(final=True, money_tolerance=share * 2e6 * psi(1))
    assert normal_arms(100, 101, rule=rule).verdict.action == action


def test_the_value_and_cost_of_waiting_against_the_formulas():
    stakes = lw.Stakes(traffic=365e6, value=2, daily_units=200_000, weekly_cost=700)
    for option in normal_arms(100, 100.5, stakes=stakes).waiting.options:
        noise = UNITS / (100_000 * option.days)
        moves = 1 / math.sqrt(1 + noise)
        assert option.value == pytest.approx(moves * psi(0.5 / moves) * 2e6 * (365 - option.days), rel=1e-4)
        # 900,000 units a day meet the control, and each is worth 0.5 × 2 less.
        assert option.cost == pytest.approx(option.days * (900_000 + 100))
        assert option.net == option.value - option.cost


def test_the_value_of_waiting_with_three_arms_against_simulated_futures():
    stakes = lw.Stakes(traffic=365e6, value=1, daily_units=3 * UNITS / 7)  # a week doubles the data
    means, rng = np.array([100, 100.5, 100.4]), np.random.default_rng(0)
    truth = rng.normal(means, math.sqrt(0.5), (400_000, 3))
    chosen = (means + rng.normal(truth, math.sqrt(0.5))).argmax(axis=1)
    gain = (truth[np.arange(len(truth)), chosen] - truth[:, 1]).mean()
    value = {option.days: option.value for option in normal_arms(*means, stakes=stakes).waiting.options}
    assert value[7] == pytest.approx(gain * 358e6, rel=0.02)


def test_four_weeks_can_pay_where_one_does_not():
    waiting = normal_arms(100, 100.6, stakes=lw.Stakes(traffic=365 * 25_000, value=1)).waiting
    net = {option.days: option.net for option in waiting.options}
    assert net[7] < 0 < net[28]
    assert waiting.worth_it


def test_a_leading_variant_is_waited_for_though_more_data_would_hardly_change_the_choice():
    result = normal_arms(100, 102.5)
    assert max(option.net for option in result.waiting.options) < 0
    assert result.waiting.worth_it  # stopping would throw the lead away
    assert "not a proven win" in result.waiting.message
    assert "Test on for" not in result.to_text(full=True)


@pytest.mark.parametrize("rule", [None, lw.Rule(horizon=3 * UNITS), lw.Rule(tolerance=0.2)])
@pytest.mark.parametrize("weekly_cost", [0, 1e5])
def test_the_advice_and_the_value_of_waiting_never_disagree(rule, weekly_cost):
    means = np.stack([np.full(41, 100), np.linspace(96, 104, 41)], axis=1)
    stakes = lw.Stakes(traffic=365 * 25_000, value=1, weekly_cost=weekly_cost)
    results = lw.compare(lw.NumericTotals(means, math.sqrt(UNITS / 2), UNITS), stakes=stakes, rule=rule)
    running = [each for each in results if each.waiting]
    assert {each.waiting.worth_it for each in running} == {True, False}
    for each in running:
        stops = each.waiting.message.startswith(("Stop", "On these figures, waiting costs more"))
        assert stops == each.verdict.advice.startswith('Keep "A" if you stop') != each.waiting.worth_it


@pytest.mark.parametrize("means", [(102.5, 100), (1000, 1000.5)])
def test_advice_to_stop_keeps_the_control(means):
    result = normal_arms(*means)
    assert result.verdict.advice.startswith('Keep "control" if you stop here')
    assert not result.waiting.worth_it
    assert '"b"' not in result.waiting.message
    assert "final" not in result.waiting.message + result.verdict.advice


def test_no_wait_goes_past_the_plan_and_a_test_that_is_over_says_so():
    stakes = lw.Stakes(traffic=1e6, value=1, daily_units=200_000)
    running, over = (
        normal_arms(100, 101.5, stakes=stakes, rule=lw.Rule(horizon=horizon))
        for horizon in (2 * UNITS, UNITS)
    )
    assert [wait.days for wait in running.waiting.options] == [1, 3, 7]
    assert over.waiting is None
    assert over.verdict.money.startswith("On the test's data,")


def test_too_little_at_stake_does_not_depend_on_a_lucky_lead():
    assert normal_arms(1000, 1000).waiting.message.startswith("Stop: too little is at stake")
    assert not normal_arms(100, 102.9).waiting.message.startswith("Stop")
    assert normal_arms(100, 100, rule=lw.Rule(tolerance=0.41)).waiting.message.startswith("Stop")
    assert normal_arms(100, 100, rule=lw.Rule(tolerance=0.39)).waiting.worth_it


def test_the_days_to_a_verdict_are_when_it_would_come():
    def after(days):
        units = 10_000 + 2000 * days
        stakes = lw.Stakes(traffic=1e6, value=1, daily_units=4000)
        return lw.compare(lw.BinaryTotals([0.04 * units, 0.046 * units], units), stakes=stakes)

    days = after(0).waiting.days_to_verdict
    assert (after(days - 1).verdict.action, after(days).verdict.action) == ("continue", "ship")
    assert after(days).waiting is None


def test_a_tie_ends_only_by_a_plan():
    stakes = lw.Stakes(traffic=1e6, value=1, daily_units=UNITS / 5)
    assert normal_arms(100, 100, stakes=stakes).waiting.days_to_verdict is None
    # A lead of 0 stops a test once 2.03 − 2.87(1 − t) − 1.04√(1 − t) > 0, at t = 0.54.
    planned = normal_arms(100, 100, stakes=stakes, rule=lw.Rule(horizon=3 * UNITS))
    assert planned.waiting.days_to_verdict == 7


def test_a_thin_arm_does_not_swamp_the_risks():
    terms = {"split": "any", "rule": lw.Rule(final=True), "stakes": lw.Stakes(traffic=1e6, value=10)}
    beside = lw.compare(lw.BinaryTotals([40_000, 40_600, 0], [1e6, 1e6, 1]), **terms).verdict
    alone = lw.compare(lw.BinaryTotals([40_000, 40_600], 1e6), **terms).verdict
    assert beside.money == alone.money
    assert 'leaves out "C"' in beside.reason


def test_a_wait_of_a_day_is_priced_where_traffic_is_heavy():
    waiting = lw.compare(lw.BinaryTotals([381, 360], 4700), stakes=lw.Stakes(traffic=120e6, value=28)).waiting
    assert waiting.worth_it
    assert "one more day" in waiting.message


@pytest.mark.parametrize(
    "totals",
    [
        lw.BinaryTotals([0, 0], [1000, 1090]),
        lw.BinaryTotals([1000, 1090], [1000, 1090]),
        lw.NumericTotals([0, 0], 0, [1000, 1090]),
        lw.RevenueTotals([0, 0], [0, 0], [1000, 1090]),
    ],
)
@pytest.mark.parametrize("prior", [None, lw.LiftPrior(0.05)])
def test_where_every_unit_is_the_same_there_is_no_money(totals, prior):
    result = lw.compare(totals, stakes=lw.Stakes(traffic=1e6, value=1), prior=prior, rule=lw.Rule(final=True))
    assert np.isnan([result.impact, result.impact_low, result.expected_cost, result.forecast]).all()
    assert np.isnan(result.forecast_lift).all()
    assert result.verdict.money is None
    if prior is None:
        assert np.isnan([result.lift, result.lift_low, result.lift_high, result.lift_mean]).all()


def test_an_arm_without_conversions_has_no_lift_over_a_control_without_any():
    totals = lw.BinaryTotals([0, 0, 9], [1000, 1090, 1000])
    result = lw.compare(totals, stakes=STAKES)
    assert np.isnan([result.lift, result.impact]).tolist() == [[True, True, False]] * 2
    assert any('cannot be told for "B"' in check.message for check in result.checks)
    assert np.isfinite(lw.compare(totals, prior=lw.BetaPrior(1, 999)).lift[1])


def test_revenue_that_looks_worse_holds_a_ship_and_takes_the_place_of_the_risks():
    """Orders rise by a third, and revenue falls by 2.2 standard errors."""
    rows = pa.table(
        {"arm": ["control", "b"], "n": [20_000] * 2, "buyers": [900, 1200], "sales": [45_000, 39_500]}
    )
    metrics = [lw.Binary("buyers"), lw.Revenue("sales", buyers="buyers", cv=0.9)]
    verdict = lw.analyze(rows, arm="arm", count="n", metrics=metrics, stakes=lw.Stakes(1e6, 45, "£")).verdict
    assert (verdict.action, '"sales" looks worse' in verdict.reason) == ("continue", True)
    assert 'alone, and not the change in "sales" (-£27' in verdict.money
    assert "risks" not in verdict.money
