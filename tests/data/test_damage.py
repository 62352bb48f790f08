"""Damaged data gives the clean answer, a refusal or `invalid`, and never another verdict."""

from copy import deepcopy
from dataclasses import replace

import damage
import numpy as np
import pandas as pd
import pytest
from damage import DAY, START, log, rows, totals

import liftwise as lw

B, ALL = ["b"], ["b", "control"]


def damaged(shape, harm, arms, lift=0.0):
    case = deepcopy(damage.clean(shape, 0, lift)[0])
    harm(case, arms)
    return case


def failures(analysis):
    return {check.name: check.message for check in analysis.checks if check.status == "fail"}


def observed(case):
    return case.analyze().primary.totals.observed


def test_no_damage_gives_another_verdict_and_the_ledger_adds_up():
    for shape, harms, arms, seed, lift in damage.trials(25, seed=1):
        outcome, adds_up = damage.trial(shape, harms, arms, seed % 2, lift)
        assert (outcome != "another verdict", adds_up) == (True, True), (harms, arms, lift)


@pytest.mark.parametrize(
    ("shape", "harm", "arms", "check"),
    [
        (rows, damage.no_time_unless_bought, ALL, "incomplete rows"),
        (rows, damage.no_id_unless_bought, ALL, "incomplete rows"),
        (rows, damage.zeros_left_blank, B, "empty cells"),
        (rows, damage.rows_repeated, B, "repeated rows"),
        (rows, damage.segments_split_unevenly, ALL, "segment balance"),
        (log, damage.purchases_repeated, B, "repeated rows"),
        (log, damage.exports_that_overlap, ALL, "repeated rows"),
        (log, damage.ids_in_upper_case, B, "ids"),
        (log, damage.events_in_local_time, ALL, "clocks"),
        (log, damage.purchases_without_sessions, B, "session ids"),
        (log, damage.purchases_without_times, B, "incomplete events"),
        (log, damage.purchases_without_ids, B, "incomplete events"),
        (log, damage.purchases_without_amounts, B, "empty cells"),
        (log, damage.rounded_ids_made_whole_again, ALL, "ids"),
        (log, damage.purchases_renamed, B, "event names"),
        (log, damage.purchases_without_names, B, "event names"),
        (log, damage.long_ids_rounded_in_part, B, "ids"),
        (log, damage.purchases_dated_1970, B, "incomplete events"),
        (log, damage.purchases_sent_again_a_second_later, B, "repeated rows"),
        (log, damage.outage, B, "silent arm"),
        (totals, damage.days_left_blank, B, "empty cells"),
    ],
)
def test_the_check_that_fails_names_the_cause(shape, harm, arms, check):
    analysis = damaged(shape, harm, arms).analyze()
    assert (analysis.verdict.action, check in failures(analysis)) == ("invalid", True)


@pytest.mark.parametrize(
    ("shape", "harm", "words"),
    [
        (rows, damage.rows_are_visits, 'unit="user_id".*rows_are_units=True'),
        (rows, damage.segment_spelt_two_ways, '"PHONE" and one "phone"'),
        (totals, damage.running_totals, "running=True"),
        (totals, damage.days_pasted_twice, "twice"),
        (totals, damage.exports_that_overlap, "twice"),
        (totals, damage.zipped_copy_beside_it, "hold the same rows"),
        (totals, damage.overwritten_delta_table, "is a Delta table"),
        (totals, damage.formulas_never_calculated, "never calculated"),
        (totals, damage.division_errors, "#DIV/0!"),
        (log, damage.ids_rounded_by_a_float, "has been rounded"),
        (log, damage.ids_as_spark_writes_rounded_floats, "has been rounded"),
    ],
)
def test_what_has_two_readings_is_refused_with_its_cure(shape, harm, words):
    with pytest.raises(lw.InputError, match=words):
        damaged(shape, harm, ALL).analyze()


@pytest.mark.parametrize(
    ("shape", "harm", "cure"),
    [
        (rows, damage.buyers_in_two_arms, {}),
        (rows, damage.stray_arm, {}),
        (rows, damage.zeros_left_blank, {"blanks_are_zero": True}),
        (rows, damage.rows_are_visits, {"unit": "user_id"}),
        (log, damage.events_in_seconds, {}),
        (log, damage.orders_under_a_login, {}),
        (log, damage.fast_clocks, {}),
        (log, damage.purchases_repeated_with_their_ids, {}),
        (log, damage.uuids_in_upper_case, {}),
        (log, damage.ids_that_a_float_holds, {}),
        (log, damage.ids_as_spark_writes_floats, {}),
        (log, damage.header_of_two_lines, {}),
        (totals, damage.merged_cells, {}),
        (totals, damage.filter_by_the_hour_in_cet, {}),
        (totals, damage.filter_that_divides_by_zero, {}),
        (totals, damage.filter_on_a_float32, {}),
        (totals, damage.running_totals, {"running": True, "time": "day"}),
    ],
)
def test_what_has_one_reading_gives_the_clean_answer(shape, harm, cure):
    case = damaged(shape, harm, B if shape is not totals else ALL)
    case.options |= cure
    assert observed(case) == pytest.approx(
        damage.clean(shape, 0, 0.0)[3], rel=2e-3 * (harm is damage.fast_clocks) + 1e-9
    )


