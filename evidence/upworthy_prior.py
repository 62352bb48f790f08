"""Does a prior learned on earlier Upworthy tests predict later ones better than the flat prior?

Each later arm's impressions are split in two at random. One half gives the estimates, and the other
half, which shares none of their noise, scores them.
"""

import csv
from collections import defaultdict

import numpy as np
from common import print_table, public_data

import liftwise as lw

BADLY_RANDOMISED = range(201325, 201401 + 1)
FIRST_LATER_WEEK = 201436


def read_tests(folder):
    """The earlier and the later tests, each as an array of (clicks, impressions) by arm."""
    earlier, later = defaultdict(list), defaultdict(list)
    with (folder / "upworthy.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    weeks = defaultdict(set)
    for row in rows:
        weeks[row["clickability_test_id"]].add(int(row["test_week"]))
    for row in rows:
        test = row["clickability_test_id"]
        if not any(week in BADLY_RANDOMISED for week in weeks[test]):
            era = later if min(weeks[test]) >= FIRST_LATER_WEEK else earlier
            era[test].append((int(row["clicks"]), int(row["impressions"])))
    return ([np.array(arms).T for arms in era.values() if len(arms) > 1] for era in (earlier, later))


def halves(test, rng):
    clicks, impressions = test
    shown = impressions // 2
    clicked = rng.hypergeometric(clicks, impressions - clicks, shown)
    return lw.BinaryTotals(clicked, shown), lw.BinaryTotals(clicks - clicked, impressions - shown)


def scores(seen, held_out, prior):
    """One test's scores. Gaps are in percentage points, between an arm and the mean of the others."""
    estimate, truth = lw.compare(seen, prior=prior, split="any").mean, held_out.observed
    arms, leader = len(truth), seen.observed.argmax()
    predicted, delivered = (100 * (rates - rates.mean()) * arms / (arms - 1) for rates in (estimate, truth))
    noise = np.sum(1e4 * truth * (1 - truth) / (held_out.units - 1)) / (arms - 1)
    clicks, misses = held_out.conversions, held_out.units - held_out.conversions
    return {
        "squared error of gaps": np.mean((predicted - delivered) ** 2),
        "the same, less the held-out half's own noise": np.mean((predicted - delivered) ** 2) - noise,
        "log loss of held-out clicks, a test": -np.sum(
            clicks * np.log(estimate) + misses * np.log1p(-estimate)
        ),
        "leader's predicted gap": predicted[leader],
        "leader's delivered gap": delivered[leader],
    }


def judge(folder, every=1):
    """The learned prior, and each score of every later test under the flat prior and under that one."""
    earlier, later = read_tests(folder)
    learned = lw.learn_prior([lw.BinaryTotals(*test) for test in earlier])
    rng = np.random.default_rng(0)
    split = [halves(test, rng) for test in later[::every]]
    flat, informed = ([scores(*pair, prior) for pair in split] for prior in (None, learned.prior))
    return learned, {
        name: np.array([[test[name] for test in tests] for tests in (flat, informed)]) for name in flat[0]
    }


def main():
    learned, found = judge(public_data())
    print(learned)
    rows = []
    for name, (flat, informed) in found.items():
        change = informed - flat
        error = change.std() / np.sqrt(len(change))
        rows.append(
            {
                "score": name,
                "flat prior": f"{flat.mean():.3f}",
                "learned prior": f"{informed.mean():.3f}",
                "change": f"{change.mean():+.3f} ± {error:.3f}",
            }
        )
    print_table(f"{len(change):,} later Upworthy tests", rows)


if __name__ == "__main__":
    main()
