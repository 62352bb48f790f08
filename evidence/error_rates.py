"""How often the rules err, and whether plans keep their promise, over simulated tests of 100 looks.

python evidence/error_rates.py [default | horizon | final | sparse | small]
"""

import sys

import numpy as np
from common import first_verdict, print_table, shop

import liftwise as lw

RUNS = lw.Runs(count=4_000, looks=100)
# Lifts are large and so tests are small, since that is where approximations are weakest.
METRICS = {
    "binary": (lw.Baseline(0.04), 0.2),
    "numeric": (lw.Baseline(50, sd=30), 0.05),
    "ratio": (lw.Baseline(60, sd=90, denominator=1.2, denominator_sd=1.1, correlation=0.8), 0.05),
    "revenue": (lw.Baseline(2, buy_rate=0.04, cv=2.9), 0.2),  # lognormal spend, with sigma 1.5
}
DESIGNS = {
    "2": lw.Design(),
    "3": lw.Design(arms=3),
    "5": lw.Design(arms=5),
    "2, at 90/10": lw.Design(split=[90, 10]),
}
SCENARIOS = [(metric, arms) for metric in METRICS for arms in DESIGNS]


def default_rule(metric, arms):
    """No horizon. In the second simulation the variant differs by just over the tolerance.

    Of two arms it is the worse, to tempt a bad ship. Of more it is the best, so every other choice is wrong.
    """
    (baseline, lift), design = METRICS[metric], DESIGNS[arms]
    sized = lw.Design(split=design.shares, units=lw.plan(baseline, lift=lift, design=design).units_per_arm)
    equal = lw.simulate(baseline, design=sized, runs=RUNS)
    tolerant = lw.Rule(tolerance=0.99 * lift * baseline.mean)
    change = lift if len(design.shares) > 2 else -lift
    unequal = lw.simulate(baseline, lift=change, design=sized, rule=tolerant, runs=RUNS)
    return {
        "metric": metric,
        "arms": arms,
        "units an arm": f"{sized.units:,}",
        "false winners": equal.false_winners,
        "false winners, naive": equal.naive.false_winners,
        "beyond the tolerance": unequal.wrong,
        "beyond the tolerance, naive": unequal.naive.wrong,
    }


def with_horizon(metric, arms):
    (baseline, lift), design = METRICS[metric], DESIGNS[arms]
    plan = lw.plan(baseline, lift=lift, design=design)
    simulation = lw.simulate(baseline, lift=lift, design=design, rule=plan.rule, runs=lw.Runs(looks=28))
    return {
        "metric": metric,
        "arms": arms,
        "horizon": f"{plan.units_per_arm:,}",
        "power (planned 80%)": simulation.power,
        "average length, planned": plan.average_units_per_arm / plan.units_per_arm,
        "average length": simulation.average_units / plan.units_per_arm,
        "false winners": simulation.false_winners,
    }


def final_only(metric, arms):
    (baseline, lift), design, rule = METRICS[metric], DESIGNS[arms], lw.Rule(final=True)
    simulation = lw.simulate(baseline, lift=lift, design=design, rule=rule, runs=lw.Runs(looks=1))
    return {
        "metric": metric,
        "arms": arms,
        "units an arm": f"{simulation.to_dict()['units_per_arm']:,}",
        "power (planned 80%)": simulation.power,
        "false winners": simulation.false_winners,
    }


SPARSE = [(rate, split) for rate in (0.04, 0.005, 0.001) for split in ((50, 50), (90, 10))]


def sparse_orders(rate, split):
    """One shop's orders read as three metrics: few units buy, and spend is lognormal with sigma 1.5."""
    row = {"units that buy": rate, "split": "/".join(map(str, split))}
    equal, better = _shop(rate, split, 0.0), _shop(rate, split, 0.21)
    for metric, level in {"revenue": rate, "numeric": rate, "ratio": 1 / 1.3}.items():
        row[f"{metric}: false winners"] = _share(equal[metric], lw.Rule(), "ship", "keep_control")
        row[f"{metric}: beyond the tolerance"] = _share(
            better[metric], lw.Rule(tolerance=0.2 * level), "keep_control"
        )
    return row


def _shop(rate, split, lift, units=20_000, runs=2_000, looks=100):
    arrivals = np.broadcast_to(np.array(split) * 2 * units // (100 * looks), (looks, runs, 2))
    return shop(arrivals, rate, lift, np.random.default_rng(0))


def _share(totals, rule, *actions):
    action, _ = first_verdict(lw.compare(totals, ["control", "b"], split="any", rule=rule).verdict.action)
    return float(np.isin(action, actions).mean())


def small_arm(split):
    """The same orders at one look, where a small arm looks low and certain until it meets a big spender."""
    row = {"split": "/".join(map(str, split))}
    for metric, totals in _shop(0.04, split, 0.0, units=10_000, runs=20_000, looks=1).items():
        row[f"{metric}: false ships"] = _share(totals, lw.Rule(final=True), "ship")
    return row


TABLES = {
    "default": ("The default rule", default_rule, SCENARIOS),
    "horizon": ("Planned power", with_horizon, SCENARIOS),
    "final": ("One look, at the planned end", final_only, SCENARIOS),
    "sparse": ("Sparse, skewed orders under the default rule", sparse_orders, SPARSE),
    "small": ("A small arm at one look", small_arm, [[(50, 50)], [(90, 10)], [(10, 90)]]),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        title, measure, scenarios = TABLES[name]
        print_table(title, (measure(*scenario) for scenario in scenarios))
