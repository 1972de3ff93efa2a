"""The one way in: authenticate, authorize, and check both again inside the write transaction."""

import hmac
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from ql3.deployment.folder import Deployment
from ql3.model import hints
from ql3.model.access.credentials import JOB_PREFIX, Credential, CredentialKind
from ql3.model.access.tokens import Token
from ql3.model.errors import (
    AccessChanged,
    Conflict,
    Forbidden,
    Invalid,
    Ql3Error,
    RepinUndecided,
    Unauthenticated,
    Unavailable,
    Unsafe,
)
from ql3.model.fields import check_slug, describe
from ql3.model.ids import new_id
from ql3.model.json_text import to_json
from ql3.model.tasks.definitions import Schemas
from ql3.operations import packed_requests, replay
from ql3.operations.authorization import authorize
from ql3.operations.operation import Call, Operation, R, Request, Result, WriteRequest, WriteResult
from ql3.store import access, audit, credential_records, job_credentials
from ql3.store.audit import Event
from ql3.store.database import Database, encode
from ql3.store.keys import Keyring

_ESCAPED_NUL = re.compile(rb"(?<!\\)(?:\\\\)*\\u0000")
"""A NUL in JSON text: `u0000` after an odd number of backslashes."""

_TARGET_FIELDS = ("trigger_id", "task_id", "run_id", "user_id", "name", "path")
"""The first of these that a request has is the target in its audit row."""
_MAX_TARGET_LENGTH = 128


class AuditIds(NamedTuple):
    """The audit ids that a command file chooses. With them, reads are audited too."""

    request_id: str
    event_id: str
    failure_event_id: str


class AuthenticatedCaller(NamedTuple):
    """A caller whom another way in has authenticated: an app by its token, or a job by its key."""

    credential_id: str
    secret: bytes


