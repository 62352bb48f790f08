"""The simulator against published error rates, and against units drawn one by one."""

import json
import math
import tracemalloc

import numpy as np
import pytest
from scipy import stats

import liftwise as lw
from liftwise.planning.scenario import Scenario
from liftwise.planning.simulation import draw_units, near_a_verdict

FEW = lw.Runs(count=300, looks=20)
SIZE = lw.Design(units=20_000)


def test_peeking_at_95_percent_names_a_winner_in_60_percent_of_equal_tests():
    simulation = lw.simulate(0.1, design=SIZE, runs=lw.Runs(count=5_000, looks=100))
    assert simulation.naive.false_winners == pytest.approx(0.595, abs=0.02)
    assert 0.01 < simulation.false_winners < 0.03


def test_david_robinsons_wrong_switches():
    """From "Is Bayesian A/B Testing Immune to Peeking? Not Exactly": switch once b's loss is under 1e-5."""
    daily = np.random.default_rng(0).binomial(10_000, [0.001, 0.0009], (20, 10_000, 2))
    totals = lw.BinaryTotals(daily.cumsum(axis=0), np.full(daily.shape, 10_000).cumsum(axis=0))
    switch = lw.compare(totals, prior=lw.BetaPrior(10, 90)).expected_loss[..., 1] < 1e-5
    assert switch[-1].mean() == pytest.approx(0.025, abs=0.005)
    assert switch.any(axis=0).mean() == pytest.approx(0.118, abs=0.012)


def test_a_final_rule_has_the_power_and_loss_of_a_z_test():
    simulation = lw.simulate(
        lw.Baseline(50, sd=30),
        lift=0.01,
        design=lw.Design(days=10, daily_units=1_000),
        rule=lw.Rule(final=True),
        stakes=lw.Stakes(traffic=1_000_000),
    )
    z, bar = 0.5 / (30 * math.sqrt(2 / 5_000)), stats.norm.ppf(0.95)
    assert simulation.false_winners == pytest.approx(0.1, abs=0.01)
    assert simulation.power == pytest.approx(stats.norm.sf(bar - z), abs=0.012)
    assert simulation.wrong == pytest.approx(stats.norm.sf(bar + z), abs=0.003)
    assert simulation.power + simulation.wrong + simulation.undecided == pytest.approx(1)
    assert simulation.realised_cost == pytest.approx(1_000_000 * 0.5 * (1 - simulation.power))
    assert (simulation.average_units, simulation.average_days, simulation.early_power) == pytest.approx(
        (5_000, 10, 0)
    )
    assert simulation.to_dict()["looks"] == 10


def test_a_harmful_variant_has_no_power_and_costs_only_when_shipped():
    naive = lw.simulate(lw.Baseline(0.1, lower_is_better=True), lift=0.02, design=SIZE, runs=FEW).naive
    assert math.isnan(naive.power)
    assert naive.wrong > 0.03
    assert naive.realised_loss == pytest.approx(0.002 * naive.wrong)


def test_accepting_one_of_two_equal_arms_is_no_false_winner():
    simulation = lw.simulate(0.1, design=SIZE, rule=lw.Rule(tolerance=0.03), runs=FEW)
    assert simulation.average_units_if_equal < 5_000
    assert simulation.false_winners < 0.02


def test_a_sceptical_prior_tames_naive_peeking():
    flat = lw.simulate(0.1, design=SIZE, runs=FEW)
    sceptical = lw.simulate(0.1, design=SIZE, runs=FEW, prior=lw.BetaPrior(10_000, 90_000))
    assert sceptical.naive.false_winners < 0.01 < 0.3 < flat.naive.false_winners


def drawn(baseline, units, looks, runs=4_000):
    """One arm's totals at the last look, `runs` times over."""
    so_far = np.broadcast_to(np.linspace(0, units, looks + 1)[1:, None, None].round(), (looks, runs, 1))
    return baseline.population.draw(np.full((runs, 1), baseline.mean), so_far, np.random.default_rng(0))[
        -1, :, 0
    ]


def assert_same_distribution(ours, theirs):
    assert stats.ks_2samp(ours, theirs).pvalue > 0.001


@pytest.mark.parametrize(("units", "looks"), [(300, 1), (300, 100), (10_000, 100)])
def test_spend_is_as_skewed_as_buyers_drawn_one_by_one(units, looks):
    totals = drawn(lw.Baseline(4, buy_rate=0.2, cv=math.sqrt(math.expm1(1.5**2))), units, looks)
    rng = np.random.default_rng(1)
    spends = [20 * rng.lognormal(-(1.5**2) / 2, 1.5, buyers) for buyers in rng.binomial(units, 0.2, 4_000)]
    revenue, cv = np.array([(spend.sum(), spend.std(ddof=1) / spend.mean()) for spend in spends]).T
    assert_same_distribution(totals.revenue, revenue)
    assert_same_distribution(totals.cv, cv)
    assert stats.spearmanr(totals.revenue, totals.cv)[0] == pytest.approx(
        stats.spearmanr(revenue, cv)[0], abs=0.08
    )


