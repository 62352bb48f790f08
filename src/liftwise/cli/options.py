"""Options that commands share. Each class is a group of flags; what was not typed is None."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter, Token

from liftwise.api.compare import Priors
from liftwise.api.typed import parse_number, parse_priors, parse_split
from liftwise.core.errors import InputError
from liftwise.decisions.rule import Rule, Stakes
from liftwise.decisions.shares import Split
from liftwise.experiments.prior_file import load_prior


def _count(_: type, tokens: Sequence[Token]) -> float:
    return parse_number(tokens[0].value, "it", whole=True)


Count = Annotated[float | None, Parameter(converter=_count, metavar="N")]  # 12000000, 12e6 or 12,000,000


def _typed(options: object) -> dict[str, Any]:
    return {name: value for name, value in vars(options).items() if value is not None}


@Parameter(name="*", group=Group("Arms", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class ArmOptions:
    control: str | None = None
    "The arm that lifts are measured against. By default, the one named like a control."
    split: str | None = None
    "The planned shares, as in control=90,b=10 (equal by default), or any to skip the split check."
    lower_is_better: Annotated[bool, Parameter(show_default=False)] = False
    "The metric should go down, as a cost or a load time should."
    level: float | None = None
    "The level of the credible intervals. 0.9 by default."
    prior: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()
    "beta:A,B, normal:MEAN,SD, lift:SCALE or a saved prior's file. Repeat as ARM=beta:A,B for one an arm."

    def planned_split(self) -> Split:
        return parse_split(self.split)

    def priors(self) -> Priors:
        if len(self.prior) == 1 and (":" not in self.prior[0] or self.prior[0].endswith(".json")):
            return load_prior(Path(self.prior[0]))
        return parse_priors(self.prior)


@Parameter(name="*", group=Group("Rule", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class RuleOptions:
    final: bool | None = None
    "The test has reached its planned end. Without this, the verdict is safe to check every day."
    horizon: Count = None
    "The planned units an arm, at which the test ends."
    threshold: float | None = None
    "How sure a verdict must be. 0.95 by default."
    tolerance: float | None = None
    "A loss too small to care about, in the metric's units: 0.0005 is 0.05 points of a rate."
    money_tolerance: float | None = None
    "The same in money a year. Needs --traffic."

    def build(self, base: Rule | None = None) -> Rule:
        """`base`, or the default rule, with what was typed laid over it."""
        typed = _typed(self)
        if typed.keys() & {"tolerance", "money_tolerance"}:
            typed = {"tolerance": None, "money_tolerance": None, **typed}
        return replace(base or Rule(), **typed)


@Parameter(name="*", group=Group("Money", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class StakesOptions:
    traffic: Count = None
    "The units a year that the decision will apply to."
    value: float | None = None
    "What one unit of the metric is worth, such as one conversion. Revenue needs none."
    currency: str | None = None
    "The sign or code to print, such as £ or EUR."
    daily_units: Count = None
    "The units that enter the test a day, if that is not all the traffic."
    weekly_cost: float | None = None
    "What it costs to keep the test running for a week."

    def build(self, base: Stakes | None = None) -> Stakes | None:
        """`base`, with what was typed laid over it. None if there are no stakes at all."""
        typed = _typed(self)
        if base is not None:
            return replace(base, **typed)
        if typed and self.traffic is None:
            flag = next(iter(typed)).replace("_", "-")
            raise InputError(f"--{flag} needs --traffic: the units a year that the decision will apply to.")
        return Stakes(**typed) if typed else None
