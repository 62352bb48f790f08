"""Totals that break other tools, through the library and the command line alike."""

import json

import numpy as np
import pytest
from scipy import stats
from support.commands import record, run

import liftwise as lw
from liftwise.api.typed import parse_totals


@pytest.fixture(params=["library", "command"])
def compare(request):
    """Takes typed totals and options, and gives the test's record with its figures as columns."""

    def through(typed, *, final=False, any_split=False, lower=False, prior=None, level=0.9, traffic=None):
        if request.param == "library":
            result = lw.compare(
                *parse_totals(typed.split()),
                rule=lw.Rule(final=final),
                split="any" if any_split else None,
                lower_is_better=lower,
                prior=prior and lw.BetaPrior(*prior),
                level=level,
                stakes=traffic and lw.Stakes(traffic, 1),
            )
            (test,) = json.loads(json.dumps(result.records(), allow_nan=False))
        else:
            flags = "--final " * final + "--split any " * any_split + "--lower-is-better " * lower
            flags += f"--prior beta:{prior[0]},{prior[1]} " if prior else ""
            flags += f"--traffic {traffic} --value 1 " if traffic else ""
            test = record(f"compare {typed} {flags} --level {level}")
        arms = test["metrics"][0]["arms"]
        warnings = {check["name"]: check["message"] for check in test["checks"] if check["status"] != "pass"}
        return (
            {name: [arm[name] for arm in arms] for name in arms[0]} | test["verdict"] | {"warnings": warnings}
        )

    return through


def none_beats(conversions):
    """P(an arm with no conversions beats one with some) at 1,000 units each, by Fisher's identity."""
    return stats.hypergeom.pmf(0, 2002, conversions + 1, 1001)


@pytest.mark.parametrize(("control", "b"), [(0, 10), (100, 0), (0, 0)])
def test_no_conversions(compare, control, b):
    found = compare(f"control={control}/1000 b={b}/1000")
    assert min(found["prob_best"]) == pytest.approx(none_beats(control + b), abs=1e-10)
    assert found["expected_loss"][0] - found["expected_loss"][1] == pytest.approx(
        (b - control) / 1002, abs=1e-10
    )
    assert (found["lift"][1] is None) == (control == b == 0) == ("lift" in found["warnings"])
    assert (found["lift_mean"][1] is None) == (control == 0)
    assert ("lift mean" in found["warnings"]) == (control == 0 < b)


@pytest.mark.parametrize("units", [20_000, 10**6, 10**9])
def test_identical_arms_get_a_third_each_at_any_size(compare, units):
    found = compare(" ".join(f"{arm}={units // 20}/{units}" for arm in "abc"))
    assert found["prob_best"] == pytest.approx([1 / 3] * 3, abs=1e-9)
    assert found["action"] == "continue"


@pytest.mark.parametrize("final", [False, True])
@pytest.mark.parametrize(("conversions", "units"), [(4, 90), (0, 1)])
def test_a_tiny_arm_beside_huge_ones(compare, final, conversions, units):
    found = compare(
        f"control=10000/1000000 b=10000/1000000 c={conversions}/{units}", final=final, any_split=True
    )
    assert found["prob_best"][2] == pytest.approx(
        stats.beta.sf(0.01005, 1 + conversions, 1 + units - conversions), abs=1e-4
    )
    assert found["action"] != "ship"
    assert '"c"' in found["warnings"]["mostly prior"]


@pytest.mark.parametrize("arms", [50, 200])
def test_many_arms(compare, arms):
    typed = " ".join(f"v{arm}=500/10000" for arm in range(arms - 1))
    assert compare(f"{typed} last=500/10000")["prob_best"] == pytest.approx([1 / arms] * arms, abs=1e-8)
    found = compare(f"{typed} last=800/10000")
    assert (found["action"], found["arm"]) == ("ship", "last")
    assert len(found["reason"]) < 200


def test_negative_means(compare):
    found = compare("control=mean:-10,sd:1,units:10000 b=mean:-5,sd:1,units:10000")
    assert found["lift"][1] == pytest.approx(0.5, abs=1e-4)
    assert (found["action"], found["arm"]) == ("ship", "b")


def test_a_control_near_zero_has_no_lift(compare):
    found = compare("control=mean:0.26,sd:5.1,units:381 b=mean:0.9,sd:5.1,units:381")
    assert found["diff"][1] == pytest.approx(0.64)
    assert found["prob_best"][1] == pytest.approx(stats.norm.cdf(0.64 / (5.1 * np.sqrt(2 / 381))), abs=1e-3)
    assert [found[name][1] for name in ("lift", "lift_low", "lift_high", "lift_mean")] == [None] * 4
    assert "3 standard errors of zero" in found["warnings"]["lift"]


