"""The application, and the server that runs it."""

import socket
from collections.abc import Callable, Sequence
from importlib.metadata import version
from importlib.resources import files
from ipaddress import ip_address
from pathlib import Path

import uvicorn
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.trustedhost import TrustedHostMiddleware

from liftwise.core.errors import InputError, LiftwiseError
from liftwise.core.messages import worded
from liftwise.reporting.html import stylesheet
from liftwise.web import calculator, endpoints, folder, limits, planner, upload, work
from liftwise.web.guard import Guard
from liftwise.web.pages import BAD_INPUT, UNEXPECTED, Site, refusal, site_of
from liftwise.web.requests import EXAMPLES

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")

_STATIC = {"app.css": "text/css", "icon.svg": "image/svg+xml"}
_STATIC |= dict.fromkeys(("app.js", "list.js"), "text/javascript")
_router = APIRouter()


def create_app(experiments: Path | None = None, *, hosts: Sequence[str] = LOOPBACK_NAMES) -> FastAPI:
    """The ASGI application. It answers only to the Host headers in `hosts`; "*" is any."""
    app = FastAPI(
        title="liftwise",
        summary="Bayesian A/B/n testing. Each answer is the JSON that the command line prints.",
        version=version("liftwise"),
        docs_url=None,  # both load their scripts from another host
        redoc_url=None,
        separate_input_output_schemas=False,
        exception_handlers=dict.fromkeys(
            (LiftwiseError, RequestValidationError, HTTPException, Exception), _refuse
        ),
    )
    app.state.site = Site(experiments and experiments.absolute())
    app.state.analyses, app.state.sums = work.Pool(limits.MAX_ANALYSES), work.Pool(limits.MAX_SUMS)
    app.state.lanes = folder.Lanes()
    app.include_router(endpoints.router)
    for pages in calculator.router, planner.router, upload.router, folder.router, _router:
        app.include_router(pages, include_in_schema=False)
    app.add_middleware(Guard)
    # Or a page elsewhere could point its own name at 127.0.0.1, and read the experiments.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    return app


@_router.get("/api")
async def api_page(request: Request) -> Response:
    return site_of(request).page("api", examples=EXAMPLES, limits=limits, address=str(request.base_url))


@_router.get("/static/{name}")
def static(name: str) -> Response:
    if name not in _STATIC:
        raise HTTPException(404)
    text = (files("liftwise.web") / "static" / name).read_text(encoding="utf-8")
    return Response(stylesheet() + text if name == "app.css" else text, media_type=_STATIC[name])


async def _refuse(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return refusal(request, error)
        case RequestValidationError():
            message, field = endpoints.explain(error)
            return refusal(request, HTTPException(BAD_INPUT, message), field)
        case LiftwiseError():
            return refusal(request, HTTPException(BAD_INPUT, str(error)), error.field)
    return refusal(request, HTTPException(500, UNEXPECTED))


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Hanging up stops each request's work. Ctrl-C must not wait for a database that never answers."""
        for connection in [*self.server_state.connections]:
            connection.transport.abort()
        await super().shutdown(sockets)


def serve(experiments: Path | None, host: str, port: int, announce: Callable[[str, bool], None]) -> None:
    """Serve until interrupted. `announce` gets the address, and whether only this machine can reach it."""
    with _listen(host, port) as listener:
        bound, port = listener.getsockname()[:2]
        private, name = ip_address(bound).is_loopback, f"[{host}]" if ":" in host else host
        config = uvicorn.Config(
            create_app(experiments, hosts=(*LOOPBACK_NAMES, name) if private else ("*",)),
            log_level="warning",  # an access log would hold every test's figures
            server_header=False,
            ws="none",
            h11_max_incomplete_event_size=limits.MAX_URL_BYTES,
        )
        work.warm_up(2)
        announce(f"http://{name}:{port}", private)
        _Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise InputError(f"the port is {port}. Give one from 1 to 65535, or 0 for any that is free.")
    if not host:  # which a socket takes to mean every address
        raise InputError("the host is empty. Give an address, such as 127.0.0.1.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        why = str(getattr(error, "strerror", error)).partition(" (")[0]
        cure = worded("Give another `port` or `host`.")
        raise InputError(f"cannot listen on {host}, port {port}: {why}. ", cure) from None
    # Connections inherit this. Without it, each answer would wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
