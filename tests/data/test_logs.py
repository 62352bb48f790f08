"""What a scan makes of awkward logs of events."""

from datetime import timedelta

import pytest
from support.scans import check, tally

import liftwise as lw


@pytest.fixture
def logs(csv):
    def measure(events, metric, **scope):
        exposures = csv("id,arm,t 1,a,2026-03-01T12:00:00 2,b,2026-03-01T12:00:00 3,b,2026-03-04T12:00:00")
        log = lw.Events(csv(f"id,t,e {events}", "events.csv"), unit="id", time="t", name="e")
        return tally(exposures, metric, unit="id", time="t", events=log, scope=lw.Scope(**scope))

    return measure


def test_units_with_an_open_window_are_left_out_and_counted(logs):
    found = logs("1,2026-03-03T12:00:00,buy 2,2026-03-03T11:59:59,buy", lw.Binary(), window=timedelta(days=2))
    assert found.metrics["converted"].enrolled.tolist() == [1, 1]
    assert found.metrics["converted"].timeline.totals.conversions.tolist() == [[0, 0], [0, 0], [0, 1], [0, 1]]
    assert "1 unit " in check(found, "open windows").message


def test_events_with_only_a_date_count_from_the_day_of_exposure(logs):
    found = logs("1,2026-03-01,buy 3,2026-03-03,buy", lw.Binary())
    assert found.metrics["converted"].totals.conversions.tolist() == [1, 0]
    assert check(found, "event dates").status == "warn"


def test_a_metric_that_finds_no_event_says_why(logs):
    with pytest.raises(lw.InputError, match='Did you mean "Purchase"'):
        logs("1,2026-03-02T01:00:00,Purchase", lw.Binary(event="purchse"))
    assert (
        'It has "view"' in check(logs("1,2026-03-02T01:00:00,view", lw.Binary(event="buy")), "events").message
    )
    assert "same days" in check(logs("1,2026-02-02T01:00:00,buy", lw.Binary(event="buy")), "events").message


@pytest.mark.parametrize("options", [{}, {"covariate": timedelta(days=1)}])
def test_events_that_join_no_unit_are_named_though_others_join(logs, options):
    found = logs("u1,2026-03-02,buy u2,2026-03-02,buy 1,2026-03-02,view", lw.Binary(event="buy", **options))
    message = check(found, "events").message
    assert '2 "buy" events, but none has the id' in message
    assert "u1" in message


def test_a_log_that_stops_before_the_windows_do_is_pointed_out(logs):
    def checks(events, **scope):
        found = logs(f"1,2026-03-01T13:00:00,buy {events}", lw.Binary(event="buy"), window="5 days", **scope)
        return [check.message for check in found.checks if check.name == "stale data"]

    stale = "2,2026-03-05T01:00:00,view"
    assert "stop on 2026-03-05, though the test runs to 2026-04-30" in checks(stale, end="2026-04-30")[0]
    assert not checks(stale, as_of="2026-04-30")
    assert not checks("2,2026-03-09T13:00:00,view", end="2026-04-30")
    assert not checks("2,2026-03-06T13:00:00,view")
