"""The calculator. Its whole state is its address, so a link shares it."""

from collections.abc import Sequence
from itertools import zip_longest

from fastapi import APIRouter, Request, Response
from starlette.datastructures import QueryParams

from liftwise.api.compare import compare, default_name
from liftwise.api.typed import COUNTS, FIELDS, OPTIONAL_FIELD, PRIOR_FORMS, parse_priors, totals_from
from liftwise.reporting import html
from liftwise.results.exports import Record
from liftwise.web import limits, options
from liftwise.web.forms import Field, Form, Group
from liftwise.web.pages import download, page
from liftwise.web.wording import for_forms, reworded

router = APIRouter()

_NAME = Field("arm", "Arm", "text")
_PRIOR = Field("prior", "Prior", "text", placeholder="flat", hint=f"{PRIOR_FORMS}.")
_ARMS = Group(
    "Control, split and direction",
    [options.LOWER_IS_BETTER, options.CONTROL, options.SPLIT, options.LEVEL, _PRIOR],
)
_GROUPS = (options.STAKES, options.RULE, _ARMS)
_OPTIONS = [field for group in _GROUPS for field in group.fields]
_LABELS = {"sd": "Standard dev.", "cv": "Spread (cv)"}
_ABOUT = {
    "binary": "How many units (users, visitors, sessions) saw each arm, and how many of them converted.",
    "numeric": "Each arm’s mean over its units, such as minutes per user, and their standard deviation.",
    "revenue": "Each arm’s total revenue, and how many of its units bought. "
    "The spread is the standard deviation of a buyer’s spend over its mean; 2 if left out.",
    "ratio": "One thing per another, such as revenue per order. Give each one’s mean per unit and its "
    "standard deviation (sd), and their correlation if you know it.",
}
_EXAMPLES = {
    "binary": "conversions=1204&conversions=1391&units=24000&units=24100",
    "numeric": "mean=52.1&mean=53.9&sd=19.4&sd=20.2&units=4717&units=4733",
    "revenue": "revenue=61400&revenue=68900&buyers=1204&buyers=1291&units=24000&units=24100",
    "ratio": "numerator=4.1&numerator=4.5&numerator_sd=21&numerator_sd=22&denominator=0.09&denominator=0.092"
    "&denominator_sd=0.35&denominator_sd=0.36&correlation=0.9&correlation=0.9&units=24000&units=24100",
}


@router.get("/")
def calculator(request: Request) -> Response:
    query = request.query_params
    form = Form(query)
    kind = form.tab("kind", options.KINDS)
    numbers = _numbers(kind)
    example = not any(field.name in query for field in (_NAME, *numbers))
    typed = QueryParams(f"arm=control&arm=b&{_EXAMPLES[kind]}") if example else query
    rows = _rows(form, typed, [_NAME, *numbers])
    records = _compare(form, rows, kind, numbers) if any(row.uses(numbers) for row in rows) else None
    if records and "download" in query:
        return download(html.to_html(records))
    return page(
        request,
        "calculator",
        form=form,
        kinds=options.KINDS,
        kind=kind,
        about=_ABOUT[kind],
        example=example,
        rows=rows,
        fields=[_NAME, *numbers],
        can_add=len(rows) < limits.MAX_ARMS,
        focus=len(rows) if "add" in query or "remove" in query else None,
        groups=_GROUPS,
        report=records and html.body(reworded(records, for_forms)),
    )


def _numbers(kind: str) -> list[Field]:
    def field(name: str) -> Field:
        label = _LABELS.get(name) or name.replace("_", " ").capitalize()
        if name not in FIELDS[kind]:
            return Field(name, label, placeholder="optional")
        return Field(name, label, "count" if name in COUNTS else "number", required=True)

    return [field(name) for name in (*FIELDS[kind], OPTIONAL_FIELD.get(kind)) if name]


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


def _compare(form: Form, rows: Sequence[Form], kind: str, numbers: Sequence[Field]) -> list[Record] | None:
    """The result, or None once every fault has its message."""
    keywords = options.read_options(form) | form.read([options.LOWER_IS_BETTER])
    with form.blaming([], default=_PRIOR.name):
        keywords["prior"] = parse_priors([word for word in form.text(_PRIOR).split(";") if word.strip()])
    # A row that was added and has no numbers yet is not an arm.
    arms = {position: row for position, row in enumerate(rows) if position < 2 or row.uses(numbers)}
    used = [field for field in numbers if field.required or any(row.uses([field]) for row in arms.values())]
    typed: dict[str, dict[str, str]] = {}
    for position, row in arms.items():
        name = row.text(_NAME).strip() or default_name(position)
        if name in typed:
            row.errors[_NAME.name] = f'another arm is named "{name}". Give each arm its own name.'
        typed[name] = {field.name: row.text(field) for field in used}
        _check(row, name, kind, used)
    if form.errors or any(row.errors for row in rows):
        return None
    with form.blaming(_OPTIONS):
        totals = totals_from(kind, list(typed), list(typed.values()))
        return compare(totals, list(typed), **keywords).records(charts=True)
    return None


def _check(row: Form, name: str, kind: str, fields: Sequence[Field]) -> None:
    """One arm alone, so that its fault is shown beside it and hides no other arm's."""
    row.read(fields)
    for field in fields:
        if not row.uses([field]):
            row.errors[field.name] = f"give “{field.label}” for every arm, or for none."
    if not row.errors:
        with row.blaming(fields, default=fields[0].name):
            totals_from(kind, [name], [{field.name: row.text(field) for field in fields}]).validate([name])
