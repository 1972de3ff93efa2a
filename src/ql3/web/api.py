"""The HTTP API: one route for each registered operation.

It takes bearer tokens only, so it needs no CSRF guard.
"""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any
from uuid import UUID

import msgspec
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from ql3.model import hints
from ql3.model.access.credentials import Credential
from ql3.model.access.roles import DEFAULT_PROJECT
from ql3.model.access.tokens import Token
from ql3.model.errors import Forbidden, Invalid, Ql3Error, Unauthenticated
from ql3.model.fields import convert, describe
from ql3.model.json_text import error_to_json, to_json
from ql3.model.units import SECOND
from ql3.operations.access import sign_in
from ql3.operations.health import figures
from ql3.operations.operation import Operation
from ql3.operations.runs import runs
from ql3.operations.service import Service
from ql3.registry import OPERATIONS
from ql3.web import deliveries, metrics
from ql3.web.backend import Endpoint, address, backend, http_status, read_body

BODY_LIMIT = 2 << 20
_LARGER_BODY_LIMITS = {
    "script.save": 12 << 20,
    "script.upload": 48 << 20,
    "manifest.apply": 96 << 20,
    "manifest.preview": 96 << 20,
    "adoption.apply": 96 << 20,
    "adoption.read_crontab": 32 << 20,
    "adoption.survey": 96 << 20,
}
_NESTED_FIELDS = {"options", "manifest", "choices", "crontab", "kinds", "task_ids"}
"""The fields of requests that a query string cannot hold, or should not."""
_REPEATABLE_FIELDS = {"run.list": ["state"], "run.search": ["state"]}
_LIST_FIELDS = {"task.search": ["labels"]}
"""The fields that are a list even with one value."""
_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": str(sign_in.WINDOW_MS // SECOND)},
    503: {"Retry-After": "5"},
}


def routes() -> list[Route]:
    """Return the routes of the operations, the hook, the OpenAPI document and monitoring."""
    operation_routes = [
        Route(operation.path, _endpoint(operation), methods=methods(operation))
        for operation in OPERATIONS.values()
    ]
    return [
        *operation_routes,
        Route("/api/v1/hook", _hook, methods=["POST"]),
        Route("/api/openapi.json", _openapi),
        Route("/healthz", _health),
        Route("/metrics", _metrics),
    ]


def methods(operation: Operation[Any, Any]) -> list[str]:
    """Return an operation's HTTP methods. A read with a flat request also takes it as a query."""
    request_type = operation.request_type
    is_nested = not _NESTED_FIELDS.isdisjoint(request_type.__struct_fields__)
    has_effects = operation.is_write or operation.name == "channel.test"
    return ["POST"] if is_nested or has_effects else ["GET", "POST"]


