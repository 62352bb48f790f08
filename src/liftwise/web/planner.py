"""The planner: one form for each question that `plan` answers, and for each kind of metric."""

from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from markupsafe import Markup

from liftwise.api.compare import default_name
from liftwise.api.plan import Plan, plan
from liftwise.api.typed import parse_split
from liftwise.decisions.rule import Rule
from liftwise.planning.scenario import Baseline, Design
from liftwise.reporting import html
from liftwise.reporting.blocks import Text
from liftwise.reporting.charts import lines
from liftwise.reporting.page import Figures
from liftwise.web import options
from liftwise.web.forms import Field, Form, Group
from liftwise.web.pages import page
from liftwise.web.wording import for_forms

router = APIRouter()


@dataclass(frozen=True)
class _Tab:
    fields: list[Field]
    example: dict[str, str]


def _baseline(label: str, hint: str) -> Field:
    return Field("baseline", label, "fraction", hint=hint, required=True)


_KINDS = {
    "binary": _Tab([_baseline("Conversion rate", "Today’s, such as 4%.")], {"baseline": "4%"}),
    "numeric": _Tab(
        [
            _baseline("Mean", "Today’s, per unit."),
            Field("sd", "Standard deviation", hint="Of one unit’s value.", required=True),
        ],
        {"baseline": "52", "sd": "60"},
    ),
    "revenue": _Tab(
        [
            _baseline("Revenue per unit", "Today’s, over buyers and others alike."),
            Field("buy_rate", "Share who buy", "fraction", hint="Such as 5%.", required=True),
            Field("cv", "Spread (cv)", placeholder="2", hint="The sd of a buyer’s spend over its mean."),
        ],
        {"baseline": "2.50", "buy_rate": "5%", "cv": "1"},
    ),
    "ratio": _Tab(
        [
            _baseline("Ratio", "Today’s, such as revenue per order."),
            Field("sd", "Numerator sd", hint="Over units.", required=True),
            Field("denominator", "Denominator", hint="Its mean per unit.", required=True),
            Field("denominator_sd", "Denominator sd", hint="Over units.", required=True),
            Field("correlation", "Correlation", placeholder="0", hint="Of the two, over units."),
        ],
        {"baseline": "45", "sd": "21", "denominator": "0.09", "denominator_sd": "0.35", "correlation": "0.9"},
    ),
}
_LIFT = Field("lift", "Lift to detect", "fraction", hint="Relative: 5% takes 4% to 4.2%.", required=True)
_POWER = Field("power", "Power", "fraction", placeholder="80%", hint="The chance of a verdict to aim for.")
_DAILY = Field("daily_units", "Units a day", "count", hint="Entering the test, over all arms.")
_FINAL = Field(
    "final", "Look only once", "flag", hint="At the end. That needs fewer units, but allows no early stop."
)
_QUESTIONS = {
    "power": "How long to detect a lift?",
    "days": "What can my days detect?",
    "tolerance": "How long to limit the loss?",
    "profit": "Which test earns the most?",
}
_GOALS = {
    "power": _Tab(
        [
            _LIFT,
            Field("lift_sd", "Give or take", "fraction", hint="How unsure that lift is, such as 3%."),
            _DAILY,
            _POWER,
            _FINAL,
        ],
        {"lift": "5%", "daily_units": "20,000"},
    ),
    "days": _Tab(
        [
            Field("days", "Days", hint="That the test can run.", required=True),
            replace(_DAILY, required=True),
            replace(_LIFT, label="Lift", hint="Give one to get its power.", required=False),
            _POWER,
            _FINAL,
        ],
        {"days": "14", "daily_units": "20,000"},
    ),
    "tolerance": _Tab([replace(options.TOLERANCE, required=True), _DAILY, _FINAL], {}),
    "profit": _Tab(
        [
            Field("population", "Population", "count", hint="Reached by test and rollout.", required=True),
            Field(
                "prior_sd",
                "Likely spread of arms",
                "fraction",
                hint="The sd of an arm’s true value, in the metric’s units.",
                required=True,
            ),
            _DAILY,
        ],
        {"population": "2,000,000"},
    ),
}
# Examples that are in the metric's own units.
_SCALED = {
    "binary": {"tolerance": "0.05%", "prior_sd": "0.2%"},
    "numeric": {"tolerance": "0.25", "prior_sd": "1"},
    "revenue": {"tolerance": "0.03", "prior_sd": "0.1"},
    "ratio": {"tolerance": "0.25", "prior_sd": "1"},
}
_MORE = Group(
    "Arms, threshold and direction",
    [
        Field("arms", "Arms", "count", placeholder="2", hint="With the control."),
        replace(options.SPLIT, hint="Such as 90/10, the control’s first."),
        options.THRESHOLD,
        replace(options.LOWER_IS_BETTER, hint="Then the lift to detect is negative."),
    ],
)


@router.get("/plan")
def planner(request: Request) -> Response:
    form = Form(request.query_params)
    kind, goal = form.tab("kind", _KINDS), form.tab("goal", _GOALS)
    asked = _KINDS[kind].fields + _GOALS[goal].fields
    example = not any(field.name in form.typed for field in _GOALS[goal].fields)
    if example:
        form.typed = _KINDS[kind].example | _GOALS[goal].example | _SCALED[kind] | form.typed
    answer = _plan(form, [*asked, *_MORE.fields], _KINDS[kind].fields)
    return page(
        request,
        "planner",
        form=form,
        kinds=options.KINDS,
        kind=kind,
        goals=_QUESTIONS,
        metric_fields=_KINDS[kind].fields,
        goal_fields=_GOALS[goal].fields,
        goal=goal,
        metric={"kind": kind} | {field.name: form.text(field) for field in _KINDS[kind].fields},
        example=example,
        groups=[_MORE],
        report=answer and _report(answer),
        rule=answer and _rule_query(answer, kind),
    )


def _plan(form: Form, fields: list[Field], metric: list[Field]) -> Plan | None:
    typed = form.read(fields)
    if form.errors:
        return None

    def take(*names: str) -> dict[str, Any]:
        return {name: typed.pop(name) for name in names if name in typed}

    with form.blaming(fields):
        described = take("lower_is_better", *(field.name for field in metric))
        baseline = Baseline(described.pop("baseline"), **described)
        typed["split"] = parse_split(typed.get("split"))
        design = Design(**take("arms", "split", "daily_units", "days"))
        rule = Rule(**take("final", "threshold", "tolerance"))
        return plan(baseline, design=design, rule=rule, **typed)
    return None


def _report(answer: Plan) -> Markup:
    banner, *_ = answer.blocks()
    chart = lines.plan(answer.to_dict()["curve"])
    notes = [Text(for_forms(note)) for note in answer.notes]
    return html.markup([banner, Figures([(chart.title, chart.caption, chart.svg())]), *notes])


def _rule_query(answer: Plan, kind: str) -> str:
    """For a link to the calculator, set up to judge the test as it was planned."""
    scenario = answer.scenario
    settings = {
        **vars(answer.rule),
        "lower_is_better": scenario.baseline.lower_is_better,
        "split": None if scenario.even else "/".join(f"{100 * x:.6g}" for x in scenario.design.shares),
    }
    arms = [("arm", default_name(position)) for position in range(scenario.arms)]
    return urlencode([("kind", kind), *arms, *((name, value) for name, value in settings.items() if value)])
