"""`liftwise simulate`."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter

from liftwise.api.simulate import simulate as simulate_tests
from liftwise.cli.options import ArmOptions, RuleOptions
from liftwise.cli.output import progress_bar
from liftwise.cli.plan import DesignOptions, Json, LiftOptions, MetricOptions, MoneyOptions, show
from liftwise.planning.simulation import Runs


@Parameter(name="*", group=Group("Simulation", sort_key=0.2))
@dataclass(frozen=True, kw_only=True)
class RunOptions:
    runs: int = Runs.count
    "How many tests to simulate."
    looks: int | None = None
    "How often each is looked at. Once a day with --days, else 100 times."
    seed: int = Runs.seed
    "The same seed gives the same tests."
    prior: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()
    "The prior that the tests are analysed with, as for compare."


def simulate(
    *,
    metric: MetricOptions = MetricOptions(),
    effect: LiftOptions = LiftOptions(),
    runs: RunOptions = RunOptions(),
    design: DesignOptions = DesignOptions(),
    rule: RuleOptions = RuleOptions(),
    stakes: MoneyOptions = MoneyOptions(),
    json: Json = False,
) -> None:
    """Try your rule on thousands of simulated tests, beside naive peeking.

    False winners between equal arms: --baseline 0.04 --units 50000

    With power, duration and loss too: --baseline 0.04 --lift 0.1 --days 28 --daily-units 5000

    Without --units, --days or --horizon, tests run as long as `liftwise plan` says.

    Parameters
    ----------
    json
        Print JSON, unrounded.
    """
    with progress_bar("Simulating") as progress:
        answer = simulate_tests(
            metric.build(),
            **vars(effect),
            design=design.build(),
            rule=rule.build(),
            stakes=stakes.build(),
            prior=ArmOptions(prior=runs.prior).priors(),
            runs=Runs(count=runs.runs, looks=runs.looks, seed=runs.seed),
            progress=progress,
        )
    show(answer, json=json)
