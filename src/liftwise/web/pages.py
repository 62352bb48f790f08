"""Responses: pages for people, JSON for programs, and a refusal in whichever was asked for."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from liftwise.reporting.blocks import visible
from liftwise.reporting.export import dumps
from liftwise.reporting.html import environment_of

BAD_INPUT = 422
UNEXPECTED = "something unexpected went wrong. The server's log says what."
_TITLES = {404: "There is no such page", 413: "That is too large", 429: "The server is busy"}

templates = environment_of("liftwise.web")
templates.filters.update(visible=visible, json=partial(json.dumps, ensure_ascii=False))


@dataclass(frozen=True)
class Site:
    """What a page needs to know of its server. Unlike a request, it can be sent to a worker."""

    folder: Path | None

    def page(self, template: str, status: int = 200, /, **context: Any) -> Response:
        return HTMLResponse(self.render(template, **context), status)

    def render(self, template: str, /, **context: Any) -> str:
        return templates.get_template(f"{template}.html").render(has_folder=bool(self.folder), **context)


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


def download(report: str, about: str) -> Response:
    """A report, under a name that says what it is about."""
    name = "-".join([*re.findall(r"\w+", about[:80]), "report.html"])
    header = f'filename="{name}"' if name.isascii() else f"filename*=utf-8''{quote(name)}"
    return HTMLResponse(report, headers={"Content-Disposition": f"attachment; {header}"})


def json_text(text: str, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(text + "\n", status, headers, media_type="application/json")


def refusal(request: Request, error: HTTPException, field: str | None = None) -> Response:
    status = error.status_code
    if request.scope["path"].startswith("/api/"):
        return json_text(dumps({"detail": error.detail, "field": field}), status, error.headers)
    title = _TITLES.get(status, "That did not work")
    response = site_of(request).page("refusal", status, title=title, message=error.detail)
    response.headers.update(error.headers or {})
    return response
