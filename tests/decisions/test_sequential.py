"""The rule before the end: its formulas against plain ones, and its error rates by simulation."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import liftwise as lw
from liftwise.decisions.boundary import tuning
from liftwise.inference import comparison


def plain_boundary(r, arms, alpha=0.05):
    return math.sqrt(2 * (1 + 1 / r) * math.log(1 + math.sqrt(1 + r) / (2 * alpha / arms)))


def best_r(arms, alpha=0.05):
    return optimize.minimize_scalar(
        plain_boundary, args=(arms, alpha), bounds=(1, 50), options={"xatol": 1e-9}
    ).x


def plain_radius(conversions, units, i, j):
    b = plain_boundary(best_r(len(units)) * np.mean(units) / 10_000, len(units))
    p, q = conversions[i] / units[i], conversions[j] / units[j]
    joint = (conversions[i] + conversions[j]) / (units[i] + units[j])
    unpooled = p * (1 - p) / units[i] + q * (1 - q) / units[j]
    return b * math.sqrt(max(unpooled, joint * (1 - joint) * (1 / units[i] + 1 / units[j])))


def looks(rates, units_a_look, runs, count=100, seed=0):
    """Cumulative totals of shape (runs, looks, arms)."""
    units = np.broadcast_to(units_a_look, (runs, count, len(rates)))
    conversions = np.random.default_rng(seed).binomial(units, rates)
    return lw.BinaryTotals(conversions.cumsum(axis=1), units.cumsum(axis=1))


def first_action(result):
    actions = result.verdict.action
    return actions[np.arange(len(actions)), (actions != "continue").argmax(axis=1)]


@pytest.mark.parametrize(("arms", "published"), [(2, 8.399), (3, 9.245), (5, 10.324), (10, 11.798)])
def test_tuning_matches_the_published_values(arms, published):
    assert tuning(0.05 / arms) == pytest.approx(published, abs=5e-4)


@pytest.mark.parametrize(("arms", "threshold"), [(2, 0.6), (3, 0.95), (200, 0.999)])
def test_the_boundary_is_lowest_at_the_horizon(arms, threshold):
    rule, r = lw.Rule(threshold=threshold, horizon=700), best_r(arms, 1 - threshold)
    expected = [plain_boundary(r * share, arms, 1 - threshold) for share in (0.1, 1, 10)]
    assert rule.sequence.width(np.array([70, 700, 7000]), arms) == pytest.approx(expected, rel=1e-6)


@given(st.lists(st.tuples(st.floats(0.05, 0.6), st.integers(1000, 10**7)), min_size=2, max_size=5))
def test_bounds_match_plain_loops(arms):
    units = [size for _, size in arms]
    conversions = [round(rate * size) for rate, size in arms]
    rates = np.divide(conversions, units)
    result = lw.compare(lw.BinaryTotals(conversions, units), split="any")
    for i in range(len(arms)):
        rivals = [j for j in range(len(arms)) if j != i]
        most = max(rates[j] - rates[i] + plain_radius(conversions, units, i, j) for j in rivals)
        least = max(rates[j] - rates[i] - plain_radius(conversions, units, i, j) for j in rivals)
        assert result.loss_bound[i] == pytest.approx(max(most, 0), abs=1e-7)
        best = int(rates.argmax())
        ships = all(rates[j] - rates[0] > plain_radius(conversions, units, j, 0) for j in (i, best))
        rest = "acceptable" if ships else "undecided"
        assert result.status[i] == ("winner" if most < 0 else "loser" if least > 0 else rest)
    gap, radius = rates[1] - rates[0], plain_radius(conversions, units, 1, 0)
    assert (result.safe_low[1], result.safe_high[1]) == pytest.approx((gap - radius, gap + radius), abs=1e-7)


def test_large_batches_and_many_arms_agree_with_single_tests():
    conversions = np.random.default_rng(0).binomial(2000, 0.1, (12, 200))
    batch = lw.compare(lw.BinaryTotals(conversions, 2000))
    assert batch.loss_bound[7] == pytest.approx(lw.compare(lw.BinaryTotals(conversions[7], 2000)).loss_bound)


def test_naive_peeking_names_false_winners_where_the_default_does_not():
    result = lw.compare(looks([0.1, 0.1], 200, runs=1200))
    naive = (result.prob_best.max(axis=-1) > 0.95).any(axis=1).mean()
    assert naive == pytest.approx(0.595, abs=0.045)
    assert 0.005 < (first_action(result) != "continue").mean() < 0.04


def test_david_robinsons_loss_rule_under_peeking():
    result = lw.compare(looks([0.001, 0.0009], 10_000, runs=4000, count=20), prior=lw.BetaPrior(10, 90))
    switches = result.expected_loss[..., 1] < 1e-5
    assert switches[:, -1].mean() == pytest.approx(0.025, abs=0.012)
    assert switches.any(axis=1).mean() == pytest.approx(0.118, abs=0.025)


@pytest.mark.parametrize("split", [[300, 300, 300], [1800, 200], [100] * 5])
def test_equal_arms_rarely_give_a_winner(split):
    result = lw.compare(looks([0.05] * len(split), split, runs=1500), split=split)
    assert np.isin(first_action(result), ["ship", "keep_control"]).mean() < 0.05


def test_an_arm_worse_than_the_tolerance_is_rarely_shipped():
    result = lw.compare(looks([0.1, 0.0949], 500, runs=2000), rule=lw.Rule(tolerance=0.005))
    actions = first_action(result)
    assert (actions == "ship").mean() < 0.05
    assert (actions == "keep_control").mean() > 0.9


def test_the_always_valid_interval_covers_at_every_look():
    result = lw.compare(looks([0.1, 0.13], 300, runs=2000))
    missed = ((result.safe_low[..., 1] > 0.03) | (result.safe_high[..., 1] < 0.03)).any(axis=1)
    assert 0.01 < missed.mean() < 0.05


@pytest.mark.parametrize(
    "prior", [[lw.BetaPrior(500, 9500), lw.BetaPrior(1500, 8500)], lw.BetaPrior(1e4, 1e4), lw.LiftPrior(0.01)]
)
def test_no_prior_moves_the_verdict(prior):
    totals = looks([0.1, 0.11], 300, runs=50)
    assert (lw.compare(totals, prior=prior).verdict.action == lw.compare(totals).verdict.action).all()


def test_the_verdict_needs_no_integration(monkeypatch):
    monkeypatch.delattr(comparison.Comparison, "prob_best")
    monkeypatch.delattr(comparison.Comparison, "expected_loss")
    result = lw.compare(lw.BinaryTotals([400, 560], 10_000))
    assert (result.verdict.action, list(result.status)) == ("ship", ["loser", "winner"])


@pytest.mark.parametrize(
    ("waits", "decides"),
    [
        (lw.BinaryTotals([49, 0], 5000), lw.BinaryTotals([50, 0], 5000)),
        (lw.BinaryTotals([5000, 4951], 5000), lw.BinaryTotals([5000, 4950], 5000)),
        (lw.RevenueTotals([1990, 0], [199, 0], 5000), lw.RevenueTotals([2000, 0], [200, 0], 5000)),
        (lw.NumericTotals([9, 1], 1, 99), lw.NumericTotals([9, 1], 1, 100)),
    ],
)
def test_nothing_is_decided_on_thin_data_but_an_outage_still_counts(waits, decides):
    early = lw.compare(waits)
    assert early.verdict.action == "continue"
    assert np.isnan(early.loss_bound).all()
    assert lw.compare(decides).verdict.action == "keep_control"


def test_revenue_per_order_waits_for_orders_not_visitors():
    """1% of visitors order, so the first looks hold one order an arm, which seems to have no variance."""
    rng = np.random.default_rng(0)
    ordered = rng.random((150, 20_000, 2)) < 0.01
    spend = np.zeros(ordered.shape)
    spend[ordered] = rng.lognormal(3, 1, ordered.sum())
    units = np.arange(200, 20_001, 200)[:, None]
    x, y, yy = (
        v.reshape(150, 100, 200, 2).sum(axis=2).cumsum(axis=1) / units for v in (ordered, spend, spend**2)
    )
    sd_x, sd_y = np.sqrt(x - x**2), np.sqrt(yy - y**2)
    correlation = np.minimum((y - x * y) / np.maximum(sd_x * sd_y, 1e-300), 1)
    totals = lw.RatioTotals(
        *(lw.NumericTotals(m, sd, units + 0 * m) for m, sd in [(y, sd_y), (x, sd_x)]), correlation
    )
    result = lw.compare(totals)
    assert (first_action(result) != "continue").mean() < 0.05
    assert np.isfinite(result.loss_bound[:, -1]).all()


def test_a_metric_that_is_still_zero_for_everyone_bounds_no_loss():
    result = lw.compare(lw.NumericTotals([0, 0], 0, 500), rule=lw.Rule(tolerance=0.01))
    assert result.verdict.action == "continue"
    assert "has not varied yet" in result.checks[1].message


def test_one_small_order_among_zeros_bounds_no_loss():
    result = lw.compare(lw.NumericTotals([1e-4, 0], [2e-3, 0], 400), rule=lw.Rule(tolerance=0.01))
    assert result.verdict.action == "continue"
    assert "yet to vary" in result.verdict.reason


def test_an_outage_does_not_keep_the_other_arms_from_a_verdict():
    result = lw.compare(lw.NumericTotals([5, 5, 0], [1, 1, 0], 10_000), rule=lw.Rule(tolerance=0.1))
    assert result.status.tolist() == ["acceptable", "acceptable", "loser"]
