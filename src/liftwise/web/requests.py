"""What the API accepts. Fields are named as in Python, and none can hold a path, a URL or SQL."""

from typing import Annotated, Any, Literal

from fastapi import UploadFile
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, Json, StrictFloat

from liftwise.decisions.rule import Rule, Stakes
from liftwise.inference import totals
from liftwise.inference.priors import BetaPrior, LiftPrior, NormalPrior
from liftwise.metrics import metric as metrics
from liftwise.planning.scenario import Baseline, Design
from liftwise.sources.descriptions import Format
from liftwise.web.limits import MAX_ARMS

ByArm = Annotated[
    list[StrictFloat], Field(fail_fast=True, description=f"One value an arm, for at most {MAX_ARMS} arms.")
]
Split = dict[str, StrictFloat] | list[StrictFloat] | Literal["any"]
ArmPrior = BetaPrior | NormalPrior
Prior = ArmPrior | LiftPrior | dict[str, ArmPrior | None] | list[ArmPrior | None]

EXAMPLES: dict[str, Any] = {
    "compare": {
        "totals": {"conversions": [1204, 1391], "units": [24000, 24100]},
        "arms": ["control", "b"],
        "rule": {"final": True},
        "stakes": {"traffic": 2000000, "value": 28, "currency": "£"},
    },
    "plan": {"baseline": 0.04, "lift": 0.05, "design": {"daily_units": 20000}},
    "analyze": {"arm": "variant", "metrics": '[{"kind": "binary", "column": "purchased"}]'},
}


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class BinaryTotals(Model):
    """How many of each arm's units converted."""

    conversions: ByArm
    units: ByArm | StrictFloat

    def build(self) -> totals.BinaryTotals:
        return totals.BinaryTotals(**vars(self))


class NumericTotals(Model):
    """Each arm's mean, and the sample standard deviation of its units."""

    mean: ByArm
    sd: ByArm | StrictFloat
    units: ByArm | StrictFloat

    def build(self) -> totals.NumericTotals:
        return totals.NumericTotals(**vars(self))


class RevenueTotals(Model):
    """Each arm's revenue, and how many of its units bought."""

    revenue: ByArm
    buyers: ByArm
    units: ByArm | StrictFloat
    cv: ByArm | StrictFloat | None = None
    "The sd of spend among buyers over its mean. 2 if not given."

    def build(self) -> totals.RevenueTotals:
        return totals.RevenueTotals(**vars(self))


class RatioTotals(Model):
    """A ratio of two means over the same units."""

    numerator: NumericTotals
    denominator: NumericTotals
    correlation: ByArm | StrictFloat | None = None
    "That of a unit's numerator and denominator. 0 if not given."

    def build(self) -> totals.RatioTotals:
        return totals.RatioTotals(self.numerator.build(), self.denominator.build(), self.correlation)


class CompareRequest(Model):
    """The arguments of `liftwise.compare`, for one test."""

    model_config = ConfigDict(json_schema_extra={"examples": [EXAMPLES["compare"]]})

    totals: BinaryTotals | NumericTotals | RevenueTotals | RatioTotals
    "The names of its fields tell the kind of metric."
    arms: list[str] | None = None
    "The arms' names. A, B, C and so on if not given."
    control: str | int | None = None
    "A name or a position. By default the arm named like a control, else the first."
    split: Split | None = None
    'The planned shares, equal if not given, or "any" to skip the split check.'
    rule: Rule | None = None
    stakes: Stakes | None = None
    prior: Prior | None = None
    "One for the test, or one an arm, by name or in order."
    level: float = 0.9
    "Of the credible intervals."
    lower_is_better: bool = False


class PlanRequest(Model):
    """The arguments of `liftwise.plan`. What is given sets the goal."""

    model_config = ConfigDict(json_schema_extra={"examples": [EXAMPLES["plan"]]})

    baseline: StrictFloat | Baseline
    "Today's conversion rate, or a description of any kind of metric."
    lift: float | None = None
    "The relative change to detect, as a fraction."
    lift_sd: float | None = None
    "How unsure that lift is. Plans by assurance."
    power: float | None = None
    "The chance of a verdict to aim for. 0.8 if not given."
    population: float | None = None
    "Plans for profit: the units that the test and the rollout will reach in all."
    prior_sd: float | None = None
    "With the population: the sd of an arm's true value, in the metric's units."
    design: Design | None = None
    rule: Rule | None = None
    stakes: Stakes | None = None


class Metric(Model):
    name: str = ""
    "The column's, if not given."
    lower_is_better: bool = False
    prior: Prior | None = None
    value: float | None = None
    "The money that one unit of the metric is worth."
    margin: float | None = None
    "Makes it a guardrail: the harm allowed, in the metric's units."
    cap: float | None = None
    "0.99 caps each unit at the 99th percentile of the non-zero values."
    covariate: str | None = None
    "For CUPED: a column fixed before the test."

    def build(self) -> metrics.Metric:
        given = dict(vars(self))
        built: metrics.Metric = getattr(metrics, given.pop("kind").title())(**given)
        return built


class Measure(Metric):
    column: str | None = None
    "Without one, the rows themselves are counted."
    per: str | None = None
    "The id column of something finer than the unit, such as a session."


class Binary(Measure):
    """The share of units with a true value in any row. In rows of totals, the column holds conversions."""

    kind: Literal["binary"]


class Numeric(Measure):
    """The mean over units of a column's sum. In rows of totals, the column holds each row's mean."""

    kind: Literal["numeric"]
    mean: bool = False
    "A unit's value is the mean of its rows, not their sum."
    sd: str | None = None
    "For rows of totals: the column of standard deviations."


class Revenue(Measure):
    """Money per unit."""

    kind: Literal["revenue"]
    buyers: str | None = None
    "For rows of totals: the column that counts who bought."
    cv: float | str | None = None
    "For rows of totals: the sd of spend among buyers over its mean, or its column."


class Ratio(Metric):
    """One column's sum over another's."""

    kind: Literal["ratio"]
    numerator: str
    denominator: str


class Reading(Model):
    """What a file cannot say for itself: the options of `liftwise.File`."""

    format: Format | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    header_row: int | None = None


class AnalyzeRequest(Model):
    """The arguments of `liftwise.analyze`, as a multipart form. Those that are not plain text are JSON."""

    source: list[UploadFile]
    "CSV, TSV, Parquet, JSON Lines or xlsx. Several files are stacked."
    arm: str = Field(examples=[EXAMPLES["analyze"]["arm"]])
    "The column that names each row's arm, or `file` if each file is an arm."
    metrics: Json[list[Annotated[Binary | Numeric | Revenue | Ratio, Field(discriminator="kind")]]] = Field(
        examples=[EXAMPLES["analyze"]["metrics"]]
    )
    "The first decides, unless `primary` names another."
    unit: str | None = None
    "The id column of what was randomised. Without it, each row is a unit."
    count: str | None = None
    "The column of how many units each row stands for."
    test: str | None = None
    "The column that splits the rows into many tests."
    time: str | None = None
    "The column that gives a timeline."
    by: list[str] = []
    "A column to give segments for. Repeat it for more."
    control: str | None = None
    primary: str | None = None
    level: float = 0.9
    split: Annotated[Json[Split | None], BeforeValidator(lambda text: '"any"' if text == "any" else text)] = (
        None
    )
    'The planned shares, as in {"control": 90, "b": 10}, or any to skip the split check.'
    rule: Json[Rule] | None = None
    stakes: Json[Stakes] | None = None
    read: Json[Reading] | None = None
