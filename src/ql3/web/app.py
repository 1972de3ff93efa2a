"""All routes, and what every response carries."""

import os
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ql3.deployment.folder import Deployment
from ql3.model.errors import Ql3Error
from ql3.web import api, open_api, pages
from ql3.web.backend import Backend

_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        b"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
]


def routes() -> list[BaseRoute]:
    static = StaticFiles(directory=os.path.join(os.path.dirname(__file__), "static"))
    return [*api.routes(), *pages.ROUTES, Mount("/static", static), *open_api.routes()]


def create_app(deployment: Deployment) -> ASGIApp:
    handlers = {
        Ql3Error: api.refusal,
        HTTPException: _no_route,
        ClientDisconnect: lambda *_: Response(status_code=400),
    }
    app = Starlette(routes=routes(), exception_handlers=handlers)  # type: ignore[arg-type]
    app.router.redirect_slashes = False
    app.state.backend = Backend(deployment)
    app.state.base = base = urlsplit(deployment.settings.public_url).path.rstrip("/")

    async def outermost(scope: Scope, receive: Receive, send: Send) -> None:
        # A proxy may pass its sub-path on, or strip it.
        if base and (scope["path"] + "/").startswith(base + "/"):
            scope["path"] = scope["path"].removeprefix(base) or "/"
        caching = b"no-cache" if scope["path"].startswith("/static/") else b"no-store"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS, (b"cache-control", caching)]
            await send(message)

        await app(scope, receive, send_with_headers)

    return outermost


def _no_route(request: Request, error: HTTPException) -> Response:
    if error.status_code == 404 and "text/html" in request.headers.get("accept", ""):
        return RedirectResponse(request.app.state.base + "/", 303)
    code = {404: "NOT_FOUND", 405: "METHOD_NOT_ALLOWED"}.get(error.status_code, "INVALID")
    message = (
        "there is no such route; check the URL, or --server"
        if code == "NOT_FOUND"
        else error.detail
    )
    return api.as_json({"code": code, "message": message}, error.status_code, error.headers)
