"""The records that results are made of: what reporting reads, and what JSON holds."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, NotRequired

from typing_extensions import TypedDict

from liftwise.core.checks import Status
from liftwise.core.options import declared, hints
from liftwise.decisions.rule import Rule, Stakes
from liftwise.results.fields import FIELDS, POSTERIOR_FIELDS

Action = Literal["ship", "keep_control", "continue", "inconclusive", "invalid"]
Figure = float | None


@dataclass(frozen=True)
class Help:
    """Describes a key in the HTTP schema."""

    text: str | None

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        return handler(schema) | {"description": self.text}


def _figures(*names: str) -> dict[str, Any]:
    return {name: Annotated[FIELDS[name].plain, Help(FIELDS[name].__doc__)] for name in names}


def _options(holder: type) -> dict[str, Any]:
    return {each.name: Annotated[hints(holder)[each.name], Help(each.help)] for each in declared(holder)}


if TYPE_CHECKING:  # their keys are declared elsewhere
    ArmFigures = dict[str, Any]
    Arm = dict[str, Any]
    RuleUsed = dict[str, Any]
    StakesUsed = dict[str, Any]
else:
    _POOLED = Annotated[Figure, Help("For a segment: the lift, drawn towards that of the others.")]
    _APART = Annotated[bool, Help("For a segment: its lift is unlike the others'.")]
    _OF_SEGMENTS = {f"pooled_lift{end}": NotRequired[_POOLED] for end in ("", "_low", "_high")}
    _OF_SEGMENTS["stands_out"] = NotRequired[_APART]
    ArmFigures = TypedDict("ArmFigures", _figures("arm", "units", *POSTERIOR_FIELDS) | _OF_SEGMENTS)
    _STATE = NotRequired[Literal["safe", "harmful", "unclear"]]
    Arm = TypedDict("Arm", _figures(*FIELDS) | {"prior": dict[str, Any], "guardrail": _STATE})
    RuleUsed = TypedDict("RuleUsed", {"mode": Literal["sequential", "final"]} | _options(Rule))
    StakesUsed = TypedDict("StakesUsed", _options(Stakes))


class Segment(TypedDict):
    by: str
    segment: str
    arms: list[ArmFigures]


class Adjustment(TypedDict):
    name: str
    message: str
    arms: Annotated[list[ArmFigures], Help("The figures before it.")]


class Day(TypedDict):
    day: str
    version: int | None
    action: Action | None
    arms: list[ArmFigures]


class Reached(TypedDict):
    arm: str
    units: float
    reached: float
    rate: Annotated[Figure, Help("Among all exposed units.")]
    of_previous: Annotated[Figure, Help("Among those at the step before. Not causal: the arm chose them.")]


class Step(TypedDict):
    name: str
    arms: list[Reached]


class Line(TypedDict):
    """Some rows of a source: counted, or left out for a reason."""

    source: str
    arm: str | None
    reason: str
    rows: int
    units: float
    metric: Annotated[str | None, Help("Null where the line is the same for every metric.")]


class Metric(TypedDict):
    name: str
    kind: str
    role: Literal["primary", "secondary", "guardrail"]
    control: str
    has_control: bool
    level: float
    lower_is_better: bool
    margin: Annotated[Figure, Help("In the metric's units.")]
    relative_margin: Annotated[str | None, Help("The margin as it was given, if as a percentage.")]
    arms: list[Arm]
    adjustments: NotRequired[list[Adjustment]]
    segments: NotRequired[list[Segment]]
    timeline: NotRequired[list[Day]]
    window: NotRequired[Annotated[str, Help("When, after its first exposure, a unit's events count.")]]
    steps: NotRequired[list[Step]]


class Verdict(TypedDict):
    action: Action
    arm: str | None
    leader: str | None
    reason: str
    acceptable: list[str]
    money: str | None
    advice: str | None


class Check(TypedDict):
    name: str
    status: Status
    message: str


class Wait(TypedDict):
    """Testing on for this many days: what it should gain and cost, in money."""

    days: int
    value: Figure
    cost: Figure
    net: Figure


class Waiting(TypedDict):
    message: str
    worth_it: bool | None
    days_to_verdict: int | None
    options: list[Wait]


class Test(TypedDict):
    name: str | int | None
    verdict: Verdict
    rule: RuleUsed
    stakes: StakesUsed | None
    waiting: Waiting | None
    checks: list[Check]
    metrics: list[Metric]
    time_zone: NotRequired[Annotated[str | None, Help("Of its days. Null where the rows have no times.")]]
    ledger: NotRequired[list[Line]]
    ledger_bounds: NotRequired[Annotated[str | None, Help("Which rows the ledger covers, unless all.")]]
    versions: NotRequired[list[dict[str, Any]]]