def test_windows_that_stale_orders_do_not_cover_are_open():
    case = damaged(log, damage.orders_six_days_stale, ALL)
    last = case.events["at"][case.events.event == "purchase"].max()
    analysis = case.analyze()
    assert analysis.primary.units.sum() == (case.rows["at"] <= last - 7 * DAY).sum()
    assert "stale data" in [check.name for check in analysis.checks]
    case.options["scope"] = replace(case.options["scope"], as_of=START + 21 * DAY)
    assert case.analyze().primary.units.sum() == (case.rows["at"] <= START + 14 * DAY).sum()


def test_units_with_no_first_arm_must_not_decide_the_verdict():
    """Four buyers in ten of the control's are logged as b too, which is under 1% of the units."""
    bought, user = np.tile(np.arange(20_000) < 600, 2), np.arange(40_000)
    frame = pd.DataFrame(
        {"user": user, "arm": np.repeat(["control", "b"], 20_000), "bought": bought, "at": START}
    )
    frame = pd.concat([frame, frame[:240].assign(arm="b", at=START + DAY)])
    options = {"arm": "arm", "unit": "user", "metrics": [lw.Binary("bought")]}
    assert "put back" in failures(lw.analyze(frame, **options))["units left out"]
    assert lw.analyze(frame, time="at", **options).primary.totals.observed.tolist() == [0.03, 0.03]


def test_a_covariate_that_the_test_changed_stops_only_a_metric_that_matters():
    case = damaged(rows, damage.covariate_that_the_test_changed, ALL, lift=0.6)
    assert "covariate balance" in failures(case.analyze())
    metrics = [lw.Binary("bought", name="plain"), case.metric]
    assert lw.analyze(case.rows, arm="arm", metrics=metrics).verdict.action == "ship"


def test_subtotals_are_refused_by_their_rows(csv):
    days = " ".join(f"{day},{arm},1000,{orders}" for arm, orders in (("a", 50), ("b", 70)) for day in "1234")
    path = csv(f"day,arm,n,y {days} Subtotal_(3_days),b,3000,210 Total,b,4000,280")
    with pytest.raises(lw.InputError, match="subtotal in rows 10 and 11"):
        lw.analyze(path, arm="arm", count="n", metrics=[lw.Binary("y")])


def test_last_days_that_are_empty_in_every_arm_are_left_out(csv):
    path = csv("arm,n,y a,100,5 b,100,7 a,90,4 b,95,6 a,40, b,41,")
    analysis = lw.analyze(path, arm="arm", count="n", metrics=[lw.Binary("y")])
    assert (analysis.primary.units.tolist(), failures(analysis)) == ([190, 195], {})


