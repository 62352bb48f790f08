"""The public data sets, read as they are, give their published totals."""

import pytest
from support.scans import scan

import liftwise as lw
from liftwise.scan.study import Rows, Study

pytestmark = pytest.mark.public_data


def test_cookie_cats(public_data):
    rows = Rows(public_data / "cookie_cats.csv", arm="version", unit="userid")
    (tally,) = scan(Study(rows, [lw.Binary("retention_7"), lw.Numeric("sum_gamerounds")]))
    retention, rounds = tally.metrics.values()
    assert (retention.totals.conversions.tolist(), tally.units.tolist()) == ([8502, 8279], [44700, 45489])
    assert rounds.without_extremes.sd[0] < rounds.totals.sd[0] / 2


def test_hillstrom(public_data):
    (tally,) = scan(Study(Rows(public_data / "hillstrom.csv", arm="segment"), [lw.Revenue("spend")]))
    spend = tally.metrics["spend"].totals
    assert (spend.buyers.tolist(), spend.units.tolist()) == ([267, 122, 189], [21307, 21306, 21387])
    assert spend.revenue == pytest.approx([30311.69, 13908.33, 23038.11], abs=1e-6)


def test_upworthy(public_data):
    rows = Rows(public_data / "upworthy.csv", arm="arm", count="impressions", test="clickability_test_id")
    clicks = [tally.metrics["clicks"].totals for tally in scan(Study(rows, [lw.Binary("clicks")]))]
    assert (len(clicks), sum(test.units.size for test in clicks)) == (4873, 22666)
    assert sum(test.conversions.sum() for test in clicks) == 1_231_208
    assert sum(test.units.sum() for test in clicks) == 81_024_151


@pytest.mark.parametrize(("unit", "orders"), [(None, [557, 640]), ("visitorId", [468, 548])])
def test_shop(public_data, unit, orders):
    rows = Rows(public_data / "shop_orders.csv", arm="group", unit=unit, time="date")
    visitors = lw.Visitors(public_data / "shop_visitors.csv", count="visitors")
    (tally,) = scan(Study(rows, [lw.Numeric(name="orders"), lw.Revenue("revenue")], visitors=visitors))
    assert tally.units.tolist() == [18736, 18916]
    assert tally.metrics["orders"].totals.mean * tally.units == pytest.approx(orders)
    assert tally.metrics["revenue"].without_extremes is not None
    (check,) = tally.checks
    assert check.message.startswith(
        "58 of " if unit else 'Each row is taken for a unit, but "visitorId" repeats'
    )


def test_campaigns(public_data):
    rows = Rows(str(public_data / "campaign_*.csv"), arm="Campaign Name", count="Website Clicks", time="Date")
    (tally,) = scan(Study(rows, [lw.Binary("Purchase")]))
    ((adjustment, _, totals),) = tally.metrics["Purchase"].steps
    assert adjustment == "dispersion"
    assert (totals.conversions.tolist(), totals.units.tolist()) == ([15161, 15637], [154303, 180970])
    assert len(tally.days) == 30


def test_fast_food(public_data):
    rows = Rows(public_data / "fast_food.csv", arm="Promotion", unit="LocationID")
    (tally,) = scan(Study(rows, [lw.Numeric("Gross Sales")]))
    assert tally.metrics["Gross Sales"].totals.units.tolist() == [43, 47, 47]


def test_titled_revenue(public_data):
    rows = Rows(public_data / "titled_revenue.xlsx", arm="VARIANT_NAME", unit="USER_ID")
    (tally,) = scan(Study(rows, [lw.Revenue("REVENUE")]))
    assert tally.checks[0].status == "fail"
    assert tally.checks[0].message.startswith("1,541 of 6,324 units")


def test_optimizely(public_data):
    columns = {"unit": "visitor_id", "time": "timestamp"}
    exposures = lw.Exposures(public_data / "optimizely_decisions.parquet", arm="variation_id", **columns)
    events = lw.Events(public_data / "optimizely_purchases.parquet", name="event_name", **columns)
    (tally,) = scan(Study(exposures, [lw.Revenue("revenue", event="purchase")], events=events))
    assert sorted(tally.units) == [3304, 3329, 3367]
    assert [check.name for check in tally.checks if check.status == "fail"] == []
