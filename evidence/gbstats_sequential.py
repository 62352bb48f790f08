"""Runs in gbstats' environment: its sequential test at every look of the tests on standard input.

For each test it prints the look at which it stops, and the arm chosen there: 0 is the control, -1 none.
"""

import json
import sys

from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest
from gbstats.models.statistics import ProportionStatistic, SampleMeanStatistic


def statistic(units, total, squares=None):
    if squares is None:
        return ProportionStatistic(n=round(units), sum=total)
    return SampleMeanStatistic(n=round(units), sum=total, sum_squares=squares)


def stop(looks, tuning):
    # Two-sided, so 10% allows a false ship in 5% of tests. Bonferroni shares that among the variants.
    config = SequentialConfig(alpha=0.1 / (len(looks[0]) - 1), sequential_tuning_parameter=tuning)
    for look, arms in enumerate(looks):
        if min(arm[0] for arm in arms) < 2 or min(arm[1] for arm in arms) == 0:
            continue
        control, *variants = (statistic(*arm) for arm in arms)
        tests = [SequentialTwoSidedTTest(control, variant, config) for variant in variants]
        intervals = [test.confidence_interval for test in tests]
        best = max(range(len(tests)), key=lambda arm: tests[arm].point_estimate)
        if intervals[best][0] > 0:
            return look, best + 1
        if all(high < 0 for _, high in intervals):
            return look, 0
    return len(looks) - 1, -1


job = json.load(sys.stdin)
json.dump(
    [stop(looks, job["tuning"] or SequentialConfig().sequential_tuning_parameter) for looks in job["tests"]],
    sys.stdout,
)
