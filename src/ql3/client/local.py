"""The clients that call the service in this process."""

from collections.abc import Callable

from ql3.client.base import Client
from ql3.deployment import wake
from ql3.deployment.folder import Deployment
from ql3.model.errors import Invalid
from ql3.operations.operation import Operation, R, Result
from ql3.operations.service import Service
from ql3.store.connect import connect


class ServiceClient(Client):
    """Calls a service in this process. A `token` of None stands for the local console."""

    def __init__(self, service: Service, token: str | None, project_id: str) -> None:
        self.service = service
        self.project_id = project_id
        self._token = token

    def _send(self, operation: Operation[R, Result], request: R) -> Result:
        return self.service.call(self._token, operation, request)

    def close(self) -> None:
        """Close the service's database."""
        self.service.db.close()


class LocalClient(ServiceClient):
    """The local console: this process opens the database itself, so it needs no daemon."""

    def __init__(self, deployment: Deployment) -> None:
        if deployment.clustered:
            raise Invalid("a cluster is managed only through its API; give --server and a token")
        service = Service(connect(deployment), deployment)
        super().__init__(service, token=None, project_id=deployment.settings.project)

    @property
    def unserved(self) -> bool:
        """Return whether no daemon serves the deployment."""
        return not wake.is_served(self.service.deployment.wake)

    def report_progress(self, advance: Callable[[int], None]) -> None:
        """Tell `advance` of each part of a long request that is done."""
        self.service.progress = advance
