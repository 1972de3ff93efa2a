"""The one way in: authenticate, authorize, and check both again inside the write transaction."""

import hmac
import re
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from ql3.deployment.folder import Deployment
from ql3.model.access.credentials import JOB_PREFIX, Credential, CredentialKind
from ql3.model.access.rights import Rights
from ql3.model.access.roles import DEFAULT_PROJECT
from ql3.model.access.tokens import Token
from ql3.model.errors import (
    AccessChanged,
    Conflict,
    Forbidden,
    Invalid,
    MutationConflict,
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
from ql3.operations.operation import Call, Operation, R, Request, Result, WriteRequest, WriteResult
from ql3.store import access, audit, job_credentials
from ql3.store.audit import Event
from ql3.store.database import Database, encode
from ql3.store.keys import Keyring

_NUL = re.compile(rb"(?<!\\)(?:\\\\)*\\u0000")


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
    def __init__(self, db: Database, deployment: Deployment, schemas: Schemas = Schemas()) -> None:  # noqa: B008
        self.db = db
        self.deployment = deployment
        self.schemas = schemas
        self.keyring = Keyring(db, deployment)
        self.progress: Callable[[int], None] = lambda done: None

    def call(
        self,
        token: str | AuthenticatedCaller | None,
        operation: Operation[R, Result],
        request: R,
        trace: AuditIds | None = None,
    ) -> Result:
        """A `token` of None stands for the local console."""
        request = _validated(request)
        event_id = (
            request.mutation_id
            if isinstance(request, WriteRequest)
            else trace.event_id
            if trace
            else new_id()
        )
        event = Event(
            event_id=event_id,
            request_id=trace.request_id if trace else event_id,
            at_ms=self.db.now_ms(),
            operation=operation.name,
            project_id=request.project_id,
            target=_target(request),
            outcome="changed" if isinstance(request, WriteRequest) else "read",
            reason="role_grant",
        )
        try:
            credential, secret = self._identify(token)
            event.user_id, event.credential_id = credential.user_id, credential.credential_id
            rights = self._authorize(credential, operation, request, event)
            call = Call(
                self.db,
                self.deployment,
                self.keyring,
                self.schemas,
                rights,
                event,
                event.at_ms,
                self.progress,
            )
            if isinstance(request, WriteRequest):
                result: Result = self._write(call, operation, request, secret)
                return result
            with self.db.transaction(write=False):
                result = operation.function(call, request)
            if trace or operation.audit_reads:
                self._record(event)
            return result
        except Ql3Error as error:
            self._refuse(error, event, trace)
            raise

    def _identify(self, token: str | AuthenticatedCaller | None) -> tuple[Credential, bytes]:
        if isinstance(token, AuthenticatedCaller):
            if credential := self._live(token.credential_id, self.db.now_ms(), lock=False):
                return credential, token.secret
            raise Unauthenticated(
                "the credential has ended, or the user for whom it acts is disabled"
            )
        presented = Token.parse(self.deployment.console_token() if token is None else token)
        return self.authenticate(
            presented, ("console",) if token is None else ("token", "session")
        ), presented.secret

    def _live(self, credential_id: str, now_ms: int, *, lock: bool) -> Credential | None:
        if credential_id.startswith(JOB_PREFIX):
            return job_credentials.of_job(self.db, self.schemas, credential_id, lock=lock)
        found = access.live_credential(self.db, credential_id, now_ms, lock=lock)
        return found and found[0]

    def authenticate(self, token: Token, kinds: tuple[CredentialKind, ...]) -> Credential:
        """A console credential is strong only with the ownership checks, so each way in names its own kinds."""
        found = access.live_credential(self.db, token.credential_id, self.db.now_ms(), lock=False)
        if found:
            credential, verifier = found
            expected = token.verifier(self.keyring.material(credential.pepper_id))
            if hmac.compare_digest(expected, verifier) and credential.kind in kinds:
                return credential
        mend = (
            "`ql3 init --recover` replaces the owner's"
            if "console" in kinds
            else "`ql3 token add` makes another"
        )
        raise Unauthenticated(
            f"the credential is unknown, expired or revoked, or its user is disabled; {mend}"
        )

    def _authorize(
        self, credential: Credential, operation: Operation[R, Any], request: R, event: Event
    ) -> Rights:
        permission = (
            operation.permission(request)
            if callable(operation.permission)
            else operation.permission
        )
        project_id = DEFAULT_PROJECT if permission == "deployment.manage" else request.project_id
        rights = access.rights(self.db, credential, project_id)
        event.project_id, event.role = project_id, rights.role
        event.project_version = rights.project.version if rights.project else None
        event.binding_version = rights.binding.version if rights.binding else None
        if credential.task_id is not None and (operation.name, _target(request)) not in (
            ("run.start", credential.task_id),
            ("account.show", None),
        ):
            raise Forbidden("this token can only start its one Task", reason="token_limited")
        if credential.scopes is not None and operation.scope not in credential.scopes.split():
            lacks = (
                "a job needs --manage for this"
                if credential.kind == "job"
                else f"this needs the scope {operation.scope}"
            )
            raise Forbidden(lacks, reason="scope_missing")
        if permission is not None:
            rights.require(permission)
            if (
                isinstance(request, WriteRequest)
                and rights.project
                and rights.project.archived
                and not operation.changes_access
            ):
                raise Forbidden(
                    "this Project is archived; see `ql3 project restore`", reason="project_archived"
                )
        rights.require_assurance(operation.assurance)
        return rights

    def _write(
        self, call: Call, operation: Operation[Any, Any], request: WriteRequest, secret: bytes
    ) -> Any:
        db, event = self.db, call.event
        # Keyed by the caller's secret, which is stored nowhere: the row reveals nothing of a guessable value.
        compared = (
            operation.name,
            request.normalized(call),
            event.request_id,
            event.project_version,
            event.binding_version,
        )
        event.identity = hmac.new(
            secret, msgspec.json.encode(compared, order="sorted"), sha256
        ).hexdigest()
        argument: object = request
        if operation.prepare:
            with db.transaction(write=False):
                argument = (
                    None if audit.find(db, event.event_id) else operation.prepare(call, request)
                )
        with db.transaction():
            db.lock(event.event_id)
            if operation.changes_access:
                db.lock("access")
            call.now_ms = event.at_ms = db.now_ms()
            self._check_again(call)
            if earlier := audit.find(db, event.event_id):
                return self._replay(call, operation, earlier)
            if argument is None:
                raise Unavailable("the audit log changed under this request; send it again")
            result: WriteResult = operation.function(call, argument)
            if result.status == "unchanged":
                return result
            event.result = encode(result.for_replay())
            audit.append(db, [event])
        for action in (*call.after_commit, db.wake_daemons):
            with suppress(Unavailable):
                action()
        return result

    def _check_again(self, call: Call) -> None:
        found = self._live(call.rights.credential.credential_id, call.now_ms, lock=True)
        if not found or access.rights(self.db, found, call.project_id, lock=True) != call.rights:
            raise AccessChanged(
                "your credential or role changed during the request, so nothing was written",
                reason="credential_or_policy_fence_rejected",
            )

    def _replay(self, call: Call, operation: Operation[Any, Any], earlier: Event) -> WriteResult:
        # QingLong 3 tells changed content from an id that another actor, fence or event has used.
        facts = (
            "request_id",
            "project_id",
            "user_id",
            "credential_id",
            "outcome",
            "project_version",
            "binding_version",
        )
        same_event = all(getattr(earlier, name) == getattr(call.event, name) for name in facts)
        if not same_event or earlier.identity != call.event.identity or earlier.result is None:
            raise (Conflict if same_event else MutationConflict)(
                "this mutationId belongs to another request; use a new one for a new change"
            )
        result: WriteResult = msgspec.json.decode(earlier.result, type=operation.result_type)
        result.check_replay(call)
        result.status = "existing"
        return result

    def _refuse(self, error: Ql3Error, event: Event, trace: AuditIds | None) -> None:
        if isinstance(error, Unauthenticated | Unsafe) or (
            error.code == "KEY_UNAVAILABLE" and not event.user_id
        ):
            event.outcome, event.reason = "authentication_rejected", "credential_rejected"
            event.user_id = event.credential_id = event.role = None
        elif isinstance(error, Forbidden):
            event.outcome, event.reason = "denied", error.reason
        elif (
            event.outcome == "changed"
            and isinstance(error, Invalid | Conflict)
            and not isinstance(error, RepinUndecided)
        ):
            event.outcome, event.reason = "denied", error.code.lower()
        else:
            return
        event.identity = event.result = None
        # As in QingLong 3, a command file that the policy refuses uses up its own event id.
        by_policy = isinstance(error, Forbidden) and not isinstance(error, AccessChanged)
        if not trace:
            event.event_id = new_id()
        elif not by_policy or (
            (earlier := audit.find(self.db, event.event_id)) and earlier.outcome != "denied"
        ):
            event.event_id = trace.failure_event_id
        self._record(event)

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
                    "AUDIT_UNAVAILABLE",
                )


def _validated(request: R) -> R:
    """Hold a request that was built in this process to the same limits as one from the network."""
    try:
        payload = to_json(request)
        request = msgspec.json.decode(payload, type=type(request))
    except UnicodeEncodeError:
        raise Invalid("the request holds text that is not valid UTF-8") from None
    except msgspec.ValidationError as error:
        raise Invalid(describe(error)) from None
    if b"\\u0000" in payload and _NUL.search(payload):
        raise Invalid("the request holds a NUL character; remove it")
    check_slug("projectId", request.project_id)
    return request


def _target(request: Request) -> str | None:
    named = (
        getattr(request, field, None)
        for field in ("trigger_id", "task_id", "run_id", "user_id", "name", "path")
    )
    return next((str(value)[:128] for value in named if value is not None), None)
