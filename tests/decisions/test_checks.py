"""Each check speaks when it should, and only then."""

import json
import pickle
import re

import mpmath
import numpy as np
import pytest

import liftwise as lw
from liftwise.cli.flags import as_flag
from liftwise.core import grammar
from liftwise.core.messages import spelled
from liftwise.decisions.case import Case, Measurement
from liftwise.decisions.shares import planned_shares
from liftwise.decisions.split import SplitTest, log_evidence
from liftwise.inference.comparison import Comparison
from liftwise.results.findings import Findings

ARMS = ["control", "b"]
FINAL = lw.Rule(final=True)


def warnings(result):
    return {check.name: check.message for check in result.checks if check.status != "pass"}


def at_units(units, **options):
    return lw.compare(lw.BinaryTotals(np.rint(np.multiply(units, 0.1)), units), **options)


def test_a_sound_test_passes_everything():
    result = lw.compare(lw.BinaryTotals([400, 520], 10_000), ARMS, rule=FINAL)
    assert [(check["name"], check["status"]) for check in result.checks] == [
        ("split", "pass"),
        ("sample size", "pass"),
        ("prior sensitivity", "pass"),
    ]


def test_the_split_reference_value():
    assert log_evidence(np.array([5200, 4800]), np.array([0.5, 0.5])) == pytest.approx(6.0758176516, abs=1e-9)


@pytest.mark.parametrize("units", [[70, 20, 10], [700_100_000, 199_950_000, 99_950_000]])
def test_the_split_evidence_against_mpmath(units):
    shares, log_gamma = [0.7, 0.2, 0.1], mpmath.loggamma
    with mpmath.workdps(40):
        arms = zip(units, map(mpmath.mpf, shares), strict=True)
        expected = log_gamma(1000) - log_gamma(1000 + sum(units))
        expected += sum(log_gamma(1000 * w + x) - log_gamma(1000 * w) - x * mpmath.log(w) for x, w in arms)
    assert log_evidence(np.array(units, float), np.array(shares)) == pytest.approx(float(expected), abs=1e-4)


def test_the_split_alarm_is_at_a_thousand():
    assert at_units([5200, 4800]).verdict.action == "continue"  # ln E = 6.08, and ln 1000 = 6.91
    result = at_units([5215, 4785])
    assert result.verdict.action == "invalid"
    assert result.prob_best.sum() == pytest.approx(1)


def test_a_sound_split_rarely_alarms_however_often_it_is_checked():
    units = np.random.default_rng(0).multinomial(1000, [0.9, 0.1], (3000, 100)).cumsum(axis=1)
    assert SplitTest(units, np.array([0.9, 0.1])).failed.any(axis=1).mean() <= 0.002


def test_a_failed_split_asks_for_the_plan_and_never_offers_the_shares_seen():
    message = spelled(warnings(at_units([9490, 510], arms=ARMS))["split"], as_flag)
    assert "the plan's own shares with --split. If it was ramped" in message
    assert "split" not in warnings(at_units([9490, 510], arms=ARMS, split=grammar.split("control=95,b=5")))


def test_planned_traffic_and_units_go_together():
    assert at_units([40, 0]).verdict.action == "invalid"
    assert at_units([5, 0]).verdict.action == "continue"
    assert at_units([500, 500, 1], split=[1, 1, 0]).verdict.action == "invalid"
    assert at_units([500, 500, 0], split=[1, 1, 0]).verdict.action == "continue"


def test_a_skipped_split_check_says_so():
    assert "skipped" in warnings(at_units([9000, 1000], split="any"))["split"]


def test_each_phase_is_held_to_its_own_split():
    shares = planned_shares([{"control": 90, "b": 10}, {"control": 50, "b": 50}], ARMS)
    sound, swapped = [[9000, 1000], [5000, 5000]], [[8500, 1500], [5500, 4500]]
    test = SplitTest(np.array([sound, swapped]), shares)
    assert test.failed.tolist() == [False, True]
    assert test.check((1,), ARMS).message.startswith('In phase 1, arm "control" has 85%')


def test_a_small_steady_leak_shows_over_many_phases():
    assert SplitTest(np.array([[5120, 4880]] * 20), np.full((20, 2), 0.5)).failed
    assert not SplitTest(np.array([[5120, 4880]] * 2), np.full((2, 2), 0.5)).failed


def test_too_little_data_names_the_arm_and_the_need():
    message = warnings(at_units([10_000, 10_000, 200], split="any"))["sample size"]
    assert re.search(r'"C".* 25 expected conversions.* has 20\.', message)


