"""What a scan makes of awkward rows: who is left out, what is refused, and what it says."""

from datetime import UTC, date, datetime, timedelta

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from support.scans import check, scan, tally, totals

import liftwise as lw
from liftwise.scan.fetch import show_sql
from liftwise.scan.study import Rows, Study

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(("conflicts", "status"), [(0, "pass"), (2, "warn"), (3, "fail")])
def test_units_in_several_arms_are_left_out_and_fail_above_one_percent(conflicts, status):
    ids = [*range(200), *range(conflicts)]
    arms = ["ab"[(unit + (row >= 200)) % 2] for row, unit in enumerate(ids)]
    found = tally(pa.table({"id": ids, "arm": arms}), lw.Binary(), unit="id")
    assert found.units.sum() == 200 - conflicts
    assert check(found, "units in several arms").status == status


def test_rows_whose_id_repeats_are_units_only_when_told(csv):
    path = csv("id,arm,y 1,a,1 1,a,1 2,b,0")
    with pytest.raises(lw.InputError, match='"id" repeats: 3 rows have 2 ids'):
        totals(path, lw.Binary("y"))
    assert totals(path, lw.Binary("y"), rows_are_units=True).conversions.tolist() == [2, 0]
    assert totals(path, lw.Binary("y"), unit="id").conversions.tolist() == [1, 0]


def test_an_empty_cell_is_no_conversion_and_no_spend_but_no_number(csv):
    path = csv("arm,y a,1 a, a,0 b,1 b,1")
    found = tally(path, lw.Binary("y", name="b"), lw.Revenue("y", name="r"), lw.Numeric("y"))
    assert [metric.totals.units.tolist() for metric in found.metrics.values()] == [[3, 2], [3, 2], [2, 2]]
    assert found.metrics["y"].totals.mean.tolist() == [0.5, 1]
    assert check(found, "empty cells").message == 'Left out of "y": 1 unit with no value for it.'


def test_a_row_of_totals_with_an_empty_cell_leaves_that_metric_with_its_units(csv):
    path = csv("arm,n,y,z a,100,5,1 a,50,,2 b,90,9,3")
    found = tally(path, lw.Binary("y"), lw.Binary("z"), count="n", blanks_are_zero=False)
    assert [metric.totals.units.tolist() for metric in found.metrics.values()] == [[100, 90], [150, 90]]
    assert "50 units" in check(found, "empty cells").message


def test_rows_with_no_arm_or_id_are_counted(csv):
    found = tally(csv("id,arm,y 1,a,0 ,a,1 ,b,1 1,,1 2,b,1"), lw.Binary("y"), unit="id")
    assert found.metrics["y"].totals.conversions.tolist() == [0, 1]
    assert check(found, "incomplete rows").message.startswith("Left out 3 rows")


def test_negative_revenue_falls_back_to_the_numeric_model_in_that_test_alone(csv):
    path = csv("test,arm,y x,a,-3 x,a,0 x,b,5 x,b,7 y,a,3 y,b,0")
    refunded, plain = scan(Study(Rows(path, arm="arm", test="test"), [lw.Revenue("y")]))
    assert refunded.metrics["y"].totals.mean.tolist() == [-1.5, 6]
    assert check(refunded, "negative revenue").status == "warn"
    assert (plain.metrics["y"].totals.kind, plain.checks) == ("revenue", ())


def test_a_full_refund_is_neither_a_sale_nor_a_loss(csv):
    found = totals(csv("id,arm,y 1,a,10.1 1,a,20.2 1,a,-30.3 2,b,4"), lw.Revenue("y"), unit="id")
    assert found.buyers.tolist() == [0, 1]


@pytest.mark.parametrize("values", [(5, 6), (0.1, 0.7), (1e9 + 0.1, 1e9 + 0.1)])
def test_equal_values_have_exactly_no_spread(values):
    days = [NOON + timedelta(days=row % 7) for row in range(2000)]
    rows = pa.table({"arm": ["a", "b"] * 1000, "y": list(values) * 1000, "day": days})
    metric = tally(rows, lw.Numeric("y"), time="day").metrics["y"]
    for found in (metric.totals, metric.timeline.totals[3]):
        assert (found.mean.tolist(), found.sd.tolist()) == (list(values), [0, 0])


def test_large_integers_do_not_overflow():
    values = np.array([2**31 - 1, -(2**31), 2**31 - 1, 0] * 3, dtype=np.int32)
    found = totals(
        pa.table({"arm": ["a", "b"] * 6, "id": range(12), "y": values}), lw.Numeric("y"), unit="id"
    )
    assert found.sd == pytest.approx([0, np.std([2.0**31, 0] * 3, ddof=1)])


