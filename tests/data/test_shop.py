"""On every engine and in two zones, metrics from several tables are what a plain-Python reference gives."""

from collections import Counter
from datetime import datetime, time, timedelta
from functools import partial
from itertools import chain
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from support.engines import ENGINES, on
from support.shop import AS_OF, DAY, ENROLLED, Buckets, Shop, design_effect, generate, steps_taken

import liftwise as lw

TABLES = generate(seed=5)
UNLINKED = {name: rows for name, rows in TABLES.items() if name != "logins"}
SHOP = Shop(TABLES)
ARMS = ("control", "b")
# So many metrics beside identities pass Trino's limit on a query's stages.
ALL_BUT_TRINO = [name for name in ENGINES if name != "trino"]
STEPS = ["view", "cart", "pay"]
ZONES = ["UTC", "America/New_York"]
exactly = partial(pytest.approx, rel=1e-9, abs=1e-10)


def analyze(site, *metrics, zone="UTC", tables=TABLES, **options):
    """Outside UTC, the views' times are stored as the zone's clocks showed them."""
    if zone != "UTC" and site.name not in ("clickhouse", "spark"):  # where Arrow's become instants
        views = [
            row | {"at": row["at"].astimezone(ZoneInfo(zone)).replace(tzinfo=None)} for row in tables["views"]
        ]
        tables = tables | {"views": views}
    source = {name: site.load(pa.Table.from_pylist(rows)) for name, rows in tables.items()}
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
        identities=lw.Identities(source["logins"], unit="user", alias="login")
        if "logins" in source
        else None,
        scope=lw.Scope(enrol_until=ENROLLED, as_of=AS_OF, time_zone=zone),
        **options,
    )


class Known(NamedTuple):
    """A metric, and what the reference needs for it. `rows(table, **window)` gives one user's rows."""

    metric: Any
    value: Any  # of `rows`
    days: int = 0  # that its window lasts
    covariates: Any = None  # of the user and `rows`


def spent(rows, **window):
    return sum(row["amount"] - (row["refund"] or 0) for row in rows("orders", **window))


def loads(rows, **window):
    return [row["ms"] for row in rows("views", **window) if row["ms"]]


def history(user, rows):
    before = spent(rows, start=-0.5, days=0)
    plans = [user["plan"] == plan for plan in ("free", "pro", "team")]
    return [user["past"] or 0, user["past"] is None, before, before > 0, *plans]


def winsorised(shop, values, metric):
    """At percentiles of every user's whole value, on any day and in any segment."""
    whole = [spent(partial(shop.rows, user=user)) for user in shop.users]
    return np.where(
        values, np.clip(values, *np.quantile([*filter(None, whole)], [metric.floor, metric.cap])), 0
    )


NET = "amount - refund"
MEANS = [
    Known(lw.Revenue(NET, table="orders"), spent),
    Known(lw.Revenue(NET, table="orders", window="2 days", name="soon"), partial(spent, days=2), 2),
    Known(
        lw.Binary(table="views", window=("3 days", "4 days"), name="retained"),
        lambda rows: bool(rows("views", start=3, days=4)),
        4,
    ),
    Known(lw.Numeric(table="tickets"), lambda rows: len(rows("tickets"))),
    Known(lw.Numeric("ms", table="views", max=True), lambda rows: max(loads(rows), default=None)),
    Known(
        lw.Numeric("page", table="views", distinct=True),
        lambda rows: len({row["page"] for row in rows("views")}),
    ),
    Known(
        lw.Numeric("amount - coalesce(refund, 0)", table="orders", cap_at=70, floor_at=5, name="bounded"),
        lambda rows: np.clip(spent(rows), 5, 70),
    ),
    Known(
        lw.Ratio(lw.Revenue(NET, table="orders"), lw.Numeric(table="views"), name="a view"),
        lambda rows: (spent(rows), len(rows("views"))),
    ),
    Known(lw.Funnel(STEPS, table="views"), lambda rows: steps_taken(rows("views"), STEPS) == 3),
    Known(
        lw.Funnel(["view", "view"], table="views", window="1 day"),
        lambda rows: steps_taken(rows("views", days=1), ["view", "view"]) == 2,
        1,
    ),
]
ADJUSTED = [
    Known(
        lw.Numeric("amount - coalesce(refund, 0)", table="orders", cap=0.9, floor=0.2, name="tamed"), spent
    ),
    Known(
        lw.Revenue(NET, table="orders", covariate=["past", "plan", timedelta(hours=12)], name="adjusted"),
        spent,
        covariates=history,
    ),
    Known(
        lw.Funnel(STEPS, table="views", covariate="past", name="adjusted funnel"),
        lambda rows: steps_taken(rows("views"), STEPS) == 3,
        covariates=lambda user, rows: history(user, rows)[:2],
    ),
]
QUANTILES = [
    Known(lw.Quantile("ms", 0.8, table="views"), loads),
    Known(lw.Quantile("ms", 0.5, table="views", window="2 days"), partial(loads, days=2), 2),
    Known(lw.Quantile("ms", 0.6, table="views", totals=True), lambda rows: [sum(loads(rows))]),
]


