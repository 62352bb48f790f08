"""What every request passes first: the limits on its way in, and the browser's rules on its way out."""

import asyncio

import anyio
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from liftwise.web import limits
from liftwise.web.pages import refusal

UPLOADS = ("/upload", "/api/analyze")
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),  # an address holds a test's figures
    (b"cache-control", b"no-store"),
]


class Guard:
    """Middleware, since a refusal is only quick if it comes before the body is read."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self.analyses = 0  # running or waiting. Only the event loop's thread touches this

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        answered = False

        async def send_with_rules(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            else:
                answered = not message.get("more_body")
            await send(message)

        async def listen() -> None:
            """Pass the body on, and stop the work if its client leaves."""
            while (message := await receive())["type"] != "http.disconnect":
                await arrived.put(message)
            if not answered:
                wanted.cancel()

        uploads = scope["method"] == "POST" and scope["path"] in UPLOADS
        analyses = uploads or scope["path"].startswith("/experiments/")
        most_bytes = limits.MAX_UPLOAD_BYTES if uploads else limits.MAX_REQUEST_BYTES
        if error := self._objection(scope, most_bytes, analyses):
            return await refusal(Request(scope), error)(scope, receive, send_with_rules)
        self.analyses += analyses
        arrived, wanted = asyncio.Queue[Message](1), anyio.CancelScope()
        listening = asyncio.create_task(listen())
        try:
            with wanted:
                await self.app(scope, _limited(arrived.get, most_bytes), send_with_rules)
        finally:
            listening.cancel()
            self.analyses -= analyses

    def _objection(self, scope: Scope, most_bytes: int, analyses: bool) -> HTTPException | None:
        headers = Headers(scope=scope)
        if scope["method"] == "POST" and headers.get("sec-fetch-site") == "cross-site":
            return HTTPException(403, "another site's page may not post to this server.")
        if int(headers.get("content-length", 0)) > most_bytes:
            return HTTPException(413, limits.too_large(most_bytes))
        if analyses and self.analyses >= limits.MAX_ANALYSES + limits.MAX_WAITING:
            busy = f"{self.analyses} analyses are running or waiting, which is the limit. Try again shortly."
            return HTTPException(429, busy, {"Retry-After": "5"})
        return None


def _limited(receive: Receive, most_bytes: int) -> Receive:
    """A body need not declare its length, and one that stalls must not hold its place for ever."""
    received, complete = 0, False

    async def limited() -> Message:
        nonlocal received, complete
        if complete:
            return await receive()
        try:
            async with asyncio.timeout(limits.MAX_SILENCE):
                message = await receive()
        except TimeoutError:
            raise HTTPException(408, f"nothing arrived for {limits.MAX_SILENCE} s. Send it again.") from None
        received, complete = received + len(message.get("body", b"")), not message.get("more_body")
        if received > most_bytes:
            raise HTTPException(413, limits.too_large(most_bytes))
        return message

    return limited