@pytest.mark.parametrize(
    ("totals", "prior", "expected"),
    [
        (lw.BinaryTotals([900, 930], 10_000), lw.BetaPrior(9, 91), set()),
        (lw.BinaryTotals([900, 930], 10_000), lw.BetaPrior(0.1, 0.1), set()),
        (lw.BinaryTotals([900, 930], 10_000), lw.BetaPrior(1800, 18_200), {"mostly prior"}),
        (lw.BinaryTotals([900, 930], 10_000), lw.BetaPrior(50, 50), {"prior conflict"}),
        (lw.NumericTotals([50, 51], 10, 400), lw.NormalPrior(48, 5), set()),
        (lw.NumericTotals([50, 50.2], 10, 400), lw.NormalPrior(50, 0.4), {"mostly prior"}),
        (lw.NumericTotals([50, 51], 10, 400), lw.NormalPrior(80, 5), {"prior conflict"}),
        (lw.BinaryTotals([900, 930], 10_000), lw.LiftPrior(0.02), set()),
        (lw.BinaryTotals([900, 1800], 10_000), lw.LiftPrior(0.02), {"prior conflict"}),
    ],
)
def test_priors_that_outweigh_or_contradict_the_data(totals, prior, expected):
    assert set(warnings(lw.compare(totals, ARMS, prior=prior))) == expected


def test_a_verdict_that_the_prior_made_is_reported():
    result = lw.compare(
        lw.BinaryTotals([40, 44], 1000), ARMS, rule=FINAL, prior={"b": lw.BetaPrior(200, 1800)}
    )
    assert result.verdict.action == "ship"
    assert "under a flatter prior it would be inconclusive" in warnings(result)["prior sensitivity"]


@pytest.mark.parametrize(("z", "warned"), [(1.82, True), (1.86, False)])
def test_a_sceptic_needs_a_lead_larger_by_the_root_of_one_and_a_quarter(z, warned):
    result = lw.compare(lw.NumericTotals([100, 100 + z], np.sqrt(5000), 10_000), ARMS, rule=FINAL)
    assert result.verdict.action == "ship"
    assert ("prior sensitivity" in warnings(result)) == warned


@pytest.mark.parametrize("rule", [lw.Rule(), FINAL])
@pytest.mark.parametrize("revenue", [58_000, 70_000])
def test_the_cv_at_which_the_verdict_changes(rule, revenue):
    def given(cv):
        return lw.compare(lw.RevenueTotals([50_000, revenue], 1000, 20_000, cv), ARMS, rule=rule)

    turning = float(re.search(r"At ([\d.]+) or", warnings(given(None))["cv"])[1])
    assert given(turning * 1.08).verdict.action != "ship"
    assert given(turning / 1.08).verdict.action == "ship"
    assert "cv" not in warnings(given(2))


def test_assumptions_are_stated_until_the_user_settles_them():
    top, bottom = lw.NumericTotals([5, 5.5], 20, 10**5), lw.NumericTotals([0.1, 0.1], 0.3, 10**5)
    assumed = lw.compare(lw.RatioTotals(top, bottom), ["x", "y"], stakes=lw.Stakes(1e6))
    assert set(warnings(assumed)) == {"correlation", "control", "value"}
    settled = lw.compare(lw.RatioTotals(top, bottom, 0.9), ["x", "y"], control="x", stakes=lw.Stakes(1e6, 1))
    assert not warnings(settled)


def without_top_unit(*arms, rule=FINAL):
    def totals(samples):
        return lw.NumericTotals(
            [s.mean() for s in samples], [s.std(ddof=1) for s in samples], list(map(len, samples))
        )

    metric = Measurement(
        Comparison(totals(arms)), without_extremes=totals([np.sort(sample)[:-1] for sample in arms])
    )
    return lw.Result(Findings(Case((metric,), [tuple(ARMS)], rule)))


def test_one_huge_order_is_found():
    control, b = np.random.default_rng(0).lognormal(3, 1, (2, 600))
    assert "extreme units" not in warnings(without_top_unit(control, b))
    b[0] = 400 * np.median(b)
    assert re.search(
        'rests on a few units.*"b" would go', warnings(without_top_unit(control, b))["extreme units"]
    )


def test_a_verdict_that_one_unit_hides_is_found():
    control, b = np.random.default_rng(0).normal([[10], [10.4]], 1, (2, 600))
    control[0] = 300
    assert 'the verdict would be to ship "b"' in warnings(without_top_unit(control, b))["extreme units"]


def test_a_check_is_its_own_record():
    result = lw.compare(lw.BinaryTotals([1, 2], 9))
    assert json.loads(json.dumps(result.checks)) == result.checks == result.records()[0]["checks"]
    assert pickle.loads(pickle.dumps(result.checks))[0].name == result.checks[0]["name"] == "split"


def test_none_where_many_were_expected_is_not_mostly_prior():
    assert "mostly prior" not in [check.name for check in lw.compare(lw.BinaryTotals([100, 0], 1000)).checks]


@pytest.mark.parametrize(("value", "noted"), [(None, False), (1, False), (0.3, True)])
def test_a_value_on_revenue_is_noted(value, noted):
    result = lw.compare(lw.RevenueTotals([900, 950], 30, 500), stakes=lw.Stakes(traffic=1e6, value=value))
    assert any("counted as 0.3" in check.message for check in result.checks) == noted
