"""The planner: one form for each question that `plan` answers, and for each kind of metric."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from markupsafe import Markup
from starlette.datastructures import QueryParams

from liftwise.api.compare import default_name
from liftwise.api.plan import Plan, plan
from liftwise.core.options import declared
from liftwise.decisions.rule import Rule
from liftwise.metrics import KINDS
from liftwise.planning.scenario import Baseline, Design, Effect, Goal
from liftwise.reporting import html
from liftwise.reporting.blocks import respelled
from liftwise.reporting.charts import lines
from liftwise.reporting.page import Figures
from liftwise.web.forms import Field, Form, Group, fields_of
from liftwise.web.pages import Site, site_of
from liftwise.web.wording import PLAN_LABELS, as_plan_field

router = APIRouter()


_FIELDS = fields_of(Rule) | fields_of(Effect) | fields_of(Goal) | fields_of(Design) | fields_of(Baseline)
_FIELDS["final"] = replace(
    _FIELDS["final"],
    label=PLAN_LABELS["plan.final"],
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
_KINDS = {name: kind for name, kind in KINDS.items() if kind.typed}  # a plan links to the calculator
_ASKED = {name: _FIELDS[name] for each in _QUESTIONS.values() for name in (*each.needs, *each.takes)}
_IN_ITS_UNITS = ("tolerance", "prior_sd", "lower_is_better")  # so no use to another kind of metric


@router.get("/plan")
async def planner(request: Request) -> Response:
    page: Response = await request.app.state.sums.run(_page, site_of(request), request.query_params)
    return page


def _page(site: Site, query: QueryParams) -> Response:
    form = Form(query, spelling=as_plan_field)
    kind, goal = form.tab("kind", _KINDS), form.tab("goal", _QUESTIONS)
    population: Any = _KINDS[kind].population
    question = _QUESTIONS[goal]
    mean, *others = fields_of(population).values()
    metric = [replace(mean, name="baseline"), *others]
    asked = [
        replace(_FIELDS[name], required=name in question.needs) for name in (*question.needs, *question.takes)
    ]
    # Links take along only what the user typed, so that an example is never passed off as that.
    of_test = form.filled([*_ASKED.values(), *_MORE.fields])
    of_any_metric = {name: text for name, text in of_test.items() if name not in _IN_ITS_UNITS}
    own = {"kind": kind, "goal": goal, **form.filled(metric), **of_test}
    parts = {"the metric": metric, "the test": [*_ASKED.values()]}
    examples = {part: fields for part, fields in parts.items() if not any(f.name in query for f in fields)}
    example = {**population.example, **question.example}
    form.typed |= {field.name: example.get(field.name, "") for part in examples.values() for field in part}
    fields = [*metric, *asked, *_MORE.fields]
    answer = _plan(form, fields, metric)
    by_kind = {name: {"kind": name, "goal": goal, **of_any_metric} for name in _KINDS} | {kind: own}
    return site.page(
        "planner",
        form=form,
        kind=kind,
        goal=goal,
        kinds=[(each.title, _link(by_kind[name]), name == kind) for name, each in _KINDS.items()],
        goals=[(each.title, _link(own | {"goal": name}), name == goal) for name, each in _QUESTIONS.items()],
        metric_fields=metric,
        goal_fields=asked,
        unasked={name: text for name, text in of_test.items() if all(name != f.name for f in fields)},
        example=" and ".join(examples),
        groups=[_MORE],
        faults=form.faults(fields),
        report=answer and _report(answer),
        rule=answer and _rule_query(answer, kind),
    )


def _link(typed: dict[str, str]) -> str:
    return f"/plan?{urlencode(typed)}"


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
    notes = respelled(notes, as_plan_field)
    return html.markup([banner, Figures([(chart.title, chart.caption, chart.svg())]), *notes])


def _rule_query(answer: Plan, kind: str) -> str:
    """For a link to the calculator, set up to judge the test as it was planned."""
    scenario = answer.scenario
    # A plan's `final` is how the test will be judged. The calculator's says that it has ended already.
    rule = answer.rule.with_options(final=False, horizon=answer.units_per_arm)
    defaults = {each.name: each.default for each in declared(rule)}
    settings = {name: getattr(rule, name) for name in defaults if getattr(rule, name) != defaults[name]}
    settings |= {
        "lower_is_better": scenario.baseline.lower_is_better,
        "split": None if scenario.even else "/".join(f"{100 * x:.6g}" for x in scenario.design.shares),
    }
    # What the calculator would otherwise assume, such as the spread of spend, is as the plan had it.
    assumed = [each.name for each in KINDS[kind].typed if each.default is None]
    arm = [(name, value) for name in assumed if (value := getattr(scenario.baseline, name, None)) is not None]
    arms = [pair for position in range(scenario.arms) for pair in (("arm", default_name(position)), *arm)]
    return urlencode([("kind", kind), *arms, *((name, value) for name, value in settings.items() if value)])
