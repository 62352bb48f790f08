"""Plans against published values, closed forms, and experiments drawn here and judged by `lw.compare`."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import liftwise as lw
from liftwise.core import grammar
from liftwise.planning.power import best_of

FINAL = lw.Rule(final=True)
NUMERIC = lw.Baseline(50, sd=30)
REVENUE = lw.Baseline(2, buy_rate=0.04, cv=2.9)
RATIO = lw.Baseline(60, sd=90, denominator=1.2, denominator_sd=1.1, correlation=0.8)
Z = stats.norm.ppf(0.95) + stats.norm.ppf(0.8)


def test_published_sizes():
    assert lw.plan(0.04, lift=0.05, rule=FINAL).units_per_arm == 118_706
    assert lw.plan(0.04, rule=lw.Rule(final=True, tolerance=0.0005)).units_per_arm == 48_893


def test_feit_and_bermans_website_example():
    plan = lw.plan(0.68, population=100_000, prior_sd=0.03)
    assert (plan.units_per_arm, round(plan.expected_total)) == (2_284, 69_536)
    assert plan.chance_wrong == pytest.approx(0.100, abs=5e-4)


@pytest.mark.parametrize("arms", [2, 3, 5])
def test_profit_matches_its_closed_form_and_a_rollout(arms):
    people, spread = 500_000, 1.5
    plan = lw.plan(NUMERIC, population=people, prior_sd=spread, design=lw.Design(arms=arms))
    units, q = plan.units_per_arm, (30 / spread) ** 2
    assert units == pytest.approx(math.sqrt(people * q / (2 * arms) + (0.75 * q) ** 2) - 0.75 * q, abs=1)
    rng = np.random.default_rng(0)
    truth = rng.normal(0, spread, (200_000, arms))
    chosen = truth[np.arange(len(truth)), rng.normal(truth, 30 / math.sqrt(units)).argmax(axis=1)]
    assert plan.expected_gain == pytest.approx((people - arms * units) * chosen.mean(), rel=0.01)
    assert plan.expected_gain + plan.regret == pytest.approx(people * truth.max(axis=1).mean(), rel=0.01)


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.9, 0.1)])
def test_large_final_plans_are_the_textbook_formula(shares):
    plan = lw.plan(NUMERIC, lift=0.002, design=lw.Design(split=shares), rule=FINAL)
    assert plan.total_units == pytest.approx((Z * 30 / 0.1) ** 2 / math.prod(shares), rel=1e-4)
    assert plan.units_by_arm == pytest.approx(np.multiply(shares, plan.total_units), abs=1)


def test_assurance_is_its_closed_form():
    plan = lw.plan(NUMERIC, lift=0.004, lift_sd=0.002, design=lw.Design(units=500_000), rule=FINAL)
    variance = 2 * 30**2 / 500_000
    z = (0.2 - stats.norm.ppf(0.95) * math.sqrt(variance)) / math.sqrt(0.1**2 + variance)
    assert plan.power == pytest.approx(stats.norm.cdf(z), abs=1e-5)


def test_the_largest_of_two_normals_has_clarks_moments():
    draws = np.random.default_rng(0).normal([0.3, -0.2], [1, 2], (1_000_000, 2)).max(axis=1)
    mean, variance = best_of(np.array([[0.3], [-0.2]]), np.array([1.0, 2.0]))
    assert (mean[0], variance[0]) == pytest.approx((draws.mean(), draws.var()), rel=0.01)


def conversions(plan, rates, looks, runs=3_000):
    """Running totals of the planned test, (looks, runs, arms)."""
    rng, arrived = np.random.default_rng(1), np.linspace(0, plan.total_units, looks + 1).round().astype(int)
    arrivals = rng.multinomial(np.diff(arrived)[:, None], plan.to_dict()["split"], (looks, runs))
    return lw.BinaryTotals(rng.binomial(arrivals, rates).cumsum(axis=0), arrivals.cumsum(axis=0))


@pytest.mark.parametrize("split", [(1, 1), (1, 1, 1), (1, 1, 1, 1, 1), (9, 1), (1, 9)])
@pytest.mark.parametrize(("rate", "lift"), [(0.04, 0.05), (0.01, 1.0), (0.001, 2.0), (0.02, -0.5)])
def test_a_final_plan_has_its_power(rate, lift, split):
    baseline = lw.Baseline(rate, lower_is_better=lift < 0)
    plan = lw.plan(baseline, lift=f"{lift:%}", design=lw.Design(split=split), rule=FINAL)
    rates = rate * (1 + lift * (np.arange(len(split)) == 1))
    totals = conversions(plan, rates, looks=1, runs=8_000)[0]
    verdict = lw.compare(totals, split="any", rule=plan.rule, lower_is_better=lift < 0).verdict
    assert np.mean((verdict.action == "ship") & (verdict.arm == "B")) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(("rate", "lift", "arms"), [(0.04, 0.05, 2), (0.04, 0.2, 3), (0.001, 4.0, 2)])
def test_a_sequential_plan_has_its_power_and_its_length(rate, lift, arms):
    plan = lw.plan(rate, lift=f"{lift:%}", design=lw.Design(arms=arms))
    assert plan.rule == lw.Rule(horizon=plan.units_per_arm)
    for change, units in (lift, plan.average_units_per_arm), (0, plan.average_units_if_equal):
        totals = conversions(plan, rate * (1 + change * (np.arange(arms) == 1)), looks=28, runs=5_000)
        verdict = lw.compare(totals, split="any", rule=plan.rule).verdict
        look = (verdict.action != "continue").argmax(axis=0)
        shipped = np.take_along_axis(verdict.arm, look[None], axis=0) == "B"
        assert shipped.mean() == pytest.approx(0.8 if change else 0.02, abs=0.025)
        assert (look.mean() + 1) / 28 * plan.units_per_arm == pytest.approx(units, rel=0.04)


@pytest.mark.parametrize(("daily", "days"), [(200_000, 7), (30_000, 14), (20_000, 21), (11_100, 28)])
def test_a_plan_is_for_whole_weeks_and_states_the_power_that_they_give(daily, days):
    plan = lw.plan(0.04, lift=0.05, design=lw.Design(daily_units=daily))
    assert (plan.days, plan.rule.horizon) == (days, days * daily // 2)
    runs = lw.Runs(count=4_000, looks=days)
    simulation = lw.simulate(0.04, lift=0.05, design=lw.Design(daily_units=daily), runs=runs)
    assert 0.8 <= plan.power == pytest.approx(simulation.power, abs=0.02)
    assert simulation.average_days >= 7


def test_a_plan_for_a_few_days_gives_its_verdict_on_the_last():
    assert lw.plan(0.04, design=lw.Design(days=4, daily_units=1000)).rule == lw.Rule(horizon=2000, min_days=4)
    rule = lw.Rule(days=14)
    by_days = lw.plan(0.04, design=lw.Design(daily_units=1000), rule=rule)
    assert (by_days.rule, by_days.units_per_arm) == (rule, 7000)


@pytest.mark.parametrize("split", [(1, 1), (1, 1, 1), (9, 1)])
def test_equal_arms_end_by_the_tolerance_as_planned(split):
    plan = lw.plan(0.04, design=lw.Design(split=split), rule=lw.Rule(tolerance=0.002))
    action = lw.compare(conversions(plan, 0.04, looks=100)[:-1], split="any", rule=plan.rule).verdict.action
    assert (action != "continue").any(axis=0).mean() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("split", [(1, 1, 1, 1), (8, 1, 1)])
def test_an_exact_tie_at_the_end_loses_just_the_tolerance(split):
    plan = lw.plan(NUMERIC, design=lw.Design(split=split), rule=lw.Rule(final=True, tolerance=0.05))
    draws = np.random.default_rng(0).normal(0, 30 / np.sqrt(plan.units_by_arm), (1_000_000, len(split)))
    assert draws.max(axis=1).mean() == pytest.approx(0.05, rel=0.005)


@pytest.mark.parametrize(
    "goal",
    [
        {"lift_sd": 0.03, "rule": FINAL},
        {"lift_sd": 0.03},
        {"rule": lw.Rule(tolerance=1.0)},
        {"rule": lw.Rule(final=True, tolerance=0.02)},
        {"rule": lw.Rule(final=True, threshold=0.99), "design": lw.Design(split=[2, 1, 3])},
    ],
)
def test_assurance_tolerances_and_thresholds_keep_their_promise(goal):
    plan = lw.plan(NUMERIC, lift=0.05, **goal)
    runs = lw.Runs(count=5_000, looks=1) if plan.rule.final else lw.Runs(count=2_500)
    simulation = lw.simulate(NUMERIC, lift=0.05, runs=runs, **goal | {"rule": plan.rule})
    assert simulation.power == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("rule", [lw.Rule(), FINAL])
@pytest.mark.parametrize("baseline", [0.04, NUMERIC, REVENUE, RATIO])
def test_size_lift_and_power_agree_whichever_is_asked_for(baseline, rule):
    units = lw.plan(baseline, lift=0.04, power=0.9, rule=rule).units_per_arm
    design = lw.Design(units=units)
    assert lw.plan(baseline, design=design, power=0.9, rule=rule).lift == pytest.approx(0.04, rel=0.01)
    assert 0.9 <= lw.plan(baseline, lift=0.04, design=design, rule=rule).power < 0.901
    assert lw.plan(baseline, lift=0.04, design=lw.Design(units=units - 1), rule=rule).power < 0.9


@settings(max_examples=12)
@given(st.floats(0.001, 0.3), st.floats(0.01, 0.3), st.integers(2, 6), st.booleans())
def test_asking_for_more_takes_more_units(rate, lift, arms, final):
    def units(lift=lift, power=0.8, arms=arms, threshold=0.95):
        rule = lw.Rule(final=final, threshold=threshold)
        return lw.plan(rate, lift=lift, power=power, design=lw.Design(arms=arms), rule=rule).total_units

    assert units() < min(
        units(lift=0.95 * lift), units(power=0.85), units(arms=arms + 1), units(threshold=0.99)
    )


@settings(max_examples=12)
@given(st.floats(1e-6, 1e6), st.booleans())
def test_neither_the_metrics_unit_nor_its_direction_matters(scale, lower):
    plan = lw.plan(
        lw.Baseline(50 * scale, sd=30 * scale, lower_is_better=lower), lift=-0.05 if lower else 0.05
    )
    assert plan.units_per_arm == pytest.approx(lw.plan(NUMERIC, lift=0.05).units_per_arm, abs=1)


def test_days_come_from_daily_units_or_from_the_yearly_traffic():
    assert lw.plan(0.04, lift=0.05, rule=FINAL, design=lw.Design(daily_units=20_000)).days == 12
    assert lw.plan(0.04, lift=0.05, rule=FINAL, stakes=lw.Stakes(traffic=365 * 20_000)).days == 12
    plan = lw.plan(0.04, design=lw.Design(arms=3, days=14, daily_units=20_000))
    assert (plan.days, plan.units_per_arm, plan.solved_for) == (14, 93_333, "lift")


def test_a_tolerance_in_money_plans_as_its_equal_in_the_metrics_units():
    stakes = lw.Stakes(traffic=1_000_000, value=20)
    assert (
        lw.plan(0.04, rule=lw.Rule(final=True, money_tolerance=10_000), stakes=stakes).units_per_arm == 48_893
    )


def test_a_named_split_finds_its_control():
    plan = lw.plan(0.04, lift=0.5, design=lw.Design(split={"b": 10, "control": 90}))
    assert plan.to_dict()["split"] == [0.9, 0.1]


def test_a_plan_says_when_the_minimum_of_data_sets_its_size():
    plan = lw.plan(NUMERIC, lift="200%")
    assert 100 < plan.units_per_arm < 120
    assert any("waits for 100 units" in note for note in plan.notes)
    assert not lw.plan(NUMERIC, lift=0.05).short_of_data


@pytest.mark.parametrize(
    "goal",
    [
        {"lift": 0.05},
        {"design": lw.Design(days=14, daily_units=np.int64(9_000))},
        {"rule": lw.Rule(tolerance=0.001)},
        {"rule": lw.Rule(tolerance=0.001, final=True, horizon=9_000)},
        {"population": 10**6, "prior_sd": 0.002, "design": lw.Design(split=[3, 1, 1])},
    ],
)
def test_every_goal_gives_a_repeatable_record_with_the_plan_on_its_curve(goal):
    plan = lw.plan(0.04, **goal)
    record = json.loads(plan.to_json())
    assert record == json.loads(lw.plan(0.04, **goal).to_json())
    curve = record["curve"]
    assert (curve["mark"]["x"], curve["mark"]["y"]) in zip(curve["x"], curve["y"], strict=True)
    assert f"{plan.units_per_arm:,}" in str(plan)


def test_a_plan_draws_itself():
    plan = lw.plan(0.04, lift=0.05)
    assert plan.plot().axes[0].lines
    assert f"horizon={plan.units_per_arm}" in plan._repr_html_()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: lw.plan(0.04), "say what to plan for"),
        (lambda: lw.plan(4, lift=0.05), "0.04 for 4%"),
        (lambda: lw.plan("0.04", lift=0.05), "baseline is '0.04'"),
        (lambda: lw.plan(0.04, lift=math.nan), "lift is nan"),
        (lambda: lw.plan(0.04, lift=0), "no sample can detect"),
        (lambda: lw.plan(0.5, lift="500%"), r"between -100% and \+100%"),
        (lambda: lw.plan(0.04, lift=-0.05), "say that lower is better"),
        (lambda: lw.plan(lw.Baseline(0.04, lower_is_better=True), lift=0.05), "Give -0.05"),
        (lambda: lw.plan(0.04, lift=0.05, power=80), "0.8 for 80%"),
        (lambda: lw.plan(0.04, lift=0.05, lift_sd=0.1), "only 69.1% likely to be better"),
        (lambda: lw.plan(0.04, lift=1e-9), "larger lift"),
        (lambda: lw.plan(0.04, rule=lw.Rule(tolerance=1e-12)), "larger tolerance"),
        (lambda: lw.plan(0.04, lift=0.01, rule=lw.Rule(tolerance=0.001)), "within the tolerance"),
        (lambda: lw.plan(0.04, design=lw.Design(units=10)), "cannot detect any lift"),
        (lambda: lw.plan(0.04, design=lw.Design(days=14)), "daily_units too"),
        (lambda: lw.plan(0.04, design=lw.Design(units=10), rule=lw.Rule(horizon=20)), "only one of them"),
        (lambda: lw.plan(0.04, lift=0.1, power=0.8, design=lw.Design(units=10)), "Leave out the one"),
        (lambda: lw.plan(0.04, population=10**6), "both the population and prior_sd"),
        (lambda: lw.plan(0.04, population=100, prior_sd=0.01), "too small"),
        (lambda: lw.plan(0.04, population=10**6, prior_sd=3), "below 0.196"),
        (lambda: lw.plan(0.04, population=10**6, prior_sd=0.01, lift=0.1), "one goal"),
        (lambda: lw.plan(lw.Baseline(0, sd=1), lift=0.1), "baseline is 0"),
        (lambda: lw.Baseline(2, cv=2), "needs buy_rate"),
        (lambda: lw.Baseline(2, buy_rate=0.1, cv=1, sd=3), "no use for sd"),
        (lambda: lw.Baseline(2, buy_rate=1, cv=0), "does not vary"),
        (lambda: lw.Design(arms=1), "from 2 to 200"),
        (lambda: lw.Design(arms=3, split=[9, 1]), "2 shares for 3 arms"),
        (lambda: lw.Design(split=[1, 0]), "without traffic"),
        (lambda: lw.Design(split="any"), "shares, the control's first"),
    ],
)
def test_bad_input_says_what_to_change(ask, message):
    with pytest.raises(lw.InputError, match=message):
        ask()


def test_a_lift_in_points_is_that_share_of_the_rate():
    assert lw.plan(0.04, lift=grammar.amount("0.2pp", "the lift")).lift == pytest.approx(0.05)


@pytest.mark.parametrize("rows", [None, 4])
def test_a_quantile_is_planned_by_its_error_in_lognormal_values(rows):
    values = stats.lognorm(0.8, scale=400)
    p95, cv = values.ppf(0.95), values.std() / values.mean()
    variance = 0.95 * 0.05 / values.pdf(p95) ** 2 / (rows or 1)
    textbook = (1 + 0.97**2) * variance * (stats.norm.ppf([0.95, 0.8]).sum() / (0.03 * p95)) ** 2
    baseline = lw.Baseline(p95, quantile=0.95, cv=cv, rows=rows, lower_is_better=True)
    plan = lw.plan(baseline, lift=-0.03, rule=lw.Rule(final=True))
    assert (plan.to_dict()["kind"], plan.units_per_arm) == ("quantile", pytest.approx(textbook, rel=0.01))


def test_a_quantiles_plan_waits_for_rows_beyond_it_and_has_its_power():
    baseline, design = lw.Baseline(900, quantile=0.99, sd=9_000), lw.Design(arms=3)
    assert lw.plan(baseline, lift="900%", design=design).units_per_arm >= 25 / 0.01
    found = lw.simulate(baseline, lift=0.1, design=design, runs=lw.Runs(count=2_000, looks=25))
    assert found.power == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("given", "message"),
    [({"quantile": 95, "cv": 1}, "0.95 for 95%"), ({"quantile": 0.9}, "spread in one way")],
)
def test_a_quantiles_baseline_says_what_it_lacks(given, message):
    with pytest.raises(lw.InputError, match=message):
        lw.Baseline(900, **given)


def test_a_lift_of_one_is_asked_about():
    with pytest.raises(lw.InputError, match=r"Do you mean .*1%.* or .*100%"):
        lw.plan(0.04, lift=1)


def test_a_window_delays_a_simulated_test_and_changes_nothing_else():
    plain, late = (
        lw.simulate(
            0.1, lift=0.2, design=lw.Design(daily_units=300, days=14 + wait, window_days=wait), rule=rule
        )
        for wait, rule in [(0, lw.Rule()), (3, lw.Rule(min_days=10))]
    )
    assert (late.power, late.average_days) == pytest.approx((plain.power, plain.average_days + 3))
