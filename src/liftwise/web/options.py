"""The fields that forms share: the arms, the rule and the stakes."""

from typing import Any

from liftwise.api.typed import parse_split
from liftwise.core.errors import InputError
from liftwise.decisions.rule import Rule, Stakes
from liftwise.web.forms import Field, Form, Group

KINDS = {"binary": "Conversion", "numeric": "Average", "revenue": "Revenue", "ratio": "Ratio"}

CONTROL = Field(
    "control", "Control", "text", placeholder="by its name", hint="The arm that lifts are measured against."
)
SPLIT = Field(
    "split", "Planned split", "text", placeholder="equal", hint="Such as 90/10, or any to skip the check."
)
LEVEL = Field("level", "Interval level", "fraction", placeholder="90%", hint="How wide the ranges shown are.")
LOWER_IS_BETTER = Field("lower_is_better", "Lower is better", "flag", hint="As for a cost or a load time.")
THRESHOLD = Field("threshold", "Threshold", "fraction", placeholder="95%", hint="How sure a verdict must be.")
TOLERANCE = Field(
    "tolerance", "Tolerance", "fraction", hint="A loss too small to care about, in the metric’s units."
)
RULE = Group(
    "When to decide",
    [
        Field(
            "final",
            "The test has ended",
            "flag",
            hint="Tick this only at the planned end. Until then, the verdict is safe to check every day.",
        ),
        Field("horizon", "Planned units an arm", "count", hint="The test ends when it has these."),
        THRESHOLD,
        TOLERANCE,
        Field("money_tolerance", "Tolerance in money", "count", hint="Or the same, in money a year."),
    ],
)
STAKES = Group(
    "What is at stake",
    [
        Field("traffic", "Traffic a year", "count", hint="The units that the decision will apply to."),
        Field("value", "Value", hint="Of one conversion, or one of the metric. Not for revenue."),
        Field("currency", "Currency", "text", hint="Such as £ or EUR."),
        Field("daily_units", "Units a day", "count", hint="In the test, if that is not all the traffic."),
        Field("weekly_cost", "Cost of a week", "count", hint="Of keeping the test running."),
    ],
)


def _stakes(form: Form) -> Stakes | None:
    typed = form.read(STAKES.fields)
    with form.blaming(STAKES.fields):
        if typed and "traffic" not in typed:
            raise InputError("to put the result in money, give the traffic a year too.")
        return Stakes(**typed) if typed else None
    return None


def read_options(form: Form) -> dict[str, Any]:
    """The keywords that `compare` and `analyze` share."""
    options = form.read([CONTROL, LEVEL])
    with form.blaming([], default=SPLIT.name):
        options["split"] = parse_split(form.text(SPLIT))
    with form.blaming(RULE.fields):
        options["rule"] = Rule(**form.read(RULE.fields))
    return options | {"stakes": _stakes(form)}
