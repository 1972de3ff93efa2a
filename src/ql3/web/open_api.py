"""QingLong 2.x's Open API over HTTP. It takes apps' tokens only."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from starlette.convertors import StringConvertor, register_url_convertor
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ql3 import __version__
from ql3.model.errors import LockedOut, Ql3Error, Unauthenticated
from ql3.operations.access import apps
from ql3.operations.service import Service
from ql3.qinglong.v2 import open_api
from ql3.qinglong.v2.open_api import route, subscriptions, system
from ql3.qinglong.v2.open_api.route import Declined, Malformed
from ql3.store import nodes
from ql3.web.api import as_json
from ql3.web.backend import address, backend, read_body, read_form

_BODY_LIMIT = 12 << 20
Endpoint = Callable[[Request], Awaitable[Response]]


class _Digits(StringConvertor):
    """Starlette's `int` raises on thousands of digits."""

    regex = "[0-9]+"


def routes() -> list[Route]:
    register_url_convertor("digits", _Digits())
    own = [
        (each.method, each.path.replace(":int}", ":digits}"), _endpoint(each))
        for each in open_api.ROUTES
    ]
    own += [("GET", "/auth/token", _token), ("GET", "/system", _version)]
    return [
        *(
            Route(f"/open{path}{slash}", _answering(endpoint), methods=[method])
            for method, path, endpoint in own
            for slash in ("", "/")
        ),
        Route("/open/{rest:path}", _unsupported, methods=["GET", "POST", "PUT", "DELETE", "PATCH"]),
        Route("/api/health", _health),
    ]


def _answering(endpoint: Endpoint) -> Endpoint:
    async def answer(request: Request) -> Response:
        try:
            return await endpoint(request)
        except Ql3Error as error:
            status, body = route.refusal(error)
            return as_json(body, status)

    return answer


def _endpoint(target: route.Route) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        run, (_, _, token) = (
            backend(request).run,
            request.headers.get("authorization", "").partition(" "),
        )
        if not token:
            raise Unauthenticated("请先登录")
        app, credential = await run(
            lambda service: apps.bearer(service, token.strip(), address(request))
        )
        query = {name: value for name, value in request.query_params.items() if value}
        body = query if target.method == "GET" else await _body(request)
        if target is subscriptions.delete:
            body = {**query, "ids": body}
        body = body | request.path_params if isinstance(body, dict) else body

        def call(service: Service) -> Response:
            try:
                reply = target.call(service, app, str(credential.project_id), body)
            except RecursionError:
                raise Malformed("the body is nested too deeply", "") from None
            if isinstance(content := reply.get("data"), bytes):
                return Response(
                    content,
                    headers={"Content-Disposition": "attachment"},
                    media_type="application/octet-stream",
                )
            return as_json(reply)

        return await run(call)

    return endpoint


async def _body(request: Request) -> Any:
    if not request.headers.get("content-type", "").startswith("multipart/"):
        return _json(await read_body(request, _BODY_LIMIT))
    form = await read_form(request, _BODY_LIMIT)
    try:
        fields: dict[str, Any] = {
            name: value for name, value in form.items() if isinstance(value, str)
        }
        if isinstance(exported := form.get("env"), UploadFile):
            return _json(await exported.read())
        if isinstance(script := form.get("file"), UploadFile):
            fields = {"filename": script.filename, **fields, "upload": await script.read()}
        return fields
    finally:
        await form.close()


def _json(content: bytes) -> Any:
    try:
        return msgspec.json.decode(content.decode("utf-8-sig") or "{}")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise Malformed("the body must be JSON in UTF-8", "") from None


async def _token(request: Request) -> Response:
    for name in ("client_id", "client_secret"):
        if not request.query_params.get(name):
            raise Malformed(f'"{name}" is required', name, "query")
    given = (
        request.query_params["client_id"],
        request.query_params["client_secret"],
        address(request),
    )
    try:
        token, ends = await backend(request).run(lambda service: apps.token_for(service, *given))
    except Unauthenticated as error:
        raise (
            error if isinstance(error, LockedOut) else Declined("client_id 或 client_secret 有误")
        ) from None
    return as_json(
        {"code": 200, "data": {"token": token, "token_type": "Bearer", "expiration": ends}}
    )


async def _version(request: Request) -> Response:
    about = {
        "publishTime": 0,
        "branch": "master",
        "changeLog": f"ql3 {__version__}",
        "changeLogLink": "",
    }
    return as_json(
        {"code": 200, "data": {"isInitialized": True, "version": system.VERSION, **about}}
    )


async def _health(request: Request) -> Response:
    serving = bool(
        await backend(request).run(lambda service: nodes.serving(service.db, service.deployment))
    )
    state = {"status": "ok" if serving else "error", "services": {"http": True, "grpc": serving}}
    return as_json({"code": (status := 200 if serving else 503), "data": state}, status)


async def _unsupported(request: Request) -> Response:
    return as_json(
        {"code": 404, "message": f"ql3 does not support {request.method} {request.url.path[:200]}"},
        404,
    )
