"""What the API returns, for its OpenAPI schema. The JSON itself is the command line's, untouched."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from liftwise.planning.scenario import Baseline

Action = Literal["ship", "keep_control", "continue", "inconclusive", "invalid"]
Kind = Literal["binary", "numeric", "revenue", "ratio"]
Figure = float | None


class Model(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Refusal(Model):
    detail: str
    "The cause and the cure."
    field: str | None
    "The field at fault, such as rule.threshold, where it is known."


class ArmFigures(Model):
    """An arm's posterior. A figure that does not apply, or cannot be told, is null."""

    arm: str
    units: int
    mean: Figure
    "The posterior mean of the metric. Each _low and _high is an end of a credible interval."
    mean_low: Figure
    mean_high: Figure
    prob_best: Figure
    "The probability that this arm is the best of all."
    chance_to_beat: Figure
    "The probability that it beats the control."
    expected_loss: Figure
    "What shipping it gives up against the unknown best, in the metric's units."
    diff: Figure
    "The arm minus the control."
    diff_low: Figure
    diff_high: Figure
    lift: Figure
    "The relative improvement, as a fraction: the posterior median."
    lift_low: Figure
    lift_high: Figure
    lift_mean: Figure


class Arm(ArmFigures):
    status: Literal["winner", "acceptable", "loser", "undecided"] | None
    expected_cost: Figure
    "The expected loss in money a year."
    impact: Figure
    "The gain over the control in money a year."
    impact_low: Figure
    impact_high: Figure
    chance_wrong: Figure
    loss_if_wrong: Figure
    loss_bound: Figure
    "A bound on the true loss that holds at every look at once."
    safe_low: Figure
    "With safe_high, an interval of diff that holds at every look at once."
    safe_high: Figure
    prior: dict[str, Any]
    guardrail: Literal["safe", "harmful", "unclear"] | None = None


class SegmentArm(ArmFigures):
    pooled_lift: Figure
    "The lift, drawn towards that of the other segments."
    pooled_lift_low: Figure
    pooled_lift_high: Figure


class Segment(Model):
    by: str
    segment: str | None
    arms: list[SegmentArm]


class Adjustment(Model):
    name: str
    message: str
    arms: list[ArmFigures]
    "The figures before it."


class Day(Model):
    day: str
    version: int | None
    action: Action | None
    arms: list[ArmFigures]


class MetricResult(Model):
    name: str
    kind: Kind
    role: Literal["primary", "secondary", "guardrail"]
    control: str
    has_control: bool
    level: float
    lower_is_better: bool
    margin: Figure
    arms: list[Arm]
    adjustments: list[Adjustment] = []
    segments: list[Segment] = []
    timeline: list[Day] = []


class Verdict(Model):
    action: Action
    arm: str | None
    reason: str
    acceptable: list[str]
    leader: str | None
    money: str | None
    advice: str | None


class Check(Model):
    name: str
    status: Literal["pass", "warn", "fail"]
    message: str


class RuleUsed(Model):
    mode: Literal["sequential", "final"]
    threshold: float
    tolerance: Figure
    horizon: Figure


class StakesUsed(Model):
    traffic: float
    value: Figure
    currency: str


class WaitingOption(Model):
    """Testing on for this many days: what it should gain and cost, in money."""

    days: int
    value: Figure
    cost: Figure
    net: Figure


class Waiting(Model):
    message: str
    worth_it: bool | None
    days_to_verdict: int | None
    options: list[WaitingOption]


class Test(Model):
    name: str | None
    verdict: Verdict
    rule: RuleUsed
    stakes: StakesUsed | None
    waiting: Waiting | None
    checks: list[Check]
    metrics: list[MetricResult]


class Results(Model):
    """What `liftwise compare --json` and `liftwise analyze --json` print."""

    version: Literal[1] = Field(alias="schema")
    tests: list[Test]


class Plan(Model):
    """What `liftwise plan --json` prints. A figure that its goal has no use for is null."""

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
    loss: Figure
    population: Figure
    expected_total: Figure
    expected_gain: Figure
    regret: Figure
    chance_wrong: Figure
    kind: Kind
    baseline: Baseline
    split: list[float]
    daily_units: Figure
