"""From a file to a report. Each step sends the file again, so the server holds nothing between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile

from liftwise.core.errors import InputError
from liftwise.metrics import KINDS
from liftwise.metrics.metric import Metric
from liftwise.reporting import html
from liftwise.reporting.blocks import Record
from liftwise.scan.study import Rows
from liftwise.sources import File
from liftwise.sources.preview import ColumnPreview, Preview
from liftwise.web import limits, options
from liftwise.web.forms import Field, Form, Group, fields_of
from liftwise.web.guesses import Guess, guess
from liftwise.web.pages import download, page
from liftwise.web.received import BY_FILE, ROW_COLUMNS, Received, receive
from liftwise.web.wording import as_field

router = APIRouter()

_MOST_FIELDS = 2_000
_CHOICES = {
    "decimal": [("", "detect"), (".", "1.5"), (",", "1,5")],
    "day_first": [("", "detect"), ("dm", "day first"), ("md", "month first")],
}
_READING = Group(
    "How to read it",
    [
        replace(field, kind="choice", choices=_CHOICES[name]) if name in _CHOICES else field
        for name, field in fields_of(File).items()
        if name != "format"
    ],
)
_ARM, *_OTHER_ROLES = (fields_of(Rows, kind="choice")[name] for name in ROW_COLUMNS)
_USES = [("", "skip"), *((kind, title.lower()) for kind, title in options.TITLES.items()), ("by", "segments")]
_CONTROL, *_TERMS = options.TERMS.values()
_GROUPS = (options.STAKES, options.RULE, Group("Split and intervals", _TERMS))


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
            Field(
                f"margin-{key}",
                "Guardrail margin",
                "number",
                read=options.OF_METRIC["margin"].read,
                placeholder="none",
            ),
            Field(f"lower-{key}", "Lower is better", "flag"),
        )

    def metric(self, form: Form, *, totals: bool) -> Metric | None:
        kind, name = form.read([self.use]).get(self.use.name), self.column.name
        if kind in (None, "by"):
            return None
        typed, holder = form.read([self.margin, self.lower]), KINDS[kind].metric
        given = {"margin": typed.get(self.margin.name), "lower_is_better": typed.get(self.lower.name, False)}
        for second in holder.parts[1:] or holder.for_totals[: int(totals)]:
            given[second] = form.read([replace(self.other, required=True)]).get(self.other.name)
        return None if form.errors else cast(Callable[..., Metric], holder)(name, **given)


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
    if "day_first" in reading:
        reading["day_first"] = reading["day_first"] == "dm"
    if not uploads:
        form.errors["source"] = "Choose a file. None is kept between steps."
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
        return download(html.to_html(records, as_field))
    report = records and html.body(records, as_field)
    arms = next((column.examples for column in seen.columns if column.name == form.typed.get("arm")), ())
    roles.insert(1, replace(_CONTROL, choices=[(arm, arm) for arm in arms]))
    return _page(request, form, names=received.names, roles=roles, picks=picks, report=report)


def _fill_in(form: Form, guessed: Guess, picks: Sequence[_Pick], files: int) -> None:
    form.typed = {field.name: form.text(field) for field in _READING.fields} | guessed.roles
    if files > 1:
        form.typed.setdefault("arm", BY_FILE)
    form.typed |= {pick.use.name: guessed.metrics.get(pick.column.name, "") for pick in picks}
    form.typed["primary"] = next(iter(guessed.metrics), "")


def _analyze(
    request: Request, form: Form, received: Received, roles: Sequence[Field], picks: Sequence[_Pick]
) -> Sequence[Record] | None:
    keywords = form.read(roles) | options.read_options(form)
    # The deciding metric goes first. Without a choice, the first listed decides.
    ordered = sorted(picks, key=lambda pick: pick.column.name != form.typed.get("primary"))
    metrics = [metric for pick in ordered if (metric := pick.metric(form, totals="count" in keywords))]
    by = [pick.column.name for pick in picks if form.text(pick.use) == "by"]
    if form.errors:
        return None
    with form.blaming([_CONTROL, *(field for group in _GROUPS for field in group.fields)]):
        if not metrics:
            raise InputError("Use at least one column as a metric.")
        return received.analyze(request, metrics, by, **keywords).report_records()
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