def test_the_extreme_unit_is_offered_for_removal_only_where_one_stands_out():
    spend = np.random.default_rng(1).lognormal(3, 0.5, size=(2, 300))

    def measure():
        rows = pa.table({"arm": np.repeat(["a", "b"], 300), "y": spend.ravel()})
        return tally(rows, lw.Revenue("y")).metrics["y"].without_extremes

    assert measure() is None
    spend[1, 0] = 400 * np.median(spend)
    assert measure().revenue == pytest.approx(spend.sum(axis=1) - spend.max(axis=1))
    assert measure().units.tolist() == [299, 299]


def test_a_cap_says_what_it_was_and_whom_it_touched():
    rows = pa.table({"arm": ["a", "b"] * 100, "y": [*range(1, 102), *[0] * 99]})
    (cap,) = tally(rows, lw.Revenue("y", cap=0.95)).metrics["y"].steps
    assert "Capped at 96" in cap.messages[0]
    assert "lowered 5 units" in cap.messages[0]
    assert cap.before.revenue.sum() == 101 * 102 / 2


def test_cuped_removes_the_variance_that_the_covariate_explains():
    before, noise = np.random.default_rng(2).normal(size=(2, 40_000))
    rows = pa.table(
        {"arm": ["a", "b"] * 20_000, "y": before + noise, "x": 1e6 * before, "same": [3] * 40_000}
    )
    found = tally(
        rows, lw.Numeric("y", covariate="x"), lw.Numeric("y", covariate="same", name="idle")
    ).metrics
    assert found["y"].totals.sd == pytest.approx([1, 1], abs=0.02)
    assert (
        "removed 50." in found["y"].steps[0].messages[0] or "removed 49." in found["y"].steps[0].messages[0]
    )
    assert found["idle"].totals.sd == pytest.approx(found["idle"].steps[0].before.sd, rel=1e-12)


def test_declared_arms_are_always_there_and_others_fail_a_check(csv):
    found = tally(csv("arm,y a,1 x,1"), lw.Binary("y"), scope=lw.Scope(arms=["a", "b"]))
    assert (found.arms, found.units.tolist()) == (("a", "b", "x"), [1, 0, 1])
    assert check(found, "declared arms").status == "fail"


def test_arms_may_differ_only_in_case_if_both_are_declared(csv):
    found = tally(csv("arm Buy BUY"), lw.Binary(), scope=lw.Scope(arms=["Buy", "BUY"]))
    assert found.units.tolist() == [1, 1]


def test_a_version_with_no_rows_yet_has_empty_totals(csv):
    scope = lw.Scope(
        arms=["a", "b"], start=date(2026, 4, 1), phases=[date(2026, 4, 2)], previous=date(2026, 1, 1)
    )
    metrics = lw.Binary("y"), lw.Revenue("y", name="r", cap=0.9), lw.Numeric("y", name="n", covariate="y")
    found = tally(
        csv("id,arm,y,day 1,a,1,2026-03-01"), *metrics, unit="id", time="day", by=["y"], scope=scope
    )
    assert [metric.totals.units.tolist() for metric in found.metrics.values()] == [[0, 0]] * 3
    assert (found.days, found.metrics["y"].timeline) == ((), None)


@pytest.mark.parametrize("rows", ["bad,a,x,2 bad,b,9,1", "bad,,9,2"])
def test_a_test_with_no_usable_row_is_invalid_alone(csv, rows):
    path = csv(f"test,arm,n,y good,a,10,1 good,b,10,2 {rows}")
    found = lw.analyze_many(path, test="test", arm="arm", count="n", metrics=[lw.Binary("y")])
    assert [test["verdict"]["action"] for test in found.records()] == ["invalid", "continue"]


def test_a_bad_test_fails_alone(csv):
    path = csv(
        "test,arm,n,y good,a,10,1 good,b,10,2 lone,a,10,1 over,a,8,10 over,b,9,1 part,a,9,1.5 part,b,9,1"
    )
    good, *bad = scan(Study(Rows(path, arm="arm", count="n", test="test"), [lw.Binary("y")]))
    assert (good.checks, good.metrics["y"].totals.conversions.tolist()) == ((), [1, 2])
    for found, words in zip(bad, ["two arms or more", "10 conversions but only 8", "1.5 conv"], strict=True):
        assert (found.checks[0].status, found.metrics["y"].totals.units.sum()) == ("fail", 0)
        assert words in found.checks[0].message


