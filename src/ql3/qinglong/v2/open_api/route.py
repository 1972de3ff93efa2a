"""What a route is, and 2.x's envelopes for its answers and refusals."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta

from ql3.model import zones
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
from ql3.model.fields import MAX_INTEGER
from ql3.operations.operation import Call, Operation, Request, WriteRequest, WriteResult
from ql3.operations.service import AuthenticatedCaller, Service

Row = dict[str, Any]
Id = Annotated[int, Meta(ge=0, le=MAX_INTEGER)]
Ids = Annotated[list[Id], Meta(max_length=10_000)]
Filled = Annotated[str, Meta(min_length=1)]
Handler = Callable[[Call, Any], object]


class Body(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """2.x refuses a field that it does not know."""


class Query(msgspec.Struct, kw_only=True):
    """Clients add parameters of their own, such as `t`."""


class Search(Query, kw_only=True):
    text: str = msgspec.field(default="", name="searchValue")


class One(Query, kw_only=True):
    id: Id


class Labels(Body, kw_only=True):
    ids: Ids
    labels: Annotated[list[Annotated[str, Meta(min_length=1, max_length=64)]], Meta(max_length=31)]


class Reply(WriteResult, kw_only=True):
    fields: Row = {}
    """What stands beside `code`."""

    def for_replay(self) -> Self:
        """It may hold secrets, and 2.x's clients have no way to ask for a replay."""
        return msgspec.structs.replace(self, fields={})


class Malformed(Invalid):
    def __init__(self, message: str, key: str, source: str = "body") -> None:
        super().__init__(message)
        self.validation = {source: {"source": source, "keys": [key], "message": message}}


class Declined(Invalid):
    """What 2.x refuses with the HTTP status 200."""


class Duplicate(Conflict):
    def __init__(self, **fields: object) -> None:
        super().__init__(f"a row with this {' and '.join(fields)} exists")
        self.fields = fields


class _Read(Request, kw_only=True):
    body: Any


class _Change(WriteRequest, kw_only=True):
    body: Any


class Route:
    def __init__(
        self,
        method: str,
        path: str,
        handler: Handler,
        permission: str,
        assurance: Assurance = Assurance.WEAK,
        *,
        reads: bool = False,
    ) -> None:
        self.method, self.path, self._handler, self._reads = (
            method,
            path,
            handler,
            reads or method == "GET",
        )
        self._shape = [*handler.__annotations__.values()][1]
        scope = path.split("/")[1]
        name, audited = (
            f"open.{scope}.{handler.__name__.lstrip('_')}",
            permission == "secret.manage",
        )
        self.operation: Operation[Any, Reply] = Operation(
            name, permission, assurance, self._run, None, audited, scope=scope
        )

    def call(
        self, service: Service, caller: AuthenticatedCaller, project_id: str, body: object
    ) -> Row:
        request = (_Read if self._reads else _Change)(project_id=project_id, body=body)
        return {"code": 200, **service.call(caller, self.operation, request).fields}

    def _run(self, call: Call, request: _Read | _Change) -> Reply:
        data = self.handle(call, request.body)
        return (
            data
            if isinstance(data, Reply)
            else Reply(fields={} if data is None else {"data": data})
        )

    def handle(self, call: Call, given: object) -> Any:
        try:
            body = msgspec.convert(given, self._shape, strict=False)
        except msgspec.ValidationError as error:
            problem, _, path = str(error).partition(" - at `$")
            key = ".".join(re.findall(r"\w+", path) + re.findall(r"field `(.*)`", problem))
            raise Malformed(
                f'"{key or "value"}": {problem}', key, "query" if self.method == "GET" else "body"
            ) from None
        return self._handler(call, body)


def route(line: str, permission: str, *, reads: bool = False) -> Callable[[Handler], Route]:
    """The first word of the path is the route's scope. The operations that it is made of check for themselves."""
    method, path = line.split()
    return lambda handler: Route(method, path, handler, permission, reads=reads)


def refusal(error: Ql3Error) -> tuple[int, Row]:
    """The HTTP status and the body. ql3's own refusals show in both, since clients look at one or the other."""
    message = str(error).encode(errors="replace").decode()
    if isinstance(error, Malformed):
        summary = {"statusCode": 400, "error": "Bad Request", "message": "Validation failed"}
        return 400, summary | {"validation": error.validation}
    if isinstance(error, Duplicate):
        errors = [
            {
                "message": f"{name} must be unique",
                "type": "unique violation",
                "path": name,
                "value": value,
            }
            | {"origin": "DB", "instance": error.fields}
            | {"validatorKey": "not_unique", "validatorName": None, "validatorArgs": []}
            for name, value in error.fields.items()
        ]
        return 500, {"code": 400, "message": "Validation error", "errors": errors}
    statuses = {Declined: 200, LockedOut: 429, Unauthenticated: 401, Forbidden: 401, NotFound: 500}
    status = next((status for kind, status in statuses.items() if isinstance(error, kind)), None)
    status = status or (400 if isinstance(error, Invalid | Conflict) else 500)
    return status, {"code": 400 if status == 200 else status, "message": message}


def local(call: Call, ms: int) -> datetime:
    return datetime.fromtimestamp(ms / 1000, zones.zone(call.deployment.settings.timezone or "UTC"))


def times(created_ms: int, updated_ms: int) -> Row:
    return {
        name: datetime.fromtimestamp(ms / 1000, UTC)
        .isoformat(timespec="milliseconds")
        .replace("+00:00", "Z")
        for name, ms in (("createdAt", created_ms), ("updatedAt", updated_ms))
    }


def timestamp(call: Call, ms: int) -> str:
    """As JavaScript prints a date."""
    return local(call, ms).strftime("%a %b %d %Y %H:%M:%S GMT%z (%Z)")
