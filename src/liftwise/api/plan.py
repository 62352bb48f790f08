"""`plan`: how large a test must be, or what it can detect."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from liftwise.api.compare import check_terms, find_control
from liftwise.api.display import Displayed
from liftwise.core.errors import InputError
from liftwise.core.messages import worded
from liftwise.core.validation import expect, require_probability
from liftwise.decisions.pace import YEAR
from liftwise.decisions.rule import Rule, Stakes
from liftwise.planning import sizing
from liftwise.planning.scenario import Baseline, Design, Scenario
from liftwise.planning.sizing import Sizing
from liftwise.reporting import export, plans
from liftwise.reporting.blocks import Banner, Block, Text
from liftwise.results.records import rule_record

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Prospect(Displayed):
    """An answer about a test that has yet to run."""

    @abstractmethod
    def _figures(self) -> dict[str, Any]: ...

    def to_dict(self) -> dict[str, Any]:
        """The figures as a plain record, unrounded, with None for what does not apply."""
        return _plain(self._figures())

    def to_json(self) -> str:
        return export.document(self.to_dict())


def _plain(record: dict[str, Any]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        return _plain(value) if isinstance(value, dict) else None if value != value else value

    return {name: plain(value) for name, value in record.items()}


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan(Prospect, Sizing):
    """A test's size and prospects. Judge the test by `rule`, which carries the horizon."""

    scenario: Scenario
    remarks: Sequence[str] = ()  # on the data and the file, for a plan that was made from them

    @property
    def total_units(self) -> int:
        return self.units_per_arm * self.scenario.arms

    @property
    def units_by_arm(self) -> list[int]:
        return [round(self.units_per_arm * weight) for weight in self.scenario.weights]

    @property
    def days(self) -> int | None:
        return self.scenario.whole_days(self.units_per_arm)

    @property
    def summary(self) -> str:
        return plans.summary(self.scenario, self, filed=bool(self.remarks))

    @property
    def notes(self) -> list[str]:
        return [*self.remarks, *plans.notes(self.scenario, self, filed=bool(self.remarks))]

    def _figures(self) -> dict[str, Any]:
        names = ["summary", "notes", "units_per_arm", "total_units", "units_by_arm", "days"]
        return {
            **{name: getattr(self, name) for name in names + [field.name for field in fields(Sizing)]},
            **describe(replace(self.scenario, rule=self.rule)),
            "curve": plans.curve(self.scenario, self),
        }

    def blocks(self) -> list[Block]:
        headline = plans.headline(self.scenario, self)
        return [Banner(headline, [self.summary]), *map(Text, self.notes)]

    def plot(self) -> "Figure":
        """How the plan's goal varies with the size of the test."""
        from liftwise.reporting.charts import plan_curve

        return plan_curve(plans.curve(self.scenario, self))


def plan(
    baseline: float | Baseline,
    *,
    lift: float | str | None = None,
    lift_sd: float | None = None,
    power: float | None = None,
    population: float | None = None,
    prior_sd: float | None = None,
    design: Design | None = None,
    rule: Rule | None = None,
    stakes: Stakes | None = None,
) -> Plan:
    """Size a test for the `rule` that will judge it. `baseline` is a conversion rate, or a `Baseline`.

    What is given sets the goal:

    - `lift`, a fraction: the units that ship it with `power` (0.8). `lift_sd` makes that an assurance.
    - a rule with a tolerance: the units that bring the loss below it, even between equal arms.
    - `population` and `prior_sd`, the sd of an arm's true value: the most profitable test.
    - a design with `days` or `units`: the least lift it can detect or, given a lift, its power.

    >>> plan(0.04, lift=0.05, rule=Rule(final=True)).units_per_arm
    118706
    """
    scenario = scenario_of(baseline, design, rule, stakes)
    if power is not None:
        require_probability("power", power, 0.1)
    if population is not None or prior_sd is not None:
        if population is None or prior_sd is None:
            raise InputError("a plan for profit needs both the population and prior_sd.")
        if any(other is not None for other in (lift, lift_sd, power, scenario.units, scenario.tolerance)):
            raise InputError("a plan for profit takes no lift, power, tolerance or size. Give one goal.")
        found = sizing.for_profit(scenario, population, prior_sd)
    elif lift is None and lift_sd is None and scenario.tolerance is not None:
        found = sizing.for_tolerance(scenario, power)
    elif lift is None and scenario.units is None:
        raise InputError(
            "say what to plan for: a lift, a tolerance, a population with prior_sd, or the days or units "
            "that you have."
        )
    else:
        found = sizing.for_lift(scenario, lift, lift_sd, power)
    return Plan(scenario=scenario, **vars(found))


def scenario_of(
    baseline: float | Baseline, design: Design | None, rule: Rule | None, stakes: Stakes | None
) -> Scenario:
    expect("design", design, Design | None, "a Design, such as Design(arms=3)")
    check_terms(rule, stakes)
    design = design or Design()
    if stakes and stakes.traffic is None:
        if not (daily := design.daily_units or stakes.daily_units):
            either = worded("give the units a year with `traffic`, or the units a day with `daily_units`.")
            raise InputError("to put a plan in money, ", either, field="traffic")
        stakes = replace(stakes, traffic=daily * YEAR)
    if isinstance(design.split, Mapping):
        shares = list(design.split.values())
        control = shares.pop(find_control(list(map(str, design.split))) or 0)
        design = replace(design, split=[control, *shares])
    return Scenario(
        baseline if isinstance(baseline, Baseline) else Baseline(baseline), design, rule or Rule(), stakes
    )


def describe(scenario: Scenario) -> dict[str, Any]:
    """What a plan or a simulation was asked about, as a record."""
    rule = scenario.rule
    return {
        "kind": scenario.baseline.kind,
        "baseline": asdict(scenario.baseline),
        "split": scenario.design.shares.tolist(),
        "daily_units": scenario.daily_units and float(scenario.daily_units),
        "rule": rule_record(rule, at_end=rule.final, tolerance=scenario.tolerance),
    }
