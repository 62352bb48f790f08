"""From a file to a report. Each step sends the file again, so the server holds nothing between them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from fastapi import APIRouter, Request, Response
from markupsafe import Markup
from starlette.datastructures import UploadFile

from liftwise.core.errors import InputError
from liftwise.core.wording import counted, joined, quoted
from liftwise.reporting import html, ledger, outline
from liftwise.reporting.blocks import Text, respelled
from liftwise.results.analysis import Analyses
from liftwise.sources import File
from liftwise.sources.parts import ORIGINS
from liftwise.sources.preview import Preview
from liftwise.web import limits
from liftwise.web.choices import GROUPS, Choices
from liftwise.web.forms import Field, Form, Group, fields_of
from liftwise.web.pages import Site, download, site_of
from liftwise.web.received import Received, receive
from liftwise.web.wording import as_field

router = APIRouter()

_MOST_FIELDS = 2_000
_OF_FILE = fields_of(File)
_OF_FILE["decimal"] = replace(
    _OF_FILE["decimal"], kind="choice", choices=[("", "detect"), (".", "1.5"), (",", "1,5")]
)
_READING = Group("How to read it", [field for name, field in _OF_FILE.items() if name != "format"])
_OF_ONE_COPY = ("encoding", "separator", "decimal", "day_first")  # saving a file again may change these
_COUNTS_ONLY: dict[str, Any] = {"by": (), "timeline": False}
_DIGEST = Field("digest", "The content that those were chosen for")


@router.get("/upload")
def upload_form(request: Request) -> Response:
    return _page(site_of(request), Form({}))


@router.post("/upload")
async def upload(request: Request) -> Response:
    async with request.form(
        max_files=limits.MAX_FILES, max_fields=_MOST_FIELDS, max_part_size=10_000
    ) as sent:
        typed = {name: value for name, value in sent.items() if isinstance(value, str)}
        uploads = [file for file in sent.getlist("source") if isinstance(file, UploadFile) and file.filename]
        if not uploads:
            form = Form(typed)
            form.errors["source"] = "Choose a file. None is kept between steps."
            return _page(site_of(request), form)
        async with receive(uploads) as received:
            page: Response = await request.app.state.analyses.run(_answer, site_of(request), typed, received)
            return page


def _answer(site: Site, typed: Mapping[str, str], received: Received) -> Response:
    form = Form(typed)
    if form.text(_DIGEST) not in ("", received.digest):
        form.typed = {name: text for name, text in typed.items() if name not in _OF_ONE_COPY}
    form.typed[_DIGEST.key] = received.digest
    reading = form.read(_READING.fields)
    if not form.errors:
        with form.blaming(_READING.fields, default="source"):
            received = received.read(reading)
            return _choose(site, form, received, _columns(received))
    return _page(site, form)


def _columns(received: Received) -> Preview:
    seen = received.preview()
    if all(column.name in ORIGINS for column in seen.columns):
        if len(received.names) == 1:
            raise InputError(f"{received.names[0]} has no named column that is in all its rows or sheets.")
        raise InputError(
            f"{joined(received.names)} have no column in common. Choose files with the same columns."
        )
    return seen


def _choose(site: Site, form: Form, received: Received, seen: Preview) -> Response:
    """The choices, what they count and, once that has been seen and confirmed, the report."""
    step = form.typed.get("step")
    choices = Choices.of(form, seen, keep=[_DIGEST, *_READING.fields])
    reports = step in ("report", "download") and not choices.are_guesses
    counts, report, source = None, None, joined(received.names)
    if keywords := choices.keywords():
        grouped = (field for group in (_READING, *GROUPS) for field in group.fields)
        with form.blaming([*grouped, *choices.roles]):
            analyses = received.analyze(**keywords if reports else keywords | _COUNTS_ONLY)
            if reports and step == "download":
                whole = html.to_html(analyses.report_records(), as_field, source=source)
                return download(whole, PurePath(received.names[0]).stem)
            counts = _counts(analyses, keywords)
            report = html.body(analyses.report_records(), as_field) if reports else None
    faults = form.faults([*_READING.fields, *choices.fields])
    return _page(site, form, source=source, choices=choices, counts=counts, faults=faults, report=report)


def _counts(analyses: Analyses, keywords: Mapping[str, Any]) -> Markup:
    """What a unit is under these choices, and how many they give."""
    name, first = next(iter(analyses.items()))
    (record,) = first.records()
    if "count" in keywords:
        unit = f"Each row holds totals, for as many units as {quoted(keywords['count'])} says."
    elif "unit" in keywords:
        rows, units = ledger.merged(record)
        unit = f"All the rows with one {quoted(keywords['unit'])} are one unit"
        unit += f": {rows:,} rows are merged into {counted(units, 'unit')}." if rows > units else "."
    else:
        unit = "Each row is one unit."
    if len(analyses) > 1:
        unit += f" There are {len(analyses):,} tests, of which this is {quoted(str(name))}."
    return html.markup(respelled([Text(unit), *outline.counted(record)], as_field))


def _page(site: Site, form: Form, **context: Any) -> Response:
    shown = {field.key for field in (*_READING.fields, _DIGEST)}
    return site.page(
        "upload",
        form=form,
        reading=_READING,
        groups=GROUPS,
        waiting={name: text for name, text in form.typed.items() if name not in (*shown, "step", "source")},
        most_bytes=limits.MAX_UPLOAD_BYTES,
        too_large=limits.too_large(limits.MAX_UPLOAD_BYTES),
        **{"choices": None, "report": None, "faults": []} | context,
    )
