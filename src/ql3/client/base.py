"""Calls operations. Every command goes through a client, and none knows where the service runs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from ql3.operations.operation import Operation, Page, R, Result

T = TypeVar("T")


class Client(ABC):
    project_id: str

    def call(self, operation: Operation[R, Result], request: R) -> Result:
        return self._send(operation, msgspec.structs.replace(request, project_id=self.project_id))

    def every(self, operation: Operation[Any, Page[T]], request: Any) -> Iterator[T]:
        """The items of all pages."""
        while True:
            page = self.call(operation, request)
            yield from page.items
            if page.next is None:
                return
            request = msgspec.structs.replace(request, after=page.next)

    @abstractmethod
    def _send(self, operation: Operation[R, Result], request: R) -> Result: ...

    @abstractmethod
    def close(self) -> None: ...