@pytest.mark.parametrize(
    ("text", "metric", "columns", "words"),
    [
        ("arm,y Control,1 control_,0 b,1", lw.Binary("y"), {}, '"Control" and an arm "control"'),
        ("arm,y caf\u00e9,1 cafe\u0301.,0 b,1", lw.Binary("y"), {}, "spell it one way"),
        ("arm,y a,1 b,2 Total,3", lw.Numeric("y"), {}, '"Total" in column "arm" is a subtotal'),
        ("arm,n,y a,9,1 b,9,2 All,18,3", lw.Binary("y"), {"count": "n"}, '"All" in column "arm"'),
        ("arm,n,y a,9,1 a_Total,9,1 b,9,2", lw.Binary("y"), {"count": "n"}, '"a Total" in column'),
        (
            "d,arm,n,y 1,a,9,1 2,a,7,1 Total,a,16,2 1,b,9,2",
            lw.Binary("y"),
            {"count": "n"},
            'subtotal in row 4: "Total"',
        ),
        ("d,arm,n,y 1,a,9,1 2,a,7,1 3,a,1,0 ,a,17,2 1,b,9,2", lw.Binary("y"), {"count": "n"}, '", a, 17, 2"'),
        ("id,arm,y 1,a,2 2,a,3 Subtotal,a,5 3,b,1", lw.Revenue("y"), {"unit": "id"}, '"Subtotal, a, 5"'),
        ("arm,n,y a,90,1 a,-9,-10 b,9,2", lw.Binary("y"), {"count": "n"}, 'arm "a" has -9 units'),
        (
            "arm,n,y,k a,9,5,0 b,9,2,1",
            lw.Revenue("y", buyers="k"),
            {"count": "n"},
            "revenue of 5 but no buyers",
        ),
        ("arm,n,y,k a,9,5,-1 b,9,2,1", lw.Numeric("y", sd="k"), {"count": "n"}, "an sd of -1"),
        ("arm,y a,1e140 a,-1e140 b,1", lw.Numeric("y"), {}, 'arm "a" has an sd of'),
        ("arm,n,y a,9,1 b,9,3 Average,9,2", lw.Binary("y"), {"count": "n"}, '"Average" in column'),
        ("arm,n,y a,9,TRUE b,9,FALSE", lw.Binary("y"), {"count": "n"}, "how many of the row's units"),
        ("t,arm,y 1,a,1 2,b,1", lw.Binary("y"), {"time": "t"}, 'by="t"'),
        ("t,arm,y 1,a,x 1,b,1", lw.Binary("y"), {"test": "t", "where": "y > 0"}, "not a finite number"),
        ("arm,y a,1", lw.Binary("y"), {}, 'gives only the arm "a"'),
        ("arm,y a,1 b,1", lw.Binary("y"), {"where": "y > 1"}, "There are no rows"),
        ("arm,y a,1 b,1", lw.Binary("y"), {"where": "y > 1", "test": "y"}, "has no rows"),
        ("id,arm,y 1,a,1 1,b,1", lw.Binary("y"), {"unit": "id"}, "id of what was randomised"),
        ("t,arm,y 1970-01-01,a,1 2026-01-01,b,1", lw.Binary("y"), {"time": "t"}, "1970-01-01 to 2026-01-01"),
    ],
)
def test_impossible_rows_are_refused_by_name(csv, text, metric, columns, words):
    with pytest.raises(lw.InputError, match=words):
        tally(csv(text), metric, **columns)


def test_rows_that_only_resemble_subtotals_are_kept(csv):
    found = tally(
        csv("d,arm,n,y 1,all,10,1 2,all,10,1 3,all,20,2 1,new_total,9,2"), lw.Binary("y"), count="n"
    )
    assert found.units.tolist() == [40, 9]
    path = csv("d,arm,n,y,note,note 1,a,5,1,, 2,a,5,1,, 3,a,5,1,, 4,a,15,1,, 1,b,9,2,,")
    assert tally(path, lw.Binary("y"), count="n").units.tolist() == [30, 9]


@pytest.mark.parametrize("options", [{}, {"where": "y = 1"}])
def test_an_id_is_refused_as_the_arm_or_a_segment(options):
    rows = pa.table({"arm": range(3000), "y": [1] * 3000})
    with pytest.raises(lw.InputError, match='"arm" gives more than 1,000 arms'):
        tally(rows, lw.Binary("y"), **options)
    with pytest.raises(lw.InputError, match='"id" gives more than 1,000 segments'):
        tally(rows.rename_columns(["id", "arm"]), lw.Binary(), by=["id"])