def test_days_that_scatter_widen_the_interval_and_give_the_spread_of_spend():
    rng, size = np.random.default_rng(0), 2 * 112
    days = pd.DataFrame(
        {"day": START + np.arange(size) // 2 * DAY, "arm": ["control", "b"] * 112, "n": 9_000}
    )
    days["clicks"] = 9 * rng.binomial(1_000, 0.1, size)  # each person is seen nine times
    days["buyers"] = rng.binomial(9_000, 0.02, size)
    days["sales"] = rng.gamma(4 * days.buyers, 10)  # a buyer's cv is 0.5
    metrics = [lw.Binary("clicks"), lw.Revenue("sales", buyers="buyers")]
    analysis = lw.analyze(days, arm="arm", count="n", time="day", metrics=metrics)
    assert analysis["clicks"].totals.units == pytest.approx([112_000] * 2, rel=0.3)
    assert analysis["sales"].totals.cv == pytest.approx([0.5] * 2, rel=0.25)


def test_amounts_in_another_unit_and_a_table_for_one_arm_stop_the_verdict():
    case = damaged(log, damage.orders_under_a_login, ALL)
    case.events.loc[case.events.arm == "b", "amount"] *= 100
    case.logins = [
        logins[logins.user_id.isin(case.rows.user_id[case.rows.arm == "b"])] for logins in case.logins
    ]
    case.rows.loc[case.rows.arm == "b", "at"] = case.rows["at"].dt.floor("D")
    assert {"scale", "identities", "clocks"} <= failures(case.analyze()).keys()


def test_an_arm_with_no_share_need_have_no_rows_and_a_control_may_be_a_group():
    frame = damage.clean(rows, 0, 0.6)[0].rows.replace({"control": "Control Group", 0.0: 1, 1.0: 2})
    split = {"Control Group": 1, "b": 1, "holdout": 0}
    analysis = lw.analyze(frame, arm="arm", metrics=[lw.Binary("bought", success=2)], split=split)
    assert (analysis.arms, analysis.verdict.action) == (("Control Group", "b"), "ship")


def test_a_timeline_passes_over_years_with_no_data(csv):
    path = csv("arm,day,y a,2016-03-01,1 b,2016-03-03,0 a,2026-01-01,0 b,2026-01-01,1")
    days = lw.analyze(path, arm="arm", time="day", metrics=[lw.Binary("y")]).timeline()
    assert [(day["day"], day["units"]) for day in days if day["arm"] == "b"] == [
        *[("2016-03-01", 0), ("2016-03-02", 0), ("2016-03-03", 1), ("2026-01-01", 2)]
    ]


def test_a_column_for_each_arm_or_a_rate_is_named_as_such(csv):
    with pytest.raises(lw.InputError, match="a column for each arm"):
        lw.analyze(
            csv("metric,control,b visitors,900,950 orders,40,52"), arm="arm", metrics=[lw.Binary("orders")]
        )
    path = csv("arm,n,rate a,1000,0.041 b,1000,0.052")
    with pytest.raises(lw.InputError, match="If it is a rate"):
        lw.analyze(path, arm="arm", count="n", metrics=[lw.Binary("rate")])
    analysis = lw.analyze(path, arm="arm", count="n", metrics=[lw.Binary("round(rate * n)")])
    assert analysis.primary.totals.conversions.tolist() == [41, 52]


def test_ids_that_differ_in_case_from_units_out_of_scope_are_no_near_miss():
    case = deepcopy(damage.clean(log, 0, 0.0)[0])
    earlier, theirs = (table.assign(user_id=table.user_id.str.upper()) for table in (case.rows, case.events))
    case.rows, case.events = (
        damage.stacked(case.rows, earlier.assign(at=START - DAY)),
        damage.stacked(case.events, theirs),
    )
    case.options["scope"] = replace(case.options["scope"], start=START)
    assert failures(case.analyze()) == {}


def test_a_filter_can_leave_out_the_export_that_overlaps():
    case = damaged(totals, damage.exports_that_overlap, ALL)
    case.options["where"] = "file <> 'second'"
    assert observed(case) == pytest.approx(damage.clean(totals, 0, 0.0)[3])


def test_copies_are_sure_where_any_column_has_a_fine_time():
    case = damaged(rows, damage.rows_repeated, ALL)
    del case.options["time"]
    assert "repeated rows" in failures(case.analyze())


def test_an_arm_that_falls_silent_when_enrolment_ends():
    case = deepcopy(damage.clean(log, 0, 0.6)[0])
    case.rows = case.rows[case.rows["at"] < START + 14 * DAY]
    case.metric, case.options["scope"] = lw.Binary(event="view"), lw.Scope()
    assert not failures(case.analyze())
    case.events = case.events[(case.events.arm == "b") | (case.events["at"] < START + 14 * DAY)]
    assert "silent arm" in failures(case.analyze())


def tabs_on_ids(case):
    case.events.loc[case.purchases(B, 0.4), "user_id"] += "\t"


def an_extra_event_in_one_arm(case):
    case.events = damage.stacked(case.events, case.events[case.purchases(B)].assign(event="purchase_2"))


def one_event_in_2099(case):
    stray = case.events[case.purchases(B)][:1].assign(at=START.replace(year=2099))
    case.events = damage.stacked(case.events, stray)


def ids_that_differ_only_in_case(case):
    """And the events of as many people again, who are not in the test."""
    damage.rename_users(case, lambda at: f"{'kK'[at % 2]}{'xX'[at // 2 % 2]}{at // 4}")
    case.events = damage.stacked(case.events, case.events.assign(user_id="_" + case.events.user_id))


@pytest.mark.parametrize(
    "change", [tabs_on_ids, an_extra_event_in_one_arm, one_event_in_2099, ids_that_differ_only_in_case]
)
def test_harmless_oddities_change_nothing(change):
    case = deepcopy(damage.clean(log, 0, 0.0)[0])
    case.options["scope"] = lw.Scope()
    expected = observed(case)
    change(case)
    analysis = case.analyze()
    assert (failures(analysis), analysis.primary.totals.observed) == ({}, pytest.approx(expected))
