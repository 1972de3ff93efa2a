"""Calls operations. Every command goes through a client, and none knows where the service runs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from ql3.admin.operation import Operation, Page, R, Result
from ql3.admin.service import Service
from ql3.deployment.folder import Deployment
from ql3.model.errors import Invalid
from ql3.store.connect import connect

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


class ServiceClient(Client):
    """Calls a service in this process. A `token` of None stands for the local console."""

    def __init__(self, service: Service, token: str | None, project_id: str) -> None:
        self.service, self._token, self.project_id = service, token, project_id

    def _send(self, operation: Operation[R, Result], request: R) -> Result:
        return self.service.call(self._token, operation, request)

    def close(self) -> None:
        self.service.db.close()


class LocalClient(ServiceClient):
    """The local console: this process opens the database itself, so it needs no daemon."""

    def __init__(self, deployment: Deployment) -> None:
        if deployment.clustered:
            raise Invalid("a cluster is managed only through its API; give --server and a token")
        super().__init__(Service(connect(deployment), deployment), None, deployment.settings.project)
