"""`simulate`: what a rule would do over many experiments, beside naive peeking."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from liftwise.api.compare import Priors, default_name, prior_by_arm
from liftwise.api.plan import Prospect, describe, plan, scenario_of
from liftwise.core.errors import InputError
from liftwise.core.validation import expect
from liftwise.decisions.rule import Rule, Stakes
from liftwise.planning.scenario import Baseline, Design
from liftwise.planning.simulation import Performance, Runs, Simulator
from liftwise.reporting import simulations
from liftwise.reporting.blocks import Block


@dataclass(frozen=True, kw_only=True, repr=False)
class Simulation(Prospect, Performance):
    """The rule's performance. `naive` applies the rule for the end at every look of the same tests."""

    naive: Performance
    simulator: Simulator

    def _figures(self) -> dict[str, Any]:
        simulator = self.simulator
        return {
            **{name: getattr(self, name) for name in vars(self.naive)},
            "naive": vars(self.naive),
            "runs": simulator.runs.count,
            "looks": simulator.looks,
            "seed": simulator.runs.seed,
            "units_per_arm": simulator.units,
            "lift": simulator.lift,
            "lift_sd": simulator.lift_sd,
            **describe(simulator.scenario),
        }

    def blocks(self) -> list[Block]:
        return simulations.blocks(self.simulator, self, self.naive)


def simulate(
    baseline: float | Baseline,
    *,
    lift: float | str | None = None,
    lift_sd: float | None = None,
    design: Design | None = None,
    rule: Rule | None = None,
    stakes: Stakes | None = None,
    prior: Priors = None,
    runs: Runs | None = None,
    progress: Callable[[float], None] | None = None,
) -> Simulation:
    """Run `rule` over simulated tests of equal arms and, given a `lift`, as many where one variant has it.

    Tests run to the design's days or units, or the rule's horizon. With none of those, they follow the
    `plan` for the lift or the tolerance. `lift_sd` gives each test its own lift, drawn around `lift`.
    `progress` is called with the fraction done.

    >>> simulate(0.1, design=Design(units=10_000), runs=Runs(count=500)).false_winners < 0.05
    True
    """
    expect("runs", runs, Runs | None, "Runs, such as Runs(count=10_000, looks=100)")
    scenario = scenario_of(baseline, design, rule, stakes)
    change = None if lift is None and lift_sd is None else scenario.checked_lift(lift, lift_sd)
    if (units := scenario.units) is None:
        if scenario.tolerance is None and not (change and scenario.baseline.sign * change > 0):
            raise InputError("say how long the tests run: give the units an arm, the days, or a horizon.")
        planned = plan(baseline, lift=lift, lift_sd=lift_sd, design=design, rule=rule, stakes=stakes)
        scenario, units = replace(scenario, rule=planned.rule), planned.units_per_arm
    prior = prior_by_arm(prior, [default_name(arm) for arm in range(scenario.arms)])
    simulator = Simulator(scenario, units, runs or Runs(), lift=change, lift_sd=lift_sd, prior=prior)
    own, naive = simulator.run(progress or (lambda fraction: None))
    return Simulation(**vars(own), naive=naive, simulator=simulator)