@pytest.mark.parametrize("final", [False, True])
def test_huge_means_change_nothing(compare, final):
    near, far = (
        compare(f"a=mean:{base},sd:1,units:1000 b=mean:{base + 0.125},sd:1,units:1000", final=final)
        for base in (0, 1e9)
    )
    for name in "prob_best", "expected_loss", "loss_bound":
        assert far[name] == pytest.approx(near[name], abs=1e-6)
    assert far["action"] == near["action"]


@pytest.mark.parametrize("final", [False, True])
def test_no_variance(compare, final):
    found = compare("control=mean:5,sd:0,units:500 b=mean:6,sd:0,units:500", final=final)
    assert (found["prob_best"], found["expected_loss"], found["action"]) == ([0, 1], [1, 0], "ship")
    tie = compare("control=mean:5,sd:0,units:500 b=mean:5,sd:0,units:500", final=final)
    assert (tie["prob_best"], tie["arm"]) == ([0.5, 0.5], None)


RATIO = "numerator:{},numerator_sd:1,denominator:{},denominator_sd:0,units:500"


@pytest.mark.parametrize(
    "typed",
    [
        *(
            f"a=mean:5,sd:1,units:500 b=mean:6,sd:1,units:500 c=mean:99,sd:1,units:{units}"
            for units in (0, 1, 2)
        ),
        f"a={RATIO.format(5, 1)} b={RATIO.format(6, 1)} c={RATIO.format(99, 0)}",
    ],
)
def test_an_arm_without_enough_data_leaves_the_rest_to_go_on(compare, typed):
    found = compare(typed, final=True, any_split=True)
    assert found["prob_best"] == [pytest.approx(0), pytest.approx(1), None]
    assert (found["action"], found["arm"]) == ("ship", "b")
    assert found["warnings"]["not enough data"].startswith('Not enough data for "c"')


def test_no_buyers_at_all(compare):
    found = compare("a=revenue:0,buyers:0,units:900 b=revenue:0,buyers:0,units:900", final=True)
    assert (found["prob_best"], found["action"]) == ([None, None], "inconclusive")


@pytest.mark.parametrize("final", [False, True])
def test_lower_is_better_turns_everything_together(compare, final):
    fewer = compare("control=560/10000 b=400/10000", lower=True, traffic=1e6, final=final)
    mirror = compare("control=9440/10000 b=9600/10000", traffic=1e6, final=final)
    for name in (
        "prob_best",
        "chance_to_beat",
        "expected_cost",
        "impact",
        "impact_low",
        "impact_high",
        "loss_bound",
    ):
        np.testing.assert_allclose(np.array(fewer[name], float), np.array(mirror[name], float), 1e-6, 1e-6)
    assert fewer["action"] == mirror["action"] == "ship"
    assert "a lift of -28.5%" in fewer["reason"]
    assert 0 < fewer["forecast_low"][1] < fewer["forecast"][1] < fewer["impact"][1]
    assert fewer["diff"][1] < 0 < fewer["impact"][1]


def test_the_order_of_arms_does_not_matter(compare):
    forward = compare("control=400/9000 b=470/9000 c=465/9000", final=True)
    backward = compare("c=465/9000 b=470/9000 control=400/9000", final=True)
    for name in "prob_best", "expected_loss", "lift", "safe_low", "status":
        assert backward[name][::-1] == pytest.approx(forward[name])
    assert backward["reason"] == forward["reason"]


def test_a_prior_that_contradicts_the_data(compare):
    found = compare("control=900/10000 b=930/10000", prior=(10_000, 10_000))
    assert found["mean"][0] == pytest.approx(10_900 / 30_000)
    assert "conflict" in found["warnings"]["prior conflict"]


def test_the_level_reaches_numbers_and_labels(compare):
    assert compare("a=90/1000 b=93/1000", level=0.8)["mean_low"][0] == pytest.approx(
        stats.beta.ppf(0.1, 91, 911)
    )
    _, printed, _ = run("compare a=90/1000 b=93/1000 --level 0.8")
    assert "80% interval" in printed
    assert "90%" not in printed


def test_the_same_call_twice(compare):
    state = str(np.random.get_state())  # noqa: NPY002
    typed = "a=revenue:9000,buyers:200,units:9000 b=revenue:9900,buyers:210,units:9000"
    assert compare(typed, final=True) == compare(typed, final=True)
    assert str(np.random.get_state()) == state  # noqa: NPY002
