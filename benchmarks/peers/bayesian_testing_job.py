"""Runs in bayesian-testing's environment: evaluates the tests on standard input with its defaults."""

import json
import sys
import time

from bayesian_testing.experiments import BinaryDataTest, DeltaLognormalDataTest, NormalDataTest

MODELS = {"binary": BinaryDataTest, "numeric": NormalDataTest, "revenue": DeltaLognormalDataTest}


def evaluate(kind, arms):
    test = MODELS[kind]()
    for name, totals in enumerate(arms):
        test.add_variant_data_agg(str(name), *totals)
    return test.evaluate()


job = json.load(sys.stdin)
times = []
for _ in range(job.get("runs", 1)):
    start = time.perf_counter()
    answers = [evaluate(job["kind"], arms) for arms in job["tests"]]
    times.append(time.perf_counter() - start)
figures = {
    ours: [[float(arm[theirs]) for arm in answer] for answer in answers]
    for ours, theirs in [("prob_best", "prob_being_best"), ("expected_loss", "expected_loss")]
}
json.dump({"seconds": min(times), **figures}, sys.stdout)
