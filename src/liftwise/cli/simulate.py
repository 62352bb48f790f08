"""`liftwise simulate`."""

from liftwise.api.simulate import simulate as simulate_tests
from liftwise.cli.flags import Flags, flags
from liftwise.cli.options import priors, rule_of, stakes_of
from liftwise.cli.output import progress_bar
from liftwise.cli.plan import (
    BaselineOptions,
    DesignOptions,
    EffectOptions,
    Json,
    MoneyOptions,
    RuleOptions,
    show,
)
from liftwise.core.options import declared
from liftwise.planning.scenario import Design
from liftwise.planning.simulation import Runs


@flags(
    "Simulation",
    0.2,
    [each._replace(name="runs") if each.name == "count" else each for each in declared(Runs)],
)
class RunOptions(Flags):
    prior: tuple[str, ...] = ()
    "The prior that the tests are analysed with, as for compare."


def simulate(
    *,
    metric: BaselineOptions = BaselineOptions(),
    effect: EffectOptions = EffectOptions(),
    runs: RunOptions = RunOptions(),
    design: DesignOptions = DesignOptions(),
    rule: RuleOptions = RuleOptions(),
    stakes: MoneyOptions = MoneyOptions(),
    json: Json = False,
) -> None:
    """Try your rule on thousands of simulated tests, beside naive peeking.

    False winners between equal arms: --baseline 0.04 --units 50000

    With power, duration and loss too: --baseline 0.04 --lift 0.1 --days 28 --daily-units 5000

    Without --units, --days or --horizon, tests follow the plan that `liftwise plan` gives.

    Parameters
    ----------
    json
        Print JSON, unrounded.
    """
    typed = runs.typed()
    with progress_bar("Simulating") as progress:
        answer = simulate_tests(
            metric.build(),
            **effect.typed(),
            design=Design(**design.typed()),
            rule=rule_of(rule),
            stakes=stakes_of(stakes),
            prior=priors(runs.prior),
            runs=Runs(count=typed.pop("runs", Runs.count), **typed),
            progress=progress,
        )
    show(answer, json=json)
