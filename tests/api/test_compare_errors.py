"""Bad input to `compare` is refused at once, with its cause and its cure."""

import numpy as np
import pytest
from support.commands import run

import liftwise as lw

GOOD = lw.BinaryTotals([40, 50], 1000)


def compare(totals=GOOD, arms=("control", "b"), **options):
    return lw.compare(totals, arms, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: compare(lw.BinaryTotals([1, 10], [9, 8])),
            'arm "b" has 10 conversions but only 8 units. Were events',
        ),
        (lambda: compare(lw.BinaryTotals([1, -3], 9)), 'arm "b" has -3 conversions'),
        (lambda: compare(lw.BinaryTotals([np.nan, 1], 9)), 'arm "control" has nan conversions'),
        (lambda: compare(lw.NumericTotals([1, np.nan], 1, 9)), 'arm "b" has a mean of nan'),
        (lambda: compare(lw.BinaryTotals([1], [9]), ["b"]), 'only one arm, "b"'),
        (lambda: compare(lw.BinaryTotals(1, 9), None), "at least two arms"),
        (lambda: compare(lw.BinaryTotals(np.ones(5000), 9), None), "the limit is 1,000"),
        (lambda: compare(arms=["b", "b"]), '2 arms are named "b"'),
        (lambda: compare(arms=["a", "b", "c"]), "3 names for 2 arms"),
        (lambda: compare(arms="ab"), "arms must be a list of names"),
        (lambda: compare([40, 50]), "such as BinaryTotals"),
        (lambda: compare(control="c"), 'given as "c", but the arms are "control" and "b"'),
        (lambda: compare(level=90), "level is 90. Give it as a fraction: 0.9 for 90%"),
        (lambda: compare(level=1.0), "above 0 and below 1"),
        (lambda: compare(lower_is_better="no"), "True or False"),
        (lambda: compare(split={"control": 90, "c": 10}), 'the split names "c", but the arms are'),
        (lambda: compare(split={"control": 90}), 'no share for "b"'),
        (lambda: compare(split=[0, 0]), "shares are all 0"),
        (lambda: compare(split=[110, -10]), 'share for "b" is -10'),
        (lambda: compare(split=[1, 1, 1]), "3 shares for 2 arms"),
        (lambda: compare(split="even"), 'or "any"'),
        (lambda: compare(split=[{"control": 1, "b": 1}] * 2), "totals have no phases"),
        (lambda: compare(prior=(10, 90)), "prior must be a BetaPrior"),
        (lambda: compare(prior={"c": lw.BetaPrior(1, 9)}), 'a prior for "c"'),
        (lambda: compare(prior=[lw.BetaPrior(1, 9)]), "1 priors for 2 arms"),
        (lambda: compare(prior=lw.NormalPrior(0, 1)), "takes a BetaPrior"),
        (lambda: compare(rule="final"), "rule must be a Rule"),
        (lambda: compare(rule=lw.Rule(tolerance=5)), "0.0005 is 0.05 percentage points"),
        (lambda: compare(rule=lw.Rule(money_tolerance=500)), "give the yearly traffic"),
        (lambda: compare(stakes=lw.Stakes(1e6)), "the value of one conversion"),
        (lambda: lw.Rule(threshold=95), "threshold is 95. Give it as a fraction: 0.95 for 95%"),
        (lambda: lw.Rule(threshold=0.05), "above 0.5 and below 1"),
        (lambda: lw.Rule(tolerance=-0.1), "tolerance is -0.1. Give the loss you can live with, above 0"),
        (lambda: lw.Rule(tolerance=0.1, money_tolerance=5), "not both"),
        (lambda: lw.Rule(horizon=0), "horizon is 0. Give the planned units an arm"),
        (lambda: lw.Rule(final="no"), "True or False"),
        (lambda: lw.Stakes(float("nan")), "traffic is nan"),
        (lambda: lw.Stakes(1e6, value=-5), "say that lower is better"),
        (lambda: lw.Stakes(1e6, currency="\x1b[2J"), "a sign or a code"),
        (lambda: lw.Stakes(1e6, weekly_cost=-1), "0 or more"),
        (lambda: compare(lw.BinaryTotals([[1, 2]] * 2, 9)).plot(), "Pick one"),
        (lambda: compare().to_csv("no/such/folder.csv"), 'cannot write "no/such/folder.csv"'),
    ],
)
def test_library(call, message):
    with pytest.raises(lw.InputError) as caught:
        call()
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "as in control=381/4717"),
        ("a=1/9 b=10/8", 'arm "b" has 10 conversions but only 8 units'),
        ("a=1/9 b=-1/9", 'arm "b" has -1 conversions'),
        ("a=1/9 b=nan/9", 'arm "b" has nan conversions'),
        ("a=1/9", 'only one arm, "a"'),
        ("a=1/9 a=2/9", '2 arms are named "a"'),
        ("a=1/9 b=8%", 'cannot read the totals "b=8%"'),
        ("a=1/9 b=ten/90", 'conversions for arm "b" is "ten"'),
        ("a=0.08/4717 b=1/9", "Give a whole number"),
        ("a=1/9 b=mean:1,sd:1,units:9", "every arm of this binary metric needs conversions and units"),
        ("a=mean:1,units:9 b=mean:1,units:9", "needs mean, sd and units"),
        ("a=mean:1,mean:2,sd:1,units:9 b=1/9", "give a number twice"),
        ("a=mean:1,234,sd:1,units:9 b=mean:1,sd:1,units:9", "without commas"),
        (
            "a=revenue:5,buyers:1,units:9 b=revenue:5,buyers:1,units:9,cv:1",
            "needs revenue, buyers, units and cv",
        ),
        ("a=1/9 b=2/9 --threshold 95", "0.95 for 95%"),
        ("a=1/9 b=2/9 --tolerance -0.1", "tolerance is -0.1"),
        ("a=1/9 b=2/9 --split a=90,c=10", 'the split names "c"'),
        ("a=1/9 b=2/9 --split a=90,b", 'no share for "b"'),
        ("a=1/9 b=2/9 --split a=90,a=10", 'names "a" twice'),
        ("a=1/9 b=2/9 --value 28", "apply to with --traffic"),
        ("a=1/9 b=2/9 --traffic lots", "--traffic"),
        ("a=1/9 b=2/9 --prior beta:1", "Write beta:A,B"),
        ("a=1/9 b=2/9 --prior missing.json", "missing.json"),
        ("a=1/9 b=2/9 --prior beta:1,9 --prior b=beta:1,9", "one prior for the whole test"),
        ("a=1/9 b=2/9 --json --csv", "choose one"),
        ("a=1/9 b=2/9 --html orders.csv", "such as report.html"),
        ("a=1/9 b=2/9 --html no/such/report.html", "there is no folder"),
        ("a=1/9 b=2/9 --finale", "See liftwise compare --help"),
    ],
)
def test_command(line, message):
    status, out, err = run(f"compare {line}")
    assert (status, out) == (2, "")
    assert message in err
    assert len(err) < 300
