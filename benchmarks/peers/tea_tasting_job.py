"""Runs in tea-tasting's environment: compares the two-arm tests on standard input, by Welch's test."""

import json
import sys
import time

import tea_tasting as tt
from tea_tasting.aggr import Aggregates


def aggregates(arm):
    n = arm["n"]

    def covariance(one, other):
        return (arm[one + other] - arm[one] * arm[other] / n) / (n - 1)

    return Aggregates(
        count_=n,
        mean_={name: arm[name] / n for name in "xy"},
        var_={name: covariance(name, name) for name in "xy"},
        cov_={("x", "y"): covariance("x", "y")},
    )


def evaluate(kind, arms):
    metric = tt.RatioOfMeans("y", "x" if kind == "ratio" else None, confidence_level=0.9)
    found = metric.analyze_aggregates(*map(aggregates, arms))
    return {
        "chance": 1 - found.pvalue / 2 if found.effect_size > 0 else found.pvalue / 2,
        "diff": [found.effect_size_ci_lower, found.effect_size_ci_upper],
        "lift": [found.rel_effect_size_ci_lower, found.rel_effect_size_ci_upper],
    }


job = json.load(sys.stdin)
start = time.perf_counter()
answers = [evaluate(job["kind"], arms) for arms in job["tests"]]
json.dump({"seconds": time.perf_counter() - start, "answers": answers}, sys.stdout)