def parts_of(analysis, known, shop, zone):
    """Overall, each segment and each day: its kind, its totals, and by arm each user with their rows then."""

    def users(belongs=lambda user: True, by=AS_OF):
        return [
            [
                (user, partial(shop.rows, user=user, by=by))
                for user in shop.known(arm, by, known.days)
                if belongs(user)
            ]
            for arm in ARMS
        ]

    tally = analysis._batch.tally
    own = tally.metrics[known.metric.name]
    yield "overall", own.totals[0], users()
    if own.segments:
        assert sorted(tally.segments["plan"][0]) == ["(empty)", "free", "pro", "team"]
        for at, plan in enumerate(tally.segments["plan"][0]):
            members = users(lambda user, plan=plan: (user["plan"] or "(empty)") == plan)
            yield "segment", own.segments["plan"].totals[at, 0], members
    assert tally.days[0][0] == min(user["at"] for user in shop.users).astimezone(ZoneInfo(zone)).date()
    for at, day in enumerate(tally.days[0] if own.timeline else ()):
        end = datetime.combine(day + DAY, time(), ZoneInfo(zone))
        yield "day", own.timeline.totals[at, 0], users(by=min(end, AS_OF))


def assert_means_agree(analysis, known, shop=SHOP, zone="UTC"):
    """Gives how many parts of each kind were compared."""
    metric, compared = known.metric, Counter()
    for kind, totals, arms in parts_of(analysis, known, shop, zone):
        arms = [[(user, rows) for user, rows in own if known.value(rows) is not None] for own in arms]
        assert totals.units.tolist() == exactly([*map(len, arms)]), (metric.name, kind)
        if min(map(len, arms)) < 15:
            continue
        users, arm = [*chain(*arms)], np.repeat([0, 1], [*map(len, arms)])
        values, inflation = np.array([known.value(rows) for _, rows in users], dtype=float), 1
        if metric.cap:
            values = winsorised(shop, values, metric)
        if known.covariates:
            covariates = np.array([known.covariates(*each) for each in users], dtype=float)
            covariates -= covariates.mean(axis=0)
            fit, _, rank, _ = np.linalg.lstsq(np.column_stack([arm, 1 - arm, covariates]), values)
            values, inflation = values - covariates @ fit[2:], (len(arm) - 2) / (len(arm) - rank)
        for at in range(2):
            for name, right in figures(known, values[arm == at], inflation).items():
                assert getattr(totals, name)[at] == exactly(right), (metric.name, kind, name)
        compared[kind] += 1
    return compared


def figures(known, values, inflation):
    if values.ndim == 2:
        top, bottom = values.mean(axis=0)
        linear = (values[:, 0] - top / bottom * values[:, 1]) / bottom
        return {"observed": top / bottom, "unit_variance": linear.var(ddof=1)}
    if known.metric.kind == "numeric" or known.covariates:
        return {"observed": values.mean(), "sd": np.sqrt(values.var(ddof=1) * inflation)}
    count = "buyers" if known.metric.kind == "revenue" else "conversions"
    return {"observed": values.mean(), count: np.count_nonzero(values)}


