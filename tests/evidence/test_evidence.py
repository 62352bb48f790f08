"""The limits that docs/evidence.md claims, held against the scripts that make its tables."""

import asos
import calibration
import error_rates
import numpy as np
import pytest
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
def test_planned_power_is_met_within_3_points(metric, arms):
    sequential, final = error_rates.with_horizon(metric, arms), error_rates.final_only(metric, arms)
    assert sequential["power before it (planned 80%)"] == pytest.approx(0.8, abs=0.03)
    assert sequential["power in all"] == pytest.approx(sequential["power in all, planned"], abs=0.03)
    assert final["power (planned 80%)"] == pytest.approx(0.8, abs=0.03)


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
    for totals in tests.values():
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
    binary = [totals for totals in asos.load(public_data).values() if totals.kind == "binary"]
    naive, default, *_ = asos.summarise(binary)
    assert default["last look does not confirm"] <= 0.05 * 78 < naive["last look does not confirm"]
