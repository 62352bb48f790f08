"""The rule at the end, the horizon, and guardrails."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import liftwise as lw
from liftwise.decisions.case import Case, Measurement
from liftwise.inference.comparison import Comparison
from liftwise.results.findings import Findings
from liftwise.results.records import full_records

FINAL = lw.Rule(final=True)
ARMS = ("control", "b", "c")


def judge(conversions, units=10_000, rule=FINAL, **options):
    return lw.compare(
        lw.BinaryTotals(conversions, units), ARMS[: np.shape(conversions)[-1]], rule=rule, **options
    )


def outcome(result):
    return result.verdict.action, result.verdict.arm, result.status.tolist()


def measurement(totals, lower_is_better=False, timeline=None, **more):
    comparison = Comparison(totals, lower_is_better=lower_is_better)
    return Measurement(comparison, timeline=timeline, timeline_units=timeline and timeline.units, **more)


def with_context(totals, rule=None, guardrails=(), has_control=True, checks=(), names=(), **more):
    metrics, arms = (measurement(totals, **more), *guardrails), names or [ARMS[: totals.shape[-1]]]
    return lw.Result(Findings(Case(metrics, arms, rule or lw.Rule(), has_control=has_control, checks=checks)))


def load_time(means, margin=5, **more):
    """A guardrail whose differences have a standard error of 1."""
    return measurement(
        lw.NumericTotals(means, np.sqrt(5000), 10_000), True, name="load", margin=margin, **more
    )


@pytest.mark.parametrize(
    ("conversions", "expected"),
    [
        ([400, 450], ("ship", "b", ["loser", "winner"])),  # z = 1.75
        ([400, 444], ("inconclusive", None, ["undecided", "undecided"])),  # z = 1.55
        ([450, 400], ("keep_control", "control", ["winner", "loser"])),
        ([400, 470, 468], ("ship", "b", ["loser", "acceptable", "acceptable"])),
        (
            [400, 450, 448],
            ("inconclusive", None, ["undecided"] * 3),
        ),  # 1.75 is too little when picked from two
        ([400, 410, 300], ("inconclusive", None, ["undecided", "undecided", "loser"])),
        ([400, 600, 470], ("ship", "b", ["loser", "winner", "loser"])),
    ],
)
def test_the_threshold_at_the_end(conversions, expected):
    assert outcome(judge(conversions)) == expected


def test_the_threshold_can_be_moved():
    assert judge([400, 444], rule=lw.Rule(final=True, threshold=0.9)).verdict.action == "ship"


def test_an_arm_that_only_beats_the_control_says_so():
    verdict = judge([400, 470, 468]).verdict
    assert "not clearly the best" in verdict.reason
    assert verdict.acceptable == ["b", "c"]


@pytest.mark.parametrize(("tolerance", "action"), [(0.00146, "inconclusive"), (0.00147, "ship")])
def test_the_tolerance_meets_insiders_published_loss(tolerance, action):
    rule = lw.Rule(final=True, tolerance=tolerance)
    verdict = judge([381, 328, 10], [4717, 4733, 90], rule, split="any").verdict
    assert (verdict.action, verdict.leader) == (action, "c")
    assert "has the least expected loss, 0.15 pp" in verdict.reason


@pytest.mark.parametrize("final", [False, True])
def test_two_near_identical_good_variants_are_both_acceptable(final):
    result = judge([40_000, 44_000, 44_050], 10**6, lw.Rule(final=final, tolerance=0.002))
    assert outcome(result) == ("ship", "c", ["loser", "acceptable", "acceptable"])


@pytest.mark.parametrize("final", [False, True])
def test_a_tie_goes_to_the_control_wherever_it_stands(final):
    result = judge([40_000] * 3, 10**6, lw.Rule(final=final, tolerance=0.002), control="c")
    assert (result.verdict.action, result.verdict.arm) == ("keep_control", "c")


def test_a_thin_arm_is_neither_chosen_nor_in_the_way():
    alone = judge([100, 0], [100_000, 20], split="any")
    assert alone.prob_best[1] > 0.97
    assert outcome(alone) == ("inconclusive", None, ["undecided"] * 2)
    assert judge([100, 0], [100_000, 20], split="any", lower_is_better=True).verdict.action == "inconclusive"
    beside = judge([200, 100, 0], [100_000, 100_000, 20], split="any")
    assert outcome(beside) == ("keep_control", "control", ["winner", "loser", "undecided"])
    assert 'leaves out "c", with too little data' in beside.verdict.reason


def test_nothing_replaces_a_control_that_is_too_thin():
    assert judge([0, 200, 100], [20, 100_000, 100_000], split="any").verdict.action == "inconclusive"


@pytest.mark.parametrize(
    ("horizon", "action", "warned"),
    [
        (12_000, "continue", False),
        (10_000, "ship", False),
        (9100, "ship", False),
        (9000, "inconclusive", True),
    ],
)
def test_the_plans_level_holds_only_until_just_past_the_horizon(horizon, action, warned):
    result = judge([400, 460], rule=lw.Rule(horizon=horizon))
    assert result.verdict.action == action
    assert ("horizon" in [check.name for check in result.checks]) == warned
    assert judge([400, 460], rule=lw.Rule(horizon=horizon, final=True)).verdict.action == "ship"


def test_continuing_mentions_final_in_one_line():
    assert "final=True" in judge([400, 460], rule=None).verdict.advice
    assert judge([400, 460]).verdict.advice is None


def test_timed_rows_keep_the_verdict_of_the_horizon():
    days = lw.BinaryTotals(
        [[200, 215], [400, 460], [600, 630], [800, 800]], np.outer([1, 2, 3, 4], [5000] * 2)
    )
    result = with_context(days[-1], lw.Rule(horizon=8000, min_days=0), timeline=days)
    assert result._found.daily_actions.tolist() == ["continue", "ship", "ship", "ship"]
    assert result.prob_best == pytest.approx([0.5, 0.5])
    assert "as it stood on day 2" in result.checks[-1].message
    final = with_context(days[-1], FINAL, timeline=days)
    assert final._found.daily_actions.tolist() == ["continue", "continue", "continue", "inconclusive"]


def test_each_test_of_a_timed_batch_has_its_own_horizon_day():
    units = np.array([[5000, 10_000], [10_000, 20_000], [20_000, 30_000]])[..., None].repeat(2, axis=-1)
    conversions = [[[200, 200], [460, 400]], [[400, 460], [800, 800]], [[800, 800], [1200, 1200]]]
    days = lw.BinaryTotals(conversions, units)
    result = with_context(days[-1], lw.Rule(horizon=10_000, min_days=0), timeline=days)
    assert result.verdict.action.tolist() == ["ship", "inconclusive"]
    assert result._found.daily_actions[:, 0].tolist() == ["continue", "ship", "ship"]


@given(st.integers(0, 10**6), st.sampled_from([None, 0.004]), st.booleans())
def test_a_batch_gives_each_test_its_own_verdict(seed, tolerance, lower):
    rng = np.random.default_rng(seed)
    units = rng.choice([30, 4000, 5000, 5000, 5400], (6, 3))
    conversions = rng.binomial(units, rng.uniform(0.03, 0.06, units.shape))
    options = {"rule": lw.Rule(horizon=rng.choice([3300, 4900]).item(), tolerance=tolerance), "split": "any"}
    batch = judge(conversions, units, lower_is_better=lower, **options)
    for test, result in enumerate(batch):
        alone = judge(conversions[test], units[test], lower_is_better=lower, **options)
        assert outcome(result) == outcome(alone)
        assert (batch.verdict.reason[test], batch.checks[test]) == (alone.verdict.reason, alone.checks)


def test_adjusted_totals_wait_for_enough_conversions():
    adjusted = lw.NumericTotals([0.001, 0.02], 0.05, 1000)
    assert with_context(adjusted).verdict.action == "ship"
    assert with_context(adjusted, unadjusted=lw.BinaryTotals([1, 20], 1000)).verdict.action == "continue"


def test_without_a_control_the_baseline_is_shipped_by_name():
    result = with_context(lw.BinaryTotals([560, 400], 10_000), has_control=False)
    assert (result.verdict.action, result.verdict.arm) == ("ship", "control")


def test_beating_a_baseline_that_is_no_control_is_not_enough():
    result = with_context(lw.BinaryTotals([400, 470, 468], 10_000), FINAL, has_control=False)
    assert outcome(result) == ("inconclusive", None, ["loser", "undecided", "undecided"])


def test_a_failed_check_of_the_data_spoils_its_own_test():
    checks = [
        (),
        (lw.Check.failure("units in several arms", "some 24% of units are in two arms.", "Fix it."),),
    ]
    result = with_context(lw.BinaryTotals([[400, 560]] * 2, 10_000), checks=checks)
    assert result.verdict.action.tolist() == ["ship", "invalid"]
    assert outcome(result[1]) == ("invalid", None, ["undecided"] * 2)
    assert result[1].verdict.reason.endswith("check failed: some 24% of units are in two arms.")


def test_each_test_may_name_its_own_arms():
    result = with_context(lw.BinaryTotals([[400, 560], [560, 400]], 10_000), names=[("p", "q"), ("r", "s")])
    assert result.verdict.arm.tolist() == ["q", "r"]
    assert [row["arm"] for row in result.to_dicts()] == ["p", "q", "r", "s"]
    assert result[1].verdict.reason.startswith('"r" beats "s"')


# The boundary is 3.04 standard errors before the end, and 1.645 at it.
@pytest.mark.parametrize(
    ("slower_by", "final", "action", "state"),
    [
        (1.9, False, "ship", "safe"),
        (2.3, False, "continue", "unclear"),
        (7.6, False, "continue", "unclear"),
        (8.1, False, "keep_control", "harmful"),
        (3.3, True, "ship", "safe"),
        (3.4, True, "ship", "unclear"),
        (4.9, True, "ship", "unclear"),
        (5.1, True, "keep_control", "unclear"),
        (6.7, True, "keep_control", "harmful"),
    ],
)
def test_guardrails(slower_by, final, action, state):
    guardrail = load_time([900, 900 + slower_by])
    result = with_context(lw.BinaryTotals([400, 560], 10_000), lw.Rule(final=final), guardrails=(guardrail,))
    (record,) = full_records(result._found, (), charts=False)
    assert result.verdict.action == action
    assert (record["metrics"][1]["role"], record["metrics"][1]["arms"][1]["guardrail"]) == (
        "guardrail",
        state,
    )
    assert ('"load"' in result.verdict.reason) == (state != "safe")


def test_a_guardrail_that_should_stay_high_is_harmed_by_a_fall():
    for fall, action in (5.05, "keep_control"), (4.95, "ship"), (-20, "ship"):
        totals = lw.NumericTotals([900, 900 - fall], np.sqrt(5000), 10_000)
        guardrail = measurement(totals, name="pages", margin=5)
        result = with_context(lw.BinaryTotals([400, 560], 10_000), FINAL, guardrails=(guardrail,))
        assert result.verdict.action == action


@pytest.mark.parametrize("rule", [lw.Rule(), FINAL, lw.Rule(final=True, tolerance=1e-4)])
def test_the_best_safe_arm_is_shipped_when_the_leader_does_harm(rule):
    result = with_context(
        lw.BinaryTotals([400, 800, 560], 10_000), rule, guardrails=(load_time([900, 950, 900]),)
    )
    assert outcome(result) == ("ship", "c", ["loser", "loser", "winner"])


def test_harm_ends_a_test_before_its_main_metric_can():
    result = with_context(lw.BinaryTotals([4, 5], 10_000), guardrails=(load_time([900, 950]),))
    assert (result.verdict.action, result.status[1]) == ("keep_control", "loser")


@pytest.mark.parametrize(
    ("crashes", "margin", "action"), [(0, 0.003, "ship"), (0, 0.002, "continue"), (20, 0.003, "continue")]
)
def test_a_guardrail_too_rare_to_measure_can_still_be_cleared(crashes, margin, action):
    # With 25 imagined crashes an arm, the radius is 3.04 × √50 / 10,000 = 0.00215.
    comparison = Comparison(lw.BinaryTotals([0, crashes], 10_000), lower_is_better=True)
    guardrail = Measurement(comparison, name="crashed", margin=margin)
    assert with_context(lw.BinaryTotals([400, 560], 10_000), guardrails=(guardrail,)).verdict.action == action


@pytest.mark.parametrize(("horizon", "action"), [(None, "continue"), (12_500, "ship"), (20_000, "continue")])
def test_a_plan_clears_a_guardrail_by_its_own_boundary(horizon, action):
    # The harm is 2.5 standard errors inside the margin, and the boundary is 2.03 / √t.
    guardrails = (load_time([900, 902.5]),)
    result = with_context(lw.BinaryTotals([400, 560], 10_000), lw.Rule(horizon=horizon), guardrails)
    assert result.verdict.action == action


@pytest.mark.parametrize(("slower_by", "action"), [(4.9, "ship"), (5.1, "keep_control")])
def test_a_plan_ends_without_a_ship_if_the_estimated_harm_is_beyond_the_margin(slower_by, action):
    guardrails = (load_time([900, 900 + slower_by]),)
    result = with_context(lw.BinaryTotals([400, 560], 10_000), lw.Rule(horizon=10_000), guardrails)
    assert result.verdict.action == action
