"""`liftwise plan`, and the options that describe a test before it runs."""

from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from liftwise.api.plan import Prospect
from liftwise.api.plan import plan as plan_test
from liftwise.cli.flags import Flags, flags
from liftwise.cli.options import rule_of, stakes_of
from liftwise.cli.output import print_blocks, progress_bar
from liftwise.core.errors import InputError
from liftwise.core.options import declared
from liftwise.decisions.rule import Rule, Stakes
from liftwise.planning.scenario import Baseline, Design, Effect, Goal

Json = Annotated[bool, Parameter(group=Group("Output", sort_key=4), show_default=False)]


@flags(
    "Metric",
    0,
    [each._replace(name="baseline") if each.name == "mean" else each for each in declared(Baseline)],
)
class BaselineOptions(Flags):
    def build(self) -> Baseline:
        if "baseline" not in (typed := self.typed()):
            raise InputError("give --baseline, such as 0.04 for a conversion rate of 4%.")
        return Baseline(typed.pop("baseline"), **typed)


@flags("Effect", 0.1, declared(Effect))
class EffectOptions(Flags):
    pass


@flags("Goal", 0.2, declared(Goal))
class GoalOptions(Flags):
    pass


@flags("Design", 1, declared(Design))
class DesignOptions(Flags):
    pass


@flags("Rule", 2, declared(Rule, without=("days",)))  # the design has the days
class RuleOptions(Flags):
    pass


@flags("Money", 3, declared(Stakes, without=("daily_units", "weekly_cost")))
class MoneyOptions(Flags):
    pass


def plan(
    file: Path | None = None,
    /,
    *,
    metric: BaselineOptions = BaselineOptions(),
    effect: EffectOptions = EffectOptions(),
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

    From an experiment's own recent data: checkout.toml --lift 0.05

    The plan is for a test that you check every day. Add --final for one that is judged only at its end.

    Parameters
    ----------
    file
        An experiment file. Its data gives the baseline, the variance and the units a day.
    json
        Print JSON, unrounded.
    """
    aims = {**effect.typed(), **goal.typed(), "design": Design(**design.typed())}
    if file is None:
        return show(
            plan_test(metric.build(), rule=rule_of(rule), stakes=stakes_of(stakes), **aims), json=json
        )
    # Only a file needs the readers of data, which are slow to import.
    from liftwise.api.experiment import Experiment
    from liftwise.api.projects.plan import open_ended, plan_for

    experiment = Experiment.load(file)
    with progress_bar("Scanning") as progress:
        answer = plan_for(
            experiment,
            baseline=metric.build() if metric.typed() else None,
            rule=rule_of(rule, open_ended(experiment.rule)),
            stakes=stakes_of(stakes, experiment.stakes),
            progress=progress,
            **aims,
        )
    return show(answer, json=json)


def show(answer: Prospect, *, json: bool) -> None:
    if json:
        print(answer.to_json())
    else:
        print_blocks(answer.blocks())
