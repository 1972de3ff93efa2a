"""The ASGI application: all routes, and the headers that every response carries."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ql3.model.errors import Ql3Error, Unavailable
from ql3.web import api, assets, pages, pipeline, qinglong_api
from ql3.web.backend import Backend

_CONTENT_SECURITY_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    b"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_SECURITY_HEADERS = [
    (b"content-security-policy", _CONTENT_SECURITY_POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
]
_KEEP_FOR_A_YEAR = b"max-age=31536000, immutable"


def routes() -> list[BaseRoute]:
    """Return every route that the process serves."""
    panel = pipeline.routes(pages.ROUTES)
    return [*api.routes(), *panel, assets.mount(), *qinglong_api.routes()]


def create_app(backend: Backend) -> ASGIApp:
    """Return the application that serves a backend's deployment."""
    handlers: dict[type[Exception], Callable[..., Response]] = {
        Ql3Error: api.refusal,
        HTTPException: _http_error,
        ClientDisconnect: _client_gone,
        MemoryError: _out_of_memory,
    }
    base = urlsplit(backend.deployment.settings.public_url).path.rstrip("/")
    app = Starlette(routes=routes(), exception_handlers=handlers)
    app.router.redirect_slashes = False
    app.state.backend = backend
    app.state.base = base
    with_cors = qinglong_api.with_cors(_quiet_at_shutdown(app))
    return _without_base_path(_with_headers(with_cors), base)


def _without_base_path(app: ASGIApp, base: str) -> ASGIApp:
    """Strip the public URL's sub-path from requests. A proxy may pass it on, or strip it."""

    async def middleware(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        if base and (path == base or path.startswith(base + "/")):
            scope["path"] = path.removeprefix(base) or "/"
        await app(scope, receive, send)

    return middleware


def _quiet_at_shutdown(app: ASGIApp) -> ASGIApp:
    """Keep a traceback out of the daemon's log when a shutdown cancels a long request."""

    async def middleware(scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(asyncio.CancelledError):
            await app(scope, receive, send)

    return middleware


def _with_headers(app: ASGIApp) -> ASGIApp:
    """Add the security and caching headers to every response, that of a crash included."""

    async def middleware(scope: Scope, receive: Receive, send: Send) -> None:
        is_asset = assets.is_current(scope["path"])

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                is_kept = is_asset and message["status"] in (HTTPStatus.OK, HTTPStatus.NOT_MODIFIED)
                caching = _KEEP_FOR_A_YEAR if is_kept else b"no-store"
                headers = [*_SECURITY_HEADERS, (b"cache-control", caching)]
                message["headers"] = [*message["headers"], *headers]
            await send(message)

        await app(scope, receive, send_with_headers)

    return middleware


def _client_gone(request: Request, error: ClientDisconnect) -> Response:
    return Response(status_code=400)


def _out_of_memory(request: Request, error: MemoryError) -> Response:
    refusal = Unavailable(
        "there is not enough memory for this; split the input, or give ql3 more memory",
        code="OUT_OF_MEMORY",
    )
    return api.refusal(request, refusal)


def _http_error(request: Request, error: HTTPException) -> Response:
    """Answer Starlette's own errors as refusals. A browser that is lost goes to the overview."""
    if error.status_code == 404:
        if "text/html" in request.headers.get("accept", ""):
            return RedirectResponse(request.app.state.base + "/", 303)
        code = "NOT_FOUND"
        message = "there is no such route; check the URL, or --server"
    else:
        code = "METHOD_NOT_ALLOWED" if error.status_code == 405 else "INVALID"
        message = error.detail
    body = {"code": code, "message": message, "parameters": {}}
    return api.as_json(body, error.status_code, error.headers)
