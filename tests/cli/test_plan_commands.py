import json

import pytest

import liftwise as lw
from liftwise.cli import main


@pytest.fixture
def answer(capsys):
    def run(command):
        assert main([*command.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize(
    ("options", "units"),
    [
        ("--baseline 0.04 --lift 0.05 --power 0.8 --final", 118_706),
        ("--baseline 0.04 --tolerance 0.0005 --final", 48_893),
        ("--baseline 0.04 --money-tolerance 10000 --traffic 1,000,000 --value 20 --final", 48_893),
        ("--baseline 0.68 --population 100000 --prior-sd 0.03", 2_284),
    ],
)
def test_published_sizes(answer, options, units):
    record = answer(f"plan {options}")
    assert (record["schema"], record["units_per_arm"]) == (1, units)


def test_plan_passes_every_option_on(answer):
    metric = (
        "--baseline 60 --sd 90 --denominator 1.2 --denominator-sd 1.1 --correlation 0.8 --lower-is-better"
    )
    goal = "--lift -0.05 --lift-sd 0.01 --power 0.9 --threshold 0.9 --split b=1,control=3 --daily-units 500"
    plan = lw.plan(
        lw.Baseline(60, sd=90, denominator=1.2, denominator_sd=1.1, correlation=0.8, lower_is_better=True),
        lift=-0.05,
        lift_sd=0.01,
        power=0.9,
        design=lw.Design(split=[3, 1], daily_units=500),
        rule=lw.Rule(threshold=0.9),
    )
    assert answer(f"plan {metric} {goal}") == json.loads(plan.to_json())


def test_simulate_passes_every_option_on(answer):
    metric = "--baseline 2 --buy-rate 0.1 --cv 1 --lift 0.2 --arms 3 --units 4000 --traffic 1e6"
    simulation = lw.simulate(
        lw.Baseline(2, buy_rate=0.1, cv=1),
        lift=0.2,
        design=lw.Design(arms=3, units=4_000),
        stakes=lw.Stakes(traffic=1e6),
        prior=lw.BetaPrior(100, 900),
        runs=lw.Runs(count=200, looks=5, seed=3),
    )
    runs = "--runs 200 --looks 5 --seed 3 --prior beta:100,900"
    assert answer(f"simulate {metric} {runs}") == json.loads(simulation.to_json())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("plan --lift 0.05", "--baseline"),
        ("plan", "give --baseline, such as 0.04"),
        ("simulate", "give --baseline, such as 0.04"),
        ("plan --baseline 0.04 --lift 0.05 --threshold 95", "0.95 for 95%"),
        ("plan --baseline 0.04 --tolerance -1", "above 0"),
        ("simulate --baseline 0.04", "say how long"),
    ],
)
def test_bad_input_exits_with_a_message(capsys, command, message):
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err