@pytest.mark.parametrize("looks", [1, 5, 20])
def test_numeric_and_ratio_totals_are_those_of_normal_units(looks):
    covariance = [[9, 0.6 * 3 * 0.5], [0.6 * 3 * 0.5, 0.25]]
    top, bottom = np.random.default_rng(1).multivariate_normal([8, 2], covariance, (12, 4_000)).T
    ratio = drawn(lw.Baseline(4, sd=3, denominator=2, denominator_sd=0.5, correlation=0.6), 12, looks)
    numeric = drawn(lw.Baseline(8, sd=3), 12, looks)
    for totals, values in (numeric, top), (ratio.numerator, top), (ratio.denominator, bottom):
        assert_same_distribution(totals.mean, values.mean(axis=1))
        assert_same_distribution(totals.sd, values.std(axis=1, ddof=1))
    assert_same_distribution(ratio.correlation, stats.pearsonr(top, bottom, axis=1).statistic)
    assert_same_distribution(ratio.observed, top.sum(axis=1) / bottom.sum(axis=1))


@pytest.mark.parametrize("split", [(1, 1), (9, 1), (1, 1, 1, 1), (30, 30, 1)])
@pytest.mark.parametrize(
    "baseline",
    [lw.Baseline(0.005), lw.Baseline(5, sd=3, lower_is_better=True), lw.Baseline(2, buy_rate=0.05, cv=3)],
)
@pytest.mark.parametrize("prior", [None, pytest.param(lw.LiftPrior(0.2), marks=pytest.mark.slow)])
def test_the_looks_that_naive_peeking_skips_hold_no_verdict(baseline, split, prior):
    if prior and len(split) > 2:
        split = split[:2]  # with more arms, none is skipped
    scenario, rng = Scenario(baseline, lw.Design(split=split), lw.Rule(final=True)), np.random.default_rng(0)
    units = draw_units(scenario.design.shares, np.geomspace(1_000, 500_000, 6).round(), 300, rng)
    totals = baseline.population.draw(scenario.means(np.zeros(300)), units, rng)
    result = lw.compare(
        totals, split="any", rule=scenario.rule, lower_is_better=baseline.lower_is_better, prior=prior
    )
    decided, near = result.verdict.action != "inconclusive", near_a_verdict(scenario.case(totals, prior))
    assert decided.any()
    assert near[decided].all()


@pytest.mark.parametrize("units", [1, 7, 10**12])
@pytest.mark.parametrize(
    "baseline",
    [
        0.1,
        lw.Baseline(-5, sd=3),
        lw.Baseline(2, buy_rate=0.05, cv=0),
        lw.Baseline(2, sd=3, denominator=1, denominator_sd=0),
    ],
)
def test_any_size_of_any_kind_runs(baseline, units):
    record = json.loads(lw.simulate(baseline, lift=0.1, design=lw.Design(units=units), runs=FEW).to_json())
    assert record["power"] == (1 if units > 7 else 0)


def test_a_seed_repeats_and_progress_reaches_the_end():
    def run(seed, progress=None):
        runs = lw.Runs(count=2_500, seed=seed)
        return lw.simulate(lw.Baseline(5, sd=3), design=SIZE, runs=runs, progress=progress).to_dict()["naive"]

    steps = []
    assert run(1, steps.append) == run(1) != run(2)
    assert 0 < steps[0] < steps[-1] == 1


def test_memory_does_not_grow_with_the_runs():
    def peak(count):
        tracemalloc.start()
        lw.simulate(lw.Baseline(5, sd=3), design=SIZE, runs=lw.Runs(count=count))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak(8_000) < 1.2 * peak(4_000)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: lw.simulate(0.04), "say how long"),
        (lambda: lw.simulate(0.04, lift="-200%", design=SIZE), "between -100% and"),
        (lambda: lw.simulate(0.04, lift_sd=0.1, design=SIZE), "expected lift too"),
        (lambda: lw.simulate(0.04, design=SIZE, runs=500), r"Runs\(count="),
        (
            lambda: lw.simulate(0.04, design=SIZE, runs=lw.Runs(count=10**6, looks=1_000)),
            "fewer runs or looks",
        ),
        (lambda: lw.simulate(0.04, design=SIZE, prior=lw.NormalPrior(0, 1)), "takes a BetaPrior"),
        (
            lambda: lw.simulate(0.04, design=SIZE, prior=lw.LiftPrior(0.05), runs=lw.Runs(count=10_001)),
            "with a prior on lift is 2,000,000",
        ),
        (lambda: lw.Runs(count=0), "from 1 to 1,000,000"),
        (lambda: lw.Runs(looks=2.5), "whole number"),
        (lambda: lw.Runs(seed=-1), "seed is -1"),
    ],
)
def test_bad_input_says_what_to_change(ask, message):
    with pytest.raises(lw.InputError, match=message):
        ask()
