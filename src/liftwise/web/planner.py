"""The planner: one form for each question that `plan` answers, and for each kind of metric."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from markupsafe import Markup

from liftwise.api.compare import default_name
from liftwise.api.plan import Plan, plan
from liftwise.decisions.rule import Rule
from liftwise.metrics import KINDS
from liftwise.planning.scenario import Baseline, Design, Effect, Goal
from liftwise.reporting import html
from liftwise.reporting.blocks import respelled
from liftwise.reporting.charts import lines
from liftwise.reporting.page import Figures
from liftwise.web import options
from liftwise.web.forms import Field, Form, Group, fields_of
from liftwise.web.pages import page
from liftwise.web.wording import LABELS, as_field

router = APIRouter()


_FIELDS = fields_of(Rule) | fields_of(Effect) | fields_of(Goal) | fields_of(Design) | fields_of(Baseline)
_FIELDS["final"] = replace(
    _FIELDS["final"],
    label=LABELS["plan.final"],
    hint="At the end. That needs fewer units, but allows no early stop.",
)
_MORE = Group(
    "Arms, threshold and direction",
    [_FIELDS[name] for name in ("arms", "split", "threshold", "lower_is_better")],
)


class _Question(NamedTuple):
    title: str
    needs: Sequence[str]
    takes: Sequence[str]
    example: dict[str, str]


_QUESTIONS = {
    "power": _Question(
        "How long to detect a lift?",
        ["lift"],
        ["lift_sd", "daily_units", "power", "final"],
        {"lift": "5%", "daily_units": "20,000"},
    ),
    "days": _Question(
        "What can my days detect?",
        ["days", "daily_units"],
        ["lift", "power", "final"],
        {"days": "14", "daily_units": "20,000"},
    ),
    "tolerance": _Question("How long to limit the loss?", ["tolerance"], ["daily_units", "final"], {}),
    "profit": _Question(
        "Which test earns the most?", ["population", "prior_sd"], ["daily_units"], {"population": "2,000,000"}
    ),
}


@router.get("/plan")
def planner(request: Request) -> Response:
    form = Form(request.query_params)
    kind, goal = form.tab("kind", KINDS), form.tab("goal", _QUESTIONS)
    population, question = KINDS[kind].population, _QUESTIONS[goal]
    mean, *others = fields_of(population).values()
    metric = [replace(mean, name="baseline"), *others]
    asked = [
        replace(_FIELDS[name], required=name in question.needs) for name in (*question.needs, *question.takes)
    ]
    example = not any(field.name in form.typed for field in asked)
    if example:
        form.typed = {**population.example, **question.example, **form.typed}
    answer = _plan(form, [*metric, *asked, *_MORE.fields], metric)
    return page(
        request,
        "planner",
        form=form,
        kinds=options.TITLES,
        kind=kind,
        goals={name: each.title for name, each in _QUESTIONS.items()},
        metric_fields=metric,
        goal_fields=asked,
        goal=goal,
        metric={"kind": kind} | {field.name: form.text(field) for field in metric},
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
        design = Design(**take("arms", "split", "daily_units", "days"))
        rule = Rule(**take("final", "threshold", "tolerance"))
        return plan(baseline, design=design, rule=rule, **typed)
    return None


def _report(answer: Plan) -> Markup:
    banner, *notes = answer.blocks()
    chart = lines.plan(answer.to_dict()["curve"])
    notes = respelled(notes, as_field)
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
