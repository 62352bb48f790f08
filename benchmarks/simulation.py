"""`liftwise simulate` and `lw.plan`, against what bayesian-testing needs for single comparisons."""

from harness import LIFTWISE, ask_peer, fresh_rng, heading, process, report, seconds

import liftwise as lw

PEER = "bayesian-testing"
COMPARISONS = 2_000
METRICS = {
    "binary": ["--baseline", 0.04],
    "numeric": ["--baseline", 50, "--sd", 30],
    "revenue": ["--baseline", 2, "--buy-rate", 0.04],
}


def main():
    rng = fresh_rng()
    units = int(rng.integers(20_000, 200_000))
    tests = [[[units, int(hits)] for hits in test] for test in rng.binomial(units, 0.04, (COMPARISONS, 2))]
    theirs = ask_peer(PEER, {"kind": "binary", "tests": tests})["seconds"]
    heading("Simulation and planning")
    against = f"{PEER}, {COMPARISONS:,} binary comparisons"
    for kind, metric in METRICS.items():
        ours, peak = process(LIFTWISE, "simulate", *metric, "--units", units, "--seed", units, runs=2)
        work = f"10,000 two-arm {kind} tests of 100 looks, and naive peeking, as a whole process"
        report(work, ours, against, theirs, faster=1, notes=f"{peak:.0f} MB; the limit is 1 GB")
    plans = {
        "units for a lift, two arms": {"lift": 0.05},
        "units for a lift, five arms": {"lift": 0.05, "design": lw.Design(arms=5)},
        "the lift that a size detects": {"design": lw.Design(units=units)},
    }
    for work, goal in plans.items():
        ours = seconds(lambda goal=goal: lw.plan(0.04, **goal).to_dict())
        report(f"a sequential plan with its curve: {work}", ours, f"{PEER}, one", theirs / COMPARISONS)


if __name__ == "__main__":
    main()
