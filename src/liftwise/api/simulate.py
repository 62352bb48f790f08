"""`simulate`: what a rule would do over many experiments, beside naive peeking."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from liftwise.api.compare import Priors, default_name, prior_by_arm
from liftwise.api.plan import Prospect, describe, plan, scenario_of
from liftwise.core.errors import InputError
from liftwise.core.formats import count, money, number, percent
from liftwise.core.validation import expect
from liftwise.core.wording import counted
from liftwise.decisions.rule import Rule, Stakes
from liftwise.planning.scenario import Baseline, Design
from liftwise.planning.simulation import Performance, Runs, Simulator
from liftwise.reporting import plans
from liftwise.reporting.blocks import Banner, Block, Column, Table, Text

Row = tuple[str, str, Callable[[float], str]]  # a label, the figure's name, and how to write it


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
        simulator, scenario, rule = self.simulator, self.simulator.scenario, self.simulator.scenario.rule
        ending = f"with a horizon of {count(rule.horizon)}" if rule.horizon else "with no horizon"
        ending = f"with a plan of {rule.days} days" if rule.days else ending
        setting = (
            f"{count(simulator.runs.count)} simulated tests of up to "
            f"{plans.size(scenario, simulator.units)}, with {counted(simulator.looks, 'look')}. Your rule "
            + ("decides only at the last." if rule.final else f"is sequential, {ending}.")
        )
        title = f"False winners: {_share(self.false_winners)}, against {_share(self.naive.false_winners)}"
        blocks: list[Block] = [
            Banner(f"{title} for naive peeking", [setting]),
            self._table("When the arms are equal", self._rows_if_equal()),
        ]
        if simulator.lift is not None:
            unsure = f" ± {percent(simulator.lift_sd)}" if simulator.lift_sd else ""
            title = f"With a lift of {percent(simulator.lift, signed=True)}{unsure}"
            blocks.append(self._table(title, self._rows_with_lift()))
        margin = number(100 / math.sqrt(simulator.runs.count), digits=1)
        notes = [
            "Naive peeking applies the rule for a test's end at every look. "
            f"Shares are good to about ±{margin} pp.",
            *plans.assumptions(scenario, simulator.lift),
        ]
        return [*blocks, Text(" ".join(notes), quiet=True)]

    def _rows_if_equal(self) -> list[Row]:
        return [
            ("False winners", "false_winners", _share),
            ("Average units an arm", "average_units_if_equal", count),
            ("Average days", "average_days_if_equal", number),
        ]

    def _rows_with_lift(self) -> list[Row]:
        scenario = self.simulator.scenario
        currency = scenario.stakes.currency if scenario.stakes else ""
        worse = "an arm worse by more than the tolerance" if scenario.tolerance else "a worse arm"
        return [
            ("Power: ships the variant", "power", _share),
            ("Ships it before the last look", "early_power", _share),
            (f"Chooses {worse}", "wrong", _share),
            ("No verdict", "undecided", _share),
            ("Average units an arm", "average_units", count),
            ("Average days", "average_days", number),
            ("Realised loss", "realised_loss", scenario.kind.amount),
            ("Realised cost a year", "realised_cost", lambda cost: money(cost, currency)),
        ]

    def _table(self, title: str, rows: list[Row]) -> Table:
        rows = [row for row in rows if not math.isnan(getattr(self, row[1]))]
        figures = [
            Column(label, [write(getattr(performance, name)) for _, name, write in rows])
            for label, performance in (("Your rule", self), ("Naive peeking", self.naive))
        ]
        return Table([Column(title, [label for label, _, _ in rows], words=True), *figures])


def _share(value: float) -> str:
    return f"{value:.1%}"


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
