"""From a file to a report. Each step sends the file again, so the server holds nothing between them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile

from liftwise.core.errors import InputError
from liftwise.metrics.metric import Binary, Metric, Numeric, Ratio, Revenue
from liftwise.reporting import html
from liftwise.results.exports import Record
from liftwise.sources.preview import ColumnPreview, Preview
from liftwise.web import limits, options
from liftwise.web.forms import Field, Form, Group
from liftwise.web.guesses import Guess, guess
from liftwise.web.pages import download, page
from liftwise.web.received import BY_FILE, Received, receive
from liftwise.web.wording import for_forms, reworded

router = APIRouter()

_MOST_FIELDS = 2_000
_MOST_TESTS_WITH_CURVES = 100  # a report of more draws none
_READING = Group(
    "How to read it",
    [
        Field("decimal", "Decimal mark", "choice", choices=[("", "detect"), (".", "1.5"), (",", "1,5")]),
        Field(
            "dates", "Dates", "choice", choices=[("", "detect"), ("dm", "day first"), ("md", "month first")]
        ),
        Field("encoding", "Encoding", "text", placeholder="utf-8", hint="Or cp1252, or utf-16."),
        Field("separator", "Separator", "text", placeholder="detect", hint="One character, or tab."),
        Field("sheet", "Sheet", "text", placeholder="detect", hint="Its name, or * for all."),
        Field("header_row", "Header row", "count", placeholder="detect", hint="Counted from 1."),
    ],
)
_ARM = Field("arm", "Arm", "choice", hint="Says which arm each row saw.", required=True)
_OTHER_ROLES = [
    Field("unit", "Unit id", "choice", hint="Rows with one id are one unit."),
    Field("time", "Time", "choice", hint="Adds a timeline."),
    Field("count", "Count", "choice", hint="If each row stands for many units."),
    Field("test", "Test", "choice", hint="If the file holds many tests."),
]
_USES = [
    ("", "skip"),
    *((kind, name.lower()) for kind, name in options.KINDS.items()),
    ("by", "segments"),
]
_GROUPS = (options.STAKES, options.RULE, Group("Split and intervals", [options.SPLIT, options.LEVEL]))


@dataclass(frozen=True)
class _Pick:
    """One column of the file, and the fields that say what to do with it."""

    column: ColumnPreview
    use: Field
    other: Field
    margin: Field
    lower: Field

    @classmethod
    def of(cls, column: ColumnPreview, numbers: Sequence[tuple[str, str]]) -> "_Pick":
        key = quote(column.name, safe="")
        uses = _USES if column.looks != "time" else [_USES[0], _USES[-1]]
        return cls(
            column,
            Field(f"use-{key}", "Use as", "choice", choices=uses),
            Field(f"other-{key}", "Second column", "choice", choices=numbers),
            Field(f"margin-{key}", "Guardrail margin", "fraction", placeholder="none"),
            Field(f"lower-{key}", "Lower is better", "flag"),
        )

    def metric(self, form: Form, *, totals: bool) -> Metric | None:
        kind, name = form.read([self.use]).get(self.use.name), self.column.name
        if kind in (None, "by"):
            return None
        needs_other = kind == "ratio" or (totals and kind != "binary")
        other = form.read([replace(self.other, required=True)]).get(self.other.name) if needs_other else None
        typed = form.read([self.margin, self.lower])
        judged = {"margin": typed.get(self.margin.name), "lower_is_better": typed.get(self.lower.name, False)}
        match kind:
            case "binary":
                return Binary(name, **judged)
            case "numeric":
                return Numeric(name, sd=other, **judged)
            case "revenue":
                return Revenue(name, buyers=other, **judged)
        return Ratio(name, other, **judged) if other else None


@router.get("/upload")
def upload_form(request: Request) -> Response:
    return _page(request, Form({}), picks=None, report=None)


@router.post("/upload")
async def upload(request: Request) -> Response:
    async with request.form(
        max_files=limits.MAX_FILES, max_fields=_MOST_FIELDS, max_part_size=10_000
    ) as sent:
        return await run_in_threadpool(_answer, request, sent)


def _answer(request: Request, sent: FormData) -> Response:
    form = Form({name: value for name, value in sent.items() if isinstance(value, str)})
    uploads = [file for file in sent.getlist("source") if isinstance(file, UploadFile) and file.filename]
    reading = form.read(_READING.fields)
    if "dates" in reading:
        reading["day_first"] = reading.pop("dates") == "dm"
    if not isinstance(reading.get("header_row", 1), int):
        form.errors["header_row"] = "give a whole number."
    if not uploads:
        form.errors["source"] = "choose a file. None is kept between steps."
    if not form.errors:
        with form.blaming(_READING.fields, default="source"), receive(uploads, **reading) as received:
            return _choose(request, form, received, received.preview())
    return _page(request, form, picks=None, report=None)


def _choose(request: Request, form: Form, received: Received, seen: Preview) -> Response:
    """The choice of columns: guessed at first, and once it has been confirmed, with the report."""
    columns = [(column.name, column.name) for column in seen.columns]
    numbers = [("", "choose"), *((c.name, c.name) for c in seen.columns if c.looks in ("number", "flag"))]
    by_file = [(BY_FILE, "(the file’s name)")] * (len(received.files) > 1)
    roles = [replace(_ARM, choices=[("", "choose"), *by_file, *columns])]
    roles += (replace(role, choices=[("", "none"), *columns]) for role in _OTHER_ROLES)
    guessed = guess(seen)
    place = {name: at for at, name in enumerate(guessed.metrics)}
    likeliest_first = sorted(seen.columns, key=lambda column: place.get(column.name, len(place)))
    picks = [_Pick.of(column, numbers) for column in likeliest_first]
    step, records = form.typed.get("step"), None
    # Another sheet or header row brings other columns, and then there is nothing yet to confirm.
    if step in ("report", "download") and any(pick.use.name in form.typed for pick in picks):
        records = _analyze(request, form, received, roles, picks)
    else:
        _fill_in(form, guessed, picks, len(received.files))
    if records and step == "download":
        return download(html.to_html(records))
    report = records and html.body(reworded(records, for_forms))
    arms = next((column.examples for column in seen.columns if column.name == form.typed.get("arm")), ())
    roles.insert(1, replace(options.CONTROL, choices=[(arm, arm) for arm in arms]))
    return _page(request, form, names=received.names, roles=roles, picks=picks, report=report)


def _fill_in(form: Form, guessed: Guess, picks: Sequence[_Pick], files: int) -> None:
    form.typed = {field.name: form.text(field) for field in _READING.fields} | guessed.roles
    if files > 1:
        form.typed.setdefault("arm", BY_FILE)
    form.typed |= {pick.use.name: guessed.metrics.get(pick.column.name, "") for pick in picks}
    form.typed["primary"] = next(iter(guessed.metrics), "")


def _analyze(
    request: Request, form: Form, received: Received, roles: Sequence[Field], picks: Sequence[_Pick]
) -> list[Record] | None:
    keywords = form.read(roles) | options.read_options(form)
    # The deciding metric goes first. Without a choice, the first listed decides.
    ordered = sorted(picks, key=lambda pick: pick.column.name != form.typed.get("primary"))
    metrics = [metric for pick in ordered if (metric := pick.metric(form, totals="count" in keywords))]
    by = [pick.column.name for pick in picks if form.text(pick.use) == "by"]
    if form.errors:
        return None
    with form.blaming([options.CONTROL, *(field for group in _GROUPS for field in group.fields)]):
        if not metrics:
            raise InputError("use at least one column as a metric.")
        try:
            analyses = received.analyze(request, metrics, by, **keywords)
            return analyses.records(charts=len(analyses) <= _MOST_TESTS_WITH_CURVES)
        except InputError as error:
            if not str(error).startswith(tuple(received.names)):
                raise
            form.errors[""] = for_forms(str(error))  # the data is at fault, whatever words that takes
    return None


def _page(request: Request, form: Form, **context: Any) -> Response:
    return page(
        request,
        "upload",
        form=form,
        reading=_READING,
        groups=_GROUPS,
        most_bytes=limits.MAX_UPLOAD_BYTES,
        too_large=limits.too_large(limits.MAX_UPLOAD_BYTES),
        **context,
    )
