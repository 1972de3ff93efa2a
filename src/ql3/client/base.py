"""The client that every command calls, so that none knows where the service runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec

from ql3.model.errors import Unavailable
from ql3.operations.operation import Operation, Page, R, Result

T = TypeVar("T")


class OutcomeUnknown(Unavailable):
    """A write was sent and never answered, so it may or may not have taken effect."""

    mutation_id: str
    """Under this id, the same write can be sent again safely."""


class Client(ABC):
    """Calls operations in one Project."""

    project_id: str
    deadline: float | None = None
    """When calls over the network give up at the latest, by `time.monotonic`."""

    def call(self, operation: Operation[R, Result], request: R) -> Result:
        """Run an operation in the client's Project, and return its result."""
        return self._send(operation, msgspec.structs.replace(request, project_id=self.project_id))

    def every(self, operation: Operation[Any, Page[T]], request: Any) -> Iterator[T]:
        """Yield the items of all pages of a list."""
        for page in pages(self.call, operation, request):
            yield from page.items

    @property
    def unserved(self) -> bool:
        """Return whether the deployment is local and no daemon serves it."""
        return False

    def report_progress(self, advance: Callable[[int], None]) -> None:  # noqa: B027
        """Tell `advance` of each part of a long request that is done, if the client can know."""

    @abstractmethod
    def _send(self, operation: Operation[R, Result], request: R) -> Result:
        """Hand a finished request to the service."""

    @abstractmethod
    def close(self) -> None:
        """Close the connection."""


def pages(
    call: Callable[[Operation[Any, Any], Any], Any], operation: Operation[Any, Result], request: Any
) -> Iterator[Result]:
    """Yield the pages of a list, and ask for each only when it is wanted."""
    while True:
        page = call(operation, request)
        yield page
        if page.next is None:
            return
        request = msgspec.structs.replace(request, after=page.next)
