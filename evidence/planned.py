"""How long planned tests take, and how often they ship an arm that is no better, beside gbstats.

python evidence/planned.py [length | false | peer | days | rows | changing]
"""

import sys

import numpy as np
import pandas as pd
from common import first_verdict, gbstats_stops, print_table, shop
from quantiles import PLANNED, analyzed, funnels, percentiles, visits
from scipy import optimize, stats

import liftwise as lw

RATE, LIFT, DAYS = 0.04, 0.05, 28
SPLITS = {"2": (1, 1), "3": (1,) * 3, "5": (1,) * 5, "2, at 90/10": (9, 1), "2, at 10/90": (1, 9)}
BLOCK = 250  # tests in memory at once


def one_look(arms):
    """The units per arm at which one look ships a false winner in 5% of tests, and the true one in 80%."""
    shared = np.linspace(-8, 8, 801)

    def false_ships(z):  # Dunnett's test
        return 1 - np.average(
            stats.norm.cdf(2**0.5 * z - shared) ** (arms - 1), weights=stats.norm.pdf(shared)
        )

    z = optimize.brentq(lambda z: false_ships(z) - 0.05, 1, 4) + stats.norm.ppf(0.8)
    return 2 * RATE * (1 - RATE) * (z / (RATE * LIFT)) ** 2


