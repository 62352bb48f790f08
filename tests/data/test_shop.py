"""On every engine, metrics from several tables are what a plain-Python reference gives."""

from collections import Counter
from datetime import UTC, datetime, time, timedelta

import numpy as np
import pyarrow as pa
import pytest
from support.engines import ENGINES, on
from support.shop import AS_OF, DAY, ENROLLED, Shop, generate, steps_taken

import liftwise as lw

TABLES = generate(seed=5)
SHOP = Shop(TABLES)
ARMS = ("control", "b")
# Trino takes minutes to plan so many metrics beside identities. test_every_engine.py gives it fewer.
ALL_BUT_TRINO = [name for name in ENGINES if name != "trino"]
STEPS = ["view", "cart", "pay"]


def analyze(site, *metrics, **options):
    source = {name: site.load(pa.Table.from_pylist(rows)) for name, rows in TABLES.items()}
    return lw.analyze(
        source["exposures"],
        arm="arm",
        unit="user",
        time="at",
        metrics=metrics,
        events={
            "views": lw.Events(source["views"], unit="user", time="at", name="name"),
            "orders": lw.Events(source["orders"], unit="user", time="at", id="order"),
            "tickets": lw.Events(source["tickets"], unit="user"),
        },
        attributes=lw.Attributes(source["people"], unit="person"),
        identities=lw.Identities(source["logins"], unit="user", alias="login"),
        scope=lw.Scope(enrol_until=ENROLLED, as_of=AS_OF),
        **options,
    )


def spent(user, by=AS_OF, **window):
    return sum(row["amount"] - (row["refund"] or 0) for row in SHOP.rows("orders", user, by, **window))


def loads(user, by=AS_OF, **window):
    return [row["ms"] for row in SHOP.rows("views", user, by, **window) if row["ms"]]


# Each metric, the days that its window lasts, and a user's value by some time.
MEANS = [
    (lw.Revenue("amount - refund", table="orders"), 0, spent),
    (
        lw.Revenue("amount - refund", table="orders", window="2 days", name="soon"),
        2,
        lambda *at: spent(*at, days=2),
    ),
    (
        lw.Binary(table="views", window=("3 days", "4 days"), name="retained"),
        4,
        lambda *at: bool(SHOP.rows("views", *at, start=3, days=4)),
    ),
    (lw.Numeric(table="tickets"), 0, lambda *at: len(SHOP.rows("tickets", *at))),
    (lw.Numeric("ms", table="views", max=True), 0, lambda *at: max(loads(*at), default=None)),
    (
        lw.Numeric("page", table="views", distinct=True),
        0,
        lambda *at: len({row["page"] for row in SHOP.rows("views", *at)}),
    ),
    (
        lw.Numeric("amount - coalesce(refund, 0)", table="orders", cap_at=70, floor_at=5, name="bounded"),
        0,
        lambda *at: np.clip(spent(*at), 5, 70),
    ),
    (lw.Funnel(STEPS, table="views"), 0, lambda *at: steps_taken(SHOP.rows("views", *at), STEPS) == 3),
    (
        lw.Funnel(["view", "view"], table="views", window="1 day"),
        1,
        lambda *at: steps_taken(SHOP.rows("views", *at, days=1), ["view", "view"]) == 2,
    ),
]


def views_of(analysis, metric):
    """Overall, one segment and one day: the totals, which users they hold, and until when."""
    tally = analysis._batch.tally
    own, day = tally.metrics[metric.name], tally.days[0][7]
    yield own.totals[0], lambda user: True, AS_OF
    yield (
        own.segments["plan"].totals[tally.segments["plan"][0].index("free"), 0],
        lambda user: user["plan"] == "free",
        AS_OF,
    )
    yield own.timeline.totals[7, 0], lambda user: True, datetime.combine(day, time(), UTC) + DAY