def as_json(
    value: object, status_code: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Answer with a value as JSON."""
    return Response(to_json(value), status_code, headers, media_type="application/json")


def refusal(_: Request, error: Ql3Error) -> Response:
    """Answer with an error's code, English message and parameters."""
    status_code = http_status(error)
    return as_json(error_to_json(error), status_code, _HEADERS_BY_STATUS.get(status_code))


async def _authenticate(request: Request, operation_name: str) -> tuple[str, Credential]:
    """Return the bearer token and its credential. Nothing else of a request is read before."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated(
            "send a token as `Authorization: Bearer …`; `ql3 token add` makes one"
        )
    token = token.strip()

    def authenticate(service: Service) -> Credential:
        try:
            return service.authenticate(Token.parse(token), ("token",))
        except Unauthenticated:
            sign_in.reject(service, operation_name, address(request))
            raise

    return token, await backend(request).run(authenticate)


def _endpoint(operation: Operation[Any, Any]) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        token, credential = await _authenticate(request, operation.name)
        body = None
        if request.method == "POST":
            body = await read_body(request, _body_limit(operation.name, credential))

        def call(service: Service) -> Response:
            fields = _query_fields(request, operation) if body is None else _decode(body)
            fields.setdefault("projectId", credential.project_id or DEFAULT_PROJECT)
            try:
                arguments = convert(fields, operation.request_type, strict=body is not None)
                with hints.aimed_at(hints.from_header(request.headers.get(hints.HEADER))):
                    return as_json(service.call(token, operation, arguments))
            except RecursionError:
                # The decoder lets through a little more depth than later steps have room for.
                raise Invalid("the body is nested too deeply") from None

        return await backend(request).run(call)

    return endpoint


def _query_fields(request: Request, operation: Operation[Any, Any]) -> dict[str, Any]:
    """Return a query's fields. Only a field that takes a list may be given several values."""
    query = request.query_params
    fields: dict[str, Any] = dict(query)
    for key in query:
        values = query.getlist(key)
        is_list = key in _LIST_FIELDS.get(operation.name, ())
        if len(set(values)) == 1 and not is_list:
            continue
        if not is_list and key not in _REPEATABLE_FIELDS.get(operation.name, ()):
            raise Invalid("{field} takes one value, but was given several", field=key)
        fields[key] = values
    return fields


def _body_limit(operation_name: str, credential: Credential) -> int:
    """Return how much to read. Only a token that may change what runs can send a large body."""
    manages = credential.assurance and credential.role != "viewer" and credential.task_id is None
    return _LARGER_BODY_LIMITS.get(operation_name, BODY_LIMIT) if manages else BODY_LIMIT


def _decode(body: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(body or b"{}", type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise Invalid(
            "the body must be a JSON object in UTF-8: {problem}", problem=describe(error)
        ) from None
    except (UnicodeDecodeError, RecursionError):
        raise Invalid("the body must be a JSON object in UTF-8: it cannot be read") from None


async def _hook(request: Request) -> Response:
    """Start the one Task that the token is limited to.

    The query and the body may set its parameters. A Task without any takes any payload.
    """
    token, credential = await _authenticate(request, "run.start")
    if credential.task_id is None:
        raise Forbidden(
            "a hook needs a token for one Task: `ql3 token add NAME --role operator --task ID`"
        )
    fields = {"projectId": credential.project_id, "taskId": credential.task_id}
    idempotency_key = request.headers.get("idempotency-key")
    if idempotency_key:
        fields["mutationId"] = _mutation_id(credential, idempotency_key)
    start = convert(fields, runs.StartRun)
    start.delivery = await deliveries.read(request)
    result = await backend(request).run(lambda service: service.call(token, runs.start, start))
    return as_json(result)


def _mutation_id(credential: Credential, idempotency_key: str) -> str:
    """Derive a version 4 UUID from a sender's key.

    Senders choose any text, and two of them may choose the same, so the credential is hashed too.
    """
    digits = sha256(f"{credential.credential_id} {idempotency_key}".encode()).hexdigest()
    version = "4"
    variant = "a"
    return str(UUID(digits[:12] + version + digits[13:16] + variant + digits[17:32]))


async def _openapi(request: Request) -> Response:
    from ql3.web import openapi

    return as_json(openapi.document(request.app.state.base))


async def _health(request: Request) -> Response:
    if await backend(request).is_daemon_serving():
        return PlainTextResponse("ok\n")
    return PlainTextResponse("no daemon\n", 503)


async def _metrics(request: Request) -> Response:
    token, credential = await _authenticate(request, "figures")
    query = request.query_params
    fields = {
        "projectId": query.get("projectId") or credential.project_id or DEFAULT_PROJECT,
        "tasks": query.get("tasks", figures.DEFAULT_TASKS),
    }
    scope = convert(fields, figures.FiguresRequest, strict=False)

    def scrape(service: Service) -> str:
        return metrics.exposition(service.call(token, figures.figures, scope))

    text = await backend(request).run(scrape)
    return PlainTextResponse(text, media_type="text/plain; version=0.0.4")
