"""The limits that docs/evidence.md claims, held against the scripts that make its tables."""

import asos
import calibration
import clean_data
import damage
import error_rates
import numpy as np
import planned
import pytest
import quantiles
from scipy import stats

import liftwise as lw


@pytest.mark.slow
@pytest.mark.parametrize(("metric", "arms"), error_rates.SCENARIOS)
def test_the_default_rule_errs_in_at_most_5_percent(metric, arms):
    row = error_rates.default_rule(metric, arms)
    assert row["false winners"] <= 0.05 < row["false winners, naive"]
    assert row["beyond the tolerance"] <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "split"), error_rates.SPARSE)
def test_so_it_does_on_sparse_skewed_orders(rate, split):
    row = error_rates.sparse_orders(rate, split)
    assert {name: share for name, share in row.items() if ":" in name and share > 0.05} == {}


@pytest.mark.slow
@pytest.mark.parametrize(("metric", "arms"), error_rates.SCENARIOS)
def test_planned_power_is_met_within_2_points(metric, arms):
    sequential, final = error_rates.with_horizon(metric, arms), error_rates.final_only(metric, arms)
    assert sequential["power (planned 80%)"] == pytest.approx(0.8, abs=0.02)
    assert final["power (planned 80%)"] == pytest.approx(0.8, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(("arms", "slack"), [(2, 0), (3, 0.05), (5, 0.05)])
def test_a_planned_test_is_on_average_shorter_than_one_look(arms, slack):
    (row,) = planned.length(arms, peer_runs=0)
    assert float(row["largest size"]) <= 1.33 + slack
    assert float(row["average, equal arms"]) <= 0.75 + slack
    assert float(row["average, planned lift"]) <= 0.90 + slack
    assert row["power"] == pytest.approx(0.8, abs=0.02)


def at_most(limit, runs):
    """With two standard errors of room, since fewer tests are run here than for the page."""
    return limit + 2 * np.sqrt(limit * (1 - limit) / runs)


@pytest.mark.slow
@pytest.mark.parametrize("design", planned.SPLITS)
def test_a_planned_test_ships_an_equal_arm_in_at_most_5_percent(design):
    _, *shares = planned.false_ships(design, blocks=6).values()
    assert max(shares) <= at_most(0.05, 1_500)


@pytest.mark.slow
@pytest.mark.parametrize("arrivals", planned.ARRIVALS)
def test_so_does_a_plan_in_days(arrivals):
    assert planned.by_days(arrivals, runs=1_000)["false ships"] <= at_most(0.05, 1_000)


@pytest.mark.slow
def test_so_does_a_plan_in_days_for_a_quantile_or_a_funnel():
    _, *shares = planned.rows_by_days("a steady ramp", batches=8).values()
    assert max(shares) <= at_most(0.05, 200)


@pytest.mark.slow
@pytest.mark.parametrize("name", quantiles.PLANNED)
def test_a_plan_for_a_quantile_or_a_funnel_has_its_power(name):
    assert quantiles.planned_power(name)["power"] == pytest.approx(0.8, abs=0.025)


@pytest.mark.slow
@pytest.mark.parametrize("split", [(90, 10), (10, 90)])
def test_so_does_one_look_at_a_small_arm(split):
    _, *shares = error_rates.small_arm(split).values()
    assert max(shares) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("model", calibration.MODELS)
def test_posterior_figures_are_calibrated(model):
    # In these two the truths cannot be drawn from the model's own prior.
    slack = 3 if "lognormal" in model or "numeric, flat" in model else 1
    row = calibration.calibrate(model)
    for figure in "mean", "diff", "lift":
        assert row[f"{figure} covered"] == pytest.approx(0.9, abs=0.015 * slack)
    assert row["was best"] == pytest.approx(row["said best"], abs=0.01 * slack)
    assert row["close calls: was best"] == pytest.approx(row["close calls: said best"], abs=0.025 * slack)
    assert 1 - 0.1 * slack < row["realised / expected loss"] < 1.1


@pytest.mark.public_data
def test_every_asos_look_goes_through_compare(public_data):
    tests = asos.load(public_data)
    assert len({experiment for experiment, _ in tests}) == 78
    for totals, _ in tests.values():
        result, running = lw.compare(totals, split="any"), totals.units.all(axis=-1)
        assert np.isnan(result.prob_best[~running]).all()
        assert set(result.verdict.action[~running]) <= {"continue"}
        assert result.prob_best[running].sum(axis=-1) == pytest.approx(1)
        # With this many units, every posterior is Normal.
        last = totals[-1]
        variance = last.unit_variance / last.units
        z = (last.observed - last.observed[0]) / np.sqrt(variance + variance[0])
        assert result.chance_to_beat[-1, 1:] == pytest.approx(stats.norm.cdf(z[1:]), abs=0.005)


@pytest.mark.public_data
def test_on_asos_the_default_rule_is_overturned_less_often_than_peeking(public_data):
    binary = [test for test in asos.load(public_data).values() if test[0].kind == "binary"]
    naive, unplanned, with_plan, *_ = asos.verdicts(binary, asos.stops_by_rule(binary, peer=False))
    for rule in unplanned, with_plan:
        assert rule["last look does not confirm"] <= 0.05 * 78 < naive["last look does not confirm"]
    assert with_plan["mean share of units used"] < 0.7 < unplanned["mean share of units used"]


@pytest.mark.slow
def test_damage_never_changes_a_verdict_or_the_ledgers_sum():
    for row in damage.table(300):
        assert (row["another verdict"], row["ledger out"]) == ("0", "0")


@pytest.mark.slow
@pytest.mark.parametrize(("looks", "tests"), [(clean_data.daily_totals, 300), (clean_data.logs, 40)])
def test_clean_data_is_seldom_stopped(looks, tests):
    assert clean_data.spoiled(looks, tests)["spoiled"] <= at_most(0.01, tests)


@pytest.mark.slow
def test_a_quantiles_interval_covers_nine_times_in_ten():
    for row in quantiles.coverage(batches=4):
        assert row["an arm's"] == pytest.approx(0.9, abs=0.035)


@pytest.mark.slow
@pytest.mark.parametrize("name", quantiles.METRICS)
def test_quantiles_funnels_and_covariates_keep_the_promise(name):
    assert quantiles.false_winners(name, batches=3)["false winners"] <= 0.05


@pytest.mark.slow
def test_covariates_leave_no_more_variance_than_least_squares():
    left = quantiles.variance_left()
    assert left["liftwise"] <= left["NumPy"] * 1.0001 < 0.9