def length(arms, runs=10_000, peer_runs=2_000):
    """gbstats has no plan, so its largest size is the day by which it has shipped 80% of true winners."""
    plan, rng = lw.plan(RATE, lift=LIFT, design=lw.Design(arms=arms)), np.random.default_rng(arms)
    daily = -(-plan.units_per_arm // DAYS)
    units = np.broadcast_to(daily * np.arange(1, 3 * DAYS)[:, None, None], (3 * DAYS - 1, runs, arms))
    tests = [
        lw.BinaryTotals(
            rng.binomial(daily, RATE * (1 + lift * (np.arange(arms) == 1)), units.shape).cumsum(0), units
        )
        for lift in (0, LIFT)
    ]

    def row(rule, stops, last):
        (look, arm), (lifted_look, lifted_arm) = stops
        days = last + 1, np.minimum(look, last).mean() + 1, np.minimum(lifted_look, last).mean() + 1
        names = "largest size", "average, equal arms", "average, planned lift"
        return {
            "arms": arms,
            "rule": rule,
            **{name: f"{day * daily / one_look(arms):.2f}" for name, day in zip(names, days, strict=True)},
            "power": float(((lifted_arm == 1) & (lifted_look <= last)).mean()),
            "false ships": float(((arm > 0) & (look <= last)).mean()),
        }

    yield row("liftwise", [_stops(each[:DAYS], plan.rule) for each in tests], DAYS - 1)
    peers = {"gbstats, tuned to the size": 2 * DAYS * daily, "gbstats, default tuning": None}
    for name, tuning in peers.items() if peer_runs else ():
        stops = [gbstats_stops(_each(totals, peer_runs), tuning)[:2] for totals in tests]
        look, arm = stops[1]
        yield row(name, stops, int(np.quantile(np.where(arm == 1, look, len(units)), 0.8)))


def _stops(totals, rule):
    verdict = lw.compare(totals, map(str, range(totals.shape[-1])), control=0, rule=rule).verdict
    _, look = first_verdict(verdict.action, early_stops=True)
    arms = np.take_along_axis(verdict.arm, look[None], axis=0)[0]
    return look, np.array([-1 if arm is None else int(arm) for arm in arms])


def _each(totals, runs):
    return (totals[:, test] for test in range(min(runs, totals.shape[1])))


def _shop_totals(arrivals, rng):
    orders, large = shop(arrivals(20_000), RATE, 0, rng), arrivals(150_000)
    revenue = orders["revenue"]
    return {
        "binary": lw.BinaryTotals(rng.binomial(large, RATE).cumsum(axis=0), large.cumsum(axis=0)),
        **orders,
        "revenue, no cv": lw.RevenueTotals(revenue.revenue, revenue.buyers, revenue.units),
    }


# How to draw a block of tests of some kinds, and how many blocks.
SOURCES = {
    "shop": (_shop_totals, 40),
    "funnel": (lambda arrivals, rng: {"funnel": funnels(arrivals(20_000), 0, rng)}, 40),
    "p95": (lambda arrivals, rng: {"p95": percentiles(arrivals(2_000), 0.95, 0, rng)}, 16),
}


def equal_arms(design, source, blocks=None):
    """Blocks of tests, with 1,100 looks up to 1.1 times the horizon, and 100 more up to three times it."""
    shares, rng = np.array(SPLITS[design]) / np.mean(SPLITS[design]), np.random.default_rng(0)
    steps, (draw, usual) = np.r_[np.full(1100, 0.001), np.full(100, 0.019)][:, None, None], SOURCES[source]

    def arrivals(horizon):
        so_far = np.rint(np.cumsum(horizon * steps * shares, axis=0)).astype(int)
        return np.diff(so_far, axis=0, prepend=0).repeat(BLOCK, axis=1)

    for _ in range(blocks or usual):
        yield from draw(arrivals, rng).items()


def ever_ships(kind, totals):
    rule = lw.Rule(horizon=totals.units[999].mean())
    actions = lw.compare(totals, split="any", rule=rule, lower_is_better=kind == "p95").verdict.action
    return (actions == "ship").any(axis=0)


def peer_ships(kind, totals):
    return gbstats_stops(_each(totals, BLOCK), sign=-1 if kind == "p95" else 1, ships_only=True)[1] > 0


def false_ships(design, ships=ever_ships, blocks=None, sources=SOURCES):
    """Early stops are ignored. To gbstats, revenue is a plain mean."""
    shipped = {}
    for source in sources:
        for kind, totals in equal_arms(design, source, blocks):
            if ships is ever_ships or "revenue" not in kind:
                shipped.setdefault(kind, []).append(ships(kind, totals))
    return {"arms": design, **{kind: float(np.mean(each)) for kind, each in shipped.items()}}


_DAY = np.arange(1, DAYS + 1)
ARRIVALS = {
    "even": np.ones(DAYS),
    "weekends at a third": np.where(_DAY % 7 < 2, 1 / 3, 1),
    "returning users: new ones fall as 1/√day": _DAY**-0.5,
    "a steady ramp": _DAY,
    "5% of traffic for two weeks": np.where(_DAY <= 14, 0.05, 1),
    "5% of traffic until day 24": np.where(_DAY <= 24, 0.05, 1),
}


def by_days(arrivals, runs=3_000):
    """`Rule(days=28)` on dated rows, with as many units in all as the plan for the lift asks."""
    daily = ARRIVALS[arrivals] / ARRIVALS[arrivals].sum() * lw.plan(RATE, lift=LIFT).units_per_arm
    equal, lifted = (
        _timelines(_analyze(_dated(daily, lift, runs), lw.Rule(days=DAYS))) for lift in (0, LIFT)
    )
    return {
        "arrivals": arrivals,
        "false ships": float((equal == "ship").any(axis=0).mean()),
        "power": float((first_verdict(lifted, early_stops=True)[0] == "ship").mean()),
        "power, early stops ignored": float((lifted == "ship").any(axis=0).mean()),
    }


def rows_by_days(arrivals, batches=20, tests=25):
    """The same for a p95 and a funnel, from each user's events: tests of 2,000 users in equal arms."""
    shipped = {"p95": [], "funnel": []}
    for batch in range(batches):
        users, events = visits(np.random.default_rng(batch), tests, 2_000, ARRIVALS[arrivals])
        for name, own in shipped.items():
            analyses = analyzed(users, events, PLANNED[name], rule=lw.Rule(days=DAYS))
            own += (_timelines(analyses) == "ship").any(axis=0).tolist()
    return {"arrivals": arrivals, **{name: float(np.mean(own)) for name, own in shipped.items()}}


UNEVEN = [name for name in ARRIVALS if name.startswith(("returning", "a steady")) or name.endswith("24")]
EFFECTS = {
    "none": np.zeros(DAYS),
    "a steady +20%": np.full(DAYS, 0.2),
    "+60% for five days, then −4%": np.where(_DAY <= 5, 0.6, -0.04),
    "+30% for two weeks, then none": np.where(_DAY <= 14, 0.3, 0),
}


def changing(effect, runs=1_000):
    """Each day's analysis, of 2,000 units per arm and day with no plan."""
    rows, called = _dated(np.full(DAYS, 2_000), EFFECTS[effect], runs), []
    steady = np.ptp(EFFECTS[effect]) == 0
    for day in rows.day.unique()[1 if steady else -1 :]:
        analyses = _analyze(rows[rows.day <= day], lw.Rule()).values()
        called.append([any(check.name == "changing effect" for check in each.checks) for each in analyses])
    return {
        "lift": effect,
        "called changing on any day": float(np.any(called, axis=0).mean()) if steady else "",
        "on day 28": float(np.mean(called[-1])),
        "ships on day 28": float(np.mean([each.verdict.action == "ship" for each in analyses])),
    }


def _dated(daily, lift, runs):
    rng = np.random.default_rng(0)
    index = [range(runs), pd.date_range("2025-03-03", periods=DAYS), ["control", "b"]]
    rows = pd.MultiIndex.from_product(index, names=["test", "day", "arm"]).to_frame(index=False)
    units = rng.poisson(daily[:, None], (runs, DAYS, 2))
    bought = rng.binomial(units, RATE * (1 + np.multiply.outer(lift, [0, 1])))
    return rows.assign(units=units.ravel(), bought=bought.ravel())


def _analyze(rows, rule):
    metrics = [lw.Binary("bought")]
    return lw.analyze_many(
        rows, test="test", arm="arm", count="units", time="day", metrics=metrics, rule=rule
    )


def _timelines(analyses):
    """Each day's action, (days, tests). A test that began late has not acted before."""
    actions = [[day["action"] for day in each["metrics"][0]["timeline"]] for each in analyses.records()]
    return np.array([["continue"] * (DAYS - len(own)) + own for own in actions]).T


TABLES = {
    "length": ("How long a planned test takes", lambda: (row for arms in (2, 3, 5) for row in length(arms))),
    "false": ("False ships at 1,000 looks", lambda: map(false_ships, SPLITS)),
    "peer": ("The same, by gbstats", lambda: (false_ships(design, peer_ships, 4) for design in SPLITS)),
    "days": ("A plan in days", lambda: map(by_days, ARRIVALS)),
    "rows": ("False ships under a plan in days", lambda: map(rows_by_days, UNEVEN)),
    "changing": ("Effects that change", lambda: map(changing, EFFECTS)),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        title, rows = TABLES[name]
        print_table(title, rows())
