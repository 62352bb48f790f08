"""How often sound tests are spoiled by any check, when they are looked at on each of 28 days."""

from collections import Counter

import numpy as np
import pandas as pd
from common import print_table

import liftwise as lw

START, DAY, DAYS = pd.Timestamp("2026-03-02"), pd.Timedelta(days=1), 28
TRAFFIC = np.tile([1.2, 1.2, 1.1, 1.1, 1, 0.6, 0.8], 4) / 28


def shops(rng, tests, size):
    """Returning users, weekday traffic, repeat purchases, a history, and the events of people in no test."""
    count = tests * size
    day = rng.choice(DAYS, count, p=TRAFFIC) + rng.beta(4, 3, count)
    keen, lift = rng.gamma(1, 1, count), np.repeat(rng.choice([0, 0.2], tests), size)
    users = pd.DataFrame(
        {"user_id": np.arange(count), "test": np.arange(count) // size, "at": START + day * DAY}
    )
    users["arm"], users["device"] = (
        rng.choice(["control", "b"], count),
        rng.choice(["phone", "desk", "tv"], count, p=[0.6, 0.39, 0.01]),
    )
    users["past"] = keen * rng.gamma(2, 1, count)

    def later(rates, days):
        own = users.loc[users.index.repeat(rng.poisson(rates))]
        return own.assign(at=own["at"] + days(len(own)) * DAY)

    orders = later(
        0.2 * keen * (1 + lift * (users.arm == "b")), lambda n: rng.exponential(rng.choice([0.01, 4], n))
    )
    history = later(0.2 * keen, lambda n: -rng.exponential(7, n))
    orders = pd.concat([orders, history, history.assign(user_id=-1 - history.user_id)])
    orders = orders.assign(
        event="purchase", amount=rng.choice([9.99, 24.5, 120], len(orders), p=[0.6, 0.3, 0.1])
    )
    views = later(keen, lambda n: rng.laplace(0, 3, n)).assign(event="view")
    events = pd.concat([orders, views])[["user_id", "at", "event", "amount"]]
    return pd.concat([users, later(0.5 * keen, lambda n: rng.exponential(5, n))]), events.assign(
        at=events["at"].dt.floor("s")
    )


def logs(rng, tests, size=1_500):
    exposures, events = shops(rng, tests, size)
    metrics = [
        lw.Revenue("amount", event="purchase", covariate=["past", 14 * DAY]),
        lw.Binary(event="purchase", window="3 days", margin="5%"),
        lw.Numeric(event="view", margin="5%"),
    ]
    for day in range(1, DAYS + 1):
        seen, log = (table[table["at"] < START + day * DAY] for table in (exposures, events))
        log = lw.Events(log, unit="user_id", time="at", name="event")
        yield lw.analyze_many(
            seen,
            test="test",
            arm="arm",
            unit="user_id",
            time="at",
            by="device",
            events=log,
            metrics=metrics,
            timeline=False,
        )


def daily_totals(rng, tests):
    days, test, arm = (each.ravel() for each in np.mgrid[:DAYS, :tests, :2])
    visitors = rng.poisson(np.repeat(rng.lognormal(8.5, 1, tests), 2)[2 * test + arm] * TRAFFIC[days])
    rows = pd.DataFrame(
        {"test": test, "arm": np.where(arm, "b", "control"), "day": START + days * DAY, "visitors": visitors}
    )
    rows["orders"] = rng.binomial(visitors, 0.05 + 0.01 * (days % 7 > 4))
    for day in range(1, DAYS + 1):
        yield lw.analyze_many(
            rows[days < day],
            test="test",
            arm="arm",
            count="visitors",
            time="day",
            metrics=[lw.Binary("orders")],
            timeline=False,
        )


def spoiled(looks, tests, batches=1):
    """The share of tests that some look finds invalid, and the checks that did it."""
    causes = {}
    for batch in range(batches):
        for analyses in looks(np.random.default_rng(batch), tests):
            for name, analysis in analyses.items():
                for check in analysis.checks:
                    if check.status == "fail":
                        causes.setdefault((batch, name), check.name)
    by = ", ".join(f"{name} {times}" for name, times in Counter(causes.values()).most_common())
    return {
        "data": looks.__name__.replace("_", " "),
        "tests": f"{tests * batches:,}",
        "spoiled": len(causes) / tests / batches,
        "by": by,
    }


if __name__ == "__main__":
    print_table("Clean data", (spoiled(*each) for each in [(daily_totals, 1_000), (logs, 100, 10)]))