class Service:
    """Runs operations for callers, and audits them."""

    def __init__(
        self, db: Database, deployment: Deployment, schemas: Schemas | None = None
    ) -> None:
        self.db = db
        self.deployment = deployment
        self.schemas = Schemas() if schemas is None else schemas
        self.keyring = Keyring(db, deployment)
        self.progress: Callable[[int], None] = lambda done: None

    def call(
        self,
        token: str | AuthenticatedCaller | None,
        operation: Operation[R, Result],
        request: R,
        audit_ids: AuditIds | None = None,
    ) -> Result:
        """Run an operation for the holder of `token`. None stands for the local console."""
        request = _validated(request)
        with hints.aimed_at(self.target(request.project_id)):
            return self._call(token, operation, request, audit_ids)

    def earlier_result(
        self, token: str, operation: Operation[Any, Any], mutation_id: str
    ) -> WriteResult | None:
        """Return the result of the write that the token's user has made under this id, if any."""
        credential, _ = self._identify(token)
        with self.db.transaction(write=False):
            earlier = audit.find(self.db, mutation_id)
        if earlier is None or earlier.result is None:
            return None
        if (earlier.user_id, earlier.operation) != (credential.user_id, operation.name):
            return None
        result: WriteResult = operation.result_type.from_stored(earlier.result)
        return result

    def target(self, project_id: str) -> hints.Target:
        """Return what hints about a Project act on, in the caller's shell if that is known."""
        if hints.current():
            return hints.of_project(project_id)
        return access.hint_target(self.db, project_id)

    def _call(
        self,
        token: str | AuthenticatedCaller | None,
        operation: Operation[R, Result],
        request: R,
        audit_ids: AuditIds | None,
    ) -> Result:
        event = self._new_event(operation, request, audit_ids)
        try:
            credential, secret = self._identify(token)
            event.user_id = credential.user_id
            event.credential_id = credential.credential_id
            call = Call(
                db=self.db,
                deployment=self.deployment,
                keyring=self.keyring,
                schemas=self.schemas,
                rights=authorize(self.db, credential, operation, request, event),
                event=event,
                now_ms=event.at_ms,
                progress=self.progress,
            )
            if isinstance(request, WriteRequest):
                result: Result = self._write(call, operation, request, secret)
                return result
            if operation.own_transactions:
                result = operation.function(call, request)
            else:
                with self.db.transaction(write=False):
                    result = operation.function(call, request)
            if audit_ids or operation.audit_reads:
                self._record(event)
            return result
        except Ql3Error as error:
            if _mark_refused(event, error):
                event.event_id = self._refusal_id(event, error, audit_ids)
                self._record(event)
            raise

    def authenticate(self, token: Token, kinds: tuple[CredentialKind, ...]) -> Credential:
        """Return the live credential that a token proves, if it is of one of these kinds.

        A console credential is strong only with the ownership checks on its file, so each way in
        names the kinds that it takes.
        """
        live = credential_records.live_credential(
            self.db, token.credential_id, self.db.now_ms(), lock=False
        )
        if live:
            verifier = token.verifier(self.keyring.material(live.credential.pepper_id))
            if hmac.compare_digest(verifier, live.verifier) and live.credential.kind in kinds:
                return live.credential
        if "console" in kinds:
            raise Unauthenticated(
                "the credential is unknown, expired or revoked, or its user is disabled; "
                "`ql3 init --recover` replaces the owner's"
            )
        raise Unauthenticated(
            "the credential is unknown, expired or revoked, or its user is disabled; "
            "`ql3 token add` makes another"
        )

    def _new_event(
        self, operation: Operation[Any, Any], request: Request, audit_ids: AuditIds | None
    ) -> Event:
        """Return the audit row that the request gets if it succeeds."""
        if isinstance(request, WriteRequest):
            event_id = request.mutation_id
        elif audit_ids is None:
            event_id = new_id()
        else:
            event_id = audit_ids.event_id
        return Event(
            event_id=event_id,
            request_id=audit_ids.request_id if audit_ids else event_id,
            at_ms=self.db.now_ms(),
            operation=operation.name,
            project_id=request.project_id,
            target=_target(request),
            outcome="changed" if isinstance(request, WriteRequest) else "read",
            reason="role_grant",
        )

    def _identify(self, token: str | AuthenticatedCaller | None) -> tuple[Credential, bytes]:
        """Return the caller's credential and secret."""
        if isinstance(token, AuthenticatedCaller):
            credential = self._live_credential(token.credential_id, self.db.now_ms(), lock=False)
            if credential is None:
                raise Unauthenticated(
                    "the credential has ended, or the user for whom it acts is disabled or removed"
                )
            return credential, token.secret
        if token is None:
            presented = Token.parse(self.deployment.console_token())
            return self.authenticate(presented, ("console",)), presented.secret
        presented = Token.parse(token)
        return self.authenticate(presented, ("token", "session")), presented.secret

    def _live_credential(self, credential_id: str, now_ms: int, *, lock: bool) -> Credential | None:
        """Return a job's credential or a stored one, if it is still good."""
        if credential_id.startswith(JOB_PREFIX):
            return job_credentials.of_job(self.db, self.schemas, credential_id, lock=lock)
        live = credential_records.live_credential(self.db, credential_id, now_ms, lock=lock)
        return live.credential if live else None

    def _write(
        self, call: Call, operation: Operation[Any, Any], request: WriteRequest, secret: bytes
    ) -> Any:
        """Commit a change together with its audit row, or answer a repeated request."""
        db = self.db
        event = call.event
        event.identity = replay.identity(call, operation, request, secret)
        argument = self._prepare(call, operation, request)
        with db.transaction():
            db.lock(event.event_id)
            if operation.changes_access:
                db.lock("access")
            call.now_ms = db.now_ms()
            event.at_ms = call.now_ms
            self._check_rights_again(call)
            earlier = audit.find(db, event.event_id)
            if earlier:
                return replay.answer(call, operation, earlier)
            if argument is None:
                raise Unavailable("the audit log changed under this request; send it again")
            result: WriteResult = operation.function(call, argument)
            if result.status == "unchanged":
                return result
            event.result = encode(result.for_replay())
            audit.append(db, [event])
        for action in [*call.after_commit, db.wake_daemons]:
            with suppress(Unavailable):
                action()
        return result

    def _prepare(self, call: Call, operation: Operation[Any, Any], request: WriteRequest) -> object:
        """Return the argument for the operation's function, or None if a replay needs none."""
        if operation.prepare is None:
            return request
        with self.db.transaction(write=False):
            if audit.find(self.db, call.event.event_id):
                return None
            return operation.prepare(call, request)

    def _check_rights_again(self, call: Call) -> None:
        """Lock the rows that the caller's rights rest on, and refuse if any has changed."""
        credential_id = call.rights.credential.credential_id
        credential = self._live_credential(credential_id, call.now_ms, lock=True)
        if (
            credential is None
            or access.rights(self.db, credential, call.project_id, lock=True) != call.rights
        ):
            raise AccessChanged(
                "your credential or role changed during the request, so nothing was written",
                reason="credential_or_policy_fence_rejected",
            )

    def _refusal_id(self, event: Event, error: Ql3Error, audit_ids: AuditIds | None) -> str:
        """Return the id under which a refusal is audited."""
        if audit_ids is None:
            return new_id()
        # As in QingLong 3, a command file that the policy refuses uses up its own event id.
        if isinstance(error, Forbidden) and not isinstance(error, AccessChanged):
            earlier = audit.find(self.db, event.event_id)
            if earlier is None or earlier.outcome == "denied":
                return event.event_id
        return audit_ids.failure_event_id

    def _record(self, event: Event) -> None:
        """Audit a read or a refusal. The same event again, at another time, is no error."""
        with self.db.transaction():
            self.db.lock(event.event_id)
            earlier = audit.find(self.db, event.event_id)
            if not earlier:
                audit.append(self.db, [event])
            elif msgspec.structs.replace(earlier, at_ms=event.at_ms) != event:
                raise Unavailable(
                    "that audit event id belongs to another event; use a new one",
                    code="AUDIT_UNAVAILABLE",
                )


