"""Do shipped arms deliver what they were forecast to?

Tests are planned for a 5% lift, looked at daily, and stopped at their first verdict. The promise is that of
the day on which an arm ships.
"""

import numpy as np
from common import gbstats_stops, print_table

import liftwise as lw

RATE, PLANNED_LIFT, LOOKS = 0.04, 0.05, 28
STAKES = lw.Stakes(traffic=1_000_000, value=30)
PAST_TESTS = 100
SCALES = (0.02, 0.05, 0.2)


def looks(rng, scale, centre, arms, runs):
    """The true rates, the plan's rule, and running totals of shape (looks, runs, arms)."""
    horizon = lw.plan(RATE, lift=PLANNED_LIFT, design=lw.Design(arms=arms)).units_per_arm
    lifts = (centre + scale * rng.standard_t(4, (runs, arms))).clip(-0.9, 9) * (np.arange(arms) > 0)
    daily = int(np.ceil(horizon / LOOKS))
    conversions = rng.binomial(daily, RATE * (1 + lifts), (LOOKS, runs, arms)).cumsum(axis=0)
    units = np.broadcast_to(daily * np.arange(1, LOOKS + 1)[:, None, None], conversions.shape)
    return RATE * (1 + lifts), lw.Rule(horizon=horizon), lw.BinaryTotals(conversions, units)


def stopped(totals, rule):
    """Each test's totals and the arm chosen, if any, on the day that it ends."""
    verdict = lw.compare(totals, rule=rule, split="any").verdict
    at = (verdict.action != "continue").argmax(axis=0), np.arange(totals.shape[1])
    return totals[at], verdict.arm[at]


def promises(scale, arms=2, *, centre=0.0, learned=False, runs=20_000):
    rng = np.random.default_rng([arms, round(100 * scale)])
    rates, rule, totals = looks(rng, scale, centre, arms, runs + PAST_TESTS)
    totals, chosen = stopped(totals, rule)
    prior = lw.learn_prior(totals[runs:]).prior if learned else None
    result = lw.compare(totals[:runs], prior=prior, stakes=STAKES, split="any")
    shipped = (chosen[:runs, None] == np.array(result.arms)) & (np.arange(arms) > 0)
    delivered = (STAKES.traffic * STAKES.value * (rates - RATE))[:runs][shipped]
    plain = lw.compare(totals[:runs], stakes=STAKES, split="any")
    return {
        "true lifts": _label(scale, centre),
        "arms": arms,
        "prior": f"learned from {PAST_TESTS} tests" if learned else "default",
        "shipped": shipped.any(axis=1).mean(),
        "forecast / delivered": f"{result.forecast[shipped].sum() / delivered.sum():.2f}",
        "truth below `forecast_low`": (delivered < result.forecast_low[shipped]).mean(),
        "truth above `forecast_high`": (delivered > result.forecast_high[shipped]).mean(),
        "`impact` / delivered": f"{plain.impact[shipped].sum() / delivered.sum():.2f}",
        "truth below `impact_low`": (delivered < plain.impact_low[shipped]).mean(),
    }


def peer_promises(scale, arms=2, *, centre=0.0, runs=20_000):
    """gbstats on the same tests, tuned to their size. What it promises is the lift as measured."""
    rng = np.random.default_rng([arms, round(100 * scale)])
    rates, rule, totals = looks(rng, scale, centre, arms, runs + PAST_TESTS)
    look, arm, low = gbstats_stops((totals[:, test] for test in range(runs)), 2 * rule.horizon)
    (test,) = np.nonzero(arm > 0)
    seen, delivered = totals.observed[look[test], test], rates[test, arm[test]] / RATE - 1
    measured = seen[np.arange(len(test)), arm[test]] / seen[:, 0] - 1
    return {
        "true lifts": _label(scale, centre),
        "arms": arms,
        "shipped": len(test) / runs,
        "measured / delivered": f"{measured.sum() / delivered.sum():.2f}",
        "truth below its interval": (delivered < low[test]).mean(),
    }


def _label(scale, centre):
    return f"{centre:g} + " * bool(centre) + f"{scale:g} × t₄"


def main():
    rows = [promises(scale, arms) for arms in (2, 5) for scale in SCALES]
    rows += [promises(0.02, centre=-0.02, learned=learned) for learned in (False, True)]
    print_table("Forecasts of shipped arms", rows)
    rows = [peer_promises(scale, arms) for arms in (2, 5) for scale in SCALES]
    print_table("gbstats on the same tests", [*rows, peer_promises(0.02, centre=-0.02)])


if __name__ == "__main__":
    main()
