"""What the API and the panel share: threads for blocking work, and bounded reading of a request."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message

from ql3.deployment.folder import Deployment
from ql3.model.errors import HTTP_STATUS, Ql3Error, TooLarge
from ql3.model.units import format_size
from ql3.operations.service import Service
from ql3.store import nodes
from ql3.store.connect import connect
from ql3.web.uploads import KeptUploads

T = TypeVar("T")
Endpoint = Callable[[Request], Awaitable[Response]]

_THREADS = 4
_STALLED_AFTER_SECONDS = 300
_MAX_ADDRESS = 64
_MAX_TEXT_FIELD = 32 << 20
MAX_FORM_FILES = 64
MAX_FORM_FIELDS = 512


class Backend:
    """A few threads for the blocking side of requests, each with a service and a connection."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.uploads = KeptUploads()
        self._threads = ThreadPoolExecutor(_THREADS)
        self._thread_local = threading.local()
        self._working_since: dict[int, float] = {}
        """When each busy thread began its work, by the thread's id."""

    async def run(self, work: Callable[[Service], T]) -> T:
        """Call `work` on one of the threads, with that thread's service."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, self._do, work)

    def _do(self, work: Callable[[Service], T]) -> T:
        thread_id = threading.get_ident()
        self._working_since[thread_id] = time.monotonic()
        try:
            return work(self._service())
        finally:
            del self._working_since[thread_id]

    def is_stalled(self) -> bool:
        """Tell whether every thread has been at one piece of work for minutes."""
        starts = self._working_since.copy().values()
        return len(starts) == _THREADS and time.monotonic() - max(starts) > _STALLED_AFTER_SECONDS

    async def is_daemon_serving(self) -> bool:
        """Return whether any daemon serves the deployment."""
        return bool(await self.run(lambda service: nodes.serving(service.db, service.deployment)))

    def _service(self) -> Service:
        if not hasattr(self._thread_local, "service"):
            self._thread_local.service = Service(connect(self.deployment), self.deployment)
        service: Service = self._thread_local.service
        return service


def backend(request: Request) -> Backend:
    """Return the application's Backend."""
    instance: Backend = request.app.state.backend
    return instance


def address(request: Request) -> str:
    """Return the caller's address, by which failed sign-ins are counted."""
    return request.client.host[:_MAX_ADDRESS] if request.client else "unknown"


def http_status(error: Ql3Error) -> int:
    """Return the status with which an error is answered."""
    for error_class, status in HTTP_STATUS.items():
        if isinstance(error, error_class):
            return status
    return 500


def _bounded(request: Request, limit: int) -> Request:
    """Return the request with a body of at most `limit` bytes, announced or not."""
    announced = int(request.headers.get("content-length", 0))
    received = 0

    def check(size: int) -> None:
        if size > limit:
            raise TooLarge("the request is over {size}; split it", size=format_size(limit))

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    check(announced)
    return Request(request.scope, receive)


async def read_body(request: Request, limit: int) -> bytes:
    """Read a body of at most `limit` bytes."""
    return await _bounded(request, limit).body()


async def read_form(request: Request, limit: int) -> FormData:
    """Read a form of at most `limit` bytes. Large files go to the disk. The caller closes it."""
    return await _bounded(request, limit).form(
        max_files=MAX_FORM_FILES,
        max_fields=MAX_FORM_FIELDS,
        max_part_size=min(limit, _MAX_TEXT_FIELD),
    )
