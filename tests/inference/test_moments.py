"""Merged moments equal those of the raw values, and strata are unbiased with honest variances."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftwise.inference.moments import Moments
from liftwise.inference.strata import Strata

seeds = st.integers(0, 2**32)


def singles(values):
    return Moments(np.ones(len(values)), values, np.zeros((*values.shape, values.shape[1])))


def assert_describes(moments, values):
    assert moments.count == len(values)
    gaps = values - values.mean(axis=0) if len(values) else values
    assert moments.mean == pytest.approx(values.sum(axis=0) / max(len(values), 1))
    assert moments.squares == pytest.approx(gaps.T @ gaps, abs=1e-9)


@given(seeds, st.integers(0, 40))
def test_merging_in_any_order_gives_the_moments_of_the_values(seed, size):
    rng = np.random.default_rng(seed)
    values, group = rng.normal(50, 3, size=(size, 2)), rng.integers(6, size=size)
    merged = singles(values).merge(group, 6)
    assert_describes(merged[0] + merged[1], values[group < 2])
    assert_describes(merged.reshape(2, 3).pooled(-1)[1, 0], values[group >= 3])


@given(seeds, st.integers(1, 19))
def test_each_day_merges_exactly_the_samples_that_hold_on_it(seed, days):
    rng = np.random.default_rng(seed)
    values, group = rng.normal(size=(30, 2)), rng.integers(2, size=30)
    since, till = np.sort(rng.integers(days + 1, size=(2, 30)), axis=0)
    running = singles(values).running(group, 2, since, till, days)
    for day in range(days):
        assert_describes(running[day, 1], values[(group == 1) & (since <= day) & (day < till)])


@given(seeds)
def test_removing_a_unit_undoes_adding_it(seed):
    values = np.random.default_rng(seed).normal(size=(9, 1))
    assert_describes(singles(values).pooled(0).without(values[:1, 0])[0], values[1:])


DESIGNS = {  # units by phase and arm
    "ramp": [[900, 100], [500, 500]],
    "tiny in a phase": [[300, 300, 300], [5000, 5000, 2]],
    "dropped": [[300, 300, 300], [900, 900, 0]],
    "replaced": [[400, 400, 0], [400, 0, 400]],
    "bandit": [[250, 250, 250, 250], [600, 350, 30, 20], [30, 900, 50, 20]],
    "alone at first": [[800, 0], [500, 500]],
}


@pytest.mark.parametrize("name", DESIGNS)
def test_a_drifting_baseline_biases_no_comparison_and_no_variance_is_understated(name):
    units = np.array(DESIGNS[name], dtype=float)
    phases, arms = units.shape
    strata, effects = Strata(units), np.arange(arms) / 10
    truth = (np.arange(phases)[:, None] * -5 + effects) * (units > 0)
    assert np.diff(strata.mean(truth)[0]) == pytest.approx(np.diff(effects), abs=1e-12)

    noise = np.random.default_rng(0).normal(size=(40_000, phases, arms)) * (units > 0)
    estimates = strata.mean(noise / np.sqrt(np.maximum(units, 1)))[:, 0]
    for i, j in combinations(range(arms), 2):
        claimed = 1 / strata.units[0, i] + 1 / strata.units[0, j]
        assert 0.5 < np.var(estimates[:, i] - estimates[:, j]) / claimed < 1.03


def test_a_tiny_arm_does_not_cost_the_others_its_phase():
    assert Strata(np.array(DESIGNS["tiny in a phase"], dtype=float)).units[0, :2] == pytest.approx(5300)


def test_an_arm_that_never_ran_beside_another_cannot_be_told():
    assert Strata(np.array([[50.0, 50, 0], [0, 0, 50]])).units.tolist() == [[50, 50, 0]]


def test_the_stratified_variance_leaves_out_the_drift_between_phases():
    values = np.random.default_rng(3).normal(size=(2, 2, 500)) + np.array([0, 100])[:, None, None]
    phases = singles(values.reshape(-1, 1)).reshape(4, 500).pooled(-1).reshape(2, 2)
    merged = Strata(phases.count).merge(phases)
    assert merged.sd()[0] == pytest.approx(np.sqrt(values.var(axis=-1, ddof=1).mean(axis=0)))
