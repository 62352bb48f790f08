"""Runs in gbstats' environment: its sequential test at every look of the tests on standard input.

For each test it prints the look at which it stops, the arm chosen there (0 is the control, -1 none), and
the low end of the interval of that arm's gain.
"""

import json
import sys

from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest
from gbstats.models.statistics import ProportionStatistic, SampleMeanStatistic


def statistic(units, total, squares=None):
    if squares is None:
        return ProportionStatistic(n=round(units), sum=total)
    return SampleMeanStatistic(n=round(units), sum=total, sum_squares=squares)


def stop(looks, tuning, sign):
    # Two-sided, so 10% allows a false ship in 5% of tests. Bonferroni shares that among the variants.
    for look, arms in enumerate(looks):
        config = SequentialConfig(alpha=0.1 / (len(arms) - 1), sequential_tuning_parameter=tuning)
        if min(arm[0] for arm in arms) < 2 or min(arm[1] for arm in arms) == 0:
            continue
        control, *variants = (statistic(*arm) for arm in arms)
        tests = [SequentialTwoSidedTTest(control, variant, config) for variant in variants]
        intervals = [sorted(sign * end for end in test.confidence_interval) for test in tests]
        best = max(range(len(tests)), key=lambda arm: sign * tests[arm].point_estimate)
        if intervals[best][0] > 0:
            return look, best + 1, intervals[best][0]
        if all(high < 0 for _, high in intervals):
            return look, 0, 0
    return -1, -1, 0


job = json.load(sys.stdin)
tuning = job["tuning"] or SequentialConfig().sequential_tuning_parameter
json.dump([stop(looks, tuning, job["sign"]) for looks in job["tests"]], sys.stdout)
