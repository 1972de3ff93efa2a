"""The writes of one form, made so that sending the form again does each of them once."""

from collections import Counter
from hashlib import sha256
from typing import Any
from uuid import UUID

from ql3.model.errors import Conflict
from ql3.operations import replay
from ql3.operations.access import accounts, apps, credentials
from ql3.operations.operation import Operation, WriteRequest, WriteResult
from ql3.operations.service import Service


class FormWrites:
    """Gives each write a mutation id that follows from the form's fingerprint.

    static/forms.js repeats a form only if its answer was never shown. Without scripts, a repeat
    may also be the reload of a page that has shown a secret.
    """

    def __init__(
        self, service: Service, token: str, fingerprint: str, *, is_scripted: bool
    ) -> None:
        self._service = service
        self._token = token
        self._fingerprint = fingerprint
        self._is_scripted = is_scripted
        self._calls: Counter[str] = Counter()

    def call(self, operation: Operation[Any, Any], request: WriteRequest) -> Any:
        """Call a write operation. A credential whose secret nobody has seen is replaced."""
        result = self._call_once(operation, request)
        while _lacks_its_secret(result):
            if not self._is_scripted:
                raise Conflict(
                    "this form was sent before, and its secret was shown then; "
                    "if you missed it, revoke it and make another"
                )
            self._revoke(result, request.project_id)
            result = self._call_once(operation, request)
        return result

    def earlier_result(self, operation: Operation[Any, Any]) -> Any:
        """Return the result of the form's first write of this kind, if an earlier send made it."""
        mutation_id = self._mutation_id(operation.name, 1)
        return self._service.earlier_result(self._token, operation, mutation_id)

    def _mutation_id(self, operation_name: str, number: int) -> str:
        write = f"{self._fingerprint} {operation_name} {number}"
        return str(UUID(bytes=sha256(write.encode()).digest()[:16], version=4))

    def _call_once(self, operation: Operation[Any, Any], request: WriteRequest) -> WriteResult:
        self._calls[operation.name] += 1
        request.mutation_id = self._mutation_id(operation.name, self._calls[operation.name])
        try:
            result: WriteResult = self._service.call(self._token, operation, request)
        except Conflict as error:
            # The first send was under another sign-in, or has changed what the view asks for.
            if error.message == replay.ID_IN_USE:
                raise Conflict(
                    "this form was sent before, and was done then; load the page again to see it"
                ) from None
            raise
        return result

    def _revoke(self, result: WriteResult, project_id: str) -> None:
        """Revoke the credential that a write made. A link needs none of it: the next voids it."""
        if isinstance(result, credentials.Issued):
            credential_id = result.credential.credential_id
        elif isinstance(result, apps.AppAdded):
            credential_id = result.client_id
        else:
            return
        request = credentials.Named(project_id=project_id, name=credential_id)
        self._call_once(credentials.revoke, request)


def _lacks_its_secret(result: WriteResult) -> bool:
    """Return whether this is the replay of a write that made a way in."""
    is_way_in = isinstance(result, credentials.Issued | apps.AppAdded | accounts.Link)
    return is_way_in and result.status == "existing"
