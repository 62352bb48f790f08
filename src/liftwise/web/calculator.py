"""The calculator. Its whole state is its address, so a link shares it."""

from collections.abc import Sequence
from itertools import zip_longest
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams

from liftwise.api.compare import compare, default_name
from liftwise.api.typed import PRIOR_FORMS, parse_priors, totals_from
from liftwise.metrics import KINDS
from liftwise.metrics.kind import Kind
from liftwise.reporting import html
from liftwise.reporting.blocks import Record
from liftwise.web import limits, options
from liftwise.web.forms import Field, Form, Group
from liftwise.web.pages import Site, download, site_of
from liftwise.web.wording import as_field

router = APIRouter()

_NAME = Field("arm", "Arm", "text")
_PRIOR = Field("prior", "Prior", "text", placeholder="flat", hint=f"{PRIOR_FORMS}.")
_LOWER = options.OF_METRIC["lower_is_better"]
_ARMS = Group("Control, split and direction", [_LOWER, *options.TERMS.values(), _PRIOR])
_NEED_TIMES = ("days", "min_days")
_RULE = Group(options.RULE.title, [field for field in options.RULE.fields if field.name not in _NEED_TIMES])
_GROUPS = (options.STAKES, _RULE, _ARMS)
_OPTIONS = [field for group in _GROUPS for field in group.fields]
_IN_ITS_UNITS = ("tolerance", "value", "prior", "lower_is_better")  # so no use to another kind of metric
_KINDS = {name: kind for name, kind in KINDS.items() if kind.typed}


@router.get("/")
async def calculator(request: Request) -> Response:
    query = request.query_params
    arms = max((len(query.getlist(name)) for name in query), default=0)
    run = run_in_threadpool if arms <= limits.QUICK_ARMS else request.app.state.sums.run
    return await run(_page, site_of(request), query)


def _page(site: Site, query: QueryParams) -> Response:
    form = Form(query)
    kind = _KINDS[form.tab("kind", _KINDS)]
    numbers = [Field.of(n, hint="", placeholder="optional" * (n.default is None)) for n in kind.typed]
    fields, needed = [_NAME, *numbers], [field for field in numbers if field.required]
    example = not any(field.name in query for field in fields)
    rows = _rows(form, _example(kind) if example else query, fields)
    records = _compare(form, rows, kind, numbers) if any(row.uses(needed) for row in rows) else None
    if records and "download" in query:
        about = " vs ".join(arm["arm"] for arm in records[0]["metrics"][0]["arms"])
        return download(html.to_html(records, as_field, source="totals typed into the calculator"), about)
    return site.page(
        "calculator",
        form=form,
        tabs=_tabs(form, kind, query),
        kind=kind.name,
        about=kind.about,
        example=example,
        rows=rows,
        fields=fields,
        can_add=len(rows) < limits.MAX_ARMS,
        focus=len(rows) if "add" in query or "remove" in query else None,
        groups=_GROUPS,
        faults=[*(fault for row in rows for fault in row.faults(fields)), *form.faults(_OPTIONS)],
        report=records and html.body(records, as_field),
    )


def _example(kind: Kind) -> QueryParams:
    by_arm = {_NAME.name: ("control", "b"), **dict(kind.example)}
    return QueryParams([(name, each) for name, arms in by_arm.items() for each in arms])


def _tabs(form: Form, shown: Kind, query: QueryParams) -> list[tuple[str, str, bool]]:
    """The open tab leads to this very page. Another takes along the options that suit any metric."""
    kept = form.filled([field for field in _OPTIONS if field.name not in _IN_ITS_UNITS])
    here = [(name, value) for name, value in query.multi_items() if name not in ("add", "remove")]
    return [
        (kind.title, "/?" + urlencode(here if kind is shown else {"kind": name, **kept}), kind is shown)
        for name, kind in _KINDS.items()
    ]


def _rows(form: Form, query: QueryParams, fields: Sequence[Field]) -> list[Form]:
    """A form an arm, after any press of Add or Remove."""
    names = [field.name for field in fields]
    cells = zip_longest(*map(query.getlist, names), fillvalue="")
    rows = [dict(zip(names, row, strict=True)) for row in cells]
    rows = [row for number, row in enumerate(rows, 1) if str(number) != query.get("remove")]
    rows += [{}] * max("add" in query, 2 - len(rows))
    with form.blaming([]):
        limits.require_few_arms(len(rows))
    return [Form(row, row=number) for number, row in enumerate(rows[: limits.MAX_ARMS], 1)]


def _compare(
    form: Form, rows: Sequence[Form], kind: Kind, numbers: Sequence[Field]
) -> Sequence[Record] | None:
    """The result, or None once every fault has its message."""
    keywords = options.read_options(form) | form.read([_LOWER])
    with form.blaming([], default=_PRIOR.name):
        keywords["prior"] = parse_priors([word for word in form.text(_PRIOR).split(";") if word.strip()])
    # A row that was added and has no numbers yet is not an arm.
    needed = [field for field in numbers if field.required]
    arms = {position: row for position, row in enumerate(rows) if position < 2 or row.uses(needed)}
    used = [field for field in numbers if field.required or any(row.uses([field]) for row in arms.values())]
    typed: dict[str, dict[str, str]] = {}
    for position, row in arms.items():
        name = row.text(_NAME).strip() or default_name(position)
        if name in typed:
            row.errors[_NAME.name] = f'Another arm is named "{name}". Give each arm its own name.'
        typed[name] = {field.name: row.text(field) for field in used}
        _check(row, name, kind, used)
    if form.errors or any(row.errors for row in rows):
        return None
    with form.blaming(_OPTIONS):
        totals = totals_from(kind, list(typed), list(typed.values()))
        return compare(totals, list(typed), **keywords).records(charts=True)
    return None


def _check(row: Form, name: str, kind: Kind, fields: Sequence[Field]) -> None:
    """One arm alone, so that its fault is shown beside it and hides no other arm's."""
    row.read(fields)
    for field in fields:
        if not row.uses([field]):
            row.errors[field.name] = f"Give “{field.label}” for every arm, or for none."
    if not row.errors:
        with row.blaming(fields, default=fields[0].name):
            totals_from(kind, [name], [{field.name: row.text(field) for field in fields}]).validate([name])
