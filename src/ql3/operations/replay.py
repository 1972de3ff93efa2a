"""Recognizes a write that is sent again, and answers it from its audit row."""

import hmac
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import msgspec

from ql3.model.errors import Conflict, MutationConflict
from ql3.model.messages import Message
from ql3.operations import packed_requests
from ql3.operations.compared_requests import compared_form, drop_later_fields
from ql3.operations.operation import Call, Operation, WriteRequest, WriteResult
from ql3.store.audit import Event

ID_IN_USE = Message("this mutationId belongs to another request; use a new one for a new change")
_GAP = b"\0"
"""Marks where packed Tasks belong. JSON never holds this byte."""


def identity(
    call: Call, operation: Operation[Any, Any], request: WriteRequest, secret: bytes
) -> str:
    """Return a digest that only the identical request under the identical rights has.

    It is keyed by the caller's secret, which is stored nowhere, so the audit row reveals nothing
    of a guessable value.
    """
    field = packed_requests.holder(request)
    if field:
        form = compared_form(operation.name, packed_requests.without_tasks(request, field))
        form[field]["tasks"] = msgspec.Raw(_GAP)
    else:
        form = compared_form(operation.name, request.normalized(call))
    compared = (
        operation.name,
        form,
        call.event.request_id,
        call.event.project_version,
        call.event.binding_version,
    )
    start, _, end = msgspec.json.encode(compared, order="sorted").partition(_GAP)
    digest = hmac.new(secret, start, sha256)
    for piece in _compared_tasks(operation.name, request, field) if field else ():
        digest.update(piece)
    digest.update(end)
    return digest.hexdigest()


def _compared_tasks(operation_name: str, request: WriteRequest, field: str) -> Iterator[bytes]:
    """Yield, in pieces, the very bytes that packed Tasks would give if they were not packed."""
    rest = packed_requests.without_tasks(request, field)
    brackets = msgspec.json.encode(packed_requests.tasks_of(rest, field))
    yield brackets[:1]
    for number, page in enumerate(packed_requests.tasks_of(request, field).json_pages()):
        form = {field: {"tasks": msgspec.json.decode(page)}}
        drop_later_fields(operation_name, form)
        if number:
            yield b","
        yield msgspec.json.encode(form[field]["tasks"], order="sorted")[1:-1]
    yield brackets[1:]


def answer(call: Call, operation: Operation[Any, Any], earlier: Event) -> WriteResult:
    """Return the stored result of the event that has this call's id, if it is the same request."""
    # QingLong 3 tells an id that another actor, fence or event has used from changed content.
    message = ID_IN_USE
    if not _is_same_event(earlier, call.event):
        raise MutationConflict(message)
    if earlier.identity != call.event.identity or earlier.result is None:
        raise Conflict(message)
    result: WriteResult = operation.result_type.from_stored(earlier.result)
    result.check_replay(call)
    result.status = "existing"
    return result


def _is_same_event(earlier: Event, event: Event) -> bool:
    """Return whether two events have the same actor, policy fence and outcome."""
    return (
        earlier.request_id == event.request_id
        and earlier.project_id == event.project_id
        and earlier.user_id == event.user_id
        and earlier.credential_id == event.credential_id
        and earlier.outcome == event.outcome
        and earlier.project_version == event.project_version
        and earlier.binding_version == event.binding_version
    )
