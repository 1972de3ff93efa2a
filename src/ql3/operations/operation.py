"""What an operation is: a name, a request, a result, a permission and a function."""

from collections.abc import Callable
from typing import Any, Generic, Literal, Self, TypeVar

import msgspec

from ql3.deployment.folder import Deployment
from ql3.model.access.credentials import Assurance
from ql3.model.access.rights import Rights
from ql3.model.access.roles import DEFAULT_PROJECT
from ql3.model.compatibility import decode_leniently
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
    """What an operation works with."""

    db: Database
    deployment: Deployment
    keyring: Keyring
    schemas: Schemas
    rights: Rights
    event: Event
    """The call's audit row, which the operation may make more exact."""
    now_ms: int
    progress: Callable[[int], None]
    """Takes the number of further items of a long request that are done."""
    after_commit: list[Callable[[], None]] = []

    @property
    def project_id(self) -> str:
        """Return the Project in which the call was authorized."""
        return self.event.project_id

    @property
    def user_id(self) -> str:
        """Return the user for whom the caller acts."""
        return self.rights.credential.user_id

    def key(self, item_id: str) -> Key:
        """Return the key of the Task or Trigger with this id in the call's Project."""
        return self.project_id, item_id

    def nested(self, operation: "Operation[Any, Result]", **fields: Any) -> Result:
        """Run another operation as a part of this one, under that operation's permission."""
        return operation.function(self, self.prepared(operation, **fields))

    def prepared(self, operation: "Operation[Any, Any]", **fields: Any) -> Any:
        """Authorize another operation, run its `prepare` step, and return what that gives.

        For a change of definitions that is a Plan, so several changes can commit as one.
        """
        assert isinstance(operation.permission, str)
        self.rights.require(operation.permission, operation.assurance)
        request = operation.request_type(project_id=self.project_id, **fields)
        return operation.prepare(self, request) if operation.prepare else request


class Request(Record, kw_only=True):
    """The base of every request."""

    project_id: str = DEFAULT_PROJECT


class PageRequest(Request, kw_only=True):
    """A request for one page of a list."""

    after: str = ""
    limit: PageSize = PAGE


class WriteRequest(Request, kw_only=True):
    """A request for a change. Sending the identical one again is safe: it answers `existing`."""

    mutation_id: Uuid = msgspec.field(default_factory=new_id)

    def normalized(self, call: Call) -> Self:
        """Return the form in which two requests are compared."""
        return self


WriteStatus = Literal["created", "updated", "unchanged", "existing"]


class WriteResult(Record, kw_only=True):
    """The answer to a request for a change."""

    status: WriteStatus = "updated"

    def for_replay(self) -> Self:
        """Return the part of this result that is stored, to answer the same request again."""
        return self

    @classmethod
    def from_stored(cls, text: str) -> Self:
        """Return a stored result, which another release may have written."""
        return decode_leniently(text, cls)

    def check_replay(self, call: Call) -> None:
        """Fail if what the first request wrote is no longer intact."""


class SecretResult(WriteResult, kw_only=True):
    """A result that shows a secret once. Its `for_replay` leaves that out, and so does its repr."""

    def __repr__(self) -> str:
        shown = []
        for name, stored in msgspec.structs.asdict(self.for_replay()).items():
            text = repr(stored) if stored == getattr(self, name) else "<hidden>"
            shown.append(f"{name}={text}")
        return f"{type(self).__name__}({', '.join(shown)})"


class Page(Record, Generic[T]):
    """One page of a list."""

    items: list[T]
    next: str | None
    """The `after` of the next page."""

    @classmethod
    def cut(cls, items: list[T], limit: int, key: Callable[[T], object]) -> Self:
        """Make a page from the answer to a query for one row more than `limit`."""
        if len(items) <= limit:
            return cls(items=list(items), next=None)
        shown = items[:limit]
        return cls(items=shown, next=str(key(shown[-1])))

    def map(self, view: Callable[[T], U]) -> "Page[U]":
        """Return the same page with `view` applied to each item."""
        return Page(items=[view(item) for item in self.items], next=self.next)


R = TypeVar("R", bound=Request)


class Operation(msgspec.Struct, Generic[R, Result], frozen=True):
    """Something that a caller can ask of ql3, through any interface."""

    name: str
    permission: str | Callable[[Any], str] | None
    """It may depend on the request. None asks only that the caller be authenticated."""
    assurance: Assurance
    function: Callable[[Call, Any], Result]
    prepare: Callable[[Call, R], Any] | None = None
    """Slow work, done on a snapshot before the write lock is taken. `function` gets its result."""
    audit_reads: bool = False
    changes_access: bool = False
    """Such writes take turns, and are allowed in an archived Project."""
    own_transactions: bool = False
    """It waits for the network, so it is given no snapshot, and opens short transactions itself."""
    scope: str | None = None
    """An app or a job needs this scope, and can call no operation that has none."""

    @property
    def path(self) -> str:
        """Return the operation's route in the HTTP API."""
        return f"/api/v1/{self.name.replace('.', '/')}"

    @property
    def request_type(self) -> type[R]:
        """Return the type of the `request` parameter of the operation's first step."""
        first_step = self.prepare or self.function
        request_type: type[R] = first_step.__annotations__["request"]
        return request_type

    @property
    def is_write(self) -> bool:
        """Return whether the operation asks for a change."""
        return issubclass(self.request_type, WriteRequest)

    @property
    def result_type(self) -> type[Result]:
        """Return the type that the operation's function declares for its result."""
        result_type: type[Result] = self.function.__annotations__["return"]
        return result_type

    @property
    def summary(self) -> str:
        """Return the help for users, which is the docstring of the operation's first step."""
        first_step = self.prepare or self.function
        return first_step.__doc__ or ""


def operation(
    name: str,
    permission: str | None,
    assurance: Assurance = Assurance.WEAK,
    *,
    audit_reads: bool = False,
    changes_access: bool = False,
    own_transactions: bool = False,
) -> Callable[[Callable[[Call, R], Result]], Operation[R, Result]]:
    """Turn a function into an Operation.

    If its request is a `WriteRequest` it runs inside the write transaction, and otherwise on a
    snapshot, unless it has `own_transactions`.
    """

    def decorate(function: Callable[[Call, R], Result]) -> Operation[R, Result]:
        return Operation(
            name=name,
            permission=permission,
            assurance=assurance,
            function=function,
            audit_reads=audit_reads,
            changes_access=changes_access,
            own_transactions=own_transactions,
        )

    return decorate
