"""The client that every command calls, so that none knows where the service runs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from ql3.operations.operation import Operation, Page, R, Result

T = TypeVar("T")


class Client(ABC):
    """Calls operations in one Project."""

    project_id: str

    def call(self, operation: Operation[R, Result], request: R) -> Result:
        """Run an operation in the client's Project, and return its result."""
        return self._send(operation, msgspec.structs.replace(request, project_id=self.project_id))

    def every(self, operation: Operation[Any, Page[T]], request: Any) -> Iterator[T]:
        """Yield the items of all pages of a list."""
        while True:
            page = self.call(operation, request)
            yield from page.items
            if page.next is None:
                return
            request = msgspec.structs.replace(request, after=page.next)

    @abstractmethod
    def _send(self, operation: Operation[R, Result], request: R) -> Result:
        """Hand a finished request to the service."""

    @abstractmethod
    def close(self) -> None:
        """Close the connection."""
