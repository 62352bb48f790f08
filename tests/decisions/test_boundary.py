"""The boundary of a planned test, against simulated paths and at its corners."""

import numpy as np
import pytest
from scipy import stats

import liftwise as lw

HORIZON = 1e6


def verdict(leads, share, **rule):
    """Of variants that are `leads` standard errors ahead of the control."""
    units = share * HORIZON
    means = 10 + np.insert(np.asarray(leads, float), 0, 0, axis=-1) * np.sqrt(2 / units)
    return lw.compare(lw.NumericTotals(means, 1, round(units)), rule=lw.Rule(horizon=HORIZON, **rule)).verdict


@pytest.mark.parametrize(
    ("share", "z", "action"),
    [
        (0.005, 9, "continue"),
        (0.02, 3.9, "continue"),
        (0.02, 4.1, "ship"),
        (0.5, 2.8, "continue"),
        (0.5, 2.9, "ship"),  # 2.03 / √0.5 = 2.87
        (0.5, -0.15, "continue"),
        (0.5, -0.25, "inconclusive"),  # (2.03 − 2.87/2 − 1.04·√0.5) / √0.5 = −0.2
        (0.5, -3.5, "keep_control"),
        (1, 2, "inconclusive"),
        (1.09, 2.05, "ship"),
        (1.2, 3.9, "inconclusive"),
        (1.2, 4.1, "ship"),
    ],
)
def test_the_corners_of_the_boundary(share, z, action):
    assert verdict([z], share).action == action


def test_the_best_looking_variant_speaks_for_the_test():
    assert verdict([-1, 1], 0.5).action == "continue"
    assert verdict([-1, -1], 0.5).action == "inconclusive"
    assert verdict([2.2, 0], 1).action == "inconclusive"  # enough for one variant, but picked from two
    both = verdict([2.4, 2.5], 1)
    assert (both.arm, both.acceptable) == ("C", ["B", "C"])


def test_a_tolerance_has_no_early_stop():
    assert verdict([-1], 0.5, tolerance=1e-6).action == "continue"


@pytest.mark.parametrize(
    ("shares", "threshold"), [((1, 1), 0.95), ((1, 1), 0.8), ((1, 1, 1, 1), 0.9), ((18, 1, 1), 0.9)]
)
def test_equal_arms_use_most_of_their_risk_and_no_more(shares, threshold):
    rng, runs, alpha = np.random.default_rng(0), 4_000, 1 - threshold
    step = np.array(shares) * 1_000
    units = np.arange(1, 121)[:, None, None] * step
    means = rng.normal(0, np.sqrt(step), (120, runs, len(shares))).cumsum(axis=0) / units
    rule = lw.Rule(horizon=100 * step.mean(), threshold=threshold)
    action = lw.compare(lw.NumericTotals(means, 1, units), split="any", rule=rule).verdict.action
    assert 0.75 * alpha < (action == "ship").any(axis=0).mean() < alpha


@pytest.mark.parametrize("variants", [1, 2, 4])
def test_the_level_is_a_little_above_dunnetts(variants):
    level = lw.Rule().boundary.level(np.full(variants + 1, 1e6), 0)
    correlated = stats.multivariate_normal(np.zeros(variants), (np.eye(variants) + 1) / 2)
    assert 0.039 < 2 * (1 - correlated.cdf(np.full(variants, level))) < 0.043


def test_waiting_beside_a_high_chance_is_explained():
    totals, rule = lw.BinaryTotals([400, 485], 10_000), lw.Rule(horizon=40_000)
    found = lw.compare(totals, rule=rule).verdict
    for part in "conversion rate", "+21.2%", "99.8%", "checked repeatedly", "10,000 of its 40,000":
        assert part in found.reason
    assert "final" not in found.advice


def test_advice_to_stop_never_offers_the_rule_for_one_look():
    stakes = lw.Stakes(traffic=1e6, value=1, weekly_cost=1e6)
    advice = lw.compare(lw.BinaryTotals([400, 455], 10_000), stakes=stakes).verdict.advice
    assert advice.startswith('Keep "A"')
    assert "final" not in advice


def test_two_equally_good_variants_ship_with_no_plan():
    found = lw.compare(lw.BinaryTotals([4000, 6000, 6001], 100_000)).verdict
    assert (found.action, found.arm, found.acceptable) == ("ship", "C", ["B", "C"])


@pytest.mark.parametrize("rule", [lw.Rule(), lw.Rule(final=True), lw.Rule(horizon=60_000)])
def test_revenue_with_no_cv_is_judged_as_if_it_were_3(rule):
    revenue = np.stack([np.full(40, 1e5), np.linspace(1e5, 1.5e5, 40)], axis=-1)
    guessed, two, three = (
        lw.compare(lw.RevenueTotals(revenue, 2_000, 50_000, cv), rule=rule).verdict for cv in (None, 2, 3)
    )
    assert guessed.action.tolist() == three.action.tolist() != two.action.tolist()
    assert "if the cv, which was not given, is at most 3" in guessed.reason[-1]


@pytest.mark.parametrize(("mean", "action"), [(9.5, "inconclusive"), (9.4, "ship")])
def test_a_small_arm_borrows_the_variance_of_a_large_one(mean, action):
    # The pooled standard error is √(1/9,000 + 100/1,000) = 0.316, where the unpooled is 0.11.
    totals = lw.NumericTotals([mean, 10], [1, 10], [1_000, 9_000])
    assert lw.compare(totals, split="any", rule=lw.Rule(final=True)).verdict.action == action
