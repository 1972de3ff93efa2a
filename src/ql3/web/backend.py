"""Runs the blocking side of a request on one of a few threads, each with a service and connection of its own."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.datastructures import FormData
from starlette.requests import Request

from ql3.deployment.folder import Deployment
from ql3.model.errors import HTTP_STATUS, Ql3Error, TooLarge
from ql3.model.units import format_size
from ql3.operations.service import Service
from ql3.store.connect import connect

T = TypeVar("T")


class Backend:
    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self._threads = ThreadPoolExecutor(4)
        self._own = threading.local()

    async def run(self, work: Callable[[Service], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(
            self._threads, lambda: work(self._service())
        )

    def _service(self) -> Service:
        if not hasattr(self._own, "service"):
            self._own.service = Service(connect(self.deployment), self.deployment)
        service: Service = self._own.service
        return service


def backend(request: Request) -> Backend:
    found: Backend = request.app.state.backend
    return found


def address(request: Request) -> str:
    return request.client.host[:64] if request.client else "unknown"


def http_status(error: Ql3Error) -> int:
    return next((status for kind, status in HTTP_STATUS.items() if isinstance(error, kind)), 500)


async def read_body(request: Request, limit: int) -> bytes:
    body = bytearray()
    announced = int(request.headers.get("content-length", 0))
    if announced <= limit:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                break
    if max(announced, len(body)) > limit:
        raise TooLarge(f"the request is over {format_size(limit)}; split it")
    return bytes(body)


async def read_form(request: Request, limit: int) -> FormData:
    body = await read_body(request, limit)

    async def replay() -> dict[str, object]:
        return {"type": "http.request", "body": body}

    return await Request(request.scope, replay).form(
        max_files=64, max_fields=512, max_part_size=limit
    )
