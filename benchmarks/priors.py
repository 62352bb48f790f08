"""A prior on lift against bayesian-testing's flat one, in batches, and the time to learn it."""

from harness import LIFTWISE, ask_peer, fresh_rng, heading, process, public_data, report, seconds

import liftwise as lw
from liftwise.results.fields import FIELDS

PEER = "bayesian-testing"


def five_arms(rng, units, scale):
    conversions = rng.binomial(units, 0.04, 5)
    arms = [[units, int(count)] for count in conversions]
    theirs = ask_peer(PEER, {"kind": "binary", "tests": [arms], "runs": 50})["seconds"]

    def work():
        result = lw.compare(lw.BinaryTotals(conversions, units), prior=lw.LiftPrior(scale))
        return result.prob_best, result.expected_loss

    report(f"five arms of {units:,} units, scale {scale}", seconds(work), PEER, theirs, faster=1)


def batch(rng, arms, units, scale, tests=2000):
    totals = lw.BinaryTotals(rng.binomial(units, 0.04, (tests, arms)), units)

    def every_field(prior):
        result = lw.compare(totals, prior=prior)
        return [getattr(result, name) for name in FIELDS]

    report(
        f"every field, {tests:,} tests of {arms} arms of {units:,} units, scale {scale}",
        seconds(lambda: every_field(lw.LiftPrior(scale, centre=-scale / 4))),
        "the default prior",
        seconds(lambda: every_field(None)),
    )


def main():
    rng = fresh_rng()
    heading("A prior on lift")
    for units, scale in (1_000_000, 0.05), (10_000, 0.05), (1_000, 0.2), (1_000, 0.05), (1_000, 0.01):
        five_arms(rng, units, scale)
    for arms, units, scale in (2, 10_000, 0.05), (5, 3_000, 0.2), (2, 10_000, 0.01):
        batch(rng, arms, units, scale)
    columns = [
        "--test",
        "clickability_test_id",
        "--arm",
        "arm",
        "--count",
        "impressions",
        "--binary",
        "clicks",
    ]
    learning, analysing = (
        process(LIFTWISE, command, public_data() / "upworthy.csv", *columns, runs=2)[0]
        for command in ("priors", "analyze")
    )
    report("learn from all Upworthy tests", learning, "`liftwise analyze` of them", analysing)


if __name__ == "__main__":
    main()
