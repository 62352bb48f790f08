"""`liftwise plan`, and the options that describe a test before it runs."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter

from liftwise.api.plan import Forecast
from liftwise.api.plan import plan as plan_test
from liftwise.api.typed import parse_split
from liftwise.cli.options import Count, RuleOptions, StakesOptions
from liftwise.cli.output import print_blocks
from liftwise.core.errors import InputError
from liftwise.decisions.rule import Stakes
from liftwise.planning.scenario import Baseline, Design

Json = Annotated[bool, Parameter(group=Group("Output", sort_key=4), show_default=False)]


@Parameter(name="*", group=Group("Metric", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class MetricOptions:
    baseline: float | None = None
    "The control's rate as a fraction, or its mean, revenue per unit or ratio. Required."
    sd: float | None = None
    "For a numeric metric, the sd of a unit's value. For a ratio, of its numerator."
    buy_rate: float | None = None
    "For revenue, the share of units that buy."
    cv: float | None = None
    "For revenue, the sd of a buyer's spend over its mean. 2 by default."
    denominator: float | None = None
    "For a ratio, the mean of a unit's denominator."
    denominator_sd: float | None = None
    "For a ratio, the sd of a unit's denominator."
    correlation: float | None = None
    "For a ratio, the correlation of a unit's numerator and denominator. 0 by default."
    lower_is_better: Annotated[bool, Parameter(show_default=False)] = False
    "The metric should go down, so a good lift is negative."

    def build(self) -> Baseline:
        if self.baseline is None:
            raise InputError("give --baseline, such as 0.04 for a conversion rate of 4%.")
        options = dict(vars(self))
        return Baseline(options.pop("baseline"), **options)


@Parameter(name="*", group=Group("Effect", sort_key=0.1))
@dataclass(frozen=True, kw_only=True)
class LiftOptions:
    lift: float | None = None
    "The variant's relative change, as a fraction: 0.05 is +5%."
    lift_sd: float | None = None
    "How unsure that lift is, as a fraction."


@Parameter(name="*", group=Group("Goal", sort_key=0.2))
@dataclass(frozen=True, kw_only=True)
class GoalOptions:
    power: float | None = None
    "The chance of a verdict to aim for. 0.8 by default."
    population: Count = None
    "Plan for profit: the units that the test and the rollout will reach in all."
    prior_sd: float | None = None
    "With --population: the sd of an arm's true value, in the metric's units."


@Parameter(name="*", group=Group("Design", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class DesignOptions:
    arms: int | None = None
    "How many arms, with the control. 2 by default."
    split: str | None = None
    "The arms' shares, as in control=90,b=10. Equal by default."
    daily_units: Count = None
    "The units that enter the test a day, over all arms."
    days: float | None = None
    "The days that the test can run."
    units: Count = None
    "The units an arm that it can have."

    def build(self) -> Design:
        return Design(**{**vars(self), "split": parse_split(self.split)})


@Parameter(name="*", group=Group("Money", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class MoneyOptions:
    traffic: Count = None
    "The units a year that the decision will apply to. Without --daily-units, all of them are tested."
    value: float | None = None
    "What one unit of the metric is worth, such as one conversion. Revenue needs none."
    currency: str | None = None
    "The sign or code to print, such as £ or EUR."

    def build(self) -> Stakes | None:
        return StakesOptions(**vars(self)).build()


def plan(
    *,
    metric: MetricOptions = MetricOptions(),
    effect: LiftOptions = LiftOptions(),
    goal: GoalOptions = GoalOptions(),
    design: DesignOptions = DesignOptions(),
    rule: RuleOptions = RuleOptions(),
    stakes: MoneyOptions = MoneyOptions(),
    json: Json = False,
) -> None:
    """Work out how large a test must be, or what it can detect.

    By power: --baseline 0.04 --lift 0.05 (with --lift-sd, by assurance)

    By the loss you can live with: --baseline 0.04 --tolerance 0.0005

    For the most profit: --baseline 0.68 --population 100000 --prior-sd 0.03

    What 14 days can detect: --baseline 0.04 --days 14 --daily-units 20000

    The plan is for a test that you check every day. Add --final for one that is judged only at its end.

    Parameters
    ----------
    json
        Print JSON, unrounded.
    """
    answer = plan_test(
        metric.build(),
        **vars(effect),
        **vars(goal),
        design=design.build(),
        rule=rule.build(),
        stakes=stakes.build(),
    )
    show(answer, json=json)


def show(answer: Forecast, *, json: bool) -> None:
    if json:
        print(answer.to_json())
    else:
        print_blocks(answer.blocks())
