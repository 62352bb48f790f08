"""Responses: pages for people, JSON for programs, and a refusal in whichever was asked for."""

import json
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from liftwise.reporting.blocks import visible
from liftwise.reporting.export import dumps

BAD_INPUT = 422
_TITLES = {404: "There is no such page", 413: "That is too large", 429: "The server is busy"}

_templates = Environment(
    loader=PackageLoader("liftwise.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(visible=visible, json=partial(json.dumps, ensure_ascii=False))


def pieces(request: Request, template: str, **context: Any) -> Iterator[str]:
    """A page bit by bit, so that its top can be sent while the rest is still being worked out."""
    has_folder = request.app.state.folder is not None
    return _templates.get_template(f"{template}.html").generate(has_folder=has_folder, **context)


def page(request: Request, template: str, status: int = 200, **context: Any) -> Response:
    return HTMLResponse("".join(pieces(request, template, **context)), status)


def download(report: str) -> Response:
    return HTMLResponse(report, headers={"Content-Disposition": 'attachment; filename="report.html"'})


def json_text(text: str, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(text + "\n", status, headers, media_type="application/json")


def refusal(request: Request, error: HTTPException, field: str | None = None) -> Response:
    status = error.status_code
    if request.scope["path"].startswith("/api/"):
        return json_text(dumps({"detail": error.detail, "field": field}), status, error.headers)
    title = _TITLES.get(status, "That did not work")
    response = page(request, "refusal", status, title=title, message=error.detail)
    response.headers.update(error.headers or {})
    return response
