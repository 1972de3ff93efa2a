"""The HTTP API: one route for each operation of the table. It takes bearer tokens only, so it needs no CSRF guard."""

from collections.abc import Awaitable, Callable, Mapping
from hashlib import sha256
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from ql3.model.access.credentials import Credential
from ql3.model.access.roles import DEFAULT_PROJECT
from ql3.model.access.tokens import Token
from ql3.model.errors import Forbidden, Invalid, Ql3Error, Unauthenticated
from ql3.model.fields import convert, describe
from ql3.model.json_text import to_json
from ql3.operations.access import sign_in
from ql3.operations.health import status
from ql3.operations.operation import Operation, WriteRequest
from ql3.operations.operation import Request as Scope
from ql3.operations.runs import runs
from ql3.operations.service import Service
from ql3.registry import OPERATIONS
from ql3.store import nodes
from ql3.web import metrics
from ql3.web.backend import address, backend, http_status, read_body

BODY_LIMIT = 2 << 20
_LARGER_BODIES = {"script.save": 12 << 20} | dict.fromkeys(
    ("manifest.apply", "manifest.preview", "adoption.apply", "adoption.survey"), 96 << 20
)
_ADVICE = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": str(sign_in.WINDOW_MS // 1000)},
    503: {"Retry-After": "5"},
}


def routes() -> list[Route]:
    return [
        *(Route(each.path, _endpoint(each), methods=methods(each)) for each in OPERATIONS.values()),
        Route("/api/v1/hook", _hook, methods=["POST"]),
        Route("/api/openapi.json", _openapi),
        Route("/healthz", _health),
        Route("/metrics", _metrics),
    ]


def methods(operation: Operation[Any, Any]) -> list[str]:
    """A read whose request is flat also takes GET, with the request as its query."""
    nested = {"options", "manifest", "source", "kinds", "task_ids"} & {
        *operation.request_type.__struct_fields__
    }
    acts = issubclass(operation.request_type, WriteRequest) or operation.name == "channel.test"
    return ["POST"] if nested or acts else ["GET", "POST"]


def as_json(
    value: object, status_code: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(to_json(value), status_code, headers, "application/json")


def refusal(_: Request, error: Ql3Error) -> Response:
    message, status_code = str(error).encode(errors="replace").decode(), http_status(error)
    return as_json({"code": error.code, "message": message}, status_code, _ADVICE.get(status_code))


async def _bearer(request: Request, operation_name: str) -> tuple[str, Credential]:
    """Nothing of a request is read or parsed before this has passed."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated(
            "send a token as `Authorization: Bearer …`; `ql3 token add` makes one"
        )

    def authenticate(service: Service) -> Credential:
        try:
            return service.authenticate(Token.parse(token.strip()), ("token",))
        except Unauthenticated:
            sign_in.reject(service, operation_name, address(request))
            raise

    return token.strip(), await backend(request).run(authenticate)


def _endpoint(operation: Operation[Any, Any]) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        token, credential = await _bearer(request, operation.name)
        manages = (
            credential.assurance and credential.role != "viewer" and credential.task_id is None
        )
        limit = _LARGER_BODIES.get(operation.name, BODY_LIMIT) if manages else BODY_LIMIT
        body = await read_body(request, limit) if request.method == "POST" else None

        def call(service: Service) -> Response:
            fields = dict(request.query_params) if body is None else _decode(body)
            fields.setdefault("projectId", credential.project_id or DEFAULT_PROJECT)
            try:
                asked = convert(fields, operation.request_type, strict=body is not None)
                return as_json(service.call(token, operation, asked))
            except (
                RecursionError
            ):  # The decoder lets through a little more depth than later steps have room for.
                raise Invalid("the body is nested too deeply") from None

        return await backend(request).run(call)

    return endpoint


def _decode(body: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(body or b"{}", type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        detail = describe(error) if isinstance(error, msgspec.DecodeError) else "it cannot be read"
        raise Invalid(f"the body must be a JSON object in UTF-8: {detail}") from None


async def _hook(request: Request) -> Response:
    """Start the one Task that the token is limited to. The body is ignored, so any sender's payload will do."""
    token, credential = await _bearer(request, "run.start")
    if credential.task_id is None:
        raise Forbidden(
            "a hook needs a token for one Task: `ql3 token add NAME --role operator --task ID`"
        )
    fields = {"projectId": credential.project_id, "taskId": credential.task_id}
    if key := request.headers.get("idempotency-key"):
        # Senders choose any text, and two of them may choose the same.
        digits = sha256(f"{credential.credential_id} {key}".encode()).hexdigest()
        fields["mutationId"] = (
            f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:32]}"
        )
    start = convert(fields, runs.StartRun)
    return as_json(
        await backend(request).run(lambda service: service.call(token, runs.start, start))
    )


async def _openapi(request: Request) -> Response:
    from ql3.web import openapi

    return as_json(openapi.document(request.app.state.base))


async def _health(request: Request) -> Response:
    serving = await backend(request).run(
        lambda service: nodes.serving(service.db, service.deployment)
    )
    return PlainTextResponse("ok\n" if serving else "no daemon\n", 200 if serving else 503)


async def _metrics(request: Request) -> Response:
    token, credential = await _bearer(request, "figures")
    asked = Scope(
        project_id=request.query_params.get("projectId") or credential.project_id or DEFAULT_PROJECT
    )
    figures = await backend(request).run(lambda service: service.call(token, status.figures, asked))
    return PlainTextResponse(metrics.exposition(figures), media_type="text/plain; version=0.0.4")
