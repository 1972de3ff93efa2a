"""What a route is, and 2.x's envelopes for its answers and refusals."""

import re
from collections.abc import Callable
from typing import Any, Self

import msgspec

from ql3.model.access.credentials import Assurance
from ql3.model.errors import (
    Conflict,
    Forbidden,
    Invalid,
    LockedOut,
    NotFound,
    Ql3Error,
    Unauthenticated,
)
from ql3.model.messages import Message
from ql3.operations.operation import Call, Operation, Request, WriteRequest, WriteResult
from ql3.operations.service import AuthenticatedCaller, Service

Row = dict[str, Any]
"""A JSON object with 2.x's keys."""

Handler = Callable[[Call, Any], object]
"""A route's function. The annotation of its second parameter is the type of the request."""


class Reply(WriteResult, kw_only=True):
    """A route's answer. A handler returns one when it needs more keys than `data`."""

    fields: Row = {}
    """The keys that stand beside `code`."""

    def for_replay(self) -> Self:
        """Store no fields: they may hold secrets, and 2.x's clients cannot ask for a replay."""
        return msgspec.structs.replace(self, fields={})


class Malformed(Invalid):
    """The field `key` of the request's body or query is not valid."""

    def __init__(self, message: str, key: str, source: str = "body") -> None:
        super().__init__(message)
        self.validation = {source: {"source": source, "keys": [key], "message": str(self)}}


class Declined(Invalid):
    """A refusal that 2.x sends with the HTTP status 200."""


class Duplicate(Conflict):
    """Another row has the same `fields`, which 2.x's database keeps unique."""

    def __init__(self, template: str, /, *, fields: Row) -> None:
        super().__init__(template)
        self.fields = fields


class _Read(Request, kw_only=True):
    body: Any


class _Change(WriteRequest, kw_only=True):
    body: Any


class Route:
    """A method and a path, with the operation that answers them.

    The first word of the path is the scope that an app needs. The operation is audited as
    `open.SCOPE.NAME`, where NAME is the handler's name unless `name` is given, so renaming a
    handler changes the audit log.
    """

    def __init__(
        self,
        line: str,
        handler: Handler,
        *,
        permission: str,
        assurance: Assurance = Assurance.WEAK,
        name: str | None = None,
        read_only: bool = False,
    ) -> None:
        """`line` reads like `GET /crons`. A GET is always read-only."""
        self.method, self.path = line.split()
        _, self.body_type, *_ = handler.__annotations__.values()
        self._handler = handler
        self._read_only = read_only or self.method == "GET"
        scope = self.path.split("/")[1]
        self.operation: Operation[Any, Reply] = Operation(
            name=f"open.{scope}.{name or handler.__name__}",
            permission=permission,
            assurance=assurance,
            function=self._run,
            audit_reads=permission == "secret.manage",
            scope=scope,
        )

    def call(
        self, service: Service, caller: AuthenticatedCaller, project_id: str, body: object
    ) -> Row:
        """Run the route as an operation, and return its answer in 2.x's envelope."""
        request_type = _Read if self._read_only else _Change
        reply = service.call(caller, self.operation, request_type(project_id=project_id, body=body))
        return {"code": 200, **reply.fields}

    def handle(self, call: Call, body: object) -> Any:
        """Validate a request, and return what the handler makes of it in the caller's operation."""
        try:
            validated = msgspec.convert(body, self.body_type, strict=False)
        except msgspec.ValidationError as error:
            raise self._malformed(error) from None
        return self._handler(call, validated)

    def _run(self, call: Call, request: _Read | _Change) -> Reply:
        data = self.handle(call, request.body)
        if isinstance(data, Reply):
            return data
        return Reply(fields={} if data is None else {"data": data})

    def _malformed(self, error: msgspec.ValidationError) -> Malformed:
        """Find the field that an error is about. msgspec names it only in its text."""
        problem, _, path = str(error).partition(" - at `$")
        key = ".".join(re.findall(r"\w+", path) + re.findall(r"field `(.*)`", problem))
        return Malformed(
            Message('"{key}": {problem}', key=key or "value", problem=problem),
            key=key,
            source="query" if self.method == "GET" else "body",
        )


def route(line: str, permission: str, *, read_only: bool = False) -> Callable[[Handler], Route]:
    """Make a handler into a Route. The operations that it calls check their own permissions."""
    return lambda handler: Route(line, handler, permission=permission, read_only=read_only)


def refusal(error: Ql3Error) -> tuple[int, Row]:
    """Return the HTTP status and the body with which 2.x would refuse.

    ql3's own refusals show in both, since clients look at one or the other.
    """
    if isinstance(error, Malformed):
        return 400, {
            "statusCode": 400,
            "error": "Bad Request",
            "message": "Validation failed",
            "validation": error.validation,
        }
    if isinstance(error, Duplicate):
        violations = [_unique_violation(name, error.fields) for name in error.fields]
        return 500, {"code": 400, "message": "Validation error", "errors": violations}
    # The message may quote input with a lone surrogate, which JSON cannot carry.
    message = str(error).encode(errors="replace").decode()
    if isinstance(error, Declined):
        return 200, {"code": 400, "message": message}
    status = _http_status(error)
    return status, {"code": status, "message": message}


def _http_status(error: Ql3Error) -> int:
    match error:
        case LockedOut():
            return 429
        case Unauthenticated() | Forbidden():
            return 401
        case NotFound():
            return 500  # 2.x does not catch the failure to find a row.
        case Invalid() | Conflict():
            return 400
        case _:
            return 500


def _unique_violation(name: str, fields: Row) -> Row:
    return {
        "message": f"{name} must be unique",
        "type": "unique violation",
        "path": name,
        "value": fields[name],
        "origin": "DB",
        "instance": fields,
        "validatorKey": "not_unique",
        "validatorName": None,
        "validatorArgs": [],
    }