@on(*ALL_BUT_TRINO)
def test_means_agree_overall_by_segment_and_by_day(site):
    analysis = analyze(site, *(metric for metric, _, _ in MEANS), by="plan")
    for metric, days, value in MEANS:
        for totals, belongs, by in views_of(analysis, metric):
            for at, arm in enumerate(ARMS):
                values = [value(user, by) for user in SHOP.known(arm, by, days) if belongs(user)]
                values = [each for each in values if each is not None]
                expected = len(values), np.mean(values)
                assert (totals.units[at], totals.observed[at]) == pytest.approx(expected), (metric.name, by)

    reached = [[steps_taken(SHOP.rows("views", user), STEPS) for user in SHOP.known(arm)] for arm in ARMS]
    expected = [sum(taken > step for taken in own) for step in range(3) for own in reached]
    assert [row["reached"] for row in analysis.steps("view > cart > pay")] == expected

    for metric in analysis:
        rows = Counter()
        for line in analysis.ledger:
            assert line["rows"] >= 0
            rows[line["source"]] += line["rows"] * (line["metric"] in (None, metric))
        names = {"people": "attributes", "logins": "identities"}
        covered = {
            names.get(name, name): sum(row.get("at", ENROLLED) < AS_OF for row in own)
            for name, own in TABLES.items()
        }
        assert rows == covered
    counted = [
        line["rows"]
        for line in analysis.ledger
        if (line["source"], line["reason"], line["metric"]) == ("orders", "counted", "soon")
    ]
    assert counted == [
        sum(len(SHOP.rows("orders", user, days=2)) for user in SHOP.known(arm, days=2)) for arm in ARMS
    ]
    assert {"alias in several arms", "repeated id", "after enrolment"} <= {
        line["reason"] for line in analysis.ledger
    }


QUANTILES = [
    (lw.Quantile("ms", 0.8, table="views"), 0, loads),
    (lw.Quantile("ms", 0.5, table="views", window="2 days"), 2, lambda *at: loads(*at, days=2)),
    (lw.Quantile("ms", 0.6, table="views", totals=True), 0, lambda *at: [sum(loads(*at))]),
]


@on(*ALL_BUT_TRINO)
def test_quantiles_agree_overall_by_segment_and_by_day(site):
    analysis = analyze(site, *(metric for metric, _, _ in QUANTILES), by="plan")
    for metric, days, values in QUANTILES:
        for totals, belongs, by in views_of(analysis, metric):
            for at, arm in enumerate(ARMS):
                own = [values(user, by) for user in SHOP.known(arm, by, days) if belongs(user)]
                expected = (
                    sum(map(bool, own)),
                    np.quantile(np.concatenate(own), metric.q, method="inverted_cdf"),
                )
                assert (totals.units[at], totals.observed[at]) == pytest.approx(expected, rel=1e-3), (
                    metric.name
                )


def test_covariates_together_are_a_least_squares_fit(site):
    metric = lw.Revenue("amount - refund", table="orders", covariate=["past", "plan", timedelta(hours=12)])
    found = analyze(site, metric, timeline=False).primary.totals

    def known(user):
        before, plans = (
            spent(user, start=-0.5, days=0),
            [user["plan"] == plan for plan in ("free", "pro", "team")],
        )
        return [user["past"] or 0, user["past"] is None, before, before > 0, *plans]

    values, covariates = (np.array([*map(each, SHOP.users)], dtype=float) for each in (spent, known))
    arms = np.array([[user["arm"] == arm for arm in ARMS] for user in SHOP.users])
    fit, (squares,), rank, _ = np.linalg.lstsq(
        np.column_stack([arms, covariates - covariates.mean(axis=0)]), values
    )
    assert found.observed == pytest.approx(fit[:2])
    assert (found.sd**2) @ (found.units - 1) / (len(values) - 2) == pytest.approx(
        squares / (len(values) - rank)
    )


def test_attributes_filter_units_and_are_one_row_each(site):
    analysis = analyze(site, lw.Binary(table="tickets"), where="plan = 'pro'")
    assert analysis.primary.totals.units.tolist() == [
        sum(user["plan"] == "pro" for user in SHOP.known(arm)) for arm in ARMS
    ]
    assert any("joined by id alone" in check.message for check in analysis.checks)
    rows, twice = (
        site.load(pa.Table.from_pylist(each)) for each in (TABLES["exposures"], TABLES["people"][:2] * 2)
    )
    with pytest.raises(lw.InputError, match=r"several rows for 'u1'.*one row a unit"):
        lw.analyze(
            rows,
            arm="arm",
            unit="user",
            metrics=[lw.Binary()],
            attributes=lw.Attributes(twice, unit="person"),
        )
