import csv

import numpy as np
import pytest
from support.pages import HOSTILE

import liftwise as lw


@pytest.fixture(scope="session")
def winner():
    """10% against 12% of 20,000 users each: 0.02 × 1,000,000 × £50 is £1,000,000 a year."""
    return lw.compare(
        lw.BinaryTotals(conversions=[2000, 2400], units=[20_000, 20_000]),
        arms=["control", "b"],
        stakes=lw.Stakes(traffic=1_000_000, value=50, currency="£"),
    )


@pytest.fixture(scope="session")
def hostile():
    arms = [*HOSTILE, "a very long name " * 8 + "end", "x" * 200]
    totals = lw.BinaryTotals(conversions=400 + 9 * np.arange(len(arms)), units=[5000] * len(arms))
    return lw.compare(totals, arms=arms, stakes=lw.Stakes(traffic=1e6, value=30, currency="$"))


@pytest.fixture(scope="session")
def analysis(tmp_path_factory):
    """Three metrics with a cap, a guardrail, segments and a timeline."""
    rng, path = np.random.default_rng(1), tmp_path_factory.mktemp("report") / "users.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["arm", "day", "country", "bought", "spend", "load_ms"])
        for user in range(6000):
            arm, bought = ("control", "b")[user % 2], int(rng.random() < 0.1 + 0.05 * (user % 2))
            day, country = f"2026-03-{1 + user // 600:02}", ("UK", "日本", HOSTILE[0])[user % 3]
            writer.writerow([arm, day, country, bought, bought * rng.lognormal(3), rng.normal(900, 50)])
    metrics = [
        lw.Binary("bought"),
        lw.Revenue("spend", cap=0.99),
        lw.Numeric("load_ms", lower_is_better=True, margin=25),
    ]
    return lw.analyze(path, arm="arm", metrics=metrics, by="country", time="day")
