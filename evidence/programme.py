"""Do a project's summaries come true? python evidence/programme.py

A quarter is 40 tests of a 4% rate, each checked daily for up to 28 days by the default rule, and shipped if
the rule says so. Its summary is made by the code of `liftwise summary`, from that quarter's tests alone.
"""

import numpy as np
from common import first_verdict, print_table

import liftwise as lw
from liftwise.decisions import earnings
from liftwise.decisions.case import Measurement
from liftwise.inference.joint_comparison import comparison_of

TESTS, DAYS, DAILY, RATE = 40, 28, 5_000, 0.04  # DAILY is per arm
DRAWS = 2_500  # fewer than a real summary takes, for speed
STAKES = lw.Stakes(1_000_000, value=25)
# True log lifts.
WORLDS = {
    "small lifts: 2% × t₄": lambda rng, size: 0.02 * rng.standard_t(4, size),
    "larger lifts: 5% × t₄": lambda rng, size: 0.05 * rng.standard_t(4, size),
    "most ideas lose: Normal(−3%, 4%)": lambda rng, size: rng.normal(-0.03, 0.04, size),
    "four in five do slight harm, and the rest gain about 6%": lambda rng, size: np.where(
        rng.random(size) < 0.8, rng.normal(-0.01, 0.01, size), rng.normal(0.06, 0.03, size)
    ),
}


def quarter(rng, world):
    """Its summary's money, and what the shipped arms truly bring."""
    lifts = np.expm1(world(rng, TESTS))
    rates = RATE * (1 + np.stack([0 * lifts, lifts], axis=-1))
    conversions = rng.binomial(DAILY, rates, (DAYS, TESTS, 2)).cumsum(axis=0)
    units = np.broadcast_to(DAILY * np.arange(1, DAYS + 1)[:, None, None], conversions.shape)
    daily = lw.BinaryTotals(conversions.reshape(-1, 2), units.reshape(-1, 2))
    actions = lw.compare(daily, arms=["control", "b"], rule=lw.Rule(horizon=DAYS * DAILY)).verdict.action
    action, day = first_verdict(actions.reshape(DAYS, TESTS))
    decided = {}
    for test in range(TESTS):
        totals = lw.BinaryTotals(conversions[day[test], test], units[day[test], test])
        metric = Measurement(comparison_of(totals), STAKES, name="conversion")
        decided[test] = (
            earnings.Evidence.of(metric, ["control", "b"]),
            "b" if action[test] == "ship" else None,
        )
    learned = earnings.learn({test: evidence for test, (evidence, _) in decided.items()}, DRAWS)
    shipped = {test: each for test, each in decided.items() if each[1]}
    nothing = dict.fromkeys(("shipped", "forecast", "forecast_low", "forecast_high", "measured"), 0)
    (total,) = earnings.totals([*earnings.outcomes(shipped, learned, DRAWS).values()]) or [nothing]
    return total | {"delivered": STAKES.traffic * STAKES.value * RATE * lifts[action == "ship"].sum()}


def scores(quarters):
    """Coverage is among the quarters that shipped something: in the others there is nothing to get wrong."""
    of = {
        key: np.array([each[key] for each in quarters if each["shipped"]])
        for key in quarters[0]
        if key != "currency"
    }
    covered = (of["forecast_low"] <= of["delivered"]) & (of["delivered"] <= of["forecast_high"])
    return {
        "quarters": len(quarters),
        "arms shipped": int(of["shipped"].sum()),
        "as measured": of["measured"].sum() / of["delivered"].sum(),
        "promised": of["forecast"].sum() / of["delivered"].sum(),
        "90% interval covers": covered.mean(),
    }


def study(each=50, seed=0):
    rng = np.random.default_rng(seed)
    found = {name: [quarter(rng, world) for _ in range(each)] for name, world in WORLDS.items()}
    found["all"] = [one for quarters in found.values() for one in quarters]
    return {name: scores(quarters) for name, quarters in found.items()}


if __name__ == "__main__":
    rows = [{"true lifts": name, **row} for name, row in study().items()]
    print_table("Summaries as a share of what was delivered", rows)
