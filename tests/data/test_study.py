"""A study that cannot mean anything is refused before any data is read."""

from datetime import UTC, date, datetime, timedelta

import pytest

import liftwise as lw
from liftwise.scan.study import Rows, Study

ROWS, TOTALS = Rows("f", arm="arm"), Rows("f", arm="arm", count="n")
EVENTS = lw.Events("e", unit="id", time="t")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: lw.Numeric("y", cap=99), "such as 0.99"),
        (lambda: lw.Binary("y", cap=0.99), "`cap` has no meaning"),
        (lambda: lw.Binary(3), "must be text"),
        (lambda: lw.Revenue(event="buy"), "column that holds the money"),
        (lambda: lw.Revenue("y", cv=-1), "cv of -1"),
        (lambda: lw.Numeric(mean=True), "needs a column"),
        (lambda: lw.Numeric("y", covariate=7), "length of time"),
        (lambda: lw.Ratio(lw.Numeric("y", cap=0.9), "x"), "Only the ratio itself"),
        (lambda: lw.Scope(time_zone="Mars/Olympus"), "no time zone"),
        (lambda: lw.Scope(window=timedelta(0)), "conversion window"),
        (lambda: lw.Scope(start="March"), "a date or a time"),
        (lambda: lw.Scope(start=date(2026, 3, 2), end=date(2026, 3, 1)), "in that order"),
        (lambda: lw.Scope(start=date(2026, 3, 2), phases=[date(2026, 3, 1)]), "in that order"),
        (lambda: lw.Scope(end=date.max), "out of range"),
        (lambda: Study(ROWS, []), "at least one metric"),
        (lambda: Study(ROWS, ["y"]), "each of a kind"),
        (lambda: Study(ROWS, [lw.Binary("y"), lw.Numeric("y")]), "there twice"),
        (lambda: Study(ROWS, [lw.Binary(event="buy")]), "give the events"),
        (lambda: Study(ROWS, [lw.Binary()], events=EVENTS), "`unit` and `time`"),
        (lambda: Study(ROWS, [lw.Binary()], scope=lw.Scope(end=date(2026, 3, 1))), "column with `time`"),
        (lambda: Study(ROWS, [lw.Binary("y", per="session")]), "ids as `unit`"),
        (lambda: Study(ROWS, [lw.Numeric("y", sd="s")]), "their `count`"),
        (lambda: Study(TOTALS, [lw.Numeric("y")]), "column for its `sd`"),
        (lambda: Study(TOTALS, [lw.Revenue("y")]), "column for its `buyers`"),
        (lambda: Study(TOTALS, [lw.Ratio("y", "x")]), "clicks as the count"),
        (lambda: Study(TOTALS, [lw.Binary("y", covariate="x")]), "a row for each unit"),
    ],
)
def test_the_message_names_the_cure(make, words):
    with pytest.raises(lw.InputError, match=words):
        make()


def test_times_and_the_window_may_be_text():
    typed = lw.Scope(start="2026-03-01", end="2026-03-09", phases=["2026-03-02T09:30Z"], window="3 days")
    phases = (datetime(2026, 3, 2, 9, 30, tzinfo=UTC),)
    assert typed == lw.Scope(start=date(2026, 3, 1), end=date(2026, 3, 9), phases=phases, window=timedelta(3))


def test_an_end_date_is_included_and_an_end_time_is_not():
    assert lw.Scope(end=date(2026, 7, 1), time_zone="Europe/London").until == datetime(
        2026, 7, 1, 23, tzinfo=UTC
    )
    assert lw.Scope(end=datetime(2026, 7, 1), time_zone="Asia/Tokyo").until == datetime(
        2026, 6, 30, 15, tzinfo=UTC
    )
