"""Runs in gbstats' environment: compares the two-arm tests on standard input, with its flat prior."""

import json
import sys
import time

from gbstats.bayesian.tests import EffectBayesianABTest, EffectBayesianConfig
from gbstats.models.statistics import ProportionStatistic, RatioStatistic, SampleMeanStatistic


def statistic(kind, arm):
    n = arm["n"]
    if kind == "binary":
        return ProportionStatistic(n=n, sum=arm["y"])
    top = SampleMeanStatistic(n=n, sum=arm["y"], sum_squares=arm["yy"])
    if kind == "numeric":
        return top
    bottom = SampleMeanStatistic(n=n, sum=arm["x"], sum_squares=arm["xx"])
    return RatioStatistic(n=n, m_statistic=top, d_statistic=bottom, m_d_sum_of_products=arm["xy"])


def evaluate(kind, arms):
    both = [statistic(kind, arm) for arm in arms]
    diff, lift = (
        EffectBayesianABTest(*both, EffectBayesianConfig(alpha=0.1, difference_type=scale)).compute_result()
        for scale in ("absolute", "relative")
    )
    return {"chance": diff.chance_to_win, "loss": diff.risk[1], "diff": diff.ci, "lift": lift.ci}


job = json.load(sys.stdin)
start = time.perf_counter()
answers = [evaluate(job["kind"], arms) for arms in job["tests"]]
json.dump({"seconds": time.perf_counter() - start, "answers": answers}, sys.stdout)
