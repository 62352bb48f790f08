from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from scipy import stats

from liftwise.decisions.drift import _evidence, check_drift

ARMS = ["control", "b", "c"]


def check(splits, *, daily=2000, seed=0, **options):
    """Check arrivals drawn from one split a day, starting on 1 March."""
    shares = np.array(splits, dtype=float)
    arrivals = np.random.default_rng(seed).multinomial(daily, shares / shares.sum(axis=1, keepdims=True))
    return check_arrivals(arrivals, **options)


def check_arrivals(arrivals, **options):
    arrivals = np.array(arrivals, dtype=float)
    days = [date(2026, 3, 1) + timedelta(day) for day in range(len(arrivals))]
    return check_drift(days, arrivals, ARMS[: arrivals.shape[1]], **options)


def march(day, hour=0):
    return datetime(2026, 3, day, hour, tzinfo=UTC)


def test_evidence_is_half_the_g_statistic():
    counts = np.array([[30.0, 10, 5], [20, 25, 9], [11, 3, 0]])
    table = [[25, 29], [13, 46]]  # the second arm against the others, the second day against the others
    g = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    assert _evidence(counts, np.array([1]), np.array([2]))[0, 1] == pytest.approx(g / 2)


@pytest.mark.parametrize("randomised", [True, False])
def test_a_ramp_fails_and_names_its_day(randomised):
    found = check([[90, 10]] * 7 + [[50, 50]] * 7, randomised=randomised)
    assert found.status == "fail"
    assert "changed on 2026-03-08" in found.message
    assert '"b" got' in found.message


@pytest.mark.parametrize("day", range(1, 14))
def test_a_change_is_dated_wherever_it_falls(day):
    assert f"on 2026-03-{day + 1:02}" in check([[50, 50]] * day + [[40, 60]] * (14 - day)).message


def test_an_arm_added_or_dropped_is_named():
    added = check([[1, 1, 0]] * 5 + [[1, 1, 1]] * 5).message
    assert '2026-03-06 without being declared: "c" got 0.0%' in added
    assert "and 0.0% from then on" in check([[1, 1, 1]] * 5 + [[1, 1, 0]] * 5).message


def test_a_passing_outage_is_found_with_both_its_ends():
    message = check([[50, 50]] * 11 + [[60, 40]] * 3 + [[50, 50]] * 16).message
    assert "on 2026-03-12" in message
    assert "through 2026-03-14" in message


def test_changes_that_cancel_in_the_total_are_found():
    assert check([[70, 30]] * 7 + [[30, 70]] * 7).status == "fail"


def test_declared_phases_pass_but_not_on_the_wrong_day():
    ramp = [[90, 10]] * 7 + [[50, 50]] * 7
    assert check(ramp, phases=[march(8)]).status == "pass"
    assert "2026-03-08" in check(ramp, phases=[march(5)]).message


def test_a_phase_may_start_in_the_middle_of_a_day():
    ramp = [[90, 10]] * 7 + [[70, 30]] + [[50, 50]] * 7
    assert check(ramp, phases=[march(8, 12)]).status == "pass"
    assert check(ramp, phases=[march(8)]).status == "fail"


@pytest.mark.parametrize("randomised", [True, False])
@pytest.mark.parametrize(
    "arrivals", [np.zeros((0, 2)), [[5, 5]], [[0, 0]] * 9, [[9, 0]] * 9, [[1, 0], [0, 0], [0, 1]] * 3]
)
def test_scant_arrivals_pass(arrivals, randomised):
    assert check_arrivals(arrivals, randomised=randomised).status == "pass"


def test_noisy_counts_pass_only_when_they_were_not_randomised():
    clicks = np.random.default_rng(1).lognormal(8, 0.4, size=(30, 2)).round()
    assert check_arrivals(clicks).status == "fail"
    assert check_arrivals(clicks, randomised=False).status == "pass"