def test_names_that_look_like_sql_stay_text():
    column, arm = '"; drop table t; --', "'); --{x}"
    exposures = pa.table({"arm": [arm, "b"], "id": [1, 2], "t": [NOON] * 2, "lw_units": [arm] * 2})
    events = lw.Events(
        pa.table({"id": [1], "t": [NOON], "e": [arm], column: [4.0]}), unit="id", time="t", name="e"
    )
    found = tally(
        exposures, lw.Revenue(column, event=arm), unit="id", time="t", events=events, by=["lw_units"]
    )
    assert (found.arms, found.metrics[column].totals.revenue.tolist()) == ((arm, "b"), [4, 0])


def test_days_and_the_end_follow_the_zone_across_a_clock_change(csv):
    # London's clocks go forward on the 29th, so midnight moves from 00:00 to 23:00 UTC.
    path = csv(
        "arm,t a,2026-03-28T23:30:00Z b,2026-03-29T22:30:00Z a,2026-03-29T23:30:00Z b,2026-03-30T23:30:00Z"
    )
    found = tally(
        path, lw.Binary(), time="t", scope=lw.Scope(time_zone="Europe/London", end=date(2026, 3, 30))
    )
    assert found.days == (date(2026, 3, 28), date(2026, 3, 29), date(2026, 3, 30))
    assert found.arrivals.tolist() == [[1, 0], [0, 1], [1, 0]]


def test_a_date_that_two_versions_share_counts_in_neither(csv):
    path = csv("arm,t a,2026-02-28 b,2026-02-28 a,2026-03-01 a,2026-03-02 b,2026-03-02")
    for scope in (lw.Scope(end=NOON), lw.Scope(start=NOON)):
        found = tally(path, lw.Binary(), time="t", scope=scope)
        assert (found.units.tolist(), check(found, "part days").status) == ([1, 1], "warn")
    assert tally(path, lw.Binary(), time="t", scope=lw.Scope(end=NOON.date())).checks == ()


def test_a_blank_numerator_is_zero_as_a_left_join_means_it(csv):
    found = tally(csv("arm,y,n a,6,2 a,,1 a,, a,9, b,4,2 b,,2"), lw.Ratio("y", "n"))
    ratio = found.metrics["y/n"]
    assert (ratio.totals.units.tolist(), ratio.totals.observed.tolist()) == ([3, 2], [2, 1])
    assert "0 for 2 units" in check(found, "empty numerators").message


@pytest.mark.parametrize(("lost", "is_uneven"), [((0, 300), True), ((290, 310), False)])
def test_cells_that_are_empty_in_one_arm_are_pointed_out(lost, is_uneven):
    values = [None if row < gone else row for gone in lost for row in range(1000)]
    found = tally(pa.table({"arm": np.repeat(["a", "b"], 1000), "y": values}), lw.Numeric("y"))
    assert ('30% in arm "b" but 0% in arm "a"' in check(found, "empty cells").message) == is_uneven
    assert check(found, "empty cells").status == ("fail" if is_uneven else "warn")


def test_per_something_no_finer_than_the_unit_is_pointed_out(csv):
    path = csv("id,arm,y,land,visit 1,a,1,UK,1 1,a,0,UK,2 2,b,1,UK,1")
    assert "in effect per unit" in check(tally(path, lw.Binary("y", per="land"), unit="id"), "per").message
    assert "per" not in [check.name for check in tally(path, lw.Binary("y", per="visit"), unit="id").checks]


def test_marks_in_counts_are_thousands(csv):
    path = csv('arm,n,y a,"10,000","1,512" b,"10,100",600')
    found = totals(path, lw.Binary("y"), count="n")
    assert (found.units.tolist(), found.conversions.tolist()) == ([10_000, 10_100], [1512, 600])


def test_counts_grouped_by_a_flag_are_pointed_out(csv):
    found = tally(csv("arm,n,y a,10,1 a,90,0 b,12,1 b,88,0"), lw.Binary("y"), count="n")
    assert "only 0 and 1" in check(found, "conversions").message


def test_a_declared_arm_in_another_spelling_is_not_blamed_on_the_data(csv):
    with pytest.raises(lw.InputError, match='the split names "B" but the data has an arm "b"'):
        tally(csv("arm a b"), lw.Binary(), scope=lw.Scope(arms=["a", "B"]))