def assert_quantiles_agree(analysis, known, shop=SHOP, zone="UTC"):
    """Gives how many arms' quantiles could be told, in parts of each kind."""
    level, compared = known.metric.q, Counter()
    parts = [
        (kind, totals, [[values for _, rows in own if (values := known.value(rows))] for own in arms])
        for kind, totals, arms in parts_of(analysis, known, shop, zone)
    ]
    # Days are counted in the same buckets as the whole, so those span users' earlier totals too.
    whole, by_day = (
        Buckets(chain(*chain(*chain(*(arms for *_, arms in some))))) for some in (parts[:1], parts)
    )
    buckets = {"overall": by_day, "day": by_day, "segment": whole}
    alike = [1 if known.metric.totals else design_effect(units, level) for units in parts[0][2]]
    for kind, totals, arms in parts:
        for at, units in enumerate(arms):
            values, place = [*chain(*units)], (known.metric.name, kind, at)
            assert totals.units[at] == exactly(len(units)), place
            if not (error := buckets[kind].error(values, level, alike[at])):
                assert np.isnan(totals.observed[at]), place
                continue
            assert totals.observed[at] == exactly(buckets[kind].quantile(values, level)[0]), place
            assert totals.sd[at] == exactly(error * np.sqrt(len(units))), place
            unbucketed = np.quantile(values, level, method="inverted_cdf")
            assert totals.observed[at] == pytest.approx(unbucketed, rel=1e-3), place
            compared[kind] += 1
    return compared


@on(*ALL_BUT_TRINO)
@pytest.mark.parametrize("zone", ZONES)
def test_means_agree_overall_by_segment_and_by_day(site, zone):
    analysis = analyze(site, *(known.metric for known in MEANS), by="plan", zone=zone)
    for known in MEANS:
        assert assert_means_agree(analysis, known, zone=zone) >= Counter(overall=1, segment=4, day=7)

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


@on(*ALL_BUT_TRINO)
@pytest.mark.parametrize("zone", ZONES)
def test_caps_and_covariates_agree_overall_by_segment_and_by_day(site, zone):
    analysis = analyze(site, *(known.metric for known in ADJUSTED), by="plan", zone=zone)
    for known in ADJUSTED:
        assert assert_means_agree(analysis, known, zone=zone) >= Counter(overall=1, segment=4, day=7)


@on(*ALL_BUT_TRINO)
@pytest.mark.parametrize("zone", ZONES)
def test_quantiles_agree_overall_by_segment_and_by_day(site, zone):
    analysis = analyze(site, *(known.metric for known in QUANTILES), by="plan", zone=zone)
    for known in QUANTILES:
        assert assert_quantiles_agree(analysis, known, zone=zone) >= Counter(overall=2, segment=4, day=14)


@on("trino")
@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize(
    ("chosen", "tables"),
    [
        (MEANS[:1], TABLES),
        *(
            (some, UNLINKED)
            for some in (MEANS[:8], MEANS[8:9], MEANS[9:], ADJUSTED[:2], QUANTILES[:1], QUANTILES[1:])
        ),
    ],
    ids=["identities", "means", "funnel", "funnel in a window", "adjusted", "quantile", "other quantiles"],
)
def test_a_few_at_a_time_they_agree_on_trino(site, zone, chosen, tables):
    analysis = analyze(site, *(known.metric for known in chosen), by="plan", zone=zone, tables=tables)
    for known in chosen:
        agrees = assert_quantiles_agree if known in QUANTILES else assert_means_agree
        assert agrees(analysis, known, Shop(tables), zone) >= Counter(overall=1, segment=4, day=7)


@on("duckdb")
@pytest.mark.parametrize("known", MEANS + ADJUSTED + QUANTILES, ids=lambda known: known.metric.name)
def test_each_metric_agrees_alone(site, known):
    """Without identities, segments, days or other metrics, the query has fewer steps."""
    timeless = {"timeline": False, "rule": lw.Rule(min_days=0)}
    analysis = analyze(site, known.metric, zone=ZONES[1], tables=UNLINKED, **timeless)
    agrees = assert_quantiles_agree if known in QUANTILES else assert_means_agree
    assert agrees(analysis, known, Shop(UNLINKED), ZONES[1]).keys() == {"overall"}


@on("duckdb")
@pytest.mark.parametrize("picked", [[8], [13], [8, 13, 2], [0, 8, 13], [1, 7, 13], [8, 12]], ids=str)
def test_timelines_agree_whichever_metrics_share_the_scan(site, picked):
    """Funnels and quantiles are dated once, and only the rows of sums are followed day by day."""
    chosen = [(MEANS + ADJUSTED + QUANTILES)[at] for at in picked]
    analysis = analyze(site, *(known.metric for known in chosen), by="plan", zone=ZONES[1])
    for known in chosen:
        agrees = assert_quantiles_agree if known in QUANTILES else assert_means_agree
        assert agrees(analysis, known, SHOP, ZONES[1])["day"] >= 7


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
