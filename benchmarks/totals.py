"""From totals to figures, through `lw.compare` and `liftwise compare`, against bayesian-testing."""

import csv
import sys
from collections import defaultdict

import numpy as np
from harness import LIFTWISE, ask_peer, fresh_rng, heading, process, public_data, report, seconds

import liftwise as lw
from liftwise.results.fields import POSTERIOR_FIELDS

PEER = "bayesian-testing"
MILLION_TESTS = """
import numpy as np, liftwise as lw
rng = np.random.default_rng(0)
units = rng.integers(1_000, 100_000, (1_000_000, 1)).repeat(2, axis=1)
result = lw.compare(lw.BinaryTotals(rng.binomial(units, 0.04), units))
result.prob_best, result.expected_loss, result.verdict.action
"""


def chances(totals):
    result = lw.compare(totals)
    return result.prob_best, result.expected_loss


def every_field(totals):
    result = lw.compare(totals)
    return [getattr(result, name) for name in (*POSTERIOR_FIELDS, "status")], result.verdict.reason


def records(totals):
    return lw.compare(totals).to_dicts()


def against_peer(work, kind, ours, tests, *, faster, runs=1, scale=1):
    """`ours()` gives prob_best for `tests`, of which the peer is timed on one in `scale`."""
    theirs = ask_peer(PEER, {"kind": kind, "tests": tests[::scale], "runs": runs})
    ours_by_test = ours()[::scale]
    gap = max(abs(np.subtract(a, b)).max() for a, b in zip(ours_by_test, theirs["prob_best"], strict=True))
    notes = f"their prob_best is up to {gap:.3f} from ours"
    notes += f"; they were timed on one test in {scale}" if scale > 1 else ""
    their_time = theirs["seconds"] * len(tests) / len(tests[::scale])
    report(work, seconds(ours, budget=2), PEER, their_time, faster=faster, notes=notes)
    return their_time


def pairs(*columns):
    return np.stack(columns, axis=-1).tolist()


def one_test(rng):
    for size, units in ("thousands", rng.integers(2_000, 20_000)), ("millions", rng.integers(10**6, 10**8)):
        units = [int(units)] * 3
        hits = rng.binomial(units, rng.uniform(0.02, 0.2)).tolist()
        theirs = against_peer(
            f"`prob_best` and `expected_loss`, one three-arm test, {size} an arm",
            "binary",
            lambda hits=hits, units=units: [chances(lw.BinaryTotals(hits, units))[0]],
            [pairs(units, hits)],
            faster=20,
            runs=200,
        )
        for work, read, faster in [
            ("every field and the verdict", every_field, 2),
            ("those and the checks, as records", records, None),
        ]:
            ours = seconds(lambda read=read, counts=(hits, units): read(lw.BinaryTotals(*counts)), budget=2)
            report(f"the same, {work}", ours, PEER, theirs, faster=faster)


def upworthy():
    tests, alike = defaultdict(list), defaultdict(list)
    with (public_data() / "upworthy.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            tests[row["clickability_test_id"]].append([int(row["impressions"]), int(row["clicks"])])
    for arms in tests.values():
        alike[len(arms)].append(arms)
    batches = [np.array(batch) for batch in alike.values()]
    against_peer(
        f"`prob_best` and `expected_loss`, all {len(tests):,} Upworthy tests",
        "binary",
        lambda: [
            row for batch in batches for row in chances(lw.BinaryTotals(batch[..., 1], batch[..., 0]))[0]
        ],
        [arms for batch in alike.values() for arms in batch],
        faster=1000,
    )


def batches(rng, tests=5_000):
    units = np.rint(10 ** rng.uniform(3, 6, (tests, 1))).astype(int).repeat(3, axis=1)
    sd = rng.uniform(10, 30, (tests, 1)).repeat(3, axis=1)
    mean = 50 + sd / np.sqrt(units) * rng.normal(size=units.shape)
    against_peer(
        f"those two fields, {tests:,} three-arm numeric tests",
        "numeric",
        lambda: chances(lw.NumericTotals(mean, sd, units))[0],
        pairs(units, units * mean, (units - 1) * sd**2 + units * mean**2),
        faster=300,
        scale=10,
    )
    buyers = rng.binomial(units, 0.05)
    log_spend = 3 + rng.normal(size=units.shape) / np.sqrt(buyers)
    money = buyers * np.exp(log_spend + 0.5)
    against_peer(
        f"those two fields, {tests:,} three-arm revenue tests",
        "revenue",
        lambda: chances(lw.RevenueTotals(money, buyers, units, cv=np.sqrt(np.e - 1)))[0],
        pairs(units, buyers, money, buyers * log_spend, buyers * (1 + log_spend**2)),
        faster=50,
        scale=10,
    )


def many_arms(rng):
    for arms in 20, 200, 1000:
        units = rng.integers(9_000, 11_000, arms)
        hits = rng.binomial(units, 0.05)
        against_peer(
            f"those two fields, one test of {arms:,} arms",
            "binary",
            lambda hits=hits, units=units: [chances(lw.BinaryTotals(hits, units))[0]],
            [pairs(units, hits)],
            faster=20 if arms == 200 else None,
            runs=3,
        )


def whole_processes():
    imports, _ = process(sys.executable, "-c", "import numpy, scipy.special", runs=10)
    ours, memory = process(LIFTWISE, "compare", "control=381/4717", "b=328/4733", runs=10)
    peer = "importing NumPy and `scipy.special`"
    report("`liftwise compare`, whole process", ours, peer, imports, within=2, notes=f"{memory:.0f} MB")
    ours, memory = process(sys.executable, "-c", MILLION_TESTS, runs=1)
    each = ask_peer(PEER, {"kind": "binary", "tests": [[[50_000, 2_000]] * 2], "runs": 100})["seconds"]
    notes = f"{memory:.0f} MB of 1,000; they were timed on one test"
    report("a million two-arm tests with verdicts, whole process", ours, PEER, each * 1e6, notes=notes)


def main():
    rng = fresh_rng()
    heading("Totals")
    one_test(rng)
    upworthy()
    batches(rng)
    many_arms(rng)
    whole_processes()


if __name__ == "__main__":
    main()