def _mark_refused(event: Event, error: Ql3Error) -> bool:
    """Turn an event into the record of a refusal. Return False if the error is not audited."""
    lacks_pepper = error.code == "KEY_UNAVAILABLE" and not event.user_id
    is_bad_write = event.outcome == "changed" and isinstance(error, Invalid | Conflict)
    if isinstance(error, Unauthenticated | Unsafe) or lacks_pepper:
        event.outcome = "authentication_rejected"
        event.reason = "credential_rejected"
        event.user_id = None
        event.credential_id = None
        event.role = None
    elif isinstance(error, Forbidden):
        event.outcome = "denied"
        event.reason = error.reason
    elif is_bad_write and not isinstance(error, RepinUndecided):
        event.outcome = "denied"
        event.reason = error.code.lower()
    else:
        return False
    event.identity = None
    event.result = None
    return True


def _validated(request: R) -> R:
    """Hold a request that was built in this process to the same limits as one from the network."""
    field = packed_requests.holder(request)
    if field is None:
        return _round_trip(request)
    tasks = packed_requests.tasks_of(request, field)
    rest = _round_trip(packed_requests.without_tasks(request, field))
    for page in tasks.json_pages():
        _round_trip(packed_requests.with_tasks(rest, field, msgspec.Raw(page)))
    return packed_requests.with_tasks(rest, field, tasks)


def _round_trip(request: R) -> R:
    """Return a request as it would arrive from the network, or raise `Invalid`."""
    try:
        payload = to_json(request)
        request = msgspec.json.decode(payload, type=type(request))
    except UnicodeEncodeError:
        raise Invalid("the request holds text that is not valid UTF-8") from None
    except msgspec.ValidationError as error:
        message = describe(error)
        raise Invalid(message) from None
    # The plain search comes first, since it is much faster on a large request.
    if b"\\u0000" in payload and _ESCAPED_NUL.search(payload):
        raise Invalid("the request holds a NUL character; remove it")
    check_slug("projectId", request.project_id)
    return request


def _target(request: Request) -> str | None:
    """Return what a request is about, for its audit row."""
    for field in _TARGET_FIELDS:
        value = getattr(request, field, None)
        if value is not None:
            return str(value)[:_MAX_TARGET_LENGTH]
    return None
