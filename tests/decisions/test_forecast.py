"""The forecast: a posterior of lift with luck taken out, and its price."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import liftwise as lw
from liftwise.decisions.pace import yearly_pace

STAKES = lw.Stakes(traffic=1_000_000, value=2, currency="£")
UNITS = 10**8
GRID = np.linspace(-0.5, 0.5, 20_001)


def compare(*means, error=1.0, **options):
    """Arms whose differences have this standard error."""
    totals = lw.NumericTotals(means, error * np.sqrt(UNITS / 2), UNITS)
    return lw.compare(totals, ["control", "b"], **{"stakes": STAKES, **options})


def prior_on_grid(prior):
    if prior is None:
        usual = stats.norm.pdf(GRID[:, None], 0, np.geomspace(0.003, 0.3, 11)).mean(axis=1)
        return 0.999 * usual + 0.001 * stats.norm.pdf(GRID)
    arm = stats.t(prior.df, scale=prior.scale / np.sqrt(2))
    return np.convolve(arm.pdf(GRID), arm.pdf(GRID - prior.centre), "same")


@pytest.mark.parametrize("mean", [100, 102, 96, 110])
@pytest.mark.parametrize("prior", [None, lw.LiftPrior(0.02), lw.LiftPrior(0.01, 20, centre=-0.02)])
def test_the_forecast_against_bayes_rule_on_a_grid(mean, prior):
    seen = np.log(mean / 100)
    error = 2 * seen / (mean - 100) if seen else 0.02
    mass = prior_on_grid(prior) * stats.norm.pdf(GRID, seen, error)
    mass, lifts = mass / mass.sum(), np.expm1(GRID)
    result = compare(100, mean, error=2, prior=prior)
    expected = [mass @ lifts, *np.interp([0.05, 0.95], mass.cumsum() - mass / 2, lifts)]
    found = np.array([result.forecast, result.forecast_low, result.forecast_high])[:, 1] / 2e8
    assert found == pytest.approx(expected, abs=1e-5 if prior is None else 2e-4)
    assert result.forecast_lift[1] == pytest.approx(found[0])
    assert np.isnan([result.forecast[0], result.forecast_lift[0]]).all()


def test_the_sentence_takes_the_worth_and_both_risks_from_one_posterior():
    mass = prior_on_grid(None) * stats.norm.pdf(GRID, np.log(1.02), np.log(1.02) / 2)
    gains = 2e8 * np.expm1(GRID) * mass / mass.sum()
    worth, shipping, holding = (
        f"£{float(f'{x:.3g}'):,.0f}" for x in (gains.sum(), -gains[gains < 0].sum(), gains[gains > 0].sum())
    )
    assert compare(100, 102, rule=lw.Rule(final=True)).verdict.money == (
        f"Ship b: it is worth about {worth} a year (£4,000,000 as measured). "
        f"Shipping risks {shipping}; holding back risks {holding}."
    )
    assert compare(102, 100, rule=lw.Rule(final=True)).verdict.money.startswith("Keep control: b would lose")
    assert "Shipping risks next to nothing;" in compare(100, 110).verdict.money


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("lower", [False, True])
def test_the_lift_keeps_its_sign_and_the_money_turns(sign, lower):
    plain, result = compare(100, 103), compare(sign * 100, sign * 103, lower_is_better=lower)
    turn = sign * (-1 if lower else 1)
    assert result.forecast_lift[1] == pytest.approx(sign * plain.forecast_lift[1])
    assert result.forecast[1] == pytest.approx(turn * plain.forecast[1])
    ends = sorted([turn * plain.forecast_low[1], turn * plain.forecast_high[1]])
    assert [result.forecast_low[1], result.forecast_high[1]] == pytest.approx(ends)


def test_a_control_near_zero_has_no_forecast():
    result = compare(1, 9)
    assert np.isnan([result.forecast, result.forecast_low, result.forecast_lift]).all()
    assert "cannot be forecast" in result.verdict.money
    assert "£16,000,000 as measured" in result.verdict.money


@pytest.mark.parametrize(
    ("totals", "lift"),
    [
        (lw.BinaryTotals([400, 0], 10_000), -1),
        (lw.BinaryTotals([400, 4000], 10_000), 9),
        (lw.NumericTotals([10, -5], 1, 1000), -1.5),
        (lw.NumericTotals([10, 12], 0, 1000), 0.2),
        (lw.RevenueTotals([5e7, 6e7], 10**6, 10**7, cv=1), 0.2),
    ],
)
def test_a_large_lift_that_is_well_measured_stands(totals, lift):
    result = lw.compare(totals, stakes=lw.Stakes(traffic=1, value=1))
    assert result.forecast_lift[1] == pytest.approx(lift, rel=0.03)
    assert result.forecast_low[1] - 1e-9 <= result.forecast[1] <= result.forecast_high[1] + 1e-9


def test_a_batch_agrees_with_its_tests_and_a_lift_needs_no_stakes():
    conversions = np.random.default_rng(0).binomial(5000, 0.04, (2, 3, 4))
    conversions[0, 1] = 0
    batch = lw.compare(lw.BinaryTotals(conversions, 5000), control=2, stakes=STAKES)
    for at in np.ndindex(2, 3):
        totals = lw.BinaryTotals(conversions[at], 5000)
        alone, unpriced = lw.compare(totals, control=2, stakes=STAKES), lw.compare(totals, control=2)
        np.testing.assert_allclose(batch.forecast_low[at], alone.forecast_low, rtol=1e-6)
        np.testing.assert_allclose(batch.forecast_lift[at], unpriced.forecast_lift)
        assert np.isnan(unpriced.forecast).all()


def test_a_ratio_is_priced_by_its_numerator():
    """Order value rises from 50 to 60, but only because the small buyers left."""
    revenue, orders = lw.NumericTotals([5, 4.8], 20, UNITS), lw.NumericTotals([0.1, 0.08], 0.3, UNITS)
    result = lw.compare(lw.RatioTotals(revenue, orders, 0.9), stakes=lw.Stakes(traffic=1000))
    assert result.forecast[1] == pytest.approx(-200, rel=0.01)
    assert result.impact[1] > 0
    assert "would lose about 200 a year." in result.verdict.money


def regulars(days):
    """The same 2,000 users spend about 10 a day, and those in b 1 more: 730,000 a year if all had b."""
    user, day = np.indices((2000, days)).reshape(2, -1)
    spend = np.random.default_rng(days).normal(10 + user % 2, 1)
    when = np.datetime64("2026-03-02") + day.astype("timedelta64[D]")
    frame = pd.DataFrame(
        {"user": user, "arm": np.where(user % 2, "b", "control"), "at": when, "spend": spend}
    )
    return frame.assign(big=spend > 13)


@pytest.mark.parametrize("days", [7, 28])
@pytest.mark.parametrize("traffic", [None, 2000])
@pytest.mark.parametrize("timeline", [True, False])
def test_a_sum_is_priced_at_the_pace_of_the_test(days, traffic, timeline):
    terms = {"arm": "arm", "unit": "user", "time": "at", "timeline": timeline}
    stakes = lw.Stakes(traffic=traffic, value=1)
    result = lw.analyze(regulars(days), metrics=[lw.Numeric("spend")], stakes=stakes, **terms).primary
    assert result.forecast[1] == pytest.approx(730_000, rel=0.04)
    assert result.impact[1] == pytest.approx(2000 * days if traffic else 730_000, rel=0.04)
    assert "own pace" in result.verdict.money
    assert result.records()[0]["stakes"]["traffic"] == pytest.approx(traffic or 2000 * 365 / days)


@pytest.mark.parametrize("metric", [lw.Binary("big"), lw.Numeric("spend", mean=True)])
def test_a_rate_or_a_mean_keeps_the_traffic_given(metric):
    stakes = lw.Stakes(traffic=2000, value=1)
    result = lw.analyze(
        regulars(28), arm="arm", unit="user", time="at", metrics=[metric], stakes=stakes
    ).primary
    assert 0.7 < result.forecast[1] / result.impact[1] < 1.01


@pytest.mark.parametrize(
    ("arrivals", "days"), [([5], 1), ([1, 2, 0, 4], 4), ([0, 0, 3, 3], 2), ([7, 0, 0, 0, 0, 0, 0, 7], 14)]
)
def test_the_pace_counts_the_days_that_the_rows_stand_for(arrivals, days):
    units = np.cumsum(arrivals, dtype=float)[:, None] * [1, 1]
    assert yearly_pace(units) == pytest.approx([2 * sum(arrivals) * 365 / days])


def daily(lifts, **options):
    """100,000 units an arm a day, converting at 4% in the control."""
    rows = [
        (f"2026-03-{day:02}", arm, 100_000, round(4000 * (1 + lift * (arm == "b"))))
        for day, lift in enumerate(lifts, 1)
        for arm in ("control", "b")
    ]
    frame = pd.DataFrame(rows, columns=["day", "arm", "units", "bought"])
    terms = {"arm": "arm", "count": "units", "time": "day", "stakes": lw.Stakes(value=1)}
    return lw.analyze(frame, metrics=[lw.Binary("bought", **options)], **terms).primary


@pytest.mark.parametrize("sign", [1, -1])
def test_a_lift_that_fades_is_forecast_by_its_later_part_and_one_that_grows_is_not(sign):
    lifts = sign * np.r_[[0.3] * 7, [0.05] * 21]
    faded, grown = (daily(each, lower_is_better=sign < 0) for each in (lifts, lifts[::-1]))
    assert faded.forecast_lift[1] == pytest.approx(sign * 0.05, abs=0.01)
    assert "later part" in faded.verdict.money
    assert grown.forecast_lift[1] == pytest.approx(lifts.mean(), abs=0.003)


def test_a_test_of_a_few_days_is_given_no_yearly_figure_in_words():
    assert daily([0.3] * 3).verdict.money == "It is too soon to say what this is worth a year."


def test_stakes_need_a_traffic_where_there_are_no_times():
    stakes = lw.Stakes(value=2)
    for attempt in (
        lambda: compare(100, 102, stakes=stakes),
        lambda: lw.analyze(regulars(2), arm="arm", unit="user", metrics=[lw.Numeric("spend")], stakes=stakes),
        lambda: lw.plan(0.04, lift=0.05, stakes=stakes),
    ):
        with pytest.raises(lw.InputError, match="units a year") as refused:
            attempt()
        assert refused.value.field == "traffic"


def test_a_test_with_no_times_among_many_stops_no_other():
    frame = regulars(7).assign(test="timed")
    frame = pd.concat([frame, frame.head(5).assign(test="untimed", at=pd.NaT)])
    terms = {"test": "test", "arm": "arm", "unit": "user", "time": "at", "stakes": lw.Stakes(value=1)}
    tests = lw.analyze_many(frame, metrics=[lw.Numeric("spend")], **terms)
    assert tests["timed"].primary.forecast[1] == pytest.approx(730_000, rel=0.04)
    assert tests["untimed"].verdict.money is None
    assert json.loads(tests.to_json())["tests"][1]["stakes"]["traffic"] is None


def test_a_plan_takes_its_traffic_from_its_units_a_day():
    terms = {"lift": 0.05, "design": lw.Design(daily_units=1000), "rule": lw.Rule(money_tolerance=2000)}
    given, paced = (lw.plan(0.04, stakes=lw.Stakes(traffic, 28), **terms) for traffic in (365_000, None))
    assert paced.units_per_arm == given.units_per_arm


@pytest.mark.parametrize("rule", [lw.Rule(), lw.Rule(horizon=40_000), lw.Rule(final=True, threshold=0.999)])
def test_no_sentence_favours_an_arm_that_has_no_verdict(rule):
    stakes = lw.Stakes(traffic=1_200_000, value=28)
    verdict = lw.compare(lw.BinaryTotals([400, 470], 10_000), rule=rule, stakes=stakes).verdict
    assert verdict.arm is None
    assert verdict.money.endswith("But no win is proven, so that is no reason to ship.")
    assert "holding back risks" in verdict.money
    assert "safest" not in verdict.reason


def test_a_loss_as_measured_has_no_second_minus():
    assert "a year (£4,000,000 as measured)" in compare(102, 100, rule=lw.Rule(final=True)).verdict.money
