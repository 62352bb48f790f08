"""Simulations behind the figures in docs/evidence.md. Run with -s to see them."""

from datetime import date, timedelta

import numpy as np
import pytest

import liftwise as lw
from liftwise.decisions.case import Case, Measurement
from liftwise.decisions.drift import check_drift
from liftwise.decisions.timing import decide
from liftwise.experiments.allocation import chances, thompson_shares
from liftwise.inference.comparison import Comparison
from liftwise.inference.moments import Moments
from liftwise.inference.samples import Sample

pytestmark = pytest.mark.slow
DAYS = [date(2026, 3, 1) + timedelta(day) for day in range(30)]
FALLING = np.linspace(0.10, 0.05, len(DAYS))


def run_daily(lifts, *, baselines=FALLING, adaptive=True, stratified=True, runs=2000, daily=2000):
    """Each day is a phase with a look at its end. Gives the conversions forgone, and the first arm named."""
    rng, arms = np.random.default_rng(5), tuple("abcde"[: len(lifts)])
    units, converted = np.zeros((2, runs, len(DAYS), len(arms)))
    shares = np.full((runs, len(arms)), 1 / len(arms))
    regret, named = np.zeros(runs), np.full(runs, -1)
    for day, baseline in enumerate(baselines):
        rates = baseline * (1 + np.array(lifts))
        units[:, day] = arrivals = rng.multinomial(daily, shares)
        converted[:, day] = rng.binomial(arrivals, rates)
        regret += arrivals @ (rates.max() - rates)
        sample = Sample(units[:, : day + 1], Moments.constant(converted[:, : day + 1], 1))
        case = Case(
            (
                Measurement(
                    Comparison(lw.BinaryTotals(*(sample if stratified else sample.unstratified()).counted()))
                ),
            ),
            [arms],
        )
        named = np.where(named < 0, decide(case).choice, named)
        if adaptive:
            shares = thompson_shares(chances(case), shares, 0.05)
    return regret.mean(), named


@pytest.mark.parametrize("lifts", [(0, 0.1), (0, 0.05, 0.15), (0, 0, 0.05, 0.1, 0.2)], ids=str)
def test_thompson_forgoes_far_less_than_an_even_split(lifts):
    (thompson, named), (even, named_evenly) = run_daily(lifts), run_daily(lifts, adaptive=False)
    best = len(lifts) - 1
    print(
        f"\nlifts {lifts}: regret {thompson:.0f} against {even:.0f}; "
        f"best arm named in {np.mean(named == best):.1%} against {np.mean(named_evenly == best):.1%}"
    )
    assert even == pytest.approx(2000 * FALLING.sum() * (max(lifts) - np.mean(lifts)), rel=0.01)
    assert thompson < 0.5 * even


@pytest.mark.parametrize("arms", [2, 3, 5])
def test_false_winners_stay_rare_under_thompson(arms):
    def false_winners(**options):
        return np.mean(run_daily([0] * arms, **options)[1] >= 0)

    falling, rising = false_winners(), false_winners(baselines=FALLING[::-1])
    # On a rising baseline an arm that gets more traffic looks better, and so gets more still.
    pooled = false_winners(baselines=FALLING[::-1], stratified=False)
    print(f"\n{arms} equal arms: falling {falling:.1%}, rising {rising:.1%}, rising and pooled {pooled:.1%}")
    assert max(falling, rising) <= 0.05 < pooled


def alarms(draw, runs, **options):
    """The share of runs in which the drift check fails on any day."""
    rng, failed = np.random.default_rng(6), 0
    for _ in range(runs):
        arrivals = draw(rng).astype(float)
        arms = list("abcde"[: arrivals.shape[1]])
        looks = (check_drift(DAYS[:day], arrivals[:day], arms, **options) for day in range(2, len(DAYS) + 1))
        failed += any(check.status == "fail" for check in looks)
    return failed / runs


@pytest.mark.parametrize(
    ("daily", "shares"), [(2000, [0.5, 0.5]), (2000, [0.2] * 5), (20, [0.9, 0.1])], ids=str
)
def test_drift_alarms_are_rare_under_daily_checking(daily, shares):
    rate = alarms(lambda rng: rng.multinomial(rng.poisson(daily, len(DAYS)), shares), 1500)
    print(f"\n{daily} units a day at {shares}: false alarms {rate:.2%}")
    assert rate <= 0.005


def test_drift_alarms_are_rare_on_counts_that_were_not_randomised():
    rate = alarms(lambda rng: rng.lognormal(8, 0.4, (len(DAYS), 2)).round(), 1500, randomised=False)
    print(f"\nnoisy counts: false alarms {rate:.2%}")
    assert rate <= 0.015


def test_drift_finds_a_small_change():
    shares = [[0.5, 0.5]] * 15 + [[0.47, 0.53]] * 15
    rate = alarms(lambda rng: rng.multinomial(2000, shares), 300)
    print(f"\n50% to 53% half way: found in {rate:.1%}")
    assert rate > 0.9