def test_orders_need_visitors_to_have_made_them(csv):
    orders = csv("arm,day,y a,2026-03-01,5 b,2026-03-01,5 b,2026-03-02,5")

    def measure(counts):
        return tally(
            orders, lw.Revenue("y"), time="day", visitors=lw.Visitors(csv(counts, "v.csv"), count="n")
        )

    with pytest.raises(lw.InputError, match='arm "b" has 2 buyers but only 0 visitors'):
        measure("arm,day,n a,2026-03-01,9")
    with pytest.raises(lw.InputError, match='arm "b" has orders on 2026-03-02 but no visitors'):
        measure("arm,day,n a,2026-03-01,9 b,2026-03-01,9")
    with pytest.raises(lw.InputError, match='arm "a" has -9 units'):
        measure("arm,day,n a,2026-03-01,90 a,2026-03-01,-9 b,2026-03-01,9 b,2026-03-02,9")


def test_a_ramp_over_a_falling_baseline_shows_no_effect_once_its_phases_are_declared():
    cells = [("a", 0, 9000, 900), ("b", 0, 1000, 100), ("a", 1, 5000, 250), ("b", 1, 5000, 250)]
    rows = pa.Table.from_pylist(
        [{"arm": a, "t": NOON + timedelta(d), "n": n, "y": y} for a, d, n, y in cells]
    )
    found = tally(rows, lw.Binary("y"), count="n", time="t", scope=lw.Scope(phases=[date(2026, 3, 2)]))
    metric, rate = found.metrics["y"], (900 * 0.1 + 2500 * 0.05) / 3400
    assert metric.timeline.totals.observed == pytest.approx(np.array([[0.1, 0.1], [rate, rate]]))
    assert metric.totals.observed == pytest.approx([rate, rate])
    assert metric.steps[0].before.observed == pytest.approx([1150 / 14000, 350 / 6000])
    assert metric.timeline.units.tolist() == [[9000, 1000], [14000, 6000]]
    assert (found.phase_units.tolist(), metric.steps[0].before.units.tolist()) == (
        [[9000, 1000], [5000, 5000]],
        [14000, 6000],
    )


def test_a_phased_test_shows_real_units_by_segment_and_by_day(csv):
    path = csv("arm,t,n,y,s b,2026-03-01,90,9,x z,2026-03-01,10,1,x b,2026-03-02,50,2,x z,2026-03-02,50,2,x")
    options = {"scope": lw.Scope(phases=["2026-03-02"]), "control": "z", "split": "any"}
    analysis = lw.analyze(path, arm="arm", count="n", time="t", by="s", metrics=[lw.Binary("y")], **options)
    assert [row["units"] for row in analysis.segments("y")] == [60, 140]
    assert [row["units"] for row in analysis.timeline("y")] == [10, 90, 60, 140]


def test_the_sql_shown_is_the_sql_run_and_a_file_has_no_other_dialect(csv):
    rows = Rows(csv("id,arm,y,t 1,a,2,2026-03-01 2,b,3,2026-03-01"), arm="arm", unit="id", time="t")
    study = Study(rows, [lw.Revenue("y", cap=0.99)], by=["y"])
    assert sorted(duckdb.sql(show_sql(study)).select("m0_sum0").filter("m0_sum0 > 0").fetchall()) == [
        (2,),
        (3,),
    ]
    for dialect in ("postgres", "spark", "bigquery", "snowflake", "trino"):
        with pytest.raises(lw.InputError, match="could not run this SQL"):
            show_sql(study, dialect)
    with pytest.raises(lw.InputError, match="postgres"):
        show_sql(study, "postgress")


@pytest.mark.parametrize(
    ("last", "conversions"),
    [
        ({"user": 0, "arm": "a", "at": datetime(2026, 3, 5)}, [[0, 0], [1, 0]]),  # a unit comes back
        ({"user": -1, "arm": " b ", "at": datetime(2026, 3, 5)}, [[0, 0], [0, 1]]),  # a label is padded
    ],
)
@pytest.mark.parametrize("unit", ["user", None])
def test_what_the_first_rows_suggest_is_not_taken_on_trust(last, conversions, unit):
    rows = [{"user": at, "arm": "ab"[at % 2], "at": datetime(2026, 3, 4), "bought": 0} for at in range(3_000)]
    frame = pa.Table.from_pylist([*rows, last | {"bought": 1}])
    analysis = lw.analyze(frame, arm="arm", unit=unit, time="at", metrics=[lw.Binary("bought")])
    assert analysis.arms == ("a", "b")
    assert analysis._batch.tally.metrics["bought"].timeline.totals.conversions[:, 0].tolist() == conversions
