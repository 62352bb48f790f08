"""Every engine gives what a plain-Python reference gives, for rows and for event logs."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from support.logs import Reference, generate
from support.scans import check, scan

import liftwise as lw
from liftwise.scan.study import Rows, Study

EXPOSURES, EVENTS = generate(seed=7)
DAYS = timedelta(days=2)
PHASES = [date(2026, 3, 6), datetime(2026, 3, 9, 3, tzinfo=UTC)]
ROW_METRICS = [
    lw.Binary("bought"),
    lw.Numeric("pages"),
    lw.Revenue("amount"),
    lw.Ratio("amount", "pages"),
    lw.Numeric("pages", where="amount > 20", name="filtered"),
    lw.Numeric("amount", mean=True, name="mean"),
    lw.Revenue("amount", cap=0.9, name="capped"),
]
ADJUSTED_ROWS = [
    lw.Revenue("amount", cap=0.95, covariate="history"),
    lw.Ratio("amount", "pages", covariate="history"),
]
EVENT_METRICS = [
    lw.Binary(event="purchase"),
    lw.Revenue("amount", event="purchase", cap=0.9),
    lw.Numeric(event="view"),
    lw.Numeric("amount", event="purchase", mean=True, name="order value"),
    lw.Binary(event="purchase", where="amount > 20", name="big order"),
    lw.Ratio(lw.Revenue("amount"), lw.Numeric(event="purchase"), where="amount > 20"),
]
ADJUSTED_EVENTS = [
    lw.Binary(event="purchase", per="session"),
    lw.Revenue("amount", event="purchase", per="session", covariate=DAYS),
    lw.Revenue("amount", event="purchase", covariate="history"),
    lw.Numeric(event="view", covariate=timedelta(days=3)),
]
PLAIN = Rows("rows", arm="variant", rows_are_units=True)
UNITS = Rows("rows", arm="variant", unit="user_id")
TIMED = replace(UNITS, time="seen")
LOG = lw.Events("events", unit="user_id", time="happened", name="event")
VERSION = lw.Scope(start=date(2026, 3, 5), end=date(2026, 3, 11), time_zone="America/New_York")

STUDIES = {
    "rows": Study(PLAIN, ROW_METRICS, by=["country", "device"]),
    "rows by day": Study(replace(PLAIN, time="seen"), ADJUSTED_ROWS, scope=VERSION, by=["device"]),
    "units": Study(UNITS, [*ROW_METRICS, lw.Binary("bought", per="session")], by=["device"]),
    "units adjusted": Study(replace(UNITS, where="country <> 'FR'"), ADJUSTED_ROWS),
    "units by day": Study(TIMED, ROW_METRICS, by=["country", "device"], scope=VERSION),
    "units by first day": Study(TIMED, ADJUSTED_ROWS, by=["device"], timeline=False),
    "units in a window": Study(
        TIMED,
        [lw.Binary("bought"), lw.Revenue("amount", covariate=DAYS)],
        scope=replace(VERSION, window=DAYS),
    ),
    "many tests": Study(replace(TIMED, test="site"), ROW_METRICS, by=["device"]),
    "events": Study(TIMED, EVENT_METRICS, events=LOG, by=["country"], timeline=False),
    "events by day": Study(TIMED, EVENT_METRICS, events=LOG, by=["country", "device"], scope=VERSION),
    "events in a window": Study(TIMED, EVENT_METRICS, events=LOG, scope=lw.Scope(window=DAYS)),
    "events adjusted": Study(TIMED, ADJUSTED_EVENTS, events=LOG, by=["device"], scope=VERSION),
    "events in phases": Study(
        TIMED, EVENT_METRICS[:3], events=LOG, by=["device"], scope=lw.Scope(phases=PHASES)
    ),
}


@pytest.fixture
def place(site):
    """Puts rows where the engine can read them."""
    return lambda rows: site.load(pa.Table.from_pylist(rows))


def assert_agrees(totals, figures):
    for place, (arm, expected) in enumerate(figures.items()):
        for name, value in expected.items():
            assert getattr(totals, name)[place] == pytest.approx(value, rel=1e-9, abs=1e-10), (arm, name)


@pytest.mark.parametrize("name", STUDIES)
def test_the_engine_agrees_with_the_reference(name, place):
    study = STUDIES[name]
    events = study.events and replace(study.events, source=place(EVENTS))
    tallies = scan(replace(study, rows=replace(study.rows, source=place(EXPOSURES)), events=events))

    assert [tally.name for tally in tallies] == (["north", "south"] if study.rows.test else [None])
    for tally in tallies:
        rows = [row for row in EXPOSURES if tally.name in (None, row["site"])]
        reference = Reference(study, rows, EVENTS if study.events else [])
        units = reference.enrolled
        assert dict(zip(tally.arms, tally.units, strict=True)) == Counter(unit.arm for unit in units)
        if study.rows.unit:
            assert check(tally, "units in several arms").message.startswith(
                f"{reference.conflicts} of" if reference.conflicts else "No"
            )
        if study.rows.time:
            arrivals = Counter((unit.first.astimezone(reference.zone).date(), unit.arm) for unit in units)
            assert tally.arrivals.tolist() == [
                [arrivals[day, arm] for arm in tally.arms] for day in tally.days
            ]
            assert tally.arrivals.sum() == len(units)
        for metric in study.metrics:
            assert_metric_agrees(metric, tally, reference)


def assert_metric_agrees(metric, tally, reference):
    found, study = tally.metrics[metric.name], reference.study
    assert_agrees(found.totals, reference.figures(metric, reference.units))
    if not study.scope.phases and found.steps:
        unadjusted = replace(metric, cap=None, covariate=None)
        assert_agrees(found.steps[0].before, reference.figures(unadjusted, reference.units))
    for column in study.by:
        assert set(tally.segments[column]) == {reference.segment(unit, column) for unit in reference.enrolled}
        for at, label in enumerate(tally.segments[column]):
            units = [unit for unit in reference.units if reference.segment(unit, column) == label]
            assert found.segments[column].units[at].sum() <= len(units) + 1e-9
            if len(units) > 80:
                assert_agrees(found.segments[column].totals[at], reference.figures(metric, units))
    assert (found.timeline is not None) == (study.timeline and bool(study.rows.time))
    compared = 0
    for at, day in enumerate(tally.days if found.timeline else ()):
        units = reference.known_by(reference.end_of(day))
        assert found.timeline.units[at].sum() <= len(units) + 1e-9
        if len(units) > 80:
            assert_agrees(found.timeline.totals[at], reference.figures(metric, units, reference.end_of(day)))
            compared += 1
    assert compared >= 3 or found.timeline is None


@pytest.mark.parametrize("name", STUDIES)
def test_a_handful_of_rows_gives_sound_totals_or_none(name):
    exposures, events = generate(seed=name, users=7)
    study = STUDIES[name]
    rows = replace(study.rows, source=pa.Table.from_pylist(exposures))
    log = study.events and replace(study.events, source=pa.Table.from_pylist(events))
    scope = replace(study.scope, arms=["control", "b", "c", "absent"])
    for tally in scan(replace(study, rows=rows, events=log, scope=scope)):
        for found in tally.metrics.values():
            for totals in filter(
                None,
                (
                    found.totals,
                    *(part and part.totals for part in (found.timeline, *found.segments.values())),
                ),
            ):
                assert not totals.units[..., tally.arms.index("absent")].any()
                assert (totals.units <= tally.units + 1e-9).all()
                if not scope.phases:
                    totals.validate(tally.arms)


def test_means_near_a_billion_keep_their_spread(place):
    noise = np.random.default_rng(0).normal(size=(2, 2000, 2)).round(3)
    values = (noise + np.array([1e9, 3e9])) * [[[1]], [[-2]]]
    rows = [
        {"arm": arm, "y": y, "x": x} for arm, own in zip("ab", values.tolist(), strict=True) for y, x in own
    ]
    (tally,) = scan(Study(Rows(place(rows), arm="arm"), [lw.Numeric("y"), lw.Ratio("y", "x")]))

    near_zero = values - values[:, :1]  # exact
    found = tally.metrics["y"].totals
    assert found.sd == pytest.approx(near_zero[..., 0].std(axis=1, ddof=1), rel=1e-9)
    assert found.mean - values[:, 0, 0] == pytest.approx(near_zero[..., 0].mean(axis=1), abs=5e-7)
    expected = [np.corrcoef(arm.T)[0, 1] for arm in near_zero]
    assert tally.metrics["y/x"].totals.correlation == pytest.approx(expected, abs=1e-9)


def test_rows_of_totals_give_what_their_units_give(place):
    groups = {}
    for row in EXPOSURES:
        if all(row[column] is not None for column in ("variant", "seen", "amount")):
            groups.setdefault((row["variant"], row["seen"].date(), row["device"]), []).append(row["amount"])
    rows = []
    for (arm, day, device), amounts in groups.items():
        spends = [amount for amount in amounts if amount]
        sd = float(np.std(amounts, ddof=1)) if len(amounts) > 1 else None
        cv = float(np.std(spends, ddof=1) / np.mean(spends)) if len(spends) > 1 else None
        sums = {
            "n": len(amounts),
            "buyers": len(spends),
            "total": sum(amounts),
            "mean": sum(amounts) / len(amounts),
        }
        rows.append({"arm": arm, "day": day, "device": device, "sd": sd, "cv": cv} | sums)
    metrics = [
        lw.Binary("buyers"),
        lw.Numeric("mean", sd="sd"),
        lw.Revenue("total", buyers="buyers", cv="cv"),
    ]
    (tally,) = scan(Study(Rows(place(rows), arm="arm", count="n", time="day"), metrics, by=["device"]))

    def agrees(part, belongs):
        for at, arm in enumerate(tally.arms):
            own = np.concatenate(
                [amounts for key, amounts in groups.items() if key[0] == arm and belongs(key)]
            )
            spends = own[own > 0]
            binary, numeric, revenue = (part(found)[at] for found in tally.metrics.values())
            assert (binary.conversions, binary.units) == (len(spends), len(own))
            assert (numeric.mean, numeric.sd) == pytest.approx((own.mean(), own.std(ddof=1)), rel=1e-9)
            expected = own.sum(), len(spends), spends.std(ddof=1) / spends.mean()
            assert (revenue.revenue, revenue.buyers, revenue.cv) == pytest.approx(expected, rel=1e-9)

    agrees(lambda found: found.totals, lambda key: True)
    agrees(lambda found: found.segments["device"].totals[1], lambda key: key[2] == "phone")
    agrees(lambda found: found.timeline.totals[3], lambda key: key[1] <= date(2026, 3, 6))


def test_orders_are_set_against_daily_visitor_counts(place):
    first, second = date(2026, 3, 1), date(2026, 3, 2)
    orders = [
        {"buyer": buyer, "arm": arm, "day": day, "paid": paid}
        for buyer, arm, day, paid in [
            (1, "a", first, 10.0),
            (1, "a", second, 5.0),
            (2, "a", second, 20.0),
            (3, "b", second, 40.0),
            (4, "a", first, 7.0),
            (4, "b", first, 7.0),
        ]
    ]
    counts = [{"arm": arm, "day": day, "people": 10} for arm in "abc" for day in (first, second)]
    rows = Rows(place(orders), arm="arm", unit="buyer", time="day")
    visitors = lw.Visitors(place(counts), count="people")
    (tally,) = scan(Study(rows, [lw.Revenue("paid"), lw.Numeric(name="orders")], visitors=visitors))

    paid, orders = tally.metrics.values()
    assert tally.units.tolist() == [20, 20, 20]
    assert paid.timeline.totals.revenue.tolist() == [[10, 0, 0], [35, 40, 0]]
    assert paid.timeline.totals.buyers.tolist() == [[1, 0, 0], [2, 1, 0]]
    assert paid.timeline.units.tolist() == [[10] * 3, [20] * 3]
    assert orders.totals.sd == pytest.approx([np.std([2, 1] + [0] * 18, ddof=1), np.sqrt(1 / 20), 0])
    assert tally.checks[0].message.startswith("1 of 4 units")


def test_a_version_starts_afresh_and_reports_who_was_carried_over(place):
    start = datetime(2026, 3, 10, tzinfo=UTC)
    seen = [
        (1, "a", -1),
        (1, "b", 1),
        (2, "a", -1),
        (2, "a", 1),
        (3, "b", 2),
        (4, "a", -1),
        (5, "b", -30),
        (5, "a", 0),
    ]
    exposures = [{"id": unit, "arm": arm, "seen": start + timedelta(days)} for unit, arm, days in seen]
    events = [
        {"id": unit, "done": start + timedelta(days)} for unit, days in [(1, 0.5), (2, 1), (4, 1), (5, -1)]
    ]
    study = Study(
        Rows(place(exposures), arm="arm", unit="id", time="seen"),
        [lw.Binary()],
        events=lw.Events(place(events), unit="id", time="done"),
        scope=lw.Scope(start=start, previous=date(2026, 3, 1)),
    )
    (tally,) = scan(study)

    assert tally.units.tolist() == [2, 2]
    assert tally.metrics["converted"].totals.conversions.tolist() == [1, 0]
    assert [check.status for check in tally.checks] == ["pass", "pass"]
    assert tally.checks[0].message.startswith("2 of 4 units (50")
    assert "1 of them in another arm" in tally.checks[0].message


def test_an_unreadable_cell_spoils_only_its_own_test(place):
    lines = ["fine a 1 5", "fine b 0 7", "two a 2 5", "two b 1 5", "word a 1 x", "word b 1 5"]
    rows = [dict(zip(("site", "arm", "y", "z"), line.split(), strict=True)) for line in lines]
    fine, two, word = scan(
        Study(Rows(place(rows), arm="arm", test="site"), [lw.Binary("y"), lw.Numeric("z")])
    )
    assert (fine.checks, fine.metrics["z"].totals.mean.tolist()) == ((), [5, 7])
    for tally, words in ((two, "'y' has '2'"), (word, "'z' has 'x'")):
        assert (tally.checks[0].status, tally.metrics["y"].totals.units.sum()) == ("fail", 0)
        assert words in tally.checks[0].message


def test_events_that_cannot_count_are_counted(place):
    def at(day):
        return day and datetime(2026, 3, day, 12, tzinfo=UTC)

    exposures = [{"id": unit, "variant": arm, "seen": at(3)} for unit, arm in ((1, "a"), (2, "b"))]
    log = [(1, 4, "add_item"), (2, 4, "Add Item"), (2, 5, "Add Item"), (7, 4, "pay"), (1, 4, "view")]
    log += [(None, 4, "add_item"), (1, None, "add_item")]
    log += [(2, 2, "Add Item"), (None, 1, "add_item"), (None, 4, "view")]  # these would not count anyway
    events = [{"id": unit, "happened": at(day), "event": name} for unit, day, name in log]
    study = Study(
        Rows(place(exposures), arm="variant", unit="id", time="seen"),
        [lw.Binary(event="add_item"), lw.Binary(event="pay")],
        events=lw.Events(place(events), unit="id", time="happened", name="event"),
        scope=lw.Scope(start="2026-03-02", end="2026-03-30"),
    )
    (tally,) = scan(study)
    checks = {check.name: check for check in tally.checks}
    assert tally.metrics["add_item"].totals.conversions.tolist() == [1, 0]
    assert checks["event names"].status == "fail"
    assert '2 events named "Add Item"' in checks["event names"].message
    assert checks["incomplete events"].message.startswith("Left out 2 events")
    assert '1 "pay" event, but none has the id' in checks["events"].message
    (tally,) = scan(replace(study, scope=replace(study.scope, window=timedelta(days=9))))
    assert "stop on 2026-03-05, though the test runs to 2026-03-30" in check(tally, "stale data").message
