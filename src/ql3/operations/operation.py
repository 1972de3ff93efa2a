"""What an operation is: a name, a request, a result, a permission and a function."""

from collections.abc import Callable
from typing import Any, Generic, Literal, Self, TypeVar

import msgspec

from ql3.deployment.folder import Deployment
from ql3.model.access.credentials import Assurance
from ql3.model.access.rights import Rights
from ql3.model.access.roles import DEFAULT_PROJECT
from ql3.model.fields import PAGE, PageSize, Record, Uuid
from ql3.model.ids import new_id
from ql3.model.tasks.definitions import Schemas
from ql3.store.audit import Event
from ql3.store.database import Database, Key
from ql3.store.keys import Keyring

T = TypeVar("T")
U = TypeVar("U")
Result = TypeVar("Result")


class Call(msgspec.Struct):
    """What an operation works with. `event` is its audit row, which it may make more exact."""

    db: Database
    deployment: Deployment
    keyring: Keyring
    schemas: Schemas
    rights: Rights
    event: Event
    now_ms: int
    progress: Callable[[int], None]
    """Told how many more items of a long request are done."""
    after_commit: list[Callable[[], None]] = []

    @property
    def project_id(self) -> str:
        return self.event.project_id

    @property
    def user_id(self) -> str:
        return self.rights.credential.user_id

    def key(self, own_id: str) -> Key:
        return self.project_id, own_id

    def nested(self, operation: "Operation[Any, Result]", **fields: Any) -> Result:
        """Another operation as a part of this one, under its own permission."""
        return operation.function(self, self.prepared(operation, **fields))

    def prepared(self, operation: "Operation[Any, Any]", **fields: Any) -> Any:
        """Only its first half. For a change of definitions that is a Plan, and several can commit as one."""
        assert isinstance(operation.permission, str)
        self.rights.require(operation.permission, operation.assurance)
        request = operation.request_type(project_id=self.project_id, **fields)
        return operation.prepare(self, request) if operation.prepare else request


class Request(Record, kw_only=True):
    project_id: str = DEFAULT_PROJECT


class PageRequest(Request, kw_only=True):
    after: str = ""
    limit: PageSize = PAGE


class WriteRequest(Request, kw_only=True):
    """Sending the identical request again is safe: it answers `existing`."""

    mutation_id: Uuid = msgspec.field(default_factory=new_id)

    def normalized(self, call: Call) -> Self:
        """The form in which two requests are compared."""
        return self


WriteStatus = Literal["created", "updated", "unchanged", "existing"]


class WriteResult(Record, kw_only=True):
    status: WriteStatus = "updated"

    def for_replay(self) -> Self:
        """What of this result is stored."""
        return self

    def check_replay(self, call: Call) -> None:
        """Fail if what the first request wrote is no longer intact."""


class Page(Record, Generic[T]):
    items: list[T]
    next: str | None
    """The `after` of the next page."""

    @classmethod
    def cut(cls, items: list[T], limit: int, key: Callable[[T], object]) -> Self:
        """From a query for one row more than `limit`."""
        return cls(items[:limit], str(key(items[limit - 1])) if len(items) > limit else None)

    def map(self, view: Callable[[T], U]) -> "Page[U]":
        return Page([view(item) for item in self.items], self.next)


R = TypeVar("R", bound=Request)


class Operation(msgspec.Struct, Generic[R, Result], frozen=True):
    name: str
    permission: str | Callable[[Any], str] | None
    """None asks only that the caller be authenticated."""
    assurance: Assurance
    function: Callable[[Call, Any], Result]
    prepare: Callable[[Call, R], Any] | None = None
    """Slow work, done on a snapshot before the write lock is taken. `function` gets what it returns."""
    audit_reads: bool = False
    changes_access: bool = False
    scope: str | None = None
    """An app or a job needs it among its own, and can call no operation without one."""

    @property
    def path(self) -> str:
        return f"/api/v1/{self.name.replace('.', '/')}"

    @property
    def request_type(self) -> type[R]:
        found: type[R] = (self.prepare or self.function).__annotations__["request"]
        return found

    @property
    def result_type(self) -> type[Result]:
        found: type[Result] = self.function.__annotations__["return"]
        return found

    @property
    def summary(self) -> str:
        return (self.prepare or self.function).__doc__ or ""


def operation(
    name: str,
    permission: str | None,
    assurance: Assurance = Assurance.WEAK,
    *,
    audit_reads: bool = False,
    changes_access: bool = False,
) -> Callable[[Callable[[Call, R], Result]], Operation[R, Result]]:
    """An operation whose request is a `Write` runs inside the write transaction; any other on a snapshot."""
    return lambda function: Operation(
        name, permission, assurance, function, None, audit_reads, changes_access
    )
