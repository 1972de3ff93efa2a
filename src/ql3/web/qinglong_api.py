"""QingLong 2.x's Open API over HTTP. It takes apps' tokens only."""

import re
from typing import Any

import msgspec
from starlette.convertors import StringConvertor, register_url_convertor
from starlette.datastructures import UploadFile
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ql3 import __version__
from ql3.model.errors import LockedOut, Ql3Error, Unauthenticated
from ql3.model.messages import Message
from ql3.operations.access import apps
from ql3.operations.service import Service
from ql3.qinglong.v2 import open_api
from ql3.qinglong.v2.open_api import forms, route, subscriptions, system
from ql3.qinglong.v2.open_api.route import Declined, Malformed
from ql3.web.api import as_json
from ql3.web.backend import Endpoint, address, backend, read_body, read_form

_BODY_LIMIT = 12 << 20
_FORM = "application/x-www-form-urlencoded"
_STARTS_LIKE_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*[{\[]")
_MAX_QUOTED_PATH = 200
_ALL_METHODS = ["GET", "POST", "PUT", "DELETE", "PATCH"]
_SAMPLE_LISTS = ("/open/configs/samples", "/open/configs/samples/")


class _Digits(StringConvertor):
    """Matches a number and leaves it as text. Starlette's `int` raises on thousands of digits."""

    regex = "[0-9]+"


def routes() -> list[Route]:
    """Return the routes under `/open`, and 2.x's health check."""
    register_url_convertor("digits", _Digits())
    # These would be taken for the names of files.
    served = [Route(path, _unsupported) for path in _SAMPLE_LISTS]
    for target in open_api.ROUTES:
        path = target.path.replace(":int}", ":digits}")
        served += _open_routes(target.method, path, _endpoint(target))
    return [
        *served,
        *_open_routes("GET", "/auth/token", _token),
        *_open_routes("GET", "/system", _version),
        Route("/open/{rest:path}", _unsupported, methods=_ALL_METHODS),
        Route("/api/health", _health),
    ]


def with_cors(app: ASGIApp) -> ASGIApp:
    """Let pages of any origin call the routes under `/open`, and no others.

    Those routes read no cookie, and a browser is never told that it may send one.
    """
    with_any_origin = CORSMiddleware(
        app,
        allow_origins=["*"],
        allow_methods=_ALL_METHODS,
        allow_headers=["*"],
        allow_private_network=True,  # Chrome may ask for this when the panel is on a LAN.
    )

    async def middleware(scope: Scope, receive: Receive, send: Send) -> None:
        chosen = with_any_origin if scope["path"].startswith("/open/") else app
        await chosen(scope, receive, send)

    return middleware


def _open_routes(method: str, path: str, endpoint: Endpoint) -> list[Route]:
    """Route a path with and without a final slash, and answer its errors as 2.x would."""

    async def answer(request: Request) -> Response:
        try:
            return await endpoint(request)
        except Ql3Error as error:
            status, body = route.refusal(error)
            return as_json(body, status)

    return [
        Route(f"/open{path}", answer, methods=[method]),
        Route(f"/open{path}/", answer, methods=[method]),
    ]


def _endpoint(target: route.Route) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        _, _, token = request.headers.get("authorization", "").partition(" ")
        if not token:
            raise Unauthenticated("请先登录")
        app, credential = await backend(request).run(
            lambda service: apps.bearer(service, token.strip(), address(request))
        )
        arguments = await _arguments(request, target)

        def call(service: Service) -> Response:
            try:
                reply = target.call(service, app, str(credential.project_id), arguments)
            except RecursionError:
                raise Malformed(Message("the body is nested too deeply"), key="") from None
            return _response(reply)

        return await backend(request).run(call)

    return endpoint


async def _arguments(request: Request, target: route.Route) -> Any:
    """Gather what a route is given from the query, the body and the path. It may be a list."""
    query = {name: value for name, value in request.query_params.items() if value}
    arguments = query if target.method == "GET" else await _body(request)
    if target is subscriptions.delete:
        # This route alone takes both a query and a body.
        arguments = {**query, "ids": arguments}
    if isinstance(arguments, dict):
        return arguments | request.path_params
    return arguments


def _response(reply: dict[str, Any]) -> Response:
    """Answer with a download if the reply's data is a file's content, and otherwise with JSON."""
    data = reply.get("data")
    if isinstance(data, bytes):
        headers = {"Content-Disposition": "attachment"}
        return Response(data, headers=headers, media_type="application/octet-stream")
    return as_json(reply)


async def _body(request: Request) -> Any:
    """Read a body of JSON, or a form."""
    content_type = request.headers.get("content-type", "").lower()
    if content_type.startswith("multipart/"):
        return await _multipart_body(request)
    content = await read_body(request, _BODY_LIMIT)
    # `curl -d` calls JSON a form too.
    if content_type.startswith(_FORM) and not _STARTS_LIKE_JSON.match(content):
        return forms.decode(content)
    return _decode(content)


async def _multipart_body(request: Request) -> Any:
    """Read a form that uploads exported Variables or a script."""
    form = await read_form(request, _BODY_LIMIT)
    try:
        exported = form.get("env")
        if isinstance(exported, UploadFile):
            return _decode(await exported.read())
        fields = {name: value for name, value in form.items() if isinstance(value, str)}
        script = form.get("file")
        if isinstance(script, UploadFile):
            return {"filename": script.filename, **fields, "upload": await script.read()}
        return fields
    finally:
        await form.close()


def _decode(content: bytes) -> Any:
    try:
        return msgspec.json.decode(content.decode("utf-8-sig") or "{}")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise Malformed(Message("the body must be JSON in UTF-8"), key="") from None


async def _token(request: Request) -> Response:
    """Exchange an app's client id and secret for a token."""
    client_id = _required_parameter(request, "client_id")
    client_secret = _required_parameter(request, "client_secret")
    try:
        token, expiration = await backend(request).run(
            lambda service: apps.token_for(service, client_id, client_secret, address(request))
        )
    except LockedOut:
        raise
    except Unauthenticated:
        raise Declined("client_id 或 client_secret 有误") from None
    data = {"token": token, "token_type": "Bearer", "expiration": expiration}
    return as_json({"code": 200, "data": data})


def _required_parameter(request: Request, name: str) -> str:
    value = request.query_params.get(name)
    if not value:
        raise Malformed(Message('"{name}" is required', name=name), key=name, source="query")
    return value


async def _version(request: Request) -> Response:
    data = {
        "isInitialized": True,
        "version": system.VERSION,
        "publishTime": 0,
        "branch": "master",
        "changeLog": f"ql3 {__version__}",
        "changeLogLink": "",
    }
    return as_json({"code": 200, "data": data})


async def _health(request: Request) -> Response:
    serving = await backend(request).is_daemon_serving()
    status = 200 if serving else 503
    data = {"status": "ok" if serving else "error", "services": {"http": True, "grpc": serving}}
    return as_json({"code": status, "data": data}, status)


async def _unsupported(request: Request) -> Response:
    message = f"ql3 does not support {request.method} {request.url.path[:_MAX_QUOTED_PATH]}"
    return as_json({"code": 404, "message": message}, 404)
