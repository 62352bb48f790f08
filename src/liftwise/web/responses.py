"""What the API returns, for its OpenAPI schema. The JSON itself is the command line's, untouched."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from liftwise.planning.scenario import Baseline
from liftwise.results.schema import Figure, RuleUsed, Test


class Model(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Refusal(Model):
    detail: str
    "The cause and the cure."
    field: str | None
    "The field at fault, such as rule.threshold, where it is known."


class Results(Model):
    """What `liftwise compare` and `liftwise analyze` print as JSON."""

    version: Literal[1] = Field(alias="schema")
    tests: list[Test]


class Plan(Model):
    """What `liftwise plan` prints as JSON. A figure that its goal has no use for is null."""

    version: Literal[1] = Field(alias="schema")
    summary: str
    notes: list[str]
    units_per_arm: int
    "With unequal arms, their mean."
    total_units: int
    units_by_arm: list[int]
    days: int | None
    goal: Literal["power", "assurance", "tolerance", "profit"]
    solved_for: Literal["units", "lift", "power", "loss"]
    rule: RuleUsed
    "The rule to judge the test by."
    short_of_data: bool
    "The rule's minimum of data, and not the noise, is what limits the test."
    curve: dict[str, Any]
    "The goal's figure at other sizes, as x and y with their labels."
    lift: Figure
    lift_sd: Figure
    power: Figure
    power_at_horizon: Figure
    average_units_per_arm: Figure
    "Allowing for early stops."
    average_units_if_equal: Figure
    loss: Figure
    population: Figure
    expected_total: Figure
    expected_gain: Figure
    regret: Figure
    chance_wrong: Figure
    kind: str
    baseline: Baseline
    split: list[float]
    daily_units: Figure
